"""The smooth baseline."""

from dataclasses import dataclass, replace
from functools import cached_property
from math import factorial
from typing import Annotated, Any, Self

import numpy as np

from bayes_surv.components.baselines.baseline import Parameters
from bayes_surv.components.baselines.cuts import (
    empty_stretches,
    event_quantiles,
    follow_up_end,
    merged,
    out_to,
    tail_cuts,
)
from bayes_surv.components.baselines.flexible import Flexible, Tail, Times
from bayes_surv.components.component import count
from bayes_surv.components.options import checked
from bayes_surv.core.arrays import Array, Bools, Floats, Ints, Namespace
from bayes_surv.core.errors import ModelError
from bayes_surv.core.limits import MAX_PIECES


@dataclass(frozen=True)
class MSpline(Flexible):
    """A cubic M-spline hazard, constant after the last knot.

    The basis is scaled to sum to 1 at every time, so each coefficient is a hazard per unit of
    time, and equal coefficients give a constant hazard.

    Parameters
    ----------
    df : int, optional
        Number of coefficients, at least 4, with knots at quantiles of the event times. The default
        is 2 + events^(1/3), from 4 to 14, and more in the two tails and around each long
        stretch without events.
    knots : sequence of float, optional
        The knots after time zero, the last being the upper boundary.
    tail : {"walk", "constant"}, optional
        Past the data the random walk goes on by default. "constant" carries the last hazard on.
    """

    kind = "mspline"
    form = "quartic"
    equation = "a cubic M-spline"
    df: Annotated[int, checked(count, 4, MAX_PIECES)] | None = None
    knots: Times | None = None
    tail: Tail | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.df is not None and self.knots is not None:
            raise ModelError("Give MSpline df or knots, not both.")
        if self.knots == ():
            raise ModelError("knots needs at least the upper boundary.")

    def resolve(self, time: Floats, event: Bools, entry: Floats | float = 0.0) -> Self:
        if self.knots is not None:
            return self
        df = self.df or int(np.clip(round(2 + event.sum() ** (1 / 3)), 4, 14))
        inner = event_quantiles(time, event, df - 3)
        knots = (*inner, time[event].max() or time.max())
        if self.df is None:
            starts, ends = empty_stretches(time, event, entry, inner).T
            # A cubic needs close knots to turn sharply at the edges of such a stretch.
            edges = starts + np.outer([0, 0.02, 0.04, 0.96, 0.98, 1], ends - starts)
            tails = np.append(tail_cuts(time, event, inner), max(follow_up_end(time), knots[-1]))
            knots = merged(knots, np.append(edges, tails), time.max())
        return replace(self, df=None, knots=knots)

    def reaching(self, times: Floats, seen: float) -> Self:
        if not self.walks_on or times.max() <= max(self._end, seen):
            return self
        return replace(self, knots=(*out_to(self.knots or (), times, seen), float(times.max())))

    def on_another_clock(self) -> Self:
        return replace(self, knots=None)

    @property
    def _times(self) -> tuple[float, ...] | None:
        return self.knots

    @property
    def labels(self) -> tuple[str, ...]:
        return tuple(f"spline {k + 1}" for k in range(len(self.starts) + 2))

    @property
    def positions(self) -> Floats:
        # Greville's: the mean of the three knots under each spline.
        return np.convolve(np.pad(self.starts, 2, mode="edge"), np.ones(3) / 3, "valid")

    def cumulative(self, p: Parameters, time: Floats, stratum: Ints, xp: Namespace = np) -> Array:
        inside = np.minimum(time, self._end)
        beyond = (time - inside)[..., None] * self._splines(self._end)
        return _combine(p["hazard"], self._integrals(inside) + beyond, stratum, xp)

    def log_hazard(self, p: Parameters, time: Floats, stratum: Ints, xp: Namespace = np) -> Array:
        heights = self._splines(np.minimum(time, self._end))
        return xp.log(_combine(p["hazard"], heights, stratum, xp))

    def table(self, p: Parameters, xp: Namespace) -> Array:
        return (p["hazard"] @ self._taylor).reshape((-1, len(self.starts), 5))

    def inverse(self, p: Parameters, cumulative: Floats, stratum: Ints) -> Floats:
        from scipy.interpolate import PPoly

        time = np.empty_like(cumulative)
        end = self._end
        grid = np.interp(
            np.arange(0, len(self.starts) - 0.99, 1 / 32), np.arange(len(self.starts)), self.starts
        )
        for index, coefficients in enumerate(p["hazard"]):
            h = PPoly.from_spline((self._splines.t, coefficients, 3))
            H = h.antiderivative()
            rows = stratum == index
            target = cumulative[rows]
            order = np.argsort(target)  # SciPy finds the pieces of sorted times far sooner.
            inside = np.minimum(target[order], H(end))
            guess = np.interp(inside, H(grid), grid)
            for _ in range(4):  # Newton's method, from a guess that is already close
                guess = np.clip(guess - (H(guess) - inside) / h(guess), 0, end)
            target[order] = guess + (target[order] - inside) / coefficients[-1]
            time[rows] = target
        return time

    @property
    def _end(self) -> float:
        return self.starts[-1]

    @cached_property
    def _splines(self) -> Any:
        from scipy.interpolate import BSpline  # slow to import, and an audit has no use for it

        return BSpline(np.pad(self.starts, 3, mode="edge"), np.eye(len(self.labels)), 3)

    @cached_property
    def _integrals(self) -> Any:
        return self._splines.antiderivative()

    @cached_property
    def _taylor(self) -> Floats:
        """Taylor's coefficients of each spline's integral, at the start of each cell."""
        terms = np.stack([self._integrals(self.starts, n) / factorial(n) for n in range(5)], axis=1)
        terms[-1, 2:] = 0  # the hazard is constant after the last knot
        return terms.reshape(-1, len(self.labels)).T


def _combine(coefficients: Array, basis: Floats, stratum: Ints, xp: Namespace) -> Array:
    if stratum.any() and coefficients.ndim == 3:  # For many draws, a matrix product is far quicker.
        found = np.empty((*stratum.shape, len(coefficients)))
        for code in np.unique(stratum):
            found[stratum == code] = basis[stratum == code] @ coefficients[:, code].T
        return np.moveaxis(found, -1, 0)
    if stratum.any():
        return (xp.take(coefficients, stratum, axis=-2) * basis).sum(axis=-1)
    return xp.tensordot(coefficients[..., 0, :], np.moveaxis(basis, -1, 0), 1)
