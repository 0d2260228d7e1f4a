"""What a prediction knows of a dated row whose landmark is its present: its place on the calendar.

`model/on_calendar.py` reads these keys of a history.

| Key | Holds |
|---|---|
| `began`, `month` | The day of the row's time 0, and the month of its landmark, both since 1970 |
| `shock` | The position of that month among the calendar's multipliers |
| `due` | The time of an end that is already scheduled, or -1 |
| `unforeseen` | For each coming month, the share of the hazard that no notice has foretold |
| `settled` | With `grace`, the continuous time up to which any end would have shown |
| `pending` | The share of the hazard from there to the landmark whose ends have yet to show |
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from bayes_surv.analysis.forecasting.calendar import DAYS, Calendar
from bayes_surv.analysis.forecasting.dated import scheduled_ends
from bayes_surv.core.arrays import Bools, Floats, Ints
from bayes_surv.core.histories import same_time
from bayes_surv.core.note import Note
from bayes_surv.core.times import UNITS
from bayes_surv.data.calendar_months import CalendarMonths
from bayes_surv.data.resolved import ResolvedModel
from bayes_surv.data.subjects import Covariates
from bayes_surv.model.on_calendar import MONTHS_AHEAD
from bayes_surv.tables.date_parsing import DAY
from bayes_surv.tables.months import last_day_of, month_number, same_day_in
from bayes_surv.tables.units import ORIGIN, noted_column, origin_of

_MONTHS_OF_NOTICE = 13


def at_their_present(frame: pd.DataFrame, history: Mapping[str, Floats]) -> Bools:
    """Mark the active rows of a table from `from_dates` whose landmark is their as-of date."""
    follow_up = noted_column(frame, "follow_up")
    if follow_up is None or ORIGIN not in frame.attrs or follow_up.dtype.kind != "f":
        return np.zeros(len(frame), bool)
    return same_time(history["landmark"], follow_up.to_numpy()) & (history["ended"] == 0)


def on_the_calendar(
    resolved: ResolvedModel,
    calendar: Calendar | None,
    frame: pd.DataFrame,
    x: Covariates,
    landmark: Floats,
    present: Bools,
) -> dict[str, Floats]:
    """Return the further keys of the history of some rows, of which the marked are `present`."""
    dates = CalendarMonths.as_recorded(frame, resolved.recording, resolved.time_unit)
    scheduled = scheduled_ends(frame)
    if dates is None or resolved.time_unit not in UNITS or not (calendar or scheduled):
        return {}
    began = dates.start // DAY
    today = began + np.maximum(dates.dates_after(landmark), 0)
    month = month_number(today)
    shock = 1 + month - month_number(calendar.until) if calendar else month
    known = {"began": began, "month": month, "shock": np.where(present, shock, -MONTHS_AHEAD)}
    if not (scheduled or (calendar and len(calendar.terms))):
        return known
    due = dates.count(scheduled[1]) if scheduled else np.nan
    shares = np.ones((len(frame), _MONTHS_OF_NOTICE))
    if calendar:
        if until := origin_of(frame).until:  # One who is in a free trial has yet to reach time 0.
            today = np.minimum(today, (until - dates.timed) // DAY)
        term = x.renewal[-1][:, None]
        ahead = _days_to_renewals(began, month, today, term / dates.day > 27.9)
        term = np.repeat(term, ahead.shape[1], axis=1)
        term[began > today, 0] = -1
        shares = _unforeseen(calendar, ahead, term, bool(scheduled))
        if resolved.model.last.grace:
            # A payment may have failed at the last renewal, and have yet to show.
            clock = resolved.timing(x).clocks[-1]
            passed = clock.since(dates.count(landmark))
            last = clock.record(passed)
            ago = today - began - _days_to(last, dates)
            pending = _unforeseen(calendar, -ago, np.where(last > 0, x.renewal[-1], -1), True)
            pending *= present & (ago >= 0)
            known["settled"] = np.where(pending > 0, clock.period(last)[0], passed)
            known["pending"] = pending
    shares[~present] = 1
    return known | {"due": np.where(present & (due >= 0), due, -1), "unforeseen": shares}


def calendar_notes(calendar: Calendar | None, shared: bool) -> list[str]:
    """Say what a prediction for today's subjects takes from the `calendar`."""
    if calendar is None:
        advice = "Fit the model to a table from bs.from_dates, and save it with its data."
        return [Note("The fit knows no dates, so all months are alike.", advice=advice)] * shared
    day = np.datetime64(int(calendar.until), "D")
    carried = f"It carries the recent level, the season and shared shocks, as seen up to {day}."
    hidden = (
        "The table has far fewer scheduled ends than a month earlier, so it is taken to leave most "
        "out: having given no notice lowers nobody's risk."
    )
    return [*[Note(carried, "calendar")] * shared, *[hidden] * calendar.hides_notice]


def _days_to(renewal: Floats, dates: CalendarMonths) -> Floats:
    """Return the days from each row's start to a renewal on the model's clock."""
    elapsed = replace(dates, counted=dates.counted or dates.monthly).elapsed(renewal)
    return np.round(elapsed / dates.day)


def _days_to_renewals(began: Floats, month: Ints, today: Floats, monthly: Bools) -> Floats:
    """Return the days from today to each month's renewal, or else to its middle."""
    months, today = month[:, None] + np.arange(_MONTHS_OF_NOTICE), today[:, None]
    renewals = same_day_in(months, began[:, None]) - today
    middles = (np.maximum(last_day_of(months - 1), today) + last_day_of(months)) / 2 - today
    return np.where(monthly, renewals, middles)


def _unforeseen(calendar: Calendar, ahead: Floats, term: Floats, has_notice: bool) -> Floats:
    """Return the share of the ends so many days `ahead` that are not known today."""
    shares = np.where(ahead > 0, 1.0, 0.0)
    for value, by_day in zip(calendar.terms, calendar.unforeseen, strict=True):
        shares[term == value] = np.interp(ahead[term == value], DAYS, by_day)
    if calendar.hides_notice or not has_notice:
        shares[ahead > 0] = 1
    return shares
