"""A model's equations and priors as text."""

from typing import TYPE_CHECKING

from bayes_surv.spec.parameters import PER_CONTRAST

if TYPE_CHECKING:
    from bayes_surv.spec.model import Model


def describe(model: "Model") -> str:
    """Return the equations and priors, as printing a model shows them."""
    lines = [f"Joint model, {model.layout}" if model.joint else "Proportional-hazards model"]
    power = "alpha" if model.alpha is None else f"{model.alpha:g}"
    frailties = ("u * ", f"u^{power} * ")
    for k, endpoint in enumerate(model.endpoints, 1):
        frailty = "" if model.cluster is None else frailties[k - 1]
        effects = "" if endpoint.formula == "1" else f" * exp(beta * ({endpoint.formula}))"
        strata = f", by {endpoint.strata}" if endpoint.strata else ""
        lines += [
            f"  {endpoint.name} ({endpoint.time}, {endpoint.event})",
            f"    h{k}(t) = {frailty}r{k}(t){effects}",
            f"    r{k}(t) is {endpoint.baseline.equation}{strata}",
        ]
    if model.cluster is not None:
        lines.append(f"  u ~ {model.frailty.kind} (mean 1, variance eta), one per {model.cluster}")
    if model.joint:
        lines.append(f"  P(T1 > s, T2 > t) = C(S1(s), S2(t)), {model.copula.kind} copula")
    if model.dependent and model.tau is not None:
        where = " at average covariates" if _has_dependence_terms(model) else ""
        lines.append(f"  tau = {model.tau:g}{where}, fixed")
    if _has_dependence_terms(model):
        terms = model.dependence or "the hazards' covariates"
        lines.append(f"  {model.copula.link_name} tau is linear in {terms}")
    if model.entry is not None:
        state = "event-free" if model.enters_event_free else "alive"
        lines.append(f"  conditional on being {state} at {model.entry}")
    priors = (f"  {name} ~ {text}" for name, text in prior_texts(model).items())
    return "\n".join([*lines, "Priors", *priors])


def prior_texts(model: "Model", indicators: bool = True) -> dict[str, str]:
    """Return each free parameter's prior in words, with that of `indicators` if there are any."""
    texts = {}
    for own in model.parameters.values():
        text = repr(own.prior) if own.prior else own.prior_in_words
        if text and own.fixed is None:
            texts[own.name] = text if indicators else text.replace(PER_CONTRAST, "")
    return texts


def _has_dependence_terms(model: "Model") -> bool:
    return "beta_dependence" in prior_texts(model)
