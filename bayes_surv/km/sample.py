"""Check what a user passes to an estimator, and hold it as arrays."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from bayes_surv.core.arrays import Bools, Floats, Ints
from bayes_surv.core.columns import aligned
from bayes_surv.core.errors import DataError, ModelError
from bayes_surv.core.events import read_events
from bayes_surv.core.labels import read_labels
from bayes_surv.core.numbers import read_numbers
from bayes_surv.core.problems import Problems
from bayes_surv.core.times import check_entry, merge_near_ties, read_times, shown_unit


@dataclass(frozen=True, eq=False)
class Sample:
    """Checked follow-up, one element a subject, with near ties merged.

    Attributes
    ----------
    time, event : ndarray
    entry : ndarray or None
        A subject is at risk for entry < t <= time; entry 0 includes t = 0.
    weight : ndarray or None
    group : pandas.Categorical or None
    unit : str or None
        The unit of time, for display.
    """

    time: Floats
    event: Bools
    entry: Floats | None = None
    weight: Floats | None = None
    group: pd.Categorical | None = None
    unit: str | None = None

    @property
    def fractional(self) -> bool:
        """Whether some weight is no whole number, so that the weights cannot be counts."""
        return self.weight is not None and bool((self.weight % 1).any())

    def split(self) -> Iterator[tuple[str | None, Ints | slice, "Sample"]]:
        """Yield the label, the rows and the sample of each group; one, unlabelled, without any."""
        if self.group is None:
            yield None, slice(None), self
            return
        order = np.argsort(self.group.codes, kind="stable")
        ends = np.cumsum(np.bincount(self.group.codes))
        for label, rows in zip(self.group.categories, np.split(order, ends[:-1]), strict=True):
            entry, weight = (None if x is None else x[rows] for x in (self.entry, self.weight))
            part = Sample(self.time[rows], self.event[rows], entry, weight, None, self.unit)
            yield label, rows, part


class Reader:
    """Reads an estimator's columns, and collects their problems for one error.

    Parameters
    ----------
    time : array-like
    **others : array-like or None
        `entry`, `weights`, `by`, and whichever columns the estimator reads by itself.
    """

    def __init__(self, time: Any, **others: Any) -> None:
        self.columns = aligned(time=time, **others)
        if self.column("time").empty:
            raise DataError("The data have no rows. Pass at least one subject.")
        self.problems = Problems(self.columns["time"].index)

    def column(self, name: str) -> pd.Series:
        """Return a column that the estimator cannot do without."""
        if name not in self.columns:
            raise DataError(f"`{name}` must hold one value per subject; got None.")
        return self.columns[name]

    def events(self, value: object, name: str = "event") -> Bools:
        """Return the column `name` as event indicators; see `read_events`."""
        return read_events(self.column(name), self.problems, value)

    def sample(self, event: Bools, time_unit: str | None) -> Sample:
        """Read the shared columns, and raise a `DataError` if any column had a problem."""
        columns, problems = self.columns, self.problems
        unit = shown_unit(columns["time"], time_unit)
        time, entry = read_times(columns["time"], problems, unit), None
        if "entry" in columns:
            if shown_unit(columns["entry"]) and not unit:
                problems.add_column(
                    columns["entry"].name,
                    "timedeltas, while the times are plain numbers",
                    "State the unit of the times with `time_unit`.",
                )
            time, entry = merge_near_ties(time, read_times(columns["entry"], problems, unit))
            check_entry(entry, time, problems, columns["entry"].name)
        else:
            (time,) = merge_near_ties(time)
        group = read_labels(columns["by"], problems) if "by" in columns else None
        sample = Sample(time, event, entry, None, group, unit)
        if "weights" in columns:
            sample = replace(sample, weight=self._weights(group))
        problems.refuse()
        return sample

    def refuse_fractional(self, sample: Sample, method: str) -> None:
        """Refuse weights that are no counts, for a `method` whose variance needs counts."""
        if sample.weight is not None:
            way_out = f"{method} takes weights as counts of identical rows: pass whole numbers."
            name = self.columns["weights"].name
            self.problems.add(name, sample.weight % 1 != 0, "a fractional weight", way_out)
            self.problems.refuse()

    def _weights(self, group: pd.Categorical | None) -> Floats:
        name = self.columns["weights"].name
        weight = read_numbers(self.columns["weights"], self.problems)
        self.problems.add(name, weight < 0, "a negative weight", "Weights must be 0 or more.")
        codes = np.zeros(len(weight), int) if group is None else group.codes.astype(int) + 1
        self.problems.add(
            name,
            np.bincount(codes, weight != 0)[codes] == 0,
            "only zeros" if group is None else "only zeros for a whole group",
            "A curve needs some positive weight: correct them, or leave the rows out.",
        )
        return weight


def read_moments(values: Any, name: str, unit: str | None) -> Floats:
    """Return one or several times at which a result is asked for, as a checked array."""
    series = aligned(**{name: values if np.iterable(values) else [values]})[name]
    problems = Problems(series.index)
    if shown_unit(series) and not unit:
        raise DataError(f"`{name}` holds timedeltas, but the curve has no unit: pass `time_unit`.")
    moments = read_times(series, problems, unit)
    problems.refuse()
    return moments


def read_moment(value: Any, name: str, unit: str | None) -> float:
    """Return one time at which a result is asked for."""
    if np.ndim(value):
        raise ModelError(f"`{name}` must be one time; got several.")
    return float(read_moments([value], name, unit)[0])
