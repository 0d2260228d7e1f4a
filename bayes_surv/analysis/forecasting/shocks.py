"""A monthly series of counts, and its rate in the months to come.

    count in month t ~ Poisson(expected_t * exp(level_t + season_(month of the year) + shock_t))

The level is a random walk, the season has independent Normals, and a shock fades from month to
month. Their three SDs are learned on a grid, given a Normal approximation of the likelihood. The
rest of the posterior is then Normal, so nothing needs sampling by a chain.
"""

from itertools import product

import numpy as np
import scipy

from bayes_surv.core.arrays import Floats, Ints
from bayes_surv.model.on_calendar import MONTHS_AHEAD

#: Only so many of the latest months count.
MONTHS_BACK = 120
# Each SD is its scale times a Gamma(1/2) variable, so a series has no calendar unless it shows one.
_SCALES = np.array([0.04, 0.16, 0.16])
_GRID = np.append(0, 0.15 * 1.5 ** np.arange(10))
_PRIOR = np.diff(scipy.special.gammainc(0.5, [0, *(_GRID[1:] / np.sqrt(1.5)), np.inf]))
# The shares of a shock, and of a rate of growth, that are left a month later.
_SHOCK_LEFT, _GROWTH_LEFT = 0.6, 0.92
_INTERCEPT_SD = 2.0
_NEWTON_STEPS, _BACKFITS = 5, 40


def coming_rates(
    observed: Floats, expected: Floats, draws: int, seed: int, growth: float = 0.0
) -> Floats:
    """Return (draws, `MONTHS_AHEAD`) rates, as multiples of what is expected.

    The first is that of the series' last month, of which a part may be still to come. In each draw,
    the past rates give the observed total: the doubt about that is the fit's, and counts only once.
    `growth` is the SD of a monthly change in the log rate that lasts about a year.
    """
    observed, expected = observed[-MONTHS_BACK:], expected[-MONTHS_BACK:]
    seen = len(observed)
    overall, expected = _rescaled(observed, expected)
    loadings = _loadings(seen, growth)
    kernels = np.array([part @ part[:seen].T for part in loadings])
    log_rates, variances, sds, chances = _posterior_of_sds(observed, expected, kernels[:, :seen])

    # Matheron's rule: a draw from the prior, moved by how far it lies from the data.
    rng = np.random.default_rng(seed)
    chosen = rng.choice(len(sds), draws, p=chances)
    paths = np.zeros((draws, len(kernels[0])))
    for sd, part in zip(sds[chosen].T, loadings, strict=True):
        paths += sd[:, None] * (rng.standard_normal((draws, part.shape[1])) @ part.T)
    gaps = log_rates - paths[:, :seen] - rng.normal(0, np.sqrt(variances), (draws, seen))
    for cell in np.unique(chosen):
        covariance = np.tensordot(sds[cell] ** 2, kernels, 1)
        weights = np.linalg.solve(covariance[:seen] + np.diag(variances), gaps[chosen == cell].T)
        paths[chosen == cell] += (covariance @ weights).T
    rates = np.exp(np.clip(paths, -12, 12))
    return overall * rates[:, seen - 1 :] / np.average(rates[:, :seen], 1, expected)[:, None]


def factors_by_group(observed: Floats, expected: Floats, group: Ints) -> Floats:
    """Return the factor on each group's expected events that fits best beside the months' rates.

    All three are (any, months). The two kinds of factor are fitted in turn.
    """
    by_month = observed.sum(axis=0)
    by_group = np.bincount(group.ravel(), observed.ravel())
    seen = slice(len(by_month))
    kernels = np.array([part[seen] @ part[seen].T for part in _loadings(len(by_month), 0.0)])
    *_, sds, chances = _posterior_of_sds(by_month, _rescaled(by_month, expected.sum(0))[1], kernels)
    covariance = np.tensordot(chances @ sds**2, kernels, 1)
    factors = np.ones(len(by_group))
    for _ in range(_BACKFITS):
        means = _rescaled(by_month, (expected * factors[group]).sum(axis=0))[1]
        rates = np.exp(_mode(by_month, means, covariance))
        factors = (by_group + 1) / (np.bincount(group.ravel(), (expected * rates).ravel()) + 1)
    return factors / np.average(factors[group], weights=expected)


def _rescaled(observed: Floats, expected: Floats) -> tuple[float, Floats]:
    """Return the overall ratio, and the expected counts times it. Half an event keeps it finite."""
    expected = expected + 0.5 / len(expected)
    overall = (observed.sum() + 0.5) / expected.sum()
    return overall, overall * expected


def _loadings(seen: int, growth: float) -> list[Floats]:
    """Return how standard Normals make up the months' level, season, shocks and all else."""
    month = np.arange(1 - seen, MONTHS_AHEAD)
    earlier = np.tri(len(month))
    shock, slope = (
        earlier * left ** abs(month[:, None] - month) * np.sqrt(1 - left**2)
        for left in (_SHOCK_LEFT, _GROWTH_LEFT)
    )
    season = np.eye(12)[month % 12]
    # The last month stands for all later ones, and so has only a level.
    season[-1], shock[-1] = 1 / 12, 0
    walk = earlier - earlier[seen - 1]
    trend = [growth * walk @ slope] if growth else []
    return [walk, season, shock, np.column_stack([np.full(len(month), _INTERCEPT_SD), *trend])]


def _mode(observed: Floats, expected: Floats, covariance: Floats) -> Floats:
    """Return the likeliest log rates under a Normal prior."""
    mode = np.log((observed + 0.5) / (expected + 0.5))
    for _ in range(_NEWTON_STEPS):
        means = expected * np.exp(mode)
        log_rates = mode + observed / means - 1
        mode = covariance @ np.linalg.solve(covariance + np.diag(1 / means), log_rates)
    return mode


def _posterior_of_sds(
    observed: Floats, expected: Floats, kernels: Floats
) -> tuple[Floats, Floats, Floats, Floats]:
    """Return Normal stand-ins for the log rates, their variances, the grid's SDs and its posterior.

    The stand-ins are those of Newton's method, at the mode under SDs that are wide.
    """
    mode = _mode(observed, expected, np.tensordot(np.append(_SCALES, 1) ** 2, kernels, 1))
    variances = np.exp(-mode) / expected
    log_rates = mode + observed * variances - 1
    sds = np.array(list(product(*np.outer(_SCALES, _GRID), [1])))
    log_chances = np.log(list(product(_PRIOR, repeat=len(_SCALES)))).sum(axis=1)
    known, flat = np.diag(variances), kernels.reshape(len(kernels), -1)
    for cell, variance in enumerate(sds**2):
        covariance = (variance @ flat).reshape(known.shape) + known
        root = scipy.linalg.lapack.dpotrf(covariance, lower=True)[0]
        scores = scipy.linalg.blas.dtrsv(root, log_rates, lower=True)
        log_chances[cell] -= scores @ scores / 2 + np.log(root.diagonal()).sum()
    return log_rates, variances, sds, scipy.special.softmax(log_chances)
