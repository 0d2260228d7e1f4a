"""Keep the dropping of invalid rows from choosing them by their outcome."""

from collections.abc import Collection

import numpy as np

from bayes_surv.core.arrays import Bools, Floats
from bayes_surv.core.problems import Problem, Problems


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
        if problem.column != str(name) or not problem.droppable:
            continue
        events, censored = _lost(problem, status)
        lopsided = _is_lopsided(events, censored)
        if lopsided or _is_one_sided(events, censored):
            way_out = f"{_bias(events, censored)} Supply their times."
            options = []
            if hint and censored.mean() > events.mean():
                way_out += (
                    " If another column holds the censored times, pass it as `censored_time`."
                )
                options.append("censored_time")
            problems.discourage(problem, way_out, droppable=not lopsided, options=options)


def guard_others(problems: Problems, outcome_columns: Collection[str], status: Floats) -> None:
    """Forbid dropping rows for a fault that follows the outcome, as a blank cause of death does."""
    for problem in problems:
        if problem.column not in outcome_columns and problem.droppable:
            events, censored = _lost(problem, status)
            if _is_lopsided(events, censored):
                way_out = f"{_bias(events, censored)} Correct the values, or do without the column."
                problems.discourage(problem, way_out, droppable=False)


def _lost(problem: Problem, status: Floats) -> tuple[Bools, Bools]:
    """Tell for each event, and for each censored row, whether it has the problem."""
    lost = np.zeros(len(status), bool)
    lost[problem.rows] = True
    return lost[status == 1], lost[status == 0]


def _is_one_sided(events: Bools, censored: Bools) -> bool:
    both_occur = len(events) > 0 and len(censored) > 0
    fewer, more = sorted([int(events.sum()), int(censored.sum())])
    return both_occur and fewer == 0 and more > 1


def _is_lopsided(events: Bools, censored: Bools) -> bool:
    """Tell whether the shares that the two outcomes lose differ by over a half."""
    if not len(events) or not len(censored) or events.sum() + censored.sum() < 2:
        return False
    return bool(abs(events.mean() - censored.mean()) > 0.5)


def _bias(events: Bools, censored: Bools) -> str:
    return (
        f"Those are {censored.sum():,} of the {len(censored):,} censored rows and "
        f"{events.sum():,} of the {len(events):,} events, so the results would be biased "
        "without them."
    )
