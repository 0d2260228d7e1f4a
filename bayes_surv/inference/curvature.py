"""A posterior's mode and curvature, as a change of variables that makes it a standard Normal.

A cluster's coordinates hardly bear on another's. So where clusters are many, the Hessian is taken
as an arrow: dense in the shared coordinates, and diagonal in those of the clusters.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import scipy

from bayes_surv.core.arrays import Bools, Floats
from bayes_surv.inference.density import Density

# The coordinates are scaled so that no posterior SD is far above 1.
_LEAST_CURVATURE = 0.05
_LEAST_DIAGONAL = 0.5
_STEP = 1e-5
_MANY_PER_CLUSTER = 400
_PROBES = 4
_MOST_ROUNDS = 4
# A coordinate's lean is a hyperbola, which turns within so many SDs of the centre.
_TURN = 2.0
_MOST_LEAN = 0.8


@dataclass(frozen=True, eq=False)
class Whitening:
    """The map x = centre + T (q + lean (sqrt(4 + q^2) - 2)). Points are the rows of a matrix.

    Attributes
    ----------
    centre : ndarray
    diagonal : ndarray
        Marks the coordinates of the arrow's diagonal.
    root : ndarray
        A square root of the covariance of the shared coordinates.
    regression : ndarray
        (shared, diagonal): how the means of the diagonal's coordinates follow the shared ones.
    sd : ndarray
        The SDs of the diagonal's coordinates, given the shared ones.
    lean : ndarray
        Takes up each coordinate's skew, as of a variance that few clusters tell.
    """

    centre: Floats
    diagonal: Bools
    root: Floats
    regression: Floats
    sd: Floats
    lean: Floats | float = 0.0

    @classmethod
    def at(cls, density: Density, points: Floats, per_cluster: Bools, centre: Floats) -> Self:
        """Return the map around `centre`, from the average curvature at some points."""
        diagonal = per_cluster & is_arrow(per_cluster)
        each = (_curvature(density, point, diagonal) for point in points)
        block, cross, along = (np.mean(part, axis=0) for part in zip(*each, strict=True))
        along = np.maximum(along, _LEAST_DIAGONAL)
        regression = -cross / along
        precision = block + regression @ cross.T
        sizes, axes = np.linalg.eigh((precision + precision.T) / 2)
        sizes = np.maximum(abs(sizes), _LEAST_CURVATURE)
        # The symmetric root keeps each coordinate of q close to the same one of x.
        return cls(centre, diagonal, (axes / np.sqrt(sizes)) @ axes.T, regression, along**-0.5)

    def place(self, q: Floats) -> Floats:
        """Return the sampler's points x at the whitened points `q`."""
        return self._linear(q + self.lean * (np.hypot(_TURN, q) - _TURN))

    def _linear(self, q: Floats) -> Floats:
        if not self.sd.size:
            return q @ self.root + self.centre
        shared = q[:, ~self.diagonal] @ self.root
        x = np.empty(q.shape)
        x[:, ~self.diagonal] = shared
        x[:, self.diagonal] = q[:, self.diagonal] * self.sd + shared @ self.regression
        return x + self.centre

    def locate(self, x: Floats) -> Floats:
        """Return the whitened points q at the sampler's points `x`."""
        gap = x - self.centre
        q = np.empty(x.shape)
        shared = gap[:, ~self.diagonal]
        q[:, ~self.diagonal] = np.linalg.solve(self.root.T, shared.T).T
        q[:, self.diagonal] = (gap[:, self.diagonal] - shared @ self.regression) / self.sd
        # The hyperbola's inverse is the root of a quadratic.
        q, rest = q + _TURN * self.lean, 1 - self.lean**2
        return (q - self.lean * np.sqrt(q * q + _TURN**2 * rest)) / rest

    def pull(self, gradient: Floats) -> Floats:
        """Return gradients in x as gradients in q."""
        if not self.sd.size:
            return gradient @ self.root.T
        shared, clusters = gradient[:, ~self.diagonal], gradient[:, self.diagonal]
        pulled = np.empty(gradient.shape)
        pulled[:, ~self.diagonal] = (shared + clusters @ self.regression.T) @ self.root.T
        pulled[:, self.diagonal] = clusters * self.sd
        return pulled

    def moved(self, shift: Floats, stretch: Floats) -> Self:
        """Return the map of r, where q = shift + stretch * r."""
        root, sd = self.root * stretch[~self.diagonal, None], self.sd * stretch[self.diagonal]
        return replace(self, centre=self.place(shift[None])[0], root=root, sd=sd)

    def refitted(self, q: Floats, gradients: Floats) -> Self:
        """Return a map under which the points `q`, with their gradients, are closer to Normal."""
        shift, stretch = mean_and_sd(q, gradients)
        q, gradients = (q - shift) / stretch, gradients * stretch
        # A slight lean adds this curve to a Normal's gradient. The slope on it is shrunk by its
        # R^2, since what it leaves unexplained comes from other coordinates.
        radius, beyond = np.hypot(_TURN, q), gradients + q
        curve = radius + q * q / radius - _TURN**2 / radius**3
        slope = ((curve - curve.mean(axis=0)) * beyond).mean(axis=0) / (curve.var(axis=0) + 0.05)
        more = slope**3 * curve.var(axis=0) / (beyond.var(axis=0) + 1e-12)
        lean = np.clip(self.lean + more, -_MOST_LEAN, _MOST_LEAN)
        shift -= stretch * (lean - self.lean) * (radius - _TURN).mean(axis=0)
        return replace(self.moved(shift, stretch), lean=lean)

    def of(self, density: Density) -> Density:
        """Return the density as a function of q."""

        def whitened(q: Floats) -> tuple[Floats, Floats]:
            square = _TURN**2 + q * q
            radius = np.sqrt(square)
            values, gradients = density(self._linear(q + self.lean * (radius - _TURN)))
            tilt = self.lean / radius
            slope = 1 + tilt * q
            of_jacobian = _TURN**2 * tilt / (square * slope)
            return values + np.log(slope).sum(axis=1), self.pull(gradients) * slope + of_jacobian

        return whitened


def is_arrow(per_cluster: Bools) -> bool:
    """Tell whether the coordinates that are marked `per_cluster` are too many to take as dense."""
    return bool(per_cluster.sum() > _MANY_PER_CLUSTER)


def mean_and_sd(points: Floats, gradients: Floats) -> tuple[Floats, Floats]:
    """Return each coordinate's mean and SD, in a way that is exact for a Normal from any points."""
    # The small addition pulls the estimate from a few points towards 1.
    slight = 10 / len(points)
    sd = ((points.var(axis=0) + slight) / (gradients.var(axis=0) + slight)) ** 0.25
    return points.mean(axis=0) + sd**2 * gradients.mean(axis=0), sd


def _curvature(density: Density, point: Floats, diagonal: Bools) -> tuple[Floats, Floats, Floats]:
    """Return minus the Hessian's shared block, its shared rows of the rest, and that diagonal."""
    shared = np.flatnonzero(~diagonal)
    # Nudging all clusters at once, with random signs, gives the whole diagonal.
    signs = np.random.default_rng(0).choice([-1.0, 1.0], (_PROBES * diagonal.any(), diagonal.sum()))
    nudges = np.zeros((1 + len(shared) + len(signs), len(point)))
    nudges[1 + np.arange(len(shared)), shared] = _STEP
    nudges[1 + len(shared) :, diagonal] = _STEP * signs
    gradients = density(point + nudges)[1]
    rows, probed = np.split((gradients[0] - gradients[1:]) / _STEP, [len(shared)])
    return rows[:, shared], rows[:, diagonal], (probed[:, diagonal] * signs).sum(axis=0) / _PROBES


def around_the_mode(
    density: Density, start: Floats, per_cluster: Bools, paces: Floats | float = 1.0
) -> Whitening:
    """Return the map at the mode that lies uphill of `start`. `paces` are as in `climb`."""
    # A curvature takes a gradient for each coordinate, so the first is taken close to the mode.
    centre, _ = climb(density, start, len(start) // 4, paces)
    for _ in range(_MOST_ROUNDS):
        whitening = Whitening.at(density, centre[None], per_cluster, centre)
        q, _ = climb(whitening.of(density), 0 * start, 60)
        whitening = whitening.moved(q, np.ones(len(q)))
        # Within the bulk of the posterior, the curvature is as good as it was.
        if q @ q < 0.1 * len(q):
            break
        centre = whitening.centre
    return whitening


def climb(
    density: Density, start: Floats, most_steps: int, paces: Floats | float = 1.0
) -> tuple[Floats, float]:
    """Return a point at or near a mode, and the log density there.

    Each coordinate moves in units of its pace, which should be about its SD. A pace of 0 holds it.
    """
    # Measured from the start, the log density can settle to 1e-4 however many rows there are.
    level = float(np.nan_to_num(density(start[None])[0][0], neginf=0.0))

    def depth(moved: Floats) -> tuple[float, Floats]:
        (value,), (gradient,) = density((start + paces * moved)[None])
        # A finite wall lets the line search back off.
        return (level - value, -paces * gradient) if np.isfinite(value) else (1e100, 0 * moved)

    options = {"maxiter": most_steps, "gtol": 0.01}
    found = scipy.optimize.minimize(depth, 0 * start, jac=True, method="L-BFGS-B", options=options)
    return start + paces * found.x, level - found.fun if found.fun < 1e100 else -np.inf
