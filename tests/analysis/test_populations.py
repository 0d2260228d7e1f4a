"""Averages over a population: by hand, and with the rows shared out among the draws."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest

import bayes_surv as bs
from bayes_surv.analysis.prediction import averages
from bayes_surv.workflow.answers import lines_of
from tests.support import model, subjects, trial, with_draws

SEXES = trial(2, 200).assign(sex=np.arange(400) % 2, n=1)
SEXES["arm"] = np.arange(400) // 2 % 2


@pytest.fixture(scope="module")
def opposed():
    """Both hazards are 1 / 2 for everyone but the treated, of whom one sex has 1 / 8 and one 2."""
    spec = model("exponential", "arm + arm:sex", cluster=None, copula="independence", weights="n")
    beta = np.log([1 / 4, 16])
    values = {"beta_relapse": beta, "beta_death": beta}
    level = np.exp(beta @ [1 / 2, 1 / 4]) / 2
    return with_draws(spec, SEXES, hazard_relapse=level, hazard_death=level, **values)


@pytest.mark.parametrize("order", [1, -1])
def test_a_curves_ratio_takes_every_row(opposed, order):
    """At time 0 a sex weighs 1 + its ratio, so the mean log ratio is (5 - 5/4) log 4 / (25/4)."""
    ratio = opposed.hazard_ratio("arm", [0, 1], 0, "event-free", population=SEXES[::order])
    assert ratio.table["mean"].item() == pytest.approx(4**0.6)


def test_ratios_and_contrasts_by_group_and_with_counts(opposed):
    counted = pd.DataFrame({"sex": [0, 1], "n": [3, 1]})
    ratio = opposed.hazard_ratio("arm", [0, 1], population=counted)
    assert ratio.table["median"].item() == pytest.approx(1 / 2)
    by_sex = opposed.hazard_ratio("arm", [0, 1], by="sex").table
    assert by_sex[["sex", "value"]].to_numpy().tolist() == [["0", 1], ["1", 1]]
    assert by_sex["median"].tolist() == pytest.approx([1 / 4, 4])
    gains = np.exp([-1 / 8, -2]) - np.exp(-1 / 2)
    assert opposed.contrast("arm", [0, 1], 1, by="sex").table["mean"].tolist() == pytest.approx(
        gains
    )
    overall = opposed.contrast("arm", [0, 1], 1, population=counted).table["mean"].item()
    assert overall == pytest.approx(gains @ [3 / 4, 1 / 4])
    # Grouped by the arm that they had, both groups hold both sexes alike.
    as_treated = opposed.contrast("arm", [0, 1], 1, by="arm").table
    assert as_treated.set_index("arm")["mean"].to_dict() == pytest.approx(
        {"0": gains.mean(), "1": gains.mean()}
    )


def test_a_lifetime_value_by_group_leaves_out_those_who_had_ended(opposed):
    new = pd.DataFrame({"sex": [0, 0, 1, 1], "arm": [1, 0, 1, 1], "n": [3, 1, 2, 7]})
    new = new.assign(relapse_time=1.0, relapse=0, death_time=1.0, death=[0, 0, 0, 1])
    value = opposed.lifetime_value(new, 1000, landmark=1, by="sex")
    assert value.table["subjects"].tolist() == [4, 2]
    assert value.table["mean"].tolist() == pytest.approx([(3 * 8 + 2) / 4, 1 / 2])
    assert value.total["mean"].tolist() == pytest.approx([26, 1])


def test_heterogeneity_takes_the_counts():
    death = model("exponential", "arm + arm:sex + (arm | centre)").endpoints[1]
    fit = with_draws(bs.Model(death, cluster="centre", weights="n"), SEXES, 4, beta_death=[-1, 2])
    counted = pd.DataFrame({"sex": [0, 1], "arm": [0, 1], "n": [9, 1]})
    pooled = fit.heterogeneity("arm", population=counted).overall.query("kind == 'pooled'")
    assert pooled["mean"].item() == pytest.approx(-1 + 2 / 10)


def test_a_trial_that_lacks_an_arm_gets_no_effect_of_its_own():
    table = trial(4, 30)
    table["arm"] *= table["centre"] != 3
    spec = bs.Model(model(formula="arm + (arm | centre)").endpoints[1], cluster="centre")
    rows = with_draws(spec, table, 20).heterogeneity("arm").table.query("kind == 'trial'")
    assert rows["hr"].isna().tolist() == [False, False, False, True]


def test_under_delayed_entry_a_contrast_counts_from_entry():
    death = bs.Endpoint("death", "exit", "died", formula="offer", baseline=bs.Piecewise(cuts=[2]))
    table = pd.DataFrame({"entry": [2.0, 3] * 20, "exit": 5 + np.arange(40) / 9, "died": 1})
    table = pd.concat(
        [table.assign(offer=np.arange(40) % 4 // 2), table.assign(entry=0.1, offer=0.5)]
    )
    values = {"hazard_death": [1.0, 0.1], "beta_death": np.log(1 / 4)}
    fit, late = with_draws(bs.Model(death, entry="entry"), table, **values), table.head(40)
    since_entry = fit.contrast("offer", [0, 1], 1, population=late)
    assert since_entry.table["mean"].item() == pytest.approx(np.exp(-0.05) - np.exp(-0.2))
    assert "from entry" in since_entry.label
    since_zero = fit.contrast("offer", [0, 1], 1, population=late, landmark=0)
    assert since_zero.table["mean"].item() == pytest.approx(np.exp(-0.5) - np.exp(-2))


def test_a_contract_brings_its_term_with_it():
    table = pd.DataFrame({"contract": ["monthly", "annual"] * 20, "term": [1, 12] * 20, "left": 1})
    table = table.assign(months=table["term"] * (1 + np.arange(40) % 3), offer=np.arange(40) // 20)
    churn = bs.Endpoint(
        "churn",
        "months",
        "left",
        formula="contract + offer",
        baseline="exponential",
        renewal="term",
    )
    fit = with_draws(bs.Model(churn), table, hazard_churn=0.1, beta_churn=0.0)
    gain = fit.contrast("contract", ["monthly", "annual"], 6).table
    assert gain[["at_value", "at_reference"]].to_numpy()[0] == pytest.approx([1, np.exp(-0.6)])
    kept = fit.contrast("offer", [0, 1], 6).table["at_value"].item()
    assert kept == pytest.approx((1 + np.exp(-0.6)) / 2)
    with pytest.raises(bs.ModelError, match="decides the time between renewals"):
        fit.contrast("contract", ["monthly", "annual"], 6, landmark=1, population=table[-20:])
    mixed = with_draws(bs.Model(churn), table.assign(term=[1, 12, 1, 6] * 10))
    with pytest.raises(bs.DataError, match="one has several"):
        mixed.contrast("contract", ["monthly", "annual"], 6)


def test_each_arms_cured_share():
    table = trial(2, 50).assign(arm=np.arange(100) % 2)
    death = model("weibull", "arm").endpoints[1].replace(cure="arm")
    fit = with_draws(bs.Model(death), table, cured_death=0.5, beta_cure_death=np.log(9))
    shares = fit.cured_share(pd.DataFrame({"arm": [0, 1]})).table
    assert shares["mean"].tolist() == pytest.approx([1 / 4, 3 / 4])
    gain = fit.contrast("arm", [0, 1], quantity="cured").table
    assert gain[["mean", "at_value"]].to_numpy()[0] == pytest.approx([1 / 2, 3 / 4])
    with pytest.raises(bs.ModelError, match="needs an endpoint with `cure`"):
        with_draws(bs.Model(death.replace(cure=None)), table).cured_share(table)


def assert_close_to(found, exact):
    """Means within 0.05 posterior SD, limits within 0.1, and intervals about as wide."""
    sd = exact.std("draw")
    assert (abs((found - exact).mean("draw")) <= 0.05 * sd).all()
    limits = [draws.quantile([0.025, 0.975], "draw") for draws in (found, exact)]
    assert (abs(limits[0] - limits[1]) <= 0.1 * sd).all()
    assert ((found - exact).std("draw") <= 0.25 * sd).all()


@pytest.fixture
def sampling(monkeypatch):
    monkeypatch.setattr(averages, "_CHEAP", 0)


def test_sampled_rows_give_what_all_rows_do(sampling):
    table = trial(4, 150)
    fit = with_draws(bs.Model(model().endpoints[1], cluster="centre"), table, 1000)
    found = fit.contrast("arm", [0, 1], [0.5, 3])
    assert averages.SAMPLED in found.notes
    control, treated = (fit.survival(table.assign(arm=arm), [0.5, 3]).draws for arm in (0, 1))
    assert_close_to(found.draws.squeeze("value"), (treated - control).mean("row"))
    shuffled = fit.contrast(
        "arm", [0, 1], [0.5, 3], population=table.sample(frac=1, random_state=0)
    )
    np.testing.assert_allclose(shuffled.draws, found.draws, rtol=1e-9)


def test_a_price_rise_for_a_few_is_theirs_alone(sampling):
    table = trial(4, 500).assign(price=np.random.default_rng(0).lognormal(0, 0.3, 2000))
    table["tier"] = np.where(np.arange(2000) % 100 == 7, "raised", np.where(table["arm"], "a", "b"))
    spec = bs.Model(model(formula="age + price").endpoints[1], cluster="centre")
    fit = with_draws(spec, table, 1000)
    rise = {"price": {0: lambda now: now["price"] * np.where(now["tier"] == "raised", 1.1, 1)}}
    asked = {"periods": 2, "period": 0.25, "landmark": 0.0, "value": "price"}
    raised = table[table["tier"] == "raised"]
    before, after = (fit.risk(raised, 0, 0.5, paths=paths).draws for paths in ({}, rise))
    for by in (None, "tier"):
        dearer = fit.forecast(table, by=by, paths=rise, **asked)
        usual = fit.forecast(table, by=by, **asked)
        gain = dearer.contrast(usual).draws.sel(quantity="death")
        assert_close_to(gain.sum(["segment", "period"]), (after - before).sum("row"))
    assert not gain.sel(segment=["a", "b"]).any()
    assert dearer.table.query("tier != 'raised'").equals(usual.table.query("tier != 'raised'"))


def test_memory_does_not_grow_with_the_times():
    fit = with_draws(bs.Model(model(formula="arm").endpoints[1]), trial(2, 50), 1000)
    waning, new = bs.Waning("arm", to=0, start=1, stop=2), subjects(1, 1).assign(arm=1)

    def peak(times):
        tracemalloc.start()
        ratio = fit.hazard_ratio("arm", [0, 1], np.linspace(0, 10, times), waning=waning)
        fit.survival(new, np.linspace(0, 10, times), waning=waning)
        assert ratio.table["mean"].iloc[-1] == pytest.approx(1)
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    assert peak(3650) < 1.3 * peak(1024)


def test_a_ratio_counts_the_rows_that_it_leaves_out(opposed):
    population = pd.DataFrame({"sex": [0, np.nan]})
    ratio = opposed.hazard_ratio("arm", [0, 1], population=population, invalid="flag")
    assert ratio.table["median"].item() == pytest.approx(1 / 4)
    assert any("1 of the 2 rows" in note for note in ratio.notes)


def test_a_ratio_follows_the_path_of_a_column_that_changes_the_effect(opposed):
    population, paths = pd.DataFrame({"sex": [0]}), {"sex": {1: 1}}
    ratio = opposed.hazard_ratio("arm", [0, 1], [0.5, 2], population=population, paths=paths)
    assert ratio.table["median"].tolist() == pytest.approx([1 / 4, 4])
    with pytest.raises(bs.ModelError, match="Only a contrast or a cohort trace takes a path"):
        opposed.hazard_ratio("arm", [0, {0: 0, 1: 1}])


def test_a_trace_takes_a_path_among_its_values(opposed):
    """Treatment for one cycle only: the hazard of death is 1 / 8, and then 1 / 2 again."""
    population = pd.DataFrame({"sex": [0], "arm": 0})
    trace = opposed.cohort_trace(
        "arm", [0, {0: 1, 1: 0}], cycle=1, horizon=2, population=population
    )
    dead = trace.summary.query("state == 'death' and cycle == 2").set_index("arm")["mean"]
    expected = {0: 1 - np.exp(-1), "1 from time 0, 0 from time 1": 1 - np.exp(-5 / 8)}
    assert dead.to_dict() == pytest.approx(expected)


def test_stated_ratios_may_come_as_a_series(opposed):
    population = pd.DataFrame({"sex": [0], "arm": 0})
    found = opposed.contrast("hazard_ratio", pd.Series([1, 0.5]), 1, population=population)
    assert found.table["mean"].item() == pytest.approx(np.exp(-1 / 4) - np.exp(-1 / 2))


def test_a_column_of_by_is_not_overwritten_in_a_runs_table(opposed):
    population = pd.DataFrame({"sex": [0, 1], "model": ["a", "b"], "quantity": [1, 2]})
    found = opposed.contrast("arm", [0, 1], 1, population=population, by=["model", "quantity"])
    lines = lines_of(found, model="main")
    assert lines[["model", "quantity"]].to_numpy().tolist() == [["a", "1"], ["b", "2"]]
    assert set(lines["model_name"]) == {"main"}
    assert set(lines["quantity_name"]) == {found.label}
