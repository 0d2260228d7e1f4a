"""Refusing an as-of date that lies after the export, where the table's own dates show that."""

import numpy as np

from bayes_surv.core.arrays import Floats
from bayes_surv.core.errors import DataError
from bayes_surv.core.times import UNITS

# Holidays lengthen a pause by some days, and chance may take away a few events.
_LEEWAY_DAYS, _MISSED_EVENTS = 14, 30


def refuse_silence(joined: Floats, entered: Floats, recorded: Floats, as_of: float) -> None:
    """Refuse a last stretch without a start or an event, unless the table's past explains it.

    The past explains it if the year before had a pause in events about as long, as when dates are
    rounded to months or renewals have a season. It also does if few events were to be expected.

    Parameters
    ----------
    joined, entered : ndarray
        When each subject started, and when its observation did, in days since 1970.
    recorded : ndarray
        The (endpoints, subjects) days on which events became known, also after `as_of`; or NaN.
    as_of : float
    """
    # The first start opens the first pause.
    days = np.unique(np.append(recorded[np.isfinite(recorded)], joined.min()))
    last = max(days[-1], joined.max())
    silence = as_of - last
    pauses = np.diff(days)[days[1:] > last - UNITS["years"]]
    if silence <= pauses.max(initial=0) + _LEEWAY_DAYS:
        return
    expected = _expected(joined, entered, np.fmin.reduce(recorded), last, silence)
    if expected >= _MISSED_EVENTS:
        day = np.datetime64(int(last), "D")
        raise DataError(
            f"The table records no start and no event after {day}, though its recent pace would "
            f"give {expected:,.0f} events or more in the {silence:,.0f} days to the as-of date. "
            "Everyone would count as having stayed through days that nobody observed. Set `as_of` "
            f"to the date of the export, or to {day}.",
            options=["as_of"],
        )


def _expected(joined: Floats, entered: Floats, first: Floats, last: float, length: float) -> float:
    """Return how many `first` events of the `length` of time up to `last` would recur after it.

    Each counts for less if fewer subjects now pass its tenure, so a cohort may outlive its risk.
    The busiest day is left out, since it may be a single batch.
    """
    recent = first > last - length
    tenure = (first - joined)[recent]

    def passing(start: float) -> Floats:
        since = np.maximum(entered, start) - joined
        until = np.fmin(first, start + length) - joined
        opened, closed = np.sort([since[since < until], until[since < until]])
        return opened.searchsorted(tenure) - closed.searchsorted(tenure)

    shares = np.minimum(passing(last) / np.maximum(passing(last - length), 1), 1)
    by_day = np.bincount(np.unique(first[recent], return_inverse=True)[1], shares)
    return by_day.sum() - by_day.max(initial=0)
