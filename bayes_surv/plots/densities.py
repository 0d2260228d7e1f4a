"""Prior against posterior."""

from collections.abc import Mapping
from math import ceil
from typing import Any

import numpy as np

from bayes_surv.core.arrays import Floats
from bayes_surv.core.errors import ModelError
from bayes_surv.plots.style import GREY, axes, colour, finish, wrapped_panels


def plot_prior_and_posterior(draws: Mapping[str, tuple[Floats, Floats]], ax: Any) -> Any:
    """Draw a pair of histograms for each parameter, and return the axes."""
    if not draws:
        raise ModelError("The model has no free eta, alpha or tau to draw.")
    columns = ceil(len(draws) / ceil(len(draws) / 3))
    grid = (
        [axes(ax)] if ax else wrapped_panels(len(draws), columns, 2.5 * columns + 0.3, (0.4, 2.2))
    )
    for panel, (name, (prior, posterior)) in zip(grid, draws.items(), strict=False):
        ends = [
            *np.quantile(prior, [0.005, 0.9 if name == "eta" else 0.995]),
            *np.quantile(posterior, [0.002, 0.99]),
        ]
        edges = np.linspace(min(ends), max(ends), 41)
        for values, label, shade, alpha in (
            (prior, "Prior", GREY, 0.3),
            (posterior, "Posterior", colour(0), 0.65),
        ):
            panel.stairs(
                np.histogram(values, edges)[0] / len(values),
                edges,
                fill=True,
                label=label,
                color=shade,
                alpha=alpha,
            )
        panel.set(xlabel=name, yticks=[])
        panel.spines["left"].set_visible(False)
    grid[0].legend(frameon=False)
    return grid if ax is None else finish(ax)
