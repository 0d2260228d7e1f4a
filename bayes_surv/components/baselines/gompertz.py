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
        The prior on the level concerns h(pivot). The default is the median event time.
    span : float, optional
        Growth has prior SD 1 / span. The default is a given `pivot`, or else the smaller of the
        event times' median and SD: on an age scale the SD is far the smaller.
    """

    kind = "gompertz"
    equation = "Gompertz, hazard * exp(growth * t)"
    shapes: ClassVar = {"growth": (REAL, "Normal(0, 1 / spread of the event times)")}
    pivot: float | None = None
    span: float | None = None

    def __post_init__(self) -> None:
        for option in ("pivot", "span"):
            if getattr(self, option) is not None:
                object.__setattr__(self, option, number(option, getattr(self, option), 0))

    def freeze(self, time: Floats, event: Bools, entry: Floats | float = 0.0) -> Self:
        if self.pivot is not None:
            return self
        pivot, spread = typical_time(time, event), time[event].std() if event.any() else 0.0
        return type(self)(pivot, self.span or min(pivot, float(spread) or pivot))

    def declare_shape(self, scope: Scope, endpoint: str, strata: Axes) -> Array:
        pivot = self.pivot or 1.0
        sd = 1 / (self.span or pivot)
        prior = Prior("Normal", mu=0, sigma=sd)
        growth = scope.draw(f"growth_{endpoint}", prior, strata, unit=0.1 * sd)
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
