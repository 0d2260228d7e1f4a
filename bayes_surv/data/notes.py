"""Telling the user what was done to a table on its way in."""

import warnings
from collections.abc import Iterable, Sequence
from pathlib import Path

import pandas as pd


class DataWarning(UserWarning):
    """A table was read, but rows were left out or something else deserves a look."""


def with_notes(table: pd.DataFrame, notes: Iterable[str]) -> pd.DataFrame:
    """Warn of each note, and keep it in `table.attrs["notes"]` for whoever reports on the data."""
    for note in notes:
        table.attrs["notes"] = [*table.attrs.get("notes", ()), note]
        warn(note)
    return table


def warn(note: str) -> None:
    """Give a `DataWarning` that points at the user's own line."""
    warnings.warn(note, DataWarning, skip_file_prefixes=(str(Path(__file__).parents[1]),))


def list_rows(rows: Sequence[object] | pd.Index) -> str:
    """Name the first few `rows`, and count the rest."""
    more = f" and {len(rows) - 5:,} more" if len(rows) > 5 else ""
    return f"row{'s' * (len(rows) > 1)} {', '.join(map(str, rows[:5]))}{more}"
