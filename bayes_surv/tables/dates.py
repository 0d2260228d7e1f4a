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
from bayes_surv.core.times import LAYOUTS, unit_name
from bayes_surv.tables.date_parsing import DAY, NEVER, Moments, month_of, read_dates
from bayes_surv.tables.months import days_to_time
from bayes_surv.tables.notes import list_rows, with_doubts, with_notes
from bayes_surv.tables.silence import refuse_silence
from bayes_surv.tables.units import origin_of, record_unit

_DROP = "leave such rows out with `drop_unobserved=True`."
_LATE = "a start after the as-of date"
_GONE = "follow-up that ended before observation began"
# At a steady rate, ten events all fall in the first of two equal stretches once in 1,024 times.
_EXPECTED_DAYS = 10


def from_dates(
    table: Any,
    *,
    start: str,
    events: Mapping[str, str],
    as_of: str | dt.date,
    unit: str = "days",
    observed_from: str | dt.date | None = None,
    trial: str | None = None,
    notice: str | None = None,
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
        have times of day, a date without one means the end of that day. A date is refused if the
        table's starts and events show that it was exported weeks earlier.
    unit : str
        "days", "weeks", "hours" and so on. "months", "quarters" and "years" are the calendar's,
        from each subject's start: 15 January to 15 February is 1 month.
    observed_from : str or date, optional
        The date on which observation began, or a column. Subjects who started earlier enter late.
    trial : str, optional
        The column with the date on which a free trial ends, and a blank where there was none. Time
        then counts from the first payment, and whoever leaves before it has the event at time 0.
    notice : str, optional
        The column with the date on which the terminal event became known. Notice by `as_of` makes
        a later end certain. If that has no date yet, it comes at the next renewal.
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
        `trial` adds the date `paid_from`, `trial_days`, `had_trial` and `in_trial`. `notice` adds
        the times `<name>_notice` and, for an end that is still to come, `<name>_due`.
        A column that already has one of these names gains `_original`, with a warning.

    Warns
    -----
    DataWarning
        If numbers were taken for dates, with the range that results (also in `attrs["notes"]`).
        If events stop long before `as_of`, but too few to refuse it (also in `attrs["doubts"]`).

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
    if not isinstance(events, Mapping) or not events:
        raise ModelError('`events` must map names to date columns, as in {"churn": "churned"}.')
    if as_of is None:
        raise ModelError(
            "`as_of` is required: the date up to which events are known.", options=["as_of"]
        )
    if notice is not None and layout != "semi-competing":
        raise ModelError(
            f"`notice` is of a terminal event, which the layout {layout!r} lacks.",
            options=["notice", "layout"],
        )

    problems = Problems(frame.index)
    sources = list(events.values())
    billing = [name for name in (trial, notice) if name is not None]
    columns = {name: column(frame, name) for name in (start, *sources, *billing)}
    dates, last_year = _read(frame, columns, as_of, observed_from, date_order, problems)
    if any(not problem.droppable for problem in problems):
        problems.refuse()
    joined = dates[start]
    began = joined if trial is None else _first_payments(joined, dates[trial])
    free_days = np.nan_to_num(began.days_since(joined))
    for source in filter(None, [trial, *sources]):
        early, cells = dates[source].days_since(joined) < 0, columns[source]
        problems.add(source, early, "a date before the start", "Correct it.", values=cells)
    happened = [dates[source] for source in sources]
    until = dates["`as_of`"]
    states_time = until.has_times_of_day or (last_year and isinstance(as_of, str) and ":" in as_of)
    timed = any(event.has_times_of_day for event in happened)
    whole_day = timed and not states_time
    until = until.later(DAY * whole_day)
    follow_up = until.days_since(began)
    ends = _days_to_events(happened, began, layout, until if whole_day else None)
    times, flags = _censor(ends, follow_up, layout)
    times = np.maximum(times, 0)
    entry = np.zeros(len(frame))
    if observed_from is not None:
        entry = np.maximum(dates["`observed_from`"].days_since(began), 0)

    for name, needed in ((start, began.clock), (as_of, times.sum(axis=0)), (observed_from, entry)):
        problems.add(name, np.isnan(needed) & ~problems.invalid, "a missing date", FILL_IN)
    if layout == "semi-competing":
        _check_order([columns[source] for source in sources], ends, follow_up, problems)
    # The midnight that ends a day belongs to the next.
    is_before = np.less_equal if whole_day else np.less
    late = is_before(until.days_since(joined), 0)
    gone = (entry > 0) & (entry >= times.max(axis=0)) & ~late
    if not drop_unobserved:
        way_out = (
            "Move `as_of` to the date up to which this table is complete; the latest start is "
            f"{_latest(joined.clock[late])}. Or else {_DROP}"
        )
        problems.add(start, late, _LATE, way_out, options=["as_of", "drop_unobserved"])
        way_out = f"Correct it, or {_DROP}"
        problems.add(sources[-1], gone, _GONE, way_out, options=["drop_unobserved"])
    problems.refuse()
    kept = ~(late | gone)
    if not kept.any():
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
    facts: dict[str, Any] = {"endpoints": list(map(str, events)), "timed": timed}
    given = np.full(len(frame), np.nan) if notice is None else dates[notice].days_since(began)
    given[given > follow_up] = np.nan
    after[-1] &= np.isnan(given)
    cutoff = until.clock[0]
    is_shared = (until.clock == cutoff).all()
    if after.any() and is_shared:
        # No warning, as looking back to an earlier date is often meant. The commands print it.
        facts["after_as_of"] = _count_of_later_events(sources, happened, after)
    elif after.any():
        # A last contact is often the last visit alive, and then it would hide every death.
        rows = list_rows(frame.index[after.any(axis=0)])
        notes.append(f"Events after {as_of!r} are censored: {rows}.")

    new: dict[str, Any] = {}
    for name, time, flag in zip(events, days_to_time(times, began.clock, unit), flags, strict=True):
        new |= {f"{name}_time": time, f"{name}_event": flag.astype(np.int64)}
    new["follow_up"] = days_to_time(np.maximum(follow_up, 0), began.clock, unit)
    if observed_from is not None:
        new["entry"] = days_to_time(entry, began.clock, unit)
    made = [name for name in new if not name.endswith("_event")]
    read_from = [columns[name].name for name in dict.fromkeys((start, *sources))]
    if notice is not None:
        due = np.where(np.isnan(given) | flags[-1], np.nan, np.fmax(ends[-1], times[-1]))
        for what, days in (("notice", given), ("due", due)):
            new[f"{list(events)[-1]}_{what}"] = days_to_time(days, began.clock, unit)
        facts["notice"] = str(columns[notice].name)
    if trial is not None:
        new["paid_from"] = pd.to_datetime(began.clock, unit="s")
        in_trial = is_before(follow_up, 0)
        new |= {"trial_days": free_days, "had_trial": free_days > 0, "in_trial": in_trial}
        facts |= {"joined": str(read_from[0]), "until": float(np.nanmax(until.clock))}
        read_from[0] = "paid_from"
    result = add_columns(frame, new, notes)[kept]
    result.attrs.pop("entry", None)
    result.attrs["follow_up"] = "follow_up"
    if entry[kept].any():
        result.attrs["entry"] = "entry"
    record_unit(result, unit, made, read_from, date_order=date_order, last_year=last_year, **facts)
    if is_shared and "rows_in_all" not in frame.attrs:  # One batch of a sorted file cannot tell.
        recorded = np.array([event.clock for event in happened])
        if notice is not None:  # A scheduled end lies after the export, but its notice does not.
            recorded[-1] = np.fmin(recorded[-1], dates[notice].clock)
        recorded[recorded >= NEVER] = np.nan
        entered = np.where(entry > 0, began.clock + entry * DAY, joined.clock)
        refuse_silence(
            joined.clock // DAY, entered // DAY, recorded // DAY, cutoff // DAY - whole_day
        )
    if is_shared:
        origin = began.clock[kept] / DAY
        exits = origin + times[:, kept]
        doubts = _stale_export(
            origin + entry[kept], exits.max(axis=0), exits[flags[:, kept]], cutoff / DAY
        )
        with_doubts(result, doubts)
    return with_notes(result, notes)


def source_dates(
    frame: pd.DataFrame, problems: Problems, order: str | None = None
) -> dict[str, Moments]:
    """Read again the dates from which `from_dates` made a table, with the starts first.

    An event's column that has been dropped is passed over. `order` serves if none was stated then,
    since fewer rows may no longer show it.
    """
    origin = origin_of(frame)
    names = [origin.start, *(name for name in origin.sources if find_columns(frame, name))]
    columns = {name: column(frame, name) for name in names}
    return read_dates(columns, problems, origin.date_order or order, origin.last_year)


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


def _first_payments(joined: Moments, trial_end: Moments) -> Moments:
    """Return the end of each free trial, and the start where there was none."""
    free = trial_end.clock < NEVER
    clock = np.where(free & ~np.isnan(joined.clock), trial_end.clock, joined.clock)
    return Moments(clock, np.where(free, trial_end.offset, joined.offset))


def _latest(clock: Floats) -> str:
    return str(clock.max().astype("M8[s]")).removesuffix("T00:00:00") if len(clock) else ""


def _read(
    frame: pd.DataFrame,
    columns: dict[str, pd.Series],
    as_of: object,
    observed_from: object,
    order: str | None,
    problems: Problems,
) -> tuple[dict[str, Moments], int | None]:
    """Read `columns`, and the two options that are either a date or a column.

    Also return the year of `as_of` if it is a date, and None if it is a column.
    """
    named, fixed = {}, {}
    for option, value in (("`as_of`", as_of), ("`observed_from`", observed_from)):
        if isinstance(value, str) and find_columns(frame, value):
            named[option] = column(frame, value)
        elif value is not None:
            fixed[option] = _one_date(frame, option, value, order)
    last_year = None
    if until := fixed.get("`as_of`"):
        last_year = 1970 + int(until.clock[0] / DAY // 365.25)
    return fixed | read_dates(columns | named, problems, order, last_year), last_year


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
    return date


def _days_to_events(
    events: list[Moments], began: Moments, layout: str, midnight: Moments | None
) -> Floats:
    """Return the (events, subjects) days from the start, NaN where there is no event.

    If follow-up ends at a `midnight`, each event's own clock says whether it came before that.
    """
    clocks = np.array([event.clock for event in events])
    ends = np.where(clocks < NEVER, [event.days_since(began) for event in events], np.nan)
    if midnight:
        follow_up = midnight.days_since(began)
        bounded = [np.minimum(ends, follow_up), np.maximum(ends, np.nextafter(follow_up, np.inf))]
        ends = np.select([clocks < midnight.clock, clocks >= midnight.clock], bounded, ends)
    if layout == "semi-competing":
        # A terminal date without a time is no earlier than a first event on that date.
        ends = np.where([events[-1].days_since(event) == 0 for event in events], ends[-1], ends)
    return ends


def _count_of_later_events(sources: list[str], events: list[Moments], after: Bools) -> str:
    counts = (f"{n:,} in {name!r}" for name, n in zip(sources, after.sum(axis=1), strict=True) if n)
    latest = _latest(np.array([event.clock for event in events])[after])
    return (
        f"Events after the as-of date are censored: {' and '.join(counts)}, the latest on {latest}."
    )


def _censor(ends: Floats, follow_up: Floats, layout: str) -> tuple[Floats, Bools]:
    """Return each endpoint's time, and whether its event was seen then."""
    stop = follow_up
    if layout != "paired":
        stop = np.fmin(stop, np.fmin.reduce(ends if layout == "competing" else ends[-1:]))
    # Without an as-of date, the follow-up is known only where an event ended it.
    seen = (ends <= stop) | (np.isnan(stop) & np.isfinite(ends))
    return np.where(seen, ends, stop), seen


def _check_order(
    events: list[pd.Series], ends: Floats, follow_up: Floats, problems: Problems
) -> None:
    """Record the `events` that follow the terminal one, which is the last, if that was seen."""
    terminal = ends[-1]
    for cells, end in zip(events, ends, strict=True):
        problems.add(
            cells.name,
            (end > terminal) & ~(terminal > follow_up),
            f"a date after the terminal event in {events[-1].name!r}",
            "Correct it, or list the terminal endpoint last. If neither event ends the "
            'follow-up of the other, use layout="paired".',
            values=cells,
            options=["layout"],
        )


def _stale_export(entered: Floats, left: Floats, events: Floats, as_of: float) -> list[str]:
    """Return a sentence if the stretch before `as_of` is too empty for the rate before it.

    Days with an event are counted, not events, so that weekends and monthly billing make no gap.

    Parameters
    ----------
    entered, left : ndarray
        When each subject's follow-up began and ended, in days since 1970, as are the others.
    events : ndarray
        When each event was seen.
    as_of : float
    """
    last = min(max(entered.max(), events.max(initial=-np.inf)), as_of)
    gap = as_of - last

    def time_at_risk(start: float) -> float:
        return float((left.clip(start, start + gap) - entered.clip(start, start + gap)).sum())

    recent = events[events > last - gap]
    days = len(np.unique(np.floor(recent)))
    if days < _EXPECTED_DAYS or days * time_at_risk(last) < _EXPECTED_DAYS * time_at_risk(
        last - gap
    ):
        return []
    return [
        f"Nobody starts or has an event between {month_of(last * DAY)} and the as-of date, "
        f"{gap:,.0f} days later, though the {gap:,.0f} days before had {len(recent):,} events. "
        "If the table was exported earlier, survival is overstated: give the date of the export "
        "as the as-of date."
    ]
