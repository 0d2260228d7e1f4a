"""What the priors say about a study, before fitting."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayes_surv.analysis.checks.curves import observable_curves
from bayes_surv.analysis.checks.replicates import Replicator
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
    replicator = Replicator(resolved, data.subjects, None, rng)
    times = {curve: curve.times(replicator.observed) for curve in observable_curves(resolved.model)}
    since = {curve: curve.since(replicator.observed) for curve in times}
    estimates = {
        c: [c.estimate(replicator.observed, t, since[c])] for c, t in times.items() if len(t)
    }
    if not estimates:
        raise DataError(f"{len(data.subjects)} subjects are too few to draw a curve; it takes 10.")
    for batch in replicator.batches((draw_prior(resolved, rng) for _ in range(draws)), rng):
        for curve, own in estimates.items():
            own.append(curve.estimate(batch, times[curve], since[curve]))
    tables = []
    for curve, (observed, *replicated) in estimates.items():
        shares = [0.5, (1 - level) / 2, (1 + level) / 2]
        predicted, lower, upper = np.quantile(np.vstack(replicated), shares, axis=0)
        tables.append(
            pd.DataFrame(
                {
                    "curve": curve.name,
                    "time": times[curve],
                    "observed": observed[0],
                    "predicted": predicted,
                    "lower": lower,
                    "upper": upper,
                    "since": since[curve],
                }
            )
        )
    return PriorPredictive(
        pd.concat(tables, ignore_index=True),
        {c.name: c.axis(resolved.time_unit) for c in times},
        level,
    )
