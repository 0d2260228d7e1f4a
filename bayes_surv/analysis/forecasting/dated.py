"""The dates behind the times of a table that `from_dates` made."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from bayes_surv.core.arrays import Array, Floats
from bayes_surv.core.columns import column, find_columns
from bayes_surv.core.errors import DataError
from bayes_surv.core.problems import Problems, strictly
from bayes_surv.core.times import UNITS
from bayes_surv.tables.date_parsing import DAY, NEVER, Moments, read_dates
from bayes_surv.tables.dates import source_dates
from bayes_surv.tables.months import days_to_time, time_to_days
from bayes_surv.tables.units import is_as_made, noted_column, origin_of


@dataclass(frozen=True, eq=False)
class Dated:
    """A table that `from_dates` made. Moments are in seconds since 1970.

    Attributes
    ----------
    frame : pandas.DataFrame
    dates : dict
        Its columns of dates by name, that of the starts first.
    start, follow_up : ndarray
        The moment of each row's time 0, and its time from there to the table's own as-of date.
    unit : str
    timed : bool
        Whether the events have times of day. A date then lasts up to the next midnight.
    """

    frame: pd.DataFrame
    dates: dict[str, Moments]
    start: Floats
    follow_up: Floats
    unit: str
    timed: bool

    @classmethod
    def of(cls, frame: pd.DataFrame) -> Self | None:
        """Return the dates of a table, or None if it does not come from `from_dates`."""
        origin, follow_up = origin_of(frame), noted_column(frame, "follow_up")
        if (
            not origin.start
            or follow_up is None
            or not find_columns(frame, origin.start)
            or (follow_up.any() and not is_as_made(follow_up, frame))
        ):
            return None
        dates = strictly(source_dates, frame)
        start = dates[origin.start].clock
        return cls(frame, dates, start, follow_up.to_numpy(float), origin.unit, origin.timed)

    @cached_property
    def until(self) -> float:
        """The moment of the table's own as-of date, or of the latest of them."""
        each = self.start + time_to_days(self.follow_up, self.start, self.unit) * DAY
        followed = self.follow_up > 0
        return float(np.round(np.max(each[followed] if followed.any() else each), 2))

    def in_unit(self, seconds: Array) -> Array:
        """Return some seconds in the table's unit, at its mean length."""
        return seconds / DAY / UNITS[self.unit]

    def end_of(self, day: Array) -> Array:
        """Return the moment up to which events count, as of a day."""
        return (day.astype(float) + self.timed) * DAY

    def last_day(self, moment: float) -> np.datetime64:
        """Return the day that `end_of` turns into `moment`, or that holds it."""
        return np.datetime64(int((moment - self.timed) // DAY), "D")

    def time_at(self, moment: float) -> Floats:
        """Return each row's time at a moment, which is negative before its start."""
        return days_to_time((moment - self.start) / DAY, self.start, self.unit)


def scheduled_ends(frame: pd.DataFrame) -> tuple[Floats, Floats] | None:
    """Return each row's time of notice and that of an end to come, if the table has `notice`."""
    origin = origin_of(frame)
    if not (origin.notice and find_columns(frame, origin.terminal("due"))):
        return None
    notice, due = (
        column(frame, origin.terminal(name)).to_numpy(float) for name in ("notice", "due")
    )
    return notice, due


def trial_days(frame: pd.DataFrame) -> Floats:
    """Return the days by which each row joined before its time 0."""
    free = origin_of(frame).joined
    return column(frame, "trial_days").to_numpy(float) if free else np.zeros(len(frame))


def read_days(values: Iterable[Any], option: str) -> Array:
    """Return the days of some dates that the user typed. Any may tell the day from the month."""
    cells = pd.Series(list(values), dtype=object)
    problems = Problems(cells.index)
    moments = read_dates({option: cells}, problems)[option]
    faulty = ~(moments.clock < NEVER) | bool(moments.note)
    for problem in problems:
        faulty[problem.rows] = True
    for value in cells[faulty]:
        raise DataError(
            f"`{option}` has {value!r:.60}, which is no unambiguous date such as 2021-04-25.",
            options=[option],
        )
    return (moments.clock // DAY).astype("M8[D]")


def read_day(value: Any, option: str) -> np.datetime64:
    """Return a date that the user typed."""
    return read_days([value], option)[0]
