import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import bayes_surv as bs
from bayes_surv.analysis.prediction import averages
from tests.support import model, trial, with_draws

RATE = 0.1
STAY = np.exp(-RATE)


def flat(table, draws=None, formula="1", renewal=None, values=None, **options):
    leaving = bs.Endpoint(
        "churn",
        "churn_time",
        "churn_event",
        formula=formula,
        baseline="exponential",
        renewal=renewal,
    )
    spec = bs.Model(leaving, **options)
    return with_draws(spec, table, draws, hazard_churn=RATE, **(values or {}))


def line(table, quantity, column="mean"):
    return table.loc[table["quantity"] == quantity, column].to_numpy()


@pytest.fixture(scope="module")
def plain():
    rng = np.random.default_rng(0)
    time = rng.exponential(10, 300)
    return pd.DataFrame({"churn_time": time, "churn_event": np.arange(300) < 100, "price": 10.0})


@pytest.fixture(scope="module")
def contracts():
    """Three active customers, and enough leavers to show that they go at renewals."""
    signup = ["2025-10-31", "2025-02-28", "2025-12-31"] + ["2024-01-31"] * 12
    left = [None] * 3 + [str(day.date()) for day in pd.date_range("2024-02", periods=12, freq="ME")]
    table = pd.DataFrame({"signup": signup, "left": left, "term": [1, 12, 1] + [1] * 12})
    dates = {"start": "signup", "events": {"churn": "left"}, "as_of": "2025-12-31"}
    return bs.from_dates(table.assign(price=10.0), **dates, unit="months")


def test_the_counts_of_a_constant_hazard_are_binomial(plain):
    found = flat(plain, 2000).forecast(plain, 3, value="price", draws=2000)
    share = STAY ** np.arange(3) * (1 - STAY)
    assert line(found.table, "churn") == pytest.approx(200 * share)
    assert line(found.table, "active") == pytest.approx(200 * STAY ** np.arange(1, 4))
    assert line(found.table, "revenue") == pytest.approx(2000 * share / RATE, rel=1e-6)
    assert line(found.table, "churn", "expected_upper") == pytest.approx(200 * share)
    for limit, tail in (("lower", 0.025), ("upper", 0.975)):
        expected = stats.binom.ppf(tail, 200, share)
        assert line(found.table, "churn", limit) == pytest.approx(expected, abs=1)
    spells = np.minimum(np.random.default_rng(1).exponential(1 / RATE, 200_000), 1)
    revenue = found.draws.sel(quantity="revenue", period=1)
    assert revenue.std() == pytest.approx(10 * np.sqrt(200) * spells.std(), rel=0.06)
    assert "200 subjects" in repr(found)
    assert "100 others had left" in repr(found)


def test_each_customer_renews_on_its_own_day(contracts):
    fit = flat(contracts, renewal="term")
    found = fit.forecast(contracts, 3, by="term", value="price", calendar=False)
    assert found.overall["period"].unique().tolist() == ["2026-01", "2026-02", "2026-03"]
    monthly, annual = (rows for _, rows in found.table.groupby("term"))
    # Both monthly customers renew on 31 January, 28 February and 31 March.
    assert line(monthly, "active") == pytest.approx(2 * STAY ** np.arange(1, 4))
    assert line(monthly, "revenue") == pytest.approx(20 * STAY ** np.arange(1, 4))
    assert line(annual, "churn") == pytest.approx([0, 1 - STAY**12, 0])
    assert line(annual, "revenue") == pytest.approx([0, 120 * STAY**12, 0])
    assert found.subjects.to_dict() == {"1": 2, "12": 1}


def test_an_earlier_date_and_other_periods(contracts):
    fit = flat(contracts, renewal="term")
    found = fit.forecast(contracts, 2, period="quarter", as_of="2025-11-15", calendar=False)
    assert found.overall["period"].unique().tolist() == ["2025Q4", "2026Q1"]
    assert line(found.table, "active") == pytest.approx([STAY**2 + 1, STAY**5 + STAY**12])
    assert "only the days after it" in repr(found)
    assert "1 rows that start later" in repr(found)


def test_a_price_rise_moves_both_leavers_and_revenue(contracts):
    priced = contracts.assign(price=[10.0] * 3 + [5.0, 15] * 6)
    fit = flat(priced, 4, "price", "term", {"beta_churn": 0.05})
    asked = {"new": priced.iloc[:1], "periods": 2, "value": "price", "calendar": False}
    rise = fit.forecast(**asked, paths={"price": {"2026-02-01": 20}})
    stay = np.exp(-RATE * np.exp(0.5))
    assert line(rise.table, "revenue") == pytest.approx([10 * STAY, 20 * STAY * stay])
    gain = rise.contrast(fit.forecast(**asked))
    assert line(gain.total, "revenue") == pytest.approx(STAY * (20 * stay - 10 * STAY))
    assert line(gain.total, "churn", "p_above_0") == 1
    assert len(gain.plot().axes) == 3
    with pytest.raises(bs.ModelError, match="differ in their periods"):
        rise.contrast(fit.forecast(priced, 3, value="price"))


@pytest.mark.parametrize("kind", ["copula", "illness-death", "competing"])
def test_two_events_against_simulated_subjects(kind):
    first, second = (
        bs.Endpoint(name, f"{name}_time", name, baseline="exponential")
        for name in ("relapse", "death")
    )
    table, rng = trial(), np.random.default_rng(0)
    shared = rng.gamma(1 / 2, size=200_000)
    s, t = np.log1p(rng.exponential(size=(2, len(shared))) / shared) / 2 / [[0.6], [0.4]]
    truth = {"hazard_relapse": 0.6, "hazard_death": 0.4}
    value = {"event-free": 3, "relapse": 1}
    if kind == "copula":
        fit = with_draws(bs.Model(first, second), table, 600, tau=0.5, **truth)
    elif kind == "competing":
        table = table.assign(
            death_time=table["relapse_time"], death=table["death"] * (1 - table["relapse"])
        )
        fit = with_draws(bs.Model(first, second, layout="competing", tau=0.5), table, 600, **truth)
        value = 3
    else:
        s, t = rng.exponential(size=(2, len(shared))) / [[0.6], [0.4]]
        t = np.where(t < s, t, s + rng.exponential(size=len(s)) / 0.9)
        rates = {"hazard_relapse": 0.6, "hazard_death_before": 0.4, "hazard_death_after": 0.9}
        fit = with_draws(bs.IllnessDeath(first, second, after="1"), table, 600, **rates)
    s, t = (own[np.minimum(s, t) > 0.5, None] - 0.5 for own in (s, t))
    left = np.minimum(s, t) if kind == "competing" else t
    edges = np.array([0, 0.5, 1])
    each = {
        "relapse": np.diff((s <= edges) * (s < t) * 1),
        "death": np.diff((t <= edges) * (t == left) * 1),
        "active": left > edges[1:],
        "revenue": np.diff(np.minimum(left, edges) + 2 * np.minimum(np.minimum(s, t), edges)),
    }
    new = pd.DataFrame({"relapse_time": [0.5] * 400, "relapse": 0})
    found = fit.forecast(new, 2, period=0.5, landmark=0.5, value=value, draws=600)
    for name, values in each.items():
        assert line(found.table, name) == pytest.approx(400 * values.mean(axis=0), rel=0.02)
        futures = found.draws.sel(quantity=name, segment="all")
        assert futures.mean("draw").values == pytest.approx(400 * values.mean(axis=0), rel=0.025)
        assert futures.std("draw").values == pytest.approx(20 * values.std(axis=0), rel=0.12)


def test_samples_give_what_everyone_would(monkeypatch):
    monkeypatch.setattr(averages, "_CHEAP", 0)
    table = trial(6, 600).assign(worth=np.random.default_rng(0).lognormal(0, 1.5, 3600))
    spec = bs.Model(
        bs.Endpoint("death", "death_time", "death", formula="arm + age"), cluster="centre"
    )
    fit = with_draws(spec, table, 60)
    asked = {"periods": 3, "period": 0.2, "landmark": 0.0, "by": "arm", "value": "worth"}
    quick, exact = (fit.forecast(table, **asked, exact=own) for own in (False, True))
    assert averages.SAMPLED in quick.notes and averages.SAMPLED not in exact.notes
    chance = (exact.draws - exact.expected_draws).std("draw")
    error = quick.expected_draws - exact.expected_draws
    assert (error.std("draw") < 0.25 * exact.expected_draws.std("draw")).all()
    ratio = (quick.draws - quick.expected_draws).std("draw") / chance
    assert 0.88 < ratio.mean() < 1.12
    again = fit.forecast(table, **asked)
    assert again.table.equals(quick.table)


def test_the_subjects_of_a_new_cluster_share_its_frailty():
    fit = with_draws(bs.Model(model().endpoints[1], cluster="centre"), trial(), 200, eta=0.3)
    new = pd.DataFrame({"arm": 0, "age": [0.0] * 500})

    def spread(rows, **options):
        found = fit.forecast(rows, 1, period=0.5, landmark=0, **options)
        return float(found.draws.sel(quantity="death").std())

    population = spread(new, new_cluster="population")
    assert spread(new.assign(centre="new")) > 2 * population
    assert spread(new) > 2 * population


@settings(max_examples=6)
@given(st.lists(st.integers(0, 40), min_size=2, max_size=4), st.integers(1, 4))
def test_counts_add_up_in_every_draw(plain, counts, periods):
    fit = flat(plain.assign(n=1), 20, weights="n")
    new = pd.DataFrame({"churn_time": 1.0, "n": [*counts, 5], "part": ["=a", *counts[1:], None]})
    found = fit.forecast(new, periods, by="part")
    futures = found.draws.sum("segment")
    left = futures.sel(quantity="churn").cumsum("period")
    assert (futures.sel(quantity="active") == sum(counts) + 5 - left).all()
    assert (found.draws % 1 == 0).all()
    assert line(found.total, "active") == pytest.approx((sum(counts) + 5) * STAY**periods)
    assert found.subjects["(missing)"] == 5


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"as_of": "2026-01-15"}, "active up to 2025-12-31"),
        ({"as_of": "01/02/2025"}, "no unambiguous date"),
        ({"as_of": "2020-01-01"}, "Nobody had started"),
        ({"as_of": "2025-06-30", "landmark": 1}, "not both"),
        ({"period": 30}, "a name such as"),
        ({"periods": 0}, "whole number"),
        ({"by": "period"}, "already"),
        ({"per": "year"}, "needs `value`"),
        ({"value": "price", "paths": {"price": {"2025-01-01": 1}}}, "past cannot change"),
        ({"paths": {"prize": {1: 1}}}, "No hazard's formula"),
    ],
)
def test_mistakes(contracts, options, message):
    with pytest.raises((bs.DataError, bs.ModelError), match=message):
        flat(contracts, renewal="term").forecast(contracts, **options)


def test_nobody_is_taken_to_be_active_without_being_seen(contracts, plain):
    table = contracts[["signup", "left", "term"]].assign(seen="2025-12-31")
    table.loc[[0, 1], "seen"] = "2025-11-01"
    timed = bs.from_dates(
        table, start="signup", events={"churn": "left"}, as_of="seen", unit="months"
    )
    with pytest.raises(bs.DataError, match="would count as lost"):
        flat(contracts, renewal="term").forecast(timed)
    with pytest.raises(bs.DataError, match="needs each row's present time"):
        flat(plain).forecast(plain[["price"]])
    with pytest.raises(bs.DataError, match="needs a table from"):
        flat(plain).forecast(plain, as_of="2025-01-01")
