"""How a component declares its parameters once, for PyMC, the sampler and prior simulation."""

from collections.abc import Mapping, Sequence
from typing import Protocol

import numpy as np

from bayes_surv.components.prior import REAL, Interval, Prior
from bayes_surv.core.arrays import Array, Floats, Namespace

# Named axes and their labels, in order.
type Axes = Mapping[str, Sequence[str]]


class Law(Protocol):
    """A hierarchical prior, with coordinates in which its posterior is close to round.

    `inputs` are the parameters and constants that it is conditional on. With NumPy, values and
    parameters may have one leading axis of draws.
    """

    def log_prior(self, xp: Namespace, value: Array, *inputs: Array) -> Array:
        """Return the joint log density of `value`."""

    def random(self, rng: np.random.Generator, *inputs: Floats) -> Floats:
        """Return one draw."""

    def constrain(self, xp: Namespace, z: Array, *inputs: Array) -> tuple[Array, Array]:
        """Return the value at the coordinates `z`, and the log Jacobian of that map."""

    def unconstrain(self, xp: Namespace, value: Array, *inputs: Array) -> Array:
        """Return the coordinates of `value`."""


class Scope(Protocol):
    """Receives declarations, and answers each with a symbol or a number."""

    xp: Namespace

    def constant(self, name: str, value: Floats | float) -> Array:
        """Declare a number derived from the data, which compiled code must be able to swap."""

    def draw(
        self,
        name: str,
        default: Prior,
        axes: Axes,
        domain: Interval = REAL,
        unit: Floats | float = 1.0,
    ) -> Array:
        """Declare a parameter with independent elements, whose natural size is `unit`."""

    def block(self, name: str, law: Law, axes: Axes, *inputs: Array) -> Array:
        """Declare a parameter with a hierarchical prior."""

    def derive(self, name: str, value: Array, axes: Axes) -> Array:
        """Declare a function of parameters that the posterior should hold."""
