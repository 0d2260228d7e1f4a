"""Turnbull's estimator, against hand calculations, R, Kaplan-Meier and its own definition."""

import numpy as np
import pandas as pd
import pytest
import scipy
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

import bayes_surv as bs

INF = np.inf
NAN = np.nan
quick = settings(max_examples=40, derandomize=True)

# Months to the deterioration of the breast after radiotherapy (Finkelstein and Wolfe, 1985).
CLOSED = (
    "0-5 0-7 0-8 4-11 5-11 5-12 6-10 7-14 7-16 11-15 11-18 17-25 17-25 18-26 19-35 25-37 26-40 "
    "27-34 36-44 36-48 37-44"
)
OPEN = [15, 17, 18, 22, 24, 24, 32, 33, 34, 36, 36, 37, 37, 37, 38, 40, 45, *[46] * 8]


def by_hand():
    """With p on (1, 2] and q on (3, 4], the likelihood p p (p + q) q r peaks at 8, 4, 3 in 15."""
    return bs.turnbull([0, 1, 1, 3, 5], [2, 2, 4, 4, None])


def visits(size, rng, gap=0.5):
    """Weibull times, seen at visits that each subject has on a schedule of their own."""
    time = rng.weibull(1.5, size)
    step = gap * rng.uniform(0.5, 1.5, size)
    offset = step * rng.random(size)
    lower = offset + step * np.floor((time - offset) / step)
    return np.maximum(lower, 0), np.where(lower > 1.8, INF, lower + step), time


def test_a_tiny_example_worked_by_hand():
    table = by_hand().table
    assert table[["left", "right"]].to_numpy().tolist() == [[1, 2], [3, 4]]
    assert_allclose(table["pmf"], [8 / 15, 4 / 15])
    # Four of five are known to be over by time 4, so that share is binomial.
    assert table["std_error"].iloc[1] == pytest.approx(np.sqrt(0.2 * 0.8 / 5))


def test_inside_an_interval_only_the_range_is_given():
    result = by_hand()
    at = result.at([0, 1, 1.5, 2, 3.5, 5, 6])
    assert_allclose(at["survival"], [1, 1, NAN, 7 / 15, NAN, 0.2, NAN])
    assert_allclose(at["most"], [1, 1, 1, 7 / 15, 7 / 15, 0.2, 0.2])
    assert_allclose(at["least"], [1, 1, 7 / 15, 7 / 15, 0.2, 0.2, 0])
    assert (at["lower"] <= at["least"]).all() and (at["most"] <= at["upper"]).all()
    assert at["lower"][0] == 1 and at["lower"][1] < 1
    assert result.at(6, extend=True)["survival"].item() == pytest.approx(0.2)
    quantiles = result.quantile([0.5, 0.9])[["time", "earliest", "latest"]]
    assert_allclose(quantiles, [[NAN, 1, 2], [NAN, NAN, NAN]])
    assert "Median: between 1 and 2" in repr(result)
    assert result.summary().iloc[0, :3].tolist() == [5, 4, 1]


def test_the_breast_data_agree_with_r():
    lower, upper = np.array([pair.split("-") for pair in CLOSED.split()], float).T
    table = bs.turnbull([*lower, *OPEN], [*upper, *[INF] * len(OPEN)]).table
    assert table["left"].tolist() == [4, 6, 7, 11, 24, 33, 38, 46]
    assert table["right"].tolist() == [5, 7, 8, 12, 25, 34, 40, 48]
    expected = [0.953653226, 0.920289855, 0.831622487, 0.760869565, 0.668223729, 0.586437964]
    assert_allclose(table["survival"], [*expected, 0.465558136, 0], atol=2e-9)


def test_counts_at_common_inspections_give_the_plain_shares():
    days = [186, 606, 902, 1077, 1209, 1377, 1592, 1932]
    cracked = [5, 16, 12, 18, 18, 2, 6, 17]
    table = bs.turnbull([0, *days], [*days, None], weights=[*cracked, 73]).table
    share = np.cumsum(cracked) / 167
    assert_allclose(table["cdf"], share)
    assert_allclose(table["std_error"], np.sqrt(share * (1 - share) / 167))


def test_one_inspection_each_gives_the_isotonic_regression():
    hours = np.arange(4, 48, 4) + np.r_[0, [2] * 10]
    wheels = np.array([39, 53, 33, 73, 30, 39, 42, 13, 34, 40, 36])
    cracked = np.array([0, 4, 2, 7, 5, 9, 9, 6, 22, 21, 21])
    result = bs.turnbull(
        np.r_[0 * hours, hours], np.r_[hours, INF * hours], weights=np.r_[cracked, wheels - cracked]
    )
    expected = scipy.optimize.isotonic_regression(cracked / wheels, weights=wheels).x
    assert_allclose(1 - result.at(hours)["survival"], expected, atol=1e-8)


@quick
@given(
    st.lists(
        st.tuples(st.integers(0, 6), st.booleans(), st.integers(-4, 5), st.integers(1, 3)),
        min_size=1,
        max_size=14,
    ),
    st.booleans(),
)
def test_exact_times_give_kaplan_meier(rows, delayed):
    time, event, entry, weights = map(np.array, zip(*rows, strict=True))
    entry = np.where((entry > 0) & (entry < time), entry, 0) if delayed else None
    km = bs.kaplan_meier(time, event, entry=entry, weights=weights)
    result = bs.turnbull(time, np.where(event, time, NAN), entry=entry, weights=weights)
    times = np.arange(0, time.max() + 0.1, 0.5)
    columns = ["survival", "std_error", "lower", "upper"]
    assert_allclose(result.at(times)[columns], km.at(times)[columns], atol=1e-9)
    assert_allclose(result.quantile()["time"], km.quantile()["time"])


@quick
@given(st.lists(st.tuples(st.integers(0, 8), st.integers(0, 6)), min_size=1, max_size=20))
def test_no_time_could_take_more_probability(rows):
    """The Kuhn-Tucker conditions, written for the probabilities of all half units of time."""
    lower, width = np.array(rows, float).T
    upper = np.where(width == 6, INF, lower + width)
    times = np.arange(0, 15, 0.5)
    survival = bs.turnbull(lower, upper).at(times, extend=True)["most"].to_numpy()
    mass = -np.diff(np.r_[1, survival[:-1], 0])
    after = (times > lower[:, None]) | ((lower == 0) & (upper < INF))[:, None]
    holds = (after | (times == upper[:, None])) & (times <= upper[:, None])
    assert (holds / (holds @ mass)[:, None]).mean(axis=0).max() < 1 + 1e-6


@quick
@given(st.lists(st.tuples(*[st.integers(0, 4)] * 3), min_size=1, max_size=12))
def test_with_entry_a_general_optimiser_finds_the_same_curve(rows):
    entry, wait, width = np.array([(0, 13, 0), *rows]).T
    lower = entry + wait + (width == 0)
    upper = np.where(width == 0, INF, lower + width)
    days = np.arange(1, 14)
    outlasted = ((days > entry[:, None]) & (days <= lower[:, None])).sum(axis=0)
    holds = ((days > lower[:, None]) & (days <= upper[:, None]))[width > 0]

    def loss(a):
        return outlasted @ a - np.log(-np.expm1(-(holds @ a))).sum()

    best = scipy.optimize.minimize(loss, np.full(13, 0.1), bounds=[(1e-9, 9)] * 13, tol=1e-13)
    survival = np.exp(-np.cumsum(best.x))
    at = bs.turnbull(lower, upper, entry=entry).at(days)
    assert (at["least"] - 1e-3 <= survival).all() and (survival <= at["most"] + 1e-3).all()


def test_entries_can_leave_a_wider_stretch_open():
    # One subject outlasts each of (0, 1] and (2, 4], so the event is as likely in either.
    result = bs.turnbull([0, 2, 4], [4, None, None], entry=[0, 0, 1])
    assert result.table[["left", "right", "survival"]].to_numpy().tolist() == [[0, 4, 0.5]]


def test_a_deserted_stretch_is_noted_and_a_later_start_mends_it():
    assert "just after time 1" in repr(bs.turnbull([1, 4, 6], [2, 5, None], entry=[0, 3, 3]))
    assert "unreliable" not in repr(bs.turnbull([4, 6], [5, None], entry=[3, 3]))


def test_the_limits_cover_the_truth():
    rng = np.random.default_rng(1)
    times = np.array([0.25, 0.5, 1, 1.5])
    truth = np.exp(-(times**1.5))
    tables = [bs.turnbull(*visits(400, rng)[:2]).at(times) for _ in range(100)]
    assert 0.9 < np.mean([(at["lower"] <= truth) & (truth <= at["upper"]) for at in tables]) < 0.99


def test_many_distinct_rows():
    lower, upper, time = visits(20_000, np.random.default_rng(2))
    exact = np.isfinite(upper) & (np.arange(len(time)) % 4 == 0)
    table = bs.turnbull(np.where(exact, time, lower), np.where(exact, time, upper)).table
    assert abs(table["survival"] - np.exp(-(table["right"] ** 1.5))).max() < 0.02
    # Between what all rows and what a quarter of them would give, were they exact.
    middle = table[table["survival"].between(0.1, 0.9)]
    binomial = np.sqrt(middle["survival"] * middle["cdf"] / len(time))
    assert (middle["std_error"] / binomial).between(1, 2).all()


def test_groups_durations_and_text():
    lower = pd.to_timedelta([0, 7, 7, 14], "D")
    upper = pd.to_timedelta([7, None, 21, None], "D")
    result = bs.turnbull(lower, upper, by=[*"aabb"], time_unit="weeks")
    assert result.table.iloc[:, :4].to_numpy().tolist() == [["a", 0, 1, 0.5], ["b", 2, 3, 0]]
    assert result.median.index.tolist() == ["a", "b"]
    assert bs.turnbull(["0", "2", "2", "2"], ["2", "", "Inf", "NA"]).table["pmf"].item() == 0.25


def test_no_events():
    result = bs.turnbull([1, 2], [None, None])
    assert result.table.empty and "Median: not reached." in repr(result)
    assert_allclose(result.at([2, 3])["survival"], [1, NAN])
    assert result.plot(Figure().subplots()).lines[0].get_xdata()[-1] == 2


@pytest.mark.parametrize(
    ("lower", "upper", "entry", "message"),
    [
        (3, 2, 0, "'lower' has a lower end after the upper end"),
        (None, None, 0, "'lower' has a missing value"),
        (-1, 2, 0, "'lower' has a negative time"),
        (1, "soon", 0, "'upper' has a value that is not a number"),
        (1, 2, 2, "an entry at or after the exit"),
    ],
)
def test_a_bad_row_is_refused_or_dropped(lower, upper, entry, message):
    ends = [0, 1, 3, lower], [2, 2, None, upper]
    with pytest.raises(bs.DataError, match=message):
        bs.turnbull(*ends, entry=[0, 0, 0, entry])
    result = bs.turnbull(*ends, entry=[0, 0, 0, entry], invalid="drop")
    assert result.dropped == 1
    assert result.table["pmf"].item() == pytest.approx(2 / 3)


def test_weights_must_be_counts():
    with pytest.raises(bs.DataError, match="a fractional weight"):
        bs.turnbull([0, 1], [1, 2], weights=[0.5, 1])


def test_the_figure_has_a_box_and_no_line_where_the_curve_is_not_unique():
    ax = by_hand().plot(Figure().subplots(), bands=False)
    boxes = [path.get_extents().extents for path in ax.collections[0].get_paths()]
    assert_allclose(boxes, [[1, 7 / 15, 2, 1], [3, 0.2, 4, 7 / 15]])
    x, y = ax.lines[0].get_data()
    assert x[np.isnan(y)].tolist() == [1, 3]
