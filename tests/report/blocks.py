"""A part of the page as a reader meets it: its paragraphs, tables and figures."""

import re
from dataclasses import dataclass

import pandas as pd
from markupsafe import Markup

from bayes_surv.report.contents import Contents
from bayes_surv.report.findings import Findings
from bayes_surv.report.sections.opening import headline
from bayes_surv.report.templating import PageDraft, fill


@dataclass
class Block:
    kind: str
    text: str = ""
    tone: str = ""
    caption: str = ""
    header: tuple = ()
    rows: tuple = ()
    name: str = ""
    alt: str = ""


class Section:
    """A section's template. Each macro returns its blocks, about the findings among its input."""

    def __init__(self, name):
        self.template = f"sections/{name}.html"

    def __getattr__(self, macro):
        def write(*arguments, found=None):
            draft = PageDraft(found or next(one for one in arguments if isinstance(one, Findings)))
            html = fill(self.template, macro, draft, *arguments)
            names = iter(draft.svgs)
            parts = re.findall(r'(?s)<(p|figure)(?: class="(\w*).*?")?>(.*?)</\1>', html)
            return [_block(*part, names) for part in parts]

        return write


def findings(fit):
    return Findings("", fit.fitted, fit.summary(), "", "", pd.DataFrame(), pd.DataFrame())


def lead_of(found, *predictions):
    return headline(Contents([found], predictions=predictions), found)


def finding(found, *predictions):
    """Return the paragraphs of the main finding."""
    return [block.text for block in Section("opening").finding(found, lead_of(found, *predictions))]


def other_effects(found):
    return Section("effects").effects(found, lead_of(found))


def _block(tag, style, html, names):
    if tag == "p":
        return Block("text", Markup(html).striptags(), style)
    (caption,) = _texts("figcaption", html)
    if style == "picture":
        alt = Markup(re.search(r'alt="(.*?)"', html, re.DOTALL)[1]).striptags()
        return Block(style, caption=caption, name=next(names), alt=alt)
    if style != "table":
        return Block(style, caption=caption)
    rows = [_texts("td", row) for row in html.split("<tr>")[2:]]
    return Block("table", caption=caption, header=_texts("th", html), rows=rows)


def _texts(tag, html):
    return [
        Markup(text).striptags() for text in re.findall(rf"(?s)<{tag}\b.*?>(.*?)</{tag}>", html)
    ]
