"""Figures of what a model estimates besides its effects: baselines, dependence and frailties."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from bayes_surv.core.arrays import Floats
from bayes_surv.core.tidy import MEDIAN
from bayes_surv.plots.densities import draw_histogram
from bayes_surv.plots.forest import log_axis
from bayes_surv.plots.ratios import label_ratios
from bayes_surv.plots.style import (
    BLUE,
    axes,
    draw_bands,
    draw_intervals,
    name_series,
    panels,
    set_title,
    shown,
)


def plot_baselines(table: pd.DataFrame, xlabels: Mapping[str, str]) -> Any:
    """Draw a panel per `endpoint`, with each `stratum`'s `median` over `time` in its band."""
    endpoints = table.groupby("endpoint", sort=False)
    grid = panels(len(endpoints), min(2.6 + 2.5 * len(endpoints), 8.6), 3.2)
    for ax, (name, curves) in zip(grid, endpoints, strict=True):
        draw_bands(ax, curves.groupby("stratum", sort=False), MEDIAN, 24)
        log_axis(ax, "y")
        set_title(ax, name)
        ax.set(xlabel=shown(xlabels[name]), xlim=(0, None))
        name_series(ax, fontsize="small")
    grid[0].set_ylabel("Events per unit of time")
    return grid


def plot_dependence(pairs: Floats, names: Sequence[str], tau: Floats | None) -> Any:
    """Draw (n, 2) `pairs` of percentiles of two times and, if given, the draws of `tau`."""
    grid = panels(1, 3.8, 3.5) if tau is None else panels(2, 7.2, 3.5)
    grid[0].plot(*pairs.T, ".", color=BLUE, alpha=0.6, markersize=4)
    first, second = (shown(f"Time to {name} (percentile)") for name in names)
    grid[0].set(xlabel=first, ylabel=second, xlim=(0, 100), ylim=(0, 100))
    if tau is not None:
        draw_histogram(grid[1], tau, 40, "Kendall's tau")
        grid[1].set_xlim(-1 if tau.min() < 0 else 0, 1)
    return grid


def plot_ranked_frailties(table: pd.DataFrame, ax: Any = None) -> Any:
    """Draw each `median`, with its `lower` to `upper` interval, against its `rank`."""
    ax = axes(ax, (6.4, 3.4))
    width = np.clip(150 / len(table), 0.5, 1.6)
    draw_intervals(ax, table["rank"], table[MEDIAN], BLUE, width=width, upright=True)
    ax.collections[-1].set_alpha(0.4)
    ax.locator_params("x", integer=True)
    return label_ratios(ax, "Clusters, from the lowest frailty to the highest", "Frailty")
