import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import bayes_surv as bs
from tests.forecasting.dated_tables import AS_OF, RATE, constant, leaving, line, timed

ALIKE = {"calendar": False}


@pytest.fixture(scope="module")
def rows():
    return timed(leaving(1500))


@pytest.fixture(scope="module")
def fit(rows):
    return constant(rows, 400)


def test_stated_arrivals_stay_as_long_as_the_model_says(rows):
    found = constant(rows, 400, 0.05).forecast(rows, 2, value=1, arrivals=[100, 0], **ALIKE)
    staying = np.exp(-0.05 * np.arange(31)).mean()
    assert line(found.new.table, "active") == pytest.approx(
        100 * staying * np.exp([0, -1.4]), rel=0.01
    )
    assert line(found.new.table, "revenue") == pytest.approx(
        line(found.new.table, "churn") / 0.05, rel=1e-3
    )
    assert line(found.table, "arrivals", "lower").tolist() == [100, 0]
    present = found.new.draws.sel(quantity="active", period="2026-01")
    assert present.std() == pytest.approx(np.sqrt(100 * staying * (1 - staying)), rel=0.12)
    both = line(found.old.table, "active") + line(found.new.table, "active")
    assert line(found.table, "active") == pytest.approx(both)


def test_arrivals_go_on_as_they_have_with_the_recent_mix(rows, fit):
    recent = rows.assign(channel=np.where(rows["start"] > "2025-03-01", "web", "shop"))
    found = fit.forecast(recent, 3, by="channel", arrivals=True)
    assert line(found.overall, "arrivals") == pytest.approx(
        1500 / 1096 * np.array([31, 28, 31]), rel=0.12
    )
    arrived = found.segment_totals.query("quantity == 'arrivals'").set_index("channel")["mean"]
    assert arrived["shop"] == 0
    assert found.history.query("period == '2025-12'")["actual"].tolist() == [
        (rows["end"].between("2025-12-01", AS_OF)).sum(),
        (rows["start"] >= "2025-12-01").sum(),
        (rows["churn_event"] == 0).sum(),
    ]
    assert len(found.plot(overall=True).axes) == 3


def test_a_table_states_when_they_come_and_what_they_are_like(rows, fit):
    plan = pd.DataFrame({"start": ["2026-01-21", "2026-02-28", "2027-01-01"], "count": [10, 5, 9]})
    found = fit.forecast(rows, 2, value="price", arrivals=plan.assign(price=7), **ALIKE).new
    assert line(found.table, "active") == pytest.approx(
        10 * np.exp(-RATE * np.array([10, 38])) + [0, 5]
    )
    assert line(found.table, "revenue")[0] == pytest.approx(
        70 * -np.expm1(-10 * RATE) / RATE, rel=1e-4
    )
    by_label = fit.forecast(rows, 2, arrivals={"2026-02": 4})
    assert line(by_label.table, "arrivals").tolist() == [0, 4]
    more = fit.forecast(rows, 2, arrivals=[3, 4]).contrast(by_label)
    assert line(more.total, "arrivals") == 3
    assert line(more.total, "active") == pytest.approx(3, abs=0.4)


def test_one_date_of_the_arrivals_tells_the_day_from_the_month_for_all(rows, fit):
    plan = pd.DataFrame({"start": ["21/01/2026", "01/02/2026"], "count": [10, 5]})
    assert line(fit.forecast(rows, 2, arrivals=plan, **ALIKE).table, "arrivals").tolist() == [10, 5]
    with pytest.raises(bs.DataError, match="no unambiguous date"):
        fit.forecast(rows, 2, arrivals=plan[1:])


def test_one_who_joined_during_a_months_last_day_arrived_in_that_month():
    table = leaving(300)
    rows = timed(table.assign(start=table["start"] + pd.Timedelta(hours=10)))
    past = constant(rows).forecast(rows, 1, **ALIKE).history.query("quantity == 'arrivals'")
    months = table["start"].dt.strftime("%Y-%m")
    assert past["actual"].tolist() == [(months == month).sum() for month in past["period"]]


def test_arrivals_in_numbered_periods():
    table = pd.DataFrame({"churn_time": np.linspace(1, 9, 50), "churn_event": np.arange(50) % 2})
    found = constant(table, rate=0.5).forecast(table, 1, arrivals=100)
    assert line(found.new.table, "active") == pytest.approx(100 * -np.expm1(-0.5) / 0.5, rel=0.005)


@settings(max_examples=4)
@given(st.integers(1490, 1600), st.integers(1, 3))
def test_every_future_adds_up_and_stops_at_the_target(rows, target, periods):
    found = constant(rows, 20).forecast(rows, periods, by="price", arrivals=True, target=target)
    futures = found.draws
    assert (futures % 1 == 0).all()
    assert (futures >= 0).all()
    assert futures.sel(quantity="arrivals").sum(["segment", "period"]).max() <= max(
        target - 1500, 0
    )
    change = (futures.sel(quantity="arrivals") - futures.sel(quantity="churn")).cumsum("period")
    assert (futures.sel(quantity="active") == found.subjects.to_numpy()[:, None] + change).all()


def test_the_date_of_an_event_is_that_of_an_order_statistic(rows, fit):
    found = fit.forecast(rows, 6, **ALIKE)
    size = found.subjects.sum()
    days = -np.log1p(-stats.beta.ppf([0.5, 0.025, 0.975], 100, size - 99)) / RATE
    dates = found.date_of([100, size + 1])
    waits = [
        (day - pd.Timestamp(AS_OF)).days for day in dates.loc[100, ["median", "lower", "upper"]]
    ]
    assert waits == pytest.approx(days, abs=4)
    assert dates["not_reached"].tolist() == [0, 1]
    assert pd.isna(dates["lower"].iloc[1])


def test_the_intake_that_keeps_under_a_capacity(rows):
    # After two months nearly all of today's have gone, and the number present is Poisson.
    found = constant(rows, 200, 0.2).forecast(rows, 3, arrivals=310, **ALIKE)
    staying = np.exp(-0.2 * np.arange(31)).mean()
    table = found.capacity(55)
    assert table["p_above"].iloc[-1] == pytest.approx(stats.binom.sf(55, 310, staying), abs=0.12)
    february = np.exp(-0.2 * np.arange(28)).mean()
    most = max(n for n in range(400) if stats.poisson.sf(55, n * february) <= 0.05)
    assert table["intake"].iloc[-1] == pytest.approx(most, rel=0.02)


def test_those_who_were_lost_are_left_out_and_more_drop_out():
    table = leaving(1500)
    lost = table["start"] + pd.to_timedelta(np.random.default_rng(1).geometric(0.0005, 1500), "D")
    table["seen"] = lost.clip(upper=pd.Timestamp(AS_OF))
    table["end"] = table["end"].where(table["end"] <= table["seen"])
    rows = timed(table.assign(seen=table["seen"].where(table["end"].isna())), as_of="seen")
    found = constant(rows, 400).forecast(rows, 1, period="quarter", **ALIKE)
    censored = rows["churn_event"] == 0
    size, gone = (
        (censored & (rows["seen"] == AS_OF)).sum(),
        (censored & (rows["seen"] < AS_OF)).sum(),
    )
    rates = np.array([RATE, gone / rows["churn_time"].sum()])
    expected = size * -np.expm1(-90 * rates.sum()) * rates / rates.sum()
    assert found.subjects.sum() == size
    assert found.table["mean"].to_numpy()[:2] == pytest.approx(expected, rel=0.02)
    assert found.draws.mean("draw").values.ravel()[:2] == pytest.approx(expected, rel=0.04)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"arrivals": -1}, "whole number"),
        ({"arrivals": "many"}, "whole number"),
        ({"arrivals": [1, 2]}, "each of the 12"),
        ({"arrivals": {"2031-01": 3}}, 'a column "period"'),
        ({"arrivals": pd.DataFrame({"start": [AS_OF]})}, "must come after"),
        ({"arrivals": True, "landmark": 0}, "state a number"),
        ({"arrivals": pd.DataFrame({"period": [1], "cuont": 9})}, "Did you mean 'count'"),
        ({"target": 2000}, "needs `arrivals`"),
        ({"calendar": "yes"}, "True or False"),
    ],
)
def test_mistakes(rows, fit, options, message):
    with pytest.raises((bs.DataError, bs.ModelError), match=message):
        fit.forecast(rows, **options)


def test_the_active_alone_do_not_tell_how_many_arrive(rows, fit):
    with pytest.raises(bs.DataError, match="with those who have left"):
        fit.forecast(rows[rows["churn_event"] == 0], arrivals=True)
