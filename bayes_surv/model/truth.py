"""A user's parameter values, checked and completed into one draw."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np

from bayes_surv.components.prior import POSITIVE, REAL, Interval
from bayes_surv.components.scope import Axes
from bayes_surv.core.arrays import Floats
from bayes_surv.core.errors import ModelError, did_you_mean
from bayes_surv.data.frozen import Frozen
from bayes_surv.model.parameters import baseline_axes, fixed_values


def complete_truth(
    frozen: Frozen, parameters: Mapping[str, Any], rng: np.random.Generator
) -> tuple[Frozen, dict[str, Floats]]:
    """Return the frozen model to simulate from, and a value for each of its parameters."""
    if not isinstance(parameters, Mapping):
        raise ModelError("parameters must be a dict from posterior names to values.")
    model, given, values = frozen.model, dict(parameters), {}
    for name, value in fixed_values(model).items():
        if not np.allclose(given.setdefault(name, value), value):
            raise ModelError(f"The model fixes {name} at {value:.3g}, but parameters differs.")

    def take(name: str, axes: Axes, domain: Interval = REAL, default: float | None = None) -> None:
        if given.get(name, default) is None:
            raise ModelError(f"parameters needs {name!r}. It has {list(parameters)}.")
        values[name] = _shaped(name, given.pop(name, default), axes, domain)

    endpoints = []
    for k, endpoint in enumerate(model.endpoints):
        name, (strata, pieces) = endpoint.name, baseline_axes(frozen, k)
        if not endpoint.baseline.defined:
            # Whatever its cuts or knots would be, equal coefficients make a constant hazard.
            hazard = given.get(f"hazard_{name}", 1.0)
            if np.size(hazard) > len(frozen.strata[k] or "1") and np.ptp(hazard):
                raise ModelError(
                    f"Several values of hazard_{name} need the baseline's cuts or knots."
                )
            if np.size(hazard) > 1 and not np.ptp(hazard):
                given[f"hazard_{name}"] = np.ravel(hazard)[0]
            endpoint, pieces = endpoint.replace(baseline="exponential"), {}
        endpoints.append(endpoint)
        take(f"hazard_{name}", {**strata, **pieces}, POSITIVE)
        for shape, (domain, _) in endpoint.baseline.shapes.items():
            take(f"{shape}_{name}", strata, domain)
        if frozen.encodings[k].terms:
            take(f"beta_{name}", {"term": frozen.encodings[k].terms})
    if frozen.clusters:
        if "frailty" not in given:
            take("eta", {}, (-1e-300, np.inf))
            scores = rng.normal(size=len(frozen.clusters))
            given["frailty"] = np.exp(
                model.frailty.at_score(scores, np.maximum(values["eta"], 1e-12))
            )
        take("frailty", {"cluster": frozen.clusters}, POSITIVE)
        take("alpha", {}, default=1.0)
    if model.dependent:
        low, high = model.copula.tau_range
        if "theta" in given:
            take("theta", {}, (model.copula.theta_range[0] - 1e-12, np.inf))
            tau = model.copula.tau(values["theta"])
            if not np.isclose(given.setdefault("tau", tau), tau, atol=1e-3):
                raise ModelError("tau and theta disagree; give one of them.")
        take("tau", {}, (low - 1e-300, high))
        values["tau"] = np.asarray(np.maximum(values["tau"], low + 1e-14))
        if frozen.dependence.terms:
            take("beta_dependence", {"term": frozen.dependence.terms}, default=0.0)
    # One dict may serve several models, so a part that this model lacks is no mistake.
    spare = {"eta", "alpha", "tau", "theta", "beta_dependence"}
    spare |= {f"{kind}_{e.name}" for e in endpoints for kind in ("roughness", "beta")}
    for name in given.keys() - spare:
        raise ModelError(f"The model has no parameter {name!r}. {did_you_mean(name, values)}")
    for name in given.keys() & {
        f"beta_{owner}" for owner in ["dependence", *(e.name for e in endpoints)]
    }:
        if np.any(given[name]):
            raise ModelError(f"{name} is given, but the model has no term for it.")
    return dataclasses.replace(
        frozen, model=model.replace(endpoints=endpoints, priors=_kept(model))
    ), values


def _kept(model: Any) -> dict[str, Any]:
    """Keep the one prior that a model may not do without; a simulation reads none."""
    return {name: prior for name, prior in model.priors.items() if name in ("tau", "theta")}


def _shaped(name: str, value: Any, axes: Axes, domain: Interval) -> Floats:
    labels = [list(own) for own in axes.values()]
    if labels and hasattr(value, "keys"):
        if set(map(str, value.keys())) != set(labels[0]):
            raise ModelError(f"{name} needs a value for each of {labels[0]}.")
        by_label = {str(label): own for label, own in value.items()}
        value = [by_label[label] for label in labels[0]]
    try:
        array = np.asarray(value, float)
        array = np.broadcast_to(
            array if array.size > 1 else array.reshape(()), tuple(map(len, labels))
        )
    except (TypeError, ValueError):
        wanted = f", or one for each of {' by '.join(map(str, labels))}" if labels else ""
        raise ModelError(f"{name} needs one number{wanted}.") from None
    if not ((array > domain[0]) & (array < domain[1])).all():
        raise ModelError(
            f"{name} must lie between {round(domain[0], 9) + 0.0:g} and {domain[1]:g}."
        )
    return array
