"""Read a column of numbers, also where they are stored as text."""

import math
import re
from decimal import Decimal
from numbers import Real

import numpy as np
import pandas as pd

from bayes_surv.core.arrays import Bools, Floats, Ints
from bayes_surv.core.columns import fold
from bayes_surv.core.problems import Problems

# How people and programs write "no value". The second group can also be a real label.
BLANKS = frozenset({"", ".", "n/a", "#n/a", "<na>"})
MISSING = BLANKS | {"na", "nan", "nat", "null", "none", "missing", "unknown", "-", "--", "?"}
FILL_IN = "Fill in the value, or leave the row out."

# What registries export in place of a value.
_PLACEHOLDER = re.compile(
    r"'--?|\[(unknown|discrepancy|pending)]"
    r"|\[?not[ _](available|applicable|reported|recorded|known|stated|specified|evaluated)]?"
)
_NUMBER = re.compile(r"[+-]?(?:(?:\d+(?:\.\d*)?|\.\d+)(?:e[+-]?\d+)?|inf|infinity)", re.IGNORECASE)
_SIGNS = str.maketrans("−－＋．", "--+.")


def distinct(series: pd.Series) -> tuple[Ints, list[object]]:
    """Return each row's position among the distinct values (-1 if missing), and those values."""
    try:
        codes, values = pd.factorize(series)
    except (TypeError, NotImplementedError):  # cells that hold lists or dictionaries
        codes, values = pd.factorize(series.astype(object).map(str, na_action="ignore"))
    return codes, values.tolist()


def is_placeholder(cell: object) -> bool:
    """Tell whether a cell is a registry's mark for no value, such as "[Not Available]"."""
    return bool(_PLACEHOLDER.fullmatch(fold(cell)))


def is_missing(cell: object) -> bool:
    """Tell whether a cell's text says that it has no value."""
    return fold(cell) in MISSING or is_placeholder(cell)


def parse_number(value: object) -> float | None:
    """Return the number that one cell holds: NaN if it is missing, None if it is no number."""
    if isinstance(value, str):
        text = value.strip().translate(_SIGNS)
        if _NUMBER.fullmatch(text):
            return float(text)
        return math.nan if is_missing(text) else None
    if isinstance(value, Real | Decimal | np.bool_) and not isinstance(value, np.timedelta64):
        try:
            return float(value)
        except OverflowError:
            return math.inf
    return None


def read_numbers(
    series: pd.Series, problems: Problems, *, required: bool | Bools = True, hint: str = ""
) -> Floats:
    """Return a column as finite floats, with NaN in each row that has a problem.

    Parameters
    ----------
    series : pandas.Series
    problems : Problems
        Receives the rows that are infinite, missing or no number.
    required : bool or ndarray
        Whether a missing value is a problem, in all rows or in each.
    hint : str
        Added to the way out for values that are not numbers.
    """
    if series.dtype.kind in "biuf":
        values = series.to_numpy(np.float64, na_value=np.nan, copy=True)
        unread = np.zeros(len(values), bool)
    else:
        codes, cells = distinct(series)
        parsed = [*map(parse_number, cells), math.nan]
        values = np.array(parsed, np.float64)[codes]
        unread = np.array([number is None for number in parsed])[codes]
        problems.add(
            series.name,
            unread,
            "a value that is not a number",
            f"Replace it with a plain number, without a unit or a thousands separator.{hint}",
            values=series,
        )
    problems.add(series.name, np.isnan(values) & ~unread & required, "a missing value", FILL_IN)
    infinite = np.isinf(values)
    problems.add(series.name, infinite, "an infinite value", "Correct it, or leave the row out.")
    values[infinite] = np.nan
    return values
