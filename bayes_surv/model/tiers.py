"""The priors of the frailty and of the group effects, which lie in tiers within each other.

    log hazard = ... + loading * log frailty[cluster] + sum over terms of b[group]
    b ~ Normal(0, group_sd)

The data tell only the sum of the tiers. So evidence first passes outwards: a group that tells its
own level with the information J tells that of the group around it with J / (1 + J sd^2). Then the
effects are declared inwards, each standardised by its approximate posterior given the outer ones.
That is centred where events are many, and non-centred where they are few or the SD is near 0.
"""

from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np

from bayes_surv.components.builder import Builder
from bayes_surv.components.parameter import Parameter
from bayes_surv.components.prior import Prior
from bayes_surv.core.arrays import Array, Floats, Ints, Namespace
from bayes_surv.data.resolved import ResolvedModel
from bayes_surv.model.event_counts import EventCounts, Tier
from bayes_surv.model.hierarchical import Exchangeable, Frailties, NormalEffects
from bayes_surv.spec.parameters import powers


class Evidence(NamedTuple):
    """What is known of some groups' log rates y: its `information` J, and the `pull` J y."""

    information: Array
    pull: Array


def declare_tiers(builder: Builder, resolved: ResolvedModel, counts: EventCounts) -> list[Array]:
    """Declare the frailties and group effects, and return the log of each hazard's mean factor."""
    xp, tiers = builder.xp, counts.tiers
    sds = [_declare_sds(builder, resolved, k) for k in range(len(resolved.encodings))]
    frailty = _Frailty(builder, resolved, counts) if "frailty" in resolved.parameters else None
    for name in ("eta", "alpha") if resolved.model.recurrent else ():
        if name in resolved.parameters and resolved.parameters[name].fixed is None:
            builder.independent(resolved.parameters[name], unit=0.25)

    def variance(tier: Tier) -> Array:
        if tier.term is not None:
            return sds[tier.hazard][..., tier.term] ** 2
        assert frailty is not None
        return frailty.variance(tier.hazard)

    from_inside: dict[Tier, Evidence] = {}
    for tier in reversed(tiers):
        if tier.outer is not None:
            evidence = from_inside.get(tier) or Evidence(tier.information, tier.pull)
            passed = 1 / (1 + evidence.information * variance(tier)[..., None])
            sums = (_by_outer(xp, part * passed, tier) for part in evidence)
            from_inside[tier.outer] = Evidence(*sums)

    # What a tier and those around it add to the log hazard, and the log of its mean factor.
    totals: dict[Tier, Array] = {}
    means: dict[Tier | None, Array] = {None: 0.0}

    def around(tier: Tier) -> Array:
        if tier.outer is None:
            return 0.0
        return (totals[tier.outer] - means[tier.outer][..., None])[..., tier.within]

    levels: list[Array] = [np.zeros(()) for _ in resolved.encodings]
    for tier in tiers:
        if tier.term is not None:
            evidence = from_inside.get(tier) or Evidence(tier.information, tier.pull)
            total = _declare_groups(builder, resolved, tier, variance(tier), evidence, around(tier))
        elif frailty is not None:
            if "frailty" not in builder.values:
                frailty.declare([(t, from_inside.get(t), around(t)) for t in counts.clusters])
            total = frailty.effects(tier.hazard)
        totals[tier] = total if tier.outer is None else total + totals[tier.outer][..., tier.within]
        means[tier] = xp.log(xp.exp(totals[tier]) @ tier.shares)
        levels[tier.hazard] = levels[tier.hazard] + means[tier] - means[tier.outer]
    return levels


def _declare_sds(builder: Builder, resolved: ResolvedModel, k: int) -> Array:
    sds = resolved.parameters.get(f"group_sd_{resolved.model.hazards[k].name}")
    return sds and builder.by_term(sds, 0.1, lambda others, _: builder.independent(others, 0.1))


def _declare_groups(
    builder: Builder,
    resolved: ResolvedModel,
    tier: Tier,
    variance: Array,
    evidence: Evidence,
    around: Array,
) -> Array:
    """Declare one term's effects, given what the groups `around` them add."""
    assert tier.term is not None
    information = evidence.information
    pull = evidence.pull - information * around
    precision = information + 1 / variance[..., None]
    # The baseline takes what all groups have in common.
    common = (pull / precision).sum(axis=-1) / (information / precision).sum(axis=-1)
    centre = (pull - information * common[..., None]) / precision
    symbol = resolved.encodings[tier.hazard].groups[tier.term].symbol
    effects = resolved.parameters[f"{symbol}_{resolved.model.hazards[tier.hazard].name}"]
    return builder.hierarchical(effects, Exchangeable(NormalEffects()), variance, centre, precision)


class _Frailty:
    """Declares eta and the frailty's powers at once, and the frailties when their turn comes."""

    def __init__(self, builder: Builder, resolved: ResolvedModel, counts: EventCounts) -> None:
        model = resolved.model
        self._builder, self._resolved = builder, resolved
        self._crude = counts.levels()
        self._eta = builder.independent(resolved.parameters["eta"], unit=0.25)
        self._precision = model.frailty.precision(self._eta, builder.xp)
        alphas = [
            self._declare_alpha(resolved.parameters[power.name], position, counts.clusters)
            for position, power in enumerate(powers(model), 1)
        ]
        self._loadings = dict(zip(model.frail, [np.ones(()), *alphas], strict=True))

    def variance(self, k: int) -> Array:
        """Return about the variance of what the frailty adds to log hazard k."""
        return self._loadings[k] ** 2 / self._precision

    def effects(self, k: int) -> Array:
        """Return what each cluster adds to log hazard k."""
        return self._loadings[k][..., None] * self._builder.xp.log(self._builder.values["frailty"])

    def declare(self, hazards: list[tuple[Tier, Evidence | None, Array]]) -> None:
        """Declare the frailties, from each hazard's evidence from inside and effects around.

        A cluster's crude log rates estimate (w, alpha w). So the frailties follow alpha, also where
        that changes their sign.
        """
        crude, xp = self._crude, self._builder.xp
        loadings, rates = [], []
        for position, (tier, inside, around) in enumerate(hazards):
            kept, rate = 1.0, crude.rates[:, position]
            if inside is not None:
                kept = xp.sqrt(inside.information / tier.information)
                rate = inside.pull / inside.information
            loadings.append(kept * self._loadings[tier.hazard][..., None])
            rates.append(kept * (rate - around))

        def precision(matrix: Floats) -> Array:
            pairs = combinations_with_replacement(enumerate(loadings), 2)
            of_data = sum(a * b * (matrix[:, i, j] * (1 + (i != j))) for (i, a), (j, b) in pairs)
            return self._precision[..., None] + of_data

        pull = sum(
            loading * sum(crude.weight[:, i, j] * rate for j, rate in enumerate(rates))
            for i, loading in enumerate(loadings)
        )
        prior = Frailties(self._resolved.model.frailty)
        inputs = self._eta, pull / precision(crude.weight), precision(crude.information)
        self._builder.hierarchical(self._resolved.parameters["frailty"], prior, *inputs)

    def _declare_alpha(self, alpha: Parameter, position: int, tiers: list[Tier]) -> Array:
        if alpha.fixed is not None:
            return np.asarray(alpha.fixed)
        prior = alpha.prior
        if not (isinstance(prior, Prior) and prior.family == "Normal" and not prior.by_element):
            return self._builder.independent(alpha)
        # The data speak for alpha only as far as the clusters differ, once they are shrunk.
        crude, shares = self._crude, tiers[position].shares
        weights = crude.weight.sum(axis=(1, 2))
        rates = np.vecdot(crude.weight.sum(axis=1), crude.rates) / weights
        typical = weights @ shares
        precision = self._precision + typical
        spread = (rates - rates @ shares) ** 2 @ shares * (typical / precision) ** 2 + 1 / precision
        events = crude.information[:, position, position].sum()
        return self._builder.rescaled(alpha, spread * events)


def _by_outer(xp: Namespace, values: Array, tier: Tier) -> Array:
    """Sum a tier's (..., groups) values in each outer group. Those of like size go together."""
    assert tier.outer is not None
    sizes = np.bincount(tier.within, minlength=len(tier.outer.observed))
    members, firsts = np.argsort(tier.within, kind="stable"), np.cumsum(sizes) - sizes
    likeness = np.log2(sizes + 1) // 2
    sums = []
    for like in np.unique(likeness):
        outer = np.flatnonzero(likeness == like)
        ranks = np.arange(sizes[outer].max(initial=1))
        present = ranks < sizes[outer, None]
        padded: Ints = members[present * (firsts[outer, None] + ranks)]
        sums.append((values[..., padded] * present).sum(axis=-1) + 1e-12)
    return xp.concatenate(sums, axis=-1)[..., np.argsort(np.argsort(likeness, kind="stable"))]
