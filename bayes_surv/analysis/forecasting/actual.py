"""What a base of subjects in fact did after its landmark, by a table that goes on past it."""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, Self

import numpy as np
import pandas as pd
import xarray as xr

from bayes_surv.analysis.forecasting.base import Base
from bayes_surv.analysis.forecasting.dated import trial_days
from bayes_surv.analysis.forecasting.metrics import Followed
from bayes_surv.analysis.forecasting.rewinding import outcomes_of
from bayes_surv.analysis.forecasting.totals import labelled
from bayes_surv.analysis.prediction.segments import Segments
from bayes_surv.core.arrays import Bools, Floats, Ints
from bayes_surv.core.columns import column
from bayes_surv.core.numbers import read_numbers
from bayes_surv.core.problems import Problems, strictly
from bayes_surv.core.times import UNITS
from bayes_surv.data.calendar_months import CalendarMonths
from bayes_surv.data.counts import read_counts
from bayes_surv.data.new_rows import read_members
from bayes_surv.data.renewals import graces, on_renewals, read_renewals
from bayes_surv.data.resolved import ResolvedModel
from bayes_surv.model.states import StateSpace, pays_at_renewals
from bayes_surv.model.timeline import renewals_by

_FUZZ = 1e-9
# Calendar arithmetic rounds to a tenth of a second, by which nobody must seem to be lost.
_ROUNDED = 1e-5


@dataclass(frozen=True, eq=False)
class Sequel:
    """The whole of a table's follow-up.

    Attributes
    ----------
    frame : pandas.DataFrame
    owner, start, stop : ndarray
        Each row's subject, and the stretch of its time that the row covers.
    time, event : ndarray
        (endpoints, subjects), as recorded. An event within its `grace` is back on its renewal.
    head, until, left : ndarray
        Each subject's first row, the time at which its end was recorded, and whether it left then.
    """

    frame: pd.DataFrame
    owner: Ints
    start: Floats
    stop: Floats
    time: Floats
    event: Bools
    head: Ints
    until: Floats
    left: Bools

    @classmethod
    def of(cls, resolved: ResolvedModel, frame: pd.DataFrame) -> Self:
        """Read the outcomes of a model's endpoints."""
        model = resolved.model
        time, event = outcomes_of(model, frame)
        time, stop = _on_renewals(resolved, frame, time, event), time[-1]
        owner = head = np.arange(len(frame))
        start, until = np.zeros(len(frame)), stop
        if model.subject is not None:
            members = read_members(resolved, frame)
            owner, start, head = members.owner, members.start, members.first
            until = stop[members.last]
            time = np.take_along_axis(time, members.records, 1)
            event = np.take_along_axis(event, members.records, 1)
        if model.first.composite:
            event[0] &= ~(event[1] & (time[0] == time[1]))
        stop = np.minimum(stop, time[-1, owner])
        left = event[StateSpace.of(model).ending[0] :].any(axis=0)
        return cls(frame, owner, start, stop, time, event, head, until, left)

    def of_table(self, base: Base, now: Floats, by: Any, old: bool, new: bool) -> xr.DataArray:
        """Return `counts` on the terms of a `base`, for subjects of whom it need know nothing.

        `now` is each row's time as its periods start. The `old` subjects were then active, and the
        `new` ones joined later.
        """
        frame, now = self.frame.iloc[self.head], now[self.head]
        resolved = base.resolved
        model, unit = resolved.model, resolved.time_unit
        calendar = base.calendar and CalendarMonths.as_recorded(frame, resolved.recording, unit)
        entry = column(frame, model.entry).to_numpy(float) if model.entry else 0 * now
        early = trial_days(frame) / UNITS.get(str(unit), 1) + _hours_unseen(calendar)
        joined = _between(calendar, now, entry) - (entry == 0) * early
        fuzz = _FUZZ * (abs(now) + 1) * (-1 if base.periods.timed else 1)
        later = joined > fuzz
        who = np.flatnonzero(np.where(later, new, old & (self.until - now > fuzz)))
        frame, ignored = frame.iloc[who], Problems(frame.index[who])
        anyone = replace(base.x, changes=None, waning=None).take(0 * who)
        renewal = read_renewals(model, frame, ignored, unit)
        chosen = replace(
            base,
            x=replace(anyone, renewal=renewal, count=read_counts(model, frame, ignored)),
            history={
                "landmark": now[who],
                "happened": (self.event[0] & (self.time[0] <= now))[who],
            },
            calendar=calendar and calendar.take(who),
            segments=Segments.of(frame, by if len(who) else None),
        )
        return self.counts(chosen, who, np.where(later, joined, -np.inf)[who])

    def followed(self, base: Base, who: Ints) -> Followed:
        """Return when the subjects of `base`, who are at the positions `who`, left or were lost."""
        time = _between(base.calendar, base.landmark, self.time[-1, who])
        # A payment that failed before the landmark can show only after it.
        return Followed.of(time.clip(0), self.left[who], base.x.counts, base.periods.horizon)

    def counts(self, base: Base, who: Ints, joined: Floats | None = None) -> xr.DataArray:
        """Return what a forecast is of. Those who have a time at which they `joined` are arrivals.

        Unless the forecast allows for drop-out, a count is missing once a subject is no longer
        followed.
        """
        periods, landmark, event = base.periods, base.landmark, self.event[:, who]
        time = _between(base.calendar, landmark, self.time[:, who])
        fuzz = _FUZZ * (abs(landmark) + periods.horizon)
        nudge = fuzz if periods.timed else -fuzz - _hours_unseen(base.calendar)
        rounded = time + _ROUNDED * periods.horizon
        segments, slots = len(base.segments), len(periods) + 1

        def tally(times: Floats, rows: Bools) -> Floats:
            """Count the marked rows by segment, and by the period that holds their time."""
            cell = base.segments.codes * slots + periods.ends.searchsorted(times)
            sums = np.bincount(cell, base.x.counts * rows, segments * slots)
            return sums.reshape(segments, slots)[:, :-1].astype(float)

        lost = tally(rounded[-1], ~self.left[who])
        found = [tally(time[-1] + nudge, event[-1])]
        if len(time) > 1:
            first = tally(time[0] + nudge, event[0] & (base.history["happened"] == 0))
            unseen = tally(rounded[0], ~event[0] & (time[0] < time[1]))
            found.insert(0, np.where(unseen.cumsum(axis=1), np.nan, first))
        found += [lost] * bool(base.lost)
        found.append(self._revenue(base, who) if base.valuation and len(who) else 0 * lost)
        counts = np.stack(found, axis=-1)
        if not base.lost:
            counts[lost.cumsum(axis=1) > 0] = np.nan
        sizes, arrivals = base.sizes, None
        if joined is not None:
            arrivals = tally(joined + nudge, np.isfinite(joined))[None]
            sizes = np.bincount(base.segments.codes, base.x.counts * np.isinf(joined), segments)
        return labelled(base, counts[None], sizes, arrivals).isel(draw=0)

    def _revenue(self, base: Base, who: Ints) -> Floats:
        """Return what each segment earned in each period, at the values that then held."""
        resolved, valuation = base.resolved, base.valuation
        assert valuation
        subject = pd.Index(who).get_indexer(self.owner)
        rows = (subject >= 0) & (self.stop >= base.landmark[subject])
        subject, owner = subject[rows], self.owner[rows]
        clock = resolved.timing(base.x.take(subject)).for_predictions().clocks[-1]
        paid = pays_at_renewals(resolved, clock)

        def earned_by(times: Floats, closed: bool = False) -> Floats:
            """Return the time that has been paid for, by someone who has stayed until then."""
            return np.where(paid, renewals_by(clock, times, closed) * clock.step, times)

        times = np.stack([self.start[rows], self.stop[rows], self.time[0, owner]])
        changes = times[:2]
        if base.calendar and base.calendar.term:
            # As in a forecast, a value holds for the renewals of its own date, at any hour.
            calendar = base.calendar.take(subject)
            changes = calendar.after(calendar.dates_after(changes).clip(0) * calendar.day)
            times = calendar.count(times)
        (start, until), (_, end, first) = changes[..., None], times[..., None]
        marks = [self.stop[rows] == self.time[-1, owner], self.left[owner], self.event[0, owner]]
        is_last, left, had_first = np.stack(marks)[..., None]
        # One who is still there has paid for a renewal at the very end, and one who left has not.
        last = np.where(left, earned_by(clock.snap(end) * (end > 0)), earned_by(end, closed=True))
        start, stop = earned_by(start), np.where(is_last, last, earned_by(until))
        stretches = [start, stop]
        if len(valuation.states) > 1:
            stretches.insert(1, np.where(had_first, np.clip(earned_by(first), start, stop), stop))
        edges = base.on_the_clock(np.append(0.0, base.periods.ends))[subject]
        edges = earned_by(edges, base.periods.dated)
        each = base.x.counts[subject, None] / (clock.step if valuation.by_renewal else 1)
        revenue = np.zeros((len(base.segments), len(base.periods)))
        for state, stretch in zip(valuation.states, pairwise(stretches), strict=True):
            amounts = self._amounts(valuation.of_state(state), rows) / valuation.period
            earned = each * amounts * np.diff(np.clip(edges, *stretch))
            np.add.at(revenue, base.segments.codes[subject], earned)
        return revenue

    def _amounts(self, value: Any, rows: Bools) -> Any:
        """Return a number as it is, or the (rows, 1) values of a column."""
        if not isinstance(value, str):
            return value
        return strictly(read_numbers, column(self.frame, value)[rows])[:, None]


def _between(calendar: CalendarMonths | None, earlier: Floats, later: Floats) -> Floats:
    """Return the time between two times of a table, as the periods count it."""
    return calendar.elapsed(later) - calendar.elapsed(earlier) if calendar else later - earlier


def _hours_unseen(calendar: CalendarMonths | None) -> Floats | float:
    """Return each start's time of day if events have none, as a mere date takes in all of it."""
    return calendar.hour if calendar and not calendar.timed else 0.0


def _on_renewals(
    resolved: ResolvedModel, frame: pd.DataFrame, time: Floats, event: Bools
) -> Floats:
    """Return the (endpoints, rows) times of a table, with each late failure on its renewal."""
    model, unit, month = resolved.model, resolved.time_unit, resolved.recording.month
    if not graces(model, unit, month).any():
        return time
    calendar = CalendarMonths.of_renewals(frame, resolved.recording, unit)
    counted = calendar.count(time) if calendar else time
    renewal = read_renewals(model, frame, Problems(frame.index), unit)
    moved = on_renewals(model, resolved.recording, unit, counted, event, renewal)
    in_table = moved
    if calendar and calendar.monthly and not calendar.counted:
        in_table = replace(calendar, counted=True).elapsed(moved)
    return np.where(moved < counted, in_table, time)
