"""The gamma frailty."""

from dataclasses import dataclass

import numpy as np
import scipy

from bayes_surv.components.frailties.frailty import Frailty
from bayes_surv.core.arrays import Array, Floats, Namespace


@dataclass(frozen=True)
class GammaFrailty(Frailty):
    """u ~ Gamma(shape 1/eta, rate 1/eta)."""

    kind = "gamma"

    def log_density(self, w: Array, eta: Array, xp: Namespace = np) -> Array:
        k = 1 / eta
        gammaln = scipy.special.gammaln if xp is np else xp.gammaln
        # For a large k the exact constant is a difference of huge numbers; Stirling's is not.
        stirling = 0.5 * xp.log(k / (2 * np.pi)) - eta / 12 + eta**3 / 360
        constant = xp.where(k > 200, stirling, k * xp.log(k) - k - gammaln(k))
        return constant + k * (w - xp.expm1(w))

    def exponents(self, eta: Array, xp: Namespace = np) -> tuple[Array, Array, Array]:
        return 1 / eta, 1 / eta, np.zeros(())

    def at_score(self, score: Floats, eta: Floats) -> Floats:
        special = scipy.special
        k = 1 / eta
        tail = special.ndtr(-abs(score))
        quantile = np.where(score < 0, special.gammaincinv(k, tail), special.gammainccinv(k, tail))
        return np.log(np.maximum(quantile / k, 1e-300))

    def precision(self, eta: Array, xp: Namespace = np) -> Array:
        return 1 / eta

    def likeliest_shift(self, w: Array, eta: Array, xp: Namespace = np) -> Array:
        return -xp.log(xp.exp(w).mean(axis=-1))
