"""Keep the dropping of invalid rows from choosing them by their outcome."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from bayes_surv.core.arrays import Floats, Ints
from bayes_surv.core.problems import Problem, Problems

# Past this imbalance, the rows cannot be dropped even on request.
_LOPSIDED = 0.5


def guard_times(problems: Problems, name: object, status: Floats, *, hint: bool) -> None:
    """Withdraw the advice to drop the rows with a faulty time, if they share their outcome.

    If they are most of that outcome's rows, they cannot be dropped even on request.

    Parameters
    ----------
    problems : Problems
    name : str
        The column of times.
    status : ndarray
        1 for an event, 0 for censoring, and NaN where that is unknown.
    hint : bool
        Whether a second column may hold the times of censored rows.
    """
    for problem in problems:
        if problem.column == str(name) and (imbalance := _imbalance(problem, status)):
            advice, options = "Supply their times.", []
            if hint and imbalance > 0:
                advice += " If another column holds the censored times, pass it as `censored_time`."
                options.append("censored_time")
            if abs(imbalance) > _LOPSIDED or 0 in _by_outcome(status[problem.rows]):
                problems.put(_as_biasing(problem, status, advice, options))


def guard_others(problems: Problems, outcome_columns: Collection[str], status: Floats) -> None:
    """Forbid dropping rows for a fault that follows the outcome, as a blank cause of death does."""
    for problem in problems:
        if problem.column not in outcome_columns and abs(_imbalance(problem, status)) > _LOPSIDED:
            advice = "Correct the values, or do without the column."
            problems.put(_as_biasing(problem, status, advice))


def _imbalance(problem: Problem, status: Floats) -> float:
    """Return the share of the censored rows that have a problem, less that of the events.

    It is 0 unless both outcomes occur, and several rows have it and could be dropped.
    """
    lost, everyone = _by_outcome(status[problem.rows]), _by_outcome(status)
    if not (problem.droppable and everyone.all() and lost.sum() > 1):
        return 0
    censored, events = lost / everyone
    return censored - events


def _as_biasing(
    problem: Problem, status: Floats, advice: str, options: Sequence[str] = ()
) -> Problem:
    """Return the problem with a way out that explains the bias, and ends in `advice`."""
    censored, events = _by_outcome(status[problem.rows])
    all_censored, all_events = _by_outcome(status)
    way_out = (
        f"Those are {censored:,} of the {all_censored:,} censored rows and {events:,} of the "
        f"{all_events:,} events, so the results would be biased without them. {advice}"
    )
    droppable = bool(abs(_imbalance(problem, status)) <= _LOPSIDED)
    return replace(problem, way_out=way_out, droppable=droppable, biasing=True, options=options)


def _by_outcome(status: Floats) -> Ints:
    """Count the censored rows, and the events."""
    return np.count_nonzero([status == 0, status == 1], axis=1)
