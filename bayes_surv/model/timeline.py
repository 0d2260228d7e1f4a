"""The one rule for sums over time: weighted nodes, of which the first few count for each end."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from bayes_surv.core.arrays import Floats, Ints
from bayes_surv.data.clock import Clock
from bayes_surv.model.quadrature import GRADING, gauss

_FUZZ = 1e-9
# Up to this many ends, a matrix product is quicker than a running sum.
_FEW_ENDS = 64


class Timeline(NamedTuple):
    """The (rows, nodes) `times` in order, and their `weights` in units of time.

    The sum up to each of a row's ends covers its first `stops` nodes, which are (rows, ends).
    """

    times: Floats
    weights: Floats
    stops: Ints

    @classmethod
    def through(
        cls,
        start: Floats,
        ends: Floats,
        kinks: Sequence[Floats],
        order: int,
        long: Floats | float,
        steep: bool,
    ) -> Self:
        """Return Gauss-Legendre nodes from `start` to `ends`. All times are (rows or 1, any).

        Each stretch between two `kinks` has `order` nodes, and one more if it is `long`, since
        nearly all of the error lies there. If a hazard is `steep` at 0, they crowd towards 0.
        """
        every = np.clip(side_by_side([ends, start, *kinks]), start, ends.max(axis=1)[:, None])
        ranking = np.argsort(every, axis=1)
        edges = np.take_along_axis(every, ranking, axis=1)
        widths = np.diff(edges)
        orders = (order + (widths > long)) * (widths > 0)
        rules = np.zeros((2, 2, order + 1))
        rules[:, 0, :-1] = gauss(order)
        rules[:, 1] = gauss(order + 1)
        row, stretch, node = np.nonzero(np.arange(order + 1) < orders[..., None])
        shares, lengths = rules[:, orders[row, stretch] - order, node]
        begins, width = edges[row, stretch], widths[row, stretch]
        power = np.where(steep & (begins == 0), GRADING, 1)
        reached = np.pad(np.cumsum(orders, axis=1), ((0, 0), (1, 0)))
        used = np.arange(max(reached.max(), 1)) < reached[:, -1:]
        # Weightless nodes fill the shorter rows. None is at 0, where a hazard can be infinite.
        times, weights = np.where(used, 0, edges[:, -1:] + 1e-100), np.zeros(used.shape)
        times[used] = begins + width * shares**power
        weights[used] = width * lengths * power * shares ** (power - 1)
        places = np.argsort(ranking, axis=1)[:, : ends.shape[1]]
        return cls(times, weights, np.take_along_axis(reached, places, axis=1))

    @classmethod
    def of_renewals(cls, clock: Clock, start: Floats, ends: Floats, closed: bool) -> Self:
        """Return a node at each renewal, whose weight is the term that it pays for."""
        before = renewals_by(clock, start, closed)
        stops = (renewals_by(clock, ends, closed) - before).astype(int)
        ranks = np.minimum(np.arange(max(stops.max(), 1)), stops.max(axis=1)[:, None])
        times = (before + ranks) * clock.step
        return cls(times, np.broadcast_to(clock.step, times.shape), stops)

    def summing(self, factors: Floats) -> "Summing":
        """Return the sums along the line, one for each of the (rows, sums, nodes) `factors`."""
        return Summing(factors * self.weights[:, None], self.stops)


class Summing(NamedTuple):
    """Sums with (rows, sums, nodes) `weights`, over the nodes before each of the `stops`."""

    weights: Floats
    stops: Ints

    def __call__(self, values: Floats) -> Floats:
        """Return the (draws, rows, ends, sums) sums of (draws, rows, nodes) values."""
        if self.stops.shape[1] > _FEW_ENDS:
            terms = values[..., None] * self.weights.swapaxes(1, 2)
            reached = np.cumulative_sum(terms, axis=2, include_initial=True)
            return np.take_along_axis(reached, self.stops[None, ..., None], axis=2)
        counted = np.arange(self.weights.shape[-1]) < self.stops[:, None, :, None]
        sums = (counted * self.weights[:, :, None]) @ values.transpose(1, 2, 0)[:, None]
        return sums.transpose(3, 0, 2, 1)


def renewals_by(clock: Clock, times: Floats, closed: bool) -> Floats:
    """Count the renewals before `times`, that at time 0 too, and if `closed` one at that time."""
    step = np.where(clock.step > 0, clock.step, 1.0)
    if closed:
        return np.maximum(np.floor((times + clock.slack) / step + _FUZZ) + 1, 0)
    return np.maximum(np.ceil((times - clock.slack) / step - _FUZZ), 0)


def side_by_side(parts: Sequence[Floats]) -> Floats:
    """Join arrays of (rows or 1, any) times."""
    rows = max(map(len, parts))
    return np.hstack([np.broadcast_to(part, (rows, part.shape[1])) for part in parts])
