"""Replicates on the real risk sets, for subjects whose covariates or groups change.

A subject's values after its real event are unknown. Holding the last ones would hide a later price
rise from the replicates of just those who left early. Censoring a replicate at the real event
would keep only those who survive twice, and so favour low risks.

So a replicate draws events only while the real subject was at risk, and in that subject's state.
After each event it starts again, until the real subject leaves. The real study's events less their
expected number are a martingale, and the replicate's are one with the same variance.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import batched
from typing import NamedTuple

import numpy as np

from bayes_surv.analysis.checks.batch import Batch, just_past
from bayes_surv.analysis.checks.observed_study import AFTER_FIRST, FREE, Phase, RealStudy
from bayes_surv.core.arrays import Bools, Floats, Ints
from bayes_surv.core.memory import keep_freed_blocks
from bayes_surv.data.subjects import Covariates
from bayes_surv.data.timing import Timing
from bayes_surv.model.margins import Values
from bayes_surv.model.simulator import draw_after_first, draw_beyond

# A small study's replicates share a posterior draw, up to so many and so many rows at once.
_MOST_COPIES = 10
_ROWS_AT_ONCE = 50_000
# Only a model that is far off gives one subject so many events. Its follow-up then ends.
_MOST_EVENTS = 40


class _Pieces(NamedTuple):
    """Pieces of follow-up, each in one `copy` of the study, as in a `Batch`."""

    copy: Ints
    row: Ints
    entry: Floats
    free: Bools
    time: Floats
    event: Bools


class Restarted:
    """Replicates of a study of single subjects."""

    def __init__(self, study: RealStudy) -> None:
        self.study = study
        self.observed = study.at_risk()
        self.phases = study.phases()
        changes = study.subjects.covariates.changes
        # Each of a subject's changes is a further pass, and so is each of its events.
        self.size = len(study.subjects) * (3 + (int(changes.counts.max()) if changes else 0))

    def batches(self, draws: Iterable[Values], rng: np.random.Generator) -> Iterator[Batch]:
        """Yield one replicate for each draw. Those of a small study skip draws and share others."""
        keep_freed_blocks()
        copies = int(np.clip(_ROWS_AT_ONCE // len(self.study.subjects), 1, _MOST_COPIES))
        for some in batched(draws, copies):
            found = [piece for p in self.phases for piece in self._run(p, len(some), some[0], rng)]
            parts = (np.concatenate(part, axis=-1) for part in zip(*found, strict=True))
            copy, row, entry, free, time, event = parts
            every = Batch(
                time[:, None], event[:, None], entry, self.study.positions[row], free=free
            )
            for number in range(len(some)):
                yield every.take(np.flatnonzero(copy == number))

    def _run(
        self, phase: Phase, copies: int, values: Values, rng: np.random.Generator
    ) -> Iterator[_Pieces]:
        """Yield the pieces up to each stretch's first event, then those up to its second, ..."""
        copy, stretch = np.divmod(np.arange(copies * len(phase.row)), len(phase.row))
        phase = phase.take(stretch)
        study, free = self.study, phase.state == FREE
        draw = _from_free if free else _terminal
        for _ in range(_MOST_EVENTS):
            row = phase.row
            timing = study.timing.take(row)
            moment, seen = draw(phase, timing, study.subjects.covariates.take(row), values, rng)
            happened = seen.any(axis=0)
            time = np.tile(np.where(happened, moment, phase.end), (len(seen), 1))
            passed = np.stack([clock.reach(time[-1]) for clock in timing.clocks])
            if not free:
                time[0] = phase.first
                seen[0] = phase.state == AFTER_FIRST
                passed[0] = phase.passed[0]
            yield _Pieces(copy, row, phase.entry, np.full(len(row), free), time, seen)

            again = np.flatnonzero(happened & (moment < phase.end))
            if not len(again):
                return
            copy = copy[again]
            phase = replace(phase, entry=just_past(time[-1]), passed=passed).take(again)


def _from_free(
    phase: Phase, timing: Timing, x: Covariates, values: Values, rng: np.random.Generator
) -> tuple[Floats, Bools]:
    """Return the recorded time of the next event, and which endpoints are seen to have it."""
    times = draw_beyond(timing.model, values, x, phase.passed, rng)
    # Any time after the end will do, and a finite one can be rounded.
    recorded, seen = timing.show(np.fmin(times, 2 * phase.until.max() + 1), np.full(1, np.inf))
    moment = recorded.min(axis=0)
    return moment, seen & (recorded == moment) & (times <= phase.until)


def _terminal(
    phase: Phase, timing: Timing, x: Covariates, values: Values, rng: np.random.Generator
) -> tuple[Floats, Bools]:
    """Return the recorded time of the terminal event, and the endpoints seen to have it."""
    model, (first_clock, clock), passed = timing.model, timing.clocks, phase.passed
    if phase.state == AFTER_FIRST:
        # A first event on a grid is taken to lie in the middle of its period.
        onset = np.minimum(np.mean(first_clock.period(phase.first), axis=0), passed[1])
        time = draw_after_first(model, values, x, onset, passed[1], rng)
    else:
        time = draw_beyond(model, values, x, passed, rng)[1]
    seen = time <= phase.until[1]
    return clock.record(np.where(seen, time, 0.0)), np.stack([np.zeros_like(seen), seen])
