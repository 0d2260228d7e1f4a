"""Reading dates in their many spellings, without guessing the order of day and month."""

import datetime as dt
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayes_surv.core.arrays import Floats, Ints, RowRecord
from bayes_surv.core.columns import fold
from bayes_surv.core.errors import one_of
from bayes_surv.core.numbers import MISSING, distinct
from bayes_surv.core.problems import Problems
from bayes_surv.core.times import DATE_ORDERS
from bayes_surv.tables.date_formats import DATE_SYSTEM, WORKBOOK_1904

DAY = 86_400.0
_EPOCH = dt.date(1970, 1, 1)
#: A date from here on stands for "never", in seconds since 1970.
NEVER = (dt.date(9999, 1, 1) - _EPOCH).days * DAY

# "Unknown" in place of an event's date does not say that there was no event.
_BLANK = (MISSING - {"missing", "unknown", "?"}) | {"0000-00-00"}
_MONTH_NAMES = (
    "january february march april may june july august september october november december",
    "januar februar märz april mai juni juli august september oktober november dezember",
    "janvier février mars avril mai juin juillet août septembre octobre novembre décembre",
    "enero febrero marzo abril mayo junio julio agosto septiembre octubre noviembre diciembre",
)
_COMPACT = re.compile(r"^(1[89]\d\d|2[01]\d\d)(\d\d)(\d\d)(\.0)?$")
_WEEKDAY = re.compile(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? ")
_FILLER = re.compile(r"(?<=\d)(st|nd|rd|th)\b|\b(of|de)\b|[년월일年月日]")
_CLOCK = (
    r"(?i)[T :,]+(?P<before>오전|오후|午前|午後)? ?(?P<hour>[01]?\d|2[0-3]):(?P<minute>[0-5]\d)"
    r"(?::(?P<second>[0-5]\d(?:\.\d+)?))? ?(?P<after>[ap]m)? ?"
    r"(?P<zone>(?:Z|UTC|GMT)?(?:(?P<hours>[+-]\d\d):?(?P<minutes>\d\d)?)?)$"
)


class _DateCounts(NamedTuple):
    """A way to count dates, and the counts for about 1910 or 1973, 1990, 2100 and 1970."""

    name: str
    lowest: float
    recent: float
    highest: float
    epoch: float
    seconds: float


_DAYS_1900 = _DateCounts("a spreadsheet's day counts", 3_654, 32_874, 73_051, 25_569, DAY)
_DAYS_1904 = _DateCounts("this workbook's day counts from 1904", 2_192, 31_412, 71_589, 24_107, DAY)
_SECONDS = _DateCounts("seconds since 1970", 1e8, 6e8, 4.1e9, 0, 1)
_MILLISECONDS = _DateCounts("milliseconds since 1970", 1e11, 6e11, 4.1e12, 0, 1e-3)
# In a file of SAS or Stata, such counts are as likely the package's own, which start in 1960.
_COUNTS = {
    None: (_DAYS_1900, _SECONDS, _MILLISECONDS),
    WORKBOOK_1904: (_DAYS_1904, _SECONDS, _MILLISECONDS),
    "SAS": (_DAYS_1900, _MILLISECONDS),
    "Stata": (_DAYS_1900, _SECONDS),
}


@dataclass(frozen=True, eq=False)
class Moments(RowRecord):
    """Dates, as seconds since 1970 on the clock that recorded them, NaN where there is none.

    Attributes
    ----------
    clock : ndarray
    offset : ndarray
        That clock's seconds ahead of UTC, NaN where the time zone is not given.
    note : str or None
        If counts were taken for dates, a sentence with the range that results.
    """

    clock: Floats
    offset: Floats
    note: str | None = None

    def later(self, seconds: float) -> "Moments":
        """Return the moments so many `seconds` later."""
        return replace(self, clock=self.clock + seconds)

    def days_since(self, start: "Moments") -> Floats:
        """Return the days from `start`. Time zones count only where both sides have one."""
        # Two midnights are two dates, a whole number of days apart also across a clock change.
        time_of_start = start.clock % DAY
        dates = (self.clock % DAY == 0) & (time_of_start == 0)
        shift = np.where(dates, 0, np.nan_to_num(self.offset - start.offset))
        days = (self.clock - start.clock - shift) / DAY
        # A date without a time is not earlier than a time on that date.
        same_day = self.clock == start.clock - time_of_start
        return np.where(same_day, 0, days)

    @property
    def has_times_of_day(self) -> bool:
        """Whether any date, other than one for "never", is not at midnight."""
        return bool((self.clock[self.clock < NEVER] % DAY).any())


@dataclass(frozen=True, eq=False)
class _DateColumn:
    """A column's rows as positions in its distinct dates, and those dates under each order."""

    series: pd.Series
    codes: Ints
    texts: list[str]
    readings: dict[str, Floats]
    time_of_day: Floats
    offset: Floats
    note: str | None


def read_dates(
    columns: Mapping[str, pd.Series],
    problems: Problems,
    order: str | None = None,
    last_year: int | None = None,
) -> dict[str, Moments]:
    """Read the date columns of one table.

    Parameters
    ----------
    columns : mapping of str to pandas.Series
    problems : Problems
        Receives cells that are no date, and columns that can be read in two orders.
    order : {"dmy", "mdy", "ymd"}, optional
        By default each column settles its own order, or else takes that of the others.
    last_year : int, optional
        About when the dates end. It tells 25/04/21 from a date in 2025.
    """
    if order is not None:
        one_of("date order", order, DATE_ORDERS)
    parsed = {key: _parse(values) for key, values in columns.items() if values.dtype.kind != "M"}
    possible = {key: _possible_orders(column.readings, last_year) for key, column in parsed.items()}
    shared = [each for each in DATE_ORDERS if all(each in fit for fit in possible.values())]
    moments = {}
    for key, values in columns.items():
        if key in parsed:
            orders = [order] if order else shared or possible[key]
            moments[key] = _settle(parsed[key], orders, problems)
        else:
            moments[key] = _from_timestamps(values)
    return moments


def _from_timestamps(values: pd.Series) -> Moments:
    def seconds(naive: pd.DatetimeIndex) -> Floats:
        return (naive.to_numpy("M8[us]") - np.datetime64(_EPOCH)) / np.timedelta64(1, "s")

    stamps = pd.DatetimeIndex(values)
    clock = seconds(stamps.tz_localize(None))
    utc = np.nan if stamps.tz is None else seconds(stamps.tz_convert(None))
    return Moments(clock, clock - utc)


def _parse(series: pd.Series) -> _DateColumn:
    rows, cells = distinct(series)
    text = pd.Series([*map(str, cells), ""], dtype="str").str.strip()
    timed = text[text.str.contains(":")]
    clock = timed.str.extract(_CLOCK).reindex(text.index)
    numbers = clock[["hour", "minute", "second", "hours", "minutes"]].astype(float)
    hour, minute, second, hours, minutes = np.nan_to_num(numbers).T
    half = clock["after"].fillna(clock["before"]).str.lower()
    afternoon = half.isin(["pm", "오후", "午後"])
    hour = np.where(half.notna() & (hour <= 12), hour % 12 + 12 * afternoon, hour)
    offset = np.where(clock["zone"] > "", hours * 3600 + np.copysign(minutes, hours) * 60, np.nan)

    text[timed.index] = timed.str.replace(_CLOCK, "", regex=True)
    codes, dates = pd.factorize(text)
    texts = [fold(date) for date in dates]
    readings = np.array([_readings(date) for date in texts])
    unread = pd.Series(texts).where(np.isnan(readings).all(axis=1), "")
    counted, note = _from_counts(unread, series)
    readings = np.where(np.isnan(readings), counted[:, None], readings)
    return _DateColumn(
        series,
        codes[rows],
        texts,
        dict(zip(DATE_ORDERS, readings.T, strict=True)),
        (hour * 3600 + minute * 60 + second)[rows],
        offset[rows],
        note,
    )


def _readings(text: str) -> list[float]:
    """Return a date's seconds since 1970 under each of `DATE_ORDERS`, NaN where impossible."""
    plain = _FILLER.sub(" ", _WEEKDAY.sub("", _COMPACT.sub(r"\1-\2-\3", text)))
    parts = re.findall(r"\d+|[^\W\d]+|[^-/., ]", plain)
    if len(parts) != 3:
        return [np.nan] * 3
    first, second, third = parts
    if not first.isdecimal():
        seconds = _seconds(third, first, second)
    elif len(first) == 4:
        seconds = _seconds(first, second, third)
    elif not second.isdecimal():
        seconds = _seconds(third, second, first)
    else:
        return [
            _seconds(third, second, first),
            _seconds(third, first, second),
            _seconds(first, second, third),
        ]
    return [seconds] * 3


def _seconds(year: str, month: str, day: str) -> float:
    if not month.isdecimal() and len(month) > 2:
        names = (enumerate(language.split(), 1) for language in _MONTH_NAMES)
        named = {number for each in names for number, name in each if name.startswith(month)}
        month = str(named.pop()) if len(named) == 1 else month
    if len(year) not in (2, 4) or len(month) > 2 or len(day) > 2:
        return np.nan
    try:
        full_year = int(year)
        if len(year) == 2:
            full_year += 2000 if full_year < 69 else 1900
        return (dt.date(full_year, int(month), int(day)) - _EPOCH).days * DAY
    except ValueError:
        return np.nan


def _from_counts(texts: pd.Series, source: pd.Series) -> tuple[Floats, str | None]:
    """Read numbers as a spreadsheet's day count or as Unix time, where they can be nothing else.

    Small numbers are refused: they may be durations, years, or the day counts of SAS, Stata or R.
    """
    counts = texts.where(texts.str.fullmatch(r"[0-9]+(\.[0-9]*)?")).astype(float).to_numpy()
    for kind in _COUNTS.get(source.attrs.get(DATE_SYSTEM), _COUNTS[None]):
        inside = (counts >= kind.lowest) & (counts <= kind.highest)
        if (counts[inside] >= kind.recent).any():
            seconds = np.round((np.where(inside, counts, np.nan) - kind.epoch) * kind.seconds)
            first = month_of(np.nanmin(seconds))
            last = month_of(np.nanmax(seconds))
            span = f"in {first}" if first == last else f"from {first} to {last}"
            note = f"The numbers in {source.name!r} were read as {kind.name}, giving dates {span}."
            return seconds, note
    return np.full(len(counts), np.nan), None


def month_of(seconds: float) -> str:
    """Name a moment's month. Reports are shared, and the exact date may identify a person."""
    date = pd.Timestamp(int(seconds), unit="s")
    return f"{date.month_name()} {date.year}"


def _possible_orders(readings: dict[str, Floats], last_year: int | None) -> list[str]:
    """Return the orders under which every readable cell is a date."""
    readable = np.isfinite(list(readings.values())).any(axis=0)
    orders = [each for each in DATE_ORDERS if np.isfinite(readings[each][readable]).all()]
    if last_year is None or last_year > 9000:
        return orders
    end = _seconds(f"{last_year + 2:04}", "1", "1")
    differs = readable & (readings["ymd"] != readings["dmy"])
    return [each for each in orders if (readings[each][differs] < end).all()] or orders


def _settle(column: _DateColumn, orders: list[str], problems: Problems) -> Moments:
    """Read a column under `orders`, which must all give the same dates."""
    series = column.series
    codes = column.codes
    table = np.array([column.readings[each] for each in orders or DATE_ORDERS])
    seconds, is_date = table[0], np.isfinite(table)
    readable = is_date.any(axis=0)
    blank = np.array([text in _BLANK for text in column.texts])
    stated = f" in the order {orders[0]!r}" if len(orders) == 1 else ""
    way_out = "Write it like 2021-04-25, or leave it blank if there is no date."
    if (package := series.attrs.get(DATE_SYSTEM)) in ("SAS", "Stata", "SPSS"):
        way_out += f" If it is a count, give the column its date format in {package}."
    problems.add(
        series.name,
        (~readable & ~blank)[codes],
        f"a value that is no full date{stated}",
        way_out,
        values=series,
    )
    unclear = readable & (table != seconds).any(axis=0)
    options = []
    if not orders:
        # Show the minority: the cells that rule out the order that fits most.
        unclear = readable & ~max(is_date, key=np.count_nonzero)
        what = "dates in another order than the rest"
        way_out = "Write them all in one order."
    elif unclear.any():
        choices = " or ".join(f'date_order="{each}"' for each in orders)
        what = "ambiguous dates, whose order of day, month and year is not known"
        way_out = f"State it: {choices}."
        options.append("date_order")
    else:
        unclear = _half_converted(column, seconds)
        what = "dates whose day and month a spreadsheet seems to have swapped"
        way_out = "It converted only those with a day up to 12. Export the column again as text."
    problems.add(
        series.name, unclear[codes], what, way_out, droppable=False, values=series, options=options
    )
    return Moments(seconds[codes] + column.time_of_day, column.offset, column.note)


def _half_converted(column: _DateColumn, seconds: Floats) -> np.ndarray:
    """Find the mark of dates opened in the wrong locale: text exactly where the day is over 12."""
    known = np.isfinite(seconds)
    converted = known & (column.readings["dmy"] == column.readings["mdy"])
    converted &= np.array([bool(re.match(r"\d{4}", text)) for text in column.texts])
    early = pd.DatetimeIndex(seconds.astype("M8[s]")).day <= 12
    suspect = converted.sum() >= 3 and (known & ~converted).sum() >= 3
    return converted & (suspect and (converted == early)[known].all())
