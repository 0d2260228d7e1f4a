"""Rebuilt Kaplan-Meier curves over the digitised points from which they came."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from bayes_surv.core.arrays import Floats
from bayes_surv.plots.style import (
    axes,
    colour,
    labelled,
    line_style,
    shown,
)


def plot_rebuilt(arms: Mapping[str, tuple[pd.DataFrame, tuple[Floats, Floats]]], ax: Any) -> Any:
    """Draw each arm's points, which have `time` and `survival`, under its times and levels."""
    ax = axes(ax)
    for index, (name, (points, steps)) in enumerate(arms.items()):
        ax.scatter(points["time"], points["survival"], 14, "none", edgecolors=colour(index), lw=0.6)
        ax.step(*steps, where="post", **line_style(index), label=shown(name))
    ax.legend(frameon=False, title="Circles are the digitised points")
    return labelled(ax, "Time", "Survival", ylim=(0, 1.02))
