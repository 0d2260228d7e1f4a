"""The sampler's coordinates: one unconstrained vector that maps to all parameters."""

from dataclasses import dataclass, field
from math import prod

import numpy as np

from bayes_surv.components.prior import REAL, Interval, Prior
from bayes_surv.components.scope import Axes, Law
from bayes_surv.core.arrays import Array, Floats, Namespace
from bayes_surv.data.frozen import Frozen
from bayes_surv.model.guide import Guide
from bayes_surv.model.parameters import declare, resolve_prior
from bayes_surv.spec.model import Model


@dataclass
class Coordinates:
    """A scope that reads parameters off `x`, with NumPy.

    Attributes
    ----------
    x : ndarray or None
        (..., size) coordinates. None stands for the origin, which serves to find the size.
    values, axes : dict
        The parameters, and their labelled axes.
    priors : dict
        The prior and range of each parameter with independent elements.
    slots : dict
        The part of `x` that each parameter took.
    constants : dict
        The numbers that compiled code must be given.
    log_density : array
        The log Jacobian, plus the hierarchical log priors.
    """

    model: Model
    x: Array = None
    xp: Namespace = np
    values: dict[str, Array] = field(default_factory=dict)
    axes: dict[str, Axes] = field(default_factory=dict)
    priors: dict[str, tuple[Prior, Interval]] = field(default_factory=dict)
    slots: dict[str, slice] = field(default_factory=dict)
    constants: dict[str, Floats] = field(default_factory=dict)
    log_density: Array = 0.0
    size: int = 0

    def constant(self, name: str, value: Floats | float) -> Array:
        self.constants[name] = np.asarray(value, float)
        return self.constants[name]

    def draw(
        self,
        name: str,
        default: Prior,
        axes: Axes,
        domain: Interval = REAL,
        unit: Floats | float = 1.0,
    ) -> Array:
        prior, (low, high) = self.priors[name] = resolve_prior(
            self.model, name, default, axes, domain
        )
        xp, z = self.xp, self._next(name, axes)
        # However wide the range, the origin is a plausible value, and a step from it about a unit.
        spans_zero = low < 0 < high
        if np.isfinite(low) and np.isfinite(high):
            below = -low if spans_zero else np.minimum(unit, (high - low) / 2)
            above = high - low - below
            pace = self.constant(f"{name}.pace", np.minimum(1, unit * (1 / below + 1 / above)))
            z = self.constant(f"{name}.origin", np.log(below / above)) + pace * z
            start, width = (
                self.constant(f"{name}.low", low),
                self.constant(f"{name}.width", high - low),
            )
            log_share = -xp.logaddexp(0.0, -z)
            value, log_slope = (
                start + width * xp.exp(log_share),
                xp.log(width * pace) + 2 * log_share - z,
            )
        elif np.isfinite(low) or np.isfinite(high):
            edge = low if np.isfinite(low) else high
            reach = np.maximum(unit, abs(edge) * spans_zero)
            pace = self.constant(f"{name}.pace", unit / reach)
            step = self.constant(f"{name}.unit", reach) * xp.exp(pace * z)
            value = self.constant(f"{name}.edge", edge) + (step if np.isfinite(low) else -step)
            log_slope = xp.log(step * pace)
        else:
            step = self.constant(f"{name}.unit", unit)
            value, log_slope = step * z, xp.log(step) + xp.zeros_like(z)
        log_slope = log_slope + self.log_prior(name, prior, value)
        self.log_density += log_slope.sum(axis=tuple(range(-len(axes), 0)))
        return self.derive(name, value, axes)

    def log_prior(self, name: str, prior: Prior, value: Array) -> Array:
        """Return the log prior of each element. Mapping draws has no use for it."""
        for option, number in prior.parameters.items():
            self.constant(f"{name}.{option}", number)
        return 0.0

    def block(self, name: str, law: Law, axes: Axes, *inputs: Array) -> Array:
        value, log_jacobian = law.constrain(self.xp, self._next(name, axes), *inputs)
        self.log_density += log_jacobian + law.log_prior(self.xp, value, *inputs)
        return self.derive(name, value, axes)

    def derive(self, name: str, value: Array, axes: Axes) -> Array:
        self.values[name], self.axes[name] = value, axes
        return value

    def _next(self, name: str, axes: Axes) -> Array:
        shape = tuple(len(labels) for labels in axes.values())
        slot = self.slots[name] = slice(self.size, self.size + prod(shape))
        self.size = slot.stop
        if self.x is None:
            return np.zeros(shape)
        if len(shape) < 2:
            return self.x[..., slot if shape else slot.start]
        return self.x[..., slot].reshape((-1,) * (self.x.ndim - 1) + shape)


def read_coordinates(frozen: Frozen, guide: Guide, x: Floats | None = None) -> Coordinates:
    """Map the (draws, size) coordinates `x` to parameters."""
    scope = Coordinates(frozen.model, x)
    declare(scope, frozen, guide)
    return scope
