"""Fader and Hardie's shifted beta-geometric curve (2007, J Interact Mark 21:76)."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Self

import numpy as np
import scipy

from bayes_surv.components.baselines.baseline import Baseline, Parameters
from bayes_surv.components.builder import Builder
from bayes_surv.components.component import count
from bayes_surv.components.options import Options, Positive, checked
from bayes_surv.components.parameter import Parameter
from bayes_surv.components.prior import POSITIVE, Prior
from bayes_surv.core.arrays import Array, Bools, Floats, Ints, Namespace
from bayes_surv.core.errors import ModelError

_MOST_PERIODS = 1_000
_CONCENTRATION = Parameter(
    "concentration",
    "shape",
    domain=POSITIVE,
    prior=Prior("LogNormal", mu=np.log(5), sigma=2),
    meaning="a + b of the beta distribution of churn",
)


@dataclass(frozen=True)
class BetaGeometric(Baseline, Options):
    """Each subject leaves with its own Beta(a, b) chance a period: S(n) = B(a, b + n) / B(a, b).

    "hazard" is that of the first period per unit of time, so a / (a + b) is
    1 - exp(-hazard * period). The concentration is a + b. Covariates multiply the hazard.

    Parameters
    ----------
    period : float, optional
        The length of a period. The default is the step of the event times, and 1 in a simulation.
    periods : int, optional
        How many periods the data span. A fit fills it in, and predictions may go past it.
    """

    kind = "beta-geometric"
    equation = "beta-geometric, so that S(n periods) = B(a, b + n) / B(a, b)"
    form = "linear"
    shapes = (_CONCENTRATION,)
    period: Positive | None = None
    periods: Annotated[int, checked(count, 1, _MOST_PERIODS)] | None = None

    def resolve(self, time: Floats, event: Bools, entry: Floats | float = 0.0) -> Self:
        longest = time.max()
        moments = np.union1d(0.0, time[event].round(9))
        period = self.period or float(np.diff(moments).min(initial=longest))
        if longest > _MOST_PERIODS * period:
            raise ModelError(
                f"The beta-geometric baseline would span {longest / period:,.0f} periods of "
                f"{period:.3g}, and the limit is {_MOST_PERIODS:,}. State the time between "
                "renewals, as in bs.BetaGeometric(period=30)."
            )
        return type(self)(period, int(np.ceil(longest / period - 1e-9)))

    def reaching(self, times: Floats, seen: float) -> Self:
        needed = int(np.ceil(times.max() / self._length))
        return type(self)(self.period, max(self.periods or 1, needed))

    def on_another_clock(self) -> Self:
        return type(self)(self.period)

    def breaks(self, horizon: float) -> Floats:
        # Later periods differ too little from their neighbours to need edges of their own.
        return self._length * np.arange(1.0, max(self.periods or 0, 12) + 1)

    def declare_shape(self, builder: Builder, records: Mapping[str, Parameter]) -> Array:
        builder.independent(records["concentration"], unit=3.0)
        return np.zeros(())

    def cumulative(self, p: Parameters, time: Floats, stratum: Ints, xp: Namespace = np) -> Array:
        a, b = (shape[..., stratum] for shape in self._beta(p, xp))
        done = self._completed(time)
        gammaln = scipy.special.gammaln if xp is np else xp.gammaln
        before = gammaln(a + b + done) - gammaln(b + done) - (gammaln(a + b) - gammaln(b))
        return before + (time / self._length - done) * xp.log1p(a / (b + done))

    def log_hazard(self, p: Parameters, time: Floats, stratum: Ints, xp: Namespace = np) -> Array:
        a, b = (shape[..., stratum] for shape in self._beta(p, xp))
        return xp.log(xp.log1p(a / (b + self._completed(time))) / self._length)

    def table(self, p: Parameters, xp: Namespace) -> Array:
        a, b = (shape[:, None] for shape in self._beta(p, xp))
        done = np.arange(self._cells, dtype=float)
        each = xp.log1p(a / (b + done))
        before = each @ np.triu(np.ones((len(done), len(done))), 1)
        return xp.stack([before, each / self._length, xp.log(each / self._length)], axis=-1)

    def locate(self, time: Floats) -> tuple[Ints, Floats]:
        cell = np.minimum(self._completed(time), self._cells - 1)
        return cell.astype(np.intp), time - cell * self._length

    @property
    def _length(self) -> float:
        return self.period or 1.0

    @property
    def _cells(self) -> int:
        # A censored time can stand for the end of its period.
        return (self.periods or 1) + 1

    def _completed(self, time: Floats) -> Floats:
        return np.maximum(np.ceil(time / self._length - 1e-12) - 1, 0)

    def _beta(self, p: Parameters, xp: Namespace) -> tuple[Array, Array]:
        first = p["hazard"][..., 0] * self._length
        return -xp.expm1(-first) * p["concentration"], xp.exp(-first) * p["concentration"]
