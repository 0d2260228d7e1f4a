"""The rows of a prediction, and the one way to find those that differ."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from bayes_surv.core.arrays import Array, Bools, Floats, Ints
from bayes_surv.data.subjects import Covariates


@dataclass(frozen=True, eq=False)
class Rows:
    """Covariates, and by name what else is `known` of each row: its history, and any values."""

    x: Covariates
    known: Mapping[str, Array]

    def __len__(self) -> int:
        return len(self.x)

    def take(self, rows: Ints | Bools) -> Self:
        """Return the given rows, by position."""
        x = self.x.take(rows)
        if x.changes and not x.changes.counts.any():  # A path for others is nothing to these.
            x = replace(x, changes=None)
        return type(self)(x, {name: values[rows] for name, values in self.known.items()})

    @property
    def live(self) -> Bools:
        """Which rows had not ended by their landmark."""
        return self.known["ended"] == 0

    @property
    def counts(self) -> Floats:
        """How many subjects each row stands for: none, if it had ended."""
        return self.x.counts * self.live

    @property
    def changes(self) -> Floats:
        """The (rows, any) times after the landmark at which a covariate or a value changes."""
        times = [np.empty((len(self), 0))]
        if "worth" in self.known:
            moved = np.diff(self.known["worth"]).any(axis=1)
            times.append((self.known["moves"] * moved)[:, moved.any(axis=0)])
        if self.x.changes:
            times.append(self.x.changes.after(self.known["seen"]))
        return np.hstack(times)

    def keys(self) -> list[Array]:
        """Return columns in which rows agree if their predictions do. All ended ones agree."""
        # A systematic sample is best balanced in what comes first.
        leading = (np.ones(len(self)), self.x.renewal[-1], self.x.cluster, self.known["at"])
        columns = (*leading, self.x.keys(), *self.known.values())
        return [(self.live * column.T).T for column in columns]


class Kinds(NamedTuple):
    """The position of one `example` of each kind of row, and the kind `of_row` of every row."""

    example: Ints
    of_row: Ints


def distinct(columns: Sequence[Array]) -> Kinds:
    """Return the kinds of row in some columns or matrices.

    They are sorted by the first column and then by each next, so their order is the same however
    the rows were ordered.
    """
    every = (key for part in columns for key in np.reshape(part, (len(part), -1)).T)
    # Most columns are constant, or repeat another, as when two hazards share a formula.
    varying = {
        key.tobytes(): key for key in map(np.ascontiguousarray, every) if key.min() < key.max()
    }
    keys = np.array([*varying.values()] or [np.zeros(len(columns[0]))], float)
    order = np.lexsort(keys[::-1])
    ordered = keys[:, order]
    is_new = np.append(True, (ordered[:, 1:] != ordered[:, :-1]).any(axis=0))
    of_row = np.empty_like(order)
    of_row[order] = np.cumsum(is_new) - 1
    return Kinds(order[is_new], of_row)
