"""Standardised contrasts: one covariate set to each value in turn, averaged over a population."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from bayes_surv.analysis.prediction import footnotes, quantities
from bayes_surv.analysis.prediction.arms import Arms, is_path, population_of
from bayes_surv.analysis.prediction.averages import averages, populations
from bayes_surv.analysis.prediction.profiles import are_stated, profiles_of
from bayes_surv.analysis.prediction.published import RATIO, ratio_in_words
from bayes_surv.analysis.prediction.quantities import Quantity
from bayes_surv.analysis.prediction.request import Request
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
from bayes_surv.core.arrays import Floats
from bayes_surv.core.columns import as_frame, find_columns
from bayes_surv.core.errors import ModelError, one_of
from bayes_surv.core.note import Note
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

    `terms` are the `value`, `discount`, `per`, `event_cost` and `value_unit` of a lifetime value.
    """
    quantity = "risk" if quantity == "cumulative_incidence" else quantity
    valued = one_of("quantity", quantity, [*_QUANTITIES, *_OF_RECURRENCES]) == "lifetime_value"
    for name, given in ({"endpoint": endpoint} if valued else terms).items():
        if given is not None:
            hint = "Give a state the value 0 to leave it out." if valued else _VALUED_ONLY
            raise ModelError(f"`{name}` does not apply to quantity={quantity!r}. {hint}")
    require_two(values)
    stated = {name: given for name, given in terms.items() if given is not None}
    valuation = Valuation.of(fitted, **stated) if valued else None
    at_zero = landmark is None or (isinstance(landmark, int | float) and landmark == 0)
    from_entry = landmark is None and quantity != "cured"
    if at_zero and covariate != RATIO and not any(map(is_path, values)):
        arms = Arms.of(fitted, covariate, values, population, options, by, valuation, from_entry)
    else:
        rows = population_of(fitted, population) if at_zero else population
        request = Request.of(fitted, fitted.data.completed if rows is None else rows, **options)
        since = request.entry if from_entry else landmark
        if covariate == RATIO:
            arms = Arms.of_ratios(request, values, since, by, valuation)
            values = list(map(ratio_in_words, values))
        else:
            arms = Arms.of_scenarios(request, covariate, values, since, by, valuation)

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
    axes = {"value": [*map(_label, values)][1:], "time": at}
    if valuation:
        axes["state"] = valuation.lines
    result = _differences(arms, asked, axes, from_entry)
    comparison = Comparison(quantity, result.label, covariate, _label(next(iter(values))), k)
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


def require_two(values: Any) -> None:
    """Refuse `values` that are not a list of at least two."""
    if isinstance(values, str | Mapping) or not isinstance(values, Collection) or len(values) < 2:
        raise ModelError("`values` needs two or more values; the first is the reference.")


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
        groups = populations(task, arms.segments.codes, ratios if asked.ratio else np.asarray)
        found, sampled = averages(groups, request.progress)
        notes.extend(sampled)
        return found.reshape(*found.shape[:3], 2 * others + 1, -1).swapaxes(2, 3)

    summary, make_draws = by_blocks(means, at, request.level, 0.0)
    parts = slice(len(axes.get("state", [0])))
    axes = arms.segments.axis | axes
    gaps = {name: found[:, :others, :, parts].ravel() for name, found in summary.items()}
    mean = summary["mean"]
    table = tidy(axes).assign(
        **{name: gaps[name] for name in ("mean", "lower", "upper")},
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


def _label(value: Any) -> Any:
    """Return a path in words, and any other value as it is."""
    if not is_path(value):
        return value
    points = [f"{'a function' if callable(v) else v} from time {t:g}" for t, v in value.items()]
    return ", ".join(points) or "as it is"
