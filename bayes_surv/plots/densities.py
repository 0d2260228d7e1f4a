"""Prior against posterior."""

from collections.abc import Mapping
from math import ceil
from typing import Any

import numpy as np

from bayes_surv.core.arrays import Floats
from bayes_surv.core.errors import ModelError
from bayes_surv.plots.style import (
    BLUE,
    GREY,
    axes,
    draw_legend,
    panels,
)


def plot_prior_and_posterior(draws: Mapping[str, tuple[Floats, Floats]], ax: Any) -> Any:
    """Draw a pair of histograms for each parameter, and return the axes."""
    if not draws:
        raise ModelError("The model has no free eta, alpha or tau to draw.")
    columns = ceil(len(draws) / ceil(len(draws) / 3))
    grid = [axes(ax)] if ax else panels(len(draws), 2.5 * columns + 0.3, 2.6, columns)
    for panel, (name, (prior, posterior)) in zip(grid, draws.items(), strict=False):
        ends = np.append(
            np.quantile(prior, [0.005, 0.9 if name == "eta" else 0.995]),
            np.quantile(posterior, [0.002, 0.99]),
        )
        edges = np.histogram_bin_edges(ends, 40)
        draw_histogram(panel, prior, edges, name, color=GREY, alpha=0.3, label="Prior")
        draw_histogram(panel, posterior, edges, name, label="Posterior")
    draw_legend(grid, above=False)
    return ax or grid


def draw_histogram(
    ax: Any,
    draws: Floats,
    bins: Any,
    xlabel: str,
    color: str = BLUE,
    alpha: float = 0.65,
    **style: Any,
) -> None:
    """Draw the share of the `draws` in each bin, without a vertical axis."""
    counts, edges = np.histogram(draws, bins)
    ax.stairs(counts / len(draws), edges, fill=True, color=color, alpha=alpha, **style)
    ax.set(xlabel=xlabel, yticks=[])
    ax.spines["left"].set_visible(False)
