"""Keeping the scored subjects apart from the fitted ones: folds, and a test for overlap."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from bayes_surv.core.arrays import Floats
from bayes_surv.core.errors import ModelError
from bayes_surv.core.progress import tracked
from bayes_surv.data.subjects import Subjects
from bayes_surv.inference.fitted import FittedModel, as_tree
from bayes_surv.inference.refits import refit_without

_FEW_ROWS = 5


class Fold(NamedTuple):
    """A fit, how many of each row's subjects it is to predict, and why it did not converge."""

    fitted: FittedModel
    held_out: Floats
    failure: str = ""


def dealt(subjects: Subjects, folds: int) -> Floats:
    """Return the (folds, rows) counts of subjects who are dealt out in the order of their outcomes.

    So the folds are alike in their events and times, and depend on no seed and no order of rows.
    """
    keys = subjects.covariates.keys()
    order = np.lexsort([*keys.T, subjects.entry, *subjects.time, *subjects.event])
    passed = np.append(0, np.cumsum(subjects.count[order]))
    counts = np.empty((folds, len(order)))
    counts[:, order] = np.diff((passed + np.arange(folds)[:, None]) // folds)
    return counts


def cross_validated(
    fitted: FittedModel, folds: int, executor: Any, folder: str | Path | None, progress: bool
) -> Iterator[Fold]:
    """Yield the fit without each fold. It keeps the whole fit's cut points, knots and priors."""
    held_out = dealt(fitted.data.fitted, folds)
    refits = refit_without(fitted, enumerate(held_out), executor, folder)
    for counts, refit in zip(held_out, tracked(refits, "Folds", folds, progress), strict=True):
        if not refit.posterior:
            raise ModelError(f"The refit without one fold failed: {refit.failure}.")
        idata = as_tree(fitted.model, refit.posterior, xr.Dataset(), None)
        yield Fold(replace(fitted, idata=idata, alone={}), counts, refit.failure)


def were_fitted(scored: Subjects, fitted: Subjects) -> bool:
    """Tell whether most of the `scored` subjects are among the `fitted` ones, by their values.

    Other subjects can match by chance. Their chance of matching none is about the share of the
    fitted who are alone in their values (Good and Turing), so far fewer novel ones mean overlap.
    """
    new, old = (pd.Series(each.count).groupby(_digests(each)).sum() for each in (scored, fitted))
    expected = new.sum() * (old == 1).sum() / old.sum()
    novel = new.drop(old.index, errors="ignore").sum()
    return new.equals(old) or bool(novel + _FEW_ROWS < expected / 2)


def _digests(subjects: Subjects) -> np.ndarray:
    """Return a number for each subject's values, which rounding error in a file does not change."""
    values = np.column_stack([subjects.covariates.keys(), *subjects.recorded, *subjects.event])
    return pd.util.hash_pandas_object(pd.DataFrame(values.astype("f4")), index=False).to_numpy()
