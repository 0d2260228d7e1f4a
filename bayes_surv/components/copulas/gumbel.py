"""The Gumbel copula."""

from dataclasses import dataclass

import numpy as np

from bayes_surv.components.copulas.copula import Copula, ordered
from bayes_surv.core.arrays import Array, Floats, Namespace


@dataclass(frozen=True)
class Gumbel(Copula):
    """C(v, w) = exp(-((-log v)^theta + (-log w)^theta)^(1/theta)), with tau = 1 - 1/theta.

    The dependence is strongest among early events, and fades with time.
    """

    kind = "gumbel"
    theta_range = (1.0, np.inf)
    finite_at_zero = False

    def generator(self, t: Array, theta: Array, xp: Namespace = np) -> Array:
        return (-xp.log(t)) ** theta

    def inverse(self, s: Array, theta: Array, xp: Namespace = np) -> Array:
        return xp.exp(-(s ** (1 / theta)))

    def cross_ratio(self, survival: Array, theta: Array) -> Array:
        return 1 - (theta - 1) / np.log(survival)

    def theta_at(self, link: Array, xp: Namespace = np) -> Array:
        return 1 + xp.exp(link)

    def link_at(self, theta: Array, xp: Namespace = np) -> Array:
        return xp.log(theta - 1)

    def log_term(
        self, H1: Array, H2: Array, d1: Array, d2: Array, theta: Array, xp: Namespace = np
    ) -> Array:
        log1, log2 = (xp.log(xp.maximum(H, 1e-100)) for H in (H1, H2))
        low, high = ordered(log1, log2, xp)
        excess = xp.log1p(xp.exp(theta * (low - high))) / theta
        total = xp.exp(high + excess)
        shares = d1 * (log1 - high - excess) + d2 * (log2 - high - excess)
        return (theta - 1) * shares + d1 * d2 * xp.log1p((theta - 1) / total) - total

    def second_given_first(self, H1: Floats, tail: Floats, theta: Array) -> Floats:
        # With x = log(-log C / H1): H1 (e^x - 1) + (theta - 1) x = tail. The left side is convex,
        # so Newton's method descends safely from the root of either term alone.
        H1 = np.maximum(H1, 1e-100)
        x = np.minimum(np.log1p(tail / H1), tail / np.maximum(theta - 1, 1e-100))
        for _ in range(9):
            x -= (H1 * np.expm1(x) + (theta - 1) * x - tail) / (H1 * np.exp(x) + theta - 1)
        return H1 * np.exp(x) * (-np.expm1(-theta * x)) ** (1 / theta)
