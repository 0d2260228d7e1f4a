"""When each subject was at risk of an event that recurs, and when it had one."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from bayes_surv.core.arrays import Bools, Floats, Ints
from bayes_surv.core.histories import Histories
from bayes_surv.data.ragged import Ragged


@dataclass(frozen=True, eq=False)
class Episodes(Ragged):
    """The m episodes of n subjects, by subject and then by time. Each subject has at least one.

    Attributes
    ----------
    start, stop : ndarray
        (m,). The subject was at risk for start < t <= stop.
    event : ndarray
        (m,), True where the event came at the stop.
    """

    start: Floats
    stop: Floats
    event: Bools

    @classmethod
    def of(cls, histories: Histories) -> Self:
        """Return the episodes of some rows. Only an event or a gap ends one."""
        order = histories.order
        first = np.append(np.flatnonzero(~histories.follows[order]), len(order))
        rows = cls(first, histories.start[order], histories.stop[order], histories.recurs[order])
        return rows.joined(across_events=False)

    @classmethod
    def none(cls, subjects: int) -> Self:
        """Return the episodes of subjects who have not been at risk yet."""
        never = np.zeros(subjects)
        return cls(np.arange(subjects + 1), never, never, never > 0)

    @property
    def ends(self) -> Floats:
        """When each subject's follow-up ended."""
        return self.stop[self.first[1:] - 1]

    @property
    def counts(self) -> Floats:
        """Each subject's number of events."""
        return np.add.reduceat(self.event, self.first[:-1], dtype=float)

    @property
    def earlier(self) -> Ints:
        """For each episode, the number of its subject's events before it."""
        before = np.cumsum(self.event) - self.event
        return before - before[self.first[self.owner]]

    @property
    def origin(self) -> Floats:
        """For each episode, the time of its subject's last event before it, or else 0."""
        times = np.append(0.0, self.stop[self.event])
        return np.where(self.earlier > 0, times[np.cumsum(self.event) - self.event], 0.0)

    @property
    def last_event(self) -> Floats:
        """The time of each subject's last event, or else 0."""
        return np.maximum.reduceat(self.stop * self.event, self.first[:-1])

    def joined(self, across_events: bool) -> Self:
        """Return the episodes with each joined to the one before, if no gap parts them."""
        begins = self.start != np.roll(self.stop, 1)
        begins |= np.roll(self.event, 1) & (not across_events)
        begins[self.first[:-1]] = True
        ends = np.roll(begins, -1)
        first = np.append(0, np.cumsum(begins))[self.first]
        return type(self)(first, self.start[begins], self.stop[ends], self.event[ends])

    def until(self, landmark: Floats) -> Self:
        """Return what was known at each subject's `landmark`. Later episodes become empty."""
        at = landmark[self.owner]
        known = self.event & (self.stop <= at * (1 + 1e-9))
        start, stop = np.minimum([self.start, self.stop], at)
        return replace(self, start=start, stop=stop, event=known).joined(across_events=False)

    def take(self, rows: Ints | Bools | slice) -> Self:
        """Return the episodes of the given subjects, by position."""
        first, kept = self._select(rows)
        return type(self)(first, self.start[kept], self.stop[kept], self.event[kept])

    def digests(self) -> Floats:
        """Return (n, 2) numbers that are equal for subjects whose episodes are."""
        return self._digests(self.start, self.stop, self.event)
