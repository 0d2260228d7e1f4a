"""The lines of a drafted analysis file: keys with their guesses or questions, and comments."""

import json
import re
import textwrap
from collections.abc import Iterable
from typing import NamedTuple

import pandas as pd

from bayes_surv.workflow.analysis_file import QUESTION

_WIDTH = 100
_LISTED = 100


class Unanswered(NamedTuple):
    """A value that only the user can give.

    It is written as a table in the answer's place, and `read_analysis` refuses a file with one.

    Attributes
    ----------
    text : str
    column : pandas.Series or None
        A column whose codes the user needs for the answer. The file does not hold them.
    """

    text: str
    column: pd.Series | None = None


class Entry(NamedTuple):
    """One key of the file, under its comment."""

    key: str
    value: str | int | Unanswered
    comment: str = ""

    @property
    def lines(self) -> list[str]:
        """The comment's lines, and last the key's."""
        if isinstance(self.value, Unanswered):
            value = f"{{ {QUESTION} = {string(self.value.text)} }}"
        else:
            value = string(self.value) if isinstance(self.value, str) else json.dumps(self.value)
        return [*commented(self.comment), f"{self.key} = {value}"]


def string(text: str) -> str:
    """Return `text` as a TOML string on one line, which is also safe inside a comment."""
    spelt = json.dumps(text, ensure_ascii=False)
    return "".join(each if each.isprintable() else f"\\U{ord(each):08x}" for each in spelt)


def key(name: str) -> str:
    """Return `name` as a TOML key."""
    return name if re.fullmatch(r"[A-Za-z0-9_-]+", name) else string(name)


def listed(names: Iterable[str]) -> str:
    """Return the first hundred of some columns' names, quoted."""
    quoted = [string(name) for name in names]
    more = f" and {len(quoted) - _LISTED:,} more" if len(quoted) > _LISTED else ""
    return ", ".join(quoted[:_LISTED]) + more


def commented(text: str) -> list[str]:
    """Return `text` as comment lines."""
    lines = textwrap.wrap(text, _WIDTH - 2, break_long_words=False, break_on_hyphens=False)
    return [f"# {line}" for line in lines]
