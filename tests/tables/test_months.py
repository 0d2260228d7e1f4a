"""A month since the start is a calendar month, in tables, estimators, models and forecasts."""

import datetime as dt

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import bayes_surv as bs
from bayes_surv.data.prepare import prepare
from bayes_surv.tables.months import days_to_time, time_to_days
from tests.support import with_draws

DATES = {"start": "signup", "events": {"churn": "churned"}, "as_of": "2025-12-31"}


@pytest.mark.parametrize(
    ("unit", "months_in_unit"), [("months", 1), ("quarters", 3), ("years", 12)]
)
def test_months_worked_by_hand(unit, months_in_unit):
    cases = [
        ("2021-01-15", "2021-02-15", 1),
        ("2021-02-15", "2021-03-15", 1),
        ("2021-01-31", "2021-02-28", 1),
        ("2021-01-31", "2021-03-31", 2),
        ("2020-02-29", "2021-02-28", 12),
        ("2021-04-15", "2021-04-25", 10 / 30),
        ("2021-01-15 18:00", "2021-02-22 18:00", 1 + 7 / 28),
        ("1969-12-20", "1970-01-20", 1),
    ]
    table = pd.DataFrame(cases, columns=["signup", "churned", "months"])
    timed = bs.from_dates(table, **DATES, unit=unit)
    assert_allclose(timed["churn_time"] * months_in_unit, table["months"], rtol=1e-14)


@settings(max_examples=50)
@given(st.dates(dt.date(1900, 1, 1), dt.date(2100, 1, 1)), st.integers(-600, 600), st.floats(0, 27))
def test_whole_months_are_those_of_pandas_and_days_come_back(day, months, more_days):
    start = pd.Timestamp(day)
    days = np.array([(start + pd.DateOffset(months=months) - start).days], float)
    seconds = np.array([start.timestamp()])
    assert days_to_time(days, seconds, "months") == months
    time = days_to_time(days + more_days, seconds, "years")
    assert_allclose(time_to_days(time, seconds, "years"), days + more_days, atol=1e-8)


@pytest.mark.parametrize(("unit", "a_year"), [("months", 12), ("quarters", 4), ("years", 1)])
def test_the_curve_at_a_year_has_lost_those_who_did_not_renew(unit, a_year):
    annual = bs.datasets.subscriptions().query("contract == 'annual'")
    renewal = annual["signup"] + pd.DateOffset(years=1)
    stayed = (annual["churned"] != renewal)[renewal <= DATES["as_of"]].mean()
    timed = bs.from_dates(annual, **DATES, unit=unit)
    curve = bs.kaplan_meier(timed["churn_time"], timed["churn_event"])
    assert_allclose(curve.at([0.999 * a_year, a_year])["survival"], [1, stayed])


def test_a_model_reads_the_times_that_the_table_shows():
    timed = bs.from_dates(bs.datasets.subscriptions()[:400], **DATES, unit="months")
    model = bs.Model(bs.Endpoint("churn", "churn_time", "churn_event", renewal="term_months"))
    assert_allclose(prepare(model, timed).subjects.time[0], timed["churn_time"])


def test_entries_and_changes_are_on_the_same_calendar():
    customer = pd.DataFrame({"id": [1], "signup": ["2025-01-10"], "churned": ["2025-05-10"]})
    prices = pd.DataFrame({"date": ["2025-01-01", "2025-03-10"], "price": [10, 12]})
    rows = bs.from_changes(
        customer, subject="id", calendar=prices, **DATES, unit="months", observed_from="2025-02-10"
    )
    assert rows[["start", "churn_time", "price"]].to_numpy().tolist() == [[1, 2, 10], [2, 4, 12]]


def test_a_dated_price_acts_from_its_day():
    """It rises on 28 February, the day on which a customer of 31 October renews."""
    renewals = pd.date_range("2024-02", periods=12, freq="ME")
    table = pd.DataFrame({"signup": pd.to_datetime(["2025-10-31"] + ["2024-01-31"] * 12)})
    table = table.assign(churned=[pd.NaT, *renewals], dear=[0] + [0, 1] * 6)
    timed = bs.from_dates(table, **DATES, unit="months")
    churn = bs.Endpoint(
        "churn", "churn_time", "churn_event", formula="dear", baseline="exponential", renewal=1
    )
    fit = with_draws(bs.Model(churn), timed, hazard_churn=0.1, beta_churn=[np.log(2)])
    forecast = fit.forecast(timed, 3, paths={"dear": {"2026-02-28": 1}}, calendar=False).table
    active = forecast.loc[forecast["quantity"] == "active", "mean"].to_numpy()
    hazards = -np.diff(np.log([1, *active]))
    assert_allclose(hazards / hazards[0], [1, 1, 2])
