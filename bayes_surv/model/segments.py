"""The margin of rows whose covariates change: H(t) = sum over segments of exp(x'b) dH0."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from bayes_surv.core.arrays import Array, Floats, Ints
from bayes_surv.data.subjects import Covariates
from bayes_surv.model.margins import Hazard, Proportional, Values
from bayes_surv.spec.model import Model


@dataclass(frozen=True, eq=False)
class Segmented:
    """A proportional margin whose log hazard moves at each row's own times.

    Attributes
    ----------
    first : Proportional
        The margin under each row's first covariates.
    times : ndarray
        (changes, rows) times since the start. A row with fewer repeats its last change.
    which : ndarray
        (1 + changes, rows) positions in `linear`, of which the first segment's is 0.
    linear : array
        What each segment adds to the first one's x'b.
    offsets : list of array
        The same for each period of the effects that drift.
    origin : ndarray or float
        The time since the start at which the margin's own clock reads 0.
    """

    first: Proportional
    times: Floats
    which: Ints
    linear: Array
    offsets: list[Array]
    origin: Floats | float = 0.0

    @classmethod
    def of(cls, first: Proportional, model: Model, k: int, values: Values, x: Covariates) -> Self:
        """Return hazard k of the rows `x`, given the margin of their `first` covariates."""
        assert x.changes is not None
        hazard, columns = model.hazards[k], x.changes.columns[k]
        moves = np.pad(hazard.baseline.direction * x.changes.moves[k], ((1, 0), (0, 0)))
        linear = values[hazard.named("beta")][..., columns] @ moves.T
        offsets = []
        if first.drift:
            # Row j picks the drift of changing column j, if it has one.
            drifting = np.equal.outer(columns, x.encodings[k].varying).astype(float)
            drift = values[hazard.named("drift")]
            periods = range(len(first.drift.offsets))
            offsets = [drift[..., period] @ (moves @ drifting).T for period in periods]
        counts = x.changes.counts
        rank = np.minimum.outer(np.arange(counts.max() + 1), counts)
        which = np.where(rank > 0, x.changes.first[:-1] + rank, 0)
        return cls(first, np.append(0.0, x.changes.time[k])[which[1:]], which, linear, offsets)

    def over_time(self) -> Self:
        times, which = self.times[..., None], self.which[..., None]
        origin = np.expand_dims(self.origin, -1)
        return replace(self, first=self.first.over_time(), times=times, which=which, origin=origin)

    def after(self, shift: Array, origin: Floats | float) -> Self:
        return replace(self, first=self.first.after(shift, origin), origin=origin)

    def at(self, time: Floats) -> Hazard:
        return _SegmentedHazard(self, time)

    def inverse(self, H: Floats, effect: Array) -> Floats:
        target = H / np.exp(effect)
        which, carried = self.which[0], np.zeros(H.shape)
        passed = np.ones(H.shape, bool)
        for _, later, before, after in self.edges():
            passed &= target > carried + before
            which = np.where(passed, later, which)
            carried = np.where(passed, carried + before - after, carried)
        return self.segment(which).inverse(target - carried, 0.0)

    def breaks(self, horizon: float) -> Floats:
        return self.first.breaks(horizon)

    def segment(self, which: Ints) -> Proportional:
        """Return the margin that holds in the given segment of each row."""
        margin = replace(self.first, linear=self.first.linear + self._pick(self.linear, which))
        if margin.drift is None:
            return margin
        pairs = zip(margin.drift.offsets, self.offsets, strict=True)
        offsets = [offset + self._pick(moved, which) for offset, moved in pairs]
        return replace(margin, drift=replace(margin.drift, offsets=offsets))

    def edges(self) -> Iterator[tuple[Floats, Ints, Array, Array]]:
        """Yield each change's time, its segment, and H there under the old and the new values."""
        old = self.first
        for time, which in zip(self.times, self.which[1:], strict=True):
            edge = np.maximum(time - self.origin, 0.0)
            new = self.segment(which)
            yield edge, which, old.at(edge).cumulative(), new.at(edge).cumulative()
            old = new

    def _pick(self, array: Array, which: Ints) -> Array:
        if which.ndim <= self.first.stratum.ndim:
            return self.first.xp.take(array, which, axis=-1)
        draws = np.expand_dims(np.arange(len(array)), tuple(range(1, which.ndim)))
        return array[draws, which]  # Each draw has its own times.


@dataclass(frozen=True, eq=False)
class _SegmentedHazard:
    margin: Segmented
    time: Floats

    def cumulative(self, effect: Array = 0.0) -> Array:
        return self.margin.first.xp.exp(effect) * self._cumulative

    def log_rate(self, effect: Array = 0.0) -> Array:
        return self._current.log_rate(effect)

    @cached_property
    def _current(self) -> Hazard:
        which = self.margin.which[0]
        for time, later in zip(self.margin.times, self.margin.which[1:], strict=True):
            # A segment includes its end. A stay of no length lies at the clock's origin.
            which = np.where(self.time > time - self.margin.origin, later, which)
        return self.margin.segment(which).at(self.time)

    @cached_property
    def _cumulative(self) -> Array:
        carried = 0.0
        for edge, _, before, after in self.margin.edges():
            passed = self.time > edge
            if not passed.any():
                continue
            step = before - after
            carried = carried + (step if passed.all() else passed * step)
        return self._current.cumulative() + carried
