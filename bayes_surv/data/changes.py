"""How the covariates of some subjects change after their start."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from bayes_surv.core.arrays import Array, Bools, Floats, Ints, ranges


@dataclass(frozen=True, eq=False)
class Changes:
    """The m changes of n subjects, by subject and then by time.

    Attributes
    ----------
    first : ndarray
        (n + 1,) positions: subject i has the changes from `first[i]` up to `first[i + 1]`.
    time : ndarray
        (hazards, m) continuous times since the start, after which the new values hold.
    columns : tuple of ndarray
        Per hazard, the columns of its design that change.
    moves : tuple of ndarray
        Per hazard, the (m, columns) new values less the subject's first ones.
    """

    first: Ints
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

    def of_subjects(self, rows: Ints) -> Ints:
        """Return the positions of all changes of the subjects at `rows`, in that order."""
        return ranges(self.first[rows], self.first[rows + 1] - self.first[rows])[1]

    def take(self, rows: Ints | Bools | slice) -> Self:
        """Return the changes of the given subjects, by position."""
        by_position = isinstance(rows, np.ndarray) and rows.dtype != bool
        chosen = np.asarray(rows) if by_position else np.arange(len(self.first) - 1)[rows]
        kept = self.of_subjects(chosen)
        first = np.append(0, np.cumsum(self.first[chosen + 1] - self.first[chosen]))
        moves = tuple(move[kept] for move in self.moves)
        return replace(self, first=first, time=self.time[:, kept], moves=moves)

    def after(self, start: Floats) -> Floats:
        """Return the (n, any) times of the changes after each subject's `start`, padded with it."""
        subject = np.repeat(np.arange(len(start)), self.counts)
        clocks = self.time[: 1 if (self.time == self.time[0]).all() else 2]
        times = clocks.T.ravel()
        subject = subject.repeat(len(clocks))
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
        return digests(self.first, [self.time.T, *self.moves])


def digests(first: Ints, columns: list[Array]) -> Floats:
    """Return (n, 2) numbers that stand for each subject's rows, which begin at its `first`."""
    cells = pd.DataFrame(np.column_stack(columns))
    hashed = pd.util.hash_pandas_object(cells, index=False).to_numpy()
    totals = np.diff(np.append(np.uint64(0), np.cumsum(hashed))[first])
    return totals.view(np.uint32).reshape(-1, 2).astype(float)
