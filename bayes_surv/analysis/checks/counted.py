"""Replicates of a table of counts in whole periods, at a cost that does not grow with the counts.

In each period, those who were really at risk are shared among the outcomes by a multinomial draw.
As in `restarted.py`, that needs no censoring times, and no values from after a subject's event.
An outcome's chance is its record's likelihood, over the sum for all outcomes of that period.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Self

import numpy as np
import pandas as pd

from bayes_surv.analysis.checks.batch import Batch, just_past
from bayes_surv.analysis.checks.groups import Grouping
from bayes_surv.analysis.checks.observed_study import AFTER_FIRST, FREE, RealStudy
from bayes_surv.analysis.prediction.rows import distinct
from bayes_surv.core.arrays import Bools, Ints, ranges
from bayes_surv.data.resolved import ResolvedModel
from bayes_surv.data.subjects import Subjects
from bayes_surv.inference.fitted import MOST_SHOWN
from bayes_surv.model.fast_likelihood import one_draw_at_a_time
from bayes_surv.model.margins import Values

_MOST_PERIODS = 10_000_000  # of all rows together
_COLUMNS = ("row", "state", "first", "period")
# Whether each endpoint has its event.
_OUTCOMES = np.array([[0, 0, 1, 1], [0, 1, 0, 1]], bool)


class CountedReplicates:
    """Replicates of the risk sets: for each kind of subject and state, one in each period.

    Parameters
    ----------
    study : RealStudy
    sets : pandas.DataFrame
        Per risk set: a `row` of the study that is in it, its `state`, the time of the `first`
        endpoint unless that is still to come, the `period` as a number of steps, and its `size`.
    """

    def __init__(self, study: RealStudy, sets: pd.DataFrame) -> None:
        resolved = study.resolved
        self.observed = study.at_risk()
        self.at_risk = sets["size"].to_numpy(int)
        self.possible = _possible(study, sets["row"].to_numpy(), sets["state"].to_numpy())
        which, outcome = np.nonzero(self.possible)
        row, state, first, period = (sets[name].to_numpy()[which] for name in _COLUMNS)

        clock = study.timing.clocks[-1].take(row)
        end = period * clock.step
        endpoints = slice(-len(resolved.model.endpoints), None)
        free = state == FREE
        time = np.stack([np.where(free, end, first), end])[endpoints]
        event = _OUTCOMES[endpoints, outcome]
        entry = np.where(period > clock.first_point, just_past((period - 1) * clock.step), 0.0)
        self.cells = Batch(time[:, None], event[:, None], entry, row, free=free)
        self.size = len(row)

        records = study.subjects.take(row)
        unselected = np.zeros(len(row))
        timing = resolved.timing(records.covariates, rounded=True)
        intervals = timing.intervals(time, time, event, unselected)
        records = replace(records, time=time, event=event, entry=unselected, intervals=intervals)
        self.log_likelihood = one_draw_at_a_time(resolved, records)

    @classmethod
    def of(
        cls, resolved: ResolvedModel, subjects: Subjects, groupings: Sequence[Grouping]
    ) -> Self | None:
        """Return the replicates of counted `subjects`, if that is quicker than one by one."""
        x, counts = subjects.covariates, subjects.count
        if x.count is None:
            return None
        study = RealStudy.of(resolved, subjects, np.arange(len(subjects)))
        if not _in_whole_periods(study):
            return None
        codes = [study.positions if by.stays else by.group for by in groupings]
        kind = distinct([x.keys(), *codes]).of_row
        stretches = []
        for phase in study.phases():
            clock = study.timing.clocks[-1].take(phase.row)
            start = clock.first_after(phase.passed[-1])
            stop = clock.first_after(phase.until[-1])
            state = np.full(len(start), phase.state)
            stretches.append([phase.row, state, phase.first * (state != FREE), start, stop])
        row, state, first, start, stop = map(np.concatenate, zip(*stretches, strict=True))
        lengths = np.maximum(stop - start, 0).astype(int) * (counts[row] > 0)
        if not 0 < lengths.sum() <= _MOST_PERIODS:
            return None

        stretch, period = ranges(start, lengths)
        row, state, first = row[stretch], state[stretch], first[stretch]
        keys = {"kind": kind[row], "state": state, "first": first, "period": period}
        cells = pd.DataFrame(keys | {"row": row, "size": counts[row]})
        alike = cells.groupby(list(keys), sort=False, as_index=False)
        sets = alike.agg({"row": "first", "size": "sum"})
        if len(_OUTCOMES) * len(sets) > min(counts.sum(), MOST_SHOWN):
            return None
        return cls(study, sets)

    def batches(self, draws: Iterable[Values], rng: np.random.Generator) -> Iterator[Batch]:
        """Yield one replicate for each draw."""
        log_chance = np.full(self.possible.shape, -np.inf)
        for values in draws:
            log_chance[self.possible] = np.fmax(self.log_likelihood(values), -1e300)
            chance = np.exp(log_chance - log_chance.max(axis=1, keepdims=True))
            counts = rng.multinomial(self.at_risk, chance / chance.sum(axis=1, keepdims=True))
            yield replace(self.cells, count=counts[self.possible].astype(float))


def _in_whole_periods(study: RealStudy) -> bool:
    """Return whether all endpoints of each subject are followed in the same whole periods."""
    resolved, subjects, clocks = study.resolved, study.subjects, study.timing.clocks
    if any(each.time_lower for each in resolved.model.endpoints) or resolved.recording.midpoints:
        return False
    first, last = clocks[0], clocks[-1]
    if not ((first.step > 0) & (first.step == last.step) & (first.lead == last.lead)).all():
        return False
    for clock, time in zip(clocks, subjects.time, strict=True):
        # Follow-up that counts as it stands will do if it begins and ends with a period.
        at_ends = clock.lead == 1
        for moment in (clock.since(subjects.entry), clock.followed(time)):
            at_ends &= np.isclose(moment, clock.reach(moment), rtol=1e-9, atol=0)
        if not (clock.whole | at_ends).all():
            return False
    return True


def _possible(study: RealStudy, row: Ints, state: Ints) -> Bools:
    """Mark which of the outcomes each risk set can have."""
    model = study.resolved.model
    first, terminal = _OUTCOMES
    if not model.joint:
        return np.tile(~first, (len(row), 1))
    never_both = model.competing | (study.timing.hidden[row] & model.semi_competing)
    from_free = ~np.outer(never_both, first & terminal)
    state = state[:, None]
    return np.where(state == FREE, from_free, first == (state == AFTER_FIRST))
