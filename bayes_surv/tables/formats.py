"""Workbooks and the files of statistical packages, each through its own library."""

import codecs
import datetime as dt
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
from pyarrow.parquet import read_metadata

from bayes_surv.core import limits
from bayes_surv.core.errors import DataError, did_you_mean
from bayes_surv.tables.date_formats import WORKBOOK_1904, counts_from_1904, with_date_format
from bayes_surv.tables.encoding import encoding_error
from bayes_surv.tables.notes import Note
from bayes_surv.tables.sheet import HEAD_ROWS, Sheet, check_size, count_values, count_wanted, tidy

WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
PARQUET = (".parquet", ".pq")
FEATHER = (".feather", ".arrow")
NO_TABLES = (".zip", ".gz", ".bz2", ".xz", ".pkl", ".pickle", ".json", ".pdf", ".docx", ".numbers")
#: In nanoseconds, Spark's and Hive's timestamps wrap around: 9999-12-31 would be in 1816.
INT96: dict[str, Any] = {"coerce_int96_timestamp_unit": "us"}
#: Each extension's package, and the library's function for it.
STATISTICAL = {
    ".sas7bdat": ("SAS", "read_sas7bdat"),
    ".xpt": ("SAS", "read_xport"),
    ".dta": ("Stata", "read_dta"),
    ".sav": ("SPSS", "read_sav"),
    ".zsav": ("SPSS", "read_sav"),
    ".por": ("SPSS", "read_por"),
}
_UNICODE_STATA = re.compile(rb"<stata_dta><header><release>(?!117)")


class Reading(NamedTuple):
    """A file's table, and how it was read.

    Attributes
    ----------
    table : pandas.DataFrame
    notes : sequence of str or DataWarning
        What was left out or amended.
    encoding : str
    declared : bool
        Whether the file itself states that encoding.
    date_system : str or None
        Whose counts its unformatted dates would be, where that is not the usual spreadsheet's.
    """

    table: pd.DataFrame
    notes: Sequence[Note] = ()
    encoding: str = "utf-8"
    declared: bool = True
    date_system: str | None = None


def read_workbook(path: Path, wanted: Sequence[str], sheet: str | int | None) -> Sheet:
    """Read the cells of the sheet that is named, or of the one that holds the table."""
    calamine = library("python_calamine", "excel")
    with (
        path.open("rb") as file,
        as_data_error("a workbook"),
        calamine.CalamineWorkbook.from_filelike(file) as book,
    ):
        if sheet is None:
            ranks = {
                about.name: _rank(
                    book.get_sheet_by_name(about.name, load_merged_cells=False), wanted
                )
                for about in book.sheets_metadata
                if about.typ == calamine.SheetTypeEnum.WorkSheet
                and about.visible == calamine.SheetVisibleEnum.Visible
            }
            name = only_best(ranks, "sheets")
        else:
            name = named(sheet, book.sheet_names, "sheet")
        merges = path.suffix.lower() != ".ods"
        page = book.get_sheet_by_name(name, load_merged_cells=merges)
        check_size(page.total_height, page.total_width)
        rows = page.to_python(skip_empty_area=False, preserve_errors=True, empty_as_none=True)
        merged = page.merged_cell_ranges if merges else []
        system = WORKBOOK_1904 if counts_from_1904(path) else None

    stored = pd.DataFrame(rows, dtype=object)
    stored.index += 1
    for (top, left), (bottom, right) in merged:
        # A label merged down a column belongs to every row that it spans.
        if left == right and top < len(stored) and left < stored.shape[1]:
            stored.iloc[top : bottom + 1, left] = stored.iat[top, left]
    text = stored.map(_shown).astype("str").apply(tidy)
    typed = stored.map(lambda cell: isinstance(cell, int | float | dt.date | dt.timedelta))
    return Sheet(text, stored=stored.where(typed, None), date_system=system)


def read_arrow(path: Path) -> pd.DataFrame:
    """Read a Parquet or Feather file."""
    with path.open("rb") as file, as_data_error("a Parquet or Feather file"):
        if path.suffix.lower() in FEATHER:
            return pd.read_feather(file)
        limits.check_rows(read_metadata(file).num_rows)
        return pd.read_parquet(file, **INT96)


def read_statistical(path: Path, encoding: str | None, value_labels: bool) -> Reading:
    """Read a SAS, Stata or SPSS file."""
    package, function = STATISTICAL[path.suffix.lower()]
    reader = getattr(library("pyreadstat", "stats"), function)
    # A portable file carries its own character table, and its reader takes no other.
    options = {}
    if encoding and function != "read_por":
        options["encoding"] = codecs.lookup(encoding).name.replace("_", "-")
    with path.open("rb") as file, as_data_error("a SAS, Stata or SPSS file"):
        # Before its version 14, Stata did not record an encoding, and the library takes cp1252.
        unrecorded = package == "Stata" and not _UNICODE_STATA.match(file.read(31))
        file.seek(0)
        try:
            # Its own conversion knows few date formats, and leaves the others as counts.
            table, about = reader(
                file, disable_datetime_conversion=True, row_limit=limits.MAX_ROWS + 1, **options
            )
        except Exception as error:
            if isinstance(error, UnicodeError) or "encoding" in str(error):
                assumed = encoding or "UTF-8, or the encoding that the file states"
                raise encoding_error(f"Its text is not {assumed}.") from None
            raise
    notes = []
    for name, shown_as in about.original_variable_types.items():
        if shown_as and about.readstat_variable_types[name] != "string":
            try:
                table[name] = with_date_format(table[name], shown_as, package)
            except OverflowError:
                notes.append(
                    f"Column {name!r} is too large for the format {shown_as}: read as numbers."
                )
    for name, labels in about.variable_value_labels.items() if value_labels else ():
        if table[name].dtype.kind not in "mM":
            table[name] = labelled(table[name], labels)
    used = options.get("encoding") or about.file_encoding or ("cp1252" if unrecorded else "utf-8")
    return Reading(table, notes, used, not unrecorded, package)


def library(module: str, extra: str) -> Any:
    """Import the library of an extra, or say how to install it."""
    try:
        return import_module(module)
    except ImportError:
        raise DataError(
            f'This format needs the "{extra}" extra. Install it with: '
            f'pip install "bayes-surv[{extra}]"'
        ) from None


@contextmanager
def as_data_error(kind: str) -> Iterator[None]:
    """Report a library's failure on a file; none of them has one error class for it."""
    try:
        yield
    except DataError:
        raise
    except Exception as error:
        raise DataError(
            f"It cannot be read as {kind} ({error}). It may be damaged, protected by a password, "
            "or of another format than its name says."
        ) from error


def _rank(page: Any, wanted: Sequence[str]) -> tuple[int, bool, bool]:
    """Rank a sheet by the wanted names that it has, then by whether it looks like data."""
    rows = [[_shown(cell) for cell in row if cell != ""] for row in page.to_python(nrows=HEAD_ROWS)]
    names = max((count_wanted(row, wanted) for row in rows), default=0)
    return names, sum(len(row) > 1 and count_values(row) > 0 for row in rows) > 1, any(rows)


def only_best(ranks: Mapping[str, Any], kind: str) -> str:
    """Return the name that ranks highest, and refuse a tie."""
    if not ranks:
        raise DataError(f"It holds no {kind}.")
    best = [name for name, rank in ranks.items() if rank == max(ranks.values())]
    if len(best) > 1:
        raise DataError(
            f"The table could be any of the {kind} {', '.join(map(repr, best))}. "
            f"Name one, as in sheet={best[0]!r}.",
            options=["sheet"],
        )
    return best[0]


def named(choice: str | int, names: list[str], kind: str) -> str:
    """Find a sheet by its name, or else by its place, counted from 1."""
    known = {str(place): name for place, name in enumerate(names, 1)}
    if isinstance(choice, str):
        known |= {name.strip().casefold(): name for name in names} | {name: name for name in names}
    if name := known.get(str(choice)) or known.get(str(choice).strip().casefold()):
        return name
    raise DataError(f"It has no {kind} {choice!r}. {did_you_mean(choice, names)}")


def _shown(cell: Any) -> str:
    """Return a cell's text. Only an error cell, such as #DIV/0!, has a `value`."""
    if isinstance(cell, float):
        return str(cell).removesuffix(".0")
    return "" if cell is None else str(getattr(cell, "value", cell))


def labelled(codes: pd.Series, labels: Mapping[Any, str]) -> pd.Series:
    """Replace codes by labels, kept in code order so that the first is the reference level.

    Codes alone would enter a formula as a number, and 0 = dead would pass for a usual flag.
    """
    names = {code: labels.get(code) or _shown(code) for code in sorted(codes.dropna().unique())}
    if not names.keys() & labels.keys():
        return codes
    levels = pd.CategoricalDtype(list(dict.fromkeys(names.values())))
    return codes.map(names).astype(levels if names.keys() <= labels.keys() else "str")
