"""The report for every kind of model. The draws are made up, so that nothing has to compile."""

import dataclasses
import re

import numpy as np
import pandas as pd
import pytest

import bayes_surv as bs
from bayes_surv.analysis.forecasting.outlook import Outlook
from bayes_surv.analysis.robustness import Sensitivity
from bayes_surv.data.prepare import prepare
from bayes_surv.inference.convergence import Diagnostics
from bayes_surv.inference.coordinates import Coordinates
from bayes_surv.inference.draws import as_dataset
from bayes_surv.inference.fitted import as_tree
from bayes_surv.inference.settings import Settings
from bayes_surv.model.event_counts import EventCounts
from bayes_surv.report.contents import Contents
from bayes_surv.report.findings import Findings
from bayes_surv.report.page import render
from bayes_surv.workflow.dry_run import stand_in
from tests.report.blocks import Section, finding
from tests.support import colon_model, model, trial, with_draws

alternatives = Section("alternatives")


def made_up(model, table):
    data = prepare(model, table)
    counts, fitted = (
        EventCounts.of(data.resolved, data.subjects),
        stand_in(data, Settings(1)).fitted,
    )
    size = Coordinates(data.resolved, counts).size
    drawn = Coordinates(data.resolved, counts, np.random.default_rng(0).normal(size=(200, size)))
    posterior = as_dataset(data.resolved, drawn, 2)
    mixing = pd.DataFrame({"parameter": ["x"], "r_hat": 1.0, "ess_bulk": 500.0, "ess_tail": 500.0})
    idata = as_tree(data.resolved.model, posterior, fitted.idata["sample_stats"].to_dataset(), None)
    return bs.Fit(
        dataclasses.replace(fitted, idata=idata, diagnostics=Diagnostics(mixing, 0, 0), rows=None)
    )


def test_paired_times_with_strata_and_smooth_baselines(tmp_path, words):
    treated = bs.Endpoint("treated", "treated_months", "treated_blind", strata="laser")
    untreated = bs.Endpoint("untreated", "untreated_months", "untreated_blind", formula="age")
    model = bs.Model(
        treated.replace(baseline="weibull"),
        untreated.replace(baseline=bs.MSpline()),
        layout="paired",
        copula="frank",
    )
    fit = with_draws(model, bs.datasets.diabetic(), 200)
    text = words(fit.report(tmp_path / "report.html", checks=False))
    for phrase in ("paired times", "Frank copula", "separately for each laser", "M-spline"):
        assert phrase in text
    assert "shape_treated[xenon]" in text
    assert "net" not in text.split()
    assert "Frailties" not in text

    curve = Findings.of("", fit.fitted, False, None, False).baselines.query("stratum == 'xenon'")
    draws, time = fit.idata.posterior.sel(stratum_treated="xenon"), curve["time"].iloc[-1]
    hazard = draws["hazard_treated"] * draws["shape_treated"] * time ** (draws["shape_treated"] - 1)
    assert curve["median"].iloc[-1] == pytest.approx(float(hazard.median()))


def test_competing_risks_say_that_the_dependence_was_assumed(tmp_path, words):
    table = bs.datasets.bmt().assign(died=lambda t: t["death"] * (1 - t["relapse"]))
    model = bs.Model(
        bs.Endpoint("relapse", "relapse_days", "relapse", baseline="exponential"),
        bs.Endpoint("death", "relapse_days", "died", baseline="gompertz"),
        layout="competing",
        copula="gumbel",
        tau=0.3,
    )
    text = words(made_up(model, table).report(tmp_path / "report.html"))
    assert "Kendall's tau of 0.3." in text
    assert "The link was assumed, and does not come from the data." in text
    assert "The model compares no groups" in text and "Effects" not in text


def test_5000_clusters_and_a_time_grid(tmp_path, words):
    rng = np.random.default_rng(0)
    sizes = np.where(np.arange(5000) < 100, 6, 2)
    names = [f"{'big' if size > 2 else 'family'}-{number}" for number, size in enumerate(sizes)]
    table = pd.DataFrame({"c": np.repeat(names, sizes), "e": 1})
    table["t"] = np.ceil(rng.exponential(3, len(table)))
    fit = made_up(bs.Model(bs.Endpoint("churn", "t", "e"), cluster="c"), table)
    page = fit.report(tmp_path / "report.html")
    text = words(page)
    assert "frailties of 5,000 clusters" in text
    assert "the 15 lowest and the 15 highest of 100" in text
    assert "(4,900 small clusters) 9,800" in text
    assert "grid of step 1" in text
    assert "family-" not in text
    assert page.stat().st_size < 600_000


def test_leaving_out_a_small_cluster_does_not_name_it(fit):
    variants = ["base model", "without hospital Dr Wee", "without hospital =1+1"]
    table = pd.concat(fit.summary().table.assign(variant=variant) for variant in variants)
    failures = {variants[1]: "3 of the draws diverged", "tau = 0": "rows patient-7, patient-9"}
    left_out = {variants[1]: "Dr Wee", variants[2]: "=1+1"}
    found = Findings.of("", fit.fitted, False, None, False)
    blocks = alternatives.sensitivity(Sensitivity(table, failures, 0.95, {}, left_out), found)
    assert [row[0] for row in blocks[-1].rows] == [variants[0], variants[2]]
    assert "Without a small cluster." in repr(blocks)
    assert "Dr Wee" not in repr(blocks)
    assert "patient-" not in repr(blocks)


def test_leaving_out_a_group_names_only_a_large_one():
    table = trial(3, 20).assign(site=np.repeat(["north", "south", "Zq"], [30, 27, 3]))
    spec = bs.Model(bs.Endpoint("death", "death_time", "death", formula="arm + (1 | site)"))
    fit = with_draws(spec, table, 20)
    left_out = {f"without site {label}": label for label in ("north", "Zq")}
    rows = pd.concat(fit.summary().table.assign(variant=variant) for variant in left_out)
    found = Findings.of("", fit.fitted, False, None, False)
    blocks = repr(alternatives.sensitivity(Sensitivity(rows, {}, 0.95, {}, left_out), found))
    assert ("without site north" in blocks, "Zq" in blocks) == (True, False)


@pytest.mark.parametrize(
    ("formula", "said"),
    [
        ("arm + age", "with arm = 1 than with arm = 0"),
        ("C(arm) + age", "with arm = 1 than with arm = 0"),
        ("log(age + 9) + arm", "for each increase of 1 in log(age + 9)"),
        ("arm * age + centre", "No single ratio"),
        ("age + I(age**2) + arm", "No single ratio"),
        ("poly(age, 2)", " at age "),
    ],
)
def test_only_a_whole_effect_gets_a_sentence(formula, said):
    spec = bs.Model(bs.Endpoint("death", "death_time", "death", formula=formula))
    found = Findings.of("", made_up(spec, trial(3, 20)).fitted, False, None, False)
    assert said in finding(found)[0]


def test_predictions_come_with_their_terms(tmp_path, words):
    table = trial(3, 20)
    fit = made_up(model(), table)
    value = fit.lifetime_value(table, 3.21, value=7, discount=0.05)
    shown = [fit.risk(table, 1.234, 1), value, fit.contrast("arm", [0, 1], 1, population=table)]
    text = words(fit.report(tmp_path / "report.html", predictions=shown))
    for phrase in ("time 1.234", "horizon is 3.21", "value 7 per", "at 0.05", "with arm = 0. That"):
        assert phrase in text
    assert "Total over the rows" in text
    found = Findings.of("", fit.fitted, False, None, False)
    total = re.search(r"of the 60 subjects comes to ([\d,]+) ", finding(found, value)[0])[1]
    assert float(total.replace(",", "")) == pytest.approx(value.table["mean"].sum(), abs=0.5)


def test_another_fits_results_are_refused(small_fit, tmp_path):
    other = with_draws(model(layout="paired", formula="1"), trial())
    for given in (
        {"checks": other.check(replicates=200)},
        {"predictions": other.survival(None, 1)},
    ):
        with pytest.raises(bs.ModelError, match="another fit's"):
            small_fit.report(tmp_path / "report.html", **given)
    with pytest.raises(bs.ModelError, match="HTML"):
        other.report(tmp_path / "report.pdf")
    assert bs.load(other.save(tmp_path / "fit.nc")).fitted.digest == other.fitted.digest


def test_a_distorted_effect_gives_way_to_a_sound_models(tmp_path, words):
    fits = {
        name: bs.fit(
            colon_model(dependence=own), bs.datasets.colon(), seed=1, chains=2, progress=False
        )
        for name, own in (("constant", "1"), ("varying", None))
    }
    found = [
        Findings.of(n, f.fitted, f.check(replicates=200), None, False) for n, f in fits.items()
    ]
    text = words(render(Contents(found)).write(tmp_path / "report.html", None))
    first, second = text.rsplit("Model varying", 1)
    opening = first[: first.index("Observed Kaplan-Meier")]
    assert "That touches the effect of rx on death." in opening
    assert "How far to trust it The model failed" in opening and "found in varying" in opening
    assert re.search(
        r"Lev\+5FU than with Obs [^A-Z]+The [^A-Z]+Take this ratio with caution", opening
    )
    assert "when fitted alone" in first and "with caution" not in second
    touched = found[0].check.results.query("verdict == 'touched'")["result"].tolist()
    assert "Net hazard ratio of rx[T.Lev+5FU] for relapse" in touched
    assert not any(result.startswith("Cause-specific") for result in touched)
    assert "Survival (death), for given values of rx" in touched
    assert "lower with Lev+5FU than with Obs (hazard ratio 0.7" in second


def test_scores_and_other_models_that_fail_reach_the_page(tmp_path, words, monkeypatch):
    monkeypatch.setattr("bayes_surv.report.templating.as_svg", lambda _: b"")
    table = trial(3, 30).assign(entry=1e-6, arm=np.resize(list("abcdef"), 90))
    death = bs.Endpoint("death", "death_time", "death", formula="arm", baseline="lognormal")
    fit = with_draws(bs.Model(death, cluster="centre", entry="entry"), table, 20)
    main = Findings.of("main", fit.fitted, False, None, False)
    failed = Diagnostics(fit.fitted.diagnostics.table, 3, 0)
    other = dataclasses.replace(
        main, name="other", fitted=dataclasses.replace(fit.fitted, diagnostics=failed)
    )
    scores = fit.score(table, landmark=0.01, window=1, progress=False)
    varied = Sensitivity(fit.summary().table.assign(variant="a"), {}, 0.95, {"a": "It moves."})
    contents = Contents([main, other], sensitivity=varied, outlook=Outlook(scores={"main": scores}))
    text = words(render(contents).write(tmp_path / "report.html", None))
    for phrase in (
        "Of the others, other did not converge or failed a check.",
        "Some modelling choices distort the estimates.",
        "a. It moves.",
        "These subjects were fitted, so the scores are optimistic.",
        "Score model Kaplan-Meier Brier score",
        "The section on effects has its further comparisons.",
        "it multiplies the pace of time instead",
        "conditioning on being alive at entry.",
    ):
        assert phrase in text
