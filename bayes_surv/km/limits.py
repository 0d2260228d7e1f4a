"""Pointwise confidence limits of a probability."""

from dataclasses import dataclass
from numbers import Real
from statistics import NormalDist

import numpy as np

from bayes_surv.core.arrays import Floats
from bayes_surv.core.errors import ModelError, one_of
from bayes_surv.core.wording import percent
from bayes_surv.km.risk_table import ratio


@dataclass(frozen=True)
class Limits:
    """A confidence `level`, and the `scale` on which an estimate is taken to be normal."""

    level: float = 0.95
    scale: str = "log-log"

    def __post_init__(self) -> None:
        if not (isinstance(self.level, Real) and 0 < self.level < 1):
            raise ModelError(f"`level` must lie between 0 and 1, as 0.95 does; got {self.level!r}.")
        one_of("limits", self.scale, ["log-log", "log", "plain"])

    def __str__(self) -> str:
        return percent(self.level)

    @property
    def z(self) -> float:
        """The normal quantile of a two-sided interval."""
        return NormalDist().inv_cdf((1 + self.level) / 2)

    def around(self, p: Floats, std_error: Floats) -> tuple[Floats, Floats]:
        """Return the lower and upper limits of the probabilities `p`, within 0 and 1.

        plain: p -+ z se. log: p exp(-+ z se / p). log-log: p ** exp(+- z se / (p |log p|)).
        """
        margin = self.z * std_error
        with np.errstate(all="ignore"):
            if self.scale == "plain":
                lower = np.maximum(p - margin, 0)
                upper = np.minimum(p + margin, 1)
            elif self.scale == "log":
                factor = np.exp(margin / p)
                lower = p / factor
                upper = np.minimum(p * factor, 1)
            else:
                log = np.log(p)
                # In place: with a million rows, each new array costs more than its arithmetic.
                margin /= p
                margin /= log
                factor = np.exp(margin, out=margin)
                lower = log / factor
                upper = np.multiply(log, factor, out=log)
                np.exp(lower, out=lower)
                np.exp(upper, out=upper)
        certain = (std_error == 0) | (p == 1)
        lower[certain] = p[certain]
        upper[certain] = p[certain]
        return lower, upper

    def around_total(self, total: Floats, std_error: Floats) -> tuple[Floats, Floats]:
        """Return the limits of a `total` that has no upper bound: total exp(-+ z se / total)."""
        factor = np.exp(self.z * ratio(std_error, total))
        return total / factor, total * factor
