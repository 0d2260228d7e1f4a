"""The Gompertz baseline."""

from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from bayes_surv.components.baselines.baseline import Baseline, Basis, Parameters, typical_time
from bayes_surv.components.component import number
from bayes_surv.components.prior import REAL, Prior
from bayes_surv.components.scope import Axes, Scope
from bayes_surv.components.series import log1p_ratio, log_exprel
from bayes_surv.core.arrays import Array, Bools, Floats, Ints, Namespace


@dataclass(frozen=True)
class Gompertz(Baseline):
    """A hazard that grows or decays exponentially: h(t) = hazard * exp(growth * t).

    With a negative growth, some subjects never have the event.

    Parameters
    ----------
    pivot : float, optional
        The prior on the level concerns h(pivot), and growth has prior SD 1 / pivot. The default
        is the median event time.
    """

    kind = "gompertz"
    equation = "Gompertz, hazard * exp(growth * t)"
    shapes: ClassVar = {"growth": (REAL, "Normal(0, 1 / median event time)")}
    pivot: float | None = None

    def __post_init__(self) -> None:
        if self.pivot is not None:
            object.__setattr__(self, "pivot", number("pivot", self.pivot, 0))

    def freeze(self, time: Floats, event: Bools) -> Self:
        return type(self)(self.pivot or typical_time(time, event))

    def declare_shape(self, scope: Scope, endpoint: str, strata: Axes) -> Array:
        pivot = self.pivot or 1.0
        prior = Prior("Normal", mu=0, sigma=1 / pivot)
        growth = scope.draw(f"growth_{endpoint}", prior, strata, unit=0.1 / pivot)
        return -growth * scope.constant(f"{endpoint}.pivot", pivot)

    def basis(self, time: Floats, stratum: Ints) -> Basis:
        return {"time": time, "stratum": stratum}

    def cumulative(self, p: Parameters, basis: Basis, xp: Namespace = np) -> Array:
        # Past e^300 nobody is left, and the cap keeps far-off times finite.
        grown = xp.minimum(p["growth"][..., basis["stratum"]] * basis["time"], 300.0)
        level = p["hazard"][..., 0][..., basis["stratum"]]
        return level * basis["time"] * xp.exp(log_exprel(grown, xp))

    def log_hazard(self, p: Parameters, basis: Basis, xp: Namespace = np) -> Array:
        level = xp.log(p["hazard"][..., 0])[..., basis["stratum"]]
        return level + p["growth"][..., basis["stratum"]] * basis["time"]

    def inverse(self, p: Parameters, cumulative: Floats, stratum: Ints) -> Floats:
        if_constant = cumulative / p["hazard"][stratum, 0]
        grown = p["growth"][stratum] * if_constant
        never = grown <= -1
        return np.where(never, np.inf, if_constant * log1p_ratio(np.where(never, 0.0, grown)))
