"""The models of a sensitivity analysis."""

from collections.abc import Mapping
from itertools import product
from math import prod
from typing import Any

import numpy as np

from bayes_surv.components.catalogue import as_baseline, as_copula, as_frailty, as_prior
from bayes_surv.components.component import must_be
from bayes_surv.components.horseshoe import Horseshoe
from bayes_surv.core.errors import ModelError
from bayes_surv.spec.model import Model
from bayes_surv.spec.parameters import powers, split_name

BASE = "base model"
_MOST_VARIANTS = 1000


def list_variants(
    model: Model, given: Mapping[str, Any], crossed: bool, others: int
) -> dict[str, Model]:
    """Return the base model and its changes by label. `others` more variants count to the limit."""
    choices = {}
    for option, values in given.items():
        values = list(values) if isinstance(values, list | tuple | np.ndarray) else [values]
        if values:
            choices[option] = values
    _check_choices(model, choices, crossed)
    sizes = list(map(len, choices.values()))
    total = others + (prod(sizes) if crossed and sizes else sum(sizes))
    if not 0 < total <= _MOST_VARIANTS:
        raise ModelError(
            f"That makes {total} variants; give 1 to {_MOST_VARIANTS}, as in copula=['gumbel']."
        )

    changes = [{option: value} for option, values in choices.items() for value in values]
    if crossed:
        changes = [dict(zip(choices, values, strict=True)) for values in product(*choices.values())]
    variants = {BASE: model}
    for change in changes:
        variant = changed(model, change)
        if variant not in variants.values():
            used = (item for item in change.items() if item[0] != "tau" or variant.dependent)
            variants[", ".join(choice_label(*item) for item in used)] = variant
    return variants


def _check_choices(model: Model, choices: Mapping[str, list[Any]], crossed: bool) -> None:
    if not model.frail and choices.keys() & {"alpha", "frailty"}:
        cause = "no clusters" if model.cluster is None else "a baseline for each cluster"
        raise ModelError(f"The model has {cause}, so no frailty or alpha.")
    if not model.joint and choices.keys() & {"alpha", "copula"}:
        raise ModelError("A model of one endpoint has no alpha or copula to vary.")
    if model.illness_death and choices.keys() & {"tau", "copula"}:
        raise ModelError("An illness-death model has no copula or tau to vary.")
    copulas = choices["copula"] if crossed and "copula" in choices else [model.copula]
    has_tau = any(as_copula(copula).has_parameter for copula in copulas)
    if choices.get("tau", [None]) != [None] and not has_tau:
        raise ModelError(
            "The independence copula has no tau to vary. Give the model another, such as "
            "copula='clayton' with tau=0.",
            options=["copula", "tau"],
        )


def changed(model: Model, change: dict[str, Any]) -> Model:
    """Return the changed model, without those of its options that the change makes void."""
    options = dict(change)
    added = options.pop("priors", {})
    if not isinstance(added, Mapping):
        raise must_be("Each of `priors`", "a dict from posterior names to priors", added)
    void = set()
    if "baseline" in options:
        baseline = as_baseline(options.pop("baseline"))
        options["endpoints"] = [each.replace(baseline=baseline) for each in model.endpoints]
        options |= {"after_baseline": None} if model.illness_death else {}
        void = _of_the_baseline(model, baseline.accelerated)
    copula = as_copula(options.get("copula", model.copula))
    independent = not (model.illness_death or copula.has_parameter)
    if options.get("alpha") is not None:
        void |= {alpha.name for alpha in powers(model)}
    if independent:
        options["tau"] = None
    if independent or options.get("tau") is not None:
        void |= {"tau", "theta"}
    if independent or options.get("tau", model.tau) == copula.tau_range[0]:
        options["dependence"] = None
        void.add("beta_dependence")
    if copula != model.copula and (shape := model.copula.shape) is not None:
        void |= {p.name for p in model.parameters.values() if p.symbol == shape.symbol}
    if copula != model.copula and "theta" in model.priors.keys() - void:
        raise ModelError("theta differs in meaning between copulas: put its prior on tau instead.")
    # A prior for one term, such as beta_death[arm], goes with its parameter.
    kept = {
        name: prior for name, prior in model.priors.items() if split_name(name, void)[0] not in void
    }
    return model.replace(**options, priors={**kept, **added})


def _of_the_baseline(model: Model, accelerated: bool) -> set[str]:
    """Return the parameters whose priors lose their meaning under another baseline."""
    # A belief about a hazard ratio is none about a time ratio, which points the other way.
    turned = {hazard.name for hazard in model.hazards if hazard.baseline.accelerated != accelerated}
    return {
        p.name
        for p in model.parameters.values()
        if p.role in ("hazard", "shape")
        or p.symbol == "roughness"
        or (p.role == "effect" and p.endpoint in turned and not isinstance(p.prior, Horseshoe))
    }


def choice_label(option: str, value: Any) -> str:
    """Return a choice in words, such as "weibull baseline"."""
    if option == "priors":
        return ", ".join(f"{name} ~ {as_prior(prior)}" for name, prior in value.items())
    if option in ("tau", "alpha"):
        return f"{option} estimated" if value is None else f"{option} = {value:g}"
    readers: dict[str, Any] = {"copula": as_copula, "frailty": as_frailty, "baseline": as_baseline}
    stored = readers[option](value).to_dict()
    kind = stored.pop("kind")
    details = ", ".join(f"{name}={setting}" for name, setting in stored.items())
    return f"{kind} {option}" + (f" ({details})" if details else "")
