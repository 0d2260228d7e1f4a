"""Crude counts that steer the sampler's coordinates. They never change the posterior."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from bayes_surv.components.baselines.baseline import Baseline
from bayes_surv.core.arrays import Floats, Ints
from bayes_surv.data.resolved import ResolvedModel
from bayes_surv.data.spells import Spell, spells
from bayes_surv.data.subjects import Subjects


@dataclass(frozen=True, eq=False)
class EventCounts:
    """Event counts, and the counts expected at a frailty of 1.

    Attributes
    ----------
    by_stratum : tuple of ndarray
        Per hazard, the events in each stratum.
    by_coefficient : tuple of ndarray
        Per hazard, the events nearest to each coefficient of the baseline, and half an event.
    observed, expected : ndarray
        (hazards, clusters).
    """

    by_stratum: tuple[Floats, ...]
    by_coefficient: tuple[Floats, ...]
    observed: Floats
    expected: Floats

    @classmethod
    def of(cls, resolved: ResolvedModel, subjects: Subjects) -> Self:
        """Count the events of `subjects`."""
        x = subjects.covariates
        clusters = len(resolved.clusters)
        stays = spells(resolved.model, subjects.time, subjects.event, subjects.entry)
        by_stratum = tuple(
            np.bincount(stratum, stay.event, max(len(levels), 1))
            for stratum, stay, levels in zip(x.stratum, stays, resolved.strata, strict=True)
        )
        observed, expected = np.zeros((2, len(stays), clusters))
        for k, stay in enumerate(stays if clusters else ()):
            observed[k] = np.bincount(x.cluster, stay.event, clusters)
            expected[k] = _expected(stay, x.cluster, observed[k])
        by_coefficient = tuple(
            _by_coefficient(hazard.baseline, stay.time[stay.event])
            for hazard, stay in zip(resolved.model.hazards, stays, strict=True)
        )
        return cls(by_stratum, by_coefficient, observed, expected)

    @classmethod
    def none(cls, resolved: ResolvedModel) -> Self:
        """Return the counts of a study with no events."""
        none = np.zeros((len(resolved.strata), len(resolved.clusters)))
        by_stratum = tuple(np.zeros(len(levels) or 1) for levels in resolved.strata)
        by_coefficient = tuple(
            _by_coefficient(hazard.baseline, np.empty(0)) for hazard in resolved.model.hazards
        )
        return cls(by_stratum, by_coefficient, none, none)

    def shares(self, k: int) -> Floats:
        """Return each cluster's share of hazard k's expected events."""
        expected = self.expected[k] + 1e-9
        return expected / expected.sum()

    def for_frailties(self, alpha: float | None) -> tuple[Floats, Floats]:
        """Return the observed and expected events that speak for each cluster's frailty."""
        second = 0.5 if alpha is None else np.clip(alpha, 0, 1) ** 2
        weights = np.array([1.0, second, second])[: len(self.observed)]
        return weights @ self.observed, weights @ self.expected


def _by_coefficient(baseline: Baseline, times: Floats) -> Floats:
    positions = baseline.positions
    edges = baseline.breaks(1.0)
    if len(edges) != len(positions) - 1:
        edges = (positions[1:] + positions[:-1]) / 2
    return np.bincount(np.searchsorted(edges, times), minlength=len(positions)).astype(float) + 0.5


def _expected(stay: Spell, clusters: Ints, observed: Floats) -> Floats:
    """Sum Breslow's cumulative hazard by cluster, with cluster effects in the risk sets."""
    order = np.argsort(stay.time, kind="stable")
    cluster = clusters[order]
    event = stay.event[order]
    effect = np.ones(len(observed))
    for _ in range(4):
        at_risk = np.cumsum(effect[cluster][::-1])[::-1]
        expected = np.bincount(cluster, np.cumsum(event / at_risk), len(observed))
        effect = (observed + 1) / (expected + 1)
        effect /= effect.mean()
    return expected
