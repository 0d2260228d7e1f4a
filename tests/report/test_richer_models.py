"""The report of richer models, of failed checks and of refinements."""

import dataclasses
import html
import re

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bayes_surv as bs
from bayes_surv.analysis.robustness import Sensitivity
from bayes_surv.inference.sharing import shareable
from bayes_surv.plots import estimates as plots
from bayes_surv.plots.style import axes
from bayes_surv.report.findings import Findings
from tests.report.blocks import Section
from tests.support import model, refined_by_hand, trial, with_draws

alternatives, checks, effects, estimates, verdict = map(
    Section, ["alternatives", "checks", "effects", "estimates", "verdict"]
)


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
        "relapse arm = 1 against arm = 0 0.5",
        "death before relapse arm = 1 against arm = 0 2",
        "death after relapse arm = 1 against arm = 0 3",
        "log of the time of relapse, per increase of 1. A lower hazard. Hazard ratio 0.25",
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
    (told,) = (own for own in verdict.verdict(found) if getattr(own, "lead", "") == "Dependence.")
    assert float(re.search(r"tau is ([\d.]+\d)", told.text)[1]) == pytest.approx(expected, abs=0.03)
    drawn = []
    monkeypatch.setattr(plots, "plot_dependence", lambda *given: drawn.extend(given) or axes())
    *_, parameters = estimates.dependence(found)
    pairs, _, tau = drawn
    assert stats.kendalltau(*pairs.T).statistic == pytest.approx(expected, abs=0.1)
    assert tau == pytest.approx(expected, abs=0.03)
    assert {"tau_overall", "coupling_relapse"} <= {row[0] for row in parameters.rows}


@pytest.mark.parametrize(("copula", "advised"), [("clayton", True), ("frank", False)])
def test_a_tau_at_claytons_bound_points_to_frank(copula, advised, table):
    text = repr(
        list(verdict.verdict(findings(with_draws(model(copula=copula), table, 20, tau=0.01))))
    )
    assert ('copula="frank"' in text, "leave open" in text) == (advised, not advised)


def test_an_effect_that_changes_is_called_an_average_and_shown_by_period(table):
    spec = death("tve(arm) + age", tve_cuts=[0.5, 1, 2])
    drift = np.log([[0.25, 0.5, 2, 4]])
    found = findings(with_draws(spec, table, 20, beta_death=np.log([1.5, 2]), drift_death=drift))
    arm, age = next(own for own in verdict.effects(found) if own.kind == "bullets").items
    assert "on average over time. Average hazard ratio 1.5;" in arm
    assert "The ratio is 0.375 up to time 0.5, and 6 after time 2." in arm
    assert "verage" not in age
    assert found.over_time["hr"].tolist() == pytest.approx([0.375, 0.75, 3, 6])
    assert found.over_time["start"].tolist() == [0, 0.5, 1, 2]
    *_, listed, figure, periods = effects.effects(found)
    assert [row[1] for row in listed.rows] == [
        "arm = 1 against arm = 0 (average)",
        "age, per increase of 1",
    ]
    assert figure.name == "effects-over-time-1"
    assert [periods.header[1:], periods.rows[0][1:]] == [
        ["Up to 0.5", "1 to 2", "After 2"],
        ["0.375", "3", "6"],
    ]


def test_a_spline_is_shown_along_its_covariate(table):
    fit = with_draws(death("ns(age, df=3)"), table, 20, beta_death=[1, -2, 0.5])
    found = findings(fit)
    curve = found.along
    rows = pd.DataFrame({"age": [curve["against"].iloc[0], *curve["value"]]})
    hazards = fit.hazard(rows, 1, progress=False).table["mean"].to_numpy()
    assert curve["hr"].tolist() == pytest.approx(hazards[1:] / hazards[0])
    blocks = [*verdict.effects(found), *effects.effects(found)]
    assert blocks[-1].name == "effects-along-1"
    assert "age: a curve. Against its median" in repr(blocks)
    assert "ns(" not in repr(blocks)


def test_a_spline_in_an_interaction_shows_no_coefficient(table):
    blocks = repr(list(effects.effects(findings(with_draws(death("arm * ns(age, 3)"), table, 9)))))
    assert "fit.hazard_ratio compares chosen values" in blocks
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
    assert "Hazard ratio for death, arm = 1 against arm = 0 stands" in text
    assert "Survival (death), over all subjects touched" in text


@pytest.mark.parametrize(
    ("gap", "end", "tone", "size", "times"),
    [(1.1, 1, "aside", "no more than 1.1", "1"), (8.0, 48, "bad", "up to 8.0", "1 to 48")],
)
def test_a_small_gap_does_not_read_like_a_large_one(gap, end, tone, size, times, misfit):
    fit, check = misfit
    results = check.results.copy()
    results.loc[results["verdict"] == "touched", ["gap", "start", "end"]] = gap, 1, end
    check = dataclasses.replace(check, results=results)
    told, touched = checks.failure(findings(fit, check))
    assert (told.tone, f"off by {size} percentage points" in told.text) == (tone, True)
    assert "and with them every hazard ratio" in told.text
    assert touched.rows[0][-2:] == [f"{gap:.1f}", times]


def test_a_refinement_shows_both_models_and_its_steps(misfit, table, tmp_path, words):
    stated = with_draws(death("arm + age"), table, 20, beta_death=np.log([0.5, 4]))
    refined = with_draws(death("tve(arm) + age"), table, 20, beta_death=np.log([0.75, 3]))
    check = dataclasses.replace(misfit[1], fit_digest=refined.fitted.digest)
    refinement = refined_by_hand(stated, refined, check, "a changing effect of arm")
    text = words(refinement.report(tmp_path / "report.html"))
    for phrase in (
        "This is a refined model. The stated model failed 2 checks.",
        "The real uncertainty is wider",
        "1 0 a changing effect of arm kept -480.0 20.0 6.0",
        "2 1 twice as many pieces not kept -481.5 -1.5 0.5",
        "death arm = 1 against arm = 0 0.5 0.75, on average",
        "death age, per increase of 1 4 3",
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
