"""Gauss-Legendre nodes over each subject's interval, for the likelihood of two events in it."""

from dataclasses import dataclass
from functools import cache
from typing import Self

import numpy as np

from bayes_surv.core.arrays import Floats, Ints
from bayes_surv.data.outcomes import has_density_at_zero
from bayes_surv.spec.model import Model

# Subjects with equally many nodes are computed together, so only a few numbers are used.
_SIZES = np.unique(np.round(np.outer(2.0 ** np.arange(12), [1, 1.5]))).astype(int)
# Nodes for a relative error under 1e-6 where a stretch holds x expected events at the crude rate:
# 2.2 + 21 x. That leaves room for a frail subject, and for the steep ridge of a high tau.
_LEAST_NODES = 2.2
_NODES_PER_EVENT = 21
_MOST_NODES = 24
# Where a density is infinite at 0, nodes at u^6 make its integrand smooth.
_GRADING = 6


@cache
def gauss(order: int) -> tuple[Floats, Floats]:
    """Return the nodes and weights of a rule on the unit interval."""
    nodes, weights = np.polynomial.legendre.leggauss(order)
    return (nodes + 1) / 2, weights / 2


@dataclass(frozen=True, eq=False)
class Quadrature:
    """The nodes of some subjects, one after another. `counts` says how many each has."""

    times: Floats
    weights: Floats
    counts: Ints

    @classmethod
    def over(cls, model: Model, lower: Floats, upper: Floats, pace: Floats) -> Self:
        """Return the rule for each interval, with a stretch between any two breaks of a hazard."""
        # A smooth baseline's breaks depend on the horizon, and only help over long ranges.
        pieces = [own.baseline.breaks(1.0) for own in model.endpoints if own.baseline.labels]
        edges = np.unique(np.concatenate([[0.0, np.inf], *pieces]))
        first = np.searchsorted(edges, lower * (1 + 1e-9), "right") - 1
        stretches = np.maximum(np.searchsorted(edges, upper * (1 - 1e-9)) - first, 1)
        subject = np.repeat(np.arange(len(lower)), stretches)
        piece = first[subject] + _ranks(stretches)
        start = np.maximum(edges[piece], lower[subject])
        width = np.minimum(edges[piece + 1], upper[subject]) - start

        orders = np.ceil(_LEAST_NODES + _NODES_PER_EVENT * width * pace[subject])
        graded = (start == 0) & (not has_density_at_zero(model))
        orders = np.where(graded, _MOST_NODES, np.minimum(orders, _MOST_NODES)).astype(int)
        stretch = np.repeat(np.arange(len(orders)), orders)
        rule = np.empty((2, len(stretch)))
        for order in np.unique(orders).tolist():
            rule[:, orders[stretch] == order] = np.tile(gauss(order), (orders == order).sum())
        power = np.where(graded, _GRADING, 1)[stretch]
        return cls(
            start[stretch] + width[stretch] * rule[0] ** power,
            width[stretch] * rule[1] * power * rule[0] ** (power - 1),
            np.bincount(subject, orders).astype(int),
        )

    @property
    def sizes(self) -> Ints:
        """Each subject's number of nodes, rounded up to one of a few."""
        return _SIZES[np.searchsorted(_SIZES, self.counts)]

    def nodes(self, rows: Ints) -> tuple[Floats, Floats]:
        """Return the (size, rows) times and weights of subjects of one size. Spare ones weigh 0."""
        rank = np.arange(self.sizes[rows[0]])[:, None]
        counts = self.counts[rows]
        index = (np.cumsum(self.counts) - self.counts)[rows] + np.minimum(rank, counts - 1)
        return self.times[index], np.where(rank < counts, self.weights[index], 0.0)


def _ranks(counts: Ints) -> Ints:
    """Return 0, 1, ... up to each count in turn."""
    return np.arange(counts.sum()) - np.repeat(np.cumsum(counts) - counts, counts)
