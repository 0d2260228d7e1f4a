"""The margin of a treatment whose effect wears off.

    log h(t) = w(t) log h_treated(t) + (1 - w(t)) log h_reference(t)

The weight w is 1 until `start`, and falls in a straight line to 0 at `stop`.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from bayes_surv.core.arrays import Array, Floats, Ints
from bayes_surv.model.margins import Hazard, Margin

# The cumulative hazard holds w level within each of these steps, and so it never falls.
_STEPS = 24


@dataclass(frozen=True, eq=False)
class Waned:
    """The `treated` margin, which turns into the `reference` one. It serves predictions only.

    Attributes
    ----------
    treated, reference : Margin
    start, stop : float
        Times since the start of follow-up.
    proportional : bool
        Whether a cluster's effect multiplies both hazards, so that H needs working out only once.
    origin : ndarray or float
        The time since the start at which the margin's own clock reads 0.
    """

    treated: Margin
    reference: Margin
    start: float
    stop: float
    proportional: bool
    origin: Floats | float = 0.0

    def over_time(self) -> Self:
        treated, reference = self.treated.over_time(), self.reference.over_time()
        origin = np.expand_dims(self.origin, -1)
        return replace(self, treated=treated, reference=reference, origin=origin)

    def after(self, shift: Array, origin: Floats | float) -> Self:
        treated, reference = self.treated.after(shift, origin), self.reference.after(shift, origin)
        return replace(self, treated=treated, reference=reference, origin=origin)

    def at(self, time: Floats) -> Hazard:
        return _WanedHazard(self, time)

    def inverse(self, H: Floats, effect: Array) -> Floats:
        raise NotImplementedError("No simulation wanes.")

    def breaks(self, horizon: float) -> Floats:
        return self.treated.breaks(horizon)

    def weight(self, time: Floats) -> Floats:
        """Return w at times since the start of follow-up."""
        if self.stop == self.start:
            return (time <= self.stop).astype(float)
        return np.clip((self.stop - time) / (self.stop - self.start), 0, 1)


@dataclass(frozen=True, eq=False)
class _WanedHazard:
    margin: Waned
    time: Floats

    def cumulative(self, effect: Array = 0.0) -> Array:
        if self.margin.proportional:
            return np.exp(effect) * self._plain
        return _cumulative(self.margin, self.time, effect)

    def log_rate(self, effect: Array = 0.0) -> Array:
        weight = self.margin.weight(self.time + self.margin.origin)
        treated, reference = (
            np.maximum(margin.at(self.time).log_rate(effect), -1e300)
            for margin in (self.margin.treated, self.margin.reference)
        )
        return weight * treated + (1 - weight) * reference

    @cached_property
    def _plain(self) -> Floats:
        return _cumulative(self.margin, self.time, 0.0)


def _cumulative(waned: Waned, time: Floats, effect: Array) -> Floats:
    """Return H at `time`: the sum over whole steps, and the part of the step that holds it."""
    if np.shape(waned.origin)[-1:] > (1,):  # Each time has steps of its own, on a further axis.
        return _cumulative(waned.over_time(), time[..., None], np.expand_dims(effect, -1))[..., 0]
    starts = np.union1d(0.0, np.linspace(waned.start, waned.stop, _STEPS + 1))
    weights = np.append(waned.weight((starts[1:] + starts[:-1]) / 2), 0.0)
    step = np.searchsorted(starts[1:], time + waned.origin)
    margins = waned.treated, waned.reference
    at_starts = [m.at(np.maximum(starts - waned.origin, 0.0)).cumulative(effect) for m in margins]
    whole = _blend(np.diff(at_starts[0]), np.diff(at_starts[1]), weights[:-1])
    reached = np.cumulative_sum(whole, axis=-1, include_initial=True)
    # Once the effect is gone, as it is at most times, the reference's hazard goes on alone.
    H = waned.reference.at(time).cumulative(effect) + (reached - at_starts[1])[..., -1:]
    if (early := weights[step].any(axis=tuple(range(step.ndim - 1)))).any():
        time, step = time[..., early], step[..., early]
        pairs = zip(margins, at_starts, strict=True)
        treated, reference = (
            m.at(time).cumulative(effect) - _pick(table, step) for m, table in pairs
        )
        H[..., early] = _pick(reached, step) + _blend(treated, reference, weights[step])
    return H


def _blend(treated: Floats, reference: Floats, weight: Floats) -> Floats:
    """Return treated^weight * reference^(1 - weight), for the increments of their two H."""
    treated, reference = np.maximum(treated, 1e-150), np.maximum(reference, 1e-150)
    return reference * np.exp(weight * np.log(treated / reference))


def _pick(table: Floats, step: Ints) -> Floats:
    """Return the entry of each time's step, from a table with a last axis for the steps."""
    leading: Array = np.indices(table.shape[-step.ndim : -1], sparse=True)
    index: Array = (..., *(axis[..., None] for axis in leading), step)
    return np.asfortranarray(table)[index]
