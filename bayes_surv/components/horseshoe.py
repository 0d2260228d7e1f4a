"""The regularised horseshoe prior (Piironen and Vehtari, 2017)."""

from dataclasses import dataclass, replace

import numpy as np

from bayes_surv.components.builder import Builder
from bayes_surv.components.component import Component
from bayes_surv.components.options import Options, Positive
from bayes_surv.components.parameter import Parameter
from bayes_surv.components.prior import POSITIVE, Prior
from bayes_surv.components.scaled_normal import ScaledNormal
from bayes_surv.core.arrays import Array, Floats


@dataclass(frozen=True)
class Horseshoe(Component, Options):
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
    expected: Positive = 3.0
    slab: Positive = 1.0

    def declare(
        self, builder: Builder, effects: Parameter, spread: Floats, scale: Floats, events: float
    ) -> Array:
        """Declare coefficients whose prior is per `spread`, of covariates with the SDs `scale`."""
        expected = min(self.expected, len(scale) / 2)
        guess = expected / (len(scale) - expected) / np.sqrt(events)
        positive = replace(effects, domain=POSITIVE)
        overall = replace(positive, axes=(), prior=Prior("HalfNormal", sigma=guess))
        local = replace(positive, prior=Prior("HalfCauchy", beta=1))
        g = builder.independent(overall.auxiliary("global"), guess)
        local_scale = builder.independent(local.auxiliary("local"))
        precision = ((g[..., None] * local_scale) ** -2 + self.slab**-2) * spread**2
        return builder.hierarchical(effects, ScaledNormal(), precision, events * scale**2)
