"""Estimates with intervals, one to a row."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bayes_surv.plots.style import GREY, axes, colour, finish, literal


def plot_forest(
    labels: Iterable[object],
    middle: ArrayLike,
    lower: ArrayLike,
    upper: ArrayLike,
    xlabel: str,
    reference: float | None = None,
    *,
    groups: Iterable[object] | None = None,
    log: bool = False,
    ax: Any = None,
) -> Any:
    """Draw a forest plot. Estimates that share a label share a row, coloured by their group."""
    labels = list(labels)
    middle, lower, upper = map(np.asarray, (middle, lower, upper))
    groups = [""] * len(labels) if groups is None else list(groups)
    rows, series = (list(dict.fromkeys(values)) for values in (labels, groups))
    shared = len(rows) < len(labels)
    ax = axes(ax, (6.4, min(1.4 + 0.26 * len(rows) + 0.12 * (len(labels) - len(rows)), 40)))
    for index, group in enumerate(series):
        own = np.array([g == group for g in groups])
        offset = (index - (len(series) - 1) / 2) * 0.6 / len(series) if shared else 0
        y = np.array([rows.index(label) for label in labels])[own] + offset
        ax.hlines(y, lower[own], upper[own], color=colour(index), linewidth=1.6)
        marker = "osD^vP"[index % 6]
        ax.plot(
            middle[own], y, marker, color=colour(index), markersize=5, label=literal(shorten(group))
        )
    if reference is not None:
        ax.axvline(reference, color=GREY, linewidth=1, linestyle="--", zorder=0)
    if log:
        log_axis(ax, "x")
    ax.set_yticks(range(len(rows)), [literal(shorten(row)) for row in rows])
    ax.set(xlabel=literal(xlabel), ylim=(max(len(rows), 1) - 0.4, -0.6))
    ax.tick_params(axis="y", length=0)
    if len(series) > 1:
        columns = max(1, min(3, 54 // (4 + max(len(shorten(group)) for group in series))))
        ax.legend(frameon=False, loc="lower center", bbox_to_anchor=(0.5, 1), ncols=columns)
    return finish(ax)


def log_axis(ax: Any, which: str) -> None:
    """Give an axis a log scale whose ticks are a few plain numbers."""
    from matplotlib import ticker

    ax.set(**{f"{which}scale": "log"})
    axis = getattr(ax, f"{which}axis")
    low, high = axis.get_view_interval()
    if high < 4 * low:
        axis.set_major_locator(ticker.MaxNLocator(7, steps=[1, 2, 5, 10]))
    elif high < 300 * low:
        axis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5)))
    axis.set_major_formatter(ticker.StrMethodFormatter("{x:g}"))
    axis.set_minor_locator(ticker.NullLocator())


def shorten(label: object, most: int = 40) -> str:
    """Return a label that leaves room for the figure."""
    text = str(label)
    return text if len(text) <= most else f"{text[: most // 2]}…{text[1 - most // 2 :]}"
