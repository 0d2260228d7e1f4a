"""The average of a quantity over a population, in each draw.

Where every row under every draw is too dear, the draws share out the rows. All rows are worked out
under one draw, the anchor. Each other draw adds how far it differs from the anchor, on a systematic
sample that is the same in every arm. The draws have different samples, so the error averages out of
the mean and lies inside the interval. The samples double until they widen it by under 2%.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import NamedTuple

import numpy as np

from bayes_surv.analysis.prediction.engine import Fineness, Task
from bayes_surv.analysis.prediction.rows import distinct
from bayes_surv.core.arrays import Floats, Ints
from bayes_surv.core.errors import DataError
from bayes_surv.core.progress import tracked

SAMPLED = "Each draw has its own sample of the rows, which widens an interval by under 2%."
_SAMPLES = 32
# The first sample is as large as this many numbers allow, in all draws together.
_CHEAP = 10_000_000
_LEAST_ROWS = 4
_PROBED_ROWS = 32
# An error of this share of the posterior SD widens an interval by 0.5%, and hardly moves a limit.
_SD_SHARE = 0.1


class _Anchor(NamedTuple):
    """The `result` of all rows under one draw, and the `sizes` by which they are sampled."""

    result: Floats
    sizes: Floats


@dataclass(frozen=True, eq=False)
class Population:
    """A task for distinct rows in their canonical order, and the `counts` of each.

    `shown` turns (draws, times, parts) averages into the results whose intervals must hold. A
    sample's error may be the share `tolerance` of their posterior SD.
    """

    task: Task
    counts: Floats
    shown: Callable[[Floats], Floats]
    tolerance: float = _SD_SHARE

    @cached_property
    def fineness(self) -> Fineness:
        """The rules that are fine enough for the average."""
        rows, weights = _systematic(self.counts, self.counts, _PROBED_ROWS, 1 / 2)

        def judged(task: Task, fine: Ints) -> Floats:
            return self.shown(task.total(fine, weights / weights.sum()))

        found = self.task.probed().take(rows).fineness(judged, 1)
        fine = Fineness(*found[0].tolist())
        self.task.prepare(fine)
        return fine

    @cached_property
    def first_size(self) -> int:
        """How many rows the first sample of each draw has."""
        cost = len(self.task.arms) * self.task.cost(self.fineness)
        return max(_LEAST_ROWS, int(_CHEAP / cost))

    def average(self, exact: bool, progress: bool) -> tuple[Floats, bool]:
        """Return what is `shown` of the average in each draw, and whether rows were sampled."""
        size = self.first_size
        if not exact and 4 * size < len(self.counts):
            shifts = self._shifts(size, 0, progress)
            while 2 * size < len(self.counts):
                fresh = self._shifts(size, size, progress)
                error = np.sqrt(np.mean((shifts - fresh) ** 2, axis=0)) / 2
                shifts, size = (shifts + fresh) / 2, 2 * size
                rounding = 1e-12 * abs(self._anchor.result[0])
                if (error <= self.tolerance * shifts.std(axis=0) + rounding).all():
                    return self._anchor.result + shifts, True
        return self._shown_of(self.task, self.counts, progress), False

    def samples(self, size: int, seed: int) -> Iterator[tuple[Ints, Ints, Floats]]:
        """Yield some draws at a time, with the rows of their sample and the weight of each."""
        draws = np.arange(len(self.task.draws))
        if len(self.counts) <= size:
            yield draws, np.arange(len(self.counts)), self.counts
            return
        rng = np.random.default_rng(seed)
        offsets = (rng.permutation(_SAMPLES) + rng.uniform()) / _SAMPLES
        sample = np.unique(self.task.draws.positions, return_inverse=True)[1] % _SAMPLES
        for which in np.unique(sample):
            rows, weights = _systematic(self.counts, self._anchor.sizes, size, offsets[which])
            yield draws[sample == which], rows, weights

    def _shifts(self, size: int, seed: int, progress: bool) -> Floats:
        """Return how far each draw's result lies from the anchor's, on its sample."""
        shifts = np.empty((len(self.task.draws), *self._anchor.result.shape[1:]))
        for draws, rows, weights in tracked(
            self.samples(size, seed), "Averaging", _SAMPLES, progress
        ):
            found = self._shown_of(self.task.take(rows).on(np.append(0, draws)), weights)
            shifts[draws] = found[1:] - found[:1]
        return shifts

    @cached_property
    def _anchor(self) -> _Anchor:
        """All rows under the first draw.

        Half of a sample goes by the counts, and half by what each row adds to each part. So a few
        rows that matter much, such as the only ones whom a scenario touches, are never missed.
        """
        shares = self.counts / self.counts.sum()
        sizes, total = self.task.on(slice(1)).summarised(
            self.fineness, lambda found: abs(found[0]).sum(axis=1), shares
        )
        added = shares[:, None] * np.nan_to_num(sizes, posinf=0)
        by_parts = (added / (added.sum(axis=0) + 1e-300)).mean(axis=1)
        return _Anchor(self.shown(total), shares + by_parts)

    def _shown_of(self, task: Task, weights: Floats, progress: bool = False) -> Floats:
        return self.shown(task.total(self.fineness, weights / self.counts.sum(), progress))


def populations(
    task: Task, segment: Ints | None = None, shown: Callable[[Floats], Floats] = np.asarray
) -> list[Population]:
    """Return each `segment` of a task's rows, less those who had ended or whose count is 0."""
    first = task.rows
    segment = np.zeros(len(first), int) if segment is None else segment
    kinds = distinct([segment, *chain(*(arm.keys() for arm in task.arms))])
    counts = np.bincount(kinds.of_row, first.counts)
    found = []
    for code in range(segment.max() + 1):
        kept = (segment[kinds.example] == code) & (counts > 0)
        if not kept.any():
            raise DataError(
                "There is nobody to average over: every row has ended, or counts for 0."
            )
        found.append(Population(task.take(kinds.example[kept]).sized(), counts[kept], shown))
    return found


def averages(
    groups: list[Population], progress: bool, exact: bool = False
) -> tuple[Floats, list[str]]:
    """Return the (draws, groups, times, parts) averages, and a note if rows were sampled."""
    found, sampled = zip(*(group.average(exact, progress) for group in groups), strict=True)
    return np.stack(found, axis=1), [SAMPLED] * any(sampled)


def never_falling(reached: Floats, most: Floats | float) -> Floats:
    """Mend (..., times, causes) cumulative counts, which sampling can leave a hair out of order.

    None then falls or lies below 0, and together they stay within `most`.
    """
    reached = np.maximum.accumulate(np.maximum(reached, 0), axis=-2)
    return reached * (most / np.maximum(reached[..., -1:, :].sum(axis=-1, keepdims=True), most))


def _systematic(counts: Floats, sizes: Floats, number: int, offset: float) -> tuple[Ints, Floats]:
    """Pick rows at `number` even steps along their `sizes`. Their weights estimate the counts."""
    if len(counts) <= number:
        return np.arange(len(counts)), counts
    step = sizes.sum() / number
    picked = np.searchsorted(np.cumsum(sizes)[:-1], (np.arange(number) + offset) * step)
    rows, hits = np.unique(picked, return_counts=True)
    return rows, counts[rows] * hits * step / sizes[rows]
