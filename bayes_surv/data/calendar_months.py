"""Times from `from_dates`, counted in each subject's calendar months.

A renewal comes after 28 to 31 days, so in days or weeks it strays from its grid. On this clock
every month has the mean length, and each renewal lies exactly on a multiple of it.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from bayes_surv.core.arrays import Bools, Floats, RowRecord
from bayes_surv.core.columns import find_columns
from bayes_surv.core.problems import Problems
from bayes_surv.core.times import UNITS
from bayes_surv.tables.dates import source_dates
from bayes_surv.tables.months import MONTHS_IN, days_to_time, time_to_days
from bayes_surv.tables.units import ORIGIN, noted_column

#: In months, a little less than any whole day.
NEARLY_A_DAY = 1 / 32


def month_length(frame: pd.DataFrame, unit: str | None) -> float | None:
    """Return the mean month in the table's unit, if `from_dates` made its times."""
    made_in = frame.attrs.get(ORIGIN, {}).get("unit")
    return UNITS["months"] / UNITS[made_in] if unit and made_in in UNITS else None


@dataclass(frozen=True, eq=False)
class CalendarMonths(RowRecord):
    """The calendar of some rows.

    Attributes
    ----------
    start : ndarray
        Each row's start, in seconds since 1970.
    month : float
        The mean length of a month, in the unit of the times.
    counted : bool
        Whether the table's times are in calendar months, quarters or years already.
    timed : bool
        Whether the table's events have times of day. A date then ends at the next midnight.
    until : ndarray
        If so, each row's time at the end of its as-of date. Otherwise NaN.
    """

    start: Floats
    month: float
    counted: bool
    timed: bool
    until: Floats

    @classmethod
    def of(cls, frame: pd.DataFrame, month: float | None) -> Self | None:
        """Return the calendar of a table, if it still holds the start date of every row."""
        origin = frame.attrs.get(ORIGIN, {})
        names = origin.get("sources", ())
        if month is None or not names or not find_columns(frame, names[0]):
            return None
        clock = source_dates(frame, Problems(frame.index))[names[0]].clock
        if not np.isfinite(clock).all():
            return None
        timed, until = "timed" in origin, np.full(len(frame), np.nan)
        if timed and (follow_up := noted_column(frame, "follow_up")) is not None:
            until = follow_up.where(follow_up > 0).to_numpy(float)
        return cls(clock, month, origin["unit"] in MONTHS_IN, timed, until)

    def count(self, time: Floats) -> Floats:
        """Return (..., n) times of the table as calendar months times their mean length."""
        return self.around_renewals(time if self.counted else self.after(time), time == self.until)

    def around_renewals(self, time: Floats, ends_a_day: Bools | bool) -> Floats:
        """Return counted times, of which none lies only a few hours before a renewal.

        A grid has some slack, and would take the midnight before a renewal for that renewal. So
        such a time moves a day back, as does one that `ends_a_day` at the very moment of a renewal.
        Where events have only dates, it is a date of that renewal, and moves onto it.
        """
        months = time / self.month
        renewal = np.ceil(months - 1e-6)
        close = (months > renewal - NEARLY_A_DAY) & ((months < renewal - 1e-6) | ends_a_day)
        return np.where(close, (renewal - NEARLY_A_DAY * self.timed) * self.month, time)

    def elapsed(self, time: Floats) -> Floats:
        """Return (..., n) times of the table in a unit of fixed length: the mean one."""
        if not self.counted:
            return time
        return time_to_days(time / self.month, self.start, "months") * self.month / UNITS["months"]

    def after(self, elapsed: Floats) -> Floats:
        """Return (..., n) times in the mean unit as calendar months times their mean length."""
        days = np.round(elapsed * UNITS["months"] / self.month, 6)
        months = days_to_time(days, self.start, "months")
        return np.where(np.isfinite(elapsed), months * self.month, elapsed)
