"""The forms of the log posterior are one density: textbook, graph, PyMC model and kernel."""

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from scipy import stats

import bayes_surv as bs
from bayes_surv.data.prepare import prepare
from bayes_surv.inference.coordinates import Coordinates
from bayes_surv.inference.targets import compile_target, log_posterior
from bayes_surv.model.event_counts import EventCounts
from bayes_surv.model.fast_likelihood import has_kernel
from bayes_surv.model.prior_draws import draw_prior
from tests.support import Joe, model, trial

TABLE = trial(4, 70).assign(entry=lambda t: t["relapse_time"] / 3, site=np.arange(280) % 3)
# Rewriting would merge sums into more operands than Python mode takes.
PYTHON = pytensor.compile.get_mode("FAST_COMPILE").excluding("canonicalize")
DEATH = model().endpoints[1]
OWN_PRIORS = {
    "beta_death": bs.Prior("Normal", mu=[0.2, -0.1], sigma=0.3),
    "beta_dependence": bs.Prior("Normal", sigma=2),
    "eta": bs.Prior("Gamma", alpha=2, beta=3),
    "alpha": bs.Prior("Normal", mu=0, sigma=0.5),
    "tau": bs.Prior("Beta", alpha=2, beta=5),
    "roughness_relapse": bs.Prior("LogNormal", mu=0, sigma=1),
}
CASES = {
    "default": model(),
    "own priors": model(priors=OWN_PRIORS),
    "fixed": model(alpha=0.3, tau=0.7),
    "independence, no cluster": model(copula="independence", cluster=None),
    "one piece, no covariates": model(bs.Piecewise(1), "1"),
    "interaction": model(formula="arm * age + I(age**2)"),
    "asymmetric, tve": model(bs.Piecewise(3), "tve(arm) + age", copula="asymmetric-clayton"),
    "illness-death, tve": bs.IllnessDeath(
        *model(bs.Piecewise(3)).endpoints, cluster="centre", after="tve(arm) + log(relapse_time)"
    ),
    "one endpoint": bs.Model(DEATH, cluster="centre"),
    "weibull, gumbel, lognormal": model("weibull", copula="gumbel", frailty="lognormal"),
    "spline, frank, entry": model(
        bs.MSpline(5), copula="frank", entry="entry", entry_scheme="event-free"
    ),
    "strata, joe, horseshoe": bs.Model(
        model("gompertz").endpoints[0].replace(strata="site"),
        DEATH.replace(strata="site", baseline=bs.MSpline(4)),
        copula=Joe,
        priors={"beta_death": bs.Horseshoe(), "theta": bs.Prior("Gamma", alpha=2, beta=1)},
    ),
    "gompertz, strata, horseshoe": bs.Model(
        *(endpoint.replace(strata="site") for endpoint in model("gompertz").endpoints),
        copula="frank",
        priors={"beta_death": bs.Horseshoe(), "theta": bs.Prior("StudentT", nu=3, sigma=5)},
    ),
    "bounded priors": model(
        "exponential",
        priors={
            "alpha": bs.Prior("HalfNormal"),
            "beta_relapse": bs.Prior("Uniform", lower=-30, upper=100),
            "beta_death": bs.Prior("TruncatedNormal", mu=0, sigma=5, upper=20),
            "tau": bs.Prior("Uniform", lower=0.2, upper=0.8),
            "eta": bs.Prior("Normal", mu=0.3, sigma=1),
            "hazard_death": bs.Prior("Gamma", alpha=2, beta=2),
        },
    ),
}


def parts(spec):
    made = prepare(spec, TABLE)
    return made.resolved, made.subjects, EventCounts.of(made.resolved, made.subjects)


def graph_function(resolved, subjects, counts):
    x = pt.tensor(shape=(Coordinates(resolved, counts).size,))
    value = log_posterior(resolved, subjects, counts, x)
    return pytensor.function([x], [value, pytensor.grad(value, x)], mode=PYTHON)


def log_jacobian(resolved, counts, x):
    """Differentiate the map from the coordinates to the sampled parameters numerically."""

    def natural(points):
        at = Coordinates(resolved, counts, points)
        return np.hstack([np.reshape(at.values[name], (len(points), -1)) for name in at.slots])

    steps = 1e-6 * np.eye(len(x))
    return np.linalg.slogdet((natural(x + steps) - natural(x - steps)) / 2e-6)[1]


@pytest.mark.parametrize("case", [case for case in CASES if has_kernel(CASES[case])])
def test_the_kernel_equals_the_graph(case):
    resolved, subjects, counts = parts(CASES[case])
    target = compile_target(resolved, subjects, counts, "auto")
    graph = graph_function(resolved, subjects, counts)
    slots, rng = Coordinates(resolved, counts).slots, np.random.default_rng(1)
    extremes = [{}, {}, {"tau": 5.5}, {"eta": -15}, {"eta": 4}, {"roughness_death": -9}]
    if resolved.model.copula.kind == "clayton":
        # theta from 1e-12 to 500, and cumulative hazards from 1e-10 to 1e4 and more.
        levels = (-300, 130) if resolved.model.endpoints[-1].baseline.labels else (-200, 100)
        levels = () if "hazard_death" in resolved.model.priors else levels
        extremes += [{"hazard_death": z, "tau": link} for z in levels for link in (-28.3, 5.5)]
        extremes += [{"tau": -28.3}]
    for extreme in extremes:
        x = rng.normal(size=target.size)
        for name in extreme.keys() & slots.keys():
            x[slots[name].start] = extreme[name]
        (ours, our_gradient), (value, gradient) = target.log_density(x), graph(x)
        assert ours == pytest.approx(value, rel=1e-11, abs=1e-7), extreme
        assert our_gradient == pytest.approx(
            gradient, rel=1e-7, abs=1e-7 + 1e-12 * abs(gradient).max()
        ), extreme


@pytest.mark.parametrize("case", [case for case in CASES if has_kernel(CASES[case])])
def test_the_kernel_reports_a_point_that_it_cannot_evaluate(case):
    target = compile_target(*parts(CASES[case]), "auto")
    for wild in (np.nan, np.inf, 1e6, -1e6):
        assert target.log_density(np.full(target.size, wild))[0] < -1e5


@pytest.mark.parametrize("case", CASES)
def test_the_pymc_model_equals_the_graph(case, caplog):
    """PyMC's own log densities stand against ours, which leave out their constants."""
    resolved, subjects, counts = parts(CASES[case])
    built = bs.build(CASES[case], TABLE)
    graph = graph_function(resolved, subjects, counts)
    plain = pm.model.transform.conditioning.remove_value_transforms(built)
    density = plain.compile_logp(mode=PYTHON)
    transformed = built.compile_logp(mode=PYTHON)
    differences = []
    for x in np.random.default_rng(2).normal(0, 0.5, size=(3, Coordinates(resolved, counts).size)):
        at = Coordinates(resolved, counts, x)
        natural = {name: at.values[name] for name in at.slots}
        point = {
            built.rvs_to_values[built[name]].name: x[slot].reshape(np.shape(natural[name]))
            for name, slot in at.slots.items()
        }
        value = graph(x)[0]
        differences.append(density(natural) + log_jacobian(resolved, counts, x) - value)
        differences.append(transformed(point) - value)
    assert np.ptp(differences) < 1e-5
    assert "Rewrite failure" not in caplog.text


def test_prior_draws_follow_the_documented_priors():
    resolved, _, _ = parts(model(bs.Piecewise(cuts=[0.1, 0.2, 4])))
    rng = np.random.default_rng(3)
    draws = [draw_prior(resolved, rng) for _ in range(300)]
    v = {name: np.array([draw[name] for draw in draws]) for name in draws[0]}
    logs = np.log(v["hazard_death"])
    # The middles of the pieces are 0.05, 0.15, 2.1 and 5.9.
    lengths = np.diff(np.log([0.1, 0.2, 2.15, 5.95]))
    steps = np.diff(logs) / np.sqrt((1 + lengths / lengths.mean()) / 2)
    for uniform in (
        v["tau"],
        stats.chi2(1).cdf(v["eta"]),
        stats.norm(1, 1).cdf(v["alpha"]),
        stats.gamma(1 / v["eta"], scale=v["eta"]).cdf(v["frailty"][:, 0]),
        stats.norm(np.log(resolved.crude_rates[1]), 2).cdf(logs.mean(axis=1)),
        *stats.norm(0, v["roughness_death"]).cdf(steps.T),
        stats.norm(0, 2).cdf(v["beta_death"][:, 0]),
    ):
        assert stats.kstest(uniform, "uniform").pvalue > 1e-3


@pytest.mark.parametrize("case", ["asymmetric, tve", "illness-death, tve"])
def test_a_built_model_has_one_density_on_either_backend(case):
    """PyMC's variables have shapes that are not known until they run, unlike the coordinates."""
    kernel, graph = (bs.build(CASES[case], TABLE, backend=own) for own in ("auto", "pytensor"))
    resolved, _, counts = parts(CASES[case])
    at = Coordinates(resolved, counts)
    rng = np.random.default_rng(4)
    point = {
        kernel.rvs_to_values[kernel[name]].name: rng.normal(0, 0.5, np.shape(at.values[name]))
        for name in at.slots
    }
    expected = kernel.compile_logp(mode=PYTHON)(point)
    assert graph.compile_logp(mode=PYTHON)(point) == pytest.approx(expected, rel=1e-10)
