"""Giving a file's columns their types, without losing what a cell says."""

import datetime as dt
import re
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from bayes_surv.core.arrays import Ints
from bayes_surv.core.errors import DataError
from bayes_surv.core.numbers import MISSING
from bayes_surv.tables.notes import DataWarning, Note

_PLAIN = r"[+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?"
_CURRENCY = "[$€£¥₩]"
_TYPOGRAPHIC = str.maketrans("０１２３４５６７８９．，＋－−–’", "0123456789.,+---'")
_OTHER = {".": ",", ",": "."}


@dataclass(frozen=True, eq=False)
class _Spellings:
    """A column's distinct cells, and the decimal marks under which each is a number."""

    codes: Ints
    cells: pd.Series
    bare: pd.Series
    fits: dict[str, pd.Series]

    @property
    def marks(self) -> set[str]:
        """The decimal marks that some cell proves, as 12,5 and 1.234.567 prove the comma."""
        return {mark for mark in _OTHER if (self.fits[mark] & ~self.fits[_OTHER[mark]]).any()}

    @property
    def ambiguous(self) -> pd.Series:
        """Cells such as 1.234 and 1,234."""
        return self.fits["."] & self.fits[","] & self.bare.str.contains("[.,]")

    @property
    def continues_in_thousands(self) -> bool:
        """Whether cells such as 1.234 stand among far larger integers, all under 1,000."""
        values = pd.to_numeric(self.bare[self.fits["."]], errors="coerce").abs()
        dotted = values[self.ambiguous]
        whole = values[~self.ambiguous]
        return bool(20 * dotted.median() < whole.median() and whole.max() < 1_000)

    @property
    def may_list_codes(self) -> bool:
        """Whether the commas may list codes, which rise, as in 1,2 and 1,2,5 but not in 12,3."""
        lists = [
            cell.split(",") for cell in self.cells if re.fullmatch(r"\d{1,9}(,\d{1,9})+", cell)
        ]
        rising = (int(a) < int(b) and b[0] != "0" for a, b, *_ in lists)
        return any(len(codes) > 2 for codes in lists) or (bool(lists) and all(rising))

    def with_point(self, mark: str) -> pd.Series:
        """Return the cells with every number spelt as Python does, reading 1,234 by `mark`."""
        cells = self.cells
        for each in (_OTHER[mark], mark):
            numbers = self.bare[self.fits[each]].str.replace(f"[{_OTHER[each]} ']", "", regex=True)
            cells = cells.mask(self.fits[each], numbers.str.replace(",", "."))
        return cells


def type_columns(
    text: pd.DataFrame,
    stored: pd.DataFrame | None,
    separator: str | None,
    decimal: str | None,
    needed: Collection[str],
) -> tuple[pd.DataFrame, list[Note]]:
    """Turn columns of text into numbers, dates or text, and return them with notes for the user.

    Parameters
    ----------
    text : pandas.DataFrame
        The trimmed text of the data rows, with "" for a blank.
    stored : pandas.DataFrame or None
        The numbers and dates that a workbook stores as such, and None in its other cells.
    separator : str or None
        A text file's separator.
    decimal : str or None
        The decimal mark, if the user stated it.
    needed : collection of str
        The columns in which a number that can be read two ways is refused, not just noted.
    """
    written = text if stored is None else text.mask(stored.notna(), "")
    numeric = {}
    marks = {}
    for name, cells in written.items():
        if (plain := _marks_if_plain(cells)) is not None:
            marks[name] = plain
        elif (found := _spellings(cells)) is not None:
            numeric[name] = found
            marks[name] = found.marks
    proven = set().union(*marks.values())

    columns = {}
    notes: list[Note] = []
    for name, cells in text.items():
        spellings = numeric.get(name)
        # Where commas part the cells and other columns have points, "1,2" may be a list of codes.
        mixed = not decimal and separator == "," and marks.get(name) == {","} and "." in proven
        if spellings is not None and not (mixed and spellings.may_list_codes):
            if mixed:
                notes.append(
                    f"The commas in column {name!r} were read as decimal marks, though other "
                    "columns have decimal points."
                )
            mark = decimal or _decimal_mark(spellings, marks[name], proven, separator)
            if mark is None:
                message = _ambiguity(name, cells, spellings)
                if name in needed:
                    raise DataError(message, options=["decimal"])
                message += " The column was left as text."
                notes.append(DataWarning(message, options=["decimal"]))
                columns[name] = cells.mask(cells == "")
                continue
            spelt = spellings.with_point(mark).take(spellings.codes).set_axis(cells.index)
            cells = spelt.mask(spelt == "", cells)  # A workbook's own numbers stay.
        dates = None if stored is None else _stored_dates(stored[name], cells)
        columns[name] = _numbers_or_text(cells) if dates is None else dates
    return pd.DataFrame(columns), notes


def _marks_if_plain(column: pd.Series) -> set[str] | None:
    """Return the decimal marks of a column that can be read only one way, as 12.5 can."""
    cells = pa.array(column)
    if not _all_match(cells, f"(?:{_PLAIN})?"):
        return None
    if _all_match(cells, "[^.]*"):
        return set()
    return None if _all_match(cells, r"[^.]*|[+-]?[1-9][0-9]{0,2}\.[0-9]{3}") else {"."}


def _all_match(cells: pa.Array, pattern: str) -> bool:
    # Arrow itself, since what pandas adds to each call decides the time for a wide table.
    return pc.all(pc.match_substring_regex(cells, f"^(?:{pattern})$"), min_count=0).as_py()


def _spellings(column: pd.Series) -> _Spellings | None:
    """Describe a column that holds mostly numbers; return None for any other."""
    codes, distinct = pd.factorize(column)
    bare = cells = pd.Series(distinct)
    if cells.str.contains("[^0-9.,eE+-]|.-$").any():
        bare = _undecorated(cells)
    fits = {}
    for mark, group in _OTHER.items():
        whole = f"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:(?:[{group}][0-9]{{3}})+|(?:[ '][0-9]{{3}})+))"
        number = f"[+-]?(?:{whole}(?:[{mark}][0-9]*)?|[{mark}][0-9]+)(?:[eE][+-]?[0-9]+)?"
        fits[mark] = bare.str.fullmatch(number)
    numbers = fits["."] | fits[","]
    others = ~cells[~numbers].str.lower().isin(MISSING)
    return _Spellings(codes, cells, bare, fits) if numbers.sum() >= max(others.sum(), 1) else None


def _undecorated(cells: pd.Series) -> pd.Series:
    """Undo number formats: typographic signs, one currency, and the minus of accountants."""
    unusual = cells.str.contains("^[^A-Za-z]*[^ -~][^A-Za-z]*$")
    if not unusual.any() and not cells.str.contains("[$(]|-$").any():
        return cells
    cells = cells.mask(unusual, cells[unusual].str.translate(_TYPOGRAPHIC))
    if sum(cells.str.contains(sign, regex=False).any() for sign in _CURRENCY[1:-1]) == 1:
        cells = cells.str.replace(f"^([-(]?){_CURRENCY} ?| ?{_CURRENCY}$", r"\1", regex=True)
    # Only with decimals: "(1)" and "2-" are as likely a footnote and a grade.
    amount = "([0-9 .,]*[.,][0-9]+)"
    cells = cells.str.replace(rf"^\({amount}\)$", r"-\1", regex=True)
    return cells.str.replace(f"^{amount}-$", r"-\1", regex=True)


def _decimal_mark(
    spellings: _Spellings, in_column: set[str], proven: set[str], separator: str | None
) -> str | None:
    """Settle 1.234 by its column, else by the file; return None if nothing settles it."""
    unclear = spellings.bare[spellings.ambiguous]
    if unclear.empty:
        return "."
    # Semicolons are what spreadsheets write where the comma is the decimal mark.
    usual = separator != ";" and not unclear.str.contains(",").any()
    usual = usual and (separator == "," or not spellings.continues_in_thousands)
    if usual and (separator == "," or not proven):
        proven = proven | {"."}
    marks = in_column or proven
    return next(iter(marks)) if len(marks) == 1 else None


def _ambiguity(name: str, cells: pd.Series, spellings: _Spellings) -> str:
    at = spellings.ambiguous.to_numpy()[spellings.codes].argmax()
    return (
        f"Column {name!r} has {cells.iloc[at]!r} in row {cells.index[at]}, where the mark may set "
        'off decimals or thousands. State the decimal mark: decimal="." or decimal=",".'
    )


def _stored_dates(stored: pd.Series, cells: pd.Series) -> pd.Series | None:
    """Return a column that a workbook stores wholly as dates, or as durations, in that type."""
    present = stored[cells != ""]
    for kind, convert in ((dt.date, pd.to_datetime), (dt.timedelta, pd.to_timedelta)):
        if len(present) and all(isinstance(cell, kind) for cell in present):
            return convert(stored)
    return None


def _numbers_or_text(column: pd.Series) -> pd.Series:
    """Convert a column to numbers if every cell is one and different cells stay different."""
    cells = pa.array(column)
    cells = pc.if_else(pc.equal(cells, ""), None, cells)
    # Leading zeros, and more digits than a float holds, mark identifiers.
    identifiers = pc.any(pc.match_substring_regex(cells, "^0[0-9]|^[0-9]{16,}$")).as_py()
    if identifiers or not _all_match(cells, _PLAIN):
        return column.mask(column == "")
    numbers = cells.cast(pa.float64())
    # 1 and 1.0 are one label, and so are 0.0 and -0.0; 1.1 and 1.10 may be two.
    count = len(pc.unique(numbers))
    distinct = pc.unique(cells)
    if count < len(distinct):
        labels = pc.unique(pc.replace_substring_regex(distinct, r"\.0*$", ""))
        if count < len(labels):
            return column.mask(column == "")
    whole = not cells.null_count and _all_match(distinct, "[+-]?[0-9]{1,15}")
    values = numbers.to_numpy(zero_copy_only=False)
    return pd.Series(values.astype(np.int64 if whole else np.float64), column.index)
