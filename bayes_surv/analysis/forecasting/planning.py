"""Two questions to a forecast's futures: when a count is reached, and whether there is room."""

import numpy as np
import pandas as pd
import scipy

from bayes_surv.analysis.forecasting.periods import Periods
from bayes_surv.analysis.intervals import summarise
from bayes_surv.core.arrays import Floats, Ints


def time_of(counts: list[int], events: Floats, periods: Periods, level: float) -> pd.DataFrame:
    """Return when the (draws, periods) `events` reach each of the `counts`.

    A period's events are spread evenly, so the kth of n comes at a Beta(k, n + 1 - k) share of it.
    """
    reached = np.cumulative_sum(events, axis=1, include_initial=True)
    edges = np.append(0, periods.days if periods.dated else periods.ends)
    draws, rng, times = np.arange(len(events)), np.random.default_rng(0), []
    for count in counts:
        period = (reached[:, 1:-1] < count).sum(axis=1)
        later = reached[draws, period + 1] - count
        share = rng.beta(count - reached[draws, period], np.maximum(later + 1, 1))
        times.append(np.where(later < 0, np.inf, edges[period] + share * np.diff(edges)[period]))
    _, lower, upper, median, not_reached = summarise(np.transpose(times), level, True).T
    table = pd.DataFrame({"median": median, "lower": lower, "upper": upper})
    if periods.dated:
        days = np.ceil(table.replace(np.inf, np.nan))
        table = days.apply(pd.to_timedelta, unit="D") + periods.as_of
    return table.assign(not_reached=not_reached).set_axis(pd.Index(counts, name="count"))


def safe_intake(room: Floats, staying: Floats, level: float) -> Ints:
    """Return the most arrivals a period for which there is room, up to each period's end.

    `room` is what the present subjects leave free, and `staying` how many are there for each
    arrival a period. Both are (draws, periods). The arrivals are a Poisson stream, and at each end
    they fit with a probability of `level`.
    """
    intake = np.zeros(room.shape[1], np.int64)
    for step in 2 ** np.arange(32)[::-1]:  # bisection
        fits = scipy.stats.poisson.cdf(room, (intake + step) * staying).mean(axis=0) >= level
        intake += step * fits
    return np.minimum.accumulate(intake)
