"""The four forms of the log posterior are one density: textbook, graph, PyMC model and kernel."""

import numpy as np
import pymc as pm
import pytensor
import pytest
from scipy import stats

import bayes_surv as bs
from bayes_surv.data.prepare import prepare
from bayes_surv.inference.targets import compile_target, log_density
from bayes_surv.model.coordinates import read_coordinates
from bayes_surv.model.graph import lean_model
from bayes_surv.model.guide import Guide
from bayes_surv.model.likelihood import inputs_of, log_likelihood
from bayes_surv.model.prior_draws import draw_prior
from bayes_surv.model.tuned.arrays import covers
from tests.support import Joe, model, trial

TABLE = trial(4, 70).assign(entry=lambda t: t["relapse_time"] / 3, site=np.arange(280) % 3)
DEATH = model().endpoints[1]
OWN_PRIORS = {
    "beta_death": bs.Prior("Normal", mu=[0.2, -0.1], sigma=0.3),
    "beta_dependence": bs.Prior("Normal", sigma=2),
    "eta": bs.Prior("Gamma", alpha=2, beta=3),
    "alpha": bs.Prior("Normal", mu=0, sigma=0.5),
    "tau": bs.Prior("Beta", alpha=2, beta=5),
    "roughness_relapse": bs.Prior("LogNormal", mu=0, sigma=1),
}
TUNED = {
    "default": model(),
    "own priors": model(priors=OWN_PRIORS),
    "fixed": model(alpha=0.3, tau=0.7),
    "independence, no cluster": model(copula="independence", cluster=None),
    "one piece, no covariates": model(bs.Piecewise(1), "1"),
    "interaction": model(formula="arm * age + I(age**2)"),
    "one endpoint": bs.Model(DEATH, cluster="centre"),
}
OTHERS = {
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
    return made.frozen, made.subjects, Guide.of(made.frozen, made.subjects)


def graph_function(frozen, subjects, guide, gradient=True):
    lean = lean_model(frozen, subjects, guide)
    value = lean.logp()
    outputs = [value, pytensor.grad(value, lean.value_vars[0])] if gradient else value
    return pytensor.function(lean.value_vars, outputs, mode="FAST_COMPILE")


def test_the_change_of_variables_leaves_the_documented_priors():
    frozen, subjects, guide = parts(model(bs.Piecewise(4)))
    layout, graph = read_coordinates(frozen, guide), graph_function(frozen, subjects, guide, False)
    sds = TABLE[["arm", "age"]].std(ddof=0).to_numpy()

    def natural(x):
        values = read_coordinates(frozen, guide, x).values
        return np.hstack([np.reshape(values[name], (len(x), -1)) for name in layout.slots])

    for x in np.random.default_rng(0).normal(size=(3, layout.size)):
        v = read_coordinates(frozen, guide, x).values
        total = log_likelihood(frozen.model, v, inputs_of(frozen.model, subjects)).sum()
        total += stats.chi2(1).logpdf(v["eta"]) + stats.norm(1, 1).logpdf(v["alpha"])
        total += stats.gamma(1 / v["eta"], scale=v["eta"]).logpdf(v["frailty"]).sum()
        total += stats.norm(0, 0.25 / sds).logpdf(v["beta_dependence"]).sum()
        for name in ("relapse", "death"):
            logs, roughness = np.log(v[f"hazard_{name}"]), v[f"roughness_{name}"]
            crude = TABLE[name].sum() / TABLE[f"{name}_time"].sum()
            total += stats.norm(0, 1 / sds).logpdf(v[f"beta_{name}"]).sum()
            total += stats.lognorm(0.6, scale=0.3).logpdf(roughness) - logs.sum()
            total += (
                stats.norm(np.log(crude), 2).logpdf(logs.mean())
                + stats.norm(0, roughness).logpdf(np.diff(logs)).sum()
            )
        steps = 1e-6 * np.eye(layout.size)
        jacobian = (natural(x + steps) - natural(x - steps)) / 2e-6
        assert graph(x) == pytest.approx(total + np.linalg.slogdet(jacobian)[1], abs=1e-6)


@pytest.mark.parametrize("case", TUNED)
def test_the_kernel_equals_the_graph(case):
    frozen, subjects, guide = parts(TUNED[case])
    assert covers(frozen.model)
    target, graph = (
        compile_target(frozen, subjects, guide, "auto"),
        graph_function(frozen, subjects, guide),
    )
    slots, rng = read_coordinates(frozen, guide).slots, np.random.default_rng(1)
    offset = log_density(target, np.zeros(target.n_dim))[0] - graph(np.zeros(target.n_dim))[0]
    # theta from 1e-12 to 500, cumulative hazards from 1e-10 to 1e4 and more, eta from 1e-7 to 14.
    extremes = [
        {},
        {},
        {"tau": -28.3},
        {"tau": 5.5},
        {"eta": -15},
        {"eta": 4},
        {"roughness_death": -9},
    ]
    extremes += [
        {"hazard_death": level, "tau": link} for level in (-300, 130) for link in (-28.3, 5.5)
    ]
    for extreme in extremes:
        x = rng.normal(size=target.n_dim)
        for name in extreme.keys() & slots.keys():
            x[slots[name].start] = extreme[name]
        (ours, our_gradient), (value, gradient) = log_density(target, x), graph(x)
        assert ours - offset == pytest.approx(value, rel=1e-11, abs=1e-7), extreme
        assert our_gradient == pytest.approx(
            gradient, rel=1e-7, abs=1e-7 + 1e-12 * abs(gradient).max()
        ), extreme


def test_the_kernel_reports_a_point_that_it_cannot_evaluate():
    target = compile_target(*parts(model()), "auto")
    for wild in (np.nan, np.inf, 1e6, -1e6):
        assert log_density(target, np.full(target.n_dim, wild))[0] == -np.inf


@pytest.mark.filterwarnings("ignore:Numba will use object mode")
@pytest.mark.parametrize("case", ["default", "fixed", "interaction", "one endpoint", *OTHERS])
def test_the_pymc_model_equals_the_graph(case, caplog):
    spec = (TUNED | OTHERS)[case]
    assert covers(spec) == (case in TUNED)
    frozen, subjects, guide = parts(spec)
    built, graph = bs.build(spec, TABLE), graph_function(frozen, subjects, guide)
    plain = pm.model.transform.conditioning.remove_value_transforms(built)
    density = plain.compile_logp(mode="FAST_COMPILE")
    layout, differences = read_coordinates(frozen, guide), []
    for x in np.random.default_rng(2).normal(0, 0.5, size=(3, layout.size)):

        def natural(x):
            values = read_coordinates(frozen, guide, x).values
            return np.hstack([np.reshape(values[name], (len(x), -1)) for name in layout.slots])

        steps, values = 1e-6 * np.eye(layout.size), read_coordinates(frozen, guide, x).values
        log_jacobian = np.linalg.slogdet((natural(x + steps) - natural(x - steps)) / 2e-6)[1]
        value, gradient = graph(x)
        differences.append(
            density({name: values[name] for name in layout.slots}) + log_jacobian - value
        )
        along = np.linspace(-1e-6, 1e-6, layout.size)
        assert gradient @ along == pytest.approx(
            (graph(x + along)[0] - graph(x - along)[0]) / 2, rel=1e-4
        )
    # A truncated prior's constant is left out of the graph.
    assert np.ptp(differences) < 1e-5
    assert "Rewrite failure" not in caplog.text


def test_prior_draws_follow_the_documented_priors():
    frozen, _, guide = parts(model(bs.Piecewise(4)))
    rng = np.random.default_rng(3)
    draws = [draw_prior(frozen, guide, rng) for _ in range(300)]
    v = {name: np.array([draw[name] for draw in draws]) for name in draws[0]}
    logs = np.log(v["hazard_death"])
    for uniform in (
        v["tau"],
        stats.chi2(1).cdf(v["eta"]),
        stats.norm(1, 1).cdf(v["alpha"]),
        stats.gamma(1 / v["eta"], scale=v["eta"]).cdf(v["frailty"][:, 0]),
        stats.norm(np.log(frozen.crude_rates[1]), 2).cdf(logs.mean(axis=1)),
        stats.norm(0, v["roughness_death"]).cdf(logs[:, 2] - logs[:, 1]),
        stats.norm(0, 2).cdf(v["beta_death"][:, 0]),
    ):
        assert stats.kstest(uniform, "uniform").pvalue > 1e-3
