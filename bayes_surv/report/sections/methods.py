"""How the results came about: each hazard's covariates, its tail, and the priors."""

from bayes_surv.analysis.effects import outcomes as outcomes
from bayes_surv.analysis.summary import knot_notes as knot_notes
from bayes_surv.components.parameter import IN_PYMC
from bayes_surv.data.covariates import covariate_columns
from bayes_surv.data.outside import describe_outside
from bayes_surv.inference.convergence import MAX_R_HAT as MAX_R_HAT
from bayes_surv.inference.convergence import MIN_ESS as MIN_ESS
from bayes_surv.inference.fitted import FittedModel
from bayes_surv.inference.laplace import MAX_PARETO_K as MAX_PARETO_K
from bayes_surv.report.trials import columns_in
from bayes_surv.spec.description import prior_texts
from bayes_surv.spec.formula import parse_formula as parse_formula
from bayes_surv.spec.life_table import OLDEST as OLDEST


def covariates(fitted: FittedModel, k: int) -> tuple[list[str], list[str], list[str]]:
    """Return hazard k's columns with a constant effect, a changing one, and one by cluster."""
    hazard = fitted.model.hazards[k]
    formula = hazard.parsed
    changes = fitted.resolved.labels[hazard.named("varying")]
    changing = columns_in(formula, formula.varying if changes else ())
    constant = [name for name in formula.columns if name not in changing]
    return constant, changing, columns_in(formula, formula.by_cluster)


def tails(fitted: FittedModel) -> dict[str, list[str]]:
    """Return the hazards by how they go on past the data: "walk", "last value" or "form"."""
    by_tail: dict[str, list[str]] = {}
    for label, hazard in zip(fitted.model.hazard_labels, fitted.model.hazards, strict=True):
        tail = "last value" if hazard.baseline.labels else "form"
        by_tail.setdefault("walk" if hazard.baseline.walks_on else tail, []).append(label)
    return by_tail


def outside_notes(fitted: FittedModel) -> list[str]:
    """Return the notes on evidence from outside the study."""
    return list(describe_outside(fitted.model, covariate_columns(fitted.model)))


def priors(fitted: FittedModel) -> dict[str, str]:
    """Return each parameter's prior in words."""
    # A saved fit may have had its priors per SD for indicators too, and then has none balanced.
    encodings = (*fitted.resolved.encodings, fitted.resolved.dependence)
    texts = prior_texts(fitted.model, any(encoding.balanced for encoding in encodings))
    stated = dict.fromkeys(fitted.resolved.in_pymc, repr(IN_PYMC))
    return {name: text for name, text in texts.items() if name.split("[")[0] not in stated} | stated
