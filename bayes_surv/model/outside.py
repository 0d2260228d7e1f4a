"""The likelihood of outside counts, as the terms of two subjects a row: a survivor, and one not.

    survivors * log P + (at_risk - survivors) * log(1 - P),   P = expected * S(stop) / S(start)

The counts belong to no cluster, and have a frailty of 1.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bayes_surv.core.arrays import Array, Floats, Namespace
from bayes_surv.data.outside import Outside, outside_covariates
from bayes_surv.data.resolved import ResolvedModel
from bayes_surv.data.subjects import Covariates
from bayes_surv.model.likelihood import Likelihood
from bayes_surv.model.margins import Values
from bayes_surv.model.terms import Pattern, Term, outlasting

#: The name of their potential in a PyMC model.
OUTSIDE = "outside_counts"


class Evidence(NamedTuple):
    """Subjects as the likelihood takes them, each standing for `counts` identical ones."""

    covariates: Covariates
    patterns: list[Pattern]
    counts: Floats


def outside_evidence(resolved: ResolvedModel) -> Evidence:
    """Return the survivors of each row of outside counts, each followed by the others."""
    rows = [outside for outside in resolved.outside for _ in range(2)]
    x = outside_covariates(rows, resolved.encodings)
    patterns: list[Pattern] = []
    counts: list[float] = []
    for position, outside in enumerate(resolved.outside):
        start, stop, at_risk, survivors = outside_counts(resolved, outside)
        pair = np.array([2 * position]), np.array([2 * position + 1])
        entry = _survival(resolved, outside, x.take(pair[0]), start, 1.0)
        lasting = _survival(resolved, outside, x.take(pair[0]), stop, outside.expected)
        ending = entry + [replace(term, weight=-term.weight) for term in lasting]
        patterns += [Pattern(pair[0], lasting, entry), Pattern(pair[1], ending, entry)]
        counts += [survivors, at_risk - survivors]
    return Evidence(x, patterns, np.array(counts))


def outside_counts(resolved: ResolvedModel, outside: Outside) -> Floats:
    """Return a row's start, stop, number at risk and survivors."""
    external = resolved.model.endpoints[outside.endpoint].external
    assert external is not None
    return external.counts[:, outside.row]


def outside_log_probabilities(resolved: ResolvedModel, values: Values, xp: Namespace = np) -> Array:
    """Return log P and log(1 - P) of each row in turn."""
    x, patterns, _ = outside_evidence(resolved)
    effects = [np.zeros(1)] * len(resolved.model.hazards)
    return Likelihood(resolved.model, values, x, patterns, xp).given(effects)


def outside_log_likelihood(resolved: ResolvedModel, values: Values, xp: Namespace = np) -> Array:
    """Return the log-likelihood of all outside counts, without the binomial coefficients."""
    if not resolved.outside:
        return 0.0
    return outside_log_probabilities(resolved, values, xp) @ outside_evidence(resolved).counts


def _survival(
    resolved: ResolvedModel, outside: Outside, x: Covariates, time: float, factor: float
) -> list[Term]:
    model = resolved.model
    passed = resolved.timing(x).since(np.array([time]))
    if not model.is_forestalled(outside.endpoint):
        passed[np.arange(len(passed)) != outside.endpoint] = 0
    terms = outlasting(model, passed, np.array([sum(resolved.crude_rates)]))
    return [replace(term, weight=factor * term.weight) for term in terms]
