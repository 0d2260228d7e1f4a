"""Replicated studies: the same subjects and clusters, censored and recorded like the real ones."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import batched
from typing import Self

import numpy as np

from bayes_surv.analysis.checks.completion import complete
from bayes_surv.core.arrays import Bools, Floats, Ints
from bayes_surv.core.memory import keep_freed_blocks
from bayes_surv.data.resolved import ResolvedModel
from bayes_surv.data.subjects import Subjects
from bayes_surv.inference.draws import count_draws, select_draws
from bayes_surv.inference.fitted import FittedModel
from bayes_surv.model.censoring import Censoring, stops_early
from bayes_surv.model.margins import Values
from bayes_surv.model.simulator import draw_times

_BATCH = 200_000  # subjects times replicates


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
    """Puts the observed study and its replicates through the same recording.

    Events between visits are first given times, as `complete` does with `values` and `rng`. The
    replicates are then exact, like the completed study.
    """

    def __init__(
        self,
        resolved: ResolvedModel,
        subjects: Subjects,
        values: Values | None,
        rng: np.random.Generator,
        labels: Sequence[Ints] = (),
    ) -> None:
        self.model = resolved.model
        self.timing = resolved.timing(subjects.covariates, rounded=True)
        time = subjects.recorded if resolved.recording.midpoints else subjects.time
        subjects = replace(subjects, time=self.timing.snap(time, subjects.event))
        self.subjects = complete(self.model, subjects, values, rng)
        self.censoring = Censoring.learn(resolved, self.subjects, labels)
        self.observed = self._batch(self.subjects.time[:, None], self.subjects.event[:, None])

    def batches(self, draws: Iterable[Values], rng: np.random.Generator) -> Iterator[Batch]:
        """Yield one replicate for each draw, a few at a time."""
        keep_freed_blocks()
        x = self.subjects.covariates
        entered = self.timing.since(self.subjects.entry)
        # Nobody is followed for longer than the study lasted, which also keeps times finite.
        end = self.subjects.time.max()
        for some in batched(draws, max(1, _BATCH // len(x))):
            # Draw by draw, so that the size of a batch does not change the result.
            pairs = [
                (draw_times(self.model, v, x, entered, rng), self.censoring.draw(rng)) for v in some
            ]
            times, limits = (np.stack(arrays, axis=1) for arrays in zip(*pairs, strict=True))
            yield self._batch(*self.timing.show(times, np.minimum(limits, end)))

    def _batch(self, time: Floats, event: Bools) -> Batch:
        if self.model.layout == "semi-competing" and not self.timing.true_order.all():
            # The curves count a subject who missed no visit until follow-up ends.
            own_time = event[0] | stops_early(self.timing, time, event)
            time = np.stack([np.where(own_time, time[0], time[-1]), *time[1:]])
        return Batch(time, event, self.subjects.entry)


def mean_values(fitted: FittedModel) -> dict[str, Floats]:
    """Return the posterior mean of every parameter."""
    return {name: own.mean(axis=0) for name, own in fitted.values().items()}


def posterior_draws(fitted: FittedModel, replicates: int) -> Iterator[dict[str, Floats]]:
    """Yield evenly spaced draws, each more than once if there are too few."""
    values = fitted.values(replicates)
    return (select_draws(values, index % count_draws(values)) for index in range(replicates))
