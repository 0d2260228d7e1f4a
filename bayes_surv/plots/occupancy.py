"""The share of a cohort in each state, over time."""

from typing import Any

import pandas as pd

from bayes_surv.plots.predictions import plot_curves
from bayes_surv.plots.style import literal, panels, require_axes, shade_extrapolation


def plot_occupancy(
    table: pd.DataFrame, arm: str | None, unit: str | None, follow_up: float, ax: Any
) -> Any:
    """Draw a panel for each `state`, with a curve for each value in the column `arm`."""
    states = table.groupby("state", sort=False)
    if ax is None:
        ax = panels(1, len(states), (3.1 * len(states), 3.4), sharey=True)[1][0]
    for index, (panel, (state, rows)) in enumerate(
        zip(require_axes(ax, len(states)), states, strict=True)
    ):
        arms = rows.groupby(arm, sort=False) if arm else [("", rows)]
        series = {f"{arm} = {value}": lines for value, lines in arms}
        plot_curves(series, "" if index else "Share of the cohort", unit, panel)
        shade_extrapolation(panel, follow_up, rows["time"].max())
        panel.set(title=literal(state), ylim=(0, 1.02))
        if index and panel.get_legend():
            panel.get_legend().remove()
    return ax
