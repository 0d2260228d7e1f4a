"""What the blanks of the fitted rows were likely to be, given their outcomes and the fit."""

from dataclasses import replace

import numpy as np

from bayes_surv.core.problems import Problems
from bayes_surv.data.blanks import filled
from bayes_surv.data.candidates import FOR_A_FIT, with_candidates
from bayes_surv.data.new_rows import read_members
from bayes_surv.data.subjects import Subjects
from bayes_surv.inference.draws import count_draws, select_draws
from bayes_surv.inference.fitted import FittedModel
from bayes_surv.model.fast_likelihood import one_draw_at_a_time

_IMPUTATIONS = 100
_GOLDEN = (np.sqrt(5) - 1) / 2


def with_completed_rows(fitted: FittedModel) -> FittedModel:
    """Return a fit whose rows stand at one typical imputation, and keep all their candidates.

    Checks read that imputation, and so do averages over the fitted subjects. Subjects with like
    outcomes take evenly spread quantiles of their candidates, which leaves an average little noise.
    """
    resolved, rows = fitted.resolved, fitted.rows
    if rows is None or fitted.model.missing != "impute":
        return fitted
    histories = read_members(resolved, rows.given) if fitted.model.subject else None
    x = with_candidates(resolved, rows.fitted.covariates, rows.given, histories, FOR_A_FIT)
    if (blanks := x.blanks) is None:
        return fitted
    subjects = replace(rows.fitted, covariates=x)
    means = {name: np.median(draws, axis=0) for name, draws in fitted.values().items()}
    logs = one_draw_at_a_time(resolved, subjects.spread())(means)
    order = np.lexsort([*x.keys().T, *subjects.time, *subjects.event, blanks.size])
    picks = blanks.pick(logs, (np.argsort(order) + 0.5) * _GOLDEN % 1)
    subjects = replace(subjects, covariates=replace(x.completed(picks), blanks=blanks))
    nodes = blanks.nodes[picks[histories.owner] if histories else picks]
    table = filled(resolved.covariate_model, rows.given, Problems(rows.given.index), nodes)
    return replace(fitted, rows=replace(rows, fitted=subjects, imputed=table))


def with_imputations(fitted: FittedModel) -> Subjects:
    """Return the fitted subjects with imputations from this fit, for another model to reuse.

    A model of one endpoint could not impute blanks that go with the other's outcome.
    """
    subjects = fitted.data.fitted
    if (blanks := subjects.covariates.blanks) is None:
        return subjects
    likelihood = one_draw_at_a_time(fitted.resolved, subjects.spread())
    values, rng = fitted.values(_IMPUTATIONS), np.random.default_rng(fitted.settings.seed)
    drawn = [
        blanks.pick(likelihood(select_draws(values, i)), rng.random(len(subjects)))
        for i in range(count_draws(values))
    ]
    blanks = replace(blanks, drawn=np.array(drawn))
    return replace(subjects, covariates=replace(subjects.covariates, blanks=blanks))
