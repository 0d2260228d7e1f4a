"""The figure of an audit: subjects per cluster, by their pattern of events."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from bayes_surv.core.arrays import Ints
from bayes_surv.plots.style import axes, colour, finish, literal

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
    shown = np.sort(np.argsort(-counts.sum(axis=1), kind="stable")[:_MOST_BARS])
    ax = axes(ax, figsize=(6.4, 1.6 + 0.26 * len(shown)))
    rows = np.arange(len(shown))
    ends = counts[shown].cumsum(axis=1)
    for position, pattern in enumerate(patterns):
        widths = counts[shown, position]
        shade = _NO_EVENT if position == len(patterns) - 1 else colour(position)
        ax.barh(rows, widths, left=ends[:, position] - widths, color=shade, label=literal(pattern))
    ax.set_yticks(rows, [literal(clusters[position]) for position in shown])
    ax.invert_yaxis()
    largest = f" in the {len(shown)} largest of {len(clusters):,} clusters"
    ax.set_xlabel(f"Subjects{largest if len(shown) < len(clusters) else ''}")
    ax.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=len(patterns), frameon=False)
    return finish(ax)
