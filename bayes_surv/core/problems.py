"""Collect everything that is wrong with a table, so that one error reports it all."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

from bayes_surv.core.arrays import Bools, Ints
from bayes_surv.core.errors import DataError, ModelError

_SHOWN_ROWS = 5
_SHOWN_LENGTH = 40
_NO_ROWS = np.empty(0, np.intp)


@dataclass(frozen=True, eq=False)
class Problem:
    """One kind of fault in one column.

    Attributes
    ----------
    column : str or None
        None if it is the model that does not suit the table. `what` is then a whole message.
    rows : ndarray
        Positions of the rows that show it; none for a fault of the column as a whole.
    what : str
        What is wrong, as a noun phrase: "a negative time".
    way_out : str
        What the user can do, in whole sentences.
    droppable : bool
        Whether leaving these rows out mends it. It does not where they only reveal that the
        column is misread, as with events coded 1 and 2.
    examples : str
        A few of the offending values, if they help.
    biasing : bool
        Whether these rows go with one outcome, so that no advice may drop them.
    options : sequence of str
        The keywords that `what` and `way_out` name.
    """

    column: str | None
    rows: Ints
    what: str
    way_out: str
    droppable: bool
    examples: str = ""
    biasing: bool = False
    options: Sequence[str] = ()


class Problems:
    """The problems found so far in one table.

    Parameters
    ----------
    index : pandas.Index
        The table's index. Messages name rows by these labels.
    found : iterable of Problem
        Any that are known already.

    Attributes
    ----------
    owner : ndarray or None
        Each row's subject, by position, if subjects may have several rows.
    """

    def __init__(self, index: pd.Index, found: Iterable[Problem] = ()) -> None:
        self.index = index
        self.owner: Ints | None = None
        self._found: dict[tuple[str | None, str], Problem] = {}
        self.include(found)

    def __iter__(self) -> Iterator[Problem]:
        return iter(self._found.values())

    def __len__(self) -> int:
        return len(self._found)

    def add(
        self,
        column: object,
        mask: Bools,
        what: str,
        way_out: str,
        *,
        droppable: bool = True,
        values: pd.Series | None = None,
        options: Sequence[str] = (),
    ) -> None:
        """Record a problem in the rows of `mask`, if there are any, quoting a few `values`."""
        rows = np.flatnonzero(mask)
        if not len(rows):
            return
        # Two endpoints or formulas may read one column, and find the same fault twice.
        if earlier := self._found.get((str(column), what)):
            rows = np.union1d(earlier.rows, rows)
        shown = [] if values is None else values.iloc[rows[:_SHOWN_ROWS]].tolist()
        examples = listing(dict.fromkeys(map(str, shown)))
        self.put(Problem(str(column), rows, what, way_out, droppable, examples, options=options))

    def add_column(
        self, column: object, what: str, way_out: str, *, options: Sequence[str] = ()
    ) -> None:
        """Record a problem of a column as a whole, which no dropping of rows mends."""
        self.put(Problem(str(column), _NO_ROWS, what, way_out, droppable=False, options=options))

    def add_refusal(self, message: object, options: Sequence[str] = ()) -> None:
        """Record why the model does not suit the table, to be listed with the table's problems."""
        self.put(Problem(None, _NO_ROWS, str(message), "", droppable=False, options=options))

    def put(self, problem: Problem) -> None:
        """Record a problem, in place of any earlier one of its kind in its column."""
        self._found[problem.column, problem.what] = problem

    def include(self, others: Iterable[Problem]) -> None:
        """Record problems that were found elsewhere."""
        for problem in others:
            self.put(problem)

    def droppable(self) -> "Problems":
        """Return only the problems that dropping rows would mend."""
        return Problems(self.index, (problem for problem in self if problem.droppable))

    def by_owner(self, owner: Ints, index: pd.Index) -> "Problems":
        """Return the problems of the rows as those of their owners, who have the given `index`."""
        owned = (replace(problem, rows=np.unique(owner[problem.rows])) for problem in self)
        return Problems(index, owned)

    @property
    def invalid(self) -> Bools:
        """The mask of rows with a problem that dropping them would mend.

        A subject is dropped whole, as one row less would leave a gap or hide an event.
        """
        mask = np.zeros(len(self.index), bool)
        for problem in self:
            mask[problem.rows] |= problem.droppable
        return mask if self.owner is None else np.isin(self.owner, self.owner[mask])

    @property
    def options(self) -> list[str]:
        """The keywords that the ways out name."""
        return [option for problem in self for option in problem.options]

    @property
    def dropping_helps(self) -> bool:
        """Whether to advise dropping the invalid rows."""
        invalid = self.invalid
        biasing = any(problem.biasing for problem in self)
        return 0 < int(invalid.sum()) < len(invalid) and not biasing

    @property
    def table(self) -> pd.DataFrame:
        """One line per row and problem, in row order, after the problems of whole columns."""
        rows = [problem.rows if len(problem.rows) else np.array([-1]) for problem in self]
        position = np.concatenate([_NO_ROWS, *rows])
        order = np.argsort(position, kind="stable")
        position = position[order]
        kind = np.repeat(range(len(rows)), list(map(len, rows)))[order]
        labels = np.full(len(position), None, object)
        labels[position >= 0] = self.index[position[position >= 0]].to_numpy(object)
        kinds = pd.DataFrame(
            [(problem.column, problem.what, problem.way_out) for problem in self],
            columns=["column", "problem", "way_out"],
            dtype="category",
        )
        table = kinds.iloc[kind].reset_index(drop=True)
        table.insert(0, "row", pd.Series(labels, dtype=object))
        return table

    def describe(self, problem: Problem, way_out: bool = True) -> str:
        """Name the column, the count, the first few rows and the way out."""
        if problem.column is None:
            return problem.what
        count = len(problem.rows)
        text = f"Column {problem.column!r} has {problem.what}"
        if count:
            first = ", ".join(map(str, self.index[problem.rows[:_SHOWN_ROWS]].tolist()))
            more = ", ..." if count > _SHOWN_ROWS else ""
            rows = "row" if count == 1 else "rows"
            text += f" in {count:,} {rows} ({rows} {first}{more})"
        if problem.examples:
            text += f": {problem.examples}"
        return f"{text}. {problem.way_out}" if way_out else f"{text}."

    def refuse(self, advice: str = "", *, options: Iterable[str] = ()) -> None:
        """Raise one error that describes every problem, if there is any, then `advice`.

        It is a `DataError`, unless the model is at fault too. `options` are the keywords that
        `advice` names.
        """
        lines = list(map(self.describe, self))
        if len(lines) > 1:
            lines = [f"The data have {len(lines)} problems.", *(f"- {line}" for line in lines)]
        if lines:
            named = [*self.options, *options] if advice else self.options
            kind = ModelError if any(problem.column is None for problem in self) else DataError
            error = kind("\n".join([*lines, advice]).rstrip(), options=named)
            error.problems = self
            raise error


def strictly[T](read: Callable[..., T], cells: pd.Series, *arguments: Any, **options: Any) -> T:
    """Return what a reader such as `read_times` makes of some `cells`, or refuse their problems."""
    problems = Problems(cells.index)
    found = read(cells, problems, *arguments, **options)
    problems.refuse()
    return found


def counted(number: int, noun: str) -> str:
    """Return a number with its noun, in the plural unless it is 1."""
    return f"1 {noun}" if number == 1 else f"{number:,} {noun}s"


def listing(values: Iterable[object], most: int = 12) -> str:
    """Quote the first `most` values for a message, each cut to a readable length."""
    texts = [str(value) for value in islice(values, most + 1)]
    quoted = [
        repr(text if len(text) <= _SHOWN_LENGTH else f"{text[:_SHOWN_LENGTH]}...") for text in texts
    ]
    if len(texts) > most:
        quoted[most] = "..."
    return ", ".join(quoted)
