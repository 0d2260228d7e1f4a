"""How much an effect differs between trials, and what it will be in a new one."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import scipy

from bayes_surv.analysis.intervals import below_zero, mixture_quantiles, shares_of, summarise
from bayes_surv.analysis.trials.effects import TrialEffects
from bayes_surv.core.arrays import Floats
from bayes_surv.core.result import Printed, Result
from bayes_surv.core.tidy import HAZARD_RATIO, MEAN
from bayes_surv.core.wording import percent, with_level
from bayes_surv.plots.trials import plot_trials

POOLED, NEW_TRIAL, BETWEEN, TRIAL = "pooled", "new trial", "between-trial SD", "trial"
_OF_TRIALS = ["alone", "alone_lower", "alone_upper", "subjects"]
_NUMBERS = [*MEAN, *HAZARD_RATIO, "p_benefit"]


@dataclass(frozen=True, eq=False, repr=False)
class Heterogeneity(Result):
    """An effect in each trial, pooled, and in a new trial.

    Attributes
    ----------
    table : pandas.DataFrame
        Per `endpoint`, rows whose `kind` is "pooled", "between-trial SD", "new trial" or "trial".
        `mean`, `lower` and `upper` are log hazard ratios, and `hr`, `hr_lower` and `hr_upper` their
        exponentials; the pooled `hr` is the median, as in the summary.
        `p_benefit` is the probability of a ratio below 1. A trial's row is shrunk
        towards the pooled effect; `alone`, `alone_lower` and `alone_upper` are its hazard ratio
        from its own `subjects`. A trial that lacks one of the two values has NaN.
    """

    table: pd.DataFrame
    contrast: str
    level: float
    footnotes: tuple[str, ...]
    fit_digest: str

    @property
    def overall(self) -> pd.DataFrame:
        """The rows and columns that are about no single trial."""
        rows = self.table[self.table["kind"] != TRIAL]
        return rows[["endpoint", "kind", *_NUMBERS]].reset_index(drop=True)

    @property
    def title(self) -> str:
        return with_level(f"The effect of {self.contrast} across trials", self.level)

    def plot(self, ax: Any = None) -> Any:
        """Draw a forest plot for each endpoint; on `ax`, for the last."""
        rows = self.table.dropna(subset="hr")  # Neither the SD has one, nor a trial without an arm.
        return plot_trials(rows, f"Hazard ratio with {percent(self.level)} interval", ax)

    def _printed(self) -> Printed:
        return self.title, [*self.notes, "Each trial is in .table."], self.overall


def heterogeneity(effects: TrialEffects, level: float) -> Heterogeneity:
    """Return the result. `Fit.heterogeneity` documents it."""
    fitted = effects.fitted
    varying = np.flatnonzero(effects.weights.any(axis=1)).tolist()
    table = pd.concat([_of_outcome(effects, k, level) for k in varying], ignore_index=True)
    notes = [
        *fitted.warnings,
        "The pooled effect is the mean over trials. The interval for a new trial also holds their "
        "spread, and p_benefit is the probability of a hazard ratio below 1.",
        *effects.reading_notes,
    ]
    return Heterogeneity(table, effects.contrast, level, tuple(notes), fitted.digest)


def _of_outcome(effects: TrialEffects, k: int, level: float) -> pd.DataFrame:
    pooled, sd = effects.pooled[:, k], np.sqrt(effects.covariance[:, k, k])
    _, *limits = mixture_quantiles(pooled, sd, level)
    overall = [
        [POOLED, "", *_summary(pooled, level)],
        [BETWEEN, "", *summarise(sd, level), np.nan],
        [NEW_TRIAL, "", pooled.mean(), *limits, below_zero(pooled, sd)],
    ]
    clusters, shrunk = effects.fitted.resolved.clusters, _summary(effects.by_trial[..., k], level)
    trials = [[TRIAL, *cells] for cells in zip(clusters, *shrunk, strict=True)]
    table = pd.DataFrame(overall + trials, columns=["kind", "cluster", *MEAN, "p_benefit"])
    estimates, covariance = effects.alone
    alone = scipy.stats.norm.ppf(shares_of(level), estimates[:, [k]], covariance[:, [k], k] ** 0.5)
    table.loc[len(overall) :, _OF_TRIALS] = np.column_stack([np.exp(alone), effects.sizes])
    table[HAZARD_RATIO] = np.exp(table[MEAN]).where(table["kind"] != BETWEEN)
    table.loc[0, "hr"] = np.exp(np.median(pooled))  # as the summary gives the pooled ratio
    columns = ["endpoint", "kind", "cluster", *_NUMBERS, *_OF_TRIALS]
    return table.assign(endpoint=effects.labels[k])[columns]


def _summary(draws: Floats, level: float) -> list[Floats]:
    """Return the mean, the limits and the share of the draws that are below 0."""
    return [*summarise(draws, level).T, np.heaviside(-draws, 0).mean(axis=0)]
