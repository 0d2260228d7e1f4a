"""Between the days since a date and the time since it, where months are the calendar's.

A month after 15 January is 15 February, and a month after 31 January is the last day of February.
So a renewal falls on a whole number. Part of a month is the days gone over the days that it has.
"""

import numpy as np

from bayes_surv.core.arrays import Array, Floats, Ints
from bayes_surv.core.times import UNITS
from bayes_surv.tables.date_parsing import DAY

#: The units that are counted on the calendar, and the months in each.
MONTHS_IN = {"months": 1, "quarters": 3, "years": 12}


def days_to_time(days: Floats, start: Floats, unit: str) -> Floats:
    """Return the time in `unit` that has passed `days` after `start`, in seconds since 1970."""
    if unit not in MONTHS_IN:
        return days / UNITS[unit]
    months = np.round(days / UNITS["months"])
    months = months - (_days_in(months, start) > days)
    began, ends = _days_in(months, start), _days_in(months + 1, start)
    return (months + (days - began) / (ends - began)) / MONTHS_IN[unit]


def time_to_days(time: Floats, start: Floats, unit: str) -> Floats:
    """Return the days that a `time` in `unit` lasts from `start`, in seconds since 1970."""
    if unit not in MONTHS_IN:
        return time * UNITS[unit]
    months, part = np.divmod(time * MONTHS_IN[unit], 1)
    began, ends = _days_in(months, start), _days_in(months + 1, start)
    return began + part * (ends - began)


def month_number(day: Floats | float) -> Ints:
    """Return the month, counted from January 1970, that holds a day since then."""
    return np.asarray(day).astype(np.int64).astype("M8[D]").astype("M8[M]").astype(np.int64)


def last_day_of(month: Array) -> Floats:
    """Return the last day, since 1970, of a month that is counted from then."""
    return np.asarray(month + 1).astype(np.int64).astype("M8[M]").astype("M8[D]").astype(float) - 1


def same_day_in(month: Array, day: Floats) -> Floats:
    """Return the day in `month` with the number that `day` has in its own, or else its last."""
    day_of_month = day - last_day_of(month_number(day) - 1)
    return np.minimum(last_day_of(month - 1) + day_of_month, last_day_of(month))


def _days_in(months: Floats, start: Floats) -> Floats:
    """Return the days from `start` to its day of the month, a whole number of `months` later."""
    known = np.isfinite(months + start)
    day = np.nan_to_num(start // DAY)
    later = month_number(day) + np.where(known, months, 0)
    return np.where(known, same_day_in(later, day) - day, np.nan)
