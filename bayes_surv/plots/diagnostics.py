"""The figure of the convergence verdict."""

from typing import Any

from bayes_surv.core.arrays import Floats
from bayes_surv.plots.style import GREY, axes, colour, finish


def plot_mixing(ess: Floats, r_hat: Floats, least_ess: float, most_r_hat: float, ax: Any) -> Any:
    """Draw one point per parameter; those that pass lie below and right of the dashed limits."""
    ax = axes(ax, (6.4, 3.4))
    good = (ess >= least_ess) & (r_hat <= most_r_hat)
    ax.scatter(ess[good], r_hat[good], s=14, color=colour(0), alpha=0.7, linewidths=0)
    ax.scatter(ess[~good], r_hat[~good], s=28, color=colour(1), marker="x")
    ax.axvline(least_ess, color=GREY, linestyle="--", linewidth=1)
    ax.axhline(most_r_hat, color=GREY, linestyle="--", linewidth=1)
    ax.set(xlabel="Effective draws (the lesser of bulk and tail)", ylabel="R-hat")
    ax.set_xlim(left=0)
    return finish(ax)
