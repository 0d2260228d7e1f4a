"""Crude counts that steer the sampler's coordinates. They never change the posterior."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from bayes_surv.components.baselines.baseline import Baseline
from bayes_surv.core.arrays import Floats
from bayes_surv.data.resolved import ResolvedModel
from bayes_surv.data.subjects import Subjects


@dataclass(frozen=True, eq=False)
class EventCounts:
    """Event counts, and the counts expected at a frailty of 1.

    Attributes
    ----------
    by_stratum : tuple of ndarray
        Per endpoint, the events in each stratum.
    by_coefficient : tuple of ndarray
        Per endpoint, the events nearest to each coefficient of the baseline, and half an event.
    observed, expected : ndarray
        (endpoints, clusters).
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
        by_stratum = tuple(
            np.bincount(stratum, event, max(len(levels), 1))
            for stratum, event, levels in zip(
                x.stratum, subjects.event, resolved.strata, strict=True
            )
        )
        observed, expected = np.zeros((2, len(by_stratum), clusters))
        for k in range(len(by_stratum) if clusters else 0):
            observed[k] = np.bincount(x.cluster, subjects.event[k], clusters)
            expected[k] = _expected(subjects, k, observed[k])
        by_coefficient = tuple(
            _by_coefficient(endpoint.baseline, time[event])
            for endpoint, time, event in zip(
                resolved.model.endpoints, subjects.time, subjects.event, strict=True
            )
        )
        return cls(by_stratum, by_coefficient, observed, expected)

    @classmethod
    def none(cls, resolved: ResolvedModel) -> Self:
        """Return the counts of a study with no events."""
        none = np.zeros((len(resolved.strata), len(resolved.clusters)))
        by_stratum = tuple(np.zeros(len(levels) or 1) for levels in resolved.strata)
        by_coefficient = tuple(
            _by_coefficient(endpoint.baseline, np.empty(0)) for endpoint in resolved.model.endpoints
        )
        return cls(by_stratum, by_coefficient, none, none)

    def shares(self, endpoint: int) -> Floats:
        """Return each cluster's share of the endpoint's expected events."""
        expected = self.expected[endpoint] + 1e-9
        return expected / expected.sum()

    def for_frailties(self, alpha: float | None) -> tuple[Floats, Floats]:
        """Return the observed and expected events that speak for each cluster's frailty."""
        second = 0.5 if alpha is None else np.clip(alpha, 0, 1) ** 2
        weights = np.array([1.0, second])[: len(self.observed)]
        return weights @ self.observed, weights @ self.expected


def _by_coefficient(baseline: Baseline, times: Floats) -> Floats:
    positions = baseline.positions
    edges = baseline.breaks(1.0)
    if len(edges) != len(positions) - 1:
        edges = (positions[1:] + positions[:-1]) / 2
    return np.bincount(np.searchsorted(edges, times), minlength=len(positions)).astype(float) + 0.5


def _expected(subjects: Subjects, k: int, observed: Floats) -> Floats:
    """Sum Breslow's cumulative hazard by cluster, with cluster effects in the risk sets."""
    order = np.argsort(subjects.time[k], kind="stable")
    cluster = subjects.covariates.cluster[order]
    event = subjects.event[k][order]
    effect = np.ones(len(observed))
    for _ in range(4):
        at_risk = np.cumsum(effect[cluster][::-1])[::-1]
        expected = np.bincount(cluster, np.cumsum(event / at_risk), len(observed))
        effect = (observed + 1) / (expected + 1)
        effect /= effect.mean()
    return expected
