"""The frailty in an illness-death model's transitions."""

import numpy as np
import pytest

import bayes_surv as bs
from tests.support import model, subjects, with_draws

CONSTANT = bs.IllnessDeath(*model("exponential", "1").endpoints, cluster="centre", after="1")
RATES = {"hazard_relapse": 1.0, "hazard_death_before": 2.0, "hazard_death_after": 3.0, "eta": 0.5}


def simulated(**powers):
    return bs.simulate(CONSTANT, subjects(4, 20), RATES | powers, seed=1)


def test_both_events_select_those_at_risk_of_the_first():
    """Among the event-free at t, a gamma frailty has the mean 1 / (1 + eta (h1 + h2) t)."""
    fit = with_draws(CONSTANT, simulated(), alpha_death_before=1, **RATES)
    t = np.array([0.0, 1, 2])
    hazard = fit.hazard(None, t, endpoint="relapse").table["mean"]
    cumulative = fit.cumulative_hazard(None, t, endpoint="relapse").table["mean"]
    assert hazard.tolist() == pytest.approx(1 / (1 + 1.5 * t))
    assert cumulative.tolist() == pytest.approx(np.log1p(1.5 * t) / 1.5)


def test_a_true_alpha_serves_both_powers():
    assert simulated(alpha=3).equals(simulated(alpha_death_before=3, alpha_death_after=3))
    assert not simulated(alpha=3).equals(simulated())
