"""Several families' survival curves over the observed one, out to a horizon."""

from typing import Any

import pandas as pd

from bayes_surv.plots.style import (
    COLOURS,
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


def plot_families(
    curves: pd.DataFrame,
    observed: pd.DataFrame,
    label: str,
    unit: str | None,
    follow_up: float,
    ax: Any,
) -> Any:
    """Draw a panel for each `group`, with each `family`'s mean and the first one's interval."""
    groups = curves.groupby("group", sort=False)
    is_new = ax is None
    if is_new:
        columns = 2 if len(groups) == 4 else min(len(groups), 3)
        ax = wrapped_panels(len(groups), columns, 3.2 + 2.2 * columns, (1.2, 2.9), sharey=True)
    axes = require_axes(ax, len(groups))
    for panel, (group, lines) in zip(axes, groups, strict=True):
        _draw(panel, lines, observed[observed["group"] == group])
        shade_extrapolation(panel, follow_up, lines["time"].max())
        panel.set(title=literal(wrapped(group)), xlabel=literal(time_label(unit)), ylim=(0, 1.02))
    axes[0].set_ylabel(literal(label), wrap=True)
    if is_new:
        entries = axes[0].get_legend_handles_labels()
        axes[0].figure.legend(*entries, loc="outside lower center", ncols=3, frameon=False)
    else:
        axes[0].legend(frameon=False, fontsize="small")
    for panel in axes:
        finish(panel)
    return ax


def _draw(ax: Any, curves: pd.DataFrame, observed: pd.DataFrame) -> None:
    for index, (family, rows) in enumerate(curves.groupby("family", sort=False)):
        colour = _COLOURS[index % len(_COLOURS)]
        dashes = _DASHES[index // len(_COLOURS) % len(_DASHES)]
        name = wrapped(family)
        # Bands for all families would hide the curves.
        if index == 0:
            band = rows[["time", "lower", "upper"]].to_numpy().T
            ax.fill_between(*band, color=colour, alpha=0.15, linewidth=0)
            name += ", with its interval"
        style = {"color": colour, "linestyle": dashes, "linewidth": 1.3}
        ax.plot(rows["time"], rows["mean"], **style, label=literal(name))
    steps = {"where": "post", "color": "black", "linewidth": 1.6}
    ax.step(observed["time"], observed["survival"], **steps, label="observed")
