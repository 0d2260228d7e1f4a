"""The real study, recorded as its replicates are, and the phases of its subjects' follow-up."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from bayes_surv.analysis.checks.batch import Batch, just_past
from bayes_surv.core.arrays import Bools, Floats, Ints, RowRecord
from bayes_surv.data.resolved import ResolvedModel
from bayes_surv.data.subjects import Subjects
from bayes_surv.data.timing import Timing
from bayes_surv.model.censoring import stops_early

# What is known of the first event: it has not come, it has, or its follow-up is over.
FREE, AFTER_FIRST, UNKNOWN = range(3)


@dataclass(frozen=True, eq=False)
class Phase(RowRecord):
    """Stretches of follow-up in one state.

    Attributes
    ----------
    state : int
    row : ndarray
        Each stretch's position in the study.
    entry, end : ndarray
        On the record.
    first : ndarray
        The recorded time of the first endpoint.
    passed, until : ndarray
        (endpoints, stretches) continuous times, between which an event would be seen in it.
    """

    state: int
    row: Ints
    entry: Floats
    end: Floats
    first: Floats
    passed: Floats
    until: Floats


@dataclass(frozen=True, eq=False)
class RealStudy:
    """Some `subjects` whose events lie on their grids, and their `positions` among those fitted."""

    resolved: ResolvedModel
    subjects: Subjects
    positions: Ints
    timing: Timing

    @classmethod
    def of(cls, resolved: ResolvedModel, subjects: Subjects, positions: Ints) -> Self:
        """Round the subjects' times as their replicates will be."""
        timing = resolved.timing(subjects.covariates, rounded=True)
        time = subjects.recorded if resolved.recording.midpoints else subjects.time
        subjects = replace(subjects, time=timing.snap(time, subjects.event))
        return cls(resolved, subjects, positions, timing)

    def batch(self, time: Floats, event: Bools) -> Batch:
        """Return (endpoints, studies, n) outcomes of these subjects."""
        subjects, timing = self.subjects, self.timing
        if timing.model.semi_competing and not timing.true_order.all():
            # The curves count a subject who missed no visit until follow-up ends.
            ends_first = event[0] | stops_early(timing, time, event)
            time = np.stack([np.where(ends_first, *time), time[1]])
        return Batch(time, event, subjects.entry, self.positions, subjects.covariates.count)

    def observed(self) -> Batch:
        """Return the real outcomes."""
        return self.batch(self.subjects.time[:, None], self.subjects.event[:, None])

    def at_risk(self) -> Batch:
        """Return the real outcomes from entry to the end of the last endpoint's follow-up.

        Only there are a subject's rows known.
        """
        whole = self.observed()
        time, event = whole.time.copy(), whole.event.copy()
        event[0] &= time[0] <= time[-1]
        time[0] = time.min(axis=0)
        model = self.resolved.model
        free = (time[0, 0] > whole.entry) | (whole.entry == 0)
        free |= model.enters_event_free or not model.joint or model.competing
        return replace(whole, time=time, event=event, free=free)

    def phases(self) -> list[Phase]:
        """Return the stretches of `at_risk`, in each state that has any."""
        real = self.at_risk()
        assert real.free is not None
        time, event = real.time[:, 0], real.event[:, 0]
        clocks = self.timing.clocks
        rows = np.arange(len(real.entry))
        entered = self.timing.since(real.entry)

        def until(end: Floats, by_event: Bools) -> Floats:
            # One who has an event was at risk for the whole of its period.
            return np.stack([np.where(by_event, c.reach(end), c.followed(end)) for c in clocks])

        first, last = time[0], time[-1]
        leaves = until(first, (event & (time == first)).any(axis=0))
        free = Phase(FREE, rows, real.entry, first, first, entered, leaves)
        entry = np.maximum(real.entry, just_past(first))
        passed = np.stack([leaves[0], np.maximum(entered[-1], leaves[-1])])
        unknown = Phase(UNKNOWN, rows, entry, last, first, passed, until(last, event[-1]))
        lasts = last > first
        phases = (
            free.take(real.free),
            replace(unknown, state=AFTER_FIRST).take(lasts & event[0]),
            unknown.take(lasts & ~event[0]),
        )
        return [phase for phase in phases if len(phase.row)]
