"""From a model and a table to a resolved model and checked arrays."""

import math
from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from bayes_surv.components.baselines.cuts import thinning_out
from bayes_surv.core.arrays import Floats
from bayes_surv.core.columns import as_frame, column, find_columns, optional_column, require_columns
from bayes_surv.core.histories import Histories, read_subjects
from bayes_surv.core.numbers import distinct
from bayes_surv.core.problems import Problems
from bayes_surv.core.times import read_times
from bayes_surv.data.audit import Audit
from bayes_surv.data.blanks import known_nodes
from bayes_surv.data.calendar_months import CalendarMonths
from bayes_surv.data.candidates import with_candidates
from bayes_surv.data.changing import constant_dependence, with_changes
from bayes_surv.data.covariates import covariate_columns, learn_covariates
from bayes_surv.data.detection import stated_recording
from bayes_surv.data.episodes import Episodes
from bayes_surv.data.inspection import Inspection, inspect_table, used_columns
from bayes_surv.data.new_rows import read_covariates
from bayes_surv.data.outcomes import codes_of_events, has_density_at_zero
from bayes_surv.data.outside import encode_outside
from bayes_surv.data.planned import with_recurrence_columns
from bayes_surv.data.recurrences import with_all_recurrences
from bayes_surv.data.resolved import ResolvedModel
from bayes_surv.data.subjects import Covariates, Intervals, Subjects
from bayes_surv.data.typical_times import (
    informed_until,
    resolve_hazards,
    spread_times,
    typical_spells,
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
    read = found.as_read
    time = found.timing.snap(read.time, read.event)
    zero_time = (resolved and resolved.zero_time) or _zero_time(model, time)
    time, intervals = _move_off_zero(time, found.intervals, zero_time, model.layout)
    zero_gap = (resolved and resolved.zero_gap) or _zero_gap(model, time)
    intervals = _part_ties(intervals, zero_gap)
    resolved = resolved or replace(_resolve(found, time, intervals, zero_time), zero_gap=zero_gap)
    follow_up = _read_follow_up(found, resolved.follow_up_column)
    heads = found.frame.iloc[found.heads] if found.histories else found.frame
    if calendar := CalendarMonths.of(heads, found.recording.month):
        follow_up = calendar.count(follow_up)
    x = replace(_over_time(found), encodings=resolved.encodings)
    subjects = Subjects(
        covariates=with_candidates(resolved, x, found.frame, found.histories, fitting=True),
        recorded=found.outcomes.time,
        time=time,
        event=read.event,
        entry=read.entry,
        follow_up=follow_up,
        intervals=intervals,
        pace=np.full(len(follow_up), sum(resolved.crude_rates)),
        head=found.heads if found.histories else None,
    )
    return Prepared(resolved, subjects, found.frame.copy(deep=False), Audit.of(found))


def _read_follow_up(found: Inspection, name: str | None) -> Floats:
    """Return when each subject's observation would have ended; NaN where that is unknown."""
    series = optional_column(found.frame, name or found.frame.attrs.get("follow_up"))
    if series is None:
        return np.full(len(found.heads), np.nan)
    # No analysis rests on this column, so a faulty value is unknown rather than refused.
    limit = read_times(series, Problems(series.index), found.unit)[found.heads]
    longest = found.outcomes.time.max(axis=0)
    return np.where(limit >= longest * (1 - 1e-6), np.maximum(limit, longest), np.nan)


def _over_time(found: Inspection) -> Covariates:
    """Return the subjects' covariates, with the changes that their later rows make."""
    x = found.valid_covariates
    if found.histories is None:
        return x
    x = replace(x, index=pd.Index(column(found.frame, found.model.subject).array[found.heads]))
    x = replace(x, episodes=Episodes.of(found.histories)) if found.model.recurrent else x
    calendar = CalendarMonths.of(found.frame, found.recording.month)
    return with_changes(x, found.covariates, found.histories, calendar, found.timing)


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
        columns=_as_spelt(frame, used_columns(model)),
    )


def _zero_time(model: Model, time: Floats) -> float | None:
    if has_density_at_zero(model) or not time.any():
        return None
    return float(time[time > 0].min() / 2)


def _move_off_zero(
    time: Floats, intervals: Intervals, zero_time: float | None, layout: str
) -> tuple[Floats, Intervals]:
    """Move the events at exactly 0 to `zero_time`, and with them the follow-up that they bind."""
    at_zero = intervals.upper == 0
    if zero_time is None or not at_zero.any():
        return time, intervals
    moved = at_zero if layout == "paired" else at_zero.any(axis=0)
    lower, upper, time = (
        np.where(moved, np.maximum(times, zero_time), times)
        for times in (intervals.lower, intervals.upper, time)
    )
    return time, replace(intervals, lower=lower, upper=upper)


def _zero_gap(model: Model, time: Floats) -> float | None:
    gaps = time[-1] - time[0]
    if not model.resets_clock or model.hazards[-1].baseline.finite_at_zero or not gaps.any():
        return None
    return float(gaps[gaps > 0].min() / 2)


def _part_ties(intervals: Intervals, zero_gap: float | None) -> Intervals:
    """Move back each first event that came at the very time of the terminal one."""
    if zero_gap is None:
        return intervals
    lower = intervals.lower.copy()
    upper = intervals.upper.copy()
    tied = (lower == upper).all(axis=0) & (lower[0] == lower[1])
    earlier = np.maximum(lower[0] - zero_gap, (lower[0] + intervals.entered[0]) / 2)
    lower[0, tied] = upper[0, tied] = earlier[tied]
    return replace(intervals, lower=lower, upper=upper)


def _resolve(
    found: Inspection, time: Floats, intervals: Intervals, zero_time: float | None
) -> ResolvedModel:
    model = found.model
    frame = found.frame
    outcomes = found.outcomes
    counts = found.valid_covariates.counts
    intervals = intervals.take(found.single)
    event = outcomes.event[0, found.single]
    with_cuts, period_shares = resolve_hazards(model, intervals, found.recording.common.grids)
    spells = typical_spells(model, intervals)
    each = (counts / np.maximum(np.bincount(found.single, minlength=len(counts)), 1))[found.single]
    events = [float(spell.event @ each) for spell in spells]
    exposures = [float(((spell.time - spell.entry) * each).sum()) for spell in spells]
    longest = float(max(time[:, counts > 0].max(), outcomes.time[:, counts > 0].max()))
    encodings = found.coding.encodings
    *others, last = encodings
    if (onset := last.onset) is not None:
        times = spread_times(intervals)[0, event]
        latest = max(longest, float(intervals.upper[np.isfinite(intervals.upper)].max()))
        encodings = (*others, last.with_onset(last.terms[-1], onset.learn(times, latest), times))
    follow_up = frame.attrs.get("follow_up")
    follow_up = follow_up if follow_up and find_columns(frame, follow_up) else None
    changing = tuple(
        name
        for name in dict.fromkeys(covariate_columns(model))
        if found.histories and found.histories.changes(distinct(column(frame, name))[0]).any()
        if name != model.earlier_events
    )
    coding = replace(found.coding, model=with_cuts, encodings=encodings)
    if (covariates := coding.covariate_model) and model.missing == "impute":
        nodes = known_nodes(covariates, frame.iloc[found.heads])
        every = range(len(covariates.columns))
        coding = replace(coding, covariate_model=covariates.fitted(nodes, counts, every))
    resolved = ResolvedModel(
        **vars(coding),
        # A transition of an illness-death model may have no event.
        crude_rates=tuple(
            max(d, 0.5) / (t or longest) for d, t in zip(events, exposures, strict=True)
        ),
        recording=found.recording,
        follow_up=longest,
        columns=_as_spelt(frame, used_columns(model) + ([follow_up] if follow_up else [])),
        event_codes=tuple(codes_of_events(endpoint, frame) for endpoint in model.endpoints),
        zero_time=zero_time,
        follow_up_column=follow_up,
        first_entry=float(found.as_read.entry.min()),
        events=tuple(events),
        period_shares=period_shares,
        stated=model,
        changing=changing,
        informed_until=informed_until(model, intervals),
        followed_until=thinning_out(np.maximum(time, outcomes.time).max(axis=0)[found.single]),
    )
    if model.recurrent:
        return with_all_recurrences(resolved, _over_time(found), frame)
    if not any(endpoint.external for endpoint in model.endpoints):
        return resolved
    read = partial(read_covariates, resolved)
    subjects = frame.iloc[found.heads[found.single]]
    return replace(
        resolved, outside=encode_outside(model, subjects, read, covariate_columns(model))
    )


def _as_spelt(frame: pd.DataFrame, names: list[str]) -> tuple[str, ...]:
    spelt = (column(frame, name).name if find_columns(frame, name) else name for name in names)
    return tuple(dict.fromkeys(map(str, spelt)))
