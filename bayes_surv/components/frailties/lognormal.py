"""The log-normal frailty."""

from dataclasses import dataclass

import numpy as np

from bayes_surv.components.frailties.frailty import Frailty
from bayes_surv.core.arrays import Array, Floats, Namespace


@dataclass(frozen=True)
class LogNormalFrailty(Frailty):
    """log u ~ Normal(-s^2 / 2, s) with s^2 = log(1 + eta), so u has mean 1 and variance eta."""

    kind = "lognormal"

    def log_density(self, w: Array, eta: Array, xp: Namespace = np) -> Array:
        variance = xp.log1p(eta)
        return -0.5 * (xp.log(2 * np.pi * variance) + (w + variance / 2) ** 2 / variance)

    def exponents(self, eta: Array, xp: Namespace = np) -> tuple[Array, Array, Array]:
        return np.array(-0.5), np.zeros(()), 0.5 / xp.log1p(eta)

    def at_score(self, score: Floats, eta: Floats) -> Floats:
        variance = np.log1p(eta)
        return np.sqrt(variance) * score - variance / 2

    def precision(self, eta: Array, xp: Namespace = np) -> Array:
        return 1 / xp.log1p(eta)

    def likeliest_shift(self, w: Array, eta: Array, xp: Namespace = np) -> Array:
        return -xp.log1p(eta) / 2 - w.mean(axis=-1)
