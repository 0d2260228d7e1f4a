"""Many fits, on any executor, with finished ones kept on disk."""

import json
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Executor, Future
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from bayes_surv import __version__
from bayes_surv.core.arrays import Floats
from bayes_surv.core.errors import ModelError
from bayes_surv.data.resolved import ResolvedModel
from bayes_surv.data.subjects import Subjects
from bayes_surv.inference.additions import ExtendedModel
from bayes_surv.inference.fitted import FittedModel
from bayes_surv.inference.sampling import sample
from bayes_surv.inference.sealed import is_intact, parse, write_sealed
from bayes_surv.inference.settings import Settings

# Enough to keep a large cluster busy, without holding every job's data at once.
_IN_FLIGHT = 256


@dataclass(frozen=True, eq=False)
class Job:
    """One fit. Its result keeps every `stride`th draw, less the parameters in `drop`."""

    resolved: ResolvedModel
    subjects: Subjects
    settings: Settings
    drop: tuple[str, ...] = ()
    stride: int = 1

    def key(self) -> str:
        """Return a digest of everything that the result depends on."""
        model, subjects = self.resolved.model, self.subjects
        options = [
            __version__,
            self.resolved.to_dict(),
            vars(self.settings),
            self.drop,
            self.stride,
        ]
        if model.dependent:  # A user's copula can change under one name.
            term = model.copula.log_term(0.3, 0.7, 1.0, 1.0, model.copula.theta(0.5))
            options.append(f"{float(term):.8g}")
        digest, x = sha256(json.dumps(options).encode()), subjects.covariates
        for array in (*vars(subjects.intervals).values(), x.keys(), x.counts):
            digest.update(np.ascontiguousarray(array))
        return digest.hexdigest()[:32]


@dataclass(frozen=True, eq=False)
class JobResult:
    """A job's draws, with why it failed the verdict. Without draws, `posterior` is empty."""

    posterior: xr.Dataset
    failure: str = ""
    retried: bool = False


def fit_many(
    jobs: Iterable[Job | JobResult], executor: Any = None, folder: str | Path | None = None
) -> Iterator[JobResult]:
    """Yield each job's result, in order. A `JobResult` among the jobs is passed through.

    Parameters
    ----------
    jobs : iterable
    executor : concurrent.futures.Executor or distributed.Client, optional
        Every job carries its seed, so the results are those of a serial run.
    folder : path, optional
        Each result is written there under its job's digest, and read back instead of refitted
        unless it is damaged.
    """
    executor = as_executor(executor)
    if folder is not None:
        folder = Path(folder).expanduser()
        folder.mkdir(parents=True, exist_ok=True)
    waiting: deque[_Started] = deque()
    try:
        for job in jobs:
            waiting.append(_start(job, executor, folder))
            while waiting and (waiting[0].kept.done() or len(waiting) >= _IN_FLIGHT):
                yield waiting.popleft().kept.result()
        while waiting:
            yield waiting.popleft().kept.result()
    finally:
        for started in waiting:
            started.running.cancel()


def resumable(seed: Any, folder: str | Path | None, sampling: dict[str, Any]) -> Settings:
    """Return the settings of many fits. Those in a `folder` are found again only by their seed."""
    if folder is not None and seed is None:
        raise ModelError("Fits can only be resumed with the same seed: give seed= with folder=.")
    return Settings.of(seed, **sampling)


def as_executor(executor: Any) -> Executor | None:
    """Return a user's executor, or that of a Dask client."""
    if hasattr(executor, "get_executor"):
        executor = executor.get_executor(pure=False)
    if executor is not None and not hasattr(executor, "submit"):
        raise ModelError("executor must be a concurrent.futures.Executor or a Dask client.")
    return executor


def refit_without(
    fitted: FittedModel,
    left_out: Iterable[tuple[int, Floats]],
    executor: Any,
    folder: str | Path | None,
) -> Iterator[JobResult]:
    """Refit without each numbered set of subjects, which gives a count for every fitted row.

    An extended model is refitted here.
    """
    subjects = fitted.data.fitted
    seeded = ((fitted.settings.reseeded(6, n), subjects.count - gone) for n, gone in left_out)
    if fitted.additions is None:
        jobs = (Job(fitted.resolved, subjects.counted(left), settings) for settings, left in seeded)
        yield from fit_many(jobs, executor, folder)
        return
    for settings, left in seeded:
        extended = fitted.additions.for_refits().keeping(left / np.maximum(subjects.count, 1))
        yield run_job(Job(fitted.resolved, subjects, settings), extended)


def run_job(job: Job, extended: ExtendedModel | None = None, retry: bool = True) -> JobResult:
    """Fit one job. Compiled models stay with the process, so a worker compiles each once."""
    try:
        sampled = sample(job.resolved, job.subjects, job.settings, retry=retry, extended=extended)
    except RuntimeError as error:  # how nutpie reports a density that it cannot start from
        return JobResult(xr.Dataset(), f"the sampler stopped: {error}")
    kept = sampled.posterior.drop_vars(job.drop, errors="ignore")
    verdict = sampled.diagnostics
    thinned = kept.isel(draw=slice(None, None, job.stride)).copy(deep=True)
    return JobResult(thinned, "; ".join(verdict.failures), verdict.retried)


class _Started(NamedTuple):
    """A job's result when its fit is `running`, and when it has also been `kept` on disk."""

    running: Future[JobResult]
    kept: Future[JobResult]


def _start(job: Job | JobResult, executor: Executor | None, folder: Path | None) -> _Started:
    """Submit a job, unless its result is known or there is no executor."""
    kept: Future[JobResult] = Future()
    path = folder / f"{job.key()}.nc" if folder and isinstance(job, Job) else None

    def keep(done: Future[JobResult]) -> None:
        try:
            kept.set_result(_keep(done.result(), path))
        except BaseException as error:
            kept.set_exception(error)

    if isinstance(job, JobResult):
        kept.set_result(job)
    elif path and path.exists() and is_intact(content := path.read_bytes()):
        stored = parse(content).to_dataset()
        kept.set_result(JobResult(stored.drop_attrs(), **json.loads(stored.attrs["verdict"])))
    elif executor is None:
        kept.set_result(_keep(run_job(job), path))
    else:
        running = executor.submit(run_job, job)
        # Kept as soon as it ends, not when its turn comes, so an interruption loses nothing.
        running.add_done_callback(keep)
        return _Started(running, kept)
    return _Started(kept, kept)


def _keep(result: JobResult, path: Path | None) -> JobResult:
    """Write a job's result to `path`, if there is one, and return it."""
    if path:
        verdict = json.dumps({"failure": result.failure, "retried": result.retried})
        write_sealed(path, xr.DataTree(result.posterior.assign_attrs(verdict=verdict)))
    return result
