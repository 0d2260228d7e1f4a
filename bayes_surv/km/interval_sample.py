"""Read times that are known only to lie in an interval."""

import numpy as np
import pandas as pd

from bayes_surv.core.arrays import Bools, Floats
from bayes_surv.core.dropping import guard_times
from bayes_surv.core.intervals import censoring_times, check_blank_lower
from bayes_surv.core.problems import Problems
from bayes_surv.core.times import read_exits, read_times, shown_unit
from bayes_surv.km.sample import Reader


class EndsReader(Reader):
    """Reads `lower` and `upper`, where a blank or infinite `upper` means censored at `lower`."""

    time_name = "lower"

    def exits(self, status: Floats | Bools, unit: str | None) -> Floats:
        numbers = np.asarray(status, np.float64)
        return read_exits(self.columns["upper"], self.columns["time"], numbers, self.problems, unit)

    def lower_ends(self, status: Floats | Bools, time: Floats, unit: str | None) -> Floats:
        return _read_lower(self.columns["time"], status, self.problems, unit)


class TimeLowerReader(Reader):
    """Reads a time and an event, with a `time_lower` at which a row without a time is censored."""

    def exits(self, status: Floats | Bools, unit: str | None) -> Floats:
        time = self.columns["time"]
        censored_time = self.columns.get("censored_time")
        if censored_time is None:
            censored_time = censoring_times(time, self.column("time_lower"))
        return read_exits(time, censored_time, np.asarray(status, np.float64), self.problems, unit)

    def lower_ends(self, status: Floats | Bools, time: Floats, unit: str | None) -> Floats:
        series = self.column("time_lower").where(status == 1)
        if shown_unit(series) and not unit:
            way_out = "State the unit of the times with `time_unit`."
            what = "timedeltas, while the times are plain numbers"
            self.problems.add_column(series.name, what, way_out, options=["time_unit"])
        lower = _read_lower(series, status, self.problems, unit)
        return np.where(np.isnan(lower), time, lower)


def _read_lower(
    series: pd.Series, status: Floats | Bools, problems: Problems, unit: str | None
) -> Floats:
    check_blank_lower(series, status == 1, problems)
    lower = read_times(series, problems, unit, required=False)
    guard_times(problems, series.name, np.asarray(status, np.float64), hint=False)
    return lower
