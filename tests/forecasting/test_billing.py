import numpy as np
import pandas as pd
import pytest

import bayes_surv as bs
from tests.forecasting.dated_tables import constant, line, timed
from tests.support import with_draws

STAY = np.exp(-0.1)
TERMS = {"renewal": "interval", "grace": "21 days"}
PAID = {"value": "amount", "per": "renewal", "calendar": False}


def export(*active, lead=0, late=0):
    """Return some subscriptions, and twelve that ended `late`, or `lead` days after notice."""
    renewals = pd.date_range("2024-02-01", periods=12, freq="MS") + pd.Timedelta(days=9)
    ends = renewals + pd.Timedelta(days=late)
    gone = {
        "start": pd.Timestamp("2024-01-10"),
        "end": ends,
        "notice": ends - pd.Timedelta(days=lead),
    }
    table = pd.concat([pd.DataFrame(list(active)), pd.DataFrame(gone)], ignore_index=True)
    dates = {name: pd.to_datetime(table[name]) for name in ("start", "end", "notice")}
    return table.assign(**dates, interval=table.get("interval", "month"), amount=10).fillna(
        {"interval": "month"}
    )


@pytest.mark.parametrize("unit", ["months", "days"])
def test_a_failed_payment_goes_back_on_its_renewal(unit):
    rows = timed(export(late=21), unit=unit)
    churn = bs.Endpoint("churn", "churn_time", "churn_event", renewal="interval")
    with pytest.raises(bs.DataError, match="give `grace`"):
        with_draws(bs.Model(churn), rows)
    subjects = with_draws(bs.Model(churn.replace(grace="21 days")), rows).fitted.data.fitted
    assert subjects.time[0] / subjects.time[0, 0] == pytest.approx(np.arange(1, 13))
    assert subjects.time[0, 0] == pytest.approx({"months": 1, "days": 365.25 / 12}[unit])


@pytest.mark.parametrize("as_of", ["2025-12-31", "2026-01-03"])
@pytest.mark.parametrize("hours", [0, 18])
def test_a_payment_may_have_failed_without_showing_yet(as_of, hours):
    table = export({"start": "2025-06-25"}, {"start": "2025-06-10"}, late=14)
    table[["start", "end"]] += pd.Timedelta(hours=hours)
    rows = timed(table, unit="months", as_of=as_of)
    risks = constant(rows, rate=0.1, endpoint=TERMS).risk(rows[:2], "follow_up", 1, calendar=False)
    assert risks.table["mean"].to_numpy() == pytest.approx([1 - STAY**2, 1 - STAY])


@pytest.mark.parametrize("unit", ["months", "days"])
@pytest.mark.parametrize(("starts", "ends"), [(9, 9), (23, 23), (0, 9), (18, 0), (0, None)])
def test_a_renewal_counts_on_its_date_whatever_the_hour(monkeypatch, unit, starts, ends):
    rate = {"months": 0.1, "days": 0.1 * 12 / 365.25}[unit]
    grace = "1 day" if starts == ends else None
    terms = {"rate": rate, "endpoint": {"renewal": "interval", "grace": grace}}
    monkeypatch.setattr(
        "bayes_surv.workflow.backtesting.fit", lambda _, rows, **__: constant(rows, **terms)
    )
    table = export({"start": "2025-06-01"}, {"start": "2025-05-31"})
    table["start"] += pd.Timedelta(hours=starts)
    if ends is None:  # All renew at midnight, and one end was recorded a minute late.
        table.loc[2, "end"] += pd.Timedelta(minutes=1)
    else:
        table["end"] += pd.Timedelta(hours=ends)
    rows = timed(table, unit=unit)
    fit = constant(rows, **terms)
    month = 0.1 / rate
    # The first has renewed six times, from 1 July to 1 December. The other has seven times.
    assert fit.fitted.data.fitted.intervals.lower[0, :2] / month == pytest.approx([6, 7])
    rise = {"amount": {"2026-02-01": 20}}
    for row, day in ((0, "2026-01-01"), (1, "2026-01-31")):
        daily = fit.forecast(rows[row : row + 1], 31, period="day", **PAID).table
        assert daily.query("quantity != 'active' and mean > 1e-9")["period"].tolist() == [day] * 2
        found = fit.forecast(rows[row : row + 1], 2, paths=rise, **PAID)
        assert line(found.table, "revenue") == pytest.approx([10 * STAY, 20 * STAY**2])
    days = ["2025-05-31", "2025-10-31"]
    tested = bs.backtest(fit.model, rows, days, 2, arrivals=0, progress=False, **PAID)
    assert line(tested.overall, "revenue", "actual").tolist() == [20] * 4


@pytest.mark.parametrize("hours", [0, 9])
def test_a_trial_that_ends_on_the_first_is_paid_for_in_that_month(hours):
    table = export({"start": "2025-12-18", "trial": "2026-01-01"}, late=3)
    table["end"] += pd.Timedelta(hours=9)
    table["trial"] = pd.to_datetime(table["trial"]) + pd.Timedelta(hours=hours)
    rows = timed(table, unit="months", trial="trial")
    found = constant(rows, rate=0.1, endpoint=TERMS).forecast(rows, 2, **PAID)
    assert line(found.table, "revenue") == pytest.approx([10, 10 * STAY])


def test_notice_makes_an_end_certain_and_its_lack_a_near_one_unlikely():
    rows = export(
        {"start": "2025-03-15", "interval": "year", "notice": "2025-12-01"},
        {"start": "2025-06-15", "notice": "2025-12-20", "end": "2026-02-15"},
        {"start": "2025-06-05"},
        {"start": "2025-06-25"},
        lead=10,
    )
    rows = timed(rows.assign(who=rows.index), unit="months", notice="notice")
    found = constant(rows, rate=0.1, endpoint=TERMS).forecast(rows, 3, by="who", **PAID)
    leaves = line(found.table, "churn").reshape(4, 3)
    later = (1 - STAY) * STAY ** np.arange(3)
    assert leaves == pytest.approx(np.array([[0, 0, 1], [0, 1, 0], [0, *later[:2]], later]))
    assert line(found.table, "revenue")[:6] == pytest.approx([0, 0, 0, 10, 0, 0])
    assert line(found.table, "churn", "lower")[2] == 1


def test_a_free_trial_comes_before_the_first_payment():
    rows = export(
        {"start": "2025-12-25", "trial": "2026-01-08", "interval": "year"},
        {"start": "2025-01-01", "trial": "2025-01-15", "end": "2025-01-15"},
    )
    rows = timed(rows, unit="months", trial="trial")
    fit = constant(rows, rate=0.1, endpoint=TERMS, values={"at_start_churn": 0.5})
    assert fit.fitted.data.fitted.intervals.lower[0, 0] == 0
    found = fit.forecast(rows, 2, **PAID)
    assert line(found.table, "active") == pytest.approx(np.exp([-0.5, -0.5]))
    assert line(found.table, "revenue") == pytest.approx([10 * np.exp(-0.5), 0])
    plan = pd.DataFrame({"start": ["2026-01-20"], "trial_days": 14, "interval": "month"})
    new = fit.forecast(rows, 2, arrivals=plan, **PAID).new
    assert line(new.table, "active") == pytest.approx([1, np.exp(-0.5)])
    assert line(new.table, "revenue") == pytest.approx([0, 10 * np.exp(-0.5)])


def test_a_backtest_sees_the_export_as_it_stood_and_counts_what_was_billed(monkeypatch):
    monkeypatch.setattr(
        "bayes_surv.workflow.backtesting.fit", lambda model, rows, **_: with_draws(model, rows, 20)
    )
    table = export(
        {"start": "2025-01-05", "notice": "2025-09-20", "end": "2025-10-05"},
        {"start": "2025-01-05", "notice": "2025-10-20", "end": "2025-11-05"},
        {"start": "2025-01-25", "notice": "2025-11-08", "end": "2025-11-08"},
        {"start": "2025-09-25", "trial": "2025-10-09"},
        {"start": "2025-10-25", "trial": "2025-11-08", "notice": "2025-10-26", "end": "2025-11-08"},
        {"start": "2025-11-30"},
    )
    dates = {"unit": "months", "trial": "trial", "notice": "notice"}
    model = bs.Model(bs.Endpoint("churn", "churn_time", "churn_event", **TERMS))
    tested = bs.backtest(model, timed(table, **dates), "last 1 quarter", arrivals=1, **PAID)
    with pytest.warns(bs.DataWarning, match="Left out 2"):
        then = timed(table, **dates, as_of="2025-09-30", drop_unobserved=True)
    columns = ["churn_time", "churn_event", "churn_notice", "churn_due", "follow_up", "in_trial"]
    seen = tested.fits["model", "2025-09-30"].data
    pd.testing.assert_frame_equal(seen[columns], then[columns])
    assert seen["notice"].max() == pd.Timestamp("2025-09-20")
    actual = tested.overall.groupby("quantity")["actual"].agg(list).to_dict()
    assert actual == {
        "churn": [2, 2, 0],
        "arrivals": [1, 1, 0],
        "active": [3, 2, 2],
        "revenue": [20, 20, 20],
    }
    assert tested.table["actual"].item() == 3


@pytest.mark.parametrize(
    ("options", "message"),
    [({"grace": 3}, "needs `renewal`"), ({"renewal": 1, "grace": "soon"}, "such as '21 days'")],
)
def test_mistakes(options, message):
    with pytest.raises(bs.ModelError, match=message):
        bs.Endpoint("churn", "time", "event", **options)
