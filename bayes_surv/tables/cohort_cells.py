"""The cells of a retention table, from a file or a DataFrame, and the numbers that they hold."""

from os import PathLike
from typing import Any

import numpy as np
import pandas as pd

from bayes_surv.core.arrays import Bools, Floats
from bayes_surv.core.columns import as_frame
from bayes_surv.core.errors import DataError
from bayes_surv.core.labels import label_text
from bayes_surv.core.numbers import parse_number
from bayes_surv.tables import formats
from bayes_surv.tables.cells import type_columns
from bayes_surv.tables.delimited import read_grid
from bayes_surv.tables.read import check_options, local_file, read_table
from bayes_surv.tables.sheet import Sheet

_TEXT = (".csv", ".tsv", ".txt", ".tab", ".dat", "")


def read_cells(
    table: Any,
    sheet: str | int | None,
    encoding: str | None,
    separator: str | None,
    decimal: str | None,
) -> Sheet:
    """Return all the cells, headings included, as `read_table` takes numbers for no header."""
    separator = check_options(encoding, separator, decimal)
    if not isinstance(table, str | PathLike):
        return _of_frame(as_frame(table))
    file = local_file(table)
    try:
        if file.is_file() and not file.stat().st_size:
            raise DataError("It is empty.")
        if file.suffix.lower() in formats.WORKBOOKS:
            return formats.read_workbook(file, [], sheet)
        if file.suffix.lower() in _TEXT:
            return read_grid(file, [], encoding, separator)
    except DataError as error:
        raise DataError(f"Cannot read {file}. {error}", options=error.options) from error.__cause__
    except OSError as error:
        raise DataError(f"Cannot read {file}: {error.strerror}.") from error
    return _of_frame(read_table(file, sheet=sheet, encoding=encoding))


def read_values(grid: Sheet, cells: np.ndarray, decimal: str | None) -> tuple[Floats, Bools]:
    """Return the numbers in some cells, NaN for a blank, and which have a percent sign.

    `cells` are positions in the flattened sheet, or -1 for a blank. They are read as one column, so
    that any of them can settle the decimal mark for all.
    """
    rows, columns = np.divmod(cells.ravel(), grid.text.shape[1])
    places = [f"{grid.text.index[i]}, column {j + 1}" for i, j in zip(rows, columns, strict=True)]
    written = pd.Series(grid.text.to_numpy()[rows, columns], places, dtype="str")
    written = written.mask(cells.ravel() < 0, "")
    if (money := written[written.str.contains(r"\p{Sc}")]).size:
        raise DataError(
            f"Row {money.index[0]} holds {money.iloc[0]!r}, which is money. The intervals depend "
            "on how many subjects there are, so give a table that counts them."
        )
    bare = written.str.replace(r" ?[%％]$", "", regex=True).replace("[–—]", "", regex=True)
    stored = None
    if grid.stored is not None:
        stored = pd.DataFrame({"values": grid.stored.to_numpy()[rows, columns]}, places)
        stored.loc[cells.ravel() < 0] = None
    if decimal is None and grid.separator in (",", None):
        decimal = "."  # 1,234 is then a count
    text = bare.to_frame("values")
    typed, _ = type_columns(text, stored, grid.separator, decimal, ["values"])
    numbers = [np.nan if pd.isna(cell) else parse_number(cell) for cell in typed["values"]]
    for place, number in zip(places, numbers, strict=True):
        if number is None or number < 0 or np.isinf(number):
            raise DataError(
                f"Row {place} holds {written[place]!r}, which is no count or percentage. Correct "
                "it, or leave it blank if the period has not been seen yet."
            )
    percent = written.str.contains("[%％]$").to_numpy(copy=True)
    return np.array(numbers, float).reshape(cells.shape), percent.reshape(cells.shape)


def _of_frame(frame: pd.DataFrame) -> Sheet:
    """Lay a table out as its sheet would be, with an index that is more than the rows' numbers."""
    if any(frame.index.names) or frame.index.dtype.kind not in "iu":
        frame = frame.reset_index(allow_duplicates=True)
    # A pivot without `values` puts that column's name above the periods.
    names = [
        next(filter(lambda part: part != "", reversed(name)), "") if type(name) is tuple else name
        for name in frame.columns
    ]
    names = ["" if str(name).startswith("Unnamed: ") else name for name in names]
    cells = pd.DataFrame([names, *frame.astype(object).to_numpy().tolist()], dtype=object)
    cells.index += 1
    numbers = cells.map(lambda cell: not isinstance(cell, str) and parse_number(cell) is not None)
    return Sheet(cells.map(_shown).astype("str"), stored=cells.where(numbers & cells.notna(), None))


def _shown(cell: object) -> str:
    return "" if pd.isna(cell) is True else label_text(cell).removesuffix(" 00:00:00")
