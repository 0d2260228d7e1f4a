"""The constant baseline."""

from dataclasses import dataclass

import numpy as np

from bayes_surv.components.baselines.baseline import Baseline, Parameters, level, log_level
from bayes_surv.core.arrays import Array, Floats, Ints, Namespace


@dataclass(frozen=True)
class Exponential(Baseline):
    """A constant hazard: H(t) = hazard * t."""

    kind = "exponential"
    form = "linear"
    equation = "constant"

    def cumulative(self, p: Parameters, time: Floats, stratum: Ints, xp: Namespace = np) -> Array:
        return level(p, stratum) * time

    def log_hazard(self, p: Parameters, time: Floats, stratum: Ints, xp: Namespace = np) -> Array:
        return log_level(p, stratum, xp)

    def table(self, p: Parameters, xp: Namespace) -> Array:
        rate = p["hazard"]
        return xp.stack([0 * rate, rate, xp.log(rate)], axis=-1)

    def inverse(self, p: Parameters, cumulative: Floats, stratum: Ints) -> Floats:
        return cumulative / level(p, stratum)
