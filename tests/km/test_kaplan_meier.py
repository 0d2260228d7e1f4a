"""Kaplan-Meier, Nelson-Aalen and follow-up on examples worked by hand."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import bayes_surv as bs

COLUMNS = "time at_risk events censored hazard survival lower upper cdf pmf"
Z = 1.959963984540054


@pytest.fixture(scope="module")
def dogs():
    table = bs.datasets.shelter()
    return table["weeks"], table["adopted"]


def test_shelter_life_table(dogs):
    km = bs.kaplan_meier(*dogs)
    table = km.table
    assert list(table) == COLUMNS.split()
    assert table["time"].tolist() == [1, 2, 4, 5, 7]
    assert table["at_risk"].tolist() == [7, 6, 4, 3, 1]
    assert table["censored"].tolist() == [0, 1, 0, 1, 1]
    assert table["hazard"].tolist() == approx([1 / 7, 1 / 6, 1 / 4, 1 / 3, 0])
    assert table["survival"].tolist() == approx([6 / 7, 5 / 7, 15 / 28, 5 / 14, 5 / 14])
    assert table["cdf"].tolist() == approx([1 / 7, 2 / 7, 13 / 28, 9 / 14, 9 / 14])
    assert table["pmf"].tolist() == approx([1 / 7, 1 / 7, 5 / 28, 5 / 28, 0])
    assert table.loc[0, ["lower", "upper"]].tolist() == approx([0.334054, 0.978561], abs=5e-7)
    assert table.loc[3, ["lower", "upper"]].tolist() == approx([0.051977, 0.698713], abs=5e-7)
    assert type(km.median) is float
    assert km.median == 5
    assert "Median: 5 (95% interval 1 to not reached)" in repr(km)


def test_other_scales_and_levels(dogs):
    s, se = 5 / 14, 5 / 14 * np.sqrt(1 / 42 + 1 / 30 + 1 / 12 + 1 / 6)
    plain = bs.kaplan_meier(*dogs, limits="plain", level=0.9).at(5).iloc[0]
    assert [plain["std_error"], plain["lower"]] == approx([se, s - 1.6448536 * se])
    log = bs.kaplan_meier(*dogs, limits="log").at(5).iloc[0]
    assert [log["lower"], log["upper"]] == approx([s * np.exp(-Z * se / s), 1])


def test_survival_at_given_times(dogs):
    km = bs.kaplan_meier(*dogs)
    found = km.at([4, 0, 3.9, 7, 8])
    assert found["survival"].tolist() == approx([15 / 28, 1, 5 / 7, 5 / 14, np.nan], nan_ok=True)
    assert found["at_risk"].tolist() == [4, 7, 4, 1, 0]
    assert km.at(8, extend=True)["survival"].item() == approx(5 / 14)
    assert bs.kaplan_meier([1, 2], [1, 1]).at(9)["survival"].item() == 0
    assert bs.kaplan_meier([0.1 + 0.2, 1], [1, 0]).at(0.3)["survival"].item() == 0.5


@pytest.mark.parametrize(
    ("time", "event", "median"),
    [
        ([1, 2, 4, 7], [1, 1, 1, 1], 3),
        (range(1, 11), [1] * 10, 5.5),
        ([1, 2, 4, 7], [1, 1, 0, 0], 2),
        ([1, 2, 4, 7], [1, 1, 0, 1], 4.5),
        ([1, 2, 4, 7], [1, 0, 0, 0], np.nan),
    ],
)
def test_median_conventions(time, event, median):
    assert bs.kaplan_meier(time, event).median == approx(median, nan_ok=True)


def test_quantiles(dogs):
    times = bs.kaplan_meier(*dogs).quantile([0.1, 0.25, 0.75])["time"]
    assert times.tolist() == approx([1, 2, np.nan], nan_ok=True)


def test_restricted_mean(dogs):
    km = bs.kaplan_meier(*dogs)
    mean = km.restricted_mean(4).iloc[0]
    assert mean["mean"] == approx(1 + 6 / 7 + 2 * 5 / 7)
    assert mean["std_error"] ** 2 == approx((16 / 7) ** 2 / 42 + (10 / 7) ** 2 / 30)
    assert km.restricted_mean().loc[0, ["horizon", "mean"]].tolist() == approx([7, 127 / 28])
    assert km.restricted_mean(0.5).loc[0, ["mean", "std_error"]].tolist() == [0.5, 0]
    assert km.restricted_mean(9, extend=True)["mean"].item() == approx(127 / 28 + 10 / 14)
    with pytest.raises(bs.DataError, match="after the end of follow-up"):
        km.restricted_mean(9)


def test_remaining_time_without_censoring_is_the_survivors_mean():
    time = np.array([0, 1, 2, 2, 5, 9])
    table = bs.kaplan_meier(time, [1] * 6).remaining_time([0, 1.5, 2, 9])
    for after, row in zip([0, 1.5, 2], table.itertuples(), strict=False):
        left = time[time > after] - after
        assert [row.mean, row.std_error] == approx([left.mean(), left.std() / len(left) ** 0.5])
    assert np.isnan(table["mean"][3])


def test_delayed_entry_is_open_on_the_left():
    km = bs.kaplan_meier([0, 2, 3, 4, 5], [1, 1, 1, 0, 1], entry=[0, 0, 2, 1, 0])
    assert km.table["at_risk"].tolist() == [3, 3, 3, 2, 1]
    assert km.table["survival"].tolist() == approx([2 / 3, 4 / 9, 8 / 27, 8 / 27, 0])
    assert km.at([0, 1, 1.5, 2, 2.5])["at_risk"].tolist() == [3, 2, 3, 3, 3]


def test_a_gap_in_the_risk_set_is_pointed_out():
    km = bs.kaplan_meier([1, 2, 7, 8], [1, 1, 1, 0], entry=[0, 0, 5, 5])
    assert "Nobody is at risk just after time 2" in repr(km)


@pytest.mark.parametrize("kind", [np.array, pd.Series])
def test_a_result_is_safe_from_later_changes_to_its_input(kind):
    time = kind([1.0, 2.0, 3.0])
    km = bs.kaplan_meier(time, [1, 0, 1])
    time[:] = 0
    assert km.at(2)["at_risk"].item() == 2


def test_groups_are_separate_curves():
    km = bs.kaplan_meier([3, 1, 2, 4, 5], [1, 1, 1, 0, 0], by=["b", "a", "a", "b", "b"])
    assert list(km.table) == ["group", *COLUMNS.split()]
    assert km.table["survival"].tolist() == approx([1 / 2, 0, 2 / 3, 2 / 3, 2 / 3])
    assert km.median.to_dict() == approx({"a": 1.5, "b": np.nan}, nan_ok=True)
    assert km.summary()[["group", "subjects", "events"]].to_numpy().tolist() == [
        ["a", 2, 2],
        ["b", 3, 1],
    ]
    assert km.restricted_mean()["mean"].tolist() == approx([1.5, 3 + 2 * 2 / 3])


def test_zero_weights_do_not_lengthen_follow_up():
    km = bs.kaplan_meier([1, 2, 3], [1, 0, 1], weights=[1, 1, 0])
    assert km.table["at_risk"].tolist() == [2, 1, 0]
    assert km.at([2, 3])["survival"].tolist() == approx([0.5, np.nan], nan_ok=True)


def test_nelson_aalen(dogs):
    last = bs.nelson_aalen(*dogs).table.iloc[-1]
    hazard, se = 1 / 7 + 1 / 6 + 1 / 4 + 1 / 3, np.sqrt(1 / 49 + 1 / 36 + 1 / 16 + 1 / 9)
    assert [last["cumulative_hazard"], last["std_error"]] == approx([hazard, se])
    assert last["upper"] == approx(hazard * np.exp(Z * se / hazard))
    split = bs.nelson_aalen([1, 1, 1, 2], [1, 1, 0, 0], ties="split").at([0, 1])
    assert split["cumulative_hazard"].tolist() == approx([0, 1 / 4 + 1 / 3])
    assert split["std_error"][1] ** 2 == approx(1 / 16 + 1 / 9)


def test_reverse_kaplan_meier(dogs):
    swapped = bs.reverse_kaplan_meier(*dogs).table["survival"]
    assert swapped.tolist() == approx([1, 5 / 6, 5 / 6, 5 / 9, 0])
    assert bs.median_follow_up(*dogs) == 7
    followed = bs.reverse_kaplan_meier(*dogs, events_first=True).table["survival"]
    still_there = followed * bs.kaplan_meier(*dogs).table["survival"]
    assert (7 * still_there).tolist() == approx([6, 4, 3, 1, 0])


def test_timedeltas_get_a_stated_unit():
    time = pd.to_timedelta([7, 14, 28], unit="D")
    assert "Times are in days" in repr(bs.kaplan_meier(time, [1, 1, 0]))
    km = bs.kaplan_meier(time, [1, 1, 0], time_unit="weeks")
    assert km.median == 2
    assert km.at(pd.Timedelta(days=7))["survival"].item() == approx(2 / 3)


@pytest.mark.parametrize(
    ("time", "event", "options"),
    [
        ([2, 2.5, 3], [2, 1, 2], {"event_value": 2}),
        ([0, 1, 2], [1, 1, 0], {}),
        ([0.1 + 0.2, 0.3, 1], [1, 0, 0], {}),
        (["1", "2", "3"], ["yes", "no", "no"], {}),
        ([1, 2, 3], ["dead ", "alive", "alive"], {"event_value": "Dead"}),
    ],
)
def test_accepted_inputs(time, event, options):
    assert bs.kaplan_meier(time, event, **options).table["survival"][0] == approx(2 / 3)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"time": [1, -2, 3]}, "negative time"),
        ({"time": [1, np.nan, 3]}, "missing"),
        ({"time": [], "event": []}, "no rows"),
        ({"time": None}, "one value per subject"),
        ({"event": None}, "one value per subject"),
        ({"event": [2, 1, 2]}, "event_value"),
        ({"event": pd.Series([0, 1, 0], name="CNSR")}, "event_value"),
        ({"event": [1, 0]}, "lengths differ"),
        ({"entry": [0, 2, 0]}, "entry at or after"),
        ({"entry": pd.to_timedelta([0, 1, 0], unit="D")}, "time_unit"),
        ({"weights": [1, -1, 1]}, "negative weight"),
        ({"weights": [0, 0, 0]}, "only zeros"),
        ({"weights": [0, 1, 1], "by": [1, 2, 2]}, "whole group"),
        ({"by": ["a", None, "b"], "weights": [1, 1, 1]}, "missing"),
    ],
)
def test_refused_inputs(change, message):
    with pytest.raises(bs.DataError, match=message):
        bs.kaplan_meier(**{"time": [1, 2, 3], "event": [1, 0, 1]} | change)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda *x: bs.kaplan_meier(*x, level=95), "between 0 and 1"),
        (lambda *x: bs.kaplan_meier(*x, limits="loglog"), "Did you mean 'log-log'"),
        (lambda *x: bs.kaplan_meier(*x).quantile(50), "at most 1"),
        (lambda *x: bs.kaplan_meier(*x).remaining_time(6, horizon=5), "up to the horizon"),
        (lambda *x: bs.kaplan_meier(*x).restricted_mean([2, 3]), "one time"),
        (lambda *x: bs.nelson_aalen(*x, ties="split", robust=True), "no robust"),
        (lambda *x: bs.copula_graphic(*x, tau=1), "below 1"),
    ],
)
def test_refused_options(dogs, call, message):
    with pytest.raises(bs.ModelError, match=message):
        call(*dogs)


def test_labels_stay_text_in_csv_and_html(tmp_path):
    km = bs.kaplan_meier([1, 2], [1, 1], by=["=1+1", "<script>"])
    km.to_csv(tmp_path / "km.csv")
    assert "'=1+1" in (tmp_path / "km.csv").read_text()
    assert "<script>" not in km._repr_html_()


def test_estimators_load_neither_sampler_nor_plotting():
    code = (
        "import sys, bayes_surv as bs; repr(bs.kaplan_meier([1], [1]));"
        "bs.nelson_aalen, bs.aalen_johansen, bs.copula_graphic, bs.plot_follow_up,"
        "bs.restricted_mean_difference, bs.batched_kaplan_meier;"
        "print({'pymc', 'pytensor', 'matplotlib'} & sys.modules.keys())"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
