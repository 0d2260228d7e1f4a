"""What the priors say about a study, before fitting."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayes_surv.analysis.checks.bands import overall_bands, require_bands
from bayes_surv.analysis.intervals import shares_of
from bayes_surv.core.result import Result
from bayes_surv.core.tidy import stacked
from bayes_surv.core.wording import percent
from bayes_surv.data.prepare import Prepared
from bayes_surv.model.prior_draws import draw_prior
from bayes_surv.plots.bands import Panel, plot_panels


@dataclass(frozen=True, eq=False, repr=False)
class PriorPredictive(Result):
    """Curves of studies drawn from the priors: curve, time, observed, predicted, lower, upper."""

    table: pd.DataFrame
    xlabels: dict[str, str]
    level: float
    recurrent: bool
    footnotes = ()

    @property
    def title(self) -> str:
        return f"Prior predictive curves of the study, with pointwise {percent(self.level)} bands"

    def plot(self, ax: Any = None) -> Any:
        """Draw the observed curves over the range that the priors allow."""
        curves = self.table.groupby("curve", sort=False)
        panels = [Panel(name, self.xlabels[name], rows) for name, rows in curves]
        return plot_panels(panels, self.recurrent, ax, f"Prior, {percent(self.level)} band")


def prior_curves(data: Prepared, draws: int, level: float, seed: int) -> PriorPredictive:
    """Replicate the study from the priors."""
    resolved = data.resolved
    rng = np.random.default_rng(seed)
    priors = (draw_prior(resolved, rng) for _ in range(draws))
    bands = overall_bands(resolved, data.subjects, None, priors, rng)
    require_bands(bands, data.subjects)
    tables = {}
    for band in bands:
        table = tables[band.curve.name] = band.table.drop(columns="group")
        table[["predicted", "lower", "upper"]] = np.quantile(band.replicated, shares_of(level), 0).T
    xlabels = {band.curve.name: band.curve.axis(resolved.time_unit) for band in bands}
    return PriorPredictive(stacked(tables, "curve"), xlabels, level, resolved.model.recurrent)
