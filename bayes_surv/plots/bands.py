"""Observed curves over what models predict for them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from math import ceil
from typing import Any

import pandas as pd

from bayes_surv.plots.style import (
    BLUE,
    axes,
    draw_legend,
    labelled,
    line_style,
    literal,
    name_series,
    panels,
    set_title,
    shade,
)


@dataclass(frozen=True, eq=False)
class Panel:
    """One curve: `table` has time, observed and since, and the band unless there are `models`."""

    title: str
    xlabel: str
    table: pd.DataFrame
    models: Mapping[str, Any] = field(default_factory=dict)


def plot_panels(
    curves: Sequence[Panel],
    recurrent: bool,
    ax: Any = None,
    band: str = "Model, 95% band",
    curve_name: str | None = None,
    same_times: bool = False,
) -> Any:
    """Draw a panel per curve and return their axes, or draw the first on `ax`.

    Some curves of a `recurrent` event are mean counts. If all panels show the same curve, its
    `curve_name` labels them.
    """
    shares = all(_top(curve) == 1 for curve in curves)
    ylabel = curve_name or ("Share, or mean count" if recurrent else "Probability")
    if ax or len(curves) == 1:
        ax = _draw(axes(ax), curves[0], band)
        name_series(ax)
        return labelled(ax, curves[0].xlabel, ylabel)
    columns = min(ceil(len(curves) ** 0.5), 4)
    grid = panels(len(curves), 7.6, 3.2 if columns == 2 else 2.5, columns, sharey=shares)
    figure, xlabels = grid[0].figure, {curve.xlabel for curve in curves}
    figure.set_layout_engine("constrained", hspace=0.08)
    for panel, curve in zip(grid, curves, strict=True):
        _draw(panel, curve, band)
        if same_times:
            panel.set_xlim(0, 1.04 * max(other.table["time"].max() for other in curves) or None)
        if len(xlabels) > 1:
            panel.set_xlabel(literal(curve.xlabel))
    if len(xlabels) == 1:
        figure.supxlabel(literal(*xlabels), fontsize="medium")
    figure.supylabel(literal(ylabel), fontsize="medium")
    draw_legend(grid, above=True)
    return grid


def _draw(ax: Any, curve: Panel, band: str) -> Any:
    table, top = curve.table, _top(curve)
    time = table["time"].to_numpy()
    for index, (name, predicted) in enumerate(curve.models.items()):
        ax.plot(time, predicted, **line_style(index, dash=index), label=literal(name))
    if not curve.models:
        shade(ax, time, table["lower"], table["upper"], label=band)
        ax.plot(time, table["predicted"], color=BLUE, label="Predicted")
    # The estimate is known at these times only, so points are truer than steps.
    ax.plot(time, table["observed"], "k.-", linewidth=0.8, markersize=3.5, label="Observed")
    since = table["since"].iloc[0]
    set_title(ax, f"{curve.title}, from {since:.3g}" if since else curve.title)
    ax.set_ylim(-0.02 * top, 1.02 * top)
    ax.set_xlim(left=time.min(initial=0))
    return ax


def _top(curve: Panel) -> float:
    """Return 1 for a share, and the greatest value of a curve that goes higher."""
    return max(1, curve.table.filter(["observed", "upper"]).to_numpy().max())
