"""Each subject's follow-up, and where a date or a time of another table falls in it."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
import pandas as pd

from bayes_surv.core.arrays import Floats, Ints
from bayes_surv.core.columns import column
from bayes_surv.core.errors import DataError, ModelError
from bayes_surv.core.events import read_status
from bayes_surv.core.numbers import FILL_IN, read_numbers
from bayes_surv.core.problems import Problems, strictly
from bayes_surv.core.times import check_entry, holds_dates, in_unit, read_times, shown_unit
from bayes_surv.tables.date_parsing import DAY, Moments, read_dates
from bayes_surv.tables.dates import source_dates
from bayes_surv.tables.months import days_to_time, time_to_days
from bayes_surv.tables.units import is_as_made, noted_column, origin_of


class SubjectTimeline(ABC):
    """A table of subjects, followed for `entry` < t <= `end`.

    Attributes
    ----------
    time, event : pandas.Series
        The columns of the endpoint that ends follow-up.
    entry, end, status : ndarray
        `status` is 1 where the event came at the end.
    """

    #: A day among the moments that `read` returns, or else one unit of time.
    day: float

    def __init__(
        self, time: pd.Series, event: pd.Series, entry: pd.Series | None, **codes: Any
    ) -> None:
        problems = Problems(time.index)
        self.time = time
        self.event = event
        self.end = read_times(time, problems)
        self.status = read_status(event, problems, **codes)
        self.entry = np.zeros(len(time))
        if entry is not None:
            self._check_type(entry, problems)
            self.entry = read_times(entry, problems)
            check_entry(self.entry, self.end, problems, entry.name)
        problems.refuse()

    @abstractmethod
    def read(self, series: pd.Series, problems: Problems) -> Moments:
        """Read the column that says when the changes of a log or a calendar came."""

    @abstractmethod
    def times(self, moments: Moments, subject: Ints, picks: Ints | None = None) -> Floats:
        """Return from when each of the `moments` holds, on the clock of its `subject`.

        With `picks` they are a calendar's, which are the same for everyone, and only those count.
        """

    @abstractmethod
    def window(
        self, moments: Moments, subject: Ints, start: Floats, stop: Floats
    ) -> tuple[Floats, Floats]:
        """Return a calendar's instants that surely act by `start`, and only after `stop`."""

    def _check_type(self, series: pd.Series, problems: Problems) -> None:
        if shown_unit(series) != shown_unit(self.time):
            way_out = "Give both as numbers in one unit, or both as timedeltas."
            problems.add_column(series.name, f"another type than {self.time.name!r}", way_out)


class DatedTimeline(SubjectTimeline):
    """The subjects of a table that `from_dates` made."""

    day = DAY

    def __init__(self, frame: pd.DataFrame, date_order: str | None) -> None:
        origin = origin_of(frame)
        if not origin.endpoints:
            raise ModelError(
                "The table of subjects does not come from `bs.from_dates`, or lost its `attrs` in "
                "a merge. Pass `start`, `events` and `as_of` as you would to that function, or "
                "name the columns of plain times with `time` and `event`."
            )
        *firsts, last = origin.endpoints
        time = column(frame, f"{last}_time")
        if time.any() and not is_as_made(time, frame):
            raise DataError(
                f"Column {time.name!r} was changed after `bs.from_dates` made it, so dates cannot "
                "be placed on its clock. Make the table again, with the `unit` and the `as_of` "
                "that you need."
            )
        super().__init__(time, column(frame, f"{last}_event"), noted_column(frame, "entry"))
        for name in firsts:
            if (column(frame, f"{name}_time") > time).any():
                raise DataError(
                    f"The follow-up of {name!r} outlasts that of {last!r}, and the rows of a "
                    "subject end with its last endpoint. Build rows for one endpoint at a time."
                )
        self._began, *events = strictly(source_dates, frame, date_order).values()
        self._timed_events = any(event.has_times_of_day for event in events)
        self._order = date_order
        self._last_year = origin.last_year
        self._unit = origin.unit

    def read(self, series: pd.Series, problems: Problems) -> Moments:
        moments = read_dates({"": series}, problems, self._order, self._last_year)[""]
        if not problems:
            problems.add(series.name, np.isnan(moments.clock), "a missing date", FILL_IN)
        return moments

    def times(self, moments: Moments, subject: Ints, picks: Ints | None = None) -> Floats:
        began = self._began.take(subject)
        changed = moments if picks is None else moments.take(picks)

        def after(delay: float) -> Floats:
            return days_to_time(changed.later(delay).days_since(began), began.clock, self._unit)

        time = after(0)
        if delay := self._delay(moments):
            return np.where(time <= self.entry[subject], time, after(delay))
        return time

    def window(
        self, moments: Moments, subject: Ints, start: Floats, stop: Floats
    ) -> tuple[Floats, Floats]:
        widest_zone = np.nanmax(np.abs(np.r_[0, moments.offset, self._began.offset]))
        slack = widest_zone + self._delay(moments) + 1
        began = self._began.clock[subject]
        first, last = began + time_to_days(np.array([start, stop]), began, self._unit) * DAY
        return first - slack, last + slack

    def _delay(self, moments: Moments) -> float:
        """Return a day if only the events have times: such a change may have followed its event."""
        return DAY * (self._timed_events and not moments.has_times_of_day)


class PlainTimeline(SubjectTimeline):
    """Subjects with plain times. `start` holds their time 0 on the axis of a calendar."""

    day = 1.0

    def __init__(
        self,
        frame: pd.DataFrame,
        time: str,
        event: str,
        entry: str | None,
        start: str | None,
        **codes: Any,
    ) -> None:
        entries = noted_column(frame, "entry") if entry is None else column(frame, entry)
        super().__init__(column(frame, time), column(frame, event), entries, **codes)
        self._began = np.zeros(len(frame))
        if start is not None:
            self._began = strictly(self.read, column(frame, start)).clock

    def read(self, series: pd.Series, problems: Problems) -> Moments:
        none = np.full(len(series), np.nan)
        if holds_dates(series):
            problems.add_column(
                series.name,
                f"dates, while {self.time.name!r} has plain times",
                "Give times here too, or give the subjects' dates with `start`, `events` and "
                "`as_of` in place of `time` and `event`.",
            )
            return Moments(none, none)
        self._check_type(series, problems)
        # Unlike a duration it may be negative, as for a measurement before time 0.
        numbers = in_unit(series, None) if shown_unit(series) else series
        return Moments(read_numbers(numbers, problems), none)

    def times(self, moments: Moments, subject: Ints, picks: Ints | None = None) -> Floats:
        return moments.clock if picks is None else moments.clock[picks] - self._began[subject]

    def window(
        self, moments: Moments, subject: Ints, start: Floats, stop: Floats
    ) -> tuple[Floats, Floats]:
        began = self._began[subject]
        slack = 1e-9 * (np.abs(began) + stop)
        return began + start - slack, began + stop + slack
