"""Check what a user passes to an estimator, and hold it as arrays."""

from collections.abc import Iterator, Mapping, Set, Sized
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bayes_surv.core.arrays import Bools, Floats, Ints
from bayes_surv.core.columns import aligned
from bayes_surv.core.dropping import guard_others
from bayes_surv.core.errors import DataError, ModelError, one_of
from bayes_surv.core.events import read_events, read_status
from bayes_surv.core.histories import name_subjects, read_subjects, rows_to_drop
from bayes_surv.core.labels import read_labels
from bayes_surv.core.numbers import distinct, read_numbers
from bayes_surv.core.problems import Problems
from bayes_surv.core.times import check_entry, merge_near_ties, read_exits, read_times, shown_unit
from bayes_surv.km.rows import by_row, check_rows, whole
from bayes_surv.tables.notes import warn
from bayes_surv.tables.repeats import copy_doubts
from bayes_surv.tables.stray_times import stray_time_doubts
from bayes_surv.tables.units import is_as_made, noted_unit, units_differ

_DROP = 'To leave out every invalid row, and have them counted, pass `invalid="drop"`.'
_DROP_SUBJECTS = 'To leave out all the rows of such subjects, pass `invalid="drop"`.'
_CONSTANT = {
    "by": "A curve follows the same subjects throughout, so group them by their value at the "
    "start. For the effect of the current value, use `bs.logrank` or a model.",
    "weights": "A weight belongs to the subject: repeat it in each of its rows.",
}


@dataclass(frozen=True, eq=False)
class Sample:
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

    def named(self, group: str) -> str:
        """Return a group's label after its column's name, as a bare "0" says nothing."""
        return f"{self.by} = {group}" if self.by else group

    def split(self) -> Iterator[tuple[str | None, Ints | slice, "Sample"]]:
        """Yield the label, the rows and the sample of each group; one, unlabelled, without any."""
        if self.group is None:
            yield None, slice(None), self
            return
        order = np.argsort(self.group.codes, kind="stable")
        ends = np.cumsum(np.bincount(self.group.codes))
        for label, rows in zip(self.group.categories, np.split(order, ends[:-1]), strict=True):
            optional = (self.entry, self.weight, self.lower)
            entry, weight, lower = (None if x is None else x[rows] for x in optional)
            part = Sample(
                self.time[rows], self.event[rows], entry, weight, unit=self.unit, lower=lower
            )
            yield label, rows, part


class Reader:
    """Reads an estimator's columns, and collects their problems for one error.

    Parameters
    ----------
    time : array-like
    invalid : {"refuse", "drop"}, optional
        None where the estimator offers no choice.
    **others : array-like or None
        `censored_time`, `entry`, `weights`, `by`, `subject`, `start`, and the columns that the
        estimator reads itself.

    Attributes
    ----------
    kept : ndarray or slice
        The rows that `sample` kept, to select from whatever was read before it. Of a subject with
        several rows that is the last.
    """

    #: What the estimator calls its first argument.
    time_name = "time"
    #: Whether a subject may move between groups and strata.
    takes_changes = False

    def __init__(self, time: Any, invalid: str | None = None, **others: Any) -> None:
        self.invalid = one_of("value of invalid", invalid, ("refuse", "drop")) if invalid else None
        self.kept: Bools | Ints | slice = slice(None)
        self.columns = aligned(**{self.time_name: time}, **others)
        self.problems = Problems(self.column(self.time_name).index)
        self.columns["time"] = self.columns.pop(self.time_name)
        # pandas has copied any other kind of input, so only these can change under a result.
        given = {"time": time, **others}
        self._borrowed = {name for name in given if isinstance(given[name], pd.Series | pd.Index)}
        self._noted = time if isinstance(time, pd.Series) and time.attrs else None
        self._subject: pd.Categorical | None = None
        self._rows: Ints | None = None
        counts = self._noted is not None and time.attrs.get("weights")
        if counts and "weights" in others.keys() - self.columns.keys():
            raise DataError(
                f"Each row of the table stands for several subjects: pass its column {counts!r} as "
                "`weights=`. If you have repeated each row that often, pass `time.to_numpy()`.",
                options=["weights"],
            )
        if self.columns.keys() & {"subject", "start"}:
            _check_row_options(self.columns.keys())
        elif self._noted is not None:
            _warn_of_unused(time.attrs, self.columns.keys())

    def column(self, name: str) -> pd.Series:
        """Return a column that the estimator cannot do without."""
        if name not in self.columns:
            raise DataError(f"`{name}` must hold one value per subject; got None.")
        return self.columns[name]

    def status(
        self, event_value: object, censored_value: object, name: str = "event"
    ) -> Floats | Bools:
        """Return the column `name` as `read_status` does, or as flags if it holds only 0 and 1."""
        series = self.column(name)
        codes = series.to_numpy() if isinstance(series.dtype, np.dtype) else None
        plain = event_value is None and censored_value is None
        if plain and codes is not None and codes.dtype.kind in "biuf":
            # A column of 0 and 1 reads as its two codes do, which saves hashing every row.
            ones = codes == codes.dtype.type(1)
            probe = Problems(pd.RangeIndex(2))
            read_events(pd.Series([0, 1], name=series.name), probe)
            if not probe and np.count_nonzero(codes) == np.count_nonzero(ones):
                return ones
        return read_status(series, self.problems, event_value, censored_value)

    def exits(self, status: Floats | Bools, unit: str | None) -> Floats:
        """Return when each row's follow-up ended."""
        censored_time = self.columns.get("censored_time")
        times = self._faultless("time") if censored_time is None else None
        if times is not None:
            return times
        numbers = np.asarray(status, np.float64)
        return read_exits(self.columns["time"], censored_time, numbers, self.problems, unit)

    def lower_ends(self, status: Floats | Bools, time: Floats, unit: str | None) -> Floats | None:
        """Return the lower end of each row's interval, for an estimator that takes intervals."""
        return None

    def unit(self, stated: str | None) -> str | None:
        """Return the unit of time: as stated, else days for timedeltas, else the table's own."""
        time = self._noted
        unit = shown_unit(self.columns["time"], stated)
        if time is None or shown_unit(time):
            return unit
        noted = noted_unit(time)
        if stated and noted and is_as_made(time) and units_differ(stated, noted):
            raise DataError(
                f"The times are in {noted}, and `time_unit={stated!r}` would only relabel them. "
                "Make the table in that unit, or convert the times.",
                options=["time_unit"],
            )
        return stated or noted

    def sample(self, status: Floats | Bools, time_unit: str | None) -> Sample:
        """Read the shared columns. Raise a `DataError` for any problem that is not dropped."""
        unit = self.unit(time_unit)
        sample = self._read(status, unit)
        attrs = {} if self._noted is None else self._noted.attrs
        notes = list(attrs.get("notes", ()))
        found = self.problems
        if found:
            outcomes = self.columns.keys() - {"by", "strata", "weights"}
            names = {str(self.columns[key].name) for key in outcomes}
            guard_others(found, names, np.asarray(status, float))
            subject = self._subject
            valid = ~(found.invalid if subject is None else rows_to_drop(found, subject))
            if self.invalid == "drop" and valid.any() and all(own.droppable for own in found):
                self._keep(valid)
                sample = replace(self._read(status[valid], unit), dropped=int((~valid).sum()))
                lost = f"{sample.dropped:,} of {len(valid):,} rows"
                if subject is not None:
                    count = len(np.unique(subject.codes[~valid]))
                    lost = f"{count:,} of {len(subject.categories):,} subjects, with {lost}"
                notes.append(f"Dropped as invalid: {lost}.")
                notes += [found.describe(problem, way_out=problem.biasing) for problem in found]
            advise = self.invalid == "refuse" and self.problems.dropping_helps
            advice = _DROP if subject is None else _DROP_SUBJECTS
            self.problems.refuse(advice if advise and valid.any() else "", options=["invalid"])
        if self._rows is not None:
            self.kept = np.arange(len(status))[self.kept][self._rows]
        return replace(sample, notes=tuple(notes), table_doubts=tuple(attrs.get("doubts", ())))

    def refuse_fractional(self, sample: Sample, method: str) -> None:
        """Refuse weights that are no counts, for a `method` whose variance needs counts."""
        if sample.weight is not None:
            way_out = f"{method} takes weights as counts of identical rows: pass whole numbers."
            name = self.columns["weights"].name
            fractional = sample.weight % 1 != 0
            if self._rows is not None:
                fractional = np.isin(np.arange(len(self.problems.index)), self._rows[fractional])
            self.problems.add(name, fractional, "a fractional weight", way_out)
            self.problems.refuse()

    def _read(self, status: Floats | Bools, unit: str | None) -> Sample:
        columns = self.columns
        problems = self.problems
        time = self.exits(status, unit)
        lower = self.lower_ends(status, time, unit)
        entry = None
        if "start" in columns:
            time, entry = merge_near_ties(time, self._entries("start", unit))
        elif "entry" in columns:
            time, entry = merge_near_ties(time, self._entries("entry", unit))
            check_entry(entry, time, problems, columns["entry"].name)
        elif columns.keys() - {"time", "event"}:
            # For one plain curve the risk table does this, on times that it has sorted anyway.
            (time,) = merge_near_ties(time)
        if lower is not None:
            time, lower, entry = self._in_order(time, lower, entry)
        group = read_labels(columns["by"], problems) if "by" in columns else None
        name = columns["by"].name if "by" in columns else None
        by = name if isinstance(name, str) and name != "by" else None
        weight = self._weights(group) if "weights" in columns else None
        event = np.asarray(status if status.dtype == bool else status == 1, bool)
        sample = Sample(time, event, entry, weight, group, unit, by, lower=lower)
        return (
            self._by_subject(sample, entry) if "start" in columns and entry is not None else sample
        )

    def _entries(self, name: str, unit: str | None) -> Floats:
        series = self.columns[name]
        if shown_unit(series) and not unit:
            self.problems.add_column(
                series.name,
                "timedeltas, while the times are plain numbers",
                "State the unit of the times with `time_unit`.",
                options=["time_unit"],
            )
        entry = self._faultless(name)
        return read_times(series, self.problems, unit) if entry is None else entry

    def _by_subject(self, rows: Sample, start: Floats) -> Sample:
        """Join each subject's rows into one element, unless it moves between groups."""
        columns = self.columns
        problems = self.problems
        subject = self._subject = read_subjects(columns["subject"], problems)
        name = columns["start"].name
        histories = check_rows(subject, start, rows.time, rows.event, problems, name)
        labels = {
            "weights": rows.weight,
            "by": None if rows.group is None else rows.group.codes,
            "strata": distinct(columns["strata"])[0] if "strata" in columns else None,
        }
        sound = ~rows_to_drop(problems, subject)
        moves = False
        for key, values in labels.items():
            if values is None or not (changing := histories.varies(values) & sound).any():
                continue
            if self.takes_changes and key != "weights":
                moves = True
                continue
            way_out = f"{name_subjects(subject, changing)} {_CONSTANT[key]}"
            what = "a value that changes within a subject"
            problems.add(columns[key].name, changing, what, way_out, droppable=False)
        if problems:
            return rows
        row, entry, time, event = (by_row if moves else whole)(histories, rows.time, rows.event)
        self._rows = row
        return replace(
            rows,
            time=time,
            event=event,
            entry=entry if entry.any() else None,
            weight=None if rows.weight is None else rows.weight[row],
            group=None if rows.group is None else rows.group[row].remove_unused_categories(),
            subject=histories.owner[row] if moves else None,
        )

    def _in_order(
        self, time: Floats, lower: Floats, entry: Floats | None
    ) -> tuple[Floats, Floats, Floats | None]:
        """Merge near ties across the ends of intervals, and report those that are reversed."""
        if entry is None:
            time, lower = merge_near_ties(time, lower)
        else:
            time, lower, entry = merge_near_ties(time, lower, entry)
        self.problems.add(
            self.columns.get("time_lower", self.columns["time"]).name,
            lower > time,
            "a lower end after the upper end",
            "The event came after the lower end and by the upper: correct or swap them.",
        )
        return time, lower, entry

    def _keep(self, rows: Bools) -> None:
        self.kept = rows
        self.columns = {name: series[rows] for name, series in self.columns.items()}
        self.problems = Problems(self.problems.index[rows])

    def _faultless(self, name: str) -> Floats | None:
        """Return a column of times if two passes show that no row has a problem."""
        series = self.columns[name]
        if isinstance(series.dtype, np.dtype) and series.dtype.kind in "iuf":
            values = series.to_numpy()
            if values.min() >= 0 and values.max() < np.inf:
                return values.astype(np.float64, copy=name in self._borrowed)
        return None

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


def _check_row_options(given: Set[str]) -> None:
    if not given >= {"subject", "start"}:
        raise ModelError(
            "Several rows a subject need both `subject` and `start`. With one row each, pass "
            "delayed entry as `entry`."
        )
    if "entry" in given:
        raise ModelError("`entry` cannot go with `start`: a subject enters at its first start.")


def _warn_of_unused(attrs: Mapping[Any, Any], given: Set[str]) -> None:
    """Warn if the table that the times came from says that they need more columns."""
    if attrs.get("entry") and "entry" not in given:
        warn(
            "The table has late entries, and ignoring them biases the estimate. Pass its "
            f"column {attrs['entry']!r} as `entry=`."
        )
    if attrs.get("subject") and attrs.get("start"):
        warn(
            "The table was made with several rows a subject, and each row now counts as a subject. "
            f"Pass its columns {attrs['subject']!r} as `subject=` and {attrs['start']!r} as "
            "`start=`."
        )


def read_moments(values: Any, name: str, unit: str | None) -> Floats:
    """Return one or several times at which a result is asked for, as a checked array."""
    values = values if np.iterable(values) else [values]
    if isinstance(values, Sized) and not len(values):
        return np.empty(0)
    series = aligned(**{name: values})[name]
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
