"""Averaging a prediction over what a row's blanks could be.

Each candidate counts by its probability given the row's other values, times the likelihood of the
row's history. So a subject who has lasted long is taken to have had the milder values.
"""

import numpy as np

from bayes_surv.analysis.prediction.rows import Rows
from bayes_surv.core.arrays import Ints
from bayes_surv.data.subjects import Covariates
from bayes_surv.model.group_effects import Given, Integral, over_runs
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

    def mixed(history: Log | None, given: Given) -> Integral:
        by_row = over_runs(*mixing(history, given), log_weight, size)
        return Integral(*(part.repeat(size, axis=1) for part in by_row))

    return mixed
