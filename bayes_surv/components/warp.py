"""Warps: increasing functions that turn one cumulative hazard into another."""

from dataclasses import dataclass, replace
from typing import Protocol, Self

import numpy as np

from bayes_surv.core.arrays import Array, Floats, Namespace


class WarpFunction(Protocol):
    """A family of increasing functions G with G(0) = 0."""

    def warped(self, xp: Namespace, H: Array, *shapes: Array) -> Array:
        """Return G(H)."""

    def log_slope(self, xp: Namespace, H: Array, *shapes: Array) -> Array:
        """Return log G'(H), which is what the warp adds to the log hazard."""

    def unwarped(self, G: Floats, *shapes: Floats) -> Floats:
        """Return the H at which the curve reaches G, or infinity if it never does."""


@dataclass(frozen=True, eq=False)
class Warp:
    """A curve with its parameters, which have a last axis for the rows."""

    curve: WarpFunction
    shapes: tuple[Array, ...]

    def over_time(self) -> Self:
        """Return the warp with a last axis for several times in each row."""
        return replace(self, shapes=tuple(shape[..., None] for shape in self.shapes))


class Multiple:
    """The hazard is multiplied by its shape, whichever warps lie within."""

    def warped(self, xp: Namespace, H: Array, *shapes: Array) -> Array:
        return H * shapes[0]

    def log_slope(self, xp: Namespace, H: Array, *shapes: Array) -> Array:
        return xp.log(shapes[0])

    def unwarped(self, G: Floats, *shapes: Floats) -> Floats:
        return G / shapes[0]


class Cure:
    """A share p never has the event: S = p + (1 - p) exp(-H). Its shape is the odds of cure."""

    def warped(self, xp: Namespace, H: Array, *shapes: Array) -> Array:
        (odds,) = shapes
        return xp.log1p(-xp.expm1(-H) / (odds + xp.exp(-H)))

    def log_slope(self, xp: Namespace, H: Array, *shapes: Array) -> Array:
        (odds,) = shapes
        return -H - xp.log(odds + xp.exp(-H))

    def unwarped(self, G: Floats, *shapes: Floats) -> Floats:
        (odds,) = shapes
        uncured_events = -np.expm1(-G) * (1 + odds)
        return -np.log1p(-np.minimum(uncured_events, 1.0))
