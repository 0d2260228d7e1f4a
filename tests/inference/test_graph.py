"""Compiled code is reused between fits of one shape, and never wrongly."""

import numpy as np
import pytest

import bayes_surv as bs
from bayes_surv.data.prepare import prepare
from bayes_surv.inference import graph
from bayes_surv.inference.coordinates import Coordinates
from bayes_surv.inference.targets import compile_target
from bayes_surv.model.event_counts import EventCounts
from bayes_surv.model.likelihood import log_likelihood
from tests.support import Joe, model, trial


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
