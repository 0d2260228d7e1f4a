"""What the priors say about a study, before fitting."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayes_surv.analysis.checks.bands import overall_bands
from bayes_surv.core.errors import DataError
from bayes_surv.core.result import Result
from bayes_surv.data.prepare import Prepared
from bayes_surv.model.prior_draws import draw_prior
from bayes_surv.plots.bands import Panel, plot_panels


@dataclass(frozen=True, eq=False, repr=False)
class PriorPredictive(Result):
    """Curves of studies drawn from the priors: curve, time, observed, predicted, lower, upper."""

    table: pd.DataFrame
    xlabels: dict[str, str]
    level: float

    @property
    def title(self) -> str:
        return f"Prior predictive curves of the study, with pointwise {100 * self.level:g}% bands"

    def plot(self, ax: Any = None) -> Any:
        """Draw the observed curves over the range that the priors allow."""
        curves = self.table.groupby("curve", sort=False)
        panels = [Panel(str(name), self.xlabels[str(name)], rows) for name, rows in curves]
        return plot_panels(panels, "Probability", ax, f"Prior, {100 * self.level:g}% band")


def prior_curves(data: Prepared, draws: int, level: float, seed: int) -> PriorPredictive:
    """Replicate the study from the priors."""
    resolved = data.resolved
    rng = np.random.default_rng(seed)
    priors = (draw_prior(resolved, rng) for _ in range(draws))
    bands = overall_bands(resolved, data.subjects, None, priors, rng)
    if not bands:
        subjects = data.subjects.count.sum()
        raise DataError(f"{subjects:.0f} subjects are too few to draw a curve; it takes 10.")
    tables = []
    for band in bands:
        shares = [0.5, (1 - level) / 2, (1 + level) / 2]
        table = band.table.rename(columns={"group": "curve"}).assign(curve=band.curve.name)
        table[["predicted", "lower", "upper"]] = np.quantile(band.replicated, shares, axis=0).T
        tables.append(table)
    xlabels = {band.curve.name: band.curve.axis(resolved.time_unit) for band in bands}
    return PriorPredictive(pd.concat(tables, ignore_index=True), xlabels, level)
