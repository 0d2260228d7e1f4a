"""The constant baseline."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from bayes_surv.components.baselines.baseline import Baseline, Basis, Parameters
from bayes_surv.core.arrays import Array, Bools, Floats, Ints, Namespace


@dataclass(frozen=True)
class Exponential(Baseline):
    """A constant hazard: H(t) = hazard * t."""

    kind = "exponential"
    equation = "constant"

    def freeze(self, time: Floats, event: Bools, entry: Floats | float = 0.0) -> Self:
        return self

    def basis(self, time: Floats, stratum: Ints) -> Basis:
        return {"time": time, "stratum": stratum}

    def cumulative(self, p: Parameters, basis: Basis, xp: Namespace = np) -> Array:
        return p["hazard"][..., 0][..., basis["stratum"]] * basis["time"]

    def log_hazard(self, p: Parameters, basis: Basis, xp: Namespace = np) -> Array:
        return xp.log(p["hazard"][..., 0])[..., basis["stratum"]]

    def inverse(self, p: Parameters, cumulative: Floats, stratum: Ints) -> Floats:
        return cumulative / p["hazard"][stratum, 0]
