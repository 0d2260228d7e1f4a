"""Crude counts and a rough Cox model, which steer the sampler's coordinates.

They never change the posterior.
"""

from dataclasses import dataclass
from operator import itemgetter
from typing import NamedTuple, Self

import numpy as np
import scipy

from bayes_surv.components.baselines.baseline import Baseline
from bayes_surv.core.arrays import Array, Floats, Ints, sums_from_the_end
from bayes_surv.data.groups import is_nested, outer_groups
from bayes_surv.data.resolved import ResolvedModel
from bayes_surv.data.spells import Spell, event_times, spells
from bayes_surv.data.subjects import Covariates, Subjects
from bayes_surv.model.varying_effects import varying_columns


class CrudeLevels(NamedTuple):
    """What each cluster's events say of its log rates y, in the hazards that have a frailty.

    Attributes
    ----------
    weight, rates : ndarray
        The matrix W with which y is weighed against a prior, and y.
    information : ndarray
        The inverse of the covariance of y.
    """

    weight: Floats
    rates: Floats
    information: Floats


@dataclass(frozen=True, eq=False)
class Tier:
    """The clusters, or the groups of one term, with their events of one hazard.

    Attributes
    ----------
    hazard : int
    term : int or None
        The term's position in the hazard's encoding, or None for the clusters.
    observed, expected : ndarray
        Each group's events, and those expected at an effect of 0.
    outer : Tier or None
        The finest tier in which this one is nested.
    within : ndarray or None
        The group of `outer` that each group lies in.
    """

    hazard: int
    term: int | None
    observed: Floats
    expected: Floats
    outer: "Tier | None" = None
    within: Array = None

    @property
    def information(self) -> Floats:
        """About what each group's events tell of its log rate."""
        return np.maximum(_log_rates(self.observed, self.expected)[1] - 0.5, 1e-9)

    @property
    def pull(self) -> Floats:
        """Each group's log rate times its `information`."""
        return self.observed - self.expected

    @property
    def shares(self) -> Floats:
        """Each group's share of the expected events."""
        return (self.expected + 1e-9) / (self.expected + 1e-9).sum()


class CrudeEffects(NamedTuple):
    """The (clusters, effects) estimates and precisions, and the correlation of their errors."""

    estimates: Floats
    precisions: Floats
    correlation: Floats


class _Cox(NamedTuple):
    """A rough Cox model with a level for each group.

    Attributes
    ----------
    observed, expected : ndarray
        Each group's events, and those expected at a level of 1.
    fitted : ndarray
        Each subject's expected events, at its group's level.
    beta : ndarray
    """

    observed: Floats
    expected: Floats
    fitted: Floats
    beta: Floats


@dataclass(frozen=True, eq=False)
class EventCounts:
    """Event counts, and the counts expected at a frailty of 1.

    Attributes
    ----------
    by_stratum : tuple of ndarray
        Per hazard, the events in each stratum.
    by_coefficient : tuple of ndarray
        Per hazard, the events nearest to each coefficient of the baseline, and half an event.
    tiers : tuple of Tier
        Those with fewer groups come first.
    correlation : ndarray
        (hazards, hazards), of the subjects' events less their expected ones.
    effects : CrudeEffects
        Each cluster's own estimates of the effects that vary.
    """

    by_stratum: tuple[Floats, ...]
    by_coefficient: tuple[Floats, ...]
    tiers: tuple[Tier, ...]
    correlation: Floats
    effects: CrudeEffects

    @classmethod
    def of(cls, resolved: ResolvedModel, subjects: Subjects) -> Self:
        """Count the events of `subjects`."""
        x, count = subjects.covariates, subjects.count
        clusters = len(resolved.clusters)
        stays = spells(resolved.model, subjects.time, subjects.event, subjects.entry)
        by_stratum = tuple(
            np.bincount(stratum, stay.event * count, max(len(levels), 1))
            for stratum, stay, levels in zip(x.stratum, stays, resolved.strata, strict=True)
        )
        # Only the effects that vary need the covariates, whose fit is dear in a wide table.
        fits = [
            _breslow(
                stay, design if encoding.by_cluster else design[:, :0], x.cluster, count, clusters
            )
            for stay, design, encoding in zip(stays, x.design, x.encodings, strict=True)
            if clusters
        ]
        residuals = np.subtract([stay.event for stay in stays], [fit.fitted for fit in fits] or 0.0)
        seen_at = event_times(resolved.model, subjects)
        by_coefficient = tuple(
            _by_coefficient(hazard.baseline, *events)
            for hazard, events in zip(resolved.model.hazards, seen_at, strict=True)
        )
        correlation = _error_correlation(residuals, count)
        effects = _crude_effects(x, residuals, fits, clusters)
        tiers: dict[Tier, Ints] = {}
        for size, k, term in _tier_sizes(resolved):
            if term is None:
                codes, fit = x.cluster, fits[k]
            else:
                codes = x.groups[k][:, term]
                fit = _breslow(stays[k], x.design[k][:, :0], codes, count, size)
            around = (t for t in reversed(tiers) if t.hazard == k and is_nested(codes, tiers[t]))
            outer = next(around, None)
            within = outer and outer_groups(codes, tiers[outer], size)
            tiers[Tier(k, term, fit.observed, fit.expected, outer, within)] = codes
        return cls(by_stratum, by_coefficient, tuple(tiers), correlation, effects)

    @classmethod
    def none(cls, resolved: ResolvedModel) -> Self:
        """Return the counts of a study with no events."""
        tiers = (Tier(k, term, *np.zeros((2, size))) for size, k, term in _tier_sizes(resolved))
        by_stratum = tuple(np.zeros(len(levels) or 1) for levels in resolved.strata)
        by_coefficient = tuple(
            _by_coefficient(hazard.baseline, *np.empty((2, 0))) for hazard in resolved.model.hazards
        )
        effects = np.zeros((len(resolved.clusters), len(resolved.labels["effect"])))
        unknown = CrudeEffects(effects, effects, np.eye(effects.shape[1]))
        return cls(by_stratum, by_coefficient, tuple(tiers), np.eye(len(by_stratum)), unknown)

    @property
    def clusters(self) -> list[Tier]:
        """The clusters' tier in each hazard that has a frailty."""
        return [tier for tier in self.tiers if tier.term is None]

    def levels(self) -> CrudeLevels:
        """Return what the events of the hazards with a frailty say of the clusters."""
        observed = np.column_stack([tier.observed for tier in self.clusters])
        rates, weight = _log_rates(observed, np.column_stack([t.expected for t in self.clusters]))
        frail = [tier.hazard for tier in self.clusters]
        correlation = self.correlation[np.ix_(frail, frail)]
        return CrudeLevels(jointly(weight, correlation), rates, jointly(observed, correlation))


def _tier_sizes(resolved: ResolvedModel) -> list[tuple[int, int, int | None]]:
    """Return each tier's number of groups, hazard and term, from the fewest groups to the most."""
    sizes: list[tuple[int, int, int | None]] = []
    sizes += [(len(resolved.clusters), k, None) for k in resolved.model.frail if resolved.clusters]
    for k, encoding in enumerate(resolved.encodings):
        sizes += [(len(term.labels), k, j) for j, term in enumerate(encoding.groupings)]
    return sorted(sizes, key=itemgetter(0))


def _log_rates(observed: Floats, expected: Floats) -> tuple[Floats, Floats]:
    """Return crude log rates, and the weights with which each pulls by the gap of its counts."""
    rates = np.log((observed + 0.5) / (expected + 0.5))
    return rates, (expected + 0.5) * scipy.special.exprel(rates)


def _by_coefficient(baseline: Baseline, times: Floats, count: Floats) -> Floats:
    positions = baseline.positions
    edges = baseline.breaks(1.0)
    if len(edges) != len(positions) - 1:
        edges = (positions[1:] + positions[:-1]) / 2
    return np.bincount(np.searchsorted(edges, times), count, len(positions)).astype(float) + 0.5


def _breslow(stay: Spell, design: Floats, groups: Ints, count: Floats, size: int) -> _Cox:
    """Fit the coefficients of the `design`, and a level for each of `size` groups."""
    observed: Array = np.bincount(groups, stay.event * count, size)
    order = np.argsort(stay.time, kind="stable")
    time, event = stay.time[order], stay.event[order]
    group, count, x = groups[order], count[order], design[order]
    # Tied subjects share their risk set, so that their order in the table does not matter.
    first, last = np.searchsorted(time, time), np.searchsorted(time, time, "right") - 1
    level, beta = np.ones(size), np.zeros(x.shape[1])
    for _ in range(4):
        ratio = np.exp(np.clip(x @ beta, -8, 8))
        at_risk = sums_from_the_end(count * ratio * level[group])[first]
        reached = ratio * np.cumsum(count * event / np.maximum(at_risk, 1e-300))[last]
        expected: Array = np.bincount(group, count * reached, size)
        level = (observed + 1) / (expected + 1)
        level /= level.mean()
        fitted, fitted_at = level[group] * reached, beta
        information = (x.T * count * fitted) @ x + np.diag(x.var(axis=0) + 1e-300)
        beta = beta + np.linalg.solve(information, (count * (event - fitted)) @ x)
    return _Cox(observed, expected, fitted[np.argsort(order)], fitted_at)


def _crude_effects(
    x: Covariates, residuals: Floats, fits: list[_Cox], clusters: int
) -> CrudeEffects:
    """Return the effects that vary, by one Newton step in each cluster from the pooled `fits`.

    `residuals` are the (hazards, subjects) events less the fitted ones. The errors are correlated
    as the subjects' scores are.
    """
    columns = varying_columns(x.encodings)
    estimates, information = np.zeros((2, len(columns), clusters))
    scores = np.zeros((len(columns), len(x)))

    def by_cluster(values: Floats) -> Floats:
        return np.bincount(x.cluster, x.counts * values, clusters)

    for effect, (k, j) in enumerate(columns):
        column, fitted = x.design[k][:, j], fits[k].fitted
        mean = by_cluster(fitted * column) / (by_cluster(fitted) + 1e-300)
        centred = column - mean[x.cluster]
        scores[effect] = centred * residuals[k]
        information[effect] = by_cluster(fitted * centred**2)
        slight = 0.1 * x.encodings[k].scale[j] ** 2  # for a cluster that tells nothing
        step = by_cluster(scores[effect]) / (information[effect] + slight)
        estimates[effect] = fits[k].beta[j] + step
    return CrudeEffects(estimates.T, information.T, _error_correlation(scores, x.counts))


def jointly(information: Floats, correlation: Floats) -> Floats:
    """Return the information matrices of (clusters, estimates) whose errors have a correlation."""
    root = np.sqrt(information)
    return root[..., None] * np.linalg.inv(correlation) * root[:, None]


def _error_correlation(scores: Floats, count: Floats) -> Floats:
    """Return the correlation of estimates with these (estimates, subjects) scores, kept from 1."""
    unit = scores.T / np.sqrt(scores**2 @ count + 1e-300)
    correlation = 0.98 * (unit.T * count) @ unit
    np.fill_diagonal(correlation, 1.0)
    return correlation
