"""Replicated studies: the same subjects and clusters, censored and recorded like the real ones."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import batched
from typing import Self

import numpy as np

from bayes_surv.core.arrays import Bools, Floats, Ints
from bayes_surv.core.memory import keep_freed_blocks
from bayes_surv.data.periods import Grid, find_grid
from bayes_surv.data.resolved import ResolvedModel
from bayes_surv.data.subjects import Subjects
from bayes_surv.inference.draws import count_draws, select_draws
from bayes_surv.inference.fitted import FittedModel
from bayes_surv.model.censoring import Censoring, stops_early
from bayes_surv.model.margins import Values
from bayes_surv.model.simulator import draw_times, observe

_BATCH = 200_000  # subjects times replicates
_EVENTS_FOR_A_GRID = 30


@dataclass(frozen=True, eq=False)
class Batch:
    """Outcomes as they would be recorded: `time` and `event` are (endpoints, studies, n)."""

    time: Floats
    event: Bools
    entry: Floats

    def take(self, rows: Ints) -> Self:
        """Return some subjects of every study."""
        return type(self)(self.time[..., rows], self.event[..., rows], self.entry[rows])


class Replicator:
    """Puts the observed study and its replicates through the same recording."""

    def __init__(
        self, resolved: ResolvedModel, subjects: Subjects, labels: Sequence[Ints] = ()
    ) -> None:
        self.model = resolved.model
        self.subjects = subjects
        self.censoring = Censoring.learn(resolved, subjects, labels)
        self.grids = _grids(resolved, subjects)
        time = subjects.time.copy()
        if resolved.blind_spot:  # the curves count these subjects until their follow-up ends
            time[0] = np.where(
                subjects.event[0] | stops_early(resolved, subjects), time[0], time[1]
            )
        for rows, grid in self.grids:
            if grid is not resolved.grid:  # the fit took these times as they stand
                time[:, rows] = grid.place(
                    time[:, rows], subjects.event[:, rows], None, self.model.layout
                )
        self.observed = self._recorded(time[:, None], subjects.event[:, None].copy())

    def batches(self, draws: Iterable[Values], rng: np.random.Generator) -> Iterator[Batch]:
        """Yield one replicate for each draw, a few at a time."""
        keep_freed_blocks()
        x = self.subjects.covariates
        entry = self.subjects.entry
        # Nobody is followed for longer than the study lasted, which also keeps times finite.
        end = self.subjects.time.max()
        for some in batched(draws, max(1, _BATCH // len(x))):
            # Draw by draw, so that the size of a batch does not change the result.
            pairs = [
                (draw_times(self.model, v, x, entry, rng), self.censoring.draw(rng)) for v in some
            ]
            times, limits = (np.stack(arrays, axis=1) for arrays in zip(*pairs, strict=True))
            yield self._recorded(*observe(self.model.layout, times, np.minimum(limits, end)))

    def _recorded(self, time: Floats, event: Bools) -> Batch:
        composite = bool(self.model.endpoints[0].composite)
        for rows, grid in self.grids:
            time[..., rows], event[..., rows] = grid.show(
                time[..., rows], event[..., rows], composite
            )
        return Batch(time, event, self.subjects.entry)


def posterior_draws(fitted: FittedModel, replicates: int) -> Iterator[dict[str, Floats]]:
    """Yield evenly spaced draws, each more than once if there are too few."""
    values = fitted.values(replicates)
    return (select_draws(values, index % count_draws(values)) for index in range(replicates))


def _grids(resolved: ResolvedModel, subjects: Subjects) -> list[tuple[Ints | slice, Grid]]:
    """Return the grid of the whole study, or else those of the clusters that have their own."""
    if resolved.grid is not None:
        exact = resolved.grid.reading == "exact"
        return [
            (slice(None), replace(resolved.grid, reading="nearest") if exact else resolved.grid)
        ]
    cluster = subjects.covariates.cluster
    grids: list[tuple[Ints | slice, Grid]] = []
    events = np.bincount(cluster + 1, subjects.event.sum(axis=0))[1:]
    order = np.argsort(cluster, kind="stable")
    edges = np.searchsorted(cluster[order], np.arange(len(events) + 1))
    for index in np.flatnonzero(events >= _EVENTS_FOR_A_GRID):
        rows = order[edges[index] : edges[index + 1]]
        if grid := find_grid(subjects.recorded[:, rows], subjects.event[:, rows]):
            grids.append((rows, replace(grid, exact_follow_up=False)))
    return grids
