"""A row's cluster: a fitted one, the population's mixture of all, or a new one.

A new cluster gets one draw of its effects for each posterior draw. The random numbers are a
function of the fit's seed, the cluster's label and the draw's position. So rows of one cluster
share them, in every prediction, and no row depends on the others.
"""

from dataclasses import replace

import numpy as np
import pandas as pd
import scipy

from bayes_surv.core.arrays import Array, Floats, Ints
from bayes_surv.core.columns import column, find_columns, fold
from bayes_surv.core.labels import read_labels
from bayes_surv.core.problems import Problems
from bayes_surv.data.groups import new_codes
from bayes_surv.data.subjects import Covariates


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


def normal_scores(codes: Ints, positions: Ints, count: int) -> Floats:
    """Return (draws, ..., count) independent standard Normals, for codes of any shape."""
    keys = _mixed(np.add.outer(positions.astype(np.uint64), _mixed(abs(codes).astype(np.uint64))))
    bits = _mixed(keys[..., None] + np.arange(count, dtype=np.uint64)) >> np.uint64(12)
    return scipy.special.ndtri((bits + 0.5) / 2**52)


def _mixed(keys: Array) -> Array:
    """Return 64-bit keys hashed element by element, so that neighbours are unrelated."""
    return pd.util.hash_array((keys + np.uint64(1)).ravel()).reshape(keys.shape)
