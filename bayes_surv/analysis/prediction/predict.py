"""Each prediction for new rows, from its request to its result. `Fit`'s methods document them."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from bayes_surv.analysis.intervals import summarise, with_limits
from bayes_surv.analysis.prediction import footnotes, quantities
from bayes_surv.analysis.prediction.arms import Arms
from bayes_surv.analysis.prediction.averages import averages, populations
from bayes_surv.analysis.prediction.by_row import by_row
from bayes_surv.analysis.prediction.flags import ENDED
from bayes_surv.analysis.prediction.history import first_event
from bayes_surv.analysis.prediction.profiles import profiles_of
from bayes_surv.analysis.prediction.quantities import Quantity
from bayes_surv.analysis.prediction.request import Request
from bayes_surv.analysis.prediction.result import (
    SHARE,
    Prediction,
    labelled,
    over_all_rows,
    share_past,
    tidy,
    total_note,
)
from bayes_surv.analysis.prediction.rows import Rows
from bayes_surv.analysis.prediction.steps import steps_of
from bayes_surv.analysis.prediction.survivors import survivors
from bayes_surv.analysis.prediction.values import Valuation
from bayes_surv.components.component import count, number
from bayes_surv.core.arrays import Floats
from bayes_surv.core.errors import DataError, ModelError
from bayes_surv.core.note import Note
from bayes_surv.model.states import EXACTLY, States, stacked
from bayes_surv.plots.predictions import plot_curves
from bayes_surv.spec.model import Model

_CURVES = {
    "Survival": States.survival,
    "Hazard": States.hazard,
    "Cumulative hazard": States.cumulative_hazard,
}


def curve(request: Request, what: str, times: Any, endpoint: str | None) -> Prediction:
    """Predict the "Survival", the "Hazard" or the "Cumulative hazard"."""
    k, at = request.endpoint(endpoint), request.times(times)
    asked = quantities.curve(request.model, what, k, _CURVES[what])
    rate = what == "Hazard"
    return _stepped(request, _from_the_start(request, asked, at, origin=at.min() * rate), k, rate)


def restricted_mean(request: Request, times: Any, endpoint: str | None) -> Prediction:
    """Predict the mean time without an event, up to each time."""
    model, unit = request.model, request.resolved.time_unit
    asked = quantities.restricted_mean(model, request.endpoint(endpoint), unit)
    return _from_the_start(request, asked, request.times(times))


def quantile(request: Request, probabilities: Any, endpoint: str | None) -> Prediction:
    """Predict the times by which given shares have had the event."""
    shares = np.array([number("A probability", p, 0, 1) for p in np.ravel(probabilities).tolist()])
    if not len(shares):
        raise ModelError("`probabilities` needs at least one value.")
    model, k = request.model, request.endpoint(endpoint)
    asked = quantities.curve(model, "Quantile of the time", k, States.quantile)
    result = _from_the_start(
        request, asked._replace(searched=True), shares, {"probability": shares}, 0.0
    )
    more = footnotes.beyond(request, result.table["upper"].max())
    more += footnotes.not_reached(result.table["not_reached"].max())
    return replace(result, footnotes=(*result.footnotes, *more))


def incidence(request: Request, times: Any, endpoint: str | None) -> Prediction:
    """Predict the cumulative incidence of an event that comes first."""
    model, at = _joint(request, "A cumulative incidence"), request.times(times)
    k = 0 if endpoint is None else request.endpoint(endpoint)
    return _stepped(request, _from_the_start(request, quantities.incidence(model, k), at), k)


def joint_survival(request: Request, first: Any, second: Any) -> Prediction:
    """Predict the joint survival function on a grid."""
    model = _joint(request, "A joint survival function")
    early, late = request.times(first, "first"), request.times(second, "second")
    one, other = model.labels
    notes = [f"It is hypothetical where {one} would follow {other}, or the reverse."]

    def read(states: States, times: Floats) -> Floats:
        return np.stack([states.joint_survival(s[:, None], late[None]) for s in times.T], axis=2)

    label = f"P(no {one} by first_time, no {other} by time)"
    asked = Quantity(label, read, notes * model.is_forestalled(0))
    axes = {"first_time": early, "time": late}
    result = _from_the_start(request, asked, early, axes, max(early.max(), late.max()))
    return _stepped(request, result, 1)


def occupancy(request: Request, times: Any) -> Prediction:
    """Predict the probability of each state."""
    model, at = request.model, request.times(times)
    axes = {"time": at, "state": list(request.space.names)}
    return _stepped(request, _from_the_start(request, quantities.occupancy(model), at, axes), None)


def cured_share(request: Request, endpoint: str | None) -> Prediction:
    """Predict the share who never have an event."""
    k = None if endpoint is None else request.endpoint(endpoint)
    asked = quantities.cured(request.model, k)
    return _from_the_start(request, asked, np.zeros(1)).without("time")


def risk(
    request: Request,
    landmark: Any,
    window: Any,
    history: bool,
    endpoint: str | None = None,
    at_risk: bool = False,
) -> Prediction:
    """Predict an event within a window, given the history at a landmark.

    With `at_risk`, no row counts as having ended.
    """
    model, k = request.model, request.endpoint(endpoint)
    windows = request.times(window, "window")
    if landmark is None:
        raise DataError("`landmark` takes a number, a column's name, or one value for each row.")
    request, known = request.from_landmark(landmark, history)
    rows = Rows(request.x, known | {"ended": known["ended"] * (not at_risk)})
    notes = footnotes.from_landmark(
        request, landmark, rows.known, "have no risk: totals and averages leave them out"
    )
    if len(request.space.living) > 1:
        first = model.labels[0]
        notes.insert(1, f"It {'uses' if history else 'ignores'} what was known of {first} by then.")
    name = footnotes.either_event(model) if k is None else model.labels[k]
    name = f"another {name}" if k == 0 and model.recurrent else name
    if k is not None and model.is_forestalled(k):
        name += f" before {model.labels[1 - k]}"
    asked = quantities.risk(model, k)._replace(
        label=f"Risk of {name} within the window", notes=notes
    )
    result = _from_landmarks(request, asked, rows, windows, "window")
    result.table.insert(3, "time", np.add.outer(known["landmark"], windows).ravel())
    whole = over_all_rows(result, request.valid, blank=(result.flags != "").to_numpy())
    squeezed = [] if np.ndim(window) else "window"
    return replace(
        whole,
        make_draws=lambda: whole.make_draws().squeeze(squeezed, drop=True),
        figure=partial(_plot_risk, request, asked._replace(label=name), rows, k, windows.max()),
    )


def lifetime_value(
    request: Request, horizon: Any, valuation: Valuation, landmark: Any, by: Any
) -> Prediction:
    """Predict the discounted value of the time in each state."""
    horizons = request.times(horizon, "horizon", single=True)
    length = float(horizons[0])
    request, rows = valuation.rows(request, landmark)
    asked = valuation.quantity(request, horizon=length)
    counting, *notes = footnotes.from_landmark(request, landmark, rows.known, "are worth 0")
    asked = asked._replace(notes=[counting, *asked.notes, *notes])
    landmarks, follow_up = rows.known["landmark"], request.resolved.followed_until
    if by is not None:
        return _value_by(request, asked, rows, horizons, by)
    result = by_row(request, asked, rows, horizons, latest=0).without("time")
    beyond = np.clip((landmarks + length - follow_up) / max(length, 1e-300), 0, 1)
    past = footnotes.horizon_beyond(beyond.mean(), result.total[SHARE].iloc[0], follow_up)
    result = replace(
        result,
        table=result.table.assign(beyond_follow_up=beyond, landmark=landmarks, horizon=length),
        footnotes=(
            *result.footnotes,
            past,
            total_note(result.total, len(rows), len(request.given)),
        ),
    )
    if landmark is None and request.invalid != "flag":
        return result
    return over_all_rows(result, request.valid)


def mean_cumulative(request: Request, times: Any, landmark: Any) -> Prediction:
    """Predict each row's number of recurrences, from the start or from a landmark."""
    asked, at = quantities.mean_count(request.model), request.times(times)
    if landmark is None:
        return _from_the_start(request, asked, at)
    request, known = request.from_landmark(landmark)
    asked = asked._replace(notes=footnotes.from_landmark(request, landmark, known, "add no event"))
    result = _from_landmarks(request, asked, Rows(request.x, known), at, "time")
    return over_all_rows(result, request.valid)


def expected_events(request: Request, times: Any, landmark: Any) -> Prediction:
    """Predict how many of the rows have each event in each period."""
    model, ends = request.model, request.times(times)
    quantities.state_space(model, "Expected event counts")
    if (np.diff(ends) <= 0).any():
        raise DataError("`times` are the ends of the periods, and must increase.")
    request, known = request.from_landmark(landmark)
    rows, draws = Rows(request.x, known), request.draws()
    notes = footnotes.from_landmark(request, landmark, known, "add no event")
    notes.append("The intervals are for the expected counts; actual counts vary more.")
    composite = [model.first.name] if model.first.composite else []
    if composite:
        notes.append(f"{footnotes.either_event(model)} counts a row once, at its earlier event.")

    def read(states: States, times: Floats) -> Floats:
        either = [states.risk(None, times) for _ in composite]
        reached = stacked([*np.moveaxis(states.events(times), -1, 0), *either])
        return np.diff(reached, axis=2, prepend=0)

    axes: dict[str, Any] = {"time": ends, "endpoint": [*model.labels, *composite]}
    counts = np.zeros((len(draws), len(ends) * len(axes["endpoint"])))
    if subjects := rows.counts.sum():
        task = Quantity("", read, summed=model.joint or model.recurrent).task(draws, [rows], ends)
        means, sampled = averages(populations(task), request.progress)
        counts, notes = subjects * np.maximum(means, 0).reshape(counts.shape), notes + sampled
    table = with_limits(tidy(axes), summarise(counts, request.level))
    return Prediction.of(
        request,
        table,
        table,
        "Expected events in the period ending at each time",
        footnotes.shared(request, draws, notes, known["landmark"].max() + ends[-1]),
        lambda: labelled(counts, draws.labels, axes),
        rows,
        profiles=profiles_of(request, known),
        make_total=lambda: counts,
    )


def _value_by(
    request: Request, asked: Quantity, rows: Rows, horizons: Floats, by: Any
) -> Prediction:
    """Return the mean value of each segment's subjects who had not ended, and their total."""
    arms, draws = Arms.at_risk(request, [rows], request.current, by, []), request.draws()
    segments, (live,) = arms.segments, arms.rows
    means, sampled = arms.averages(asked.task(draws, arms.rows, horizons))
    values, subjects = means[:, :, 0, 0], np.bincount(segments.codes, live.counts)
    lines = segments.labels.assign(subjects=subjects.astype(int))
    share = {SHARE: share_past(means.mean(axis=0)).ravel()}
    table, total = (
        with_limits(lines, summarise(factor * values, request.level)).assign(**share)
        for factor in (1, subjects)
    )
    notes = [
        *survivors(draws, [rows], horizons[0]),
        *asked.notes,
        Note("Each line is the mean of its subjects.", advice="`total` has their sum."),
        *sampled,
    ]
    latest = live.known["landmark"].max() + horizons[0]
    return Prediction.of(
        request,
        table,
        total,
        asked.label,
        footnotes.shared(request, draws, notes, latest),
        lambda: labelled(values, draws.labels, segments.axis),
        rows,
        unit=asked.unit,
        segments=arms.sizes,
    )


def _from_the_start(
    request: Request,
    asked: Quantity,
    times: Floats,
    axes: Mapping[str, Any] | None = None,
    latest: float | None = None,
    origin: float = 0.0,
) -> Prediction:
    """Return `by_row` for rows without a history, with a place for any that are flagged."""
    asked = asked._replace(notes=[*asked.notes, *request.counting_from(origin)])
    result = by_row(request, asked, request.without_history, times, axes, latest)
    if request.invalid != "flag":
        return result
    return over_all_rows(result, request.valid)


def _from_landmarks(
    request: Request, asked: Quantity, rows: Rows, times: Floats, axis: str
) -> Prediction:
    """Return `by_row` with a column for the landmark, from which the `times` count."""
    result = by_row(request, asked, rows, times, {axis: times})
    result.table.insert(1, "landmark", rows.known["landmark"].repeat(len(times)))
    return result


def _stepped(request: Request, result: Prediction, k: int | None, rate: bool = False) -> Prediction:
    """Return the `result`, to be drawn in the steps of endpoint k if that has any."""
    return replace(result, steps=steps_of(request.resolved, request.x, k, rate))


def _joint(request: Request, what: str) -> Model:
    if not request.model.joint:
        raise ModelError(f"{what} needs two endpoints. With one, use fit.survival.")
    return request.model


def _plot_risk(
    request: Request,
    asked: Quantity,
    rows: Rows,
    k: int | None,
    window: float,
    ax: Any,
    row: int | None = None,
) -> Any:
    """Draw the risk of the row at position `row`.

    That of the terminal event is drawn with and without a first event. The default is the first
    row that has a risk.
    """
    resolved, model = request.resolved, request.model
    live = np.flatnonzero(request.valid)[rows.live]
    position = live[0] if row is None else count("row", row, 0, len(request.given) - 1)
    if position not in live:
        flag = request.flags.iloc[position] or ENDED
        raise DataError(f"The row at position {position} has no risk to draw ({flag}).")
    subject = rows.take(request.valid[:position].sum(keepdims=True))
    at, histories = subject.known["at"], {"": subject}
    if k == 1 and len(request.space.living) > 1 and not model.recurrent:
        clock = resolved.timing(subject.x).clocks[0]
        without, with_it = (
            Rows(subject.x, {**subject.known, **first_event(resolved, clock, at, at, had, at)})
            for had in np.array([[False], [True]])
        )
        with_it = subject if subject.known["happened"][0] else with_it
        how = "at" if with_it.known["happened"][0] == EXACTLY else "by"
        first = model.labels[0]
        histories = {
            f"Without {first} by {subject.known['landmark'][0]:.4g}": without,
            f"With {first} {how} {with_it.known['seen_until'][0]:.4g}": with_it,
        }
    windows, series = np.linspace(0, window, 41), {}
    for name, history in histories.items():
        task = asked.task(request.draws(), [history], windows)
        limits = summarise(task.values(task.fineness_by_row()), request.level)
        series[name] = with_limits(pd.DataFrame({"time": at + windows}), limits)
    label = f"Risk of {asked.label}, row {subject.x.index[0]}"
    return plot_curves(series, label, resolved.time_unit, ax, steps_of(resolved, subject.x, k))
