"""Rows rebuilt from the curves of simulated trials, which were drawn and digitised with noise."""

import sys
from functools import partial

import numpy as np
import pandas as pd
from scipy.optimize import brentq

import bayes_surv as bs
from validation import designs
from validation.resuming import repeated

# The SDs of a click, as shares of the two axes: about a pixel of a figure that is 500 wide.
NOISE = 0.002
MONTHS, BETWEEN_NUMBERS = 36, 6


def trial(rng: np.random.Generator, size: int) -> pd.DataFrame:
    """Return two arms of Weibull times, with two years of accrual and some dropout."""
    arm = np.arange(2 * size) % 2
    ratio, shape = np.exp(rng.uniform(-0.7, 0.1) * arm), rng.uniform(0.7, 1.5)
    time = rng.uniform(10, 30) * (rng.exponential(size=len(arm)) / ratio) ** (1 / shape)
    end = np.minimum(rng.uniform(12, MONTHS, len(arm)), rng.exponential(120, len(arm)))
    return pd.DataFrame({"arm": arm, "time": np.minimum(time, end), "event": time < end})


def published(
    rows: pd.DataFrame, rng: np.random.Generator, noise: float = NOISE
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return clicks on both corners of each step and on the curve's end, and the risk table."""
    points, tables = [], []
    for arm, own in rows.sort_values("time").groupby("arm"):
        after = np.cumprod(1 - own["event"].to_numpy() / np.arange(len(own), 0, -1))
        drops, levels = own["time"][own["event"]], np.append(1, after[own["event"]])
        corners = np.column_stack([[0, *drops.repeat(2), own["time"].max()], levels.repeat(2)])
        corners += rng.normal(0, noise, corners.shape) * [MONTHS, 1]
        points.append(pd.DataFrame(corners, columns=["time", "survival"]).assign(arm=arm))
        times = np.arange(0, MONTHS, BETWEEN_NUMBERS)
        at_risk = len(own) - np.searchsorted(own["time"], times)
        tables.append(pd.DataFrame({"arm": arm, "time": times, "at_risk": at_risk}))
    return pd.concat(points, ignore_index=True), pd.concat(tables, ignore_index=True)


def log_hazard_ratio(rows: pd.DataFrame) -> float:
    """Return Cox's estimate for the second arm, with Breslow's ties."""
    treated = pd.factorize(rows["arm"], sort=True)[0] == 1
    time, event = rows["time"].to_numpy(), rows["event"].to_numpy(bool)
    n0, n1 = ((time[own] >= time[event, None]).sum(axis=1) for own in (~treated, treated))
    return brentq(lambda b: (treated[event] - n1 / (n1 + n0 * np.exp(-b))).sum(), -5, 5)


def study(with_events: bool, number: int) -> dict[str, float]:
    """Rebuild one trial of 50 to 400 patients an arm, and compare it with its true rows."""
    rng = np.random.default_rng(number)
    rows = trial(rng, rng.integers(50, 401))
    events = rows.groupby("arm")["event"].sum()
    rebuilt = bs.from_curve(*published(rows, rng), events if with_events else None, by="arm")
    error = log_hazard_ratio(rebuilt) - log_hazard_ratio(rows)
    miscounted = 100 * abs(rebuilt["event"].sum() / events.sum() - 1)
    return {"bias": error, "absolute error": abs(error), "events, % off": miscounted}


def main() -> bool:
    """Run the chosen parts, and return whether the log hazard ratios err by under 0.02."""
    chosen = designs.options(__doc__, ["at_risk", "events_too"])
    good = True
    for part in chosen.parts:
        one = partial(study, part == "events_too")
        found = pd.DataFrame(repeated(chosen.folder, f"curve_{part}", chosen.studies or 200, one))
        print(f"{part}, {len(found)} trials:\n{found.agg(['mean', 'max']).round(4)}", flush=True)
        good &= found["absolute error"].mean() < 0.02
    return bool(good)


if __name__ == "__main__":
    sys.exit(not main())
