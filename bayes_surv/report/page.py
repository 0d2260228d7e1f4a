"""The report as one self-contained HTML page. `page.html` puts its sections in order."""

import re
from base64 import b64encode
from dataclasses import dataclass
from hashlib import sha256
from importlib.resources import files
from pathlib import Path

from markupsafe import Markup

from bayes_surv.core.files import write_atomically
from bayes_surv.report.contents import Contents
from bayes_surv.report.sections.opening import headline
from bayes_surv.report.templating import PageDraft, fill


@dataclass(frozen=True)
class Page:
    """The HTML, and the figures in it by name."""

    html: bytes
    figures: dict[str, bytes]

    def write(self, path: str | Path, figures: str | Path | None) -> Path:
        """Write the page and, if their folder is given, the figures."""
        if figures is not None:
            Path(figures).expanduser().mkdir(parents=True, exist_ok=True)
            for name, svg in self.figures.items():
                write_atomically(Path(figures, name), svg)
        return write_atomically(path, self.html)


def render(contents: Contents) -> Page:
    """Return the page. It depends on `contents` alone: on no clock, path or random number."""
    style = files(__package__).joinpath("page.css").read_text("utf-8")
    digest = b64encode(sha256(style.encode()).digest()).decode()
    draft = PageDraft(contents.main)
    html = fill("page.html", "page", draft, contents, Markup(style), digest).strip()
    figures = {f"{name}.svg": svg for name, svg in draft.svgs.items()}
    return Page(html.encode(errors="replace"), figures)


def main_finding(contents: Contents) -> list[str]:
    """Return the first screen's main finding as plain text, a line for each paragraph."""
    main = contents.main
    html = fill("sections/opening.html", "finding", PageDraft(main), main, headline(contents, main))
    return [Markup(text).striptags() for text in re.findall(r"(?s)<p\b.*?</p>", html)]
