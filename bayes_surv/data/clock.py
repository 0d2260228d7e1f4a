"""One endpoint's clock: between recorded times and the continuous times of the model."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from bayes_surv.core.arrays import Bools, Floats, Ints, RowRecord
from bayes_surv.data.recording import Grid
from bayes_surv.data.steps import NOISE

# Keeps a time on a boundary from crossing it by floating-point error.
_FUZZ = 1e-9


@dataclass(frozen=True, eq=False)
class Clock(RowRecord):
    """The grid of each of some rows. Times have the rows along their last axis.

    The time recorded as n steps stands for the period from n - lead to n + 1 - lead steps.

    Attributes
    ----------
    step : ndarray
        0 where times are exact. Every method then returns them as they are.
    lead, slack, stepped : ndarray
        As in `Grid`.
    instant : ndarray
        If above 0, the time recorded as 0 stands for the continuous times up to this, whatever the
        step, and the first period begins there. All rows share it, as they share the baseline.
    whole, inside : ndarray
        Whether the grid's `censoring` is of that kind.
    renews : ndarray
        Whether events can come only at the grid's points.
    nearest : ndarray
        Whether an event off the grid takes the nearest point, as in a fit to midpoints.
    """

    step: Floats
    lead: Floats
    slack: Floats
    instant: Floats
    stepped: Bools
    whole: Bools
    inside: Bools
    renews: Bools
    nearest: Bools

    @classmethod
    def of(cls, grids: Sequence[Grid | None], which: Ints, nearest: bool = False) -> Self:
        """Return the clock of rows that each have the grid at their position `which`.

        The first of the `grids` is the common one.
        """
        instant = grids[0].instant if grids[0] else 0.0
        rows = []
        for grid in grids:
            step = grid.step if grid else 0.0
            grid = grid or Grid(1.0)
            whole, inside = grid.censoring == "whole", grid.censoring == "inside"
            renews = grid.reading == "renewal"
            rows.append(
                (step, grid.lead, grid.slack, instant, grid.stepped, whole, inside, renews, nearest)
            )
        return cls(*(np.array(field)[which] for field in zip(*rows, strict=True)))

    @cached_property
    def exact(self) -> bool:
        """Whether no row has a grid, and time 0 has no events of its own."""
        return not (self.step.any() or self.instant.any())

    @property
    def first_point(self) -> Floats:
        """The first point of the grid at which an event can be recorded, as a number of steps."""
        return np.where(self.instant > 0, 0.0, np.floor(self.lead))

    def first_after(self, passed: Floats) -> Floats:
        """Return the steps to the point whose period begins at the continuous time `passed`."""
        return np.where(passed < self.instant, 0.0, np.round(passed / self._unit + self.lead))

    def for_predictions(self) -> Self:
        """Return the clock of the steps alone, with a last axis for several times in each row."""
        stepping = dataclasses.replace(self, step=np.where(self.stepped, self.step, 0.0))
        return stepping.take(np.newaxis)

    def next_point(self, time: Floats) -> Floats:
        """Return the first point of the grid at or after each time on the record."""
        return self._unless_exact(np.ceil(time / self._unit - NOISE), time)

    def record(self, time: Floats) -> Floats:
        """Return continuous event times as they would be recorded."""
        if self.exact:
            return time
        steps = np.ceil(time / self._unit + self.lead - 1 - _FUZZ)
        recorded = self._unless_exact(np.maximum(steps, np.floor(self.lead)), time)
        return np.where((time <= self.instant) & (self.instant > 0), 0.0, recorded)

    def snap(self, recorded: Floats) -> Floats:
        """Return recorded event times on the grid. One off the grid takes the period it lies in."""
        if self.exact:
            return recorded
        steps = recorded / self._unit
        nearest = np.round(steps)
        close = (self.nearest | (abs(steps - nearest) <= NOISE)) & (nearest >= np.floor(self.lead))
        close |= self.nearest & (recorded == 0)
        return np.where(close, self._unless_exact(nearest, recorded), self.record(recorded))

    def period(self, on_grid: Floats) -> tuple[Floats, Floats]:
        """Return the start and the end of the period that each point of the grid stands for."""
        steps = np.round(on_grid / self._unit) - self.lead
        start = self._unless_exact(np.maximum(steps, 0), on_grid)
        end = self._unless_exact(steps + 1, on_grid)
        return self._past_start(start, on_grid > 0), self._past_start(end)

    def reach(self, time: Floats) -> Floats:
        """Return the continuous time that an event passes if its recorded time passes `time`."""
        if self.exact:
            return time
        steps = np.floor((time + self.slack) / self._unit + _FUZZ)
        return self._past_start(self._unless_exact(steps + 1 - self.lead, time), time >= 0)

    def reach_before(self, time: Floats) -> Floats:
        """Return the continuous time that an event passes if it is recorded at `time` or later."""
        if self.exact:
            return time
        steps = np.ceil((time - self.slack) / self._unit - _FUZZ)
        return self._past_start(
            self._unless_exact(np.maximum(steps - self.lead, 0), time), time > 0
        )

    def followed(self, censored: Floats) -> Floats:
        """Return up to which continuous time a subject who was censored is known to be free."""
        if self.exact:
            return censored
        return np.where(self.whole, self.reach(censored), censored + self.inside * self.step / 2)

    def since(self, start: Floats) -> Floats:
        """Return the continuous time passed at an entry or a landmark; 0 is the very beginning."""
        if self.exact:
            return start
        return np.where(self.whole & (start > 0), self.reach(start), start)

    def periods_in(self, length: float) -> int:
        """Return how many periods a stretch of time can touch, in the row that has most."""
        return int(length / self.step[self.step > 0].min()) + 2 if self.step.any() else 0

    def points(self, start: Floats, length: float) -> Floats:
        """Return the (rows, points) of the grid that cover `length` from the (rows, 1) `start`."""
        steps = np.floor(start / self._unit) + np.arange(self.periods_in(length), dtype=float)
        return self._unless_exact(steps, start)

    @cached_property
    def _unit(self) -> Floats:
        return np.where(self.step > 0, self.step, 1.0)

    def _past_start(self, time: Floats, where: Bools | bool = True) -> Floats:
        """Return continuous times, raised to the end of time 0's instant `where` that is over."""
        return np.where(where, np.maximum(time, self.instant), time) if self.instant.any() else time

    def _unless_exact(self, steps: Floats, time: Floats) -> Floats:
        return np.where(self.step > 0, steps * self._unit, time)
