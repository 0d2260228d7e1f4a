"""Simulating a table that `bs.fit` takes."""

from collections.abc import Callable, Mapping
from functools import partial
from itertools import count
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from bayes_surv.api.protocol import drawn_truth, stopping_date
from bayes_surv.api.recurrent_simulation import draw_rows
from bayes_surv.components.component import number
from bayes_surv.core.arrays import Bools, Floats, is_last
from bayes_surv.core.columns import as_frame, as_list, column
from bayes_surv.core.errors import DataError, ModelError
from bayes_surv.core.limits import check_rows
from bayes_surv.core.problems import Problems, strictly
from bayes_surv.core.times import read_times
from bayes_surv.data.counts import read_counts
from bayes_surv.data.new_rows import read_covariates
from bayes_surv.data.planned import PlannedRows
from bayes_surv.data.prepare import resolve_on_covariates
from bayes_surv.data.resolved import ResolvedModel
from bayes_surv.data.subjects import Covariates
from bayes_surv.inference.settings import as_seed, child_seed
from bayes_surv.model.simulator import draw_times
from bayes_surv.model.visits import Visits
from bayes_surv.spec.endpoint import Endpoint
from bayes_surv.spec.model import Model, require_model

type Censoring = (
    float | str | Floats | Callable[[np.random.Generator, int], Floats] | Mapping[str, Any] | None
)


def simulate(
    model: Model,
    covariates: Any,
    parameters: Mapping[str, Any],
    *,
    censoring: Censoring = None,
    visits: ArrayLike | None = None,
    events: int | Mapping[str, int] | None = None,
    accrual: Censoring = None,
    seed: int | np.random.Generator | None = None,
) -> pd.DataFrame:
    """Simulate a study from known parameters.

    Parameters
    ----------
    model : Model
        A piecewise baseline with several rates needs its `cuts`, and a spline its `knots`. With
        `time_grid`, times are recorded on that grid, and follow-up ends on it. With `renewal`,
        events come at renewals, and at time 0 too if `parameters` has ``at_start_<endpoint>``.
    covariates : DataFrame
        One row per subject, with the model's covariate, cluster and entry columns. With `subject`
        and `start`, a row for each planned change. With `weights`, the result has a row for each
        subject counted. Recurrent events add a row after each, and need no `subject` or `start`
        column; their hazard is that before any event.
    parameters : dict
        By posterior name: ``hazard_<endpoint>`` (per unit of time, at average covariates),
        ``beta_<endpoint>`` (a number, a list in formula order, or a dict by term), ``tau`` or
        ``theta``, ``eta`` and ``alpha``, and a baseline's ``shape_`` or ``growth_<endpoint>``.
        Unless given, ``beta_dependence`` and ``drift_<endpoint>`` are 0, ``alpha`` and
        ``coupling_<endpoint>`` are 1, and ``frailty`` is drawn. In an illness-death model, names
        end in ``<terminal>_before`` and ``<terminal>_after``, and ``alpha`` serves both.
        A `Prior` in place of a number is drawn from. ``median_<endpoint>`` sets the baseline by the
        median in the arm that ``control`` names, as in ``"control": {"arm": "placebo"}``.
    censoring : float, array, str, callable or dict, optional
        The time at which follow-up ends: one for all, one per subject, a column's name, or a
        function ``(rng, n) -> times``. A dict gives each endpoint its own. The default is never.
    visits : float or array, optional
        When the endpoints that have `time_lower` are looked for: the time between visits, a list
        of their times, or such a list for each subject. Without it, their times are exact.
    events : int or dict, optional
        Stop the trial at this many events of the last endpoint, or of the one that a dict names.
        Whoever has not joined by then, or on a `time_grid` has had no whole period, is left out.
    accrual : float, array, str or callable, optional
        For `events`: the time over which the subjects join at a uniform rate, or when each does.
    seed : int, optional

    Returns
    -------
    pandas.DataFrame
        `covariates` with the time and event columns that the model names.
    """
    require_model(model)
    # Covariates made by default_rng(seed) would share their random numbers with the outcomes.
    rng = np.random.default_rng(child_seed(as_seed(seed), 6))
    frame = as_frame(covariates)
    return draw_table(model, frame, parameters, censoring, visits, events, accrual, rng).table


class Simulated(NamedTuple):
    """A simulated `table`, the model and the `values` that made it, and when it was `stopped`."""

    table: pd.DataFrame
    resolved: ResolvedModel
    values: dict[str, Floats]
    stopped: float


def draw_table(
    model: Model,
    frame: pd.DataFrame,
    parameters: Mapping[str, Any],
    censoring: Censoring,
    visits: ArrayLike | None,
    events: Any,
    accrual: Censoring,
    rng: np.random.Generator,
) -> Simulated:
    """Return `frame` with outcomes drawn from `rng`."""
    if not isinstance(parameters, Mapping):
        raise ModelError("parameters must be a dict from posterior names to values.")
    if events is None and accrual is not None:
        raise ModelError("`accrual` needs `events`. For a trial of fixed length, give `censoring`.")
    if model.weights:
        frame = _single_subjects(model, frame)
    resolved = resolve_on_covariates(model, frame, parameters)

    def read(rows: pd.DataFrame) -> Covariates:
        if model.subject:
            return PlannedRows.of(model, rows).covariates(resolved)
        return read_covariates(resolved, rows)

    resolved, values = drawn_truth(resolved, parameters, frame, read, rng)
    if model.recurrent and visits is None:
        if events is not None:
            raise ModelError("A trial of recurrent events ends by `censoring`, not by `events`.")
        limits_of = partial(censoring_times, model, censoring=censoring, rng=rng)
        rows = draw_rows(model, frame, resolved, values, limits_of, rng)
        return Simulated(with_outcomes(model, *rows), resolved, values, np.inf)
    planned = PlannedRows.of(model, frame) if model.subject else None
    x = read(frame)
    frame = planned.first_rows if planned else frame
    timing = resolved.timing(x)
    entry = (
        strictly(read_times, column(frame, model.entry), model.time_unit)
        if model.entry
        else np.zeros(len(x))
    )
    limits = censoring_times(model, frame, censoring, rng)
    if planned and model.joint and model.layout == "paired":
        raise ModelError(
            "A subject's rows end with its last endpoint, so they cannot hold a paired event that "
            "comes later. Simulate paired endpoints with one row a subject."
        )
    step, reading = model.time_grid, model.grid_reading or "end"
    if step and entry.any() and reading in ("start", "nearest"):
        raise ModelError("Times that are rounded down can precede entry: use grid_reading='end'.")
    times = draw_times(resolved.model, values, x, timing.since(entry), rng)

    # Follow-up ends with a period, so that no event's period reaches past it.
    period = step if step and reading in ("start", "end") else 0

    def record(limits: Floats) -> tuple[Floats, Floats, Bools]:
        if period:
            limits = np.maximum(np.floor(limits / period + 1e-9), 1) * period
        if visits is not None:
            return read_visits(model, visits, len(x)).show(timing, times, limits, entry)
        time, event = timing.show(times, limits)
        if reading == "nearest":
            time = np.stack([clock.record(time[k]) for k, clock in enumerate(timing.clocks)])
        return time, time, event

    time, lower, event = record(limits)
    stopped, joined, enrolled = np.inf, np.zeros(len(x)), np.ones(len(x), bool)
    if events is not None:
        if accrual is not None:
            joined = censoring_times(model, frame, accrual, rng, "accrual")[0]
            if not np.isfinite(joined).all():
                raise ModelError("`accrual` must give every subject one finite time of joining.")
            joined = joined * rng.uniform(size=len(x)) if isinstance(accrual, Real) else joined
        known = time + (period if reading == "start" else 0)
        stopped = stopping_date(model, events, joined + known - entry, event)
        # The last event must not be lost to rounding error.
        followed = stopped * (1 + 1e-12) - joined
        enrolled = followed >= period
        limits = np.minimum(limits, entry + np.where(enrolled, followed, period or 1))
        time, lower, event = record(limits)
    if model.entry and ((limits[-1] <= entry) | (time[-1] <= entry)).any():
        raise DataError("Censoring, and any last visit, must come after entry for every subject.")
    if not np.isfinite(time).all():
        raise ModelError("Some subjects never have the event at these parameters. Give censoring.")
    if planned:
        # No row begins within rounding error of its subject's end.
        frame, pieces = planned.lived(np.arange(len(x)), np.zeros(len(x)), time[-1] * (1 - 1e-9))
        subject = pieces.span
        time, lower, event = time[:, subject], lower[:, subject], event[:, subject]
        enrolled = enrolled[subject]
        # A first event that ends nothing is repeated in every row.
        earlier = ~is_last(subject)
        ending = np.s_[0 if model.competing else -1 :, earlier]
        time[ending] = lower[ending] = pieces.stop[earlier]
        event[ending] = False
    table = with_outcomes(model, frame, time, event, lower)
    return Simulated(table if enrolled.all() else table[enrolled], resolved, values, stopped)


def _single_subjects(model: Model, frame: pd.DataFrame) -> pd.DataFrame:
    """Return a subject for each one counted, since identical subjects part ways."""
    problems = Problems(frame.index)
    counts = read_counts(model, frame, problems)
    problems.refuse()
    name = str(model.weights if counts is None else column(frame, model.weights).name)
    if counts is not None and (counts != 1).any():
        if model.subject:
            raise DataError("To simulate several rows a subject, give each subject its own rows.")
        check_rows(int(counts.sum()))
        frame = frame.iloc[np.repeat(np.arange(len(frame)), counts.astype(int))]
        frame = frame.reset_index(drop=True)
    return frame.assign(**{name: 1})


def read_visits(model: Model, visits: ArrayLike, subjects: int) -> Visits:
    """Return the visits that a user states, for so many subjects."""
    if not any(endpoint.time_lower for endpoint in model.endpoints):
        raise ModelError("`visits` needs an endpoint with `time_lower`.", options=["time_lower"])
    if not np.ndim(visits):
        return Visits(every=number("visits", visits, 0))
    try:
        times = np.asarray(visits, float)
        times = np.broadcast_to(times, (subjects, times.shape[-1]))
    except ValueError:
        raise ModelError("`visits` is a number, a list of times, or one list a subject.") from None
    if not (np.diff(times, prepend=0) > 0).all():
        raise ModelError("The times of `visits` must be positive and increasing.")
    return Visits(times=times)


def censoring_times(
    model: Model,
    frame: pd.DataFrame,
    censoring: Censoring,
    rng: np.random.Generator,
    option: str = "censoring",
) -> Floats:
    """Return the (endpoints, n) times at which follow-up ends, or those of another `option`."""

    def read(rule: Any) -> Floats:
        rule = np.inf if rule is None else rule
        rule = column(frame, rule) if isinstance(rule, str) else rule
        rule = rule(rng, len(frame)) if callable(rule) else rule
        if isinstance(rule, pd.Series) and not rule.index.equals(frame.index):
            raise DataError(f"The {option} times and the covariates have different indexes.")
        if np.ndim(rule) > 1 or np.size(rule) not in (1, len(frame)):
            raise DataError(f"{option} needs one time, or one for each of {len(frame)} subjects.")
        times = pd.Series(np.broadcast_to(rule, len(frame)), frame.index, name=option)
        ends, finite = np.full(len(frame), np.inf), (times != np.inf).to_numpy()
        ends[finite] = strictly(read_times, times[finite], model.time_unit)
        return ends

    names = model.names
    if not isinstance(censoring, Mapping):
        return np.tile(read(censoring), (len(names), 1))
    if unknown := censoring.keys() - set(names):
        raise ModelError(f"{option} names {sorted(unknown)}, but the endpoints are {names}.")
    return np.stack([read(censoring.get(name)) for name in names])


def with_outcomes(
    model: Model, frame: pd.DataFrame, time: Floats, event: Bools, lower: Floats | None = None
) -> pd.DataFrame:
    """Return `frame` with outcome columns, coded as the model's endpoints read them."""
    table = frame.copy()
    status: dict[str, Any] = {}
    for k, endpoint in enumerate(model.endpoints):
        happened, code = event[k], _event_values(endpoint)[0]
        if endpoint.composite:
            happened = happened | (event[1] & (time[0] == time[1]))
        sharing = [each for each in model.endpoints if each.event == endpoint.event]
        taken = [value for each in sharing for value in _event_values(each)]
        other: Any = next(value for value in count() if value not in taken)
        if isinstance(code, str):
            other = "censored" if code.strip().lower() != "censored" else "no"
        stated = (value for each in sharing for value in as_list(each.censored_value))
        other = next((value for value in stated if value not in (*taken, None)), other)
        status[endpoint.event] = np.where(happened, code, status.get(endpoint.event, other))
        for name in endpoint.time_columns:
            table[name] = time[k]
        if lower is not None and endpoint.time_lower:
            table[endpoint.time_lower] = lower[k]
        if endpoint.has_event_codes:
            table[endpoint.event] = status[endpoint.event]
        else:
            table[endpoint.time] = np.where(happened, time[k], np.nan)
    return table


def _event_values(endpoint: Endpoint) -> list[Any]:
    """Return the codes that stand for the endpoint's event in its column."""
    if endpoint.event_value is not None:
        return as_list(endpoint.event_value)
    censored = as_list(endpoint.censored_value)
    if any(isinstance(value, str) for value in censored):
        return ["event"]
    return [next(value for value in count(1) if value not in censored)]
