"""Finding how a table's times were recorded: each endpoint's grid, and each cluster's."""

import dataclasses
from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd

from bayes_surv.core.arrays import Bools, Floats
from bayes_surv.core.problems import Problems
from bayes_surv.core.times import UNITS
from bayes_surv.data.calendar_months import NEARLY_A_DAY, CalendarMonths, month_length
from bayes_surv.data.outcomes import Outcomes, at_one_time
from bayes_surv.data.recording import Censoring, Grid, Recording, Schedule
from bayes_surv.data.renewals import graces, on_renewals
from bayes_surv.data.steps import ON_GRID, find_step, off_grid
from bayes_surv.data.subjects import Covariates
from bayes_surv.spec.model import Model

# A few events off a schedule are late payments and refunds. More mean another schedule.
MOST_OFF_SCHEDULE = 0.1
_EVENTS_FOR_A_CLUSTER = 30
# So many events at one time mark a point of a schedule, and are no chance tie of strays.
_HEAP = 5


def find_recording(
    model: Model,
    frame: pd.DataFrame,
    unit: str | None,
    outcomes: Outcomes,
    x: Covariates,
    labels: Sequence[str],
) -> Recording:
    """Return how the `outcomes` in `frame` were recorded. `labels` name the clusters."""
    recording = dataclasses.replace(
        Recording.exact(len(model.endpoints)),
        month=_calendar_month(model, frame, unit, outcomes),
        last_visit_in_lower=_last_visit_in_lower(model, outcomes),
    )
    outcomes = as_read(model, recording, frame, unit, outcomes, x.renewal)
    renewal = recording.period(x.renewal)
    common = _schedule(model, outcomes, renewal, _steps(model, outcomes, renewal), recording.month)
    clusters = {}
    events = np.bincount(x.cluster + 1, outcomes.event.sum(axis=0))[1:]
    rows_of = pd.Series(x.cluster).groupby(x.cluster).indices
    for cluster in np.flatnonzero(events >= _EVENTS_FOR_A_CLUSTER).tolist():
        rows = rows_of[cluster]
        members = outcomes.take(rows)
        if steps := _coarser_steps(model, members, common):
            clusters[labels[cluster]] = _schedule(model, members, renewal[:, rows], steps, None)
    return dataclasses.replace(recording, common=common, clusters=clusters)


def stated_recording(model: Model, x: Covariates, parameters: Collection[str]) -> Recording:
    """Return the recording that a model's options and `parameters` state, for a simulation."""
    reading = model.grid_reading or "recorded"
    grids: list[Grid | None] = []
    terms = _shortest_terms(x.renewal)
    for k, endpoint in enumerate(model.endpoints):
        at_zero = model.hazards[k].named("at_start") in {*parameters, *model.parameters}
        if k in terms:
            grids.append(Grid(terms[k], "renewal", at_zero))
        elif model.time_grid and endpoint.time_lower is None:
            censoring: Censoring = "whole" if reading in ("recorded", "renewal") else "exact"
            at_zero &= reading == "renewal"
            grids.append(Grid(model.time_grid, reading, at_zero, censoring))
        else:
            grids.append(None)
    return Recording(Schedule(tuple(grids), tied=not model.first.composite))


def as_read(
    model: Model,
    recording: Recording,
    frame: pd.DataFrame,
    unit: str | None,
    outcomes: Outcomes,
    renewal: Floats,
) -> Outcomes:
    """Return the outcomes on their calendar and their renewals, and censored at last visits."""
    time = outcomes.time
    lower = outcomes.lower
    entry = outcomes.entry
    if recording.last_visit_in_lower:
        first_time, last_time = time
        to_the_end = ~outcomes.event[0] & (first_time == last_time)
        time = np.stack([np.where(to_the_end, lower[0], first_time), last_time])
    if calendar := CalendarMonths.of_renewals(frame, recording, unit):
        time, lower, entry = map(calendar.count, (time, lower, entry))
    time = on_renewals(model, recording, unit, time, outcomes.event, renewal)
    return dataclasses.replace(outcomes, time=time, lower=np.minimum(lower, time), entry=entry)


def count_off_grid(step: Floats, time: Floats, event: Bools) -> int:
    """Return how many events lie off their row's grid. A step of 0 is no grid."""
    on_a_grid = event & (step > 0)
    return int(off_grid(time[on_a_grid], step[on_a_grid]).sum())


def check_recording(
    model: Model, recording: Recording, outcomes: Outcomes, renewal: Floats, problems: Problems
) -> None:
    """Record what the stated options and the `outcomes`, which are `as_read`, cannot both mean."""
    schedules = (recording.common, *recording.clusters.values())
    found = any(grid for schedule in schedules for grid in schedule.grids)
    if not found and model.grid_reading not in (None, "exact") and outcomes.event.any():
        problems.add_column(
            model.last.time,
            f"no grid of event times to which `grid_reading={model.grid_reading!r}` could apply",
            "Give the length of a period with `time_grid`.",
            options=["grid_reading", "time_grid"],
        )
    for k, (endpoint, grid) in enumerate(zip(model.endpoints, recording.common.grids, strict=True)):
        if endpoint.renewal is not None:
            step = recording.period(renewal[k])
            events = int((outcomes.event[k] & (step > 0)).sum())
            off = count_off_grid(step, outcomes.time[k], outcomes.event[k])
            if off > MOST_OFF_SCHEDULE * events:
                problems.add_column(
                    endpoint.time,
                    f"{off:,} of its {events:,} events away from any renewal",
                    "Check that `renewal` is in the unit of the times. If a failed payment ends a "
                    "contract some days after its renewal, give `grace`. If a free trial comes "
                    "first, give `bs.from_dates` its `trial`. If the event can come at any time, "
                    "leave `renewal` out, or make it 0 in those rows.",
                    options=["renewal", "grace"],
                )
        elif grid and grid.reading == "recorded" and endpoint.baseline.needs_origin:
            problems.add_column(
                endpoint.time,
                f"times on a grid of step {grid.step:.6g}, whose rounding the data cannot tell",
                f"The shape of a {endpoint.baseline.kind} baseline depends on it. State "
                '`grid_reading`: "end" if times were rounded up, "start" if down, "nearest", or '
                '"renewal" if events come only at those times. The default baseline needs none.',
                options=["grid_reading"],
            )


def _calendar_month(
    model: Model, frame: pd.DataFrame, unit: str | None, outcomes: Outcomes
) -> float | None:
    """Return the mean month if an endpoint's events come on the day of the month of each start."""
    month = month_length(frame, unit)
    if month is None or model.grid_reading == "exact":
        return None
    for time, event, grace in zip(
        outcomes.time, outcomes.event, graces(model, unit, month), strict=True
    ):
        if not event.any() or (
            not grace and off_grid(time[event], month).mean() > MOST_OFF_SCHEDULE
        ):
            continue
        if calendar := CalendarMonths.of(frame, month):
            months = calendar.count(time)[event] / month
            # On the day of a renewal, any hour will do. A short stay is no such event.
            leeway = 1e-6 + NEARLY_A_DAY * (months > 1 / 2)
            if np.mean((months + leeway) % 1 > 2 * leeway + grace / month) <= MOST_OFF_SCHEDULE:
                return month
    return None


def _last_visit_in_lower(model: Model, outcomes: Outcomes) -> bool:
    """Tell whether `time` is the terminal event's for most who had no first event before it."""
    if not model.semi_competing:
        return False
    (first_time, last_time), (had_first, had_last) = outcomes.time, outcomes.event
    visit = outcomes.lower[0]
    direct = had_last & ~had_first & (visit > 0) & (visit < first_time)
    return bool(direct.any() and (first_time == last_time)[direct].mean() > 0.5)


def _event_times(model: Model, outcomes: Outcomes) -> dict[int, Floats]:
    """Return the event times of each endpoint that may have a grid to find."""
    time = outcomes.time
    event = outcomes.event.copy()
    if model.semi_competing:
        event[0] &= time[0] < time[1]  # The others may bear the terminal event's time.
    return {
        k: time[k, event[k]]
        for k, endpoint in enumerate(model.endpoints)
        if endpoint.time_lower is None and endpoint.renewal is None
    }


def _steps(model: Model, outcomes: Outcomes, renewal: Floats) -> dict[int, float]:
    """Return the step of each endpoint that has a grid, other than one of stated renewals."""
    events = _event_times(model, outcomes)
    if stated := model.time_grid:
        near = [k for k, times in events.items() if 2 * off_grid(times, stated).sum() <= len(times)]
        return dict.fromkeys(near if any(len(events[k]) for k in near) else events, stated)
    steps = _coarse_steps(events, _shortest_terms(renewal).values())
    if steps or model.grid_reading in (None, "exact"):
        return steps
    if pooled := find_step(list(events.values()), coarse_only=False):
        return dict.fromkeys(events, pooled)
    return {
        k: step for k, times in events.items() if (step := find_step([times], coarse_only=False))
    }


def _shortest_terms(renewal: Floats) -> dict[int, float]:
    """Return the least time between renewals, for each endpoint that has any."""
    return {k: float(terms[terms > 0].min()) for k, terms in enumerate(renewal) if terms.any()}


def _coarse_steps(events: dict[int, Floats], known: Collection[float] = ()) -> dict[int, float]:
    """Return each endpoint's own step, or with too few events to tell, another that they fit."""
    steps = {k: step for k, times in events.items() if (step := step_of_most(times))}
    pooled = find_step(list(events.values())) if len(steps) < len(events) > 1 else None
    others = [*steps.values(), *known, *([pooled] if pooled else [])]
    for k, times in events.items():
        fitting = [
            step for step in others if off_grid(times, step).sum() <= (1 - ON_GRID) * len(times)
        ]
        if k not in steps and fitting:
            steps[k] = fitting[0]
    if len(steps) == 2 and np.isclose(steps[0], steps[1], rtol=0.01):
        steps[0] = steps[1]  # two estimates of one step
    return steps


def step_of_most(times: Floats) -> float | None:
    """Return the coarse step of all `times`, or else of all but a few that lie off its schedule."""
    if step := find_step([times]):
        return step
    _, which, counts = np.unique(times, return_inverse=True, return_counts=True)
    heaped = times[counts[which] >= _HEAP]
    step = find_step([heaped]) if 2 * len(heaped) > len(times) else None
    return step if step and off_grid(times, step).mean() <= MOST_OFF_SCHEDULE else None


def _coarser_steps(model: Model, outcomes: Outcomes, common: Schedule) -> dict[int, float]:
    """Return a cluster's steps if any is coarser than the common one, and else none."""
    if model.time_grid:
        return {}
    events = _event_times(model, outcomes)
    shared = {k: grid.step for k, grid in enumerate(common.grids) if grid and k in events}
    # Events in neighbouring periods of the common grid rule out a coarser one, and that is quick.
    periods = {k: np.round(events[k] / step).astype(np.int64) for k, step in shared.items()}
    open_to = {k: times for k, times in events.items() if np.gcd.reduce(periods.get(k, [0])) != 1}
    steps = _coarse_steps(open_to)
    coarser = {k: step for k, step in steps.items() if step > 1.5 * shared.get(k, 0)}
    return shared | coarser if coarser else {}


def _schedule(
    model: Model, outcomes: Outcomes, renewal: Floats, steps: dict[int, float], month: float | None
) -> Schedule:
    time = outcomes.time
    event = outcomes.event
    renewing = _shortest_terms(renewal)
    steps = steps | renewing
    grids: list[Grid | None] = [None] * len(time)
    for k, step in steps.items():
        reading = "renewal" if k in renewing else model.grid_reading or "recorded"
        alike = [j for j in steps if steps[j] == step and j not in renewing]
        deciding = {"recorded": alike, "renewal": [k]}.get(reading, [])
        grid = Grid(step, reading, from_zero=bool((event & (time == 0))[deciding].any()))
        # Under another grid, a first endpoint's follow-up also ends at the terminal one's times.
        apart = model.semi_competing and k == 0 and steps.get(1) != step
        ended = ~event[k] & (time[0] < time[1]) if apart else ~event[k]
        grids[k] = dataclasses.replace(
            grid,
            censoring=_censoring(grid, outcomes, apart),
            slack=_slack(step, time[k, event[k]], time[k, ended], month),
        )
    return Schedule(tuple(grids), bool(at_one_time(time, event).any()))


def _censoring(grid: Grid, outcomes: Outcomes, apart: bool) -> Censoring:
    """Return how follow-up counts. `apart` is for first events on a grid of their own."""
    time = outcomes.time
    event = outcomes.event
    if apart and grid.reading != "renewal":
        # Events that surface at the terminal one show that no visit is needed to see them.
        surfaced = off_grid(time[0, event[0]], grid.step).mean() > 1 - ON_GRID
        return "whole" if grid.lead == 1 and not surfaced else "exact"
    if grid.stepped:
        return "whole"
    censored = time[-1, ~event.any(axis=0)]
    if grid.reading != "start" or not len(censored):
        return "exact"
    # Completed periods hide some follow-up if it can be 0, or if others' events come as late.
    hides = censored.min() == 0 or (time[event] == censored.max()).any()
    return "inside" if hides and not off_grid(censored, grid.step).any() else "exact"


def _slack(step: float, events: Floats, censored: Floats, month: float | None) -> float:
    """Return by how much rounding can leave a time short of the point that it stands for."""
    if month is not None:
        return month / UNITS["months"] / 2
    rounded = len(censored) > 0 and off_grid(censored, step).mean() <= 1 - ON_GRID
    times = np.concatenate([events, censored]) if rounded else np.empty(0)
    times = times[~off_grid(times, step)]
    strays = abs(times - np.round(times / step) * step).max(initial=0.0)
    in_whole_units = step % 1 > 1e-6 and step > 5 and not (events % 1).any()
    return max(float(strays), 0.5 if in_whole_units else 0.0)
