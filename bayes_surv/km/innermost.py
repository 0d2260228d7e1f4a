"""Turnbull's innermost intervals, and the survival curve that falls only inside them."""

from dataclasses import dataclass

import numpy as np

from bayes_surv.core.arrays import Bools, Floats, Ints
from bayes_surv.km.interval_hazards import IntervalLikelihood, maximise, undecided, variance
from bayes_surv.km.risk_table import sum_at_risk
from bayes_surv.km.sample import Sample


@dataclass(frozen=True, eq=False)
class Falls:
    """A survival curve that falls somewhere in each (left, right], or at a time that is both.

    Attributes
    ----------
    group : str or None
    left, right : ndarray
    survival, std_error : ndarray
        At `right`.
    end : float
        The last time at which the curve is known; infinite if it reaches 0.
    deserted : float or None
        The first time after which nobody is known to be at risk, though others enter later.
    exact : bool
        Whether the time of every event is known exactly.
    """

    group: str | None
    left: Floats
    right: Floats
    survival: Floats
    std_error: Floats
    end: float
    deserted: float | None
    exact: bool
    cause = None


def estimate(group: str | None, sample: Sample) -> Falls:
    """Return the curve of greatest likelihood for the `sample` of one `group`."""
    weight = sample.weights
    times, entry, lower, upper = _positions(sample, weight > 0)
    weight = weight[weight > 0]
    left, right = _innermost(lower, np.r_[upper, entry])
    count = len(left)
    start = np.searchsorted(left, lower)
    stop = np.searchsorted(right, upper, "right")
    survivors = sum_at_risk(np.searchsorted(left, entry), start, weight, count)
    event = np.isfinite(times[upper // 2])
    has_events = sum_at_risk(start[event], stop[event], None, count) > 0
    empty = left[(survivors == 0) & (right <= entry.max())]
    deserted = float(times[empty[0] // 2]) if len(empty) else None

    # The curve reaches 0 in the first cell that may hold an event and that nobody outlasts.
    fatal = np.flatnonzero(has_events & (survivors == 0))
    last = fatal[0] if len(fatal) else count
    earlier = event & (stop <= last)
    kept = sum_at_risk(start[earlier], stop[earlier], None, count) > 0
    cells = IntervalLikelihood(survivors, start[earlier], stop[earlier], weight[earlier]).only(kept)
    a = maximise(cells)
    possible, floating = undecided(cells, a)
    H = np.cumsum(a)[possible]
    H_variance = variance(cells, a)[possible]
    opens = times[left[kept][possible] // 2]
    closes = times[right[kept][possible] // 2]
    end = times[lower.max() // 2]
    if len(fatal):
        holding = event & (start <= last) & (stop > last)
        opens = np.r_[opens, times[left[last] // 2]]
        closes = np.r_[closes, times[upper[holding].min() // 2]]
        H = np.r_[H, np.inf]
        H_variance = np.r_[H_variance, np.nan]
        floating = np.r_[floating, False]
        end = np.inf

    # Cells between which H is not unique make one fall.
    settled = np.flatnonzero(~floating)
    first = np.r_[0, settled + 1]
    if first[-1] < len(opens):
        end = opens[first[-1]]
    falls = np.diff(H[settled], prepend=0) > 0
    rows = settled[falls]
    survival = np.exp(-H[rows])
    std_error = survival * np.sqrt(H_variance[rows])
    exact = bool((lower // 2 == upper // 2)[event].all())
    opens = opens[first[:-1][falls]]
    return Falls(group, opens, closes[rows], survival, std_error, float(end), deserted, exact)


def _positions(sample: Sample, rows: Bools) -> tuple[Floats, Ints, Ints, Ints]:
    """Return the distinct times, and the places of the entries, lower ends and upper ends.

    Place 2 r is just before the time of rank r, and 2 r + 1 is just after it.
    """
    event = sample.event[rows]
    time = sample.time[rows]
    entry = sample.entries[rows]
    # Whoever entered had had no event by then.
    lower = time if sample.lower is None else np.maximum(sample.lower[rows], entry)
    upper = np.where(event, time, np.inf)
    times, ranks = np.unique(np.r_[entry, lower, upper], return_inverse=True)
    after_entry, after_lower, after_upper = 2 * ranks.reshape(3, -1) + 1
    # An exact time holds its own instant, and a left-censored one holds time 0.
    closed = event & ((lower == upper) | (lower == 0))
    after_lower[closed] -= 1
    after_entry[entry == 0] = 0
    return times, after_entry, after_lower, after_upper


def _innermost(opening: Ints, closing: Ints) -> tuple[Ints, Ints]:
    """Return the ends of the stretches from an opening place to a closing one, with none between.

    Hazard anywhere else could be moved into one of them at no loss. An entry closes a stretch as
    an upper end does, which is Frydman's correction of Turnbull's rule.
    """
    places = np.union1d(opening, closing)
    left, right = places[:-1], places[1:]
    inner = np.isin(left, opening) & np.isin(right, closing)
    return left[inner], right[inner]
