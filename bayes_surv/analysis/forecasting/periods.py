"""The periods of a forecast: calendar months and the like, or numbered stretches of time."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from bayes_surv.analysis.forecasting.dated import Dated, read_days
from bayes_surv.analysis.prediction.values import length_of
from bayes_surv.components.component import count
from bayes_surv.core.arrays import Array, Floats
from bayes_surv.core.errors import ModelError, one_of
from bayes_surv.core.times import UNITS

MOST_PERIODS = 400
_A_DAY = np.timedelta64(1, "D")
_FREQUENCIES = {"day": "D", "week": "W", "month": "M", "quarter": "Q", "year": "Y"}


@dataclass(frozen=True, eq=False)
class Periods:
    """Periods that follow one another from a landmark.

    Attributes
    ----------
    labels : list
        Such as "2026-01", or the numbers from 1.
    ends : ndarray
        The time from the landmark to the end of each, in the model's unit.
    name : str
        What one is called, such as "month".
    table : Dated or None
        The table of dates, if they are the calendar's. The other attributes are only for those.
    as_of : numpy.datetime64
        The day of the landmark.
    moment : float
        The landmark in seconds since 1970.
    days : ndarray
        The days from `as_of` to the last day of each.
    timed : bool
        Whether each ends at the midnight after its last day. What comes just then is of the next.
    """

    labels: list[Any]
    ends: Floats
    name: str
    table: Any = field(default=None, repr=False)
    as_of: Any = None
    moment: float = np.nan
    days: Floats = field(default_factory=lambda: np.empty(0))
    timed: bool = False

    @classmethod
    def numbered(cls, periods: Any, period: Any, unit: str | None) -> Self:
        """Return periods of one length: a number of the model's units, or a unit's name."""
        numbers: Array = np.arange(count("periods", periods, 1, MOST_PERIODS)) + 1
        if period is None:
            monthly = unit in UNITS and UNITS[unit] < UNITS["months"]
            period = "month" if monthly else 1.0
        length = length_of(period, unit, "period")
        if isinstance(period, str) or (length == 1 and unit):
            name = str(period if isinstance(period, str) else unit).removesuffix("s")
        else:
            name = f"period of {length:.6g} {unit or ''}".rstrip()
        return cls(numbers.tolist(), numbers * length, name)

    @classmethod
    def of_calendar(cls, periods: Any, period: Any, table: Dated, day: Any = None) -> Self:
        """Return the calendar's periods that follow a day, by default the table's last."""
        if not isinstance(period, str | None):
            raise ModelError(
                'With dates, `period` is a name such as "month". For periods of a fixed length, '
                'count from each row\'s own time with landmark="follow_up".',
                options=["period"],
            )
        name = one_of("period", (period or "month").removesuffix("s"), _FREQUENCIES)
        moment = table.until if day is None else min(table.until, table.end_of(day))
        day, number = table.last_day(moment), count("periods", periods, 1, MOST_PERIODS)
        spans = pd.period_range(day + _A_DAY, periods=number, freq=_FREQUENCIES[name])
        labels = spans.start_time.strftime("%Y-%m-%d") if name == "week" else spans.astype(str)
        last_days = spans.end_time.to_numpy("M8[D]")
        ends = table.in_unit(table.end_of(last_days) - moment)
        days = (last_days - day) / _A_DAY
        return cls(labels.tolist(), ends, name, table, day, moment, days, table.timed)

    @property
    def dated(self) -> bool:
        """Whether they are the calendar's."""
        return self.table is not None

    @property
    def day(self) -> float:
        """The day of `as_of`, since 1970."""
        return float(self.as_of.astype(float))

    @property
    def last_day(self) -> np.datetime64:
        """The date on which the last period ends."""
        return self.as_of + int(self.days[-1]) * _A_DAY

    @property
    def horizon(self) -> float:
        """The time from the landmark to the end of the last."""
        return self.ends[-1]

    def days_to(self, dates: Iterable[Any], option: str) -> Floats:
        """Return the days from `as_of` to some dates that the user gave as an `option`."""
        return (read_days(dates, option) - self.as_of) / _A_DAY

    def before(self, number: int) -> np.datetime64:
        """Return the last day before so many whole periods that precede the calendar's first."""
        first = pd.Period(self.as_of + _A_DAY, _FREQUENCIES[self.name])
        return np.datetime64((first - number).start_time, "D") - _A_DAY

    def __len__(self) -> int:
        return len(self.labels)

    def within(self, length: float) -> Self:
        """Return the periods that end within a length of time."""
        kept = slice(self.ends.searchsorted(length * (1 + 1e-9), "right"))
        return replace(self, labels=self.labels[kept], ends=self.ends[kept], days=self.days[kept])

    def ended_by(self, moment: float) -> Self:
        """Return the calendar's periods that are over by a later moment."""
        return self.within(self.table.in_unit(moment - self.moment))

    def describe(self) -> str:
        """Return when the periods lie, in a sentence."""
        if not self.dated:
            return f"Each {self.name} counts from the row's own landmark."
        when = f"As of {self.as_of}, by calendar {self.name}."
        part = f"Of the first {self.name}, only the days after it count."
        return f"{when} {part}" if self.before(0) < self.as_of else when
