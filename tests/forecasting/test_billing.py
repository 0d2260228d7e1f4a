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


@pytest.mark.parametrize(("unit", "month"), [("months", 1), ("days", 365.25 / 12)])
@pytest.mark.parametrize("hours", [0, 18])
def test_a_yearly_payment_that_has_just_failed_shows_in_the_next_month(unit, month, hours):
    # They renewed 6 and 21 days ago, will in 25 days, and will in half a year.
    starts = ["2024-12-25", "2024-12-10", "2025-01-25", "2025-06-25"]
    active = [{"start": start, "interval": "year"} for start in starts]
    # Of the yearly ends, one showed at once, and the other only after 14 days.
    gone = [active[0] | {"start": "2024-03-05", "end": end} for end in ("2025-03-05", "2025-03-19")]
    table = export(*active, *gone, late=14)
    table[["start", "end"]] += pd.Timedelta(hours=hours)
    rows = timed(table.assign(who=table.index), unit=unit)
    fit = constant(rows, rate=0.01 / month, endpoint=TERMS)
    stay = np.exp([-0.06, 0, -0.12, 0])
    risks = fit.risk(rows[:4], "follow_up", month, calendar=False)
    assert risks.table["mean"].to_numpy() == pytest.approx(1 - stay)
    found = fit.forecast(rows[:4], 12, by="who", **PAID).table
    assert line(found, "churn")[::12] == pytest.approx(1 - stay)
    # The last renewal is not billed again, and the next only if that payment did not fail.
    assert line(found, "revenue")[:12] == pytest.approx([0] * 11 + [10 * np.exp(-0.18)])


def test_a_failed_first_or_weekly_payment_shows_before_the_next_renewal():
    trial = {"start": "2025-12-14", "trial": "2025-12-28"}
    failed = {"start": "2025-01-01", "trial": "2025-01-15", "end": "2025-01-25"}
    rows = timed(export(trial, failed), unit="months", trial="trial")
    fit = constant(rows, rate=0.1, endpoint=TERMS, values={"at_start_churn": 0.5})
    risks = fit.risk(rows[:1], "follow_up", [0.5, 1], calendar=False)
    assert risks.table["mean"].to_numpy() == pytest.approx(1 - np.exp([-0.5, -0.6]))

    # They renewed one and four days ago, and a failure shows after three.
    rows = timed(weekly({"start": "2025-12-16"}, {"start": "2025-12-13"}, ends=72))
    fit = constant(rows, rate=0.1 / 7, endpoint={"renewal": 7, "grace": "3 days"})
    risks = fit.risk(rows[:2], "follow_up", 2, calendar=False)
    assert risks.table["mean"].to_numpy() == pytest.approx([1 - STAY, 0])


@pytest.mark.parametrize("unit", ["months", "days"])
@pytest.mark.parametrize(("starts", "ends"), [(9, 9), (23, 23), (0, 9), (18, 0), (0, None)])
def test_a_renewal_counts_on_its_date_whatever_the_hour(monkeypatch, unit, starts, ends):
    rate = {"months": 0.1, "days": 0.1 * 12 / 365.25}[unit]
    grace = "1 day" if starts == ends else None
    terms = {"rate": rate, "endpoint": {"renewal": "interval", "grace": grace}}
    backtests_with(monkeypatch, **terms)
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


def weekly(*active, starts=0, ends=0):
    """Return some subscriptions by the week, and twelve that ended at a renewal."""
    gone = {"start": "2024-01-10", "end": pd.date_range("2024-01-17", periods=12, freq="7D")}
    table = pd.concat([pd.DataFrame(list(active)), pd.DataFrame(gone)], ignore_index=True)
    return table.assign(
        start=pd.to_datetime(table["start"]) + pd.Timedelta(hours=starts),
        end=pd.to_datetime(table["end"]) + pd.Timedelta(hours=ends),
        amount=10,
    )


def backtests_with(monkeypatch, **terms):
    monkeypatch.setattr(
        "bayes_surv.workflow.backtesting.fit", lambda _, rows, **__: constant(rows, **terms)
    )


@pytest.mark.parametrize(("unit", "week"), [("days", 7), ("weeks", 1)])
@pytest.mark.parametrize(("starts", "ends"), [(0, 0), (21, 21), (9, 0), (21, 0), (0, 9), (0, 21)])
def test_a_weekly_renewal_counts_on_its_date_whatever_the_hour(unit, week, starts, ends):
    table = weekly({"start": "2025-12-18"}, {"start": "2025-12-17"}, starts=starts, ends=ends)
    rows = timed(table, unit=unit)
    fit = constant(rows, rate=0.1 / week, endpoint={"renewal": week})
    # The first renews next on 1 January. The other has just done so, on the as-of date.
    lower = fit.fitted.data.fitted.intervals.lower[0] / week
    assert lower == pytest.approx([1, 2, *range(12)])
    rise = {"amount": {"2026-01-08": 20}}
    for row, days, prices in ((0, [0, 7], [10, 20]), (1, [6, 13], [10, 20])):
        daily = fit.forecast(rows[row : row + 1], 14, period="day", paths=rise, **PAID).table
        assert np.flatnonzero(line(daily, "churn") > 1e-9).tolist() == days
        assert line(daily, "revenue")[days] == pytest.approx(prices * STAY ** np.arange(1, 3))


@pytest.mark.parametrize("term", ["month", "week"])
@pytest.mark.parametrize(("starts", "ends"), [(0, 0), (9, 9), (23, 23), (18, 0), (0, 9)])
def test_a_renewal_was_billed_at_the_price_of_its_date(monkeypatch, term, starts, ends):
    terms = {"endpoint": {"renewal": "interval"}, "subject": "id", "start": "start"}
    backtests_with(monkeypatch, **terms)
    # By the month or the week, they renew on 30 September, 1 October and 2 October.
    first = {"month": "2025-08-30", "week": "2025-09-23"}[term]
    active = [{"start": first}, {"start": "2025-01-01"}, {"start": "2025-01-02"}]
    table = (export if term == "month" else weekly)(*active)
    table["start"] += pd.Timedelta(hours=starts)
    table["end"] += pd.Timedelta(hours=ends)
    table = table[["start", "end"]].set_axis(["joined", "end"], axis=1)
    subjects = timed(table.assign(id=table.index, interval=term), start="joined")
    prices = pd.DataFrame({"date": ["2020-01-01", "2025-10-01"], "amount": [10, 20]})
    rows = bs.from_changes(subjects, subject="id", calendar=prices)
    model = constant(rows, **terms).model
    tested = bs.backtest(model, rows, "2025-09-29", 3, period="day", progress=False, **PAID)
    assert line(tested.overall, "revenue", "actual") == pytest.approx([10, 20, 20])


def test_a_late_failure_counts_on_the_date_of_a_renewal_that_has_an_hour(monkeypatch):
    backtests_with(monkeypatch, rate=0.1, endpoint=TERMS)
    table = export({"start": "2025-05-31", "end": "2025-11-03"}, {"start": "2025-05-05"})
    rows = timed(table.assign(start=table["start"] + pd.Timedelta(hours=18)), unit="months")
    model = constant(rows, endpoint=TERMS).model
    tested = bs.backtest(model, rows, "2025-09-30", 2, progress=False, calendar=False)
    assert line(tested.overall, "churn", "actual").tolist() == [1, 0]


@pytest.mark.parametrize("hour", [9, 18])
def test_a_scheduled_end_comes_on_its_date_whatever_the_hour(hour):
    table = export({"start": "2025-06-15", "notice": "2025-12-20", "end": "2026-02-15"})
    table["end"] += pd.Timedelta(hours=hour)
    rows = timed(table, unit="months", notice="notice")
    found = constant(rows, rate=0.1, endpoint={"renewal": "interval"}).forecast(rows, 3, **PAID)
    assert line(found.table, "churn") == pytest.approx([0, 1, 0])


def test_a_later_change_does_not_hide_a_scheduled_end_from_an_earlier_date():
    table = export({"start": "2025-01-05", "notice": "2025-09-20", "end": "2025-11-05"})
    table = table.drop(columns="amount").rename(columns={"start": "joined"}).assign(id=table.index)
    subjects = timed(table, start="joined", unit="months", notice="notice")
    prices = pd.DataFrame({"date": ["2020-01-01", "2025-10-15"], "amount": [10, 20]})
    rows = bs.from_changes(subjects, subject="id", calendar=prices)
    fit = constant(rows, rate=0.1, endpoint={"renewal": "interval"}, subject="id", start="start")
    found = fit.forecast(rows, 2, as_of="2025-09-30", calendar=False)
    assert line(found.table, "churn") == pytest.approx([0, 1])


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
