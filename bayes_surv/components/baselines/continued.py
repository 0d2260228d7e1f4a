"""A flexible baseline with further pieces after the data, over which its random walk goes on."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayes_surv.components.baselines.baseline import Baseline, Parameters
from bayes_surv.components.baselines.piecewise import Piecewise
from bayes_surv.components.parameter import Parameter
from bayes_surv.core.arrays import Array, Floats, Ints, Namespace
from bayes_surv.core.limits import MAX_PIECES


def continued(fitted: Baseline, starts: tuple[float, ...]) -> Baseline:
    """Return the `fitted` baseline with further pieces. A piecewise one stays so, being quicker."""
    if type(fitted) is Piecewise and fitted.starts[-1] < starts[0]:
        cuts = (*fitted.starts[1:], *starts)
        if len(cuts) < MAX_PIECES:
            return Piecewise(cuts=cuts)
    return Continued(fitted, starts)


@dataclass(frozen=True)
class Continued(Baseline):
    """The `fitted` baseline until the first of `starts`, and then a constant hazard from each.

    The coefficients of the further pieces follow the fitted ones in "hazard".
    """

    kind = "continued"
    equation = "continued past the data"
    fitted: Baseline
    starts: tuple[float, ...]

    @property
    def shapes(self) -> tuple[Parameter, ...]:  # type: ignore[override]
        return self.fitted.shapes

    @property
    def labels(self) -> tuple[str, ...]:
        return (*self.fitted.labels, *self._tail.labels)

    def breaks(self, horizon: float) -> Floats:
        fitted = self.fitted.breaks(horizon)
        return np.append(fitted[fitted < self._begins], self.starts)

    def cumulative(self, p: Parameters, time: Floats, stratum: Ints, xp: Namespace = np) -> Array:
        fitted, tail = self._split(p)
        past = np.maximum(time - self._begins, 0)
        H = self.fitted.cumulative(fitted, np.minimum(time, self._begins), stratum)
        return H + self._tail.cumulative(tail, past, stratum) if past.any() else H

    def log_hazard(self, p: Parameters, time: Floats, stratum: Ints, xp: Namespace = np) -> Array:
        fitted, tail = self._split(p)
        past = np.maximum(time - self._begins, 0)
        log_h = self.fitted.log_hazard(fitted, time, stratum)
        if not past.any():
            return log_h
        return np.where(past > 0, self._tail.log_hazard(tail, past, stratum), log_h)

    def inverse(self, p: Parameters, cumulative: Floats, stratum: Ints) -> Floats:
        fitted, tail = self._split(p)
        reached = self.fitted.cumulative(fitted, np.full(len(stratum), self._begins), stratum)
        within = self.fitted.inverse(fitted, np.minimum(cumulative, reached), stratum)
        return within + self._tail.inverse(tail, np.maximum(cumulative - reached, 0), stratum)

    @property
    def _begins(self) -> float:
        return self.starts[0]

    @cached_property
    def _tail(self) -> Piecewise:
        return Piecewise(cuts=tuple(start - self._begins for start in self.starts[1:]))

    def _split(self, p: Parameters) -> tuple[Parameters, Parameters]:
        fitted, tail = np.split(p["hazard"], [-len(self.starts)], axis=-1)
        return {**p, "hazard": fitted}, {"hazard": tail}
