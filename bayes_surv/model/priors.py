"""The model's priors, declared once for every builder."""

from dataclasses import replace

import numpy as np

from bayes_surv.components import defaults
from bayes_surv.components.builder import Builder
from bayes_surv.components.horseshoe import Horseshoe
from bayes_surv.components.parameter import IN_PYMC, Parameter
from bayes_surv.components.prior import Prior
from bayes_surv.components.scaled_normal import ScaledNormal
from bayes_surv.core.arrays import Array, Floats, Ints
from bayes_surv.data.design import Encoding, Selection
from bayes_surv.data.resolved import ResolvedModel
from bayes_surv.model.cluster_priors import (
    declare_cluster_effects,
    declare_spreads,
    pooled_evidence,
)
from bayes_surv.model.event_counts import EventCounts
from bayes_surv.model.hierarchical import RandomWalk, walk_modes
from bayes_surv.model.tiers import declare_tiers


def declare(builder: Builder, resolved: ResolvedModel, counts: EventCounts) -> dict[str, Array]:
    """Declare every parameter, and return them by name, with those that the model fixes."""
    parameters = resolved.parameters
    levels = declare_tiers(builder, resolved, counts)
    spreads = declare_spreads(builder, resolved)
    totals = [by_stratum.sum() for by_stratum in counts.by_stratum]
    for k, endpoint in enumerate(resolved.model.hazards):
        events = totals[k]
        if effects := parameters.get(f"beta_{endpoint.name}"):
            _declare_effects(
                builder,
                effects,
                resolved.encodings[k],
                defaults.BETA_SD,
                events,
                resolved.events[k],
                spreads and pooled_evidence(resolved, k, counts, spreads, events),
            )
        if f"drift_{endpoint.name}" in parameters:
            _declare_drift(builder, resolved, k, events)
        if endpoint.cure is not None:
            _declare_cure(builder, resolved, k, events)
        _declare_baseline(builder, resolved, k, counts, levels[k])
    if spreads:
        declare_cluster_effects(builder, resolved, counts, spreads)
    if "tau" in parameters and parameters["tau"].fixed is None:
        _declare_tau(builder, resolved)
    shape = resolved.model.copula.shape
    for parameter in parameters.values():
        if shape is not None and parameter.symbol == shape.symbol:
            builder.independent(parameter)
    if effects := parameters.get("beta_dependence"):
        sd = resolved.model.copula.link_scale * defaults.dependence_sd(
            len(resolved.dependence.terms)
        )
        # An event says about a quarter as much of the link of tau as of its own log hazard.
        events = min(totals) / 4
        _declare_effects(
            builder, effects, resolved.dependence, sd, events, min(resolved.events) / 4
        )
    for name in resolved.in_pymc:  # The offsets come last, so that they can read all the others.
        if name not in builder.values:
            builder.independent(parameters[name])
    return builder.values | resolved.model.fixed_values


def _declare_effects(
    builder: Builder,
    effects: Parameter,
    encoding: Encoding | Selection,
    sd: float,
    events: float,
    all_events: float,
    evidence: tuple[Array, Floats] | None = None,
) -> None:
    """Declare coefficients. `events` steers the sampler, and `all_events` a horseshoe.

    Pooled effects also have the `evidence` that the clusters give: its weight, and its estimate.
    """
    terms, overlap = encoding.terms, encoding.overlap
    # A user's own prior is on the coefficients as the results show them.
    adjusted = bool(overlap.slopes) and (
        effects.prior is None or isinstance(effects.prior, Horseshoe)
    )
    scale = overlap.scale(terms, encoding.scale) if adjusted else encoding.scale
    spread = np.maximum(scale, [encoding.balanced.get(term, 0.0) for term in terms])
    posterior_sd = (events * scale**2 + 16 * spread**2) ** -0.5

    def declare(some: Parameter, at: Ints) -> Array:
        if isinstance(some.prior, Horseshoe):
            return some.prior.declare(builder, some, spread[at], scale[at], max(all_events, 1.0))
        with_prior = some.with_default(Prior("Normal", mu=0, sigma=sd / spread[at]))
        if evidence and some.prior is None and not adjusted:
            return builder.rescaled(with_prior, *(part[..., at] for part in evidence))
        return builder.independent(with_prior, posterior_sd[at])

    sampled = effects.auxiliary("adjusted") if adjusted else effects
    value = builder.by_term(sampled, posterior_sd, declare)
    if adjusted:
        removal, stated = overlap.removal(terms), list(builder.term_priors(effects))
        removal[stated] = np.eye(len(terms))[stated]
        builder.derived(effects, value @ removal.T)


def _declare_drift(builder: Builder, resolved: ResolvedModel, k: int, events: float) -> None:
    """Declare each varying effect's distance from its average: a random walk over the periods."""
    name, encoding = resolved.model.hazards[k].name, resolved.encodings[k]
    drift = resolved.parameters[f"drift_{name}"]
    if drift.prior is IN_PYMC:
        builder.independent(drift)
        return
    varying = list(encoding.varying)
    scale = encoding.scale[varying]
    spread = encoding.spread[varying]
    shares = np.array(resolved.period_shares[k])
    # Leaving out the constant mode makes the average over the events 0.
    modes, precisions = (part[1:] for part in walk_modes(shares, np.ones(len(shares) - 1)))
    precisions = precisions * (1 / precisions).sum()
    sd = builder.independent(resolved.parameters[f"drift_sd_{name}"], unit=0.25)
    weights = builder.hierarchical(
        replace(drift.auxiliary("modes"), axes=(drift.axes[0], f"mode_{name}")),
        ScaledNormal(axes=2),
        sd[..., None] ** -2 * np.outer(spread**2, precisions),
        np.outer(events * scale**2, np.ones(len(modes))),
    )
    builder.derived(drift, weights @ modes)


def _declare_cure(builder: Builder, resolved: ResolvedModel, k: int, events: float) -> None:
    name = resolved.model.hazards[k].name
    builder.independent(resolved.parameters[f"cured_{name}"])
    if effects := resolved.parameters.get(f"beta_cure_{name}"):
        # An event says about a quarter as much of the odds of cure as of its own log hazard.
        encoding = resolved.cures[k]
        _declare_effects(
            builder, effects, encoding, defaults.BETA_SD, events / 4, resolved.events[k] / 4
        )


def _declare_baseline(
    builder: Builder, resolved: ResolvedModel, k: int, counts: EventCounts, frailty_level: Array
) -> None:
    endpoint, crude = resolved.model.hazards[k], resolved.crude_rates[k]
    by_symbol = {p.symbol: p for p in resolved.parameters.values() if p.endpoint == endpoint.name}
    offset = endpoint.baseline.declare_shape(builder, by_symbol)
    if by_symbol["hazard"].prior is not None:
        builder.independent(by_symbol["hazard"], unit=crude)
        return
    size = len(endpoint.baseline.labels)
    roughness = builder.independent(by_symbol["roughness"], unit=0.3) if size > 1 else np.ones(())
    if endpoint.strata is None:
        offset = offset[..., None]
    centre = np.full(len(counts.by_stratum[k]), np.log(crude)) + offset
    variances = endpoint.baseline.step_variances
    walk = RandomWalk(
        # The level's prior is worth about one event.
        counts.by_stratum[k] + 1,
        counts.by_coefficient[k] / counts.by_coefficient[k].sum(),
        np.ones_like(variances) if resolved.even_steps else variances,
        endpoint.strata is not None,
        size,
    )
    builder.hierarchical(by_symbol["hazard"], walk, centre, roughness, frailty_level)


def _declare_tau(builder: Builder, resolved: ResolvedModel) -> None:
    copula, xp = resolved.model.copula, builder.xp
    tau, theta = resolved.parameters["tau"], resolved.parameters["theta"]
    if theta.prior is None or tau.prior is IN_PYMC:
        link = copula.link(builder.independent(tau), xp)
        builder.derived(theta, copula.theta_at(link, xp))
    else:
        link = copula.link_at(builder.independent(theta), xp)
        builder.derived(tau, copula.tau_at(link, xp))
