"""A treatment's effect in subgroups."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import bayes_surv as bs
from bayes_surv.analysis.subgroups import shrink
from tests.support import colon_model, cox

COLON = bs.datasets.colon()
TWO = COLON[COLON["rx"] != "Lev"].assign(treated=lambda t: t["rx"] == "Lev+5FU")
QUICK = {"seed": 1, "method": "laplace", "progress": False}


def death(formula, strata=None, **options):
    endpoint = bs.Endpoint("death", "death_days", "death", formula=formula, strata=strata)
    return bs.Model(endpoint, **options)


def assert_like_cox(row, rows, time="death_days", event="death", columns=("treated",)):
    beta, se = cox(rows[time], rows[event], rows[list(columns)])
    assert abs(np.log(row["own"]) - beta[0]) < 0.25 * se[0]
    assert np.log(row["own_upper"] / row["own_lower"]) == pytest.approx(3.92 * se[0], rel=0.12)


def test_shrinking_agrees_with_importance_sampling_from_the_prior():
    y, v = np.array([-0.7, -0.1, 0.2]), np.array([0.04, 0.02, 0.15])
    rng = np.random.default_rng(0)
    size = 1_000_000
    tau = np.abs(rng.normal(0, 0.5, (size, 1)))
    theta = rng.uniform(-3, 3, (size, 1)) + tau * rng.normal(size=(size, 4))
    weights = np.exp(-((theta[:, :3] - y) ** 2 / v).sum(axis=1) / 2)
    found = shrink(np.append(y, np.nan), np.append(v, np.nan), 0.8)
    for j, row in found.iterrows():
        limits = np.quantile(theta[:, j], [0.5, 0.1, 0.9], weights=weights, method="inverted_cdf")
        assert np.log(row[["median", "lower", "upper"]].tolist()) == pytest.approx(limits, abs=0.02)
        mean = np.average(np.exp(theta[:, j]), weights=weights)
        assert row["mean"] == pytest.approx(mean, rel=0.02)


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.floats(-2, 2), st.floats(-2, 2), st.floats(0.001, 1), st.floats(0.001, 1))
def test_two_levels_move_towards_each_other_and_are_tested_by_z(a, b, va, vb):
    found = shrink(np.array([a, b]), np.array([va, vb]), 0.95)
    assert np.log(found["median"]).between(min(a, b) - 1e-6, max(a, b) + 1e-6).all()
    z = abs(a - b) / np.sqrt(va + vb)
    assert found["p_interaction"][0] == pytest.approx(2 * stats.norm.sf(z), abs=1e-6)


def test_own_ratios_are_those_of_cox_in_each_subgroup():
    arms = ["Obs", "Lev+5FU"]
    by = ["sex", "differ", "age"]
    found = bs.subgroups(death("rx + sex"), COLON, "rx", by=by, values=arms, **QUICK)
    table = found.table.set_index(["by", "level"])
    for sex, rows in TWO.groupby("sex"):
        row = table.loc["sex", str(sex)]
        assert_like_cox(row, rows)
        treated = rows[rows["treated"]]
        counts = [len(rows), rows["death"].sum(), len(treated), treated["death"].sum()]
        assert row[["subjects", "events", "subjects_treated", "events_treated"]].tolist() == counts
    assert_like_cox(found.overall, TWO, columns=["treated", "sex"])
    assert table.loc[("differ", "(missing)"), "subjects"] == TWO["differ"].isna().sum()
    assert table.groupby("by")["subjects"].sum().tolist() == [len(TWO)] * 3
    assert len(table.loc["age"]) == 4
    assert table["p_holm"].min() == pytest.approx(3 * table["p_interaction"].min())
    assert "48/141" in repr(found)
    assert "48/141" in [text.get_text() for text in found.plot().texts]


@pytest.mark.parametrize("composite", [False, True])
def test_a_first_endpoint_is_fitted_alone(composite):
    table = TWO.assign(recurrence=TWO["recurrence"] | (TWO["death"] * composite))
    model = colon_model("treated", composite=composite)
    found = bs.subgroups(model, table, "treated", "node4", endpoint="relapse", **QUICK)
    assert ("cause-specific" in found.ratio) != composite
    assert found.overall["events"] == table["recurrence"].sum()
    assert_like_cox(found.table.iloc[1], table.query("node4 == 1"), "recurrence_days", "recurrence")


def test_a_subgroup_with_one_arm_borrows_its_ratio():
    table = TWO.assign(part=np.where(TWO["treated"] & (TWO["age"] < 35), "young", "rest"))
    found = bs.subgroups(death("treated"), table, "treated", "part", **QUICK)
    rest, young = (row for _, row in found.table.iterrows())
    assert np.isnan(young["own"]) and np.isnan(young["p_holm"]) and not found.differing
    assert young["lower"] < rest["lower"] < young["median"] < rest["upper"] < young["upper"]
    assert "one arm only" in repr(found) and found.plot().has_data()


@pytest.mark.parametrize(
    "model",
    [
        death("treated + C(site)"),
        death("treated * region", ["region", "site"]),
        death("treated + region * age"),
        death("treated + tve(age)", cluster="region"),
        death("age", "treated", priors={"beta_death": bs.Prior("Normal", mu=[3], sigma=0.01)}),
        bs.IllnessDeath(*colon_model("treated + region").endpoints),
    ],
)
def test_the_models_own_terms_make_way_for_the_subgroups(model):
    site = 2 * TWO["sex"] + TWO["id"] % 2
    table = TWO.assign(site=site, region=np.where(TWO["sex"], "north", "south"))
    north = bs.subgroups(model, table, "treated", "region", **QUICK).table.iloc[0]
    assert_like_cox(north, table.query("sex == 1"))


@pytest.mark.parametrize(
    "formula", ["tve(treated)", "(treated | node4)", "treated + tve(treated:age)"]
)
def test_an_effect_that_the_model_lets_vary_is_never_made_constant(formula):
    with pytest.raises(bs.ModelError, match=r"vary by cluster or with time.*fit\.hazard_ratio"):
        bs.subgroups(death(formula, cluster="node4"), TWO, "Treated", "sex", **QUICK)


def test_counted_rows_and_split_rows_give_the_same_subgroups():
    table = TWO[["id", "treated", "sex", "death_days", "death"]]
    doubled = pd.concat([table, table.assign(id=-table["id"])], ignore_index=True)
    early = doubled.assign(death_days=doubled["death_days"] / 2, death=0, start=0.0)
    split = pd.concat([doubled.assign(start=early["death_days"]), early], ignore_index=True)
    for options, rows in [
        ({"weights": "n"}, table.assign(n=2)),
        ({"subject": "id", "start": "start"}, split),
    ]:
        found = bs.subgroups(death("treated", **options), rows, "treated", "sex", **QUICK)
        assert found.table["subjects"].tolist() == doubled["sex"].value_counts().tolist()
        assert_like_cox(found.table.iloc[1], doubled.query("sex == 1"))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"by": "sex"}, "Name the two"),
        ({"by": "sex", "values": ["Obs", "Placebo"]}, "Name the two"),
        ({"by": "recurrence"}, "no arm or outcome"),
        ({"by": []}, "no arm or outcome"),
        ({"by": "sx"}, "no column 'sx'"),
        ({"by": "arm", "values": ["Obs", "Lev"]}, "both arms"),
        ({"by": "sex", "endpoint": "dead"}, "death"),
    ],
)
def test_mistakes(options, message):
    with pytest.raises((bs.ModelError, bs.DataError), match=message):
        bs.subgroups(colon_model(), COLON.assign(arm=COLON["rx"]), "rx", **options)


@pytest.mark.long
def test_subjects_with_a_blank_covariate_are_imputed_and_counted():
    table = TWO.assign(age=TWO["age"].mask(TWO["id"] % 4 == 0))
    model = death("treated + age + C(differ)", missing="impute")
    found = bs.subgroups(model, table, "treated", "differ", seed=1, chains=2, draws=500)
    assert (
        found.table["subjects"].sum() == len(TWO) and found.table["level"].iloc[-1] == "(missing)"
    )
    assert_like_cox(found.table.iloc[1], TWO.query("differ == 2"), columns=["treated", "age"])


@pytest.mark.long
def test_a_recurrent_events_ratio_is_that_of_its_counts():
    again = bs.Endpoint("again", "stop", "event", formula="arm", recurrent=True)
    model = bs.Model(again, subject="id", start="start")
    design = pd.DataFrame({"arm": [0, 1] * 150, "sex": np.repeat([0, 1], 150)})
    truth = {"hazard_again": 1.5, "eta": 0.3, "beta_again": -0.5}
    rows = bs.simulate(model, design, truth, censoring=2, seed=1)
    table = bs.subgroups(model, rows, "arm", "sex", **QUICK).table
    # With equal follow-up, the ratio of rates is the ratio of counts.
    counts = rows.groupby(["sex", "arm"])["event"].sum().unstack()
    assert table["events"].tolist() == counts.sum(axis=1).tolist()
    assert table["own"].tolist() == pytest.approx((counts[1] / counts[0]).tolist(), rel=0.05)


def test_subgroups_take_the_place_of_their_own_group_effects():
    rows = TWO.assign(site=np.arange(len(TWO)) % 3)
    found = bs.subgroups(death("treated + (1 | site)"), rows, "treated", ["Site", "site"], **QUICK)
    assert len(found.table) == 3
    assert_like_cox(found.table.iloc[0], rows.query("site == 0"))


def test_the_models_own_measurement_goes_into_quartiles_however_few_its_values():
    rows = TWO.assign(age=TWO["age"].clip(50, 70))
    assert len(bs.subgroups(death("treated + age"), rows, "treated", "age", **QUICK).table) == 4
