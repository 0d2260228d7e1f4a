"""A result's note: a sentence that also carries the facts behind it."""

from collections.abc import Iterable
from typing import Any, Self


class Note(str):
    """A sentence or two for the reader. Code reads its fields, and never its words.

    A note that no code needs to tell from the others may be a plain `str`.

    Attributes
    ----------
    statement, advice : str
        The two parts of the text. The advice speaks of code, so a report keeps it for the appendix.
    kind : str
        What it is about, such as "waning" or "total".
    groups : tuple of (column, value)
        The groups of subjects that it names.
    terms : tuple of (event, term)
        The effects that it names, each by its hazard's label and a column of the design.
    unnamed : str
        What a report says in its place if one of those is a small group. With neither `groups` nor
        `terms`, the note names things whose size is unknown, and a report always says this.
    facts : dict
        The numbers and names from which it was worded.
    """

    statement: str
    advice: str
    kind: str
    groups: tuple[tuple[str, object], ...]
    terms: tuple[tuple[str, str], ...]
    unnamed: str
    facts: dict[str, Any]

    def __new__(
        cls,
        statement: str,
        kind: str = "",
        *,
        advice: str = "",
        groups: Iterable[tuple[str, object]] = (),
        terms: Iterable[tuple[str, str]] = (),
        unnamed: str = "",
        **facts: Any,
    ) -> Self:
        note = super().__new__(cls, f"{statement} {advice}".strip())
        note.statement, note.advice, note.kind = statement, advice, kind
        note.groups, note.terms = tuple(groups), tuple(terms)
        note.unnamed, note.facts = unnamed, facts
        return note

    @classmethod
    def of(cls, text: str) -> "Note":
        """Return a plain sentence as a note without facts, and a note as it is."""
        return text if isinstance(text, Note) else cls(text)

    def led_by(self, words: str) -> "Note":
        """Return the note with some words before it, such as the name of its model."""
        return Note(
            words + self.statement,
            self.kind,
            advice=self.advice,
            groups=self.groups,
            terms=self.terms,
            unnamed=self.unnamed and words + self.unnamed,
            **self.facts,
        )


def of_kind(notes: Iterable[str], kind: str) -> list[Note]:
    """Return the notes of one `kind`."""
    return [note for note in map(Note.of, notes) if note.kind == kind]


def other_than(notes: Iterable[str], kind: str) -> list[Note]:
    """Return the notes that are not of this `kind`."""
    return [note for note in map(Note.of, notes) if note.kind != kind]
