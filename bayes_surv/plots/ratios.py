"""Figures of hazard ratios over time, and along a covariate."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil
from typing import Any

import pandas as pd

from bayes_surv.core.arrays import Floats
from bayes_surv.plots.forest import log_axis, plot_forest
from bayes_surv.plots.style import GREY, colour, draw_band, finish, literal, panels, wrapped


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
        draw_band(ax, curve.x, curve.limits, 0, "")
        if curve.average is not None:
            ax.axhline(curve.average, color=colour(1), linestyle=":", linewidth=1.4)
        label_ratios(ax, wrapped(curve.xlabel), "")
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


def label_ratios(ax: Any, xlabel: str, ylabel: str) -> Any:
    """Give a plot of ratios its log scale, its line at 1 and its labels."""
    ax.axhline(1, color=GREY, linestyle="--", linewidth=1)
    log_axis(ax, "y")
    ax.set_xlabel(literal(xlabel))
    ax.set_ylabel(literal(ylabel), wrap=True)
    return finish(ax)
