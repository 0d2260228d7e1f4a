"""Simulate the customers behind `bs.datasets.subscriptions()`, with their usage and prices.

Run `python models/make_subscriptions.py` to write the shipped files again. The script uses NumPy
and not `bs.simulate`, so that a fit of these data checks the library against separate code.

Given its region's frailty u (gamma, mean 1, variance ETA), a customer has the monthly hazards

    downgrade: u * DOWNGRADE["rate"] * exp(plan + seats + usage)
    churn:     u * CHURN["rate"] * exp(plan + seats + usage + contract) * (price / first price)**1.5

with the effects in DOWNGRADE and CHURN. A Clayton copula with Kendall's tau TAU joins the two
survival functions. A downgrade can come on any day before churn. Churn comes only at a renewal,
which is decided under the usage and the price of that day. In January its hazard is JANUARY times
as high.
"""

from pathlib import Path

import numpy as np
import pandas as pd

CUSTOMERS = 3000
FIRST_SIGNUP, AS_OF = np.datetime64("2022-01-01"), np.datetime64("2025-12-31")
ETA, TAU = 0.2, 0.4
DOWNGRADE = {"rate": 0.012, "plan": [0, 0.3, 0.5], "seats": -0.02, "usage": [0, 0.3, 0.6]}
CHURN = {"rate": 0.018, "plan": [0, -0.3, -0.6], "seats": -0.03, "usage": [0, 0.5, 1.0]}
ANNUAL, ELASTICITY, JANUARY = -0.5, 1.5, 1.5
PLANS = np.array(["basic", "plus", "premium"])
USAGE = np.array(["daily", "weekly", "rare"])
# On the first of each month, this share of the customers draw their usage anew.
USAGE_SHARES, REDRAWN = [0.4, 0.35, 0.25], 0.1
PRICES = {"2022-01-01": [20, 35, 60], "2024-04-01": [24, 42, 72], "2025-08-01": [30, 52, 90]}
REGIONS = [
    "Benelux", "Brazil", "Canada", "France", "Germany", "Iberia",
    "India", "Japan", "Nordics", "Oceania", "UK", "USA",
]  # fmt: skip


def simulate(seed: int = 2025) -> dict[str, pd.DataFrame]:
    """Return the three tables by their files' names. Dates are blank if not reached by `AS_OF`."""
    rng = np.random.default_rng(seed)
    region = rng.choice(len(REGIONS), CUSTOMERS, p=rng.dirichlet(np.full(len(REGIONS), 6)))
    frailty = rng.gamma(1 / ETA, ETA, len(REGIONS))[region]
    plan = rng.choice(3, CUSTOMERS, p=[0.5, 0.3, 0.2])
    seats = rng.geometric(0.15, CUSTOMERS)
    term = rng.choice([1, 12], CUSTOMERS, p=[0.7, 0.3])
    days = (AS_OF - FIRST_SIGNUP).astype(int)
    signup = FIRST_SIGNUP + np.sort(rng.integers(days, size=CUSTOMERS)).astype("m8[D]")
    first_usage = rng.choice(3, CUSTOMERS, p=USAGE_SHARES)

    # Marshall and Olkin's construction: one shared gamma variable gives a Clayton pair. Each event
    # comes when its cumulative hazard has used up the customer's own number.
    theta = 2 * TAU / (1 - TAU)
    shared = rng.gamma(1 / theta, size=CUSTOMERS)
    to_downgrade, to_churn = np.log1p(rng.exponential(size=(2, CUSTOMERS)) / shared) / theta

    def hazard(truth: dict, usage: np.ndarray) -> np.ndarray:
        effect = np.take(truth["plan"], plan) + np.take(truth["usage"], usage)
        return frailty * truth["rate"] * np.exp(effect + truth["seats"] * seats)

    usage = first_usage
    first_price = price = np.take(PRICES[str(FIRST_SIGNUP)], plan)
    downgraded, churned = np.full((2, CUSTOMERS), "NaT", "M8[D]")
    began = pd.DatetimeIndex(signup)
    day_of_month, month = began.day.to_numpy(), (12 * began.year + began.month).to_numpy()
    changes = []
    for today in pd.date_range(FIRST_SIGNUP, AS_OF):
        day = np.datetime64(today, "D")
        active = (signup < day) & np.isnat(churned)
        to_downgrade -= active * hazard(DOWNGRADE, usage) * 12 / 365.25
        tenure = 12 * today.year + today.month - month
        its_day = np.minimum(day_of_month, today.days_in_month) == today.day
        renews = active & its_day & (tenure % term == 0)
        ratio = np.exp(ANNUAL * (term == 12)) * (price / first_price) ** ELASTICITY
        ratio = ratio * (JANUARY if today.month == 1 else 1)
        to_churn -= renews * term * hazard(CHURN, usage) * ratio
        downgraded[active & (to_downgrade < 0) & np.isnat(downgraded)] = day
        churned[renews & (to_churn < 0)] = day
        # What is dated today holds from tomorrow.
        price = np.take(PRICES[str(day)], plan) if str(day) in PRICES else price
        if today.day == 1:
            redrawn = active & np.isnat(churned) & (rng.random(CUSTOMERS) < REDRAWN)
            new = np.where(redrawn, rng.choice(3, CUSTOMERS, p=USAGE_SHARES), usage)
            changes += [(i + 1, str(day), USAGE[new[i]]) for i in np.flatnonzero(new != usage)]
            usage = new

    customers = {
        "customer": np.arange(1, CUSTOMERS + 1),
        "region": np.array(REGIONS)[region],
        "plan": PLANS[plan],
        "seats": seats,
        "contract": np.where(term == 12, "annual", "monthly"),
        "term_months": term,
        "usage": USAGE[first_usage],
        "signup": signup.astype(str),
        "downgraded": np.where(np.isnat(downgraded), "", downgraded.astype(str)),
        "churned": np.where(np.isnat(churned), "", churned.astype(str)),
    }
    prices = [(day, *own) for day, each in PRICES.items() for own in zip(PLANS, each, strict=True)]
    return {
        "subscriptions": pd.DataFrame(customers),
        "subscription_usage": pd.DataFrame(changes, columns=["customer", "date", "usage"]),
        "subscription_prices": pd.DataFrame(prices, columns=["date", "plan", "price"]),
    }


if __name__ == "__main__":
    for name, table in simulate().items():
        shipped = Path(__file__).parents[1] / "bayes_surv" / "datasets" / f"{name}.csv"
        table.to_csv(shipped, index=False)
