"""Rows that were not fitted, read as a resolved model read those that were."""

from typing import Any

import numpy as np
import pandas as pd

from bayes_surv.core.arrays import Bools, Floats, Ints
from bayes_surv.core.columns import as_frame, column, find_columns, optional_column, require_columns
from bayes_surv.core.histories import Histories, read_subjects
from bayes_surv.core.problems import Problems, strictly
from bayes_surv.core.times import read_times
from bayes_surv.data.candidates import with_candidates
from bayes_surv.data.covariates import apply_covariates, covariate_columns
from bayes_surv.data.outcomes import codes_of_events, read_endpoint, read_lower, read_rows
from bayes_surv.data.resolved import ResolvedModel
from bayes_surv.data.subjects import Covariates
from bayes_surv.spec.model import Model
from bayes_surv.tables.units import settle_unit


def read_covariates(resolved: ResolvedModel, new: Any) -> Covariates:
    """Encode new rows for prediction. No row is ever dropped, and an unknown cluster is -1."""
    frame = as_frame(new)
    require_columns(frame, covariate_columns(resolved.model))
    problems = Problems(frame.index)
    covariates = apply_covariates(resolved, frame, problems, new_clusters=True)
    problems.refuse()
    return with_candidates(resolved, covariates, frame)


def has_histories(model: Model, frame: pd.DataFrame) -> bool:
    """Tell whether new rows have the model's columns for several rows a subject."""
    return all(name and find_columns(frame, name) for name in (model.subject, model.start))


def read_members(resolved: ResolvedModel, frame: pd.DataFrame) -> Histories:
    """Return the subjects of new rows. Only their starts and stops are needed, and no event."""
    model = resolved.model
    problems = Problems(frame.index)
    stop = model.last.time
    require_columns(frame, [stop])
    unit = settle_unit(frame, [stop, model.start or stop], resolved.time_unit, fitted=True)
    time = np.tile(read_times(column(frame, stop), problems, unit), (len(model.endpoints), 1))
    event = np.zeros(time.shape, bool)
    for k, endpoint in enumerate(model.endpoints):
        if all(find_columns(frame, name) for name in (endpoint.time, endpoint.event)):
            # Whoever needs these reads them again, and then reports their faults.
            time[k], event[k] = _read_endpoint(resolved, k, frame, Problems(frame.index))
    histories = read_rows(model, frame, time, event, problems, unit)
    problems.refuse()
    return histories


def owners(resolved: ResolvedModel, frame: pd.DataFrame) -> Ints:
    """Return each fitted row's subject, by position. Unless it has several, that is the row's."""
    if (names := optional_column(frame, resolved.model.subject)) is None:
        return np.arange(len(frame))
    return strictly(read_subjects, names).codes.astype(np.intp)


def read_history(resolved: ResolvedModel, new: Any) -> tuple[Floats, Floats, Bools]:
    """Return the first endpoint's `time`, `time_lower` and events in new rows."""
    frame = as_frame(new)
    endpoint = resolved.model.first
    require_columns(
        frame, [name for name in endpoint.outcome_columns if name != endpoint.time_lower]
    )
    problems = Problems(frame.index)
    time, event = _read_endpoint(resolved, 0, frame, problems)
    blank_is_exact = resolved.recording.blank_is_exact
    lower = read_lower(
        endpoint, time, event.astype(float), frame, problems, resolved.time_unit, blank_is_exact
    )
    problems.refuse()
    return time, lower, event


def read_ends(resolved: ResolvedModel, frame: pd.DataFrame) -> Floats:
    """Return when each new row had an event that ends follow-up; infinite if it shows none.

    A prediction does not need these columns, so they may be absent or blank, but not miscoded.
    """
    model = resolved.model
    ends = np.full(len(frame), np.inf)
    for k, endpoint in enumerate(model.endpoints):
        ending = model.competing or endpoint is model.last
        if ending and not endpoint.recurrent and find_columns(frame, endpoint.event):
            absent = {} if find_columns(frame, endpoint.time) else {endpoint.time: np.nan}
            problems = Problems(frame.index)
            # Only the times of events matter here.
            rows = frame.assign(**absent)
            time, event = _read_endpoint(resolved, k, rows, problems, events_only=True)
            if all(problem.droppable or problem.biasing for problem in problems):
                problems = Problems(frame.index)
                what = f"no valid time for the event in {endpoint.event!r}"
                problems.add(endpoint.time, event & np.isnan(time), what, "Fill it in.")
            problems.refuse("A prediction can also do without these columns.")
            ends = np.fmin(ends, np.where(event, time, np.inf))
    return ends


def _read_endpoint(
    resolved: ResolvedModel,
    k: int,
    frame: pd.DataFrame,
    problems: Problems,
    events_only: bool = False,
) -> tuple[Floats, Bools]:
    model = resolved.model
    if events_only:
        plain = [e.replace(censored_time=None) for e in model.endpoints]
        model = model.replace(endpoints=plain)
    endpoint = model.endpoints[k]
    present = [name for name in endpoint.time_columns if find_columns(frame, name)]
    unit = settle_unit(frame, present, resolved.time_unit, fitted=True)
    known = resolved.event_codes[k] if resolved.event_codes else codes_of_events(endpoint, frame)
    time, status = read_endpoint(model, endpoint, frame, problems, unit, known)
    return time, status == 1
