"""Who is at risk, and until when, on the clock of one curve or hazard."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from bayes_surv.analysis.checks.batch import just_past
from bayes_surv.analysis.checks.loops import CENSORED
from bayes_surv.core.arrays import Array, Bools, Floats, Ints, RowRecord, ranges
from bayes_surv.data.changes import Changes
from bayes_surv.data.ragged import Ragged
from bayes_surv.data.subjects import Covariates
from bayes_surv.data.timing import Timing


@dataclass(frozen=True, eq=False)
class Stays(Ragged):
    """The stretches over which subjects keep their values, by subject and then by time.

    Attributes
    ----------
    start, stop : ndarray
        (endpoints, stays). A stay holds for the recorded times start < t <= stop.
    """

    start: Floats
    stop: Floats

    @classmethod
    def of(cls, changes: Changes, timing: Timing) -> Self:
        """Return the stays between some `changes`, which take effect as in the likelihood."""
        first, clocks = changes.first, zip(timing.clocks, changes.time, strict=False)
        recorded = [clock.take(changes.owner).record(time) * (time > 0) for clock, time in clocks]
        cuts = just_past(np.array(recorded))
        start, stop = np.insert(cuts, first[:-1], -np.inf, 1), np.insert(cuts, first[1:], np.inf, 1)
        return cls(first + np.arange(len(first)), start, stop)

    def design(self, x: Covariates, k: int) -> Floats:
        """Return hazard k's design in each stay of the subjects `x`."""
        changes = x.changes
        assert changes is not None
        design = x.design[k][self.owner]
        design[:, changes.columns[k]] += np.insert(changes.moves[k], changes.first[:-1], 0, 0)
        return design


@dataclass(frozen=True, eq=False)
class Exposure(RowRecord):
    """Rows that are at risk after `entry`, up to `time`. Arrays broadcast to (studies, rows).

    Attributes
    ----------
    time, entry : ndarray
    kind : ndarray
        How each row ends, as in `loops`.
    unit : ndarray
        (rows,) positions among the fitted subjects or, once `cut`, among their stays.
    count : ndarray or None
    endpoint : int
        Whose grid the times are on.
    member : ndarray or None
        Which rows are at risk at all, unless all are.
    origin : ndarray or float
        The time since the start at which this clock reads 0.
    """

    time: Floats
    kind: Array
    entry: Floats
    unit: Ints
    count: Floats | None
    endpoint: int
    member: Bools | None = None
    origin: Floats | float = 0.0

    @property
    def event(self) -> Bools:
        """Mark the rows that end in an event."""
        return self.kind < CENSORED

    @property
    def counts(self) -> Floats:
        """How many subjects each row stands for."""
        return np.ones(len(self.unit)) if self.count is None else self.count

    def members(self, among: Bools | bool = True) -> Self:
        """Return a single study's rows that are ever at risk, `among` those marked."""
        kept = among & (self.counts > 0)
        return self.take(np.flatnonzero(kept if self.member is None else kept & self.member))

    def cut(self, stays: Stays | None) -> Self:
        """Return a single study with a row for each stay in which a row is at risk."""
        if stays is None:
            return self
        rows, stay = ranges(stays.first[self.unit], np.diff(stays.first)[self.unit])
        repeated = self.take(rows)
        time, entry, origin = repeated.time, repeated.entry, repeated.origin
        start, stop = (times[self.endpoint][stay] - origin for times in (stays.start, stays.stop))
        ends_here = time <= stop
        kept = np.flatnonzero((start < time) & (ends_here | (stop > entry)))
        return replace(
            repeated,
            time=np.minimum(time, stop),
            kind=np.where(ends_here, repeated.kind, CENSORED),
            entry=np.maximum(entry, start),
            unit=stay,
        ).take(kept)


def ending(event: Bools) -> Array:
    """Return the kinds of rows that end in the one event or are censored."""
    return CENSORED - CENSORED * event.view(np.int8)


def quantiles(values: Floats, counts: Floats, shares: Floats) -> Floats:
    """Return the distinct quantiles at the `shares`, of as many subjects as each value `counts`."""
    if not counts.any():
        return np.empty(0)
    return np.unique(np.quantile(values, shares, weights=counts, method="inverted_cdf"))
