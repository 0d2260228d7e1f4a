"""Group effects: what a row's groups add to each log hazard, and the integral over a cluster's.

A cluster has one log frailty w. It adds w to the first hazard, and alpha w to each later one. It
also has its own distance b from each pooled effect that varies by cluster, and adds x'b. A term
such as (1 | site) adds the effect of the row's group, and an offset adds the row's own.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import NamedTuple

import numpy as np

from bayes_surv.components.parameter import Parameter
from bayes_surv.core.arrays import Array, Floats, Namespace
from bayes_surv.data.resolved import ResolvedModel
from bayes_surv.data.subjects import Covariates
from bayes_surv.model.margins import Effects, Values
from bayes_surv.model.varying_effects import covariance_root, varying_columns
from bayes_surv.spec.model import Model
from bayes_surv.spec.parameters import CLUSTER_EFFECT, powers

# The prior's own nodes reach this normal score.
_REACH = 7.0
# An integral counts in units of an earlier node's mass, until one is this many times larger.
_LARGEST_MASS = 1e30

#: Takes a cluster's effects, and returns a log-likelihood and a value.
type Given = Callable[[Effects], tuple[Array, Array]]


class Node(NamedTuple):
    """A point of a quadrature rule, whose weight includes the prior."""

    effects: Effects
    log_weight: Array


class Integral(NamedTuple):
    """The log of the integral of a likelihood, and the mean of a value under that likelihood."""

    log_evidence: Floats
    mean: Floats


def integrate(nodes: Iterable[Node], given: Given) -> Integral:
    """Integrate over a cluster's effects."""
    unit: Array = -np.inf
    total: Array = 0.0
    mass: Array = 0.0
    for effects, log_weight in nodes:
        with np.errstate(all="ignore"):  # far nodes overflow, and get no weight
            log_likelihood, value = given(effects)
            log_mass = np.fmax(log_likelihood + log_weight, -1e300)
            new = np.exp(log_mass - unit)
            if not np.max(new, initial=0) < _LARGEST_MASS:
                larger = np.maximum(unit, log_mass)
                old, new = np.exp(unit - larger), np.exp(log_mass - larger)
                unit, total, mass = larger, total * old, mass * old
            part = new * value
            total = total + (part if np.min(new, initial=1) > 0 else np.where(new > 0, part, 0))
        mass = mass + new
    return Integral(unit + np.log(mass), np.asarray(total / mass))


def over_runs(log_likelihood: Array, value: Array, log_weights: Floats, size: int) -> Integral:
    """Integrate over nodes that lie along the rows' axis, in runs of one `size` for each row."""

    def of_runs(reduce: Callable[..., Array], values: Array) -> Array:
        return reduce(values.reshape(len(values), -1, size, *values.shape[2:]), axis=2)

    axes = max(np.ndim(log_likelihood), np.ndim(value), 3)
    logs = np.fmax(log_likelihood + log_weights.reshape(1, -1, *[1] * (axes - 2)), -1e300)
    top = of_runs(np.max, logs)
    odds = np.exp(logs - top.repeat(size, axis=1))
    total = of_runs(np.sum, odds)
    parts = odds * value if odds.min() > 0 else np.where(odds > 0, odds * value, 0)
    return Integral(top + np.log(total), of_runs(np.sum, parts) / total)


def loadings(model: Model, values: Values) -> list[Array]:
    """Return the factor on w in each hazard: 0 where each cluster has a baseline of its own."""
    factors = [1.0, *(values[power.name][..., None] for power in powers(model))]
    by_hazard = dict(zip(model.frail, factors, strict=False))
    return [by_hazard.get(k, 0.0) for k in range(len(model.hazards))]


def trapezoid_scores(step: float) -> tuple[Floats, Floats]:
    """Return the nodes and log weights of a trapezoid rule for a standard Normal."""
    scores = step * np.arange(-(_REACH // step), _REACH // step + 1)
    return scores, np.log(step / np.sqrt(2 * np.pi)) - scores**2 / 2


def hermite_scores(count: int) -> tuple[Floats, Floats]:
    """Return the nodes and log weights of a Gauss-Hermite rule for a standard Normal."""
    scores, weights = np.polynomial.hermite_e.hermegauss(count)
    return scores, np.log(weights / weights.sum())


@dataclass(frozen=True, eq=False)
class GroupEffects:
    """The effects on some rows. Arrays have a last axis for the rows, after any for draws."""

    model: Model
    values: Values
    x: Covariates
    xp: Namespace = np

    @cached_property
    def columns(self) -> list[tuple[int, Floats]]:
        """For each effect that varies, its hazard's position and the rows' covariate."""
        return [(k, self.x.design[k][:, j]) for k, j in varying_columns(self.x.encodings)]

    @cached_property
    def known(self) -> dict[int, Array]:
        """By hazard, the sum of the effects of the rows' fitted groups, and of any offsets."""
        sums = {k: self.x.offset.get(k, 0.0) for k in self.x.groups}
        for k, _, term, codes in self.x.memberships(offsets=True):
            if (fitted := codes >= 0).any():
                effects = self.values[self.model.hazards[k].named(term.symbol)]
                sums[k] = sums[k] + effects[..., codes * fitted] * fitted
        return sums

    def at(self, w: Array, b: Sequence[Array] = ()) -> list[Array]:
        """Return the `known` effects, with those of the log frailty w and of each distance in b."""
        effects = [loading * w for loading in loadings(self.model, self.values)]
        for k, known in self.known.items():
            effects[k] = effects[k] + known
        for (k, column), distance in zip(self.columns, b, strict=False):
            effects[k] = effects[k] + distance * column
        return effects

    def fitted(self, compact: bool = False) -> list[Array]:
        """Return the effects of the rows' own clusters, if `compact` just once for one cluster."""
        cluster, values = self.x.cluster, self.values
        if compact and (cluster == cluster[0]).all():
            cluster = cluster[:1]
        w = self.xp.log(values["frailty"][..., cluster]) if "frailty" in values else np.zeros(1)
        return self.at(
            w, [values[CLUSTER_EFFECT][..., j][..., cluster] for j in range(len(self.columns))]
        )

    def distances_at(self, scores: Floats) -> list[Floats]:
        """Return each b at (draws, rows, effects) independent normal scores."""
        if not self.columns:
            return []
        return list(np.moveaxis(scores @ covariance_root(self.model, self.values).mT, -1, 0))


def draw_effects(
    resolved: ResolvedModel, values: Values, rng: np.random.Generator, effects: Parameter
) -> Floats:
    """Return the frailties, the clusters' distances or a term's group effects, from their prior."""
    scores = rng.normal(size=resolved.shape(effects))
    if effects.name == CLUSTER_EFFECT:
        return scores @ covariance_root(resolved.model, values).T
    if effects.endpoint is None:
        return np.exp(resolved.model.frailty.at_score(scores, np.maximum(values["eta"], 1e-12)))
    term = int(effects.symbol.removeprefix("group")) - 1
    return scores * values[f"group_sd_{effects.endpoint}"][term]


def hermite_product(dimensions: int, order: int) -> Iterator[tuple[Floats, float]]:
    """Yield the nodes and log weights of a product rule for independent standard Normals."""
    nodes, log_weights = hermite_scores(order)
    for index in map(list, product(range(order), repeat=dimensions)):
        yield nodes[index], float(log_weights[index].sum())
