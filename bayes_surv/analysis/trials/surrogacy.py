"""Whether a treatment's effect on the first endpoint predicts its effect on the terminal one."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import scipy

from bayes_surv.analysis.dependence import kendalls_tau
from bayes_surv.analysis.intervals import (
    SUMMARY,
    below_zero,
    mixture_quantiles,
    summarise,
)
from bayes_surv.analysis.trials.effects import TrialEffects
from bayes_surv.analysis.trials.left_out import leave_one_trial_out
from bayes_surv.analysis.trials.new_trial import given_surrogate
from bayes_surv.components.component import number
from bayes_surv.core.arrays import Floats
from bayes_surv.core.errors import ModelError
from bayes_surv.core.result import Result
from bayes_surv.core.tidy import HAZARD_RATIO, MEAN
from bayes_surv.core.wording import percent
from bayes_surv.data.subjects import Covariates
from bayes_surv.inference.draws import kept_draws, select_draws
from bayes_surv.model.distribution import excess_distribution
from bayes_surv.model.prior_draws import draw_effect_spread
from bayes_surv.plots.trials import plot_surrogacy

# IQWiG's rule (rapid report A10-05, 2011): a correlation is high if its lower limit is at least
# GOOD, and low if its upper limit is at most POOR.
GOOD, POOR = 0.85, 0.7
RULE = (
    "By IQWiG's rule (report A10-05), a good surrogate's correlation has a lower limit of 0.85 or "
    "more, and a poor one's an upper limit of 0.7 or less."
)
_PRIOR_DRAWS = 4000
# For a tau that only simulation gives: these leave it an error of about 0.005.
_DRAWS_FOR_TAU = 100
_SUBJECTS_FOR_TAU = 5000
# The threshold is looked for down to this log hazard ratio.
_STRONGEST = -3.0


@dataclass(frozen=True, eq=False, repr=False)
class Surrogacy(Result):
    """How well the first endpoint stands in for the terminal one. Effects are log hazard ratios.

    Attributes
    ----------
    table : pandas.DataFrame
        `mean`, `lower`, `upper` and `median` of: `r2_trial` and `correlation`, of the trials' two
        effects; the `slope` and `intercept` of the line through them; the `threshold`; and
        Kendall's `tau` of a patient's two times. The first two also have a `prior_mean`,
        `prior_lower` and `prior_upper`. The threshold's `mean` is the surrogate effect below which
        the interval for a new trial shows a benefit: NaN if no effect does, and infinite if all do.
        Its other columns are those of the threshold that each draw would give if it were the truth.
    """

    table: pd.DataFrame
    level: float
    effects: TrialEffects
    correlations: tuple[Floats, Floats]

    @property
    def fit_digest(self) -> str:
        """What tells this fit from another."""
        return self.effects.fitted.digest

    @property
    def verdict(self) -> str:
        """IQWiG's rule: "good" if the correlation is surely 0.85 or more, "poor" if 0.7 or less."""
        lower, upper = self.table.loc["correlation", ["lower", "upper"]]
        return "good" if lower >= GOOD else "poor" if upper <= POOR else "undecided"

    def predict(self, effect: Any, se: Any = 0.0) -> pd.DataFrame:
        """Return a new trial's true effect on the terminal endpoint.

        Parameters
        ----------
        effect : float or sequence of float
            Its estimated log hazard ratio for the surrogate.
        se : float or sequence of float
            That estimate's standard error; 0 takes it as known.
        """
        spread = self.effects.pooled, self.effects.covariance
        rows = []
        for estimate, error in np.broadcast(np.ravel(effect), np.ravel(se)):
            known = number("effect", estimate), number("se", error, -1e-300)
            means, sds, _ = given_surrogate(*spread, *known)
            limits = [means.mean(), *mixture_quantiles(means, sds, self.level)[1:]]
            rows.append([estimate, error, *limits, *np.exp(limits), below_zero(means, sds)])
        return pd.DataFrame(rows, columns=["effect", "se", *MEAN, *HAZARD_RATIO, "p_benefit"])

    @cached_property
    def leave_one_out(self) -> pd.DataFrame:
        """Each trial's terminal effect, as the other trials and its own surrogate predict it."""
        return leave_one_trial_out(self.effects, self.level)

    @property
    def title(self) -> str:
        surrogate, terminal = self.effects.labels
        return f"{surrogate} as a surrogate for {terminal}, for {self.effects.contrast}"

    @property
    def finding(self) -> str:
        """The verdict in words."""
        correlation, r2 = (
            "{mean:.2f} ({lower:.2f} to {upper:.2f})".format_map(self.table.loc[name])
            for name in ("correlation", "r2_trial")
        )
        size = f"R-squared is {r2}, and the correlation {correlation}. {RULE}"
        if self.verdict != "undecided":
            return f"At the trial level it is a {self.verdict} surrogate: {size}"
        first, second = np.median(self.effects.covariance, axis=0).diagonal() ** 0.5
        return (
            f"The trial-level association is undecided: {size} Only trials whose true effects "
            f"differ can tell, and their SDs are about {first:.2f} and {second:.2f}."
        )

    @property
    def reach(self) -> str:
        """The threshold in words."""
        threshold = self.table.loc["threshold", "mean"]
        surrogate, terminal = self.effects.labels
        if threshold == np.inf:
            return (
                f"A new trial can expect a benefit in {terminal} whatever its effect on "
                f"{surrogate}, so there is no threshold."
            )
        if np.isnan(threshold):
            return f"No effect on {surrogate} would assure a new trial of a benefit in {terminal}."
        doubt = "" if self.verdict == "good" else ", though that may only echo the pooled effect"
        return (
            f"A true hazard ratio for {surrogate} below {np.exp(threshold):.2f} predicts a benefit "
            f"in {terminal}{doubt}."
        )

    @property
    def notes(self) -> Sequence[str]:
        scale = f"Effects are log hazard ratios, with {percent(self.level)} intervals."
        effects = self.effects
        return [*effects.fitted.warnings, self.finding, self.reach, scale, *effects.reading_notes]

    def plot(self, ax: Any = None, *, trials: Any = slice(None)) -> Any:
        """Draw the trials' own effects with the line, and the correlation beside its prior.

        `trials` is a mask or the positions of those to draw, by default all.
        """
        effects = self.effects
        estimates = effects.alone[0][trials]
        shrunk = effects.by_trial.mean(axis=0)[trials]
        seen = np.r_[estimates[:, 0], shrunk[:, 0], 0, effects.pooled[:, 0].mean()]
        band = self.predict(np.linspace(np.nanmin(seen) - 0.1, np.nanmax(seen) + 0.1, 41))
        sizes = effects.sizes[trials]
        return plot_surrogacy(estimates, shrunk, sizes, band, effects.labels, self.correlations, ax)


def surrogacy(effects: TrialEffects, level: float) -> Surrogacy:
    """Return the result. `Fit.surrogacy` documents it."""
    fitted = effects.fitted
    if not effects.vary_apart:
        raise ModelError(
            "Surrogacy needs an effect that varies by cluster for each of two endpoints."
        )
    rng = np.random.default_rng(fitted.settings.seed)
    spreads = draw_effect_spread(fitted.resolved, rng, _PRIOR_DRAWS)
    prior, correlation = map(_correlation, (effects.covariance_at(spreads), effects.covariance))
    intercept, sd, slope = given_surrogate(effects.pooled, effects.covariance, 0, 0)
    margin = scipy.special.ndtri((1 + level) / 2) * sd
    # Where the line does not rise, a stronger effect on the surrogate is of no help.
    rising = np.where(slope > 0, slope, np.nan)
    draws = {
        "r2_trial": correlation**2,
        "correlation": correlation,
        "slope": slope,
        "intercept": intercept,
        "threshold": np.fmax(-(intercept + margin) / rising, -np.inf),
        "tau": _patient_tau(effects),
    }
    table = _summary(draws, level)
    table.loc["threshold", "mean"] = _threshold(intercept, slope, sd, level)
    before = _summary({"r2_trial": prior**2, "correlation": prior}, level).drop(columns="median")
    return Surrogacy(table.join(before.add_prefix("prior_")), level, effects, (prior, correlation))


def _correlation(covariance: Floats) -> Floats:
    (first, shared), (_, second) = covariance.T
    return shared / np.sqrt(first * second)


def _threshold(intercept: Floats, slope: Floats, sd: Floats, level: float) -> float:
    """Return the weakest surrogate effect whose interval for a new trial lies below 0.

    It is infinite if that of every effect does, and NaN if there is no such effect.
    """

    def surplus(effect: float) -> float:
        return below_zero(intercept + slope * effect, sd) - (1 + level) / 2

    tried = np.linspace(_STRONGEST, -_STRONGEST, 121)
    enough = np.array(list(map(surplus, tried))) > 0
    ends = np.flatnonzero(enough[:-1] & ~enough[1:])
    if len(ends):
        return scipy.optimize.brentq(surplus, *tried[ends[-1] :][:2])
    return np.inf if enough.all() else np.nan


def _patient_tau(effects: TrialEffects) -> Floats:
    """Return Kendall's tau of the surrogate's time and the terminal one, for an average patient."""
    fitted = effects.fitted
    model, resolved = fitted.model, fitted.resolved
    if not (model.first.composite or model.illness_death):
        return kendalls_tau(model, fitted.posterior) if model.dependent else np.zeros(1)
    x = Covariates.average(resolved.encodings, len(resolved.dependence.terms))
    x = replace(x, cure={k: np.zeros((1, len(cure.terms))) for k, cure in resolved.cures.items()})
    passed = np.zeros((2, _SUBJECTS_FOR_TAU))
    draws, taus = effects.draws, []  # Their baselines go on past the data.
    for draw in kept_draws(len(draws), _DRAWS_FOR_TAU):
        joint = excess_distribution(draws.model, select_draws(draws.values, draw), x)
        # The same random numbers in each draw keep their noise out of the interval.
        with np.errstate(all="ignore"):
            times = joint.draw(passed, [0.0] * len(model.hazards), np.random.default_rng(0))
        taus.append(scipy.stats.kendalltau(times.min(axis=0), times[1]).statistic)
    return np.array(taus)


def _summary(draws: dict[str, Floats], level: float) -> pd.DataFrame:
    """Return the mean, the limits and the median of each quantity's draws."""
    rows = [summarise(values, level, may_not_come=True) for values in draws.values()]
    return pd.DataFrame(rows, pd.Index(draws, name="quantity"), SUMMARY).drop(columns="not_reached")
