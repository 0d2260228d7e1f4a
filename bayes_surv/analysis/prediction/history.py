"""What is known of each row at its landmark, as `States` reads it."""

import numpy as np
import pandas as pd

from bayes_surv.core.arrays import Bools, Floats
from bayes_surv.data.calendar_months import CalendarMonths
from bayes_surv.data.clock import Clock
from bayes_surv.data.new_rows import read_ends, read_history
from bayes_surv.data.resolved import ResolvedModel
from bayes_surv.data.subjects import Covariates
from bayes_surv.model.states import EXACTLY, IN_AN_INTERVAL, NOT_YET, StateSpace


def at_the_start(rows: int) -> dict[str, Floats]:
    """Return the history of rows of which nothing is known yet."""
    keys = ("landmark", "at", "seen", "seen_until", "happened", "ended")
    return {key: np.zeros(rows) for key in keys}


def at_landmarks(
    resolved: ResolvedModel,
    frame: pd.DataFrame,
    x: Covariates,
    landmark: Floats,
    common: bool,
    first_event_rows: pd.DataFrame | None,
    event_free: bool = False,
) -> dict[str, Floats]:
    """Return each row's history, with its `landmark` as given and whether it had `ended` by then.

    The landmark is `common` to all rows, or each row's own present. The first endpoint's record
    counts only if `first_event_rows` hold it, and the rows are not all known to be `event_free`.
    """
    calendar = CalendarMonths.of_renewals(frame, resolved.recording, resolved.time_unit)
    count = calendar.count if calendar else np.asarray
    at = landmark if common else count(landmark)
    clocks = resolved.timing(x).clocks
    history = at_the_start(len(at)) | {"landmark": landmark, "at": at}
    ends = count(read_ends(resolved, frame))
    history["ended"] = _is_past(clocks[-1], ends, at, common).astype(float)
    # With competing risks, still being followed means free of both events.
    if resolved.model.recurrent:  # The rows' covariates hold their events.
        history["seen"] = at
    elif event_free or StateSpace.of(resolved.model).competing:
        history |= first_event(resolved, clocks[0], at, at, np.zeros(len(at), bool), at)
    elif first_event_rows is not None:
        time, lower, event = read_history(resolved, first_event_rows)
        time, lower = count(time), count(lower)
        happened = event & _is_past(clocks[0], time, at, common)
        # An event after the landmark tells only that there was none by then, or by its last visit.
        free = np.where(event | resolved.recording.last_visit_in_lower, lower, time)
        history |= first_event(
            resolved, clocks[0], np.where(happened, time, free), lower, happened, at
        )
    return history


def first_event(
    resolved: ResolvedModel, clock: Clock, time: Floats, lower: Floats, happened: Bools, at: Floats
) -> dict[str, Floats]:
    """Return a history's first event: it `happened` at `time`, or had not by then."""
    start, end = clock.period(clock.snap(time))
    start = np.where(clock.step > 0, start, lower)
    if resolved.recording.midpoints:
        start = end = (start + end) / 2
    if resolved.zero_time is not None:
        start, end = (np.where(end == 0, resolved.zero_time, time) for time in (start, end))
    free = np.minimum(time, at)
    # On the true clock, nothing is known of the time after the landmark.
    true_clock = ~clock.stepped
    end = np.where(true_clock & (at > 0), np.minimum(end, at), end)
    start = np.minimum(start, end)
    seen = np.where(true_clock, np.minimum(clock.since(free), free), clock.since(free))
    if resolved.recording.midpoints and resolved.recording.common.grids[-1]:
        seen = free  # Such a fit went back to a last visit, but not to a last renewal.
    kind = np.where(start < end, IN_AN_INTERVAL, EXACTLY)
    return {
        "seen": np.where(happened, start, seen),
        "seen_until": np.where(happened, end, seen),
        "happened": np.where(happened, kind, NOT_YET).astype(float),
    }


def _is_past(clock: Clock, recorded: Floats, at: Floats, common: bool) -> Bools:
    """Tell whether events are known at the landmark. A row's own present follows all it holds."""
    if common:
        with np.errstate(invalid="ignore"):  # A time that never comes is on no grid.
            point = clock.snap(recorded)
            end = clock.period(point)[1]
        # As recorded, landmark 0 is the very start. On the true clock, the period must be over.
        as_recorded = np.where(at > 0, np.minimum(point, recorded), end)
        # A time that was rounded up says that the event had come by then, even off the grid.
        over = np.where(clock.lead == 1, recorded, end)
        recorded = np.where(clock.stepped, as_recorded, over)
    return recorded <= at * (1 + 1e-9)
