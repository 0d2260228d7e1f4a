"""A few new rows under all draws: their hazards, and the integrals over frailty and time."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cache, cached_property

import numpy as np
import xarray as xr

from bayes_surv.core.arrays import Array, Floats
from bayes_surv.data.subjects import Covariates
from bayes_surv.inference.draws import count_draws
from bayes_surv.model.group_effects import GroupEffects, Node, integrate
from bayes_surv.model.joint import Effects, Joint, Point
from bayes_surv.model.margins import Hazard, Values
from bayes_surv.spec.model import Model

# Ever finer rules: the step in the frailty's normal score, and Gauss nodes per smooth stretch.
FRAILTY_STEPS = (1.0, 0.7, 0.5, 0.35, 0.25, 0.18, 0.125, 0.09, 0.06, 0.04)
TIME_ORDERS = (1, 2, 3, 4, 6, 9, 14, 22, 36, 64, 128)

# Takes the cluster's effects, and returns a log weight and a value.
type GivenEffects = Callable[[Effects], tuple[Array, Array]]


@dataclass(eq=False)
class Draws:
    """Posterior draws, with the frailty's quadrature nodes worked out once for all rows.

    `typical_time` is roughly the time to the earlier event. `labels` say where in the posterior
    each draw lies.
    """

    model: Model
    values: Values
    typical_time: float
    labels: xr.Coordinates = field(default_factory=xr.Coordinates)
    _nodes: dict[int, list[Node]] = field(default_factory=dict)

    def __len__(self) -> int:
        return count_draws(self.values)

    def nodes(self, level: int) -> list[Node]:
        """Return the rule for the effects of an unknown cluster."""
        if level not in self._nodes:
            nodes = GroupEffects.of(self.model, self.values).prior_nodes(FRAILTY_STEPS[level])
            self._nodes[level] = [Node(_over_time(node.effects), node.log_weight) for node in nodes]
        return self._nodes[level]


def _over_time(effects: Effects) -> Effects:
    return [effect[..., None] for effect in effects]


@dataclass(frozen=True, eq=False)
class Rows:
    """Rows that all have a known cluster, or all lack one. Arrays are (draws, rows, times)."""

    draws: Draws
    x: Covariates
    extras: Mapping[str, Floats]
    frailty_level: int
    time_level: int

    @property
    def model(self) -> Model:
        """The model."""
        return self.draws.model

    @property
    def in_unknown_cluster(self) -> bool:
        """Whether the cluster's effects must be integrated out."""
        return self.model.cluster is not None and self.x.cluster[0] < 0

    @cached_property
    def joint(self) -> Joint:
        """The distribution of the rows' event times."""
        return Joint.of(self.model, self.draws.values, self.x).over_time()

    def hazard(self, k: int, times: Floats) -> Hazard:
        """Return endpoint k at `times`: (times), (rows, times) or (draws, rows, times)."""
        return self.joint.margins[k].at(np.atleast_2d(times))

    def at(self, k: int | None, times: Floats) -> Point:
        """Return the distribution of endpoint k at `times`, or for None that of both."""
        endpoints = range(len(self.joint.margins)) if k is None else [k]
        return Point(self.joint, {j: self.hazard(j, times) for j in endpoints})

    def average(self, given: GivenEffects) -> Floats:
        """Return the weighted mean of a value over the frailty, or its value in a known cluster.

        The weight is the likelihood of what is known of the subject, so it updates the frailty.
        """
        if self.in_unknown_cluster:
            return integrate(self.draws.nodes(self.frailty_level), given).mean
        effects = GroupEffects.of(self.model, self.draws.values).fitted(self.x.cluster)
        return given(_over_time(effects))[1]

    def timeline(self, start: Floats, lengths: Floats) -> "Timeline":
        """Return the rule for integrals from each row's `start` over each of `lengths`."""
        horizon = max(lengths.max(), 1e-300)
        breaks = np.unique(np.concatenate([own.breaks(horizon) for own in self.joint.margins]))
        first = np.searchsorted(breaks, start, "right")
        last = np.searchsorted(breaks, start + horizon)
        index = np.minimum(
            first[:, None] + np.arange(max(int((last - first).max()), 0)), len(breaks) - 1
        )
        ends = start[:, None] + lengths
        inner = np.clip(breaks[index], start[:, None], start[:, None] + horizon)
        # Without these, all nodes of a long last stretch could lie where nobody is left.
        doublings = np.arange(max(np.ceil(np.log2(horizon / self.draws.typical_time)), 0))
        doubling = start[:, None] + self.draws.typical_time * 2.0**doublings
        edges = np.sort(np.hstack([start[:, None], ends, inner, doubling]), axis=1)
        stops = np.array([row.searchsorted(own) for row, own in zip(edges, ends, strict=True)])
        return Timeline(edges, stops, TIME_ORDERS[self.time_level])


@dataclass(frozen=True, eq=False)
class Timeline:
    """Gauss-Legendre nodes on each stretch between (rows, edges), on which hazards are smooth."""

    edges: Floats
    stops: Array
    order: int

    @cached_property
    def times(self) -> Floats:
        """The (rows, nodes) times."""
        nodes = self.edges[:, :-1, None] + np.diff(self.edges)[..., None] * _gauss(self.order)[0]
        return nodes.reshape(len(nodes), -1)

    @cached_property
    def weights(self) -> Floats:
        """The (rows, nodes) weights, in units of time."""
        return (np.diff(self.edges)[..., None] * _gauss(self.order)[1]).reshape(len(self.edges), -1)

    def density_weights(self, rows: Rows, k: int) -> Floats:
        """Return weights for the integral of a density of endpoint k.

        They make each stretch's total hazard exact, which mends a hazard that is infinite at 0.
        """
        rough = self._by_stretch(np.exp(rows.hazard(k, self.times).log_rate()) * self.weights)
        exact = np.diff(rows.hazard(k, self.edges).cumulative())
        correction = exact / np.maximum(rough.sum(axis=-1), 1e-300)
        return self.weights * np.repeat(correction, self.order, axis=-1)

    def integrate(self, values: Floats, weights: Floats) -> Floats:
        """Return the integrals from the start to each end."""
        if self.stops.shape[1] == 1:
            return np.vecdot(values, weights)[..., None]
        reached = np.cumsum(self._by_stretch(values * weights).sum(axis=-1), axis=-1)
        reached = np.concatenate([np.zeros((*reached.shape[:2], 1)), reached], axis=-1)
        stops = np.broadcast_to(self.stops, (*reached.shape[:2], self.stops.shape[1]))
        return np.take_along_axis(reached, stops, axis=-1)

    def _by_stretch(self, values: Floats) -> Floats:
        return values.reshape(*values.shape[:2], -1, self.order)


@cache
def _gauss(order: int) -> tuple[Floats, Floats]:
    nodes, weights = np.polynomial.legendre.leggauss(order)
    return (nodes + 1) / 2, weights / 2
