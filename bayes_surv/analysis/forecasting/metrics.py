"""Scores of predicted risks under censoring, each with every subject's influence on it.

A score's error is about the sum of the subjects' influences. Their squares give its variance, and
their differences give that of a difference between two forecasts of the same subjects.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy.special import expit, logit

from bayes_surv.core.arrays import Bools, Floats, Ints, RowRecord, sums_from_the_end

#: The share of the subjects, those of highest risk, whose events `lift` counts.
TOP = 0.1
_DIGITS = 9
_NEWTON_STEPS = 25


class Estimate(NamedTuple):
    """A score, and by how much one more subject like each of the scored ones would change it."""

    value: float
    influence: Floats


@dataclass(frozen=True, eq=False)
class Followed(RowRecord):
    """What followed a landmark: the `time` from it, and whether that ended in the `event`.

    Each row stands for `count` subjects. An event comes before a censoring at the same time.
    """

    time: Floats
    event: Bools
    count: Floats
    window: float

    @classmethod
    def of(cls, time: Floats, event: Bools, count: Floats, window: float) -> Self:
        """Tie the times that differ by rounding error: in floats, 3.3 - 1.1 falls short of 2.2."""
        return cls(np.round(time / window, _DIGITS) * window, event, count, float(window))

    @cached_property
    def cases(self) -> Bools:
        """Who had the event within the window."""
        return self.event & (self.time <= self.window)

    @cached_property
    def controls(self) -> Bools:
        """Who is known to have been free of it until the window's end."""
        return (self.time >= self.window) & ~self.cases

    @cached_property
    def lost(self) -> Bools:
        """Who was censored within the window."""
        return ~(self.cases | self.controls)

    @property
    def can_be_scored(self) -> bool:
        """Whether there are both cases and controls."""
        return bool(self.count[self.cases].any() and self.count[self.controls].any())

    @cached_property
    def weight(self) -> Floats:
        """1 / P(censoring >= t) for an outcome that is known at t, and 0 for an unknown one."""
        position, _, hazard = self._censoring
        followed = np.append(1.0, np.cumprod(1 - hazard))[position]
        return np.where(self.lost, 0.0, 1 / followed)

    def error(self, influence: Floats) -> float:
        """Return the standard error of a score with the given influences."""
        return float(np.sqrt(self.count @ influence**2))

    def scores(self, risks: Floats) -> dict[str, Estimate]:
        """Return Graf's Brier score, the AUC, Uno's concordance, the lift and the calibration."""
        # Equal risks that were reached from different landmarks differ by rounding error.
        rank = np.unique(np.round(risks, 12), return_inverse=True)[1]
        return {
            "brier": self._brier(risks),
            "auc": self._auc(rank),
            "concordance": self._concordance(rank),
            "lift": self._lift(rank),
            "observed_expected": self._observed_over_expected(risks),
            "calibration_slope": self._calibration_slope(risks) if rank.any() else self.unknown,
        }

    @property
    def unknown(self) -> Estimate:
        """A score that these subjects cannot give."""
        return Estimate(np.nan, np.zeros(len(self.time)))

    def _observed_over_expected(self, risks: Floats) -> Estimate:
        """Return the Kaplan-Meier risk (the weighted share of cases) over the mean risk."""
        if not (expected := self.count @ risks):
            return self.unknown
        observed = self.weight * self.cases / expected
        value = float(self.count @ observed)
        influence = observed - value * risks / expected
        return Estimate(value, influence + self._through_weights(observed))

    def _calibration_slope(self, risks: Floats) -> Estimate:
        """Return b in the weighted logistic regression logit P(case) = a + b logit(risk).

        A risk of 0 or 1 has no log odds, and is left out. If it were clipped, one subject who went
        against it would decide b.
        """
        uncertain = ~np.isin(np.round(risks, _DIGITS), (0, 1))
        weight = self.weight * uncertain
        x = np.column_stack([np.ones(len(risks)), logit(np.where(uncertain, risks, 0.5))])
        coefficients = np.zeros(2)
        for _ in range(_NEWTON_STEPS):
            chance = expit(x @ coefficients)
            information = x.T * (self.count * weight * chance * (1 - chance)) @ x
            if np.linalg.matrix_rank(information) < 2:
                break
            influences = np.linalg.solve(information, x.T * (weight * (self.cases - chance)))
            step = influences @ self.count
            coefficients += step
            if abs(step).max() < 1e-9:
                influence = influences[1] + self._through_weights(influences[1])
                return Estimate(float(coefficients[1]), influence)
        return self.unknown  # The risks part the cases from the controls, so b is infinite.

    def _brier(self, risks: Floats) -> Estimate:
        loss = self.weight * (self.cases - risks) ** 2
        size = self.count.sum()
        value = float(self.count @ loss / size)
        return Estimate(value, (loss - value) / size + self._through_weights(loss / size))

    def _auc(self, rank: Ints) -> Estimate:
        cases = self._share_of_events
        controls = self.controls / (self.count @ self.controls)
        controls_below = _below(rank, self.count * self.controls) / (self.count @ self.controls)
        cases_above = 1 - _below(rank, self.count * cases)
        value = 0.5 + float(self.count @ (cases * (controls_below - 0.5)))
        as_case = cases * (controls_below - value)
        as_control = controls * (cases_above - value)
        return Estimate(value, as_case + as_control + self._through_weights(as_case))

    def _concordance(self, rank: Ints) -> Estimate:
        when = 2 * np.unique(self.time, return_inverse=True)[1] + ~self.event
        when = np.minimum(when, when[self.cases].max() + 1)
        weight = self.weight**2 * self.cases
        lower, later = _outlasting(when, rank, self.count)
        higher, earlier = _outlasting(when.max() - when, rank.max() - rank, self.count * weight)
        pairs = self.count @ (weight * later)
        value = float(self.count @ (weight * lower) / pairs)
        as_case = weight * (lower - value * later) / pairs
        as_other = (higher - value * earlier) / pairs
        return Estimate(value, as_case + as_other + self._through_weights(2 * as_case))

    def _lift(self, rank: Ints) -> Estimate:
        """Return the event rate among the `TOP` share by risk, over that among all."""
        share = self.count / self.count.sum()
        top = _in_top(rank, share, TOP)
        events = self._share_of_events
        caught = float(self.count @ (events * top))
        as_case = events * (top - caught) / TOP
        # One more subject in the top pushes out one at its edge, and that one's events.
        edge = _in_top(rank, share, 1.5 * TOP) - _in_top(rank, share, 0.5 * TOP)
        lift_at_edge = self.count @ (events * edge) / TOP
        pushed = lift_at_edge * (top - TOP) / (TOP * self.count.sum())
        return Estimate(caught / TOP, as_case - pushed + self._through_weights(as_case))

    @cached_property
    def _share_of_events(self) -> Floats:
        """The share of all events in the window, seen or not, for which each case stands."""
        events = self.weight * self.cases
        return events / (self.count @ events)

    @cached_property
    def _censoring(self) -> tuple[Ints, Floats, Floats]:
        """Return each row's distinct time, and at each the risk set and hazard of censoring."""
        position = np.unique(np.minimum(self.time, self.window), return_inverse=True)[1]
        lost = np.bincount(position, self.count * self.lost)
        at_risk = _after(np.bincount(position, self.count)) + lost
        at_risk = np.where(at_risk > 0, at_risk, 1.0)
        return position, at_risk, lost / at_risk

    def _through_weights(self, gradient: Floats) -> Floats:
        """Return each subject's influence by way of the estimated weights.

        `gradient` is the score's gradient in the log of each subject's weight.
        """
        position, at_risk, hazard = self._censoring
        moved = _after(np.bincount(position, self.count * gradient)) / (at_risk * (1 - hazard))
        exposed = np.append(0.0, np.cumsum(moved * hazard))[position + self.lost]
        return self.lost * moved[position] - exposed


def _after(masses: Floats) -> Floats:
    """Return the sum of the masses that come after each."""
    return np.append(sums_from_the_end(masses[1:]), 0.0)


def _below(rank: Ints, masses: Floats) -> Floats:
    """Return the mass of lower rank than each row, with ties counting half."""
    tied = np.bincount(rank, masses)
    return (np.cumsum(tied) - tied / 2)[rank]


def _in_top(rank: Ints, share: Floats, top: float) -> Floats:
    """Return how much of each row lies in the `top` share by rank. Ties at the edge share alike."""
    tied = np.bincount(rank, share)
    return np.clip((top - _after(tied)) / np.maximum(tied, 1e-300), 0, 1)[rank]


def _outlasting(when: Ints, rank: Ints, masses: Floats) -> tuple[Floats, Floats]:
    """Return the mass that outlasts each row: with a lower rank (ties count half), and in all."""
    size = len(when)
    lower = np.zeros(size)
    # Two different times first differ in one bit. For each bit, subjects who share the higher bits
    # form a block, in which those with the bit set outlast the others. So it takes n log^2 n.
    for bit in range(int(when.max()).bit_length()):
        late = (when >> bit) & 1 == 1
        block = (when >> (bit + 1)) * size
        key = block + rank
        order = np.argsort(key[late])
        ordered, early = key[late][order], key[~late]
        reached = np.append(0.0, np.cumsum(masses[late][order]))
        below, up_to = (reached[ordered.searchsorted(early, side)] for side in ("left", "right"))
        lower[~late] += (below + up_to) / 2 - reached[ordered.searchsorted(block[~late])]
    return lower, _after(np.bincount(when, masses))[when]
