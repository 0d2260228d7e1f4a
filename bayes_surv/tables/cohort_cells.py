"""The cells of a retention table, from a file or a DataFrame, and the numbers that they hold."""

from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_number

from bayes_surv.core.arrays import Bools, Floats
from bayes_surv.core.columns import as_frame
from bayes_surv.core.errors import DataError
from bayes_surv.core.labels import label_text
from bayes_surv.core.numbers import parse_number
from bayes_surv.tables.cells import type_columns
from bayes_surv.tables.read import TYPED, check_options, opening, read_sheet, read_table
from bayes_surv.tables.sheet import Sheet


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
        grid = _of_frame(as_frame(table))
    elif Path(table).suffix.lower() in TYPED:
        grid = _of_frame(read_table(table, sheet=sheet, encoding=encoding))
    else:
        with opening(table) as file:
            grid = read_sheet(file, [], encoding, separator, sheet)
    if decimal == "," and grid.stored is not None:
        # From here on all cells are text, so stored numbers take the mark of the typed ones.
        grid.text[grid.stored.notna()] = grid.text.replace(r"\.", ",", regex=True)
    return grid


def read_values(grid: Sheet, cells: np.ndarray, decimal: str | None) -> tuple[Floats, Bools]:
    """Return the numbers in some `cells` of a sheet, NaN for a blank, and which are percentages.

    They are read as one column, so that any of them can settle the decimal mark for all.
    """
    place = {
        text: f"{row}, column {position + 1}"
        for (row, position), text in grid.text.stack()[::-1].items()
    }
    written = pd.Series(cells.ravel(), dtype="str")
    written.index = pd.Index(written.map(place))
    if (money := written[written.str.contains(r"\p{Sc}")]).size:
        raise DataError(
            f"Row {money.index[0]} holds {money.iloc[0]!r}, which is money. The intervals depend "
            "on how many subjects there are, so give a table that counts them."
        )
    bare = written.str.replace(r" ?[%％]$|[–—]", "", regex=True).to_frame("values")
    if decimal is None and grid.separator in (",", None):
        decimal = "."  # 1,234 is then a count
    typed, _ = type_columns(bare, None, grid.separator, decimal, ["values"])
    numbers = list(map(parse_number, typed["values"]))
    for text, number in zip(written, numbers, strict=True):
        if number is None or number < 0 or number == np.inf:
            raise DataError(
                f"Row {place[text]} holds {text!r}, which is no count or percentage. Correct it, "
                "or leave it blank if the period has not been seen yet."
            )
    percent = written.str.contains("[%％]$")
    return np.array(numbers).reshape(cells.shape), np.array(percent).reshape(cells.shape)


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
    cells = pd.DataFrame([names, *frame.astype(object).to_numpy()], dtype=object)
    cells.index += 1
    return Sheet(cells.map(_shown).astype("str"), stored=cells.where(cells.map(is_number)))


def _shown(cell: object) -> str:
    return "" if pd.isna(cell) is True else label_text(cell).removesuffix(" 00:00:00")
