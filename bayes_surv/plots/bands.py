"""Observed curves over what models predict for them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from math import ceil
from typing import Any

import pandas as pd

from bayes_surv.plots.style import axes, colour, finish, literal, set_title, wrapped_panels


@dataclass(frozen=True, eq=False)
class Panel:
    """One curve: `table` has time, observed and since, and the band unless there are `models`."""

    title: str
    xlabel: str
    table: pd.DataFrame
    models: Mapping[str, Any] = field(default_factory=dict)


def plot_panels(
    curves: Sequence[Panel],
    ylabel: str,
    ax: Any = None,
    band: str = "Model, 95% band",
    same_times: bool = False,
) -> Any:
    """Draw a panel per curve and return their axes, or draw the first on `ax`."""
    shares = all(_top(curve) == 1 for curve in curves)
    ylabel = "Share, or mean count" if ylabel == "Probability" and not shares else ylabel
    if ax is not None or len(curves) == 1:
        ax = _draw(axes(ax), curves[0], band)
        ax.set_ylabel(literal(ylabel))
        ax.legend(frameon=False)
        return finish(ax)
    columns = min(ceil(len(curves) ** 0.5), 4)
    heights = 0.5, 2.7 if columns == 2 else 2.0
    grid = wrapped_panels(len(curves), columns, 7.6, heights, sharey=shares)
    figure = grid[0].figure
    figure.set_layout_engine("constrained", hspace=0.08)
    for panel, curve in zip(grid, curves, strict=True):
        _draw(panel, curve, band)
        if same_times:
            panel.set_xlim(0, 1.04 * max(other.table["time"].max() for other in curves) or None)
    if len({curve.xlabel for curve in curves}) == 1:
        figure.supxlabel(literal(curves[0].xlabel), fontsize="medium")
        for panel in grid:
            panel.set_xlabel("")
    figure.supylabel(literal(ylabel), fontsize="medium")
    figure.legend(
        *grid[0].get_legend_handles_labels(), loc="outside upper center", ncols=3, frameon=False
    )
    return grid


def _draw(ax: Any, curve: Panel, band: str) -> Any:
    table = curve.table
    time = table["time"].to_numpy()
    if curve.models:
        for index, (name, predicted) in enumerate(curve.models.items()):
            ax.plot(
                time,
                predicted,
                color=colour(index),
                linestyle=("-", "--", "-.", ":")[index % 4],
                linewidth=1.6,
                label=literal(name),
            )
    else:
        ax.fill_between(
            time,
            table["lower"],
            table["upper"],
            color=colour(0),
            alpha=0.22,
            linewidth=0,
            label=band,
        )
        ax.plot(time, table["predicted"], color=colour(0), linewidth=1.2, label="Predicted")
    # The estimate is known at these times only, so points are truer than steps.
    ax.plot(
        time,
        table["observed"],
        ".-",
        color="black",
        linewidth=0.8,
        markersize=3.5,
        label="Observed",
    )
    since = f", from {table['since'].iloc[0]:.3g}" if table["since"].any() else ""
    set_title(ax, curve.title + since)
    ax.set(
        xlabel=literal(curve.xlabel),
        ylim=(-0.02 * _top(curve), 1.02 * _top(curve)),
        xlim=(min(0, time.min()), None),
    )
    return ax


def _top(curve: Panel) -> float:
    """Return 1 for a share, and the greatest value of a curve that goes higher."""
    return max(1, curve.table.filter(["observed", "upper"]).to_numpy().max())
