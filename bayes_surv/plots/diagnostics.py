"""Figures that say whether a computation can be trusted."""

from typing import Any

import numpy as np

from bayes_surv.core.arrays import Floats
from bayes_surv.plots.style import GUIDE, axes, colour, finish


def plot_mixing(ess: Floats, r_hat: Floats, least_ess: float, most_r_hat: float, ax: Any) -> Any:
    """Draw one point per parameter; those that pass lie below and right of the dashed limits."""
    ax = axes(ax, (6.4, 3.4))
    good = (ess >= least_ess) & (r_hat <= most_r_hat)
    ax.scatter(ess[good], r_hat[good], s=14, color=colour(0), alpha=0.7, linewidths=0)
    ax.scatter(ess[~good], r_hat[~good], s=28, color=colour(1), marker="x")
    ax.axvline(least_ess, **GUIDE)
    ax.axhline(most_r_hat, **GUIDE)
    ax.set(xlabel="Effective draws (the lesser of bulk and tail)", ylabel="R-hat")
    ax.set_xlim(left=0)
    return finish(ax)


def plot_pareto_k(k: Floats, refitted: Any, limit: float, unit: str, ax: Any) -> Any:
    """Draw each unit's Pareto k, with the limit above which it was refitted."""
    ax = axes(ax, (6.4, 3.4))
    position = np.arange(len(k)) + 1
    ax.plot(
        position[~refitted],
        k[~refitted],
        ".",
        color=colour(0),
        label="Importance sampling",
        rasterized=True,
    )
    ax.plot(position[refitted], k[refitted], "x", color=colour(1), label="Refitted")
    ax.axhline(limit, **GUIDE)
    ax.set(xlabel=unit.capitalize(), ylabel="Pareto k")
    ax.xaxis.get_major_locator().set_params(integer=True)
    ax.legend(frameon=False)
    return finish(ax)
