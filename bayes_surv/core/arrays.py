"""The arrays that the layers pass around, and the records that hold them."""

from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

type Floats = NDArray[np.float64]
type Ints = NDArray[np.intp]
type Bools = NDArray[np.bool_]

# A formula is written once and takes `xp`, either `numpy` or `pytensor.tensor`, with its arrays.
type Namespace = Any
type Array = Any


@dataclass(frozen=True, eq=False)
class RowRecord:
    """A record of some rows, whose arrays all have those rows along their last axis."""

    def take(self, rows: Array) -> Self:
        """Return the given rows, by position, of each array and of each record within this one.

        `np.newaxis` keeps them all, and adds a last axis for several values in each row.
        """
        taken = {}
        for field in fields(self):
            held = getattr(self, field.name)
            if isinstance(held, RowRecord):
                taken[field.name] = held.take(rows)
            elif hasattr(held, "shape"):
                taken[field.name] = held[..., rows]
        return replace(self, **taken)


def ranges(starts: Array, lengths: Ints) -> tuple[Ints, Array]:
    """Return, for each whole number in some ranges, the position of its range and the number."""
    which = np.repeat(np.arange(len(lengths)), lengths)
    return which, (starts - np.cumsum(lengths) + lengths)[which] + np.arange(len(which))


def is_first(owner: Ints) -> Bools:
    """Tell which element begins each run of equal codes."""
    return np.diff(owner, prepend=-1) != 0


def is_last(owner: Ints) -> Bools:
    """Tell which element ends each run of equal codes."""
    return np.diff(owner, append=-1) != 0


def sums_from_the_end(values: np.ndarray) -> np.ndarray:
    """Return the sum of each element and all later ones, along the first axis."""
    return np.flipud(np.flipud(values).cumsum(axis=0))
