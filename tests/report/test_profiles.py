"""Stated profiles are shown one by one, and real subjects never."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from matplotlib.text import Text

import bayes_surv as bs
from bayes_surv.analysis.prediction.profiles import profiles
from bayes_surv.plots.style import outside_pyplot
from bayes_surv.report.contents import Contents
from bayes_surv.report.sections import predictions as facts
from tests.analysis.test_economics import FOLLOW_UP, RATES, TABLE, fixed, years
from tests.report.blocks import Section, finding, findings, lead_of
from tests.support import trial, with_draws

predictions = Section("predictions")

STATED = {"Zq young": {"arm": 0, "age": -1}, "Zq old": {"arm": 1, "age": 1}}


@pytest.fixture(scope="module")
def fit():
    table = trial(3, 30).assign(job=np.repeat(["clerk", "pilot", "cook"], [45, 2, 43]))
    table["centre"] = table["centre"].astype(str).mask(table.index < 2, "Dr Tiny")
    table["ward"] = np.where((table["arm"] == 0) & (table.index < 20), "north", "south")
    table.loc[[1, 3], "ward"] = "north"
    death = bs.Endpoint("death", "death_time", "death", formula="arm * ward + age + job")
    return with_draws(bs.Model(death, cluster="centre"), table, 5)


def blocks(result, fit):
    return predictions.prediction(result, 1, findings(fit))


def table_of(result, fit):
    (table,) = (block for block in blocks(result, fit) if block.kind == "table")
    return pd.DataFrame(table.rows, columns=table.header)


def test_each_profile_has_its_own_result_and_its_share_past_the_follow_up():
    fit = fixed("one")
    table = table_of(fit.lifetime_value(profiles(STATED), 30), fit)
    whole, within = years("one", 30)[:, 0], years("one", FOLLOW_UP)[:, 0]
    assert table["Profile"].tolist() == list(STATED)
    assert table["Estimate"].tolist() == [f"{own:.4g}" for own in whole]
    assert table["Past follow-up"].tolist() == [f"{own:.0%}" for own in 1 - within / whole]
    said, *_ = blocks(fit.survival(profiles(STATED), [1, FOLLOW_UP + 2]), fit)
    assert "lie beyond the follow-up" in said.text


@pytest.mark.parametrize(
    "change",
    [
        lambda own: own.assign(age=[0.123, 0.456]),
        lambda own: own.set_axis(["Zq patient", "Zq other"]),
        lambda own: pd.concat([own, own]),
        lambda own: pd.DataFrame(own.to_dict()),
    ],
)
def test_a_changed_table_counts_as_real_subjects(change):
    fit = fixed("one")
    (text,) = blocks(fit.survival(change(profiles(STATED)), 1), fit)
    assert "Not shown" in text.text


def test_plain_rows_are_shown_only_if_many_fitted_subjects_are_the_same(fit):
    simple, rows = fixed("one"), pd.DataFrame({"arm": [0, 1]}, index=["Zq patient", "Zq other"])
    assert table_of(simple.survival(rows, 1), simple)["Profile"].tolist() == ["arm = 0", "arm = 1"]
    assert simple.lifetime_value(rows, 1, value=[10, 20]).profiles is None
    assert simple.survival(rows.assign(id=[7, 8]), 1).profiles is None
    assert fit.survival(fit.data[["arm", "ward", "age", "job"]].head(2), 1).profiles is None


@pytest.mark.parametrize(
    "small", [{"job": "pilot"}, {"centre": "dr tiny"}, {"arm": 1, "ward": "north"}]
)
def test_a_profile_in_a_small_group_is_left_out(fit, small):
    usual = {"arm": 0, "ward": "north", "age": 0, "job": "cook", "centre": "1"}
    result = fit.lifetime_value(profiles({"usual": usual, "Zq rare": usual | small}), 1)
    page = repr(blocks(result, fit))
    assert ("usual" in page, "Zq" in page, "Total" in page) == (True, False, False)
    assert "Not shown, as in a group of under 5 subjects: 1 profile" in page


def test_a_gain_leads_the_page_also_for_one_profile():
    fit = fixed("copula")
    population = profiles({"Zq old": {"age": 1}})
    gain = fit.contrast("arm", [0, 1], [1, 30], quantity="lifetime_value", population=population)
    whole, within = (np.ptp(years("copula", own).sum(axis=1)) for own in (30, FOLLOW_UP))
    text, *_ = finding(findings(fit), gain)
    assert text.startswith("Over 30 units of time") and f"a difference of {whole:.3g}," in text
    assert "the probability that it is above 0 is over 99%" in text
    assert f"{1 - within / whole:.0%} arises after the follow-up's end" in text
    states = ["total", "event-free", "relapse", "event-free", "relapse"]
    assert table_of(gain, fit)["State"].tolist() == states


@pytest.mark.parametrize(
    ("rows", "shown"),
    [
        (lambda data: data[["ward", "age", "job"]].tail(3), False),
        (lambda data: data[["arm", "ward", "age", "job"]].tail(1), False),
        (lambda data: profiles({"usual": {"ward": "south", "age": 0, "job": "cook"}}), True),
    ],
)
def test_a_few_real_rows_are_no_stated_population(fit, rows, shown):
    gain = fit.contrast("arm", [0, 1], 1, population=rows(fit.data))
    assert ("Not shown" not in repr(blocks(gain, fit))) == shown
    assert (lead_of(findings(fit), gain).prediction is gain) == shown


def test_a_difference_in_survival_is_said_in_percentage_points():
    fit = fixed("one")
    control, treated = 100 * np.exp(-2 * RATES[:, 1])
    text, *_ = finding(findings(fit), fit.contrast("arm", [0, 1], 2))
    assert text.startswith(
        f"At 2 units of time, the share alive would be {treated:.3g}% with arm = 1 "
        f"and {control:.3g}% with arm = 0. That is a difference of {treated - control:.3g} "
        "percentage points"
    )


@pytest.mark.parametrize("given", [{}, {"age": 40}, {"a": {"age": [1, 2]}}, pd.DataFrame()])
def test_profiles_are_a_dict_of_dicts_of_single_values(given):
    with pytest.raises(bs.DataError):
        profiles(given)


def test_an_average_counts_each_row_by_its_weight():
    fit = fixed("one", table=TABLE.assign(n=1), weights="n")
    rows = pd.DataFrame({"arm": [0, 0, 0, 0, 1, None], "n": [1, 1, 1, 1, 12, 9]})
    (said,) = blocks(fit.survival(rows, 10, invalid="flag"), fit)
    by_hand = np.exp(-10 * RATES[:, 1]) @ [0.25, 0.75]
    assert f"is {by_hand:.4g}, on average over 16 subjects" in said.text


@pytest.fixture(scope="module")
def by_job():
    table = trial(3, 30).assign(
        job=np.repeat(["clerk", "Zq pilot", "cook", "nurse"], [45, 2, 33, 10])
    )
    death = bs.Endpoint(
        "death", "death_time", "death", formula="arm", baseline="exponential", cure="1"
    )
    values = {"beta_death": np.log(0.5), "hazard_death": 0.2, "cured_death": 0.25}
    return with_draws(bs.Model(death), table, 20, **values)


@pytest.mark.parametrize(
    "ask",
    [
        lambda fit: fit.contrast("arm", [0, 1], [1, 2, 3], by="job"),
        lambda fit: fit.contrast("arm", [0, 1], quantity="cured", by="job"),
        lambda fit: fit.hazard_ratio("arm", [0, 1], times=[1, 2, 3], by="job"),
        lambda fit: fit.hazard_ratio("arm", [0, 1], by="job"),
        lambda fit: fit.lifetime_value(fit.data, 2, landmark=0, by="job"),
    ],
)
def test_a_small_group_of_by_is_neither_listed_nor_drawn(by_job, ask, monkeypatch):
    def named(ax):
        texts = [*ax.get_legend_handles_labels()[1], *map(Text.get_text, ax.get_yticklabels())]
        return [text for text in texts if "job" in text]

    result, drawn = ask(by_job), []
    with outside_pyplot():
        assert len(named(result.plot())) == 4
    monkeypatch.setattr(Figure, "savefig", lambda self, *_, **__: drawn.extend(named(self.axes[0])))
    page = blocks(result, by_job)
    # The nurses go too, as everyone's result less the others' would give the pilots'.
    assert set(table_of(result, by_job)["Job"]) == {"clerk", "cook"}
    assert "Zq" not in repr([page, drawn]) and "2 groups" in page[0].text
    assert len(drawn) == 4 * ("time" in result.table)
    assert lead_of(findings(by_job), result).prediction is None


def test_a_cured_share_and_its_contrast_have_no_time(by_job):
    (share,) = blocks(by_job.cured_share(by_job.data), by_job)
    assert share.text.startswith("The share cured of death is 0.25, on average")
    text, *_ = finding(findings(by_job), by_job.contrast("arm", [0, 1], quantity="cured"))
    assert text.startswith("The share cured of death would be 25% with arm = 1 and 25% with arm")
    assert "a difference of 0 percentage points" in text


def test_a_main_finding_from_a_landmark_says_so(by_job):
    text, *_ = finding(findings(by_job), by_job.contrast("arm", [0, 1], 1, landmark=0.5))
    assert "Times count from the landmark at time 0.5" in text


def test_times_from_a_landmark_reach_past_the_follow_up_sooner():
    fit, rows, half = fixed("one"), profiles(STATED), FOLLOW_UP / 2
    times = FOLLOW_UP * np.array([0.1, 0.4, 0.8])
    late = fit.contrast("arm", [0, 1], times, population=rows, landmark=half)
    results = [fit.risk(rows, half, 0.9 * half), fit.risk(rows, half, 1.1 * half), late]
    found = findings(fit)
    assert Contents([found], predictions=results).past_the_follow_up == [2, 3]
    with outside_pyplot() as figures:
        facts.plot(facts.shown(late, found.privacy))
    (shaded,) = figures[0].axes[0].patches
    assert shaded.get_x() == pytest.approx(half)


def test_a_figure_of_ratios_says_how_many_curves_it_leaves_out(fit):
    ratios = fit.hazard_ratio("age", list(range(10)), [0.5, 1])
    assert ratios.plot().get_title("right") == "The first 7 of 9"
