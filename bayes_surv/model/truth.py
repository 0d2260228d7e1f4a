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
from bayes_surv.spec.endpoint import Endpoint


def complete_truth(
    frozen: Frozen, parameters: Mapping[str, Any], rng: np.random.Generator
) -> tuple[Frozen, dict[str, Floats]]:
    """Return the frozen model to simulate from, and a value for each of its parameters."""
    if not isinstance(parameters, Mapping):
        raise ModelError("parameters must be a dict from posterior names to values.")
    model, truth = frozen.model, _Truth(frozen, list(parameters), dict(parameters))
    for name, value in fixed_values(model).items():
        if not np.allclose(truth.given.setdefault(name, value), value):
            raise ModelError(f"The model fixes {name} at {value:.3g}, but parameters differs.")
    endpoints = [truth.take_endpoint(k) for k in range(len(model.endpoints))]
    if frozen.clusters:
        truth.take_frailties(rng)
    if model.dependent:
        truth.take_dependence()
    truth.refuse_the_rest()
    # A simulation reads no prior, but a competing-risks model may not do without this one.
    priors = {name: prior for name, prior in model.priors.items() if name in ("tau", "theta")}
    model = model.replace(endpoints=endpoints, priors=priors)
    return dataclasses.replace(frozen, model=model), truth.values


@dataclasses.dataclass
class _Truth:
    """Moves each parameter that the model has from `given` to `values`."""

    frozen: Frozen
    names: list[str]
    given: dict[str, Any]
    values: dict[str, Floats] = dataclasses.field(default_factory=dict)

    def take(
        self, name: str, axes: Axes, domain: Interval = REAL, default: float | None = None
    ) -> Floats:
        if self.given.get(name, default) is None:
            raise ModelError(f"parameters needs {name!r}. It has {self.names}.")
        self.values[name] = _shaped(name, self.given.pop(name, default), axes, domain)
        return self.values[name]

    def take_endpoint(self, k: int) -> Endpoint:
        """Return the endpoint to simulate from."""
        endpoint, (strata, pieces) = self.frozen.model.endpoints[k], baseline_axes(self.frozen, k)
        name = f"hazard_{endpoint.name}"
        if not endpoint.baseline.defined:
            # Whatever its cuts or knots would be, equal coefficients make a constant hazard.
            hazard = self.given.get(name, 1.0)
            if np.size(hazard) > len(self.frozen.strata[k] or "1") and np.ptp(hazard):
                raise ModelError(f"Several values of {name} need the baseline's cuts or knots.")
            if np.size(hazard) > 1 and not np.ptp(hazard):
                self.given[name] = np.ravel(hazard)[0]
            endpoint, pieces = endpoint.replace(baseline="exponential"), {}
        self.take(name, {**strata, **pieces}, POSITIVE)
        for shape, (domain, _) in endpoint.baseline.shapes.items():
            self.take(f"{shape}_{endpoint.name}", strata, domain)
        if terms := self.frozen.encodings[k].terms:
            self.take(f"beta_{endpoint.name}", {"term": terms})
        return endpoint

    def take_frailties(self, rng: np.random.Generator) -> None:
        clusters, distribution = self.frozen.clusters, self.frozen.model.frailty
        if "frailty" not in self.given:
            eta = np.maximum(self.take("eta", {}, (-1e-300, np.inf)), 1e-12)
            scores = rng.normal(size=len(clusters))
            self.given["frailty"] = np.exp(distribution.at_score(scores, eta))
        self.take("frailty", {"cluster": clusters}, POSITIVE)
        self.take("alpha", {}, default=1.0)

    def take_dependence(self) -> None:
        copula = self.frozen.model.copula
        low, high = copula.tau_range
        if "theta" in self.given:
            tau = copula.tau(self.take("theta", {}, (copula.theta_range[0] - 1e-12, np.inf)))
            if not np.isclose(self.given.setdefault("tau", tau), tau, atol=1e-3):
                raise ModelError("tau and theta disagree; give one of them.")
        tau = self.take("tau", {}, (low - 1e-300, high))
        self.values["tau"] = np.asarray(np.maximum(tau, low + 1e-14))
        if terms := self.frozen.dependence.terms:
            self.take("beta_dependence", {"term": terms}, default=0.0)

    def refuse_the_rest(self) -> None:
        # One dict may serve several models, so a part that this model lacks is no mistake.
        names = [endpoint.name for endpoint in self.frozen.model.endpoints]
        effects = {f"beta_{owner}" for owner in ("dependence", *names)}
        spare = {"eta", "alpha", "tau", "theta", *(f"roughness_{name}" for name in names)}
        for name in self.given.keys() - spare - effects:
            hint = did_you_mean(name, self.values)
            raise ModelError(f"The model has no parameter {name!r}. {hint}")
        for name in self.given.keys() & effects:
            if np.any(self.given[name]):
                raise ModelError(f"{name} is given, but the model has no term for it.")


def _shaped(name: str, value: Any, axes: Axes, domain: Interval) -> Floats:
    labels = [list(own) for own in axes.values()]
    if labels and hasattr(value, "keys"):
        if set(map(str, value.keys())) != set(labels[0]):
            raise ModelError(f"{name} needs a value for each of {labels[0]}.")
        by_label = {str(label): own for label, own in value.items()}
        return np.array(
            [_shaped(name, by_label[k], dict([*axes.items()][1:]), domain) for k in labels[0]]
        )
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
