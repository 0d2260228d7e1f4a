"""From a model and a table to a resolved model and checked arrays."""

import math
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from bayes_surv.core.columns import as_frame, column, require_columns
from bayes_surv.core.histories import Histories, read_subjects
from bayes_surv.core.problems import Problems
from bayes_surv.data.audit import Audit
from bayes_surv.data.changing import constant_dependence
from bayes_surv.data.covariates import covariate_columns, learn_covariates
from bayes_surv.data.detection import stated_recording
from bayes_surv.data.inspection import inspect_table, used_columns
from bayes_surv.data.planned import with_recurrence_columns
from bayes_surv.data.resolved import ResolvedModel
from bayes_surv.data.resolving import as_spelt, read_inspected
from bayes_surv.data.subjects import Subjects
from bayes_surv.data.typical_times import (
    with_starts,
)
from bayes_surv.spec.model import Model

_DROP = 'To leave out every invalid row, and have them counted, pass `invalid="drop"` to the model.'
_SOME_EVENTS = 10


@dataclass(frozen=True, eq=False)
class Prepared:
    """A table made ready for a model.

    Attributes
    ----------
    resolved : ResolvedModel
    subjects : Subjects
    table : pandas.DataFrame
        The rows that were kept, with all their columns.
    audit : Audit
    """

    resolved: ResolvedModel
    subjects: Subjects
    table: pd.DataFrame
    audit: Audit


def prepare(
    model: Model, table: Any, resolved: ResolvedModel | None = None, *, new_clusters: bool = False
) -> Prepared:
    """Check a table against a model, and turn it into arrays.

    Parameters
    ----------
    model : Model
    table : DataFrame
    resolved : ResolvedModel, optional
        If given, it takes the place of `model`: nothing is derived from the table, and the rules
        that only concern learning, such as the need for events, are skipped.
    new_clusters : bool
        With `resolved`, read an unseen, missing or absent cluster as -1 instead of refusing it.

    Raises
    ------
    DataError
        Naming every problem of the table.
    """
    model = resolved.model if resolved else model
    found = inspect_table(model, table, resolved, new_clusters and resolved is not None)
    mendable = model.invalid == "refuse" and found.problems.dropping_helps
    found.problems.refuse(_DROP if mendable else "", options=["invalid"])
    resolved, subjects = read_inspected(found, resolved)
    return Prepared(resolved, subjects, found.frame.copy(deep=False), Audit.of(found))


def resolve_on_covariates(
    model: Model, covariates: Any, parameters: Collection[str] = ()
) -> ResolvedModel:
    """Resolve a model on a table without outcomes, in order to simulate them.

    The baselines stay as they are, and the crude rates are 1. The names of the simulation's
    `parameters` tell whether events can come at time 0.
    """
    frame = as_frame(covariates)
    if model.recurrent:  # A formula can learn nothing from a count that is always 0.
        counts = range(_SOME_EVENTS if model.earlier_events else 1)
        frame = pd.concat([with_recurrence_columns(model, frame, count) for count in counts])
    require_columns(frame, [*covariate_columns(model), *model.group_columns])
    problems = Problems(frame.index)
    coding, x = learn_covariates(model, frame, problems, model.time_unit)
    problems.refuse()
    if model.subject is not None:
        require_columns(frame, [model.subject])
        subject = read_subjects(column(frame, model.subject), problems)
        # Which rows a subject has is all that matters here, and not their times.
        rows = Histories(subject, np.zeros(len(x)))
        coding = replace(coding, dependence=constant_dependence(coding.dependence, x, rows))
    recording = stated_recording(model, x, parameters)
    started = model.with_hazards(with_starts(model.hazards, recording.common.grids))
    return ResolvedModel(
        **vars(replace(coding, model=started)),
        crude_rates=(1.0,) * len(model.hazards),
        recording=recording,
        follow_up=math.nan,
        columns=as_spelt(frame, used_columns(model)),
    )
