"""The Weibull baseline."""

from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from bayes_surv.components.baselines.baseline import Baseline, Basis, Parameters, typical_time
from bayes_surv.components.component import number
from bayes_surv.components.prior import POSITIVE, Prior
from bayes_surv.components.scope import Axes, Scope
from bayes_surv.core.arrays import Array, Bools, Floats, Ints, Namespace

_SHAPE = Prior("LogNormal", mu=0, sigma=0.7)


@dataclass(frozen=True)
class Weibull(Baseline):
    """A power of time: H(t) = hazard * t^shape.

    Parameters
    ----------
    pivot : float, optional
        The prior on the level concerns H(pivot) / pivot. The default is the median event time.
    """

    kind = "weibull"
    equation = "Weibull, hazard * shape * t^(shape - 1)"
    finite_at_zero = False
    shapes: ClassVar = {"shape": (POSITIVE, repr(_SHAPE))}
    pivot: float | None = None

    def __post_init__(self) -> None:
        if self.pivot is not None:
            object.__setattr__(self, "pivot", number("pivot", self.pivot, 0))

    def freeze(self, time: Floats, event: Bools, entry: Floats | float = 0.0) -> Self:
        return type(self)(self.pivot or typical_time(time, event))

    def breaks(self, horizon: float) -> Floats:
        # A fractional power is not smooth at zero, so the steps shrink towards it.
        return horizon * 4.0 ** -np.arange(10, 0, -1)

    def declare_shape(self, scope: Scope, endpoint: str, strata: Axes) -> Array:
        shape = scope.draw(f"shape_{endpoint}", _SHAPE, strata, POSITIVE)
        return (1 - shape) * scope.constant(f"{endpoint}.log_pivot", np.log(self.pivot or 1.0))

    def basis(self, time: Floats, stratum: Ints) -> Basis:
        return {"log_time": np.log(np.maximum(time, 1e-300)), "stratum": stratum}

    def cumulative(self, p: Parameters, basis: Basis, xp: Namespace = np) -> Array:
        level = xp.log(p["hazard"][..., 0])[..., basis["stratum"]]
        return xp.exp(level + p["shape"][..., basis["stratum"]] * basis["log_time"])

    def log_hazard(self, p: Parameters, basis: Basis, xp: Namespace = np) -> Array:
        level = xp.log(p["hazard"][..., 0] * p["shape"])[..., basis["stratum"]]
        return level + (p["shape"][..., basis["stratum"]] - 1) * basis["log_time"]

    def inverse(self, p: Parameters, cumulative: Floats, stratum: Ints) -> Floats:
        return (cumulative / p["hazard"][stratum, 0]) ** (1 / p["shape"][stratum])
