"""The Clayton copula."""

from dataclasses import dataclass

import numpy as np

from bayes_surv.components.copulas.copula import Copula, ordered
from bayes_surv.components.prior import POSITIVE
from bayes_surv.core.arrays import Array, Floats, Namespace


@dataclass(frozen=True)
class Clayton(Copula):
    """C(v, w) = (v^-theta + w^-theta - 1)^(-1/theta), with tau = theta / (theta + 2).

    One event multiplies the other's hazard by 1 + theta at all times.
    """

    kind = "clayton"
    theta_range = POSITIVE

    def generator(self, t: Array, theta: Array, xp: Namespace = np) -> Array:
        return xp.expm1(-theta * xp.log(t)) / theta

    def inverse(self, s: Array, theta: Array, xp: Namespace = np) -> Array:
        return xp.exp(-xp.log1p(theta * s) / theta)

    def cross_ratio(self, survival: Array, theta: Array) -> Array:
        return (1 + theta) * np.ones_like(survival, float)

    def theta_at(self, link: Array, xp: Namespace = np) -> Array:
        return 2 * xp.exp(link)

    def link_at(self, theta: Array, xp: Namespace = np) -> Array:
        return xp.log(theta / 2)

    def log_term(
        self, H1: Array, H2: Array, d1: Array, d2: Array, theta: Array, xp: Namespace = np
    ) -> Array:
        low, high, excess = split(H1, H2, theta, xp)
        # Near independence, the gradient of excess / theta cancels; its series does not.
        series = low * (1 - theta * high * (1 - theta * (low + high) / 2))
        return (
            d1 * (theta * (H1 - high) - excess)
            + d2 * (theta * (H2 - high) - excess)
            + d1 * d2 * xp.log1p(theta)
            - high
            - xp.where(theta * high < 1e-5, series, excess / theta)
        )

    def log_joint(self, H1: Array, H2: Array, theta: Array, xp: Namespace = np) -> Array:
        _, high, excess = split(H1, H2, theta, xp)
        return -high - excess / theta

    def log_after_first(self, H1: Floats, H2: Floats, theta: Array, xp: Namespace = np) -> Floats:
        _, high, excess = split(H1, H2, theta, xp)
        return theta * (H1 - high) - high - (1 + 1 / theta) * excess

    def second_given_first(self, H1: Floats, tail: Floats, theta: Array) -> Floats:
        rise = tail * theta / (1 + theta)
        return np.logaddexp(0, theta * H1 + rise + np.log(-np.expm1(-rise))) / theta


def split(H1: Array, H2: Array, theta: Array, xp: Namespace) -> tuple[Array, Array, Array]:
    """Write log(exp(theta H1) + exp(theta H2) - 1) as theta * high + excess."""
    low, high = ordered(H1, H2, xp)
    return low, high, xp.log1p(xp.exp(theta * (low - high)) * -xp.expm1(-theta * low))
