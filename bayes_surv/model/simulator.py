"""Drawing event times from the model, and hiding what the layout would not show."""

import numpy as np

from bayes_surv.components.roots import solve_increasing
from bayes_surv.core.arrays import Array, Bools, Floats, Ints
from bayes_surv.data.subjects import Covariates
from bayes_surv.model.likelihood import (
    baseline_parameters,
    covariate_inputs,
    frailty_powers,
    linear_predictors,
    log_frailty,
    subject_theta,
)
from bayes_surv.model.parameters import Values
from bayes_surv.spec.model import Model


def draw_times(
    model: Model, values: Values, x: Covariates, entry: Floats | None, rng: np.random.Generator
) -> Floats:
    """Return (endpoints, n) event times at one draw, given that each subject entered."""
    inputs, w = covariate_inputs(x), log_frailty(values, x.cluster)
    parts = zip(
        linear_predictors(model, values, inputs), frailty_powers(model, values), strict=True
    )
    linear = [fixed + power * w for fixed, power in parts]
    theta = subject_theta(model, values, inputs)
    return times_given(model, values, linear, theta, x.stratum, entry, rng)


def times_given(
    model: Model,
    values: Values,
    linear: list[Floats],
    theta: Array,
    stratum: Ints,
    entry: Floats | None,
    rng: np.random.Generator,
) -> Floats:
    """Return event times for given linear predictors, frailty included, and baselines."""
    baselines = [
        (endpoint.baseline, baseline_parameters(model, values, k), np.exp(linear[k]), stratum[k])
        for k, endpoint in enumerate(model.endpoints)
    ]
    start = np.zeros(stratum.shape)
    if entry is not None and model.entry is not None:
        for k, (baseline, p, ratio, levels) in enumerate(baselines):
            start[k] = ratio * baseline.cumulative(p, baseline.basis(entry, levels))
    with np.errstate(over="ignore", divide="ignore"):
        reached = _cumulative_hazards(model, start, theta, rng)
        return np.stack(
            [
                baseline.inverse(p, h / ratio, levels)
                for (baseline, p, ratio, levels), h in zip(baselines, reached, strict=True)
            ]
        )


def _cumulative_hazards(
    model: Model, start: Floats, theta: Array, rng: np.random.Generator
) -> list[Floats]:
    """Draw each endpoint's cumulative hazard at its event, beyond `start` where entry demands."""
    fresh, copula = rng.exponential(size=start.shape), model.copula
    if not model.joint:
        return [start[0] + fresh[0]]
    if not (model.enters_event_free and start.any()):
        # The copula is symmetric, so the terminal time can be drawn first.
        second = start[1] + fresh[1]
        return [copula.second_given_first(second, fresh[0], theta), second]
    target = fresh[1] - copula.log_joint(start[0], start[1], theta)
    second = start[1] + solve_increasing(
        lambda more: -copula.log_joint(start[0], start[1] + more, theta), target, np.ones(1)
    )
    tail = fresh[0] - copula.log_after_first(second, start[0], theta) - second
    return [copula.second_given_first(second, tail, theta), second]


def observe(layout: str, times: Floats, censoring: Floats) -> tuple[Floats, Bools]:
    """Return what is seen of (endpoints, ...) event `times` under each endpoint's `censoring`."""
    limit = np.array(np.broadcast_to(censoring, times.shape))
    if len(times) == 2 and layout != "paired":
        limit[0] = np.minimum(limit.min(axis=0), times[1])
        if layout == "competing":
            limit[1] = np.minimum(np.broadcast_to(censoring, times.shape).min(axis=0), times[0])
    return np.minimum(times, limit), (times <= limit) & np.isfinite(times)
