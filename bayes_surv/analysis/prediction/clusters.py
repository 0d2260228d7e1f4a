"""A row's cluster: a fitted one, the population's mixture of all, or a new one.

A new cluster gets one draw of its effects for each posterior draw. The random numbers are a
function of the fit's seed, the cluster's label and the draw's position. So rows of one cluster
share them, in every prediction, and no row depends on the others.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd
import scipy

from bayes_surv.analysis.prediction.draws import FRAILTY_RULES, Draws
from bayes_surv.core.arrays import Array, Bools, Floats, Ints
from bayes_surv.core.columns import column, find_columns, fold
from bayes_surv.core.labels import read_labels
from bayes_surv.core.problems import Problems
from bayes_surv.data.groups import POPULATION, new_codes
from bayes_surv.data.subjects import Covariates
from bayes_surv.model.group_effects import GroupEffects, Integral, Node, integrate
from bayes_surv.model.margins import Effects
from bayes_surv.model.states import Log

#: The evenly spaced one of `FRAILTY_RULES` on which a new cluster's frailty is drawn.
NEW_CLUSTER_RULE = 8
# With each of those rules, the Gauss-Hermite nodes for each sum of effects that vary by cluster.
_EFFECT_ORDERS = (3, 4, 5, 5, 5, 5, 5, 5, 5, 6, 6, 7, 7, 7)


class Clusters:
    """Averages over the clusters' effects, for rows that are all of one of the three kinds.

    `rule` is the one of `FRAILTY_RULES` for the population.
    """

    def __init__(self, draws: Draws, x: Covariates, rule: int) -> None:
        self._draws, self._rule = draws, rule
        self._group = GroupEffects(draws.model, draws.values, x)
        self._effects: Effects | None = None

    def __call__(
        self, history: Log | None, given: Callable[[Effects], tuple[Array, Array]]
    ) -> Integral:
        """Return the weighted mean of a value over the population, or its value in one cluster."""
        draws, group = self._draws, self._group
        if in_population(draws, group.x)[0]:
            frailties = draws.frailties(self._rule).T[..., None]
            weighted = list(zip(frailties, FRAILTY_RULES[self._rule][1], strict=True))
            nodes = group.prior_nodes(weighted, _EFFECT_ORDERS[self._rule])
            return integrate((Node(_over_time(n.effects), n.log_weight) for n in nodes), given)
        if self._effects is None:
            is_new = group.x.cluster[0] < POPULATION
            effects = self._drawn(history) if is_new else group.fitted(compact=True)
            self._effects = _over_time(effects)
        return Integral(*given(self._effects))

    def _drawn(self, history: Log | None) -> Effects:
        """Return the (draws, rows) effects of new clusters.

        The frailty is the same quantile of its distribution, whatever history has updated that.
        """
        group, frailties = self._group, self._draws.frailties(NEW_CLUSTER_RULE)
        scores = normal_scores(group.x.cluster, self._draws.positions, 1 + len(group.columns))
        distances = group.distances_at(scores[..., 1:])
        nodes, log_weights = FRAILTY_RULES[NEW_CLUSTER_RULE]
        step = nodes[1] - nodes[0]
        place = (scores[..., 0] - nodes[0]) / step
        if history is not None:
            logs = [history(_over_time(group.at(w[:, None], distances))) for w in frailties.T]
            log_masses = np.fmax(np.concatenate(logs, axis=-1), -1e300) + log_weights
            place = same_quantile(scores[..., :1], log_masses)
        # The frailty's quantiles are dear, so follow a parabola through the three nearest nodes.
        nearest = np.clip(np.round(place), 1, len(nodes) - 2).astype(int)
        low, middle, high = (np.take_along_axis(frailties, nearest + j, 1) for j in (-1, 0, 1))
        off = place - nearest
        bend = high - 2 * middle + low
        return group.at(middle + off * (high - low + off * bend) / 2, distances)


def in_population(draws: Draws, x: Covariates) -> Bools:
    """Tell for which rows the clusters' effects must be integrated out."""
    return (x.cluster == POPULATION) & bool(draws.model.cluster or draws.model.frail)


def with_new_clusters(
    x: Covariates, frame: pd.DataFrame, name: str, seed: int, unnamed_too: bool
) -> Covariates:
    """Give the rows of each unseen label a code of their own, and on request those without one."""
    unseen = x.cluster < 0
    keys = np.zeros(len(x), np.uint64)
    named = np.zeros(len(x), bool)
    if unseen.any() and find_columns(frame, name):
        labels = read_labels(column(frame, name), Problems(frame.index), required=False)
        texts = np.array([*map(fold, labels.categories), ""], object)
        named = labels.codes >= 0
        keys = np.where(named, pd.util.hash_array(texts)[labels.codes], keys)
    codes = new_codes(_mixed(keys + np.uint64(seed % 2**64)))
    return replace(x, cluster=np.where(unseen & (named | unnamed_too), codes, x.cluster))


def same_quantile(score: Floats, log_masses: Floats) -> Floats:
    """Return the place among nodes, along the last axis, below which lies the share Phi(score)."""
    masses = np.cumsum(np.exp(log_masses - log_masses.max(axis=-1, keepdims=True)), axis=-1)
    reached = scipy.special.ndtri(np.clip(masses / masses[..., -1:], 1e-15, 1 - 1e-15))
    before = (reached[..., 1:-1] < score).sum(axis=-1, keepdims=True)
    low, high = (np.take_along_axis(reached, node, -1) for node in (before, before + 1))
    between = np.clip((score - low) / np.maximum(high - low, 1e-12), 0, 1)
    return (before + between + 1 / 2)[..., 0]


def _over_time(effects: Effects) -> Effects:
    return [effect[..., None] for effect in effects]


def normal_scores(codes: Ints, positions: Ints, count: int) -> Floats:
    """Return (draws, rows, count) independent standard Normals."""
    keys = _mixed(_mixed(abs(codes).astype(np.uint64)) + positions[:, None].astype(np.uint64))
    bits = _mixed(keys[..., None] + np.arange(count, dtype=np.uint64)) >> np.uint64(12)
    return scipy.special.ndtri((bits + 0.5) / 2**52)


def _mixed(keys: Array) -> Array:
    """Return 64-bit keys hashed element by element, so that neighbours are unrelated."""
    return pd.util.hash_array((keys + np.uint64(1)).ravel()).reshape(keys.shape)
