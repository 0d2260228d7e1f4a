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
from bayes_surv.core.problems import Problems
from bayes_surv.core.times import UNITS
from bayes_surv.data.calendar_months import CalendarMonths
from bayes_surv.data.counts import read_counts
from bayes_surv.data.new_rows import read_members
from bayes_surv.data.renewals import graces, on_renewals, read_renewals
from bayes_surv.data.resolved import ResolvedModel
from bayes_surv.model.states import StateSpace, pays_at_renewals
from bayes_surv.model.timeline import renewals_by
from bayes_surv.tables.date_parsing import DAY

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
        model, unit = base.fitted.model, base.fitted.resolved.time_unit
        calendar = CalendarMonths.of(frame, base.request.month)
        entry = column(frame, model.entry).to_numpy(float) if model.entry else 0 * now
        early = trial_days(frame)
        if calendar and not base.periods.timed:  # A mere date takes in its whole day.
            early = early + calendar.start % DAY / DAY
        joined = _between(calendar, now, entry) - (entry == 0) * early / UNITS.get(str(unit), 1)
        fuzz = _FUZZ * (abs(now) + 1) * (-1 if base.periods.timed else 1)
        later = joined > fuzz
        who = np.flatnonzero(np.where(later, new, old & (self.until - now > fuzz)))
        frame, ignored = frame.iloc[who], Problems(frame.index[who])
        anyone = replace(base.x, changes=None, waning=None).take(0 * who)
        renewal, count = (
            read_renewals(model, frame, ignored, unit),
            read_counts(model, frame, ignored),
        )
        chosen = replace(
            base,
            x=replace(anyone, renewal=renewal, count=count),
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
        time = _between(base.calendar, base.history["landmark"], self.time[-1, who])
        # A payment that failed before the landmark can show only after it.
        return Followed.of(time.clip(0), self.left[who], base.x.counts, base.periods.ends[-1])

    def counts(self, base: Base, who: Ints, joined: Floats | None = None) -> xr.DataArray:
        """Return what a forecast is of. Those who have a time at which they `joined` are arrivals.

        Unless the forecast allows for drop-out, a count is missing once a subject is no longer
        followed.
        """
        ends, landmark, event = base.periods.ends, base.history["landmark"], self.event[:, who]
        time = _between(base.calendar, landmark, self.time[:, who])
        fuzz = _FUZZ * (abs(landmark) + ends[-1])
        nudge, rounded = fuzz if base.periods.timed else -fuzz, time + _ROUNDED * ends[-1]
        shape = (len(base.segments), len(ends) + 1)

        def tally(times: Floats, rows: Bools) -> Floats:
            """Count the marked rows by segment, and by the period that holds their time."""
            cell = base.segments.codes * shape[1] + ends.searchsorted(times)
            sums = np.bincount(cell, base.x.counts * rows, np.prod(shape))
            return sums.reshape(shape)[:, :-1].astype(float)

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
            sizes = np.bincount(base.segments.codes, base.x.counts * np.isinf(joined), shape[0])
        return labelled(base, counts[None], sizes, arrivals).isel(draw=0)

    def _revenue(self, base: Base, who: Ints) -> Floats:
        """Return what each segment earned in each period, at the values that then held."""
        resolved, valuation = base.fitted.resolved, base.valuation
        assert valuation
        subject = pd.Index(who).get_indexer(self.owner)
        rows = (subject >= 0) & (self.stop >= base.history["landmark"][subject])
        subject, owner = subject[rows], self.owner[rows]
        clock = resolved.timing(base.x.take(subject)).for_predictions().clocks[-1]
        paid = pays_at_renewals(resolved, clock)

        def earned_by(times: Floats, closed: bool = False) -> Floats:
            """Return the time that has been paid for, by someone who has stayed until then."""
            return np.where(paid, renewals_by(clock, times, closed) * clock.step, times)

        times = np.stack([self.start[rows], self.stop[rows], self.time[0, owner]])
        if base.calendar and resolved.recording.month:
            times = base.calendar.take(subject).count(times)
        start, end, first = times[..., None]
        marks = [self.stop[rows] == self.time[-1, owner], self.left[owner], self.event[0, owner]]
        is_last, left, had_first = np.stack(marks)[..., None]
        # One who is still there has paid for a renewal at the very end, and one who left has not.
        last = np.where(left, earned_by(clock.snap(end) * (end > 0)), earned_by(end, closed=True))
        start, stop = earned_by(start), np.where(is_last, last, earned_by(end))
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
        problems = Problems(self.frame.index[rows])
        amounts = read_numbers(column(self.frame, value)[rows], problems)
        problems.refuse()
        return amounts[:, None]


def _between(calendar: CalendarMonths | None, earlier: Floats, later: Floats) -> Floats:
    """Return the time between two times of a table, as the periods count it."""
    return calendar.elapsed(later) - calendar.elapsed(earlier) if calendar else later - earlier


def _on_renewals(
    resolved: ResolvedModel, frame: pd.DataFrame, time: Floats, event: Bools
) -> Floats:
    """Return the (endpoints, rows) times of a table, with each late failure on its renewal."""
    model, unit, month = resolved.model, resolved.time_unit, resolved.recording.month
    if not graces(model, unit, month).any():
        return time
    calendar = CalendarMonths.of(frame, month)
    counted = calendar.count(time) if calendar else time
    renewal = read_renewals(model, frame, Problems(frame.index), unit)
    moved = on_renewals(model, resolved.recording, unit, counted, event, renewal)
    in_table = moved
    if calendar and not calendar.counted:
        in_table = replace(calendar, counted=True).elapsed(moved)
    return np.where(moved < counted, in_table, time)
