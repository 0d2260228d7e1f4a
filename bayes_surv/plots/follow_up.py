"""A line per subject, from the start of follow-up to its end."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayes_surv.core.arrays import Bools
from bayes_surv.plots.style import (
    COLOURS,
    GREY,
    axes,
    colour,
    labelled,
    literal,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_NAMED = 60


def draw_follow_up(
    begin: np.ndarray,
    end: np.ndarray,
    event: Bools,
    group: pd.Categorical,
    names: Sequence[str] | None,
    x_label: str,
    ax: Axes | None = None,
) -> Axes:
    """Draw the subjects from the top down, coloured by `group`, and return the axes.

    `begin` and `end` are numbers or `datetime64` values.
    """
    from matplotlib import dates
    from matplotlib.lines import Line2D

    count = len(end)
    ax = axes(ax, (6.4, np.clip(1.4 + 0.16 * count, 3, 9)))
    row = np.arange(1, count + 1)
    size = np.clip(400 / count, 1.5, 6)
    # Thousands of vector lines make a file that is slow to open.
    raster = count > 2000
    hue = group.codes % len(COLOURS)
    for number in np.unique(hue):
        members = hue == number
        style: dict[str, Any] = {"color": colour(number), "rasterized": raster}
        # One path with gaps draws far faster than a line each.
        x = np.column_stack([begin, end, end])[members].ravel()
        y = np.outer(row[members], [1, 1, np.nan]).ravel()
        ax.plot(x, y, linewidth=size / 4, **style)
        style |= {"markersize": size, "markeredgewidth": size / 5}
        ended, censored = members & event, members & ~event
        ax.plot(end[ended], row[ended], "o", **style)
        ax.plot(end[censored], row[censored], "o", markerfacecolor="white", **style)

    if names is not None and count <= _MOST_NAMED:
        y_label = "Subject"
        ax.set_yticks(row, list(map(literal, names)), fontsize=9)
    else:
        y_label = f"Subjects ({count:,})"
        ax.set_yticks([])
    if end.dtype.kind == "M":
        ax.xaxis.set_major_formatter(dates.ConciseDateFormatter(ax.xaxis.get_major_locator()))
    key = [
        Line2D([], [], color=GREY, marker="o", linestyle="", markerfacecolor=face, label=label)
        for face, label in [(GREY, "Event"), ("white", "Censored")]
    ]
    if len(group.categories) <= len(COLOURS):
        labels = enumerate(group.categories)
        key += [Line2D([], [], color=colour(i), label=literal(name)) for i, name in labels if name]
    ax.legend(handles=key, frameon=False, loc="upper left", bbox_to_anchor=(1, 1), fontsize=9)
    return labelled(ax, x_label, y_label, ylim=(count + 0.7, 0.3))
