"""Standardised contrasts: one covariate set to each value in turn, averaged over a population."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from bayes_surv.analysis.prediction import footnotes, quantities
from bayes_surv.analysis.prediction.engine import Task
from bayes_surv.analysis.prediction.request import Request
from bayes_surv.analysis.prediction.result import Prediction, labelled, summarise, tidy, total_draws
from bayes_surv.analysis.prediction.rows import Rows
from bayes_surv.analysis.prediction.steps import steps_of
from bayes_surv.core.arrays import Floats
from bayes_surv.core.columns import as_frame, find_columns, fold
from bayes_surv.core.errors import ModelError, did_you_mean, one_of
from bayes_surv.data.covariates import covariate_columns
from bayes_surv.data.subjects import Covariates
from bayes_surv.inference.fitted import FittedModel

_QUANTITIES = {"survival": "Survival", "risk": "Risk", "restricted_mean": "Restricted mean"}


def contrast(
    fitted: FittedModel,
    covariate: str,
    values: Sequence[Any],
    times: Any,
    population: Any,
    quantity: str,
    endpoint: str | None,
    **options: Any,
) -> Prediction:
    """Return the differences from the first of `values`. `Fit.contrast` documents the options."""
    model = fitted.model
    first, designs = at_each_value(fitted, covariate, values, population, options)
    k = first.endpoint(endpoint)
    at = first.times(times)
    draws = first.draws(True)
    quantity = "risk" if quantity == "cumulative_incidence" else quantity
    what = _QUANTITIES[one_of("quantity", quantity, _QUANTITIES)]
    # The risk of an event that another can forestall is its cumulative incidence.
    forestalled = quantity == "risk" and k is not None and model.is_forestalled(k)
    notes: list[str] = []
    if forestalled:
        label = f"Cumulative incidence of {model.labels[k or 0]}"
    else:
        label, notes = footnotes.curve_label(model, what, k)
    notes += [*first.counting_from(0), f"Averaged over a population of {len(first.x):,} rows."]

    def evaluate(rows: Rows) -> Floats:
        if forestalled:
            return quantities.incidence(rows, k or 0, at)
        if quantity == "restricted_mean":
            return quantities.restricted_mean(rows, k, at)
        survival = quantities.survival(rows, k, at)
        return 1 - survival if quantity == "risk" else survival

    span = at.max() if forestalled or quantity == "restricted_mean" else None
    task = Task(draws, first.x, evaluate, len(at), span)
    totals = [total_draws(dataclasses.replace(task, x=x), first.progress) for x in designs]
    means = np.stack(totals, axis=1) / len(first.x)
    differences = means[:, 1:] - means[:, :1]
    axes = {"value": list(values)[1:], "time": at}
    table = tidy(axes, summarise(differences, first.level)).assign(
        p_above_0=(differences > 0).mean(axis=0).ravel(),
        at_value=means[:, 1:].mean(axis=0).ravel(),
        at_reference=np.tile(means[:, 0].mean(axis=0), len(values) - 1),
    )
    label = f"{label}: difference from {covariate} = {next(iter(values))}"
    return Prediction(
        table,
        table,
        label,
        first.level,
        fitted.resolved.time_unit,
        footnotes.shared(first, notes, at.max()),
        fitted.digest,
        lambda: labelled(differences, draws.labels, axes),
        first.flags,
        steps=None if quantity == "restricted_mean" else steps_of(fitted.resolved, first.x, k),
    )


def at_each_value(
    fitted: FittedModel,
    covariate: str,
    values: Sequence[Any],
    population: Any,
    options: Mapping[str, Any],
) -> tuple[Request, list[Covariates]]:
    """Return the request for a population, and its rows with `covariate` set to each value."""
    known = covariate_columns(fitted.model)
    if fold(covariate) not in map(fold, known):
        raise ModelError(
            f"The model has no covariate {covariate!r}. {did_you_mean(covariate, known)}"
        )
    if np.ndim(values) != 1 or len(values) < 2:
        raise ModelError("`values` needs two or more values; the first is the reference.")
    frame = as_frame(fitted.data.table if population is None else population)
    frame = frame.drop(columns=frame.columns[find_columns(frame, covariate)])
    request = Request.of(fitted, frame.assign(**{covariate: next(iter(values))}), **options)
    return request.screened(
        lambda own: [own.read(own.frame.assign(**{covariate: value})) for value in values]
    )
