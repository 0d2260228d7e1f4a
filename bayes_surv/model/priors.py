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

# One hazard's parameters, by their symbols.
type Records = dict[str, Parameter]


def declare(builder: Builder, resolved: ResolvedModel, counts: EventCounts) -> dict[str, Array]:
    """Declare every parameter, and return them by name, with those that the model fixes."""
    parameters = resolved.parameters
    levels = declare_tiers(builder, resolved, counts)
    spreads = declare_spreads(builder, resolved)
    totals = [by_stratum.sum() for by_stratum in counts.by_stratum]
    for k, hazard in enumerate(resolved.model.hazards):
        records = {p.symbol: p for p in parameters.values() if p.endpoint == hazard.name}
        encoding, events, all_events = resolved.encodings[k], totals[k], resolved.events[k]
        if effects := records.get("beta"):
            evidence = spreads and pooled_evidence(resolved, k, counts, spreads, events)
            _declare_effects(builder, effects, encoding, events, all_events, evidence=evidence)
        if "drift" in records:
            _declare_drift(builder, records, encoding, np.array(resolved.period_shares[k]), events)
        if cured := records.get("cured"):
            builder.independent(cured)
        if effects := records.get("beta_cure"):
            # An event says about a quarter as much of the odds of cure as of its own log hazard.
            _declare_effects(builder, effects, resolved.cures[k], events / 4, all_events / 4)
        _declare_baseline(builder, records, resolved, k, counts, levels[k])
    if spreads:
        declare_cluster_effects(builder, resolved, counts, spreads)
    if "tau" in parameters and parameters["tau"].fixed is None:
        _declare_tau(builder, resolved)
    copula, dependence = resolved.model.copula, resolved.dependence
    for parameter in parameters.values():
        if copula.shape and parameter.symbol == copula.shape.symbol:
            builder.independent(parameter)
    if effects := parameters.get("beta_dependence"):
        sd = copula.link_scale * defaults.dependence_sd(len(dependence.terms))
        # An event says about a quarter as much of the link of tau as of its own log hazard.
        _declare_effects(
            builder, effects, dependence, min(totals) / 4, min(resolved.events) / 4, sd
        )
    for name in resolved.in_pymc:  # The offsets come last, so that they can read all the others.
        if name not in builder.values:
            builder.independent(parameters[name])
    return builder.values | resolved.model.fixed_values


def _declare_effects(
    builder: Builder,
    effects: Parameter,
    encoding: Encoding | Selection,
    events: float,
    all_events: float,
    sd: float = defaults.BETA_SD,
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
        removal, stated = overlap.removal(terms), list(effects.priors_by_position(terms))
        removal[stated] = np.eye(len(terms))[stated]
        builder.derived(effects, value @ removal.T)


def _declare_drift(
    builder: Builder, records: Records, encoding: Encoding, shares: Floats, events: float
) -> None:
    """Declare each varying effect's distance from its average: a random walk over the periods.

    The periods have the given `shares` of the events.
    """
    drift = records["drift"]
    if drift.prior is IN_PYMC:
        builder.independent(drift)
        return
    varying = list(encoding.varying)
    scale = encoding.scale[varying]
    spread = encoding.spread[varying]
    # Leaving out the constant mode makes the average over the events 0.
    modes, precisions = (part[1:] for part in walk_modes(shares, np.ones(len(shares) - 1)))
    precisions = precisions * (1 / precisions).sum()
    sd = builder.independent(records["drift_sd"], unit=0.25)
    weights = builder.hierarchical(
        replace(drift.auxiliary("modes"), axes=(drift.axes[0], f"mode_{drift.endpoint}")),
        ScaledNormal(axes=2),
        sd[..., None] ** -2 * np.outer(spread**2, precisions),
        np.outer(events * scale**2, np.ones(len(modes))),
    )
    builder.derived(drift, weights @ modes)


def _declare_baseline(
    builder: Builder,
    records: Records,
    resolved: ResolvedModel,
    k: int,
    counts: EventCounts,
    frailty_level: Array,
) -> None:
    hazard, crude = resolved.model.hazards[k], resolved.crude_rates[k]
    baseline, rates, stratified = hazard.baseline, records["hazard"], hazard.strata is not None
    offset = baseline.declare_shape(builder, records)
    if rates.prior is not None:
        builder.independent(rates, unit=crude)
        return
    size, variances = len(baseline.labels), baseline.step_variances
    roughness = builder.independent(records["roughness"], unit=0.3) if size > 1 else np.ones(())
    events, by_coefficient = counts.by_stratum[k], counts.by_coefficient[k]
    centre = np.full(len(events), np.log(crude)) + (offset if stratified else offset[..., None])
    walk = RandomWalk(
        events + 1,  # The level's prior is worth about one event.
        by_coefficient / by_coefficient.sum(),
        np.ones_like(variances) if resolved.even_steps else variances,
        stratified,
        size,
    )
    builder.hierarchical(rates, walk, centre, roughness, frailty_level)


def _declare_tau(builder: Builder, resolved: ResolvedModel) -> None:
    copula, xp = resolved.model.copula, builder.xp
    tau, theta = resolved.parameters["tau"], resolved.parameters["theta"]
    if theta.prior is None or tau.prior is IN_PYMC:
        link = copula.link(builder.independent(tau), xp)
        builder.derived(theta, copula.theta_at(link, xp))
    else:
        link = copula.link_at(builder.independent(theta), xp)
        builder.derived(tau, copula.tau_at(link, xp))
