"""Simulate the billing export behind `bs.datasets.billing()`.

Run `python models/make_billing.py` to write the shipped file again. It uses NumPy and not
`bs.simulate`, so that a fit of these data checks the library against separate code.
"""

from pathlib import Path

import numpy as np
import pandas as pd

SUBSCRIPTIONS = 4000
DAYS = pd.date_range("2022-01-01", "2025-12-31")
GROWTH, NEW_YEAR_SIGNUPS = 0.25, 1.5
RATE, YEARLY, ADVERTS, JANUARY, SHOCK_SD = 0.045, 0.5, 1.5, 1.7, 0.08
TRIAL_DAYS, TRIAL_HAZARD, FAILED = 14, 0.35, 0.12
MONTHLY_PRICES = {"basic": 12, "pro": 30}


def simulate(seed: int = 2025) -> pd.DataFrame:
    """Return the export, in which a date is blank if it was not known on the last of `DAYS`."""
    rng = np.random.default_rng(seed)
    pace = np.exp(GROWTH * np.arange(len(DAYS)) / 365) * np.where(
        DAYS.month == 1, NEW_YEAR_SIGNUPS, 1
    )
    created = np.sort(rng.choice(DAYS, SUBSCRIPTIONS, p=pace / pace.sum()))
    channel = rng.choice(["search", "adverts"], SUBSCRIPTIONS, p=[0.6, 0.4])
    plan = rng.choice(list(MONTHLY_PRICES), SUBSCRIPTIONS, p=[0.65, 0.35])
    term = rng.choice([1, 12], SUBSCRIPTIONS, p=[0.75, 0.25])
    trial = rng.random(SUBSCRIPTIONS) < 0.4
    paid_from = pd.DatetimeIndex(created + np.timedelta64(TRIAL_DAYS, "D") * trial)
    ratio = np.where(term == 12, YEARLY, 1) * np.where(channel == "adverts", ADVERTS, 1)
    shocks = rng.lognormal(0, SHOCK_SD, 120)

    # Each leaves at the renewal at which its hazards have used up its own number.
    to_leave = rng.exponential(size=SUBSCRIPTIONS)
    renewal = pd.Series(pd.NaT, range(SUBSCRIPTIONS), paid_from.dtype)
    for months in range(62):
        day = paid_from + pd.DateOffset(months=months)
        calendar = shocks[12 * (day.year - 2022) + day.month] * np.where(day.month == 1, JANUARY, 1)
        hazard = RATE * term * (months % term == 0) if months else TRIAL_HAZARD * trial
        to_leave -= hazard * ratio * calendar
        renewal = renewal.mask(renewal.isna() & (to_leave < 0), day)

    failed = (rng.random(SUBSCRIPTIONS) < FAILED) & (renewal > paid_from)
    ended = renewal + pd.to_timedelta(failed * rng.integers(7, 22, SUBSCRIPTIONS), "D")
    longest = np.where(renewal == paid_from, TRIAL_DAYS, np.where(term == 12, 90, 28))
    cancelled = ended - pd.to_timedelta(~failed * rng.integers(longest), "D")
    dates = {
        "created": pd.Series(created),
        "trial_end": pd.Series(paid_from).where(trial),
        "canceled_at": cancelled.where(cancelled <= DAYS[-1]),
        "ended_at": ended.where(ended <= DAYS[-1]),
    }
    return pd.DataFrame(
        {
            "id": np.arange(1, SUBSCRIPTIONS + 1),
            "channel": channel,
            "plan": plan,
            "interval": np.where(term == 12, "year", "month"),
            "amount": pd.Series(plan).map(MONTHLY_PRICES) * np.minimum(term, 10),
            **{name: days.dt.strftime("%Y-%m-%d").fillna("") for name, days in dates.items()},
        }
    )


if __name__ == "__main__":
    shipped = Path(__file__).parents[1] / "bayes_surv" / "datasets" / "billing.csv"
    simulate().to_csv(shipped, index=False)
