"""Rows that each stand for several identical subjects."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from bayes_surv.core.arrays import Floats, Ints
from bayes_surv.core.columns import optional_column
from bayes_surv.core.limits import MAX_COUNT
from bayes_surv.core.numbers import read_numbers
from bayes_surv.core.problems import Problems
from bayes_surv.data.subjects import Subjects
from bayes_surv.spec.model import Model

# Cut points, knots and centres are learned from up to this many subjects of a table of counts, or
# from so many for each of its rows if that is more.
_STAND_INS = 10_000
_STAND_INS_A_ROW = 4
# Merging copies the subjects, which pays only if it saves more than a tenth of them.
_WORTHWHILE = 0.9


def read_counts(model: Model, frame: pd.DataFrame, problems: Problems) -> Floats | None:
    """Return how many identical subjects each row stands for, if the table says."""
    series = optional_column(frame, model.weights)
    if series is None:
        return None
    counts = read_numbers(series, problems)
    whole = np.round(counts)
    problems.add(
        series.name,
        abs(counts - whole) > 1e-6,
        "a weight that is no whole number",
        "`weights` are counts of identical subjects. Survey or inverse-probability weights would "
        "be taken for more subjects than were seen, and so understate the uncertainty. Adjust for "
        "their variables in the formula, and standardise with fit.contrast. For shares of a "
        "cohort, multiply by its size, as bs.from_retention does.",
        droppable=False,
        values=series,
        options=["weights"],
    )
    outside = (counts < 0) | (counts > MAX_COUNT)
    problems.add(series.name, outside, f"a count outside 0 to {MAX_COUNT:,}", "Correct it.")
    return np.where(outside, np.nan, whole)


def stand_ins(counts: Floats | None, size: int) -> Ints:
    """Return each of `size` positions as often as its count, or in proportion if those are many."""
    if counts is None:
        return np.arange(size)
    counts = np.nan_to_num(counts, nan=1.0)
    share = min(1.0, max(_STAND_INS, _STAND_INS_A_ROW * size) / max(counts.sum(), 1))
    return np.repeat(np.arange(size), np.ceil(counts * share).astype(np.intp))


def merged(subjects: Subjects) -> Subjects:
    """Merge identical subjects into counts, which on a billing grid removes most of them."""
    kind = np.zeros(len(subjects), np.intp)
    for values in _columns(subjects):
        codes, distinct = pd.factorize(values)
        kind, seen = pd.factorize(kind * len(distinct) + codes)
        if len(seen) > _WORTHWHILE * len(subjects):
            return subjects
    kept = subjects.take(np.unique(kind, return_index=True)[1])
    count = np.bincount(kind, subjects.count)
    return replace(kept, covariates=replace(kept.covariates, count=count))


def _columns(subjects: Subjects) -> Iterator[np.ndarray]:
    # Exact times tell most subjects apart at once, so the times come first.
    for times in vars(subjects.intervals).values():
        yield from np.atleast_2d(times)
    yield from subjects.covariates.keys().T
