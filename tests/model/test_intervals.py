"""The likelihood of every kind of record, against a double integral of the joint density."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.integrate import quad

import bayes_surv as bs
from bayes_surv.data.new_rows import read_covariates
from bayes_surv.data.prepare import prepare, resolve_on_covariates
from bayes_surv.model.likelihood import log_likelihood
from tests.kernel.test_combinations import check_kernel

INF, NAN = np.inf, np.nan
CUTS = [2.5, 4]
RATES = np.array([[0.2, 0.35, 0.1], [0.1, 0.15, 0.3]])
SHAPES = (0.7, 1.6)


def clayton(v, w, t):
    return (1 + t) * (v * w) ** (-1 - t) * (v**-t + w**-t - 1) ** (-2 - 1 / t)


def frank(v, w, t):
    top = -t * np.expm1(-t) * np.exp(-t * (v + w))
    return top / (np.expm1(-t) + np.expm1(-t * v) * np.expm1(-t * w)) ** 2


def gumbel(v, w, t):
    x, y = -np.log(v), -np.log(w)
    a = (x**t + y**t) ** (1 / t)
    return np.exp(-a) / (v * w) * (x * y) ** (t - 1) * a ** (1 - 2 * t) * (a + t - 1)


def hazards(baseline, k, time):
    """Return the cumulative hazard and the hazard."""
    if baseline == "weibull":
        H = RATES[k, 0] * time ** SHAPES[k]
        return H, SHAPES[k] * H / time if 0 < time < INF else NAN
    spent = np.diff(np.minimum([0, *CUTS, INF], time))
    return RATES[k] @ spent, RATES[k, np.searchsorted(CUTS, time)]


def brute_force(baseline, density, theta, first, second, order=None):
    """Integrate over the times' ranges. A single number is an exact time, and gives a density."""

    def survival(k, time):
        return np.exp(-hazards(baseline, k, time)[0])

    def over(k, span, integrand, points=()):
        if np.ndim(span) == 0:
            return hazards(baseline, k, span)[1] * survival(k, span) * integrand(span)
        low, high = span[0], min(span[1], 5000)
        inner = [at for at in (*points, *CUTS, 8, 20, 60, 200, 800) if low < at < high]

        def value(time):
            return over(k, time, integrand) if survival(k, time) > 1e-20 else 0

        return quad(value, low, high, points=inner or None, epsrel=1e-8, epsabs=1e-13)[0] * (
            low < high
        )

    def given_first(s):
        span = second
        if order is not None and np.ndim(second):
            span = (max(span[0], s), span[1]) if order == "1<2" else (span[0], min(span[1], s))
        return over(1, span, lambda t: density(survival(0, s), survival(1, t), theta), [s])

    return over(0, first, given_first, np.atleast_1d(second))


# Each row is (lower 1, time 1, event 1, lower 2, time 2, event 2, entry), and what that means.
# The first of each scenario makes the table fit to learn from.
SCENARIOS = {
    "one grid": (
        {"time_grid": 1, "composite": False},
        [
            ((NAN, 1, 1, NAN, 3, 1, 0), ((0, 1), (2, 3))),
            ((NAN, 1, 1, NAN, 1, 1, 0), ((0, 1), (0, 1), "1<2")),
            ((NAN, 3, 1, NAN, 3, 1, 0), ((2, 3), (2, 3), "1<2")),
            ((NAN, 3, 0, NAN, 3, 1, 0), ((2, INF), (2, 3), "2<1")),
            ((NAN, 2, 1, NAN, 4.7, 0, 0), ((1, 2), (4, INF))),
            ((NAN, 1, 0, NAN, 4, 1, 0), ((1, INF), (3, 4))),
            ((NAN, 2.2, 0, NAN, 2.2, 0, 0), ((2, INF), (2, INF))),
        ],
    ),
    "composite": (
        {"time_grid": 1, "composite": True},
        [
            ((NAN, 1, 1, NAN, 3, 1, 0), ((0, 1), (2, 3))),
            ((NAN, 3, 1, NAN, 3, 1, 0), ((2, INF), (2, 3))),
        ],
    ),
    "rounded down, as recorded": (
        {"time_grid": 1},
        [
            ((NAN, 0, 1, NAN, 2, 1, 0), ((0, 1), (2, 3))),
            ((NAN, 1, 1, NAN, 3, 0, 0), ((1, 2), (4, INF))),
        ],
    ),
    "to the nearest": (
        {"time_grid": 2, "grid_reading": "nearest", "composite": False},
        [
            ((NAN, 0, 1, NAN, 4, 1, 0), ((0, 1), (3, 5))),
            ((NAN, 4, 1, NAN, 4, 1, 0), ((3, 5), (3, 5), "1<2")),
        ],
    ),
    "renewals of the terminal event": (
        {"renewal": 2},
        [
            ((NAN, 2.7, 1, NAN, 4, 1, 0), (2.7, (2, 4))),
            ((NAN, 4, 0, NAN, 4, 1, 0), ((4, INF), (2, 4))),
            ((NAN, 3.1, 0, NAN, 3.1, 0, 0), ((3.1, INF), (2, INF))),
        ],
    ),
    "visits, and an exact death": (
        {"lower": [0], "composite": False},
        [
            ((0, 1.2, 1, NAN, 3.3, 1, 0), ((0, 1.2), 3.3)),
            ((1.5, 3.3, 1, NAN, 3.3, 1, 0), ((1.5, 3.3), 3.3)),
            ((NAN, 1.5, 0, NAN, 2.2, 1, 0), ((1.5, INF), 2.2)),
            ((1.7, 1.7, 1, NAN, 5, 0, 0), (1.7, (5, INF))),
        ],
    ),
    "the last visit in time_lower": (
        {"lower": [0]},
        [
            ((0, 1.2, 1, NAN, 3.3, 1, 0), ((0, 1.2), 3.3)),
            ((1.5, 2.2, 0, NAN, 2.2, 1, 0), ((1.5, INF), 2.2)),
            ((3, 4.4, 0, NAN, 4.4, 0, 0), ((3, INF), (4.4, INF))),
        ],
    ),
    "both at visits": (
        {"lower": [0, 1], "composite": False},
        [
            ((0, 1, 1, 2, 3, 1, 0), ((0, 1), (2, 3))),
            ((0.5, 3, 1, 2, 5, 1, 0), ((0.5, 3), (2, 5), "1<2")),
            ((NAN, 5, 0, 1, 5, 1, 0), ((1, INF), (1, 5), "2<1")),
            ((2, 2, 1, 1, 3, 1, 0), (2, (2, 3))),
        ],
    ),
    "both eyes": (
        {"lower": [0, 1], "layout": "paired"},
        [
            ((1, 3, 1, 1, 3, 1, 0), ((1, 3), (1, 3))),
            ((0, 2, 1, 5, NAN, 0, 0), ((0, 2), (5, INF))),
            ((3, 3, 1, 0, 1, 1, 0), (3, (0, 1))),
        ],
    ),
    "competing": (
        {"lower": [0, 1], "layout": "competing"},
        [
            ((0, 3, 1, 0, 3, 0, 0), ((0, 3), (0, INF), "1<2")),
            ((2, 5, 0, 2, 5, 1, 0), ((2, INF), (2, 5), "2<1")),
            ((1, 2, 0, 1, 2, 0, 0), ((2, INF), (2, INF))),
        ],
    ),
    "entered event-free": (
        {"lower": [0], "entry": "entry", "entry_scheme": "event-free"},
        [
            ((0, 2, 1, NAN, 3, 1, 1), ((1, 2), 3)),
            ((NAN, 1, 0, NAN, 1.5, 1, 1), ((1, INF), 1.5)),
        ],
    ),
    "entered alive": (
        {"lower": [0, 1], "entry": "entry", "entry_scheme": "alive", "composite": False},
        [
            ((0, 1, 1, 0, 3, 1, 2), ((0, 1), (2, 3))),
            ((0, 3, 1, 0, 3, 1, 2), ((0, 3), (2, 3), "1<2")),
        ],
    ),
}


def prepared(name, baseline, copula):
    options, rows = SCENARIOS[name]
    options = dict(options)
    lower = options.pop("lower", [])
    own = [{"composite": options.pop("composite", None)}, {"renewal": options.pop("renewal", None)}]
    endpoints = [
        bs.Endpoint(
            "ab"[k],
            f"t{k}",
            f"d{k}",
            baseline="weibull" if baseline == "weibull" else bs.Piecewise(cuts=CUTS),
            time_lower=f"l{k}" if k in lower else None,
            **own[k],
        )
        for k in (0, 1)
    ]
    if baseline == "weibull" and "time_grid" in options and "grid_reading" not in options:
        options["grid_reading"] = "renewal"
    spec = bs.Model(*endpoints, copula=copula, tau=0.6, **options)
    columns = ["l0", "t0", "d0", "l1", "t1", "d1", "entry"]
    return prepare(spec, pd.DataFrame([row for row, _ in rows], columns=columns))


@pytest.mark.filterwarnings("ignore::scipy.integrate.IntegrationWarning")
@pytest.mark.parametrize("name", SCENARIOS)
@pytest.mark.parametrize(
    ("baseline", "density"),
    [
        ("piecewise", clayton),
        pytest.param("weibull", clayton, marks=pytest.mark.long),
        pytest.param("weibull", frank, marks=pytest.mark.long),
        pytest.param("piecewise", gumbel, marks=pytest.mark.long),
    ],
)
def test_every_pattern_against_brute_force(name, baseline, density):
    if baseline == "weibull" and "as recorded" in name:
        baseline = "piecewise"  # A Weibull needs the reading.
    made = prepared(name, baseline, density.__name__)
    spec = made.resolved.model
    values = dict(spec.fixed_values)
    for k, own in enumerate("ab"):
        values[f"hazard_{own}"] = RATES[k] if baseline == "piecewise" else np.array(RATES[k, 0])
        if baseline == "weibull":
            values[f"shape_{own}"] = np.array(SHAPES[k])
    theta = float(spec.copula.theta(0.6))
    expected = []
    for row, meaning in SCENARIOS[name][1]:
        entered = ((row[-1] if spec.enters_event_free else 0, INF), (row[-1], INF))
        condition = brute_force(baseline, density, theta, *entered) if row[-1] else 1
        expected.append(np.log(brute_force(baseline, density, theta, *meaning) / condition))
    ours = log_likelihood(spec, values, made.subjects)
    print(abs(ours - expected).max())
    assert ours == pytest.approx(expected, abs=1e-6)
    check_kernel(made, values)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(
    layout=st.sampled_from(["semi-competing", "competing", "paired"]),
    steps=st.tuples(st.sampled_from([1, 2, 3]), st.sampled_from([1, 2, 3])),
    composite=st.booleans(),
    tau=st.floats(0.05, 0.7),
    end=st.floats(3, 8),
)
def test_the_records_that_a_study_can_give_have_probability_one(layout, steps, composite, tau, end):
    first = bs.Endpoint("a", "t0", "d0", baseline="exponential", renewal=steps[0])
    second = bs.Endpoint("b", "t1", "d1", baseline="exponential", renewal=steps[1])
    first = first.replace(composite=composite and layout == "semi-competing")
    spec = bs.Model(first, second, layout=layout, tau=tau)
    # Times in every order within every period give each record at least once.
    points = np.arange(0.25, 10, 0.5)
    times = np.array(np.meshgrid(points, points)).reshape(2, -1) + np.array([[0], [0.1]])
    times = np.hstack([times, times[::-1]])
    blank = pd.DataFrame(index=range(times.shape[1]))
    resolved = resolve_on_covariates(spec, blank)
    x = read_covariates(resolved, blank)
    time, event = resolved.timing(x).show(times, np.array(end))
    table = pd.DataFrame({"t0": time[0], "d0": event[0], "t1": time[1], "d1": event[1]})
    subjects = prepare(spec, table.drop_duplicates(), resolved).subjects
    values = {"hazard_a": np.array(0.3), "hazard_b": np.array(0.2)} | spec.fixed_values
    assert np.exp(log_likelihood(spec, values, subjects)).sum() == pytest.approx(1, abs=1e-6)
