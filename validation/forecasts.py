"""Forecasts with the calendar and arrivals, on real tables and on simulated ones.

The parts lapses, shelter and billing are skipped unless BAYES_SURV_SHARED names their folder.
"""

import os
import sys
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import bayes_surv as bs
from bayes_surv.analysis.forecasting.backtested import accuracy
from validation import designs
from validation.resuming import repeated

SAMPLING = {"seed": 1, "method": "laplace", "progress": False}
# Each real table's file, dates, formula, months to forecast, and dates to forecast from.
REAL = {
    "lapses": (
        "lapses.csv",
        {"start": "issue_date", "events": {"left": "ended"}, "as_of": "2008-12-31"},
        "gender + premium_frequency + risk_state + underwriting_age + acc_death_rider",
        12,
        pd.date_range("1999-12-31", "2007-12-31", freq="6ME"),
    ),
    "shelter": (
        "shelter_dogs.csv",
        {"start": "intake_date", "events": {"left": "outcome_date"}, "as_of": "2024-12-31"},
        "age + kind + well",
        1,
        pd.date_range("2021-12-31", "2024-10-31", freq="ME"),
    ),
}
BILLING = """
[data.dates]
start = "created"
events = { churn = "ended_at" }
trial = "trial_end"
notice = "canceled_at"
as_of = 2026-12-31
unit = "months"

[[models.main.endpoints]]
name = "churn"
formula = "interval + plan + sessions_wk1 + returning"
strata = "had_trial"
renewal = "interval"
grace = "21 days"

[sampling]
seed = 1

[forecast]
value = "amount"
per = "renewal"
arrivals = true

[backtest]
as_of = "last 12 quarters"
value = "amount"
per = "renewal"
arrivals = true
"""
LEAVING = partial(bs.Endpoint, "left", "left_time", "left_event")


def shared(name: str) -> Path:
    """Return the path of an outside table."""
    return Path(os.environ["BAYES_SURV_SHARED"], "data", name)


def real_date(part: str, number: int) -> dict[str, Any]:
    """Backtest a real table from one date, and forecast from that fit without the calendar too."""
    file, dates, formula, periods, days = REAL[part]
    rows = bs.from_dates(pd.read_csv(shared(file)), **dates)
    model = bs.Model(LEAVING(formula=formula))
    tested = bs.backtest(model, rows, days[number], periods, arrivals=True, **SAMPLING)
    (fit,) = tested.fits.values()
    plain = fit.forecast(fit.data, periods, calendar=False, progress=False).leavers
    line = tested.table.iloc[0][["forecast", "lower", "upper", "actual", "recent_rate"]].to_dict()
    active = tested.overall.query("quantity == 'active'").iloc[-1]
    present = active[["mean", "lower", "upper", "actual"]].rename({"mean": "forecast"}).to_dict()
    return {
        "leavers": line,
        "leavers, calendar=False": line | plain.rename({"mean": "forecast"}).to_dict(),
        "active, with arrivals": present | {"recent_rate": float(tested.table["subjects"].iloc[0])},
    }


def real(part: str, folder: str, studies: int | None) -> bool:
    """Judge the total leavers, and the number active. The latter's rival is "as many as today"."""
    found = repeated(folder, part, studies or len(REAL[part][-1]), partial(real_date, part))
    lines = pd.DataFrame([{"model": key, **line} for one in found for key, line in one.items()])
    table = accuracy(lines, 0.95)
    print(table.to_string())
    default, plain, active = table.itertuples()
    judged = [default, active] if part == "shelter" else [default]
    better = all(line.held >= 0.85 and line.error < line.recent_rate_error for line in judged)
    return better and default.interval_score <= plain.interval_score / 2


def billing(*_: Any) -> bool:
    """Run an analysis file on a billing export, and count the monthly intervals that held."""
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "billing.toml")
        file.write_text(BILLING)
        done = bs.run(file, shared("billing_export.csv"), Path(folder, "out"), progress=False)
    print(done.forecasts["main"].total, done.backtest.accuracy, done.backtest.coverage, sep="\n")
    held = done.backtest.coverage.set_index("quantity")["held"]
    return bool(held[["churn", "revenue"]].between(0.85, 0.99).all())


def alike_months(number: int) -> dict[str, Any]:
    """Backtest six months of 2,000 customers over three years, whose months are all alike."""
    rng = np.random.default_rng(number)
    start = pd.Timestamp("2022-07-01") + pd.to_timedelta(rng.integers(1096, size=2000), "D")
    plus = rng.integers(2, size=len(start))
    days = np.ceil(900 * np.exp(0.5 * plus) * rng.weibull(0.8, len(start))).clip(max=5000)
    table = pd.DataFrame({"start": start, "end": start + pd.to_timedelta(days, "D"), "plus": plus})
    rows = bs.from_dates(table, start="start", events={"left": "end"}, as_of="2025-12-31")
    sampling = SAMPLING | {"seed": number}
    tested = bs.backtest(bs.Model(LEAVING(formula="plus")), rows, "2025-06-30", 6, **sampling)
    (fit,) = tested.fits.values()
    plain = fit.forecast(fit.data, 6, calendar=False, progress=False).table
    plain, months = (each.query("quantity == 'left'") for each in (plain, tested.overall))
    return {
        "months held": float(months["inside"].mean()),
        "totals held": float(tested.accuracy["held"].iloc[0]),
        "width": (months["upper"] - months["lower"]).mean(),
        "width, calendar=False": (plain["upper"] - plain["lower"]).mean(),
    }


def alike(part: str, folder: str, studies: int | None) -> bool:
    """Judge what the calendar costs where there is none."""
    means = pd.DataFrame(repeated(folder, part, studies or 100, alike_months)).mean()
    print(means.to_string())
    held = means[["months held", "totals held"]].between(0.92, 0.99).all()
    return bool(held and means["width"] <= 1.3 * means["width, calendar=False"])


def interim_look(baseline: str, number: int) -> dict[str, Any]:
    """Date a trial's 300th event, from a look at 18 months. It recruits 25 a month, up to 600."""
    rng = np.random.default_rng(number)
    first, look = pd.Timestamp("2023-01-01"), pd.Timestamp("2024-06-30")
    start = np.floor(np.cumsum(rng.exponential(365.25 / 300, 600)))
    arm = rng.integers(2, size=len(start))
    event = start + np.ceil(rng.exponential(730 / 0.75**arm))
    lost = start + np.ceil(rng.exponential(365.25 / 0.05, len(start))).clip(max=9000)
    days = {"start": start, "event": np.where(event <= lost, event, np.nan), "seen": lost}
    table = pd.DataFrame({name: first + pd.to_timedelta(day, "D") for name, day in days.items()})
    truth = table["event"].sort_values().iloc[299]
    table = table.assign(arm=arm, seen=table["seen"].clip(upper=look))[table["start"] <= look]
    table["event"] = table["event"].where(table["event"] <= look)
    rows = bs.from_dates(table, start="start", events={"left": "event"}, as_of="seen")
    model = bs.Model(LEAVING(formula="arm", baseline=baseline))
    fit = bs.fit(model, rows, **SAMPLING | {"seed": number})
    recruiting = {"arrivals": True, "target": 600, "draws": 400, "progress": False}
    outlook = fit.forecast(rows, 12, period="quarter", **recruiting)
    dates = outlook.date_of(300 - int(rows["left_event"].sum())).iloc[0]
    # A limit past the forecast's three years is blank.
    lower, median, upper = (
        1096 if pd.isna(dates[key]) else (dates[key] - look).days
        for key in ("lower", "median", "upper")
    )
    wait = (truth - look).days
    return {
        "held": lower <= wait <= upper,
        "days to wait": wait,
        "bias": median - wait,
        "error": abs(median - wait),
        "width": upper - lower,
        "open": upper == 1096,
    }


def trials(part: str, folder: str, studies: int | None) -> bool:
    """Judge the interval for the date of a trial's last event."""
    study = partial(interim_look, "weibull" if part == "weibull-trials" else "piecewise")
    means = pd.DataFrame(repeated(folder, part, studies or 200, study)).mean()
    print(means.to_string())
    return bool(0.9 <= means["held"] <= 0.98)


PARTS = {"lapses": real, "shelter": real, "billing": billing, "alike": alike}
PARTS |= dict.fromkeys(["trials", "weibull-trials"], trials)


def main() -> bool:
    """Run the chosen parts, and return whether each meets its target."""
    chosen = designs.options(__doc__, list(PARTS))
    met = []
    for part in chosen.parts:
        print(f"\n{part}", flush=True)
        if part in (*REAL, "billing") and "BAYES_SURV_SHARED" not in os.environ:
            print("It is skipped: BAYES_SURV_SHARED is not set.")
            continue
        met.append(PARTS[part](part, chosen.folder, chosen.studies))
    return all(met)


if __name__ == "__main__":
    sys.exit(not main())
