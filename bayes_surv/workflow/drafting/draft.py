"""The text of a drafted analysis file."""

import os
from collections.abc import Mapping
from itertools import starmap
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from bayes_surv.core.errors import DataError
from bayes_surv.workflow.drafting import names
from bayes_surv.workflow.drafting.columns import ColumnProfile, describe
from bayes_surv.workflow.drafting.entries import Entries, Entry, Question, commented, listed
from bayes_surv.workflow.drafting.outcomes import guess_cluster, guess_outcomes

_OPENING = """\
# A draft by `bayes-surv init`, from the names and contents of the table's columns.
# 1. Replace each { QUESTION = ... } with your answer. Until then the file is refused.
# 2. Correct what was guessed, and choose the covariates.
# 3. Try the file with `bayes-surv audit`, and then fit it with `bayes-surv run`."""
_CHOOSE = (
    'Choose the covariates, as in "arm + age". Take only what was known at the start: a value from '
    "later can give the outcome away. Put C() around a column of numeric codes, and backticks "
    "around a name with spaces or signs."
)


class Draft(NamedTuple):
    """An analysis file's `text`, its `questions` by line, and the `candidates` for covariates."""

    text: str
    questions: dict[int, Question]
    candidates: list[ColumnProfile]


def draft_analysis(table: pd.DataFrame, file: str, reading: Mapping[str, str | int]) -> Draft:
    """Draft the analysis of a table.

    Parameters
    ----------
    table : pandas.DataFrame
    file : str
        The table's path, as the analysis file is to give it.
    reading : mapping
        The options with which the table was read.
    """
    if table.empty:
        raise DataError(f"{file} has no rows of data, so nothing can be told of its columns.")
    columns = describe(table)
    if "header" not in reading and any(column.is_named_like_a_cell for column in columns):
        # Those names would be one subject's values, which the draft must not copy.
        raise DataError(
            f"Some columns of {file} are named by a number or a date, so it seems to lack a row of "
            "names. Add one. If the names are right, state their row with `header`.",
            options=["header"],
        )
    outcomes = guess_outcomes(columns)
    taken = outcomes.taken
    free = [column for column in columns if column not in taken]
    cluster = guess_cluster(free)
    candidates = [
        column
        for column in free
        if not (
            column.is_date or column.says(names.SUBJECT) or (cluster and column is cluster.value)
        )
    ]
    lines = _OPENING.splitlines()
    questions = {}

    def add(heading: str, entries: Entries) -> None:
        lines.extend(["", f"[{heading}]"])
        for entry in entries:
            lines.extend([*commented(entry.comment), f"{entry.key} = {entry.spelt}"])
            if isinstance(entry, Question):
                questions[len(lines)] = entry

    add("data", [Entry("file", file), *starmap(Entry, reading.items())])
    if outcomes.shape:
        add(f"data.{outcomes.shape}", outcomes.shaping)
    add("models.main", [*outcomes.model, cluster] if cluster else outcomes.model)
    if not cluster:
        lines.append('# No centre, trial or region was found. Name one as cluster = "...".')
    choice = f"{_CHOOSE} The candidates are {listed(candidates)}." if candidates else ""
    for entries in outcomes.endpoints:
        add("[models.main.endpoints]", [*entries, Entry("formula", "1", choice)])
        choice = ""
    for name, entries in outcomes.sections.items():
        add(name, entries)
    add("sampling", [Entry("seed", 1)])
    return Draft("\n".join(lines) + "\n", questions, candidates)


def path_from(analysis: Path, table: Path) -> str:
    """Return the path by which an analysis file finds a table: relative to its own folder."""
    target = table.expanduser().parent.resolve() / table.name
    try:
        path = Path(os.path.relpath(target, analysis.parent.resolve())).as_posix()
    except ValueError:  # They lie on different drives.
        return target.as_posix()
    # An analysis file takes a leading ~ for the home folder.
    return f"./{path}" if path.startswith("~") else path
