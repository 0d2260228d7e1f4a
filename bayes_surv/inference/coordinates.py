"""The sampler's coordinates: one unconstrained vector that maps to all parameters."""

from math import prod

import numpy as np

from bayes_surv.components.bounds import Bounds
from bayes_surv.components.builder import Builder, HierarchicalPrior
from bayes_surv.components.parameter import Parameter
from bayes_surv.components.prior import Prior
from bayes_surv.core.arrays import Array, Floats, Namespace
from bayes_surv.data.resolved import ResolvedModel
from bayes_surv.model.event_counts import EventCounts
from bayes_surv.model.margins import Values
from bayes_surv.model.priors import declare


class Coordinates(Builder):
    """The parameters at the coordinates `x`, which are (size,) or with NumPy (draws, size).

    Without `x` they are those at the origin, which serves to find the size, and without `counts`
    those of a study with no events. The values of a user's expressions are `given`.

    Attributes
    ----------
    with_fixed : dict
        The `values`, and the parameters that the model fixes.
    slots : dict
        The part of `x` that each parameter took.
    log_prior : array
        The log prior density of `x`, up to a constant.
    """

    def __init__(
        self,
        resolved: ResolvedModel,
        counts: EventCounts | None = None,
        x: Array = None,
        xp: Namespace = np,
        given: Values | None = None,
    ) -> None:
        super().__init__(resolved.labels, xp)
        self.resolved = resolved
        self._counts = counts
        self.x = x
        self._given = given
        self.size = 0
        self.slots: dict[str, slice] = {}
        self.log_prior: Array = 0.0
        with np.errstate(all="ignore"):  # a far draw's prior may underflow, and nothing reads it
            self.with_fixed = declare(self, resolved, counts or EventCounts.none(resolved))

    def at(self, x: Floats, given: Values | None = None) -> "Coordinates":
        """Return the parameters at other coordinates."""
        return Coordinates(self.resolved, self._counts, x, np, given)

    def _independent(self, parameter: Parameter, prior: Prior, unit: Floats | float) -> Array:
        bounds = Bounds.of(parameter, unit)
        value, log_slope = bounds.constrain(self.xp, self._next(parameter))
        elements = log_slope + prior.log_kernel(value, self.xp)
        self.log_prior = self.log_prior + elements.sum(axis=tuple(range(-len(parameter.axes), 0)))
        return value

    def _hierarchical(
        self, parameter: Parameter, prior: HierarchicalPrior, *inputs: Array
    ) -> Array:
        value, log_jacobian = prior.constrain(self.xp, self._next(parameter), *inputs)
        self.log_prior = self.log_prior + log_jacobian + prior.log_prior(self.xp, value, *inputs)
        return value

    def _expression(self, parameter: Parameter) -> Array:
        return self._given[parameter.name] if self._given else super()._expression(parameter)

    def _next(self, parameter: Parameter) -> Array:
        shape = self.shape(parameter)
        slot = slice(self.size, self.size + prod(shape))
        self.slots[parameter.name] = slot
        self.size = slot.stop
        if self.x is None:
            return np.zeros(shape)
        if len(shape) < 2:
            return self.x[..., slot if shape else slot.start]
        return self.x[..., slot].reshape(shape if self.x.ndim == 1 else (-1, *shape))
