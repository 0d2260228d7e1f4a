"""The share of a cohort in each state, over time."""

from typing import Any

import pandas as pd

from bayes_surv.plots.style import (
    MEAN,
    axes,
    draw_band,
    draw_legend,
    labelled,
    literal,
    panels,
    require_axes,
    shade_extrapolation,
    time_label,
)


def plot_occupancy(
    table: pd.DataFrame, arm: str | None, unit: str | None, follow_up: float, ax: Any
) -> Any:
    """Draw a panel for each `state`, with a curve for each value in the column `arm`."""
    states = table.groupby("state", sort=False)
    if ax is None:
        ax = panels(len(states), 3.1 * len(states), 3.4, sharey=True)
    grid = require_axes(ax, len(states))
    for panel, (state, rows) in zip(grid, states, strict=True):
        arms = rows.groupby(arm, sort=False) if arm else [("", rows)]
        for index, (value, lines) in enumerate(arms):
            draw_band(axes(panel), lines["time"], lines[MEAN], index, f"{arm} = {value}")
        shade_extrapolation(panel, follow_up, rows["time"].max())
        labelled(panel, time_label(unit), title=literal(state), ylim=(0, 1.02))
    grid[0].set_ylabel("Share of the cohort")
    if len(arms) > 1:
        draw_legend(grid, above=False)
    return ax
