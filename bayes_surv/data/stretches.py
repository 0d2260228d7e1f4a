"""Stretches of time at risk, within each of which a subject's covariates are constant."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from bayes_surv.core.arrays import Floats, Ints, ranges
from bayes_surv.data.episodes import Episodes
from bayes_surv.data.subjects import Covariates
from bayes_surv.spec.model import Model


@dataclass(frozen=True, eq=False)
class Stretches:
    """The times at which some subjects are at risk of one hazard, or its events.

    Attributes
    ----------
    owner : ndarray
        Each stretch's subject.
    start, stop : ndarray
        On the hazard's own clock.
    x : Covariates
        Those that hold in each stretch, or at its stop if it is empty.
    spell : ndarray
        The position of the spell from which each was cut.
    """

    owner: Ints
    start: Floats
    stop: Floats
    x: Covariates
    spell: Ints

    @classmethod
    def cut(
        cls, x: Covariates, owner: Ints, start: Floats, stop: Floats, origin: Floats | float = 0.0
    ) -> Self:
        """Cut spells of the subjects `x` at their changes. The clock reads 0 at the `origin`."""
        changes = x.changes
        plain = x.at_the_start()
        if changes is None:
            return cls(
                owner, start - origin, stop - origin, plain.take(owner), np.arange(len(owner))
            )
        time = changes.time[0]
        # Complex numbers sort by their real part first: by subject, and then by time.
        keys = changes.owner + 1j * time
        last = np.searchsorted(keys, owner + 1j * stop)
        first = np.minimum(np.searchsorted(keys, owner + 1j * start, "right"), last)
        spell, passed = ranges(first, last - first + 1)
        times = np.pad(time, 1)
        begins = np.where(passed == first[spell], start[spell], times[passed])
        ends = np.where(passed == last[spell], stop[spell], times[passed + 1])
        owner = owner[spell]
        rows = plain.take(owner)
        moved = passed > changes.first[owner]
        for design, columns, moves in zip(rows.design, changes.columns, changes.moves, strict=True):
            design[np.ix_(moved, columns)] += moves[passed[moved] - 1]
        origin = np.broadcast_to(origin, start.shape)[spell]
        return cls(owner, begins - origin, ends - origin, rows, spell)

    @classmethod
    def at(cls, x: Covariates, owner: Ints, time: Floats, origin: Floats | float = 0.0) -> Self:
        """Return an empty stretch at each `time`, as for an event."""
        return cls.cut(x, owner, time, time, origin)

    @classmethod
    def from_zero(cls, x: Covariates, stop: Floats) -> Self:
        """Return each subject's time up to its `stop`. No gap spares it the terminal event."""
        return cls.cut(x, np.arange(len(x)), 0 * stop, stop)

    @classmethod
    def at_risk(cls, model: Model, x: Covariates) -> Self:
        """Return when the subjects were at risk of a recurrence."""
        episodes = episodes_of(x).joined(across_events=not model.resets_at_events)
        origin = episodes.origin * model.resets_at_events
        return cls.cut(x, episodes.owner, episodes.start, episodes.stop, origin)

    @classmethod
    def recurrences(cls, model: Model, x: Covariates) -> Self:
        """Return an empty stretch at each recurrence."""
        episodes = episodes_of(x)
        event = episodes.event
        time, origin = episodes.stop[event], episodes.origin[event] * model.resets_at_events
        return cls.at(x, episodes.owner[event], time, origin)


def episodes_of(x: Covariates) -> Episodes:
    """Return the subjects' episodes. Those of whom nothing is known have an empty one."""
    return x.episodes or Episodes.none(len(x))
