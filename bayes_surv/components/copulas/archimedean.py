"""The base of a user's own copula."""

from functools import cached_property
from typing import ClassVar

import numpy as np

from bayes_surv.components.copulas.copula import Copula
from bayes_surv.components.copulas.jet import differentiate
from bayes_surv.components.copulas.spline import EvenSpline
from bayes_surv.components.prior import Interval
from bayes_surv.core.arrays import Array, Namespace
from bayes_surv.core.errors import ModelError

# A generator written in survival probabilities loses its digits near 0 and 1. Outside these
# cumulative hazards, each time's own exponential tail continues the likelihood.
_LEAST = 1e-6
_MOST = 12.0


class Archimedean(Copula):
    """A copula of positive dependence, defined by its generator.

    A subclass sets `kind` and `independent_at`, and writes `generator` and `inverse` with
    arithmetic and `xp.exp`, `expm1`, `log`, `log1p` and `sqrt`. The likelihood, Kendall's tau, the
    cross-ratio and the simulator follow from them. Tau must rise from 0 towards 1 with theta.

    Examples
    --------
    >>> class Joe(Archimedean):
    ...     kind = "joe"
    ...     independent_at = 1.0
    ...
    ...     def generator(self, t, theta, xp=np):
    ...         return -xp.log1p(-((1 - t) ** theta))
    ...
    ...     def inverse(self, s, theta, xp=np):
    ...         return 1 - (-xp.expm1(-s)) ** (1 / theta)
    >>> round(float(Joe().tau(2.0)), 4)
    0.3551
    """

    #: The least theta, at which the copula is the independence copula.
    independent_at: ClassVar[float] = 0.0
    finite_at_zero = False

    @property
    def theta_range(self) -> Interval:
        return self.independent_at, np.inf

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and other.to_dict() == self.to_dict()

    def __hash__(self) -> int:
        return hash(type(self))

    def cross_ratio(self, survival: Array, theta: Array) -> Array:
        at = differentiate(
            self.generator, np.asarray(survival, float), np.asarray(theta, float), np
        )
        return -survival * at.bend / at.slope

    def theta_at(self, link: Array, xp: Namespace = np) -> Array:
        return self.independent_at + xp.exp(self._curves[0](link, xp))

    def link_at(self, theta: Array, xp: Namespace = np) -> Array:
        return self._curves[1](xp.log(theta - self.independent_at), xp)

    def log_term(
        self, H1: Array, H2: Array, d1: Array, d2: Array, theta: Array, xp: Namespace = np
    ) -> Array:
        inside1 = xp.clip(H1, _LEAST, _MOST)
        inside2 = xp.clip(H2, _LEAST, _MOST)
        one = differentiate(self.generator, xp.exp(-inside1), theta, xp)
        two = differentiate(self.generator, xp.exp(-inside2), theta, xp)
        joint = self.inverse(one.value + two.value, theta, xp)
        both = differentiate(self.generator, joint, theta, xp)
        return (
            (1 - d1) * (1 - d2) * xp.log(joint)
            + d1 * (xp.log(one.slope / both.slope) - inside1)
            + d2 * (xp.log(two.slope / both.slope) - inside2)
            + d1 * d2 * xp.log(-both.bend / both.slope)
            - (H1 - inside1)
            - (H2 - inside2)
        )

    @cached_property
    def _curves(self) -> tuple[EvenSpline, EvenSpline]:
        """Tabulate logit(tau), where tau = 1 + 4 * integral of generator / generator'."""
        y = np.linspace(-7, 3.5, 301)
        theta = self.independent_at + np.exp(y)[:, None]
        # The trapezoid rule in logit t is exact to rounding, singular ends or not.
        t = 1 / (1 + np.exp(-np.arange(-16, 16, 0.05)))
        with np.errstate(all="ignore"):
            at = differentiate(self.generator, t, theta, np)
            ratio = np.nan_to_num(at.value / at.slope, posinf=0, neginf=0)
            link = self.link(1 + 4 * 0.05 * ratio @ (t * (1 - t)))
            back = self.inverse(self.generator(np.float64(0.4), theta[200]), theta[200])
        if not (np.diff(link) > 0).all() or link[0] > -3:
            raise ModelError(
                f"Kendall's tau of the {self.kind!r} copula must rise from 0 as theta rises from "
                f"independent_at = {self.independent_at}. Check its generator."
            )
        if not np.allclose(back, 0.4):
            raise ModelError(f"The {self.kind!r} copula's inverse does not undo its generator.")
        return EvenSpline(link, y), EvenSpline(y, link)
