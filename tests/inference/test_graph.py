"""Every component runs on every backend, and compiled code is reused, but never wrongly."""

from itertools import cycle

import numpy as np
import pytensor.tensor as pt
import pytest

import bayes_surv as bs
from bayes_surv.components.catalogue import BASELINES, COPULAS
from bayes_surv.data.prepare import prepare
from bayes_surv.inference import graph
from bayes_surv.inference.coordinates import Coordinates
from bayes_surv.inference.settings import BACKENDS, Settings
from bayes_surv.inference.targets import compile_target
from bayes_surv.model.event_counts import EventCounts
from bayes_surv.model.likelihood import log_likelihood
from tests.support import Joe, model, trial

# Compiling is the cost, so each model takes a copula and the next two baselines.
_baselines = cycle(kind(period=0.5) if kind is bs.BetaGeometric else kind for kind in BASELINES)
MODELS = {
    copula.kind: bs.Model(
        *(e.replace(baseline=next(_baselines)) for e in model(formula="arm").endpoints),
        copula=copula,
    )
    for copula in (*COPULAS, Joe)
}
# With renewals, events at time 0 wrap the baseline in one more.
_DEATH = bs.Endpoint("death", "months", "death", formula="arm", baseline="weibull", renewal=1)
MODELS["events at time 0"] = bs.Model(_DEATH)


def test_the_models_hold_every_baseline():
    used = {type(hazard.baseline) for spec in MODELS.values() for hazard in spec.hazards}
    assert used == set(BASELINES)


@pytest.mark.long
@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("case", MODELS)
def test_every_baseline_and_copula_runs_on_every_backend(case, backend):
    """The density is NumPy's, the gradient is its central difference, and the sampler moves."""
    table = trial(1, 80).assign(months=lambda rows: np.floor(4 * rows["death_time"]))
    made = prepare(MODELS[case], table)
    counts = EventCounts.of(made.resolved, made.subjects)
    target = compile_target(made.resolved, made.subjects, counts, backend)
    x = np.random.default_rng(0).normal(0, 0.3, target.size)
    steps = 1e-5 * np.eye(target.size)
    at = Coordinates(made.resolved, counts, np.vstack([x, x + steps, x - steps]))
    values = {name: v + np.zeros(1) for name, v in at.with_fixed.items()}
    exact = at.log_prior + log_likelihood(made.resolved.model, values, made.subjects).sum(axis=1)
    above, below = np.split(exact[1:], 2)
    density, gradient = target.log_density(x)
    assert density == pytest.approx(exact[0], rel=1e-8)
    assert gradient == pytest.approx((above - below) / 2e-5, rel=1e-5, abs=1e-5)
    settings = Settings(1, chains=1, tune=40, max_depth=5)
    draws = target.run_chains(x, settings, 20, 1, False)["x"]
    assert np.isfinite(draws).all() and (draws.std(axis=1) > 0).all()


@pytest.mark.long
def test_refits_of_a_users_copula_share_code_and_each_has_its_own_density():
    spec = model(bs.Piecewise(3), copula=Joe)
    compiled = []
    for seed, left_out in [(0, 0), (0, 70), (1, 5)]:
        made = prepare(spec, trial(3, 30, seed))
        subjects = made.subjects.take(np.arange(90) != left_out)
        counts = EventCounts.of(made.resolved, subjects)
        target = compile_target(made.resolved, subjects, counts, "auto")
        x = np.random.default_rng(seed).normal(0, 0.3, target.size)
        at = Coordinates(made.resolved, counts, x)
        exact = at.log_prior + log_likelihood(made.resolved.model, at.with_fixed, subjects).sum()
        assert target.log_density(x)[0] == pytest.approx(exact, rel=1e-9)
        compiled.append(set(graph._compiled))
    assert compiled[0] == compiled[1] == compiled[2]


@pytest.mark.long
def test_densities_that_differ_in_more_than_their_data_do_not_share_code():
    x = np.array([2.0, 3.0])
    cases = [
        (lambda x: x[0] * np.float64(0.1), 0.2),
        (lambda x: x[0] * np.float64(0.7), 1.4),
        (lambda x: x[1] * np.float64(0.7), 2.1),
        (lambda x: x[1] + np.float64(0.7), 3.7),
    ]
    targets = [graph.compile_reusably(density, 2, "pytensor") for density, _ in cases]
    found = [target.log_density(x)[0] for target in targets]
    assert found == pytest.approx([exact for _, exact in cases])


def test_a_lookup_that_is_spread_for_a_gpu_has_the_same_gradient():
    rng, table = np.random.default_rng(0), pt.dvector()
    rows, weights = rng.integers(3, size=1000), rng.normal(size=1000)
    plain = table[rows] @ weights
    spread = graph.spread_lookups(plain)
    gradient = pt.grad(spread, table).eval({table: np.ones(4)}, mode="FAST_COMPILE")
    assert spread is not plain
    assert np.allclose(gradient, np.bincount(rows, weights, 4))
