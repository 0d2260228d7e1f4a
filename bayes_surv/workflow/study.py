"""Simulate and refit a design many times."""

from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

from bayes_surv.analysis.intervals import summarise
from bayes_surv.api.simulation import (
    Censoring,
    Simulated,
    censoring_times,
    draw_table,
    read_visits,
    with_outcomes,
)
from bayes_surv.components.component import as_level, count
from bayes_surv.core.columns import as_frame
from bayes_surv.core.errors import DataError, ModelError
from bayes_surv.core.progress import tracked
from bayes_surv.data.prepare import Prepared, prepare
from bayes_surv.data.resolved import ResolvedModel
from bayes_surv.data.subjects import Subjects
from bayes_surv.data.timing import Timing
from bayes_surv.inference.draws import by_element, element_names
from bayes_surv.inference.refits import Job, JobResult, fit_many, resumable
from bayes_surv.inference.settings import child_seed
from bayes_surv.model.margins import Values
from bayes_surv.model.prior_draws import draw_prior
from bayes_surv.model.simulator import draw_times
from bayes_surv.spec.model import Model, require_model
from bayes_surv.workflow.operating_characteristics import Study, summarise_study

_KEPT_DRAWS = 1000
_REDRAWS = 100


def study(
    model: Model,
    covariates: Any,
    parameters: Mapping[str, Any] | None = None,
    *,
    studies: int = 200,
    censoring: Censoring = None,
    visits: ArrayLike | None = None,
    events: int | Mapping[str, int] | None = None,
    accrual: Censoring = None,
    fit_model: Model | None = None,
    decision: Callable[[xr.Dataset], bool] | None = None,
    calibrate: bool = False,
    level: float = 0.95,
    seed: int | None = None,
    executor: Any = None,
    folder: str | Path | None = None,
    progress: bool = True,
    **sampling: Any,
) -> Study:
    """Simulate a design many times, fit each study, and report how the intervals behave.

    Parameters
    ----------
    model, covariates, parameters, censoring, visits, events, accrual
        As for `simulate`. Frailties, random censoring and any priors among the `parameters` are
        drawn anew for each study. With priors, the probability of the `decision` is the assurance.
    studies : int
    fit_model : Model, optional
        The model to fit, if it is not the one that makes the data.
    decision : callable, optional
        Takes a study's posterior and says whether the trial succeeds, such as
        ``lambda p: (p["beta_death"] < 0).mean() > 0.975``.
    calibrate : bool
        Simulation-based calibration: each study's truth is drawn from the prior. One pilot data
        set fixes the cut points and prior centres for all. It is simulated from `parameters`, or
        without them it is `covariates` itself, which must then hold outcomes. A study in which an
        endpoint has no event is drawn again, and times stay exact whatever the grid.
    level : float
    seed : int, optional
        Required with `folder`.
    executor : concurrent.futures.Executor or distributed.Client, optional
    folder : path, optional
        Finished fits are kept there, so that an interrupted or enlarged study resumes.
    progress : bool
    **sampling
        `chains`, `draws`, `tune`, `target_accept`, `method` and `backend`, as for `fit`.
    """
    require_model(model)
    studies = count("studies", studies, 2, 10**6)
    level = as_level(level)
    if calibrate and (fit_model is not None or events is not None):
        raise ModelError("A calibration has one model and one design: no fit_model, and no events.")
    settings = resumable(seed, folder, sampling)
    frame, stated = as_frame(covariates), parameters or {}
    stride = max(1, settings.chains * settings.draws // _KEPT_DRAWS)
    fit_model = fit_model or model
    require_model(fit_model, "fit_model")
    truths: list[dict[str, float]] = []
    durations: list[float] = []

    def stream(*path: int) -> np.random.Generator:
        return np.random.default_rng(child_seed(settings.seed, *path))

    def simulated(index: int) -> Simulated:
        rng = stream(1, index)
        return draw_table(model, frame, stated, censoring, visits, events, accrual, rng)

    def job(index: int, resolved: ResolvedModel, subjects: Subjects) -> Job:
        return Job(resolved, subjects, settings.reseeded(2, index), resolved.per_group, stride)

    def as_stated() -> Iterator[Job | JobResult]:
        for index in range(studies):
            table, resolved, values, stopped = simulated(index)
            truths.append(_by_label(resolved, values))
            durations.append(stopped)
            try:
                made = prepare(fit_model, table)
            except DataError as error:
                yield JobResult(xr.Dataset(), str(error))
            else:
                yield job(index, made.resolved, made.subjects)

    def from_prior(pilot: Prepared) -> Iterator[Job]:
        if model.subject is not None:
            raise ModelError(
                "A calibration needs one row a subject, since the pilot has no covariates for the "
                "time after a subject's end. Study the model at fixed `parameters` instead."
            )
        resolved, subjects = pilot.resolved, pilot.subjects
        x, entry = subjects.covariates, subjects.entry
        timing = Timing.exact(model, x)
        entered = timing.since(entry)
        seen = None if visits is None else read_visits(model, visits, len(x))
        for index in range(studies):
            rng = stream(3, index)
            # `fit` refuses an endpoint without events. Choosing studies by their data alone leaves
            # the ranks uniform, so such a study is drawn again.
            for _ in range(_REDRAWS):
                values = draw_prior(resolved, rng)
                times = draw_times(resolved.model, values, x, entered, rng)
                limits = censoring_times(model, pilot.table, censoring, rng)
                if seen:
                    time, lower, event = seen.show(timing, times, limits, entry)
                else:
                    time, event = timing.show(times, limits)
                if event.any(axis=1).all() and np.isfinite(time).all():
                    break
            truths.append(_by_label(resolved, values))
            if seen:
                table = with_outcomes(model, pilot.table, time, event, lower)
                yield job(index, resolved, prepare(model, table, resolved).subjects)
            else:
                yield job(index, resolved, subjects.exactly(time, event))

    jobs: Iterator[Job | JobResult] = as_stated()
    if calibrate:
        jobs = from_prior(prepare(model, frame if parameters is None else simulated(0).table))
    estimates = []
    fits = []
    positive: set[str] = set()
    # Theta says the same as tau.
    declared = fit_model.parameters
    reported = {name: each for name, each in declared.items() if each.meaning and name != "theta"}
    jitter = stream(4)
    results = tracked(fit_many(jobs, executor, folder), "Studies", studies, progress)
    for index, result in enumerate(results):
        posterior = result.posterior
        outcome = {"study": index, "retried": result.retried, "failure": result.failure}
        if events is not None:
            outcome["duration"] = durations[index]
        if decision:
            outcome["decision"] = bool(posterior) and _yes_or_no(decision(posterior))
        fits.append(outcome)
        for name in filter(posterior.__contains__, reported):
            for label, draws in by_element(posterior[[name]]).items():
                truth = truths[index].get(label, np.nan)
                mean, lower, upper = summarise(draws.ravel(), level)
                # The jitter makes a discrete rank exactly uniform on (0, 1).
                rank = ((draws < truth).sum() + jitter.uniform()) / (draws.size + 1)
                estimates.append(_Estimate(index, label, truth, mean, lower, upper, rank))
                if reported[name].domain[0] >= 0:
                    positive.add(label)
    if not estimates:
        raise DataError(
            f"No study gave an estimate. The first: {fits[0]['failure'] or 'no effect to report'}"
        )
    return summarise_study(pd.DataFrame(estimates), pd.DataFrame(fits), level, calibrate, positive)


def _yes_or_no(answer: Any) -> bool:
    """Refuse a probability, which would pass for a yes."""
    answer = np.asarray(answer)
    if answer.dtype != bool or answer.size != 1:
        raise ModelError(
            f"`decision` must return one True or False, and gave {answer.ravel()[:3].tolist()}. "
            'Compare with a threshold, as in (p["beta_death"] < 0).mean() > 0.975.'
        )
    return bool(answer.item())


class _Estimate(NamedTuple):
    """A parameter's mean and interval in one study, and the rank of its truth."""

    study: int
    parameter: str
    truth: float
    mean: float
    lower: float
    upper: float
    rank: float


def _by_label(resolved: ResolvedModel, values: Values) -> dict[str, float]:
    """Return the true values under the names that `by_element` gives their draws."""
    truth: dict[str, float] = {}
    for name, parameter in resolved.parameters.items():
        if parameter.meaning and name in values:
            labels = element_names(name, [resolved.labels[axis] for axis in parameter.axes])
            truth |= dict(zip(labels, np.ravel(values[name]).tolist(), strict=True))
    return truth
