"""The inner loop of `model/flow.py`, which explains it. Arrays end in (rows, draws)."""

from functools import cache
from typing import Any

import numpy as np
from numba import float64, int64, njit, types, void

from bayes_surv.core.arrays import Floats, Ints
from bayes_surv.kernel.cache import compile_cached
from bayes_surv.kernel.vector_math import exp, expm1


def _add_cells(
    shares: Floats,
    by_edge: Floats,
    by_time: Floats,
    ratios: Floats,
    stays: Floats,
    rates: Floats,
    times: Ints,
    least: Floats,
    mass: Floats,
) -> None:
    """Add what fell ill in some cells to the `mass` that is left at the positions `times`.

    `by_edge` and `by_time` hold H1 + H2, of whose rise in each cell H1 has the `shares`. H3 from an
    edge to a time is the `ratios` times the `stays`. Any `rates` weight each time's cells. These
    two tables may have one row for all. The mass counts in exp(-least), so it cannot underflow.
    """
    added, lowest = np.empty((2, mass.shape[-1]))
    for j, time in enumerate(times):
        for row, ratio in enumerate(ratios):
            reached, unit, total = by_time[time, row], least[time, row], mass[time, row]
            for cell in range(len(shares)):
                share, first, last = shares[cell, row], by_edge[cell, row], by_edge[cell + 1, row]
                shared = row % stays.shape[2]
                from_first, from_last = stays[j, cell, shared], stays[j, cell + 1, shared]
                # One loop over so many arrays would not be vectorised.
                for i in range(len(total)):
                    start, stop = min(first[i], reached[i]), min(last[i], reached[i])
                    early, late = start + ratio[i] * from_first[i], stop + ratio[i] * from_last[i]
                    fall = -1e-100 - abs(late - early)  # A smaller one's square would be slow.
                    added[i] = share[i] * (stop - start) * (expm1(fall) / fall)
                    lowest[i] = min(early, late)
                for i in range(len(total) if len(rates) else 0):
                    added[i] *= rates[j, cell % rates.shape[1], row % rates.shape[2], i]
                for i in range(len(total)):
                    # The smaller of the two is brought to the unit of the larger.
                    factor, new, old = exp(-abs(lowest[i] - unit[i])), added[i], total[i]
                    total[i] = old * factor + new if lowest[i] < unit[i] else old + new * factor
                    unit[i] = min(lowest[i], unit[i])


@cache
def add_cells() -> Any:
    """Return `_add_cells`, compiled once a machine. It releases Python's lock."""
    read = [types.Array(float64, axes, "C", readonly=True) for axes in (3, 3, 3, 2, 4, 4)]
    written = float64[:, :, ::1]
    signature = void(*read, int64[::1], written, written)
    options = {"error_model": "numpy", "fastmath": {"contract"}, "nogil": True}
    return compile_cached(njit, _add_cells, signature, **options)
