"""Several families' survival curves over the observed one, out to a horizon, and their hazards."""

from typing import Any

import numpy as np
import pandas as pd

from bayes_surv.core.arrays import Floats
from bayes_surv.plots.style import (
    COLOURS,
    GREY,
    axes,
    colour,
    finish,
    literal,
    require_axes,
    shade_extrapolation,
    time_label,
    wrapped,
    wrapped_panels,
)

# The palette's last colour is black, which the observed curve takes.
_COLOURS = COLOURS[:-1]
_DASHES = ("-", "--", ":", "-.")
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
    is_new = ax is None
    if is_new:
        columns = 3 if len(groups) > 4 else min(len(groups), 2)
        ax = wrapped_panels(len(groups), columns, 3.2 + 2.2 * columns, (1.2, 2.9), sharey=True)
    panels = require_axes(ax, len(groups))
    for panel, (group, lines) in zip(panels, groups, strict=True):
        seen, general = (table[table["group"] == group] for table in (observed, population))
        _draw(panel, lines, seen, general, hazards)
        shade_extrapolation(panel, follow_up, lines["time"].max())
        panel.set(title=literal(wrapped(group)), xlabel=literal(time_label(unit)))
        panel.set(**{"yscale": "log"} if hazards else {"ylim": (0, 1.02)})
    panels[0].set_ylabel(literal(label), wrap=True)
    if is_new:
        entries = panels[0].get_legend_handles_labels()
        panels[0].figure.legend(*entries, loc="outside lower center", ncols=3, frameon=False)
    else:
        panels[0].legend(frameon=False, fontsize="small")
    for panel in panels:
        finish(panel)
    return ax


def plot_log_cumulative(
    curves: pd.DataFrame, observed: pd.DataFrame, unit: str | None, ax: Any
) -> Any:
    """Draw each group's observed cumulative hazard on log scales, with the first family's."""
    ax, family = axes(ax), curves["family"].iloc[0]
    for index, (group, rows) in enumerate(observed.groupby("group", sort=False)):
        rows = rows.query("time > 0 and 0 < survival < 1")
        style = {"color": colour(index), "linewidth": 1.2}
        H = -np.log(rows["survival"])
        ax.step(rows["time"], H, where="post", **style, label=literal(wrapped(group)))
        fitted = curves[(curves["group"] == group) & (curves["family"] == family)]
        fitted = fitted[fitted["time"].between(rows["time"].min(), rows["time"].max())]
        ax.plot(fitted["time"], -np.log(fitted["mean"]), "--", **style)
    ax.set(xscale="log", yscale="log", xlabel=literal(time_label(unit)), ylabel="Cumulative hazard")
    ax.legend(frameon=False, title=literal(f"Dashed: {family}"))
    return finish(ax)


def _draw(
    ax: Any, curves: pd.DataFrame, observed: pd.DataFrame, population: pd.DataFrame, hazards: bool
) -> None:
    def line(times: Any, survival: Any, rates: Any, **style: Any) -> None:
        middles = times.rolling(2).mean()[1:]
        ax.plot(*(middles, rates) if hazards else (times, survival), linewidth=1.3, **style)

    for index, (family, rows) in enumerate(curves.groupby("family", sort=False)):
        color = _COLOURS[index % len(_COLOURS)]
        dashes = _DASHES[index // len(_COLOURS) % len(_DASHES)]
        name = wrapped(family)
        # Bands for all families would hide the curves.
        if index == 0 and not hazards:
            band = rows[["time", "lower", "upper"]].to_numpy().T
            ax.fill_between(*band, color=color, alpha=0.15, linewidth=0)
            name += ", with its interval"
        style = {"color": color, "linestyle": dashes, "label": literal(name)}
        rates = rows["hazard"].where(rows["mean"] > _NOBODY)[1:]
        line(rows["time"], rows["mean"], rates, **style)
    if len(population):
        general = {"color": GREY, "linestyle": ":", "label": "general population"}
        times, levels = population["time"], population["survival"]
        line(times, levels, _hazard(times, levels), **general)
    times, levels = observed[["time", "survival"]].to_numpy().T
    if hazards:  # Its average over pieces in which the curve falls equally far.
        falls = np.linspace(0, 1 - levels[-1], _OBSERVED_PIECES + 1)[1:-1]
        edges = np.unique([0, *np.searchsorted(1 - levels, falls), len(times) - 1])
        times, levels = times[edges], np.append(_hazard(times[edges], levels[edges]), np.nan)
    ax.step(times, levels, where="post", color="black", linewidth=1.6, label="observed")


def _hazard(times: Any, survival: Any) -> Floats:
    """Return a curve's mean hazard between its times, or NaN where a log scale cannot show it."""
    with np.errstate(all="ignore"):
        rates = -np.diff(np.log(np.where(survival > _NOBODY, survival, np.nan))) / np.diff(times)
    return np.where(rates > 0, rates, np.nan)
