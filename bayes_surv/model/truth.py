"""A user's parameter values, checked and completed into one draw."""

import dataclasses
import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from bayes_surv.components.prior import Interval
from bayes_surv.core.arrays import Floats
from bayes_surv.core.errors import ModelError, did_you_mean
from bayes_surv.data.resolved import ResolvedModel
from bayes_surv.data.typical_times import with_starts
from bayes_surv.model.group_effects import draw_effects

# One dict may serve several models, so these are no mistake in a model that lacks them.
_SHARED = ("eta", "alpha", "tau", "theta")
# How the names begin of what a posterior holds only for the sake of its priors.
_OF_PRIORS = re.compile(r"(roughness|drift_sd|modes|partial|adjusted|global|local|other|term\d+)_")


def complete_truth(
    resolved: ResolvedModel, parameters: Mapping[str, Any], rng: np.random.Generator
) -> tuple[ResolvedModel, dict[str, Floats]]:
    """Return the resolved model to simulate from, and a value for each of its parameters."""
    if not isinstance(parameters, Mapping):
        raise ModelError("parameters must be a dict from posterior names to values.")
    given = dict(parameters)
    resolved = _with_constant_hazards(resolved, given)
    _settle_tau(resolved, given)

    values: dict[str, Floats] = {}
    for name, parameter in resolved.parameters.items():
        if parameter.role == "auxiliary":
            continue
        if parameter.role == "frailty" and name not in given:
            given[name] = draw_effects(resolved, values, rng, parameter)
        if name == "eta" and "frailty" in given and name not in given:
            continue
        default = parameter.neutral if parameter.fixed is None else parameter.fixed
        if parameter.symbol == "alpha":  # One number serves both powers of illness-death.
            default = given.get("alpha", default)
        if (value := given.pop(name, default)) is None:
            raise ModelError(f"parameters needs {name!r}. It has {list(parameters)}.")
        values[name] = _checked(resolved, name, value)
    _refuse_the_rest(resolved, given, values)
    return resolved, values


def _checked(resolved: ResolvedModel, name: str, value: Any) -> Floats:
    """Return a parameter's value as an array, unless the model cannot have it."""
    parameter = resolved.parameters[name]
    low, high = parameter.domain
    if parameter.role in ("shared", "spread"):
        # A variance or a dependence may be absent, at the end of its range. No copula has tau = 1.
        low, high = low - 1e-12, high if name == "tau" else high + 1e-12
    array = _shaped(name, value, [resolved.labels[axis] for axis in parameter.axes], (low, high))
    if parameter.fixed is not None and not np.allclose(array, parameter.fixed):
        raise ModelError(
            f"The model fixes {name} at {parameter.fixed:.3g}, but parameters differs."
        )
    return array


def _with_constant_hazards(resolved: ResolvedModel, given: dict[str, Any]) -> ResolvedModel:
    """Return the model with each baseline that lacks its cuts or knots made exponential.

    Whatever those would be, equal coefficients make a constant hazard.
    """
    model, endpoints = resolved.model, []
    for endpoint, strata in zip(model.hazards, resolved.strata, strict=True):
        if not endpoint.baseline.defined:
            name = endpoint.named("hazard")
            hazard = given.get(name, 1.0)
            if np.size(hazard) > 1 and not np.ptp(hazard):
                given[name] = np.ravel(hazard)[0]
            elif np.size(hazard) > max(len(strata), 1):
                raise ModelError(f"Several values of {name} need the baseline's cuts or knots.")
            endpoint = endpoint.replace(baseline="exponential")
        endpoints.append(endpoint)
    # A simulation reads no prior, but a competing-risks model may not do without this one.
    priors = {name: prior for name, prior in model.priors.items() if name in ("tau", "theta")}
    endpoints = with_starts(endpoints, resolved.recording.common.grids)
    return dataclasses.replace(resolved, model=model.replace(priors=priors).with_hazards(endpoints))


def _settle_tau(resolved: ResolvedModel, given: dict[str, Any]) -> None:
    """Fill in tau and theta, each from the other."""
    if not resolved.model.dependent:
        return
    copula, tau = resolved.model.copula, resolved.parameters["tau"]
    if "theta" in given:
        theta = _shaped("theta", given["theta"], [], (copula.theta_range[0] - 1e-12, np.inf))
        implied = copula.tau(theta)
        if not np.isclose(given.setdefault("tau", implied), implied, atol=1e-3):
            raise ModelError("tau and theta disagree; give one of them.")
    if (value := given.get("tau", tau.fixed)) is None:
        raise ModelError(f"parameters needs 'tau'. It has {list(given)}.")
    given["tau"] = np.maximum(_checked(resolved, "tau", value), tau.domain[0] + 1e-14)
    given["theta"] = copula.theta(given["tau"])


def _refuse_the_rest(
    resolved: ResolvedModel, given: dict[str, Any], values: dict[str, Floats]
) -> None:
    model = resolved.model
    effects = {"beta_dependence", *(hazard.named("beta") for hazard in model.hazards)}
    for name, value in given.items():
        if name in model.parameters and model.parameters[name].role == "drift":
            after = model.illness_death and name == model.hazards[-1].named("drift")
            option = "the model `after_tve_cuts`" if after else "the endpoint `tve_cuts`"
            raise ModelError(f"{name} needs the periods: give {option}.")
        if name in effects and np.any(value):
            raise ModelError(f"{name} is given, but the model has no term for it.")
        if name not in {*effects, *_SHARED} and not _OF_PRIORS.match(str(name)):
            raise ModelError(f"The model has no parameter {name!r}. {did_you_mean(name, values)}")


def _shaped(name: str, value: Any, labels: list[Sequence[str]], domain: Interval) -> Floats:
    """Return a number, a list or a dict by label as an array with the parameter's shape."""
    if labels and hasattr(value, "keys"):
        by_label = {str(label): entry for label, entry in value.items()}
        if by_label.keys() != set(labels[0]):
            raise ModelError(f"{name} needs a value for each of {list(labels[0])}.")
        return np.array([_shaped(name, by_label[key], labels[1:], domain) for key in labels[0]])
    try:
        array = np.asarray(value, float)
        array = np.broadcast_to(array if array.size > 1 else array.item(), [*map(len, labels)])
    except (TypeError, ValueError):
        axes = " by ".join(str(list(axis)) for axis in labels)
        wanted = f", or one for each of {axes}" if labels else ""
        raise ModelError(f"{name} needs one number{wanted}.") from None
    if not ((array > domain[0]) & (array < domain[1])).all():
        low = round(domain[0], 9) + 0.0
        raise ModelError(f"{name} must lie between {low:g} and {domain[1]:g}.")
    return array
