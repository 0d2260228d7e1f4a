"""Replicated studies: the same subjects and clusters, censored and recorded like the real ones."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import batched, cycle, repeat
from typing import Protocol

import numpy as np
import pandas as pd

from bayes_surv.analysis.checks.batch import Batch
from bayes_surv.analysis.checks.counted import CountedReplicates
from bayes_surv.analysis.checks.groups import Grouping
from bayes_surv.analysis.checks.imputation import complete
from bayes_surv.analysis.checks.observed_study import RealStudy
from bayes_surv.analysis.checks.restarted import Restarted
from bayes_surv.core.arrays import Floats, Ints
from bayes_surv.core.memory import keep_freed_blocks
from bayes_surv.data.resolved import ResolvedModel
from bayes_surv.data.subjects import Subjects
from bayes_surv.inference.draws import count_draws, select_draws
from bayes_surv.inference.fitted import FittedModel, FittedRows
from bayes_surv.model.censoring import Censoring
from bayes_surv.model.margins import Values
from bayes_surv.model.simulator import draw_times

_BATCH = 100_000  # subjects times replicates
# With this many subjects, one draw of their censoring times is much like another.
_MANY_SUBJECTS = 5_000
_CENSORING_DRAWS = 8


class Replicator(Protocol):
    """Makes replicates that are read as the `observed` study is. Each costs about `size` rows."""

    observed: Batch
    size: int

    def batches(self, draws: Iterable[Values], rng: np.random.Generator) -> Iterator[Batch]:
        """Yield as many replicates as there are draws, a few at a time."""


def replicator(
    resolved: ResolvedModel,
    subjects: Subjects,
    values: Values | None,
    rng: np.random.Generator,
    groupings: Sequence[Grouping] = (),
) -> Replicator:
    """Return the way to replicate the counted `subjects` that suits them and their `groupings`.

    Events between visits are first given times, as `complete` does with `values` and `rng`. Before
    a fit there are no `values`, and the prior's hazards can be too high to restart under.
    """
    counted = CountedReplicates.of(resolved, subjects, groupings)
    if counted is not None:
        return counted
    single = FittedRows(subjects, pd.DataFrame())
    study = RealStudy.of(resolved, single.subjects, single.positions)
    study = replace(study, subjects=complete(resolved.model, study.subjects, values, rng))
    changing = subjects.covariates.changes or any(grouping.stays for grouping in groupings)
    if changing and values is not None:
        return Restarted(study)
    return Whole(study, [grouping.codes[single.positions] for grouping in groupings])


class Whole:
    """Replicates of the whole study. `labels` are groupings that may predict its censoring."""

    def __init__(self, study: RealStudy, labels: Sequence[Ints]) -> None:
        self.study = study
        self.censoring = Censoring.learn(study.resolved, study.subjects, labels)
        self.observed = study.observed()
        self.size = len(study.subjects)

    def batches(self, draws: Iterable[Values], rng: np.random.Generator) -> Iterator[Batch]:
        """Yield one replicate for each draw, a few at a time."""
        keep_freed_blocks()
        study = self.study
        subjects, timing = study.subjects, study.timing
        model, x = timing.model, subjects.covariates
        entered = timing.since(subjects.entry)
        # Nobody is followed for longer than the study lasted, which also keeps times finite.
        end = subjects.time.max()
        ends: Iterator[Floats] = (
            np.minimum(self.censoring.draw(source), end) for source in repeat(rng)
        )
        if len(x) >= _MANY_SUBJECTS:
            ends = cycle([next(ends) for _ in range(_CENSORING_DRAWS)])
        for some in batched(draws, max(1, _BATCH // len(x))):
            # Draw by draw, so that the size of a batch does not change the result.
            pairs = [(draw_times(model, v, x, entered, rng), next(ends)) for v in some]
            times, limits = (np.stack(arrays, axis=1) for arrays in zip(*pairs, strict=True))
            yield study.batch(*timing.show(times, limits))


def mean_values(fitted: FittedModel) -> dict[str, Floats]:
    """Return the posterior mean of every parameter."""
    return {name: draws.mean(axis=0) for name, draws in fitted.values().items()}


def posterior_draws(fitted: FittedModel, replicates: int) -> list[Values]:
    """Return evenly spaced draws, each more than once if there are too few."""
    values = fitted.values(replicates)
    return [select_draws(values, index % count_draws(values)) for index in range(replicates)]
