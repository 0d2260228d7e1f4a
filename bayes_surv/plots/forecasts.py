"""Figures of counts by period: forecasts, what followed them, and calibration."""

from collections.abc import Mapping, Sequence
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

from bayes_surv.plots.style import (
    GREY,
    GUIDE,
    axes,
    colour,
    finish,
    literal,
    set_title,
    wrapped,
    wrapped_panels,
)

_MOST_SERIES = 7
_MOST_TICKS = 6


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
    figure, grid = _grid(len(quantities), ax)
    for panel, quantity in zip(grid, quantities, strict=True):
        earlier = []
        if past is not None and len(actual := past[past["quantity"] == quantity]):
            earlier = actual["period"].tolist()
            label = "Actual, of all subjects"
            panel.plot(actual["actual"].to_numpy(), "o-", color="black", markersize=3, label=label)
        for index, (name, table) in enumerate(islice(series.items(), _MOST_SERIES)):
            rows = table[table["quantity"] == quantity]
            place = len(earlier) + np.arange(len(rows))
            shade: dict[str, Any] = {"color": colour(index), "linewidth": 0}
            if len(rows) == 1:
                panel.vlines(place, rows["lower"], rows["upper"], color=colour(index))
            panel.fill_between(place, rows["lower"], rows["upper"], alpha=0.25, **shade)
            label = literal(wrapped(name)) if name else f"Forecast, of {whom}"
            panel.plot(place, rows["mean"], "o-", color=colour(index), markersize=3, label=label)
        if contrast:
            panel.axhline(0, color=GREY, linewidth=1)
        else:
            panel.set_ylim(bottom=min(0, panel.dataLim.ymin), top=1.05 * panel.get_ylim()[1])
        name = f"Change in {quantity}" if contrast else quantity
        _label(panel, [*earlier, *rows["period"]], period, name)
    if len(series) > 1 or not contrast:
        more = f"The first {_MOST_SERIES} of {len(series)}" if len(series) > _MOST_SERIES else None
        _legend(figure, grid[0], more)
    return figure or finish(grid[0])


def plot_backtest(counts: pd.DataFrame, quantity: str, period: str, ax: Any) -> Any:
    """Draw each model's intervals beside the actual counts, in a panel for each as-of date."""
    dates = list(counts.groupby("as_of", sort=False))
    figure, grid = _grid(len(dates), ax)
    models = list(dict.fromkeys(counts["model"]))[:_MOST_SERIES]
    for panel, (as_of, table) in zip(grid, dates, strict=True):
        for index, model in enumerate(models):
            rows = table[table["model"] == model]
            place = np.arange(len(rows)) + 0.5 * (index - (len(models) - 1) / 2) / len(models)
            panel.vlines(place, rows["lower"], rows["upper"], color=colour(index), linewidth=2)
            label = literal(wrapped(model))
            panel.plot(place, rows["mean"], "o", color=colour(index), markersize=4, label=label)
        middle = np.arange(len(rows))
        panel.hlines(rows["actual"], middle - 0.4, middle + 0.4, color="black", label="actual")
        if rows["recent_rate"].notna().any():
            panel.plot(middle, rows["recent_rate"], "x", color=GREY, label="recent rate")
        set_title(panel, f"As of {as_of}")
        panel.set_ylim(bottom=min(0, table["lower"].min()))
        _label(panel, rows["period"].tolist(), period, quantity)
    _legend(figure, grid[0], None, loc="lower left", ncols=2)
    return figure or finish(grid[0])


def plot_ratios_by_period(table: pd.DataFrame, ax: Any) -> Any:
    """Draw observed over expected events against what chance allows, by endpoint and grouping."""
    panels = list(table.groupby(["endpoint", "by"], sort=False))
    figure, grid = _grid(1 if ax is not None else len(panels), ax)
    for panel, ((endpoint, by), rows) in zip(grid, panels, strict=False):
        place = np.arange(len(rows))
        lower, upper, ratio = (
            rows[key] / rows["expected"] for key in ("lower", "upper", "observed")
        )
        band: dict[str, Any] = {"color": colour(0), "alpha": 0.25, "linewidth": 0, "step": "mid"}
        panel.fill_between(place, lower, upper, label="If all were alike", **band)
        panel.axhline(1, **GUIDE)
        panel.plot(place, ratio, "o-", color="black", markersize=3, linewidth=1, label="Observed")
        _label(panel, rows["group"].tolist(), str(by), f"{endpoint}, over expected")
    _legend(figure, grid[0], None)
    return figure or finish(grid[0])


def plot_calibrations(series: Mapping[str, pd.DataFrame], ax: Any) -> Any:
    """Draw each group's observed risk, with its interval, against its predicted risk."""
    ax = axes(ax, (4.8, 4.4))
    ax.plot([0, 1], [0, 1], **GUIDE)
    top = 0.01
    for index, (name, table) in enumerate(islice(series.items(), _MOST_SERIES)):
        ax.vlines(table["predicted"], table["lower"], table["upper"], color=colour(index))
        label = literal(wrapped(name))
        ax.plot(table["predicted"], table["observed"], "o", color=colour(index), label=label)
        top = max(top, min(1.0, 1.1 * table[["predicted", "observed", "upper"]].max().max()))
    ax.set(
        xlabel="Predicted risk", ylabel="Observed risk (Kaplan-Meier)", xlim=(0, top), ylim=(0, top)
    )
    if len(series) > 1:
        ax.legend(frameon=False)
    return finish(ax)


def _grid(count: int, ax: Any) -> tuple[Any, Any]:
    """Return a new figure with `count` axes. One panel goes on `ax`, and has no figure."""
    if count == 1:
        return None, [axes(ax)]
    grid = wrapped_panels(count, 3 if count == 3 else 2, 9.6, (0.4, 3.0))
    return grid[0].figure, grid


def _label(ax: Any, periods: list[Any], period: str, quantity: str) -> None:
    from matplotlib.ticker import StrMethodFormatter

    ticks = range(0, len(periods), -(-len(periods) // _MOST_TICKS))
    slant = {"rotation": 30, "ha": "right"} if isinstance(periods[0], str) else {}
    ax.set_xticks(ticks, [literal(periods[i]) for i in ticks], **slant)
    ax.set_xlabel(literal(period.capitalize()))
    ax.set_ylabel(literal(wrapped(quantity[:1].upper() + quantity[1:])))
    ax.yaxis.set_major_formatter(StrMethodFormatter("{x:,.10g}"))


def _legend(figure: Any, ax: Any, title: str | None, **inside: Any) -> None:
    handles, labels = ax.get_legend_handles_labels()
    if figure is None:
        ax.legend(handles, labels, frameon=False, title=title, **inside)
    else:
        place = {"loc": "outside upper center", "ncols": min(len(labels), 4)}
        figure.legend(handles, labels, frameon=False, title=title, **place)
