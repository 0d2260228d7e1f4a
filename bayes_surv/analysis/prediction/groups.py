"""The cluster and the groups in which a row is."""

from dataclasses import replace

import numpy as np

from bayes_surv.core.arrays import Ints
from bayes_surv.data.groups import POPULATION
from bayes_surv.data.subjects import Covariates
from bayes_surv.spec.model import Model


def memberships(model: Model, x: Covariates) -> Ints:
    """Return the (rows, any) codes of the rows' cluster and groups, of those that the model has."""
    clusters = x.cluster[:, None] if model.cluster else np.empty((len(x), 0), np.intp)
    return np.column_stack([clusters, *(term.codes for term in x.memberships())])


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
