"""Refitting an analysis over a grid of choices."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd
import xarray as xr

from bayes_surv.analysis.checks import agreement
from bayes_surv.analysis.robustness import Sensitivity
from bayes_surv.analysis.summary import parameter_table
from bayes_surv.components.component import as_level
from bayes_surv.core.errors import DataError, ModelError
from bayes_surv.core.progress import tracked
from bayes_surv.data.prepare import prepare
from bayes_surv.data.resolved import ResolvedModel
from bayes_surv.inference.refits import Job, JobResult, fit_many, resumable
from bayes_surv.spec.model import Model
from bayes_surv.workflow.variants import BASE, list_variants

_RATIO = ["endpoint", "term"]


def sensitivity(
    model: Model,
    data: Any,
    *,
    copula: Sequence[Any] = (),
    frailty: Sequence[Any] = (),
    tau: Sequence[float | None] = (),
    alpha: Sequence[float | None] = (),
    baseline: Sequence[Any] = (),
    priors: Sequence[Mapping[str, Any]] = (),
    leave_cluster_out: bool = False,
    crossed: bool = False,
    level: float = 0.95,
    seed: int | None = None,
    executor: Any = None,
    folder: str | Path | None = None,
    progress: bool = True,
    **sampling: Any,
) -> Sensitivity:
    """Fit a model again under other choices, and gather the results in one table.

    Each variant's hazard ratios are also held against those of its endpoint fitted alone.

    Parameters
    ----------
    model : Model
    data : DataFrame
    copula, frailty, tau, alpha, baseline, priors : list
        The values to try. None estimates tau or alpha, a baseline applies to every endpoint, and
        each dict of priors is added to the model's own.
    leave_cluster_out : bool
        Also fit without each cluster in turn. For a model without a `cluster`, those are the
        groups of its first term such as ``(1 | site)``.
    crossed : bool
        Fit every combination, instead of changing one choice at a time.
    level : float
    seed, executor, folder, progress, **sampling
        As for `study`.
    """
    settings = resumable(seed, folder, sampling)
    level = as_level(level)
    base = prepare(model, data)
    left_out: dict[str, str] = {}
    if leave_cluster_out:
        if not model.group_columns:
            raise ModelError(
                "The model has no clusters to leave out. Name their column as `cluster`."
            )
        term, codes = base.resolved.partitions(base.subjects.covariates)[0]
        left_out = {f"without {term.name} {label}": label for label in term.labels}
    given = {"copula": copula, "frailty": frailty, "tau": tau, "alpha": alpha}
    given |= {"baseline": baseline, "priors": priors}
    variants = list_variants(model, given, crossed, len(left_out))

    def job(label: str) -> Job | JobResult:
        try:
            made = prepare(variants[label], data) if label in variants else base
        except DataError as error:
            return JobResult(xr.Dataset(), str(error))
        subjects = made.subjects
        if label in left_out:
            subjects = subjects.take(codes != term.labels.index(left_out[label]))
        return Job(made.resolved, subjects, settings, made.resolved.per_group)

    labels = [*variants, *left_out]
    results = fit_many(map(job, labels), executor, folder)
    outcomes = dict(zip(labels, tracked(results, "Variants", len(labels), progress), strict=True))
    failures = {label: result.failure for label, result in outcomes.items() if result.failure}
    posteriors = {label: result.posterior for label, result in outcomes.items() if result.posterior}
    if not posteriors:
        raise ModelError(f"No variant could be fitted: {failures[BASE]}")

    tables, disagreements = {}, {}
    for label, resolved, lone in _fitted_alone(posteriors, job, executor, folder):
        ratios = agreement.side_by_side(resolved, posteriors[label], lone, list(lone))
        table = parameter_table(resolved, posteriors[label], level)
        table["converged"] = label not in failures
        tables[label] = table.join(ratios.set_index(_RATIO)["agrees"], on=_RATIO)
        if message := agreement.disagreement(ratios):
            disagreements[label] = message
    table = pd.concat(tables, names=["variant"]).reset_index()
    return Sensitivity(table, failures, level, disagreements, left_out)


def _fitted_alone(
    labels: Iterable[str], job: Callable[[str], Any], executor: Any, folder: str | Path | None
) -> Iterator[tuple[str, ResolvedModel, dict[int, xr.Dataset]]]:
    """Yield each variant's label and model, and the draws of its judged endpoints alone."""
    needs = []
    started = []

    # Most variants share their lone fits, which are run once.
    def new_jobs() -> Iterator[Job]:
        for label in labels:
            joint = job(label)
            resolved = joint.resolved
            judged = agreement.judged_endpoints(resolved)
            alone = agreement.lone_jobs(resolved, joint.subjects, joint.settings, judged)
            keys = {k: lone_job.key() for k, lone_job in alone.items()}
            needs.append((label, resolved, keys))
            for k, key in keys.items():
                if key not in started:
                    started.append(key)
                    yield alone[k]

    finished = [outcome.posterior for outcome in fit_many(new_jobs(), executor, folder)]
    draws = dict(zip(started, finished, strict=True))
    for label, resolved, keys in needs:
        yield label, resolved, {k: draws[key] for k, key in keys.items() if draws[key]}
