"""Reading a table from a file, whatever saved it."""

import codecs
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from os import PathLike
from pathlib import Path

import pandas as pd

from bayes_surv.core.columns import as_list
from bayes_surv.core.errors import DataError, ModelError, did_you_mean, errors_led_by, one_of
from bayes_surv.core.limits import check_rows
from bayes_surv.tables.cells import type_columns
from bayes_surv.tables.date_formats import DATE_SYSTEM
from bayes_surv.tables.delimited import read_grid
from bayes_surv.tables.encoding import ENCODINGS, note_encoding
from bayes_surv.tables.formats import (
    FEATHER,
    NO_TABLES,
    PARQUET,
    STATISTICAL,
    WORKBOOKS,
    Reading,
    read_arrow,
    read_statistical,
    read_workbook,
)
from bayes_surv.tables.notes import list_rows, with_notes
from bayes_surv.tables.r_files import R_FILES, read_r
from bayes_surv.tables.sheet import HEAD_ROWS, Sheet, count_values, extract, find_header, name_key

_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}
#: The formats whose columns have types, where those of a sheet have only cells.
TYPED = (*PARQUET, *FEATHER, *STATISTICAL, *R_FILES)


def read_table(
    path: str | PathLike[str],
    *,
    columns: Iterable[str] | None = None,
    encoding: str | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    header: int | None = None,
    sheet: str | int | None = None,
    value_labels: bool = True,
) -> pd.DataFrame:
    """Read a local CSV, TSV, Excel, Parquet, SAS, Stata, SPSS or R file.

    The extension decides the format. Options are needed only where a file can be read two ways,
    and then the error says which.

    Parameters
    ----------
    path : str or path
    columns : iterable of str, optional
        Names that you expect. They help to find the header, the separator and the sheet, and a
        column spelt a little differently ("OS Days" for "os_days") takes the name given here.
        All columns are still returned.
    encoding : str, optional
        By default UTF-8, UTF-16 and the usual Windows encodings are told apart. The last is a
        guess, so a warning names the encoding and shows a label as it was read.
    separator : str, optional
        One character, or "tab" or "space".
    decimal : {".", ","}, optional
    header : int, optional
        The row that holds the column names, counted from 1.
    sheet : str or int, optional
        A workbook's sheet or an RData file's data frame: its name, or its place counted from 1.
    value_labels : bool
        Whether labelled Stata, SPSS and R columns arrive as their labels or as their codes.

    Returns
    -------
    pandas.DataFrame
        The index holds the row numbers that a spreadsheet shows for the file. A column is numeric
        if that loses nothing; one with "007", "n/a" or "<5" stays text, and is understood
        wherever it is used.

    Raises
    ------
    DataError
        If the file is missing, damaged or ambiguous, or its format needs an extra.

    Warns
    -----
    DataWarning
        Of rows that are left out as no data, such as totals, and of a guessed encoding.
        `attrs["notes"]` repeats them.
    """
    wanted = [] if columns is None else [str(name) for name in as_list(columns)]
    separator = check_options(encoding, separator, decimal)
    with opening(path) as file:
        suffix = file.suffix.lower()
        if suffix in STATISTICAL:
            reading = read_statistical(file, encoding, value_labels)
        elif suffix in R_FILES:
            reading = read_r(file, wanted, sheet, encoding, value_labels)
        elif suffix in TYPED:
            reading = Reading(read_arrow(file))
        else:
            grid = read_sheet(file, wanted, encoding, separator, sheet)
            reading = _from_grid(grid, wanted, header, decimal)
        table = numbered(reading.table, wanted) if suffix in TYPED else reading.table
    if reading.date_system:
        table.attrs[DATE_SYSTEM] = reading.date_system
    note_encoding(table, reading.encoding, bool(encoding) or reading.declared)
    return with_notes(table, reading.notes)


def read_sheet(
    file: Path,
    wanted: Sequence[str],
    encoding: str | None,
    separator: str | None,
    sheet: str | int | None,
) -> Sheet:
    """Read all the cells of a workbook or a text file."""
    suffix = file.suffix.lower()
    if suffix in NO_TABLES:
        raise DataError("Unpack it, or save the table as CSV, Excel or Parquet.")
    if suffix in WORKBOOKS:
        return read_workbook(file, wanted, sheet)
    return read_grid(file, wanted, encoding, separator)


def check_options(encoding: str | None, separator: str | None, decimal: str | None) -> str | None:
    """Refuse options that cannot work, and return the separator as one character."""
    if decimal is not None:
        one_of("decimal mark", decimal, [".", ","])
    if encoding is not None:
        try:
            "a".encode(codecs.lookup(encoding).name)
        except (LookupError, ValueError):
            message = f"Unknown encoding {encoding!r}. {did_you_mean(encoding, ENCODINGS)}"
            raise ModelError(message) from None
    if separator is not None:
        separator = _SEPARATOR_NAMES.get(separator.lower(), separator)
        if len(separator) != 1 or separator in '"\r\n':
            raise ModelError(f'The separator must be one character or "tab", not {separator!r}.')
    return separator


@contextmanager
def opening(path: str | PathLike[str]) -> Iterator[Path]:
    """Yield a local file that is not empty, and name it in any error while it is read."""
    file = _local_file(path)
    try:
        with errors_led_by(f"Cannot read {file}. "):
            if file.is_file() and not file.stat().st_size:
                raise DataError("It is empty.")
            yield file
    except OSError as error:
        raise DataError(f"Cannot read {file}: {error.strerror}.") from error


def _local_file(path: str | PathLike[str]) -> Path:
    """Return the path of a file on this machine, or refuse it."""
    if not isinstance(path, str | PathLike):
        raise DataError(
            f"Expected a file's path, but got a {type(path).__name__}. A table needs no reading; "
            "write other content to a file first."
        )
    if "://" in str(path):
        raise DataError(f"Cannot read {path}. Only local files are read: download it first.")
    file = Path(path)
    try:
        file = file.expanduser()
        if file.exists():
            return file
        beside = [other.name for other in file.parent.iterdir() if other.suffix]
    except (OSError, RuntimeError):
        beside = []
    hint = did_you_mean(file.name, beside)
    raise DataError(f"There is no file {file}. {hint if hint.startswith('Did') else ''}".rstrip())


def _from_grid(
    grid: Sheet, wanted: Sequence[str], header: int | None, decimal: str | None
) -> Reading:
    body, found, notes = extract(grid, find_header(grid.text, wanted) if header is None else header)
    positions = list(found)
    names = _as_wanted(list(found.values()), wanted)
    text = body[positions].set_axis(names, axis=1)
    stored = None
    if grid.stored is not None:
        stored = grid.stored.loc[body.index, positions].set_axis(names, axis=1)
    table, more = type_columns(text, stored, grid.separator, decimal, wanted or names)
    all_notes = [*notes, *more, *_na_labels(text, wanted)]
    return Reading(table, all_notes, grid.encoding, declared=False, date_system=grid.date_system)


def _na_labels(text: pd.DataFrame, wanted: Sequence[str]) -> list[str]:
    """Note NA among words: readr writes it for a missing value, and others for North America."""
    notes = []
    for name in text.columns.intersection(list(wanted)):
        rows = text.index[text[name] == "NA"]
        if len(rows) and not count_values(text[name].unique()[:HEAD_ROWS].tolist()):
            notes.append(
                f"Column {name!r} has NA in {list_rows(rows)}. As a group or covariate that is a "
                "label of its own. If it means a missing value, leave those cells blank."
            )
    return notes


def numbered(table: pd.DataFrame, wanted: Sequence[str], first: int = 1) -> pd.DataFrame:
    """Count a typed file's rows from `first`, and give its columns the `wanted` spellings."""
    check_rows(len(table))
    named = [name for name in table.index.names if name is not None and name not in table]
    table = table.reset_index(named) if named else table
    names = _as_wanted(list(map(str, table.columns)), wanted)
    return table.set_axis(names, axis=1).set_axis(pd.RangeIndex(first, first + len(table)))


def _as_wanted(names: list[str], wanted: Sequence[str]) -> list[str]:
    """Give each column the wanted name that it alone resembles."""
    keys = [name_key(name) for name in names]
    counts = Counter(keys)
    absent = {name_key(name): name for name in wanted if name not in names}
    return [
        absent.get(key, name) if counts[key] == 1 and name not in wanted else name
        for name, key in zip(names, keys, strict=True)
    ]
