import runpy
from pathlib import Path

import pandas as pd
import pytest

import bayes_surv as bs


def test_bmt_has_the_counts_of_its_source():
    bmt = bs.datasets.bmt()
    assert bmt["disease"].value_counts(sort=False).to_dict() == {
        "ALL": 38,
        "AML low risk": 54,
        "AML high risk": 45,
    }
    assert sorted(bmt["hospital"].value_counts()) == [17, 21, 23, 76]
    assert (bmt["relapse"].sum(), bmt["death"].sum()) == (42, 81)
    stops_early = (bmt["relapse"] == 0) & (bmt["relapse_days"] != bmt["death_days"])
    assert bmt.loc[stops_early, "id"].tolist() == [38]


def test_colon_has_one_row_a_patient_and_observation_as_reference():
    colon = bs.datasets.colon()
    assert colon["id"].is_unique
    assert list(colon["rx"].value_counts(sort=False).items()) == [
        ("Obs", 315),
        ("Lev", 310),
        ("Lev+5FU", 304),
    ]
    assert (colon["recurrence"].sum(), colon["death"].sum()) == (468, 452)
    assert (colon["recurrence_days"] <= colon["death_days"]).all()
    assert colon.isna().sum().loc[lambda n: n > 0].to_dict() == {"nodes": 18, "differ": 23}


def test_diabetic_pairs_the_eyes():
    eyes = bs.datasets.diabetic()
    assert (len(eyes), eyes["treated_blind"].sum(), eyes["untreated_blind"].sum()) == (197, 54, 101)


def test_shelter_durations():
    assert bs.datasets.shelter()["weeks"].tolist() == [5, 1, 4, 7, 5, 2, 2]


@pytest.mark.parametrize("name", ["billing", "subscriptions", "trials"])
def test_simulated_tables_are_what_their_scripts_make(name):
    script = runpy.run_path(str(Path(__file__).parents[1] / "models" / f"make_{name}.py"))
    made = script["simulate"]()
    for file, table in (made if isinstance(made, dict) else {name: made}).items():
        shipped = pd.read_csv(bs.datasets.path(file), keep_default_na=False)
        pd.testing.assert_frame_equal(shipped, table, check_dtype=False)


def test_subscription_dates_are_in_order():
    table = bs.datasets.subscriptions()
    assert not (table["downgraded"] <= table["signup"]).any()
    assert not (table["churned"] < table["downgraded"]).any()
    assert table["churned"].max() <= pd.Timestamp("2025-12-31")
    assert table["region"].nunique() == 12


def test_a_wrong_name_gets_a_suggestion():
    with pytest.raises(ValueError, match="Did you mean 'colon'"):
        bs.datasets.path("colin")
