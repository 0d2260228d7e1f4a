"""Stretches of time at risk, within each of which a subject's covariates are constant."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from bayes_surv.core.arrays import Floats, Ints
from bayes_surv.core.pieces import cut_at
from bayes_surv.data.episodes import Episodes
from bayes_surv.data.subjects import Covariates, Subjects
from bayes_surv.spec.model import Model


@dataclass(frozen=True, eq=False)
class Stretches:
    """The times at which some subjects are at risk of one hazard, or its events.

    Attributes
    ----------
    owner : ndarray
        Each stretch's subject.
    start, stop, origin : ndarray
        Times since the subject's start. The hazard's own clock reads 0 at the `origin`.
    x : Covariates
        Those that hold in each stretch, or at its stop if it is empty.
    span : ndarray
        The position of the span from which each was cut.
    """

    owner: Ints
    start: Floats
    stop: Floats
    origin: Floats
    x: Covariates
    span: Ints

    @classmethod
    def cut(
        cls, x: Covariates, owner: Ints, start: Floats, stop: Floats, origin: Floats | float = 0.0
    ) -> Self:
        """Cut spans of the subjects `x` at their changes."""
        changes, plain = x.changes, x.at_the_start()
        origin = np.broadcast_to(origin, owner.shape)
        if changes is None:
            return cls(owner, start, stop, origin, plain.take(owner), np.arange(len(owner)))
        span, passed, start, stop = cut_at(changes.time[0], start, stop, changes.owner, owner)
        owner = owner[span]
        rows = plain.take(owner)
        for k, design in enumerate(rows.design):
            design[:, changes.columns[k]] += changes.moved(k, owner, passed)
        return cls(owner, start, stop, origin[span], rows, span)


def exposures(model: Model, x: Covariates, alive: Floats) -> list[Stretches]:
    """Return the stretches at risk of each hazard, for subjects who are `alive` until then.

    No gap spares a subject the terminal event.
    """
    resets = model.resets_at_events
    episodes = episodes_of(x).joined(across_events=not resets)
    origin = episodes.origin * resets
    found = [Stretches.cut(x, episodes.owner, episodes.start, episodes.stop, origin)]
    if model.joint:
        found.append(Stretches.cut(x, np.arange(len(x)), 0 * alive, alive))
    return found


def occurrences(model: Model, subjects: Subjects) -> list[Stretches]:
    """Return the events of each hazard, as empty stretches."""
    x = subjects.covariates
    episodes = episodes_of(x)
    event = episodes.event
    time, origin = episodes.stop[event], episodes.origin[event] * model.resets_at_events
    found = [Stretches.cut(x, episodes.owner[event], time, time, origin)]
    if model.joint:
        died = np.flatnonzero(subjects.event[1])
        time = subjects.time[1, died]
        found.append(Stretches.cut(x, died, time, time))
    return found


def episodes_of(x: Covariates) -> Episodes:
    """Return the subjects' episodes. Those of whom nothing is known have an empty one."""
    return x.episodes or Episodes.none(len(x))
