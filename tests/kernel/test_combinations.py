"""The kernel, the readable likelihood and the simulator, for every combination of components."""

from itertools import product

import numpy as np
import pytest

import bayes_surv as bs
from bayes_surv.data.prepare import prepare
from bayes_surv.model import fast_likelihood, likelihood
from bayes_surv.model.fast_likelihood import kernel_parameters, make_kernel
from bayes_surv.model.likelihood import log_likelihood
from bayes_surv.model.terms import Pattern, Term
from bayes_surv.model.truth import complete_truth
from tests.support import subjects

# Each baseline, with its parameters for the two strata.
BASELINES = {
    "piecewise": (bs.Piecewise(cuts=[0.4, 1.2]), {"hazard": [[1.5, 0.7, 1], [0.4, 0.9, 0.6]]}),
    "exponential": (bs.Exponential(), {"hazard": [0.9, 0.5]}),
    "weibull": (bs.Weibull(), {"hazard": [0.9, 0.5], "shape": [0.7, 1.6]}),
    "gompertz": (bs.Gompertz(), {"hazard": [0.9, 0.5], "growth": [-0.4, 0.5]}),
    "mspline": (
        bs.MSpline(knots=[0.8, 3]),
        {"hazard": [[1.5, 0.7, 1, 2, 1], [0.4, 0.9, 0.6, 1, 0.7]]},
    ),
}
COPULAS = {"independence": None, "clayton": 0.5, "gumbel": 0.4, "frank": -0.3}
COPULAS |= {"asymmetric-clayton": 0.7}
DESIGNS = [
    *product(["semi-competing"], COPULAS, [None, "alive", "event-free"]),
    *product(["competing"], list(COPULAS)[:-1], [None, "event-free"]),
    *product(["paired"], COPULAS, [None, "event-free"]),
    *product(["reset", "forward"], ["illness-death"], [None, "alive", "event-free"]),
    *product(["one endpoint"], ["independence"], [None, "alive"]),
]
COMBINATIONS = [
    (*design, *others)
    for design in DESIGNS
    for others in (
        *product(BASELINES, ["gamma", "lognormal", None], ["site", None], ["constant"]),
        *product(BASELINES, ["gamma"], ["site"], ["tve"]),
    )
]
QUICK = set(np.random.default_rng(0).choice(len(COMBINATIONS), 60, replace=False).tolist())


def simulated(layout, copula, entry, baseline, frailty, strata, effects="constant", size=1000):
    """Return the prepared study, and the truth that made it."""
    names = ["death"] if layout == "one endpoint" else ["relapse", "death"]
    form, own = BASELINES[baseline]
    shared = {"formula": "arm + age", "baseline": form, "strata": strata}
    if effects == "tve":
        shared |= {"formula": "tve(arm + age)", "tve_cuts": [0.3, 0.9]}
    endpoints = [bs.Endpoint(name, f"{name}_time", name, **shared) for name in names]
    truth = {"eta": 0.4, "tau": COPULAS.get(copula)}
    options = {"entry": entry and "entry"}
    if frailty:
        options |= {"cluster": "centre", "frailty": frailty}
        truth["frailty"] = [0.6, 1.0, 1.5]
    if copula == "illness-death":
        options |= {"after_baseline": form, "after_tve_cuts": shared.get("tve_cuts")}
        spec = bs.IllnessDeath(*endpoints, clock=layout, entry_scheme=entry, **options)
        size //= 10 if entry == "alive" else 1  # Each subject's entry is then an integral.
    else:
        if len(names) == 2:
            options |= {"layout": layout, "copula": copula, "entry_scheme": entry}
        spec = bs.Model(*endpoints, **options, tau=truth["tau"] if layout == "competing" else None)
    for k, hazard in enumerate(spec.hazards):
        truth[f"beta_{hazard.name}"] = [-0.5 + 0.2 * k, 0.3, -0.4][: 3 if k == 2 else 2]
        if hazard.has_tve:
            truth[f"drift_{hazard.name}"] = np.roll([[0.5, 0, -0.6], [-0.3, 0.4, 0]], k, axis=1)
        for symbol, pair in own.items():
            truth[f"{symbol}_{hazard.name}"] = np.roll(pair, k, axis=0) if strata else pair[k % 2]
    for symbol, values in {"alpha": (0.6, 1.3), "coupling": (0.6, 0.9)}.items():
        named = [own.name for own in spec.parameters.values() if own.symbol == symbol]
        truth |= dict(zip(named, values, strict=False))
    if spec.varying_dependence:
        truth["beta_dependence"] = [0.3, -0.2]
    rng, table = np.random.default_rng(1), subjects(3, size)
    table["site"] = rng.choice(["a", "b"], len(table))
    table["entry"] = np.maximum(rng.uniform(-0.2, 0.8, len(table)), 0)
    made = prepare(
        spec, bs.simulate(spec, table, truth, censoring=rng.uniform(1, 4, 3 * size), seed=2)
    )
    values = complete_truth(made.resolved, truth, rng)[1]
    if spec.onset:  # A simulation counts that time from 0, and a fit from its mean.
        shift = values["beta_death_after"][-1] * made.resolved.encodings[2].centre[-1]
        values["hazard_death_after"] = values["hazard_death_after"] * np.exp(shift)
    return made, values


def check_kernel(made, values):
    """Hold the kernel to the readable likelihood, and return each parameter's scores."""
    resolved, rng = made.resolved, np.random.default_rng(3)
    kernel = make_kernel(resolved, made.subjects)
    weights = rng.uniform(0, 2, len(made.subjects))
    pointwise, slopes = kernel(kernel_parameters(resolved, values, np), weights)
    expected = log_likelihood(resolved.model, values, made.subjects)
    np.testing.assert_allclose(pointwise, expected, rtol=1e-9, atol=1e-9)
    scores = {}
    for name in sorted(values.keys() - {"eta", "theta"}):
        step = 1e-6 * rng.normal(size=values[name].shape)
        below, above = (values | {name: np.asarray(values[name] + k * step)} for k in (-1, 1))
        readable = [log_likelihood(resolved.model, v, made.subjects) for v in (below, above)]
        scores[name] = readable[1] - readable[0]
        moved = kernel_parameters(resolved, above, np) - kernel_parameters(resolved, below, np)
        assert slopes @ moved == pytest.approx(weights @ scores[name], rel=1e-5, abs=1e-9), name
    return scores


@pytest.mark.parametrize(
    "combination",
    [
        pytest.param(own, id="-".join(map(str, own)), marks=() if i in QUICK else pytest.mark.long)
        for i, own in enumerate(COMBINATIONS)
    ],
)
def test_kernel_likelihood_and_simulator_agree(combination):
    for name, score in check_kernel(*simulated(*combination)).items():
        # At the truth that the simulator drew from, a score has mean 0.
        assert abs(score.mean()) < 4.5 * score.std() / np.sqrt(len(score)), name


@pytest.mark.parametrize("copula", COPULAS)
def test_a_signed_sum_of_terms_is_the_probability_of_an_interval(copula, monkeypatch):
    made, values = simulated("paired", copula, None, "weibull", "gamma", None, size=100)
    (first, second), rows = made.subjects.time, np.arange(300)

    def patterns(model, subjects):
        ends = [(first * share, weight) for share, weight in ((1, 1.0), (1.5, -1.0))]
        terms = [Term((time, second), (0.0, 1.0), weight) for time, weight in ends]
        return [Pattern(rows, terms, [])]

    nodes, weights = np.polynomial.legendre.leggauss(30)
    expected = 0.0
    for node, weight in zip((nodes + 1) / 4, weights / 4, strict=True):
        exact = [Pattern(rows, [Term((first * (1 + node), second), (1.0, 1.0))], [])]
        monkeypatch.setattr(likelihood, "patterns", lambda *_, exact=exact: exact)
        expected += (
            weight * first * np.exp(log_likelihood(made.resolved.model, values, made.subjects))
        )
    for module in (likelihood, fast_likelihood):
        monkeypatch.setattr(module, "patterns", patterns)
    assert log_likelihood(made.resolved.model, values, made.subjects) == pytest.approx(
        np.log(expected), abs=1e-7
    )
    check_kernel(made, values)
