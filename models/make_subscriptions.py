"""Simulate the customers behind `bs.datasets.subscriptions()`.

Run `python models/make_subscriptions.py` to write the shipped file again. The script uses NumPy
and not `bs.simulate`, so that a fit of these data checks the library against separate code.

Given its region's frailty u (gamma, mean 1, variance ETA), a customer has constant daily hazards

    downgrade: u * DOWNGRADE["rate"] * exp(DOWNGRADE[plan] + DOWNGRADE["seats"] * seats)
    churn:     u**ALPHA * CHURN["rate"] * exp(CHURN[plan] + CHURN["seats"] * seats)

and a Clayton copula with Kendall's tau TAU joins the two survival functions. A downgrade is seen
only if it comes before churn.
"""

from pathlib import Path

import numpy as np
import pandas as pd

CUSTOMERS = 3000
FIRST_SIGNUP, AS_OF = np.datetime64("2022-01-01"), np.datetime64("2025-12-31")
ETA, ALPHA, TAU = 0.2, 1.0, 0.4
DOWNGRADE = {"rate": 1 / 900, "basic": 0.0, "plus": 0.3, "premium": 0.5, "seats": -0.02}
CHURN = {"rate": 1 / 1000, "basic": 0.0, "plus": -0.3, "premium": -0.6, "seats": -0.03}
REGIONS = [
    "Benelux", "Brazil", "Canada", "France", "Germany", "Iberia",
    "India", "Japan", "Nordics", "Oceania", "UK", "USA",
]  # fmt: skip


def simulate(seed: int = 2025) -> pd.DataFrame:
    """Return one row per customer, with ISO dates that are blank if not reached by `AS_OF`."""
    rng = np.random.default_rng(seed)
    region = rng.choice(len(REGIONS), CUSTOMERS, p=rng.dirichlet(np.full(len(REGIONS), 6)))
    frailty = rng.gamma(1 / ETA, ETA, len(REGIONS))[region]
    plan = rng.choice(["basic", "plus", "premium"], CUSTOMERS, p=[0.5, 0.3, 0.2])
    seats = rng.geometric(0.15, CUSTOMERS)
    signup = FIRST_SIGNUP + np.sort(
        rng.integers((AS_OF - FIRST_SIGNUP).astype(int), size=CUSTOMERS)
    )

    # Marshall and Olkin's construction: one shared gamma variable gives a Clayton pair.
    theta = 2 * TAU / (1 - TAU)
    shared = rng.gamma(1 / theta, size=CUSTOMERS)

    def days(truth: dict[str, float], power: float) -> np.ndarray:
        effect = np.array([truth[name] for name in plan]) + truth["seats"] * seats
        cumulative_hazard = np.log1p(rng.exponential(size=CUSTOMERS) / shared) / theta
        return cumulative_hazard / (frailty**power * truth["rate"] * np.exp(effect))

    def dates(wait: np.ndarray, seen: np.ndarray | bool = True) -> np.ndarray:
        day = signup + np.ceil(wait).astype(int)
        return np.where(seen & (day <= AS_OF), day.astype(str), "")

    downgrade, churn = days(DOWNGRADE, 1), days(CHURN, ALPHA)
    return pd.DataFrame(
        {
            "customer": np.arange(1, CUSTOMERS + 1),
            "region": np.array(REGIONS)[region],
            "plan": plan,
            "seats": seats,
            "signup": signup.astype(str),
            "downgraded": dates(downgrade, downgrade < churn),
            "churned": dates(churn),
        }
    )


if __name__ == "__main__":
    shipped = Path(__file__).parents[1] / "bayes_surv" / "datasets" / "subscriptions.csv"
    simulate().to_csv(shipped, index=False)
