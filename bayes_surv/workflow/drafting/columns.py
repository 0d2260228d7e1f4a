"""What each column of a table holds, as far as a draft needs to know."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from bayes_surv.core.arrays import Floats, Ints
from bayes_surv.core.columns import name_words
from bayes_surv.core.events import read_status
from bayes_surv.core.labels import read_labels
from bayes_surv.core.numbers import read_numbers
from bayes_surv.core.problems import Problems
from bayes_surv.core.times import DATE_ORDERS, in_unit
from bayes_surv.tables.date_parsing import NEVER, read_dates
from bayes_surv.workflow.drafting import names

_MAX_STATUS_CODES = 6
_DATES_TRIED = 200
_HAS_DAY_AND_YEAR = re.compile(r"\d\D+\d|\d{5}")


@dataclass(eq=False)
class ColumnProfile:
    """One column, read by the same rules as a model would read it."""

    name: str
    position: int
    series: pd.Series

    def says(self, *patterns: re.Pattern[str]) -> bool:
        """Tell whether the column's name holds any of some patterns in `names`."""
        return any(pattern.search(name_words(self.name)) for pattern in patterns)

    @cached_property
    def topic(self) -> str:
        """What it is a time or an event of, by its name."""
        return names.topic(self.name)

    @cached_property
    def numbers(self) -> Floats | None:
        """The cells as numbers, with NaN for any other cell. None unless most are numbers."""
        if self.series.dtype.kind == "M":
            return None
        series = in_unit(self.series, "days") if self.series.dtype.kind == "m" else self.series
        problems = self._problems()
        values = read_numbers(series, problems, required=False)
        unread = sum(len(problem.rows) for problem in problems)
        return values if np.isfinite(values).sum() > unread else None

    @cached_property
    def codes(self) -> Ints:
        """Each row's position among the distinct values, and -1 where it has none."""
        if self.numbers is not None:
            return pd.factorize(self.numbers)[0]
        return read_labels(self.series, self._problems(), required=False).codes.astype(np.intp)

    @cached_property
    def levels(self) -> int:
        """The number of distinct values."""
        return int(self.codes.max(initial=-1)) + 1

    @property
    def gaps(self) -> int:
        """The number of rows without a usable value."""
        return int(np.sum(self.codes < 0))

    @property
    def repeats(self) -> bool:
        """Whether any value occurs in several rows."""
        return self.levels + self.gaps < len(self.series)

    @cached_property
    def is_date(self) -> bool:
        """Whether it holds dates. Numbers count as dates only under a name that suggests one."""
        if self.series.dtype.kind == "M":
            return True
        dated = self.says(names.DATE, names.START, names.HAPPENED) and not self.says(names.DURATION)
        if self.numbers is not None and not dated:
            return False
        sample = self.series.dropna().astype(str).drop_duplicates().head(_DATES_TRIED)
        if not any(map(_HAS_DAY_AND_YEAR.search, sample)):  # Reading dates is slow.
            return False
        return 2 * np.isfinite(_clock(sample)).sum() > len(sample)

    @cached_property
    def dates(self) -> Floats:
        """The dates as seconds, with NaN where there is none."""
        clock = _clock(self.series)
        return np.where(clock < NEVER, clock, np.nan)

    @property
    def may_be_time(self) -> bool:
        """Whether its cells could be durations."""
        values = self.numbers
        if values is None or self.is_date or self.is_yes_or_no:
            return False
        return bool(10 * (values < 0).sum() < len(values))

    @property
    def may_be_status(self) -> bool:
        """Whether it has few enough values to say how follow-up ended."""
        return 0 < self.levels <= _MAX_STATUS_CODES and not self.is_date

    @cached_property
    def is_yes_or_no(self) -> bool:
        """Whether it holds only 1 and 0, or words for them."""
        return self.may_be_status and self._reads_as_events(self.series.rename("event"))

    @property
    def says_it_happened(self) -> bool:
        """Whether name and cells leave no doubt about the event's code, as a yes under "died"."""
        named_so = self.says(names.HAPPENED) and not self.says(names.STATUS, names.NEGATED)
        return named_so and self.is_yes_or_no and self._reads_as_events(self.series)

    @property
    def is_named_like_a_cell(self) -> bool:
        """Whether its name is a number or a date, as when a file has no row of names."""
        name = ColumnProfile("", self.position, pd.Series([self.name]))
        return name.numbers is not None or name.is_date

    def _reads_as_events(self, series: pd.Series) -> bool:
        problems = self._problems()
        read_status(series, problems)
        return all(problem.droppable for problem in problems)

    def _problems(self) -> Problems:
        return Problems(self.series.index)


def describe(table: pd.DataFrame) -> list[ColumnProfile]:
    """Return the table's columns in their order."""
    return [ColumnProfile(str(name), k, table.iloc[:, k]) for k, name in enumerate(table.columns)]


def named(columns: Iterable[ColumnProfile], *patterns: re.Pattern[str]) -> list[ColumnProfile]:
    """Return the columns whose names hold any of some patterns."""
    return [column for column in columns if column.says(*patterns)]


def has_unclear_order(columns: list[ColumnProfile]) -> bool:
    """Tell whether some columns of dates leave the order of day and month open."""
    problems = Problems(columns[0].series.index)
    read_dates({column.name: column.series for column in columns}, problems)
    return "date_order" in problems.options


def _clock(series: pd.Series) -> Floats:
    """Read dates in the order of day, month and year under which the most cells are dates."""
    readings = (
        read_dates({"date": series}, Problems(series.index), order)["date"].clock
        for order in DATE_ORDERS
    )
    return max(readings, key=lambda clock: np.isfinite(clock).sum())
