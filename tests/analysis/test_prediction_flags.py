import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import bayes_surv as bs
from tests.support import trial, with_draws

TABLE = trial(3, 30).assign(plan=["basic", "plus", "pro"] * 30, region=np.repeat(["N", "S"], 45))
NEW = TABLE.head(8).assign(tenure=0.5, price=3.0, death=0).set_axis(list("aabcdefg"))
VALUE = {"event-free": "price", "relapse": 1}
FAULTS = {
    "plan": "gold",
    "region": "west",
    "age": np.nan,
    "tenure": -1.0,
    "relapse_time": np.nan,
    "price": np.inf,
}
CALLS = {
    "survival": lambda fit, new, **o: fit.survival(new, [1, 2], **o),
    "quantile": lambda fit, new, **o: fit.quantile(new, **o),
    "occupancy": lambda fit, new, **o: fit.occupancy(new, [1, 2], **o),
    "incidence": lambda fit, new, **o: fit.cumulative_incidence(new, 1, **o),
    "joint": lambda fit, new, **o: fit.joint_survival(new, [1, 2], 2, **o),
    "risk": lambda fit, new, **o: fit.risk(new, new["tenure"].to_numpy(), [1, 2], **o),
    "value": lambda fit, new, **o: fit.lifetime_value(new, 2, VALUE, landmark="tenure", **o),
    "events": lambda fit, new, **o: fit.expected_events(new, 1, landmark="tenure", **o),
    "contrast": lambda fit, new, **o: fit.contrast("arm", [0, 1], 1, population=new, **o),
}


@pytest.fixture(scope="module")
def fit():
    shared = {"formula": "arm + age + plan", "baseline": "exponential", "strata": "region"}
    first = bs.Endpoint("relapse", "relapse_time", "relapse", **shared)
    second = bs.Endpoint("death", "death_time", "death", **shared)
    return with_draws(bs.Model(first, second), TABLE, draws=12)


def spoiled(faults, table=NEW):
    table = table.astype({"relapse": object})
    for position, name in faults.items():
        table.iloc[position, table.columns.get_loc(name)] = FAULTS[name]
    return table


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_an_invalid_row_is_refused_or_flagged(fit, call):
    new = spoiled({0: "plan", 3: "region", 7: "age"})
    with pytest.raises(bs.DataError, match='invalid="flag"'):
        call(fit, new)
    good = np.isin(np.arange(8), [0, 3, 7], invert=True)
    flagged, alone = call(fit, new, invalid="flag"), call(fit, NEW[good])
    assert flagged.flags.iloc[[0, 1, 7]].tolist() == [
        "invalid: plan has a category that the model does not know",
        "",
        "invalid: age has a missing value",
    ]
    assert "left out of totals and averages: 3 of the 8 rows" in repr(flagged)
    pd.testing.assert_frame_equal(flagged.total, alone.total)
    assert flagged.plot().has_data()
    if "row" in flagged.table:
        lines = good.repeat(len(flagged.total))
        assert flagged.table["row"].tolist() == NEW.index.repeat(len(flagged.total)).tolist()
        assert flagged.table.loc[~lines, [flagged.estimate, "lower", "upper"]].isna().all(axis=None)
        assert (flagged.table["flag"] == "").tolist() == lines.tolist()
        kept = flagged.counted[list(alone.table)].reset_index(drop=True)
        pd.testing.assert_frame_equal(kept, alone.table)
        assert flagged.draws.isel(row=good).equals(alone.draws)
        assert flagged.draws.isel(row=~good).isnull().all()


@settings(max_examples=15, deadline=None, derandomize=True)
@given(faults=st.dictionaries(st.integers(0, 7), st.sampled_from([*FAULTS]), max_size=7))
def test_any_mix_of_faults_leaves_the_other_rows_as_they_were(fit, faults):
    expected = CALLS["value"](fit, NEW).table["mean"].mask(np.isin(np.arange(8), [*faults]))
    value = CALLS["value"](fit, spoiled(faults), invalid="flag")
    np.testing.assert_allclose(value.table["mean"], expected, rtol=1e-12)
    assert value.total["mean"][0] == pytest.approx(expected.sum())
    for position, name in faults.items():
        assert value.table["flag"][position].startswith(f"invalid: {name} has")


@pytest.mark.parametrize(
    ("new", "landmark", "message"),
    [
        (NEW.drop(columns="plan"), 1, "no column 'plan'"),
        (NEW.assign(plan="gold"), 1, "does not know"),
        (NEW.assign(relapse=[1, 2] * 4), 1, "event code"),
        (NEW, -1, "negative"),
    ],
)
def test_a_fault_of_a_whole_column_is_never_flagged(fit, new, landmark, message):
    for invalid in ("refuse", "flag"):
        with pytest.raises(bs.DataError, match=message) as caught:
            fit.risk(new, landmark, 1, invalid=invalid)
        assert "flag" not in str(caught.value)


def test_a_row_that_has_ended_gets_no_risk(fit):
    new = NEW.head(5).assign(death_time=[0.2, 0.5, 0.6, 0.2, None], death=[1, 1, 1, 0, None])
    alive = fit.risk(new.drop(columns="death"), 0.5, 1).table["mean"]
    for landmark in (0.5, "tenure"):
        risk = fit.risk(new, landmark, 1)
        assert risk.table["flag"].tolist() == ["ended by the landmark"] * 2 + [""] * 3
        np.testing.assert_array_equal(risk.table["mean"], [np.nan, np.nan, *alive[2:]])
        assert risk.total["mean"][0] == pytest.approx(alive[2:].sum())
        assert risk.draws.isnull().all("draw").to_numpy().tolist() == [True] * 2 + [False] * 3
    assert risk.plot().get_ylabel().endswith("row b")
    with pytest.raises(bs.DataError, match="ended by the landmark"):
        risk.plot(row=1)
    assert fit.risk(new.head(1), 0.5, 1).table["mean"].isna().all()
    value = fit.lifetime_value(new, 1, landmark=0.5).table
    assert (value["mean"][0], value["flag"][0]) == (0, "ended by the landmark")


def test_a_terminal_event_without_its_time_is_invalid(fit):
    new = NEW.head(3).assign(death_time=np.nan, death=[1, 0, None])
    for own in (new, new.drop(columns="death_time")):
        with pytest.raises(bs.DataError, match="no valid time"):
            fit.risk(own, 0.5, 1)
        risks = fit.risk(own, 0.5, 1, invalid="flag").table["mean"]
        assert risks.isna().tolist() == [True, False, False]


def test_scores_leave_out_flagged_rows_and_keep_events_at_time_zero(fit):
    new = TABLE.copy()
    new.loc[1, ["relapse_time", "death_time", "relapse", "death"]] = 0
    new.loc[1, "death"] = 1
    new = spoiled({0: "plan"}, new)
    with pytest.raises(bs.DataError, match='invalid="flag"'):
        fit.score(new, 0, 1)
    scores = fit.score(new, 0, 1, invalid="flag")
    assert scores.table.equals(fit.score(new[1:], 0, 1).table)
    assert scores.table.iloc[0].notna().all()
    assert scores.calibration["subjects"].sum() == 89
    assert "1 of the 90 rows" in repr(scores)


def test_a_quantile_that_some_draws_never_reach(tmp_path):
    # H(t) = rate (1 - exp(-t)) stays below the rate, so two of these never reach log 2.
    rates = np.array([0.3, 0.6, 1.0, 2.0, 4.0])
    spec = bs.Model(bs.Endpoint("death", "death_time", "death", baseline="gompertz"))
    fit = with_draws(spec, TABLE, 5, hazard_death=rates, growth_death=-1)
    result = fit.quantile(None, [0.1, 0.5, 0.9])
    early = -np.log(1 + np.log(0.9) / rates)
    for table in (result.table, result.total):
        np.testing.assert_allclose(table["median"], [early[2], -np.log(1 - np.log(2)), np.inf])
        np.testing.assert_allclose(table["mean"], [early.mean(), np.nan, np.nan])
        assert table["not_reached"].tolist() == [0, 0.4, 0.8]
    result.to_csv(tmp_path / "q.csv")
    written = pd.read_csv(tmp_path / "q.csv")
    assert written["upper"].tolist()[1:] == ["not reached"] * 2
    for text in (repr(result), result._repr_html_()):
        assert "inf" not in text and text.count("not reached") == 4
    assert [text.get_text() for text in result.plot().texts] == [
        "not reached in 40% of draws",
        "not reached in 80% of draws",
    ]
