import mpmath as mp
import numpy as np
import pandas as pd
import pytest

import bayes_surv as bs
from bayes_surv.analysis.new_clusters import by_cluster
from tests.support import TEXTBOOK, model, ovarian_model, trial, with_draws

# All four censoring patterns, unsorted, with a tie and a first follow-up that stops early.
TABLE = pd.DataFrame(
    {
        "centre": ["b", "a", "a", "b", "a", "b"],
        "age": [0.5, -1.0, 2.0, 0.0, 1.0, 0.5],
        "relapse_time": [0.7, 1.6, 0.4, 2.5, 0.9, 0.7],
        "relapse": [1, 0, 1, 0, 0, 1],
        "death_time": [1.9, 1.6, 3.0, 2.5, 1.4, 0.8],
        "death": [1, 1, 0, 0, 1, 1],
        "entry": [0.3, 0.0, 0.2, 1.5, 0.1, 0.6],
    }
)
VALUES = {
    "hazard_relapse": [0.8, 0.3],
    "hazard_death": [0.2, 0.6],
    "beta_relapse": 0.4,
    "beta_death": -0.3,
    "frailty": [0.7, 1.6],
    "alpha": 1.4,
    "eta": 0.5,
    "tau": 0.6,
    "beta_dependence": 0.25,
}


def joint_survival(row, u):
    """The model's definition, from scratch. The mean age is 0.5, and the one cut is at 1."""
    x = row.age - 0.5
    theta = 3 * mp.exp(0.25 * x)

    def survival(s, t):
        first = u * mp.exp(mp.mpf(0.4) * x) * (0.8 * min(s, 1) + 0.3 * max(s - 1, 0))
        second = (
            u ** mp.mpf(1.4) * mp.exp(mp.mpf(-0.3) * x) * (0.2 * min(t, 1) + 0.6 * max(t - 1, 0))
        )
        return TEXTBOOK["clayton"](mp.exp(-first), mp.exp(-second), theta)

    return survival


def density(row, u, scheme=None):
    survival, entry = joint_survival(row, u), mp.mpf(row.entry)
    entered = {None: 1, "alive": survival(0, entry), "event-free": survival(entry, entry)}[scheme]
    return (
        abs(mp.diff(survival, (row.relapse_time, row.death_time), (row.relapse, row.death)))
        / entered
    )


@pytest.mark.parametrize("scheme", [None, "alive", "event-free"])
def test_it_is_the_derivative_of_the_joint_survival_function(scheme):
    spec = model(bs.Piecewise(cuts=[1]), "age", entry=scheme and "entry", entry_scheme=scheme)
    ours = with_draws(spec, TABLE, **VALUES).with_log_likelihood().log_likelihood["outcome"]
    with mp.workdps(50):
        frailty = {"a": mp.mpf(0.7), "b": mp.mpf(1.6)}
        expected = [
            float(mp.log(density(row, frailty[row.centre], scheme))) for row in TABLE.itertuples()
        ]
    assert ours.to_numpy().ravel() == pytest.approx(expected, abs=1e-9)


def test_one_endpoint_is_the_proportional_hazards_model():
    spec = bs.Model(
        bs.Endpoint("death", "death_time", "death", formula="age", baseline="exponential")
    )
    ours = with_draws(spec, TABLE, hazard_death=0.4, beta_death=0.7).with_log_likelihood()
    rate = 0.4 * np.exp(0.7 * (TABLE["age"] - 0.5))
    expected = TABLE["death"] * np.log(rate) - rate * TABLE["death_time"]
    assert ours.log_likelihood["outcome"].to_numpy().ravel() == pytest.approx(expected)


def integrated(fit):
    subjects = fit.fitted.data.subjects
    return by_cluster(fit.model, fit.fitted.values(), subjects, subjects.covariates.cluster)[0]


def test_the_frailty_is_integrated_out_of_a_small_cluster():
    fit = with_draws(model(bs.Piecewise(cuts=[1]), "age"), TABLE, **VALUES)
    rows = list(TABLE[TABLE["centre"] == "a"].itertuples())
    grid = np.arange(-7, 3.01, 0.125)
    with mp.workdps(60):
        terms = [
            4 * u**2 * mp.exp(-2 * u) * mp.fprod(density(row, u) for row in rows)
            for u in map(mp.exp, grid)
        ]
    assert integrated(fit)[0] == pytest.approx(float(mp.log(0.125 * sum(terms))), abs=1e-7)


@pytest.mark.parametrize(
    ("size", "eta"), [(1, 5.0), (3, 1e-4), (40, 0.5), (5000, 2.0), (5000, 1e-4)]
)
def test_the_frailty_integral_has_the_gamma_closed_form(size, eta):
    from scipy.special import gammaln

    table = trial(6, size, seed=3)
    spec = bs.Model(
        bs.Endpoint("death", "death_time", "death", baseline="exponential"), cluster="centre"
    )
    sums, k = table.groupby("centre")[["death", "death_time"]].sum(), 1 / eta
    d, exposure = sums["death"], 0.3 * sums["death_time"]
    expected = (
        d * np.log(0.3)
        + k * np.log(k)
        - gammaln(k)
        + gammaln(k + d)
        - (k + d) * np.log(k + exposure)
    )
    assert integrated(with_draws(spec, table, hazard_death=0.3, eta=eta)) == pytest.approx(
        expected, abs=1e-4
    )


def weibull_values(ovarian, p):
    """Move joint.Cox's scales, which hold at a covariate of 0, to the average covariate."""
    values = {"eta": p["eta"], "tau": p["theta"] / (p["theta"] + 2)}
    for k, name in (("1", "relapse"), ("2", "death")):
        values[f"hazard_{name}"] = p[f"scale{k}"] * np.exp(p[f"beta{k}"] * ovarian["CXCL12"].mean())
        values |= {f"shape_{name}": p[f"shape{k}"], f"beta_{name}": p[f"beta{k}"]}
    return values


@pytest.mark.parametrize(("alpha", "expected"), [(0, -8623.156), (1, -8634.359)])
def test_ovarian_log_likelihood_at_the_reference_estimates(ovarian, joint_cox, alpha, expected):
    estimate = joint_cox["fits"][f"ovarian_weibull_alpha{alpha}"]["accurate_integral"]["estimate"]
    spec = ovarian_model("weibull", dependence="1", alpha=alpha, grid_reading="exact")
    total = integrated(with_draws(spec, ovarian, **weibull_values(ovarian, estimate))).sum()
    assert total == pytest.approx(expected, abs=0.005)


@pytest.mark.parametrize("alpha", [0, 1])
def test_risk_reproduces_the_reference_predictions(ovarian, joint_cox, alpha):
    reference = joint_cox["F.window.Weibull"][f"alpha{alpha}"]
    spec = ovarian_model("weibull", dependence="1", alpha=alpha, grid_reading="exact")
    fit = with_draws(spec, ovarian, **weibull_values(ovarian, reference["parameters"]))
    assert len(reference["predictions"]) == 15
    for case in reference["predictions"]:
        new = pd.DataFrame(
            {"CXCL12": case["z"], "t.event": [case["X"], case["time"]], "event": [1, 0]}
        )
        ours = fit.risk(new, case["time"], case["width"]).table["mean"]
        assert ours.tolist() == pytest.approx([case["F_event_at_X"], case["F_noevent"]], abs=1e-5)
