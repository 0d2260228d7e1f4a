"""Hazard ratios between values of one covariate: by time, averaged, and for any curve."""

from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np

from bayes_surv.analysis.prediction import footnotes
from bayes_surv.analysis.prediction.arms import Arms, two_or_more
from bayes_surv.analysis.prediction.draws import Draws
from bayes_surv.analysis.prediction.engine import Task
from bayes_surv.analysis.prediction.flags import invalid_notes
from bayes_surv.analysis.prediction.groups import memberships
from bayes_surv.analysis.prediction.request import Request
from bayes_surv.analysis.prediction.result import Comparison, Prediction, by_blocks, labelled, tidy
from bayes_surv.core.arrays import Floats
from bayes_surv.core.columns import is_among
from bayes_surv.core.errors import ModelError
from bayes_surv.core.note import Note
from bayes_surv.core.tidy import MEAN
from bayes_surv.data.spells import event_times
from bayes_surv.inference.fitted import FittedModel
from bayes_surv.model.margins import Proportional
from bayes_surv.model.states import States, stacked
from bayes_surv.spec.parameters import CLUSTER_EFFECT

# The average over the follow-up is that at this many quantiles of the event times.
_QUANTILES = (np.arange(20) + 0.5) / 20
_NET = (
    "It is net: as if the other event could not come first. The summary has the cause-specific "
    "ratio, which can be observed."
)


def hazard_ratio(
    fitted: FittedModel,
    covariate: str,
    values: Sequence[Any],
    times: Any,
    endpoint: str | None,
    population: Any,
    by: Any,
    **options: Any,
) -> Prediction:
    """Return the ratios against the first of `values`. `Fit.hazard_ratio` documents the options."""
    model = fitted.model
    reference, *others = values = two_or_more(values)
    arms = Arms.of(fitted, covariate, values, population, options, by)
    request = arms.request
    at = None if times is None else request.times(times)
    # An illness-death model names its two terminal hazards, and its terminal curve mixes them.
    named = (1, 2) if model.illness_death else ()
    transitions = {
        name: k for k in named for name in (model.hazards[k].name, model.hazard_labels[k])
    }
    transition = transitions.get(str(endpoint))
    k = transition or request.endpoint(endpoint)
    overall = k is None or (k in named and not transition)
    hazard = model.hazards[k or 0]
    of_curve = overall or hazard.is_stratified_by(covariate)
    if of_curve and transition:
        raise ModelError(
            f"{covariate!r} makes the strata of that hazard, so it has no ratio there."
        )
    linear = not (
        of_curve or hazard.baseline.accelerated or hazard.cure or request.waning or request.paths
    )
    draws, notes = request.draws(), _notes(request, k, overall, at)

    def ratios(times: Floats) -> Floats:
        asked = None if at is None else times
        if linear:
            return np.exp(log_ratios_of_margin(draws, arms, k or 0, asked))
        logs, sampled = log_ratios_by_row(draws, arms, k, asked, of_curve)
        notes.extend(sampled)
        return np.exp(logs)

    summary, make_draws = by_blocks(ratios, np.zeros(1) if at is None else at, request.level, 1.0)
    axes = arms.segments.axis | {"value": others} | ({} if at is None else {"time": at})
    columns = {name: summary[name].ravel() for name in ("median", *MEAN)}
    table = arms.segments.spelt_out(
        tidy(axes).assign(**columns, p_below_1=summary["below"].ravel())
    )
    name = footnotes.either_event(model) if k is None else model.hazard_labels[k]
    name = model.labels[-1] if overall and k is not None else name
    net = k is not None and model.is_net(k) and model.dependent
    name = f"{'Net hazard' if net else 'Hazard'} ratio for {name}"
    comparison = Comparison("hazard_ratio", name, covariate, reference)
    notes += [_NET] * net
    if is_among(covariate, chain(*hazard.parsed.groupings)) and not of_curve:
        statement = f"This is the pooled ratio, without the group effects that go by {covariate}."
        notes.append(Note(statement, advice="fit.contrast includes them."))
    return Prediction.of(
        request,
        table,
        table,
        comparison.label,
        (*fitted.warnings, *dict.fromkeys(notes), *footnotes.fewer_draws(request, draws)),
        lambda: labelled(make_draws(), draws.labels, axes),
        period_starts=hazard.periods.starts if linear else None,
        comparison=comparison,
        segments=arms.sizes,
    )


def mean_designs(arms: Arms, k: int) -> Floats:
    """Return hazard k's (segments, arms, terms) mean row, by the rows' counts."""
    counts = arms.rows[0].counts
    return np.array(
        [
            [np.average(arm.x.design[k][rows], 0, counts[rows]) for arm in arms.rows]
            for rows in arms.segments.masks()
        ]
    )


def log_ratios_of_margin(draws: Draws, arms: Arms, k: int, at: Floats | None) -> Floats:
    """Return the (draws, segments, values, times, 1) log ratios of a proportional hazard.

    Its baseline cancels. What is left is linear in the design, so its mean is the mean row's.
    """
    means = mean_designs(arms, k)
    gaps = (means[:, 1:] - means[:, :1]).reshape(-1, means.shape[-1])
    x = arms.rows[0].x.take(np.zeros(len(gaps), int)).with_design(k, gaps)
    margin = Proportional.of(draws.model, k, draws.values, x).over_time()
    drift = margin.drift.offset(at) if margin.drift and at is not None else 0.0
    logs = margin.linear + drift + np.zeros((len(draws), len(gaps), 1 if at is None else len(at)))
    return logs.reshape(len(draws), len(means), len(arms.rows) - 1, -1, 1)


def log_ratios_by_row(
    draws: Draws,
    arms: Arms,
    k: int | None,
    at: Floats | None,
    of_curve: bool,
    distances: Floats | float = 0.0,
) -> tuple[Floats, list[str]]:
    """Return the (draws, segments, values, times, 1) mean of the rows' log ratios, and any note.

    For the hazard `of_curve` k, each row is weighted by its chance of an event at that time. For
    the model's own hazard k, at a frailty of 1, the rows count alike. Effects that vary by cluster
    are put at the given `distances` from the pooled ones. Without times, they are averaged over.
    """
    if CLUSTER_EFFECT in draws.values:
        moved = np.broadcast_to(distances, draws.values[CLUSTER_EFFECT].shape)
        draws = draws.assign(**{CLUSTER_EFFECT: moved})

    def log_hazard_and_weight(states: States, times: Floats) -> Floats:
        if not of_curve:
            return stacked([states.log_hazard_within(k or 0, times), np.ones(1)])
        hazard = states.hazard(k, times)
        # Where a draw leaves nobody alive, the rows count by their hazards alone.
        return stacked([np.log(hazard), hazard * np.maximum(states.survival(k, times), 1e-200)])

    def weighted_logs(each: list[Floats]) -> Floats:
        logs, weights = np.moveaxis(np.stack(each, axis=-1), -2, 0)
        pooled = weights[..., 1:] + weights[..., :1]
        # Between two renewals, neither value has a hazard.
        ratios = np.where(pooled > 0, logs[..., 1:] - logs[..., :1], 0.0)
        return np.concatenate([pooled * ratios, pooled], axis=-1)

    def mean_logs(sums: Floats) -> Floats:
        with np.errstate(invalid="ignore"):
            logs = np.divide(*np.split(sums, 2, axis=-1))
        return np.nanmean(logs, axis=1, keepdims=True) if at is None else logs

    times = _event_times(arms.request.fitted, k, of_curve) if at is None else at
    task = Task(draws, arms.rows, log_hazard_and_weight, times, combine=weighted_logs)
    logs, notes = arms.averages(task, mean_logs)
    return logs.swapaxes(2, 3)[..., None], notes


def _event_times(fitted: FittedModel, k: int | None, of_curve: bool) -> Floats:
    """Return evenly spaced quantiles of the times at which the events were seen."""
    subjects = fitted.data.fitted
    if of_curve:
        seen = np.where(subjects.event, subjects.time, np.inf)
        time = seen.min(axis=0) if k is None else seen[k]
        event = np.isfinite(time)
        time, count = time[event], subjects.count[event]
    else:
        time, count = event_times(fitted.model, subjects)[k or 0]
    return np.quantile(time, _QUANTILES, method="inverted_cdf", weights=count)


def _notes(request: Request, k: int | None, overall: bool, at: Floats | None) -> list[str]:
    model = request.model
    within = " in one cluster" if (memberships(model, request.x) >= 0).any() or not overall else ""
    notes = [
        *invalid_notes(request.flags.value_counts()),
        f"It compares subjects{within if model.group_columns else ''} who are otherwise alike.",
    ]
    if at is None:
        notes.append("It is averaged over the events of the follow-up, on the log scale.")
    else:
        if k == 2 and model.resets_clock:
            notes.append(f"Times count from {model.labels[0]}.")
        notes += footnotes.beyond(request, at.max())
    if request.resolved.labels["effect"]:
        notes.append("Where an effect varies by cluster, this is the pooled one.")
    notes += footnotes.waning_notes(request)
    if model.backgrounds and (overall or min(k or 0, 1) in model.backgrounds):
        notes.append("It is for all causes." if overall else "It is of the excess hazard.")
    return notes
