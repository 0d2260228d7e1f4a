"""Tables of dates with known hazards, and fits that hold those."""

import numpy as np
import pandas as pd

import bayes_surv as bs
from tests.support import with_draws

AS_OF = "2025-12-31"
RATE = 0.002


def leaving(size=600, january=1.0, seed=0, since="2023-01-01"):
    """Return subjects who leave at `RATE` a day, and so many times that in January."""
    rng = np.random.default_rng(seed)
    days = pd.date_range(since, "2035-12-31")
    reached = np.cumsum(RATE * np.where(days.month == 1, january, 1))
    start = rng.integers((days <= AS_OF).sum(), size=size)
    end = reached.searchsorted(reached[start] + rng.exponential(size=size)).clip(max=len(days) - 1)
    return pd.DataFrame({"start": days[start], "end": days[end], "price": rng.choice([1, 3], size)})


def timed(table, **options):
    return bs.from_dates(
        table, **{"start": "start", "events": {"churn": "end"}, "as_of": AS_OF} | options
    )


def constant(rows, draws=40, rate=RATE, endpoint=None, values=None, **options):
    """Return a fit whose hazard is `rate` in every draw."""
    churn = bs.Endpoint(
        "churn", "churn_time", "churn_event", baseline="exponential", **endpoint or {}
    )
    model = bs.Model(churn, **{"grid_reading": None if churn.renewal else "exact"} | options)
    return with_draws(model, rows, draws, hazard_churn=rate, **values or {})


def line(table, quantity, column="mean"):
    return table.loc[table["quantity"] == quantity, column].to_numpy()
