"""Figures of hazard ratios over time, and along a covariate."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from bayes_surv.core.arrays import Floats
from bayes_surv.plots.forest import log_axis
from bayes_surv.plots.style import (
    GUIDE,
    ORANGE,
    draw_band,
    labelled,
    panels,
    set_title,
    wrapped,
)


@dataclass(frozen=True, eq=False)
class RatioPanel:
    """One ratio along `x`, with (n, 3) `limits`: its estimate and band. It may have an average."""

    title: str
    xlabel: str
    x: Floats
    limits: Floats
    average: float | None = None


def plot_ratio_panels(curves: Sequence[RatioPanel], ylabel: str) -> Any:
    """Draw a panel per ratio, each on its own scale, and return their axes."""
    columns = 2 if len(curves) == 4 else min(len(curves), 3)
    grid = panels(len(curves), min(2.2 + 2.7 * columns, 8.2), 2.8, columns)
    for ax, curve in zip(grid, curves, strict=True):
        draw_band(ax, curve.x, curve.limits)
        if curve.average is not None:
            ax.axhline(curve.average, color=ORANGE, linestyle=":")
        label_ratios(ax, wrapped(curve.xlabel), "")
        set_title(ax, curve.title, 84 // columns)
    ax.figure.supylabel(ylabel, fontsize="medium")
    return grid


def label_ratios(ax: Any, xlabel: str, ylabel: str) -> Any:
    """Give a plot of ratios its log scale, its line at 1 and its labels."""
    ax.axhline(1, **GUIDE)
    log_axis(ax, "y")
    return labelled(ax, xlabel, ylabel)
