"""Read when follow-up ended, and the interval in which an event came, for models and curves."""

import numpy as np
import pandas as pd

from bayes_surv.core.arrays import Bools, Floats
from bayes_surv.core.dropping import guard_times
from bayes_surv.core.numbers import distinct, parse_number
from bayes_surv.core.problems import Problems
from bayes_surv.core.times import WIDEST_TIE, read_times


def read_exits(
    time: pd.Series,
    censored_time: pd.Series | None,
    time_lower: pd.Series | None,
    status: Floats,
    problems: Problems,
    unit: str | None,
) -> Floats:
    """Return when each row's follow-up ended, with NaN in each row that has a problem.

    Parameters
    ----------
    time : pandas.Series
    censored_time : pandas.Series or None
        If given, censored rows read it in place of `time`.
    time_lower : pandas.Series or None
        Otherwise, a censored row whose `time` is blank or infinite reads this.
    status : ndarray
        1 for an event, 0 for censoring, and NaN where that is unknown.
    problems : Problems
    unit : str or None
        The unit to which timedeltas are converted.
    """
    second = time_lower if censored_time is None else censored_time
    if second is None:
        times = read_times(time, problems, unit)
        guard_times(problems, time.name, status, hint=True)
        return times
    elsewhere = status == 0
    if censored_time is None:
        elsewhere &= ~has_upper_end(time)
    times = np.full(len(time), np.nan)
    for series, rows in ((time, ~elsewhere & ~np.isnan(status)), (second, elsewhere)):
        times[rows] = read_times(series, problems, unit, rows=rows)[rows]
        guard_times(problems, series.name, status, hint=False)
    return times


def read_lower_ends(
    time_lower: pd.Series,
    time: Floats,
    status: Floats,
    problems: Problems,
    unit: str | None,
    blank_is_exact: bool = False,
) -> Floats:
    """Return the lower end of each row's interval (lower, `time`], or `time` where it is blank.

    Programs mean opposite things by a blank beside an event, so that is refused unless
    `blank_is_exact`. The other arguments are those of `read_exits`.
    """
    if not blank_is_exact:
        problems.add(
            time_lower.name,
            (status == 1) & np.isnan(_cell_numbers(time_lower)),
            "a blank beside an event",
            "The data cannot tell what it means. Write 0 if the event came at any time up to the "
            "upper end (left-censored, as R reads NA), or repeat the upper end if it came at "
            "exactly that time.",
            droppable=False,
        )
    lower = read_times(time_lower, problems, unit, required=False)
    guard_times(problems, time_lower.name, status, hint=False)
    problems.add(
        time_lower.name,
        lower > time * (1 + WIDEST_TIE),
        "a lower end after the upper end",
        "The event came after the lower end, and by the upper: correct or swap them.",
        values=time_lower,
    )
    return np.fmin(lower, time)


def has_upper_end(upper: pd.Series) -> Bools:
    """Mark the intervals whose `upper` end is neither missing, as R's NA is, nor infinite."""
    return _cell_numbers(upper) < np.inf


def _cell_numbers(series: pd.Series) -> Floats:
    """Return each cell's number, or NaN if it is missing. A timedelta or a fault counts as 0."""
    if series.dtype.kind in "iuf":
        return series.to_numpy(np.float64, na_value=np.nan)
    codes, cells = distinct(series)
    return np.array([*(parse_number(cell) or 0.0 for cell in cells), np.nan])[codes]
