"""Filling the templates, which hold the report's sentences.

Each template in `sections/` is a set of macros. It words the facts that the Python file of the same
name works out, and which it reaches as `facts.<name>`. Every value on its way into a template goes
through `_shown`, and is then escaped.
"""

import re
from base64 import b64encode
from collections.abc import Callable, Iterable
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from functools import partial
from inspect import getmembers, isfunction
from typing import Any

import jinja2
from markupsafe import Markup

from bayes_surv.core.limits import SMALLEST_GROUP
from bayes_surv.core.note import Note, of_kind, other_than
from bayes_surv.core.wording import percent
from bayes_surv.report import sections, wording
from bayes_surv.report.drawing import as_svg
from bayes_surv.report.findings import Findings
from bayes_surv.report.privacy import SMALL_GROUP

_SPACE = re.compile(r"(?s)(<pre>.*?</pre>|<style>.*?</style>)|[ \n]+")


@dataclass(frozen=True)
class PageDraft:
    """A page in the making.

    Attributes
    ----------
    found : Findings
        The fit that the present part is about. It decides what may be named.
    for_reader : bool
        Whether that part is for the reader, who is spared the notes' advice on code.
    svgs, figures : dict
        Each figure's file, and its markup, by its name.
    """

    found: Findings
    for_reader: bool = False
    svgs: dict[str, bytes] = field(default_factory=dict)
    figures: dict[str, Markup] = field(default_factory=dict)


_DRAFT: ContextVar[PageDraft] = ContextVar("draft")


def fill(template: str, macro: str, draft: PageDraft, *arguments: Any) -> str:
    """Return the HTML of one of a template's macros, without the template's own line breaks."""

    def write() -> str:
        return str(getattr(_ENVIRONMENT.get_template(template).module, macro)(*arguments))

    return _SPACE.sub(lambda found: found[1] or " ", _under(draft, write)).replace("> <", ">\n<")


def _under(draft: PageDraft, write: Callable[[], str]) -> str:
    token = _DRAFT.set(draft)
    try:
        return write()
    finally:
        _DRAFT.reset(token)


def _within(caller: Callable[[], str], **changes: Any) -> str:
    """Fill a call block for another fit, or for the reader."""
    return _under(replace(_DRAFT.get(), **changes), caller)


def _shown(value: object) -> str:
    """Return a value as the page may show it: with no small group, and no code for the reader."""
    if isinstance(value, Markup):
        return value
    draft = _DRAFT.get()
    if isinstance(value, Note):
        note = draft.found.privacy.shown(value)
        value = note.statement if draft.for_reader else note
        if note.kind == "waning":
            value = draft.found.names.waning(note.facts["waning"])
    return draft.found.reword(str(value))


def _said(notes: Iterable[str]) -> Markup:
    """Return some notes as one paragraph, each once."""
    return Markup(" ").join(dict.fromkeys(map(_shown, notes)))


def _drawn(name: str, draw: Callable[..., Any], *arguments: Any, **options: Any) -> Markup:
    """Draw a figure, keep its file, and return that in base 64."""
    svg = _DRAFT.get().svgs[name] = as_svg(partial(draw, *arguments, **options))
    return Markup(b64encode(svg).decode())


_ENVIRONMENT = jinja2.Environment(
    loader=jinja2.PackageLoader("bayes_surv.report", "."),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    finalize=_shown,
    extensions=["jinja2.ext.do"],
)
_ENVIRONMENT.filters |= dict(getmembers(wording, isfunction))
_ENVIRONMENT.filters |= {
    "level": percent,
    "said": _said,
    "of_kind": of_kind,
    "other_than": other_than,
}
_ENVIRONMENT.globals |= {
    "facts": sections,
    "draft": _DRAFT.get,
    "within": _within,
    "drawn": _drawn,
    "zip": zip,
    "ABSENT": wording.ABSENT,
    "SMALL_GROUP": SMALL_GROUP,
    "SMALLEST_GROUP": SMALLEST_GROUP,
}
