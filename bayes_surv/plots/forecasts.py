"""Figures of counts by period: forecasts, what followed them, and calibration."""

from collections.abc import Mapping, Sequence
from itertools import islice
from math import ceil
from typing import Any

import numpy as np
import pandas as pd

from bayes_surv.core.tidy import MEAN
from bayes_surv.core.wording import upper_first
from bayes_surv.plots.style import (
    GREY,
    GUIDE,
    axes,
    colour,
    draw_band,
    draw_intervals,
    draw_legend,
    labelled,
    literal,
    name_series,
    panels,
    set_title,
    shade,
    wrapped,
)

_MOST_SERIES = 7
_MOST_TICKS = 6
_OBSERVED = ["observed", "lower", "upper"]


def plot_forecast(
    series: Mapping[str, pd.DataFrame],
    quantities: Sequence[str],
    period: str,
    contrast: bool,
    ax: Any,
    past: pd.DataFrame | None,
    whom: str,
) -> Any:
    """Draw a panel for each quantity. Return the figure, or the axes if there is one panel.

    The `past` has the actual numbers of all subjects, and the forecast counts `whom`.
    """
    grid = _grid(len(quantities), ax)
    for panel, quantity in zip(grid, quantities, strict=True):
        periods = []
        if past is not None and len(actual := past[past["quantity"] == quantity]):
            periods = actual["period"].tolist()
            panel.plot(actual["actual"].to_numpy(), "k.-", label="Actual, of all subjects")
        for index, (name, table) in enumerate(islice(series.items(), _MOST_SERIES)):
            rows = table[table["quantity"] == quantity]
            places, label = len(periods) + np.arange(len(rows)), name or f"Forecast, of {whom}"
            if len(rows) == 1:
                draw_intervals(panel, places, rows[MEAN], colour(index), upright=True)
            draw_band(panel, places, rows[MEAN], index, label, 56, marker=".")
        if contrast:
            panel.axhline(0, **GUIDE)
        else:
            panel.set_ylim(min(0, panel.dataLim.ymin), 1.05 * panel.get_ylim()[1])
        name = f"Change in {quantity}" if contrast else quantity
        _label(panel, [*periods, *rows["period"]], period, name)
    more = f"The first {_MOST_SERIES} of {len(series)}" if len(series) > _MOST_SERIES else None
    return _finished(grid, len(series) > 1 or not contrast, title=more)


def plot_backtest(counts: pd.DataFrame, quantity: str, period: str, ax: Any) -> Any:
    """Draw each model's intervals beside the actual counts, in a panel for each as-of date."""
    dates = counts.groupby("as_of", sort=False)
    grid = _grid(len(dates), ax)
    for panel, (as_of, table) in zip(grid, dates, strict=True):
        models = list(table.groupby("model", sort=False))[:_MOST_SERIES]
        for index, (model, rows) in enumerate(models):
            middles = np.arange(len(rows))
            places = middles + 0.5 * ((index + 0.5) / len(models) - 0.5)
            draw_intervals(panel, places, rows[MEAN], colour(index), model, upright=True)
        panel.hlines(rows["actual"], middles - 0.4, middles + 0.4, "black", label="actual")
        if rows["recent_rate"].count():
            panel.plot(middles, rows["recent_rate"], "x", color=GREY, label="recent rate")
        set_title(panel, f"As of {as_of}")
        panel.set_ylim(bottom=min(0, table["lower"].min()))
        _label(panel, rows["period"].tolist(), period, quantity)
    return _finished(grid, loc="lower left", ncols=2)


def plot_ratios_by_period(table: pd.DataFrame, ax: Any) -> Any:
    """Draw observed over expected events against what chance allows, by endpoint and grouping."""
    groups = table.groupby(["endpoint", "by"], sort=False)
    grid = _grid(1 if ax else len(groups), ax)
    for panel, ((endpoint, by), rows) in zip(grid, groups, strict=False):
        ratio, lower, upper = rows[_OBSERVED].div(rows["expected"], axis=0).to_numpy().T
        shade(panel, range(len(rows)), lower, upper, step="mid", label="If all were alike")
        panel.axhline(1, **GUIDE)
        panel.plot(ratio, "k.-", linewidth=1, label="Observed")
        _label(panel, rows["group"].tolist(), str(by), f"{endpoint}, over expected")
    return _finished(grid)


def plot_calibrations(series: Mapping[Any, pd.DataFrame], ax: Any) -> Any:
    """Draw each group's observed risk, with its interval, against its predicted risk."""
    ax = axes(ax, (4.8, 4.4))
    for index, (name, table) in enumerate(islice(series.items(), _MOST_SERIES)):
        draw_intervals(ax, table["predicted"], table[_OBSERVED], colour(index), name, upright=True)
    risks = 0, np.clip(1.1 * ax.dataLim.max.max(), 0.01, 1)
    ax.plot(risks, risks, **GUIDE)
    name_series(ax)
    return labelled(ax, "Predicted risk", "Observed risk (Kaplan-Meier)", xlim=risks, ylim=risks)


def _grid(count: int, ax: Any) -> Any:
    """Return the axes of a new figure. A single panel goes on any `ax`."""
    return [axes(ax)] if count == 1 else panels(count, 9.6, 3.4, 3 if count == 3 else 2)


def _label(ax: Any, periods: list[Any], period: str, quantity: str) -> None:
    step = ceil(len(periods) / _MOST_TICKS)
    slant = {"rotation": 30, "ha": "right"} if isinstance(periods[0], str) else {}
    ax.set_xticks(range(0, len(periods), step), list(map(literal, periods[::step])), **slant)
    ax.yaxis.set_major_formatter("{x:,.10g}")
    labelled(ax, period.capitalize(), wrapped(upper_first(quantity)))


def _finished(grid: Any, legend: bool = True, **options: Any) -> Any:
    """Add the legend. Return the figure, or the axes if there is one panel."""
    several = len(grid) > 1
    if legend:
        draw_legend(grid, several, **options)
    return grid[0].figure if several else grid[0]
