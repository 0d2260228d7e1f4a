"""Laws that hold for any data, and agreement with slow, literal versions of the definitions."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import bayes_surv as bs

quick = settings(max_examples=20)


@st.composite
def tables(draw):
    """Small, heavily tied data with two causes, two groups, zero times and some late entry."""
    row = st.tuples(*(st.integers(*ends) for ends in [(0, 6), (0, 2), (-6, 5), (1, 3), (0, 1)]))
    rows = [(3, 1, 0, 1, 0), (2, 0, 0, 1, 1), *draw(st.lists(row, max_size=14))]
    table = pd.DataFrame(rows, columns=["time", "cause", "entry", "weight", "arm"])
    entry = table["entry"].where(table["entry"].between(0, table["time"] - 1), 0)
    return table.assign(entry=entry, event=table["cause"] == 1, terminal=table["cause"] == 2)


def estimate(name, t, **options):
    columns = {
        "aalen_johansen": ["cause"],
        "copula_graphic": ["event", "terminal"],
    }.get(name, ["event"])
    extra = {"copula_graphic": {"tau": 0.4}, "logrank": {"rho": 1}}.get(name, {})
    call = partial(getattr(bs, name), entry=t["entry"], by=t["arm"], **extra, **options)
    return call(t["time"], *(t[column] for column in columns)).table


def assert_same(one, other):
    pd.testing.assert_frame_equal(one, other, check_exact=False, rtol=1e-9, atol=1e-9)


ESTIMATORS = ["kaplan_meier", "nelson_aalen", "aalen_johansen", "copula_graphic", "logrank"]


@pytest.mark.parametrize("name", ESTIMATORS)
@quick
@given(tables(), st.randoms(), st.sampled_from([1e-9, 1 / 365.25, 86_400.0]))
def test_row_order_and_time_unit_do_not_matter(name, t, random, unit):
    other = t.iloc[random.sample(range(len(t)), len(t))]
    scaled = estimate(name, other.assign(time=other["time"] * unit, entry=other["entry"] * unit))
    if "time" in scaled:
        scaled["time"] /= unit
    assert_same(estimate(name, t), scaled)


@pytest.mark.parametrize("name", [*ESTIMATORS, "restricted_mean_difference"])
@quick
@given(tables())
def test_whole_weights_equal_repeated_rows(name, t):
    repeated = t.loc[t.index.repeat(t["weight"])]
    assert_same(estimate(name, t, weights=t["weight"]), estimate(name, repeated))


@given(tables())
def test_kaplan_meier_follows_its_definition(t):
    survival = 1.0
    for row in bs.kaplan_meier(t["time"], t["event"], entry=t["entry"]).table.itertuples():
        at_risk = ((t["entry"] < row.time) | (t["entry"] == 0)) & (t["time"] >= row.time)
        survival *= 1 - (t["event"] & (t["time"] == row.time)).sum() / at_risk.sum()
        assert (row.at_risk, row.survival) == (at_risk.sum(), pytest.approx(survival))


@pytest.mark.parametrize("last", [7, 7.5])
def test_long_columns_of_whole_days_give_the_table_of_their_counts(last):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"time": 3.0 * rng.integers(50, size=70_000)})
    rows["event"] = rng.integers(2, size=len(rows))
    rows.loc[len(rows) - 1, "time"] = last
    counts = rows.value_counts().reset_index()
    assert_same(
        bs.kaplan_meier(rows["time"], rows["event"]).table,
        bs.kaplan_meier(counts["time"], counts["event"], weights=counts["count"]).table,
    )


@given(tables(), st.randoms())
def test_rounding_error_changes_nothing_in_a_plain_curve(t, random):
    noisy = t["time"] * [1 + random.choice([0, 1e-15, -1e-14]) for _ in t.index]
    for function in (bs.kaplan_meier, bs.nelson_aalen):
        one, other = (function(time, t["event"], robust=True) for time in (t["time"], noisy))
        assert_same(one.table, other.table)
        assert_same(one.at(range(7), extend=True), other.at(range(7), extend=True))


@given(tables())
def test_incidences_and_survival_sum_to_one(t):
    options = {"entry": t["entry"], "weights": t["weight"] / 7}
    incidence = bs.aalen_johansen(t["time"], t["cause"], **options).table
    survival = bs.kaplan_meier(t["time"], t["cause"] > 0, **options).table["survival"]
    assert_allclose(incidence.groupby("time")["incidence"].sum() + survival.to_numpy(), 1)
    assert_allclose(incidence.groupby("time")["event_free"].first(), survival)


@given(tables())
def test_copula_graphic_at_tau_zero_is_kaplan_meier(t):
    ours = bs.copula_graphic(t["time"], t["event"], t["terminal"], tau=0, entry=t["entry"])
    assert_same(ours.table, bs.kaplan_meier(t["time"], t["event"], entry=t["entry"]).table)


@given(tables(), st.booleans())
def test_batched_equals_one_at_a_time(t, late):
    rng = np.random.default_rng(len(t))
    shape = (3, len(t))
    # Noise in the last bits makes near ties, with each other and with the entries.
    time = (
        (t["time"].to_numpy() + rng.integers(0, 3, shape))
        * (1 + 2e-16 * rng.integers(3, size=shape))
        / 10
    )
    event, grid = rng.random(shape) < 0.6, np.array([0.3, 0, 0.25, 0.1, 0.6, 9])
    entry = t["entry"].to_numpy() / 10 if late else None
    singly = [
        bs.kaplan_meier(*pair, entry=entry).at(grid, extend=True)["survival"]
        for pair in zip(time, event, strict=True)
    ]
    assert_allclose(bs.batched_kaplan_meier(time, event, grid, entry), singly, atol=1e-13)


def test_batched_counts_an_exit_just_after_its_own_entry():
    assert bs.batched_kaplan_meier([[1 + 1e-10, 2]], [[1, 0]], [1.5], entry=[1, 0]) == 0.5


def test_batched_keeps_leading_axes_across_blocks():
    time = np.random.default_rng(0).exponential(size=(2, 40, 1000))
    curves = bs.batched_kaplan_meier(time, np.ones(time.shape, int), [0.5, 2])
    assert_allclose(curves, (time[..., None] > [0.5, 2]).mean(axis=2))


@pytest.mark.parametrize(
    ("time", "event", "entry", "message"),
    [
        ([1, 2], [1, 1], None, "shape"),
        ([[1, 2], [3]], [[1, 1], [1]], None, "same length"),
        ([[1, np.nan]], [[1, 1]], None, r"missing time.*\(0, 1\)"),
        ([[1, 2]], [[1, 2]], None, "other than 0 and 1"),
        ([[1, 2]], [[1, 1]], [1, 0], "at or after"),
        ([[1, 2]], [[1, 1]], [0], "shape"),
    ],
)
def test_batched_refuses(time, event, entry, message):
    with pytest.raises(bs.DataError, match=message):
        bs.batched_kaplan_meier(time, event, [1], entry)


@pytest.mark.parametrize(
    ("function", "outcome", "extract", "column"),
    [
        ("kaplan_meier", "event", lambda r: r.at([2, 5, 7]), "survival"),
        ("kaplan_meier", "event", lambda r: r.restricted_mean(6.5), "mean"),
        ("kaplan_meier", "event", lambda r: r.remaining_time(2, 6.5), "mean"),
        ("nelson_aalen", "event", lambda r: r.table, "cumulative_hazard"),
        ("aalen_johansen", "cause", lambda r: r.table, "incidence"),
    ],
)
def test_robust_errors_are_the_numerical_jackknife(function, outcome, extract, column):
    time, entry = [1, 2, 2, 3, 4, 4, 5, 6, 7, 8], [0, 0, 1, 0, 2, 0, 3.5, 0, 4, 1]
    cause = np.array([1, 2, 1, 0, 1, 2, 1, 2, 1, 0])
    weights = np.random.default_rng(1).uniform(0.3, 2, 10)

    def table(w):
        status = cause if outcome == "cause" else cause > 0
        return extract(getattr(bs, function)(time, status, entry=entry, weights=w))

    moves = [
        (table(weights + nudge)[column] - table(weights - nudge)[column]) / 2e-6
        for nudge in 1e-6 * np.diag(weights)
    ]
    assert_allclose(table(weights)["std_error"], np.linalg.norm(moves, axis=0), atol=1e-7)
