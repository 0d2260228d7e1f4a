"""The log-rank test and the difference of restricted means."""

import numpy as np
import pytest
from pytest import approx
from scipy import stats

import bayes_surv as bs


def test_logrank_by_hand():
    # Events at 1, 3 and 5, each with half of the risk set in either group.
    test = bs.logrank([1, 2, 3, 4, 5, 6], [1, 0, 1, 0, 1, 0], list("ababab"))
    assert test.table[["observed", "expected"]].to_numpy().tolist() == [[3, 1.5], [0, 1.5]]
    assert (test.statistic, test.df) == (approx(1.5**2 / 0.75), 1)
    assert test.p_value == approx(stats.chi2.sf(3, 1))


def test_two_groups_agree_with_scipy():
    rng = np.random.default_rng(0)
    time, event, arm = rng.integers(1, 15, 80), rng.random(80) < 0.7, rng.random(80) < 0.4
    arms = [stats.CensoredData.right_censored(time[rows], ~event[rows]) for rows in (arm, ~arm)]
    assert bs.logrank(time, event, arm).p_value == approx(stats.logrank(*arms).pvalue)


def test_strata_entry_and_weighting_follow_the_definition():
    rng = np.random.default_rng(1)
    time, event = rng.integers(0, 9, 90), rng.random(90) < 0.7
    entry = rng.integers(0, np.maximum(time, 1)) * (rng.random(90) < 0.5)
    arm, stratum = rng.integers(3, size=90), rng.integers(4, size=90)
    excess, covariance = np.zeros(3), np.zeros((3, 3))
    for rows in stratum == np.arange(4)[:, None]:
        survival = 1.0
        for t in np.unique(time[rows & event]):
            n = np.bincount(arm[rows & ((entry < t) | (entry == 0)) & (time >= t)], minlength=3)
            d = np.bincount(arm[rows & event & (time == t)], minlength=3)
            p, w = n / n.sum(), survival * (1 - survival) ** 0.5
            excess += w * (d - d.sum() * p)
            spread = d.sum() * (n.sum() - d.sum()) / max(n.sum() - 1, 1)
            covariance += w**2 * spread * (np.diag(p) - np.outer(p, p))
            survival *= 1 - d.sum() / n.sum()
    test = bs.logrank(time, event, arm, strata=stratum, entry=entry, rho=1, gamma=0.5)
    assert test.covariance == approx(covariance)
    assert test.statistic == approx(excess[1:] @ np.linalg.solve(covariance[1:, 1:], excess[1:]))
    assert test.df == 2


def test_many_matched_pairs_give_the_sign_test():
    time = np.random.default_rng(2).exponential(size=(20_000, 2))
    pair, arm = np.indices(time.shape).reshape(2, -1)
    wins = (time[:, 0] < time[:, 1]).sum()
    test = bs.logrank(time.ravel(), np.ones(time.size), arm, strata=pair)
    assert test.statistic == approx((2 * wins - 20_000) ** 2 / 20_000)


def test_groups_that_never_meet_lose_their_degrees_of_freedom():
    assert bs.logrank([0.1, 1, 2, 3, 4], [0, 1, 1, 1, 1], list("abcbc")).df == 1
    apart = bs.logrank([1, 2, 3, 4], [1, 1, 1, 1], list("aabb"), strata=list("xxyy"))
    assert np.isnan(apart.p_value)
    assert "cannot be compared" in repr(apart)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"by": [1, 1, 1]}, "only one group"),
        ({"by": None}, "one value per subject"),
        ({"by": [1, 2, 1], "weights": [1, 0.5, 1]}, "fractional weight"),
        ({"by": [1, 2, 1], "strata": [1, None, 1]}, "missing"),
    ],
)
def test_logrank_refuses(options, message):
    with pytest.raises(bs.DataError, match=message):
        bs.logrank([1, 2, 3], [1, 1, 1], **options)


def test_an_identifier_is_refused_as_groups():
    with pytest.raises(bs.DataError, match="3,000 groups"):
        bs.logrank(np.arange(3000), np.ones(3000), np.arange(3000))


def test_without_censoring_the_difference_is_one_of_capped_means():
    time, arm = np.array([1, 4, 9, 2, 3, 5, 8]), np.array(list("aaabbbb"))
    a, b = (np.minimum(time[arm == name], 6) for name in "ab")
    error = np.sqrt(a.var() / 3 + b.var() / 4)
    row = bs.restricted_mean_difference(time, [1] * 7, arm, 6, reference="B").table.iloc[0]
    assert row["group"] == "a"
    assert [row["difference"], row["std_error"]] == approx([a.mean() - b.mean(), error])
    assert row["upper"] == approx(a.mean() - b.mean() + 1.959964 * error)
    assert row["p_value"] == approx(2 * stats.norm.sf(abs(a.mean() - b.mean()) / error))


def test_the_default_horizon_is_the_shortest_follow_up():
    data = [1, 4, 2, 9], [1, 0, 1, 0], list("aabb")
    assert bs.restricted_mean_difference(*data).horizon == 4
    with pytest.raises(bs.DataError, match="no group 'c'"):
        bs.restricted_mean_difference(*data, reference="c")
