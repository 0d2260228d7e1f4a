"""A tabulated smooth function, for copulas whose tau has no closed-form inverse."""

import numpy as np

from bayes_surv.core.arrays import Array, Floats, Namespace

_STEPS = 1000


class EvenSpline:
    """A cubic spline through increasing points, continued in straight lines.

    It is held on an even grid, so that PyTensor can evaluate and differentiate it with one gather.
    """

    def __init__(self, x: Floats, y: Floats) -> None:
        from scipy.interpolate import CubicSpline  # slow to import

        self._start = x[0]
        self._step = (x[-1] - x[0]) / _STEPS
        knots = np.arange(_STEPS + 1)
        self._powers = CubicSpline(knots, CubicSpline(x, y)(self._start + self._step * knots)).c

    @property
    def flat(self) -> Floats:
        """The grid's start and step, and then each cell's four coefficients, highest first."""
        return np.append([self._start, self._step], self._powers.T)

    def __call__(self, x: Array, xp: Namespace = np) -> Array:
        position = (x - self._start) / self._step
        inside = xp.clip(position, 0, _STEPS)
        # Clipped again as integers, so that a NaN from a diverging sampler indexes nothing wild.
        cell = xp.clip(xp.floor(inside).astype("int64"), 0, _STEPS - 1)
        a, b, c, d = (xp.take(power, cell) for power in self._powers)
        t = inside - cell
        return ((a * t + b) * t + c) * t + d + ((3 * a * t + 2 * b) * t + c) * (position - inside)
