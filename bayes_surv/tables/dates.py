"""From calendar dates to durations, event flags and delayed entry."""

import datetime as dt
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from bayes_surv.core.arrays import Bools, Floats
from bayes_surv.core.columns import as_frame, column, find_columns
from bayes_surv.core.errors import DataError, ModelError, did_you_mean, one_of
from bayes_surv.core.numbers import FILL_IN
from bayes_surv.core.problems import Problems
from bayes_surv.core.times import DATE_ORDERS, LAYOUTS, unit_name
from bayes_surv.tables.date_parsing import DAY, Moments, read_dates
from bayes_surv.tables.months import days_to_time
from bayes_surv.tables.notes import list_rows, with_doubts, with_notes
from bayes_surv.tables.stale import doubt_about_as_of
from bayes_surv.tables.units import record_unit

_DROP = "leave such rows out with `drop_unobserved=True`."
_LATE = "a start after the as-of date"
_GONE = "follow-up that ended before observation began"
#: A date from here on stands for "never", in seconds since 1970.
NEVER = (dt.date(9999, 1, 1) - dt.date(1970, 1, 1)).days * DAY


def from_dates(
    table: Any,
    *,
    start: str,
    events: Mapping[str, str],
    as_of: str | dt.date,
    unit: str = "days",
    observed_from: str | dt.date | None = None,
    date_order: str | None = None,
    layout: str = "semi-competing",
    drop_unobserved: bool = False,
) -> pd.DataFrame:
    """Turn a start date and a date per endpoint into times and event flags.

    Parameters
    ----------
    table : DataFrame
        One row per subject.
    start : str
        The column with the date on which each subject's clock starts.
    events : mapping of str to str
        Each endpoint's name and the column with its date, the terminal endpoint last. A blank
        date, one in the year 9999, or one after `as_of`, is censored.
    as_of : str or date
        The date up to which events are known, or a column with one for each subject. Where events
        have times of day, a date without one means the end of that day.
    unit : str
        "days", "weeks", "hours" and so on. "months", "quarters" and "years" are the calendar's,
        from each subject's start: 15 January to 15 February is 1 month.
    observed_from : str or date, optional
        The date on which observation began, or a column. Subjects who started earlier enter late.
    date_order : {"dmy", "mdy", "ymd"}, optional
        Needed only if no date in the table settles it.
    layout : {"semi-competing", "competing", "paired"}
        Which events end the follow-up of the others: the last one, any, or none.
    drop_unobserved : bool
        Subjects who start after `as_of`, or left before `observed_from`, are refused by default.
        If True they are left out, with a warning that counts them.

    Returns
    -------
    pandas.DataFrame
        The table, with `<name>_time` and `<name>_event` for each endpoint, `follow_up` (`as_of`
        less the start) and, with `observed_from`, `entry`. `attrs["time_unit"]` holds the unit,
        and `attrs["entry"]` names that column if anyone enters late.
        A column that already has one of these names gains `_original`, with a warning.

    Warns
    -----
    DataWarning
        If numbers were taken for dates, with the range that results (also in `attrs["notes"]`).
        If events stop long before `as_of`, as in a stale export (also in `attrs["doubts"]`).

    Examples
    --------
    >>> table = pd.DataFrame({"signup": ["2021-01-01"], "left": ["2021-03-01"]})
    >>> timed = from_dates(table, start="signup", events={"churn": "left"}, as_of="2021-02-01")
    >>> timed[["churn_time", "churn_event"]].to_numpy().tolist()
    [[31.0, 0.0]]
    """
    frame = as_frame(table)
    unit = unit_name(unit)
    one_of("layout", layout, LAYOUTS)
    if date_order is not None:
        one_of("date order", date_order, DATE_ORDERS)
    if not isinstance(events, Mapping) or not events:
        raise ModelError('`events` must map names to date columns, as in {"churn": "churned"}.')
    if as_of is None:
        raise ModelError(
            "`as_of` is required: the date up to which events are known.", options=["as_of"]
        )

    problems = Problems(frame.index)
    sources = list(events.values())
    dates = _read(frame, [start, *sources], as_of, observed_from, date_order, problems)
    if any(not problem.droppable for problem in problems):
        problems.refuse()
    readable = ~problems.invalid
    began = dates[start]
    clocks = np.array([dates[source].clock for source in sources])
    clocks[clocks >= NEVER] = np.nan
    until = dates["`as_of`"]
    stated = isinstance(as_of, str) and ":" in as_of and not _names_column(frame, as_of)
    whole_day = (clocks % DAY > 0).any() and not (stated or (until.clock % DAY > 0).any())
    until = Moments(until.clock + DAY * whole_day, until.offset)
    follow_up = until.days_since(began)
    ends = np.where(np.isnan(clocks), np.nan, [dates[each].days_since(began) for each in sources])
    if whole_day:
        # Each event's own clock says on which day it fell, and midnight begins the next.
        bounded = [np.minimum(ends, follow_up), np.maximum(ends, np.nextafter(follow_up, np.inf))]
        ends = np.select([clocks < until.clock, clocks >= until.clock], bounded, ends)
    if layout == "semi-competing":
        # A terminal date without a time is no earlier than a first event on that date.
        same_day = np.array([dates[sources[-1]].days_since(dates[each]) == 0 for each in sources])
        ends = np.where(same_day, ends[-1], ends)
    times, flags = _censor(ends, follow_up, layout)
    entry = np.zeros(len(frame))
    if observed_from is not None:
        entry = np.maximum(dates["`observed_from`"].days_since(began), 0)

    missing = np.isnan(began.clock)
    problems.add(start, missing & readable, "a missing date", FILL_IN)
    for name, gaps in ((as_of, np.isnan(times).any(axis=0)), (observed_from, np.isnan(entry))):
        problems.add(name, gaps & ~missing & readable, "a missing date", FILL_IN)
    _check_order(frame, sources, ends, follow_up, layout, problems)
    late = follow_up <= 0 if whole_day else follow_up < 0
    gone = (entry > 0) & (entry >= times.max(axis=0)) & ~late
    move = (
        "Move `as_of` to the date up to which this table is complete; the latest start is "
        f"{_latest(began.clock[late])}. Or else"
    )
    if not drop_unobserved:
        problems.add(start, late, _LATE, f"{move} {_DROP}", options=["as_of", "drop_unobserved"])
        way_out = f"Correct it, or {_DROP}"
        problems.add(sources[-1], gone, _GONE, way_out, options=["drop_unobserved"])
    problems.refuse()
    if (late | gone).all():
        raise DataError(
            "No subject was observed. Check `as_of` and `observed_from`.",
            options=["as_of", "observed_from"],
        )

    notes = [moments.note for moments in dates.values() if moments.note]
    notes += [
        f"Left out {rows.sum():,} with {what}: {list_rows(frame.index[rows])}."
        for rows, what in ((late, _LATE), (gone, _GONE))
        if rows.any()
    ]
    after = (ends > follow_up) & ~late
    hidden = after.any(axis=0)
    facts: dict[str, Any] = {"endpoints": list(map(str, events))}
    if date_order:
        facts["date_order"] = date_order
    if not _names_column(frame, as_of):
        facts["last_year"] = _year(dates["`as_of`"])
    if _names_column(frame, as_of) and len(np.unique(until.clock)) > 1 and hidden.any():
        # A last contact is often the last visit alive, and then it would hide every death.
        notes.append(f"Events after {as_of!r} are censored: {list_rows(frame.index[hidden])}.")
    elif hidden.any():
        # No warning, as looking back to an earlier date is often meant. The commands print it.
        counts = (f"{n:,} in {s!r}" for s, n in zip(sources, after.sum(axis=1), strict=True) if n)
        latest = _latest(clocks[after])
        facts["after_as_of"] = (
            f"Events after the as-of date are censored: {' and '.join(counts)}, the latest on "
            f"{latest}."
        )

    new: dict[str, Any] = {}
    for name, time, flag in zip(events, days_to_time(times, began.clock, unit), flags, strict=True):
        new |= {f"{name}_time": time, f"{name}_event": flag.astype(np.int64)}
    new["follow_up"] = days_to_time(follow_up, began.clock, unit)
    if observed_from is not None:
        new["entry"] = days_to_time(entry, began.clock, unit)
    kept = ~(late | gone)
    result = add_columns(frame, new, notes)[kept]
    result.attrs.pop("entry", None)
    result.attrs["follow_up"] = "follow_up"
    if entry[kept].any():
        result.attrs["entry"] = "entry"
    made = [name for name in new if not name.endswith("_event")]
    record_unit(
        result, unit, made, [column(frame, name).name for name in (start, *sources)], **facts
    )
    if len(np.unique(until.clock)) == 1 and np.isfinite(until.clock[0]):
        origin = began.clock[kept] / DAY
        exits = origin + times[:, kept]
        entered = origin + entry[kept]
        doubts = doubt_about_as_of(
            entered, exits.max(axis=0), exits[flags[:, kept]], until.clock[0] / DAY
        )
        with_doubts(result, doubts)
    return with_notes(result, notes)


def add_columns(frame: pd.DataFrame, new: Mapping[str, Any], notes: list[str]) -> pd.DataFrame:
    """Return `frame` with `new` columns, moving any of the same name aside and noting that."""
    for name in new:
        if name in frame:
            aside = f"{name}_original"
            while aside in frame:
                aside += "_"
            frame = frame.rename(columns={name: aside})
            notes.append(f"The table's own column {name!r} is now {aside!r}.")
    return frame.assign(**new)


def _latest(clock: Floats) -> str:
    return str(clock.max().astype("M8[s]")).removesuffix("T00:00:00") if len(clock) else ""


def _names_column(frame: pd.DataFrame, value: object) -> bool:
    return isinstance(value, str) and bool(find_columns(frame, value))


def _read(
    frame: pd.DataFrame,
    names: list[str],
    as_of: object,
    observed_from: object,
    order: str | None,
    problems: Problems,
) -> dict[str, Moments]:
    """Read the named columns, and the two options that are either a date or a column."""
    columns = {name: column(frame, name) for name in names}
    fixed = {}
    for option, value in (("`as_of`", as_of), ("`observed_from`", observed_from)):
        if _names_column(frame, value):
            columns[option] = column(frame, value)
        elif value is not None:
            fixed[option] = _one_date(frame, option, value, order)
    last_year = _year(fixed["`as_of`"]) if "`as_of`" in fixed else None
    return fixed | read_dates(columns, problems, order, last_year)


def _year(date: Moments) -> int:
    return 1970 + int(date.clock[0] / DAY // 365.25)


def _one_date(frame: pd.DataFrame, option: str, value: object, order: str | None) -> Moments:
    # Typed by hand, so the order of the file's dates says nothing about it.
    cell = pd.Series([value], dtype=object, name=option.strip("`"))
    cell.attrs = frame.attrs
    problems = Problems(cell.index)
    date = read_dates({option: cell}, problems, order)[option]
    if len(problems) or np.isnan(date.clock[0]):
        hint = "" if str(value)[:1].isdigit() else did_you_mean(value, frame.columns)
        raise DataError(
            f"{option} is {value!r}, which is neither a column nor an unambiguous date such as "
            f"2021-04-25. {hint}".rstrip(),
            options=[str(cell.name)],
        )
    return Moments(date.clock.repeat(len(frame)), date.offset.repeat(len(frame)), date.note)


def _censor(ends: Floats, follow_up: Floats, layout: str) -> tuple[Floats, Bools]:
    """Return each endpoint's time, and whether its event was seen then."""
    stop = follow_up
    if layout != "paired":
        stop = np.fmin(stop, np.fmin.reduce(ends if layout == "competing" else ends[-1:]))
    # Without an as-of date, the follow-up is known only where an event ended it.
    seen = (ends <= stop) | (np.isnan(stop) & np.isfinite(ends))
    return np.where(seen, ends, stop), seen


def _check_order(
    frame: pd.DataFrame,
    sources: list[str],
    ends: Floats,
    follow_up: Floats,
    layout: str,
    problems: Problems,
) -> None:
    for source, end in zip(sources, ends, strict=True):
        values = column(frame, source)
        problems.add(source, end < 0, "a date before the start", "Correct it.", values=values)
        if layout == "semi-competing":
            problems.add(
                source,
                (end > ends[-1]) & ~(ends[-1] > follow_up),
                f"a date after the terminal event in {sources[-1]!r}",
                "Correct it, or list the terminal endpoint last. If neither event ends the "
                'follow-up of the other, use layout="paired".',
                values=values,
                options=["layout"],
            )
