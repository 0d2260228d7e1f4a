"""Whole fits to contracts that renew, and to rounded times, against their truths."""

import numpy as np
import pandas as pd
import pytest

import bayes_surv as bs

CHURN = bs.Endpoint("churn", "months", "churned")


def fitted(spec, table):
    return bs.fit(spec, table, seed=1, chains=2, progress=False)


def contracts(term, first, later, end, n=3000):
    """Return customers of whom `first` leave at the first renewal, and `later` at each other."""
    rng = np.random.default_rng(0)
    left = term * np.where(rng.uniform(size=n) < first, 1, 1 + rng.geometric(later, n))
    followed = rng.uniform(0, end, n)
    return pd.DataFrame({"months": np.minimum(left, followed), "churned": left <= followed})


def assert_near(prediction, truth):
    draws = prediction.draws
    z = ((draws.mean("draw") - truth) / draws.std("draw")).to_numpy().ravel()
    print(f"{draws.mean('draw').to_numpy().ravel().round(4)} for {truth}, z {z.round(2)}")
    assert abs(z).max() < 3


@pytest.mark.parametrize("renewal", [None, 12])
def test_annual_contracts_have_risk_only_at_anniversaries(renewal):
    fit = fitted(bs.Model(CHURN.replace(renewal=renewal)), contracts(12, 0.2, 0.2, 72))
    assert not fit.risk(None, landmark=1, window=3).draws.any()
    assert not fit.risk(None, landmark=12, window=11.9).draws.any()
    assert_near(fit.risk(None, landmark=11.9, window=3), 0.2)


@pytest.mark.parametrize("reading", [None, "renewal"])
def test_the_first_monthly_renewal_keeps_its_own_risk(reading):
    fit = fitted(bs.Model(CHURN, grid_reading=reading), contracts(1, 0.3, 0.05, 36))
    assert_near(fit.risk(None, landmark=0.9, window=1), 0.3)
    assert_near(fit.risk(None, landmark=1.9, window=1), 0.05)


@pytest.mark.parametrize("renewal", [None, 1])
def test_a_year_is_paid_for_in_advance(shared, renewal):
    retained = 10 * pd.read_csv(shared / "data" / "retention.csv")["regular"].to_numpy()[:8]
    counts = np.round([*-np.diff(retained), retained[-1]]).astype(int)
    table = pd.DataFrame({"years": [*range(1, 8), 7], "left": [1] * 7 + [0]})
    table = table.loc[table.index.repeat(counts)].reset_index(drop=True)
    fit = fitted(bs.Model(bs.Endpoint("churn", "years", "left", renewal=renewal)), table)
    assert_near(fit.lifetime_value(None, horizon=7, value=100), retained[:7].sum() / 10)


def test_an_exact_first_endpoint_leaves_the_terminal_one_its_grid():
    table = contracts(12, 0.2, 0.2, 72)
    complaint = np.random.default_rng(1).exponential(40, len(table))
    table["complained"] = complaint < table["months"]
    table["complaint"] = np.minimum(complaint, table["months"])
    first = bs.Endpoint("complaint", "complaint", "complained")
    fit = fitted(bs.Model(first, CHURN, copula="frank"), table)
    new = pd.DataFrame({"complaint": [0.5, 20], "complained": [1, 0]})
    assert not fit.risk(new, landmark=1, window=3).draws.any()
    assert_near(fit.risk(new, landmark=11.9, window=3), 0.2)


@pytest.mark.long
def test_a_frailty_is_not_biased_by_yearly_times():
    """With a gamma frailty of variance 1 and a hazard of 0.6, S(t) = 1 / (1 + 0.6 t)."""
    rng, firm = np.random.default_rng(0), np.arange(4000) // 4
    left = np.ceil(rng.exponential(1 / (0.6 * rng.gamma(1, size=1000)[firm])))
    table = pd.DataFrame({"firm": firm, "years": np.minimum(left, 7), "left": left <= 7})
    endpoint = bs.Endpoint("churn", "years", "left", baseline="exponential")
    fit = fitted(bs.Model(endpoint, cluster="firm"), table)
    years = np.array([1, 3, 7])
    assert_near(fit.survival(None, years, draws=200), 1 / (1 + 0.6 * years))


def assert_like_kaplan_meier(curve, time, event):
    """Require a curve within 0.01 of Kaplan-Meier's, or inside its band."""
    ours = curve["mean"].to_numpy()
    theirs = bs.kaplan_meier(time, event).at(curve["time"])
    gaps = abs(ours - theirs["survival"].to_numpy())
    inside = (theirs["lower"] <= ours) & (ours <= theirs["upper"])
    print(f"largest gap {gaps.max():.4f}; {(~inside).sum()} of {len(ours)} outside the band")
    assert ((gaps <= 0.01) | inside).all()


def test_telco_follows_kaplan_meier_in_every_month(shared):
    table = pd.read_csv(shared / "data" / "telco.csv")
    fit = fitted(bs.Model(bs.Endpoint("churn", "tenure", "Churn")), table)
    curve = fit.survival(None, np.arange(73)).table
    assert_like_kaplan_meier(curve, table["tenure"], table["Churn"])


@pytest.mark.parametrize("shape", [0.6, 1, 2.5])
@pytest.mark.parametrize(
    ("rounding", "reading"), [(np.floor, "start"), (np.ceil, "end"), (np.round, "nearest")]
)
def test_rounded_weibull_times(shape, rounding, reading):
    rng, arm = np.random.default_rng(0), np.arange(2000) % 2
    time = rounding(8 * (rng.exponential(size=len(arm)) / np.exp(-0.5 * arm)) ** (1 / shape))
    # Follow-up ends with a period: the one recorded as `last`.
    last = rng.integers(6, 25, len(arm))
    table = pd.DataFrame({"arm": arm, "months": np.minimum(time, last), "churned": time <= last})
    endpoint = CHURN.replace(formula="arm")

    fit = fitted(bs.Model(endpoint), table)
    effect = fit.summary().loc["beta_churn[arm]"]
    print(f"z of the effect {(effect['mean'] + 0.5) / effect['sd']:.2f}")
    assert effect["mean"] == pytest.approx(-0.5, abs=3 * effect["sd"])
    curves = fit.survival(pd.DataFrame({"arm": [0, 1]}), np.arange(21)).table
    pooled = curves.groupby("time", as_index=False)["mean"].mean()
    assert_like_kaplan_meier(pooled, table["months"], table["churned"])

    # On the true clock, a censored time stands as it is.
    table["months"] += ~table["churned"] * {"start": 1, "end": 0, "nearest": 0.5}[reading]
    fit = fitted(bs.Model(endpoint.replace(baseline="weibull"), grid_reading=reading), table)
    found = fit.summary().loc[["beta_churn[arm]", "shape_churn"]]
    z = (found["mean"] - [-0.5, shape]) / found["sd"]
    print(f"with the reading, z {z.round(2).tolist()}")
    assert abs(z).max() < 3
