"""Times from `from_dates`, counted in each subject's calendar months.

A renewal comes after 28 to 31 days, so in days or weeks it strays from its grid. On this clock
every month has the mean length, and each renewal lies exactly on a multiple of it.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from bayes_surv.core.arrays import Floats
from bayes_surv.core.columns import find_columns
from bayes_surv.core.problems import Problems
from bayes_surv.core.times import UNITS
from bayes_surv.tables.dates import source_dates
from bayes_surv.tables.months import MONTHS_IN, days_to_time, time_to_days
from bayes_surv.tables.units import ORIGIN


def month_length(frame: pd.DataFrame, unit: str | None) -> float | None:
    """Return the mean month in the table's unit, if `from_dates` made its times."""
    made_in = frame.attrs.get(ORIGIN, {}).get("unit")
    return UNITS["months"] / UNITS[made_in] if unit and made_in in UNITS else None


@dataclass(frozen=True, eq=False)
class CalendarMonths:
    """The calendar of some rows.

    Attributes
    ----------
    start : ndarray
        Each row's start, in seconds since 1970.
    month : float
        The mean length of a month, in the unit of the times.
    counted : bool
        Whether the table's times are in calendar months, quarters or years already.
    """

    start: Floats
    month: float
    counted: bool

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
        return cls(clock, month, origin["unit"] in MONTHS_IN)

    def count(self, time: Floats) -> Floats:
        """Return (..., n) times of the table as calendar months times their mean length."""
        return time if self.counted else self.after(time)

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
