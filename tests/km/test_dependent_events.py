"""Cumulative incidence and the copula-graphic estimator."""

import numpy as np
import pytest
from pytest import approx

import bayes_surv as bs


def clayton_follow_up(rng, count, tau):
    """Return the first of two unit exponential times and a censoring, and which it was."""
    theta = 2 * tau / (1 - tau)
    shared = rng.gamma(1 / theta, size=count)
    first, second = np.log1p(rng.exponential(size=(2, count)) / shared) / theta
    times = np.array([first, second, rng.uniform(0, 4, count)])
    return times.min(axis=0), times.argmin(axis=0) == 0, times.argmin(axis=0) == 1


def test_incidence_by_hand_with_ties():
    result = bs.aalen_johansen([1, 1, 1, 2, 2, 3, 4], [1, 2, 0, 1, 1, 2, 0])
    one, two = (rows for _, rows in result.table.groupby("cause"))
    assert one["incidence"].tolist() == approx([1 / 7, 1 / 2, 1 / 2, 1 / 2])
    assert two["incidence"].tolist() == approx([1 / 7, 1 / 7, 9 / 28, 9 / 28])
    assert two["events"].tolist() == [1, 0, 1, 0]
    assert one["hazard"].tolist() == approx([1 / 7, 1 / 2, 0, 0])
    assert result.at([0, 2.5])["incidence"].tolist() == approx([0, 1 / 2, 0, 1 / 7])


def test_without_censoring_incidence_is_a_binomial_share():
    rng = np.random.default_rng(0)
    time, cause = rng.integers(9, size=200), rng.choice(list("abcde"), 200)
    for row in bs.aalen_johansen(time, cause, censored_value=[]).table.itertuples():
        share = np.mean((time <= row.time) & (cause == row.cause))
        assert [row.incidence, row.std_error] == approx([share, (share * (1 - share) / 200) ** 0.5])


def test_a_single_cause_that_takes_everyone_ends_without_error():
    last = bs.aalen_johansen(range(12), [0] + [1] * 11).table.iloc[-1]
    assert last[["incidence", "std_error", "lower"]].tolist() == approx([1, 0, 1], abs=1e-12)


def test_an_incidence_that_cannot_vary_has_no_error():
    time, cause = [3, *[0] * 8, 1, 1, 1, 4, 4, 4], [1, *[0] * 7, 1, 0, 0, 2, 0, 0, 0]
    for seed in range(10):
        order = np.random.default_rng(seed).permutation(15)
        columns = np.array([time, cause, [0] * 12 + [1, 1, 3]])[:, order]
        table = bs.aalen_johansen(*columns[:2], entry=columns[2]).table
        assert table.query("cause == '2' and time == 0")["std_error"].item() == 0


@pytest.mark.parametrize(
    ("cause", "options", "message"),
    [
        ([1, 2, 2], {}, "censored_value"),
        (["alive", "relapse", "death"], {}, "censored_value"),
        (["alive", "relapse", "death"], {"censored_value": "well"}, "no value 'well'"),
        ([0, 1, None], {}, "missing"),
        ([0, 0, 0], {}, "at least one event"),
    ],
)
def test_unclear_causes_are_refused(cause, options, message):
    with pytest.raises(bs.DataError, match=message):
        bs.aalen_johansen([1, 2, 3], cause, **options)


def test_a_measurement_is_refused_as_causes():
    with pytest.raises(bs.DataError, match="5,999 causes"):
        bs.aalen_johansen(np.arange(6000), np.arange(6000))


def test_copula_graphic_by_hand():
    # theta is 1, so 1/S = 1 + (4/3 - 1) after the first event, and + (4 - 2) after the second.
    table = bs.copula_graphic([1, 2, 3, 4], [1, 0, 1, 0], tau=1 / 3).table
    assert table["survival"].tolist() == approx([3 / 4, 3 / 4, 3 / 10, 3 / 10])


def test_copula_graphic_after_the_risk_set_has_emptied():
    table = bs.copula_graphic([1, 6, 7, 8], [0, 0, 1, 0], entry=[0, 5, 5, 5], tau=0.5).table
    assert table["survival"].tolist() == [1, 1, 0, 0]


def test_a_death_after_follow_up_stopped_is_independent_censoring():
    data = [1, 2, 3, 4], [1, 0, 1, 0], [1, 1, 0, 0]
    late = bs.copula_graphic(*data, tau=1 / 3, terminal_time=[5, 6, 3, 4])
    assert late.table["survival"].iloc[-1] == approx(3 / 8)
    with pytest.raises(bs.DataError, match="later than"):
        bs.copula_graphic(*data, tau=0.5, terminal_time=[5, 1, 3, 4])


@pytest.mark.parametrize("tau", [0.2, 0.5, 0.8])
def test_copula_graphic_recovers_what_kaplan_meier_misses(tau):
    time, event, terminal = clayton_follow_up(np.random.default_rng(0), 50_000, tau)
    grid = np.array([0.25, 0.5, 1, 2])
    ours = bs.copula_graphic(time, event, terminal, tau=tau).at(grid)["survival"]
    assert ours.tolist() == approx(np.exp(-grid), abs=0.01)
    assert bs.kaplan_meier(time, event).at(1)["survival"].item() > np.exp(-1) + 0.05


def test_copula_graphic_errors_match_the_spread_of_replicates():
    rng = np.random.default_rng(1)
    curves = [
        bs.copula_graphic(*clayton_follow_up(rng, 400, 0.5), tau=0.5).at(1) for _ in range(300)
    ]
    _, _, survival, std_error, lower, upper = np.concatenate(curves).T
    assert std_error.mean() == approx(survival.std(), rel=0.12)
    assert 0.91 < np.mean((lower < np.exp(-1)) & (np.exp(-1) < upper)) < 0.985


def test_copula_graphic_holds_at_the_ends_of_tau():
    time, event, _ = clayton_follow_up(np.random.default_rng(2), 2000, 0.5)
    weak = bs.copula_graphic(time, event, tau=1e-12).table
    assert weak["lower"].tolist() == approx(
        bs.kaplan_meier(time, event).table["lower"], nan_ok=True
    )
    # In the limit, an event takes the curve down to the share that has had neither event.
    strong = bs.copula_graphic(time, event, tau=0.99999).table.query("events > 0 and at_risk > 1")
    assert strong["survival"].tolist() == approx((strong["at_risk"] - 1) / 2000, abs=1e-4)
    assert np.isfinite(strong["lower"]).all()
