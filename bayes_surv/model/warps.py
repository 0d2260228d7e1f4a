"""A margin whose cumulative hazard is a function of another's."""

from dataclasses import dataclass, replace
from typing import Self

from bayes_surv.components.warp import Warp
from bayes_surv.core.arrays import Array, Floats, Namespace
from bayes_surv.model.margins import Hazard, Margin


@dataclass(frozen=True, eq=False)
class Warped:
    """H(t) = G(the inner H(t)). Covariates and the cluster act on the inner one."""

    inner: Margin
    warp: Warp
    xp: Namespace

    def over_time(self) -> Self:
        return replace(self, inner=self.inner.over_time(), warp=self.warp.over_time())

    def after(self, shift: Array, origin: Floats | float) -> Self:
        return replace(self, inner=self.inner.after(shift, origin))

    def at(self, time: Floats) -> Hazard:
        return _WarpedHazard(self.inner.at(time), self.warp, self.xp)

    def inverse(self, H: Floats, effect: Array) -> Floats:
        return self.inner.inverse(self.warp.curve.unwarped(H, *self.warp.shapes), effect)

    def breaks(self, horizon: float) -> Floats:
        return self.inner.breaks(horizon)


@dataclass(frozen=True, eq=False)
class _WarpedHazard:
    inner: Hazard
    warp: Warp
    xp: Namespace

    def cumulative(self, effect: Array = 0.0) -> Array:
        return self.warp.curve.warped(self.xp, self.inner.cumulative(effect), *self.warp.shapes)

    def log_rate(self, effect: Array = 0.0) -> Array:
        H = self.inner.cumulative(effect)
        return self.inner.log_rate(effect) + self.warp.curve.log_slope(
            self.xp, H, *self.warp.shapes
        )
