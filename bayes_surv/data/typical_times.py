"""One time for each interval, where defaults need one. The likelihood never reads these."""

import numpy as np

from bayes_surv.core.arrays import Floats
from bayes_surv.data.subjects import NO_ORDER, Intervals
from bayes_surv.spec.endpoint import Endpoint

# Its multiples, less their whole parts, fill the unit interval evenly however many are taken.
_GOLDEN = (5**0.5 - 1) / 2


def spread_times(intervals: Intervals) -> Floats:
    """Return (endpoints, n) times with the events spread evenly over their intervals."""
    times = intervals.lower.copy()
    for time, upper, bounded in zip(times, intervals.upper, intervals.bounded, strict=True):
        rows = np.flatnonzero(bounded)
        rows = rows[np.lexsort([upper[rows], time[rows]])]
        shares = (0.5 + _GOLDEN * np.arange(len(rows))) % 1
        time[rows] += shares * (upper[rows] - time[rows])
    ordered = np.flatnonzero(intervals.ahead != NO_ORDER)
    times[1 - intervals.ahead[ordered], ordered] = times[:, ordered].max(axis=0)
    return times


def resolve_baseline(endpoint: Endpoint, intervals: Intervals, k: int) -> Endpoint:
    """Return `endpoint` with the cut points or knots that the intervals of endpoint k suggest."""
    event = np.isfinite(intervals.upper[k])
    # On a grid, the data say nothing of a cut inside a period.
    time = np.where(event, intervals.upper[k], intervals.lower[k])
    if endpoint.time_lower is not None:
        time = spread_times(intervals)[k]
    entry = intervals.entered[k]
    return endpoint.replace(baseline=endpoint.baseline.resolve(time, event, entry))
