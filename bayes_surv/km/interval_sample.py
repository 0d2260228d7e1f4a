"""Read times that are known only to lie in an interval."""

import numpy as np
import pandas as pd

from bayes_surv.core.arrays import Bools, Floats
from bayes_surv.core.dropping import guard_times
from bayes_surv.core.numbers import FILL_IN, distinct, parse_number
from bayes_surv.core.problems import Problems
from bayes_surv.core.times import read_exits, read_times, shown_unit
from bayes_surv.km.sample import Reader


class EndsReader(Reader):
    """Reads `lower` and `upper`, where a blank or infinite `upper` means censored at `lower`."""

    time_name = "lower"

    def closed(self) -> Bools:
        """Tell which rows have an upper end, and so an event."""
        codes, cells = distinct(self.column("upper"))
        numbers = map(parse_number, cells)
        # What is no number is a duration, or a fault that reading the times will report.
        present = [number is None or number < np.inf for number in numbers]
        return np.array([*present, False])[codes]

    def exits(self, status: Floats | Bools, unit: str | None) -> Floats:
        numbers = np.asarray(status, np.float64)
        return read_exits(self.columns["upper"], self.columns["time"], numbers, self.problems, unit)

    def lower_ends(self, status: Floats | Bools, time: Floats, unit: str | None) -> Floats:
        series = self.columns["time"]
        found = Problems(series.index)
        blank = np.isnan(read_times(series, found, unit, required=False)) & ~found.invalid
        self.problems.add(
            series.name,
            blank & (status == 1),
            "a missing value, where a left-censored time has 0",
            FILL_IN,
        )
        return _read_lower(series, status, self.problems, unit)


class TimeLowerReader(Reader):
    """Reads a time and an event, with a `time_lower` that is blank where the time is exact."""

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
    lower = read_times(series, problems, unit, required=False)
    guard_times(problems, series.name, np.asarray(status, np.float64), hint=False)
    return lower
