"""Figures of a meta-analysis: the forest plot, and the bubble plot of surrogacy."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from bayes_surv.core.arrays import Floats
from bayes_surv.plots.densities import plot_prior_and_posterior
from bayes_surv.plots.forest import log_axis, stacked
from bayes_surv.plots.style import (
    GREY,
    GUIDE,
    axes,
    colour,
    finish,
    literal,
    panels,
    wrapped,
)

_MOST_TRIALS = 50
# A small trial's panel interval could squeeze all others into a corner.
_WIDEST = 10.0


def plot_trials(table: pd.DataFrame, xlabel: str, ax: Any) -> Any:
    """Draw the largest trials, shrunk and by themselves, above the rows that pool them."""
    groups = [rows for _, rows in table.groupby("endpoint", sort=False)]
    trials = groups[0][groups[0]["kind"] == "trial"]
    shown = trials.sort_values("subjects", ascending=False, kind="stable")["cluster"][:_MOST_TRIALS]
    if ax is None:
        height = stacked(list(map(wrapped, shown)))[1]
        size = (1.6 + 3.2 * len(groups), 1.9 + 0.26 * height)
        figure, grid = panels(1, len(groups), size, sharex=True, sharey=True)
        targets = list(grid[0])
    else:
        targets, groups = [axes(ax)], groups[-1:]
    for panel, rows in zip(targets, groups, strict=True):
        is_trial = rows["kind"] == "trial"
        each = rows[is_trial & rows["cluster"].isin(shown)]
        _forest(panel, each, rows[~is_trial])
        panel.set_title(literal(wrapped(rows["endpoint"].iloc[0])))
        panel.set_xlabel(xlabel)
    low, high = targets[0].get_xlim()
    middle = float(groups[-1]["hr"].median())
    targets[0].set_xlim(max(low, middle / _WIDEST), min(high, middle * _WIDEST))
    for panel in targets:
        log_axis(panel, "x")
    if len(shown) < len(trials):
        targets[0].set_ylabel(f"The {len(shown)} largest of {len(trials):,}")
    if ax is not None:
        ax.legend(frameon=False)
        return finish(ax)
    handles, names = targets[0].get_legend_handles_labels()
    figure.legend(handles, names, frameon=False, loc="outside upper center", ncols=2)
    return grid[0]


def _forest(ax: Any, trials: pd.DataFrame, overall: pd.DataFrame) -> None:
    y, height = stacked(list(map(wrapped, trials["cluster"])))
    ax.set_xscale("log")
    if trials["alone"].notna().any():
        ax.hlines(y - 0.17, trials["alone_lower"], trials["alone_upper"], color=GREY, linewidth=1)
        ax.plot(trials["alone"], y - 0.17, "s", color=GREY, markersize=3, label="By itself")
    ax.hlines(y + 0.17, trials["hr_lower"], trials["hr_upper"], color=colour(0), linewidth=1.4)
    ax.plot(trials["hr"], y + 0.17, "o", color=colour(0), markersize=4, label="With the others")
    below = height + 0.6 + np.arange(len(overall))
    ax.hlines(below, overall["hr_lower"], overall["hr_upper"], color=colour(1), linewidth=2.5)
    ax.plot(overall["hr"], below, "D", color=colour(1), markersize=6)
    ax.axvline(1, **GUIDE)
    names = [
        *map(_with_size, trials["cluster"], trials["subjects"]),
        *overall["kind"].str.capitalize(),
    ]
    ax.set_yticks([*y, *below], names)
    ax.set_ylim(below[-1] + 0.7, -0.8)
    ax.tick_params(axis="y", length=0)


def _with_size(trial: str, subjects: float) -> str:
    return literal(wrapped(trial)) + (f" ({subjects:,.0f})" if np.isfinite(subjects) else "")


def plot_surrogacy(
    alone: Floats,
    shrunk: Floats,
    sizes: Floats,
    band: pd.DataFrame,
    labels: Sequence[str],
    correlations: tuple[Floats, Floats],
    ax: Any,
) -> Any:
    """Draw the (trials, 2) log hazard ratios over the `band` for a new trial, and a correlation."""
    grid = [axes(ax)] if ax is not None else panels(1, 2, (8.6, 4.4), width_ratios=[2, 1])[1][0]
    panel = grid[0]
    x = np.exp(band["effect"])
    panel.set(xscale="log", yscale="log")
    if np.isfinite(alone).any():
        first, second = np.exp(alone.T)
        area = np.maximum(300 * sizes / sizes.max(), 10)
        panel.scatter(
            first, second, area, facecolors="none", edgecolors=GREY, label="Each by itself"
        )
    panel.plot(*np.exp(shrunk.T), ".", color=colour(1), label="With the others")
    panel.plot(x, band["hr"], color=colour(0), label="A new trial")
    # Where the slope is undecided, the band soon leaves any useful scale.
    limits = panel.get_ylim()
    panel.fill_between(
        x, band["hr_lower"], band["hr_upper"], color=colour(0), alpha=0.15, linewidth=0
    )
    panel.set_ylim(limits[0] / 1.2, limits[1] * 1.2)
    panel.set_xlim(x.min(), x.max())
    panel.axhline(1, **GUIDE)
    panel.axvline(1, **GUIDE)
    log_axis(panel, "x")
    log_axis(panel, "y")
    panel.set_xlabel(literal(f"Hazard ratio for {wrapped(labels[0])}"))
    panel.set_ylabel(literal(f"Hazard ratio for {wrapped(labels[1])}"))
    panel.legend(frameon=False, fontsize="small")
    if ax is not None:
        return finish(ax)
    plot_prior_and_posterior({"Correlation of the trials' true effects": correlations}, grid[1])
    return grid
