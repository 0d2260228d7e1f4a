"""The periods of a forecast: calendar months and the like, or numbered stretches of time."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from bayes_surv.analysis.forecasting.dated import Dated
from bayes_surv.analysis.prediction.values import length_of
from bayes_surv.components.component import count
from bayes_surv.core.arrays import Floats
from bayes_surv.core.errors import ModelError, one_of
from bayes_surv.core.times import UNITS
from bayes_surv.tables.date_parsing import DAY

MOST_PERIODS = 400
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
    as_of : numpy.datetime64 or None
        The day of the landmark, if they are the calendar's.
    partial : bool
        Whether the first began before the landmark.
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
    as_of: np.datetime64 | None = None
    partial: bool = False
    moment: float = np.nan
    days: Floats = field(default_factory=lambda: np.empty(0))
    timed: bool = False

    @classmethod
    def numbered(cls, periods: Any, period: Any, unit: str | None) -> Self:
        """Return periods of one length: a number of the model's units, or a unit's name."""
        numbers = np.arange(1, count("periods", periods, 1, MOST_PERIODS) + 1)
        if period is None:
            monthly = unit in UNITS and UNITS[unit] < UNITS["months"]
            period = "month" if monthly else 1.0
        length = length_of(period, unit, "period")
        if isinstance(period, str) or (length == 1 and unit):
            name = str(period if isinstance(period, str) else unit).removesuffix("s")
        else:
            name = f"period of {length:.6g} {unit or ''}".rstrip()
        return cls(numbers.tolist(), np.asarray(numbers * length, float), name)

    @classmethod
    def of_calendar(cls, periods: Any, period: Any, dated: Dated, moment: float) -> Self:
        """Return the calendar's periods that follow a `moment`, in seconds since 1970."""
        if not isinstance(period, str | None):
            raise ModelError(
                'With dates, `period` is a name such as "month". For periods of a fixed length, '
                'count from each row\'s own time with landmark="follow_up".',
                options=["period"],
            )
        name = one_of("period", (period or "month").removesuffix("s"), _FREQUENCIES)
        day = dated.last_day(moment)
        following = pd.Timestamp(day) + pd.Timedelta(days=1)
        number = count("periods", periods, 1, MOST_PERIODS)
        spans = pd.period_range(following, periods=number, freq=_FREQUENCIES[name])
        last_days = spans.end_time.to_numpy().astype("M8[D]")
        labels = spans.start_time.strftime("%Y-%m-%d") if name == "week" else spans.astype(str)
        ends = (dated.end_of(last_days) - moment) / DAY / UNITS[dated.unit]
        partial, days = spans[0].start_time < following, (last_days - day).astype(float)
        return cls(labels.tolist(), ends, name, day, partial, moment, days, dated.timed)

    def before(self, number: int) -> np.datetime64:
        """Return the last day before so many whole periods that precede the calendar's first."""
        following = pd.Timestamp(self.as_of) + pd.Timedelta(days=1)
        start = (following.to_period(_FREQUENCIES[self.name]) - number).start_time
        return np.datetime64(start - pd.Timedelta(days=1), "D")

    @property
    def day(self) -> float:
        """The day of `as_of`, since 1970."""
        return float(np.asarray(self.as_of).astype(float))

    def __len__(self) -> int:
        return len(self.labels)

    def first(self, number: int) -> Self:
        """Return the first few periods."""
        labels, ends, days = self.labels[:number], self.ends[:number], self.days[:number]
        return replace(self, labels=labels, ends=ends, days=days)

    def describe(self) -> str:
        """Return when the periods lie, in a sentence."""
        if self.as_of is None:
            return f"Each {self.name} counts from the row's own landmark."
        part = f" Of the first {self.name}, only the days after it count." if self.partial else ""
        return f"As of {self.as_of}, by calendar {self.name}.{part}"
