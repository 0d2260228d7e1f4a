"""The sampler's coordinates for a parameter with independent elements."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from bayes_surv.components import defaults
from bayes_surv.components.parameter import Parameter
from bayes_surv.components.prior import POSITIVE
from bayes_surv.core.arrays import Array, Floats, Namespace


@dataclass(frozen=True, eq=False)
class Bounds:
    """A map from the real line to the range from `low` to `high`, element by element.

    However wide the range, 0 maps to a plausible value, and a step of 1 moves it by about `unit`.
    A positive value is on a log scale, or only near 0 if it has a `power`: further out, that root
    of it is straight.
    """

    low: float
    high: float
    unit: Floats | float
    power: int = 0

    @classmethod
    def of(cls, parameter: Parameter, unit: Floats | float) -> Self:
        """Return the map for a parameter."""
        # The data tie the SDs of two effects by their difference, which a log scale would bend.
        straight = parameter.symbol == "effect_sd" and parameter.domain == POSITIVE
        # On a log scale, the default prior of eta has a long tail towards 0, where chains linger.
        power = 2 if parameter.prior == defaults.ETA else int(straight)
        return cls(*parameter.domain, unit, power)

    def constrain(self, xp: Namespace, z: Array) -> tuple[Array, Array]:
        """Return the value at the coordinate `z`, and the log slope of that map."""
        if self.power:
            root = xp.logaddexp(0.0, z + 2) / self.power
            log_slope = np.log(self.unit) + (self.power - 1) * xp.log(root)
            return self.unit * root**self.power, log_slope - xp.logaddexp(0.0, -z - 2)
        if np.isfinite(self.low) and np.isfinite(self.high):
            origin, pace = self._logistic()
            width = self.high - self.low
            logit = origin + pace * z
            log_share = -xp.logaddexp(0.0, -logit)
            log_slope = np.log(width * pace) + 2 * log_share - logit
            return self.low + width * xp.exp(log_share), log_slope
        if np.isfinite(self.low) or np.isfinite(self.high):
            edge, direction, origin, pace = self._exponential()
            log_distance = origin + pace * z
            distance = xp.exp(log_distance)
            value = distance if (edge, direction) == (0, 1) else edge + direction * distance
            return value, log_distance + np.log(pace)
        return self.unit * z, 0 * z + np.log(self.unit)

    def unconstrain(self, xp: Namespace, value: Array) -> Array:
        """Return the coordinate of `value`."""
        if self.power:
            softened = self.power * (value / self.unit) ** (1 / self.power)
            return softened + xp.log(-xp.expm1(-softened)) - 2
        if np.isfinite(self.low) and np.isfinite(self.high):
            origin, pace = self._logistic()
            return (xp.log(value - self.low) - xp.log(self.high - value) - origin) / pace
        if np.isfinite(self.low) or np.isfinite(self.high):
            edge, direction, origin, pace = self._exponential()
            return (xp.log(direction * (value - edge)) - origin) / pace
        return value / self.unit

    def _logistic(self) -> tuple[Array, Array]:
        width = self.high - self.low
        below = -self.low if self.low < 0 < self.high else np.minimum(self.unit, width / 2)
        above = width - below
        return np.log(below / above), np.minimum(1, self.unit * (1 / below + 1 / above))

    def _exponential(self) -> tuple[float, int, Array, Array]:
        direction = 1 if np.isfinite(self.low) else -1
        edge = self.low if direction == 1 else self.high
        reach = np.maximum(self.unit, abs(edge) if self.low < 0 < self.high else 0)
        return edge, direction, np.log(reach), self.unit / reach
