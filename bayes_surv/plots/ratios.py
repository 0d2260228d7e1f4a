"""Figures of hazard ratios over time, and along a covariate."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil
from typing import Any

import numpy as np
import pandas as pd

from bayes_surv.core.arrays import Floats
from bayes_surv.plots.forest import log_axis, plot_forest
from bayes_surv.plots.style import GREY, axes, colour, finish, line_style, literal, panels, wrapped

_LIMITS = ["median", "lower", "upper"]
_MOST_CURVES = 7


def plot_hazard_ratios(
    table: pd.DataFrame,
    label: str,
    covariate: str,
    reference: Any,
    unit: str | None,
    starts: Floats | None,
    ax: Any = None,
) -> Any:
    """Draw the ratios over time, or else along a numeric covariate, or else as a forest plot.

    A ratio that is constant in each of some periods has their `starts`, and is drawn in steps.
    """
    table = table.assign(median=table.get("median", table["mean"]))
    if "time" in table and table["time"].nunique() > 1:
        ax = axes(ax)
        groups = list(table.groupby("value", sort=False))[:_MOST_CURVES]
        for index, (value, rows) in enumerate(groups):
            _draw(
                ax, *_over_time(rows.sort_values("time"), starts), index, f"{covariate} = {value}"
            )
        ax.legend(frameon=False)
        return _finish(ax, f"Time ({unit})" if unit else "Time", label)
    if table["value"].dtype.kind in "iuf" and len(table) > 2:
        ax = axes(ax)
        values = np.append(table["value"], reference)
        limits = np.vstack([table[_LIMITS], np.ones(3)])
        order = np.argsort(values, kind="stable")
        _draw(ax, values[order], limits[order], 0, "")
        return _finish(ax, covariate, label)
    names = [f"{covariate} = {value}" for value in table["value"]]
    middle, lower, upper = (table[name] for name in _LIMITS)
    return plot_forest(names, middle, lower, upper, label, 1.0, log=True, ax=ax)


@dataclass(frozen=True, eq=False)
class RatioPanel:
    """One ratio along `x`, with (n, 3) `limits`: its estimate and band. It may have an average."""

    title: str
    xlabel: str
    x: Floats
    limits: Floats
    average: float | None = None


def plot_ratio_panels(curves: Sequence[RatioPanel]) -> Any:
    """Draw a panel per ratio, each on its own scale, and return their axes."""
    columns = 2 if len(curves) in (2, 4) else min(len(curves), 3)
    rows = ceil(len(curves) / columns)
    figure, grid = panels(rows, columns, (min(2.2 + 2.7 * columns, 8.2), 0.4 + 2.4 * rows))
    for ax, curve in zip(grid.flat, curves, strict=False):
        _draw(ax, curve.x, curve.limits, 0, "")
        if curve.average is not None:
            ax.axhline(curve.average, color=colour(1), linestyle=":", linewidth=1.4)
        _finish(ax, wrapped(curve.xlabel), "")
        title = wrapped(curve.title, 84 // columns)
        ax.set_title(literal(title), fontsize="medium", loc="left")
    for spare in grid.flat[len(curves) :]:
        spare.remove()
    figure.supylabel("Hazard ratio", fontsize="medium")
    return grid.ravel()[: len(curves)]


def plot_side_by_side(table: pd.DataFrame, ax: Any = None) -> Any:
    """Draw a row per `endpoint` and `term`, with the `hr` of each `model` and its interval."""
    order = {name: position for position, name in enumerate(table["endpoint"].unique())}
    table = table.sort_values("endpoint", key=lambda names: names.map(order), kind="stable")
    return plot_forest(
        table["term"],
        table["hr"],
        table["hr_lower"],
        table["hr_upper"],
        "Hazard ratio with 95% interval",
        1.0,
        groups=table["model"],
        headings=table["endpoint"],
        log=True,
        ax=ax,
    )


def _over_time(rows: pd.DataFrame, starts: Floats | None) -> tuple[Floats, Floats]:
    """Return the corners of a curve. A step lies at its cut if the times show both its sides."""
    times, limits = rows["time"].to_numpy(), rows[_LIMITS].to_numpy()
    if starts is None:
        return times, limits
    period = np.searchsorted(starts[1:], times)
    steps = np.flatnonzero(np.diff(period) == 1)
    where = np.repeat(steps + 1, 2)
    sides = np.column_stack([steps, steps + 1]).ravel()
    return np.insert(times, where, starts[period[where]]), np.insert(
        limits, where, limits[sides], 0
    )


def _draw(ax: Any, x: Floats, limits: Floats, index: int, name: str) -> None:
    mean, lower, upper = limits.T
    ax.fill_between(x, lower, upper, color=colour(index), alpha=0.2, linewidth=0)
    ax.plot(x, mean, **line_style(index), label=literal(wrapped(name)))


def _finish(ax: Any, xlabel: str, ylabel: str) -> Any:
    ax.axhline(1, color=GREY, linestyle="--", linewidth=1)
    log_axis(ax, "y")
    ax.set_xlabel(literal(xlabel))
    ax.set_ylabel(literal(ylabel), wrap=True)
    return finish(ax)
