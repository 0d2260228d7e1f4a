"""What a base of subjects in fact did after its landmark, by a table that goes on past it."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
import xarray as xr

from bayes_surv.analysis.forecasting.base import Base
from bayes_surv.analysis.forecasting.metrics import Followed
from bayes_surv.analysis.forecasting.rewinding import outcomes_of
from bayes_surv.analysis.forecasting.totals import labelled
from bayes_surv.core.arrays import Bools, Floats, Ints
from bayes_surv.core.columns import column
from bayes_surv.core.numbers import read_numbers
from bayes_surv.core.problems import Problems
from bayes_surv.data.new_rows import read_members
from bayes_surv.data.resolved import ResolvedModel
from bayes_surv.model.states import pays_at_renewals
from bayes_surv.model.timeline import renewals_by

_FUZZ = 1e-9


@dataclass(frozen=True, eq=False)
class Sequel:
    """The whole of a table's follow-up.

    Attributes
    ----------
    frame : pandas.DataFrame
    owner, start, stop : ndarray
        Each row's subject, and the stretch of its time that the row covers.
    time, event : ndarray
        (endpoints, subjects), as recorded.
    """

    frame: pd.DataFrame
    owner: Ints
    start: Floats
    stop: Floats
    time: Floats
    event: Bools

    @classmethod
    def of(cls, resolved: ResolvedModel, frame: pd.DataFrame) -> Self:
        """Read the outcomes of a model's endpoints."""
        model = resolved.model
        time, event = outcomes_of(model, frame)
        stop = time[-1]
        owner, start = np.arange(len(frame)), np.zeros(len(frame))
        if model.subject is not None:
            members = read_members(resolved, frame)
            owner, start = members.owner, members.start
            time, event = (
                np.take_along_axis(time, members.records, 1),
                np.take_along_axis(event, members.records, 1),
            )
        if model.endpoints[0].composite:
            event[0] &= ~(event[1] & (time[0] == time[1]))
        return cls(frame, owner, start, stop, time, event)

    def followed(self, base: Base, who: Ints) -> Followed:
        """Return when the subjects of `base`, who are at the positions `who`, left or were lost."""
        time = base.since_landmark(self.time[-1, who])
        return Followed.of(time, self._left(base, who), base.x.counts, base.periods.ends[-1])

    def counts(self, base: Base, who: Ints, ends_a_day: bool) -> xr.DataArray:
        """Return what a forecast is of. It is missing where a subject was no longer followed.

        If the periods end with their last day, an event at that midnight is of the next.
        """
        model, ends = base.request.fitted.model, base.periods.ends
        time = base.since_landmark(self.time[:, who])
        event = self.event[:, who]
        fuzz = _FUZZ * (base.history["landmark"] + ends[-1])
        period = ends.searchsorted(time + fuzz if ends_a_day else time - fuzz)
        lost_in = ends.searchsorted(time + fuzz)
        shape = (len(base.segments), len(ends) + 1)
        cell = base.segments.codes * shape[1]

        def tally(which: Ints, rows: Bools) -> Floats:
            sums = np.bincount((cell + which)[rows], base.x.counts[rows], np.prod(shape))
            return sums.reshape(shape)[:, :-1].astype(float)

        left = self._left(base, who)
        unknown = np.cumsum(tally(lost_in[-1], ~left), axis=1) > 0
        found = np.zeros((*unknown.shape, len(time) + 1))
        found[..., -2] = tally(period[-1], event[-1])
        if model.joint:
            free = base.history["happened"] == 0
            found[..., 0] = tally(period[0], event[0] & free)
            unseen = np.cumsum(tally(lost_in[0], ~event[0] & (time[0] < time[1])), axis=1) > 0
            found[unseen, 0] = np.nan
        if base.valuation is not None:
            found[..., -1] = self._revenue(base, who)
        found[unknown] = np.nan
        return labelled(base, found[None], base.sizes).isel(draw=0)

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
            if base.calendar is None:
                return times[:, None]
            calendar = replace(base.calendar, start=base.calendar.start[subject])
            return calendar.count(times)[:, None]

        def earned_by(times: Floats, closed: bool = False) -> Floats:
            """Return the time that has been paid for, by someone who has stayed until then."""
            return np.where(paid, renewals_by(clock, times, closed) * clock.step, times)

        end = on_the_clock(self.stop[rows])
        is_last = (self.stop[rows] == self.time[-1, owner])[:, None]
        # One who is still there has paid for a renewal at the very end, and one who left has not.
        last = np.where(
            self._left(base, owner)[:, None],
            earned_by(clock.snap(end)),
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
        earned = sum(
            self._amounts(base, state, rows)[:, None] * np.diff(np.clip(edges, *stretch))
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
