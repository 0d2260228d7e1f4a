"""The independence copula."""

from dataclasses import dataclass

import numpy as np

from bayes_surv.components.copulas.copula import Copula
from bayes_surv.core.arrays import Array, Floats, Namespace


@dataclass(frozen=True)
class Independence(Copula):
    """C(v, w) = v w: the two times are related through the frailty and covariates alone."""

    kind = "independence"
    has_parameter = False
    theta_range = (0.0, 0.0)
    tau_range = (-1.0, 1.0)

    def generator(self, t: Array, theta: Array = 0.0, xp: Namespace = np) -> Array:
        return -xp.log(t)

    def inverse(self, s: Array, theta: Array = 0.0, xp: Namespace = np) -> Array:
        return xp.exp(-s)

    def cross_ratio(self, survival: Array, theta: Array = 0.0) -> Array:
        return np.ones_like(survival * theta, float)

    def theta_at(self, link: Array, xp: Namespace = np) -> Array:
        return xp.zeros_like(link)

    def link_at(self, theta: Array, xp: Namespace = np) -> Array:
        return xp.zeros_like(theta)

    def log_term(
        self, H1: Array, H2: Array, d1: Array, d2: Array, theta: Array, xp: Namespace = np
    ) -> Array:
        return -H1 - H2

    def second_given_first(self, H1: Floats, tail: Floats, theta: Array) -> Floats:
        return tail
