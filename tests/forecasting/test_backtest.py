import numpy as np
import pandas as pd
import pytest

import bayes_surv as bs
from tests.forecasting.dated_tables import RATE, constant, leaving, timed
from tests.support import with_draws
from validation import backtests, subscribers

AS_OF = str(subscribers.AS_OF)
CHURN = bs.Model(backtests.CHURN, **backtests.ROWS)
JOINT = bs.Model(backtests.DOWNGRADE, backtests.CHURN, **backtests.ROWS)


@pytest.fixture
def unsampled(monkeypatch):
    monkeypatch.setattr(
        "bayes_surv.workflow.backtesting.fit", lambda model, rows, **_: with_draws(model, rows, 40)
    )


@pytest.fixture(scope="module")
def world():
    return subscribers.simulate(400, 0)


def test_nothing_after_the_date_reaches_the_fit(world):
    customers, usage, prices = world
    later = customers["signup"] > AS_OF
    stays = ~later & ~(customers["churned"] <= AS_OF)
    # Other newcomers on a new plan, other events off the renewals, and other changes.
    other = customers.assign(
        plan=customers["plan"].mask(later, "gold"), term=customers["term"] + later
    )
    other.loc[stays, "churned"] = pd.Timestamp("2025-07-01 09:30")
    other.loc[stays & ~(customers["downgraded"] <= AS_OF), "downgraded"] = pd.NaT
    other = pd.concat([other[later].assign(id=lambda rows: -rows["id"]), other[~later]])
    moves = pd.DataFrame({"id": customers["id"][stays], "date": pd.Timestamp("2025-07-01")})
    log = pd.concat([usage[usage["date"] <= AS_OF], moves.assign(usage="never")])
    gold = pd.DataFrame({"date": ["2025-07-01"] * 2, "plan": ["gold", "plus"], "price": [99, 1]})
    changed = subscribers.World(other, log, pd.concat([prices.head(4), gold]))
    changed.customers["churned"] = changed.customers["churned"].dt.normalize()
    spec = CHURN.replace(endpoints=[backtests.CHURN.replace(formula="usage + price + plan")])
    sampler = {"seed": 1, "chains": 2, "draws": 500, "progress": False}
    one, two = (
        bs.backtest(spec, backtests.as_rows(own), AS_OF, 2, **sampler) for own in (world, changed)
    )
    first, second = (own.fits["model", AS_OF] for own in (one, two))
    assert first.idata["posterior"].to_dataset().equals(second.idata["posterior"].to_dataset())
    assert first.model == second.model
    assert one.forecasts["model", AS_OF].table.equals(two.forecasts["model", AS_OF].table)
    assert two.table["actual"].item() == stays.sum() != one.table["actual"].item()


@pytest.mark.parametrize("hour", [0, 15])
def test_the_rewound_table_is_the_one_that_would_have_been_made(world, unsampled, hour):
    customers = world.customers.assign(
        churned=world.customers["churned"] + pd.Timedelta(hours=hour)
    )
    events = {"downgrade": "downgraded", "churn": "churned"}
    dates = {"start": "signup", "events": events, "unit": "days", "drop_unobserved": True}
    day = str(customers["churned"].dropna().sort_values().iloc[60].date())
    with pytest.warns(bs.DataWarning, match="Left out"):
        then = bs.from_dates(customers, as_of=day, **dates)
    now = bs.from_dates(customers, as_of="2025-12-31", **dates)
    tested = bs.backtest(bs.Model(bs.Endpoint("churn", "churn_time", "churn_event")), now, day, 2)
    seen = tested.fits["model", day].data
    columns = [f"{name}_{what}" for name in events for what in ("time", "event")]
    pd.testing.assert_frame_equal(seen[[*columns, "follow_up"]], then[[*columns, "follow_up"]])
    assert seen["churned"].max().date() == pd.Timestamp(day).date()
    left = now.loc[then.index[then["churn_event"] == 0], "churned"].dt.strftime("%Y-%m")
    counts = tested.counts.query("quantity == 'churn'")
    assert counts["actual"].tolist() == [(left == month).sum() for month in counts["period"]]


def test_what_followed_is_counted_as_the_simulator_counts_it(world, unsampled, tmp_path):
    tested = bs.backtest(
        {"one": CHURN, "$two$": JOINT},
        backtests.as_rows(world),
        [AS_OF, "2024-12-31"],
        6,
        by="contract",
        value="price",
        paths=backtests.PLANNED,
    )
    last = tested.overall.query("as_of == @AS_OF and model == '$two$'")
    counted = subscribers.counted(world.customers)
    found = last.pivot_table("actual", "period", "quantity")
    assert found[counted.columns].to_numpy() == pytest.approx(counted.to_numpy())
    assert tested.table["actual"].tolist()[2:] == [counted["churn"].sum()] * 2
    assert tested.counts["actual"].sum() == pytest.approx(tested.overall["actual"].sum())
    assert set(tested.differences["against"]) == {"$two$", "Kaplan-Meier"}
    assert "The last known value of usage is held" in repr(tested)
    tested.plot().savefig(tmp_path / "counts.png", dpi=20)
    assert tested.plot_calibration(as_of=AS_OF).has_data()


def test_cohorts_of_counts_by_hand(unsampled):
    table = pd.DataFrame(
        {
            "month": [0, 0, 0, 0, 1, 1, 1, 3],
            "time": [1, 2, 3, 4, 1, 3, 3, 1],
            "state": ["left", "left", "left", "here", "left", "left", "here", "here"],
            "n": [20, 10, 7, 63, 12, 5, 33, 9],
        }
    )
    leaving = bs.Endpoint("churn", "time", "state", event_value="left", renewal=1)
    tested = bs.backtest(bs.Model(leaving, weights="n"), table, 2, origin="month", value=2)
    seen = tested.fits["model", 2].fitted.data.given
    assert seen["time"].tolist() == [1, 2, 2, 2, 1, 1, 1]
    assert (seen["state"] == "left").tolist() == [True, True, False, False, True, False, False]
    actual = tested.counts.groupby("quantity")["actual"].agg(list).to_dict()
    assert actual == {"churn": [7, 5], "active": [101, 96], "revenue": [216, 202]}
    lost = table.assign(time=table["time"].mask(table["n"] == 33, 2))
    unknown = bs.backtest(bs.Model(leaving, weights="n"), lost, 2, origin="month")
    assert unknown.counts["actual"].isna().tolist() == [False, False, True, True]
    assert np.isfinite(unknown.table["brier"]).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"periods": 7}, "it has seen 6 of the 7 periods"),
        ({"as_of": "2025-12-31"}, "it has seen 0"),
        ({"as_of": "2022-07-20"}, "As of 2022-07-20, for the model"),
        ({"as_of": []}, "at least one date"),
        ({"paths": {"prize": {AS_OF: 1}}}, "Did you mean 'price'"),
        ({"by": "region"}, "region"),
        ({"value": bs.Prior("Normal", mu=1, sigma=1)}, "a number or a column"),
        ({"models": {"a": CHURN, "b": bs.Model(backtests.CHURN)}}, "same terminal endpoint"),
        ({"models": bs.Model(backtests.CHURN.replace(time="term"))}, "did not make"),
        ({"models": bs.Model(backtests.CHURN.replace(formula="follow_up"))}, "holds the future"),
        ({"data": pd.DataFrame({"churn_time": [1]})}, "must know when each subject started"),
    ],
)
def test_mistakes_show_before_any_fit(world, monkeypatch, options, message):
    monkeypatch.setattr("bayes_surv.workflow.backtesting.fit", None)
    asked = {"models": CHURN, "data": backtests.as_rows(world), "as_of": AS_OF} | options
    with pytest.raises((bs.DataError, bs.ModelError), match=message):
        bs.backtest(**asked)


def test_rolling_dates_and_the_recent_rate(unsampled):
    table = leaving(800)
    model = bs.Model(bs.Endpoint("churn", "churn_time", "churn_event"))
    rows = timed(table[table["start"] <= "2025-11-20"], as_of="2025-11-20")
    tested = bs.backtest(model, rows, "last 2 quarters", progress=False)
    assert tested.table["as_of"].tolist() == ["2025-03-31", "2025-06-30"]
    assert tested.counts["period"].unique().tolist() == [f"2025-0{month}" for month in range(4, 10)]

    def active(day):
        return (table["start"] <= day) & (table["end"] > day)

    # The quarter to come has 92 days.
    share = 1 - active("2025-06-30")[active("2025-03-30")].mean()
    assert tested.table["recent_rate"].iloc[1] == pytest.approx(share * active("2025-06-30").sum())
    assert "recent rate of leaving" in repr(tested) and "calibration" not in repr(tested)


def test_a_backtest_that_missed_says_so(monkeypatch):
    rows = timed(leaving(1500))
    monkeypatch.setattr(
        "bayes_surv.workflow.backtesting.fit",
        lambda model, rows, **_: constant(rows, 200, RATE * (1 + 2 * model.endpoints[0].has_tve)),
    )
    right = bs.Model(bs.Endpoint("churn", "churn_time", "churn_event"))
    wrong = right.replace(endpoints=[right.endpoints[0].replace(formula="tve(price)")])
    tested = bs.backtest({"right": right, "wrong": wrong}, rows, "last 3 months", calendar=False)
    assert tested.missed == ["wrong"]
    assert tested.accuracy["error"].iloc[1] > 100


def test_a_trial_that_has_stopped_recruiting_and_loses_patients(unsampled):
    table = leaving(300).query("start < '2025-03-01'")
    seen = pd.Series(pd.Timestamp("2025-12-31"), table.index)
    staying = table.index[table["end"] > "2025-12-31"]
    seen[staying[:5]] = pd.to_datetime(["2025-04-01"] * 3 + ["2025-07-15"] * 2)
    ended = table["end"] <= "2025-12-31"
    rows = timed(table.assign(seen=seen.mask(ended), end=table["end"].where(ended)), as_of="seen")
    model = bs.Model(bs.Endpoint("churn", "churn_time", "churn_event"))
    tested = bs.backtest(model, rows, "2025-06-30", 1, value="price", arrivals=True)
    actual = tested.overall.set_index("quantity")["actual"]
    left = table["end"].between("2025-07-01", "2025-07-31").sum()
    assert actual[["churn", "lost", "arrivals"]].tolist() == [left, 2, 0]
    assert actual["active"] == (table["end"] > "2025-07-31").sum() - 5
