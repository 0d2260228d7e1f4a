"""What every result has: a tidy table, a figure, and a display for terminals and notebooks."""

import io
import os
import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from html import escape
from pathlib import Path
from typing import IO, Any

import pandas as pd

from bayes_surv.core.files import write_atomically

_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")
_COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".xz": "xz", ".zip": "zip"}

#: A title, notes and a table.
type Printed = tuple[str, Sequence[str], pd.DataFrame]


class Result(ABC):
    """A result. Subclasses give `table`, `title` and `plot`, and `footnotes` or `notes`."""

    table: pd.DataFrame
    footnotes: Sequence[str]

    @property
    @abstractmethod
    def title(self) -> str:
        """One line that says what the table holds."""

    @property
    def notes(self) -> Sequence[str]:
        """Sentences that a reader needs with the table: its scope, units and verdict."""
        return self.footnotes

    @abstractmethod
    def plot(self, ax: Any = None) -> Any:
        """Draw the result, on the matplotlib `ax` if one is given."""

    def to_csv(self, path: str | Path) -> None:
        """Write `table` as a CSV file in which a spreadsheet reads all text as text."""
        write_csv(self._lines(), path)

    def __repr__(self) -> str:
        return as_text(*trimmed(*self._printed()))

    def _repr_html_(self) -> str:
        return as_html(*trimmed(*self._printed()))

    def _printed(self) -> Printed:
        """Return what a terminal or a notebook shows, before it is `trimmed`."""
        return self.title, self.notes, self._lines()

    def _lines(self) -> pd.DataFrame:
        """Return `table` as it is written out. An index that has a name becomes a column."""
        return self.table.reset_index() if self.table.index.name else self.table


def trimmed(title: str, notes: Sequence[str], table: pd.DataFrame) -> Printed:
    """Return a titled table with each note once, and without its blank or constant columns.

    A last note gives what the constant ones hold. A table whose lines are all alike keeps them.
    """
    # Only the columns that are alike in the first lines need to be read to their end.
    head = table.head(60)
    alike = [name for name in head if head[name].nunique(dropna=False) == 1]
    constant = {
        name: head[name].iloc[0] for name in alike if table[name].nunique(dropna=False) == 1
    }
    blank = [name for name, cell in constant.items() if pd.isna(cell) or cell == ""]
    table = table.drop(columns=blank)
    noted = {name: cell for name, cell in constant.items() if name not in blank}
    if 0 < len(noted) < len(table.columns):
        cells = (f"{name} {_short(cell)}" for name, cell in noted.items())
        notes, table = [*notes, f"In each line: {'; '.join(cells)}."], table.drop(columns=[*noted])
    return title, list(dict.fromkeys(notes)), table


def as_text(
    title: str, notes: Sequence[str], table: pd.DataFrame, index: bool = False, missing: str = ""
) -> str:
    """Lay out a titled table for a terminal."""
    body = table.to_string(
        index=index, max_rows=60, min_rows=20, float_format=_short, na_rep=missing
    )
    return "\n".join([title, *notes, "", body])


def as_html(title: str, notes: Sequence[str], table: pd.DataFrame, index: bool = False) -> str:
    """Lay out a titled table for a notebook, with markup and TeX in labels left as text."""
    body = table.to_html(index=index, max_rows=60, float_format=_short, na_rep="", border=0)
    lines = "".join(f"<br>{escape(note)}" for note in notes)
    return (
        '<div class="tex2jax_ignore mathjax_ignore">'
        f"<p><strong>{escape(title)}</strong>{lines}</p>{body}</div>"
    )


def write_csv(table: pd.DataFrame, path: str | Path | IO[bytes]) -> None:
    """Write `table` without its index, with an apostrophe before text that starts a formula.

    A failure leaves an earlier file of that name whole.
    """
    safe = without_formulas(table)
    # Excel needs the byte-order mark to read UTF-8.
    options = {"index": False, "encoding": "utf-8-sig"}
    if not isinstance(path, str | os.PathLike):
        safe.to_csv(path, **options)
        return
    content = io.BytesIO()
    method = _COMPRESSIONS.get(Path(path).suffix.lower())
    member = {"archive_name": Path(path).stem} if method == "zip" else {}
    safe.to_csv(content, compression={"method": method, **member}, **options)
    write_atomically(path, content.getbuffer())


def without_formulas(table: pd.DataFrame) -> pd.DataFrame:
    """Return `table` with an apostrophe before each cell and label that would start a formula."""
    safe = pd.DataFrame(table).rename(columns=as_text_cell)
    if safe.index.dtype.kind == "O":
        safe = safe.rename(index=as_text_cell)
    safe = safe.rename_axis(index=as_text_cell, columns=as_text_cell)
    for position, dtype in enumerate(safe.dtypes):
        if dtype.kind == "O":
            # `Series.map` would turn whole numbers beside a blank into floats.
            cells = map(as_text_cell, safe.iloc[:, position].tolist())
            safe.isetitem(position, pd.Series(cells, safe.index, object))
    return safe


def as_text_cell(value: Any) -> Any:
    """Put an apostrophe before text that would start a formula."""
    if isinstance(value, str) and _FORMULA.match(value) and not _NUMBER.fullmatch(value):
        return f"'{value}"
    return value


def _short(value: object) -> str:
    """Return a number to four digits, a large one without an exponent, and other cells whole."""
    if not isinstance(value, float):
        return str(value)
    return f"{value:.1f}".removesuffix(".0") if 1e3 <= abs(value) < 1e15 else f"{value:.4g}"
