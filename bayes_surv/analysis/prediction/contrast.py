"""Standardised contrasts: one covariate set to each value in turn, averaged over a population."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from bayes_surv.analysis.prediction import footnotes, quantities
from bayes_surv.analysis.prediction.arms import Arms, arm_label, two_or_more
from bayes_surv.analysis.prediction.profiles import are_stated, profiles_of
from bayes_surv.analysis.prediction.quantities import Quantity
from bayes_surv.analysis.prediction.result import (
    SHARE,
    Comparison,
    Prediction,
    by_blocks,
    labelled,
    share_past,
    tidy,
)
from bayes_surv.analysis.prediction.steps import steps_of
from bayes_surv.analysis.prediction.survivors import survivors
from bayes_surv.analysis.prediction.values import Valuation
from bayes_surv.components.component import given
from bayes_surv.core.arrays import Floats
from bayes_surv.core.columns import as_frame, find_columns
from bayes_surv.core.errors import ModelError, one_of
from bayes_surv.core.note import Note
from bayes_surv.core.tidy import MEAN
from bayes_surv.inference.fitted import FittedModel
from bayes_surv.model.states import States

_QUANTITIES = ("survival", "risk", "restricted_mean", "lifetime_value", "cured")
_OF_RECURRENCES = {
    "mean_cumulative": quantities.mean_count,
    "rate_while_alive": quantities.rate_while_alive,
}
_VALUED_ONLY = 'It is for quantity="lifetime_value".'
_OPPOSED = (
    "An extrapolated share below 0 or above 1 means that the differences within and past the "
    "follow-up have opposite signs."
)


def contrast(
    fitted: FittedModel,
    covariate: str,
    values: Sequence[Any],
    times: Any,
    population: Any,
    quantity: str,
    endpoint: str | None,
    terms: Mapping[str, Any],
    landmark: Any,
    by: Any,
    **options: Any,
) -> Prediction:
    """Return the differences from the first of `values`. `Fit.contrast` documents the options.

    `terms` are those of a lifetime value, as far as they were given.
    """
    quantity = "risk" if quantity == "cumulative_incidence" else quantity
    valued = one_of("quantity", quantity, [*_QUANTITIES, *_OF_RECURRENCES]) == "lifetime_value"
    for name in given(endpoint=endpoint) if valued else terms:
        hint = "Give a state the value 0 to leave it out." if valued else _VALUED_ONLY
        raise ModelError(f"`{name}` does not apply to quantity={quantity!r}. {hint}")
    values = two_or_more(values)
    valuation = Valuation.of(fitted, **terms) if valued else None
    from_entry = landmark is None and quantity != "cured"
    arms = Arms.of_scenarios(
        fitted, covariate, values, population, options, by, valuation, from_entry, landmark
    )
    reference, *others = (arm_label(covariate, value) for value in values)

    request, model = arms.request, fitted.model
    k = request.endpoint(endpoint)
    if valuation:
        asked = valuation.quantity(request, by_state=True)
    elif quantity == "cured":
        asked, times = quantities.cured(model, k if endpoint else None), 0
    elif quantity in _OF_RECURRENCES:
        asked = _OF_RECURRENCES[quantity](model)
        if endpoint and k != 0:
            raise ModelError(f"quantity={quantity!r} is about {model.labels[0]}.")
    elif quantity == "survival":
        asked = quantities.curve(model, "Survival", k, States.survival)
    elif quantity == "risk":
        asked = quantities.risk(model, k)
    else:
        asked = quantities.restricted_mean(model, k, fitted.resolved.time_unit)
    at = request.times(times)
    axes = {"value": others, "time": at}
    if valuation:
        axes["state"] = valuation.lines
    result = _differences(arms, asked, axes, from_entry)
    comparison = Comparison(quantity, result.label, covariate, reference, k)
    steps = None if asked.extrapolates else steps_of(fitted.resolved, arms.rows[0].x, k)
    result = replace(result, label=comparison.label, comparison=comparison, steps=steps)
    if quantity == "cured":
        result = result.without("time")
    named = are_stated(population)
    if population is None or (not named and profiles_of(request, arms.rows[0].known) is None):
        return result
    shown = as_frame(population)
    shown = shown.drop(columns=shown.columns[find_columns(shown, covariate)])
    return replace(result, population=shown, profiles=shown if named else None)


def differences(arms: list[Floats]) -> list[Floats]:
    """Return each later arm less the first. What differs only by rounding error is exactly 0."""
    gaps = (arm - arms[0] for arm in arms[1:])
    return [np.where(abs(gap) > 1e-13 * abs(arms[0]), gap, 0.0) for gap in gaps]


def _differences(arms: Arms, asked: Quantity, axes: dict[str, Any], entering: bool) -> Prediction:
    request, at = arms.request, axes["time"]
    draws = request.draws()
    others = len(arms.rows) - 1
    notes = [*survivors(draws, arms.rows, at.max()), *asked.notes, *arms.notes]

    def ratios(averaged: Floats) -> Floats:
        tops, bottoms = averaged[..., 2 * others :: 2], averaged[..., 2 * others + 1 :: 2]
        each = [*np.moveaxis(tops / np.maximum(bottoms, 1e-300), -1, 0)]
        return np.stack(differences(each) + each, axis=-1)

    def means(times: Floats) -> Floats:
        """Return (draws, segments, differences and then arms, times, parts)."""
        task = asked.task(draws, arms.rows, times)
        task = replace(task, combine=lambda each: np.concatenate(differences(each) + each, -1))
        found, sampled = arms.averages(task, ratios if asked.ratio else np.asarray)
        notes.extend(sampled)
        return found.reshape(*found.shape[:3], 2 * others + 1, -1).swapaxes(2, 3)

    summary, make_draws = by_blocks(means, at, request.level, 0.0)
    parts = slice(len(axes.get("state", [0])))
    axes = arms.segments.axis | axes
    gaps = {name: found[:, :others, :, parts].ravel() for name, found in summary.items()}
    mean = summary["mean"]
    table = tidy(axes).assign(
        **{name: gaps[name] for name in MEAN},
        p_above_0=gaps["above"],
        at_value=mean[:, -others:, :, parts].ravel(),
        at_reference=mean[:, [others] * others, :, parts].ravel(),
    )
    if asked.extrapolates:
        table[SHARE] = share_past(mean[:, :others]).ravel()
        notes += [] if table[SHARE].between(0, 1).all() else [_OPPOSED]
    table = arms.segments.spelt_out(table)
    total = table.iloc[:: parts.stop].reset_index(drop=True)
    landmarks, label = arms.rows[0].known["landmark"], asked.label
    if landmarks.any() and entering:
        label += " from entry"
        advice = "Pass landmark=0 to count from time 0."
        notes.append(Note("Times count from each row's entry.", "landmark", advice=advice))
    elif landmarks.any():
        when = "" if np.ptp(landmarks) else f" at time {landmarks[0]:.6g}"
        text = f"Times count from the landmark{when}, and rows that had ended by then are left out."
        notes.append(Note(text, "landmark"))
    notes += request.counting_from(landmarks.min())
    return Prediction.of(
        request,
        table,
        total,
        label,
        footnotes.shared(request, draws, [*dict.fromkeys(notes)], landmarks.max() + at.max()),
        lambda: labelled(make_draws()[:, :, :others, :, parts], draws.labels, axes),
        unit=asked.unit,
        segments=arms.sizes,
    )
