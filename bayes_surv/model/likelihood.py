"""The likelihood: the readable definition, for NumPy and PyTensor alike.

    log L = d1 log h1 + d2 log h2 + log |d^(d1+d2) C / dH1^d1 dH2^d2|  -  log P(entry | u)

With NumPy, parameters may have one leading axis of draws, and results are (draws, subjects).
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from bayes_surv.components.baselines.baseline import Basis, Parameters
from bayes_surv.core.arrays import Array, Namespace
from bayes_surv.data.subjects import Covariates, Subjects
from bayes_surv.model.parameters import Values
from bayes_surv.spec.model import Model

# Named arrays, each flat so that compiled code can swap it.
type Inputs = Mapping[str, Array]


def covariate_inputs(x: Covariates) -> dict[str, Array]:
    """Return the arrays that `linear_predictors` and `subject_theta` read."""
    return {f"design{k}": design for k, design in enumerate(x.design)} | {
        "dependence": x.dependence
    }


def inputs_of(model: Model, subjects: Subjects) -> dict[str, Array]:
    """Return every array that the likelihood reads."""
    x = subjects.covariates
    inputs = covariate_inputs(x) | {"cluster": x.cluster}
    for k, endpoint in enumerate(model.endpoints):
        inputs[f"event{k}"] = subjects.event[k].astype(float)
        moments = {"exit": subjects.time[k]} | ({"entry": subjects.entry} if model.entry else {})
        for moment, time in moments.items():
            basis = endpoint.baseline.basis(time, x.stratum[k])
            inputs |= {f"{moment}{k}.{key}": array for key, array in basis.items()}
    return inputs


def needed(model: Model, values: Values) -> dict[str, Array]:
    """Return the parameters that the likelihood reads, without those that only priors do."""
    names = {"frailty", "alpha", "tau", "beta_dependence"}
    for endpoint in model.endpoints:
        names |= {
            f"{kind}_{endpoint.name}" for kind in ("beta", "hazard", *endpoint.baseline.shapes)
        }
    return {name: value for name, value in values.items() if name in names}


def baseline_parameters(model: Model, values: Values, k: int) -> Parameters:
    """Return a baseline's parameters, with the axes that its formulas expect."""
    endpoint = model.endpoints[k]
    hazard = values[f"hazard_{endpoint.name}"]
    hazard = hazard if endpoint.baseline.labels else hazard[..., None]
    shapes = {name: values[f"{name}_{endpoint.name}"] for name in endpoint.baseline.shapes}
    if endpoint.strata is not None:
        return {"hazard": hazard, **shapes}
    return {"hazard": hazard[..., None, :]} | {name: v[..., None] for name, v in shapes.items()}


def linear_predictors(model: Model, values: Values, inputs: Inputs) -> list[Array]:
    """Return x'b for each endpoint."""
    names = [f"beta_{endpoint.name}" for endpoint in model.endpoints]
    return [
        values[name] @ inputs[f"design{k}"].T if name in values else np.zeros(1)
        for k, name in enumerate(names)
    ]


def subject_theta(model: Model, values: Values, inputs: Inputs, xp: Namespace = np) -> Array:
    """Return each subject's theta, or one for all along an axis of length 1."""
    if not model.dependent:
        return np.zeros(1)
    link = model.copula.link(values["tau"], xp)[..., None]
    if "beta_dependence" in values:
        link = link + values["beta_dependence"] @ inputs["dependence"].T
    return model.copula.theta_at(link, xp)


def frailty_powers(model: Model, values: Values) -> list[Array]:
    """Return the power of the frailty in each endpoint's hazard."""
    second = values["alpha"][..., None] if "alpha" in values else 1.0
    return [1.0, second][: len(model.endpoints)]


@dataclass(frozen=True, eq=False)
class Hazards:
    """The subjects' hazards at a frailty of 1. Each sequence has one entry per endpoint."""

    cumulative: Sequence[Array]
    log_hazard: Sequence[Array]
    at_entry: Sequence[Array]
    event: Sequence[Array]
    power: Sequence[Array]
    theta: Array


def hazards(model: Model, values: Values, inputs: Inputs, xp: Namespace = np) -> Hazards:
    """Evaluate everything in the likelihood that does not depend on the frailty."""
    cumulative, log_hazard, at_entry = [], [], []
    for k, linear in enumerate(linear_predictors(model, values, inputs)):
        baseline, p = model.endpoints[k].baseline, baseline_parameters(model, values, k)
        ratio, at_exit = xp.exp(linear), _basis(inputs, f"exit{k}")
        cumulative.append(ratio * baseline.cumulative(p, at_exit, xp))
        log_hazard.append(linear + baseline.log_hazard(p, at_exit, xp))
        if model.entry is not None:
            at_entry.append(ratio * baseline.cumulative(p, _basis(inputs, f"entry{k}"), xp))
    event = [inputs[f"event{k}"] for k in range(len(cumulative))]
    theta = subject_theta(model, values, inputs, xp)
    return Hazards(cumulative, log_hazard, at_entry, event, frailty_powers(model, values), theta)


def given_frailty(model: Model, h: Hazards, w: Array, xp: Namespace = np) -> Array:
    """Return each subject's log-likelihood, given its log frailty `w`."""
    shifts = [power * w for power in h.power]
    factors = [xp.exp(shift) for shift in shifts]
    total = sum(d * (log_h + s) for d, log_h, s in zip(h.event, h.log_hazard, shifts, strict=True))
    reached = [f * cumulative for f, cumulative in zip(factors, h.cumulative, strict=True)]
    if model.joint:
        total = total + model.copula.log_term(
            reached[0], reached[1], h.event[0], h.event[1], h.theta, xp
        )
    else:
        total = total - reached[0]
    if model.enters_event_free:
        first, second = factors[0] * h.at_entry[0], factors[1] * h.at_entry[1]
        return total - model.copula.log_term(first, second, 0.0, 0.0, h.theta, xp)
    return total + factors[-1] * h.at_entry[-1] if h.at_entry else total


def log_frailty(values: Values, cluster: Array, xp: Namespace = np) -> Array:
    """Return the log frailty of each subject's cluster; 0 without clusters."""
    return (
        xp.take(xp.log(values["frailty"]), cluster, axis=-1) if "frailty" in values else np.zeros(1)
    )


def log_likelihood(model: Model, values: Values, inputs: Inputs, xp: Namespace = np) -> Array:
    """Return each subject's log-likelihood, given its cluster's frailty."""
    w = log_frailty(values, inputs["cluster"], xp)
    return given_frailty(model, hazards(model, values, inputs, xp), w, xp)


def _basis(inputs: Inputs, prefix: str) -> Basis:
    return {k.partition(".")[2]: v for k, v in inputs.items() if k.startswith(f"{prefix}.")}
