"""A monthly series of counts, and its rate in the months to come.

    count in month t ~ Poisson(expected_t * exp(level_t + season_(month of the year) + noise_t))

The level is a random walk with a drift that fades after the data. The other two are independent
Normals. Their three SDs are learned on a grid, given a Normal approximation of the likelihood. The
rest of the posterior is then Normal, so nothing needs sampling by a chain.
"""

from itertools import product

import numpy as np
import scipy

from bayes_surv.core.arrays import Floats
from bayes_surv.model.on_calendar import MONTHS_AHEAD

#: Only so many of the latest months count.
MONTHS_BACK = 120
# Each SD is its scale times a Gamma(1/2) variable, so a series has no calendar unless it shows one.
_SCALES = np.array([0.04, 0.16, 0.16])
_GRID = np.append(0, 0.15 * 1.5 ** np.arange(10))
_PRIOR = np.diff(scipy.special.gammainc(0.5, [0, *(_GRID[1:] / np.sqrt(1.5)), np.inf]))
# The drift's SD as a share of the walk's, and the months over which it fades.
_DRIFT, _FADING = 1 / 3, 12
_INTERCEPT_SD = 2.0


def coming_rates(observed: Floats, expected: Floats, draws: int, seed: int) -> Floats:
    """Return (draws, `MONTHS_AHEAD`) rates, as multiples of what is expected.

    The first is that of the series' last month, of which a part may be still to come. In each draw,
    the past rates give the observed total: the doubt about that is the fit's, and counts only once.
    """
    observed, expected = observed[-MONTHS_BACK:], expected[-MONTHS_BACK:]
    seen = len(observed)
    # Half an event, spread over all months, keeps an empty series finite.
    expected = expected + 0.5 / seen
    overall = (observed.sum() + 0.5) / expected.sum()
    expected = overall * expected
    loadings = _loadings(seen)
    kernels = np.array([part @ part[:seen].T for part in loadings])
    log_rates, variances = _linearised(observed, expected, kernels[:, :seen])

    rng = np.random.default_rng(seed)
    sds, chances = _posterior_of_sds(log_rates, variances, kernels[:, :seen])
    chosen = rng.choice(len(sds), draws, p=chances)
    # Matheron's rule: a draw from the prior, moved by how far it lies from the data.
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


def _loadings(seen: int) -> list[Floats]:
    """Return how standard Normals make up the months' walk, season, noise and intercept."""
    month = np.arange(1 - seen, MONTHS_AHEAD)
    drift = np.where(month > 0, -_FADING * np.expm1(-month / _FADING), month)
    walk = np.column_stack([np.tri(len(month)), _DRIFT * drift])
    # No level or shock is known for the last month, which stands for all later ones.
    season, noise = np.eye(12)[month % 12], np.eye(len(month))
    season[-1], noise[-1] = 1 / 12, 0
    return [walk - walk[seen - 1], season, noise, np.ones((len(month), 1))]


def _linearised(observed: Floats, expected: Floats, kernels: Floats) -> tuple[Floats, Floats]:
    """Return Normal stand-ins for the log rates, and their variances, at a smoothed mode."""
    covariance = np.tensordot(np.append(_SCALES, _INTERCEPT_SD) ** 2, kernels, 1)
    mode = np.log((observed + 0.5) / (expected + 0.5))
    for _ in range(5):
        means = expected * np.exp(mode)
        log_rates = mode + observed / means - 1
        mode = covariance @ np.linalg.solve(covariance + np.diag(1 / means), log_rates)
    return log_rates, 1 / means


def _posterior_of_sds(
    log_rates: Floats, variances: Floats, kernels: Floats
) -> tuple[Floats, Floats]:
    """Return the grid's (cells, 4) SDs, and the posterior probability of each cell."""
    cells = np.array(list(product(range(len(_GRID)), repeat=len(_SCALES))))
    sds = np.column_stack([_GRID[cells] * _SCALES, np.full(len(cells), _INTERCEPT_SD)])
    log_chances = np.log(_PRIOR[cells]).sum(axis=1)
    known = np.diag(variances)
    for cell, covariance in enumerate(np.tensordot(sd**2, kernels, 1) + known for sd in sds):
        root = scipy.linalg.lapack.dpotrf(covariance, lower=True)[0]
        scores = scipy.linalg.blas.dtrsv(root, log_rates, lower=True)
        log_chances[cell] -= scores @ scores / 2 + np.log(root.diagonal()).sum()
    return sds, scipy.special.softmax(log_chances)
