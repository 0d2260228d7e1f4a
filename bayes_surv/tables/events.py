"""Rows for an event that recurs, from a log with a line for each event."""

from typing import Any

import numpy as np
import pandas as pd

from bayes_surv.core.arrays import Floats, Ints
from bayes_surv.core.columns import as_frame, column, find_columns
from bayes_surv.core.errors import DataError
from bayes_surv.core.histories import read_subjects
from bayes_surv.core.problems import Problems
from bayes_surv.tables.changes import SubjectRows, naming, subject_rows
from bayes_surv.tables.date_parsing import DAY, Moments
from bayes_surv.tables.notes import list_rows, with_notes
from bayes_surv.tables.spans import Variable, is_first, is_last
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
        frame, options = frame.assign(**{_NEVER: 0}), options | {"event": _NEVER}
    elif "as_of" in options and "events" not in options:
        frame, options = frame.assign(**{_NEVER: pd.NaT}), options | {"events": {"end": _NEVER}}
    rows = subject_rows(frame, subject=subject, date=date, **options)
    notes = [*log.attrs.get("doubts", ())]
    with naming("the log"):
        owner, time, back, late = _read(rows, log, subject, date, resumes, notes)
    everyone, zeros = np.arange(len(frame)), np.zeros(len(frame), int)
    # An event before the start has a count of 0, but its stay still delays the risk.
    recurs = time > 0
    count = pd.Series(recurs).groupby(owner).cumsum().to_numpy(int)
    # Of steps that tie the last holds, so a stay of no length leaves no trace.
    stays = np.maximum(np.column_stack([time, back]).ravel(), 0)
    away = np.r_[zeros, np.tile([1, 0], len(owner))]
    steps = {
        EARLIER: Variable(
            np.r_[everyone, owner],
            np.r_[zeros, stays[::2]],
            np.r_[zeros, count],
            pd.RangeIndex(len(owner) + 1),
        ),
        _AWAY: Variable(
            np.r_[everyone, owner.repeat(2)], np.r_[zeros, stays], away, pd.Index([False, True])
        ),
    }
    rows.add({key: _by_span(rows, variable) for key, variable in steps.items()}, "")
    table, spans = rows.table(), rows.spans
    totals, last = np.bincount(owner[recurs], minlength=len(frame)), is_last(spans.subject)
    earlier = spans.codes[EARLIER]
    table[name] = np.where(last, totals[spans.subject], np.roll(earlier, -1)) - earlier
    absent = spans.codes[_AWAY] == 1
    table["start"] = np.where(absent, spans.stop, spans.start)
    table = table[~absent | last].drop(columns=[_AWAY, _NEVER], errors="ignore")
    counts = [f"Ignored {late:,} of {len(log):,} events, which follow their subject's follow-up."]
    with_notes(table := table.reset_index(drop=True), counts * bool(late), quiet=True)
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
    if (unknown := owner < 0).any():
        lost = list_rows(log.index[unknown])
        notes.append(f"Left out the events of subjects who are not in the table: {lost}.")
        log, owner, problems = log[~unknown], owner[~unknown], Problems(log.index[~unknown])
    time, day_before = _times(timeline, column(log, date), owner, problems, notes)
    back = time
    if resumes is not None:
        known, back = column(log, resumes).notna().to_numpy(), np.full(len(log), np.inf)
        stated = Problems(log.index[known])
        back[known] = _times(timeline, column(log, resumes)[known], owner[known], stated, notes)[0]
        problems.add(resumes, back < time, f"a value before that in {date!r}", "Correct it.")
    end = timeline.end[owner]
    if isinstance(timeline, DatedTimeline):  # Only one of the two may have its time of day.
        time = np.where(day_before < end, np.minimum(time, end), time)
    late = time > end
    after_the_end = late & (timeline.status[owner] == 1)
    problems.add(date, after_the_end, "an event after the terminal event", "Correct either.")

    order = np.flatnonzero(~late)
    order = order[np.lexsort([back[order], time[order], owner[order]])]
    overlaps = np.zeros(len(log), bool)
    overlaps[order] = ~is_first(owner[order]) & (
        time[order] < np.roll(np.minimum(back, end)[order], 1)
    )
    way_out = "If it continues that stay, as a transfer does, merge the two."
    problems.add(date, overlaps, "an event before the risk had resumed", way_out)
    problems.refuse()
    if (early := time <= 0).any():
        notes.append(
            "Events on or before their subject's first day are no recurrences, and were left out: "
            f"{list_rows(log.index[early])}."
        )
    spread, back = _parted(
        owner[order], time[order], back[order], (time - day_before)[order], notes
    )
    return owner[order], spread, back, int(late.sum())


def _times(
    timeline: SubjectTimeline, series: pd.Series, owner: Ints, problems: Problems, notes: list[str]
) -> tuple[Floats, Floats]:
    """Return some dates on their subjects' clocks, and the same a day earlier, or else a unit."""
    if series.empty:
        return np.empty(0), np.empty(0)
    moments = timeline.read(series, problems)
    problems.refuse()
    notes += filter(None, [moments.note])
    rows = np.arange(len(series))
    earlier = Moments(
        moments.clock - (DAY if isinstance(timeline, DatedTimeline) else 1), moments.offset
    )
    return timeline.times(moments, rows, owner, shared=False), timeline.times(
        earlier, rows, owner, shared=False
    )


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


def _by_span(rows: SubjectRows, steps: Variable) -> Variable:
    """Return the steps of each subject as those of its spans, which other variables have cut."""
    spans = rows.spans
    order = np.lexsort([steps.time, steps.span])
    subject, time, code = steps.span[order], steps.time[order], steps.code[order]
    time = np.minimum(time, spans.stop.max() + 1)
    starts, moments = spans.subject + 1j * spans.start, subject + 1j * time
    held = code[np.searchsorted(moments, starts, "right") - 1]
    inside = time > spans.start[np.searchsorted(spans.subject, subject)]
    span = np.searchsorted(starts, moments[inside], "right") - 1
    return Variable(
        np.r_[np.arange(len(held)), span],
        np.r_[spans.start, time[inside]],
        np.r_[held, code[inside]],
        steps.values,
    )
