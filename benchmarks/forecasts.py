"""What the calendar and arrivals add to a forecast's time."""

import argparse
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

import bayes_surv as bs
from bayes_surv.data.prepare import prepare
from bayes_surv.inference.fitted import FittedRows
from benchmarks.measure import header, one_core, row, timed

FITTED = 30_000
CHURN = bs.Endpoint("churn", "churn_time", "churn_event", formula="usage + plan", renewal="term")


def subscribers(count: int) -> pd.DataFrame:
    """Return four years of monthly and annual subscribers, whose months are all alike."""
    rng = np.random.default_rng(0)
    start = np.datetime64("2022-01") + rng.integers(48, size=count).astype("m8[M]")
    day = rng.integers(28, size=count).astype("m8[D]")
    term, usage = rng.choice([1, 12], count, p=[0.7, 0.3]), rng.normal(size=count)
    months = term * np.ceil(rng.exponential(np.exp(0.3 * usage) / 0.03) / term)
    table = pd.DataFrame(
        {
            "start": start + day,
            "end": start + months.clip(max=600).astype("m8[M]") + day,
            "term": term,
            "usage": usage,
            "plan": rng.choice(["basic", "plus", "premium"], count),
            "price": rng.choice([10, 20, 50], count),
        }
    )
    dates = {"start": "start", "events": {"churn": "end"}, "as_of": "2025-12-31"}
    return bs.from_dates(table, **dates, unit="months")


def main() -> None:
    """Time twelve months of leavers and revenue. All sizes use the draws of one fit."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=int, nargs="+", default=[FITTED, 1_000_000])
    sizes = parser.parse_args().sizes
    one_core()
    fit = bs.fit(bs.Model(CHURN), subscribers(FITTED), seed=1, method="laplace", progress=False)
    fit.forecast(fit.data, 2, progress=False)  # This loads the compiled code.
    header("Customers", "Without either, CPU s", "Calendar and arrivals, CPU s", "Ratio")
    for size in sizes:
        made = prepare(fit.model, subscribers(size), fit.fitted.resolved)
        # A fit of these rows has yet to work out its calendar, and so that is timed too.
        rows = FittedRows.of(fit.model, made.subjects, made.table)
        large = bs.Fit(replace(fit.fitted, rows=rows))
        forecast = partial(large.forecast, made.table, value="price", progress=False)
        plain = timed(partial(forecast, calendar=False))[1]
        both = timed(partial(forecast, arrivals=True))[1]
        row(f"{size:,}", plain, both, both / plain)


if __name__ == "__main__":
    main()
