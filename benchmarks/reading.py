"""Show that reading, converting dates and auditing grow linearly with the number of rows.

Run `python benchmarks/reading.py`. Times are CPU seconds, the least of three runs.
"""

import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

import bayes_surv as bs

SIZES = (100_000, 1_000_000)
MODEL = bs.Model(
    bs.Endpoint("downgrade", "downgrade_time", "downgrade_event", formula="plan + fee"),
    bs.Endpoint("churn", "churn_time", "churn_event", formula="plan + fee"),
    cluster="region",
)


def customers(rows: int) -> pd.DataFrame:
    """Simulate a table of customers with identifiers, labels, dates and amounts."""
    rng = np.random.default_rng(1)
    signup = pd.Series(np.datetime64("2020-01-01") + rng.integers(0, 1400, rows))
    lifetime = rng.exponential(700, rows)

    def after(days: np.ndarray, share: float) -> pd.Series:
        return (signup + pd.to_timedelta(days.round(), "D")).where(rng.random(rows) < share)

    return pd.DataFrame(
        {
            "customer": [f"C{number:07}" for number in range(rows)],
            "region": rng.choice([f"Région {number}" for number in range(50)], rows),
            "plan": rng.choice(["basic", "plus", "premium"], rows),
            "fee": rng.lognormal(3, 1, rows).round(6),
            "signup": signup,
            "downgraded": after(lifetime * rng.random(rows), 0.4),
            "churned": after(lifetime, 0.7),
        }
    )


def timed[T](step: Callable[[], T]) -> tuple[T, float]:
    """Return the result of `step`, and its least CPU time."""
    seconds = []
    for _ in range(3):
        began = time.process_time()
        result = step()
        seconds.append(time.process_time() - began)
    return result, min(seconds)


def measure(rows: int, folder: Path) -> dict[str, float]:
    """Time each step on a table of `rows` rows."""
    plain, european = folder / "plain.csv", folder / "european.csv"
    source = customers(rows)
    source.to_csv(plain, index=False)
    source.to_csv(european, index=False, sep=";", decimal=",", encoding="cp1252")
    events = {"downgrade": "downgraded", "churn": "churned"}

    seconds = {}
    _, seconds["pandas.read_csv, for scale"] = timed(lambda: pd.read_csv(plain))
    table, seconds["read_table"] = timed(lambda: bs.read_table(plain))
    _, seconds["read_table, decimal commas"] = timed(
        lambda: bs.read_table(european, encoding="cp1252")
    )
    table, seconds["from_dates"] = timed(
        lambda: bs.from_dates(table, start="signup", events=events, as_of="2024-01-01")
    )
    audit, seconds["audit"] = timed(lambda: bs.audit(MODEL, table))
    if not audit.passed or audit.counts["subjects"] != rows:
        raise SystemExit(repr(audit))
    return seconds


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        results = pd.DataFrame({rows: measure(rows, Path(scratch)) for rows in SIZES})
    results["ratio (10 is linear)"] = results[SIZES[1]] / results[SIZES[0]]
    print(results.round(2).to_string())
