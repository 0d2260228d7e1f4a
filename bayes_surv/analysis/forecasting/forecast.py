"""A forecast, from its options to its result. `Fit.forecast` documents it."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from bayes_surv.analysis.forecasting.base import Base
from bayes_surv.analysis.forecasting.dated import Dated, read_day
from bayes_surv.analysis.forecasting.periods import Periods
from bayes_surv.analysis.forecasting.result import Forecast
from bayes_surv.analysis.forecasting.rewinding import rewind_dated
from bayes_surv.analysis.forecasting.totals import totals
from bayes_surv.analysis.prediction import footnotes
from bayes_surv.core.columns import as_frame, find_columns
from bayes_surv.core.errors import DataError, ModelError
from bayes_surv.core.note import Note
from bayes_surv.core.times import UNITS
from bayes_surv.inference.fitted import FittedModel
from bayes_surv.model.states import pays_at_renewals
from bayes_surv.tables.date_parsing import DAY
from bayes_surv.tables.notes import list_rows
from bayes_surv.tables.units import units_differ


def forecast(
    fitted: FittedModel,
    new: Any,
    periods: Any,
    period: Any,
    as_of: Any,
    landmark: Any,
    exact: bool,
    **options: Any,
) -> Forecast:
    """Forecast by the calendar if `new` has its dates and no `landmark` is given."""
    frame = as_frame(pd.DataFrame(index=[0]) if new is None else new)
    if as_of is not None and landmark is not None:
        raise ModelError("Give `as_of` or `landmark`, not both.", options=["as_of", "landmark"])
    dated = Dated.of(frame) if landmark is None else None
    if dated is not None:
        return _by_the_calendar(fitted, dated, periods, period, as_of, exact, options)
    if as_of is not None:
        raise DataError(
            "`as_of` needs a table from `bs.from_dates` or `bs.from_changes`, with its start dates "
            "and its `follow_up` as they were made. For plain times, give `landmark`.",
            options=["as_of", "landmark"],
        )
    if landmark is None:
        landmark = _own_time(fitted, frame)
    numbered = Periods.numbered(periods, period, fitted.resolved.time_unit)
    return forecast_of(Base.of(fitted, frame, landmark, numbered, **options), exact)


def forecast_of(base: Base, exact: bool = False, notes: tuple[str, ...] = ()) -> Forecast:
    """Work out the forecast of a base."""
    request = base.request
    draws = base.draws()
    expected, seen, sampled = totals(base, draws, exact)
    latest = base.history["landmark"].max() + base.periods.ends[-1]
    said = footnotes.shared(request, draws, [*_notes(base), *sampled, *notes], latest)
    return Forecast.of(base, expected, seen, said, exact)


def require_unit(fitted_unit: str | None, dated: Dated) -> None:
    """Refuse dates for a model whose times are in no unit, or in another."""
    if fitted_unit not in UNITS or units_differ(fitted_unit, dated.unit):
        raise DataError(
            f"The table's times are in {dated.unit}, but the model's are in "
            f"{fitted_unit or 'no stated unit'}. Make the table in the model's unit, or count in "
            'numbered periods with landmark="follow_up".',
            options=["landmark"],
        )


def _by_the_calendar(
    fitted: FittedModel,
    dated: Dated,
    number: Any,
    period: Any,
    as_of: Any,
    exact: bool,
    options: Mapping[str, Any],
) -> Forecast:
    require_unit(fitted.resolved.time_unit, dated)
    frame, moment = dated.frame, dated.until
    notes: tuple[str, ...] = ()
    if as_of is not None:
        day = read_day(as_of, "as_of")
        if day > dated.last_day(moment):
            raise DataError(
                f"The table tells who was active up to {dated.last_day(moment)}, and not on {day}. "
                "Use a newer export, or forecast more periods from that date.",
                options=["as_of"],
            )
        moment = min(moment, dated.end_of(day))
    if moment < dated.until:
        frame = rewind_dated(dated, moment)
        later = len(dated.frame) - len(frame)
        notes = (
            Note(
                f"What the table holds of later dates is left out, with {later:,} rows that start "
                "later. The fit may have seen it.",
                advice="bs.backtest fits anew.",
            ),
        )
    periods = Periods.of_calendar(number, period, dated, moment)
    base = Base.of(fitted, frame, frame.attrs["follow_up"], periods, **options)
    rows = base.request.frame.iloc[base.live]
    known = Dated.of(rows)
    if known is not None:
        lost = (known.time_at(moment) - known.follow_up) * UNITS[known.unit] * DAY > 1
        if lost.any():
            raise DataError(
                f"Follow-up ends before {periods.as_of} without an event in "
                f"{list_rows(rows.index[lost])}, so these are not known to be active. Leave them "
                'out, or count from each row\'s own time with landmark="follow_up".',
                options=["as_of", "landmark"],
            )
    return forecast_of(base, exact, notes)


def _own_time(fitted: FittedModel, frame: pd.DataFrame) -> str:
    """Return the column that holds the present time of a subject who has not left."""
    endpoint = fitted.model.endpoints[-1]
    if endpoint.time_columns != [endpoint.time] or not find_columns(frame, endpoint.time):
        raise DataError(
            "A forecast needs each row's present time. Give `landmark`: a column such as the "
            "tenure, or 0 for new subjects.",
            options=["landmark"],
        )
    return endpoint.time


def _notes(base: Base) -> list[str]:
    request = base.request
    ended = request.x.counts.sum() - base.x.counts.sum()
    others = f" {ended:,.0f} others had left." if ended else ""
    notes = [
        base.periods.describe(),
        f"It is of the {base.x.counts.sum():,.0f} subjects who were active then, and adds no new "
        f"ones.{others}",
        *request.counting_from(float(base.history["landmark"].min())),
        Note(
            "`lower` and `upper` bound what will be seen, and `expected_lower` and "
            "`expected_upper` its mean. Both assume that the model goes on to hold.",
            "columns",
        ),
    ]
    if base.valuation is not None:
        resolved = request.fitted.resolved
        clock = resolved.timing(base.x).for_predictions().clocks[-1]
        paid = pays_at_renewals(resolved, clock).any()
        when = "Each renewal is paid in full on its day." if paid else "It accrues over time."
        follows = " It follows its path." if base.history["moves"].size else ""
        notes.append(f"{base.valuation.describe()} {when}{follows}")
    return notes
