"""Averaging a prediction over what a row's blanks could be.

Each candidate counts by its probability given the row's other values, times the likelihood of the
row's history. So a subject who has lasted long is taken to have had the milder values.
"""

from collections.abc import Callable

import numpy as np

from bayes_surv.analysis.prediction.rows import Rows
from bayes_surv.core.arrays import Array, Ints
from bayes_surv.data.subjects import Covariates
from bayes_surv.model.group_effects import Integral
from bayes_surv.model.margins import Effects
from bayes_surv.model.states import Log, Mixing


def candidates_of(x: Covariates) -> Ints:
    """Return each row's number of candidates."""
    return x.blanks.size if x.blanks else np.ones(len(x), int)


def spread(rows: Rows) -> Rows:
    """Return a complete row for each candidate."""
    if (blanks := rows.x.blanks) is None:
        return rows
    copies = rows.take(blanks.subject)
    return Rows(copies.x.completed(blanks.every), copies.known)


def over_blanks(mixing: Mixing, x: Covariates) -> Mixing:
    """Return the mixing for the `spread` of rows that all have the same number of candidates.

    It gives each candidate the average over all those of its row.
    """
    if x.blanks is None or (size := x.blanks.size[0]) == 1:
        return mixing
    log_weight = x.blanks.log_weight[x.blanks.every]

    def mixed(history: Log | None, given: Callable[[Effects], tuple[Array, Array]]) -> Integral:
        log_evidence, mean = mixing(history, given)
        axes = max(np.ndim(log_evidence), np.ndim(mean), 3)
        logs = np.fmax(log_evidence + log_weight.reshape(1, -1, *[1] * (axes - 2)), -1e300)
        by_row = logs.reshape(len(logs), -1, size, *logs.shape[2:])
        top = by_row.max(axis=2, keepdims=True)
        odds = np.exp(by_row - top)
        total = odds.sum(axis=2, keepdims=True)
        shares = (odds / total).reshape(logs.shape)
        parts = shares * mean if shares.min() > 0 else np.where(shares > 0, shares * mean, 0)
        means = parts.reshape(len(parts), -1, size, *parts.shape[2:]).sum(axis=2)
        log_total = (top + np.log(total))[:, :, 0]
        return Integral(log_total.repeat(size, axis=1), means.repeat(size, axis=1))

    return mixed
