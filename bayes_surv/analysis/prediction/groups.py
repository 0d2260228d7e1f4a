"""The groups of a row that were not fitted: a new one is drawn, and an unnamed one averaged over.

However many terms a hazard has, a row feels only the sum of their effects, which is Normal.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace
from itertools import product

import numpy as np

from bayes_surv.analysis.prediction.clusters import (
    NEW_CLUSTER_RULE,
    Clusters,
    normal_scores,
    same_quantile,
)
from bayes_surv.analysis.prediction.draws import FRAILTY_RULES, Draws
from bayes_surv.core.arrays import Array, Floats, Ints
from bayes_surv.data.groups import POPULATION
from bayes_surv.data.subjects import Covariates
from bayes_surv.model.group_effects import Integral, Node, integrate
from bayes_surv.model.margins import Effects
from bayes_surv.model.states import Log, Mixing
from bayes_surv.spec.model import Model

type Given = Callable[[Effects], tuple[Array, Array]]


def memberships(model: Model, x: Covariates) -> Ints:
    """Return the (rows, any) codes of the rows' cluster and groups, of those that the model has."""
    clusters = x.cluster[:, None] if model.cluster else np.empty((len(x), 0), np.intp)
    return np.hstack([clusters, *(x.groups_of_terms(k) for k in x.groups)])


def placements(model: Model, x: Covariates) -> Ints:
    """Return 0 for a row in a new cluster or group, else 1 if it leaves one unnamed, and else 2."""
    codes = memberships(model, x)
    return 1 + np.sign(codes.min(axis=1) - POPULATION) if codes.size else np.ones(len(x), int)


def with_new_groups(x: Covariates, new_cluster: str | None) -> Covariates:
    """Take an unnamed group as a new one, or a new one as unnamed, if `new_cluster` asks for it."""
    if new_cluster is None:
        return x
    old, new = POPULATION, POPULATION - 1
    groups = {
        k: np.where(codes == old, new, codes) if new_cluster == "predictive" else codes.clip(old)
        for k, codes in x.groups.items()
    }
    return replace(x, groups=groups)


def over_groups(draws: Draws, x: Covariates, rule: int) -> Mixing:
    """Return what averages over all that is unknown of the rows' cluster and groups."""
    clusters = Clusters(draws, x, rule)
    unknown = any((x.groups_of_terms(k) < 0).any() for k in x.groups)
    return Groups(draws, x, rule, clusters) if unknown else clusters


class Groups:
    """Averages over the effects of unknown groups, within what `clusters` averages over.

    `rule` is the one of `FRAILTY_RULES` for each hazard's unnamed groups.
    """

    def __init__(self, draws: Draws, x: Covariates, rule: int, clusters: Mixing) -> None:
        self._rule, self._clusters = rule, clusters
        self._hazards = range(len(draws.model.hazards))
        # By hazard: the (draws, rows, 1) variances of the sums, and the sums of the new effects.
        self._unnamed: dict[int, Floats] = {}
        self._new: dict[int, Floats] = {}
        self._drawn: dict[int, Floats] = {}
        for k in x.groups:
            codes = x.groups_of_terms(k)
            sds = draws.values.get(f"group_sd_{draws.model.hazards[k].name}", np.empty((1, 0)))
            if (unnamed := codes == POPULATION).any():
                self._unnamed[k] = (sds**2 @ unnamed.T)[..., None]
            if (new := codes < POPULATION).any():
                streams = codes - k - len(self._hazards) * np.arange(codes.shape[1])
                scores = normal_scores(streams.ravel(), draws.positions, 1).reshape(-1, *new.shape)
                self._new[k] = (sds**2 @ new.T)[..., None]
                self._drawn[k] = (sds[:, None] * new * scores).sum(axis=-1, keepdims=True)

    def __call__(self, history: Log | None, given: Given) -> Integral:
        """Return the weighted mean of a value, with each new group at its drawn effect."""
        if history is not None and self._new:
            self._update(history)
        return self._mixed(history, given, self._drawn, self._unnamed, self._rule)

    def _update(self, history: Log) -> None:
        """Move each hazard's drawn sum to the same quantile given the history and those before."""
        placed: dict[int, Floats] = {}

        def log_mass(sums: Mapping[int, Floats]) -> Floats:
            waiting = {k: variance for k, variance in self._new.items() if k not in sums}
            variances = waiting | {k: v + waiting.get(k, 0) for k, v in self._unnamed.items()}
            found = self._mixed(
                history, lambda effects: (history(effects), 0.0), sums, variances, 0
            )
            return found.log_evidence

        # A new cluster is placed at the first call, which must leave all groups open.
        log_mass({})
        nodes, log_weights = FRAILTY_RULES[NEW_CLUSTER_RULE]
        for k, variance in self._new.items():
            sd = np.sqrt(variance) + 1e-300
            logs = np.concatenate([log_mass(placed | {k: sd * node}) for node in nodes], axis=-1)
            place = same_quantile(self._drawn[k] / sd, np.fmax(logs, -1e300) + log_weights)
            placed[k] = sd * (nodes[0] + (nodes[1] - nodes[0]) * place[..., None])
        self._drawn, self._new = placed, {}

    def _mixed(
        self,
        history: Log | None,
        given: Given,
        sums: Mapping[int, Floats],
        variances: Mapping[int, Floats],
        rule: int,
    ) -> Integral:
        """Integrate over Normal sums of these means and `variances`, and over the cluster."""
        sds = {k: np.sqrt(variance) for k, variance in variances.items()}
        points = list(product(zip(*FRAILTY_RULES[rule], strict=True), repeat=len(sds)))

        def node(effects: Effects, point: tuple[tuple[float, float], ...]) -> Node:
            moves = {k: sds[k] * score for k, (score, _) in zip(sds, point, strict=True)}
            moved = [effects[k] + sums.get(k, 0) + moves.get(k, 0) for k in self._hazards]
            return Node(moved, sum(log_weight for _, log_weight in point))

        def averaged(effects: Effects, given: Given = given) -> Integral:
            return integrate((node(effects, point) for point in points), given)

        def of_history(effects: Effects) -> Array:
            assert history is not None
            return averaged(effects, lambda moved: (history(moved), 0.0)).log_evidence

        return self._clusters(history and of_history, averaged)
