"""The piecewise-constant baseline."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Annotated, Self

import numpy as np

from bayes_surv.components.baselines.baseline import Parameters
from bayes_surv.components.baselines.cuts import (
    empty_stretches,
    event_quantiles,
    first_heap,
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
class Piecewise(Flexible):
    """A hazard that is constant on (0, c1], (c1, c2], ..., with the last piece open-ended.

    Parameters
    ----------
    pieces : int, optional
        Cut at quantiles of the event times; ties can leave fewer pieces. The default is
        1.5 events^(1/3), at most 30 and with at least 5 events a piece. The default also
        cuts the two tails more finely, and sets apart each long stretch without events.
    cuts : sequence of float, optional
        The cut points themselves, in the unit of the times.
    tail : {"walk", "constant"}, optional
        Past the data the random walk goes on by default. "constant" carries the last hazard on.
    """

    kind = "piecewise"
    form = "linear"
    equation = "piecewise constant"
    pieces: Annotated[int, checked(count, 1, MAX_PIECES)] | None = None
    cuts: Times | None = None
    tail: Tail | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.pieces is not None and self.cuts is not None:
            raise ModelError("Give Piecewise a number of pieces or their cuts, not both.")

    def resolve(self, time: Floats, event: Bools, entry: Floats | float = 0.0) -> Self:
        if self.cuts is not None:
            return self
        events = int(event.sum())
        pieces = self.pieces or max(1, min(round(1.5 * events ** (1 / 3)), events // 5, 30))
        cuts = event_quantiles(time, event, pieces)
        if self.pieces is None:
            stretches = empty_stretches(time, event, entry, cuts).ravel()
            more = [tail_cuts(time, event, cuts), stretches, first_heap(time, event)]
            cuts = merged(cuts, np.hstack(more), time.max())
        return replace(self, pieces=None, cuts=cuts)

    def reaching(self, times: Floats, seen: float) -> Self:
        return replace(self, cuts=out_to(self.cuts or (), times, seen)) if self.walks_on else self

    def on_another_clock(self) -> Self:
        return replace(self, cuts=None)

    @property
    def _times(self) -> tuple[float, ...] | None:
        return self.cuts

    @cached_property
    def labels(self) -> tuple[str, ...]:
        spellings = ([f"{t:.{digits}g}" for t in self.starts] for digits in range(6, 18))
        edges = next(texts for texts in spellings if len(set(texts)) == len(texts))
        return (*(f"{a} to {b}" for a, b in pairwise(edges)), f"after {edges[-1]}")

    @property
    def positions(self) -> Floats:
        widths = np.diff(self.starts)
        return self.starts + np.append(widths, widths[-1:] if len(widths) else 1.0) / 2

    def positions_until(self, end: float) -> Floats:
        # Late events are few, so the last piece is often far longer than the one before it.
        starts = self.starts[self.starts < end]
        return (starts + np.append(starts[1:], end)) / 2

    def cumulative(self, p: Parameters, time: Floats, stratum: Ints, xp: Namespace = np) -> Array:
        piece, into = self.locate(time)
        cell = stratum * len(self.starts) + piece
        return _gather(self.before(p), cell, xp) + _gather(p["hazard"], cell, xp) * into

    def log_hazard(self, p: Parameters, time: Floats, stratum: Ints, xp: Namespace = np) -> Array:
        cell = stratum * len(self.starts) + self.locate(time)[0]
        return _gather(xp.log(p["hazard"]), cell, xp)

    def table(self, p: Parameters, xp: Namespace) -> Array:
        return xp.stack([self.before(p), p["hazard"], xp.log(p["hazard"])], axis=-1)

    def before(self, p: Parameters) -> Array:
        """Return the cumulative hazard at the start of each piece."""
        rates = p["hazard"]
        if rates.ndim == 2:
            return rates @ self._earlier_widths
        # One product for all draws, which leaves them adjacent in memory.
        return (self._earlier_widths.T @ rates.transpose(1, 2, 0)).transpose(2, 0, 1)

    @cached_property
    def _earlier_widths(self) -> Floats:
        widths = np.append(np.diff(self.starts), 0.0)
        return np.triu(np.outer(widths, np.ones(len(widths))), 1)

    def inverse(self, p: Parameters, cumulative: Floats, stratum: Ints) -> Floats:
        time = np.empty_like(cumulative)
        for index, rates in enumerate(p["hazard"]):
            rows = stratum == index
            reached = np.append(0.0, np.cumsum(rates[:-1] * np.diff(self.starts)))
            piece = np.searchsorted(reached[1:], cumulative[rows])
            time[rows] = self.starts[piece] + (cumulative[rows] - reached[piece]) / rates[piece]
        return time


def _gather(table: Array, cell: Ints, xp: Namespace) -> Array:
    if table.ndim == 2:
        return xp.take(table.ravel(), cell, axis=-1)
    # With the draws adjacent in memory, each cell is one quick copy.
    return np.asfortranarray(table.reshape(len(table), -1))[:, cell]
