"""Check what a user passes to an estimator."""

from collections.abc import Sized
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayes_surv.core.arrays import Floats, Ints
from bayes_surv.core.columns import aligned, as_frame, column
from bayes_surv.core.dropping import guard_others
from bayes_surv.core.errors import DataError, ModelError, one_of
from bayes_surv.core.events import plain_flags, read_status
from bayes_surv.core.histories import Histories, check_joins, name_subjects, read_subjects
from bayes_surv.core.labels import read_labels
from bayes_surv.core.numbers import distinct, read_numbers
from bayes_surv.core.outcomes import read_exits, read_lower_ends
from bayes_surv.core.problems import Problems
from bayes_surv.core.times import check_entry, merge_near_ties, read_times, shown_unit
from bayes_surv.km.sample import Sample
from bayes_surv.tables.notes import warn
from bayes_surv.tables.repeats import check_repeats, shared_subject_doubts
from bayes_surv.tables.units import is_as_made, noted_unit, units_differ

# Turnbull's estimator has its own names for two of the columns.
_ROLES = {"upper": "time", "lower": "time_lower"}
_REQUIRED = {"time", "event", "cause", *_ROLES}
_TIMES = {"time_lower", "censored_time", "entry", "start"}
_NO_OUTCOMES = {"by", "strata", "weights", "labels", "origin"}
_CONSTANT = {
    "by": "A curve follows the same subjects throughout, so group them by their value at the "
    "start. For the effect of the current value, use `bs.logrank` or a model.",
    "weights": "A weight belongs to the subject: repeat it in each of its rows.",
}


class SampleReader:
    """Reads an estimator's columns, and collects their problems for one error.

    Parameters
    ----------
    data : table or None
        If given, any of the other arguments that is text names one of its columns.
    invalid : {"refuse", "drop"} or None
        None where the estimator offers no choice.
    time_unit : str or None
    **given : array-like, str or None
        The estimator's columns by their keywords, such as `time`, `event`, `entry` and `by`.

    Attributes
    ----------
    columns : dict
        The columns that were given, by their keywords.
    unit : str or None
        The unit of time: as stated, else days for timedeltas, else the table's own.
    kept : ndarray or slice
        The rows that `sample` kept, to select from whatever was read before it. Of a subject with
        several rows that is the last.
    """

    def __init__(self, data: Any, invalid: str | None, time_unit: str | None, **given: Any) -> None:
        self.invalid = invalid and one_of("value of invalid", invalid, ("refuse", "drop"))
        self.frame = None if data is None else as_frame(data)
        self.names = {key: name for key, name in given.items() if isinstance(name, str)}
        for key, name in self.names.items():
            if self.frame is None:
                raise DataError(
                    f"`{key}` must hold one value per subject. If {name!r} is the name of a "
                    "column, pass its table as `data=`."
                )
            given[key] = column(self.frame, name)
        columns = aligned(_REQUIRED, **given)
        self.columns = {_ROLES.get(key, key): series for key, series in columns.items()}
        time = self.columns["time"]
        self.attrs = time.attrs
        self.unit = _settle_unit(time, time_unit)
        self.problems = Problems(time.index)
        self.kept: Ints | slice = slice(None)
        self._check_options(takes_weights="weights" in given)

    def status(
        self, event_value: object, censored_value: object, name: str = "event"
    ) -> np.ndarray:
        """Return 1 for each event in the column `name`, 0 for censoring, and NaN if unreadable."""
        series = self.columns[name]
        if event_value is censored_value is None and (flags := plain_flags(series)) is not None:
            return flags
        return read_status(series, self.problems, event_value, censored_value)

    def exits(self, status: np.ndarray) -> Floats:
        """Return when each row's follow-up ended."""
        censored_time = self.columns.get("censored_time")
        time_lower = self.columns.get("time_lower")
        time = self.columns["time"]
        return read_exits(time, censored_time, time_lower, status, self.problems, self.unit)

    def sample(self, status: np.ndarray, *, moving: bool = False) -> Sample:
        """Read the shared columns. Raise a `DataError` for any problem that is not dropped.

        `moving` allows a subject to move between groups and strata.
        """
        sample = self._read(status, moving)
        notes = list(self.attrs.get("notes", ()))
        doubts = (*self.attrs.get("doubts", ()), *self._check_identifiers(sample))
        if found := self.problems:
            outcomes = {str(self.columns[key].name) for key in self.columns.keys() - _NO_OUTCOMES}
            guard_others(found, outcomes, status)
            invalid = found.invalid
            if self.invalid != "drop" or invalid.all() or len(found.droppable()) < len(found):
                advice = (
                    'To leave out every invalid row, and have them counted, pass `invalid="drop"`.'
                )
                advise = self.invalid == "refuse" and found.dropping_helps
                found.refuse(advice if advise else "", options=["invalid"])
            # Near ties, labels and subjects must come from the kept rows alone.
            valid = ~invalid
            self.columns = {key: series[valid] for key, series in self.columns.items()}
            self.problems = Problems(found.index[valid])
            sample = replace(self._read(status[valid], moving), dropped=int(invalid.sum()))
            self.problems.refuse()
            self.problems = Problems(found.index)
            self.kept = np.flatnonzero(valid)[self.kept]
            lost = f"{sample.dropped:,} of {len(invalid):,} rows"
            if found.owner is not None:
                subjects = len(np.unique(found.owner[invalid]))
                lost = f"{subjects:,} of {found.owner.max() + 1:,} subjects, with {lost}"
            notes.append(f"Dropped as invalid: {lost}.")
            notes += [found.describe(problem, way_out=problem.biasing) for problem in found]
        return replace(sample, notes=tuple(notes), table_doubts=doubts)

    def refuse_fractional(self, sample: Sample, method: str) -> None:
        """Refuse weights that are no counts, for a `method` whose variance needs counts."""
        if sample.fractional:
            fractional = np.zeros(len(self.problems.index), bool)
            fractional[self.kept] = sample.weights % 1
            way_out = f"{method} takes weights as counts of identical rows: pass whole numbers."
            name = self.columns["weights"].name
            self.problems.add(name, fractional, "a fractional weight", way_out)
            self.problems.refuse()

    def _check_options(self, takes_weights: bool) -> None:
        """Refuse columns that do not go together, and point out those that the table asks for."""
        given = self.columns
        attrs = self.attrs
        if ("subject" in given) != ("start" in given):
            raise ModelError(
                "Several rows a subject need both `subject` and `start`. With one row each, pass "
                "delayed entry as `entry`."
            )
        if "start" in given and "entry" in given:
            raise ModelError("`entry` cannot go with `start`: a subject enters at its first start.")
        if takes_weights and attrs.get("weights") and "weights" not in given:
            raise DataError(
                "Each row of the table stands for several subjects: pass its column "
                f"{attrs['weights']!r} as `weights=`. If you have repeated each row that often, "
                "pass `time.to_numpy()`.",
                options=["weights"],
            )
        if attrs.get("entry") and given.keys().isdisjoint(["entry", "start"]):
            warn(
                "The table has late entries, and ignoring them biases the estimate. Pass its "
                f"column {attrs['entry']!r} as `entry=`."
            )
        if attrs.get("subject") and attrs.get("start") and "start" not in given:
            warn(
                "The table was made with several rows a subject, and each row now counts as a "
                f"subject. Pass its columns {attrs['subject']!r} as `subject=` and "
                f"{attrs['start']!r} as `start=`."
            )
        for key, series in given.items():
            if key in _TIMES and shown_unit(series) and not self.unit:
                self.problems.add_column(
                    series.name,
                    "timedeltas, while the times are plain numbers",
                    "State the unit of the times with `time_unit`.",
                    options=["time_unit"],
                )

    def _check_identifiers(self, sample: Sample) -> list[str]:
        """Record copies of a subject's row in `data`, and doubt any other repeated identifier."""
        has_its_times = self.names.keys() & {"time", "upper"}
        if self.frame is None or not has_its_times or "subject" in self.columns:
            return []
        used = list(self.names.values())
        outcomes = [name for key, name in self.names.items() if key not in _NO_OUTCOMES]
        check_repeats(self.frame, outcomes, used, self.problems, sample.event)
        way_out = (
            "If they are stretches of one follow-up, pass `subject` and `start` (on the command "
            "line, --subject and --start)."
        )
        return shared_subject_doubts(self.frame, used, sample.entries, sample.time, way_out)

    def _read(self, status: np.ndarray, moving: bool) -> Sample:
        columns = self.columns
        problems = self.problems
        time = self.exits(status)
        times: dict[str, Any] = {"time": time}
        if "time_lower" in columns:
            lower = read_lower_ends(columns["time_lower"], time, status, problems, self.unit)
            times["lower"] = np.where(status == 1, lower, time)
        entry = columns.get("entry", columns.get("start"))
        if entry is not None:
            times["entry"] = read_times(entry, problems, self.unit)
        # For one plain curve the risk table merges near ties, on times that it has sorted anyway.
        if columns.keys() - {"time", "event"}:
            times = dict(zip(times, merge_near_ties(*times.values()), strict=True))
        if "entry" in columns:
            check_entry(times["entry"], times["time"], problems, columns["entry"].name)
        group = by = weight = None
        if "by" in columns:
            group = read_labels(columns["by"], problems)
            name = columns["by"].name
            by = name if isinstance(name, str) and name != "by" else None
        if "weights" in columns:
            weight = _read_weights(columns["weights"], group, problems)
        event = status if status.dtype == bool else status == 1
        rows = Sample(event=event, weight=weight, group=group, unit=self.unit, by=by, **times)
        return self._by_subject(rows, times["entry"], moving) if "start" in columns else rows

    def _joined(self, histories: Histories, rows: Sample) -> Sample:
        """Check that each subject's rows join, and return them with the event that ends them."""
        _check_rows(histories, rows, self.problems, self.columns["start"].name)
        return rows

    def _by_subject(self, rows: Sample, start: Floats, moving: bool) -> Sample:
        """Join each subject's rows into one element, unless it moves between groups."""
        columns = self.columns
        problems = self.problems
        subject = read_subjects(columns["subject"], problems)
        histories = Histories(subject, start)
        rows = self._joined(histories, rows)
        sound = ~problems.invalid
        labels = {"weights": rows.weight, "by": rows.group, "strata": columns.get("strata")}
        moves = False
        for key in filter(columns.__contains__, labels):
            changing = histories.varies(distinct(labels[key])[0]) & sound
            if moving and key != "weights":
                moves = moves or bool(changing.any())
            else:
                way_out = f"{name_subjects(subject, changing)} {_CONSTANT[key]}"
                what = "a value that changes within a subject"
                problems.add(columns[key].name, changing, what, way_out, droppable=False)
        if problems:
            return rows
        if moves:
            rows = _stretches(histories, rows)
            self.kept = np.flatnonzero((histories.start < rows.time) | (histories.start == 0))
        else:
            rows = replace(rows, entry=histories.start[histories.first][histories.owner])
            self.kept = histories.last
        sample = rows.take(self.kept)
        return replace(
            sample,
            entry=sample.entry if np.any(sample.entry) else None,
            group=None if sample.group is None else sample.group.remove_unused_categories(),
        )


def _settle_unit(time: pd.Series, stated: str | None) -> str | None:
    if shown_unit(time):
        return shown_unit(time, stated)
    noted = noted_unit(time)
    if stated and noted and is_as_made(time) and units_differ(stated, noted):
        raise DataError(
            f"The times are in {noted}, and `time_unit={stated!r}` would only relabel them. "
            "Make the table in that unit, or convert the times.",
            options=["time_unit"],
        )
    return stated or noted


def _read_weights(series: pd.Series, group: pd.Categorical | None, problems: Problems) -> Floats:
    weight = read_numbers(series, problems)
    problems.add(series.name, weight < 0, "a negative weight", "Weights must be 0 or more.")
    codes = np.zeros(len(weight), int) if group is None else group.codes.astype(int) + 1
    problems.add(
        series.name,
        np.bincount(codes, weight != 0)[codes] == 0,
        "only zeros" if group is None else "only zeros for a whole group",
        "A curve needs some positive weight: correct them, or leave the rows out.",
    )
    return weight


def _check_rows(histories: Histories, rows: Sample, problems: Problems, name: object) -> None:
    """Record the subjects whose rows are faulty.

    `rows.time` holds each row's stop, or else repeats the subject's own time and event in all its
    rows, as a first endpoint does. The latter would overlap as stops, so they cannot be confused.
    """
    subject = histories.subject
    start = histories.start
    same_start = histories.follows & ~histories.changes(start)
    unlike = histories.any_row(
        histories.changes(rows.time) | histories.changes(rows.event) | same_start
    )
    several = histories.last[histories.follows[histories.last]]
    if 2 * unlike[several].sum() >= len(several):
        check_joins(histories, rows.time, rows.event, problems, name)
        return

    problems.owner = histories.owner
    problems.add(
        name,
        unlike,
        "a subject whose rows differ in their outcome, or share a start",
        f"{name_subjects(subject, unlike)} The others repeat one time and event in all their rows: "
        "write these alike, and remove copies.",
    )
    entry = start[histories.first][histories.owner]
    unseen = (entry > 0) & (entry >= rows.time) & ~unlike
    problems.add(
        name,
        unseen,
        "a subject whose rows all start after its time",
        f"{name_subjects(subject, unseen)} It was never at risk: leave it out.",
    )


def _stretches(histories: Histories, rows: Sample) -> Sample:
    """Return the `rows`, each of which stops at the next one's start or at its subject's end."""
    owner, follows, start = histories.owner, histories.follows, histories.start
    last = histories.last[owner]
    end = rows.time[last]
    stop = end.copy()
    stop[histories.previous[follows]] = np.minimum(start, end)[follows]
    event = rows.event[last] & (stop == end)
    return replace(rows, time=stop, event=event, entry=start, subject=owner)


def read_moments(values: Any, name: str, unit: str | None) -> Floats:
    """Return one or several times at which a result is asked for, as a checked array."""
    values = values if np.iterable(values) else [values]
    if isinstance(values, Sized) and not len(values):
        return np.empty(0)
    series = aligned([name], **{name: values})[name]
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
