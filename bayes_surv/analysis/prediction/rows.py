"""A few new rows under all draws: their hazards, and the integrals over frailty and time."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache, cached_property

import numpy as np
import xarray as xr

from bayes_surv.core.arrays import Array, Floats
from bayes_surv.data.subjects import Covariates
from bayes_surv.inference.draws import count_draws
from bayes_surv.model import likelihood
from bayes_surv.model.parameters import Values
from bayes_surv.spec.model import Model

# Ever finer rules: the step in the frailty's normal score, and Gauss nodes per smooth stretch.
FRAILTY_STEPS = (1.0, 0.7, 0.5, 0.35, 0.25, 0.18, 0.125, 0.09, 0.06, 0.04)
TIME_ORDERS = (1, 2, 3, 4, 6, 9, 14, 22, 36, 64, 128)
_REACH = 7.0

# Takes each endpoint's factor on the hazard, and returns a log weight and a value.
type GivenFrailty = Callable[[list[Floats]], tuple[Array, Array]]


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
    _nodes: dict[int, tuple[Floats, Floats]] = field(default_factory=dict)

    def __len__(self) -> int:
        return count_draws(self.values)

    def nodes(self, level: int) -> tuple[Floats, Floats]:
        """Return (nodes, draws) log frailties and their log weights: a trapezoid rule."""
        if level not in self._nodes:
            step = FRAILTY_STEPS[level]
            scores = step * np.arange(-(_REACH // step), _REACH // step + 1)
            at = self.model.frailty.at_score(scores[:, None], self.values["eta"])
            self._nodes[level] = at, -(scores**2) / 2
        return self._nodes[level]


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

    @cached_property
    def theta(self) -> Floats:
        """Each row's copula parameter."""
        inputs = likelihood.covariate_inputs(self.x)
        return likelihood.subject_theta(self.model, self.draws.values, inputs)[..., None]

    def cumulative(self, k: int, times: Floats) -> Floats:
        """Return the baseline cumulative hazard at `times`: (times), (rows, times) or all three."""
        return self._baseline(k, times, "cumulative")

    def hazard(self, k: int, times: Floats) -> Floats:
        """Return the baseline hazard at `times`."""
        return np.exp(self._baseline(k, times, "log_hazard"))

    def average(self, given: GivenFrailty) -> Floats:
        """Return the weighted mean of a value over the frailty, or its value in a known cluster.

        The weight is the likelihood of what is known of the subject, so it updates the frailty.
        """
        if self.model.cluster is None or self.x.cluster[0] >= 0:
            return given(next(self._factors())[0])[1]
        top, total, mass = -np.inf, 0.0, 0.0
        for factors, log_prior in self._factors():
            log_weight, value = given(factors)
            log_weight = np.fmax(log_weight + log_prior, -1e300)
            new_top = np.maximum(top, log_weight)
            old, new, top = np.exp(top - new_top), np.exp(log_weight - new_top), new_top
            total, mass = total * old + np.where(new > 0, new * value, 0), mass * old + new
        return np.asarray(total / mass)

    def timeline(self, start: Floats, lengths: Floats) -> "Timeline":
        """Return the rule for integrals from each row's `start` over each of `lengths`."""
        horizon = max(lengths.max(), 1e-300)
        breaks = np.unique(
            np.concatenate([e.baseline.breaks(horizon) for e in self.model.endpoints])
        )
        first, last = (
            np.searchsorted(breaks, start, "right"),
            np.searchsorted(breaks, start + horizon),
        )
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

    def _factors(self) -> Iterator[tuple[list[Floats], float]]:
        """Yield each endpoint's exp(x'b) u^power at each node, with the node's log weight."""
        values, inputs = self.draws.values, likelihood.covariate_inputs(self.x)
        linear = likelihood.linear_predictors(self.model, values, inputs)
        powers = likelihood.frailty_powers(self.model, values)
        nodes: Array = [(np.zeros((len(self.draws), 1)), 0.0)]
        if self.model.cluster is not None and self.x.cluster[0] >= 0:
            nodes = [(np.log(values["frailty"][:, self.x.cluster]), 0.0)]
        elif self.model.cluster is not None:
            at, log_weights = self.draws.nodes(self.frailty_level)
            nodes = zip(at[..., None], log_weights, strict=True)
        for w, log_weight in nodes:
            logs = (
                np.clip(own + power * w, -300, 300)
                for own, power in zip(linear, powers, strict=True)
            )
            yield [np.exp(own)[..., None] for own in logs], log_weight

    def _baseline(self, k: int, times: Floats, formula: str) -> Floats:
        endpoint, stratum = self.model.endpoints[k], self.x.stratum[k][:, None]
        p = likelihood.baseline_parameters(self.model, self.draws.values, k)
        if times.ndim == 3:
            # Times that differ by draw: let each draw's strata be strata of one long baseline.
            stratum = stratum + p["hazard"].shape[1] * np.arange(len(self.draws))[:, None, None]
            p = {name: value.reshape(-1, *value.shape[2:]) for name, value in p.items()}
        times, stratum = np.broadcast_arrays(
            times, stratum if endpoint.strata or times.ndim == 3 else stratum[:1]
        )
        flat = getattr(endpoint.baseline, formula)(
            p, endpoint.baseline.basis(times.ravel(), stratum.ravel())
        )
        return flat.reshape(len(self.draws), *times.shape[-2:])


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

    def hazard_weights(self, rows: Rows, k: int) -> Floats:
        """Return weights for an integral against endpoint k's baseline hazard.

        They are scaled to each stretch's exact total, which mends a hazard that is infinite at 0.
        """
        rough = self._by_stretch(rows.hazard(k, np.maximum(self.times, 1e-300)) * self.weights)
        exact = np.diff(rows.cumulative(k, self.edges))[..., None]
        scaled = rough * (exact / np.maximum(rough.sum(axis=-1, keepdims=True), 1e-300))
        return scaled.reshape(*scaled.shape[:2], -1)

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
