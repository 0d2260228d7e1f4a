"""Changed copies of a model. Each function leaves the rest of it as it was stated."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import replace
from inspect import signature
from typing import Any

from bayes_surv.core.columns import fold
from bayes_surv.spec.endpoint import Endpoint
from bayes_surv.spec.formula import added, quoted, write_formula
from bayes_surv.spec.illness_death import IllnessDeath
from bayes_surv.spec.model import Model
from bayes_surv.spec.parameters import split_name

type Term = tuple[str, ...]


def with_options(model: Model, **options: Any) -> Model:
    """Return the model with other options, less the priors that it then has no parameter for."""
    return _with_priors(model.replace(priors=_needed(model), **options), model)


def with_each(model: Model, which: Iterable[int], change: Callable[[Endpoint], Endpoint]) -> Model:
    """Return the model with the hazards at the given positions changed."""
    chosen = set(which)
    return with_hazards(
        model, [change(h) if k in chosen else h for k, h in enumerate(model.hazards)]
    )


def with_hazards(model: Model, hazards: Sequence[Endpoint]) -> Model:
    """Return the model with other hazards, less the priors that it then has no parameter for."""
    return _with_priors(model.replace(priors=_needed(model)).with_hazards(hazards), model)


def as_illness_death(model: Model) -> Model:
    """Return the illness-death model of the same endpoints, clusters and recording."""
    shared = signature(Model).parameters.keys() & signature(IllnessDeath).parameters.keys()
    options = {name: getattr(model, name) for name in shared - {"priors"}}
    return _with_priors(IllnessDeath(*model.endpoints, **options), model)


def terms_of(hazard: Endpoint, column: str) -> list[Term]:
    """Return the terms of a hazard's formula that read a column."""
    return hazard.parsed.terms_with(column)


def with_tve(hazard: Endpoint, terms: Collection[Term]) -> Endpoint:
    """Return the hazard with effects of the `terms` that change with time."""
    formula = hazard.parsed
    varying = formula.varying | set(map(frozenset, terms))
    if varying == formula.varying:
        return hazard
    return hazard.replace(formula=write_formula(replace(formula, varying=varying)))


def with_column(hazard: Endpoint, column: str) -> Endpoint:
    """Return the hazard with a column among its covariates."""
    if terms_of(hazard, column) or hazard.is_stratified_by(column):
        return hazard
    return hazard.replace(formula=added(hazard.formula, quoted(column)))


def with_groups(hazard: Endpoint, column: str) -> Endpoint:
    """Return the hazard with an effect for each group that a column makes."""
    return hazard.replace(formula=added(hazard.formula, f"(1 | {quoted(column)})"))


def with_spline(hazard: Endpoint, column: str) -> Endpoint:
    """Return the hazard with a natural spline in place of a column that stands by itself."""
    formula = hazard.parsed
    terms = terms_of(hazard, column)
    alone = [list(map(fold, term)) for term in terms] == [[fold(column)]]
    if not alone or frozenset(terms[0]) in formula.by_cluster:
        return hazard
    spline = f"ns({quoted(column)}, df=3)"
    spline = f"tve({spline})" if frozenset(terms[0]) in formula.varying else spline
    plain = replace(formula, groupings=())
    texts = [spline if term in terms else write_formula(plain, [term]) for term in formula.terms]
    return hazard.replace(formula=added(*texts, write_formula(formula, [])))


def with_strata(hazard: Endpoint, column: str) -> Endpoint:
    """Return the hazard with a baseline for each level of a column, in place of its main effect."""
    if hazard.is_stratified_by(column):
        return hazard
    formula = hazard.parsed
    main = [term for term in terms_of(hazard, column) if len(term) == 1]
    others = [term for term in formula.terms if term not in main]
    strata = [*hazard.strata_columns, column]
    return hazard.replace(formula=write_formula(formula, others), strata=strata)


def _needed(model: Model) -> dict[str, Any]:
    """Return the priors without which a model of competing risks would be refused."""
    needed = ("tau", "theta") if model.competing else ()
    return {name: prior for name, prior in model.priors.items() if name in needed}


def _with_priors(changed: Model, model: Model) -> Model:
    free = set(changed.takes_priors)
    # Theta has another meaning in each copula.
    free -= {"theta"} if changed.copula != model.copula else set()
    kept = [name for name in model.priors if split_name(name, free)[0] in free]
    return changed.replace(priors={name: model.priors[name] for name in kept})
