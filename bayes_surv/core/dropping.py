"""Keep the dropping of invalid rows from choosing them by their outcome."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from bayes_surv.core.arrays import Floats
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
        loss = _Loss(problem, status)
        if loss.lopsided or loss.one_sided:
            amended = loss.amend(problem, "Supply their times.")
            if hint and loss.imbalance > 0:
                way_out = (
                    f"{amended.way_out} If another column holds the censored times, pass it as "
                    "`censored_time`."
                )
                amended = replace(amended, way_out=way_out, options=["censored_time"])
            problems.put(amended)


def guard_others(problems: Problems, outcome_columns: Collection[str], status: Floats) -> None:
    """Forbid dropping rows for a fault that follows the outcome, as a blank cause of death does."""
    for problem in problems:
        if problem.column not in outcome_columns and problem.droppable:
            loss = _Loss(problem, status)
            if loss.lopsided:
                problems.put(loss.amend(problem, "Correct the values, or do without the column."))


class _Loss:
    """How many of the censored rows, and of the events, have a problem.

    Attributes
    ----------
    imbalance : float
        The share of the censored rows that have it, less that of the events. It is 0 unless both
        outcomes occur and several rows have the problem.
    """

    def __init__(self, problem: Problem, status: Floats) -> None:
        self.all_censored, self.all_events = _by_outcome(status)
        self.censored, self.events = _by_outcome(status[problem.rows])
        self.imbalance = 0.0
        if self.all_censored and self.all_events and self.censored + self.events > 1:
            self.imbalance = self.censored / self.all_censored - self.events / self.all_events
        self.lopsided = abs(self.imbalance) > 0.5
        self.one_sided = self.imbalance and not (self.censored and self.events)

    def amend(self, problem: Problem, advice: str) -> Problem:
        """Return the problem with a way out that explains the bias, and ends in `advice`."""
        way_out = (
            f"Those are {self.censored:,} of the {self.all_censored:,} censored rows and "
            f"{self.events:,} of the {self.all_events:,} events, so the results would be biased "
            f"without them. {advice}"
        )
        droppable = not self.lopsided
        return replace(problem, way_out=way_out, droppable=droppable, biasing=True, options=())


def _by_outcome(status: Floats) -> tuple[int, int]:
    return int(np.sum(status == 0)), int(np.sum(status == 1))
