"""Estimates with intervals, one to a row."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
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


def plot_subgroups(
    factors: Iterable[str],
    levels: Iterable[str],
    limits: Mapping[str, ArrayLike],
    cells: pd.DataFrame,
    xlabel: str,
    ax: Any = None,
) -> Any:
    """Draw each subgroup's ratios, which `limits` holds by kind, beside its line of `cells`.

    The first subgroup is everyone. It has no factor, and its ratio is marked across the others.
    """
    headings = [factor or None for factor in factors]
    ax = axes(ax, (9.4, min(1.7 + 0.3 * (len(cells) + len(set(headings))), 40)))
    ratios = np.vstack(list(limits.values())).astype(float)
    kinds, copies = np.repeat(list(limits), len(cells)), len(limits)
    plot_forest(
        [*levels] * copies,
        ratios,
        xlabel,
        1,
        groups=kinds,
        headings=headings * copies,
        log=True,
        ax=ax,
    )
    ax.axvline(ratios[0, 0], **GUIDE | {"linestyle": ":", "color": colour(0)})
    ticks = zip(ax.get_yticks(), ax.get_yticklabels(), strict=True)
    places = [y for y, text in ticks if text.get_fontweight() != "bold"]
    right = 0.0
    for heading, texts in cells.items():
        title = "\n".join(wrapped(line, 15) for line in str(heading).split("\n"))
        right += 12 + 5.4 * max(map(len, [*title.split("\n"), *texts]))
        style = {"xycoords": ax.get_yaxis_transform(), "textcoords": "offset points", "ha": "right"}
        style |= {"xytext": (right, 0), "fontsize": 9}
        ax.annotate(literal(title), (1, -0.6), va="bottom", fontweight="bold", **style)
        for y, text in zip(places, texts, strict=True):
            ax.annotate(text, (1, y), va="center", **style)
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
