"""The revenue that a forecast's leavers take with them."""

import numpy as np
import pandas as pd

from bayes_surv.analysis.forecasting.base import hazard_columns, paths_of
from bayes_surv.analysis.forecasting.result import Forecast
from bayes_surv.analysis.forecasting.totals import ACTIVE
from bayes_surv.analysis.intervals import summarise
from bayes_surv.analysis.prediction.segments import Segments
from bayes_surv.analysis.prediction.values import RENEWAL, length_of
from bayes_surv.api.fit import Fit
from bayes_surv.core.columns import column
from bayes_surv.core.errors import DataError
from bayes_surv.core.numbers import read_numbers
from bayes_surv.core.problems import Problems
from bayes_surv.core.times import UNITS, one_unit
from bayes_surv.data.renewals import read_renewals
from bayes_surv.report.contents import RevenueAtRisk
from bayes_surv.spec.questions import ForecastQuestion

_VALUE = "value at the start"
# With more distinct values than this, each is rounded to two digits.
_MOST_VALUES = 100


def revenue_at_risk(
    asked: ForecastQuestion, fit: Fit, rows: pd.DataFrame, made: Forecast
) -> RevenueAtRisk | None:
    """Return the present value per time of those who will leave in a forecast that was `made`.

    The subjects are forecast again, split by their value. None if there is no single value, or if
    that makes too many segments.
    """
    if not isinstance(asked.value, str | int | float):
        return None
    resolved, ignored = fit.fitted.resolved, Problems(rows.index)
    if isinstance(asked.value, str):
        values = read_numbers(column(rows, asked.value), ignored, required=False)
    else:
        values = np.full(len(rows), asked.value, float)
    if (per := asked.per) == RENEWAL:  # Terms of different lengths add up only as amounts a month.
        per = "month" if resolved.time_unit in UNITS else None
        terms = read_renewals(fit.model, rows, ignored, resolved.time_unit)[-1]
        values = values * length_of(per or 1, resolved.time_unit, "per")
        values /= resolved.recording.period(terms)
    codes, amounts = pd.factorize(values, use_na_sentinel=False)
    if len(amounts) > _MOST_VALUES:
        amounts = np.array([float(f"{amount:.2g}") for amount in amounts])
    # A path of the value alone plays no part, as the value is that at the start.
    paths = paths_of(asked.paths or {}, hazard_columns(fit.model))
    unasked = dict.fromkeys(["value", "per", "arrivals", "target"])
    by_value = asked.replace(by=[*(asked.by or ()), _VALUE], paths=paths, **unasked)
    try:
        valued = rows.assign(**{_VALUE: amounts[codes]})
        split = fit.forecast(valued, **by_value.arguments, progress=False)
    except DataError:
        return None
    labels = split.segments.labels
    amount = pd.to_numeric(labels[_VALUE], errors="coerce").fillna(0).to_numpy()
    names = Segments(split.segments.codes, labels.drop(columns=_VALUE)).names
    # A column for each segment, and a last one for all of them.
    members = np.column_stack([np.equal.outer(names, made.segments.names), np.ones(len(names))])
    expected, seen = (
        (split.subjects.to_numpy() - draws.sel(quantity=ACTIVE).isel(period=-1).to_numpy())
        @ (amount[:, None] * members)
        for draws in (split.expected_draws, split.draws)
    )
    _, lower, upper = summarise(seen, made.level).T
    table = pd.DataFrame({"mean": expected.mean(axis=0), "lower": lower, "upper": upper})
    per = per or one_unit(resolved.time_unit)
    unit = resolved.time_unit or "units of time"
    words = per.removesuffix("s") if isinstance(per, str) else f"{per:g} {unit}"
    return RevenueAtRisk(table.iloc[-1], table.iloc[:-1], words)
