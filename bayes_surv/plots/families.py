"""Several families' survival curves over the observed one, out to a horizon, and their hazards."""

from typing import Any

import numpy as np
import pandas as pd

from bayes_surv.core.arrays import Floats
from bayes_surv.plots.forest import log_axis
from bayes_surv.plots.style import (
    COLOURS,
    GREY,
    axes,
    colour,
    draw_legend,
    labelled,
    line_style,
    literal,
    panels,
    require_axes,
    shade,
    shade_extrapolation,
    shown,
    time_label,
    wrapped,
)

_OBSERVED_PIECES = 8
_NOBODY = 1e-6


def plot_families(
    curves: pd.DataFrame,
    observed: pd.DataFrame,
    population: pd.DataFrame,
    label: str,
    unit: str | None,
    follow_up: float,
    ax: Any,
    hazards: bool = False,
) -> Any:
    """Draw a panel for each `group`: each `family`'s mean curve, or else its median hazard."""
    groups = curves.groupby("group", sort=False)
    columns = 3 if len(groups) > 4 else min(len(groups), 2)
    if is_new := ax is None:
        ax = panels(len(groups), 3.2 + 2.2 * columns, 4.1, columns, sharey=True)
    grid = require_axes(ax, len(groups))
    for panel, (group, lines) in zip(grid, groups, strict=True):
        seen, general = (table[table["group"] == group] for table in (observed, population))
        _draw(panel, lines, seen, general, hazards)
        shade_extrapolation(panel, follow_up, lines["time"].max())
        scale = {"yscale": "log"} if hazards else {"ylim": (0, 1.02)}
        ylabel = label if panel is grid[0] else ""
        labelled(panel, time_label(unit), ylabel, title=shown(group), **scale)
    draw_legend(grid, above=is_new)
    return ax


def plot_log_cumulative(
    curves: pd.DataFrame, observed: pd.DataFrame, unit: str | None, ax: Any
) -> Any:
    """Draw each group's observed cumulative hazard on log scales, with the first family's."""
    ax, family = axes(ax), curves["family"].iloc[0]
    for index, (group, rows) in enumerate(observed.groupby("group", sort=False)):
        rows = rows.query("time > 0 and 0 < survival < 1")
        time, H = rows["time"], -np.log(rows["survival"])
        ax.step(time, H, where="post", color=colour(index), label=shown(group))
        fitted = curves[(curves["group"] == group) & (curves["family"] == family)]
        fitted = fitted[fitted["time"].between(time.min(), time.max())]
        ax.plot(fitted["time"], -np.log(fitted["mean"]), "--", color=colour(index))
    ax.legend(frameon=False, title=literal(f"Dashed: {family}"))
    log_axis(ax, "x")
    log_axis(ax, "y")
    return labelled(ax, time_label(unit), "Cumulative hazard")


def _draw(
    ax: Any, curves: pd.DataFrame, observed: pd.DataFrame, population: pd.DataFrame, hazards: bool
) -> None:
    def line(times: Any, survival: Any, rates: Any, **style: Any) -> None:
        middles = times.rolling(2).mean()[1:]
        ax.plot(*(middles, rates) if hazards else (times, survival), linewidth=1.3, **style)

    for index, (family, rows) in enumerate(curves.groupby("family", sort=False)):
        name, times = wrapped(family), rows["time"]
        # Bands for all families would hide the curves.
        if not (index or hazards):
            shade(ax, times, rows["lower"], rows["upper"])
            name += ", with its interval"
        # The palette's last colour is black, which the observed curve takes.
        style = line_style(index + index // (len(COLOURS) - 1))
        rates = rows["hazard"].where(rows["mean"] > _NOBODY)[1:]
        line(times, rows["mean"], rates, **style, label=literal(name))
    if len(population):
        times, levels = population["time"], population["survival"]
        line(times, levels, _hazard(times, levels), color=GREY, ls=":", label="general population")
    times, levels = observed[["time", "survival"]].to_numpy().T
    if hazards:  # Its average over pieces in which the curve falls equally far.
        falls = np.linspace(0, 1 - levels[-1], _OBSERVED_PIECES + 1)[1:-1]
        edges = np.unique([0, *np.searchsorted(1 - levels, falls), len(times) - 1])
        times, levels = times[edges], np.append(_hazard(times[edges], levels[edges]), np.nan)
    ax.step(times, levels, where="post", color="black", label="observed")


def _hazard(times: Any, survival: Any) -> Floats:
    """Return a curve's mean hazard between its times, or NaN where a log scale cannot show it."""
    with np.errstate(all="ignore"):
        rates = -np.diff(np.log(np.where(survival > _NOBODY, survival, np.nan))) / np.diff(times)
    return np.where(rates > 0, rates, np.nan)
