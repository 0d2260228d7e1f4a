"""The look that every figure shares. Nothing here changes matplotlib's global settings."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from math import ceil
from textwrap import fill
from typing import TYPE_CHECKING, Any

import numpy as np

from bayes_surv.core.errors import ModelError
from bayes_surv.core.process_lock import PROCESS_LOCK
from bayes_surv.core.tidy import MEAN
from bayes_surv.core.wording import with_unit

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# Okabe and Ito's colour-blind safe palette, without its yellow, which is faint on white.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
BLUE, ORANGE = COLOURS[:2]
GREY = "#6E6E6E"
#: The style of a line of reference.
GUIDE: dict[str, Any] = {"color": GREY, "linewidth": 1, "linestyle": "--", "zorder": 0}
_DASHES = ("-", "--", "-.", ":")
_DETACHED: ContextVar[list[Figure] | None] = ContextVar("detached_figures", default=None)


def colour(index: int) -> str:
    """Return the colour of series number `index`; the palette repeats."""
    return COLOURS[index % len(COLOURS)]


def line_style(index: int, dash: int | None = None) -> dict[str, Any]:
    """Return `color` and `linestyle` for series number `index`, distinct for 28 series."""
    dash = index // len(COLOURS) if dash is None else dash
    return {"color": colour(index), "linestyle": _DASHES[dash % len(_DASHES)]}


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


def shown(label: object, width: int = 40) -> str:
    """Return a user's label as matplotlib needs it: `wrapped` and `literal`."""
    return literal(wrapped(label, width))


def time_label(unit: str | None) -> str:
    """Return the label of a time axis."""
    return with_unit("Time", unit)


def set_title(ax: Axes, title: object, width: int = 40) -> None:
    """Write a panel's title above its left end."""
    ax.set_title(shown(title, width), fontsize="medium", loc="left")


def shade(ax: Axes, x: Any, lower: Any, upper: Any, color: str = BLUE, **options: Any) -> None:
    """Fill a band faintly."""
    ax.fill_between(x, lower, upper, color=color, alpha=0.2, linewidth=0, **options)


def draw_band(
    ax: Axes, x: Any, limits: Any, index: int = 0, name: object = "", width: int = 40, **line: Any
) -> None:
    """Draw series number `index` from its (n, 3) `limits`: an estimate and its band."""
    middle, lower, upper = np.asarray(limits).T
    shade(ax, x, lower, upper, colour(index))
    ax.plot(x, middle, **line_style(index), label=shown(name, width), **line)


def draw_bands(
    ax: Axes, series: Iterable[tuple[Any, Any]], columns: list[str] = MEAN, width: int = 40
) -> None:
    """Draw each named table's estimate and band, which are these `columns`, over its `time`."""
    for index, (name, rows) in enumerate(series):
        draw_band(ax, rows["time"], rows[columns], index, name, width)


def draw_intervals(
    ax: Axes,
    places: Any,
    limits: Any,
    color: str,
    name: object = "",
    marker: str = "o",
    width: float = 1.6,
    upright: bool = False,
) -> None:
    """Draw (n, 3) `limits` as points with their intervals, which lie level or `upright`."""
    middle, lower, upper = np.asarray(limits, float).T
    lines, points = (ax.vlines, (places, middle)) if upright else (ax.hlines, (middle, places))
    lines(places, lower, upper, color, linewidth=width)
    ax.plot(*points, marker, color=color, markersize=3 * width, label=shown(name))


def name_series(ax: Axes, **options: Any) -> None:
    """Draw a legend inside the axes, if they hold several named series."""
    _, names = ax.get_legend_handles_labels()
    if len(names) > 1:
        ax.legend(frameon=False, **options)


def draw_legend(grid: Any, above: bool, title: str | None = None, **inside: Any) -> None:
    """Draw the first panel's legend `above` all panels of the figure, or else inside that panel."""
    ax = grid[0]
    if above:
        entries = ax.get_legend_handles_labels()
        ax.figure.legend(*entries, frameon=False, title=title, loc="outside upper center", ncols=3)
    else:
        ax.legend(frameon=False, title=title, **inside)
        finish(ax)


def labelled(ax: Axes, xlabel: str, ylabel: str = "", **settings: Any) -> Axes:
    """Label both axes with text that may be a user's, apply any `settings`, and `finish`."""
    ax.set(xlabel=literal(xlabel), **settings)
    ax.set_ylabel(literal(ylabel), wrap=True)
    return finish(ax)


def axes(ax: Axes | None = None, figsize: tuple[float, float] = (6.4, 4.2)) -> Axes:
    """Return `ax`, or the axes of a new figure of `figsize` inches, with two spines."""
    if ax is None:
        return panels(1, *figsize)[0]
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def panels(
    count: int, width: float, height: float, columns: int | None = None, **options: Any
) -> Any:
    """Return an array of `count` axes of a new figure, by default in one row.

    The figure is `width` inches wide, and `height` for each row, less the margin that they share.
    `options` go to `matplotlib.figure.Figure.subplots`.
    """
    from .fonts import AnyScriptFigure

    columns = columns or count
    rows = ceil(count / columns)
    size = width, 0.4 + rows * (height - 0.4)
    figure: Figure
    if (detached := _DETACHED.get()) is not None:
        figure = AnyScriptFigure(size, layout="constrained")
        detached.append(figure)
    else:
        from matplotlib import pyplot

        with PROCESS_LOCK:  # pyplot can give two threads the same number, and so the same figure
            figure = pyplot.figure(figsize=size, layout="constrained", FigureClass=AnyScriptFigure)
    grid = np.ravel(figure.subplots(rows, columns, **options))
    for ax in grid:
        axes(ax)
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
