"""Khoudraji's asymmetric form of the Clayton copula."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from bayes_surv.components.copulas.clayton import Clayton, split
from bayes_surv.components.copulas.copula import Copula
from bayes_surv.components.parameter import Parameter
from bayes_surv.components.prior import Prior
from bayes_surv.core.arrays import Array, Floats, Namespace

_CLAYTON = Clayton()
# Two neighbouring Fibonacci numbers, whose lattice fills the unit square evenly.
_POINTS, _STRIDE = 4181, 2584


@dataclass(frozen=True)
class AsymmetricClayton(Clayton):
    """C(v, w) = v^(1 - a) w^(1 - b) Clayton(v^a, w^b).

    The copula couples the share a of the first hazard with the share b of the second, and the rest
    of each runs independently. With b near 1, most terminal events follow a first event, while a
    first event need not be followed soon. The posterior calls the shares ``coupling_<endpoint>``,
    and its `tau` is that of the coupled parts.
    """

    kind = "asymmetric-clayton"
    shape = Parameter(
        "coupling",
        "shared",
        domain=(0.0, 1.0),
        # Near 0 theta has no meaning, so the prior leans to the symmetric copula at 1.
        prior=Prior("Beta", alpha=2, beta=1),
        meaning="coupled share of the hazard",
        neutral=1.0,
    )

    def given(self, shapes: Sequence[Array]) -> Copula:
        return _WithShares(*shapes)


@dataclass(frozen=True, eq=False)
class _WithShares(AsymmetricClayton):
    """The copula at given shares, which broadcast against the cumulative hazards."""

    a: Array
    b: Array

    def over_time(self) -> Self:
        return replace(self, a=self.a[..., None], b=self.b[..., None])

    def log_term(
        self, H1: Array, H2: Array, d1: Array, d2: Array, theta: Array, xp: Namespace = np
    ) -> Array:
        a, b = self.a, self.b
        _, high, excess = split(a * H1, b * H2, theta, xp)
        # Each coupled hazard, given that neither event has come, as a share of its marginal one.
        p1 = xp.exp(theta * (a * H1 - high) - excess)
        p2 = xp.exp(theta * (b * H2 - high) - excess)
        first = 1 - d1 * a + d1 * a * p1
        second = 1 - d2 * b + d2 * b * p2
        both = d1 * d2 * a * b * theta * p1 * p2
        coupled = _CLAYTON.log_term(a * H1, b * H2, 0.0, 0.0, theta, xp)
        return coupled - (1 - a) * H1 - (1 - b) * H2 + xp.log(first * second + both)

    def log_joint(self, H1: Array, H2: Array, theta: Array, xp: Namespace = np) -> Array:
        coupled = _CLAYTON.log_joint(self.a * H1, self.b * H2, theta, xp)
        return coupled - (1 - self.a) * H1 - (1 - self.b) * H2

    # Clayton's shortcuts hold only at shares of 1.
    log_after_first = Copula.log_after_first
    second_given_first = Copula.second_given_first

    def draw_beyond(self, start: Floats, theta: Array, rng: np.random.Generator) -> list[Floats]:
        # Each event is the earlier of a coupled one and an independent one.
        shares = np.stack(np.broadcast_arrays(self.a, self.b)).reshape(2, -1)
        coupled = np.stack(_CLAYTON.draw_beyond(shares * start, theta, rng)) / shares
        alone = start + rng.exponential(size=start.shape) / (1 - shares)
        return list(np.minimum(coupled, alone))

    def kendall(self, theta: Floats) -> Floats:
        # tau = 1 - 4 * the integral of (dC/dv) (dC/dw) over the unit square.
        index = np.arange(_POINTS)
        H1 = -np.log((index + 0.3) / _POINTS)
        H2 = -np.log((index * _STRIDE % _POINTS + 0.7) / _POINTS)
        copula, theta = self.over_time(), np.asarray(theta)[..., None]
        with np.errstate(divide="ignore"):
            slopes = copula.log_term(H1, H2, 1.0, 0.0, theta) + copula.log_term(
                H1, H2, 0.0, 1.0, theta
            )
        return 1 - 4 * np.exp(slopes + H1 + H2).mean(axis=-1)
