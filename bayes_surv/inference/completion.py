"""What the blanks of the fitted rows were likely to be, given their outcomes and the fit."""

from dataclasses import replace

import numpy as np
import pandas as pd

from bayes_surv.core.problems import Problems
from bayes_surv.data.blanks import filled
from bayes_surv.data.candidates import with_candidates
from bayes_surv.data.new_rows import read_members
from bayes_surv.data.resolved import ResolvedModel
from bayes_surv.data.subjects import Subjects
from bayes_surv.inference.draws import count_draws, kept_draws, select_draws
from bayes_surv.model.fast_likelihood import one_draw_at_a_time
from bayes_surv.model.margins import Values

# Both halves of a lone fit's chains go through all of them, so that its R-hat is within them.
_IMPUTATIONS = 50
_GOLDEN = (np.sqrt(5) - 1) / 2


def completed(
    resolved: ResolvedModel, values: Values, subjects: Subjects, table: pd.DataFrame
) -> tuple[Subjects, pd.DataFrame]:
    """Return the subjects and their table at one typical imputation. They keep their candidates.

    Checks read that imputation, and so do averages over the fitted subjects. Subjects with like
    outcomes take evenly spread quantiles of their candidates, which leaves an average little noise.
    """
    histories = read_members(resolved, table) if resolved.model.subject else None
    x = with_candidates(resolved, subjects.covariates, table, histories, fitting=True)
    if (blanks := x.blanks) is None:
        return subjects, table
    medians = {name: np.median(draws, axis=0) for name, draws in values.items()}
    logs = one_draw_at_a_time(resolved, replace(subjects, covariates=x).spread())(medians)
    order = np.lexsort([*blanks.known.T, *subjects.time, *subjects.event, blanks.size])
    picks = blanks.pick(logs, (np.argsort(order) + 0.5) * _GOLDEN % 1)
    nodes = blanks.nodes[picks[histories.owner] if histories else picks]
    return (
        replace(subjects, covariates=replace(x.completed(picks), blanks=blanks)),
        filled(resolved.covariate_model, table, Problems(table.index), nodes),
    )


def with_imputations(resolved: ResolvedModel, values: Values, subjects: Subjects) -> Subjects:
    """Return the subjects with imputations under a fit's draws, for another model to reuse.

    A model of one endpoint could not impute blanks that go with the other's outcome.
    """
    if (blanks := subjects.covariates.blanks) is None:
        return subjects
    likelihood, rng = one_draw_at_a_time(resolved, subjects.spread()), np.random.default_rng(0)
    drawn = [
        blanks.pick(likelihood(select_draws(values, i)), rng.random(len(subjects)))
        for i in kept_draws(count_draws(values), _IMPUTATIONS)
    ]
    blanks = replace(blanks, drawn=rng.permutation(drawn))
    return replace(subjects, covariates=replace(subjects.covariates, blanks=blanks))
