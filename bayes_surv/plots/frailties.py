"""The frailties of many clusters, none of them named."""

from typing import Any

import numpy as np
import pandas as pd

from bayes_surv.plots.forest import log_axis
from bayes_surv.plots.style import GREY, axes, colour, finish


def plot_ranked_frailties(table: pd.DataFrame, ax: Any = None) -> Any:
    """Draw each `median`, with its `lower` to `upper` interval, against its `rank`."""
    ax = axes(ax, (6.4, 3.4))
    width = float(np.clip(250 / len(table), 0.8, 2))
    ax.vlines(table["rank"], table["lower"], table["upper"], colour(0), alpha=0.4, linewidth=width)
    ax.plot(table["rank"], table["median"], ".", color=colour(0), markersize=3 * width)
    ax.axhline(1, color=GREY, linewidth=1, linestyle="--", zorder=0)
    log_axis(ax, "y")
    ax.xaxis.get_major_locator().set_params(integer=True)
    ax.set(xlabel="Clusters, from the lowest frailty to the highest", ylabel="Frailty")
    return finish(ax)
