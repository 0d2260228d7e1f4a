"""When each subject is at risk of each of a model's hazards."""

from typing import NamedTuple

import numpy as np

from bayes_surv.core.arrays import Bools, Floats, Ints
from bayes_surv.data.episodes import Episodes
from bayes_surv.data.subjects import Subjects
from bayes_surv.spec.model import Model


class Spell(NamedTuple):
    """A stay from `entry` to `time` on one hazard's clock. Both are 0 for one who has none."""

    time: Floats
    event: Bools
    entry: Floats

    def take(self, rows: Ints | Bools) -> "Spell":
        """Return the stays at the given positions."""
        return Spell._make(part[rows] for part in self)


def spells(model: Model, time: Floats, event: Bools, entry: Floats) -> list[Spell]:
    """Return a spell for each hazard, from the (endpoints, ..., n) outcomes and the `entry`.

    They serve defaults, checks and the sampler's coordinates. The likelihood never reads them.
    """
    # First events count from the start, also before entry, unless entry selects on them.
    entries = [entry * model.enters_event_free, entry][-len(time) :]
    plain = [Spell(t, d, np.minimum(e, t)) for t, d, e in zip(time, event, entries, strict=True)]
    if not model.illness_death:
        return plain
    (onset, end), (had_first, ended) = time, event
    ill = had_first & (onset <= end)
    left = np.where(ill, onset, end)
    origin = left * model.resets_clock
    began = np.clip(entry, left, end)
    before = Spell(left, ended & ~ill, np.minimum(entry, left))
    after = Spell((end - origin) * ill, ended & ill, (began - origin) * ill)
    return [plain[0], before, after]


def recurrence_spells(model: Model, episodes: Episodes) -> Spell:
    """Return the episodes on the clock of the recurrent event's hazard."""
    origin = episodes.origin * model.resets_at_events
    return Spell(episodes.stop - origin, episodes.event, episodes.start - origin)


def event_times(model: Model, subjects: Subjects) -> list[tuple[Floats, Floats]]:
    """Return the times of all of each hazard's events on its clock, with their subjects' counts."""
    count = subjects.count
    stays = [(s, count) for s in spells(model, subjects.time, subjects.event, subjects.entry)]
    if episodes := subjects.covariates.episodes:
        stays[0] = recurrence_spells(model, episodes), count[episodes.owner]
    return [(time[event], counts[event]) for (time, event, _), counts in stays]
