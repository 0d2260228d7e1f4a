"""Workbooks and the files of statistical packages, each through its own library."""

import datetime as dt
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bayes_surv.core import limits
from bayes_surv.core.errors import DataError, did_you_mean
from bayes_surv.data.sheet import HEAD_ROWS, Sheet, check_size, count_values, count_wanted, tidy

WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
ARROW = (".parquet", ".pq", ".feather", ".arrow")
R_FILES = (".rdata", ".rda", ".rds")
STATISTICAL = {
    ".sas7bdat": "read_sas7bdat",
    ".xpt": "read_xport",
    ".dta": "read_dta",
    ".sav": "read_sav",
    ".zsav": "read_sav",
    ".por": "read_por",
}


def read_workbook(path: Path, wanted: Sequence[str], sheet: str | int | None) -> Sheet:
    """Read the cells of the sheet that is named, or of the one that holds the table."""
    calamine = _library("python_calamine", "excel")
    with (
        path.open("rb") as file,
        _as_data_error("a workbook"),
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
            name = _only_best(ranks, "sheets")
        else:
            name = _named(sheet, book.sheet_names, "sheet")
        merges = path.suffix.lower() != ".ods"
        page = book.get_sheet_by_name(name, load_merged_cells=merges)
        check_size(page.total_height, page.total_width)
        rows = page.to_python(skip_empty_area=False, preserve_errors=True, empty_as_none=True)
        merged = page.merged_cell_ranges if merges else []

    stored = pd.DataFrame(rows, index=pd.RangeIndex(1, len(rows) + 1), dtype=object)
    for (top, left), (bottom, right) in merged:
        # A label merged down a column belongs to every row that it spans.
        if left == right and top < len(stored) and left < stored.shape[1]:
            stored.iloc[top : bottom + 1, left] = stored.iat[top, left]
    text = {i: tidy(stored[i].map(_shown).astype("str")) for i in stored}
    numbers = (int, float, dt.date, dt.timedelta)
    typed = stored.map(lambda cell: isinstance(cell, numbers))
    return Sheet(pd.DataFrame(text, index=stored.index), stored=stored.where(typed, None))


def read_arrow(path: Path) -> pd.DataFrame:
    """Read a Parquet or Feather file."""
    with path.open("rb") as file, _as_data_error("a Parquet or Feather file"):
        if path.suffix.lower() in (".feather", ".arrow"):
            return pd.read_feather(file)
        limits.check_rows(import_module("pyarrow.parquet").read_metadata(file).num_rows)
        return pd.read_parquet(file)


def read_statistical(path: Path, encoding: str | None, value_labels: bool) -> pd.DataFrame:
    """Read a SAS, Stata or SPSS file."""
    reader = getattr(_library("pyreadstat", "stats"), STATISTICAL[path.suffix.lower()])
    # A portable file carries its own character table, and its reader takes no other.
    options = {"encoding": encoding} if encoding and path.suffix.lower() != ".por" else {}
    with path.open("rb") as file, _as_data_error("a SAS, Stata or SPSS file"):
        table, about = reader(
            file, dates_as_pandas_datetime=True, row_limit=limits.MAX_ROWS + 1, **options
        )
    for name, labels in about.variable_value_labels.items() if value_labels else ():
        table[name] = _labelled(table[name], labels)
    return table


def read_r(
    path: Path, wanted: Sequence[str], name: str | int | None, encoding: str | None
) -> pd.DataFrame:
    """Read a data frame from an RData or RDS file. The library evaluates no R code."""
    rdata = _library("rdata", "r")
    classes = {
        **rdata.conversion.DEFAULT_CLASS_MAP,
        "Date": lambda days, _: _moments(days, "D"),
        "POSIXct": _r_moments,
        "difftime": lambda spans, about: _r_spans(spans, about["units"][0]),
    }
    with path.open("rb") as file, _as_data_error("an R file"), warnings.catch_warnings():
        # It warns of each class that it reads as its parent, such as a tibble as a data frame.
        warnings.simplefilter("ignore")
        read = rdata.read_rds if path.suffix.lower() == ".rds" else rdata.read_rda
        content = read(file, constructor_dict=classes, default_encoding=encoding)
    objects = content if isinstance(content, Mapping) else {path.stem: content}
    tables = {str(key): item for key, item in objects.items() if isinstance(item, pd.DataFrame)}
    if name is not None:
        return tables[_named(name, list(tables), "data frame")]
    ranks = {key: count_wanted(list(map(str, item)), wanted) for key, item in tables.items()}
    return tables[_only_best(ranks, "data frames")]


def _library(module: str, extra: str) -> Any:
    try:
        return import_module(module)
    except ImportError:
        raise DataError(
            f'This format needs the "{extra}" extra. Install it with: '
            f'pip install "bayes-surv[{extra}]"'
        ) from None


@contextmanager
def _as_data_error(kind: str) -> Iterator[None]:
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


def _only_best(ranks: Mapping[str, Any], kind: str) -> str:
    if not ranks:
        raise DataError(f"It holds no {kind}.")
    best = [name for name, rank in ranks.items() if rank == max(ranks.values())]
    if len(best) > 1:
        raise DataError(
            f"The table could be any of the {kind} {', '.join(map(repr, best))}. "
            f"Name one, as in sheet={best[0]!r}."
        )
    return best[0]


def _named(choice: str | int, names: list[str], kind: str) -> str:
    """Find a sheet by its name, or else by its place, counted from 1."""
    known = {str(place): name for place, name in enumerate(names, 1)}
    if isinstance(choice, str):
        known |= {name.strip().casefold(): name for name in names} | {name: name for name in names}
    if name := known.get(str(choice)) or known.get(str(choice).strip().casefold()):
        return name
    raise DataError(f"It has no {kind} {choice!r}. {did_you_mean(choice, names)}")


def _shown(cell: Any) -> str:
    match cell:
        case None:
            return ""
        case float():
            return str(cell).removesuffix(".0")
        case str() | int() | dt.date() | dt.time() | dt.timedelta():
            return str(cell)
    return str(cell.value)  # An error cell, such as #DIV/0!


def _labelled(codes: pd.Series, labels: Mapping[Any, str]) -> pd.Series:
    """Replace codes by labels, kept in code order so that the first is the reference level.

    Codes alone would enter a formula as a number, and 0 = dead would pass for a usual flag.
    """
    names = {code: labels.get(code) or _shown(code) for code in sorted(codes.dropna().unique())}
    if not names.keys() & labels.keys():
        return codes
    if not names.keys() <= labels.keys():
        return codes.map(names).astype("str")
    return codes.map(names).astype(pd.CategoricalDtype(list(dict.fromkeys(names.values()))))


def _floats(values: Any) -> np.ndarray:
    return np.ma.filled(np.ma.asarray(values, dtype=float), np.nan)


def _moments(values: Any, unit: str) -> pd.DatetimeIndex:
    return pd.to_datetime(_floats(values), unit=unit)


def _r_moments(seconds: Any, about: Mapping[str, Any]) -> pd.DatetimeIndex:
    zone = str(about.get("tzone", [""])[0]) or "UTC"
    return _moments(seconds, "s").tz_localize("UTC").tz_convert(zone)


def _r_spans(values: Any, unit: str) -> pd.TimedeltaIndex:
    seconds = {"secs": 1, "mins": 60, "hours": 3600, "days": 86_400, "weeks": 604_800}[str(unit)]
    return pd.to_timedelta(_floats(values) * seconds, unit="s")
