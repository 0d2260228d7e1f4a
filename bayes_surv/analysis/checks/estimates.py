"""Kaplan-Meier and Aalen-Johansen curves of many studies and groups, from one sort of each study.

Times that agree to about seven digits are tied.
"""

import numpy as np

from bayes_surv.analysis.checks import loops
from bayes_surv.analysis.checks.exposure import Exposure
from bayes_surv.analysis.checks.loops import CENSORED, ENTERS, ROW_BITS, TIME_SHIFT
from bayes_surv.core.arrays import Floats, Ints

_BELOW_TIME = (1 << TIME_SHIFT) - 1
# Negative keys come before even the events at time 0.
_ENTERS_AT_ONCE = ~_BELOW_TIME | ENTERS << ROW_BITS
_LEAVES_AT_ONCE = ~_BELOW_TIME | CENSORED << ROW_BITS


def estimate(exposure: Exposure, group: Ints, since: Floats, times: Floats) -> Floats:
    """Return the (2, studies, groups, times) survival, and incidence of the first cause.

    Parameters
    ----------
    exposure : Exposure
    group : ndarray
        (units, groupings) positions among the groups of all groupings.
    since : ndarray
        Per group, the time on whose survival its curves are conditional, or 0.
    times : ndarray
        Increasing.
    """
    rows, member = np.arange(len(exposure.unit)), exposure.member
    group = np.take(group, exposure.unit, axis=0)
    keys = _key(exposure.time)
    keys |= rows
    keys |= exposure.kind.astype(np.int64) << ROW_BITS
    if member is not None:
        keys = np.where(member, keys, _LEAVES_AT_ONCE | rows)
    late = np.flatnonzero(np.atleast_2d(exposure.entry).any(axis=0))
    present = exposure.counts.copy()
    if len(late):
        present[late] = 0
        # A coarse grid can record an exit at or before its entry.
        entered = np.minimum(exposure.entry[..., late], exposure.time[:, late] * (1 - 1e-6))
        waits = entered > 0
        if member is not None:
            waits &= member[..., late]
        entries = np.where(waits, _key(entered) | ENTERS << ROW_BITS, _ENTERS_AT_ONCE)
        keys = np.hstack([keys, entries | late])
    keys.sort(axis=1)
    out = np.empty((2, len(keys), len(since), len(times)))
    loops.run(
        loops.product_limits,
        keys,
        group.astype(np.int32, copy=False),
        np.empty(0) if exposure.count is None else exposure.count,
        sum(np.bincount(positions, present, len(since)) for positions in group.T),
        np.where(since > 0, _key(since) | _BELOW_TIME, -1),
        _key(times) | _BELOW_TIME,
        out,
    )
    return out


def _key(time: Floats) -> Ints:
    """Return the times' leading bits, rounded. Those of non-negative floats sort as they do."""
    keys = np.abs(time).view(np.int64)  # -0.0 has its sign bit set
    keys += 1 << (TIME_SHIFT - 1)
    keys &= ~_BELOW_TIME
    return keys
