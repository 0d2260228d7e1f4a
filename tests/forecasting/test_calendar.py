import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import bayes_surv as bs
from bayes_surv.analysis.checks.by_date import events_by_date, judge_dates
from bayes_surv.analysis.forecasting import calendar
from bayes_surv.analysis.forecasting.shocks import coming_rates, factors_by_group
from bayes_surv.analysis.prediction import engine
from tests.forecasting.dated_tables import AS_OF, RATE, constant, leaving, line, timed
from tests.support import with_draws


@pytest.fixture(scope="module")
def seasonal():
    rows = timed(leaving(4000, january=2.5))
    return rows, constant(rows, 200, rows["churn_event"].sum() / rows["churn_time"].sum())


def fix_the_shocks(monkeypatch, *multipliers):
    """Give the fit's last month, and then each coming one, a multiplier. The last goes on."""
    rates = np.pad(multipliers, (0, 120 - len(multipliers)), "edge")
    monkeypatch.setattr(calendar, "coming_rates", lambda *terms: np.tile(rates, (terms[2], 1)))


def test_a_months_expected_events_follow_its_days_at_risk():
    table = pd.DataFrame(
        {
            "start": ["2025-10-21", "2025-11-20", "2025-12-01"],
            "end": ["2025-11-30", None, "2025-12-11"],
        }
    )
    found = calendar.calendar_of(constant(timed(table)).fitted)
    assert found.months.astype(str).tolist() == ["2025-10", "2025-11", "2025-12"]
    assert found.observed.tolist() == [[0, 1, 1]]
    assert found.expected[0] == pytest.approx(2 * np.array([10, 30 + 10, 31 + 10]) / 91)


def test_each_coming_month_has_its_own_multiplier(monkeypatch):
    fix_the_shocks(monkeypatch, 9, 2, 0.5, 1)
    rows = timed(leaving())
    found = constant(rows).forecast(rows, 3, value=1)
    rates, days = RATE * np.array([2, 0.5, 1]), np.array([31, 28, 31])
    active = found.subjects.sum() * np.exp(-np.cumsum(rates * days))
    assert line(found.table, "active") == pytest.approx(active)
    assert line(found.table, "revenue") == pytest.approx(
        line(found.table, "churn") / rates, rel=1e-5
    )


def test_a_renewal_meets_the_multiplier_of_its_own_month(monkeypatch):
    fix_the_shocks(monkeypatch, 9, 2, 3, 1)
    gone = pd.date_range("2024-02", periods=12, freq="ME")
    table = pd.DataFrame({"start": ["2025-02-28"] + ["2024-01-31"] * 12, "end": [pd.NaT, *gone]})
    rows = timed(table.assign(term=["year"] + ["Monthly"] * 12), unit="months")
    found = constant(rows, rate=0.01, endpoint={"renewal": "term"}).forecast(rows, 3)
    assert line(found.table, "churn") == pytest.approx([0, 1 - np.exp(-3 * 0.12), 0])


@pytest.mark.parametrize("kind", ["competing", "forward", "reset"])
def test_two_endpoints_at_twice_their_rates(monkeypatch, kind):
    fix_the_shocks(monkeypatch, 2)
    table = leaving(150)
    ill = table["start"] + pd.to_timedelta(np.random.default_rng(1).integers(1, 900, 150), "D")
    layout = "competing" if kind == "competing" else "semi-competing"
    events = {"ill": "ill", "churn": "end"}
    rows = timed(table.assign(ill=ill.where(ill < table["end"])), events=events, layout=layout)
    ends = [bs.Endpoint(n, f"{n}_time", f"{n}_event", baseline="exponential") for n in events]
    if kind == "competing":
        model = bs.Model(*ends, layout=layout, copula="independence", grid_reading="exact")
        rates = {"hazard_ill": 0.001, "hazard_churn": 0.002}
    else:
        model = bs.IllnessDeath(*ends, after="1", clock=kind, grid_reading="exact")
        rates = {"hazard_ill": 0.001, "hazard_churn_before": 0.002, "hazard_churn_after": 0.004}
    found = with_draws(model, rows, **rates).forecast(rows, 2)
    doubled = with_draws(model, rows, **{name: 2 * rate for name, rate in rates.items()})
    expected = doubled.forecast(rows, 2, calendar=False)
    assert found.table["mean"].to_numpy() == pytest.approx(expected.table["mean"], rel=1e-5)


def test_a_copulas_months_expect_as_many_events_as_come():
    rng = np.random.default_rng(0)
    frailty = rng.gamma(1 / 2, size=30_000)
    days = np.log1p(rng.exponential(size=(2, len(frailty))) / frailty) / 2 / [[0.002], [0.001]]
    start = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(90, size=len(frailty)), "D")
    ill, end = (start + pd.to_timedelta(np.ceil(each.clip(max=9000)), "D") for each in days)
    events = {"ill": "ill", "churn": "end"}
    rows = timed(
        pd.DataFrame({"start": start, "ill": ill.where(ill < end), "end": end}), events=events
    )
    ends = [bs.Endpoint(n, f"{n}_time", f"{n}_event", baseline="exponential") for n in events]
    truth = {"hazard_ill": 0.002, "hazard_churn": 0.001, "tau": 0.5}
    found = calendar.calendar_of(
        with_draws(bs.Model(*ends, grid_reading="exact"), rows, **truth).fitted
    )
    z = (found.observed - found.expected) / np.sqrt(found.expected)
    assert abs(z).max() < 4
    assert z.std() < 1.3


def test_the_compiled_loop_agrees(seasonal, monkeypatch):
    rows = seasonal[0].iloc[:300]
    fit = with_draws(
        bs.Model(bs.Endpoint("churn", "churn_time", "churn_event", formula="price")), rows, 20
    )
    plain = fit.risk(rows, "follow_up", [20, 200]).table["mean"]
    monkeypatch.setattr(engine, "_WORTH_COMPILING", 0)
    np.testing.assert_allclose(fit.risk(rows, "follow_up", [20, 200]).table["mean"], plain, 1e-6)


def test_the_season_is_found_and_todays_predictions_share_it(seasonal, tmp_path):
    rows, fit = seasonal
    found = fit.forecast(rows, 2, value="price", exact=True)
    active = rows[rows["churn_event"] == 0]
    january = 1 - np.exp(-2.5 * 31 * RATE)
    truth = len(active) * np.array([january, (1 - january) * (1 - np.exp(-28 * RATE))])
    assert line(found.table, "churn") == pytest.approx(truth, rel=0.15)
    assert line(fit.forecast(rows, 1, calendar=False).table, "churn", "upper") < 0.7 * truth[0]
    for one in (fit, bs.load(fit.save(tmp_path / "fit.nc"))):
        risks = one.risk(active, "follow_up", 59)
        assert risks.total["mean"].item() == pytest.approx(line(found.total, "churn").item())
    worth = fit.lifetime_value(active, 59, "price", landmark="follow_up").total["mean"].item()
    assert worth == pytest.approx(line(found.total, "revenue").item(), rel=1e-4)
    alone = fit.risk(active.iloc[[7]], "follow_up", 59).table["mean"].item()
    assert alone == pytest.approx(risks.table["mean"].iloc[7])
    assert "recent level" not in repr(fit.risk(active, 0, 59))


def test_a_fit_without_its_dates_takes_those_of_a_whole_table(seasonal, tmp_path):
    rows, fit = seasonal
    shared = bs.load(fit.save(tmp_path / "fit.nc", include_data=False))
    assert shared.fitted.calendar is None
    pd.testing.assert_frame_equal(shared.forecast(rows, 2).table, fit.forecast(rows, 2).table)
    assert "knows no dates" in repr(shared.forecast(rows[rows["churn_event"] == 0], 2))


def test_a_forecast_from_an_earlier_date_knows_no_later_month():
    table = leaving(2000)
    rush = (table["start"] < "2025-07-01") & (table["end"] > "2025-07-10") & (table["price"] == 1)
    table.loc[rush, "end"] = pd.Timestamp("2025-07-10")
    rows = timed(table)
    fit = constant(rows, rate=rows["churn_event"].sum() / rows["churn_time"].sum())
    found = fit.forecast(rows, 1, as_of="2025-06-30")
    assert line(found.table, "churn") == pytest.approx(found.subjects.sum() * 31 * RATE, rel=0.2)


def test_a_past_price_rise_is_not_counted_twice():
    table = leaving(6000).drop(columns="price").assign(id=range(6000))
    rise = pd.Timestamp("2025-07-01")
    since = table["start"].clip(lower=rise)
    sooner = (since + (table["end"] - since) / 2).dt.ceil("D")
    table["end"] = table["end"].where(table["end"] <= rise, sooner)
    prices = pd.DataFrame({"date": ["2020-01-01", str(rise.date())], "price": [1, 2]})
    joined = timed(table.rename(columns={"start": "joined"}), start="joined")
    rows = bs.from_changes(joined, subject="id", calendar=prices)
    terms = {"endpoint": {"formula": "price"}, "values": {"beta_churn": np.log(2)}}
    fit = constant(rows, 100, **terms, subject="id", start="start")
    with_it, without = (
        fit.forecast(rows, 3, calendar=flag).leavers["mean"] for flag in (True, False)
    )
    assert with_it == pytest.approx(without, rel=0.06)


@settings(max_examples=8)
@given(st.lists(st.tuples(st.integers(0, 500), st.floats(0, 300)), min_size=1, max_size=15))
def test_any_short_series_has_finite_rates(months):
    observed, expected = np.transpose(months)
    rates = coming_rates(observed * (expected > 1), expected, 20, 0)
    assert np.isfinite(rates).all()
    assert (rates > 0).all()


def test_a_short_history_leaves_more_doubt_than_a_long_steady_one():
    short, long = (coming_rates(np.full(n, 400.0), np.full(n, 400.0), 500, 0) for n in (2, 48))
    assert np.log(short[:, 3]).std() > 3 * np.log(long[:, 3]).std()
    assert long[:, :13].mean() == pytest.approx(1, abs=0.01)


def test_counts_and_repeated_rows_have_one_forecast():
    counted = leaving(300).assign(n=4)
    repeated = timed(counted.loc[counted.index.repeat(4)].reset_index(drop=True))
    one = constant(timed(counted), weights="n").forecast(timed(counted), 2, as_of=AS_OF)
    many = constant(repeated.assign(id=range(1200))).forecast(repeated, 2)
    assert one.table["mean"].to_numpy() == pytest.approx(many.table["mean"])


def test_the_checks_tell_of_a_season_and_of_cohorts_without_failing(seasonal, tmp_path):
    fit = seasonal[1]
    check = bs.load(fit.save(tmp_path / "fit.nc")).check(replicates=200, progress=False)
    verdicts = check.table.set_index("by")["verdict"]
    assert verdicts[["calendar", "cohort"]].tolist() == ["differs", "pass"]
    assert "-01: there were" in repr(check)
    assert len(check.plot_dates().axes) == 2
    table = leaving(3000)
    later = table["start"] >= "2025-01-01"
    table.loc[later, "end"] = table["start"] + ((table["end"] - table["start"]) / 3).dt.ceil("D")
    verdicts = judge_dates(events_by_date(constant(timed(table)).fitted))
    assert [verdict.verdict for verdict in verdicts] == ["differs", "differs"]
    alike = judge_dates(events_by_date(constant(timed(leaving(3000))).fitted))
    assert [verdict.verdict for verdict in alike] == ["pass", "pass"]


def test_the_advice_on_cohorts_ends_their_difference():
    table = leaving(3000).assign(cohort=lambda rows: rows["start"].dt.year)
    sooner = table["start"] + ((table["end"] - table["start"]) / 2).dt.ceil("D")
    rows = timed(table.assign(end=table["end"].mask(table["cohort"] == 2024, sooner)))
    _, before = judge_dates(events_by_date(constant(rows).fitted))
    assert "put C(cohort) in the formula" in before.findings[-1]
    terms = {"endpoint": {"formula": "C(cohort)"}, "values": {"beta_churn": [np.log(2), 0]}}
    _, after = judge_dates(events_by_date(constant(rows, **terms).fitted))
    assert after.verdict == "pass"


def test_a_saved_fit_has_dates_only_if_they_are_kept(seasonal, tmp_path):
    rows, fit = seasonal
    assert "start" not in bs.load(fit.save(tmp_path / "plain.nc")).data
    loaded = bs.load(fit.save(tmp_path / "dated.nc", keep=["start", "price"]))
    ours, theirs = (
        one.forecast(table[table["price"] == 1], 2, value="price").table
        for one, table in ((fit, rows), (loaded, loaded.data))
    )
    pd.testing.assert_frame_equal(ours, theirs)


def test_a_baseline_gives_back_what_it_took_from_the_calendar():
    # Hazards halve over four years. Fitted without a calendar, that looks like a fall with tenure.
    cohort, month = np.indices((48, 48))
    tenure = np.maximum(month - cohort, 0)
    observed = 100 * (month >= cohort) * 0.5 ** (month / 48)
    group = tenure // 6
    at_risk = np.bincount(group.ravel(), (month >= cohort).ravel())
    baseline = np.bincount(group.ravel(), observed.ravel()) / at_risk
    mended = baseline * factors_by_group(observed, baseline[group] * (month >= cohort), group)
    assert baseline[-1] / baseline[0] < 0.8
    assert mended == pytest.approx(mended[0], rel=0.01)
