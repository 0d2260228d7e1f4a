"""What `km` and `audit` do with a table between reading it and printing their result."""

import warnings
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

import pandas as pd

from bayes_surv.cli.options import check_output
from bayes_surv.core.columns import column
from bayes_surv.core.errors import DataError, ModelError, did_you_mean
from bayes_surv.core.labels import label_text, match_labels, read_labels
from bayes_surv.core.problems import strictly
from bayes_surv.tables.notes import warn, with_notes
from bayes_surv.tables.write import check_table_name
from bayes_surv.workflow.loading import as_of_notes


def select_rows(table: pd.DataFrame, conditions: list[str] | None) -> pd.DataFrame:
    """Return the rows that meet each COLUMN=VALUE. Values for one column are alternatives."""
    wanted: dict[str, list[str]] = {}
    for condition in conditions or ():
        name, equals, value = condition.partition("=")
        if not equals:
            raise ModelError(f"--where takes COLUMN=VALUE, as in PARAMCD=OS, not {condition!r}.")
        wanted.setdefault(name, []).append(label_text(value))
    for name, values in wanted.items():
        labels = strictly(read_labels, column(table, name), required=False)
        for value in values:
            if match_labels(labels, [value]).max() < 0:
                hint = did_you_mean(value, labels.categories)
                raise DataError(f"Column {name!r} has no value {value!r}. {hint}")
        kept = match_labels(labels, values) >= 0
        choice = " or ".join(map(repr, values))
        note = f"Kept {kept.sum():,} of {len(kept):,} rows, where {name!r} is {choice}."
        table = with_notes(table[kept], [note])
    return table


def check_table_output(output: Path | None, *inputs: Path | None) -> None:
    """Refuse what `check_output` does, and a format in which no table is written."""
    check_output(output, *inputs)
    if output:
        check_table_name(output)


def release_notes(table: pd.DataFrame) -> None:
    """Move a table's notes to standard error, so that its results do not print them again."""
    for note in [*table.attrs.pop("notes", ()), *as_of_notes(table)]:
        warn(note)


@contextmanager
def deferring_notes() -> Iterator[set[str]]:
    """Hold warnings back until the block ends, as a closed pipe would end the command early.

    Each is then given once, unless it is in the yielded set: those that the result shows.
    """
    shown: set[str] = set()
    caught: list[warnings.WarningMessage] = []
    try:
        with warnings.catch_warnings(record=True) as caught:
            yield shown
    finally:
        for warning in caught:
            if str(warning.message) not in shown:
                shown.add(str(warning.message))
                warnings.warn(warning.message, stacklevel=1)


def without_repeats(text: str, sentences: Collection[str]) -> str:
    """Return `text` with only the first of the lines that are one of the `sentences`."""
    lines: list[str] = []
    for line in text.split("\n"):
        if line not in sentences or line not in lines:
            lines.append(line)
    return "\n".join(lines)
