"""The regularised horseshoe prior (Piironen and Vehtari, 2017)."""

from dataclasses import dataclass

import numpy as np

from bayes_surv.components.component import Component, number
from bayes_surv.components.prior import POSITIVE, Prior
from bayes_surv.components.scaled_normal import ScaledNormal
from bayes_surv.components.scope import Axes, Scope
from bayes_surv.core.arrays import Array, Floats


@dataclass(frozen=True)
class Horseshoe(Component):
    """A prior for many covariates, of which few matter.

    Per SD of covariate j, the coefficient is Normal(0, s_j) with

        1/s_j^2 = 1/(g l_j)^2 + 1/slab^2,   l_j ~ HalfCauchy(1),   g ~ HalfNormal(g0),

    where g0 = expected / ((terms - expected) sqrt(events)).

    Parameters
    ----------
    expected : float
        A guess at the number of terms that matter. At most half of the terms is used.
    slab : float
        Prior SD of the log hazard ratios that escape the shrinkage, per SD of the covariate.
    """

    kind = "Horseshoe"
    expected: float = 3.0
    slab: float = 1.0

    def __post_init__(self) -> None:
        for option in ("expected", "slab"):
            object.__setattr__(self, option, number(option, getattr(self, option), 0))

    def declare(
        self, scope: Scope, name: str, axes: Axes, spread: Floats, scale: Floats, events: float
    ) -> Array:
        """Declare coefficients whose prior is per `spread`, of covariates with the SDs `scale`."""
        expected = min(self.expected, len(scale) / 2)
        guess = expected / (len(scale) - expected) / np.sqrt(events)
        overall = scope.draw(
            f"global_{name}", Prior("HalfNormal", sigma=guess), {}, POSITIVE, guess
        )
        local = scope.draw(f"local_{name}", Prior("HalfCauchy", beta=1), axes, POSITIVE)
        precision = (overall[..., None] * local) ** -2 + scope.constant(
            f"{name}.slab", self.slab
        ) ** -2
        variance = scope.constant(f"{name}.variance", spread**2)
        information = scope.constant(f"{name}.information", events * scale**2)
        return scope.block(
            name, ScaledNormal(), axes, scope.xp.zeros(()), precision * variance, information
        )
