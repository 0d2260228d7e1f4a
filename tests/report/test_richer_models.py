"""The report of richer models, of failed checks and of refinements."""

import dataclasses
import html
import re

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bayes_surv as bs
from bayes_surv.analysis.checks import verdicts
from bayes_surv.analysis.checks.affected_results import results_table
from bayes_surv.analysis.checks.proportional_hazards import Trends
from bayes_surv.analysis.robustness import Sensitivity
from bayes_surv.inference.sharing import shareable
from bayes_surv.plots import estimates as plots
from bayes_surv.plots.style import axes
from bayes_surv.report.contents import Contents
from bayes_surv.report.findings import Findings
from bayes_surv.report.templating import PageDraft, fill
from bayes_surv.spec.questions import Reporting
from tests.report.blocks import Section, finding, lead_of, other_effects
from tests.support import model, refined_by_hand, trial, with_draws

alternatives, estimates = map(Section, ["alternatives", "estimates"])


@pytest.fixture(scope="module")
def table():
    return trial(4, 40)


@pytest.fixture(autouse=True)
def _no_drawing(monkeypatch):
    """Figures are built, and not rendered, which is slow and is covered elsewhere."""
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda *_, **__: None)


def findings(fit, check=False):
    return Findings.of("", shareable(fit.fitted), check, None, False)


def death(formula, **options):
    return bs.Model(bs.Endpoint("death", "death_time", "death", formula=formula, **options))


def test_illness_death_has_three_transitions_and_no_dependence(table, tmp_path, words):
    spec = bs.IllnessDeath(*model().endpoints, cluster="centre", after="arm + log(relapse_time)")
    ratios = {"beta_relapse": [0.5, 1], "beta_death_before": [2, 1], "beta_death_after": [3, 0.25]}
    logs = {name: np.log(own) for name, own in ratios.items()}
    fit = with_draws(spec, table, 50, **logs, alpha_death_before=0.7, alpha_death_after=-1.5)
    text = words(fit.report(tmp_path / "report.html", checks=False))
    for phrase in (
        "relapse was an estimated 50% lower with arm = 1 than with arm = 0 (hazard ratio 0.5)",
        "death before relapse was an estimated 100% higher with arm = 1",
        "death after relapse was an estimated 200% higher with arm = 1",
        "log of the time of relapse, per increase of 1: 0.25.",
        "alpha_death_before power of the frailty 0.7",
        "alpha_death_after power of the frailty -1.5",
        "illness-death model of three transitions",
        "The last counted its time from relapse.",
    ):
        assert phrase in text
    assert not re.findall(r"Dependence|copula|\btau\b|independent\b|\bnet\b", text)
    assert findings(fit).baselines["endpoint"].nunique() == 3

    varied = pd.concat(fit.summary().table.assign(variant=own) for own in "ab")
    tables = list(alternatives.sensitivity(Sensitivity(varied, {}, 0.95), findings(fit)))[-3:]
    assert [own.rows[0][1] for own in tables] == ["0.5", "2", "3"]


def test_the_asymmetric_copula_is_told_and_drawn_as_it_is(table, monkeypatch):
    # With a perfect coupling it is Marshall and Olkin's copula, whose tau is ab / (a + b - ab).
    spec = model(copula="asymmetric-clayton", dependence="1")
    found = findings(
        with_draws(spec, table, 20, tau=0.98, coupling_relapse=0.3, coupling_death=0.9)
    )
    expected = 0.27 / 0.93
    (told,) = estimates.link(found)
    assert float(re.search(r"tau of ([\d.]+\d)", told.text)[1]) == pytest.approx(expected, abs=0.03)
    drawn = []
    monkeypatch.setattr(plots, "plot_dependence", lambda *given: drawn.extend(given) or axes())
    *_, parameters = estimates.dependence(found)
    pairs, _, tau = drawn
    assert stats.kendalltau(*pairs.T).statistic == pytest.approx(expected, abs=0.1)
    assert tau == pytest.approx(expected, abs=0.03)
    assert {"tau", "coupling_relapse"} <= {row[0] for row in parameters.rows}


@pytest.mark.parametrize(("copula", "advised"), [("clayton", True), ("frank", False)])
def test_a_tau_at_claytons_bound_points_to_frank(copula, advised, table):
    text = repr(
        estimates.dependence(findings(with_draws(model(copula=copula), table, 20, tau=0.01)))
    )
    assert ('copula="frank"' in text) == advised


def test_an_effect_that_changes_is_called_an_average_and_shown_by_period(table):
    spec = death("tve(arm) + age", tve_cuts=[0.5, 1, 2])
    drift = np.log([[0.25, 0.5, 2, 4]])
    found = findings(with_draws(spec, table, 20, beta_death=np.log([1.5, 2]), drift_death=drift))
    assert "with arm = 0, on average over time (hazard ratio 1.5)." in finding(found)[0]
    assert found.over_time["hr"].tolist() == pytest.approx([0.375, 0.75, 3, 6])
    assert found.over_time["start"].tolist() == [0, 0.5, 1, 2]
    listed, figure, periods = other_effects(found)
    assert listed.alt == "Hazard ratios. death, age, per increase of 1: 2."
    assert figure.name == "effects-over-time-1"
    assert [periods.header[1:], periods.rows[0][1:]] == [
        ["0 to 0.5", "1 to 2", "After 2"],
        ["0.375", "3", "6"],
    ]


def test_a_spline_is_shown_along_its_covariate(table):
    fit = with_draws(death("ns(age, df=3)"), table, 20, beta_death=[1, -2, 0.5])
    found = findings(fit)
    curve = found.along
    rows = pd.DataFrame({"age": [curve["against"].iloc[0], *curve["value"]]})
    hazards = fit.hazard(rows, 1, progress=False).table["mean"].to_numpy()
    assert curve["hr"].tolist() == pytest.approx(hazards[1:] / hazards[0])
    blocks = [*finding(found), *other_effects(found)]
    assert blocks[-1].name == "effects-along-1"
    assert re.search(r"(lower|higher) at age \S+ against \S+ \(hazard ratio", blocks[0])
    assert "ns(" not in repr(blocks)


def test_a_spline_in_an_interaction_shows_no_coefficient(table):
    blocks = repr(other_effects(findings(with_draws(death("arm * ns(age, 3)"), table, 9))))
    assert "A hazard ratio between chosen values" in blocks
    assert "ns(" not in blocks


@pytest.fixture(scope="module")
def misfit(table):
    """A fit whose constant hazard is far too low, with its check."""
    fit = with_draws(death("arm", baseline="exponential"), table, 50, hazard_death=0.1)
    return fit, fit.check(replicates=200, progress=False)


def test_a_failure_shows_a_remedy_that_runs_and_what_stands(misfit, tmp_path, words):
    fit, check = misfit
    page = fit.report(tmp_path / "report.html", checks=check)
    (code,) = re.findall(r"(?s)<pre>(.*?)</pre>", page.read_text("utf-8"))
    assert eval(html.unescape(code), {"bs": bs}) == death("arm")
    text = words(page)
    assert "No failure touches a ratio on this page." in text
    assert "Survival (death), over all subjects It is off by up to" in text


@pytest.mark.parametrize(
    ("gap", "tone", "size"), [(1.1, "aside", "no more than 1.1"), (8.0, "bad", "up to 8.0")]
)
def test_a_small_gap_does_not_read_like_a_large_one(gap, tone, size, misfit):
    fit, check = misfit
    results = check.results.copy()
    results.loc[results["verdict"] == "touched", "gap"] = gap
    found = findings(fit, dataclasses.replace(check, results=results))
    shown, told = box(found)
    assert (shown, f"off by {size} percentage points" in told) == (tone, True)


def box(found):
    """Return the tone and the text of the box on how far to trust a fit."""
    about = Contents([found]), found, lead_of(found)
    page = fill("sections/opening.html", "with_trust", PageDraft(found), *about)
    return re.search(r'(?s)<aside class="(\w+)">(.*)</aside>', page).groups()


@pytest.mark.parametrize(("effect", "tone"), [("arm", "aside"), ("age", "bad"), (None, "bad")])
def test_a_failure_is_red_unless_it_spares_a_named_effect(effect, tone, table, misfit):
    fit = with_draws(death("arm + age"), table, 20)
    drift = verdicts.judge_drift(fit.fitted, Trends(0, np.zeros(1), {1: 1.0}), 0.001, 0.001)
    results = results_table(fit.fitted, [], [drift], [])
    check = dataclasses.replace(misfit[1], table=pd.DataFrame([drift.row()]), results=results)
    found = findings(fit, check).as_asked(Reporting(effect=effect))
    shown, told = box(found)
    assert (shown, "the effect of arm stands" in told) == (tone, effect == "arm")
    assert ("Take this ratio with caution" in finding(found)[0]) == (effect == "age")
    assert ("Take a starred ratio" in other_effects(found)[0].caption) == (effect != "age")


def test_a_refinement_shows_both_models_and_its_steps(misfit, table, tmp_path, words):
    stated = with_draws(death("arm + age"), table, 20, beta_death=np.log([0.5, 4]))
    refined = with_draws(death("tve(arm) + age"), table, 20, beta_death=np.log([0.75, 3]))
    check = dataclasses.replace(misfit[1], fit_digest=refined.fitted.digest)
    refinement = refined_by_hand(stated, refined, check, "a changing effect of arm")
    text = words(refinement.report(tmp_path / "report.html"))
    for phrase in (
        "This is a refined model. It was chosen after looking at the data",
        "The stated model failed 2 checks.",
        "1 0 a changing effect of arm kept -480.0 20.0 6.0",
        "2 1 twice as many pieces not kept -481.5 -1.5 0.5",
        "on average over time (hazard ratio 0.75)",
        "Hazard ratios. death, age, per increase of 1: 3.",
        "death, arm: 1 vs 0: 0.5. death, age, per increase of 1: 4. The effects in the model that",
        'formula="tve(arm) + age"',
        "The intervals do not allow for this selection.",
    ):
        assert phrase in text
    ax = refinement.plot()
    assert [own.get_text() for own in ax.get_yticklabels()] == ["death", "arm", "age"]
    drawn = [own.get_xdata() for own in ax.lines[:2]]
    np.testing.assert_allclose(drawn, [[0.5, 4], [0.75, 3]])
    with pytest.raises(bs.ModelError, match="another fit's"):
        refinement.report(tmp_path / "report.html", predictions=stated.survival(table, 1))
