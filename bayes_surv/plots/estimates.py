"""Figures of what a model estimates besides its effects: baselines, dependence and frailties."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from bayes_surv.core.arrays import Floats
from bayes_surv.plots.forest import log_axis
from bayes_surv.plots.style import (
    GUIDE,
    axes,
    colour,
    draw_band,
    finish,
    literal,
    panels,
    set_title,
    wrapped,
)


def plot_baselines(table: pd.DataFrame, xlabels: Mapping[str, str]) -> Any:
    """Draw a panel per `endpoint`, with each `stratum`'s `median` over `time` in its band."""
    endpoints = table.groupby("endpoint", sort=False)
    grid = panels(1, endpoints.ngroups, (min(2.6 + 2.5 * endpoints.ngroups, 8.6), 3.2))[1][0]
    for ax, (name, curves) in zip(grid, endpoints, strict=True):
        strata = curves.groupby("stratum", sort=False)
        for index, (stratum, rows) in enumerate(strata):
            draw_band(ax, rows["time"], rows[["median", "lower", "upper"]], index, stratum, 24)
        log_axis(ax, "y")
        set_title(ax, name)
        ax.set(xlabel=literal(wrapped(xlabels[name])), xlim=(0, None))
        if strata.ngroups > 1:
            ax.legend(frameon=False, fontsize="small")
    grid[0].set_ylabel("Events per unit of time")
    return grid


def plot_dependence(pairs: Floats, names: Sequence[str], tau: Floats | None) -> Any:
    """Draw (n, 2) `pairs` of percentiles of two times and, if given, the draws of `tau`."""
    grid = panels(1, 1, (3.8, 3.5))[1][0] if tau is None else panels(1, 2, (7.2, 3.5))[1][0]
    grid[0].plot(*pairs.T, ".", color=colour(0), alpha=0.6, markersize=4)
    first, second = (literal(wrapped(f"Time to {name} (percentile)")) for name in names)
    grid[0].set(xlabel=first, ylabel=second, xlim=(0, 100), ylim=(0, 100))
    if tau is not None:
        grid[1].hist(tau, 40, histtype="stepfilled", color=colour(0), alpha=0.65)
        grid[1].set(xlabel="Kendall's tau", yticks=[], xlim=(-1 if tau.min() < 0 else 0, 1))
        grid[1].spines["left"].set_visible(False)
    return grid


def plot_ranked_frailties(table: pd.DataFrame, ax: Any = None) -> Any:
    """Draw each `median`, with its `lower` to `upper` interval, against its `rank`."""
    ax = axes(ax, (6.4, 3.4))
    width = float(np.clip(250 / len(table), 0.8, 2))
    ax.vlines(table["rank"], table["lower"], table["upper"], colour(0), alpha=0.4, linewidth=width)
    ax.plot(table["rank"], table["median"], ".", color=colour(0), markersize=3 * width)
    ax.axhline(1, **GUIDE)
    log_axis(ax, "y")
    ax.xaxis.get_major_locator().set_params(integer=True)
    ax.set(xlabel="Clusters, from the lowest frailty to the highest", ylabel="Frailty")
    return finish(ax)
