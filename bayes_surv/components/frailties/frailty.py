"""The protocol of a frailty distribution."""

from abc import ABC, abstractmethod

import numpy as np

from bayes_surv.components.component import Component
from bayes_surv.core.arrays import Array, Floats, Namespace


class Frailty(Component, ABC):
    """The distribution of a frailty u with mean 1 and variance eta, handled as w = log u."""

    @abstractmethod
    def log_density(self, w: Array, eta: Array, xp: Namespace = np) -> Array:
        """Return the log density of w."""

    @abstractmethod
    def exponents(self, eta: Array, xp: Namespace = np) -> tuple[Array, Array, Array]:
        """Return a, b and q, where the log density is a w - b e^w - q w^2 and a constant."""

    @abstractmethod
    def at_score(self, score: Floats, eta: Floats) -> Floats:
        """Return the quantile of w at the probability Phi(score), for quadrature and simulation."""

    @abstractmethod
    def precision(self, eta: Array, xp: Namespace = np) -> Array:
        """Return the curvature of minus the log density at its mode."""

    @abstractmethod
    def likeliest_shift(self, w: Array, eta: Array, xp: Namespace = np) -> Array:
        """Return the s that maximises the density of w + s, for clusters along the last axis."""
