"""Fits and checks of times recorded by period, in the ways that studies record them."""

import numpy as np
import pandas as pd
import pytest

import bayes_surv as bs
from bayes_surv.data.prepare import prepare
from tests.support import TRUTH, model, subjects, z_scores

MONTHLY = TRUTH | {"hazard_relapse": 0.24, "hazard_death": 0.16, "eta": 0.2}
TIMES = ["relapse_time", "death_time"]


def composite(data):
    data[TIMES] = np.ceil(data[TIMES])
    data["relapse"] |= data["death"] & (data["relapse_time"] == data["death_time"])
    return True, [1, 1]


def at_visits(data):
    found = np.ceil(data["relapse_time"])
    data["relapse"] &= found <= data["death_time"]
    data["relapse_time"] = found.where(data["relapse"] == 1, data["death_time"])
    return None, [1]


def at_visits_and_censored_there(data):
    at_visits(data)
    data["relapse_time"] = np.floor(data["relapse_time"])
    return None, [1]


def at_visits_or_death(data):
    data["relapse_time"] = np.minimum(np.ceil(data["relapse_time"]), data["death_time"])
    return False, [1]


@pytest.mark.parametrize(
    "recording", [composite, at_visits, at_visits_and_censored_there, at_visits_or_death]
)
def test_the_truth_is_recovered_and_the_check_passes(recording):
    data = bs.simulate(
        model(), subjects(10, 200), MONTHLY, censoring=lambda rng, n: rng.integers(6, 19, n), seed=3
    )
    flag, steps = recording(data)
    first, second = model().endpoints
    spec = bs.Model(first.replace(composite=flag), second, cluster="centre")
    fit = bs.fit(spec, data, seed=1, chains=2, progress=False)
    assert [grid.step for grid in fit.audit().grids.values()] == steps
    z = z_scores(fit, {name: MONTHLY[name] for name in ("beta_relapse", "beta_death", "tau")})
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
    spec = spec if stated else spec.replace(grid_reading="start")
    assert prepare(spec, data).resolved.crude_rates[0] == pytest.approx(0.05, rel=0.015)


@pytest.mark.parametrize("observed_from", [None, "2021-08-15"])
def test_a_part_of_a_renewal_period_is_no_exposure(observed_from):
    """A quarter leave at each yearly renewal, so 0.75^k are left after k years."""
    rng, n = np.random.default_rng(0), 5000
    signup = pd.Timestamp("2018-01-01") + pd.to_timedelta(rng.integers(0, 6 * 365, n), unit="D")
    left = signup + pd.to_timedelta(np.round(365.25 * rng.geometric(0.25, n)), unit="D")
    table = pd.DataFrame({"signup": signup, "left": left})
    table = table[table["left"] > pd.Timestamp(observed_from or 0)]
    dates = {"as_of": "2024-01-01", "unit": "years", "observed_from": observed_from}
    table = bs.from_dates(table, start="signup", events={"churn": "left"}, **dates)
    spec = bs.Model(
        bs.Endpoint("churn", "churn_time", "churn_event"), entry=observed_from and "entry"
    )
    fit = bs.fit(spec, table, seed=1, chains=2, progress=False)
    survival = fit.survival(None, [1, 3, 5]).table["mean"]
    assert survival.tolist() == pytest.approx([0.75, 0.75**3, 0.75**5], abs=0.025)
    assert "as recorded" in repr(fit.audit()) and fit.check(replicates=400).passed


def test_two_endpoints_at_renewals_with_exact_follow_up():
    data = bs.simulate(model(), subjects(10, 300), MONTHLY, seed=3, censoring=1000)
    end = np.random.default_rng(0).uniform(1, 9, len(data))
    for name in ("relapse", "death"):
        renewal = np.ceil(data[f"{name}_time"])
        data[name] &= renewal <= end
        data[f"{name}_time"] = np.minimum(renewal, end)
    whole = data.assign(**{name: np.floor(data[name]) for name in TIMES})
    ours, by_hand = (prepare(model(), own).subjects.intervals.lower for own in (data, whole))
    assert ours == pytest.approx(by_hand)
    fit = bs.fit(model(), data, seed=1, chains=2, progress=False)
    assert (
        abs(z_scores(fit, {k: MONTHLY[k] for k in ("beta_relapse", "beta_death", "tau")})).max() < 3
    )
    assert fit.check(replicates=400).failures == []


@pytest.mark.parametrize("reading", ["end", "renewal"])
def test_a_stated_reading_says_whether_events_wait_for_the_periods_end(reading):
    rng, n = np.random.default_rng(0), 200_000
    time, end = rng.exponential(20, n), np.minimum(rng.uniform(0, 16, n), 12)
    seen = (np.ceil(time) if reading == "renewal" else time) <= end
    table = pd.DataFrame({"t": np.where(seen, np.ceil(time), end), "e": seen})
    spec = bs.Model(bs.Endpoint("churn", "t", "e"), grid_reading=reading)
    assert prepare(spec, table).resolved.crude_rates[0] == pytest.approx(0.05, rel=0.015)
