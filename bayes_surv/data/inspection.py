"""One pass over a table, which finds all that `prepare` needs and all that `audit` reports."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bayes_surv.core.arrays import Ints
from bayes_surv.core.columns import as_frame, column, require_columns
from bayes_surv.core.dropping import guard_others
from bayes_surv.core.errors import ModelError
from bayes_surv.core.histories import Histories, read_subjects
from bayes_surv.core.numbers import distinct
from bayes_surv.core.problems import Problems
from bayes_surv.core.times import read_times, shown_unit
from bayes_surv.data.blanks import (
    check_whole,
    filled,
    learn_nodes,
    typical_nodes,
    with_single_blanks,
)
from bayes_surv.data.changing import check_constant, constant_dependence
from bayes_surv.data.counts import read_counts, stand_ins
from bayes_surv.data.covariates import (
    apply_covariates,
    check_groups,
    covariate_columns,
    learn_covariates,
    learn_from_some,
)
from bayes_surv.data.design import Selection
from bayes_surv.data.detection import as_read, check_recording, find_recording
from bayes_surv.data.life import Life, check_time_scale
from bayes_surv.data.outcomes import Outcomes, check_learnable, codes_of_events, read_outcomes
from bayes_surv.data.recording import Recording
from bayes_surv.data.recurrences import with_earlier_events
from bayes_surv.data.renewals import graces
from bayes_surv.data.resolved import Coding, ResolvedModel
from bayes_surv.data.subjects import Covariates, Intervals
from bayes_surv.data.timing import Timing
from bayes_surv.spec.model import Model, require_model
from bayes_surv.tables.repeats import check_repeats
from bayes_surv.tables.units import noted_column, origin_of, settle_unit, share_unit


@dataclass(frozen=True, eq=False)
class Inspection:
    """What a model finds in a table.

    Attributes
    ----------
    model : Model
    frame : pandas.DataFrame
        The table, less the rows that were dropped.
    problems : Problems
        What stands in the way of using `frame`.
    dropped : Problems
        Why rows were dropped, on the index of the whole table.
    coding : Coding
    covariates : Covariates
        Of every row of `frame`; of use only if there are no `problems`.
    outcomes, as_read, valid_covariates
        Of the valid subjects: the outcomes in the table, and as the `recording` reads them.
    unit : str or None
    recording : Recording
    misread : bool
        Whether a column of times or events is refused as a whole, so that `outcomes` are false.
    histories : Histories or None
        The subjects of `frame`, if each may have several rows.
    heads : ndarray
        The position in `frame` of each valid subject's first row.
    single : ndarray
        The valid subjects' positions, each as often as it counts, or in proportion to that.
    """

    model: Model
    frame: pd.DataFrame
    problems: Problems
    dropped: Problems
    coding: Coding
    covariates: Covariates
    outcomes: Outcomes
    as_read: Outcomes
    valid_covariates: Covariates
    unit: str | None
    recording: Recording
    misread: bool
    histories: Histories | None
    heads: Ints
    single: Ints

    @cached_property
    def counts(self) -> Ints:
        """For how many subjects each valid one stands; 0 where that cannot be read."""
        return np.nan_to_num(self.valid_covariates.counts).astype(int)

    @cached_property
    def timing(self) -> Timing:
        """How the times of the valid rows are recorded."""
        return Timing.of(self.model, self.recording, self.coding.clusters, self.valid_covariates)

    @cached_property
    def intervals(self) -> Intervals:
        """What the valid rows say of their event times."""
        read = self.as_read
        intervals = self.timing.intervals(read.time, read.lower, read.event, read.entry)
        if origin_of(self.frame).joined:  # A free trial has yet to reach time 0.
            intervals.lower[:, column(self.frame, "in_trial").to_numpy(bool)[self.heads]] = 0
        return intervals


def inspect_table(
    model: Model, table: Any, resolved: ResolvedModel | None = None, new_clusters: bool = False
) -> Inspection:
    """Read `table`, deriving from it what `resolved` does not fix. Problems are not raised."""
    require_model(model)
    frame = as_frame(table)
    # New rows without counts are single subjects.
    optional = model.weights if new_clusters else None
    needed = used_columns(model, cluster=not new_clusters)
    require_columns(frame, [name for name in needed if name != optional])
    unit = resolved.time_unit if resolved else model.time_unit
    unit = settle_unit(
        frame, time_columns(model), unit, fitted=bool(resolved and resolved.event_codes)
    )
    frame = _without_stale_follow_up(model, frame)
    refusals = Problems(frame.index)
    if not resolved:
        model = _with_known_grace(model, unit, refusals)
        model = _with_late_starts(model, frame, unit, refusals)
        frame = with_single_blanks(model, frame)
    recording = resolved.recording if resolved else Recording.exact(len(model.endpoints))
    known = _known_codes(resolved, frame)
    dropped = Problems(frame.index)
    while True:
        problems = Problems(frame.index)
        outcomes, histories = read_outcomes(
            model, frame, problems, unit, known, recording.blank_is_exact
        )
        misread = any(not problem.droppable for problem in problems)
        problems.include(refusals)
        if model.recurrent and histories and not resolved and not misread:
            model = with_earlier_events(model, frame, histories, problems)
        if not resolved:
            coding, covariates = _learn_despite_blanks(model, frame, histories, problems, unit)
        else:
            coding = resolved
            covariates = apply_covariates(resolved, frame, problems, new_clusters)
        if histories and not problems:
            check_constant(model, covariates, histories, problems)
        _check_ages(model, covariates, outcomes, problems)
        measured = {str(column(frame, name).name) for name in outcome_columns(model)}
        guard_others(problems, measured, outcomes.status)
        valid = ~problems.invalid
        if model.invalid != "drop" or dropped or misread or valid.all() or not valid.any():
            break
        # Levels, centres and knots must come from the kept rows alone, so these are read again.
        dropped = problems.droppable()
        frame = frame[valid]

    everyone = histories.first if histories else np.arange(len(frame))
    heads = everyone[valid[everyone]]
    kept = outcomes.take(heads)
    x = covariates.take(heads)
    rows = frame if not histories and valid.all() else frame.iloc[heads]
    single = stand_ins(x.count, len(x))
    if not resolved and not histories:
        any_event = outcomes.event.any(axis=0)
        check_repeats(frame, outcome_columns(model), used_columns(model), problems, any_event)
    learning = not resolved and len(x) and not misread
    if learning and not len(single):
        problems.add_column(model.weights, "no count above zero", "Check the column.")
        learning = False
    each = slice(None) if x.count is None else single
    if learning and not model.recurrent:  # Those times are taken as exact.
        recording = find_recording(
            model, rows.iloc[each], unit, kept.take(each), x.take(each), coding.clusters
        )
    read = as_read(model, recording, rows, unit, kept, x.renewal)
    if learning:
        # Refused rows count too: they may hold the events or clusters that the others lack.
        everyone = everyone[stand_ins(covariates.counts[everyone], len(everyone))]
        check_learnable(model, outcomes.take(everyone), problems)
        _check_unused_columns(model, frame, problems)
        for k, life_table in model.backgrounds.items():
            check_time_scale(life_table, x.life[k], kept.entry, problems)
        check_groups(model, covariates.take(np.unique(everyone)), problems)
        check_recording(model, recording, read.take(each), x.renewal[:, each], problems)
    return Inspection(
        model=model,
        frame=frame,
        problems=problems,
        dropped=dropped,
        coding=coding,
        covariates=covariates,
        outcomes=kept,
        as_read=read,
        valid_covariates=x,
        unit=unit,
        recording=recording,
        misread=misread,
        histories=histories,
        heads=heads,
        single=single,
    )


def _learn_despite_blanks(
    model: Model,
    frame: pd.DataFrame,
    histories: Histories | None,
    problems: Problems,
    unit: str | None,
) -> tuple[Coding, Covariates]:
    """Learn from the table with typical values in the blanks that the model allows."""
    subjects = frame.iloc[histories.first] if histories else frame
    # A level is needed wherever a blank is, and not only in first rows.
    if covariates := learn_nodes(model, frame if model.missing == "level" else subjects):
        nodes = typical_nodes(covariates, subjects)
        if histories:
            nodes = nodes[histories.owner]
            check_whole(model, covariates, frame, histories, problems)
        frame = filled(covariates, frame, problems, nodes)
    coding, x = _learn(model, frame, histories, problems, unit)
    return replace(coding, covariate_model=covariates), x


def _learn(
    model: Model,
    frame: pd.DataFrame,
    histories: Histories | None,
    problems: Problems,
    unit: str | None,
) -> tuple[Coding, Covariates]:
    """Learn from each subject as often as it counts, and only from rows that bring news.

    So neither merging identical subjects nor splitting a row changes the model.
    """
    if histories is None and model.weights is None:
        return learn_covariates(model, frame, problems, unit)
    rows = np.arange(len(frame))
    if histories:
        news = ~histories.follows
        for name in used_columns(model, outcomes=False):
            news |= histories.changes(distinct(column(frame, name))[0])
        rows = histories.in_order(news)
    counts = read_counts(model, frame, Problems(frame.index))
    some = rows[stand_ins(None if counts is None else counts[rows], len(rows))]
    coding, x = learn_from_some(model, frame, some if len(some) else rows, problems, unit)
    if not histories or problems:
        return coding, x
    dependence = constant_dependence(coding.dependence, x, histories)
    if isinstance(dependence, Selection):
        x = replace(x, dependence=dependence.pick(x.design))
    return replace(coding, dependence=dependence), x


def _with_known_grace(model: Model, unit: str | None, refusals: Problems) -> Model:
    """Return the model. A `grace` that needs a unit is refused, and the table is read without."""
    try:
        graces(model, unit, None)
    except ModelError as refusal:
        refusals.add_refusal(refusal, refusal.options)
        return model.replace(endpoints=[each.replace(grace=None) for each in model.endpoints])
    return model


def _with_late_starts(
    model: Model, frame: pd.DataFrame, unit: str | None, refusals: Problems
) -> Model:
    """Return the model with its starts as the entry, if any subject's first one is above 0."""
    if model.start is None or model.entry is not None:
        return model
    ignored = Problems(frame.index)
    start = pd.Series(read_times(column(frame, model.start), ignored, unit))
    first = start.groupby(read_subjects(column(frame, model.subject), ignored).codes).min()
    try:
        return model.replace(entry=model.start) if (first > 0).any() else model
    except ModelError as refusal:  # Its `entry_scheme` is amiss, so read on under the most lenient.
        refusals.add_refusal(refusal, refusal.options)
    return model.replace(entry=model.start, entry_scheme="alive" if model.semi_competing else None)


def time_columns(model: Model) -> list[str]:
    """Return the names of the columns that hold a model's times."""
    names = [name for endpoint in model.endpoints for name in endpoint.time_columns]
    return list(dict.fromkeys([*names, *filter(None, (model.entry, model.start))]))


def outcome_columns(model: Model) -> list[str]:
    """Return the names of the columns that hold a model's times and events."""
    names = [name for endpoint in model.endpoints for name in endpoint.outcome_columns]
    return [*names, *filter(None, (model.entry, model.start))]


def used_columns(model: Model, cluster: bool = True, outcomes: bool = True) -> list[str]:
    """Return the names of the columns that a model reads, with its groups and `outcomes`."""
    others = (*(model.group_columns if cluster else ()), model.subject, model.weights)
    names = [*filter(None, others), *covariate_columns(model)]
    return list(dict.fromkeys([*outcome_columns(model), *names] if outcomes else names))


def _without_stale_follow_up(model: Model, frame: pd.DataFrame) -> pd.DataFrame:
    """Forget the column of follow-up if only it, or only the times, were converted."""
    limit = noted_column(frame, "follow_up")
    time = column(frame, model.last.time)
    if limit is None or shown_unit(time) or share_unit(time, limit, frame):
        return frame
    frame = frame.copy(deep=False)
    del frame.attrs["follow_up"]
    return frame


def _check_ages(model: Model, x: Covariates, outcomes: Outcomes, problems: Problems) -> None:
    for k, table in model.backgrounds.items():
        problems.add(
            table.age,
            outcomes.time[k] >= Life.of(table, np.nan_to_num(x.life[k])).longest,
            "an age that reaches 120 during follow-up",
            "Check that it is in years, and that `time_unit` is the unit of the times.",
            options=["time_unit"],
        )


def _check_unused_columns(model: Model, frame: pd.DataFrame, problems: Problems) -> None:
    """Record the columns that the table was made with, and without which the model misreads it."""
    entry, subject, start, counts = (
        None if getattr(model, option) else noted_column(frame, option)
        for option in ("entry", "subject", "start", "weights")
    )
    if entry is not None and (late := (read_times(entry, Problems(frame.index)) > 0).sum()):
        problems.add_column(
            entry.name,
            f"a late entry for {late:,} of the subjects, which the model does not use",
            f'Ignoring it overstates survival. Pass `entry="{entry.name}"` to the model, or drop '
            "the column if all were observed from their start.",
        )
    if subject is not None and start is not None and not subject.is_unique:
        problems.add_column(
            subject.name,
            "several rows a subject, which the model would take for several subjects",
            f'Pass `subject="{subject.name}"` and `start="{start.name}"` to the model.',
            options=["subject", "start"],
        )
    if counts is not None:
        problems.add_column(
            counts.name,
            "the number of subjects in each row, which the model would take for one",
            f'Pass `weights="{counts.name}"` to the model. If you have repeated each row that '
            "often, drop the column.",
            options=["weights"],
        )


def _known_codes(
    resolved: ResolvedModel | None, frame: pd.DataFrame
) -> list[tuple[str, ...]] | None:
    if not resolved:
        return None
    # A model that was resolved without outcomes has no codes to hold a table to.
    seen = (codes_of_events(endpoint, frame) for endpoint in resolved.model.endpoints)
    return list(resolved.event_codes or seen)
