"""A Normal prior whose coordinates follow the width of the posterior."""

from dataclasses import dataclass

import numpy as np

from bayes_surv.core.arrays import Array, Floats, Namespace


@dataclass(frozen=True, eq=False)
class ScaledNormal:
    """Normal(mean, 1/precision), sampled in units of 1 / sqrt(precision + information).

    The inputs are the precision and the data's information. Either may depend on other parameters,
    and the funnel that this would make is scaled away. The coordinates' origin moves to the data's
    rough `estimate` as far as they outweigh the prior.
    """

    mean: Array = 0.0
    axes: int = 1
    estimate: Array = None

    def log_prior(self, xp: Namespace, value: Array, precision: Array, information: Array) -> Array:
        squares = precision * (value - self.mean) ** 2
        return self._total(xp.log(precision / (2 * np.pi)) - squares) / 2

    def random(self, rng: np.random.Generator, precision: Floats, information: Floats) -> Floats:
        return rng.normal(self.mean, precision**-0.5)

    def constrain(
        self, xp: Namespace, z: Array, precision: Array, information: Array
    ) -> tuple[Array, Array]:
        total = precision + information
        return self._origin(information, total) + z / xp.sqrt(total), -self._total(
            xp.log(total)
        ) / 2

    def unconstrain(
        self, xp: Namespace, value: Array, precision: Array, information: Array
    ) -> Array:
        total = precision + information
        return (value - self._origin(information, total)) * xp.sqrt(total)

    def _origin(self, information: Array, total: Array) -> Array:
        if self.estimate is None:
            return self.mean
        return self.mean + (self.estimate - self.mean) * information / total

    def _total(self, terms: Array) -> Array:
        return terms.sum(axis=tuple(range(-self.axes, 0)))
