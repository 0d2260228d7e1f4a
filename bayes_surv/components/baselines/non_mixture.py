"""The baseline of a non-mixture cure model."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from bayes_surv.components.baselines.baseline import Parameters, level
from bayes_surv.components.baselines.weibull import Weibull, log_factor, log_time
from bayes_surv.components.builder import Builder
from bayes_surv.components.parameter import Parameter
from bayes_surv.components.prior import POSITIVE, Prior
from bayes_surv.core.arrays import Array, Floats, Ints, Namespace

_SCALE = Parameter(
    "scale",
    "shape",
    domain=POSITIVE,
    prior_in_words="LogNormal(log of the median event time, 1.5)",
    meaning="baseline scale",
)


@dataclass(frozen=True)
class NonMixtureCure(Weibull):
    """A cumulative hazard that levels off: H(t) = hazard * (1 - exp(-(t / scale)^shape)).

    A share exp(-hazard) never has the event, and hazards stay proportional.

    Parameters
    ----------
    pivot : float, optional
        The prior on the level concerns H(pivot) / pivot. The default is the median event time.
    """

    kind = "non-mixture-cure"
    equation = "hazard times a Weibull density, so that a share exp(-hazard) is cured"
    form = "bounded"
    shapes = (*Weibull.shapes, _SCALE)  # type: ignore[assignment]

    def declare_shape(self, builder: Builder, records: Mapping[str, Parameter]) -> Array:
        xp = builder.xp
        pivot = self.pivot or 1.0
        log_pivot = np.log(pivot)
        shape = builder.independent(records["shape"])
        default = Prior("LogNormal", mu=log_pivot, sigma=1.5)
        scale = builder.independent(records["scale"].with_default(default), unit=pivot)
        reached = -xp.expm1(-xp.exp(shape * (log_pivot - xp.log(scale))))
        return log_pivot - xp.log(reached)

    def cumulative(self, p: Parameters, time: Floats, stratum: Ints, xp: Namespace = np) -> Array:
        return -level(p, stratum) * xp.expm1(-xp.exp(_exponent(p, time, stratum, xp)))

    def log_hazard(self, p: Parameters, time: Floats, stratum: Ints, xp: Namespace = np) -> Array:
        exponent = _exponent(p, time, stratum, xp)
        return log_factor(p, stratum, xp) + exponent - log_time(time) - xp.exp(exponent)

    def table(self, p: Parameters, xp: Namespace) -> Array:
        shape = p["shape"][:, None]
        scale = p["scale"][:, None]
        columns = [-shape * xp.log(scale), shape, xp.log(p["hazard"] * shape), p["hazard"]]
        return xp.stack(columns, axis=-1)

    def inverse(self, p: Parameters, cumulative: Floats, stratum: Ints) -> Floats:
        reached = np.minimum(cumulative / level(p, stratum), 1.0)
        with np.errstate(divide="ignore"):
            return p["scale"][stratum] * (-np.log1p(-reached)) ** (1 / p["shape"][stratum])


def _exponent(p: Parameters, time: Floats, stratum: Ints, xp: Namespace) -> Array:
    exponent = p["shape"][..., stratum] * (log_time(time) - xp.log(p["scale"])[..., stratum])
    return xp.minimum(exponent, 300.0)
