"""Estimates with intervals, one to a row."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bayes_surv.core.arrays import Floats
from bayes_surv.plots.style import GUIDE, axes, colour, finish, literal, wrapped


def plot_forest(
    labels: Iterable[object],
    limits: ArrayLike,
    xlabel: str,
    reference: float | None = None,
    *,
    groups: Iterable[object] | None = None,
    headings: Iterable[object] | None = None,
    log: bool = False,
    ax: Any = None,
) -> Any:
    """Draw a forest plot of (n, 3) `limits`: estimates, and the ends of their intervals.

    Estimates that share a label share a row, coloured by their group.
    With `headings`, each estimate's row stands under its heading.
    """
    labels = list(labels)
    under = [None] * len(labels) if headings is None else list(headings)
    keys = list(zip(under, labels, strict=True))
    middle, lower, upper = np.asarray(limits, float).T
    groups = [""] * len(labels) if groups is None else list(groups)
    series = list(dict.fromkeys(groups))
    # A heading has a row of its own, without a label.
    lines = (line for key in keys for line in ([key] if key[0] is None else [(key[0], None), key]))
    rows = list(dict.fromkeys(lines))
    repeats = len(keys) - len(set(keys))
    names = [wrapped(heading if label is None else label, 36) for heading, label in rows]
    places, height = stacked(names)
    ax = axes(ax, (6.4, min(1.4 + 0.26 * height + 0.12 * repeats + 0.15 * len(series[2:]), 40)))
    for index, group in enumerate(series):
        members = np.array([name == group for name in groups])
        offset = (index - (len(series) - 1) / 2) * 0.6 / len(series) if repeats else 0
        y = places[[rows.index(key) for key in keys]][members] + offset
        ax.hlines(y, lower[members], upper[members], color=colour(index), linewidth=1.6)
        marker = "osD^vP"[index % 6]
        ax.plot(
            middle[members],
            y,
            marker,
            color=colour(index),
            markersize=5,
            label=literal(wrapped(group)),
        )
    if reference is not None:
        ax.axvline(reference, **GUIDE)
    if log:
        log_axis(ax, "x")
    ax.set_yticks(places, list(map(literal, names)))
    for text, (_, label) in zip(ax.get_yticklabels(), rows, strict=True):
        if label is None:
            text.set_fontweight("bold")
    ax.set(xlabel=literal(xlabel), ylim=(max(height, 1) - 0.4, -0.6))
    ax.tick_params(axis="y", length=0)
    if len(series) > 1:
        columns = max(1, min(3, 54 // (4 + max(len(wrapped(group)) for group in series))))
        ax.legend(frameon=False, loc="lower center", bbox_to_anchor=(0.5, 1), ncols=columns)
    return finish(ax)


def stacked(labels: Sequence[str]) -> tuple[Floats, float]:
    """Return the middle of each label's row, and the height of all. One line is 1 high."""
    heights = np.array([1 + 0.65 * label.count("\n") for label in labels])
    return np.cumsum(heights) - (heights + 1) / 2, float(heights.sum())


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
    axis.set_major_formatter(ticker.StrMethodFormatter("{x:g}"))
    axis.set_minor_locator(ticker.NullLocator())
