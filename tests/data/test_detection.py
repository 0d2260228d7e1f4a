import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bayes_surv as bs
from bayes_surv.data.prepare import prepare
from bayes_surv.data.recording import Grid
from tests.support import joint

ROUNDINGS = {"end": np.ceil, "start": np.floor, "nearest": np.round}


def find_grid(time, event, **options):
    table = pd.DataFrame({"t": time, "e": np.asarray(event, bool)})
    return bs.audit(bs.Model(bs.Endpoint("churn", "t", "e"), **options), table).grid


def months(median, n=3000, reading="end"):
    time = np.random.default_rng(n).exponential(median / np.log(2), n)
    return np.minimum(ROUNDINGS[reading](time), 60), time < 60


@pytest.mark.parametrize("reading", ROUNDINGS)
def test_the_reading_is_never_guessed(reading):
    assert find_grid(*months(3, reading=reading)) == Grid(1, "recorded", reading != "end")


def calendar_days(whole):
    start = np.datetime64("2020-01") + np.arange(len(whole)) % 24
    return ((start + whole.astype(int)).astype("M8[D]") - start.astype("M8[D]")).astype(float)


@pytest.mark.parametrize("n", [200, 5000])
@pytest.mark.parametrize("median", [3, 24])
@pytest.mark.parametrize(
    ("convert", "step"),
    [
        (lambda t: 30 * t, 30),
        (lambda t: t / 12, 1 / 12),
        (lambda t: np.round(t / 12, 2), 1 / 12),
        (lambda t: np.round(t * 30.4375), 30.4375),
        (lambda t: np.round(t * 30 / 365.25, 3), 30 / 365.25),
        (lambda t: t * 1.234e7, 1.234e7),
        (calendar_days, 30.4375),
    ],
)
def test_months_in_other_units(convert, step, median, n):
    time, event = months(median, n)
    assert find_grid(convert(time), event).step == pytest.approx(step, rel=1e-3)


@pytest.mark.parametrize("n", [5, 30, 300, 30_000])
def test_continuous_and_daily_times_have_no_coarse_grid(n):
    for seed in range(10):
        time = np.random.default_rng(seed).weibull(1 + seed / 3, n) * 300
        assert find_grid(time, np.ones(n)) is None
        assert find_grid(np.ceil(time), np.ones(n)) is None


def test_a_few_whole_numbers_are_no_grid():
    assert find_grid([1, 2, 2, 3, 5, 6, 6, 8, 9, 12], np.ones(10)) is None


def test_what_is_stated_is_not_detected():
    assert find_grid([2, 4, 10], [1, 1, 1], time_grid=1) == Grid(1)
    assert find_grid([2, 4, 10], [1, 1, 1], grid_reading="start").step == 2


def test_two_ovarian_studies_are_on_a_30_day_grid(shared):
    table = pd.read_csv(shared / "data" / "ovarian.csv")
    spec = joint(("t.event", "event"), ("t.death", "death"), "CXCL12", cluster="group")
    made = prepare(spec, table)
    steps = {
        k: [g.step for g in schedule.grids]
        for k, schedule in made.resolved.recording.clusters.items()
    }
    assert steps == {"4": [30, 30], "11": [30, 30]} and made.audit.grid is None
    events = made.subjects.event & table["group"].isin([4, 11]).to_numpy()
    assert (made.subjects.intervals.bounded == events).all()
    assert "In clusters 4, 11, events lie on a grid of step 30" in repr(made.audit)


def test_a_cluster_can_be_coarser_than_the_others():
    time, event = months(6)
    region = np.arange(len(time)) % 3
    table = pd.DataFrame({"t": np.where(region, time, np.ceil(time / 3) * 3), "e": event})
    spec = bs.Model(bs.Endpoint("churn", "t", "e"), cluster="region")
    known = prepare(spec, table.assign(region=region)).subjects.intervals
    assert_allclose((known.upper - known.lower)[0, event], np.where(region, 1, 3)[event])


@pytest.mark.parametrize(
    ("first", "second"), [(None, 1), (3, None), (3, 1), (1, 1), (1, 12), (None, None)]
)
def test_each_endpoint_has_its_own_grid(first, second):
    rng = np.random.default_rng(0)
    one, two = (
        np.ceil(time / step) * step if step else time
        for time, step in zip(rng.exponential(15, (2, 1000)), (first, second), strict=True)
    )
    table = pd.DataFrame({"t1": np.minimum(one, two), "d1": one < two, "t2": two, "d2": True})
    grids = bs.audit(joint(("t1", "d1"), ("t2", "d2"), "1"), table).grids
    expected = {name: step for name, step in (("relapse", first), ("death", second)) if step}
    assert {name: grid.step for name, grid in grids.items()} == expected


def test_only_a_weibull_needs_the_reading():
    table = pd.DataFrame(dict(zip("te", months(3), strict=True)))
    spec = bs.Model(bs.Endpoint("churn", "t", "e", baseline="weibull"))
    with pytest.raises(bs.DataError, match="State `grid_reading`"):
        prepare(spec, table)
    for reading in ("end", "start", "nearest", "renewal", "exact"):
        assert bs.audit(spec.replace(grid_reading=reading), table).passed
    assert bs.audit(bs.Model(bs.Endpoint("churn", "t", "e", baseline="gompertz")), table).passed


@pytest.mark.parametrize(("share", "step"), [(0.05, 30), (0.25, None)])
def test_a_few_events_off_a_schedule_do_not_hide_it(share, step):
    rng = np.random.default_rng(0)
    days = 30 * rng.geometric(0.1, 2000)
    days -= (rng.uniform(size=2000) < share) * rng.integers(5, 25, 2000)
    audit = bs.audit(bs.Model(bs.Endpoint("churn", "t", "e")), pd.DataFrame({"t": days, "e": 1}))
    assert (audit.grid and audit.grid.step) == step
    assert (f"off the grid: {(days % 30 > 0).sum()}." in repr(audit)) == bool(step)
