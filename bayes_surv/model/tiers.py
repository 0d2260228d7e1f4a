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
from bayes_surv.spec.parameters import group_effects, powers


class Evidence(NamedTuple):
    """What is known of some groups' log rates y: its `information` J, and the `pull` J y."""

    information: Array
    pull: Array


def declare_tiers(builder: Builder, resolved: ResolvedModel, counts: EventCounts) -> list[Array]:
    """Declare the frailties and group effects, and return the log of each hazard's mean factor."""
    tiers = _Tiers(builder, resolved, counts)
    for name in ("eta", "alpha") if resolved.model.recurrent else ():
        if name in resolved.parameters and resolved.parameters[name].fixed is None:
            builder.independent(resolved.parameters[name], unit=0.25)
    levels: list[Array] = [np.zeros(()) for _ in resolved.encodings]
    for tier in counts.tiers:
        levels[tier.hazard] = levels[tier.hazard] + tiers.declare(tier)
    return levels


class _Tiers:
    """Declares the tiers from the outermost inwards, and keeps what each adds to its log hazard."""

    def __init__(self, builder: Builder, resolved: ResolvedModel, counts: EventCounts) -> None:
        self._builder, self._resolved, self._counts = builder, resolved, counts
        self._sds = [_declare_sds(builder, resolved, k) for k in range(len(resolved.encodings))]
        if counts.clusters:
            self._frailty = _Frailty(builder, resolved, counts)
        # What a tier and those around it add, and the log of the mean factor that this makes.
        self._totals: dict[Tier, Array] = {}
        self._means: dict[Tier | None, Array] = {None: 0.0}

    def declare(self, tier: Tier) -> Array:
        """Declare a tier's effects, and return how far they move its hazard's log mean factor."""
        xp = self._builder.xp
        total = self._declare_clusters(tier) if tier.term is None else self._declare_groups(tier)
        if tier.outer is not None:
            total = total + self._totals[tier.outer][..., tier.within]
        self._totals[tier], self._means[tier] = total, xp.log(xp.exp(total) @ tier.shares)
        return self._means[tier] - self._means[tier.outer]

    def _declare_clusters(self, tier: Tier) -> Array:
        if "frailty" not in self._builder.values:
            clusters = self._counts.clusters
            self._frailty.declare([(t, self._from_inside(t), self._around(t)) for t in clusters])
        log_frailty = self._builder.xp.log(self._builder.values["frailty"])
        return self._frailty.loadings[tier.hazard][..., None] * log_frailty

    def _declare_groups(self, tier: Tier) -> Array:
        assert tier.term is not None
        variance = self._sds[tier.hazard][..., tier.term] ** 2
        information, pull = self._evidence(tier, self._around(tier))
        precision = information + 1 / variance[..., None]
        # The baseline takes what all groups have in common.
        common = (pull / precision).sum(axis=-1) / (information / precision).sum(axis=-1)
        centre = (pull - information * common[..., None]) / precision
        term = self._resolved.encodings[tier.hazard].groups[tier.term]
        effects = group_effects(term.symbol, self._resolved.model.hazards[tier.hazard].name)
        prior = Exchangeable(NormalEffects())
        return self._builder.hierarchical(effects, prior, variance, centre, precision)

    def _around(self, tier: Tier) -> Array:
        """Return what the outer groups add to each of a tier's, less its mean."""
        if tier.outer is None:
            return 0.0
        return (self._totals[tier.outer] - self._means[tier.outer][..., None])[..., tier.within]

    def _evidence(self, tier: Tier, known: Array) -> Evidence:
        """Return what is known of a tier's log rates, beyond a `known` part."""
        information, pull = self._from_inside(tier) or (tier.information, tier.pull)
        return Evidence(information, pull - information * known)

    def _from_inside(self, tier: Tier) -> Evidence | None:
        """Return what the groups within a tier's tell of those, or None if it is the innermost."""
        inner = next((each for each in self._counts.tiers if each.outer is tier), None)
        if inner is None:
            return None
        if inner.term is None:
            mean, variance = self._frailty_so_far(inner.hazard)
        else:
            mean, variance = 0.0, self._sds[inner.hazard][..., inner.term][..., None] ** 2
        evidence = self._evidence(inner, mean)
        passed = 1 / (1 + evidence.information * variance)
        return Evidence(*(_by_outer(self._builder.xp, part * passed, inner) for part in evidence))

    def _frailty_so_far(self, k: int) -> tuple[Array, Array]:
        """Return the mean and variance of what the frailties add to log hazard k.

        They are given the other hazards whose outer groups are declared, as those tell them too.
        """
        loadings = {j: loading[..., None] for j, loading in self._frailty.loadings.items()}
        precision, pull = self._frailty.precision[..., None], 0.0
        for tier in self._counts.clusters:
            if tier.hazard != k and tier.outer in self._means:
                evidence = self._evidence(tier, self._around(tier))
                precision = precision + loadings[tier.hazard] ** 2 * evidence.information
                pull = pull + loadings[tier.hazard] * evidence.pull
        return loadings[k] * pull / precision, loadings[k] ** 2 / precision


def _declare_sds(builder: Builder, resolved: ResolvedModel, k: int) -> Array:
    sds = resolved.parameters.get(f"group_sd_{resolved.model.hazards[k].name}")
    return sds and builder.by_term(sds, 0.1, lambda others, _: builder.independent(others, 0.1))


class _Frailty:
    """Declares eta and the frailty's powers at once, and the frailties when their turn comes.

    `precision` is the prior one of a log frailty, and `loadings` has its factor in each hazard.
    """

    def __init__(self, builder: Builder, resolved: ResolvedModel, counts: EventCounts) -> None:
        model = resolved.model
        self._builder, self._resolved = builder, resolved
        self._crude = counts.levels()
        self._eta = builder.independent(resolved.parameters["eta"], unit=0.25)
        self.precision = model.frailty.precision(self._eta, builder.xp)
        alphas = [
            self._declare_alpha(resolved.parameters[power.name], position, counts.clusters)
            for position, power in enumerate(powers(model), 1)
        ]
        self.loadings = dict(zip(model.frail, [np.ones(()), *alphas], strict=True))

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
            loadings.append(kept * self.loadings[tier.hazard][..., None])
            rates.append(kept * (rate - around))

        def precision(matrix: Floats) -> Array:
            pairs = combinations_with_replacement(enumerate(loadings), 2)
            of_data = sum(a * b * (matrix[:, i, j] * (1 + (i != j))) for (i, a), (j, b) in pairs)
            return self.precision[..., None] + of_data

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
        precision = self.precision + typical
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
