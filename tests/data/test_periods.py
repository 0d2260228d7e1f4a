import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from bayes_surv.data.periods import Grid, find_grid

ROUNDINGS = {"end": np.ceil, "start": np.floor, "nearest": np.round}


def months(median, n=3000, reading="end"):
    time = np.random.default_rng(n).exponential(median / np.log(2), n)
    return np.minimum(ROUNDINGS[reading](time), 60), time < 60


@pytest.mark.parametrize("median", [3, 24])
@pytest.mark.parametrize("reading", ROUNDINGS)
def test_the_reading_is_detected(median, reading):
    assert find_grid(*months(median, 20_000, reading)) == Grid(1, reading)


def test_a_stray_zero_does_not_change_the_reading():
    time, event = months(3)
    time[:2] = 0
    assert find_grid(time, event) == Grid(1, "end")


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
    assert find_grid([2, 4, 10], [1, 1, 1], step=1) == Grid(1, "end")
    assert find_grid([2, 4, 10], [1, 1, 1], reading="start") == Grid(2, "start")


def test_two_ovarian_studies_are_on_a_30_day_grid(shared):
    table = pd.read_csv(shared / "data" / "ovarian.csv")
    found = {
        study: find_grid(rows[["t.event", "t.death"]].T, rows[["event", "death"]].T)
        for study, rows in table.groupby("group")
    }
    assert found == {4: Grid(30, "end"), 8: None, 11: Grid(30, "end"), 14: None}


@pytest.mark.parametrize(
    ("reading", "placed", "recorded"),
    [
        ("end", [0, 5, 25, 30], [10, 10, 20]),
        ("start", [5, 15, 35, 30], [0, 10, 10]),
        ("nearest", [2.5, 10, 30, 30], [0, 10, 20]),
        ("exact", [0, 10, 30, 30], [4, 10, 16]),
    ],
)
def test_placing_and_recording(reading, placed, recorded):
    grid = Grid(10, reading)
    assert_allclose(grid.place(np.array([0, 10, 30, 30.0]), np.arange(4) < 3), placed)
    assert_allclose(grid.record([[4, 10, 16]]), [recorded])


@pytest.mark.parametrize(
    ("layout", "reading", "time", "event", "placed"),
    [
        ("semi-competing", "end", (6, 12), (1, 1), (3, 9)),
        ("semi-competing", "end", (12, 12), (1, 1), (8, 10)),
        ("semi-competing", "end", (12, 12), (0, 1), (9, 9)),
        ("semi-competing", "start", (12, 12), (0, 1), (15, 15)),
        ("semi-competing", "end", (6, 12), (0, 1), (6, 9)),
        ("semi-competing", "end", (11, 12), (0, 1), (9, 9)),
        ("semi-competing", "end", (12, 12), (1, 0), (9, 12)),
        ("semi-competing", "start", (12, 12), (1, 0), (15, 15)),
        ("competing", "end", (12, 12), (1, 0), (9, 9)),
        ("competing", "end", (12, 12), (0, 1), (9, 9)),
        ("competing", "end", (12, 12), (0, 0), (12, 12)),
        ("paired", "end", (12, 12), (1, 1), (9, 9)),
        ("paired", "end", (12, 12), (0, 1), (12, 9)),
    ],
)
def test_two_endpoints(layout, reading, time, event, placed):
    found = Grid(6, reading).place(np.c_[[*time]] * 1.0, np.c_[[*event]] == 1, layout=layout)
    assert_allclose(found[:, 0], placed)


def test_an_event_stays_after_an_entry_in_its_period():
    placed = Grid(6, "end").place(np.array([12, 12.0]), np.ones(2, bool), np.array([10, 6.0]))
    assert_allclose(placed, [11, 9])
