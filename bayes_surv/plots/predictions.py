"""Figures of predictions."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

from bayes_surv.core.arrays import Floats
from bayes_surv.core.tidy import MEAN, MEDIAN
from bayes_surv.core.wording import with_unit
from bayes_surv.plots.forest import plot_forest
from bayes_surv.plots.ratios import label_ratios
from bayes_surv.plots.style import (
    BLUE,
    axes,
    draw_band,
    draw_bands,
    labelled,
    name_series,
    time_label,
)

_SERIES = ["row", "value", "state", "endpoint", "first_time", "probability"]
_SELF_EVIDENT = ("value", "state", "endpoint", "profile")
MOST_CURVES = 7
_MOST_ROWS = 30
# Thirty days stand for a month, which is longer by this share at most.
_ROUNDING = 0.02


@dataclass(frozen=True)
class Steps:
    """A curve that changes only at multiples of `length`.

    Each value holds until the next multiple, or if it is a `rate`, since the one before.
    """

    length: float
    rate: bool = False

    def outline(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Return the corners of the curve through sorted `rows`, unless those skip a step."""
        time = rows["time"].to_numpy()
        if np.diff(time).max(initial=0) > self.length * (1 + _ROUNDING):
            return rows
        periods = time / self.length
        if self.rate:
            jumps = np.ceil(periods[:-1] - _ROUNDING) * self.length
        else:
            jumps = np.floor(periods[1:] + _ROUNDING) * self.length
        jumps = np.clip(jumps, time[:-1], time[1:])
        corners = np.concatenate([time[:1], jumps.repeat(2), time[-1:]])
        return rows.iloc[np.arange(len(rows)).repeat(2)].assign(time=corners)


def plot_prediction(
    table: pd.DataFrame,
    by: Sequence[str],
    label: str,
    unit: str | None,
    ax: Any,
    steps: Steps | None,
) -> Any:
    """Draw a prediction's first rows: curves if it has several times, and else a forest plot."""
    keys = [*by, *table.columns.intersection(_SERIES).difference(by, sort=False)]
    if len(keys) > 1 and keys[0] == "row" and table["row"].nunique() == 1:
        keys = keys[1:]
    over_time = _has_times(table)
    # Rows with one label are still different rows, so number the repeats.
    repeat = table.groupby([*keys, "time"] if "time" in table else keys, dropna=False).cumcount()
    groups = table.groupby([*keys, repeat], sort=False, dropna=False)
    most = _MOST_ROWS
    if over_time:
        most = table["state"].nunique() if "state" in table else MOST_CURVES
    series = {
        series_name(keys, labels) + "'" * again: rows
        for (*labels, again), rows in islice(groups, most)
    }
    rows = pd.concat(series)
    names = rows.index.get_level_values(0)
    if over_time:
        ax = plot_curves(series, label, unit, ax, steps)
    elif "not_reached" in rows:
        ax = _plot_quantiles(names, rows, label, unit, ax)
    else:
        ax = plot_forest(names, rows[MEAN], label, ax=ax)
    return _counted(ax, most, groups.ngroups)


def plot_hazard_ratios(
    table: pd.DataFrame,
    by: Sequence[str],
    label: str,
    unit: str | None,
    ax: Any,
    starts: Floats | None,
    covariate: str,
    reference: Any,
) -> Any:
    """Draw the ratios over time, or else along a numeric covariate, or else as a forest plot.

    A ratio that is constant in each of some periods has their `starts`, and is drawn in steps.
    """
    groups = pd.Series([series_name(by, labels) for labels in table[by].to_numpy()], table.index)
    values = f"{covariate} = " + table["value"].astype(str)
    if _has_times(table):
        xlabel = time_label(unit)
        lines = table.groupby(groups + ", " + values if by else values, sort=False)
        curves = {name: _corners(rows.sort_values("time"), starts) for name, rows in lines}
    elif table["value"].dtype.kind in "iuf" and table["value"].nunique() > 2:
        xlabel = covariate
        lines = table.groupby(groups, sort=False)
        curves = {name: _through_one(rows, reference) for name, rows in lines}
    else:
        return plot_forest(values, table[MEDIAN], label, 1, groups=groups, ax=ax)
    ax = axes(ax)
    for index, (name, (x, limits)) in enumerate(islice(curves.items(), MOST_CURVES)):
        draw_band(ax, x, limits, index, name)
    if any(curves):
        ax.legend(frameon=False)
    return _counted(label_ratios(ax, xlabel, label), MOST_CURVES, len(curves))


def series_name(keys: Sequence[str], labels: Sequence[object]) -> str:
    """Return a series' name. A label that says what it is by itself goes without its key."""
    return ", ".join(
        label if isinstance(label, str) and key in _SELF_EVIDENT else f"{key} {label}"
        for key, label in zip(keys, labels, strict=True)
    )


def _counted(ax: Any, most: int, series: int) -> Any:
    """Say if the axes hold only the first `most` of so many `series`, and return them."""
    if series > most:
        ax.set_title(f"The first {most} of {series:,}", loc="right", fontsize="small")
    return ax


def _has_times(table: pd.DataFrame) -> bool:
    return "time" in table and table["time"].nunique() > 1


def _corners(rows: pd.DataFrame, starts: Floats | None) -> tuple[Floats, Floats]:
    """Return a ratio's corners. A step lies at its cut if the times show both sides."""
    times, limits = rows["time"].to_numpy(), rows[MEDIAN].to_numpy()
    if starts is None:
        return times, limits
    period = np.searchsorted(starts[1:], times)
    steps = np.flatnonzero(np.diff(period) == 1)
    where, sides = np.repeat(steps + 1, 2), np.add.outer(steps, [0, 1]).ravel()
    cuts = starts[period[where]]
    return np.insert(times, where, cuts), np.insert(limits, where, limits[sides], 0)


def _through_one(rows: pd.DataFrame, reference: float) -> tuple[Floats, Floats]:
    """Return the values of a covariate in order, with their ratios and 1 at the reference."""
    values = np.append(rows["value"], reference)
    order = np.argsort(values, kind="stable")
    return values[order], np.vstack([rows[MEDIAN], np.ones(3)])[order]


def _plot_quantiles(
    names: Iterable[str], rows: pd.DataFrame, label: str, unit: str | None, ax: Any
) -> Any:
    """Draw posterior medians. An interval whose end is not reached runs off in an arrow."""
    times = rows[MEDIAN].to_numpy()
    finite = times[np.isfinite(times)]
    edge = 1.2 * finite.max() if finite.size else 1.0
    limits = np.where(np.isfinite(times), times, [np.nan, edge, edge])
    ax = plot_forest(names, limits, f"{with_unit(label, unit)}: posterior median", ax=ax)
    for y, share in enumerate(rows["not_reached"]):
        if np.isinf(times[y, 2]):
            ax.plot(edge, y, ">", color=BLUE)
        if share > 0:
            text = f"not reached in {100 * share:.3g}% of draws"
            ax.text(1.01, y, text, transform=ax.get_yaxis_transform(), va="center", size="small")
    if not finite.size:
        ax.set_xticks([])
    return ax


def plot_curves(
    series: Mapping[str, pd.DataFrame],
    ylabel: str,
    unit: str | None,
    ax: Any,
    steps: Steps | None = None,
) -> Any:
    """Draw each table's mean over time, in a band from lower to upper."""
    ax = axes(ax)
    tables = (rows.sort_values("time") for rows in series.values())
    draw_bands(ax, zip(series, map(steps.outline, tables) if steps else tables, strict=True))
    name_series(ax)
    return labelled(ax, time_label(unit), ylabel)
