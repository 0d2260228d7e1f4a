"""Coarse times: find the grid on which events were recorded, and place them inside its periods."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from bayes_surv.core.arrays import Bools, Floats
from bayes_surv.core.errors import ModelError, one_of
from bayes_surv.core.times import UNITS

# How far, in steps, a period begins before the time that is recorded for it.
_LEAD = {"end": 1.0, "nearest": 0.5, "start": 0.0}
READINGS = {
    "end": "the end of its period",
    "start": "the start of its period",
    "nearest": "the middle of its period",
    "exact": "exact",
}
# A grid is coarse when its step exceeds this share of the median event time.
_COARSE = 0.02
# Calendar months counted in days stray from their mean by up to a tenth of a month.
_NOISE = 0.11
# A follow-up of 365 days completes twelve months of 30.44.
_NEARLY = 0.02
_ON_GRID = 0.99
_MIN_TIES, _MIN_TIED_SHARE = 10, 0.2
_SAMPLE, _GAPS = 1_000, 12
_CONVERSIONS = np.unique([a / b for a in UNITS.values() for b in UNITS.values()])


@dataclass(frozen=True)
class Grid:
    """Periods of equal length, of which the data record only the one that holds an event.

    Attributes
    ----------
    step : float
        The length of a period, in the unit of the times.
    reading : {"end", "start", "nearest", "exact"}
        What a recorded time t stands for: (t - step, t], [t, t + step),
        [t - step/2, t + step/2), or t itself.
    scope : {"all", "first", "visits"}
        Whether all times lie on the grid, or only the first endpoint's events. With "visits",
        a first event after the last boundary that a subject reached goes unseen.
    censored_inside : bool
        Whether follow-up ended inside the recorded period, instead of at the recorded time.
    exact_follow_up : bool
        Whether entry and censoring are exact while events come only at the ends of periods, as
        with renewals and an as-of date. A part of a period then shows nothing.
    """

    step: float
    reading: str
    scope: str = "all"
    censored_inside: bool = False
    exact_follow_up: bool = False

    def __post_init__(self) -> None:
        one_of("grid reading", self.reading, READINGS)
        one_of("grid scope", self.scope, ("all", "first", "visits"))
        if not 0 < self.step < np.inf:
            raise ModelError(f"The step of a time grid must be positive; got {self.step!r}.")

    @classmethod
    def of(cls, step: float, reading: str, censored_inside: bool = False) -> Self:
        """Return the grid for a model's `grid_reading`, in which "renewal" is a kind of "end"."""
        renewal = reading == "renewal"
        return cls(step, "end" if renewal else reading, "all", censored_inside, renewal)

    def bounds(self, recorded: ArrayLike) -> tuple[Floats, Floats]:
        """Return the start and the end of the period that each recorded time stands for."""
        recorded = np.asarray(recorded, np.float64)
        if self.reading == "exact":
            return recorded, recorded
        period = np.round(recorded / self.step)
        # With "end", only a time of exactly 0 falls before the first period.
        period = np.maximum(period, (recorded > 0) & (self.reading == "end"))
        start = period - _LEAD[self.reading]
        return np.maximum(start, 0) * self.step, (start + 1) * self.step

    def record(self, times: ArrayLike) -> Floats:
        """Return continuous event times, of any shape, as this grid would record them."""
        times = np.asarray(times, np.float64)
        if self.reading == "exact":
            return times
        # Rounding first keeps a time on a boundary from crossing it by floating-point error.
        steps = np.round(times / self.step, 9)
        if self.reading == "end":
            return np.ceil(steps) * self.step
        return np.floor(steps + _LEAD[self.reading]) * self.step

    def last_boundary(self, times: Floats, slack: Floats | float = 0.0) -> Floats:
        """Return the last multiple of the step that each time reaches, within `slack` steps."""
        return np.minimum(np.floor(times / self.step + slack + 1e-9) * self.step, times)

    def last_visit(self, times: Floats) -> Floats:
        """Return the last visit by each time. A visit can come a little early."""
        return self.last_boundary(times, _NOISE)

    def completed(self, times: Floats) -> Floats:
        """Return times of entry or censoring, less any part of a period that shows nothing."""
        return self.last_boundary(times, _NEARLY) if self.exact_follow_up else times

    def show(self, time: Floats, event: Bools, composite: bool) -> tuple[Floats, Bools]:
        """Return exact (endpoints, ...) outcomes as a study on this grid would have them."""
        time, event = time.copy(), event.copy()
        if self.scope == "all":
            time = self.record(time)
        elif self.scope == "first":
            time[0] = np.where(event[0], np.minimum(self.record(time[0]), time[1]), time[0])
        else:
            found = self.record(time[0])
            event[0] &= found <= time[1]
            ended = np.where(time[1] - self.last_boundary(time[0]) < self.step, time[1], time[0])
            time[0] = np.where(event[0], found, ended)
        if composite:
            event[0] &= ~(event[1] & (time[0] == time[1]))
        return time, event

    def place(
        self,
        recorded: Floats,
        event: Bools,
        entry: Floats | None = None,
        layout: str | None = "semi-competing",
        composite: bool = False,
    ) -> Floats:
        """Return the times with each event inside its period.

        An event goes to the middle of its period, or of the part of it after `entry`. Two
        semi-competing events in one period go to one and two thirds. Censored times stay at
        `completed`, unless the other endpoint's event ended their follow-up or is moved past them.

        Parameters
        ----------
        recorded, event : ndarray
            (endpoints, n), or (n,) for one endpoint.
        entry : ndarray, optional
            (n,).
        layout : str
        composite : bool
            Whether a first event in the terminal event's period is hidden. The first endpoint is
            then censored at the start of that period.
        """
        if self.reading == "exact":
            return recorded
        if self.scope != "all" and recorded.ndim == 2:
            return np.stack([self._place_first(recorded, event, entry), recorded[1]])
        lower, upper = self.bounds(recorded)
        paired_up = recorded.ndim == 2 and len(recorded) == 2
        share = np.full(recorded.shape, 0.5)
        if paired_up and layout == "semi-competing":
            share[:, event.all(axis=0) & (upper[0] == upper[1])] = [[1 / 3], [2 / 3]]
        if entry is not None:
            later = recorded > entry
            lower = np.where(later, np.maximum(lower, entry), lower)
            upper = np.where(later & (upper <= lower), recorded, upper)
        inside = event | (self.censored_inside and recorded.ndim == 2)
        placed = np.where(inside, lower + share * (upper - lower), self.completed(recorded))
        placed = keep_order(placed, recorded, event, layout)
        if composite:
            hidden = ~event[0] & event[1] & (recorded[0] == recorded[1])
            placed[0] = np.where(hidden, lower[0], placed[0])
        return placed

    def _place_first(self, recorded: Floats, event: Bools, entry: Floats | None) -> Floats:
        first, second = recorded
        # A first event that was found at the terminal one has that event's time, off the grid.
        lower, upper = self.bounds(np.where(first < second, first, self.record(first)))
        floor = 0.0 if entry is None else entry * (first > entry)
        lower, upper = np.maximum(lower, floor), np.minimum(upper, second)
        inside = np.where(lower < upper, (lower + upper) / 2, first)
        # A visit can come a little early. A terminal event just before one is no visit.
        visited = self.last_boundary(first, _NOISE * ~(event[1] & (first == second)))
        seen = np.maximum(visited, floor) if self.scope == "visits" else first
        return np.where(event[0], inside, seen)


def period_ends(grid: Grid, recorded: Floats, placed: Floats, event: Bools) -> Floats:
    """Return the `placed` times with each event that is on the grid at the end of its period."""
    on_grid = event & (grid.reading != "exact")
    on_grid[1:] &= grid.scope == "all"
    return np.where(on_grid, grid.bounds(recorded)[1], placed)


def keep_order(moved: Floats, recorded: Floats, event: Bools, layout: str | None) -> Floats:
    """Adjust the censored times so that the layout still holds after the events have `moved`."""
    if moved.ndim < 2 or len(moved) < 2 or layout == "paired":
        return moved
    first, second = moved
    if layout == "competing":
        return np.tile(np.where(event[0], first, second), (2, 1))
    cut_off = ~event[0] & event[1] & ((recorded[0] == recorded[1]) | (first > second))
    first = np.where(cut_off, second, first)
    return np.stack([first, np.maximum(first, second)])


def find_grid(
    times: ArrayLike,
    events: ArrayLike,
    entry: Floats | None = None,
    *,
    step: float | None = None,
    reading: str | None = None,
) -> Grid | None:
    """Return the grid of the event times if it is coarse against them, and otherwise None.

    A grid is coarse if its step is over 2% of the median event time, 99% of the events lie on it
    (within rounding), and at least 10 of them, and a fifth of them, repeat an earlier time.

    Parameters
    ----------
    times, events : array-like
        (n,) or (endpoints, n).
    entry : ndarray, optional
        (n,) entry times, which matter for the detection of the reading.
    step : float, optional
        The step, if it is known.
    reading : str, optional
        The reading, if it is known. Unless it is "exact", any grid then counts as coarse.
    """
    times, events = np.atleast_2d(np.asarray(times, float)), np.atleast_2d(np.asarray(events, bool))
    step = step or _find_step(times, events, coarse_only=reading in (None, "exact"))
    if step is None:
        return None
    if reading is None:
        reading = _find_reading(times, events, entry, step)
        reading = "renewal" if reading == "end" and _ends_between(times, events, step) else reading
    return Grid.of(float(step), reading, reading == "start" and _ends_inside(times, events))


def find_first_grid(
    times: Floats, events: Bools, entry: Floats, step: float | None, reading: str | None
) -> Grid | None:
    """Return the grid of semi-competing first events whose terminal events are exact, if any."""
    earlier = events[0] & (times[0] < times[1])
    grid = find_grid(times[0], earlier, entry, step=step, reading=reading)
    if grid is None or not earlier.any() or not events[1].any():
        return None
    missed = [
        off_grid(times[k][own], grid.step).mean() for k, own in enumerate((earlier, events[1]))
    ]
    if missed[0] > 1 - _ON_GRID or missed[1] < 0.5:
        return None
    # Events that surface only at the terminal one show that the last period is seen too.
    surfaced = off_grid(times[0][events[0]], grid.step).mean() > 1 - _ON_GRID
    return Grid(
        grid.step, grid.reading, "visits" if grid.reading == "end" and not surfaced else "first"
    )


def _ends_inside(times: Floats, events: Bools) -> bool:
    """Whether completed periods hide some follow-up: it is 0, or others' events come as late."""
    censored = times[-1][~events.any(axis=0)]
    if not len(censored):
        return False
    return bool(censored.min() == 0 or (times[events] == censored.max()).any())


def _ends_between(times: Floats, events: Bools, step: float) -> bool:
    """Whether follow-up often ends off the events' grid, and no event was rounded up past it."""
    censored, ended = times[-1][~events.any(axis=0)], times[events]
    if not len(censored) or not len(ended) or ended.max() > censored.max() + _NOISE * step:
        return False
    return bool(off_grid(censored, step).mean() > 0.2 and off_grid(ended, step).mean() < 0.05)


def off_grid(times: Floats, step: float | Floats) -> Bools:
    """Mark the times that are further from a multiple of `step` than rounding explains."""
    period = np.round(times / step)
    return (np.abs(times / step - period) > _NOISE) | ((period == 0) & (times > 0))


def _find_step(times: Floats, events: Bools, coarse_only: bool) -> float | None:
    observed = [row[happened] for row, happened in zip(times, events, strict=True)]
    pooled = np.sort(np.concatenate(observed))
    positive = pooled[pooled > 0]
    if not len(positive) or (coarse_only and not _count_ties(observed)):
        return None
    least = _COARSE * np.median(pooled) if coarse_only else 0.0
    sample = positive[np.linspace(0, len(positive) - 1, min(len(positive), _SAMPLE)).astype(int)]
    with np.errstate(all="ignore"):
        steps = _candidate_steps(sample, max(least, sample[-1] * 1e-9))
        # The sample only screens the candidates, so it is allowed twice the misses.
        plausible = steps[off_grid(sample, steps[:, None]).mean(axis=1) <= 2 * (1 - _ON_GRID)]
        for step in plausible.tolist():
            if not _lies_on(positive, step):
                continue
            ties = _count_ties([np.round(row / step) for row in observed])
            if coarse_only and ties < max(_MIN_TIES, _MIN_TIED_SHARE * len(pooled)):
                return None
            return _tidy(step, positive)
    return None


def _candidate_steps(sample: Floats, least: float) -> Floats:
    """Return steps above `least`, largest first: gaps and unit conversions, fitted to the data."""
    values, weights = np.unique(sample, return_counts=True)
    gaps = np.diff(values, prepend=0)
    wide = np.flatnonzero(gaps > 0.8 * least)
    guesses = np.r_[gaps[wide[:_GAPS]], np.unique(gaps[wide])[:_GAPS], _CONVERSIONS]
    steps = np.unique(guesses[(guesses > 0.8 * least) & (guesses < 1.2 * values[-1])])
    # A rough step miscounts the periods of late times, so it is refined on ever more of them.
    for reach in (2, 4, 8, 16, 32, 128, np.inf):
        periods = np.round(values / steps[:, None])
        periods *= (periods <= reach) & ~off_grid(values, steps[:, None])
        total = periods**2 @ weights
        steps = np.where(total > 0, periods @ (weights * values) / total, steps)
    return np.unique(steps[steps > least * (1 + 1e-9)])[::-1]


def _lies_on(times: Floats, step: float) -> bool:
    on = ~off_grid(times, step)
    if on.mean() < _ON_GRID:
        return False
    periods = np.round(times[on] / step)
    exact = np.allclose(periods * step, times[on], rtol=1e-9, atol=0)
    # A few values lie near the multiples of some step by chance.
    return len(np.unique(periods)) >= (2 if exact else 5)


def _tidy(step: float, times: Floats) -> float:
    """Return the unit conversion that `step` estimates, if any, or else `step` less its fuzz."""
    nearest = float(_CONVERSIONS[np.argmin(np.abs(np.log(_CONVERSIONS / step)))])
    if abs(nearest / step - 1) < 2e-3 and _lies_on(times, nearest):
        errors = [np.abs(times - np.round(times / s) * s).mean() for s in (nearest, step)]
        if errors[0] <= 1.5 * errors[1] + 1e-12 * step:
            return nearest
    return float(f"{step:.12g}")


def _count_ties(observed: list[Floats]) -> int:
    return sum(len(row) - len(np.unique(row)) for row in observed)


def _find_reading(times: Floats, events: Bools, entry: Floats | None, step: float) -> str:
    """Compare the hazard in period 0 with the next: alike, about half, or next to nothing."""
    periods = np.round(times / step)
    if not (events & (periods == 0)).any():
        return "end"
    entered = 0 if entry is None else np.round(entry / step)

    def counts(period: int) -> Floats:
        at_risk = (periods >= period) & (entered < max(period, 1))
        ended = (at_risk & events & (periods == period)).sum()
        return np.array([ended, at_risk.sum() - ended / 2])

    first, following = counts(0), counts(1)
    for period in range(2, 7):
        if following[0] >= 50:
            break
        following += counts(period)
    # The ratio of the two hazards, multiplied out since either count may be zero.
    top, bottom = first[0] * following[1], first[1] * following[0]
    return "start" if top >= 0.7 * bottom else "nearest" if top >= 0.15 * bottom else "end"
