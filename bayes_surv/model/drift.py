"""Effects that change with time: the part of a margin that differs from period to period."""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Self

import numpy as np

from bayes_surv.core.arrays import Array, Floats, Namespace


@dataclass(frozen=True, eq=False)
class Drift:
    """What some rows add to their log hazard in each period: H(t) = sum of exp(offset) dH0.

    Attributes
    ----------
    cuts : tuple of float
        The ends of all periods but the last. A period includes its end.
    offsets : list of array
        Per period, each row's x'drift.
    reached : list of array
        Per cut, each row's cumulative baseline hazard H0.
    """

    cuts: tuple[float, ...]
    offsets: list[Array]
    reached: list[Array]

    def over_time(self) -> Self:
        """Return the drift with a last axis for several times in each row."""
        offsets = [offset[..., None] for offset in self.offsets]
        return replace(self, offsets=offsets, reached=[H0[..., None] for H0 in self.reached])

    def offset(self, time: Floats) -> Array:
        """Return the offset of the period that holds each time."""
        period = np.searchsorted(self.cuts, time)
        return sum((period == p) * self.offsets[p] for p in range(period.min(), period.max() + 1))

    def cumulative(self, time: Floats, H0: Array, xp: Namespace) -> Array:
        """Return the cumulative hazard at `time`, where the baseline's is H0."""
        total = 0.0
        start = 0.0
        for cut, offset, reached in zip(self.cuts, self.offsets, self.reached, strict=False):
            stop = xp.where(time > cut, reached, H0)
            total = total + _ratio(offset, xp) * (stop - start)
            if not (time > cut).any():
                return total
            start = stop
        return total + _ratio(self.offsets[-1], xp) * (H0 - start)

    def inverse(self, H: Floats) -> Floats:
        """Return the baseline's cumulative hazard at which one draw's rows reach H."""
        H0 = np.zeros(H.shape)
        left = H
        for offset, length in zip(self.offsets, self._lengths(), strict=True):
            ratio = _ratio(offset, np)
            H0 = H0 + np.minimum(left / ratio, length)
            left = np.fmax(left - ratio * length, 0)
        return H0

    def _lengths(self) -> list[Array]:
        edges = [0.0, *self.reached, np.inf]
        return [stop - start for start, stop in pairwise(edges)]


def _ratio(offset: Array, xp: Namespace) -> Array:
    # The cap keeps a row with wild covariates finite.
    return xp.exp(np.clip(offset, -300, 300) if xp is np else offset)
