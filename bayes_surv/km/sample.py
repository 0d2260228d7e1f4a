"""Checked follow-up as arrays, which is what the estimators work on."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from bayes_surv.core.arrays import Bools, Floats, Ints, RowRecord
from bayes_surv.core.problems import counted
from bayes_surv.tables.repeats import copy_doubts
from bayes_surv.tables.stray_times import stray_time_doubts


@dataclass(frozen=True, eq=False)
class Sample(RowRecord):
    """Checked follow-up, one element a subject.

    Attributes
    ----------
    time, event : ndarray
    entry : ndarray or None
        A subject is at risk for entry < t <= time; entry 0 includes t = 0.
    weight : ndarray or None
    group : pandas.Categorical or None
    unit : str or None
        The unit of time, for display.
    by : str or None
        The name of the grouping column, if it has one.
    dropped : int
        How many invalid rows were left out.
    notes, table_doubts : tuple of str
        What the table noted and doubted when it was read, and why rows were left out.
    lower : ndarray or None
        For intervals: an event came in (lower, time]. It equals `time` in every other row.
    subject : ndarray or None
        Only where subjects change group or stratum: then an element is a row, and this its subject.
    """

    time: Floats
    event: Bools
    entry: Floats | None = None
    weight: Floats | None = None
    group: pd.Categorical | None = None
    unit: str | None = None
    by: str | None = None
    dropped: int = 0
    notes: tuple[str, ...] = ()
    table_doubts: tuple[str, ...] = ()
    lower: Floats | None = None
    subject: Ints | None = None

    @cached_property
    def doubts(self) -> tuple[str, ...]:
        """What may be a mistake in the data that would change the results, in sentences."""
        plain = self.weight is None and self.subject is None
        copies = copy_doubts(self.time, self.event) if plain else []
        return (*self.table_doubts, *copies, *stray_time_doubts(self.time, "time"))

    @property
    def fractional(self) -> bool:
        """Whether some weight is no whole number, so that the weights cannot be counts."""
        return self.weight is not None and bool((self.weight % 1).any())

    @property
    def weights(self) -> Floats:
        """Each element's weight, which is 1 if none were given."""
        return np.ones(len(self.time)) if self.weight is None else self.weight

    @property
    def entries(self) -> Floats:
        """Each element's entry, which is 0 if none were given."""
        return np.zeros_like(self.time) if self.entry is None else self.entry

    @property
    def count_type(self) -> type:
        """The type that holds sums of the weights: integers, if those are exact."""
        return float if self.fractional or self.weights.sum() > 2**53 else np.intp

    def named(self, group: str) -> str:
        """Return a group's label after its column's name, as a bare "0" says nothing."""
        return f"{self.by} = {group}" if self.by else group

    def describe(self, recurrences: int | None = None) -> str:
        """Count the subjects and events for a title. Fractional weights are not applied.

        Given a number of `recurrences`, the sample's own events are the terminal ones.
        """
        counts = None if self.fractional else self.weight
        censored, events = map(int, np.bincount(self.event, counts, 2))
        parts = [counted(censored + events, "weighted row" if self.fractional else "subject")]
        parts.append(counted(events if recurrences is None else recurrences, "event"))
        if recurrences is not None and events:
            parts.append(counted(events, "terminal event"))
        return ", ".join(parts) + (f", by {self.by}" if self.by else "")

    def split(self) -> Iterator[tuple[str | None, Ints | slice, "Sample"]]:
        """Yield the label, the rows and the sample of each group; one, unlabelled, without any."""
        if self.group is None:
            yield None, slice(None), self
            return
        order = np.argsort(self.group.codes, kind="stable")
        ends = np.cumsum(np.bincount(self.group.codes))
        for label, rows in zip(self.group.categories, np.split(order, ends[:-1]), strict=True):
            yield label, rows, self.take(rows)
