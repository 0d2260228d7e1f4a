"""One analysis under several choices, as one table."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from bayes_surv.analysis.summary import RATIOS, event_labels
from bayes_surv.core.errors import one_of
from bayes_surv.core.result import Printed, Result
from bayes_surv.core.tidy import MEAN, ratio_columns
from bayes_surv.core.wording import percent, with_level
from bayes_surv.plots.forest import plot_forest

_BRIEF = ["variant", "parameter", "meaning", *MEAN, "converged", "agrees"]


@dataclass(frozen=True, eq=False, repr=False)
class Sensitivity(Result):
    """How the results move with the modelling choices.

    Attributes
    ----------
    table : pandas.DataFrame
        Per `variant` and `parameter`, the columns of `Fit.summary`, whether it `converged`, and
        whether a hazard ratio `agrees` with that of its endpoint fitted alone.
    failures : dict
        Why a variant could not be fitted, or failed the convergence verdict.
    disagreements : dict
        For each variant that fails that check of agreement, the ratio that it moves most.
    left_out : dict
        For each variant that leaves out a cluster, that cluster's label.
    """

    table: pd.DataFrame
    failures: dict[str, str]
    level: float
    disagreements: dict[str, str] = field(default_factory=dict)
    left_out: dict[str, str] = field(default_factory=dict)

    @property
    def title(self) -> str:
        return with_level("Sensitivity analysis", self.level)

    @property
    def notes(self) -> Sequence[str]:
        findings = [*self.failures.items(), *self.disagreements.items()]
        return [f"{variant}: {why}" for variant, why in findings]

    def plot(self, ax: Any = None, *, parameter: str | None = None) -> Any:
        """Draw each variant's ratios, six at most, or the one `parameter` named."""
        # Two kinds of ratio cannot share an axis, so the first that the table has is drawn.
        table, names = self.table, self.table["parameter"]
        ratios = table.filter(RATIOS).notna()
        kind = ratios.any().idxmax()
        # The terminal endpoint's come last, and matter most.
        chosen = list(names[ratios[kind]].unique()[-6:]) or [names.iloc[0]]
        if parameter is not None:
            chosen = [one_of("parameter", parameter, names.unique())]
        table = table[names.isin(chosen)]
        labels = table["variant"] + np.where(table["converged"], "", " (not converged)")
        interval = f"with {percent(self.level)} interval"
        if table[kind].isna().any():
            return plot_forest(labels, table[MEAN], f"{chosen[0]} {interval}", ax=ax)
        limits = table[ratio_columns(kind)[:3]]
        groups = event_labels(table) + ": " + table["term"]
        xlabel = f"{RATIOS[kind]} {interval}"
        return plot_forest(labels, limits, xlabel, 1, groups=groups, ax=ax)

    def _printed(self) -> Printed:
        ratios = self.table.filter(RATIOS).notna().any(axis=1)
        shown = ratios | self.table["parameter"].isin(["tau", "eta"])
        return self.title, self.notes, self.table.loc[shown, _BRIEF]
