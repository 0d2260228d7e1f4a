"""Each cluster's effects by a rough Cox model. They steer the sampler, and never the posterior."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from bayes_surv.core.arrays import Bools, Floats
from bayes_surv.data.subjects import Covariates
from bayes_surv.model.varying_effects import varying_columns


class CrudeEffects(NamedTuple):
    """The (clusters, effects) estimates and precisions, and the correlation of their errors."""

    estimates: Floats
    precisions: Floats
    correlation: Floats


def crude_effects(
    x: Covariates, events: Bools, expected: Floats, pooled: Mapping[int, Floats], clusters: int
) -> CrudeEffects:
    """Return the effects that vary, by one Newton step in each cluster from the `pooled` ones.

    `events` and `expected` are (hazards, subjects), the latter at the level of each one's cluster.
    The errors are correlated as the subjects' scores are.
    """
    columns = varying_columns(x.encodings)
    estimates, information = np.zeros((2, clusters, len(columns)))
    scores = np.zeros((len(x), len(columns)))

    def by_cluster(values: Floats) -> Floats:
        return np.bincount(x.cluster, x.counts * values, clusters)

    for effect, (k, j) in enumerate(columns):
        column = x.design[k][:, j]
        mean = by_cluster(expected[k] * column) / (by_cluster(expected[k]) + 1e-300)
        centred = column - mean[x.cluster]
        scores[:, effect] = centred * (events[k] - expected[k])
        information[:, effect] = by_cluster(expected[k] * centred**2)
        slight = 0.1 * x.encodings[k].scale[j] ** 2  # for a cluster that tells nothing
        step = by_cluster(scores[:, effect]) / (information[:, effect] + slight)
        estimates[:, effect] = pooled[k][j] + step
    return CrudeEffects(estimates, information, error_correlation(scores, x.counts))


def jointly(information: Floats, correlation: Floats) -> Floats:
    """Return the information matrices of (clusters, estimates) whose errors have a correlation."""
    root = np.sqrt(information)
    return root[..., None] * np.linalg.inv(correlation) * root[:, None]


def error_correlation(scores: Floats, count: Floats) -> Floats:
    """Return the correlation of estimates with these (subjects, estimates) scores, kept from 1."""
    unit = scores / np.sqrt(count @ scores**2 + 1e-300)
    correlation = 0.98 * (unit.T * count) @ unit
    np.fill_diagonal(correlation, 1.0)
    return correlation
