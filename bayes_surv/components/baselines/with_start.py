"""A baseline under which events at time 0 have a probability of their own."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from operator import attrgetter
from typing import Any

import numpy as np

from bayes_surv.components.baselines.baseline import Baseline, Parameters
from bayes_surv.components.builder import Builder
from bayes_surv.components.parameter import Parameter
from bayes_surv.components.prior import POSITIVE, Prior
from bayes_surv.core.arrays import Array, Floats, Ints, Namespace

# Under this prior, the probability 1 - exp(-at_start) is uniform.
_AT_START = Parameter(
    "at_start",
    "shape",
    domain=POSITIVE,
    prior=Prior("Exponential", lam=1),
    meaning="cumulative hazard at time 0",
)
# The kernel's forms whose first two coefficients are a constant and a slope.
_ADDITIVE_FORMS = ("linear", "quartic")


def _of_later(name: str) -> Any:
    """Return a property that is the later baseline's attribute of that name."""
    return property(attrgetter(f"later.{name}"))


@dataclass(frozen=True)
class WithStart(Baseline):
    """R(t) = at_start * min(t / instant, 1) + the `later` baseline's R(t).

    A record of time 0 stands for the continuous times up to `instant`, which is so short that no
    other time needs to move. Where covariates act on time, `at_start` adds to the standard
    lifetimes that have passed.
    """

    later: Baseline
    instant: float

    kind = _of_later("kind")
    accelerated = _of_later("accelerated")
    family = _of_later("family")
    finite_at_zero = _of_later("finite_at_zero")
    needs_origin = _of_later("needs_origin")
    walks_on = _of_later("walks_on")
    defined = _of_later("defined")
    labels = _of_later("labels")
    positions = _of_later("positions")
    positions_until = _of_later("positions_until")
    on_another_clock = _of_later("on_another_clock")
    warps = _of_later("warps")

    def to_dict(self) -> dict[str, Any]:
        return self.later.to_dict() | {"instant": self.instant}

    @property
    def shapes(self) -> tuple[Parameter, ...]:  # type: ignore[override]
        meaning = "standard lifetimes at time 0" if self.accelerated else _AT_START.meaning
        return (*self.later.shapes, replace(_AT_START, meaning=meaning))

    @property
    def form(self) -> str:  # type: ignore[override]
        return self.later.form if self.later.form in _ADDITIVE_FORMS else ""

    @property
    def equation(self) -> str:  # type: ignore[override]
        return f"{self.later.equation}, with a probability of its own at time 0"

    @property
    def proportional(self) -> Baseline:
        return replace(self, later=self.later.proportional)

    def breaks(self, horizon: float) -> Floats:
        return np.union1d(self.instant, self.later.breaks(horizon))

    def declare_shape(self, builder: Builder, records: Mapping[str, Parameter]) -> Array:
        builder.independent(records["at_start"], unit=0.3)
        return self.later.declare_shape(builder, records)

    def cumulative(self, p: Parameters, time: Floats, stratum: Ints, xp: Namespace = np) -> Array:
        start = p["at_start"][..., stratum] * np.minimum(time / self.instant, 1.0)
        return start + self.later.cumulative(p, time, stratum, xp)

    def log_hazard(self, p: Parameters, time: Floats, stratum: Ints, xp: Namespace = np) -> Array:
        log_h = self.later.log_hazard(p, time, stratum, xp)
        log_spike = xp.log(p["at_start"] / self.instant)[..., stratum]
        return xp.where(time <= self.instant, xp.logaddexp(log_h, log_spike), log_h)

    def inverse(self, p: Parameters, cumulative: Floats, stratum: Ints) -> Floats:
        at_instant = self.cumulative(p, np.full(stratum.shape, self.instant), stratum)
        rest = np.maximum(cumulative, at_instant) - p["at_start"][stratum]
        later = self.later.inverse(p, rest, stratum)
        return np.where(cumulative <= at_instant, self.instant * cumulative / at_instant, later)

    def table(self, p: Parameters, xp: Namespace) -> Array:
        cells = self.later.table(p, xp)
        constant, slope, log_slope = np.eye(cells.shape[-1])[:3]
        at_start = p["at_start"][:, None, None]
        first = cells[:, :1] + at_start / self.instant * slope
        if self.form == "linear":
            first = first + (xp.log(first[:, :, 1:2]) - cells[:, :1, 2:3]) * log_slope
        return xp.concatenate([first, cells + at_start * constant], axis=1)

    def locate(self, time: Floats) -> tuple[Ints, Floats]:
        cell, position = self.later.locate(time)
        return cell + (time > self.instant), position


def after_start(baseline: Baseline) -> Baseline:
    """Return the baseline of the events after time 0."""
    return baseline.later if isinstance(baseline, WithStart) else baseline
