"""How much an effect differs between trials, and what it will be in a new one."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import scipy

from bayes_surv.analysis.trials.effects import TrialEffects
from bayes_surv.analysis.trials.mixtures import below_zero, mixture_interval
from bayes_surv.core.arrays import Floats
from bayes_surv.core.result import Printed, Result
from bayes_surv.plots.trials import plot_trials

POOLED, NEW_TRIAL, BETWEEN, TRIAL = "pooled", "new trial", "between-trial SD", "trial"
_LIMITS = ["mean", "lower", "upper"]
_SUMMARY = [*_LIMITS, "p_benefit"]
_RATIOS = ["hr", "hr_lower", "hr_upper"]
_ALONE = ["alone", "alone_lower", "alone_upper"]
_NUMBERS = [*_LIMITS, *_RATIOS, "p_benefit"]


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
        return f"The effect of {self.contrast} across trials, with {100 * self.level:g}% intervals"

    @property
    def notes(self) -> Sequence[str]:
        return self.footnotes

    def plot(self, ax: Any = None) -> Any:
        """Draw a forest plot for each endpoint; on `ax`, for the last."""
        rows = self.table.dropna(subset="hr")  # Neither the SD has one, nor a trial without an arm.
        return plot_trials(rows, f"Hazard ratio with {100 * self.level:g}% interval", ax)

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
    new = [pooled.mean(), *mixture_interval(pooled, sd, level), below_zero(pooled, sd)]
    overall = pd.DataFrame(
        [_summary(pooled, level), [*_summary(sd, level)[:3], np.nan], new], columns=_SUMMARY
    )
    estimates, covariance = effects.alone
    reach = scipy.special.ndtri((1 + level) / 2) * np.sqrt(covariance[:, k, k])
    trials = pd.DataFrame(np.transpose(_summary(effects.by_trial[..., k], level)), columns=_SUMMARY)
    trials[_ALONE] = np.exp(estimates[:, [k]] + np.outer(reach, [0, -1, 1]))
    table = pd.concat(
        [
            overall.assign(kind=[POOLED, BETWEEN, NEW_TRIAL], cluster=""),
            trials.assign(
                kind=TRIAL, cluster=effects.fitted.resolved.clusters, subjects=effects.sizes
            ),
        ],
        ignore_index=True,
    )
    table[_RATIOS] = np.exp(table[_LIMITS]).where(table["kind"] != BETWEEN)
    table.loc[0, "hr"] = np.exp(np.median(pooled))  # as the summary gives the pooled ratio
    columns = ["endpoint", "kind", "cluster", *_NUMBERS, *_ALONE, "subjects"]
    return table.assign(endpoint=effects.labels[k])[columns]


def _summary(draws: Floats, level: float) -> list[Floats]:
    lower, upper = np.quantile(draws, [(1 - level) / 2, (1 + level) / 2], axis=0)
    return [draws.mean(axis=0), lower, upper, np.heaviside(-draws, 0).mean(axis=0)]
