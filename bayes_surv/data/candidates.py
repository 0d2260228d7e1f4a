"""For each subject with blanks, the complete subjects that it could be."""

from dataclasses import replace

import numpy as np
import pandas as pd

from bayes_surv.core.arrays import Ints
from bayes_surv.core.histories import Histories
from bayes_surv.core.problems import Problems
from bayes_surv.data.blanks import check_whole, filled, incomplete, known_nodes
from bayes_surv.data.changing import by_subject
from bayes_surv.data.covariates import apply_covariates
from bayes_surv.data.resolved import ResolvedModel
from bayes_surv.data.subjects import Blanks, Covariates


def with_candidates(
    resolved: ResolvedModel,
    x: Covariates,
    frame: pd.DataFrame,
    histories: Histories | None = None,
    fitting: bool = False,
) -> Covariates:
    """Return the subjects `x` of a valid table with their `blanks`, and at their mean designs."""
    covariates = resolved.covariate_model
    if covariates is None or resolved.model.missing != "impute":
        return x
    subjects = frame.iloc[histories.first] if histories else frame
    problems = Problems(frame.index)
    if histories:
        check_whole(resolved.model, covariates, frame, histories, problems)
        problems.by_owner(histories.owner, x.index).refuse()
    if not (lacking := incomplete(covariates, subjects)).any():
        return x
    known = known_nodes(covariates, subjects)
    subject, nodes, log_weight = covariates.candidates(known, lacking, fitting)
    candidates, problems = _encoded(resolved, frame, histories, subject, nodes)
    if problems:  # A combination may be impossible, such as a stratum that nobody is in.
        kept = ~problems.invalid
        if len(np.unique(subject[kept])) < len(x):
            problems.by_owner(subject, x.index).refuse()
        subject, nodes, log_weight = subject[kept], nodes[kept], log_weight[kept]
        candidates, _ = _encoded(resolved, frame, histories, subject, nodes)
    size = np.bincount(subject)
    first = np.cumsum(size) - size
    log_weight -= np.logaddexp.reduceat(log_weight, first)[subject]
    weight = np.exp(log_weight)[:, None]
    means = tuple(np.add.reduceat(weight * design, first) for design in candidates.design)
    return replace(
        x, design=means, blanks=Blanks(candidates, nodes, log_weight, first, size, known)
    )


def _encoded(
    resolved: ResolvedModel,
    frame: pd.DataFrame,
    histories: Histories | None,
    subject: Ints,
    nodes: Ints,
) -> tuple[Covariates, Problems]:
    """Encode a copy of each `subject`, with its blanks at the `nodes`."""
    row, copy = subject, np.arange(len(subject))
    if histories:
        rows_of = pd.Series(np.arange(len(frame)), histories.owner)
        row = rows_of.loc[subject].to_numpy()
        copy = copy.repeat(np.bincount(histories.owner)[subject])
    rows = frame.iloc[row]
    problems = Problems(rows.index)
    rows = filled(resolved.covariate_model, rows, problems, nodes[copy])
    x = apply_covariates(resolved, rows, problems, new_clusters=True)
    if histories:
        x = by_subject(resolved, x, rows, Histories(pd.Categorical(copy), histories.start[row]))
    return x, problems.by_owner(copy, x.index)
