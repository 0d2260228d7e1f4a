"""Telling the user what was done to a table on its way in."""

import warnings
from collections.abc import Iterable, Sequence
from pathlib import Path

import pandas as pd

from bayes_surv.core.errors import AdvisingError


class DataWarning(AdvisingError, UserWarning):
    """A table was read, but rows were left out or something else deserves a look."""


#: A sentence, or a warning if it names an option.
type Note = str | DataWarning


def with_notes(table: pd.DataFrame, notes: Iterable[Note], *, quiet: bool = False) -> pd.DataFrame:
    """Warn of each note unless `quiet`, and keep it in `table.attrs["notes"]`.

    Notes say how the table was read. Reports repeat them, so they quote nothing about one person.
    """
    return _keep(table, "notes", notes, quiet)


def with_doubts(table: pd.DataFrame, doubts: Iterable[str]) -> pd.DataFrame:
    """Warn of each likely mistake that would change results, and keep it in `attrs["doubts"]`."""
    return _keep(table, "doubts", doubts, quiet=False)


def _keep(table: pd.DataFrame, key: str, notes: Iterable[Note], quiet: bool) -> pd.DataFrame:
    for note in notes:
        table.attrs[key] = list(dict.fromkeys([*table.attrs.get(key, ()), str(note)]))
        if not quiet:
            warn(note)
    return table


def warn(note: Note) -> None:
    """Give a `DataWarning` that points at the user's own line."""
    warnings.warn(note, DataWarning, skip_file_prefixes=(str(Path(__file__).parents[1]),))


def list_rows(rows: Sequence[object] | pd.Index) -> str:
    """Name the first few `rows`, and count the rest."""
    more = f" and {len(rows) - 5:,} more" if len(rows) > 5 else ""
    noun = "rows" if len(rows) > 1 else "row"
    return f"{noun} {', '.join(map(str, rows[:5]))}{more}"
