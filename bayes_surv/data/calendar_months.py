"""Times from `from_dates`, counted in each subject's own calendar months.

A renewal comes after 28 to 31 days, so in days or mean months it strays from its grid. On this
clock every month has the mean length, and each renewal lies exactly on a multiple of it.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayes_surv.core.arrays import Floats
from bayes_surv.core.columns import column, find_columns
from bayes_surv.core.problems import Problems
from bayes_surv.core.times import UNITS
from bayes_surv.tables.calendar import DAY, read_dates
from bayes_surv.tables.units import ORIGIN


def month_length(frame: pd.DataFrame, unit: str | None) -> float | None:
    """Return the mean month in the table's unit, if `from_dates` made its times."""
    made_in = frame.attrs.get(ORIGIN, {}).get("unit")
    return UNITS["months"] / UNITS[made_in] if unit and made_in in UNITS else None


@dataclass(frozen=True, eq=False)
class CalendarMonths:
    """Each row's `start` date, and the mean length of a `month` in the unit of the times."""

    start: NDArray[np.datetime64]
    month: float

    @classmethod
    def of(cls, frame: pd.DataFrame, month: float | None) -> Self | None:
        """Return the calendar of a table, if it still holds the start date of every row."""
        origin = frame.attrs.get(ORIGIN, {})
        names = origin.get("sources", ())
        if month is None or not names or not find_columns(frame, names[0]):
            return None
        dates = {name: column(frame, name) for name in names if find_columns(frame, name)}
        clock = read_dates(dates, Problems(frame.index), origin.get("date_order"))[names[0]].clock
        if not np.isfinite(clock).all():
            return None
        return cls((clock // DAY).astype(np.int64).astype("M8[D]"), month)

    def count(self, time: Floats) -> Floats:
        """Return (..., n) times since the start as calendar months times their mean length."""
        known = np.isfinite(time)
        days = np.round(np.where(known, time, 0) * UNITS["months"] / self.month, 6)
        months = np.maximum(np.round(days / UNITS["months"]), 0).astype(np.int64)
        months -= self._days_to(months) > days
        began, ends = self._days_to(months), self._days_to(months + 1)
        return np.where(known, (months + (days - began) / (ends - began)) * self.month, time)

    def _days_to(self, months: NDArray[np.int64]) -> Floats:
        """Return the days from the start to its day of a later month, or to that month's end."""
        first = self.start.astype("M8[M]")
        same_day = (first + months.astype("m8[M]")).astype("M8[D]") + (
            self.start - first.astype("M8[D]")
        )
        last_day = (first + (months + 1).astype("m8[M]")).astype("M8[D]") - np.timedelta64(1, "D")
        return (np.minimum(same_day, last_day) - self.start).astype(float)
