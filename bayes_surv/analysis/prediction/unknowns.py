"""The effects of a row's cluster and groups, where they were not fitted.

Those of a new cluster or group are drawn, and those of an unnamed one are averaged over. However
many Normal effects a hazard has, a row feels only their sum. So besides the frailty, an integral
has no more directions than there are hazards.
"""

from collections.abc import Callable, Sequence
from itertools import batched, product
from typing import NamedTuple

import numpy as np
import scipy

from bayes_surv.analysis.prediction.clusters import normal_scores
from bayes_surv.analysis.prediction.draws import FRAILTY_RULES, NORMAL_RULES, Draws
from bayes_surv.core.arrays import Array, Bools, Floats
from bayes_surv.data.groups import POPULATION
from bayes_surv.data.subjects import Covariates
from bayes_surv.model.group_effects import (
    Given,
    GroupEffects,
    Integral,
    Node,
    integrate,
    loadings,
    over_runs,
)
from bayes_surv.model.margins import Effects
from bayes_surv.model.states import Log
from bayes_surv.model.varying_effects import covariance_root, varying_columns
from bayes_surv.spec.model import Model

#: The evenly spaced one of `FRAILTY_RULES` on which a new effect is placed.
NEW_RULE = 8

#: Weighted values of what one direction adds to each hazard.
type Rule = list[Node]


class _New(NamedTuple):
    """A direction that is drawn, at a (draws, rows) normal `score`.

    It adds its `factors` to the hazards, times the `values` at the nodes of a frailty's rule.
    """

    factors: Effects
    score: Floats
    values: Callable[[int], Floats]

    def rule(self, which: int) -> Rule:
        return _rule(self.factors, self.values(which), FRAILTY_RULES[which][1])


def unnamed(model: Model, x: Covariates) -> tuple[Bools, Bools]:
    """Mark the rows whose frailty must be averaged over, and those with such a Normal effect."""
    no_cluster = x.cluster == POPULATION
    normal = no_cluster & bool(varying_columns(x.encodings))
    for term in x.memberships():
        normal |= term.codes == POPULATION
    return no_cluster & bool(model.frail), normal


class Unknowns:
    """The `Mixing` of rows that are alike in which of their groups are fitted, new and unnamed.

    `frailty` and `normal` are positions in `FRAILTY_RULES` and `NORMAL_RULES`. A lone row may take
    several nodes `at_once`, as if they were rows, so that they share their tables over time.
    """

    def __init__(
        self, draws: Draws, x: Covariates, frailty: int, normal: int, at_once: int
    ) -> None:
        self._at_once = at_once
        model, values, cluster = draws.model, draws.values, x.cluster[0]
        group, powers = GroupEffects(model, values, x), loadings(model, values)
        hazards = np.eye(len(model.hazards))
        self._rules: list[Rule] = []
        self._new: list[_New] = []
        # The (draws, rows, hazards, hazards) covariance of the unnamed sums, and whose they are.
        covariance, touched = np.zeros(1), set()
        known = group.fitted(compact=True) if cluster >= 0 else group.at(np.zeros(1))
        if cluster < POPULATION:
            scores = normal_scores(x.cluster, draws.positions, 1 + len(group.columns))
            known = group.at(np.zeros(1), group.distances_at(scores[..., 1:]))
            self._new.append(_New(powers, scores[..., 0], draws.frailties))
        if cluster == POPULATION and model.frail:
            self._rules.append(_rule(powers, draws.frailties(frailty), FRAILTY_RULES[frailty][1]))
        if cluster == POPULATION and group.columns:
            weights = np.dstack([np.outer(column, hazards[k]) for k, column in group.columns])
            sums = weights @ covariance_root(model, values)[:, None]
            covariance, touched = sums @ sums.mT, {k for k, _ in group.columns}
        for k in dict.fromkeys(term.hazard for term in x.memberships()):
            sds = values[model.hazards[k].named("group_sd")][:, None]
            codes = x.groups[k][:, : sds.shape[-1]]  # Any offsets come after them.
            if (left_open := codes[0] == POPULATION).any():
                variance = sds**2 @ left_open
                covariance = covariance + np.multiply.outer(variance, np.diag(hazards[k]))
                touched.add(k)
            if (new := codes[0] < POPULATION).any():
                streams = codes - k - len(hazards) * np.arange(len(new))
                scores = normal_scores(streams, draws.positions, 1)[..., 0]
                sd = np.sqrt(sds**2 @ new) + 1e-300
                factors = [sd * factor for factor in hazards[k]]
                self._new.append(_New(factors, (sds * scores) @ new / sd, _scores))
        if touched:
            jitter = 1e-12 * (1 + np.linalg.trace(covariance))
            root = np.linalg.cholesky(covariance + np.multiply.outer(jitter, hazards))
            scores, log_weights = NORMAL_RULES[normal]
            for k in sorted(touched):
                factors = list(np.moveaxis(root[..., k], -1, 0))
                self._rules.append(_rule(factors, scores[None], log_weights))
        self._rules.append([Node(known, 0.0)])

    def __call__(self, history: Log | None, given: Given) -> Integral:
        """Return the weighted mean of a value, with each new effect where it is drawn."""
        while self._new:
            self._rules.append(self._placed(self._new.pop(0), history))
        return self._integral(self._rules, given)

    def _integral(self, rules: list[Rule], given: Given) -> Integral:
        """Integrate over every combination of the rules' nodes."""

        def together(some: Sequence[Node]) -> Integral:
            effects, log_weights = zip(*some, strict=True)
            as_rows = [np.hstack(of_hazard) for of_hazard in zip(*effects, strict=True)]
            return over_runs(*given(as_rows), np.array(log_weights), len(some))

        nodes = map(_sum, product(*rules))
        if max(map(len, rules)) == 1:
            effects, log_weight = next(nodes)
            log_likelihood, value = given(effects)
            return Integral(log_likelihood + log_weight, value)
        if self._at_once > 1:
            return integrate((Node(some, 0.0) for some in batched(nodes, self._at_once)), together)
        return integrate(nodes, given)

    def _placed(self, new: _New, history: Log | None) -> Rule:
        """Return a new effect at its quantile, given any history and the effects before it."""
        scores = FRAILTY_RULES[NEW_RULE][0]
        place = (new.score - scores[0]) / (scores[1] - scores[0])
        if history is not None:
            others = [*self._rules, *(later.rule(0) for later in self._new)]
            logs = [
                self._integral([*others, [node]], lambda effects: (history(effects), 0.0))[0]
                for node in new.rule(NEW_RULE)
            ]
            log_masses = np.fmax(np.concatenate(logs, axis=-1), -1e300)
            place = _same_quantile(new.score[..., None], log_masses)
        # The frailty's quantiles are dear, so follow a parabola through the three nearest nodes.
        nearest = np.clip(np.round(place), 1, len(scores) - 2).astype(int)
        values = new.values(NEW_RULE)
        low, middle, high = (np.take_along_axis(values, nearest + j, 1) for j in (-1, 0, 1))
        off, bend = place - nearest, high - 2 * middle + low
        value = middle + off * (high - low + off * bend) / 2
        return [Node([factor * value for factor in new.factors], 0.0)]


def _scores(which: int) -> Floats:
    return FRAILTY_RULES[which][0][None]


def _rule(factors: Effects, values: Floats, log_weights: Floats) -> Rule:
    """Return the nodes of a direction, which has these (draws or 1, nodes) `values`."""
    return [
        Node([np.clip(factor * value[:, None], -300, 300) for factor in factors], log_weight)
        for value, log_weight in zip(values.T, log_weights, strict=True)
    ]


def _sum(nodes: Sequence[Node]) -> Node:
    """Return the node that makes all these moves, with a last axis for times."""
    moves, log_weights = zip(*nodes, strict=True)
    effects: list[Array] = [sum(of_hazard) for of_hazard in zip(*moves, strict=True)]
    return Node([effect[..., None] for effect in effects], sum(log_weights))


def _same_quantile(score: Floats, log_masses: Floats) -> Floats:
    """Return the place among nodes, along the last axis, below which lies the share Phi(score)."""
    masses = np.cumsum(np.exp(log_masses - log_masses.max(axis=-1, keepdims=True)), axis=-1)
    reached = scipy.special.ndtri(np.clip(masses / masses[..., -1:], 1e-15, 1 - 1e-15))
    before = (reached[..., 1:-1] < score).sum(axis=-1, keepdims=True)
    low, high = (np.take_along_axis(reached, node, -1) for node in (before, before + 1))
    between = np.clip((score - low) / np.maximum(high - low, 1e-12), 0, 1)
    return (before + between + 1 / 2)[..., 0]
