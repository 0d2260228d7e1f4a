"""A table as it stood at an earlier moment: nothing that came later is left in it."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from bayes_surv.analysis.forecasting.dated import Dated, scheduled_ends, trial_days
from bayes_surv.core.arrays import Bools, Floats
from bayes_surv.core.columns import as_list, column, optional_column
from bayes_surv.core.errors import DataError
from bayes_surv.core.histories import same_time
from bayes_surv.core.problems import Problems
from bayes_surv.data.outcomes import read_endpoint
from bayes_surv.spec.endpoint import Endpoint
from bayes_surv.spec.model import Model
from bayes_surv.tables.date_parsing import DAY
from bayes_surv.tables.units import noted_column, origin_of, record_unit

# What else `attrs` holds was found in the whole table, and so may tell of later events.
_LAYOUT = ("subject", "start", "entry", "follow_up", "weights", "time_unit")


def rewind_dated(dated: Dated, day: np.datetime64) -> pd.DataFrame:
    """Return a table of `from_dates` or `from_changes` as of an earlier day."""
    frame, moment = dated.frame, dated.end_of(day)
    origin, now = origin_of(frame), dated.time_at(moment)
    tomorrow = (day.astype(float) + 1) * DAY

    def had_come(time: Floats) -> Bools:
        # The midnight that ends a day belongs to the next.
        return np.where(same_time(time, now), not dated.timed, time < now)

    table = _with_only_layout(frame)
    follow_up, reached = frame.attrs["follow_up"], np.maximum(now, 0)
    table[follow_up] = np.fmin(reached, dated.follow_up)
    made = [follow_up]
    for name in origin.endpoints:
        if (time := optional_column(frame, f"{name}_time")) is not None:
            event, known = column(frame, f"{name}_event"), had_come(time.to_numpy())
            table[time.name], table[event.name] = time.where(known, reached), event.where(known, 0)
            made.append(time.name)
    if scheduled := scheduled_ends(frame):
        notice, due = scheduled
        given, event = had_come(notice), origin.terminal("event")
        ends = frame[origin.terminal("time")].where(frame[event] == 1, due)
        if (subject := noted_column(frame, "subject")) is not None:  # Only its last row has it.
            ends = ends.groupby(subject.to_numpy()).transform("max")
        table[origin.terminal("notice")] = np.where(given, notice, np.nan)
        table[origin.terminal("due")] = ends.where(given & (table[event] == 0))
        if (cells := optional_column(frame, origin.notice)) is not None:
            table[cells.name] = cells.where(given)
    if origin.joined:
        table["in_trial"], origin = dated.start >= tomorrow, origin._replace(until=moment)
    for name, dates in dated.dates.items():
        cells = column(frame, name)
        if cells.dtype.kind != "M":  # Fewer texts might no longer tell the day from the month.
            cells = pd.Series(pd.to_datetime(dates.clock, unit="s"), frame.index, name=cells.name)
        table[cells.name] = (
            cells if dates.clock is dated.start else cells.mask(dates.clock >= tomorrow)
        )
    entries = [name for name in map(frame.attrs.get, ("start", "entry")) if name in frame]
    joined = dated.start - trial_days(frame) * DAY
    table = _of_those_seen(table, joined < tomorrow, entries, now)
    record_unit(table, times=made + entries, **origin._replace(after_as_of=None)._asdict())
    return table


def rewind_plain(model: Model, frame: pd.DataFrame, now: Floats) -> pd.DataFrame:
    """Return a table of plain times as it stood when each row was at its time `now`."""
    table = _with_only_layout(frame)
    times, events = outcomes_of(model, frame)
    for endpoint, time in zip(model.endpoints, times, strict=True):
        later = (time > now) & ~same_time(time, now)
        for name in endpoint.time_columns:
            cells = column(table, name)
            table[cells.name] = cells.astype(float).mask(later, now)
        any_event = events[[other.event == endpoint.event for other in model.endpoints]].any(axis=0)
        codes = column(table, endpoint.event)
        censored = _censored_code(endpoint, column(frame, endpoint.event)[~any_event])
        if not isinstance(censored, type(codes.iloc[0])) or codes.dtype == "category":
            codes = codes.astype(object)
        table[codes.name] = codes.mask(later, censored)
    if (follow_up := noted_column(frame, "follow_up")) is not None:
        table[follow_up.name] = np.minimum(follow_up, now)
    return _of_those_seen(table, now >= 0, filter(None, [model.entry, model.start]), now)


def outcomes_of(model: Model, frame: pd.DataFrame) -> tuple[Floats, Bools]:
    """Return the (endpoints, rows) times and events as the table has them; NaN if unreadable."""
    problems = Problems(frame.index)
    read = []
    for endpoint in model.endpoints:
        for name in endpoint.time_columns:
            if column(frame, name).dtype.kind not in "iuf":
                raise DataError(f"Column {name!r} must hold plain numbers here. Convert it first.")
        read.append(read_endpoint(model, endpoint, frame, problems, None))
    if model.invalid == "refuse":
        problems.refuse()
    time, status = np.stack(read, axis=1)
    return time, status == 1


def _with_only_layout(frame: pd.DataFrame) -> pd.DataFrame:
    table = frame.copy(deep=False)
    table.attrs = {key: value for key, value in frame.attrs.items() if key in _LAYOUT}
    return table


def _censored_code(endpoint: Endpoint, seen: pd.Series) -> object:
    """Return a cell that means no event: one that the column has `seen`, if it has any."""
    if seen.notna().any():
        return seen.dropna().iloc[0]
    if endpoint.censored_value is not None:
        return as_list(endpoint.censored_value)[0]
    if endpoint.event_value is not None:
        raise DataError(
            f"Column {seen.name!r} has no censored row to show how one is coded. Give the "
            "endpoint a `censored_value`.",
            options=["censored_value"],
        )
    return {"b": False, "O": "no"}.get(seen.dtype.kind, 0)


def _of_those_seen(
    table: pd.DataFrame, begun: Bools, entries: Iterable[str], now: Floats
) -> pd.DataFrame:
    """Keep the rows that had `begun`, and whose observation had too."""
    for name in entries:
        entry = column(table, name).to_numpy(float)
        begun = begun & ~((entry > 0) & ((entry >= now) | same_time(entry, now)))
    if not begun.any():
        raise DataError("Nobody had started by that date. Check `as_of`.", options=["as_of"])
    return table[begun]
