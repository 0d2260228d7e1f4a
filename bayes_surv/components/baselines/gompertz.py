"""The Gompertz baseline."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from bayes_surv.components.baselines.baseline import (
    Baseline,
    Parameters,
    level,
    log_level,
    typical_time,
)
from bayes_surv.components.builder import Builder
from bayes_surv.components.options import Options, Positive
from bayes_surv.components.parameter import Parameter
from bayes_surv.components.prior import Prior
from bayes_surv.components.series import log1p_ratio, log_exprel
from bayes_surv.core.arrays import Array, Bools, Floats, Ints, Namespace


@dataclass(frozen=True)
class Gompertz(Baseline, Options):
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
    form = "growth"
    shapes = (
        Parameter(
            "growth",
            "shape",
            prior_in_words="Normal(0, 1 / spread of the event times)",
            meaning="baseline growth",
        ),
    )

    pivot: Positive | None = None
    span: Positive | None = None

    def resolve(self, time: Floats, event: Bools, entry: Floats | float = 0.0) -> Self:
        if self.pivot is not None:
            return self
        pivot = typical_time(time, event)
        spread = time[event].std() if event.any() else 0.0
        return type(self)(pivot, self.span or min(pivot, float(spread) or pivot))

    def declare_shape(self, builder: Builder, records: Mapping[str, Parameter]) -> Array:
        pivot = self.pivot or 1.0
        sd = 1 / (self.span or pivot)
        growth = records["growth"].with_default(Prior("Normal", mu=0, sigma=sd))
        return -pivot * builder.independent(growth, unit=0.1 * sd)

    def cumulative(self, p: Parameters, time: Floats, stratum: Ints, xp: Namespace = np) -> Array:
        # Past e^300 nobody is left, and the cap keeps far-off times finite.
        grown = xp.minimum(p["growth"][..., stratum] * time, 300.0)
        return level(p, stratum) * time * xp.exp(log_exprel(grown, xp))

    def log_hazard(self, p: Parameters, time: Floats, stratum: Ints, xp: Namespace = np) -> Array:
        return log_level(p, stratum, xp) + p["growth"][..., stratum] * time

    def table(self, p: Parameters, xp: Namespace) -> Array:
        return xp.stack([p["hazard"], p["growth"][:, None], xp.log(p["hazard"])], axis=-1)

    def inverse(self, p: Parameters, cumulative: Floats, stratum: Ints) -> Floats:
        if_constant = cumulative / level(p, stratum)
        grown = p["growth"][stratum] * if_constant
        never = grown <= -1
        return np.where(never, np.inf, if_constant * log1p_ratio(np.where(never, 0.0, grown)))
