"""The two hierarchical priors, each with the change of variables that makes it easy to sample.

The data cannot tell the common level of the log frailties from the level of the baselines. So the
frailties get that common shift as a direction of its own, and each baseline is sampled with the
frailties' level folded in. docs/performance.md gives the reasoning.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np

from bayes_surv.components import defaults
from bayes_surv.components.frailties.frailty import Frailty
from bayes_surv.core.arrays import Array, Floats, Namespace

# What the priors on two baseline levels add to the precision of the common shift.
SHIFT_PRECISION = 2 / defaults.LEVEL_SD**2


@dataclass(frozen=True)
class Frailties:
    """Independent frailties. The inputs are eta and each cluster's observed and expected events.

    With k the prior precision of log u, cluster i is standardised by its conjugate approximation,
    log((k + d_i) / (k + E_i)) + z_i / sqrt(k + d_i). The part of z that would move all clusters
    together is instead scaled by 1 / sqrt(k G), since only the prior speaks for it.
    """

    distribution: Frailty

    def log_prior(self, xp: Namespace, value: Array, *inputs: Array) -> Array:
        w = xp.log(value)
        return (self.distribution.log_density(w, inputs[0][..., None], xp) - w).sum(axis=-1)

    def random(self, rng: np.random.Generator, *inputs: Floats) -> Floats:
        eta, observed, _ = inputs
        return np.exp(self.distribution.at_score(rng.normal(size=observed.shape), eta))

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

    def _geometry(self, xp: Namespace, *inputs: Array) -> tuple[Array, Array, Array, Array]:
        eta, observed, expected = inputs
        k = self.distribution.precision(eta, xp)[..., None]
        precision = k + observed
        spread = ((k * xp.ones_like(observed)).sum(axis=-1) + SHIFT_PRECISION) ** -0.5
        norm = xp.sqrt(precision.sum(axis=-1))
        return xp.log(precision / (k + expected)), xp.sqrt(precision), norm, spread


@dataclass(frozen=True)
class Rates:
    """A baseline's coefficients: per stratum, a Gaussian random walk on the log scale.

    The inputs are the prior centre of the mean log rate (per stratum), the roughness, the log
    frailty level to fold in, and the events per coefficient (per stratum). The walk is sampled in
    its cosine modes, each scaled by its approximate posterior SD: centred where events are many,
    and non-centred where they are few.
    """

    strata: int | None
    coefficients: int | None

    def log_prior(self, xp: Namespace, value: Array, *inputs: Array) -> Array:
        centre, roughness, _, _ = inputs
        logs = xp.log(self._expand(value))
        level = _normal(xp, logs.mean(axis=-1) - centre, defaults.LEVEL_SD)
        steps = _normal(xp, logs[..., 1:] - logs[..., :-1], roughness[..., None, None])
        return (level + (steps - logs[..., 1:]).sum(axis=-1) - logs[..., 0]).sum(axis=-1)

    def random(self, rng: np.random.Generator, *inputs: Floats) -> Floats:
        centre, roughness, _, _ = inputs
        walk = np.cumsum(rng.normal(0, roughness, (len(centre), self.coefficients or 1)), axis=-1)
        level = rng.normal(centre, defaults.LEVEL_SD) - walk.mean(axis=-1)
        return self._squeeze(np.exp(walk + level[:, None]))

    def constrain(self, xp: Namespace, z: Array, *inputs: Array) -> tuple[Array, Array]:
        origin, scale = self._geometry(xp, *inputs)
        logs = origin + (self._expand(z) * scale) @ cosine_modes(self.coefficients or 1)[0]
        return self._squeeze(xp.exp(logs)), (logs + xp.log(scale)).sum(axis=(-2, -1))

    def unconstrain(self, xp: Namespace, value: Array, *inputs: Array) -> Array:
        origin, scale = self._geometry(xp, *inputs)
        logs = xp.log(self._expand(value)) - origin
        return self._squeeze(logs @ cosine_modes(self.coefficients or 1)[0].T / scale)

    def _geometry(self, xp: Namespace, *inputs: Array) -> tuple[Array, Array]:
        centre, roughness, fold, events = inputs
        stiffness = cosine_modes(self.coefficients or 1)[1] / roughness[..., None, None] ** 2
        return (centre - fold[..., None])[..., None], (events[:, None] + stiffness) ** -0.5

    def _expand(self, value: Array) -> Array:
        value = value if self.coefficients else value[..., None]
        return value if self.strata else value[..., None, :]

    def _squeeze(self, value: Array) -> Array:
        value = value if self.strata else value[..., 0, :]
        return value if self.coefficients else value[..., 0]


@cache
def cosine_modes(size: int) -> tuple[Floats, Floats]:
    """Return the orthonormal eigenvectors (rows) and eigenvalues of a random walk's precision."""
    frequency = np.pi * np.arange(size) / size
    modes = np.cos(np.outer(frequency, np.arange(size) + 0.5))
    return modes / np.linalg.norm(modes, axis=1, keepdims=True), 2 - 2 * np.cos(frequency)


def _normal(xp: Namespace, x: Array, sd: Array) -> Array:
    return -0.5 * (x / sd) ** 2 - xp.log(sd * np.sqrt(2 * np.pi))
