"""Records that hold any number of rows for each subject."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from bayes_surv.core.arrays import Array, Bools, Floats, Ints, ranges


@dataclass(frozen=True, eq=False)
class Ragged:
    """The m rows of n subjects: subject i has those from `first[i]` up to `first[i + 1]`."""

    first: Ints

    @property
    def owner(self) -> Ints:
        """Each row's subject."""
        sizes = np.diff(self.first)
        return np.repeat(np.arange(len(sizes)), sizes)

    def _select(self, subjects: Ints | Bools | slice) -> tuple[Ints, Ints]:
        """Return the `first` of a record of some subjects, and the positions of its rows here."""
        starts = self.first[:-1][subjects]
        sizes = self.first[1:][subjects] - starts
        return np.append(0, np.cumsum(sizes)), ranges(starts, sizes)[1]

    def _digests(self, *columns: Array) -> Floats:
        """Return (n, 2) numbers that stand for each subject's rows of the `columns`."""
        cells = pd.DataFrame(np.column_stack(columns))
        hashed = pd.util.hash_pandas_object(cells, index=False).to_numpy()
        totals = np.diff(np.append(np.uint64(0), np.cumsum(hashed))[self.first])
        return totals.view(np.uint32).reshape(-1, 2).astype(float)
