"""Repeated subjects, outliers and a table's own notes, as the audit finds them."""

import json

import numpy as np
import pandas as pd
import pytest

import bayes_surv as bs
from bayes_surv.cli import main
from bayes_surv.data.audit import Audit


@pytest.fixture
def table():
    rng = np.random.default_rng(3)
    return pd.DataFrame(
        {
            "t": rng.exponential(size=300),
            "e": rng.integers(2, size=300),
            "dose": np.arange(300) % 2,
            "site_id": np.arange(300) % 7,
        }
    )


def audit(table, formula="1", **options):
    return bs.audit(bs.Model(bs.Endpoint("death", "t", "e", formula=formula), **options), table)


@pytest.mark.parametrize("name", ["id", "USUBJID", "customerID", "Patient No.", "환자번호"])
@pytest.mark.parametrize("copies", [300, 2])
def test_copied_rows_are_refused_by_their_identifier(table, name, copies):
    table[name] = [f"P{row}" for row in table.index]
    twice = pd.concat([table, table.head(copies).assign(dose=2)], ignore_index=True)
    (message,) = audit(twice, invalid="drop").messages
    assert f"{name!r} has an identifier that repeats with the same outcome in {copies} " in message


def test_the_identifier_may_be_the_index_or_the_cluster(table):
    twice = pd.concat([table, table]).rename_axis("patient")
    assert not audit(twice).passed
    assert not audit(twice.reset_index(), cluster="patient").passed


def test_a_bootstrap_resample_passes_without_its_identifier(table):
    resample = table.assign(id=table.index).sample(frac=1, replace=True, random_state=0)
    assert not audit(resample).passed
    assert audit(resample.drop(columns="id")).title.endswith(": ready to fit")


def test_paired_eyes_and_blank_identifiers_are_no_copies(table):
    table.loc[:279, ["t", "e"]] = [5.0, 0]  # Most pairs are censored together.
    assert audit(table.assign(id=table.index // 2)).passed
    assert audit(table.assign(id=["n/a"] * 9 + [*range(291)])).passed
    assert audit(table.assign(id=[0, *range(299)]), cluster="id").passed


def test_copies_without_an_identifier_are_a_doubt(table):
    thrice = pd.concat([table] * 3)
    found = audit(thrice)
    assert found.passed
    assert "occurs 3 times" in found.doubts[0]
    assert bs.kaplan_meier(thrice["t"], thrice["e"]).doubts == found.doubts
    assert not audit(table.assign(t=np.ceil(table["t"] * 3))).doubts


def test_rows_of_several_endpoints_are_refused_unless_the_model_tells_them_apart(table):
    long = table.assign(USUBJID=table.index // 2, PARAMCD=["PFS", "OS"] * 150)
    (message,) = audit(long).messages
    assert "'PARAMCD' has 2 endpoints" in message
    assert audit(long[long["PARAMCD"] == "OS"]).passed
    assert audit(long, "PARAMCD", cluster="USUBJID").passed


@pytest.mark.parametrize("formula", ["dose", "dose * site_id", "scale(dose)"])
@pytest.mark.parametrize("codes", [[99999], [-99], [999, 999, 99999]])
def test_a_stray_code_is_a_doubt(table, formula, codes):
    table.loc[200 : 199 + len(codes), "dose"] = codes
    found = audit(table, formula)
    (doubt,) = found.doubts
    assert f"'dose' has {len(codes)} value" in doubt
    assert found.passed
    assert "ready to fit" not in found.title
    assert f"'{codes[0]}'" in repr(found)
    assert Audit.from_dict(found.to_dict()).doubts == (doubt,)
    assert "200" not in doubt


def test_an_outlier_that_the_formula_draws_in_is_no_doubt(table):
    table.loc[7, "dose"] = 99999
    assert not audit(table, "minimum(dose, 1)").doubts
    assert not audit(table, "I(dose > 0)").doubts


@pytest.mark.parametrize(
    "draw",
    [
        lambda rng: rng.lognormal(size=300),
        lambda rng: rng.negative_binomial(0.2, 0.05, size=300),
        lambda rng: rng.permutation(300) < rng.integers(1, 5),
        lambda rng: (rng.random(300) < 0.1) * rng.exponential(size=300),
    ],
)
def test_skewed_covariates_and_rare_indicators_are_no_doubt(table, draw):
    rng = np.random.default_rng(0)
    assert not any(audit(table.assign(x=draw(rng) * 1.0), "x").doubts for _ in range(5))


def test_a_tables_notes_are_saved_without_its_rows(table):
    table.attrs["doubts"] = ["The as-of date is late."]
    table.attrs["notes"] = [
        "Read as cp1252.",
        "Left out 2 with no start: rows A. Smith, B. Jones.",
        "Left out row 9 as a total: 'Smith, 4'.",
    ]
    loaded = Audit.from_dict(json.loads(json.dumps(audit(table).to_dict())))
    assert loaded.doubts == ("The as-of date is late.",)
    expected = ("Read as cp1252.", "Left out 2 with no start.", "Left out some rows.")
    assert loaded.reading_notes == expected


def test_a_row_for_each_visit_is_refused_although_some_have_only_one(table):
    visits = table.rename_axis("id").loc[table.index.repeat(1 + (table.index < 30))].reset_index()
    (message,) = audit(visits, cluster="id").messages
    assert "in 30 rows" in message
    assert "each of the 300" in message
    # Relatives are censored together, and that makes them no copies.
    assert audit(visits.assign(e=visits["e"] * (visits["id"] >= 30)), cluster="id").passed


@pytest.mark.parametrize("name", ["id", "loan_id"])
def test_stretches_of_one_follow_up_are_a_doubt_until_the_model_knows(table, name):
    table[name] = table.index
    first = table[:40].assign(t=table["t"] / 2, e=0, start=0.0)
    rows = pd.concat([first, table.assign(start=first["t"]).fillna(0)], ignore_index=True)
    (doubt,) = audit(rows, entry="start").doubts
    assert f"{name!r} has 300 values in 340 rows" in doubt
    assert not audit(rows, subject=name, start="start").doubts
    assert not audit(rows, entry="start", cluster=name).doubts


def test_paired_eyes_are_a_doubt_without_a_cluster(table):
    eyes = table.assign(patient=table.index // 2, case=table["dose"])
    (doubt,) = audit(eyes).doubts
    assert "'patient' has 150 values in 300 rows" in doubt
    assert not audit(eyes, cluster="patient").doubts


def test_the_command_doubts_stretches_too(tmp_path, capsys):
    rows = pd.DataFrame({"id": [1, 1, 2, 3], "from": [0, 2, 0, 0], "to": [2, 5, 3, 4]})
    rows.assign(died=[0, 1, 1, 0]).to_csv(tmp_path / "rows.csv", index=False)
    with pytest.raises(SystemExit):
        main(["km", str(tmp_path / "rows.csv"), "--time=to", "--event=died", "--entry=from"])
    assert "'id' has 3 values in 4 rows" in " ".join("".join(capsys.readouterr()).split())


@pytest.mark.parametrize(
    ("longest", "stray", "rows", "expected"),
    [
        (30, 9999, 1, "the time 9999 in 1 row"),
        (3000, 9999, 100, "the time 9999 in 100 rows"),
        (40, 99.9, 5, "the time 99.9 in 5 rows"),
        (30, 45_000, 2, "over 10 times as long as any other in 2 rows"),
        (900, 999, 1, None),
        (14, 365, 100, None),
    ],
)
def test_a_time_that_stands_far_apart_is_a_doubt(table, longest, stray, rows, expected):
    table["t"] = np.linspace(1, longest, 300)
    table.loc[: rows - 1, "t"] = stray
    doubts = audit(table).doubts
    assert [expected in doubt for doubt in doubts] == [True] if expected else not doubts


def test_a_trial_that_lacks_an_arm_is_named(table):
    table["trial"] = [f"T{row // 100}" for row in table.index]
    table["arm"] = np.resize(["a", "b", "c"], 300)
    formula = "arm + (arm | trial)"
    assert not audit(table, formula, cluster="trial").doubts
    # Without the reference arm, each of the two indicators still varies.
    lacking = table[(table["trial"] != "T1") | (table["arm"] != "a")]
    (doubt,) = audit(lacking, formula, cluster="trial").doubts
    assert "within 'T1', as" in doubt
    assert not audit(lacking, "arm", cluster="trial").doubts


@pytest.mark.parametrize("follow_up", [20, 50])
@pytest.mark.parametrize("monthly", [np.ceil, np.asarray])
def test_annual_contracts_among_others_are_a_doubt_without_their_renewal(follow_up, monthly):
    rng = np.random.default_rng(0)
    annual = np.arange(600) % 3 == 0
    left = np.where(annual, 12 * rng.geometric(0.3, 600), monthly(rng.exponential(20, 600)))
    table = pd.DataFrame({"t": np.minimum(left, follow_up), "e": left <= follow_up})
    table["contract"] = np.where(annual, "annual", "monthly")
    (doubt,) = audit(table).doubts
    assert "'contract' is 'annual', events of death come at multiples of 12" in doubt

    assert not audit(table[annual]).doubts
    assert not audit(table.assign(contract=table["t"] == 12)).doubts
    churn = bs.Endpoint("churn", "t", "e", renewal="term")
    assert not bs.audit(bs.Model(churn), table.assign(term=12 * annual)).doubts


@pytest.mark.parametrize("unit", ["days", "months"])
def test_annual_contracts_are_found_on_the_calendar(unit):
    dates = {"start": "signup", "events": {"churn": "churned"}, "as_of": "2025-12-31"}
    table = bs.from_dates(bs.datasets.subscriptions(), **dates, unit=unit)
    churn = bs.Endpoint("churn", "churn_time", "churn_event")
    assert any(
        "'contract' is 'annual'" in doubt for doubt in bs.audit(bs.Model(churn), table).doubts
    )


@pytest.mark.parametrize("unit", ["days", "months"])
def test_trials_and_failed_payments_do_not_hide_mixed_contracts(unit):
    dates = {"start": "created", "events": {"churn": "ended_at"}, "as_of": "2025-12-31"}
    table = bs.from_dates(bs.datasets.billing(), **dates, unit=unit)
    audit = bs.audit(bs.Model(bs.Endpoint("churn", "churn_time", "churn_event")), table)
    assert any("Where 'interval' is 'year'" in doubt for doubt in audit.doubts)
