"""Gauss-Legendre nodes over each subject's interval, for the terms that have no closed form."""

from dataclasses import dataclass
from functools import cache
from typing import Self

import numpy as np

from bayes_surv.core.arrays import Floats, Ints, ranges
from bayes_surv.data.outcomes import has_density_at_zero
from bayes_surv.spec.model import Model

# Subjects with equally many nodes are computed together, so only a few numbers are used.
_SIZES = np.unique([0, *np.round(np.outer(2.0 ** np.arange(15), [1, 1.5])).ravel()]).astype(int)
# Nodes for a relative error under 1e-6 where a stretch holds x expected events at the crude rate:
# a + b x. That leaves room for a frail subject, and under a copula for the ridge of a high tau.
_NODES_WITH_A_COPULA = (2.2, 21)
_NODES_WITHOUT = (1.9, 8)
_MOST_NODES = 24
# Where a density is infinite at 0, nodes at u^6 make its integrand smooth.
GRADING = 6


@cache
def gauss(order: int) -> tuple[Floats, Floats]:
    """Return the nodes and weights of a rule on the unit interval."""
    nodes, weights = np.polynomial.legendre.leggauss(order)
    return (nodes + 1) / 2, weights / 2


def kinks(model: Model) -> tuple[Floats, Floats]:
    """Return when a hazard is not smooth: counted from the start, and from a first event."""
    # A smooth baseline's breaks depend on the horizon, and only help over long ranges.
    each = [
        np.append(
            hazard.baseline.breaks(1.0) if hazard.baseline.labels else [], hazard.periods.starts[1:]
        )
        for hazard in model.hazards
    ]
    from_onset = each.pop() if model.resets_clock else np.empty(0)
    return np.unique(np.concatenate(each)), np.unique(from_onset)


@dataclass(frozen=True, eq=False)
class Quadrature:
    """The nodes of some subjects, one after another. `counts` says how many each has."""

    times: Floats
    weights: Floats
    counts: Ints

    @classmethod
    def over(
        cls, model: Model, lower: Floats, upper: Floats, pace: Floats, terminal: Floats
    ) -> Self:
        """Return the rule for each interval, with a stretch between any two breaks of a hazard.

        On a clock that the first event resets, the breaks count back from each `terminal` time.
        An empty interval has no node.
        """
        from_start, from_onset = kinks(model)
        steep_end = model.resets_clock and not model.hazards[-1].baseline.finite_at_zero
        used = np.flatnonzero(lower < upper)
        edges = [terminal[used, None] - from_onset]
        if steep_end:  # No stretch is to be steep at both ends.
            edges.append((lower + upper)[used, None] / 2)
        subject, start, stop = _split_at_edges(lower[used], upper[used], np.hstack(edges))
        part, start, stop = _split_at_common(start, stop, from_start)
        subject = used[subject[part]]
        width = stop - start

        least, per_event = _NODES_WITH_A_COPULA if model.dependent else _NODES_WITHOUT
        orders = np.ceil(least + per_event * width * pace[subject])
        backwards = steep_end & (stop == terminal[subject])
        graded = backwards | ((start == 0) & (not has_density_at_zero(model)))
        orders = np.where(graded, _MOST_NODES, np.minimum(orders, _MOST_NODES)).astype(int)
        stretch = np.repeat(np.arange(len(orders)), orders)
        rule = np.empty((2, len(stretch)))
        for order in np.unique(orders).tolist():
            rule[:, orders[stretch] == order] = np.tile(gauss(order), (orders == order).sum())
        power = np.where(graded, GRADING, 1)[stretch]
        # Less than this from the end, a node would be the end itself in floating point.
        inward = np.maximum(width[stretch] * rule[0] ** power, 1e-15 * (stop * backwards)[stretch])
        return cls(
            np.where(backwards[stretch], stop[stretch] - inward, start[stretch] + inward),
            width[stretch] * rule[1] * power * rule[0] ** (power - 1),
            np.bincount(subject, orders, len(lower)).astype(int),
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


def _split_at_edges(lower: Floats, upper: Floats, edges: Floats) -> tuple[Ints, Floats, Floats]:
    """Split each interval at its row of `edges`. Return each part's interval, start and stop."""
    inner = np.clip(edges, lower[:, None], upper[:, None])
    ordered = np.sort(np.column_stack([lower, inner, upper]), axis=1)
    interval, part = np.nonzero(np.diff(ordered) > 0)
    return interval, ordered[interval, part], ordered[interval, part + 1]


def _split_at_common(lower: Floats, upper: Floats, inner: Floats) -> tuple[Ints, Floats, Floats]:
    """Split all intervals at the `inner` edges. Return each part's interval, start and stop."""
    edges = np.concatenate([[0.0], inner, [np.inf]])
    first = np.searchsorted(edges, lower * (1 + 1e-9), "right") - 1
    parts = np.maximum(np.searchsorted(edges, upper * (1 - 1e-9)) - first, 1)
    interval, piece = ranges(first, parts)
    start = np.where(piece == first[interval], lower[interval], edges[piece])
    last = piece == (first + parts - 1)[interval]
    return interval, start, np.where(last, upper[interval], edges[piece + 1])
