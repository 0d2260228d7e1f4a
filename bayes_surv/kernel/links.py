"""Covariates that change, for a block of subjects.

A subject's follow-up is a chain of links, each of which is a stretch as `stretches.py` describes. A
chain also breaks at the cuts of any effect that changes with time.
"""

from numba import uint64

from bayes_surv.core.arrays import Floats
from bayes_surv.kernel import baselines, stretches
from bayes_surv.kernel.layout import FIRST_LINKED, FORM, LINKED, Layout
from bayes_surv.kernel.scratch import BLOCK, BY_BASE, compiled
from bayes_surv.kernel.vector_math import dot, exp


@compiled
def prepare(data: Layout, p: Floats, block: int, s: Floats) -> None:
    """Fill the rows of the block's links, and clear their gradients."""
    for k in range(len(data.margins)):
        margin = data.margins[k]
        first, size, values = data.links[block * len(data.margins) + k]
        if not size:
            continue
        offset, factor, carried, by_offset, by_carried, edge = stretches.rows(data, k, s)
        period, joined = data.link_period[first:], data.link_joined[first:]
        for i in range(size):
            offset[i] = 0.0
            by_offset[i] = 0.0
            by_carried[i] = 0.0
        for j in range(margin[LINKED]):
            place, drifts = data.linked[margin[FIRST_LINKED] + j]
            column, beta = data.link_design[values + j * size :], p[place]
            for i in range(0 if drifts else size):
                offset[i] += beta * column[i]
            for i in range(size if drifts else 0):
                offset[i] += p[uint64(place) + period[i]] * column[i]
        for i in range(size):
            factor[i] = exp(offset[i])
        for start in range(0, size, BLOCK):
            cells = data.link_place[first + start : first + min(start + BLOCK, size)]
            position = data.link_position[first + start :]
            baselines.evaluate(margin[FORM], p, cells, position, False, edge[start:], s, True)
        total, before = 0.0, 0.0
        for i in range(size):
            total = joined[i] * (total + (before - factor[i]) * edge[i])
            carried[i] = total
            before = factor[i]


@compiled
def add_gradients(data: Layout, p: Floats, by_p: Floats, block: int, s: Floats) -> None:
    """Carry the links' gradients back to the effects and the baselines, the last link first."""
    for k in range(len(data.margins)):
        margin = data.margins[k]
        first, size, values = data.links[block * len(data.margins) + k]
        if not size:
            continue
        by_edge, factor, _, by_offset, by_carried, edge = stretches.rows(data, k, s)
        period, joined = data.link_period[first:], data.link_joined[first:]
        later = 0.0
        by_edge[0] = 0.0  # Nothing reads the offsets again, so these take their row.
        for back in range(size - 1):
            i = uint64(size - 1 - back)
            later = joined[i] * (later + by_carried[i])
            by_offset[i - uint64(1)] += later * factor[i - uint64(1)] * edge[i]
            by_offset[i] -= later * factor[i] * edge[i]
            by_edge[i] = later * (factor[i - uint64(1)] - factor[i])
        for j in range(margin[LINKED]):
            place, drifts = data.linked[margin[FIRST_LINKED] + j]
            column = data.link_design[values + j * size : values + (j + 1) * size]
            if not drifts:
                by_p[place] += dot(column, by_offset)
                continue
            for i in range(size):
                by_p[uint64(place) + period[i]] += column[i] * by_offset[i]
        for start in range(0, size, BLOCK):
            cells = data.link_place[first + start : first + min(start + BLOCK, size)]
            position, gradients = data.link_position[first + start :], by_edge[start:]
            for i in range(len(cells)):
                s[BY_BASE + i] = gradients[i]
            baselines.add_gradients(
                margin[FORM], p, by_p, cells, position, False, edge[start:], s, True
            )
