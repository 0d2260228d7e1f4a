"""Whether events differ by calendar period, or by cohort, more than chance allows.

Neither fails a model. Nearly every real business has its months, and a forecast carries them.
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd
import scipy

from bayes_surv.analysis.checks.verdicts import Verdict
from bayes_surv.analysis.forecasting.calendar import calendar_of
from bayes_surv.inference.fitted import FittedModel

DIFFERS = "differs"
CALENDAR, COHORT = "calendar", "cohort"
_COLUMNS = ["endpoint", "by", "group", "observed", "expected", "lower", "upper"]
_FALSE_ALARM = 0.01
# The shortest of these periods serves in which so many events are expected on average.
_PERIODS, _ENOUGH = ("M", "Q", "Y"), 20
_MEANINGS = {
    CALENDAR: (
        "Forecasts, and risks and values from today, carry that. Other results are averages over "
        "the calendar."
    ),
    # As a number, the year would only give a steady trend, which the calendar takes up already.
    COHORT: (
        "No result allows for that yet. Add a column `cohort` with the year or the quarter of each "
        "start, and put C(cohort) in the formula."
    ),
}


def events_by_date(fitted: FittedModel) -> pd.DataFrame:
    """Return `Check.dates`. A cohort's expected events allow for each calendar month's total."""
    calendar, tables = calendar_of(fitted), []
    if calendar is None:
        return pd.DataFrame(columns=_COLUMNS)
    months = pd.PeriodIndex(calendar.months, freq="M")
    counts = {CALENDAR: np.stack([calendar.observed, calendar.expected]), COHORT: calendar.cohorts}
    for k, endpoint in enumerate(fitted.model.labels):
        for by, (observed, expected) in counts.items():
            monthly = pd.DataFrame({"observed": observed[k], "expected": expected[k]})
            for period in _PERIODS:
                table = monthly.groupby(months.asfreq(period).astype(str).rename("group")).sum()
                if table["expected"].mean() >= _ENOUGH:
                    break
            table = table[table["expected"] >= 1].reset_index()
            tables.append(table.assign(endpoint=endpoint, by=by))
    found = pd.concat(tables, ignore_index=True)
    found["lower"], found["upper"] = scipy.stats.poisson.interval(0.95, found["expected"])
    return found[_COLUMNS]


def judge_dates(dates: pd.DataFrame) -> Iterator[Verdict]:
    """Yield the verdict of Pearson's test, for each endpoint by calendar and by cohort."""
    for (endpoint, by), rows in dates.groupby(["endpoint", "by"], sort=False):
        squares = (rows["observed"] - rows["expected"]) ** 2 / rows["expected"]
        tail = scipy.stats.chi2.sf(squares.sum(), len(rows) - 1) if len(rows) > 1 else np.nan
        verdict = Verdict(f"Events of {endpoint} by date", str(by), tail)
        if tail < _FALSE_ALARM:
            worst = rows.loc[squares.idxmax()]
            who = "there were" if by == CALENDAR else "those who started then had"
            finding = (
                f"Events of {endpoint} differ by {by}, most of all in {worst['group']}: {who} "
                f"{worst['observed'] / worst['expected']:.2f} times as many as the model expects."
            )
            verdict.verdict, verdict.findings = DIFFERS, [finding, _MEANINGS[str(by)]]
        yield verdict
