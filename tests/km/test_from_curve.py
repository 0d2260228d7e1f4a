"""Rows rebuilt from a digitised curve."""

import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.figure import Figure

import bayes_surv as bs
from bayes_surv.workflow.analysis_file import Analysis
from bayes_surv.workflow.loading import load_rows
from validation.digitised import log_hazard_ratio, published, trial

ROWS = trial(np.random.default_rng(0), 200)
POINTS, AT_RISK = published(ROWS, np.random.default_rng(1))


def at_risk_in(rows, table):
    of_arm = dict(list(rows.groupby(rows["arm"].astype(str))["time"]))
    return [(of_arm[str(line.arm)] >= line.time).sum() for line in table.itertuples()]


def test_a_tiny_curve_worked_by_hand():
    """One of 5 dies, then one is lost, and then one of 3 dies: 4/5, and 4/5 * 2/3."""
    points = pd.DataFrame({"time": [0, 1, 4, 6], "survival": [100, 80, 53.3, 53.3]})
    at_risk = pd.DataFrame({"time": [0, 3], "at_risk": [5, 3]})
    rows = bs.from_curve(points, at_risk, censored=pd.DataFrame({"time": [2.5, 5, 6]}))
    assert rows.to_dict("list") == {"time": [1, 2.5, 4, 5, 6], "event": [1, 0, 1, 0, 0]}
    assert rows.plot(Figure().subplots()).lines[0].get_ydata()[-1] == pytest.approx(8 / 15)


def test_a_curve_may_have_no_censoring_marks():
    points = pd.DataFrame({"time": [1, 2], "survival": [0.5, 0]})
    rows = bs.from_curve(
        points, pd.DataFrame({"time": [0], "at_risk": [2]}), 2, censored=points[:0]
    )
    assert rows.to_dict("list") == {"time": [1, 2], "event": [1, 1]}


@settings(max_examples=20)
@given(st.integers(0, 10**6), st.integers(60, 300), st.booleans())
def test_the_tables_are_met_exactly_in_any_order(seed, size, counted):
    rng = np.random.default_rng(seed)
    true = trial(rng, size)
    points, at_risk = published(true, rng)
    events = true.groupby("arm")["event"].sum().to_dict() if counted else None
    with warnings.catch_warnings(action="ignore", category=bs.DataWarning):
        rows = bs.from_curve(points, at_risk, events, "arm")
        shuffled = bs.from_curve(points[::-1], at_risk[::-1], events, "arm")
    assert rows.equals(shuffled)
    assert at_risk_in(rows, at_risk) == at_risk["at_risk"].tolist()
    assert not counted or rows.groupby("arm")["event"].sum().tolist() == [*events.values()]
    assert log_hazard_ratio(rows) == pytest.approx(log_hazard_ratio(true), abs=0.06)


def test_a_stray_click_is_named_and_left_aside():
    points = POINTS.copy()
    points.loc[40, "survival"] -= 0.3
    with pytest.warns(bs.DataWarning, match="arm = 0 misses row 40 "):
        rows = bs.from_curve(points, AT_RISK, by="arm")
    assert rows.equals(bs.from_curve(POINTS.drop(40), AT_RISK, by="arm"))


def test_one_number_at_risk_says_what_it_assumes():
    points = pd.DataFrame({"time": [1, 2, 5], "survival": [0.9, 0.7, 0.7]})
    with pytest.warns(bs.DataWarning, match="censored before the end"):
        rows = bs.from_curve(points, pd.DataFrame({"time": [0], "at_risk": [10]}))
    assert rows["time"].tolist() == [1, 2, 2] + [5] * 7


def test_an_analysis_file_rebuilds_its_rows(tmp_path):
    POINTS.to_csv(tmp_path / "points.csv", index=False)
    AT_RISK.rename(columns={"at_risk": "At Risk"}).to_csv(tmp_path / "at_risk.csv", index=False)
    events = ROWS.groupby("arm")["event"].sum()
    curve = {"at_risk": tmp_path / "at_risk.csv", "by": "arm", "assign": {"age": 61}}
    data = {"file": tmp_path / "points.csv", "curve": curve | {"events": {"0": int(events[0])}}}
    rows = load_rows(Analysis.of({"data": data, "models": {"a": {"endpoints": [{"name": "d"}]}}}))
    assert (len(rows), rows.query("arm == '0'")["event"].sum()) == (400, events[0])
    assert (rows["age"] == 61).all()
    assert "rebuilt from a published curve" in rows.attrs["notes"][0]


def with_number(position, at_risk):
    return AT_RISK.assign(at_risk=AT_RISK["at_risk"].mask(AT_RISK.index == position, at_risk))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"at_risk": with_number(1, 199)}, "arm = 0: The curve and the numbers at risk contradict"),
        ({"at_risk": with_number(3, 190)}, "never rise, unlike the 190 at time 18"),
        ({"at_risk": with_number(1, 150.5)}, "whole numbers"),
        ({"at_risk": AT_RISK.assign(time=AT_RISK["time"] * 30)}, "one unit of time"),
        ({"at_risk": AT_RISK.assign(time=AT_RISK["time"] / 12)}, "one unit of time"),
        ({"at_risk": AT_RISK[1:]}, "must start at time 0"),
        ({"at_risk": AT_RISK.query("arm == 0")}, "arm = 1: The numbers at risk must start"),
        ({"points": POINTS.query("arm == 0")}, r"(?s)has no points.*The known arms are \['0'\]"),
        ({"points": POINTS[:0]}, "no rows"),
        ({"points": POINTS.assign(survival=1 - POINTS["survival"])}, "cumulative incidence"),
        ({"points": POINTS.assign(survival=POINTS["survival"] * 1000)}, "outside 0 to 100"),
        ({"points": POINTS.assign(time=POINTS["time"] - 9)}, "well before 0"),
        ({"points": POINTS.assign(time=POINTS["time"].shift())}, "missing"),
        ({"points": POINTS.drop(columns="survival")}, "points: The data have no column"),
        ({"events": {0: 199}}, "events, and not 199"),
        ({"at_risk": AT_RISK[:0]}, "In the numbers at risk: The data have no rows"),
        ({"by": "event"}, "rename that of the arms"),
        ({"events": 200}, "a total for each arm"),
        ({"by": None}, "Name the column of arms"),
    ],
)
def test_tables_that_cannot_be_right_are_refused(changes, message):
    with pytest.raises((bs.DataError, bs.ModelError), match=message):
        bs.from_curve(**{"points": POINTS, "at_risk": AT_RISK, "by": "arm"} | changes)


@pytest.mark.parametrize(("study", "ratio"), [("bonner", 0.716), ("keynote189", 0.492)])
def test_published_curves(shared, study, ratio):
    """The ratios are those of R's IPDfromKM, on the same points."""
    points = pd.read_csv(shared / "data" / f"km_{study}.csv")
    at_risk = pd.read_csv(shared / "data" / "km_at_risk.csv").query("study == @study")
    rows = bs.from_curve(points, at_risk, by="arm")
    assert at_risk_in(rows, at_risk) == at_risk["at_risk"].tolist()
    assert np.exp(-log_hazard_ratio(rows)) == pytest.approx(ratio, abs=0.01)
