"""Figures of a meta-analysis: the forest plot, and the bubble plot of surrogacy."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from bayes_surv.core.arrays import Floats
from bayes_surv.core.tidy import HAZARD_RATIO
from bayes_surv.plots.densities import plot_prior_and_posterior
from bayes_surv.plots.forest import log_axis, name_rows, stacked
from bayes_surv.plots.ratios import label_ratios
from bayes_surv.plots.style import (
    BLUE,
    GREY,
    GUIDE,
    ORANGE,
    axes,
    draw_intervals,
    draw_legend,
    name_series,
    panels,
    shade,
    shown,
    wrapped,
)

_MOST_TRIALS = 50
# A small trial's panel interval could squeeze all others into a corner.
_WIDEST = 10.0


def plot_trials(table: pd.DataFrame, xlabel: str, ax: Any) -> Any:
    """Draw the largest trials, shrunk and by themselves, above the rows that pool them."""
    groups = list(table.groupby("endpoint", sort=False))
    trials = groups[0][1].query("kind == 'trial'")
    largest = trials.sort_values("subjects", ascending=False, kind="stable")["cluster"][
        :_MOST_TRIALS
    ]
    if ax:
        grid, groups = [axes(ax)], groups[-1:]
    else:
        height = 1.9 + 0.26 * stacked(list(map(wrapped, largest)))[1]
        grid = panels(len(groups), 1.6 + 3.2 * len(groups), height, sharex=True, sharey=True)
    for panel, (endpoint, rows) in zip(grid, groups, strict=True):
        is_trial = rows["kind"] == "trial"
        _forest(panel, rows[is_trial & rows["cluster"].isin(largest)], rows[~is_trial])
        panel.set(title=shown(endpoint), xlabel=xlabel)
    # The panels share this axis.
    middle = rows["hr"].median()
    panel.set_xlim(*np.clip(panel.get_xlim(), middle / _WIDEST, middle * _WIDEST))
    log_axis(panel, "x")
    if len(largest) < len(trials):
        grid[0].set_ylabel(f"The {len(largest)} largest of {len(trials):,}")
    draw_legend(grid, above=not ax)
    return ax or grid


def _forest(ax: Any, trials: pd.DataFrame, overall: pd.DataFrame) -> None:
    y, height = stacked(list(map(wrapped, trials["cluster"])))
    below = height + 0.6 + np.arange(len(overall))
    ax.set_xscale("log")
    if trials["alone"].count():
        alone = trials[["alone", "alone_lower", "alone_upper"]]
        draw_intervals(ax, y - 0.17, alone, GREY, "By itself", "s", width=1)
    draw_intervals(ax, y + 0.17, trials[HAZARD_RATIO], BLUE, "With the others")
    draw_intervals(ax, below, overall[HAZARD_RATIO], ORANGE, marker="D", width=2.2)
    ax.axvline(1, **GUIDE)
    names = map(_with_size, trials["cluster"], trials["subjects"])
    name_rows(ax, [*y, *below], [*names, *overall["kind"].str.capitalize()], below[-1] + 1)


def _with_size(trial: str, subjects: float) -> str:
    return wrapped(trial) + (f" ({subjects:,.0f})" if np.isfinite(subjects) else "")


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
    grid = [axes(ax)] if ax else panels(2, 8.6, 4.4, width_ratios=[2, 1])
    panel, x = grid[0], np.exp(band["effect"])
    panel.loglog()
    if np.isfinite(alone).any():
        area = np.maximum(300 * sizes / sizes.max(), 10)
        first, second = np.exp(alone.T)
        panel.scatter(first, second, area, "none", edgecolors=GREY, label="Each by itself")
    panel.plot(*np.exp(shrunk.T), ".", color=ORANGE, label="With the others")
    panel.plot(x, band["hr"], color=BLUE, label="A new trial")
    # Where the slope is undecided, the band soon leaves any useful scale.
    low, high = panel.get_ylim()
    shade(panel, x, band["hr_lower"], band["hr_upper"])
    panel.set(xlim=(x.min(), x.max()), ylim=(low / 1.2, high * 1.2))
    panel.axvline(1, **GUIDE)
    log_axis(panel, "x")
    name_series(panel, fontsize="small")
    label_ratios(panel, *(f"Hazard ratio for {wrapped(label)}" for label in labels))
    if not ax:
        plot_prior_and_posterior(
            {"Correlation of the\ntrials' true effects": correlations}, grid[1]
        )
    return ax or grid
