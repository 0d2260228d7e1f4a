"""The lines of a drafted analysis file: keys with their guesses or questions, and comments."""

import textwrap
from collections.abc import Iterable
from typing import NamedTuple

from bayes_surv.spec.toml_source import toml_scalar
from bayes_surv.workflow.analysis_file import QUESTION
from bayes_surv.workflow.drafting.columns import ColumnProfile

_WIDTH = 100
_LISTED = 100


class Entry(NamedTuple):
    """One key of the file, under its comment. A column stands for its name, and is then taken."""

    key: str
    value: str | int | ColumnProfile
    comment: str = ""

    @property
    def spelt(self) -> str:
        """The value in TOML."""
        return toml_scalar(self.value.name if isinstance(self.value, ColumnProfile) else self.value)


class Question(NamedTuple):
    """A key whose value only the user can give, perhaps from among the codes of a `column`.

    It is written as a table in the answer's place, and `read_analysis` refuses a file with one.
    The file holds none of the codes.
    """

    key: str
    text: str
    comment: str
    column: ColumnProfile | None = None

    @property
    def spelt(self) -> str:
        """The question in TOML."""
        return f"{{ {QUESTION} = {toml_scalar(self.text)} }}"


type Entries = list[Entry | Question]


def listed(columns: Iterable[ColumnProfile]) -> str:
    """Return the first hundred of some columns' names, quoted."""
    quoted = [toml_scalar(column.name) for column in columns]
    more = f" and {len(quoted) - _LISTED:,} more" if len(quoted) > _LISTED else ""
    return ", ".join(quoted[:_LISTED]) + more


def commented(text: str) -> list[str]:
    """Return `text` as comment lines."""
    lines = textwrap.wrap(text, _WIDTH - 2, break_long_words=False, break_on_hyphens=False)
    return [f"# {line}" for line in lines]
