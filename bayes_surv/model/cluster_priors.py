"""The priors of effects that vary by cluster, declared once for every builder."""

import functools
from itertools import combinations
from typing import NamedTuple

import numpy as np

from bayes_surv.components import defaults
from bayes_surv.components.builder import Builder
from bayes_surv.components.parameter import Parameter
from bayes_surv.components.prior import Prior
from bayes_surv.core.arrays import Array, Floats, Ints
from bayes_surv.core.errors import ModelError
from bayes_surv.data.resolved import ResolvedModel
from bayes_surv.model.event_counts import EventCounts, jointly
from bayes_surv.model.varying_effects import ClusterEffects, correlations, varying_columns
from bayes_surv.spec.parameters import CLUSTER_EFFECT


class Spreads(NamedTuple):
    """Each varying effect's SD between clusters, and each pair's partial correlation."""

    sd: Array
    partial: Array


def declare_spreads(builder: Builder, resolved: ResolvedModel) -> Spreads | None:
    """Declare the SDs and the correlations, if any effect varies."""
    sds = []
    for hazard, encoding in zip(resolved.model.hazards, resolved.encodings, strict=True):
        if encoding.by_cluster:
            scale = defaults.EFFECT_SD / encoding.spread[list(encoding.by_cluster)]
            sd = resolved.parameters[hazard.named("effect_sd")]
            declare = functools.partial(_declare_sds, builder, scale)
            sds.append(builder.by_term(sd, scale / 10, declare))
    if not sds:
        return None
    return Spreads(builder.xp.concatenate(sds, axis=-1), _declare_correlations(builder, resolved))


def _declare_sds(builder: Builder, scale: Floats, sds: Parameter, at: Ints) -> Array:
    default = Prior("HalfNormal", sigma=scale[at])
    return builder.independent(sds.with_default(default), unit=scale[at] / 10)


def pooled_evidence(
    resolved: ResolvedModel, k: int, counts: EventCounts, spreads: Spreads, events: float
) -> tuple[Array, Floats] | None:
    """Return how much the data tell of each coefficient of hazard k, and roughly what.

    A cluster tells a pooled effect with the variance sd^2 + 1 / (its own information).
    """
    encoding = resolved.encodings[k]
    if not encoding.by_cluster:
        return None
    estimates, precisions, _ = counts.effects
    axes = np.eye(len(encoding.terms))
    information: Array = events * encoding.scale**2
    information[list(encoding.by_cluster)] = 0
    estimate = np.zeros(len(axes))
    for effect, (hazard, j) in enumerate(varying_columns(resolved.encodings)):
        if hazard == k:
            precision = precisions[:, effect]
            shrunk = precision / (1 + precision * spreads.sd[..., effect, None] ** 2)
            information = information + shrunk.sum(axis=-1)[..., None] * axes[j]
            estimate[j] = precision @ estimates[:, effect] / (precision.sum() + 1e-12)
    return information, estimate


def declare_cluster_effects(
    builder: Builder, resolved: ResolvedModel, counts: EventCounts, spreads: Spreads
) -> None:
    """Declare each cluster's distances from the pooled effects, which must have been declared."""
    names = [hazard.named("beta") for hazard in resolved.model.hazards]
    pooled = [builder.values[names[k]][..., j] for k, j in varying_columns(resolved.encodings)]
    estimates, precisions, correlation = counts.effects
    builder.hierarchical(
        resolved.parameters[CLUSTER_EFFECT],
        ClusterEffects(estimates, jointly(precisions, correlation)),
        *spreads,
        builder.xp.stack(pooled, axis=-1),
    )


def _declare_correlations(builder: Builder, resolved: ResolvedModel) -> Array:
    """Make all correlation matrices equally likely, as Lewandowski, Kurowicka and Joe do."""
    size = len(resolved.labels["effect"])
    if size == 1:
        return np.zeros(1)
    correlation = resolved.parameters["effect_correlation"]
    if size == 2:
        return builder.independent(correlation.with_default(Prior("Uniform", lower=-1, upper=1)))
    if correlation.prior is not None:
        raise ModelError("effect_correlation takes a prior only where exactly two effects vary.")
    shape = np.array([(size - first) / 2 for first, _ in combinations(range(size), 2)])
    halved = correlation.auxiliary("partial").with_default(Prior("Beta", alpha=shape, beta=shape))
    partial = 2 * builder.independent(halved) - 1
    builder.derived(correlation, correlations(partial, size, builder.xp))
    return partial
