"""What the figures hold. Every figure is also drawn, with warnings as errors."""

import io

import matplotlib as mpl
import numpy as np
import pandas as pd
import pytest
from matplotlib import dates, pyplot
from pytest import approx

import bayes_surv as bs

DOGS = bs.datasets.shelter()
WEEKS, ADOPTED = DOGS["weeks"], DOGS["adopted"]
SURVIVAL = np.array([6 / 7, 5 / 7, 15 / 28, 5 / 14, 5 / 14])


@pytest.fixture(autouse=True)
def draw_and_close():
    pyplot.close("all")
    yield
    for number in pyplot.get_fignums():
        pyplot.figure(number).draw_without_rendering()
    pyplot.close("all")


def steps(ax):
    return [line for line in ax.lines if line.get_drawstyle() == "steps-post"]


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def test_survival_figure_has_marks_median_and_aligned_numbers_at_risk():
    before = dict(mpl.rcParams)
    ax = bs.kaplan_meier(WEEKS, ADOPTED, time_unit="weeks").plot(ticks=[0, 3, 6])
    curve, marks, median = ax.lines
    assert curve.get_ydata() == approx([1, *SURVIVAL])
    assert marks.get_xdata().tolist() == [2, 5, 7]
    assert list(median.get_xdata()) == [0, 5, 5]
    assert [(text.xy[0], text.get_text()) for text in ax.texts[1:]] == [
        (0, "7"),
        (3, "4"),
        (6, "1"),
    ]
    assert ax.get_xlabel() == "Time (weeks)"
    ax.figure.draw_without_rendering()
    assert min(text.get_window_extent().y0 for text in ax.texts) >= 0
    assert {key for key in before if before[key] != mpl.rcParams[key]} <= {"backend"}


@pytest.mark.parametrize(
    ("kind", "expected"),
    [
        ("cdf", [0, *(1 - SURVIVAL)]),
        ("cumulative-hazard", [0, *-np.log(SURVIVAL)]),
        ("log-log", np.log(-np.log(SURVIVAL))),
    ],
)
def test_transformed_curves(kind, expected):
    ax = bs.kaplan_meier(WEEKS, ADOPTED).plot(kind=kind, bands=True)
    assert steps(ax)[0].get_ydata() == approx(expected)


@pytest.mark.parametrize("kind", ["survival", "cumulative-hazard", "log-log"])
@pytest.mark.parametrize(("time", "event"), [([0], [1]), ([1, 2], [0, 0]), ([1, 2], [1, 1])])
def test_degenerate_curves_draw(kind, time, event):
    assert len(steps(bs.kaplan_meier(time, event).plot(kind=kind))) == 1


def test_results_share_a_given_axes_in_different_colours():
    _, ax = pyplot.subplots()
    assert bs.kaplan_meier(WEEKS, ADOPTED).plot(ax, label="naive") is ax
    bs.copula_graphic(WEEKS, ADOPTED, tau=0.5).plot(ax, label="생존")
    assert legend(ax) == ["naive", "생존"]
    assert len({line.get_color() for line in steps(ax)}) == 2
    assert [text.get_text() for text in ax.texts].count("Number at risk") == 1


def test_labels_stay_text():
    labels = ["$a_b$", "_first", r"$\bad{$", "東京", "ไทย"]
    ax = bs.nelson_aalen([1, 2, 3, 4, 5], [1] * 5, by=labels).plot()
    with mpl.rc_context({"svg.fonttype": "none"}):
        ax.figure.savefig(svg := io.StringIO(), format="svg")
    assert [svg.getvalue().count(f"{label}</text>") for label in labels] == [2] * 5


def test_a_long_curve_is_thinned_without_visible_change():
    time = np.random.default_rng(0).exponential(size=100_000)
    x, y = steps(bs.kaplan_meier(time, np.ones(len(time))).plot())[0].get_data()
    grid = np.linspace(0, 12, 50)
    assert len(x) < 7000
    truth = (time[:, None] > grid).mean(axis=0)
    assert y[np.searchsorted(x, grid, "right") - 1] == approx(truth, abs=5e-4)


def test_incidence_by_group_and_cause():
    result = bs.aalen_johansen([1, 2, 3, 4, 5], [1, 2, 0, 1, 2], by=list("aaabb"))
    styles = {(line.get_color(), line.get_linestyle()) for line in steps(result.plot())}
    assert len(styles) == 4
    assert legend(result.plot(cause=2)) == ["a: 2", "b: 2"]


def test_comparisons_state_their_result():
    data = [1, 2, 3, 4, 5, 6], [1, 0, 1, 0, 1, 0], list("ababab")
    assert bs.logrank(*data).plot().get_title("right") == "Log-rank p = 0.0833"
    (shade,) = bs.restricted_mean_difference(*data, 4).plot().collections
    assert shade.get_paths()[0].vertices[:, 0].max() == 4


def test_follow_up_on_duration_and_calendar_time():
    by_duration = bs.plot_follow_up(WEEKS, ADOPTED, labels=DOGS["dog"])
    assert [label.get_text() for label in by_duration.get_yticklabels()] == list("2673154")
    lines, events, censored = bs.plot_follow_up(WEEKS, ADOPTED, start=DOGS["start"]).lines
    assert lines.get_xdata()[::3].tolist() == DOGS["start"].tolist()
    assert (events.get_xdata().tolist(), censored.get_xdata().tolist()) == ([5, 2, 6, 8], [9, 9, 9])


def test_follow_up_from_dates():
    ax = bs.plot_follow_up([2, 1], [1, 0], start=["2024-01-01", "2024-02-01"], time_unit="weeks")
    assert ax.lines[1].get_xydata()[0, 0] == dates.date2num(pd.Timestamp("2024-01-15"))
    with pytest.raises(bs.DataError, match="year-month-day"):
        bs.plot_follow_up([2], [1], start=["03/04/2021"])


def test_a_named_grouping_column_is_named_in_the_text_and_the_legend():
    time, event, by = [1, 2, 3, 4], [1] * 4, pd.Series([0, 0, 1, 1], name="CHEMO")
    curves = bs.kaplan_meier(time, event, by=by)
    assert "Median of CHEMO = 0: 1.5 " in repr(curves)
    assert curves.table["group"].tolist() == ["0", "0", "1", "1"]
    assert curves.plot().get_legend().get_title().get_text() == "CHEMO"
    assert legend(bs.plot_follow_up(time, event, by=by))[2:] == ["CHEMO = 0", "CHEMO = 1"]
    for estimator in (bs.logrank, bs.nelson_aalen, bs.restricted_mean_difference):
        assert "CHEMO" in repr(estimator(time, event, by=by))
    assert "Median of 0: 1.5 " in repr(bs.kaplan_meier(time, event, by=by.tolist()))
