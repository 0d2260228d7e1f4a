"""The protocol of a copula."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from bayes_surv.components.component import Component
from bayes_surv.components.parameter import Parameter
from bayes_surv.components.prior import Interval
from bayes_surv.components.roots import solve_increasing
from bayes_surv.core.arrays import Array, Floats, Namespace


class Copula(Component, ABC):
    """An Archimedean copula C(v, w) = inverse(generator(v) + generator(w)) of survival functions.

    The model works with cumulative hazards H = -log(survival), in which nothing underflows, and
    with a link of Kendall's tau that covariates can shift freely.
    """

    #: False for a copula without a parameter.
    has_parameter: ClassVar[bool] = True
    #: Whether an event at time zero has a finite, positive density.
    finite_at_zero: ClassVar[bool] = True
    tau_range: ClassVar[Interval] = (0.0, 1.0)
    link_name: ClassVar[str] = "logit"
    #: The link's size relative to a logit over `tau_range`.
    link_scale: ClassVar[float] = 1.0
    #: A further parameter, of which each endpoint has one.
    shape: ClassVar[Parameter | None] = None

    @property
    @abstractmethod
    def theta_range(self) -> Interval:
        """The values that theta can take."""

    @abstractmethod
    def generator(self, t: Array, theta: Array, xp: Namespace = np) -> Array:
        """Return the generator at the survival probability `t`."""

    @abstractmethod
    def inverse(self, s: Array, theta: Array, xp: Namespace = np) -> Array:
        """Return the survival probability at which the generator equals `s`."""

    @abstractmethod
    def cross_ratio(self, survival: Array, theta: Array) -> Array:
        """Return the factor by which one event multiplies the other's hazard.

        It is -v generator''(v) / generator'(v), where v is the joint `survival`.
        """

    @abstractmethod
    def theta_at(self, link: Array, xp: Namespace = np) -> Array:
        """Return theta at a value of the link."""

    @abstractmethod
    def link_at(self, theta: Array, xp: Namespace = np) -> Array:
        """Return the link at a value of theta."""

    @abstractmethod
    def log_term(
        self, H1: Array, H2: Array, d1: Array, d2: Array, theta: Array, xp: Namespace = np
    ) -> Array:
        """Return log |d^(d1+d2) C(e^-H1, e^-H2) / dH1^d1 dH2^d2| for event indicators d1, d2.

        Adding d1 log(hazard 1) + d2 log(hazard 2) gives a subject's log-likelihood.
        """

    @property
    def link_table(self) -> Floats:
        """The numbers from which the kernel finds theta, where it has no closed form."""
        return np.empty(0)

    def given(self, shapes: Sequence[Array]) -> "Copula":
        """Return the copula at each endpoint's value of its `shape`."""
        return self

    def over_time(self) -> Self:
        """Return the copula with a last axis on the values that it was `given`."""
        return self

    def log_joint(self, H1: Array, H2: Array, theta: Array, xp: Namespace = np) -> Array:
        """Return log C(e^-H1, e^-H2)."""
        return self.log_term(H1, H2, 0.0, 0.0, theta, xp)

    def log_after_first(self, H1: Floats, H2: Floats, theta: Array, xp: Namespace = np) -> Floats:
        """Return `log_term` for a first event and no second one, which prediction uses most."""
        return self.log_term(H1, H2, 1.0, 0.0, theta, xp)

    def second_given_first(self, H1: Floats, tail: Floats, theta: Array) -> Floats:
        """Return the H2 with -log P(second outlasts H2 | first event at H1) = `tail`."""
        return solve_increasing(lambda H2: -self.log_after_first(H1, H2, theta) - H1, tail, 1.0)

    def draw_beyond(self, start: Floats, theta: Array, rng: np.random.Generator) -> list[Floats]:
        """Draw both cumulative hazards at the events, given that they pass the (2, n) `start`."""
        start1, start2 = start
        fresh1, fresh2 = rng.exponential(size=start.shape)
        if not start1.any():
            # The copula is symmetric, so the terminal time can be drawn first.
            second = start2 + fresh2
            return [self.second_given_first(second, fresh1, theta), second]
        target = fresh2 - self.log_joint(start1, start2, theta)
        second = start2 + solve_increasing(
            lambda more: -self.log_joint(start1, start2 + more, theta), target, 1.0
        )
        tail = fresh1 - self.log_after_first(second, start1, theta) - second
        return [self.second_given_first(second, tail, theta), second]

    def kendall(self, theta: Floats) -> Floats:
        """Return Kendall's tau of the two times. It differs from `tau` only under a `shape`."""
        return self.tau(theta)

    def link(self, tau: Array, xp: Namespace = np) -> Array:
        """Return the link at Kendall's `tau`."""
        low, high = self.tau_range
        return self.link_scale * (xp.log(tau - low) - xp.log(high - tau))

    def tau_at(self, link: Array, xp: Namespace = np) -> Array:
        """Return Kendall's tau at a value of the link."""
        low, high = self.tau_range
        return low + (high - low) / (1 + xp.exp(-link / self.link_scale))

    def tau(self, theta: ArrayLike) -> Floats:
        """Return Kendall's tau."""
        with np.errstate(divide="ignore"):
            return self.tau_at(self.link_at(np.asarray(theta, float)))

    def theta(self, tau: ArrayLike) -> Floats:
        """Return the theta that gives Kendall's `tau`."""
        with np.errstate(divide="ignore"):
            return self.theta_at(self.link(np.asarray(tau, float)))

    def joint_survival(self, v: ArrayLike, w: ArrayLike, theta: ArrayLike) -> Floats:
        """Return C(v, w) for the survival probabilities `v` and `w`."""
        H1, H2 = (-np.log(np.maximum(s, 1e-300)) for s in (v, w))
        return np.exp(self.log_joint(H1, H2, np.asarray(theta, float)))

    def sample(self, n: int, theta: float, seed: int | np.random.Generator | None = None) -> Floats:
        """Return an (n, 2) array of survival probabilities whose distribution function is C."""
        H1, tail = np.random.default_rng(seed).exponential(size=(2, n))
        return np.exp(-np.column_stack([H1, self.second_given_first(H1, tail, np.float64(theta))]))


def ordered(a: Array, b: Array, xp: Namespace) -> tuple[Array, Array]:
    """Return the two in order. PyTensor's minimum and maximum get a tie's gradient wrong."""
    if xp is np:
        return np.minimum(a, b), np.maximum(a, b)
    return xp.where(a > b, b, a), xp.where(a > b, a, b)
