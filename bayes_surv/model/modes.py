"""Each cluster's mode in a few effects of its own, by Newton's method on finite differences."""

from collections.abc import Callable
from itertools import combinations
from typing import NamedTuple

import numpy as np

from bayes_surv.core.arrays import Floats

_MOST_STEPS = 60
_MOST_HALVINGS = 12


class Modes(NamedTuple):
    """The (..., effects) modes, and the (..., effects, effects) covariance of a Normal there."""

    point: Floats
    covariance: Floats


def find_modes(log_density: Callable[[Floats], Floats], sd: Floats, least: Floats) -> Modes:
    """Climb from 0, for many densities at once.

    Parameters
    ----------
    log_density : callable
        Takes (..., effects) points, and returns each density's value.
    sd : ndarray
        (..., effects) first guesses of the widths.
    least : ndarray
        Each effect's least precision, which keeps a step short where a density is flat.
    """
    point = np.zeros(sd.shape)
    for _ in range(_MOST_STEPS):
        at, gradient, bend = derivatives(log_density, point, sd / 300)
        covariance = _inverse(bend, least)
        sd = np.sqrt(np.diagonal(covariance, axis1=-2, axis2=-1))
        move = np.matvec(covariance, gradient)
        move *= 0.5 / np.maximum(abs(move).max(axis=-1, keepdims=True), 0.5)
        point = point + _uphill(log_density, point, move, at)
        if (abs(move) < 0.3 * sd).all():
            break
    return Modes(point, covariance)


def derivatives(
    log_density: Callable[[Floats], Floats], point: Floats, step: Floats
) -> tuple[Floats, Floats, Floats]:
    """Return the values, gradients and minus the Hessians at (..., effects) points."""
    axes = np.eye(point.shape[-1])
    at = log_density(point)[..., None]
    above = np.stack([log_density(point + step * axis) for axis in axes], axis=-1)
    below = np.stack([log_density(point - step * axis) for axis in axes], axis=-1)
    bend = (2 * at - below - above)[..., None] * axes
    for i, j in combinations(range(len(axes)), 2):
        both = log_density(point + step * (axes[i] + axes[j]))
        bend[..., i, j] = bend[..., j, i] = above[..., i] + above[..., j] - both - at[..., 0]
    return at[..., 0], (above - below) / (2 * step), bend / _outer(step)


def _uphill(
    log_density: Callable[[Floats], Floats], point: Floats, move: Floats, at: Floats
) -> Floats:
    """Halve each move until it does not descend. A strong dependence makes narrow ridges."""
    for _ in range(_MOST_HALVINGS):
        worse = ~(log_density(point + move) >= at - 1e-6)[..., None]
        if not worse.any():
            break
        move = np.where(worse, move / 2, move)
    return np.where(worse, 0, move)


def _inverse(precision: Floats, least: Floats) -> Floats:
    """Invert a precision, after raising it to `least` in every direction."""
    unit = _outer(np.sqrt(least))
    sizes, directions = np.linalg.eigh(np.nan_to_num(precision / unit, posinf=1e12, neginf=0))
    return (directions / np.maximum(sizes, 1)[..., None, :]) @ directions.mT / unit


def _outer(vector: Floats) -> Floats:
    return vector[..., None] * vector[..., None, :]
