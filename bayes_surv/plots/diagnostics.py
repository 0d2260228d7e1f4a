"""Figures that say whether a computation can be trusted."""

from typing import Any

import numpy as np

from bayes_surv.core.arrays import Bools, Floats
from bayes_surv.plots.style import (
    BLUE,
    GUIDE,
    ORANGE,
    axes,
    labelled,
    name_series,
)


def plot_mixing(ess: Floats, r_hat: Floats, least_ess: float, most_r_hat: float, ax: Any) -> Any:
    """Draw one point per parameter; those that pass lie below and right of the dashed limits."""
    ax = _draw_points(ax, ess, r_hat, ~((ess >= least_ess) & (r_hat <= most_r_hat)), most_r_hat)
    ax.axvline(least_ess, **GUIDE)
    ax.set_xlim(left=0)
    return labelled(ax, "Effective draws (the lesser of bulk and tail)", "R-hat")


def plot_pareto_k(k: Floats, refitted: Any, limit: float, unit: str, ax: Any) -> Any:
    """Draw each unit's Pareto k, with the limit above which it was refitted."""
    ax = _draw_points(
        ax, np.arange(len(k)) + 1, k, refitted, limit, "Importance sampling", "Refitted"
    )
    ax.locator_params("x", integer=True)
    name_series(ax)
    return labelled(ax, unit.capitalize(), "Pareto k")


def _draw_points(
    ax: Any, x: Any, y: Floats, crossed: Bools, limit: float, dot: str = "", cross: str = ""
) -> Any:
    """Draw points, of which some are `crossed`, and a level line at a `limit`."""
    ax = axes(ax, (6.4, 3.4))
    ax.plot(x[~crossed], y[~crossed], ".", color=BLUE, label=dot, rasterized=True)
    ax.plot(x[crossed], y[crossed], "x", color=ORANGE, label=cross)
    ax.axhline(limit, **GUIDE)
    return ax
