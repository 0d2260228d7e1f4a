"""The dates behind the times of a table that `from_dates` made."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from bayes_surv.core.arrays import Array, Floats
from bayes_surv.core.columns import column, find_columns
from bayes_surv.core.errors import DataError
from bayes_surv.core.problems import Problems
from bayes_surv.tables.date_parsing import DAY, NEVER, Moments, read_dates
from bayes_surv.tables.dates import source_dates
from bayes_surv.tables.months import days_to_time, time_to_days
from bayes_surv.tables.units import ORIGIN, is_as_made, noted_column


@dataclass(frozen=True, eq=False)
class Dated:
    """A table, and its columns of `dates` by name, that of the starts first."""

    frame: pd.DataFrame
    dates: dict[str, Moments]

    @classmethod
    def of(cls, frame: pd.DataFrame) -> Self | None:
        """Return the dates of a table, or None if it does not come from `from_dates`."""
        origin = frame.attrs.get(ORIGIN, {})
        if "endpoints" not in origin:
            return None
        follow_up = noted_column(frame, "follow_up")
        if follow_up is None or not find_columns(frame, origin["sources"][0]):
            return None
        if follow_up.any() and not is_as_made(follow_up, frame):
            return None
        problems = Problems(frame.index)
        dates = source_dates(frame, problems)
        problems.refuse()
        return cls(frame, dates)

    @property
    def began(self) -> Moments:
        """Each row's start."""
        return next(iter(self.dates.values()))

    @property
    def unit(self) -> str:
        """The unit of the table's times."""
        return str(self.frame.attrs[ORIGIN]["unit"])

    @cached_property
    def follow_up(self) -> Floats:
        """Each row's time from its start to the table's own as-of date."""
        return column(self.frame, self.frame.attrs["follow_up"]).to_numpy(float)

    @cached_property
    def until(self) -> float:
        """The table's own as-of date, or the latest of them, in seconds since 1970."""
        each = self.began.clock + time_to_days(self.follow_up, self.began.clock, self.unit) * DAY
        followed = self.follow_up > 0
        return float(np.round(each[followed].max() if followed.any() else each.max(), 2))

    @property
    def timed(self) -> bool:
        """Whether the events have times of day. A date then lasts up to the next midnight."""
        return "timed" in self.frame.attrs[ORIGIN]

    def end_of(self, day: Array) -> Array:
        """Return the moment up to which events count, as of a day."""
        return (day.astype(float) + self.timed) * DAY

    def last_day(self, moment: float) -> np.datetime64:
        """Return the day that `end_of` turns into `moment`, or that holds it."""
        return np.datetime64(int((moment - self.timed) // DAY), "D")

    def time_at(self, moment: float) -> Floats:
        """Return each row's time at a moment, which is negative before its start."""
        start = self.began.clock
        return days_to_time((moment - start) / DAY, start, self.unit)


def scheduled_ends(frame: pd.DataFrame) -> tuple[Floats, Floats] | None:
    """Return each row's time of notice and that of an end to come, if the table has `notice`."""
    origin = frame.attrs.get(ORIGIN, {})
    name = origin["endpoints"][-1] if "notice" in origin else None
    if name is None or not find_columns(frame, f"{name}_due"):
        return None
    notice, due = (column(frame, f"{name}_{what}").to_numpy(float) for what in ("notice", "due"))
    return notice, due


def trial_days(frame: pd.DataFrame) -> Floats:
    """Return the days by which each row joined before its time 0."""
    free = "joined" in frame.attrs.get(ORIGIN, {})
    return column(frame, "trial_days").to_numpy(float) if free else np.zeros(len(frame))


def read_day(value: Any, option: str) -> np.datetime64:
    """Return a date that the user typed."""
    cell = pd.Series([value], dtype=object, name=option)
    problems = Problems(cell.index)
    moments = read_dates({option: cell}, problems)[option]
    if len(problems) or moments.note or not 0 <= abs(moments.clock[0]) < NEVER:
        raise DataError(
            f"`{option}` has {value!r:.60}, which is no unambiguous date such as 2021-04-25.",
            options=[option],
        )
    return np.datetime64(int(moments.clock[0] // DAY), "D")
