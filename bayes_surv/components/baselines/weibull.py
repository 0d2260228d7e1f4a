"""The Weibull baseline."""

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
from bayes_surv.components.prior import POSITIVE, Prior
from bayes_surv.core.arrays import Array, Bools, Floats, Ints, Namespace

_SHAPE = Prior("LogNormal", mu=0, sigma=0.7)


@dataclass(frozen=True)
class Weibull(Baseline, Options):
    """A power of time: H(t) = hazard * t^shape.

    Parameters
    ----------
    pivot : float, optional
        The prior on the level concerns H(pivot) / pivot. The default is the median event time.
    """

    kind = "weibull"
    equation = "Weibull, hazard * shape * t^(shape - 1)"
    finite_at_zero = False
    needs_origin = True
    form = "power"
    shapes = (Parameter("shape", "shape", None, POSITIVE, prior=_SHAPE, meaning="baseline shape"),)
    pivot: Positive | None = None

    def resolve(self, time: Floats, event: Bools, entry: Floats | float = 0.0) -> Self:
        return type(self)(self.pivot or typical_time(time, event))

    def declare_shape(self, builder: Builder, records: Mapping[str, Parameter]) -> Array:
        return (1 - builder.independent(records["shape"])) * np.log(self.pivot or 1.0)

    def cumulative(self, p: Parameters, time: Floats, stratum: Ints, xp: Namespace = np) -> Array:
        return xp.exp(log_level(p, stratum, xp) + p["shape"][..., stratum] * log_time(time))

    def log_hazard(self, p: Parameters, time: Floats, stratum: Ints, xp: Namespace = np) -> Array:
        return log_factor(p, stratum, xp) + (p["shape"][..., stratum] - 1) * log_time(time)

    def table(self, p: Parameters, xp: Namespace) -> Array:
        shape = p["shape"][:, None]
        return xp.stack([xp.log(p["hazard"]), shape, xp.log(shape)], axis=-1)

    def locate(self, time: Floats) -> tuple[Ints, Floats]:
        return super().locate(log_time(time))

    def inverse(self, p: Parameters, cumulative: Floats, stratum: Ints) -> Floats:
        return (cumulative / level(p, stratum)) ** (1 / p["shape"][stratum])


def log_factor(p: Parameters, stratum: Ints, xp: Namespace) -> Array:
    """Return log(hazard * shape), in each given `stratum`."""
    return xp.log(p["hazard"][..., 0] * p["shape"])[..., stratum]


def log_time(time: Floats) -> Floats:
    """Return log t, kept finite at 0."""
    return np.log(np.maximum(time, 1e-300))
