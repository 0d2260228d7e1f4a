"""Refitting an analysis over a grid of choices."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd
import xarray as xr

from bayes_surv.analysis.checks import agreement
from bayes_surv.analysis.robustness import Sensitivity
from bayes_surv.analysis.summary import parameter_table
from bayes_surv.components.component import number
from bayes_surv.core.errors import DataError, ModelError
from bayes_surv.core.progress import tracked
from bayes_surv.data.prepare import prepare
from bayes_surv.inference.refits import Job, JobResult, fit_many
from bayes_surv.inference.settings import Settings
from bayes_surv.spec.model import Model
from bayes_surv.workflow.variants import BASE, list_variants

type Runner = Callable[[Iterable[Job | JobResult]], Iterator[JobResult]]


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
        Also fit without each cluster in turn.
    crossed : bool
        Fit every combination, instead of changing one choice at a time.
    level : float
    seed, executor, folder, progress, **sampling
        As for `study`.
    """
    if folder is not None and seed is None:
        raise ModelError("Fits can only be resumed with the same seed: give seed= with folder=.")
    if leave_cluster_out and model.cluster is None:
        raise ModelError("The model has no clusters to leave out. Name their column as `cluster`.")
    base = prepare(model, data)
    settings = Settings.of(seed, **sampling)
    level = number("level", level, 0, 1)
    clusters = base.resolved.clusters if leave_cluster_out else ()
    without = {f"without {model.cluster} {label}": index for index, label in enumerate(clusters)}
    given = {"copula": copula, "frailty": frailty, "tau": tau, "alpha": alpha}
    given |= {"baseline": baseline, "priors": priors}
    variants = list_variants(model, given, crossed, len(without))

    resolved = dict.fromkeys(without, base.resolved)

    def job(label: str) -> Job | JobResult:
        if label in without:
            kept = base.subjects.covariates.cluster != without[label]
            return Job(base.resolved, base.subjects.take(kept), settings, base.resolved.per_group)
        try:
            made = prepare(variants[label], data)
        except DataError as error:
            return JobResult(xr.Dataset(), str(error))
        resolved[label] = made.resolved
        return Job(made.resolved, made.subjects, settings, made.resolved.per_group)

    def run(jobs: Iterable[Job | JobResult]) -> Iterator[JobResult]:
        return fit_many(jobs, executor, folder)

    labels = [*variants, *without]
    results = tracked(run(map(job, labels)), "Variants", len(labels), progress)
    outcomes = dict(zip(labels, results, strict=True))
    failures = {label: result.failure for label, result in outcomes.items() if result.failure}
    posteriors = {label: result.posterior for label, result in outcomes.items() if result.posterior}
    if not posteriors:
        raise ModelError(f"No variant could be fitted: {failures[BASE]}")

    ratios = _agreement(posteriors, job, run)
    tables = {}
    for label, posterior in posteriors.items():
        table = parameter_table(resolved[label], posterior, level)
        table["converged"] = label not in failures
        verdicts = ratios[label][["endpoint", "term", "agrees"]]
        tables[label] = table.join(
            verdicts.set_index(["endpoint", "term"]), on=["endpoint", "term"]
        )
    found = {label: agreement.disagreement(pairs) for label, pairs in ratios.items()}
    disagreements = {label: message for label, message in found.items() if message}
    table = pd.concat(tables, names=["variant"]).reset_index()
    return Sensitivity(
        table, failures, level, disagreements, dict(zip(without, clusters, strict=True))
    )


def _agreement(
    posteriors: Mapping[str, xr.Dataset], job: Callable[[str], Job | JobResult], run: Runner
) -> dict[str, pd.DataFrame]:
    """Return each variant's hazard ratios beside those of its endpoints alone."""
    needs = {}
    started = []

    # Most variants share their lone fits, which are run once.
    def new_jobs() -> Iterator[Job]:
        for label in posteriors:
            joint = job(label)
            assert isinstance(joint, Job)
            judged = agreement.judged_endpoints(joint.resolved)
            alone = agreement.lone_jobs(joint.resolved, joint.subjects, joint.settings, judged)
            keys = {k: lone_job.key() for k, lone_job in alone.items()}
            needs[label] = joint.resolved, keys
            for k, key in keys.items():
                if key not in started:
                    started.append(key)
                    yield alone[k]

    finished = [outcome.posterior for outcome in run(new_jobs())]
    lone = dict(zip(started, finished, strict=True))
    ratios = {}
    for label, (resolved, keys) in needs.items():
        fits = {k: lone[key] for k, key in keys.items() if lone[key]}
        ratios[label] = agreement.side_by_side(resolved, posteriors[label], fits, list(fits))
    return ratios
