"""Read durations, treat near ties as ties, and check delayed entry."""

import datetime
import math
import re

import numpy as np
import pandas as pd

from bayes_surv.core.arrays import Bools, Floats
from bayes_surv.core.columns import fold
from bayes_surv.core.errors import ModelError, did_you_mean
from bayes_surv.core.numbers import distinct, read_numbers
from bayes_surv.core.problems import Problems

#: Days per unit.
UNITS = {
    "seconds": 1 / 86_400,
    "minutes": 1 / 1_440,
    "hours": 1 / 24,
    "days": 1.0,
    "weeks": 7.0,
    "months": 365.25 / 12,
    "quarters": 365.25 / 4,
    "years": 365.25,
}
#: What can be seen of two event times.
LAYOUTS = ("semi-competing", "competing", "paired")
DATE_ORDERS = ("dmy", "mdy", "ymd")
# The square root of the machine precision, which R's survival package also uses.
TIE_TOLERANCE = 1.5e-8
# No times further apart than this step of single precision are tied.
WIDEST_TIE = 2.0**-23

_DATE = re.compile(r"\s*\d{1,4}([-/.]) ?(\d{1,2}|[A-Za-z]{3})\1 ?\d{1,4}\b")


def days_in(unit: str | None) -> float | None:
    """Return a unit's length in days, or None for no unit or free text such as "billing cycles"."""
    try:
        return UNITS[unit_name(unit or "")]
    except ModelError:
        return None


def one_unit(unit: str | None) -> str:
    """Return a unit of time in the singular, as it follows "per"."""
    return unit.removesuffix("s") if unit else "unit of time"


def unit_for(span: float, unit: str | None) -> tuple[str | None, float]:
    """Return the unit in which to draw a `span` of time, and its length in the given `unit`.

    Days and weeks turn into months from half a year on, and into years from five.
    """
    days = days_in(unit) or math.inf
    for longer, least in (("years", 5), ("months", 6)):
        if days < UNITS["months"] and span * days >= least * UNITS[longer]:
            return longer, UNITS[longer] / days
    return unit, 1.0


def duration(time: float, unit: str | None) -> str:
    """Return a length of time with its unit, and first in years if it is five or more of them."""
    stated = f"{time:{',.0f' if time >= 100 else '.3g'}} {unit or 'units of time'}"
    days = days_in(unit) or UNITS["years"]
    years = time * days / UNITS["years"]
    return f"{years:.3g} years ({stated})" if days < UNITS["years"] and years >= 4.99 else stated


def unit_name(unit: str) -> str:
    """Return the key of `UNITS` that `unit` means ("Day" is "days"), or raise `ModelError`."""
    name = fold(unit).removesuffix("s") + "s"
    if name not in UNITS:
        raise ModelError(f"Unknown unit of time {unit!r}. {did_you_mean(unit, UNITS)}")
    return name


def shown_unit(series: pd.Series, unit: str | None = None) -> str | None:
    """Return the unit of `read_times(series, ..., unit)`: as stated, else days for timedeltas."""
    return unit or ("days" if _holds(series, "m", datetime.timedelta, np.timedelta64) else None)


def read_times(
    series: pd.Series,
    problems: Problems,
    unit: str | None = None,
    *,
    required: bool = True,
    rows: Bools | None = None,
) -> Floats:
    """Return a column of durations as floats, with NaN in each row that has a problem.

    Parameters
    ----------
    series : pandas.Series
        Numbers, which are taken as they are, or timedeltas.
    problems : Problems
        Receives negative, infinite and missing times, and a column of dates.
    unit : str, optional
        The unit to which timedeltas are converted; days by default. See `shown_unit`.
    required : bool
        If False, a missing time is NaN and no problem.
    rows : ndarray, optional
        The only rows to read. The others are NaN, whatever they hold.
    """
    if series.dtype.kind in "iuf" and rows is None:
        # Two passes show that a plain column has no fault. Adding 0 turns -0.0 into 0.0.
        times = series.to_numpy(np.float64) + 0.0
        if times.min(initial=0) >= 0 and times.max(initial=0) < np.inf:
            return times
    if holds_dates(series):
        problems.add_column(
            series.name,
            "dates, where durations are needed",
            "Turn start and end dates into durations with `bs.from_dates`.",
            options=["bs.from_dates"],
        )
        return np.full(len(series), np.nan)
    if _holds(series, "m", datetime.timedelta, np.timedelta64):
        series = in_unit(series, unit)
    elif series.dtype.kind == "b":
        problems.add_column(
            series.name, "True and False as times", "Check that time and event are not swapped."
        )
    if rows is None:
        times = read_numbers(series, problems, required=required)
    else:
        times = read_numbers(series.where(rows), problems, required=rows)
    negative = times < 0
    problems.add(
        series.name,
        negative,
        "a negative time",
        "Times count from the start of follow-up: correct it, or leave the row out.",
    )
    times[negative] = np.nan
    return times + 0.0


def in_unit(timedeltas: pd.Series, unit: str | None) -> pd.Series:
    """Return timedeltas as numbers of `unit`, which is days by default."""
    if timedeltas.dtype.kind != "m":
        timedeltas = pd.to_timedelta(timedeltas.astype(object))
    return timedeltas / pd.Timedelta(seconds=round(86_400 * UNITS[unit_name(unit or "days")]))


def holds_dates(series: pd.Series) -> bool:
    """Tell whether a column holds dates, as such or as text."""
    if isinstance(series.dtype, pd.PeriodDtype) or _holds(
        series, "M", datetime.date, np.datetime64
    ):
        return True
    if series.dtype.kind not in "OU":
        return False
    cells = distinct(series.dropna().head(100))[1]
    return 2 * sum(bool(_DATE.match(str(cell))) for cell in cells) > len(cells)


def merge_near_ties(*arrays: Floats) -> tuple[Floats, ...]:
    """Replace times that differ only by rounding error with the smallest of them.

    The tolerance is relative, so the unit does not matter, and times are compared across all the
    arrays. A time also equals its copy in single precision, which is how Stata stores numbers
    by default. Two different whole numbers are never merged, and NaN stays NaN.

    Returns
    -------
    tuple of ndarray
        One array for each that was given, in its shape.
    """
    values = np.unique(np.concatenate([np.ravel(array) for array in arrays]))
    whole = values == np.round(values)
    with np.errstate(over="ignore"):
        single = values.astype(np.float32)
    copied = (single[1:] == single[:-1]) & np.isin(single[1:], single[single == values])
    tolerance = np.where(copied, WIDEST_TIE, TIE_TOLERANCE)
    near = (np.diff(values) <= tolerance * np.abs(values[1:])) & ~(whole[1:] & whole[:-1])
    if not near.any():
        return arrays
    first = np.maximum.accumulate(np.where(np.r_[False, near], 0, np.arange(len(values))))
    moved = pd.Index(values[1:][near])
    target = values[first][1:][near]
    found = [moved.get_indexer(np.ravel(array)).reshape(np.shape(array)) for array in arrays]
    return tuple(
        np.where(at >= 0, target[at], array) for at, array in zip(found, arrays, strict=True)
    )


def check_entry(entry: Floats, time: Floats, problems: Problems, column: object = "entry") -> None:
    """Record the rows that are never at risk, the risk set being entry < t <= exit.

    Entry 0 means no truncation, so such a subject may leave at time 0. Merge near ties first.
    """
    problems.add(
        column,
        (entry > 0) & (entry >= time),
        "an entry at or after the exit",
        "A subject is at risk for entry < t <= exit: correct the times, or leave the row out.",
    )


def _holds(series: pd.Series, kind: str, *types: type) -> bool:
    if series.dtype.kind != "O" or isinstance(series.dtype, pd.StringDtype):
        return series.dtype.kind == kind
    present = series.dropna()
    return len(present) > 0 and all(isinstance(cell, types) for cell in present)
