"""The revenue that a forecast's leavers take with them."""

from typing import Any

import numpy as np
import pandas as pd

from bayes_surv.analysis.forecasting.base import hazard_columns
from bayes_surv.analysis.forecasting.result import Forecast as ByPeriod
from bayes_surv.analysis.forecasting.totals import ACTIVE
from bayes_surv.analysis.prediction.segments import Segments
from bayes_surv.api.fit import Fit
from bayes_surv.core.columns import column, fold
from bayes_surv.core.errors import DataError
from bayes_surv.core.numbers import read_numbers
from bayes_surv.core.problems import Problems
from bayes_surv.report.sections.forecasts import RevenueAtRisk
from bayes_surv.spec.over_time import Forecasting

_VALUE = "value at the start"
# With more distinct values than this, each is rounded to two digits.
_MOST_VALUES = 100


def revenue_at_risk(
    asked: Forecasting, fit: Fit, rows: pd.DataFrame, made: ByPeriod
) -> RevenueAtRisk | None:
    """Return the present value per time of those who will leave in a forecast that was `made`.

    The subjects are forecast again, split by their value. None if there is no single value, or if
    that makes too many segments.
    """
    if not isinstance(asked.value, str | int | float):
        return None
    values = np.full(len(rows), asked.value, object)
    if isinstance(asked.value, str):
        values = read_numbers(column(rows, asked.value), Problems(rows.index), required=False)
    codes, amounts = pd.factorize(values.astype(float), use_na_sentinel=False)
    if len(amounts) > _MOST_VALUES:
        amounts = np.array([float(f"{own:.2g}") for own in amounts])
    options: Any = asked.options | {"as_of": asked.as_of, "landmark": asked.landmark}
    options |= {"period": asked.period, "paths": _of_hazards(asked, fit), "progress": False}
    try:
        valued = rows.assign(**{_VALUE: amounts[codes]})
        split = fit.forecast(valued, len(made.periods), by=[*asked.by, _VALUE], **options)
    except DataError:
        return None
    labels = split.segments.labels
    amount = pd.to_numeric(labels[_VALUE], errors="coerce").fillna(0).to_numpy()
    names = Segments(split.segments.codes, labels.drop(columns=_VALUE)).names
    # A column for each segment, and a last one for all of them.
    members = np.column_stack([np.equal.outer(names, made.segments.names), np.ones(len(names))])
    expected, seen = (
        (split.subjects.to_numpy() - own.sel(quantity=ACTIVE).isel(period=-1).to_numpy())
        @ (amount[:, None] * members)
        for own in (split.expected_draws, split.draws)
    )
    lower, upper = np.quantile(seen, [(1 - made.level) / 2, (1 + made.level) / 2], axis=0)
    table = pd.DataFrame({"mean": expected.mean(axis=0), "lower": lower, "upper": upper})
    unit = fit.fitted.resolved.time_unit or "units of time"
    per = unit.replace("units", "unit").removesuffix("s") if asked.per is None else asked.per
    per = per.removesuffix("s") if isinstance(per, str) else f"{per:g} {unit}"
    return RevenueAtRisk(table.iloc[-1], table.iloc[:-1], per)


def _of_hazards(asked: Forecasting, fit: Fit) -> dict[str, Any]:
    """Return the paths that move a hazard, and not only the value."""
    read = hazard_columns(fit.model)
    return {name: path for name, path in asked.paths.items() if fold(name) in read}
