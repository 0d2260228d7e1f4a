"""The figure of an audit: subjects per cluster, by their pattern of events."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from bayes_surv.core.arrays import Ints
from bayes_surv.plots.style import (
    COLOURS,
    axes,
    labelled,
    literal,
)

_MOST_BARS = 30
_NO_EVENT = "#C8C8C8"


def plot_patterns(
    clusters: Sequence[str], counts: Ints, patterns: Sequence[str], ax: Any = None
) -> Any:
    """Draw one stacked bar per cluster, or for the 30 largest, and return the axes.

    Parameters
    ----------
    clusters : sequence of str
    counts : ndarray
        (clusters, patterns) numbers of subjects.
    patterns : sequence of str
        The last one is that without any event.
    ax : matplotlib.axes.Axes, optional
    """
    largest = np.sort(np.argsort(-counts.sum(axis=1), kind="stable")[:_MOST_BARS])
    counts, rows = counts[largest], range(len(largest))
    ax = axes(ax, (6.4, 1.6 + 0.26 * len(rows)))
    colours = [*COLOURS[: len(patterns) - 1], _NO_EVENT]
    for pattern, color, widths, ends in zip(
        patterns, colours, counts.T, counts.T.cumsum(axis=0), strict=True
    ):
        ax.barh(rows, widths, left=ends - widths, color=color, label=literal(pattern))
    ax.set_yticks(rows, [literal(clusters[position]) for position in largest])
    ax.invert_yaxis()
    ax.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=len(patterns), frameon=False)
    some = f"Subjects in the {_MOST_BARS} largest of {len(clusters):,} clusters"
    return labelled(ax, some if len(clusters) > _MOST_BARS else "Subjects")
