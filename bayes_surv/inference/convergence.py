"""The convergence verdict. nutpie gives none, and ArviZ's misses its saturated trees."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import batched
from typing import Any, Self

import numpy as np
import pandas as pd
import xarray as xr

from bayes_surv.core.errors import ModelError
from bayes_surv.core.result import Result
from bayes_surv.inference.draws import by_element
from bayes_surv.inference.mixing import r_hat_and_ess
from bayes_surv.plots.diagnostics import plot_mixing

MAX_R_HAT = 1.01
MIN_ESS = 400
# The Monte Carlo error that imputations may leave in a mean, in posterior SDs. It is as if the
# intervals were 2% too narrow.
MAX_IMPUTATION_ERROR = 0.2
_AT_ONCE = 16  # parameters whose draws fit in the processor's cache


@dataclass(frozen=True, eq=False, repr=False)
class Diagnostics(Result):
    """Whether the draws can be trusted.

    Attributes
    ----------
    table : pandas.DataFrame
        Rank-normalised split R-hat, and bulk and tail effective sample size, of every parameter.
    divergences, saturated : int
        The numbers of draws that diverged, and that reached the greatest tree depth. Each is 0 for
        a sampler that has no such statistic.
    retried_for : tuple of str
        Why a first attempt failed; empty if there was no retry.
    sampler : {"nuts", "hmc", "laplace"}
        What made the draws: the No-U-Turn sampler, Hamiltonian Monte Carlo from the mode, or the
        Laplace approximation. That one has no R-hat, and is judged by `pareto_k`.
    pareto_k : float or None
    fell_back : str
        Why the Laplace approximation was asked for in vain, if it was.
    warm_up : int or None
        The moves that each chain made before its draws.
    imputations : int
        How many imputations of blank covariates the draws span. `table` is then within them.
    imputation_error : float
        The greatest Monte Carlo error that they leave in a mean, in posterior SDs.
    """

    table: pd.DataFrame
    divergences: int
    saturated: int
    retried_for: tuple[str, ...] = ()
    sampler: str = "nuts"
    pareto_k: float | None = None
    fell_back: str = ""
    warm_up: int | None = None
    imputations: int = 0
    imputation_error: float = 0.0

    @classmethod
    def of(cls, table: pd.DataFrame, sample_stats: xr.Dataset) -> Self:
        """Return the diagnostics, with the sampler's troubles counted."""
        troubles = ("diverging", "reached_max_treedepth")
        divergences, saturated = (int(np.sum(sample_stats.get(name, 0))) for name in troubles)
        return cls(table, divergences, saturated)

    @property
    def passed(self) -> bool:
        """R-hat at most 1.01, both ESS at least 400, no divergence and no saturated tree."""
        return not self.failures

    @property
    def retried(self) -> bool:
        """Whether these draws come from a retry."""
        return bool(self.retried_for)

    @property
    def greatest_r_hat(self) -> float:
        """The greatest R-hat of any parameter. One that has none counts as infinite."""
        return float(self.table["r_hat"].fillna(np.inf).max())

    @property
    def least_ess(self) -> float:
        """The least bulk or tail ESS of any parameter. One that has none counts as 0."""
        return float(self.table[["ess_bulk", "ess_tail"]].fillna(0).min(axis=None))

    @property
    def failures(self) -> tuple[str, ...]:
        """Each part of the verdict that fails, in words."""
        table, failures = self.table.set_index("parameter"), []
        if table["r_hat"].isna().any() and self.pareto_k is None:
            failures.append("R-hat is undefined, as with a stuck chain")
        elif table["r_hat"].max() > MAX_R_HAT:
            failures.append(f"R-hat is {table['r_hat'].max():.3f} for {table['r_hat'].idxmax()}")
        for kind in ("bulk", "tail"):
            ess = table[f"ess_{kind}"].fillna(0)
            if ess.min() < MIN_ESS:
                failures.append(f"{kind} ESS is {int(ess.min())} for {ess.idxmin()}")
        if self.imputation_error > MAX_IMPUTATION_ERROR:
            failures.append(f"the imputations leave an error of {self.imputation_error:.2f} SD")
        counts = {"diverged": self.divergences, "reached the greatest tree depth": self.saturated}
        return (*failures, *(f"{n} of the draws {what}" for what, n in counts.items() if n))

    @property
    def verdict(self) -> str:
        """The verdict as a sentence or two."""
        if self.failures:
            advice = "Try more draws, a simpler model or firmer priors."
            if (
                self.table.loc[self.table["parameter"].str.match("alpha($|_)"), "r_hat"] > 1.2
            ).any():
                advice = "The data may not decide the sign of alpha: fix it, as in alpha=1."
            failures = "; ".join(self.failures)
            return f"NOT CONVERGED, do not rely on these results: {failures}. {advice}"
        if self.pareto_k is not None:
            return (
                f"Laplace approximation, corrected by importance weights: Pareto's k is "
                f"{self.pareto_k:.2f}, with {self.least_ess:.0f} effective draws."
            )
        return (
            f"Converged: R-hat at most {self.greatest_r_hat:.3f}, at least {self.least_ess:.0f} "
            "effective draws, no divergence."
        )

    @property
    def title(self) -> str:
        return "Convergence"

    @property
    def notes(self) -> Sequence[str]:
        notes = [self.verdict]
        if self.imputations:
            notes.append(
                f"That is judged within each of {self.imputations} imputations, which leave a "
                f"Monte Carlo error of at most {self.imputation_error:.2f} SD in a mean."
            )
        if self.fell_back:
            notes.append(f"Sampled, since the Laplace approximation is not safe: {self.fell_back}.")
        if self.retried:
            reasons = "; ".join(self.retried_for)
            notes.append(f"Sampled again with safer settings, as {reasons}.")
        return tuple(notes)

    def plot(self, ax: Any = None) -> Any:
        """Draw each parameter's R-hat against its effective sample size, with the limits."""
        ess = self.table[["ess_bulk", "ess_tail"]].min(axis=1)
        if self.pareto_k is not None:
            raise ModelError(f"There are no chains to draw. {self.verdict}")
        return plot_mixing(ess.to_numpy(), self.table["r_hat"].to_numpy(), MIN_ESS, MAX_R_HAT, ax)


def diagnose(
    posterior: xr.Dataset, sample_stats: xr.Dataset, added: Sequence[str] = ()
) -> Diagnostics:
    """Judge the draws of every parameter, of which those in `added` are a user's."""
    # A user's variable can have fixed elements, such as the diagonal of a correlation matrix.
    users = by_element(posterior[list(added)])
    constant = {name for name, x in users.items() if np.ptp(x) <= 1e-12 * abs(x).max()}
    varying = (item for item in by_element(posterior).items() if item[0] not in constant)
    rows: list[tuple[str, float, float, float]] = []
    for some in batched(varying, _AT_ONCE):
        names, draws = zip(*some, strict=True)
        stacked = np.array(draws, float)
        r_hat, bulk, tail = r_hat_and_ess(stacked)
        # One chain is judged by its two halves, which R-hat splits again.
        if stacked.shape[1] == 1 and stacked.shape[2] >= 16:
            halves = stacked[:, 0, stacked.shape[2] % 2 :].reshape(len(names), 2, -1)
            r_hat = r_hat_and_ess(halves)[0]
        rows += zip(names, r_hat, bulk, tail, strict=True)
    table = pd.DataFrame(rows, columns=["parameter", "r_hat", "ess_bulk", "ess_tail"])
    return Diagnostics.of(table, sample_stats)
