"""A model's equations and priors as text."""

from typing import TYPE_CHECKING

from bayes_surv.spec.formula import added
from bayes_surv.spec.parameters import PER_CONTRAST, powers

if TYPE_CHECKING:
    from bayes_surv.spec.model import Model


def describe(model: "Model") -> str:
    """Return the equations and priors, as printing a model shows them."""
    only = model.first
    if model.recurrent:
        title = "Recurrent events" + " and a terminal event" * model.joint
    elif model.illness_death:
        title = "Illness-death model, with the first event at time s"
    elif model.joint:
        title = f"Joint model, {model.layout}"
    elif only.cure:
        title = "Cure model"
    elif only.baseline.accelerated:
        title = "Accelerated-time model"
    else:
        title = "Proportional-hazards model"
    priors = prior_texts(model)
    tau_varies = "beta_dependence" in priors
    lines = [title, *(line for k in range(len(model.hazards)) for line in _hazard(model, k))]
    if model.frail:
        whose = model.cluster or model.subject
        lines.append(f"  u ~ {model.frailty.kind} (mean 1, variance eta), one per {whose}")
    if model.joint and not (model.illness_death or model.recurrent):
        lines.append(f"  P(T1 > s, T2 > t) = C(S1(s), S2(t)), {model.copula.kind} copula")
    if model.dependent and model.tau is not None:
        where = " at average covariates" if tau_varies else ""
        lines.append(f"  tau = {model.tau:g}{where}, fixed")
    if tau_varies:
        terms = model.dependence or "the hazards' covariates"
        lines.append(f"  {model.copula.link_name} tau is linear in {terms}")
    if model.entry is not None:
        state = "event-free" if model.enters_event_free else "alive"
        lines.append(f"  conditional on being {state} at {model.entry}")
    if model.subject is not None:
        lines.append(f"  covariates change from row to row of a {model.subject}, at {model.start}")
    if model.weights is not None:
        lines.append(f"  each stands for {model.weights} identical subjects")
    if model.missing != "refuse":
        lines.append(f"  a blank is {'imputed' if model.missing == 'impute' else 'a level'}")
    return "\n".join([*lines, "Priors", *(f"  {name} ~ {text}" for name, text in priors.items())])


def prior_texts(model: "Model", indicators: bool = True) -> dict[str, str]:
    """Return each free parameter's prior in words, with that of `indicators` if there are any."""
    texts: dict[str, str] = {}
    for parameter in model.parameters.values():
        text = repr(parameter.prior) if parameter.prior else parameter.prior_in_words
        texts |= {f"{parameter.name}[{term}]": repr(prior) for term, prior in parameter.term_priors}
        if text and parameter.fixed is None:
            texts[parameter.name] = text if indicators else text.replace(PER_CONTRAST, "")
    return texts


def _hazard(model: "Model", k: int) -> list[str]:
    hazard = model.hazards[k]
    n = k + 1
    later = k == 2  # The hazard after an illness.
    frailty = ""
    if k in model.frail:
        names = [
            power.name if model.alpha is None else f"{model.alpha:g}" for power in powers(model)
        ]
        frailty = ["u * ", *(f"u^{name} * " for name in names)][model.frail.index(k)]
    formula = added(hazard.formula, model.onset[0]) if later and model.onset else hazard.formula
    effects = "" if formula == "1" else f" * exp(beta * ({formula}))"
    clock = "t - s" if later and model.resets_clock else "t"
    clock = "t - last event" if hazard.clock == "reset" else clock
    strata = f", by {' and '.join(hazard.strata_columns)}" if hazard.strata else ""
    lines = [f"h{n}(t) = {frailty}r{n}({clock}){effects}"]
    if hazard.baseline.accelerated:
        pace = f"{frailty}({clock}){effects.replace('exp(', 'exp(-', 1)}"
        lines = [f"S{n}(t) = S({pace}), where S has the hazard r{n}"]
    lines.append(f"r{n}(t) is {hazard.baseline.equation}{strata}")
    if hazard.parsed.groupings:
        lines.append(f"each (1 | group) adds Normal(0, group_sd_{hazard.name}) to its log")
    if hazard.cure is not None:
        odds = "" if hazard.cure == "1" else f", with log odds that are linear in {hazard.cure}"
        lines.append(f"that holds for the uncured; a share is cured{odds}")
    if min(k, 1) in model.backgrounds:
        lines.append(f"it is the excess over a {hazard.background}")
    if hazard.external is not None and not later:
        lines.append(f"informed by {hazard.external}")
    return [f"  {hazard.name} ({hazard.time}, {hazard.event})", *(f"    {line}" for line in lines)]
