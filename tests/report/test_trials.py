"""The report of effects that vary by cluster, and of models with clusters but no frailty."""

import numpy as np
import pytest

import bayes_surv as bs
from bayes_surv.report.findings import Findings
from tests.report.blocks import Section, lead_of
from tests.support import model, trial, with_draws

trials = Section("trials")

KNOWN = {"beta_relapse": np.log(0.5), "beta_death": np.log(0.8), "effect_correlation": 0.8}
KNOWN |= {"effect_sd_relapse": 0.3, "effect_sd_death": 0.2, "tau": 0.5}


@pytest.fixture(autouse=True)
def _no_drawing(monkeypatch):
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda *_, **__: None)


@pytest.fixture(scope="module")
def table():
    """Four large trials, one of three subjects, and one with two subjects in an arm."""
    table = trial(4, 40)
    table["centre"] = [f"site {own}" for own in table["centre"]]
    treated, control = (table.index[table["arm"] == own] for own in (1, 0))
    table.loc[[*treated[:2], control[0]], "centre"] = "Dr Tiny"
    table.loc[[*treated[2:4], *control[1:9]], "centre"] = "Lopsided"
    return table


def findings(fit):
    return Findings.of("", fit.fitted, False, None, False)


def test_the_page_gives_a_new_trial_and_the_verdict_by_hand(table, tmp_path, words):
    fit = with_draws(model(formula="arm + (arm | centre)"), table, 50, **KNOWN)
    text = words(fit.report(tmp_path / "report.html", checks=False))
    # 0.8 * exp(-+1.96 * 0.2), and Phi(log(1 / 0.8) / 0.2).
    assert text.count("the true hazard ratio for death could lie anywhere from 0.54 to 1.18") == 1
    assert "is lower with arm = 1 than with arm = 0 is 87%" in text
    assert "a correlation of 0.80 (95% interval 0.80 to 0.80). That leaves open whether" in text
    assert "R-squared of the trials' true effects 0.64" in text and "pooled hazard" not in text
    assert "IQWiG's rule (report A10-05)" in text
    assert text.index("relapse (cause-specific)") < text.index("relapse (net)")
    assert "The effect on relapse is net" in text
    assert "Each centre had its own effect of arm on death." in text
    assert "The page omits 2 of 6 trials" in text and "Dr Tiny" not in text


@pytest.mark.parametrize("kind", [int, bool])
def test_no_small_trial_or_arm_is_drawn_or_listed(table, kind, monkeypatch):
    table = table.astype({"arm": kind})
    found = findings(with_draws(model(formula="arm + (arm | centre)"), table, 50, **KNOWN))
    drawn, lead = [], lead_of(found)
    monkeypatch.setattr(
        "bayes_surv.report.templating.as_svg", lambda draw: drawn.append(draw()) or b""
    )
    *_, left_out = [*trials.heterogeneity(found, lead), *trials.surrogacy(found, lead)]
    (forest, _), (bubbles, _) = drawn
    sites = sorted(set(table["centre"]) - {"Dr Tiny", "Lopsided"})
    assert [own.get_text().split(" (")[0] for own in forest.get_yticklabels()[:-2]] == sites
    assert len(bubbles.collections[0].get_offsets()) == len(bubbles.lines[0].get_xdata()) == 4
    assert [row[0] for row in left_out.rows] == sites
    assert "Dr Tiny" in set(found.tables["heterogeneity"]["cluster"])


def test_a_rare_arm_is_in_no_new_parameter(table, tmp_path, words):
    table = table.assign(drug=np.where(table["arm"], "B", "A"))
    table.loc[table.index[[20, 60, 100]], "drug"] = "Zrare"
    fit = with_draws(model(formula="drug + (drug | centre)"), table, 50)
    text = words(fit.report(tmp_path / "report.html", checks=False))
    assert "Zrare" not in text
    assert "with B than with A" in text and "leaves out 1 comparison" in text
    privacy = findings(fit).privacy
    rare = [own for own in fit.summary().index if "Zrare" in own]
    assert len(rare) == 11  # four coefficients, two SDs, and five of the six pairs
    assert not any("Zrare" in privacy.conceal(own) for own in rare)


def test_a_continuous_covariate_is_compared_at_its_quartiles(table):
    spec = bs.Model(model(formula="dose + (dose | centre)").endpoints[1], cluster="centre")
    doses = table.assign(dose=np.arange(len(table)) % 5 * 10.0)
    (own,) = findings(with_draws(spec, doses, 20, beta_death=0.01)).trials
    assert own.values == [10, 30] and own.surrogacy is None
    assert own.heterogeneity.overall["mean"][0] == pytest.approx(0.2)


@pytest.mark.parametrize("stratified", [["relapse"], ["relapse", "death"]])
def test_a_baseline_for_each_cluster_takes_the_frailtys_place(table, stratified, tmp_path, words):
    endpoints = (
        own.replace(strata="centre") if own.name in stratified else own for own in model().endpoints
    )
    fit = with_draws(bs.Model(*endpoints, cluster="centre"), table, 50)
    text = words(fit.report(tmp_path / "report.html", checks=False))
    assert "Dr Tiny" not in text and "power" not in text.replace("power scaling", "")
    if len(stratified) == 2:
        assert "frailt" not in text.lower()
    else:
        assert "frailty multiplies the hazard of death" in text
        assert "shared a gamma frailty for death." in text
