"""Times from `from_dates` on the model's clock, where each renewal lies exactly on its grid.

A monthly renewal comes after 28 to 31 days, so in days or weeks it strays. The model then counts
each subject's calendar months, and gives each the mean length. Any renewal also strays by some
hours if only the starts, or only the ends, have times of day.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from bayes_surv.core.arrays import Bools, Floats, RowRecord
from bayes_surv.core.columns import find_columns
from bayes_surv.core.problems import Problems
from bayes_surv.core.times import UNITS
from bayes_surv.data.recording import Recording
from bayes_surv.tables.date_parsing import DAY
from bayes_surv.tables.dates import source_dates
from bayes_surv.tables.months import MONTHS_IN, days_to_time, time_to_days
from bayes_surv.tables.units import noted_column, origin_of

#: In months, a little less than any whole day.
NEARLY_A_DAY = 1 / 32
_FUZZ = 1e-6


def month_length(frame: pd.DataFrame, unit: str | None) -> float | None:
    """Return the mean month in the table's unit, if `from_dates` made its times."""
    made_in = origin_of(frame).unit
    return UNITS["months"] / UNITS[made_in] if unit and made_in in UNITS else None


@dataclass(frozen=True, eq=False)
class CalendarMonths(RowRecord):
    """The calendar of some rows.

    Attributes
    ----------
    start : ndarray
        Each row's start, in seconds since 1970.
    month, day : float
        Their mean lengths, in the unit of the times.
    counted : bool
        Whether the table's times are in calendar months, quarters or years already.
    timed : bool
        Whether the table's events have times of day. A date then ends at the next midnight.
    until : ndarray
        If so, each row's time at the end of its as-of date. Otherwise NaN.
    term : float
        The shortest time between renewals that fall on dates, or 0 if there are none.
    monthly : bool
        Whether they come on the day of the month of each start.
    """

    start: Floats
    month: float
    day: float
    counted: bool
    timed: bool
    until: Floats
    term: float
    monthly: bool = True

    @classmethod
    def of(cls, frame: pd.DataFrame, month: float | None) -> Self | None:
        """Return a table's calendar of monthly renewals, if it holds the start of every row."""
        origin = origin_of(frame)
        if not (month and origin.start and find_columns(frame, origin.start)):
            return None
        clock = source_dates(frame, Problems(frame.index))[origin.start].clock
        if not np.isfinite(clock).all():
            return None
        until = np.full(len(frame), np.nan)
        if origin.timed and (follow_up := noted_column(frame, "follow_up")) is not None:
            until = follow_up.where(follow_up > 0).to_numpy(float)
        day, counted = month / UNITS["months"], origin.unit in MONTHS_IN
        return cls(clock, month, day, counted, origin.timed, until, term=month)

    @classmethod
    def as_recorded(
        cls, frame: pd.DataFrame, recording: Recording, unit: str | None
    ) -> Self | None:
        """Return a table's calendar with the renewals of a `recording`, which may have none."""
        calendar = cls.of(frame, recording.month or month_length(frame, unit))
        if calendar is None or recording.month:
            return calendar
        term, as_made = recording.term, unit == origin_of(frame).unit
        on_dates = as_made and not calendar.counted and term >= calendar.day
        return replace(calendar, term=term * on_dates, monthly=False)

    @classmethod
    def of_renewals(
        cls, frame: pd.DataFrame, recording: Recording, unit: str | None
    ) -> Self | None:
        """Return a table's calendar only if there are renewals, as dates are slow to read."""
        return cls.as_recorded(frame, recording, unit) if recording.term else None

    @property
    def hour(self) -> Floats:
        """How long after midnight each row started."""
        return self.start % DAY / DAY * self.day

    def count(self, time: Floats) -> Floats:
        """Return (..., n) times of the table on the model's clock."""
        return self.around_renewals(time if self.counted else self.after(time), time == self.until)

    def around_renewals(self, time: Floats, ends_a_day: Bools | bool) -> Floats:
        """Return counted times, each on the same side of a renewal as its date is.

        Where the event or the start has only a date, a time on a renewal's date moves onto it. One
        that `ends_a_day` at the very moment of a renewal moves back.
        """
        if self.monthly:
            # This grid has some slack, and would take the midnight before a renewal for it.
            months = time / self.month
            renewal = np.ceil(months - _FUZZ)
            close = (months > renewal - NEARLY_A_DAY) & ((months < renewal - _FUZZ) | ends_a_day)
            return np.where(close, (renewal - NEARLY_A_DAY * self.timed) * self.month, time)
        if not self.term:
            return time
        date = self.dates_after(time) * self.day
        renews = np.isclose(date, np.round(date / self.term) * self.term)
        if self.timed:
            renews &= (self.hour == 0) & (date > 0)
        return np.where(ends_a_day, time - self.day / DAY, np.where(renews, date, time))

    def dates_after(self, time: Floats) -> Floats:
        """Return by how many days the date of each time of the table follows that of its start."""
        days = (self.elapsed(time) + self.hour) / self.day
        return np.floor(days - _FUZZ if self.timed else days + _FUZZ)

    def elapsed(self, time: Floats) -> Floats:
        """Return (..., n) times of the table in a unit of fixed length: the mean one."""
        if not self.counted:
            return time
        return time_to_days(time / self.month, self.start, "months") * self.day

    def after(self, elapsed: Floats) -> Floats:
        """Return (..., n) times in the mean unit on a clock that may count calendar months."""
        if not (self.counted or self.monthly):
            return elapsed
        months = days_to_time(np.round(elapsed / self.day, 6), self.start, "months")
        return np.where(np.isfinite(elapsed), months * self.month, elapsed)
