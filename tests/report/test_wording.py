"""What the report, the summary and the checks call things, and the doubts that they pass on."""

import dataclasses
import re

import numpy as np
import pandas as pd
import pytest

import bayes_surv as bs
from bayes_surv.report.findings import Findings
from tests.report.blocks import Section
from tests.support import model, trial, with_draws

methods = Section("methods")


def death(formula="arm"):
    return bs.Model(bs.Endpoint("death", "death_time", "death", formula=formula))


@pytest.fixture(scope="module")
def composite():
    table = trial(3, 40)
    died_first = (table["death"] == 1) & (table["relapse"] == 0)
    table["either"] = table["relapse"].mask(died_first, 1)
    model = bs.Model(
        bs.Endpoint("PFS", "relapse_time", "either", formula="arm", composite=True),
        bs.Endpoint("OS", "death_time", "death", formula="arm"),
        cluster="centre",
    )
    return bs.fit(model, table, seed=1, chains=2, progress=False), table


def test_progression_is_not_given_the_composites_name(composite, tmp_path, words):
    fit, table = composite
    summary = fit.summary()
    assert summary.loc["beta_progression[arm]", "endpoint"] == "progression"
    assert summary.index[summary.index.str.contains("PFS")].tolist() == ["composite_PFS[arm]"]
    assert "_PFS concern progression alone" in " ".join(summary.notes)

    check = fit.check(replicates=200, progress=False)
    assert check.hazard_ratios["endpoint"].tolist() == ["progression", "OS"]
    assert [name for name in check.table["check"].unique() if "PFS" in name] == ["Survival (PFS)"]
    curve = check.curves.query("curve == 'Survival (PFS)' and by == 'overall'")
    ordered = table.sort_values("relapse_time")
    by_hand = np.cumprod(1 - ordered["either"].to_numpy() / np.arange(len(table), 0, -1))
    at = ordered["relapse_time"].searchsorted(curve["time"], "right") - 1
    assert curve["observed"].to_numpy() == pytest.approx(by_hand[at])

    text = words(fit.report(tmp_path / "report.html", checks=check))
    assert f"{table['either'].sum()} PFS events" in text
    assert f"progression {table['relapse'].sum()}" in text
    assert "progression (cause-specific), arm: 1 vs 0" in text
    assert not re.findall(r"(?:times to|Only|For) PFS\b", text)
    assert re.findall(r"\w+_PFS.{6}", text) == ["hazard_PFS there"]


def test_the_ovarian_trials_have_976_events_of_pfs(shared, tmp_path, words):
    table = pd.read_csv(shared / "data" / "ovarian_trials.csv").query("timeS <= timeT")
    model = bs.Model(
        bs.Endpoint("PFS", "timeS", "statusS", composite=True),
        bs.Endpoint("OS", "timeT", "statusT"),
    )
    text = words(with_draws(model, table, 100).report(tmp_path / "report.html", checks=False))
    assert "PFS 976, progression 776" in text


def test_a_splines_inner_knots_are_shown_rounded(tmp_path, words):
    table = trial(2, 32).assign(weight=50.123 + np.arange(64))
    fit = with_draws(death("cr(weight, df=3)"), table, 100)
    # The thirds of 50.123, 51.123, ..., 113.123.
    sentence = "The inner knots of cr(weight, df=3) lie at about 71.1, 92.1."
    assert sentence in fit.summary().notes
    text = words(fit.report(tmp_path / "report.html", checks=False))
    assert sentence in text
    assert "indicator" not in text


def test_a_fixed_tau_is_the_one_at_average_covariates(tmp_path, words):
    fit = with_draws(model(tau=0.4), trial(3, 20), 100)
    assert "Tau is fixed at average covariates" in fit.summary().notes[-1]
    text = words(fit.report(tmp_path / "report.html", checks=False))
    assert "The link was assumed at average covariates" in text
    assert "with its value at average covariates fixed at 0.4." in text
    assert "half of an indicator's contrast" in text


def test_an_outlier_is_doubted_without_its_value(tmp_path, words):
    table = trial(2, 40)
    table.loc[table.index[7], "arm"] = 99999
    text = words(with_draws(death(), table, 100).report(tmp_path / "report.html", checks=False))
    assert "The data are in doubt, and so are the results. Column 'arm' has 1 value" in text
    assert not re.findall(r"'9999|row 7", text)


def test_doubts_lead_the_page_and_reading_notes_go_with_the_data(tmp_path, words):
    fit = bs.fit(death(), trial(2, 40), seed=1, progress=False)
    doubt, note = "One dose is 99999.", "The file was read as cp1252."
    audit = fit.fitted.audit
    counts = audit.counts | {"doubts": [doubt], "reading_notes": [note]}
    fit = bs.Fit(dataclasses.replace(fit.fitted, audit=dataclasses.replace(audit, counts=counts)))
    check = fit.check(replicates=200, progress=False)
    assert check.passed
    assert [" ".join(own.notes).count(doubt) for own in (check, fit.summary())] == [1, 1]

    page = fit.report(tmp_path / "report.html", checks=check)
    text = words(page)
    assert f"The data are in doubt, and so are the results. {doubt}" in text
    assert text.count(doubt) == 1
    assert 'class="good"' not in page.read_text("utf-8")
    assert "did not converge" not in text
    assert text.index("The data may hold a mistake") < text.index("Main finding")
    assert text.index(doubt) < text.index(note) < text.rindex("Baseline hazards")


@pytest.mark.parametrize(
    ("how", "said", "unsaid"),
    [
        ({"sampler": "laplace", "pareto_k": 0.31}, "by 100 draws from the Laplace", "runs"),
        ({"sampler": "hmc", "warm_up": 60}, "1 chain of 100 kept draws, each after 60", "depth"),
        ({"fell_back": "it has two modes"}, "not safe: it has two modes", "Hamiltonian"),
    ],
)
def test_each_sampler_is_described_as_it_ran(how, said, unsaid, monkeypatch):
    monkeypatch.setattr("bayes_surv.report.templating.as_svg", lambda _: b"")
    fitted = with_draws(death(), trial(2, 20), 100).fitted
    fitted = dataclasses.replace(fitted, diagnostics=dataclasses.replace(fitted.diagnostics, **how))
    found = Findings.of("", fitted, False, None, False)
    text = repr([*methods.diagnostics(found), *methods.methods(found, False)])
    assert said in text and unsaid not in text
