"""The Frank copula."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from bayes_surv.components.copulas.copula import Copula, ordered
from bayes_surv.components.copulas.spline import EvenSpline
from bayes_surv.components.prior import REAL
from bayes_surv.components.series import log1p_ratio, log_exprel
from bayes_surv.core.arrays import Array, Floats, Namespace


@dataclass(frozen=True)
class Frank(Copula):
    """C(v, w) = -log(1 + (e^(-theta v) - 1)(e^(-theta w) - 1) / (e^-theta - 1)) / theta.

    Theta and tau can be negative. tau = 1 - 4 (1 - D(theta)) / theta, with Debye's function D.
    """

    kind = "frank"
    theta_range = REAL
    tau_range = (-1.0, 1.0)
    link_name = "atanh"
    link_scale = 0.5

    def generator(self, t: Array, theta: Array, xp: Namespace = np) -> Array:
        return log_exprel(-theta, xp) - log_exprel(-theta * t, xp) - xp.log(t)

    def inverse(self, s: Array, theta: Array, xp: Namespace = np) -> Array:
        ratio = xp.exp(log_exprel(-theta, xp) - s)
        return ratio * log1p_ratio(-theta * ratio, xp)

    def cross_ratio(self, survival: Array, theta: Array) -> Array:
        return np.exp(-log_exprel(-theta * survival))

    def theta_at(self, link: Array, xp: Namespace = np) -> Array:
        return 4 * xp.sinh(_curves()[0](link, xp))

    @property
    def link_table(self) -> Floats:
        return _curves()[0].flat

    def link_at(self, theta: Array, xp: Namespace = np) -> Array:
        return _curves()[1](xp.arcsinh(theta / 4), xp)

    def log_term(
        self, H1: Array, H2: Array, d1: Array, d2: Array, theta: Array, xp: Namespace = np
    ) -> Array:
        v = xp.exp(-H1)
        w = xp.exp(-H2)
        not_w = -xp.expm1(-H2)
        gv, gw, g = (log_exprel(-theta * x, xp) for x in (v, w, 1.0))
        # -theta C as the log of two positive terms, which cannot cancel at a large theta.
        first = gw - theta * v - H2
        second = log_exprel(-theta * not_w, xp) - theta * w
        _, top = ordered(first, second, xp)
        log_rest = top + xp.log(xp.exp(first - top) + not_w * xp.exp(second - top)) - g
        # Where theta C is small that log has no relative accuracy, so C comes from its series.
        log_small = gv + gw - g - H1 - H2
        near = abs(theta * xp.exp(xp.minimum(log_small, 100.0))) < 0.5
        small = theta * xp.exp(xp.where(near, log_small, -1e3))
        large = xp.where(near, 1.0, -log_rest) / xp.where(near, 1.0, theta)
        log_c = xp.where(near, log_small + xp.log(log1p_ratio(-small, xp)), xp.log(large))
        neither = (1 - d1) * (1 - d2)
        return (
            neither * log_c
            - (1 - neither) * (H1 + H2 + g)
            + d1 * ((1 - d2) * gw - theta * v - log_rest)
            + d2 * ((1 - d1) * gv - theta * w - log_rest)
        )

    def second_given_first(self, H1: Floats, tail: Floats, theta: Array) -> Floats:
        theta = np.where(abs(theta) < 1e-12, 1e-12, theta)
        other = np.log(-np.expm1(-tail)) - theta * np.exp(-H1)
        total = np.logaddexp(-tail, other)
        log_small = log_exprel(-theta) - tail - total
        near = np.log(abs(theta)) + log_small < -0.7
        small = log_small + np.log(log1p_ratio(-theta * np.exp(np.where(near, log_small, -1e3))))
        large = np.where(near, 1.0, (total - np.logaddexp(-tail - theta, other)) / theta)
        return np.maximum(-np.where(near, small, np.log(large)), 0.0)


@cache
def _curves() -> tuple[EvenSpline, EvenSpline]:
    """Tabulate asinh(theta / 4) against atanh(tau), both ways. Each is close to a line."""
    from scipy.special import spence  # slow to import

    y = np.linspace(0, 8, 2001)[1:]
    theta = 4 * np.sinh(y)
    gone = -np.expm1(-theta)
    debye = (np.pi**2 / 6 + theta * np.log(gone) - spence(gone)) / theta
    series = theta / 9 - theta**3 / 900 + theta**5 / 52920 - theta**7 / 2721600
    link = np.arctanh(np.where(theta < 0.2, series, 1 - 4 * (1 - debye) / theta))
    link, y = (np.concatenate([-half[::-1], [0], half]) for half in (link, y))
    return EvenSpline(link, y), EvenSpline(y, link)
