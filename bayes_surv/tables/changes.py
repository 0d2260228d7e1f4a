"""Several rows a subject, from a log of changes and from calendar series."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from bayes_surv.core.arrays import is_first, is_last
from bayes_surv.core.columns import as_frame, as_list, column, find_columns, optional_column
from bayes_surv.core.errors import DataError, ModelError, errors_led_by
from bayes_surv.core.histories import name_subjects, read_subjects
from bayes_surv.core.problems import Problems, listing
from bayes_surv.core.times import shown_unit
from bayes_surv.tables.dates import add_columns, from_dates
from bayes_surv.tables.logs import Log
from bayes_surv.tables.notes import with_notes
from bayes_surv.tables.spans import Spans, Variable, cut
from bayes_surv.tables.timelines import DatedTimeline, PlainTimeline, SubjectTimeline
from bayes_surv.tables.units import is_as_made, origin_of, record_unit

_CODES = {"event_value", "censored_value"}
_LATEST_VALUE = (
    "If it holds the value at the start there, pass `initial={!r}`. If it holds the latest value, "
    "drop it, as that would act before its date."
)
_WHOSE_SERIES = "If it says whose series a row is, pass `by={!r}`. Otherwise drop or rename it."


def from_changes(
    subjects: Any,
    changes: Any = None,
    *,
    subject: str,
    date: str = "date",
    initial: str | Sequence[str] = (),
    variable: str | None = None,
    value: str | None = None,
    calendar: Any = None,
    by: str | Sequence[str] = (),
    time: str | None = None,
    event: str | None = None,
    entry: str | None = None,
    start: str | None = None,
    date_order: str | None = None,
    **options: Any,
) -> pd.DataFrame:
    """Cut each subject's follow-up into rows, in each of which the covariates are constant.

    A value dated d holds for t > d, so an event on d itself is judged under the old value. A value
    dated on or before the start of follow-up holds from that start. None is ever filled backwards.

    Parameters
    ----------
    subjects : DataFrame
        One row per subject: the result of `from_dates`, a table for it, or one of plain times.
    changes : DataFrame or list of them, optional
        The columns `subject` and `date`, and one for each variable. A blank is no change.
    subject : str
        The column of identifiers, in `subjects` and in `changes`.
    date : str
        The column of `changes` and `calendar` that says from when a value holds.
    initial : str or list of str
        The columns of `subjects` that hold a changing variable's value at time 0. They must be
        named, as an export often holds the latest value instead.
    variable, value : str, optional
        For a long log: the columns with each variable's name, and with its new value.
    calendar : DataFrame or list of them, optional
        Series that apply to everyone, such as a price: the column `date`, and one for each.
    by : str or list of str
        The columns that say whose series a calendar's row is, such as the plan. They may change.
    time, event, entry : str, optional
        For plain times: the columns of the endpoint that ends follow-up, and of delayed entry.
        In `changes`, `date` then holds times since the subject's time 0.
    start : str, optional
        The column of start dates, as for `from_dates`. With plain times it is needed only for a
        calendar, and holds each subject's time 0 on the axis of that calendar's `date`.
    date_order : {"dmy", "mdy", "ymd"}, optional
    **options
        `events`, `as_of` and the other options of `from_dates`, which is then called first. With
        plain times, `event_value` and `censored_value`.

    Returns
    -------
    pandas.DataFrame
        The columns of `subjects`, the variables and `start`, in the unit of the times. The last
        endpoint's time is now each row's stop, and its event is 1 only in a subject's last row.
        All other columns repeat, a first endpoint's too. `attrs["subject"]` and `attrs["start"]`
        name those columns, and `attrs["notes"]` counts the changes that came too late to act.

    Raises
    ------
    DataError
        If a subject has no value at its start, or two values for one date.

    Warns
    -----
    DataWarning
        Of changes that have no value, or whose subject is not in `subjects`.

    Examples
    --------
    >>> people = pd.DataFrame({"id": [1], "days": [30], "left": [1]})
    >>> log = pd.DataFrame({"id": [1, 1], "date": [0, 10], "seats": [2, 5]})
    >>> from_changes(people, log, subject="id", time="days", event="left")
       id  start  days  left  seats
    0   1    0.0  10.0     0      2
    1   1   10.0  30.0     1      5
    """
    if not _tables(changes) and not _tables(calendar):
        raise ModelError("Pass `changes`, `calendar` or both: nothing else cuts the follow-up.")
    rows = SubjectRows(
        subjects,
        subject=subject,
        date=date,
        changes=changes,
        initial=initial,
        variable=variable,
        value=value,
        calendar=calendar,
        by=by,
        time=time,
        event=event,
        entry=entry,
        start=start,
        date_order=date_order,
        **options,
    )
    return rows.cut({})


class SubjectRows:
    """A table of subjects, with the changes that will cut it. `from_changes` has the options.

    Attributes
    ----------
    names : pandas.Categorical
    timeline : SubjectTimeline
    spans : Spans
        One for each subject, until they are `cut`.
    """

    def __init__(
        self,
        subjects: Any,
        *,
        subject: str,
        date: str,
        changes: Any = None,
        initial: str | Sequence[str] = (),
        variable: str | None = None,
        value: str | None = None,
        calendar: Any = None,
        by: str | Sequence[str] = (),
        **clock: Any,
    ) -> None:
        logs, calendars = _tables(changes), _tables(calendar)
        long = _check_options(logs, variable, value)
        frame, timeline = _follow_up(as_frame(subjects), bool(calendars), **clock)
        identifier = column(frame, subject)
        problems = Problems(frame.index)
        self.names = read_subjects(identifier, problems)
        again = identifier.notna().to_numpy() & pd.Index(self.names.codes).duplicated()
        way_out = "The table of subjects needs one row for each."
        problems.add(identifier.name, again, "a repeated subject", way_out, values=identifier)
        problems.refuse()
        self.timeline = timeline
        self.spans = Spans(np.arange(len(frame)), timeline.entry, timeline.end, {})
        self._frame = frame
        self._identifier = identifier.name
        self._values: dict[str, pd.Index] = {}
        self._logs: list[Log] = []
        #: The columns of first values, and the variable that takes the place of each.
        self._replaced: dict[object, str] = {}

        at_start = [column(frame, name).name for name in as_list(initial)]
        self._changes: dict[str, Variable] = {}
        for table in logs:
            with errors_led_by("In the changes: "):
                log = Log(table, [subject], date, long, timeline)
                before = self._admit(log, at_start, _LATEST_VALUE)
                self._changes |= log.of_subjects(self.names, self.spans, before)
        if unused := [name for name in at_start if name not in self._replaced]:
            raise ModelError(
                f"`initial` names {listing(unused)}, of which the changes say nothing."
            )
        keys = as_list(by)
        if absent := [
            key for key in keys if not any(find_columns(each, key) for each in calendars)
        ]:
            raise ModelError(f"`by` names {listing(absent)}, which is no column of a calendar.")
        self._calendars = calendars
        self._by = keys
        self._date = date

    def cut(self, more: dict[str, Variable]) -> pd.DataFrame:
        """Return the rows, cut by the changes, by `more` variables and by the calendars."""
        self._add(
            self._changes | more,
            "No value is filled in backwards: add a change dated at or before the start, or give "
            "the subjects a column of first values and name it in `initial`.",
        )
        for table in self._calendars:
            keys = [key for key in self._by if find_columns(table, key)]
            theirs = list(map(self._column, keys))
            with errors_led_by("In the calendar: "):
                log = Log(table, keys, self._date, None, self.timeline)
                self._admit(log, [], _WHOSE_SERIES)
                found = log.of_calendar(self.spans, theirs)
            each = f" for each {listing(keys)}" if keys else ""
            way_out = f"No value is filled in backwards: begin the calendar early enough{each}."
            self._add(found, way_out)
        return self._table()

    def _admit(self, log: Log, initial: list[Any], advice: str) -> dict[str, pd.Series]:
        """Refuse variables whose names are taken. Return the `initial` columns of the others.

        `advice` is for a variable that shares its name with another column of the subjects.
        """
        taken = {"start", self.timeline.time.name, self.timeline.event.name}
        taken.update(*(earlier.values for earlier in self._logs))
        before = {}
        for name in log.values:
            twin = optional_column(self._frame, name)
            if getattr(twin, "name", name) in taken or name in taken:
                raise DataError(
                    f"The name {name!r} is already in use. Rename that column, or pass it as `by` "
                    "if it says whose series a calendar's row is."
                )
            if twin is None:
                continue
            if twin.name not in initial:
                way_out = advice.format(name)
                raise DataError(f"Column {name!r} is also in the table of subjects. {way_out}")
            before[name] = twin
            self._replaced[twin.name] = name
        self._logs.append(log)
        return before

    def _add(self, variables: dict[str, Variable], way_out: str) -> None:
        """Cut the rows by more variables, and refuse the subjects who lack a value."""
        if not variables:
            return
        self.spans = spans = cut(self.spans, variables)
        problems = Problems(self._frame.index)
        for name, variable in variables.items():
            self._values[name] = variable.values
            lacking = spans.codes[name] < 0
            if lacking.any():
                whose = np.bincount(spans.subject, lacking) > 0
                at_start = lacking[is_first(spans.subject)][whose].all()
                what = "no value at the start" if at_start else "no value for part of the follow-up"
                problems.add(name, whose, what, f"{name_subjects(self.names, whose)} {way_out}")
        problems.refuse()

    def _column(self, name: str) -> pd.Series:
        """Return a variable, or else a column of the subjects, for each row so far."""
        if found := find_columns(pd.DataFrame(columns=list(self._values)), name):
            name = list(self._values)[found[0]]
            return pd.Series(self._values[name].take(self.spans.codes[name]), name=name)
        return column(self._frame, name).iloc[self.spans.subject]

    def _table(self) -> pd.DataFrame:
        frame, spans, timeline = self._frame, self.spans, self.timeline
        time = timeline.time
        notes = [note for log in self._logs for note in log.notes]
        named = add_columns(frame, {"start": 0.0}, notes)
        moved = dict(zip(frame, named, strict=False))
        table = named.drop(columns="start").iloc[spans.subject].reset_index(drop=True)
        table = table.rename(columns=self._replaced)
        stop = moved[time.name]
        table.insert(table.columns.get_loc(stop), "start", spans.start)
        table[stop] = spans.stop
        ended = is_last(spans.subject) & (timeline.status[spans.subject] == 1)
        table[moved[timeline.event.name]] = ended.astype(np.int64)
        for name in self._values:
            table[name] = self._column(name)

        # The first start carries any late entry from here on.
        table.attrs.pop("entry", None)
        table.attrs.update(subject=str(moved[self._identifier]), start="start")
        if shown_unit(time):
            table.attrs["time_unit"] = "days"
        elif is_as_made(time, frame):
            origin = origin_of(frame)
            others = [*(f"{name}_time" for name in origin.endpoints), "follow_up", "entry"]
            made = [name for name in others if name in frame and is_as_made(frame[name], frame)]
            times = list(dict.fromkeys(["start", stop, *made]))
            origin = origin._replace(sources=[moved.get(name, name) for name in origin.sources])
            record_unit(table, times=times, **origin._asdict())
        with_notes(table, [count for log in self._logs for count in log.counts], quiet=True)
        return with_notes(table, notes)


def _tables(given: Any) -> list[pd.DataFrame]:
    several = given if isinstance(given, list | tuple) else [given]
    # A log may well be empty, as when nobody has changed plan yet.
    return [
        table if isinstance(table, pd.DataFrame) else as_frame(table)
        for table in several
        if table is not None
    ]


def _check_options(
    logs: list[pd.DataFrame],
    variable: str | None,
    value: str | None,
) -> tuple[str, str] | None:
    """Refuse options that cannot work, and return the two columns of a long log."""
    if variable is value is None:
        return None
    if variable is None or value is None:
        raise ModelError("A long log needs both `variable` and `value`.")
    if not any(find_columns(log, variable) for log in logs):
        raise ModelError(f"`variable` names {variable!r}, which is no column of the changes.")
    return variable, value


def _follow_up(
    frame: pd.DataFrame,
    has_calendar: bool,
    *,
    time: str | None = None,
    event: str | None = None,
    entry: str | None = None,
    start: str | None = None,
    date_order: str | None = None,
    **options: Any,
) -> tuple[pd.DataFrame, SubjectTimeline]:
    """Return the subjects, with times made from their dates if need be, and their timeline."""
    if time is event is entry is None:
        if start is not None and {"events", "as_of"}.issubset(options):
            frame = from_dates(frame, start=start, date_order=date_order, **options)
        elif given := listing(options if start is None else ["start", *options]):
            raise ModelError(
                f"Got {given}. A table of dates needs all of `start`, `events` and `as_of`, and "
                "the result of `bs.from_dates` needs none of its options again."
            )
        return frame, DatedTimeline(frame, date_order)
    if time is None or event is None:
        raise ModelError("Plain times need both `time` and `event`.")
    if others := sorted(options.keys() - _CODES):
        raise ModelError(f"{listing(others)} cannot go with `time`, which names plain times.")
    if has_calendar != (start is not None):
        raise ModelError(
            "With plain times, `calendar` and `start` go together: `start` names the column with "
            "each subject's time 0 on the calendar's axis. The times of `changes` count from it."
        )
    return frame, PlainTimeline(frame, time, event, entry, start, **options)
