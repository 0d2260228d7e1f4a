"""The segments into which `by=` splits some rows."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from bayes_surv.core.arrays import Bools, Floats, Ints
from bayes_surv.core.columns import as_list, column
from bayes_surv.core.errors import DataError
from bayes_surv.core.labels import read_labels
from bayes_surv.core.problems import Problems

MISSING = "(missing)"
_MOST_SEGMENTS = 500


@dataclass(frozen=True, eq=False)
class Segments:
    """Each row's segment, as a position in `labels`, which has a column for each name in `by`."""

    codes: Ints
    labels: pd.DataFrame

    @classmethod
    def of(cls, frame: pd.DataFrame, by: Any, taken: Collection[str] = ()) -> Self:
        """Read the columns `by`, whose names must not be among those `taken` in the result."""
        names = [] if by is None else list(dict.fromkeys(as_list(by)))
        problems = Problems(frame.index)
        codes = np.zeros(len(frame), np.intp)
        read = {}
        for name in names:
            if name in taken:
                raise DataError(f"The result has a column {name!r} already: rename that of `by`.")
            levels = read_labels(column(frame, name), problems, required=False)
            texts = np.array([*levels.categories, MISSING], object)
            position = np.where(levels.codes < 0, len(texts) - 1, levels.codes)
            read[name] = (texts, position)
            codes = pd.factorize(codes * len(texts) + position, sort=True)[0]
        problems.refuse()
        first = np.unique(codes, return_index=True)[1]
        if len(first) > _MOST_SEGMENTS:
            raise DataError(
                f"`by` makes {len(first):,} segments, and the limit is {_MOST_SEGMENTS}. Group the "
                "values first, as with pandas.cut.",
                options=["by"],
            )
        labels = {name: texts[position[first]] for name, (texts, position) in read.items()}
        return cls(codes, pd.DataFrame(labels, pd.RangeIndex(len(first)), dtype="str"))

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def stated(self) -> bool:
        """Whether `by` named any column."""
        return not self.labels.columns.empty

    @property
    def names(self) -> list[str]:
        """One text for each segment."""
        return [", ".join(row) or "all" for row in self.labels.to_numpy(object)]

    @property
    def axis(self) -> dict[str, list[str]]:
        """The axis of a result's segments, if there are any."""
        return {"segment": self.names} if self.stated else {}

    def sizes(self, counts: Floats) -> pd.Series | None:
        """Return each segment's subjects by its labels, from the rows' `counts`, if `stated`."""
        if not self.stated:
            return None
        return pd.Series(np.bincount(self.codes, counts), pd.MultiIndex.from_frame(self.labels))

    def spelt_out(self, table: pd.DataFrame) -> pd.DataFrame:
        """Return a table of as many lines for each segment, led by the columns of `by`."""
        return self._led(table.drop(columns="segment", errors="ignore"), len(table) // len(self))

    def masks(self) -> list[Bools]:
        """Return which rows each segment has."""
        return [self.codes == code for code in range(len(self))]

    def stacked(self, tables: list[pd.DataFrame]) -> pd.DataFrame:
        """Return the segments' tables as one, with their labels in front."""
        return self._led(pd.concat(tables, ignore_index=True), [*map(len, tables)])

    def _led(self, table: pd.DataFrame, lines: int | list[int]) -> pd.DataFrame:
        front = self.labels.loc[self.labels.index.repeat(lines)]
        return front.reset_index(drop=True).join(table)
