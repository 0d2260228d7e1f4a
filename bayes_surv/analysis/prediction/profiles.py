"""Profiles: rows that stand for nobody in particular, and so may be shown one by one."""

from collections.abc import Mapping
from dataclasses import replace
from hashlib import sha256
from typing import Any

import numpy as np
import pandas as pd

from bayes_surv.analysis.prediction.request import Request
from bayes_surv.core.arrays import Floats
from bayes_surv.core.columns import is_among
from bayes_surv.core.errors import DataError
from bayes_surv.core.labels import label_text
from bayes_surv.core.limits import SMALLEST_GROUP
from bayes_surv.data.blanks import incomplete
from bayes_surv.data.covariates import covariate_columns
from bayes_surv.data.subjects import Covariates

MOST_PROFILES = 30
_MARK = "profiles"
_EXAMPLE = '{"young": {"age": 40}, "old": {"age": 70}}'


def profiles(stated: Mapping[str, Mapping[str, Any]]) -> pd.DataFrame:
    """Return made-up subjects as new rows, whose predictions a report shows one by one.

    A table that is changed afterwards counts as real subjects again.

    Parameters
    ----------
    stated : dict
        From each profile's name to its values by column. A report prints both.

    Examples
    --------
    >>> profiles({"young": {"age": 40}, "old": {"age": 70}})["age"].to_dict()
    {'young': 40, 'old': 70}
    """
    if not isinstance(stated, Mapping) or not all(isinstance(v, Mapping) for v in stated.values()):
        raise DataError(f"Profiles are a dict from names to values by column, as in {_EXAMPLE}.")
    if not 0 < len(stated) <= MOST_PROFILES:
        raise DataError(f"Give 1 to {MOST_PROFILES} profiles, not {len(stated):,}.")
    for name, profile in stated.items():
        for key, value in profile.items():
            if not pd.api.types.is_scalar(value):
                raise DataError(f"The profile {name!r} needs one value of {key}, not {value!r}.")
    table = pd.DataFrame(
        [dict(profile) for profile in stated.values()], index=list(map(str, stated))
    )
    table.attrs[_MARK] = _digest(table)
    return table


def are_stated(table: Any) -> bool:
    """Tell whether `profiles` made this very table. pandas hands its mark on to changed ones."""
    marked = isinstance(table, pd.DataFrame) and _MARK in table.attrs
    return marked and len(table) <= MOST_PROFILES and table.attrs[_MARK] == _digest(table)


def profiles_of(request: Request, known: Mapping[str, Floats]) -> pd.DataFrame | None:
    """Return the rows under names that may be printed, or None if they could be real subjects.

    Rows that were not stated as profiles pass only if they tell of nobody: they hold nothing but
    the model's covariates, and each is the same as at least 5 fitted subjects.
    """
    given = request.given
    if are_stated(given):
        return given
    fitted = request.fitted
    if given.columns.empty and len(given) == 1:
        return given.set_axis(["Everyone"])
    covariates = covariate_columns(fitted.model)
    if len(given) > MOST_PROFILES or not all(is_among(name, covariates) for name in given):
        return None
    if fitted.rows is None or not request.valid.all() or given.duplicated().any():
        return None
    # A value may differ between the rows, such as each customer's own price.
    if any(np.ptp(values, axis=0).any() for values in known.values()):
        return None
    subjects = _numbers(fitted.rows.subjects.covariates)
    if imputing := request.resolved.covariate_model:  # A blank makes nobody the same as a row.
        subjects = subjects[~incomplete(imputing, fitted.rows.table)]
    for row in _numbers(request.x):
        if np.isclose(subjects, row, rtol=1e-9, atol=1e-12).all(axis=1).sum() < SMALLEST_GROUP:
            return None
    return given.set_axis([in_words(row) for row in given.to_dict("records")])


def in_words(profile: Mapping[Any, Any]) -> str:
    """Return "age = 40, arm = B"."""
    return ", ".join(
        f"{key} = {label_text(value)}" for key, value in profile.items() if pd.notna(value)
    )


def _numbers(x: Covariates) -> Floats:
    """Return what the model reads of each row at the start, but for its cluster and groups."""
    first = x.at_the_start()
    return replace(first, cluster=0 * x.cluster, groups={}, blanks=None, waning=None).keys()


def _digest(table: pd.DataFrame) -> str:
    return sha256(repr(table.to_dict("split")).encode()).hexdigest()
