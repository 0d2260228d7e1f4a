"""Fonts for labels in any script. matplotlib's default font lacks Chinese, Korean and more."""

from functools import cache

from matplotlib import font_manager
from matplotlib.artist import Artist
from matplotlib.backend_bases import RendererBase
from matplotlib.figure import Figure
from matplotlib.text import Text


class AnyScriptFigure(Figure):
    """A figure that finds a font for each label just before it is drawn."""

    def draw(self, renderer: RendererBase) -> None:
        add_fallback_fonts(self)
        super().draw(renderer)


def add_fallback_fonts(artist: Artist) -> None:
    """Add installed fonts to each text under `artist` whose own font lacks a character."""
    for text in artist.findobj(Text):
        if text.get_text().isascii():
            continue
        font = font_manager.get_font(font_manager.findfont(text.get_fontproperties()))
        lacking = [c for c in text.get_text() if c != "\n" and not font.get_char_index(ord(c))]
        families = [*text.get_fontfamily(), *filter(None, map(_family_with, lacking))]
        text.set_fontfamily(list(dict.fromkeys(families)))


@cache
def _family_with(character: str) -> str | None:
    # matplotlib ships Last Resort, which has a placeholder for every character. Naming it says
    # that a placeholder is wanted, so no warning is raised.
    regular = {
        font.name
        for font in font_manager.fontManager.ttflist
        if font.weight == 400 and font.style == "normal" and "Emoji" not in font.name
    }
    for name in sorted(
        regular, key=lambda n: ("Last Resort" in n, "Sans" not in n, "Mono" in n, n)
    ):
        path = font_manager.findfont(font_manager.FontProperties(family=[name]))
        if "Last Resort" in name or font_manager.get_font(path).get_char_index(ord(character)):
            return name
    return None
