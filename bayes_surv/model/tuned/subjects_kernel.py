"""The Clayton log-likelihood and its gradient in one pass over the subjects.

Subjects go through in blocks that stay in the cache. Lookups and scatters get loops of their own,
so that the arithmetic between them vectorises.
"""

import numpy as np
from numba import njit

from bayes_surv.core.arrays import Array, Floats
from bayes_surv.model.tuned.vector_math import exp, expm1, log1p

BLOCK = 256
# Rows of one scratch array: constant offsets tell the compiler that they do not overlap.
LINEAR1, LINEAR2, LINK, BASE1, BASE2, EVENT1, EVENT2, LOG1P, VALUE, FRAILTY, END = range(
    0, 11 * BLOCK, BLOCK
)

internal = njit(fastmath={"contract"}, error_model="numpy", no_cpython_wrapper=True)
_summing = njit(fastmath={"contract", "reassoc"}, error_model="numpy", no_cpython_wrapper=True)


@_summing
def _dot(a: Floats, b: Floats) -> float:
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


@_summing
def _totals(s: Floats, size: int) -> tuple[float, float, float]:
    value, by_link, by_alpha = 0.0, 0.0, 0.0
    for i in range(size):
        value += s[VALUE + i]
        by_link += s[LINK + i]
        by_alpha += s[LINEAR2 + i] * s[FRAILTY + i]
    return value, by_link, by_alpha


@internal
def _clayton(s: Floats, size: int, varying: bool) -> None:
    """Replace each input row by the log-likelihood's derivative with respect to it."""
    if varying:
        for i in range(size):
            s[LINK + i] = theta = 2.0 * exp(s[LINK + i])
            s[LOG1P + i] = log1p(theta)
    else:
        theta = 2.0 * exp(s[LINK])
        log_cross_ratio = log1p(theta)
        for i in range(size):
            s[LINK + i], s[LOG1P + i] = theta, log_cross_ratio
    for i in range(size):
        d1, d2 = s[EVENT1 + i], s[EVENT2 + i]
        s[VALUE + i] = d1 * s[LINEAR1 + i] + d2 * s[LINEAR2 + i] + d1 * d2 * s[LOG1P + i]
        s[LINEAR1 + i], s[LINEAR2 + i] = exp(s[LINEAR1 + i]), exp(s[LINEAR2 + i])
    for i in range(size):
        d1, d2, theta = s[EVENT1 + i], s[EVENT2 + i], s[LINK + i]
        ratio1, ratio2 = s[LINEAR1 + i], s[LINEAR2 + i]
        h1, h2 = ratio1 * s[BASE1 + i], ratio2 * s[BASE2 + i]
        first = h1 > h2
        low, high = (h2, h1) if first else (h1, h2)
        gap = exp(theta * (low - high))
        y = -gap * expm1(-theta * low)
        excess, share = log1p(y), 1.0 / (1.0 + y)
        scaled, lag = excess / theta, d1 * (h1 - high) + d2 * (h2 - high)
        s[VALUE + i] += theta * lag - (d1 + d2) * excess - high - scaled
        weight = 1.0 + theta * (d1 + d2)
        by_h1 = d1 * theta - weight * share * (1.0 if first else gap)
        by_h2 = d2 * theta - weight * share * (gap if first else 1.0)
        drift = share * (gap * low - y * high)
        s[LINK + i] = theta * (lag + d1 * d2 / (1.0 + theta)) + scaled - weight * drift
        s[LINEAR1 + i], s[LINEAR2 + i] = d1 + by_h1 * h1, d2 + by_h2 * h2
        s[BASE1 + i], s[BASE2 + i] = by_h1 * ratio1, by_h2 * ratio2


@internal
def add_subjects(
    x: Floats,
    gradient: Floats,
    w: Floats,
    by_w: Floats,
    cells: Floats,
    alpha: float,
    link: float,
    varying: bool,
    index: Array,
    outcome: Floats,
    design: Floats,
    terms: Array,
    units: Floats,
) -> tuple[float, float, float]:
    """Return the log-likelihood less its log baseline rates, and its slopes in link and alpha.

    The other slopes are added to `gradient` (coefficients), `by_w` (log frailties) and `cells`,
    whose columns are a piece's starting cumulative hazard, its rate, and the slopes in both.
    `index` holds the two cells and the cluster of each subject, `outcome` the two times into the
    pieces and the two events, and `terms` each coefficient's slot, design row and scratch row.
    """
    s = np.empty(END)
    value, by_link, by_alpha = 0.0, 0.0, 0.0
    for start in range(0, index.shape[1], BLOCK):
        stop = min(start + BLOCK, index.shape[1])
        size = stop - start
        cell1, cell2, cluster = index[0, start:stop], index[1, start:stop], index[2, start:stop]
        into1, into2 = outcome[0, start:stop], outcome[1, start:stop]
        event1, event2 = outcome[2, start:stop], outcome[3, start:stop]
        for i in range(size):
            s[BASE1 + i] = cells[cell1[i], 0] + cells[cell1[i], 1] * into1[i]
            s[BASE2 + i] = cells[cell2[i], 0] + cells[cell2[i], 1] * into2[i]
            s[FRAILTY + i] = w[cluster[i]]
        for i in range(size):
            s[LINEAR1 + i], s[LINEAR2 + i], s[LINK + i] = (
                s[FRAILTY + i],
                alpha * s[FRAILTY + i],
                link,
            )
            s[EVENT1 + i], s[EVENT2 + i] = event1[i], event2[i]
        for j in range(len(terms)):
            column, target = design[terms[j, 1], start:stop], s[terms[j, 2] :]
            beta = x[terms[j, 0]] * units[j]
            for i in range(size):
                target[i] += beta * column[i]

        _clayton(s, size, varying)

        for j in range(len(terms)):
            slope = _dot(design[terms[j, 1], start:stop], s[terms[j, 2] :])
            gradient[terms[j, 0]] += slope * units[j]
        for i in range(size):
            slope1, slope2, a, b = s[BASE1 + i], s[BASE2 + i], cell1[i], cell2[i]
            cells[a, 2], cells[a, 3] = cells[a, 2] + slope1, cells[a, 3] + slope1 * into1[i]
            cells[b, 2], cells[b, 3] = cells[b, 2] + slope2, cells[b, 3] + slope2 * into2[i]
            by_w[cluster[i]] += s[LINEAR1 + i] + alpha * s[LINEAR2 + i]
        block = _totals(s, size)
        value, by_link, by_alpha = value + block[0], by_link + block[1], by_alpha + block[2]
    return value, by_link, by_alpha
