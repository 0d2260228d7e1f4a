"""Figures of hazard ratios over time, and along a covariate."""

from typing import Any

import numpy as np
import pandas as pd

from bayes_surv.core.arrays import Floats
from bayes_surv.plots.forest import log_axis, plot_forest, shorten
from bayes_surv.plots.style import GREY, axes, colour, finish, line_style, literal

_LIMITS = ["mean", "lower", "upper"]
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
    mean, lower, upper = (table[own] for own in _LIMITS)
    return plot_forest(names, mean, lower, upper, label, 1.0, log=True, ax=ax)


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
    ax.plot(x, mean, **line_style(index), label=literal(shorten(name)))


def _finish(ax: Any, xlabel: str, ylabel: str) -> Any:
    ax.axhline(1, color=GREY, linestyle="--", linewidth=1)
    log_axis(ax, "y")
    ax.set_xlabel(literal(xlabel))
    ax.set_ylabel(literal(ylabel), wrap=True)
    return finish(ax)
