"""Turn what a user passes into a pandas table, and find columns in it."""

import re
import unicodedata
from collections.abc import Collection, Container, Iterable, Mapping, Set
from typing import Any

import numpy as np
import pandas as pd

from bayes_surv.core.errors import DataError, ModelError, did_you_mean
from bayes_surv.core.limits import check_rows


def as_frame(table: Any) -> pd.DataFrame:
    """Return a pandas, Polars or Arrow table as a pandas one; a pandas table is not copied."""
    if not isinstance(table, pd.DataFrame):
        is_table = hasattr(table, "to_pandas") and hasattr(table, "schema")
        if not is_table:
            raise DataError(
                f"Expected a pandas, Polars or Arrow table, but got a {type(table).__name__}. "
                "Read a file with `bs.read_table`, or build a `pandas.DataFrame`."
            )
        check_rows(len(table))
        table = table.to_pandas()
        for position, dtype in enumerate(table.dtypes):
            if _has_accidental_order(dtype):
                table.isetitem(position, table.iloc[:, position].astype(object))
    check_rows(len(table))
    return table


def fold(text: object) -> str:
    """Return `text` without the differences that nobody means: case, spacing, Unicode form."""
    return " ".join(unicodedata.normalize("NFKC", str(text)).casefold().split())


def is_among(name: object, names: Iterable[object]) -> bool:
    """Tell whether a name is one of some `names`, however loosely it is spelt."""
    return fold(name) in map(fold, names)


def require_among(name: object, names: Collection[object], refusal: str) -> None:
    """Raise `ModelError` unless `is_among` holds. The `refusal` is the words before the name."""
    if not is_among(name, names):
        raise ModelError(f"{refusal} {name!r}. {did_you_mean(name, names)}")


def name_words(name: object) -> str:
    """Return the words of a column's name in lower case: "isAlive_5y" gives "is alive 5y"."""
    spaced = fold(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", str(name)))
    return " ".join(re.findall(r"[^\W\d_]+|\d+[a-z]?", spaced))


def as_list(value: Any) -> list[Any]:
    """Return an option that takes one value or several as a list of plain Python values."""
    several = np.iterable(value) and not isinstance(value, str | bytes)
    values = value if several else [value]
    return [each.item() if isinstance(each, np.generic) else each for each in values]


def optional_column(frame: pd.DataFrame, name: object) -> pd.Series | None:
    """Return the column `name`; or None if the name is None, or the table has no such column."""
    return column(frame, name) if name is not None and find_columns(frame, name) else None


def find_columns(frame: pd.DataFrame, name: object) -> list[int]:
    """Return the positions of the columns called `name`, or else of those spelt loosely so."""
    names = frame.columns.tolist()
    exact = [position for position, other in enumerate(names) if str(other) == str(name)]
    return exact or [position for position, other in enumerate(names) if fold(other) == fold(name)]


def column(frame: pd.DataFrame, name: object) -> pd.Series:
    """Return the column `name`, or the only one that matches after trimming and ignoring case."""
    found = find_columns(frame, name)
    if not found:
        raise DataError(f"The data have no column {name!r}. {did_you_mean(name, frame.columns)}")
    if len(found) > 1:
        names = ", ".join(map(repr, frame.columns[found]))
        raise DataError(f"{len(found)} columns match {name!r}: {names}. Rename or drop the others.")
    return frame.iloc[:, found[0]]


def require_columns(frame: pd.DataFrame, names: Iterable[str]) -> None:
    """Raise one `DataError` for all the `names` that `column` would refuse."""
    messages = []
    for name in dict.fromkeys(names):
        try:
            column(frame, name)
        except DataError as error:
            messages.append(str(error))
        if len(messages) == 10:
            break
    if messages:
        raise DataError("\n".join(messages))


def aligned(required: Container[str] = (), /, **named: Any) -> dict[str, pd.Series]:
    """Return array-likes as Series on one index, under their keywords.

    None is skipped, unless its keyword is `required`. A Series keeps its own name, and anything
    without one is named by its keyword.

    Raises
    ------
    DataError
        If the lengths differ, or the indexes of those that are pandas Series.
    """
    series = {
        key: _as_series(key, values)
        for key, values in named.items()
        if values is not None or key in required
    }
    lengths = {key: len(values) for key, values in series.items()}
    if len(set(lengths.values())) > 1:
        sizes = ", ".join(f"`{key}` has {length:,}" for key, length in lengths.items())
        raise DataError(f"The lengths differ: {sizes}. Pass one value per subject in each.")
    check_rows(max(lengths.values()))
    indexed = [key for key in series if isinstance(named[key], pd.Series)]
    first = next(iter(indexed or series))
    index = series[first].index
    for key in indexed:
        if not series[key].index.equals(index):
            raise DataError(
                f"The indexes of `{first}` and `{key}` differ, so their rows may not belong "
                "together. Take both from one table, or pass `.to_numpy()` to pair by position."
            )
    return {key: values.set_axis(index) for key, values in series.items()}


def _has_accidental_order(dtype: object) -> bool:
    """Polars and Arrow list unordered text categories as they first appear, not by any choice."""
    if not isinstance(dtype, pd.CategoricalDtype):
        return False
    return not dtype.ordered and dtype.categories.dtype.kind == "O"


def _as_series(key: str, values: Any) -> pd.Series:
    refusal = DataError(
        f"`{key}` must hold one value per subject, such as a column or a list; "
        f"got a {type(values).__name__}."
    )
    if isinstance(values, str | bytes | Mapping | Set) or getattr(values, "ndim", 1) != 1:
        raise refusal
    if hasattr(values, "to_pandas"):
        values = values.to_pandas()
        if _has_accidental_order(getattr(values, "dtype", None)):
            values = values.astype(object)
    if isinstance(values, pd.DataFrame) or not np.iterable(values):
        raise refusal
    try:
        series = values if isinstance(values, pd.Series) else pd.Series(values, copy=False)
    except (TypeError, ValueError, OverflowError) as error:
        raise refusal from error
    return series.rename(key) if series.name in (None, "") else series
