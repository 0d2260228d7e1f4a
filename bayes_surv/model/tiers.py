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
from bayes_surv.model.group_effects import loadings
from bayes_surv.model.hierarchical import Exchangeable, Frailties, NormalEffects
from bayes_surv.spec.parameters import powers


class Evidence(NamedTuple):
    """What is known of some groups' log rates y: its `information` J, and the `pull` J y."""

    information: Array
    pull: Array


def declare_tiers(builder: Builder, resolved: ResolvedModel, counts: EventCounts) -> list[Array]:
    """Declare the frailties and group effects, and return the log of each hazard's mean factor."""
    tiers = _Tiers(builder, resolved, counts)
    for record in resolved.parameters.values() if resolved.model.recurrent else ():
        if record.role == "shared" and record.fixed is None:  # eta and alpha, of the subjects
            builder.independent(record, unit=0.25)
    levels: list[Array] = [np.zeros(()) for _ in resolved.encodings]
    for tier in counts.tiers:
        levels[tier.hazard] = levels[tier.hazard] + tiers.declare(tier)
    return levels


class _Tiers:
    """Declares all the spreads at once, and then each tier in turn, from the outermost inwards."""

    def __init__(self, builder: Builder, resolved: ResolvedModel, counts: EventCounts) -> None:
        self._builder, self._resolved, self._counts = builder, resolved, counts
        # What a tier and those around it add, and the log of the mean factor that this makes.
        self._totals: dict[Tier, Array] = {}
        self._means: dict[Tier | None, Array] = {None: 0.0}
        model, records = resolved.model, resolved.parameters
        self._sds = [_declare_sds(builder, records.get(h.named("group_sd"))) for h in model.hazards]
        if not counts.clusters:
            return
        self._crude = counts.levels()
        self._eta = builder.independent(records["eta"], unit=0.25)
        # The prior precision of a log frailty, and its factor in each hazard.
        self._precision = model.frailty.precision(self._eta, builder.xp)
        for position, alpha in enumerate(powers(model), 1):
            if alpha.fixed is None:
                self._declare_alpha(records[alpha.name], position)
        self._loadings = loadings(model, builder.values | model.fixed_values)

    def declare(self, tier: Tier) -> Array:
        """Declare a tier's effects, and return how far they move its hazard's log mean factor."""
        xp, values = self._builder.xp, self._builder.values
        if tier.term is not None:
            total = self._declare_groups(tier, tier.term)
        else:
            frailty = values["frailty"] if "frailty" in values else self._declare_frailties()
            total = self._loadings[tier.hazard] * xp.log(frailty)
        if tier.outer is not None:
            total = total + self._totals[tier.outer][..., tier.within]
        self._totals[tier] = total
        self._means[tier] = mean = xp.log(xp.exp(total) @ tier.shares)
        return mean - self._means[tier.outer]

    def _declare_groups(self, tier: Tier, term: int) -> Array:
        k = tier.hazard
        variance = self._sds[k][..., term] ** 2
        information, pull = self._evidence(tier, self._around(tier))
        precision = information + 1 / variance[..., None]
        # The baseline takes what all groups have in common.
        common = (pull / precision).sum(axis=-1) / (information / precision).sum(axis=-1)
        centre = (pull - information * common[..., None]) / precision
        effects = [effects for hazard, _, effects in self._resolved.group_terms if hazard == k]
        prior = Exchangeable(NormalEffects())
        return self._builder.hierarchical(effects[term], prior, variance, centre, precision)

    def _declare_frailties(self) -> Array:
        """Declare the frailties, from each hazard's evidence from inside and effects around.

        A cluster's crude log rates estimate (w, alpha w). So the frailties follow alpha, also where
        that changes their sign.
        """
        weight, crude_rates, information = self._crude
        factors, rates = [], []
        for tier, rate in zip(self._counts.clusters, crude_rates.T, strict=True):
            kept = 1.0
            if inside := self._from_inside(tier):
                kept = self._builder.xp.sqrt(inside.information / tier.information)
                rate = inside.pull / inside.information
            factors.append(kept * self._loadings[tier.hazard])
            rates.append(kept * (rate - self._around(tier)))

        def precision(matrix: Floats) -> Array:
            pairs = combinations_with_replacement(enumerate(factors), 2)
            of_data = sum(a * b * (matrix[:, i, j] * (1 + (i != j))) for (i, a), (j, b) in pairs)
            return self._precision[..., None] + of_data

        pull = sum(
            factor * sum(weight[:, i, j] * rate for j, rate in enumerate(rates))
            for i, factor in enumerate(factors)
        )
        return self._builder.hierarchical(
            self._resolved.parameters["frailty"],
            Frailties(self._resolved.model.frailty),
            self._eta,
            pull / precision(weight),
            precision(information),
        )

    def _declare_alpha(self, alpha: Parameter, position: int) -> Array:
        prior = alpha.prior
        if not (isinstance(prior, Prior) and prior.family == "Normal" and not prior.by_element):
            return self._builder.independent(alpha)
        # The data speak for alpha only as far as the clusters differ, once they are shrunk.
        weight, crude_rates, information = self._crude
        shares = self._counts.clusters[position].shares
        weights = weight.sum(axis=(1, 2))
        rates = np.vecdot(weight.sum(axis=1), crude_rates) / weights
        typical = weights @ shares
        precision = self._precision + typical
        spread = (rates - rates @ shares) ** 2 @ shares * (typical / precision) ** 2 + 1 / precision
        return self._builder.rescaled(alpha, spread * information[:, position, position].sum())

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
            mean, variance = 0.0, self._sds[inner.hazard][..., inner.term, None] ** 2
        evidence = self._evidence(inner, mean)
        passed = 1 / (1 + evidence.information * variance)
        return Evidence(*(_by_outer(self._builder.xp, part * passed, inner) for part in evidence))

    def _frailty_so_far(self, k: int) -> tuple[Array, Array]:
        """Return the mean and variance of what the frailties add to log hazard k.

        They are given the other hazards whose outer groups are declared, as those tell them too.
        """
        precision, pull = self._precision[..., None], 0.0
        for tier in self._counts.clusters:
            if tier.hazard != k and tier.outer in self._means:
                evidence = self._evidence(tier, self._around(tier))
                loading = self._loadings[tier.hazard]
                precision = precision + loading**2 * evidence.information
                pull = pull + loading * evidence.pull
        loading = self._loadings[k]
        return loading * pull / precision, loading**2 / precision


def _declare_sds(builder: Builder, sds: Parameter | None) -> Array:
    return sds and builder.by_term(sds, 0.1, lambda others, _: builder.independent(others, 0.1))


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
