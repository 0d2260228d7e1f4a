"""How the results came about: diagnostics, a methods paragraph, priors, versions and seed."""

from collections.abc import Iterator, Sequence

from bayes_surv.analysis.effects import outcomes
from bayes_surv.analysis.summary import knot_notes
from bayes_surv.data.covariates import covariate_columns
from bayes_surv.data.outside import describe_outside
from bayes_surv.inference.convergence import MAX_R_HAT, MIN_ESS
from bayes_surv.inference.fitted import FittedModel
from bayes_surv.inference.laplace import MAX_PARETO_K
from bayes_surv.report.blocks import Block, Table, Text
from bayes_surv.report.drawing import picture
from bayes_surv.report.findings import Findings
from bayes_surv.report.sections import refinement
from bayes_surv.report.trials import varying_covariates
from bayes_surv.report.wording import copula_name, counted, fixed, joined, moment
from bayes_surv.spec.description import prior_texts
from bayes_surv.spec.formula import parse_formula
from bayes_surv.spec.life_table import OLDEST
from bayes_surv.spec.model import Model
from bayes_surv.spec.parameters import CLUSTER_EFFECT

_LAYOUTS = {
    "semi-competing": "semi-competing risks, in which {1} ends the follow-up of {0}",
    "competing": "competing risks, of which only the earlier is seen",
    "paired": "paired times, each with its own censoring",
}


def diagnostics(found: Findings) -> Iterator[Block]:
    """Show the convergence verdict and what it rests on."""
    result = found.fitted.diagnostics
    table = result.table
    yield Text(" ".join(result.notes), "plain" if result.passed else "bad")
    least = f"at least {MIN_ESS}"
    if result.pareto_k is not None:
        yield Table(
            "The approximation has no chains, and so no R-hat. A low Pareto's k means that the "
            "importance weights can correct it.",
            ["Measure", "Found", "Required"],
            [
                ["Pareto's k", fixed(result.pareto_k), f"at most {MAX_PARETO_K}"],
                ["Effective draws", fixed(table["ess_bulk"].min(), 0), least],
            ],
        )
        return
    depth = [["Draws at the greatest tree depth", f"{result.saturated:,}", "0"]]
    yield Table(
        f"The worst value over all {counted(len(table), 'parameter')}. R-hat near 1 means that "
        "the runs agree; effective draws say how precise the computation is.",
        ["Measure", "Found", "Required"],
        [
            ["R-hat", fixed(table["r_hat"].max(skipna=False), 3), f"at most {MAX_R_HAT}"],
            ["Effective draws, bulk", fixed(table["ess_bulk"].min(), 0), least],
            ["Effective draws, tail", fixed(table["ess_tail"].min(), 0), least],
            ["Divergent draws", f"{result.divergences:,}", "0"],
            *(depth if result.sampler == "nuts" else ()),
        ],
    )
    yield picture(
        "diagnostics",
        result.plot,
        "R-hat against effective draws for every parameter",
        "One point per parameter. All should lie below and to the right of the dashed lines.",
    )


def methods(found: Findings, assumed: Sequence[str] = ()) -> Iterator[Block]:
    """Describe the fitted model as a paper would, with what its predictions `assumed`."""
    fitted = found.fitted
    chosen = [refinement.methods(found.steps)] if found.steps and found.steps.changed else []
    yield Text(" ".join([*_model(found), *_hazards(found), *chosen, *_sampling(fitted)]))
    yield Text(" ".join([*_outside(fitted), *_tails(fitted), *assumed]), lead="Extrapolation.")
    # A saved fit may have had its priors per SD for indicators too, and then has none balanced.
    indicators = any(
        own.balanced for own in (*fitted.resolved.encodings, fitted.resolved.dependence)
    )
    priors = [list(item) for item in prior_texts(fitted.model, indicators).items()]
    yield Table("Priors.", ["Parameter", "Prior"], priors, labels=2)
    versions = ", ".join(f"{name} {version}" for name, version in fitted.versions.items())
    yield Text(f"Seed {fitted.settings.seed}. Fitted with {versions}.", lead="To reproduce.")


def naming(model: Model) -> Iterator[str]:
    """Say how the page's names for the parameters of progression differ from the fit's."""
    name = model.endpoints[0].name
    if model.endpoints[0].composite:
        yield (
            f"In the fit's posterior, the parameters of progression alone carry the name {name}: "
            f"this page's hazard_{model.labels[0]} is hazard_{name} there."
        )


def key(found: Findings) -> Iterator[Block]:
    """Give the model's own name, which the checks and methods use, for each of the analyst's."""
    rows = [[own.name, name] for name, own in found.asked.names.items() if own.name]
    if rows:
        yield Table("Names in this report.", ["In the findings", "In the model"], rows, labels=2)


def _model(found: Findings) -> Iterator[str]:
    model = found.fitted.model
    names = model.labels
    if model.illness_death:
        clock = names[0] if model.resets_clock else "the start of follow-up"
        yield (
            f"The times to {names[0]} and to {names[1]} were analysed with a Bayesian "
            f"illness-death model of three transitions: {joined(model.hazard_labels)}. The last "
            f"counted its time from {clock}."
        )
    elif model.joint:
        layout = _LAYOUTS[model.layout].format(*names)
        yield f"The times to {names[0]} and to {names[1]} were modelled jointly as {layout}."
    else:
        kind = "hazard regression" if model.hazards[0].has_tve else "proportional-hazards"
        kind = "accelerated failure time" if model.hazards[0].baseline.accelerated else kind
        kind = "mixture cure" if model.hazards[0].cure else kind
        yield f"The time to {names[0]} was analysed with a Bayesian {kind} model."
    if model.frail:
        yield _frailty(model)
    if CLUSTER_EFFECT in found.fitted.posterior:
        yield (
            f"Effects that varied by {model.cluster} were jointly Normal about the pooled ones, "
            "with estimated SDs and correlations, and were independent of the level of the hazards."
        )
    if any(own.surrogacy for own in found.shown_trials):
        yield (
            "Trial-level surrogacy was judged by the correlation of the true effects on the two "
            "endpoints, within the same fit."
        )
    if model.dependent:
        tau = "was constant" if model.tau is None else f"was fixed at {model.tau:g}"
        dependence = found.fitted.resolved.dependence
        if model.varying_dependence and dependence.terms:
            terms = model.dependence or "the hazards' covariates"
            if model.dependence and not _quotable(found, "dependence"):
                terms = f"terms of {joined(parse_formula(model.dependence).columns)}"
            tau = f"was linear in {terms} on the {model.copula.link_name} scale"
            if model.tau is not None:
                tau += f", with its value at average covariates fixed at {model.tau:g}"
        copula = copula_name(model.copula.kind)
        if model.copula.shape is None:
            yield f"The {copula} copula joined the two survival functions, and Kendall's tau {tau}."
        else:
            yield (
                f"The {copula} copula (Khoudraji's form) joined the two survival functions. It "
                f"coupled an estimated share of each hazard, and Kendall's tau of those parts "
                f"{tau}."
            )
    elif model.joint and not model.illness_death:
        yield "The two times were otherwise taken as independent."
    for outcome in outcomes(model):
        if outcome.alone and outcome.draws(found.fitted):
            yield (
                f"The {outcome.kind} hazard ratios for {outcome.event} came from a fit of that "
                "event alone, with the same terms and clusters and a piecewise-constant baseline."
            )
    if found.fitted.additions:
        yield found.fitted.additions.note
    if model.entry is not None:
        state = "event-free" if model.enters_event_free else "alive"
        yield f"Delayed entry was allowed for by conditioning on being {state} at {model.entry}."


def _frailty(model: Model) -> str:
    first, *later = (model.hazard_labels[k] for k in model.frail)
    text = f"Subjects of one {model.cluster} shared a {model.frailty.kind} frailty"
    if len(model.frail) < len(model.hazards):
        text += f" for {first}"
    if not later:
        return f"{text}."
    power = "an estimated power" if model.alpha is None else f"the fixed power {model.alpha:g}"
    if len(later) == 1:
        return f"{text}, which acted on {later[0]} with {power}."
    each = " each" if model.alpha is None else ""
    return f"{text}, which acted on {model.labels[1]} with {power}{each} before and after {first}."


def _hazards(found: Findings) -> Iterator[str]:
    fitted = found.fitted
    model = fitted.model
    for k, (label, endpoint) in enumerate(zip(model.hazard_labels, model.hazards, strict=True)):
        baseline = endpoint.baseline
        size = f" ({counted(len(baseline.labels), 'coefficient')})" if baseline.labels else ""
        strata = f", separately for each {endpoint.strata}" if endpoint.strata else ""
        yield (
            f"For {label}, the baseline hazard was {baseline.equation}{size}{strata}, "
            f"with {_effects(found, k)}."
        )
        if endpoint.cure is not None:
            columns = parse_formula(endpoint.cure).columns
            odds = f", with log odds that depended on {joined(columns)}" if columns else ""
            yield f"That held for the uncured: a share was cured of {label}{odds}."
        if varying := varying_covariates(fitted, k):
            yield f"Each {model.cluster} had its own effect of {joined(varying)} on {label}."
        if fitted.resolved.labels[f"varying_{endpoint.name}"]:
            yield (
                "An effect that changed with time was constant between the times "
                f"{joined(map(moment, endpoint.periods.starts[1:]))}, and was shrunk towards its "
                "average over the events by a random walk."
            )
        if endpoint.composite:
            yield (
                f"The data recorded {endpoint.name}, a composite of {label} and {model.labels[1]}: "
                f"an event of it at the time of {model.labels[1]} was not counted as {label}."
            )
    yield from knot_notes(fitted.resolved)
    yield from fitted.audit.recording_notes


def _outside(fitted: FittedModel) -> Iterator[str]:
    """Name the evidence that came from outside the study."""
    model = fitted.model
    for k, table in model.backgrounds.items():
        yield (
            f"The hazard of {model.labels[k]} was the sum of the general population's, from a "
            f"{table}, and of an excess that the model described. Predictions are for all causes, "
            f"and nobody outlives the age of {OLDEST:g}."
        )
    for endpoint in model.endpoints:
        if endpoint.external is not None:
            yield (
                f"The curve of {endpoint.name} was also informed by {endpoint.external}, each as "
                "a binomial count of the survivors of a period."
            )
    yield from describe_outside(model, covariate_columns(model))


def _tails(fitted: FittedModel) -> Iterator[str]:
    """Say how each baseline goes on past the data."""
    resolved = fitted.resolved
    tails: dict[str, list[str]] = {}
    for label, hazard in zip(resolved.model.hazard_labels, resolved.model.hazards, strict=True):
        tail = "kept its parametric form, and the intervals leave out the doubt about that form"
        if hazard.baseline.labels:
            tail = "kept its last value, and the intervals leave out the doubt about that"
        if hazard.baseline.walks_on and resolved.informed_until:
            tail = (
                "went on as a random walk on the log scale, with a recent trend that might last, "
                "end or turn, so that intervals widen with the horizon"
            )
        tails.setdefault(tail, []).append(label)
    yield f"The longest follow-up ended at time {moment(resolved.follow_up)}."
    for tail, labels in tails.items():
        yield f"Past the data, the baseline of {joined(labels)} {tail}."


def _effects(found: Findings, k: int) -> str:
    model = found.fitted.model
    hazard = model.hazards[k]
    formula = parse_formula(hazard.formula)
    varies = bool(found.fitted.resolved.labels[f"varying_{hazard.name}"])
    pairs = zip(formula.terms, formula.reads, strict=True)
    read = {name for term, reads in pairs if frozenset(term) in formula.varying for name in reads}
    varying = [name for name in formula.columns if varies and name in read]
    constant = [name for name in formula.columns if name not in varying]
    if k == 2 and model.onset is not None:
        constant.append(f"the {found.term(model.onset[0]).rpartition(', per ')[0]}")
    kind = "time ratios for" if hazard.baseline.accelerated else "proportional effects of"
    parts = [f"{kind} {joined(constant)}"] if constant else []
    parts += [f"effects of {joined(varying)} that changed with time"] if varying else []
    text = ", and ".join(parts) or "no covariates"
    if hazard.formula not in ("1", " + ".join(formula.columns)) and _quotable(found, hazard.name):
        text += f" (formula: {hazard.formula})"
    return text


def _quotable(found: Findings, owner: str) -> bool:
    """Return whether a formula can be quoted. One with a small group may spell out its label."""
    return not found.privacy.hidden_terms[owner]


def _sampling(fitted: FittedModel) -> Iterator[str]:
    result = fitted.diagnostics
    chains = fitted.posterior.sizes["chain"]
    draws = fitted.posterior.sizes["draw"]
    if result.sampler == "laplace":
        criteria = f"Pareto's k at most {MAX_PARETO_K}, and at least {MIN_ESS} effective draws"
        criteria = f"the approximation ({criteria})"
        yield (
            f"The posterior was represented by {chains * draws:,} draws from the Laplace "
            "approximation at its mode, resampled by Pareto-smoothed importance weights."
        )
    else:
        sampler = "Hamiltonian Monte Carlo, started at the mode,"
        trouble = " and no divergence"
        if result.sampler == "nuts":
            sampler = "the No-U-Turn sampler"
            trouble = ", no divergence and no saturated tree depth"
        criteria = (
            f"convergence (R-hat at most {MAX_R_HAT}, at least {MIN_ESS} effective draws{trouble})"
        )
        warm_up = result.warm_up or fitted.settings.tune
        retry = ", in a second attempt with safer settings" if result.retried else ""
        if result.fell_back:
            yield f"The Laplace approximation was tried, and was not safe: {result.fell_back}."
        yield (
            f"The posterior was sampled with {sampler} in {counted(chains, 'chain')} of "
            f"{draws:,} kept draws, each after {warm_up:,} of warm-up{retry}."
        )
    met = "met" if result.passed else "did NOT meet"
    yield f"It {met} the criteria for {criteria}. Intervals are central 95% posterior intervals."
