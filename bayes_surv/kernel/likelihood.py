"""The log-likelihood and its slopes, in one pass over blocks of subjects that stay in the cache.

The subjects of a block have the same terms, with the same events. Lookups and scatters get loops
of their own, so that the arithmetic between them vectorises.
"""

from typing import NamedTuple

from numba import uint64

from bayes_surv.core.arrays import Array, Floats
from bayes_surv.kernel import baselines, copulas
from bayes_surv.kernel.limits import LEAST_SHARE
from bayes_surv.kernel.scratch import (
    BASE1,
    BY_BASE,
    BY_H1,
    BY_LINEAR1,
    BY_LINK,
    BY_THETA,
    END,
    H1,
    LINEAR1,
    LINK,
    RATIO1,
    ROW,
    SHARE,
    SIZE,
    SUM,
    THETA,
    THETA_SLOPE,
    TOTAL,
    VALUE,
    WEIGHT,
    inlined,
    summing,
)
from bayes_surv.kernel.vector_math import exp, log

# What a term says of an endpoint: nothing, that it outlasts a time, or that it comes at one.
ABSENT, SURVIVES, EVENT = -1, 0, 1


class Layout(NamedTuple):
    """The data, and where the parameters lie in one vector p. Subjects are in the blocks' order.

    Attributes
    ----------
    settings : ndarray
        The copula, the place of its link in p, and the most terms that any subject has.
    margins : ndarray
        Per endpoint: its baseline's form, and the place of its clusters' effects, or -1.
    coefficients : ndarray
        Per coefficient: its place, its row of `design`, and the predictor that it acts on (an
        endpoint, or 2 for the link, whose coefficients come last).
    blocks : ndarray
        Per block: its first subject, its size, its first term, the terms in its sum, 1 if a term
        for entry follows them, its first run, and its runs.
    terms : ndarray
        Per block and term: its first column in `place`, `position` and `factor`, and what it says
        of each endpoint.
    rows : ndarray
        Each subject's row in the data.
    runs : ndarray
        Per run of subjects in one block and one cluster: that cluster, and where in its block the
        run starts and stops.
    place, position : ndarray
        (endpoints, columns) times, as `kernel.baselines` reads them.
    factor : ndarray
        The signed weight of each term in its sum.
    design : ndarray
        The distinct columns of all design matrices, as rows.
    curve : ndarray
        The table that gives theta, for a copula that needs one.
    """

    settings: Array
    margins: Array
    coefficients: Array
    blocks: Array
    terms: Array
    rows: Array
    runs: Array
    place: Array
    position: Floats
    factor: Floats
    design: Floats
    curve: Floats


@inlined
def scratch_size(data: Layout) -> int:
    """Return the length of the working rows, with room for each term's results."""
    return END + data.settings[2] * (END - VALUE)


@inlined
def log_likelihood(
    data: Layout, p: Floats, by_p: Floats, weights: Floats, pointwise: Floats, s: Floats
) -> float:
    """Return the weighted log-likelihood at `p`, and add its slopes to `by_p`.

    `weights` and `pointwise`, which receives each subject's value, may be empty.
    """
    total = 0.0
    for block in range(len(data.blocks)):
        first, size = data.blocks[block, 0], data.blocks[block, 1]
        term, count = data.blocks[block, 2], data.blocks[block, 3]
        rows = data.rows[first : first + size]
        runs = data.runs[data.blocks[block, 5] : data.blocks[block, 5] + data.blocks[block, 6]]
        _predict(data, p, runs, first, size, s)
        for i in range(size):
            s[WEIGHT + i] = 1.0
        for i in range(size if len(weights) else 0):
            s[WEIGHT + i] = weights[rows[i]]

        if count > 1:
            _add_sum(data, p, by_p, term, count, size, s)
        # A lone term multiplies the likelihood, and the one for entry divides it.
        for j in range(count if count > 1 else 0, count + data.blocks[block, 4]):
            _add_term(data, p, by_p, term + j, -1.0 if j == count else 1.0, size, s)

        _add_predictor_slopes(data, by_p, runs, first, size, s)
        total += _dot(s[WEIGHT : WEIGHT + size], s[TOTAL:])
        for i in range(size if len(pointwise) else 0):
            pointwise[rows[i]] = s[TOTAL + i]
    return total


@inlined
def _predict(data: Layout, p: Floats, runs: Array, first: int, size: int, s: Floats) -> None:
    """Fill the linear predictors, the hazard ratios and theta, and clear what is added to."""
    link = p[data.settings[1]]
    for i in range(size):
        s[LINK + i] = link
        s[BY_LINK + i] = 0.0
        s[TOTAL + i] = 0.0
    for k in range(len(data.margins)):
        own = s[k * ROW :]
        for i in range(size):
            own[LINEAR1 + i] = 0.0
            own[BY_LINEAR1 + i] = 0.0
        for run in range(len(runs) if data.margins[k, 1] >= 0 else 0):
            effect = p[data.margins[k, 1] + runs[run, 0]]
            for i in range(uint64(runs[run, 1]), uint64(runs[run, 2])):
                own[uint64(LINEAR1) + i] = effect
    for j in range(len(data.coefficients)):
        beta = p[data.coefficients[j, 0]]
        column = data.design[data.coefficients[j, 1], first : first + size]
        predictor = s[LINEAR1 + data.coefficients[j, 2] * ROW :]
        for i in range(size):
            predictor[i] += beta * column[i]
    for k in range(len(data.margins)):
        own = s[k * ROW :]
        for i in range(_padded(size)):
            own[RATIO1 + i] = exp(own[LINEAR1 + i])
    if data.settings[0] != copulas.INDEPENDENCE:
        varies = len(data.coefficients) > 0 and data.coefficients[-1, 2] == 2
        copulas.set_theta(data.settings[0], data.curve, s, _padded(size) if varies else 1)
        theta, slope = s[THETA], s[THETA_SLOPE]
        for i in range(0 if varies else _padded(size)):
            s[THETA + i] = theta
            s[THETA_SLOPE + i] = slope


@inlined
def _add_predictor_slopes(
    data: Layout, by_p: Floats, runs: Array, first: int, size: int, s: Floats
) -> None:
    for j in range(len(data.coefficients)):
        column = data.design[data.coefficients[j, 1], first : first + size]
        slopes = s[BY_LINEAR1 + data.coefficients[j, 2] * ROW :]
        by_p[data.coefficients[j, 0]] += _dot(column, slopes)
    by_p[data.settings[1]] += _sum(s[BY_LINK : BY_LINK + size])
    for k in range(len(data.margins)):
        if data.margins[k, 1] >= 0:
            _add_by_run(by_p[data.margins[k, 1] :], runs, s[BY_LINEAR1 + k * ROW :])


@inlined
def _add_term(
    data: Layout, p: Floats, by_p: Floats, term: int, power: float, size: int, s: Floats
) -> None:
    """Multiply the subjects' likelihoods by a term to the given `power`."""
    _evaluate(data, p, term, size, s)
    for i in range(size):
        s[TOTAL + i] += power * s[VALUE + i]
        s[SHARE + i] = power * s[WEIGHT + i]
    _add_slopes(data, p, by_p, term, size, s)


@inlined
def _add_sum(
    data: Layout, p: Floats, by_p: Floats, first: int, count: int, size: int, s: Floats
) -> None:
    """Make the subjects' likelihoods the weighted sum of `count` terms."""
    kept = END - VALUE
    for j in range(count):
        _evaluate(data, p, first + j, size, s)
        _copy(s[VALUE:], s[END + j * kept :], size)
        for i in range(size):
            s[TOTAL + i] = s[VALUE + i] if j == 0 else max(s[TOTAL + i], s[VALUE + i])
    # Each term's log becomes its weighted value, in units of the largest term.
    for i in range(size):
        s[SUM + i] = 0.0
        s[SIZE + i] = 0.0
    for j in range(count):
        value = s[END + j * kept :]
        factor = data.factor[data.terms[first + j, 0] :]
        for i in range(size):
            value[i] = factor[i] * exp(value[i] - s[TOTAL + i])
        for i in range(size):
            s[SUM + i] += value[i]
            s[SIZE + i] += abs(value[i])
    for i in range(size):
        s[TOTAL + i] += log(max(s[SUM + i], LEAST_SHARE * s[SIZE + i]))
    for j in range(count):
        _copy(s[END + j * kept :], s[VALUE:], size)
        for i in range(size):
            held = s[SUM + i] < LEAST_SHARE * s[SIZE + i]
            share = abs(s[VALUE + i]) / s[SIZE + i] if held else s[VALUE + i] / s[SUM + i]
            s[SHARE + i] = share * s[WEIGHT + i]
        _add_slopes(data, p, by_p, first + j, size, s)


@inlined
def _evaluate(data: Layout, p: Floats, term: int, size: int, s: Floats) -> None:
    """Fill VALUE with the log of a term, and the rows after it with what its slopes need."""
    start = data.terms[term, 0]
    for i in range(size):
        s[VALUE + i] = 0.0
    for k in range(2):
        own, state = s[k * ROW :], data.terms[term, 1 + k]
        if state == ABSENT:
            for i in range(size):
                own[H1 + i] = 0.0
            continue
        place, position = data.place[k, start : start + size], data.position[k, start:]
        baselines.evaluate(data.margins[k, 0], p, place, position, state == EVENT, own[BASE1:], s)
        for i in range(size):
            own[H1 + i] = own[RATIO1 + i] * own[BASE1 + i]
        for i in range(size if state == EVENT else 0):
            s[VALUE + i] += own[LINEAR1 + i]
    d1, d2 = data.terms[term, 1], data.terms[term, 2]
    copula = copulas.INDEPENDENCE if min(d1, d2) == ABSENT else data.settings[0]
    copulas.add_log_term(copula, float(d1), float(d2), s, _padded(size))


@inlined
def _add_slopes(data: Layout, p: Floats, by_p: Floats, term: int, size: int, s: Floats) -> None:
    """Carry the slopes of a term, times SHARE, back to the baselines and the predictors."""
    start = data.terms[term, 0]
    for i in range(size if data.settings[0] != copulas.INDEPENDENCE else 0):
        s[BY_LINK + i] += s[SHARE + i] * s[BY_THETA + i] * s[THETA_SLOPE + i]
    for k in range(2):
        own, state = s[k * ROW :], data.terms[term, 1 + k]
        if state == ABSENT:
            continue
        for i in range(size):
            s[BY_BASE + i] = s[SHARE + i] * own[BY_H1 + i] * own[RATIO1 + i]
        for i in range(size):
            own[BY_LINEAR1 + i] += state * s[SHARE + i] + s[BY_BASE + i] * own[BASE1 + i]
        place, position = data.place[k, start : start + size], data.position[k, start:]
        baselines.add_slopes(
            data.margins[k, 0], p, by_p, place, position, state == EVENT, own[BASE1:], s
        )


@inlined
def _padded(size: int) -> int:
    """Round up to whole vectors, since a costly loop is quicker on junk than one by one."""
    return (size + 7) // 8 * 8


@inlined
def _copy(source: Floats, target: Floats, size: int) -> None:
    """Copy a term's results."""
    for row in range(0, END - VALUE, ROW):
        one, other = source[row:], target[row:]
        for i in range(size):
            other[i] = one[i]


@summing
def _add_by_run(totals: Floats, runs: Array, values: Floats) -> None:
    for run in range(len(runs)):
        total = 0.0
        for i in range(uint64(runs[run, 1]), uint64(runs[run, 2])):
            total += values[i]
        totals[runs[run, 0]] += total


@summing
def _dot(a: Floats, b: Floats) -> float:
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


@summing
def _sum(a: Floats) -> float:
    total = 0.0
    for i in range(len(a)):
        total += a[i]
    return total
