"""Rebuilt Kaplan-Meier curves over the digitised points from which they came."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from bayes_surv.core.arrays import Floats
from bayes_surv.plots.style import axes, colour, finish, line_style, literal, wrapped


def plot_rebuilt(arms: Mapping[str, tuple[pd.DataFrame, tuple[Floats, Floats]]], ax: Any) -> Any:
    """Draw each arm's points, which have `time` and `survival`, under its times and levels."""
    ax = axes(ax)
    for index, (name, (points, steps)) in enumerate(arms.items()):
        ax.scatter(points["time"], points["survival"], 14, "none", edgecolors=colour(index), lw=0.6)
        ax.step(*steps, where="post", **line_style(index), lw=1.2, label=literal(wrapped(name)))
    ax.set(xlabel="Time", ylabel="Survival", ylim=(0, 1.02))
    ax.legend(frameon=False, title="Circles are the digitised points")
    return finish(ax)
