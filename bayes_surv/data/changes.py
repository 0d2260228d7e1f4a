"""How the covariates of some subjects change after their start."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from bayes_surv.core.arrays import Bools, Floats, Ints
from bayes_surv.data.ragged import Ragged


@dataclass(frozen=True, eq=False)
class Changes(Ragged):
    """The m changes of n subjects, by subject and then by time.

    Attributes
    ----------
    time : ndarray
        (hazards, m) continuous times since the start, after which the new values hold.
    columns : tuple of ndarray
        Per hazard, the columns of its design that change.
    moves : tuple of ndarray
        Per hazard, the (m, columns) new values less the subject's first ones.
    """

    time: Floats
    columns: tuple[Ints, ...]
    moves: tuple[Floats, ...]

    @property
    def counts(self) -> Ints:
        """Each subject's number of changes."""
        return np.diff(self.first)

    def reaches(self, k: int) -> bool:
        """Return whether any covariate of hazard k changes."""
        return self.moves[k].size > 0

    def moved(self, k: int, owner: Ints, passed: Ints) -> Floats:
        """Return the moves of hazard k that hold for each `owner`, after so many of all changes."""
        moves = np.insert(self.moves[k], 0, 0, axis=0)
        return moves[passed * (passed > self.first[owner])]

    def take(self, rows: Ints | Bools | slice) -> Self:
        """Return the changes of the given subjects, by position."""
        first, kept = self._select(rows)
        moves = tuple(move[kept] for move in self.moves)
        return replace(self, first=first, time=self.time[:, kept], moves=moves)

    def after(self, start: Floats) -> Floats:
        """Return the (n, any) times of the changes after each subject's `start`, padded with it."""
        clocks = self.time[: 1 if (self.time == self.time[0]).all() else 2]
        times = clocks.T.ravel()
        subject = self.owner.repeat(len(clocks))
        later = times > start[subject]
        subject = subject[later]
        rank = np.arange(len(subject)) - np.searchsorted(subject, subject)
        padded = np.repeat(start[:, None], rank.max(initial=-1) + 1, axis=1)
        padded[subject, rank] = times[later]
        return padded

    def of_hazards(self, which: slice) -> Self:
        """Return the changes in some of the hazards."""
        return type(self)(self.first, self.time[which], self.columns[which], self.moves[which])

    def digests(self) -> Floats:
        """Return (n, 2) numbers that are equal for subjects whose changes are."""
        return self._digests(self.time.T, *self.moves)
