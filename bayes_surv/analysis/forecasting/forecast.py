"""A forecast, from its options to its result. `Fit.forecast` documents it."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from bayes_surv.analysis.forecasting.arrivals import Arrivals
from bayes_surv.analysis.forecasting.base import Base
from bayes_surv.analysis.forecasting.calendar import Calendar, calendar_of, with_calendar
from bayes_surv.analysis.forecasting.dated import Dated, read_day
from bayes_surv.analysis.forecasting.periods import Periods
from bayes_surv.analysis.forecasting.result import Forecast
from bayes_surv.analysis.forecasting.rewinding import rewind_dated
from bayes_surv.analysis.forecasting.totals import require_room, totals, totals_of_arrivals
from bayes_surv.analysis.prediction import footnotes
from bayes_surv.core.columns import as_frame, find_columns
from bayes_surv.core.errors import DataError, ModelError
from bayes_surv.core.note import Note
from bayes_surv.data.prepare import prepare
from bayes_surv.inference.fitted import FittedModel, FittedRows
from bayes_surv.model.states import pays_at_renewals


def forecast(
    fitted: FittedModel,
    new: Any,
    periods: Any,
    period: Any,
    as_of: Any,
    landmark: Any,
    exact: bool,
    arrivals: Any,
    target: int | None,
    **terms: Any,
) -> Forecast:
    """Forecast by the calendar if `new` has its dates and no `landmark` is given."""
    frame = as_frame(pd.DataFrame(index=[0]) if new is None else new)
    if as_of is not None and landmark is not None:
        raise ModelError("Give `as_of` or `landmark`, not both.", options=["as_of", "landmark"])
    notes = []
    if dated := landmark is None and Dated.of(frame):
        _require_unit(fitted.resolved.time_unit, dated)
        coming = Periods.of_calendar(periods, period, dated, _day(dated, as_of))
        if terms.get("calendar", True):
            fitted = _with_calendar_as_of(fitted, frame, coming)
        if coming.moment < dated.until:
            frame = rewind_dated(dated, coming.as_of)
            later = len(dated.frame) - len(frame)
            statement = (
                f"What the table holds of later dates is left out, with {later:,} rows that start "
                "later. The fit may have seen it."
            )
            notes.append(Note(statement, advice="bs.backtest fits anew."))
        landmark = frame.attrs["follow_up"]
    elif as_of is not None:
        raise DataError(
            "`as_of` needs a table from `bs.from_dates` or `bs.from_changes`, with its start dates "
            "and its `follow_up` as they were made. For plain times, give `landmark`.",
            options=["as_of", "landmark"],
        )
    else:
        landmark = _own_time(fitted, frame) if landmark is None else landmark
        coming = Periods.numbered(periods, period, fitted.resolved.time_unit)
    base = Base.of(fitted, frame, landmark, coming, terms | {"exact": exact})
    return forecast_of(base, arrivals, target, notes)


def forecast_of(
    base: Base, arrivals: Any, target: int | None = None, notes: Sequence[str] = ()
) -> Forecast:
    """Work out the forecast of a base, and of any `arrivals`."""
    require_room(base)
    coming = Arrivals.of(base, arrivals, target)
    expected, seen, sampled = totals(base)
    latest = base.landmark.max() + base.periods.horizon

    def said(whom: str) -> tuple[str, ...]:
        every = [*_notes(base, whom), *sampled, *notes]
        return footnotes.shared(base.request, base.draws, every, latest)

    active = f"It is of the {base.sizes.sum():,.0f} subjects who were active then"
    old = Forecast.of(base, base.segments, expected, seen, said(f"{active}, and adds no new ones."))
    if not coming:
        return old
    only_new = said(f"It is of the new subjects alone. {coming.note}")
    new = Forecast.of(base, coming.base.segments, *totals_of_arrivals(coming, base.draws), only_new)
    both = Note(f"{active}, and of new ones. {coming.note}", advice="`old` and `new` have each.")
    return old.joined_by(new, said(both))


def _require_unit(fitted_unit: str | None, dated: Dated) -> None:
    """Refuse dates for a model whose times are in no unit, or in another."""
    if fitted_unit != dated.unit:
        raise DataError(
            f"The table's times are in {dated.unit}, but the model's are in "
            f"{fitted_unit or 'no stated unit'}. Make the table in the model's unit, or count in "
            'numbered periods with landmark="follow_up".',
            options=["landmark"],
        )


def _day(dated: Dated, as_of: Any) -> np.datetime64 | None:
    """Return the day from which a forecast counts, if one is stated."""
    last = dated.last_day(dated.until)
    day = None if as_of is None else read_day(as_of, "as_of")
    if day is not None and day > last:
        raise DataError(
            f"The table tells who was active up to {last}, and not on {day}. "
            "Use a newer export, or forecast more periods from that date.",
            options=["as_of"],
        )
    return day


def _with_calendar_as_of(fitted: FittedModel, frame: pd.DataFrame, coming: Periods) -> FittedModel:
    """Return the fit with a calendar that knows nothing of the `coming` periods.

    A fit without dates takes the table's, if that has no fewer events than the fitted one had.
    """
    calendar = calendar_of(fitted)
    if calendar is None:
        with suppress(DataError):
            made = prepare(fitted.model, frame, fitted.resolved, new_clusters=True)
            subjects = made.subjects
            if np.sum(subjects.event @ subjects.count) > sum(fitted.resolved.events) - 1:
                calendar = Calendar.of(fitted, FittedRows.of(fitted.model, subjects, made.table))
    known = calendar and calendar.as_of(coming.day)
    return fitted if known is calendar_of(fitted) else with_calendar(fitted, known)


def _own_time(fitted: FittedModel, frame: pd.DataFrame) -> str:
    """Return the column that holds the present time of a subject who has not left."""
    endpoint = fitted.model.last
    if endpoint.time_columns != [endpoint.time] or not find_columns(frame, endpoint.time):
        raise DataError(
            "A forecast needs each row's present time. Give `landmark`: a column such as the "
            "tenure, or 0 for new subjects.",
            options=["landmark"],
        )
    return endpoint.time


def _notes(base: Base, whom: str) -> list[str]:
    gone = [f"{base.others:,.0f} others had left."] * bool(base.others)
    if base.lost:
        gone.append(
            f"{base.lost:,.0f} had been lost to follow-up, and are left out. More are lost at that "
            "rate, and their later events are not counted."
        )
    notes = [
        base.periods.describe(),
        whom,
        *gone,
        *base.request.counting_from(max(base.landmark.min(), 0)),
        Note(
            "`lower` and `upper` bound what will be seen, and `expected_lower` and "
            "`expected_upper` its mean. Both assume that the model goes on to hold.",
            "columns",
        ),
    ]
    if base.valuation:
        resolved = base.resolved
        paid = pays_at_renewals(resolved, resolved.timing(base.x).clocks[-1]).any()
        when = "Each renewal is paid in full on its day." if paid else "It accrues over time."
        follows = " It follows its path." if base.history["moves"].size else ""
        notes.append(f"{base.valuation.describe()} {when}{follows}")
    return notes
