"""Fits and checks of times recorded by period, in the ways that studies record them."""

import numpy as np
import pytest

import bayes_surv as bs
from bayes_surv.data.prepare import prepare
from tests.support import TRUTH, model, subjects, z_scores

MONTHLY = TRUTH | {"hazard_relapse": 0.24, "hazard_death": 0.16, "eta": 0.2}
TIMES = ["relapse_time", "death_time"]


def composite(data):
    data[TIMES] = np.ceil(data[TIMES])
    data["relapse"] |= data["death"] & (data["relapse_time"] == data["death_time"])
    return True, "all"


def at_visits(data):
    found = np.ceil(data["relapse_time"])
    data["relapse"] &= found <= data["death_time"]
    data["relapse_time"] = found.where(data["relapse"] == 1, data["death_time"])
    return None, "visits"


def at_visits_and_censored_there(data):
    at_visits(data)
    data["relapse_time"] = np.floor(data["relapse_time"])
    return None, "visits"


def at_visits_or_death(data):
    data["relapse_time"] = np.minimum(np.ceil(data["relapse_time"]), data["death_time"])
    return False, "first"


@pytest.mark.parametrize(
    "record", [composite, at_visits, at_visits_and_censored_there, at_visits_or_death]
)
def test_the_truth_is_recovered_and_the_check_passes(record):
    data = bs.simulate(
        model(), subjects(10, 200), MONTHLY, censoring=lambda rng, n: rng.integers(6, 19, n), seed=3
    )
    flag, scope = record(data)
    first, second = model().endpoints
    spec = bs.Model(first.replace(composite=flag), second, cluster="centre")
    fit = bs.fit(spec, data, seed=1, chains=2, progress=False)
    assert (fit.audit().grid.step, fit.audit().grid.scope) == (1, scope)
    z = z_scores(fit, {name: MONTHLY[name] for name in ("beta_relapse", "beta_death", "tau")})
    print(z.round(2), fit.summary().loc["tau", "mean"])
    assert abs(z).max() < 3
    assert fit.check(replicates=400).failures == []


@pytest.mark.parametrize("reading", ["start", "end", "nearest", "completed months"])
def test_censoring_on_a_grid_leaves_the_rate_unbiased(reading):
    stated = {"time_grid": 1, "grid_reading": reading} if " " not in reading else {}
    spec = bs.Model(bs.Endpoint("churn", "months", "churned"), **stated)
    data = bs.simulate(
        spec,
        subjects(1, 200_000),
        {"hazard_churn": 0.05},
        censoring=lambda rng, n: rng.uniform(0, 12, n),
        seed=1,
    )
    data["months"] = np.floor(data["months"])
    assert prepare(spec, data).frozen.crude_rates[0] == pytest.approx(0.05, rel=0.015)
