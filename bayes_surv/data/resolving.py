"""From an inspected table without problems to its resolved model and its subjects."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from bayes_surv.components.baselines.cuts import thinning_out
from bayes_surv.core.arrays import Floats, Ints
from bayes_surv.core.columns import column, find_columns, optional_column
from bayes_surv.core.errors import ModelError
from bayes_surv.core.numbers import distinct
from bayes_surv.core.problems import Problems
from bayes_surv.core.times import read_times
from bayes_surv.data.blanks import known_nodes
from bayes_surv.data.calendar_months import CalendarMonths
from bayes_surv.data.candidates import with_candidates
from bayes_surv.data.changing import find_changes
from bayes_surv.data.counts import stand_ins
from bayes_surv.data.covariates import covariate_columns
from bayes_surv.data.episodes import Episodes
from bayes_surv.data.inspection import Inspection, used_columns
from bayes_surv.data.new_rows import read_covariates
from bayes_surv.data.outcomes import at_one_time, codes_of_events, has_density_at_zero
from bayes_surv.data.outside import encode_outside
from bayes_surv.data.resolved import ResolvedModel
from bayes_surv.data.spells import recurrence_spells
from bayes_surv.data.subjects import Covariates, Intervals, Subjects
from bayes_surv.data.typical_times import (
    informed_until,
    resolve_hazards,
    typical_spells,
)
from bayes_surv.spec.model import Model


def read_inspected(
    found: Inspection, resolved: ResolvedModel | None = None
) -> tuple[ResolvedModel, Subjects]:
    """Return the subjects, and the `resolved` model, which by default is derived from them."""
    model, read = found.model, found.as_read
    time = found.timing.snap(read.time, read.event)
    zero_time = (resolved and resolved.zero_time) or _zero_time(model, time)
    time, intervals = _move_off_zero(time, found.intervals, zero_time, model.layout)
    zero_gap = (resolved and resolved.zero_gap) or _zero_gap(model, time)
    intervals = _part_ties(intervals, zero_gap)
    frame, histories = found.frame, found.histories
    episodes = Episodes.of(histories) if histories and model.recurrent else None
    x = replace(found.valid_covariates, episodes=episodes)
    resolved = resolved or _resolve(found, x, time, intervals, zero_time, zero_gap)
    x, heads = replace(x, encodings=resolved.encodings), frame
    if histories:
        heads = frame.iloc[found.heads]
        changes = find_changes(resolved, found.covariates.design, frame, histories, found.timing)
        x = replace(x, index=pd.Index(column(heads, model.subject).array), changes=changes)
    follow_up = _read_follow_up(found, resolved.follow_up_column)
    if calendar := CalendarMonths.of_renewals(heads, found.recording, found.unit):
        follow_up = calendar.count(follow_up)
    subjects = Subjects(
        covariates=with_candidates(resolved, x, frame, histories, fitting=True),
        recorded=found.outcomes.time,
        time=time,
        event=read.event,
        entry=read.entry,
        follow_up=follow_up,
        intervals=intervals,
        pace=np.full(len(follow_up), sum(resolved.crude_rates)),
        head=found.heads if histories else None,
    )
    return resolved, subjects


def _read_follow_up(found: Inspection, name: str | None) -> Floats:
    """Return when each subject's observation would have ended; NaN where that is unknown."""
    series = optional_column(found.frame, name or found.frame.attrs.get("follow_up"))
    if series is None:
        return np.full(len(found.heads), np.nan)
    # No analysis rests on this column, so a faulty value is unknown rather than refused.
    limit = read_times(series, Problems(series.index), found.unit)[found.heads]
    longest = found.outcomes.time.max(axis=0)
    return np.where(limit >= longest * (1 - 1e-6), np.maximum(limit, longest), np.nan)


def _zero_time(model: Model, time: Floats) -> float | None:
    return None if has_density_at_zero(model) else _half_the_least(time)


def _half_the_least(times: Floats) -> float | None:
    return float(times[times > 0].min() / 2) if times.any() else None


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
    needed = model.resets_clock and not model.hazards[-1].baseline.finite_at_zero
    return _half_the_least(time[-1] - time[0]) if needed else None


def _part_ties(intervals: Intervals, zero_gap: float | None) -> Intervals:
    """Move back each first event that came at the very time of the terminal one."""
    if zero_gap is None:
        return intervals
    lower = intervals.lower.copy()
    upper = intervals.upper.copy()
    tied = at_one_time(lower, lower == upper)
    earlier = np.maximum(lower[0] - zero_gap, (lower[0] + intervals.entered[0]) / 2)
    lower[0, tied] = upper[0, tied] = earlier[tied]
    return replace(intervals, lower=lower, upper=upper)


def _resolve(
    found: Inspection,
    x: Covariates,
    time: Floats,
    intervals: Intervals,
    zero_time: float | None,
    zero_gap: float | None,
) -> ResolvedModel:
    model, frame, single = found.model, found.frame, found.single
    intervals = intervals.take(single)
    spells = typical_spells(model, intervals)
    for_cuts = typical_spells(model, intervals, True)
    weights = [_weights(x.counts, single)] * len(spells)
    ends = np.maximum(time, found.outcomes.time).max(axis=0)
    if episodes := x.episodes:  # All recurrences take the place of the first events.
        counts = x.counts[episodes.owner]
        some = stand_ins(counts, len(counts))
        spells[0] = for_cuts[0] = recurrence_spells(model, episodes).take(some)
        weights[0] = _weights(counts, some)
        ends = episodes.ends
    ends = ends[single]
    longest = float(ends.max())
    events, rates = [], []
    for spell, weight in zip(spells, weights, strict=True):
        count = float(spell.event @ weight)
        exposure = float(((spell.time - spell.entry) * weight).sum())
        events.append(count)
        # A transition of an illness-death model may have no event.
        rates.append(max(count, 0.5) / (exposure or longest))
    with_cuts, period_shares = resolve_hazards(model, for_cuts, found.recording.common.grids)
    *others, last = found.coding.encodings
    if onset := last.onset:
        times = spells[0].time[spells[0].event]
        latest = max(longest, float(intervals.upper[np.isfinite(intervals.upper)].max()))
        last = last.with_onset(last.terms[-1], onset.learn(times, latest), times)
    covariates = found.coding.covariate_model
    if covariates and model.missing == "impute":
        nodes = known_nodes(covariates, frame.iloc[found.heads])
        covariates.check_size(nodes)
        covariates = covariates.fitted(nodes, x.counts, range(len(covariates.columns)))
    coding = replace(
        found.coding, model=with_cuts, encodings=(*others, last), covariate_model=covariates
    )
    follow_up = frame.attrs.get("follow_up")
    follow_up = follow_up if follow_up and find_columns(frame, follow_up) else None
    changing = tuple(
        name
        for name in dict.fromkeys(covariate_columns(model))
        if found.histories and found.histories.changes(distinct(column(frame, name))[0]).any()
        if name != model.earlier_events
    )
    counter = optional_column(frame, model.earlier_events)
    resolved = ResolvedModel(
        **vars(coding),
        crude_rates=tuple(rates),
        recording=found.recording,
        follow_up=longest,
        columns=as_spelt(frame, [*used_columns(model), follow_up]),
        event_codes=tuple(codes_of_events(endpoint, frame) for endpoint in model.endpoints),
        zero_time=zero_time,
        zero_gap=zero_gap,
        follow_up_column=follow_up,
        first_entry=float(found.as_read.entry.min()),
        events=tuple(events),
        period_shares=period_shares,
        stated=model,
        changing=changing,
        informed_until=informed_until(model, for_cuts),
        followed_until=thinning_out(ends),
        most_earlier_events=0 if counter is None else int(pd.to_numeric(counter).max()),
    )
    _check_priors(resolved)
    if not any(endpoint.external for endpoint in model.endpoints):
        return resolved
    read = partial(read_covariates, resolved)
    subjects = frame.iloc[found.heads[single]]
    return replace(
        resolved, outside=encode_outside(model, subjects, read, covariate_columns(model))
    )


def _check_priors(resolved: ResolvedModel) -> None:
    """Refuse the stated priors that do not suit the terms and pieces which the table gave."""
    labels = resolved.labels
    for parameter in resolved.parameters.values():
        parameter.check_priors(labels[parameter.axes[-1]] if parameter.axes else ())
    if "effect_correlation" in resolved.model.priors and len(labels["pair"]) > 1:
        raise ModelError("effect_correlation takes a prior only where exactly two effects vary.")


def _weights(counts: Floats, some: Ints) -> Floats:
    """Return for how many subjects each of `some` stand-ins counts."""
    return counts[some] / np.bincount(some)[some]


def as_spelt(frame: pd.DataFrame, names: list[Any]) -> tuple[str, ...]:
    """Return each of the `names` once, as the table spells it. None names no column."""
    spelt = (column(frame, name).name if find_columns(frame, name) else name for name in names)
    return tuple(dict.fromkeys(str(name) for name in spelt if name is not None))
