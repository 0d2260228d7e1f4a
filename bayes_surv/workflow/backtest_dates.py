"""The earlier dates of a backtest, each with the table as it then stood."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import islice
from numbers import Real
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
from bayes_surv.core.columns import column, fold
from bayes_surv.core.errors import DataError, ModelError
from bayes_surv.core.numbers import read_numbers
from bayes_surv.core.problems import Problems
from bayes_surv.core.times import UNITS
from bayes_surv.data.covariates import covariate_columns
from bayes_surv.data.inspection import outcome_columns
from bayes_surv.spec.model import Model
from bayes_surv.tables.date_parsing import DAY
from bayes_surv.tables.units import ORIGIN, settle_unit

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
    moment = dated.end_of(day)
    coming = Periods.of_calendar(periods or _DEFAULT_PERIODS, period, dated, moment)
    followed = (dated.until - moment) / DAY / UNITS[dated.unit]
    coming = _followed(coming, periods, followed, day, dated.last_day(dated.until))
    table = rewind_dated(dated, day)
    return BacktestDate(
        str(day),
        dict.fromkeys(models, table),
        dated.time_at(moment),
        coming,
        timed_paths(paths, coming, dated.unit, past=True),
    )


def rolling(dated: Dated, asked: str, periods: Any, period: Any) -> tuple[list[Any], Any] | None:
    """Return the dates of a text such as "last 6 quarters", and the periods to judge from each.

    By default those reach up to the next date. None means that the text is of another kind.
    """
    found = re.fullmatch(r"last (\d+) ([a-z]+)", asked.strip().lower())
    if found is None:
        return None
    steps = Periods.of_calendar(1, found[2], dated, dated.until)
    name = Periods.of_calendar(1, period, dated, dated.until).name
    periods = periods or max(round(UNITS[f"{steps.name}s"] / UNITS[f"{name}s"]), 1)
    days = (steps.before(back) for back in range(1, MOST_PERIODS))
    seen = (
        day
        for day in days
        if day
        + Periods.of_calendar(periods, name, dated, dated.end_of(day)).days[-1].astype("m8[D]")
        <= steps.as_of
    )
    return list(islice(seen, count("The number of dates", int(found[1]), 1, 100))), periods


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
        problems = Problems(frame.index)
        began = read_numbers(column(frame, origin), problems)
        problems.refuse()
    else:
        began = np.full(len(frame), number("origin", origin))
    last = float(np.nanmax(began + outcomes_of(model, frame)[0][-1]))
    unit = settle_unit(frame, [model.endpoints[-1].time], model.time_unit)
    coming = Periods.numbered(periods or _DEFAULT_PERIODS, period, unit)
    coming = _followed(coming, periods, last - point, f"{point:g}", f"{last:g}")
    on_the_axis = timed_paths(_from(paths, point), coming, unit, past=True)
    tables = {name: rewind_plain(each, frame, point - began) for name, each in models.items()}
    return BacktestDate(
        int(point) if point % 1 == 0 else point, tables, point - began, coming, on_the_axis
    )


def _from(paths: Any, point: float) -> Any:
    """Return `paths` with their times counted from a `point`. What is no time stays as it is."""
    if not isinstance(paths, Mapping):
        return paths
    return {
        name: {key - point if isinstance(key, Real) else key: value for key, value in path.items()}
        if isinstance(path, Mapping | pd.Series)
        else path
        for name, path in paths.items()
    }


def _followed(coming: Periods, asked: int | None, length: float, day: Any, last: Any) -> Periods:
    """Return the periods that end within the `length` of time that the table has seen."""
    seen = int((coming.ends <= length * (1 + 1e-9)).sum())
    if seen < (asked or 1):
        raise DataError(
            f"The table goes up to {last}, so after {day} it has seen {seen} of the "
            f"{asked or 1} periods. Choose an earlier `as_of`, or fewer or shorter periods.",
            options=["as_of", "periods"],
        )
    return coming.first(seen)


def _require_made_columns(models: Mapping[str, Model], dated: Dated) -> None:
    """Refuse outcomes that cannot be rewound, and covariates that are outcomes."""
    attrs = dated.frame.attrs
    made = [f"{name}_{what}" for name in attrs[ORIGIN]["endpoints"] for what in ("time", "event")]
    made += [attrs.get("start", "entry"), "entry"]
    for name, model in models.items():
        for read in outcome_columns(model):
            if fold(read) not in map(fold, made):
                raise ModelError(
                    f"The model {name!r} reads {read!r}, which `bs.from_dates` did not make. A "
                    "backtest could not take later events out of it."
                )
        for read in covariate_columns(model):
            if (
                fold(read) in map(fold, [*made, attrs["follow_up"], "in_trial"])
                and read != model.start
            ):
                raise ModelError(
                    f"The model {name!r} has {read!r} as a covariate, which holds the future."
                )
