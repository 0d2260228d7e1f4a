"""The forecast of an earlier run, beside what has happened since."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd

from bayes_surv.analysis.forecasting.backtested import beside_actual
from bayes_surv.analysis.forecasting.result import Forecast
from bayes_surv.analysis.forecasting.totals import ARRIVALS
from bayes_surv.core.tidy import MEAN

_COLUMNS = ["as_of", "period", "quantity", *MEAN]


def previous_forecast(name: str, now: Forecast, folders: Iterable[Path]) -> pd.DataFrame | None:
    """Return a model's latest forecast in the `folders` that has whole periods behind it.

    Its lines for those periods gain the `actual` number, and whether that lay `inside`.
    """
    found = []
    for folder in folders if len(now.history) else ():
        # A folder need not hold a forecast, nor one that is still as it was written.
        with suppress(OSError, ValueError, LookupError):
            then = pd.read_csv(
                folder / "tables" / f"{name}.forecast-overall.csv", dtype={"period": str}
            )
            day = np.datetime64(then["as_of"].iloc[0], "D")
            actual = now.actual_since(
                day, then["period"].nunique(), ARRIVALS in set(then["quantity"])
            )
            lines = then[_COLUMNS].merge(actual)
            found += [beside_actual(lines, lines["actual"])] * bool(len(lines))
    return max(found, key=lambda lines: lines["as_of"].iloc[0], default=None)
