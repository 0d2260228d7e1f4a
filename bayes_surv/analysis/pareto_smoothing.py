"""Pareto-smoothed importance sampling for many units at once.

The method is that of Vehtari, Simpson, Gelman, Yao and Gabry, and the numbers are ArviZ's, which
takes one unit at a time.
"""

import numpy as np

from bayes_surv.core.arrays import Floats

#: Fewer draws leave under five in the tail.
LEAST_DRAWS = 25
# A weak prior pulls k to 0.5, as so many draws of the tail would.
_PRIOR_DRAWS = 10


def smoothed(log_likelihood: Floats) -> Floats:
    """Return the elpd, the fitted log density and Pareto's k for each column of draws.

    With the smoothed weights w of the ratios 1 / L, the elpd is log(sum of w L / sum of w).
    """
    columns = np.ascontiguousarray(log_likelihood.T)
    draws = columns.shape[1]
    size = int(3 * np.sqrt(draws)) if draws > 225 else draws // 5
    low, high = columns.min(axis=1), columns.max(axis=1)
    with np.errstate(all="ignore"):
        fitted = high + np.log(np.exp(columns - high[:, None]).mean(axis=1))
        ratios = np.exp(low[:, None] - columns)
        ratios.partition(draws - size - 1, axis=1)
        cutoff = ratios[:, -size - 1, None]
        tail = np.sort(ratios[:, -size:], axis=1)
        k, scale = _generalised_pareto(tail - cutoff)
        log_tails = np.log1p(-np.arange(0.5, size) / size)
        quantiles = cutoff + scale * np.expm1(-k * log_tails) / k
        weights = np.where(np.isfinite(k), np.minimum(quantiles, 1.0), tail)
        total = ratios[:, :-size].sum(axis=1) + weights.sum(axis=1)
        elpd = low + np.log((draws - size + (weights / tail).sum(axis=1)) / total)
    # A subject censored at time zero has the same likelihood in every draw, and no tail to fit.
    flat = high - low <= 1e-9
    return np.stack([np.where(flat, fitted, elpd), fitted, np.where(flat, 0.0, k[:, 0])])


def _generalised_pareto(excess: Floats) -> tuple[Floats, Floats]:
    """Return the (units, 1) shapes and scales of sorted rows, by Zhang and Stephens's method.

    It averages b = -shape / scale over a grid, weighted by its profile likelihood.
    """
    n = excess.shape[1]
    points = 30 + int(np.sqrt(n))
    quartile = excess[:, int(n / 4 + 0.5) - 1, None]
    grid = 1 / excess[:, -1:] + (1 - np.sqrt(points / np.arange(0.5, points))) / (3 * quartile)
    terms = -grid[..., None] * excess[:, None]
    shapes = np.log1p(terms, out=terms).mean(axis=2)
    profile = n * (np.log(-grid / shapes) - shapes - 1)
    weights = np.exp(profile - profile.max(axis=1, keepdims=True))
    b = (grid * weights).sum(axis=1, keepdims=True) / weights.sum(axis=1, keepdims=True)
    shape = np.log1p(-b * excess).mean(axis=1, keepdims=True)
    k = (n * shape + _PRIOR_DRAWS * 0.5) / (n + _PRIOR_DRAWS)
    return np.where(quartile > excess[:, :1], k, np.nan), -shape / b
