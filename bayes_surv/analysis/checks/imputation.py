"""Completing a study: a time for each event that is known only to lie between two visits.

The visits of a subject after an event are unknown, so a replicate could not be given them. The
observed study is made exact instead. Each time is drawn from the model, given all that is known of
the subject. That pulls the curves towards the model, so wide intervals make a check lenient.
"""

from dataclasses import replace

import numpy as np

from bayes_surv.core.arrays import Floats
from bayes_surv.data.subjects import NO_ORDER, Subjects
from bayes_surv.data.typical_times import spread_times
from bayes_surv.model.likelihood import log_likelihood
from bayes_surv.model.margins import Values
from bayes_surv.spec.model import Model

_HALVINGS = 20
_REDRAWS = 20


def complete(
    model: Model, subjects: Subjects, values: Values | None, rng: np.random.Generator
) -> Subjects:
    """Return `subjects` with an exact time and event for each endpoint that has `time_lower`.

    Without the parameters' `values`, as before a fit, the events are spread over their intervals.
    """
    visited = [k for k, endpoint in enumerate(model.endpoints) if endpoint.time_lower]
    if not visited:
        return subjects
    time, event = subjects.time.copy(), subjects.event.copy()
    if values is None:
        drawn = np.where(event, spread_times(subjects.intervals), np.inf)
    else:
        drawn = _draw_in_order(model, subjects, values, rng)
    time[visited] = np.where(event, drawn, time)[visited]
    if model.competing:
        time[:] = time.min(axis=0)
    elif model.semi_competing:
        if 0 in visited:  # It may have come unseen, after the last visit.
            event[0] |= drawn[0] < time[1]
            time[0] = np.where(event[0], drawn[0], time[0] if values is None else time[1])
        time[0] = time.min(axis=0)
    return replace(subjects, time=time, event=event)


def _draw_in_order(
    model: Model, subjects: Subjects, values: Values, rng: np.random.Generator
) -> Floats:
    """Return (endpoints, n) times, drawn again where they break an order that is known."""
    drawn = np.empty(subjects.time.shape)
    waiting = np.arange(len(subjects))
    for _ in range(_REDRAWS):
        drawn[:, waiting] = _draw(model, subjects.take(waiting), values, rng)
        ahead = subjects.intervals.ahead[waiting]
        waiting = waiting[(ahead != NO_ORDER) & (drawn[:, waiting].argmin(axis=0) != ahead)]
        if not len(waiting):
            break
    return drawn


def _draw(model: Model, subjects: Subjects, values: Values, rng: np.random.Generator) -> Floats:
    """Draw the last time given the other's interval, and then the first given that time.

    A time that falls after the subject's follow-up is infinite.
    """
    lower, upper = subjects.intervals.lower.copy(), subjects.intervals.upper.copy()
    unordered = np.full(len(subjects), NO_ORDER)
    known = replace(subjects.intervals, lower=lower, upper=upper, ahead=unordered)
    narrowed = replace(subjects, intervals=known)

    def log_mass_after(k: int, time: Floats) -> Floats:
        lower[k] = time
        return log_likelihood(model, values, narrowed)

    end = subjects.time.max(axis=0)
    for k in reversed(range(len(lower))):
        low = lower[k].copy()
        censored = np.isinf(upper[k])
        high = np.where(censored, np.maximum(end, low), upper[k])
        target = log_mass_after(k, low) - rng.exponential(size=len(low))
        later = censored & (log_mass_after(k, np.where(censored, high, low)) > target)
        for _ in range(_HALVINGS):
            middle = (low + high) / 2
            passed = later | (log_mass_after(k, middle) > target)
            low, high = np.where(passed, middle, low), np.where(passed, high, middle)
        lower[k], upper[k] = high, np.where(later, np.inf, high)
    return upper
