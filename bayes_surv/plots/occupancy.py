"""The share of a cohort in each state, over time."""

from typing import Any

import pandas as pd

from bayes_surv.plots.style import (
    axes,
    draw_bands,
    finish,
    labelled,
    literal,
    name_series,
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
        draw_bands(axes(panel), ((f"{arm} = {value}", lines) for value, lines in arms))
        shade_extrapolation(panel, follow_up, rows["time"].max())
        labelled(panel, time_label(unit), title=literal(state), ylim=(0, 1.02))
    grid[0].set_ylabel("Share of the cohort")
    name_series(grid[0])
    finish(grid[0])
    return ax
