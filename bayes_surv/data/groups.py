"""The groups of a term such as ``(1 | region/site)``, and which of them each row is in."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from bayes_surv.core.arrays import Array, Bools, Floats, Ints
from bayes_surv.core.columns import column, find_columns, optional_column
from bayes_surv.core.labels import label_key, read_labels
from bayes_surv.core.numbers import read_numbers
from bayes_surv.core.problems import Problems

#: A row's cluster or group is its position among the fitted ones, this if it names none, or less
#: if it names a new one.
POPULATION = -1
#: The column by which the rows of a fit with offsets find their own.
FITTED_ROW = "fitted_row"


@dataclass(frozen=True)
class GroupTerm:
    """The groups that each have an effect on one hazard.

    Attributes
    ----------
    symbol : str
        With the hazard's name, it names the effects in the posterior.
    columns : tuple of str
        A group is a combination of their values.
    levels : tuple of tuple of str
        Per column, each group's label in it.
    """

    symbol: str
    columns: tuple[str, ...]
    levels: tuple[tuple[str, ...], ...]

    @classmethod
    def learn(
        cls, symbol: str, columns: tuple[str, ...], frame: pd.DataFrame, problems: Problems
    ) -> Self:
        """Return the combinations that `frame` holds, in the order of the first column's labels."""
        labels = pd.DataFrame(
            {name: read_labels(column(frame, name), problems) for name in columns}
        )
        found = labels.dropna().drop_duplicates().sort_values(list(columns))
        return cls(symbol, columns, tuple(tuple(found[name]) for name in columns))

    @property
    def name(self) -> str:
        """The term as a formula spells it after the bar."""
        return ":".join(self.columns)

    @cached_property
    def labels(self) -> tuple[str, ...]:
        """The groups' labels, such as "north:site 3"."""
        return tuple(map(":".join, zip(*self.levels, strict=True)))

    def take(self, kept: Bools) -> Self:
        """Return the term with only the groups that are `kept`."""
        return replace(self, levels=tuple(tuple(compress(labels, kept)) for labels in self.levels))

    def read(self, frame: pd.DataFrame, problems: Problems, new_groups: bool) -> Ints:
        """Return each row's group. Without `new_groups`, a blank or unseen one is a problem.

        The code of an unseen group is a hash of its labels, so its rows share it in any table.
        """
        if not all(find_columns(frame, name) for name in self.columns):
            return np.full(len(frame), POPULATION)
        labels = [
            read_labels(column(frame, name), problems, required=not new_groups, known=set(known))
            for name, known in zip(self.columns, self.levels, strict=True)
        ]
        keys = _hashed(labels)
        codes = self._keys.get_indexer(keys)
        blank = np.any([part.codes < 0 for part in labels], axis=0)
        if not new_groups:
            what = "a group that the model does not know"
            problems.add(self.columns[-1], (codes < 0) & ~blank, what, "Fit the model again.")
        return np.select([blank, codes < 0], [POPULATION, new_codes(keys)], codes)

    @cached_property
    def _keys(self) -> pd.Index:
        return pd.Index(_hashed([pd.Categorical(labels) for labels in self.levels]))


class Membership(NamedTuple):
    """Each row's group in the `term` that has a `position` in the encoding of a `hazard`."""

    hazard: int
    position: int
    term: GroupTerm
    codes: Ints


def read_offsets(name: str, codes: Ints, frame: pd.DataFrame, problems: Problems) -> Floats:
    """Return the offsets in the column `name`, and NaN for the fitted rows, which have `codes`."""
    series = optional_column(frame, name)
    offsets = np.full(len(frame), np.nan)
    if series is not None:
        offsets = read_numbers(series, problems, required=False)
    advice = (
        f"The model adds an offset to each log hazard. State it in a column {name!r}, such as 0 "
        "for none. The rows of fit.data have their own."
    )
    problems.add(name, np.isnan(offsets) & (codes < 0), "no offset", advice)
    return offsets


def new_codes(keys: Array) -> Ints:
    """Return a code below `POPULATION` for each 64-bit key. The codes are exact as floats."""
    return POPULATION - 1 - (keys >> np.uint64(14)).astype(np.intp)


def outer_groups(inner: Ints, outer: Ints, size: int) -> Ints:
    """Return the `outer` group of each of `size` inner ones, from the rows' codes of both."""
    found = np.zeros(size, np.intp)
    found[inner] = outer
    return found


def is_nested(inner: Ints, outer: Ints) -> bool:
    """Tell whether all rows of each `inner` group are in one `outer` group."""
    return bool((outer_groups(inner, outer, int(inner.max()) + 1)[inner] == outer).all())


def _hashed(labels: Sequence[pd.Categorical]) -> Array:
    """Return a 64-bit key for each row's combination of labels, however they are spelt."""
    keys = {}
    for position, part in enumerate(labels):
        spellings = np.array([*map(label_key, part.categories), ""], object)
        keys[position] = pd.util.hash_array(spellings)[part.codes]
    return pd.util.hash_pandas_object(pd.DataFrame(keys), index=False).to_numpy()
