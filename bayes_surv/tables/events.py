"""Rows for an event that recurs, from a log with a line for each event."""

from typing import Any

import numpy as np
import pandas as pd

from bayes_surv.core.arrays import Floats, Ints, is_first, is_last
from bayes_surv.core.columns import as_frame, column, find_columns
from bayes_surv.core.errors import DataError, errors_led_by
from bayes_surv.core.histories import read_subjects
from bayes_surv.core.problems import Problems, strictly
from bayes_surv.tables.changes import SubjectRows
from bayes_surv.tables.notes import list_rows, with_notes
from bayes_surv.tables.spans import Variable
from bayes_surv.tables.timelines import DatedTimeline, SubjectTimeline

EARLIER = "earlier_events"
_AWAY, _NEVER = "bayes_surv_away", "bayes_surv_never"


def from_events(
    subjects: Any,
    log: Any,
    *,
    subject: str,
    date: str = "date",
    resumes: str | None = None,
    name: str = "event",
    **options: Any,
) -> pd.DataFrame:
    """Cut each subject's follow-up into rows at its events, for ``recurrent=True``.

    Follow-up covers the times after its start, so an event on the first day is no recurrence. One
    on the day of the terminal event counts, and comes first. Several on one day all count, and are
    spread evenly over the half day before.

    Parameters
    ----------
    subjects : DataFrame
        One row per subject, as for `from_changes`. It need not have a terminal event.
    log : DataFrame
        One row per event, with the columns `subject` and `date`.
    subject, date : str
    resumes : str, optional
        The column of the log that says when the subject was at risk again, such as the date of
        discharge. No row covers the time between. A blank means that it has not come yet.
    name : str
        The new column that is 1 where a row ends in an event.
    **options
        Those of `from_changes`: `start`, `events` and `as_of` for dates, or `time` and `event` for
        plain times; and any `changes` or `calendar`.

    Returns
    -------
    pandas.DataFrame
        The rows as `from_changes` gives them, with `name` and the count `earlier_events`. If a
        subject's follow-up ends while it is not at risk, its last row is empty.

    Examples
    --------
    >>> people = pd.DataFrame({"id": [1], "days": [30], "died": [1]})
    >>> log = pd.DataFrame({"id": [1, 1], "date": [10, 30]})
    >>> from_events(people, log, subject="id", time="days", event="died")
       id  start  days  died  earlier_events  event
    0   1    0.0  10.0     0               0      1
    1   1   10.0  30.0     1               1      1
    """
    frame = as_frame(subjects)
    log = log if isinstance(log, pd.DataFrame) else as_frame(log)
    for taken in (name, EARLIER):
        if find_columns(frame, taken):
            raise DataError(
                f"The subjects have a column {taken!r} already. Rename it, or pass another `name`."
            )
    if "time" in options and "event" not in options:
        frame, options["event"] = frame.assign(**{_NEVER: 0}), _NEVER
    elif "as_of" in options and "events" not in options:
        frame, options["events"] = frame.assign(**{_NEVER: pd.NaT}), {"end": _NEVER}
    rows = SubjectRows(frame, subject=subject, date=date, **options)
    notes = [*log.attrs.get("doubts", ())]
    with errors_led_by("In the log: "):
        owner, time, back, late = _read(rows, log, subject, date, resumes, notes)
    # An event before the start has a count of 0, but its stay still delays the risk.
    recurs = time > 0
    count = pd.Series(recurs).groupby(owner).cumsum().to_numpy(int)
    counts = Variable(owner, time, count, pd.RangeIndex(len(owner) + 1), initial=0)
    # Of steps that tie the last holds, so a stay of no length leaves no trace.
    steps = np.column_stack([time, back]).ravel()
    away = Variable(
        owner.repeat(2), steps, np.tile([1, 0], len(owner)), pd.RangeIndex(2), initial=0
    )
    table = rows.cut({EARLIER: counts, _AWAY: away})

    spans = rows.spans
    totals, last = np.bincount(owner[recurs], minlength=len(frame)), is_last(spans.subject)
    earlier = spans.codes[EARLIER]
    table[name] = np.where(last, totals[spans.subject], np.roll(earlier, -1)) - earlier
    absent = table.pop(_AWAY) == 1
    table["start"] = np.where(absent, spans.stop, spans.start)
    table = table[~absent | last].drop(columns=_NEVER, errors="ignore").reset_index(drop=True)
    if late:
        note = f"Ignored {late:,} of {len(log):,} events, which follow their subject's follow-up."
        with_notes(table, [note], quiet=True)
    return with_notes(table, notes)


def _read(
    rows: SubjectRows,
    log: pd.DataFrame,
    subject: str,
    date: str,
    resumes: str | None,
    notes: list[str],
) -> tuple[Ints, Floats, Floats, int]:
    """Return the events' subjects, times and returns to risk, and how many came too late."""
    timeline, problems = rows.timeline, Problems(log.index)
    named = read_subjects(column(log, subject), problems)
    owner = pd.Index(np.asarray(rows.names)).get_indexer(np.asarray(named))
    problems.refuse()
    if not (known := owner >= 0).all():
        lost = list_rows(log.index[~known])
        notes.append(f"Left out the events of subjects who are not in the table: {lost}.")
        log, owner = log[known], owner[known]
        problems = Problems(log.index)
    time, day_before = _times(timeline, column(log, date), owner, notes)
    back = time
    if resumes is not None:
        returns = column(log, resumes)
        stated, back = returns.notna().to_numpy(), np.full_like(time, np.inf)
        back[stated], _ = _times(timeline, returns[stated], owner[stated], notes)
        problems.add(resumes, back < time, f"a value before that in {date!r}", "Correct it.")
    end = timeline.end[owner]
    if isinstance(timeline, DatedTimeline):  # Only one of the two may have its time of day.
        time = np.where(day_before < end, np.minimum(time, end), time)
    late = time > end
    after_the_end = late & (timeline.status[owner] == 1)
    problems.add(date, after_the_end, "an event after the terminal event", "Correct either.")
    if (early := time <= 0).any():
        notes.append(
            "Events on or before their subject's first day are no recurrences, and were left out: "
            f"{list_rows(log.index[early])}."
        )

    order = np.lexsort([back, time, owner])
    order = order[~late[order]]
    columns = owner, time, back, end, time - day_before
    owner, time, back, end, day = (values[order] for values in columns)
    overlaps = np.zeros_like(late)
    overlaps[order] = ~is_first(owner) & (time < np.roll(np.minimum(back, end), 1))
    way_out = "If it continues that stay, as a transfer does, merge the two."
    problems.add(date, overlaps, "an event before the risk had resumed", way_out)
    problems.refuse()
    return owner, *_parted(owner, time, back, day, notes), int(late.sum())


def _times(
    timeline: SubjectTimeline, series: pd.Series, owner: Ints, notes: list[str]
) -> tuple[Floats, Floats]:
    """Return some dates on their subjects' clocks, and the same a day earlier, or else a unit."""
    if series.empty:
        return np.empty(0), np.empty(0)
    moments = strictly(timeline.read, series)
    notes += filter(None, [moments.note])
    return timeline.times(moments, owner), timeline.times(moments.later(-timeline.day), owner)


def _parted(
    owner: Ints, time: Floats, back: Floats, day: Floats, notes: list[str]
) -> tuple[Floats, Floats]:
    """Return the sorted times of events and of returns, with time at risk before each event."""
    keys = owner + 1j * time
    first, after = np.searchsorted(keys, keys), np.searchsorted(keys, keys, "right")
    previous = np.where(is_first(owner), 0.0, np.roll(time, 1).clip(0))[first]
    spacing = np.clip(time - previous, 0, day) / 2 / (after - first)
    later_ties = after - 1 - np.arange(len(time))
    if tied := int(((later_ties > 0) & (time > 0)).sum()):
        notes.append(
            f"{tied:,} of the events share their subject and their date with another, and count as "
            "events of their own. If they are copies, remove them."
        )
    spread = time - later_ties * spacing
    room = np.where(is_last(owner), np.inf, np.roll(spread - spacing, -1))
    return spread, np.where(back > time, np.minimum(back, room), spread)
