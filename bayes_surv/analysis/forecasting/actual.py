"""What a base of subjects in fact did after its landmark, by a table that goes on past it."""

from dataclasses import dataclass, replace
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
from bayes_surv.model.states import pays_at_renewals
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
    head, until : ndarray
        Each subject's first row, and the time at which its end was recorded.
    """

    frame: pd.DataFrame
    owner: Ints
    start: Floats
    stop: Floats
    time: Floats
    event: Bools
    head: Ints
    until: Floats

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
            time, event = (
                np.take_along_axis(time, members.records, 1),
                np.take_along_axis(event, members.records, 1),
            )
        if model.endpoints[0].composite:
            event[0] &= ~(event[1] & (time[0] == time[1]))
        stop = np.minimum(stop, time[-1, owner])
        return cls(frame, owner, start, stop, time, event, head, until)

    def of_table(self, base: Base, now: Floats, by: Any, old: bool, new: bool) -> xr.DataArray:
        """Return `counts` on the terms of a `base`, for subjects of whom it need know nothing.

        `now` is each row's time as its periods start. The `old` subjects were then active, and the
        `new` ones joined later.
        """
        frame, now = self.frame.iloc[self.head], now[self.head]
        resolved = base.request.fitted.resolved
        model, ignored = resolved.model, Problems(frame.index)
        entry = column(frame, model.entry).to_numpy(float) if model.entry else 0 * now
        x = replace(base.x, changes=None, waning=None).take(np.zeros(len(frame), np.intp))
        renewal = read_renewals(model, frame, ignored, resolved.time_unit)
        everyone = replace(
            base,
            x=replace(x, renewal=renewal, count=read_counts(model, frame, ignored)),
            history={"landmark": now, "happened": (self.time[0] <= now) & self.event[0]},
            calendar=CalendarMonths.of(frame, base.request.month),
        )
        days = UNITS.get(str(resolved.time_unit), 1)
        joined = everyone.since_landmark(entry) - (entry == 0) * trial_days(frame) / days
        if everyone.calendar and not base.periods.timed:  # A mere date takes in its whole day.
            joined -= (entry == 0) * (everyone.calendar.start % DAY) / DAY / days
        fuzz = _FUZZ * (abs(now) + 1) * (-1 if base.periods.timed else 1)
        later = joined > fuzz
        who = np.flatnonzero(np.where(later, new, old & (self.until - now > fuzz)))
        chosen = replace(
            everyone,
            x=everyone.x.take(who),
            history={name: values[who] for name, values in everyone.history.items()},
            calendar=everyone.calendar and everyone.calendar.take(who),
            segments=Segments.of(frame.iloc[who], by if len(who) else None),
        )
        return self.counts(chosen, who, np.where(later, joined, -np.inf)[who])

    def followed(self, base: Base, who: Ints) -> Followed:
        """Return when the subjects of `base`, who are at the positions `who`, left or were lost."""
        # A payment that failed before the landmark can show only after it.
        time = np.maximum(base.since_landmark(self.time[-1, who]), 0)
        return Followed.of(time, self._left(base, who), base.x.counts, base.periods.ends[-1])

    def counts(self, base: Base, who: Ints, joined: Floats | None = None) -> xr.DataArray:
        """Return what a forecast is of. Those who have a time at which they `joined` are arrivals.

        Unless the forecast allows for drop-out, a count is missing once a subject is no longer
        followed.
        """
        model, ends = base.request.fitted.model, base.periods.ends
        time = base.since_landmark(self.time[:, who])
        event = self.event[:, who]
        fuzz = _FUZZ * (abs(base.history["landmark"]) + ends[-1])
        nudge = fuzz if base.periods.timed else -fuzz
        period = ends.searchsorted(time + nudge)
        lost_in = ends.searchsorted(time + _ROUNDED * ends[-1])
        shape = (len(base.segments), len(ends) + 1)
        cell = base.segments.codes * shape[1]

        def tally(which: Ints, rows: Bools) -> Floats:
            sums = np.bincount((cell + which)[rows], base.x.counts[rows], np.prod(shape))
            return sums.reshape(shape)[:, :-1].astype(float)

        left = self._left(base, who)
        lost = tally(lost_in[-1], ~left)
        found = np.zeros((*lost.shape, len(time) + 1))
        found[..., -2] = tally(period[-1], event[-1])
        if model.joint:
            free = base.history["happened"] == 0
            found[..., 0] = tally(period[0], event[0] & free)
            unseen = np.cumsum(tally(lost_in[0], ~event[0] & (time[0] < time[1])), axis=1) > 0
            found[unseen, 0] = np.nan
        if base.valuation is not None and len(who):
            found[..., -1] = self._revenue(base, who)
        if base.lost:
            found = np.insert(found, -1, lost, axis=-1)
        else:
            found[np.cumsum(lost, axis=1) > 0] = np.nan
        if joined is None:
            return labelled(base, found[None], base.sizes).isel(draw=0)
        arrivals = tally(ends.searchsorted(joined + nudge), joined > -np.inf)[None]
        sizes = np.bincount(base.segments.codes, base.x.counts * (joined == -np.inf), shape[0])
        return labelled(base, found[None], sizes, arrivals).isel(draw=0)

    def _left(self, base: Base, who: Ints) -> Bools:
        return np.asarray(self.event[np.ix_(base.space.ending, who)].any(axis=0))

    def _revenue(self, base: Base, who: Ints) -> Floats:
        """Return what each segment earned in each period, at the values that then held."""
        assert base.valuation is not None
        resolved = base.request.fitted.resolved
        position = np.full(self.time.shape[1], -1)
        position[who] = np.arange(len(who))
        subject = position[self.owner]
        coming = (subject >= 0) & (self.stop >= base.history["landmark"][subject])
        rows, subject = np.flatnonzero(coming), subject[coming]
        owner = self.owner[rows]
        clock = resolved.timing(base.x.take(subject)).for_predictions().clocks[-1]
        paid = pays_at_renewals(resolved, clock)

        def on_the_clock(times: Floats) -> Floats:
            if base.calendar and resolved.recording.month:
                times = base.calendar.take(subject).count(times)
            return times[:, None]

        def earned_by(times: Floats, closed: bool = False) -> Floats:
            """Return the time that has been paid for, by someone who has stayed until then."""
            return np.where(paid, renewals_by(clock, times, closed) * clock.step, times)

        end = on_the_clock(self.stop[rows])
        is_last = (self.stop[rows] == self.time[-1, owner])[:, None]
        # One who is still there has paid for a renewal at the very end, and one who left has not.
        last = np.where(
            self._left(base, owner)[:, None],
            earned_by(clock.snap(end) * (end > 0)),
            earned_by(end, closed=True),
        )
        start = earned_by(on_the_clock(self.start[rows]))
        stop = np.where(is_last, last, earned_by(end))
        turn = stop
        states = base.space.living
        if len(states) > 1:
            first = earned_by(on_the_clock(self.time[0, owner]))
            turn = np.where(self.event[0, owner][:, None], np.clip(first, start, stop), stop)
        edges = base.on_the_clock(np.append(0.0, base.periods.ends))[subject]
        edges = earned_by(edges, base.periods.as_of is not None)
        each = clock.step if base.valuation.by_renewal else 1
        earned = sum(
            self._amounts(base, state, rows)[:, None] / each * np.diff(np.clip(edges, *stretch))
            for state, stretch in ((states[0], (start, turn)), (states[-1], (turn, stop)))
        )
        revenue = np.zeros((len(base.segments), len(base.periods)))
        np.add.at(revenue, base.segments.codes[subject], earned * base.x.counts[subject, None])
        return revenue

    def _amounts(self, base: Base, state: str, rows: Ints) -> Floats:
        assert base.valuation is not None
        value = base.valuation.of_state(state)
        if not isinstance(value, str):
            return np.full(len(rows), value / base.valuation.period)
        series = column(self.frame, value).iloc[rows]
        problems = Problems(series.index)
        amounts = read_numbers(series, problems)
        problems.refuse()
        return amounts / base.valuation.period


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
    if calendar and not calendar.counted:
        return np.where(moved < counted, replace(calendar, counted=True).elapsed(moved), time)
    return moved
