"""The clocks of both endpoints together: what a record says, and what a study would record."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from bayes_surv.core.arrays import Bools, Floats, Ints
from bayes_surv.data.clock import Clock
from bayes_surv.data.outcomes import at_one_time
from bayes_surv.data.recording import Recording
from bayes_surv.data.subjects import NO_ORDER, Covariates, Intervals
from bayes_surv.spec.model import Model


@dataclass(frozen=True, eq=False)
class Timing:
    """How the times of some rows are recorded.

    Where one event ends the other's follow-up, the earlier one is seen. Earlier can mean in truth,
    as when both are rounded afterwards. Or it can mean on record, as when a first event shows only
    at a visit, and so goes unseen if the terminal event comes before the visit.

    Attributes
    ----------
    model : Model
    clocks : tuple of Clock
        One per endpoint.
    true_order : ndarray
        Per row, whether the order is the true one.
    hidden : ndarray
        Per row, whether a first event goes unseen if it ties on record with the terminal one.
    """

    model: Model
    clocks: tuple[Clock, ...]
    true_order: Bools
    hidden: Bools

    @classmethod
    def of(
        cls,
        model: Model,
        recording: Recording,
        labels: Sequence[str],
        x: Covariates,
        rounded: bool = False,
    ) -> Self:
        """Return the timing of the rows `x`, whose clusters have the `labels`.

        A grid that is read as exact counts only if the times are to be `rounded`.
        """
        schedules = [recording.common, *recording.clusters.values()]
        which = np.zeros(len(x), np.intp)
        for position, label in enumerate(recording.clusters, 1):
            which[x.cluster == labels.index(label)] = position
        clocks = []
        for k, endpoint in enumerate(model.endpoints):
            grids = [schedule.grids[k] for schedule in schedules]
            if not rounded:
                grids = [None if grid and grid.reading == "exact" else grid for grid in grids]
            clock = Clock.of(grids, which, recording.midpoints)
            if endpoint.renewal is not None:
                clock = dataclasses.replace(clock, step=recording.period(x.renewal[k]))
            # Where other clusters have exact times, they give the true clock.
            stepped = clock.stepped & (grids[0] is not None)
            clocks.append(dataclasses.replace(clock, stepped=stepped))
        tied = np.array([schedule.tied for schedule in schedules])[which]
        return cls(model, tuple(clocks), *_order(model, clocks[0], clocks[-1], tied))

    @classmethod
    def exact(cls, model: Model, x: Covariates) -> Self:
        """Return the timing of rows whose times are all recorded exactly."""
        plain = model.replace(endpoints=[e.replace(renewal=None) for e in model.endpoints])
        return cls.of(plain, Recording.exact(len(model.endpoints)), (), x)

    def take(self, rows: Ints) -> Self:
        """Return the timing of the given rows, by position."""
        clocks = tuple(clock.take(rows) for clock in self.clocks)
        return type(self)(self.model, clocks, self.true_order[rows], self.hidden[rows])

    def for_predictions(self) -> Self:
        """Return the timing of the steps alone, with a last axis for several times in each row."""
        clocks = tuple(clock.for_predictions() for clock in self.clocks)
        return type(self)(self.model, clocks, self.true_order[:, None], self.hidden[:, None])

    def since(self, entry: Floats) -> Floats:
        """Return the (endpoints, n) continuous times that subjects had passed at their entry."""
        return np.stack([clock.since(entry) for clock in self.clocks])

    def rival(self, k: int, time: Floats) -> Floats:
        """Return the time that the other event must pass, for event k at `time` to be seen."""
        other = self.clocks[1 - k]
        if self.true_order.all():
            return time
        recorded = self.clocks[k].record(time)
        loses_ties = self.hidden == (k == 0)
        on_record = np.where(loses_ties, other.reach(recorded), other.reach_before(recorded))
        return np.where(self.true_order, time, on_record)

    def show(self, times: Floats, censoring: Floats) -> tuple[Floats, Bools]:
        """Return the records of (endpoints, ..., n) event `times`, under each one's `censoring`."""
        limit = np.array(np.broadcast_to(censoring, times.shape))
        competing = self.model.competing
        if self._exclusive:
            limit[: 2 if competing else 1] = limit.min(axis=0)
        followed = [clock.followed(end) for clock, end in zip(self.clocks, limit, strict=True)]
        seen = (times <= np.stack(followed)) & np.isfinite(times)
        if self._exclusive:
            seen[0] &= times[1] >= self.rival(0, times[0])
            if competing:
                seen[1] &= times[0] > self.rival(1, times[1])
        recorded = [clock.record(time) for clock, time in zip(self.clocks, times, strict=True)]
        time = np.where(seen, np.stack(recorded), limit)
        if self._exclusive:
            if competing:
                time[:] = np.where(seen[0], time[0], time[1])
            time[0] = time.min(axis=0)
        return time, seen

    def snap(self, time: Floats, event: Bools) -> Floats:
        """Return (endpoints, n) recorded times with each event on its grid."""
        points = np.where(event, self._points(time, event), time)
        if not self._exclusive:
            return points
        for k in (0, 1):
            points[k] = np.where(self._cut_off(k, time, event), points[1 - k], points[k])
        points[0] = points.min(axis=0)
        return points

    def intervals(self, time: Floats, lower: Floats, event: Bools, entry: Floats) -> Intervals:
        """Return what (endpoints, n) records say of the continuous times.

        `lower` holds each `time_lower`, or the time itself where there is none.
        """
        low = np.empty(time.shape)
        high = np.empty(time.shape)
        points = self._points(time, event)
        for k, clock in enumerate(self.clocks):
            start, end = clock.period(points[k])
            start = np.where(clock.step > 0, start, lower[k])
            low[k] = np.where(event[k], start, clock.followed(time[k]))
            high[k] = np.where(event[k], end, np.inf)
        if self._exclusive:
            unseen = self._cut_off(0, time, event) & self.hidden
            low[0] = np.where(unseen, self.clocks[0].reach_before(time[0]), low[0])

        entered = self.since(entry)
        # Rounding can put an entry past the end of the period of the subject's own event.
        entered = np.where(entered < high, entered, np.minimum(entered, low))
        selected = slice(None) if self.model.enters_event_free else slice(-1, None)
        low[selected] = np.maximum(low, entered)[selected]
        ahead = np.full(len(entry), NO_ORDER)
        if self._exclusive:
            self._put_in_order(low, high, ahead, time, event)
        return Intervals(low, high, entered, ahead)

    @property
    def _exclusive(self) -> bool:
        """Whether an event of one endpoint ends the follow-up of the other."""
        return self.model.joint and self.model.layout != "paired"

    def _cut_off(self, k: int, time: Floats, event: Bools) -> Bools:
        """Mark the rows in which the other endpoint's event ended the follow-up of endpoint k."""
        possible = k == 0 or self.model.competing
        return possible & ~event[k] & event[1 - k] & (time[0] == time[1])

    def _points(self, time: Floats, event: Bools) -> Floats:
        """Return the point of the grid that each time would stand for, as an event's."""
        points = np.stack(
            [clock.snap(times) for clock, times in zip(self.clocks, time, strict=True)]
        )
        if self._exclusive:
            # A first event that was found at an exact terminal one bears that event's time.
            surfaced = at_one_time(time, event) & (self.clocks[1].step == 0)
            points[0] = np.where(surfaced, self.clocks[0].record(time[0]), points[0])
        return points

    def _put_in_order(
        self, low: Floats, high: Floats, ahead: Ints, time: Floats, event: Bools
    ) -> None:
        """Narrow the intervals by the true order, and note it in `ahead` where they overlap."""
        for k, other in ((0, 1), (1, 0)):
            cut_off = self.true_order & self._cut_off(other, time, event)
            rows = cut_off | (self.true_order & event.all(axis=0) & (k == 0))
            high[k, rows] = high[:, rows].min(axis=0)
            low[k, rows] = np.minimum(low[k], high[k])[rows]
            low[other, cut_off] = low[k, cut_off]
            low[other, rows] = low[:, rows].max(axis=0)
            ahead[rows & (high[k] > low[other])] = k


def _order(model: Model, first: Clock, last: Clock, tied: Bools) -> tuple[Bools, Bools]:
    """Return for each row whether the order is the true one, and if not whether ties are hidden."""
    alike = np.isclose(first.step, last.step, rtol=1e-9, atol=0)
    gridded = first.step > 0
    if model.competing:
        true_order = alike | ~((first.whole & gridded) | (last.whole & (last.step > 0)))
        return true_order, ~true_order
    # An event that can show only at its grid's points has its follow-up in whole periods.
    at_points = np.where(gridded, first.whole, last.whole)
    true_order = np.where(alike, tied | ~gridded, ~at_points)
    return true_order, ~true_order & ~tied
