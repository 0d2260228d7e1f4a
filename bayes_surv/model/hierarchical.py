"""The two hierarchical priors, each with the change of variables that makes it easy to sample.

The data cannot tell the common level of some groups' effects from the level of the baselines. So
the groups get that common shift as a direction of its own, and each baseline is sampled with their
level folded in. docs/performance.md gives the reasoning.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayes_surv.components import defaults
from bayes_surv.components.frailties.frailty import Frailty
from bayes_surv.core.arrays import Array, Floats, Namespace

# What the priors on two baseline levels add to the precision of the common shift.
_SHIFT_PRECISION = 2 / defaults.LEVEL_SD**2


class NormalEffects(Frailty):
    """The distribution of a term's group effects: w ~ Normal(0, sqrt(eta))."""

    def log_density(self, w: Array, eta: Array, xp: Namespace = np) -> Array:
        return _normal(xp, w, xp.sqrt(eta))

    def exponents(self, eta: Array, xp: Namespace = np) -> tuple[Array, Array, Array]:
        return np.zeros(()), np.zeros(()), 0.5 / eta

    def at_score(self, score: Floats, eta: Floats) -> Floats:
        return np.sqrt(eta) * score

    def precision(self, eta: Array, xp: Namespace = np) -> Array:
        return 1 / eta

    def likeliest_shift(self, w: Array, eta: Array, xp: Namespace = np) -> Array:
        return -w.mean(axis=-1)


@dataclass(frozen=True, eq=False)
class Exchangeable:
    """The independent effects w of G groups, each standardised by its approximate posterior.

    The inputs are their variance eta, and each one's approximate posterior mean and precision. The
    part of z that would move all groups together is instead scaled by 1 / sqrt(k G), with k the
    prior precision of w, since only the prior speaks for it.
    """

    distribution: Frailty

    def log_prior(
        self, xp: Namespace, w: Array, eta: Array, centre: Array, precision: Array
    ) -> Array:
        return self.distribution.log_density(w, eta[..., None], xp).sum(axis=-1)

    def random(
        self, rng: np.random.Generator, eta: Floats, centre: Floats, precision: Floats
    ) -> Floats:
        return self.distribution.at_score(rng.normal(size=centre.shape[-1:]), eta)

    def constrain(
        self, xp: Namespace, z: Array, eta: Array, centre: Array, precision: Array
    ) -> tuple[Array, Array]:
        root, norm, spread = self._scales(xp, eta, precision)
        rough = centre + z / root
        common = (root * z).sum(axis=-1) / norm
        shift = self.distribution.likeliest_shift(rough, eta, xp) + common * spread
        return rough + shift[..., None], xp.log(norm * spread) - xp.log(root).sum(axis=-1)

    def unconstrain(
        self, xp: Namespace, w: Array, eta: Array, centre: Array, precision: Array
    ) -> Array:
        root, norm, spread = self._scales(xp, eta, precision)
        raw = (w - centre) * root
        common = -self.distribution.likeliest_shift(w, eta, xp) / spread
        return raw + root * ((common - (root * raw).sum(axis=-1) / norm) / norm)[..., None]

    def _scales(self, xp: Namespace, eta: Array, precision: Array) -> tuple[Array, Array, Array]:
        k = self.distribution.precision(eta, xp)
        spread = (k * precision.shape[-1] + _SHIFT_PRECISION) ** -0.5
        return xp.sqrt(precision), xp.sqrt(precision.sum(axis=-1)), spread


class Frailties(Exchangeable):
    """The same for frailties, whose logs are those effects."""

    def log_prior(self, xp: Namespace, value: Array, *inputs: Array) -> Array:
        w = xp.log(value)
        return super().log_prior(xp, w, *inputs) - w.sum(axis=-1)

    def random(self, rng: np.random.Generator, *inputs: Floats) -> Floats:
        return np.exp(super().random(rng, *inputs))

    def constrain(self, xp: Namespace, z: Array, *inputs: Array) -> tuple[Array, Array]:
        w, log_jacobian = super().constrain(xp, z, *inputs)
        return xp.exp(w), log_jacobian + w.sum(axis=-1)

    def unconstrain(self, xp: Namespace, value: Array, *inputs: Array) -> Array:
        return super().unconstrain(xp, xp.log(value), *inputs)


@dataclass(frozen=True, eq=False)
class RandomWalk:
    """A baseline's coefficients: per stratum, a Gaussian random walk on the log scale.

    The inputs are the prior centre of the mean log rate (per stratum), the roughness, and the log
    frailty level that is `folded` in. The walk is sampled in its modes, each scaled by its
    approximate posterior SD: centred where events are many, and non-centred where they are few.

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

    def log_prior(
        self, xp: Namespace, value: Array, centre: Array, roughness: Array, folded: Array
    ) -> Array:
        logs = xp.log(self._expand(value))
        level = _normal(xp, logs.mean(axis=-1) - centre, np.float64(defaults.LEVEL_SD))
        total = level - logs.sum(axis=-1)
        if self.size > 1:
            steps = logs[..., 1:] - logs[..., :-1]
            each = _normal(xp, steps / np.sqrt(self.variances), roughness[..., None, None])
            total = total + each.sum(axis=-1) - np.log(self.variances).sum() / 2
        return total.sum(axis=-1)

    def random(
        self, rng: np.random.Generator, centre: Floats, roughness: Floats, folded: Floats
    ) -> Floats:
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

    def _geometry(self, centre: Array, roughness: Array, folded: Array) -> tuple[Array, Array]:
        stiffness = self._modes[1] * roughness[..., None, None] ** -2
        origin = centre - folded[..., None]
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
