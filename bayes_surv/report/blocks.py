"""What a page is made of. Every string is plain text, which the template escapes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Literal

type Tone = Literal["plain", "good", "bad", "aside"]


@dataclass(frozen=True)
class Text:
    """A paragraph, which may open with a bold `lead`."""

    kind: ClassVar[str] = "text"
    text: str
    tone: Tone = "plain"
    lead: str = ""


@dataclass(frozen=True)
class Bullets:
    """A list."""

    kind: ClassVar[str] = "bullets"
    items: Sequence[str]


@dataclass(frozen=True)
class Table:
    """A table whose first `labels` columns are words, and the rest formatted numbers."""

    kind: ClassVar[str] = "table"
    caption: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    labels: int = 1


@dataclass(frozen=True)
class Picture:
    """A figure. `name` is the stem of its file, and `alt` says what it shows."""

    kind: ClassVar[str] = "picture"
    name: str
    alt: str
    caption: str
    svg: bytes


type Block = Text | Bullets | Table | Picture


@dataclass(frozen=True)
class Section:
    """A titled run of blocks. One without blocks is left out of the page."""

    title: str
    blocks: Sequence[Block]
