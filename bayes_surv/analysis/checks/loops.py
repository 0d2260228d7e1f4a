"""The loops over every subject of every replicate, compiled by numba and kept on disk.

They lie outside `kernel/`, so that neither's edits recompile the other.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from numba import njit

from bayes_surv.core.arrays import Array, Bools, Floats, Ints
from bayes_surv.kernel.cache import compile_cached

# What happens to a row at a time, in the order in which ties are taken.
FIRST_CAUSE, OTHER_CAUSE, CENSORED, ENTERS = range(4)
# A key is an integer that sorts as its time does, then by what happens, and ends with its row.
ROW_BITS = 27
TIME_SHIFT = ROW_BITS + 2


def product_limits(
    keys: Ints, group: Ints, count: Floats, present: Floats, since: Ints, grid: Ints, out: Floats
) -> None:
    """Fill `out` with Kaplan-Meier's and Aalen-Johansen's estimates in every group.

    Tied events may leave one at a time: (1 - 1/n) (1 - 1/(n - 1)) ... is 1 - d/n.

    Parameters
    ----------
    keys : ndarray
        (studies, any), sorted.
    group : ndarray
        (rows, groupings) positions among all groups.
    count : ndarray
        (rows,) subjects that each row stands for; empty if all are single.
    present : ndarray
        (groups,) subjects at risk from the start.
    since, grid : ndarray
        The last keys of the time after which each group's events count, and of each time wanted.
    out : ndarray
        (2, studies, groups, times): the survival, and the incidence of the first cause.
    """
    for study in range(len(keys)):
        at_risk = present.copy()
        survival = np.ones(len(present))
        incidence = np.zeros(len(present))
        ordered = keys[study]
        i = 0
        for point in range(len(grid)):
            while i < len(ordered) and ordered[i] <= grid[point]:
                key = ordered[i]
                row = key & ((1 << ROW_BITS) - 1)
                kind = (key >> ROW_BITS) & 3
                weight = count[row] if len(count) else 1.0
                # Products with booleans, since the processor cannot guess these branches.
                events = weight * (kind < CENSORED)
                change = weight * (2 * (kind == ENTERS) - 1)
                for g in group[row]:
                    drop = survival[g] * (events * (key > since[g]) / max(at_risk[g], 1.0))
                    survival[g] -= drop
                    incidence[g] += drop * (kind == FIRST_CAUSE)
                    at_risk[g] += change
                i += 1
            for g in range(len(present)):
                out[0, study, g, point] = survival[g]
                out[1, study, g, point] = incidence[g]


def binned_totals(
    time: Floats, event: Bools, entry: Floats, values: Floats, edges: Floats, out: Floats
) -> None:
    """Add each row's `values` to the bin in which it leaves, and take them from that of its entry.

    The times are (studies, rows), and `values` is (rows, columns). `out` is (studies, 2, bins,
    columns), with the events second. A bin includes its upper edge.
    """
    for study in range(len(time)):
        for row in range(len(values)):
            left = time[study, row]
            entered = entry[study, row]
            happened = int(event[study, row])
            if left == 0 and not happened:  # never at risk
                continue
            last = 0
            for k in range(len(edges)):
                last += edges[k] < left
            for column in range(values.shape[1]):
                out[study, happened, last, column] += values[row, column]
            if entered > 0:
                first = 0
                for k in range(len(edges)):
                    first += edges[k] < entered
                for column in range(values.shape[1]):
                    out[study, 0, first, column] -= values[row, column]


_SIGNATURES: dict[Callable[..., None], str] = {
    product_limits: "i8[:, ::1], i4[:, ::1], f8[::1], f8[::1], i8[::1], i8[::1], f8[:, :, :, ::1]",
    binned_totals: "f8[:, ::1], b1[:, ::1], f8[:, ::1], f8[:, ::1], f8[::1], f8[:, :, :, ::1]",
}


def run(loop: Callable[..., None], *arrays: Array) -> None:
    """Run one of the loops above, compiled."""
    _compiled(loop)(*(np.require(array, requirements=["C", "W"]) for array in arrays))


@cache
def _compiled(loop: Callable[..., None]) -> Any:
    return compile_cached(njit, loop, _SIGNATURES[loop], error_model="numpy", nogil=True)
