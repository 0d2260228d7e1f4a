"""Estimates with intervals, one to a row."""

from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from itertools import repeat
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from bayes_surv.core.arrays import Floats
from bayes_surv.plots.style import (
    GUIDE,
    axes,
    colour,
    draw_intervals,
    labelled,
    literal,
    name_series,
    wrapped,
)


def plot_forest(
    labels: Iterable[object],
    limits: ArrayLike,
    xlabel: str,
    reference: float | None = None,
    *,
    groups: Iterable[object] | None = None,
    headings: Iterable[object] | None = None,
    cells: Mapping[str, Sequence[str]] | None = None,
    ax: Any = None,
) -> Any:
    """Draw a forest plot of (n, 3) `limits`: estimates, and the ends of their intervals.

    Estimates that share a label share a row, coloured by their group.
    With `headings`, each estimate's row stands under its heading. A `reference` of 1 marks ratios,
    which get a log scale. `cells` are columns of text by their titles, with a text for each
    estimate of the first group.
    """
    labels, limits = list(labels), np.asarray(limits, float)
    keys = list(zip(repeat(None) if headings is None else headings, labels, strict=False))
    codes, series = pd.factorize(
        pd.Series([""] * len(keys) if groups is None else list(groups)), use_na_sentinel=False
    )
    # A heading has a row of its own, without a label.
    lines = (line for key in keys for line in [(key[0], None), key] if line != (None, None))
    rows = list(dict.fromkeys(lines))
    repeats = len(keys) - len(set(keys))
    names = [wrapped(heading if label is None else label, 36) for heading, label in rows]
    places, height = stacked(names)
    cells = cells or {}
    inches = 0.8 + 0.26 * height + 0.12 * repeats + 0.2 * len(series)
    ax = axes(ax, (6.4 + 0.75 * len(cells), min(inches, 40)))
    y = places[list(map(rows.index, keys))]
    _write_beside(ax, y[codes == 0], cells)
    if repeats:
        y += 0.6 * ((codes + 0.5) / len(series) - 0.5)
    for index, group in enumerate(series):
        members = codes == index
        draw_intervals(ax, y[members], limits[members], colour(index), group, "osD^vP"[index % 6])
    if reference is not None:
        ax.axvline(reference, **GUIDE)
    if reference == 1:
        log_axis(ax, "x")
    name_rows(ax, places, names, max(height, 1))
    for text, (_, label) in zip(ax.get_yticklabels(), rows, strict=True):
        if label is None:
            text.set_fontweight("bold")
    columns = np.clip(54 // (4 + max((len(wrapped(group)) for group in series), default=0)), 1, 3)
    name_series(ax, loc="lower center", bbox_to_anchor=(0.5, 1), ncols=columns)
    return labelled(ax, xlabel)


def _write_beside(ax: Any, places: Floats, cells: Mapping[str, Sequence[str]]) -> None:
    """Write columns of text to the right of the axes, each as wide as its longest line."""
    right = 0.0
    write = partial(
        ax.annotate,
        xycoords=ax.get_yaxis_transform(),
        textcoords="offset points",
        ha="right",
        fontsize=9,
    )
    for heading, texts in cells.items():
        title = "\n".join(wrapped(line, 15) for line in heading.split("\n"))
        right += 12 + 5.4 * max(map(len, [*title.split("\n"), *texts]))
        write(literal(title), (1, -0.6), (right, 0), va="bottom", fontweight="bold")
        for y, text in zip(places, texts, strict=True):
            write(text, (1, y), (right, 0), va="center")


def name_rows(ax: Any, places: Any, names: Iterable[str], height: float) -> None:
    """Label the rows from the top down."""
    ax.set_yticks(places, list(map(literal, names)))
    ax.set_ylim(height - 0.4, -0.6)
    ax.tick_params(axis="y", length=0)


def stacked(labels: Sequence[str]) -> tuple[Floats, float]:
    """Return the middle of each label's row, and the height of all. One line is 1 high."""
    heights = np.array([1 + 0.65 * label.count("\n") for label in labels])
    return np.cumsum(heights) - (heights + 1) / 2, heights.sum()


def log_axis(ax: Any, which: str) -> None:
    """Give an axis a log scale whose ticks are a few plain numbers."""
    from matplotlib import ticker

    ax.set(**{f"{which}scale": "log"})
    axis = getattr(ax, f"{which}axis")
    low, high = axis.get_view_interval()
    if high < 4 * low:
        axis.set_major_locator(ticker.MaxNLocator(7, steps=[1, 2, 5, 10]))
    elif high < 12 * low:
        axis.set_major_locator(ticker.LogLocator(subs=(1, 1.5, 2, 3, 5, 7)))
    elif high < 300 * low:
        axis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5)))
    axis.set_major_formatter("{x:g}")
    axis.set_minor_locator(ticker.NullLocator())
