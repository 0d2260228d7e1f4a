"""Inverting Kaplan-Meier's estimator: the times and events that give a curve and its risk sets.

Between two numbers at risk, it is known how many left, but not how many of those were censored,
or when. Given both, the events follow from the curve one drop at a time (Guyot et al. 2012). So
every number of events is tried, under censoring that comes evenly, earlier or later, and the
closest curve is kept. The numbers at risk are then met by construction.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bayes_surv.core.arrays import Array, Bools, Floats, Ints
from bayes_surv.core.errors import DataError

# Censoring has the distribution F^tilt, where F is the even one. A tilt below 1 brings it forward.
_TILTS = 2 ** np.linspace(-5, 5, 41)
# A tilt of e costs as much as missing the curve by this much.
_PRECISION = 0.004
# A curve that ends below this may have nobody left.
_ZERO = 0.01


class Steps(NamedTuple):
    """A survival curve, which has its `levels` from each of the increasing `times` on."""

    times: Floats
    levels: Floats

    def at(self, times: Floats) -> Floats:
        """Return the curve at some times."""
        return np.append(1.0, self.levels)[np.searchsorted(self.times, times, "right")]


@dataclass(frozen=True)
class _Stretch:
    """The time from `start` to just before `end`, with the censoring `marks` in it.

    Of the subjects who are `entering` it, so many are `leaving` in it.
    """

    curve: Steps
    marks: Floats
    start: float
    end: float
    entering: int
    leaving: int

    @cached_property
    def drops(self) -> Floats:
        """When events may come. The start lets a drop that was digitised too early catch up."""
        times, levels = self.curve
        falls = np.diff(levels, prepend=1) < 0
        return np.union1d(self.start, times[falls & (self.start <= times) & (times < self.end)])

    def possible_events(self, level: float) -> Ints:
        """Return the numbers of events that all censoring first, or all last, would about allow."""
        ratio = np.clip(self.curve.at(self.drops[-1]) / max(level, 1e-9), 1e-9, 1)
        slack = 2 + self.entering / 100
        staying = self.entering - self.leaving
        ends = staying * (1 / ratio - 1) - slack, self.entering * (1 - ratio) + slack
        fewest, most = np.clip(ends, 0, self.leaving).astype(int)
        return np.arange(min(fewest, most), most + 1)

    def costs(self, level: float, events: Ints) -> Floats:
        """Return how bad each (tilt, number of `events`) is, from the curve's `level`."""
        _, worst, last = self._follow(level, events, _TILTS[:, None])
        unused_marks = len(self.marks) - (self.leaving - events)
        misfit = (worst**2 + last**2) / _PRECISION**2
        return misfit + np.log(_TILTS[:, None]) ** 2 + np.maximum(unused_marks, 0)

    def leavers(self, level: float, events: int, tilt: float) -> tuple[Floats, Floats, float]:
        """Return the times of the events and of the censorings, and the curve's level after."""
        counts, _, last = self._follow(level, np.array(events), np.array(tilt), keep=True)
        censored = self.leaving - events
        shares = ((np.arange(censored) + 0.5) / max(censored, 1)) ** (1 / tilt)
        if len(marks := self.marks):
            times = marks[(shares * len(marks)).astype(int)]
        else:
            times = np.interp(shares.clip(1e-6), self._even, np.append(self.drops, self.end))
        return self.drops.repeat(counts), times, float(self.curve.at(self.drops[-1]) + last)

    def _follow(
        self, level: Array, events: Ints, tilt: Floats, keep: bool = False
    ) -> tuple[list[int], Floats, Floats]:
        """Follow the curve with so many events. Return each drop's, and the worst and last miss."""
        censored, marks = self.leaving - events, self.marks
        earlier = np.searchsorted(marks, self.drops) / len(marks) if len(marks) else self._even
        so_far, worst, counts = 0 * events, np.zeros(()), []
        for j, target in enumerate(self.curve.at(self.drops)):
            at_risk = self.entering - so_far - np.ceil(censored * earlier[j] ** tilt - 0.5)
            wanted = np.round(at_risk * (1 - target / np.maximum(level, 1e-9)))
            rest = events - so_far
            now = np.clip(wanted, 0, rest) if j < len(self.drops) - 1 else rest
            level, so_far = level * (1 - now / np.maximum(at_risk, 1)), so_far + now
            worst = np.maximum(worst, abs(level - target))
            counts += [int(now)] if keep else []
        return counts, worst, level - target

    @cached_property
    def _even(self) -> Floats:
        """The share of the censorings before each drop and the end, if they follow the curve."""
        areas = np.diff(self.drops, append=self.end) * (self.curve.at(self.drops) + 1e-9)
        return np.cumulative_sum(areas, include_initial=True) / areas.sum()


def invert(
    curve: Steps, times: Floats, at_risk: Ints, events: int | None, marks: Floats
) -> tuple[Floats, Bools]:
    """Return the subjects' times, in order, and whether each is that of an event.

    `at_risk` have lasted to each of the `times`, of which the first is 0. There are so many
    `events` in all, if that is known, and censoring comes at any of the sorted `marks`.
    """
    end = max(curve.times[-1], times[-1], marks.max(initial=0))
    informed = events is not None or (marks >= times[-1]).any()
    left = _left_at(end, curve, times, at_risk, informed)
    ends = np.append(times[1:], end * (1 + 1e-9))
    leaving = -np.diff(at_risk, append=left)
    marks = marks[marks < end]  # Those who are left account for one at the end.
    inside = np.split(marks, np.searchsorted(marks, times[1:]))
    parts = zip(inside, times, ends, at_risk, leaving, strict=True)
    stretches = [_Stretch(curve, *part) for part in parts]

    def rebuilt(fixed: list[int]) -> tuple[list[Floats], list[Floats], list[tuple[Ints, Floats]]]:
        level, dying, censored, options = 1.0, [], [np.full(left, end)], []
        for i, stretch in enumerate(stretches):
            tried = np.array(fixed[i : i + 1]) if fixed else stretch.possible_events(level)
            costs = stretch.costs(level, tried)
            tilt, best = np.unravel_index(costs.argmin(), costs.shape)
            ended, lost, level = stretch.leavers(level, tried[best], _TILTS[tilt])
            dying.append(ended)
            censored.append(lost)
            options.append((tried, costs.min(axis=0)))
        return dying, censored, options

    dying, censored, options = rebuilt([])
    if events is not None:
        dying, censored, _ = rebuilt(_shared_out(events, options))
    time = np.concatenate([*dying, *censored])
    order = np.argsort(time, kind="stable")
    return time[order], order < sum(map(len, dying))


def _left_at(end: float, curve: Steps, times: Floats, at_risk: Ints, informed: bool) -> int:
    """Return how many are censored at the very `end`, which lies past the last number at risk.

    If nothing else is known of censoring there, it goes on as in the stretch before.
    """
    level, followed = curve.levels[-1], at_risk[-1]
    if level < _ZERO or not followed:
        return 0
    uncensored = at_risk[-2:] / curve.at(times[-2:] - 1e-9 * end)
    pace = min(np.diff(uncensored)[0] / np.diff(times)[-1], 0) if len(times) > 1 else 0
    expected = (uncensored[-1] + pace * (end - times[-1])) * level
    return 1 if informed else int(np.clip(round(expected), 1, followed))


def _shared_out(events: int, options: list[tuple[Ints, Floats]]) -> list[int]:
    """Return the cheapest numbers that sum to `events`, from each stretch's and their costs."""
    fewest, most = (sum(int(tried[side]) for tried, _ in options) for side in (0, -1))
    if not fewest <= events <= most:
        raise DataError(
            f"The curve and the numbers at risk allow {fewest:,} to {most:,} events, and not "
            f"{events:,}. Check that all three are of one arm, endpoint and date.",
            options=["events"],
        )
    # The least cost of each total above the fewest, over the stretches so far.
    cheapest, choices = np.append(0.0, np.full(events - fewest, np.inf)), []
    for _, costs in options:
        sums = np.full(len(cheapest), np.inf)
        choices.append(np.zeros(len(cheapest), int))
        for extra, cost in enumerate(costs[: len(sums)]):
            with_it = cheapest[: len(sums) - extra] + cost
            choices[-1][extra:][with_it < sums[extra:]] = extra
            sums[extra:] = np.minimum(sums[extra:], with_it)
        cheapest = sums
    spare = events - fewest
    chosen: list[int] = []
    for (tried, _), extras in zip(reversed(options), reversed(choices), strict=True):
        chosen.insert(0, int(tried[extras[spare]]))
        spare -= extras[spare]
    return chosen
