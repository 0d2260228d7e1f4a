"""The earlier dates of a backtest, each with the table as it then stood."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

from bayes_surv.analysis.forecasting.base import timed_paths
from bayes_surv.analysis.forecasting.dated import Dated, read_day
from bayes_surv.analysis.forecasting.periods import MOST_PERIODS, Periods
from bayes_surv.analysis.forecasting.rewinding import outcomes_of, rewind_dated, rewind_plain
from bayes_surv.analysis.prediction.paths import Paths
from bayes_surv.components.component import count, number
from bayes_surv.core.arrays import Floats
from bayes_surv.core.columns import column, is_among
from bayes_surv.core.errors import DataError, ModelError
from bayes_surv.core.numbers import read_numbers
from bayes_surv.core.problems import strictly
from bayes_surv.core.times import UNITS
from bayes_surv.data.covariates import covariate_columns
from bayes_surv.data.inspection import outcome_columns
from bayes_surv.spec.model import Model
from bayes_surv.tables.units import origin_of, settle_unit

_DEFAULT_PERIODS = 12


@dataclass(frozen=True, eq=False)
class BacktestDate:
    """An earlier date.

    Attributes
    ----------
    label : str or float
    tables : dict
        By model, the rows as they stood then. Their index is their position in the whole table.
    now : ndarray
        The time that each row of the whole table had reached.
    periods : Periods
    paths : dict
        By the time after that date.
    """

    label: str | float
    tables: dict[str, pd.DataFrame]
    now: Floats
    periods: Periods
    paths: Paths


def dated_as_of(
    models: Mapping[str, Model], dated: Dated, as_of: Any, periods: Any, period: Any, paths: Any
) -> BacktestDate:
    """Return a date of a table that `from_dates` or `from_changes` made."""
    _require_made_columns(models, dated)
    day = read_day(as_of, "as_of")
    coming = Periods.of_calendar(periods or _DEFAULT_PERIODS, period, dated, day)
    coming = coming.ended_by(dated.until)
    _require_followed(coming, periods, day, dated.last_day(dated.until))
    tables = dict.fromkeys(models, rewind_dated(dated, day))
    now, paths = dated.time_at(coming.moment), timed_paths(paths, coming, 0)
    return BacktestDate(str(day), tables, now, coming, paths)


def rolling(dated: Dated, asked: str, periods: Any, period: Any) -> tuple[list[Any], Any] | None:
    """Return the dates of a text such as "last 6 quarters", and the periods to judge from each.

    By default those reach up to the next date. None means that the text is of another kind.
    """
    found = re.fullmatch(r"last (\d+) ([a-z]+)", asked.strip().lower())
    if not found:
        return None
    steps, judged = (Periods.of_calendar(1, name, dated) for name in (found[2], period))
    periods = periods or max(round(UNITS[f"{steps.name}s"] / UNITS[f"{judged.name}s"]), 1)

    def is_followed(day: np.datetime64) -> bool:
        return (
            len(Periods.of_calendar(periods, period, dated, day).ended_by(dated.until)) == periods
        )

    days = filter(is_followed, map(steps.before, range(1, MOST_PERIODS)))
    return list(islice(days, count("The number of dates", int(found[1]), 1, 100))), periods


def plain_as_of(
    models: Mapping[str, Model],
    frame: pd.DataFrame,
    origin: Any,
    as_of: Any,
    periods: Any,
    period: Any,
    paths: Any,
) -> BacktestDate:
    """Return a point of the axis on which each row's time 0 lies at its `origin`."""
    model = next(iter(models.values()))
    point = number("With `origin`, each `as_of`", as_of)
    if isinstance(origin, str):
        began = strictly(read_numbers, column(frame, origin))
    else:
        began = np.full(len(frame), number("origin", origin))
    last = np.nanmax(began + outcomes_of(model, frame)[0][-1])
    unit = settle_unit(frame, [model.last.time], model.time_unit)
    coming = Periods.numbered(periods or _DEFAULT_PERIODS, period, unit).within(last - point)
    _require_followed(coming, periods, f"{point:g}", f"{last:g}")
    now, paths = point - began, timed_paths(paths, coming, point)
    tables = {name: rewind_plain(each, frame, now) for name, each in models.items()}
    return BacktestDate(int(point) if point.is_integer() else point, tables, now, coming, paths)


def _require_followed(seen: Periods, asked: int | None, day: Any, last: Any) -> None:
    """Refuse a date after which the table has `seen` too few periods."""
    if len(seen) < (needed := asked or 1):
        raise DataError(
            f"The table goes up to {last}, so after {day} it has seen {len(seen)} of the "
            f"{needed} periods. Choose an earlier `as_of`, or fewer or shorter periods.",
            options=["as_of", "periods"],
        )


def _require_made_columns(models: Mapping[str, Model], dated: Dated) -> None:
    """Refuse outcomes that cannot be rewound, and covariates that are outcomes."""
    attrs, endpoints = dated.frame.attrs, origin_of(dated.frame).endpoints
    made = [f"{name}_{what}" for name in endpoints for what in ("time", "event")]
    made += [attrs.get("start", "entry"), "entry"]
    later = [*made, attrs["follow_up"], "in_trial"]
    for name, model in models.items():
        for read in outcome_columns(model):
            if not is_among(read, made):
                raise ModelError(
                    f"The model {name!r} reads {read!r}, which `bs.from_dates` did not make. A "
                    "backtest could not take later events out of it."
                )
        for read in covariate_columns(model):
            if is_among(read, later) and read != model.start:
                raise ModelError(
                    f"The model {name!r} has {read!r} as a covariate, which holds the future."
                )
