"""The look that every figure shares. Nothing here changes matplotlib's global settings."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from math import ceil
from textwrap import fill
from typing import TYPE_CHECKING, Any

import numpy as np

from bayes_surv.core.errors import ModelError
from bayes_surv.core.process_lock import PROCESS_LOCK

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# Okabe and Ito's colour-blind safe palette, without its yellow, which is faint on white.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
GREY = "#6E6E6E"
#: The style of a line of reference.
GUIDE: dict[str, Any] = {"color": GREY, "linewidth": 1, "linestyle": "--", "zorder": 0}
_DASHES = ("-", "--", "-.", ":")
_DETACHED: ContextVar[list[Figure] | None] = ContextVar("detached_figures", default=None)


def colour(index: int) -> str:
    """Return the colour of series number `index`; the palette repeats."""
    return COLOURS[index % len(COLOURS)]


def line_style(index: int) -> dict[str, Any]:
    """Return `color` and `linestyle` for series number `index`, distinct for 28 series."""
    return {"color": colour(index), "linestyle": _DASHES[index // len(COLOURS) % len(_DASHES)]}


def literal(text: object) -> str:
    """Return `text` so that matplotlib draws it as written.

    Dollar signs would start TeX, and a leading underscore would hide a legend entry.
    """
    escaped = re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", " ", str(text).replace("$", r"\$"))
    return f"\N{ZERO WIDTH SPACE}{escaped}" if escaped.startswith("_") else escaped


def wrapped(label: object, width: int = 40) -> str:
    """Return a label in lines that leave room for the figure. Only a very long one is cut."""
    text = str(label)
    return text if len(text) <= width else fill(text, width, max_lines=5, placeholder="…")


def time_label(unit: str | None) -> str:
    """Return the label of a time axis."""
    return f"Time ({unit})" if unit else "Time"


def set_title(ax: Axes, title: object, width: int = 40) -> None:
    """Write a panel's title above its left end."""
    ax.set_title(literal(wrapped(title, width)), fontsize="medium", loc="left")


def draw_band(ax: Axes, x: Any, limits: Any, index: int, name: object, width: int = 40) -> None:
    """Draw series number `index` from its (n, 3) `limits`: an estimate and its band."""
    middle, lower, upper = np.asarray(limits).T
    ax.fill_between(x, lower, upper, color=colour(index), alpha=0.2, linewidth=0)
    ax.plot(x, middle, **line_style(index), label=literal(wrapped(name, width)))


def axes(ax: Axes | None = None, figsize: tuple[float, float] = (6.4, 4.2)) -> Axes:
    """Return `ax`, or the axes of a new figure of `figsize` inches, with two spines."""
    if ax is None:
        return panels(1, 1, figsize)[1][0, 0]
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def panels(
    rows: int, columns: int, figsize: tuple[float, float], **options: Any
) -> tuple[Figure, np.ndarray]:
    """Return a new figure and its `rows` by `columns` array of axes.

    `options` go to `matplotlib.figure.Figure.subplots`.
    """
    from .fonts import AnyScriptFigure

    figure: Figure
    if (detached := _DETACHED.get()) is not None:
        figure = AnyScriptFigure(figsize=figsize, layout="constrained")
        detached.append(figure)
    else:
        from matplotlib import pyplot

        with PROCESS_LOCK:  # pyplot can give two threads the same number, and so the same figure
            figure = pyplot.figure(
                figsize=figsize, layout="constrained", FigureClass=AnyScriptFigure
            )
    grid = figure.subplots(rows, columns, squeeze=False, **options)
    for ax in grid.flat:
        axes(ax)
    return figure, grid


def wrapped_panels(
    count: int, columns: int, width: float, heights: tuple[float, float], **options: Any
) -> np.ndarray:
    """Return `count` axes of a new figure, in rows. `heights` are its margin's and each row's."""
    rows = ceil(count / columns)
    grid = panels(rows, columns, (width, heights[0] + heights[1] * rows), **options)[1].ravel()
    for spare in grid[count:]:
        spare.remove()
    return grid[:count]


def require_axes(ax: Any, count: int) -> np.ndarray:
    """Return a caller's axes as a flat array, which must have one for each of `count` panels."""
    if np.size(ax) != count:
        raise ModelError(f"This figure has {count} panels, so `ax` needs as many axes.")
    return np.ravel(ax)


def shade_extrapolation(ax: Axes, follow_up: float, end: float) -> None:
    """End the time axis at `end`, and shade what lies past the follow-up."""
    ax.set_xlim(0, end)
    if end > follow_up:
        ax.axvspan(follow_up, end, color=GREY, alpha=0.1, linewidth=0, zorder=0)


@contextmanager
def outside_pyplot() -> Iterator[list[Figure]]:
    """Collect this thread's new figures in a list. pyplot neither shows nor keeps them."""
    figures: list[Figure] = []
    token = _DETACHED.set(figures)
    try:
        yield figures
    finally:
        _DETACHED.reset(token)


def finish(ax: Axes) -> Axes:
    """Give the labels of `ax` fonts that hold their characters, and return it.

    Figures made here do so by themselves; axes that a caller passed in need this last step.
    """
    from .fonts import add_fallback_fonts

    add_fallback_fonts(ax)
    return ax
