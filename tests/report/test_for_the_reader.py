"""The first screen, the analyst's names, and what the page says of the data alone."""

import numpy as np
import pandas as pd
import pytest

import bayes_surv as bs
from bayes_surv.plots.forest import plot_forest
from bayes_surv.plots.style import outside_pyplot
from bayes_surv.report.contents import Contents
from bayes_surv.report.findings import Findings
from bayes_surv.report.page import render
from bayes_surv.spec.questions import ForecastQuestion, Reporting
from bayes_surv.workflow.answers import forecasts
from bayes_surv.workflow.revenue import revenue_at_risk
from tests.report.blocks import Section, finding
from tests.support import trial, with_draws

curves, subjects = map(Section, ["curves", "subjects"])

NAMES = {
    "death": "<b>death</b> of any cause",
    "age": {"name": "Age", "per": 10, "unit": "years"},
    "arm": {"name": "Arm", "levels": {0: "placebo", 1: "drug"}},
}
COUNTED = pd.DataFrame(
    {
        "t": [1.1, 2.3, 3.7, 1.9, 4.2, 5.3, 0.7],
        "death": [1, 1, 0, 1, 1, 0, 1],
        "n": [4, 8, 8, 3, 10, 7, 2],
        "arm": [*"aaabbb", "Zq"],
        "sex": list("fmmfmxm"),
        "age": [30, 40, 50, 35, 45, 55, 99],
    }
)


@pytest.fixture(autouse=True)
def _no_drawing(monkeypatch):
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda *_, **__: None)


def death(formula, time="death_time", **options):
    ending = bs.Endpoint("death", time, "death", formula=formula, baseline="exponential")
    return bs.Model(ending, **options)


def findings(fit, **asked):
    return Findings.of("", fit.fitted, False, None, False).as_asked(Reporting(**asked))


@pytest.fixture(scope="module")
def fit():
    return with_draws(death("age + arm"), trial(2, 20), 20, beta_death=np.log([1.1, 0.5]))


def test_the_first_screen_answers_the_question_in_the_analysts_words(fit, tmp_path, words):
    asked = {"question": "Does it <i>work?", "effect": "arm", "as_of": "June 2024", "names": NAMES}
    page = fit.report(tmp_path / "a.html", checks=False, **asked)
    text = words(page)
    in_order = [
        "Does it <i>work? The data cover 40 subjects",
        "They are as of June 2024. Main finding The hazard for <b>death</b> of any cause was an "
        "estimated 50% lower with drug than with placebo (hazard ratio 0.5).",
        "The effect of Arm is adjusted for Age.",
        "The fit converged. The model was not checked. The checks were switched off.",
        "Observed Kaplan-Meier curves for <b>death</b>",
        "Age, per 10 years: 2.594.",  # 1.1 ** 10
    ]
    assert sorted(in_order, key=text.index) == in_order
    assert "<b>" not in page.read_text("utf-8") and "was named" not in text


@pytest.mark.parametrize(
    ("formula", "said"),
    [
        ("arm", []),
        ("arm + tve(age) + log(x0)", ["The effect of arm is adjusted for age and x0."]),
        (
            "arm + age + x0 + x1 + x2 + x3 + x4 + x5",
            ["The effect of arm is adjusted for 7 other covariates."],
        ),
    ],
)
def test_the_main_finding_says_what_it_is_adjusted_for(formula, said):
    more = pd.DataFrame(np.random.default_rng(0).uniform(1, 2, (120, 6))).add_prefix("x")
    fit = with_draws(death(formula), trial(2, 60).join(more), 20)
    assert finding(findings(fit, effect="arm"))[1:] == said


def test_without_a_named_effect_the_first_covariate_leads(fit):
    sentence, small_print = finding(findings(fit))
    assert "10% higher for each increase of 1 in age (hazard ratio 1.1)." in sentence
    assert "No effect of interest was named" in small_print


def test_a_model_without_the_effect_of_interest_can_follow_the_first(fit):
    other = findings(with_draws(death("age"), trial(2, 20), 20), effect="arm")
    page = render(Contents([findings(fit, effect="arm"), other])).html.decode()
    assert "for each increase of 1 in age" in page


def test_a_step_rescales_every_period_and_no_table_of_a_run():
    found = findings(with_draws(death("tve(age)"), trial(2, 30), 20), names={"age": {"per": 2}})
    assert len(found.over_time)
    assert found.shown_over_time["hr"].tolist() == pytest.approx(found.over_time["hr"] ** 2)
    name = "beta_death[age]"
    assert found.ratios.loc[name, "hr"] == pytest.approx(found.summary.loc[name, "hr"] ** 2)


@pytest.mark.parametrize(
    ("asked", "message"),
    [
        ({"effect": "arms"}, "Did you mean 'arm'"),
        ({"endpoint": "relapse"}, "`endpoint` is 'relapse'"),
        ({"names": {"agee": "Age"}}, "Did you mean 'age'"),
        ({"names": {"arm": {"per": 2}}}, "`per` needs a number"),
        ({"names": {"arm": {"levels": {2: "x"}}}}, "no level '2'"),
        ({"names": {"age": {"per": 0}}}, "a number above 0"),
    ],
)
def test_a_mistake_in_what_is_asked_is_refused(asked, message, fit, tmp_path):
    with pytest.raises(bs.ModelError, match=message):
        fit.report(tmp_path / "a.html", **asked)


def test_counted_rows_are_subjects_and_small_cells_are_withheld():
    found = findings(with_draws(death("arm + sex + age", "t", weights="n"), COUNTED, 20))
    *_, medians = curves.curves(found)
    # Survival falls to 16/20 and 8/20 in one arm, and to 17/20 and 7/20 in the other.
    assert [[*row[1:4], row[4].split()[0]] for row in medians.rows] == [
        ["a", "20", "–", "2.3"],  # All 27 events less 12 and 13 would be the third arm's.
        ["b", "20", "13", "4.2"],
    ]
    (table,) = subjects.baseline_table(found)
    assert table.header == ["Characteristic", "a", "b", "Total"]
    # Each arm has under 5 women, whom the group's size would give away without a second dash.
    assert table.rows == [
        ["Subjects", "20", "20", "40"],
        ["sex: f", "–", "–", "–"],
        ["sex: m", "–", "10 (50%)", "–"],
        ["sex: x", "0 (0%)", "–", "–"],
        ["age, median (quartiles)", "40 (40 to 50)", "45 (45 to 55)", "45 (40 to 50)"],
    ]
    assert "Some are left out" in table.caption


def test_a_subject_with_several_rows_counts_once_in_its_first_group():
    first = pd.DataFrame({"id": range(12), "start": 0.0, "t": 0.55, "death": 0, "arm": [0, 1] * 6})
    later = first.assign(start=0.55, t=1.13 + 1.07 * first["id"], death=1, arm=1)
    model = death("arm", "t", subject="id", start="start")
    rows = pd.concat([first, later], ignore_index=True)
    *_, medians = curves.curves(findings(with_draws(model, rows, 20)))
    assert [row[1:4] for row in medians.rows] == [["arm = 0", "6", "6"], ["arm = 1", "6", "6"]]


@pytest.mark.parametrize("layout", [{"subject": "id", "start": "start"}, {"weights": "n"}])
def test_a_level_is_small_by_its_subjects_and_not_its_rows(layout):
    many = pd.DataFrame({"id": range(1, 13), "start": 0.0, "t": 1.13 + 1.07 * np.arange(12)})
    many = many.assign(death=1, n=100_000, job=["clerk", "cook"] * 6)
    edges = 0.37 * np.arange(13)
    one = pd.DataFrame({"id": 0, "start": edges[:-1], "t": edges[1:], "death": 0, "n": 1})
    one = one.head(12 if "subject" in layout else 1).assign(job="pilot")
    rows = pd.concat([many, one], ignore_index=True)
    rows = rows if "subject" in layout else rows.drop(columns=["id", "start"])
    found = findings(with_draws(death("job", "t", **layout), rows, 20))
    assert found.privacy.hidden_terms["death"] == {"job[T.pilot]"}


def test_revenue_at_risk_is_each_value_times_its_chance_of_leaving():
    rows = COUNTED.assign(t=COUNTED["t"] + 0.013)
    fit = with_draws(death("1", "t", weights="n", time_unit="months"), rows, 20, hazard_death=0.1)
    asked = ForecastQuestion(periods=3, by=["arm"], value="age")
    risked = revenue_at_risk(asked, fit, rows, forecasts(asked, fit, rows, False)[0])
    each = np.array([8 * 50, 7 * 55]) * (1 - np.exp(-0.3))
    assert risked.segments["mean"].tolist() == pytest.approx(each)
    assert (risked.total["mean"], risked.per) == (pytest.approx(each.sum()), "month")


def test_the_reader_is_spared_advice_on_code(tmp_path, words):
    fit = with_draws(death("arm * ns(age, 3)"), trial(2, 40), 20)
    some = fit.survival(fit.data, 1, draws=10)
    assert "`draws` takes more." in " ".join(some.notes)
    text = words(
        fit.report(tmp_path / "a.html", checks=False, names={"arm": "Drug fit.A"}, predictions=some)
    )
    assert "It uses 10 of the 20 posterior draws." in text and "`draws`" not in text
    # A user's words are no advice, however much they look like code.
    assert "with Drug fit.A = 1 than with Drug fit.A = 0, among those with age up to" in text


def test_a_long_label_wraps_whole():
    label = "PaymentMethod: Credit card (automatic) against Bank transfer (automatic)"
    with outside_pyplot():
        ax = plot_forest([label, "b"], [[1, 0, 2]] * 2, "")
    drawn = ax.get_yticklabels()[0].get_text()
    assert "\n" in drawn and drawn.replace("\n", " ") == label
    assert np.diff(ax.get_yticks()) > 1
