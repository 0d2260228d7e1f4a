"""Aalen-Johansen curves of many replicated data sets at once."""

import numpy as np

from bayes_surv.core.arrays import Bools, Floats
from bayes_surv.km.risk_table import just_after, still_to_enter


def batched_incidence(
    time: Floats, wanted: Bools, any_event: Bools, grid: Floats, entry: Floats | None = None
) -> Floats:
    """Return the (replicates, times) cumulative incidence of the `wanted` events.

    The arrays are (replicates, subjects) and already checked, with ties exact. Tied events may
    leave one at a time, before the censorings: each then adds S / n, as the joint step does.
    """
    # The bits of non-negative floats sort as the floats do, so one integer key carries all.
    key = (np.ascontiguousarray(time).view(np.int64) & ~3) | (2 * ~any_event + wanted)
    key.sort(axis=1)
    exits = (key & ~3).view(np.float64)
    at_risk = np.arange(time.shape[1], 0.0, -1)
    if entry is not None:
        waiting = map(still_to_enter, np.broadcast_to(entry, time.shape), exits)
        at_risk = at_risk - np.array([*waiting])
    before = np.ones(time.shape)
    np.cumprod(1 - ((key & 2 == 0) / at_risk)[:, :-1], axis=1, out=before[:, 1:])
    curves = np.zeros((len(time), time.shape[1] + 1))
    np.cumsum(before * (key & 1) / at_risk, axis=1, out=curves[:, 1:])
    steps = np.array([row.searchsorted(just_after(grid), "right") for row in exits])
    return np.take_along_axis(curves, steps, axis=1)
