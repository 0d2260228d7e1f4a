"""The two hierarchical priors, each with the change of variables that makes it easy to sample.

The data cannot tell the common level of the log frailties from the level of the baselines. So the
frailties get that common shift as a direction of its own, and each baseline is sampled with the
frailties' level folded in. docs/performance.md gives the reasoning.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import combinations_with_replacement

import numpy as np

from bayes_surv.components import defaults
from bayes_surv.components.frailties.frailty import Frailty
from bayes_surv.core.arrays import Array, Floats, Namespace
from bayes_surv.model.event_counts import CrudeLevels

# What the priors on two baseline levels add to the precision of the common shift.
_SHIFT_PRECISION = 2 / defaults.LEVEL_SD**2


@dataclass(frozen=True, eq=False)
class Frailties:
    """Independent frailties. The inputs are eta, and the frailty's power in each later hazard.

    A cluster's log frailty w is standardised by its approximate posterior, given that its crude log
    rates estimate (w, alpha w). So the frailties follow alpha, also where that changes their sign.
    The part of z that would move all G clusters together is instead scaled by 1 / sqrt(k G), with
    k the prior precision of w, since only the prior speaks for it.
    """

    distribution: Frailty
    levels: CrudeLevels

    def log_prior(self, xp: Namespace, value: Array, *inputs: Array) -> Array:
        w = xp.log(value)
        return (self.distribution.log_density(w, inputs[0][..., None], xp) - w).sum(axis=-1)

    def random(self, rng: np.random.Generator, *inputs: Floats) -> Floats:
        scores = rng.normal(size=len(self.levels.pull))
        return np.exp(self.distribution.at_score(scores, inputs[0]))

    def constrain(self, xp: Namespace, z: Array, *inputs: Array) -> tuple[Array, Array]:
        centre, root, norm, spread = self._geometry(xp, *inputs)
        rough = centre + z / root
        common = (root * z).sum(axis=-1) / norm
        shift = self.distribution.likeliest_shift(rough, inputs[0], xp) + common * spread
        w = rough + shift[..., None]
        return xp.exp(w), (w - xp.log(root)).sum(axis=-1) + xp.log(norm * spread)

    def unconstrain(self, xp: Namespace, value: Array, *inputs: Array) -> Array:
        centre, root, norm, spread = self._geometry(xp, *inputs)
        w = xp.log(value)
        raw = (w - centre) * root
        common = -self.distribution.likeliest_shift(w, inputs[0], xp) / spread
        return raw + root * ((common - (root * raw).sum(axis=-1) / norm) / norm)[..., None]

    def _centre_and_precision(self, xp: Namespace, *inputs: Array) -> tuple[Array, Array]:
        """Return each log frailty's approximate posterior mean and precision."""
        eta, *powers = inputs
        k = self.distribution.precision(eta, xp)[..., None]
        loadings = list(enumerate([1.0, *(power[..., None] for power in powers)]))

        def square(matrix: Floats) -> Array:
            pairs = combinations_with_replacement(loadings, 2)
            return sum(a * b * (matrix[:, i, j] * (1 + (i != j))) for (i, a), (j, b) in pairs)

        pull = sum(a * self.levels.pull[:, i] for i, a in loadings)
        return pull / (k + square(self.levels.weight)), k + square(self.levels.information)

    def _geometry(self, xp: Namespace, *inputs: Array) -> tuple[Array, Array, Array, Array]:
        centre, precision = self._centre_and_precision(xp, *inputs)
        k = self.distribution.precision(inputs[0], xp)
        spread = (k * len(self.levels.pull) + _SHIFT_PRECISION) ** -0.5
        return centre, xp.sqrt(precision), xp.sqrt(precision.sum(axis=-1)), spread


@dataclass(frozen=True, eq=False)
class RandomWalk:
    """A baseline's coefficients: per stratum, a Gaussian random walk on the log scale.

    The inputs are the prior centre of the mean log rate (per stratum), the roughness, and the log
    frailty level to fold in. The walk is sampled in its modes, each scaled by its approximate
    posterior SD: centred where events are many, and non-centred where they are few.

    Attributes
    ----------
    events : ndarray
        The events in each stratum.
    shares : ndarray
        Each coefficient's share of them.
    variances : ndarray
        Of each step, in units of the squared roughness.
    stratified : bool
    size : int
        The number of coefficients, or 0 for a single number.
    """

    events: Floats
    shares: Floats
    variances: Floats
    stratified: bool
    size: int

    def log_prior(self, xp: Namespace, value: Array, *inputs: Array) -> Array:
        centre, roughness, _ = inputs
        logs = xp.log(self._expand(value))
        level = _normal(xp, logs.mean(axis=-1) - centre, np.float64(defaults.LEVEL_SD))
        total = level - logs.sum(axis=-1)
        if self.size > 1:
            steps = logs[..., 1:] - logs[..., :-1]
            total = (
                total
                + _normal(xp, steps / np.sqrt(self.variances), roughness[..., None, None]).sum(
                    axis=-1
                )
                - np.log(self.variances).sum() / 2
            )
        return total.sum(axis=-1)

    def random(self, rng: np.random.Generator, *inputs: Floats) -> Floats:
        centre, roughness, _ = inputs
        sd = roughness * np.sqrt(np.append(1.0, self.variances))
        walk = np.cumsum(rng.normal(0, sd, (len(centre), len(sd))), axis=-1)
        level = rng.normal(centre, defaults.LEVEL_SD) - walk.mean(axis=-1)
        return self._squeeze(np.exp(walk + level[:, None]))

    def constrain(self, xp: Namespace, z: Array, *inputs: Array) -> tuple[Array, Array]:
        origin, precision = self._geometry(*inputs)
        modes = self._expand(z) / xp.sqrt(precision)
        logs = origin + modes @ self._modes[0]
        log_jacobian = logs.sum(axis=(-2, -1)) - xp.log(precision).sum(axis=(-2, -1)) / 2
        of_modes = -len(self.events) * np.log(self.shares).sum() / 2
        return self._squeeze(xp.exp(logs)), log_jacobian + of_modes

    def unconstrain(self, xp: Namespace, value: Array, *inputs: Array) -> Array:
        origin, precision = self._geometry(*inputs)
        modes = (xp.log(self._expand(value)) - origin) @ (self._modes[0] * self.shares).T
        return self._squeeze(modes * xp.sqrt(precision))

    def _geometry(self, *inputs: Array) -> tuple[Array, Array]:
        centre, roughness, frailty_level = inputs
        stiffness = self._modes[1] * roughness[..., None, None] ** -2
        origin = centre - frailty_level[..., None]
        return origin[..., None], self.events[:, None] + stiffness

    @cached_property
    def _modes(self) -> tuple[Floats, Floats]:
        return walk_modes(self.shares, self.variances)

    def _expand(self, value: Array) -> Array:
        value = value if self.size else value[..., None]
        return value if self.stratified else value[..., None, :]

    def _squeeze(self, value: Array) -> Array:
        value = value if self.stratified else value[..., 0, :]
        return value if self.size else value[..., 0]


def walk_modes(shares: Floats, variances: Floats) -> tuple[Floats, Floats]:
    """Return the modes of a random walk (rows), and the precision of each, the constant one first.

    Under the walk their coefficients are independent. Under the `shares` the modes are orthonormal.
    """
    steps = np.diff(np.eye(len(shares)), axis=0) / np.sqrt(np.outer(variances, shares))
    precisions, vectors = np.linalg.eigh(steps.T @ steps)
    modes = vectors.T / np.sqrt(shares)
    # A mode's sign is arbitrary, and must not depend on the machine.
    signs = np.where(modes @ np.arange(1.0, len(shares) + 1) ** 0.5 < 0, -1, 1)
    return modes * signs[:, None], np.append(0.0, precisions[1:])


def _normal(xp: Namespace, x: Array, sd: Array) -> Array:
    return -0.5 * (x / sd) ** 2 - xp.log(sd * np.sqrt(2 * np.pi))
