"""A treatment's log hazard ratios as users name them: pooled, in each trial, and by itself.

Each is `pooled + weights @ b`, where b holds a trial's distances from the pooled coefficients. That
is exact for a hazard of the model. For a curve of several hazards, such as progression-free
survival, it is the linear approximation at b = 0.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.linalg import matrix_rank

from bayes_surv.analysis.prediction.arms import Arms
from bayes_surv.analysis.prediction.draws import Draws
from bayes_surv.analysis.prediction.hazard_ratio import (
    log_ratios_by_row,
    log_ratios_of_margin,
    mean_designs,
)
from bayes_surv.components import defaults
from bayes_surv.core.arrays import Bools, Floats
from bayes_surv.core.columns import as_frame, column, fold
from bayes_surv.core.errors import ModelError
from bayes_surv.core.numbers import read_numbers
from bayes_surv.core.problems import Problems
from bayes_surv.inference.draws import kept_draws
from bayes_surv.inference.fitted import FittedModel
from bayes_surv.model.group_effects import GroupEffects
from bayes_surv.model.likelihood import Likelihood
from bayes_surv.model.modes import find_modes
from bayes_surv.model.states import StateSpace
from bayes_surv.model.varying_effects import covariance_root, varying_columns
from bayes_surv.spec.changes import terms_of
from bayes_surv.spec.expression import plain_column
from bayes_surv.spec.formula import parse_formula, quoted
from bayes_surv.spec.model import Model
from bayes_surv.spec.parameters import CLUSTER_EFFECT

# A weight is a mean over draws, and hardly differs between them.
_DRAWS_FOR_WEIGHTS = 128
_NUDGE = 0.01


@dataclass(frozen=True, eq=False)
class TrialEffects:
    """The log hazard ratios of one contrast, for some outcomes.

    Attributes
    ----------
    fitted : FittedModel
    contrast : str
        The two values of the covariate, in words.
    labels : list of str
        The outcomes.
    draws : Draws
    pooled : ndarray
        (draws, outcomes).
    weights : ndarray
        (outcomes, effects).
    compared : ndarray
        Whether each trial has subjects who differ as the two values do.
    """

    fitted: FittedModel
    contrast: str
    labels: list[str]
    draws: Draws
    pooled: Floats
    weights: Floats
    compared: Bools

    @classmethod
    def of(
        cls, fitted: FittedModel, covariate: str, values: Sequence[Any] | None, population: Any
    ) -> Self:
        """Return the effects on the first endpoint, as the user defined it, and on the last."""
        model = fitted.model
        _require_varying(model, covariate)
        values = _two_values(fitted, covariate, population) if values is None else values
        if np.shape(values) != (2,):
            raise ModelError("`values` takes the reference and one other value.")
        options = {"progress": False, "new_cluster": "population"}
        arms = Arms.of(fitted, covariate, values, population, options)
        draws = arms.request.draws()
        labels = model.names
        outcomes = [_of_margin(draws, arms, k) for k in range(len(labels))]
        if model.first.composite:
            outcomes[0] = _of_curve(draws, arms, None)
        if not StateSpace.of(model).closed_form:
            outcomes[1] = _of_curve(draws, arms, 1)
        pooled, weights = (np.array(part) for part in zip(*outcomes, strict=True))
        contrast = f"{covariate} = {values[1]} against {values[0]}"
        return cls(fitted, contrast, labels, draws, pooled.T, weights, _compared(fitted, arms))

    @property
    def vary_apart(self) -> bool:
        """Whether there are two outcomes, each with a variation of its own."""
        return bool(matrix_rank(self.weights, 1e-6) == 2)

    @property
    def reading_notes(self) -> list[str]:
        """What the first endpoint's hazard ratio means."""
        model = self.fitted.model
        first = self.labels[0]
        if model.first.composite:
            return [f"{first} is {' or '.join(model.labels)}, whichever comes first."]
        if model.is_net(0):
            return [f"The effect on {first} is net: as if the other event could not come first."]
        return []

    @property
    def by_trial(self) -> Floats:
        """The (draws, trials, outcomes) log hazard ratios; NaN where a trial lacks an arm."""
        effects = self.pooled[:, None] + self.draws.values[CLUSTER_EFFECT] @ self.weights.T
        return np.where(self.compared[:, None], effects, np.nan)

    @cached_property
    def covariance(self) -> Floats:
        """The (draws, outcomes, outcomes) covariance between trials."""
        return self.covariance_at(self.draws.values)

    def covariance_at(self, values: Mapping[str, Floats]) -> Floats:
        """Return the covariance between trials, for other draws of the SDs and correlations."""
        root = self.weights @ covariance_root(self.fitted.model, values)
        return root @ root.mT

    @cached_property
    def sizes(self) -> Floats:
        """Each trial's subjects; NaN without the fitted rows."""
        rows, trials = self.fitted.rows, len(self.compared)
        if rows is None:
            return np.full(trials, np.nan)
        x = rows.fitted.covariates
        return np.bincount(x.cluster, x.counts, trials)

    @cached_property
    def alone(self) -> tuple[Floats, Floats]:
        """Each trial's (trials, outcomes) estimates from its own subjects, and their covariances.

        The trial has its own level of each hazard, its own effects and its own dependence, under
        wide priors, while all else is at its posterior mean. An effect that it cannot tell is NaN.
        """
        fitted, trials, outcomes = self.fitted, len(self.compared), len(self.labels)
        if fitted.rows is None:
            unknown = np.full((trials, outcomes, outcomes), np.nan)
            return unknown[..., 0], unknown
        model, subjects = fitted.model, fitted.rows.subjects
        hazards = len(model.hazards)
        x = subjects.covariates
        drawn = fitted.values(len(self.draws))  # without the tails, which lie past these rows
        values = {name: draws.mean(axis=0) for name, draws in drawn.items()}
        group = GroupEffects(model, values, x)
        spreads = np.array([x.encodings[k].spread[j] for k, j in varying_columns(x.encodings)])
        # A dependence that the other trials had fixed would lend this one their precision.
        linked = []
        if model.varying_dependence:
            scaled = (term / sd for (_, term), sd in zip(group.columns, spreads, strict=True))
            linked = [np.ones(len(x)), *{term.tobytes(): term for term in scaled}.values()]
            values["beta_dependence"] = np.append(values.get("beta_dependence", []), 1.0)
        levels = np.full(hazards, defaults.LEVEL_SD)
        prior_sd = np.concatenate([levels, defaults.BETA_SD / spreads, np.ones(len(linked))])
        ends = [hazards, hazards + len(spreads)]

        def log_posterior(scores: Floats) -> Floats:
            own_levels, distances, links = np.split((scores * prior_sd)[x.cluster].T, ends)
            rows = subjects
            if linked:
                dependence = np.column_stack([x.dependence, (links * linked).sum(axis=0)])
                rows = replace(subjects, covariates=replace(x, dependence=dependence))
            slopes = group.at(np.zeros(1), list(distances))
            with np.errstate(all="ignore"):
                effects = list(map(np.add, own_levels, slopes))
                each = Likelihood.of(model, values, rows).given(effects)
            return np.bincount(x.cluster, each, trials) - (scores**2).sum(axis=1) / 2

        guess = np.full((trials, len(prior_sd)), 0.05)
        modes = find_modes(log_posterior, guess, np.ones(len(prior_sd)))
        weights = np.pad(self.weights, ((0, 0), (hazards, len(linked)))) * prior_sd
        covariance = weights @ modes.covariance @ weights.T
        told = np.diagonal(covariance, axis1=1, axis2=2) < (weights**2).sum(axis=1) / 2
        estimates = self.pooled.mean(axis=0) + modes.point @ weights.T
        return np.where(told & self.compared[:, None], estimates, np.nan), covariance


def _gap(arms: Arms, k: int) -> Floats:
    """Return how the second arm's design of hazard k differs from the first's."""
    reference, other = mean_designs(arms, k)[0]
    return other - reference


def _of_margin(draws: Draws, arms: Arms, k: int) -> tuple[Floats, Floats]:
    gap = _gap(arms, k)
    columns = varying_columns(draws.resolved.encodings)
    weights = [gap[j] if hazard == k else 0.0 for hazard, j in columns]
    return log_ratios_of_margin(draws, arms, k, None).ravel(), np.array(weights)


def _of_curve(draws: Draws, arms: Arms, k: int | None) -> tuple[Floats, Floats]:
    effects = len(varying_columns(draws.resolved.encodings))
    # Each nudge has the same draws, and so the same rows and the same grid.
    few = kept_draws(len(draws), _DRAWS_FOR_WEIGHTS)
    nudges = _NUDGE * np.eye(1 + effects, effects, -1).repeat(len(few), axis=0)[:, None]
    nudged = log_ratios_by_row(draws.take(np.tile(few, 1 + effects)), arms, k, None, True, nudges)
    unmoved, *moved = nudged[0].reshape(1 + effects, -1).mean(axis=1)
    pooled = log_ratios_by_row(draws, arms, k, None, True)[0].ravel()
    return pooled, (np.array(moved) - unmoved) / _NUDGE


def _compared(fitted: FittedModel, arms: Arms) -> Bools:
    """Tell in which trials the gap between the two arms is one between the trial's own subjects."""
    trials = np.arange(len(fitted.resolved.clusters))
    if fitted.rows is None:
        return trials >= 0
    x = fitted.rows.fitted.covariates
    columns = varying_columns(x.encodings)
    design = np.column_stack([x.design[k][:, j] for k, j in columns])
    gap = [_gap(arms, k)[j] for k, j in columns]

    def holds_gap(rows: Floats) -> bool:
        within = rows - rows[:1]
        return matrix_rank(within, 1e-8) == matrix_rank(np.vstack([within, gap]), 1e-8)

    return np.array([holds_gap(design[x.cluster == trial]) for trial in trials])


def _require_varying(model: Model, covariate: str) -> None:
    for hazard in model.hazards:
        if hazard.parsed.by_cluster.intersection(map(frozenset, terms_of(hazard, covariate))):
            return
    example = f"({quoted(covariate)} | {quoted(model.cluster or 'trial')})"
    raise ModelError(
        f"No effect of {covariate!r} varies by cluster in this model. Add {example} to a formula."
    )


def values_of(fitted: FittedModel, covariate: str, population: Any) -> list[Any]:
    """Return a covariate's levels, the reference first, or else its distinct numbers."""
    series = column(as_frame(fitted.data.table if population is None else population), covariate)
    found: list[Any] = np.unique(read_numbers(series, Problems(series.index))).tolist()
    for encoding in fitted.resolved.encodings:
        factors = parse_formula(encoding.formula).factors
        for label, levels in encoding.learned.levels.items():
            if fold(plain_column(factors[label]) or "") == fold(covariate):
                found = levels
    return [
        int(value) if isinstance(value, float) and value.is_integer() else value for value in found
    ]


def _two_values(fitted: FittedModel, covariate: str, population: Any) -> list[Any]:
    """Return the reference and the other value of a covariate that has two."""
    found = values_of(fitted, covariate, population)
    if len(found) != 2:
        raise ModelError(
            f"{covariate!r} has {len(found):,} values. Name the two to compare, the reference "
            "first, as values=[...]."
        )
    return found
