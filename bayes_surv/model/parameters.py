"""The model's parameters and priors, declared once for every scope."""

from collections.abc import Mapping

import numpy as np

from bayes_surv.components import defaults
from bayes_surv.components.horseshoe import Horseshoe
from bayes_surv.components.prior import POSITIVE, REAL, Interval, Prior
from bayes_surv.components.scaled_normal import ScaledNormal
from bayes_surv.components.scope import Axes, Scope
from bayes_surv.core.arrays import Array, Floats
from bayes_surv.core.errors import ModelError
from bayes_surv.data.design import Encoding, Selection
from bayes_surv.data.frozen import Frozen
from bayes_surv.model.guide import Guide
from bayes_surv.model.laws import Frailties, Rates
from bayes_surv.spec.model import Model

# Parameters by their posterior names. With NumPy they may have one leading axis of draws.
type Values = Mapping[str, Array]


def declare(scope: Scope, frozen: Frozen, guide: Guide) -> dict[str, Array]:
    """Declare every parameter. Return those that the model fixes, by name."""
    fixed = {
        name: scope.constant(name, value) for name, value in fixed_values(frozen.model).items()
    }
    folds = _declare_frailty(scope, frozen, guide, fixed)
    for k, endpoint in enumerate(frozen.model.endpoints):
        encoding, events = frozen.encodings[k], guide.by_stratum[k].sum()
        counts = events, frozen.events[k]
        _declare_effects(scope, frozen.model, endpoint.name, encoding, defaults.BETA_SD, *counts)
        _declare_baseline(scope, frozen, k, guide.by_stratum[k], folds[k])
    if frozen.model.dependent and frozen.model.tau is None:
        _declare_tau(scope, frozen)
    _declare_dependence(scope, frozen, guide)
    return fixed


def fixed_values(model: Model) -> dict[str, float]:
    """Return alpha and tau where the model uses them and fixes them."""
    fixed = {}
    if model.joint and model.cluster is not None and model.alpha is not None:
        fixed["alpha"] = model.alpha
    if model.dependent and model.tau is not None:
        # A tau of exactly 0 has no link; this one gives the same likelihood to rounding.
        fixed["tau"] = max(model.tau, model.copula.tau_range[0] + 1e-14)
    return fixed


def resolve_prior(
    model: Model, name: str, default: Prior, axes: Axes, domain: Interval
) -> tuple[Prior, Interval]:
    """Return a parameter's prior, the user's if given, and the range that it leaves."""
    prior = model.priors.get(name)
    if not isinstance(prior, Prior):
        return default, domain
    sizes = [len(labels) for labels in axes.values()] or [0]
    for option, value in prior.parameters.items():
        if value.ndim and len(value) != sizes[-1]:
            labels = f", or one for each of {list([*axes.values()][-1])}" if axes else ""
            raise ModelError(f"The prior for {name} needs a single {option}{labels}.")
    return prior, prior.support(domain)


def baseline_axes(frozen: Frozen, k: int) -> tuple[Axes, Axes]:
    """Return the stratum axis and the coefficient axis of a baseline, each empty if absent."""
    endpoint = frozen.model.endpoints[k]
    strata, labels = frozen.strata[k], endpoint.baseline.labels
    return (
        {f"stratum_{endpoint.name}": strata} if strata else {},
        {f"piece_{endpoint.name}": labels} if labels else {},
    )


def _declare_frailty(scope: Scope, frozen: Frozen, guide: Guide, fixed: Values) -> list[Array]:
    """Return each endpoint's log mean frailty factor, weighted by its expected events."""
    model, xp = frozen.model, scope.xp
    if not frozen.clusters:
        return [xp.zeros(())] * len(model.endpoints)
    eta = scope.draw("eta", defaults.ETA, {}, POSITIVE, unit=0.25)
    observed, expected = guide.frailty_counts(model.alpha)
    counts = scope.constant("observed", observed), scope.constant("expected", expected)
    u = scope.block("frailty", Frailties(model.frailty), {"cluster": frozen.clusters}, eta, *counts)
    factors = [u]
    if model.joint:
        alpha = fixed["alpha"] if "alpha" in fixed else _declare_alpha(scope, model, guide, u)
        factors.append(xp.exp(alpha[..., None] * xp.log(u)))
    return [
        xp.log((factor * scope.constant(f"shares{k}", guide.shares(k))).sum(axis=-1))
        for k, factor in enumerate(factors)
    ]


def _declare_alpha(scope: Scope, model: Model, guide: Guide, u: Array) -> Array:
    prior, _ = resolve_prior(model, "alpha", defaults.ALPHA, {}, REAL)
    if prior.family != "Normal":
        return scope.draw("alpha", prior, {})
    mean = scope.constant("alpha.mu", prior.parameters["mu"])
    precision = scope.constant("alpha.precision", prior.parameters["sigma"] ** -2)
    # The data speak for alpha only as far as the clusters differ.
    w, shares = scope.xp.log(u), scope.constant("shares1", guide.shares(1))
    spread = ((w - (shares * w).sum(axis=-1)[..., None]) ** 2 * shares).sum(axis=-1)
    information = scope.constant("alpha.events", guide.observed[1].sum()) * spread
    return scope.block("alpha", ScaledNormal(vector=False), {}, mean, precision, information)


def _declare_effects(
    scope: Scope,
    model: Model,
    owner: str,
    encoding: Encoding | Selection,
    sd: float,
    events: float,
    frozen_events: float,
) -> None:
    """Declare coefficients. `events` steers the sampler, and `frozen_events` a horseshoe."""
    if not encoding.terms:
        return
    name, axes = f"beta_{owner}", {f"term_{owner}": encoding.terms}
    scale, prior = np.asarray(encoding.scale), model.priors.get(name)
    # A user's own prior is on the coefficients as the results show them.
    adjusted = bool(encoding.overlap.slopes) and not isinstance(prior, Prior)
    sampled = f"adjusted_{name}" if adjusted else name
    if adjusted:
        scale = encoding.overlap.scale(encoding.terms, scale)
    spread = np.maximum(scale, [encoding.balanced.get(term, 0.0) for term in encoding.terms])
    if isinstance(prior, Horseshoe):
        value = prior.declare(scope, sampled, axes, spread, scale, max(frozen_events, 1.0))
    else:
        unit = (events * scale**2 + 16 * spread**2) ** -0.5  # the rough posterior SD
        value = scope.draw(sampled, Prior("Normal", mu=0, sigma=sd / spread), axes, unit=unit)
    if adjusted:
        removal = scope.constant(
            f"{name}.removal", encoding.overlap.removal(encoding.terms).ravel()
        )
        scope.derive(name, value @ removal.reshape((len(scale), len(scale))).T, axes)


def _declare_baseline(scope: Scope, frozen: Frozen, k: int, events: Floats, fold: Array) -> None:
    endpoint, crude = frozen.model.endpoints[k], frozen.crude_rates[k]
    name, baseline = f"hazard_{endpoint.name}", endpoint.baseline
    strata, pieces = baseline_axes(frozen, k)
    offset = baseline.declare_shape(scope, endpoint.name, strata)
    if isinstance(prior := frozen.model.priors.get(name), Prior):
        scope.draw(name, prior, {**strata, **pieces}, POSITIVE, unit=crude)
        return
    size = len(baseline.labels)
    roughness = scope.xp.ones(())
    if size > 1:
        roughness = scope.draw(f"roughness_{endpoint.name}", defaults.ROUGHNESS, {}, POSITIVE, 0.3)
    if baseline.shapes and not strata:
        offset = offset[..., None]
    centre = scope.constant(f"{name}.centre", np.full(len(events), np.log(crude))) + offset
    # The rough precision that the data and the level's prior give to each log rate.
    events = scope.constant(f"{name}.events", (events + 1) / max(size, 1))
    law = Rates(len(frozen.strata[k]) or None, size or None)
    scope.block(name, law, {**strata, **pieces}, centre, roughness, fold, events)


def _declare_tau(scope: Scope, frozen: Frozen) -> None:
    copula, xp = frozen.model.copula, scope.xp
    if isinstance(prior := frozen.model.priors.get("theta"), Prior):
        theta = scope.draw("theta", prior, {}, copula.theta_range)
        scope.derive("tau", copula.tau_at(copula.link_at(theta, xp), xp), {})
    else:
        low, high = copula.tau_range
        tau = scope.draw("tau", Prior("Uniform", lower=low, upper=high), {}, copula.tau_range)
        scope.derive("theta", copula.theta_at(copula.link(tau, xp), xp), {})


def _declare_dependence(scope: Scope, frozen: Frozen, guide: Guide) -> None:
    sd = frozen.model.copula.link_scale * defaults.dependence_sd(len(frozen.dependence.terms))
    # An event says about a quarter as much of the link of tau as of its own log hazard.
    counts = min(events.sum() for events in guide.by_stratum) / 4, min(frozen.events) / 4
    _declare_effects(scope, frozen.model, "dependence", frozen.dependence, sd, *counts)
