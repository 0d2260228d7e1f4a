"""Prior against posterior."""

from collections.abc import Mapping
from math import ceil
from typing import Any

import numpy as np

from bayes_surv.core.arrays import Floats
from bayes_surv.core.errors import ModelError
from bayes_surv.plots.style import GREY, axes, colour, finish, panels


def plot_prior_and_posterior(draws: Mapping[str, tuple[Floats, Floats]], ax: Any) -> Any:
    """Draw a pair of histograms for each parameter, and return the axes."""
    if not draws:
        raise ModelError("The model has no free eta, alpha or tau to draw.")
    grid = [axes(ax)] if ax is not None else _grid(len(draws))
    for own, (name, (prior, posterior)) in zip(grid, draws.items(), strict=False):
        ends = [
            *np.quantile(prior, [0.005, 0.9 if name == "eta" else 0.995]),
            *np.quantile(posterior, [0.002, 0.99]),
        ]
        edges = np.linspace(min(ends), max(ends), 41)
        for values, label, shade, alpha in (
            (prior, "Prior", GREY, 0.3),
            (posterior, "Posterior", colour(0), 0.65),
        ):
            own.stairs(
                np.histogram(values, edges)[0] / len(values),
                edges,
                fill=True,
                label=label,
                color=shade,
                alpha=alpha,
            )
        own.set(xlabel=name, yticks=[])
        own.spines["left"].set_visible(False)
    grid[0].legend(frameon=False)
    return grid if ax is None else finish(ax)


def _grid(count: int) -> Any:
    """Return `count` axes, in rows of up to three."""
    rows = ceil(count / 3)
    columns = ceil(count / rows)
    grid = panels(rows, columns, (2.5 * columns + 0.3, 0.4 + 2.2 * rows))[1].ravel()
    for spare in grid[count:]:
        spare.remove()
    return grid[:count]
