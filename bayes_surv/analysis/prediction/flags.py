"""Flags: why a row has no prediction, or none that a live subject would have."""

import numpy as np
import pandas as pd

from bayes_surv.core.errors import DataError
from bayes_surv.core.note import Note

ENDED = "ended by the landmark"
INVALID = "invalid: "
_ADVICE = 'To predict for the other rows, and have these flagged, pass `invalid="flag"`.'


def no_flags(rows: pd.DataFrame) -> pd.Series:
    """Return an empty flag for each row."""
    return pd.Series("", rows.index, "str", "flag")


def flag_invalid(error: DataError, index: pd.Index, invalid: str) -> pd.Series:
    """Return the flag of each row of `index` that `error` refuses, and "" for the others.

    Raises
    ------
    DataError
        `error` itself, unless `invalid` is "flag" and the fault lies in only some of the rows.
    """
    problems = error.problems
    if problems is None or not all(problem.droppable for problem in problems):
        raise error
    if problems.invalid.all() or not problems.index.equals(index):
        raise error
    if invalid != "flag":
        if Note.of(error.args[0]).kind != "advised":
            error.args = (Note(f"{error}\n{_ADVICE}", "advised"),)
            error.options += ("invalid",)
        raise error
    flags = np.full(len(index), "", object)
    for problem in problems:
        earlier = flags[problem.rows]
        start = np.where(earlier == "", INVALID, earlier + "; ")
        flags[problem.rows] = start + f"{problem.column} has {problem.what}"
    return pd.Series(flags, index, "str", "flag")


def invalid_notes(rows_by_flag: pd.Series) -> list[str]:
    """Return a note that counts the invalid rows by their reasons, from `flags.value_counts()`."""
    counts = rows_by_flag.drop(["", ENDED], errors="ignore")
    if counts.empty:
        return []
    reasons = [f"{str(flag)[len(INVALID) :]} ({count:,})" for flag, count in counts.head(5).items()]
    if len(counts) > len(reasons):
        reasons.append(f"other reasons ({counts.iloc[len(reasons) :].sum():,})")
    text = (
        f"Invalid, and left out of totals and averages: {counts.sum():,} of the "
        f"{rows_by_flag.sum():,} rows. The reasons: {', '.join(reasons)}."
    )
    return [Note(text, "invalid")]
