"""R-hat and effective sample sizes (Vehtari and others, 2021), for many parameters at once.

They equal ArviZ's, which takes some milliseconds for each parameter: longer than sampling a small
trial, and minutes for a model with many clusters. Draws are (parameters, chains, draws).
"""

import numpy as np
import scipy

from bayes_surv.core.arrays import Floats, Ints


def r_hat_and_ess(draws: Floats) -> tuple[Floats, Floats, Floats]:
    """Return the rank-normalised split R-hat, and the bulk and tail effective sample sizes."""
    halves = _split(draws)
    scores = _normal_scores(halves)
    folded = _normal_scores(abs(halves - np.median(halves, axis=(1, 2), keepdims=True)))
    tails = np.quantile(draws, [0.05, 0.95], axis=(1, 2), keepdims=True)
    with np.errstate(all="ignore"):  # a stuck chain has no variance, and no R-hat
        tail_ess = np.minimum(*(_ess(1.0 * (halves <= limit)) for limit in tails))
        results = np.array([np.maximum(_r_hat(scores), _r_hat(folded)), _ess(scores), tail_ess])
    r_hat, bulk, tail = np.where(np.isnan(draws).any(axis=(1, 2)), np.nan, results)
    return r_hat, bulk, tail


def within_imputations(x: Floats, imputation: Ints) -> tuple[Floats, float]:
    """Return (chains, draws, size) points with each `imputation` moved to the mean of them all.

    Also return the greatest error that the imputations leave in a mean, in posterior SDs. The
    imputations' own means are taken as an autoregression of order 1.
    """
    _, starts, sizes = np.unique(imputation, return_index=True, return_counts=True)
    means = np.add.reduceat(x.mean(axis=0), starts) / sizes[:, None] - x.mean(axis=(0, 1))
    variance = (means**2).mean(axis=0) + 1e-300
    lagged = np.clip((means[1:] * means[:-1]).sum(axis=0) / len(means) / variance, 0, 0.99)
    of_mean = variance / len(means) * (1 + lagged) / (1 - lagged)
    shares = of_mean / (x.var(axis=(0, 1)) + 1e-200)
    return x - means.repeat(sizes, axis=0), float(np.sqrt(shares.max()))


def _split(draws: Floats) -> Floats:
    half = draws.shape[-1] // 2
    return np.concatenate([draws[..., :half], draws[..., -half:]], axis=1)


def _normal_scores(draws: Floats) -> Floats:
    """Replace each draw by the normal quantile of its rank. Ties share their mean rank."""
    flat = draws.reshape(len(draws), -1)
    count = flat.shape[1]
    order = np.argsort(flat, axis=1)
    changes = np.diff(np.take_along_axis(flat, order, axis=1), axis=1) != 0
    edge, position = np.ones((len(flat), 1), bool), np.arange(count)
    first = np.maximum.accumulate(np.hstack([edge, changes]) * position, axis=1)
    after = np.maximum.accumulate(np.hstack([edge, changes[:, ::-1]]) * position, axis=1)
    last = count - 1 - after[:, ::-1]
    quantiles = scipy.special.ndtri((np.arange(2 * count - 1) / 2 + 5 / 8) / (count + 1 / 4))
    scores = np.empty(flat.shape)
    np.put_along_axis(scores, order, quantiles[first + last], axis=1)
    return scores.reshape(draws.shape)


def _r_hat(draws: Floats) -> Floats:
    length = draws.shape[-1]
    within = draws.var(axis=2, ddof=1).mean(axis=1)
    between = draws.mean(axis=2).var(axis=1, ddof=1)
    return np.sqrt(between / within + (length - 1) / length)


def _ess(draws: Floats) -> Floats:
    """Sum the autocorrelations in pairs while these stay positive and falling, as Geyer does."""
    _, chains, length = draws.shape
    means = draws.mean(axis=2, keepdims=True)
    size = scipy.fft.next_fast_len(2 * length)
    spectrum = scipy.fft.rfft(draws - means, size)
    power = (spectrum.real**2 + spectrum.imag**2).mean(axis=1)
    covariance = scipy.fft.irfft(power, size)[:, :length] / length
    within = covariance[:, :1] * length / (length - 1)
    correlation = 1 - (within - covariance) / (covariance[:, :1] + means.var(axis=1, ddof=1))
    correlation[:, 0] = 1

    count = (length - 1) // 2
    even = correlation[:, : 2 * count : 2]
    pairs = even + correlation[:, 1 : 2 * count : 2]
    kept = np.logical_and.accumulate(pairs > 0, axis=1)
    kept[:, -1] = False
    # The first even lag that is left out still counts once, which helps with antithetic chains.
    rows, stop = np.arange(len(draws)), kept.sum(axis=1)
    extra = np.where(pairs[rows, stop] >= 0, even[rows, stop], np.maximum(even[rows, stop], 0))
    time = 2 * (np.minimum.accumulate(pairs, axis=1) * kept).sum(axis=1) - 1 + extra
    total = chains * length
    constant = np.ptp(draws, axis=(1, 2)) == 0
    return np.where(constant, total, total / np.maximum(time, 1 / np.log10(total)))
