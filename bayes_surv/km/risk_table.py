"""The risk table: who is at risk, has the event and is censored at each distinct time."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayes_surv.core.arrays import Bools, Floats, Ints, sums_from_the_end
from bayes_surv.core.times import WIDEST_TIE, merge_near_ties
from bayes_surv.km.sample import Sample

# This many values stay in the processor's cache.
_BLOCK = 2**15


@dataclass(frozen=True, eq=False)
class RiskTable:
    """Counts, or sums of weights, at each distinct exit time of `sample`, in time order.

    A subject who is censored at the time of an event is at risk for it.
    """

    sample: Sample
    time: Floats
    at_risk: np.ndarray
    events: np.ndarray
    censored: np.ndarray

    @cached_property
    def hazard(self) -> Floats:
        """The share of those at risk who have the event."""
        return ratio(self.events, self.at_risk)

    @cached_property
    def survival(self) -> Floats:
        """The product-limit estimate just after each time."""
        return np.cumprod(1 - self.hazard)

    @property
    def per_survivor(self) -> Floats:
        """1 / (at_risk - events), and 0 where nobody is left."""
        return ratio(1, self.at_risk - self.events)

    @property
    def end(self) -> float:
        """The end of follow-up: the last time at which anyone is at risk."""
        return float(self.time[np.flatnonzero(self.at_risk)[-1]])

    @cached_property
    def exit_row(self) -> Ints:
        """For each subject, the last row at which the subject is at risk."""
        return np.searchsorted(self.time, self.sample.time, "right") - 1

    @cached_property
    def entry_row(self) -> Ints:
        """For each subject, the first row at which the subject is at risk."""
        return _entry_rows(self.time, self.sample)

    def at_risk_at(self, times: Floats) -> np.ndarray:
        """Return the number at risk at any `times`, which need not be rows of the table."""
        distinct, position = np.unique(times, return_inverse=True)
        after = np.searchsorted(distinct, just_after(self.sample.time), "right")
        first = _entry_rows(distinct, self.sample)
        total = sum_at_risk(first, after, self.sample.weight, len(distinct))
        return total[position].astype(self.at_risk.dtype)


def risk_table(sample: Sample) -> RiskTable:
    """Tabulate a sample, ignoring its groups, in O(n log n) time and O(n) memory."""
    if sample.weight is not None:
        return _weighted(sample, sample.weight)
    time, events, censored = _count_whole(sample) or _count_sorted(sample)
    at_risk = sums_from_the_end(events + censored)
    if sample.entry is not None:
        at_risk -= still_to_enter(sample.entry, time)
    return RiskTable(sample, time, at_risk, events, censored)


def sort_exits(time: Floats, event: Bools) -> tuple[Floats, Bools]:
    """Sort along the last axis by time, with events before the censorings that they tie with."""
    # Non-negative floats are ordered as their bits are, and their sign bit is free to carry the
    # event. That needs one plain sort, which is several times faster than an argsort.
    key = time.view(np.uint64) << 1
    key |= ~event
    key.sort(axis=-1)
    event = (key & 1) == 0
    key >>= 1
    return key.view(np.float64), event


def still_to_enter(entry: Floats, times: Floats) -> Ints:
    """Count the subjects who are not yet at risk at each of `times`."""
    late = np.sort(entry[entry > 0])
    return len(late) - np.searchsorted(late, times)


def sum_at_risk(first: Ints, after: Ints, values: Floats | None, rows: int) -> np.ndarray:
    """Sum `values` (1 by default) at each row over the subjects with first <= row < after."""
    net = np.bincount(after, values, rows + 1) - np.bincount(first, values, rows + 1)
    # Summed from the end, so that the small late risk sets inherit no rounding error.
    return sums_from_the_end(net)[1:]


def ratio(top: np.ndarray | float, bottom: np.ndarray) -> Floats:
    """Return top / bottom, and 0 where `bottom` is 0."""
    return np.divide(top, bottom, out=np.zeros(bottom.shape), where=bottom != 0)


def just_after[T: (float, Floats)](times: T) -> T:
    """Nudge `times` up past rounding error, so that asking at 0.3 finds a step at 0.1 + 0.2."""
    return times * (1 + 1e-13)


def _count_whole(sample: Sample) -> tuple[Floats, Ints, Ints] | None:
    """Tally small whole times, such as days, without sorting; return None for any others."""
    if len(sample.time) < _BLOCK:
        return None
    longest = sample.time.max()
    if longest >= _BLOCK:
        return None
    tally = np.zeros(2 * int(longest) + 2, np.intp)
    for start in range(0, len(sample.time), _BLOCK):
        time = sample.time[start : start + _BLOCK]
        event = sample.event[start : start + _BLOCK]
        whole = time.astype(np.intp)
        if (whole != time).any():
            return None
        whole += whole
        whole += event
        tally += np.bincount(whole, minlength=len(tally))
    censored = tally[::2]
    events = tally[1::2]
    seen = np.flatnonzero(censored + events)
    return seen.astype(float), events[seen], censored[seen]


def _count_sorted(sample: Sample) -> tuple[Floats, Ints, Ints]:
    time, event = sort_exits(sample.time, sample.event)
    first = np.flatnonzero(np.r_[True, time[1:] != time[:-1]])
    first = first[_starts_a_tie(time[first])]
    events = np.add.reduceat(event, first, dtype=np.intp)
    return time[first], events, np.diff(first, append=len(time)) - events


def _starts_a_tie(times: Floats) -> Bools:
    """Tell which of the sorted, distinct `times` are no near tie of an earlier one."""
    near = np.diff(times) <= WIDEST_TIE * times[1:]
    suspects = np.flatnonzero(np.r_[near, False] | np.r_[False, near])
    starts = np.ones(len(times), bool)
    starts[suspects] = merge_near_ties(times[suspects])[0] == times[suspects]
    return starts


def _entry_rows(times: Floats, sample: Sample) -> Ints:
    if sample.entry is None:
        return np.zeros(len(sample.time), np.intp)
    return np.where(sample.entry > 0, np.searchsorted(times, sample.entry, "right"), 0)


def _weighted(sample: Sample, weight: Floats) -> RiskTable:
    time, row = np.unique(sample.time + 0.0, return_inverse=True)
    events = np.bincount(row, weight * sample.event)
    censored = np.bincount(row, weight * ~sample.event)
    # Counting those who outlast each time apart makes the hazard exactly 1 where nobody does.
    first = _entry_rows(time, sample)
    anyone = sum_at_risk(first, row, (weight > 0).astype(float), len(time)) > 0
    at_risk = events + censored + anyone * sum_at_risk(first, row, weight, len(time))
    kind = sample.count_type
    return RiskTable(sample, time, *(x.astype(kind) for x in (at_risk, events, censored)))
