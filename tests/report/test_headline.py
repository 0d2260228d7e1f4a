"""What leads a summary and a page: the ratios that can be observed, once and in one direction."""

import dataclasses
import re

import numpy as np
import pandas as pd
import pytest

import bayes_surv as bs
from bayes_surv.analysis.checks.affected_results import results_table
from bayes_surv.analysis.forecasting.outlook import Outlook
from bayes_surv.core.limits import concealed
from bayes_surv.report.cohort import Cohort
from bayes_surv.report.contents import Contents
from bayes_surv.report.findings import Findings
from bayes_surv.report.sections.curves import observed
from tests.report.blocks import Section
from tests.support import cox, model, trial, with_draws
from validation import headline

checks, forecasts = map(Section, ["checks", "forecasts"])

# The joint model's draws are set far from what the data say, so that any borrowing shows.
NET = {"beta_relapse": np.log(0.25), "beta_death": np.log(0.8)}


@pytest.fixture(autouse=True)
def _no_drawing(monkeypatch):
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda *_, **__: None)


@pytest.fixture(scope="module")
def table():
    table = headline.trial(0)
    direct = (table["death"] == 1) & (table["relapse"] == 0)
    return table.assign(direct=direct.astype(int), either=table["relapse"] | direct)


@pytest.fixture(scope="module")
def fit(table):
    return with_draws(headline.MODEL, table, 20, **NET)


def assert_is_coxs(row, time, event, table):
    (estimate,), (se,) = cox(table[time], table[event], table[["arm"]])
    assert row["mean"] == pytest.approx(estimate, abs=0.25 * se)
    assert row["sd"] == pytest.approx(se, rel=0.15)


def said(row):
    return "hazard ratio {hr:.2f}, 95% interval {hr_lower:.2f} to {hr_upper:.2f}".format_map(row)


@pytest.mark.parametrize(
    "options", [{}, {"baseline": "lognormal"}, {"cure": "1"}], ids=["plain", "timed", "cure"]
)
def test_the_summary_leads_with_coxs_cause_specific_ratio(table, options):
    relapse, death = headline.MODEL.endpoints
    summary = with_draws(bs.Model(relapse.replace(**options), death), table, 20).summary()
    assert summary.index[:2].tolist() == ["cause_specific_relapse[arm]", "beta_relapse[arm]"]
    assert_is_coxs(summary.iloc[0], "relapse_time", "relapse", table)
    assert summary["meaning"].iloc[1].startswith("net log")
    legend = [text.get_text() for text in summary.plot().get_legend().get_texts()]
    assert legend[0].startswith("relapse (cause-specific)") and "(net)" in legend[1]


def test_both_competing_events_have_their_cause_specific_ratios(table):
    causes = [
        bs.Endpoint(name, "relapse_time", name, formula="arm") for name in ("relapse", "direct")
    ]
    summary = with_draws(bs.Model(*causes, layout="competing", tau=0.5), table, 20).summary()
    for name in ("relapse", "direct"):
        assert_is_coxs(summary.loc[f"cause_specific_{name}[arm]"], "relapse_time", name, table)


def test_under_independence_there_is_one_ratio_and_it_is_cause_specific(table):
    summary = with_draws(headline.MODEL.replace(copula="independence"), table, 20).summary()
    assert summary["meaning"].tolist() == ["cause-specific log hazard ratio", "log hazard ratio"]


@pytest.mark.parametrize("kind", [bs.Model, bs.IllnessDeath])
def test_a_composite_leads_with_coxs_ratio_for_it(table, kind, tmp_path, words):
    # Some are lost to the composite and die later, which is no event of it.
    lost = (table.index % 5 == 0) & (table["relapse_time"] > 1)
    table = table.assign(
        relapse_time=table["relapse_time"].mask(lost, 1), either=table["either"] & ~lost
    )
    pfs = bs.Endpoint("PFS", "relapse_time", "either", formula="arm", composite=True)
    fit = with_draws(kind(pfs, headline.MODEL.endpoints[1]), table, 20)
    row = fit.summary().iloc[0]
    assert (row.name, row["endpoint"]) == ("composite_PFS[arm]", "PFS")
    assert_is_coxs(row, "relapse_time", "either", table)
    text = words(fit.report(tmp_path / "a.html", endpoint="PFS", checks=False))
    finding = text[text.index("Main finding") : text.index("How far to trust")]
    assert finding.startswith("Main finding The hazard for PFS was")
    assert re.findall(r"\((hazard ratio .*?)\)", finding) == [said(row)]
    assert "no hazard ratio for PFS" not in text


def test_the_page_leads_with_it_and_no_net_ratio_stands(fit, tmp_path, words):
    check = fit.check(replicates=200, progress=False)
    assert "stands" not in set(check.results.query("kind == 'net'")["verdict"])
    row = fit.summary().iloc[0]
    assert check.hazard_ratios["alone"].iloc[0] == pytest.approx(row["hr"])
    text = words(fit.report(tmp_path / "a.html", endpoint="relapse", checks=check))
    in_order = [
        "Main finding The hazard for relapse was",
        said(row),
        "The cause-specific ratios for relapse hold",
        "Observed cumulative incidence of relapse",
        "Observed Kaplan-Meier",
        "relapse (net), arm: 1 vs 0: 0.25.",
        "The net ratios for relapse hold if death could not come first. No data can test them",
    ]
    assert sorted(in_order, key=text.index) == in_order


def test_a_net_ratio_is_untestable_where_every_check_passes(small_fit):
    verdicts = results_table(small_fit.fitted, [], [], []).groupby("kind")["verdict"].agg(set)
    assert verdicts.to_dict() == {
        "": {"stands"},
        "cause-specific": {"stands"},
        "net": {"untestable"},
    }


def test_the_drawn_incidence_is_the_share_who_relapsed_first(table):
    # Nobody is censored in the first two years.
    table = table.assign(arm=table["arm"].map({0: "a", 1: "b"}))
    found = Findings.of("", with_draws(headline.MODEL, table, 20).fitted, False, None, False)
    (either,) = (one for one in observed(Cohort(found)) if one.incidences == [0])
    at = either.by_cause.at(2).query("cause == '1'")["incidence"]
    relapsed = (table["relapse"] == 1) & (table["relapse_time"] <= 2)
    assert at.tolist() == pytest.approx(relapsed.groupby(table["arm"]).mean().tolist())


def test_a_file_without_data_keeps_it_and_an_earlier_one_says_that_it_is_missing(
    table, tmp_path, words
):
    fit = with_draws(headline.MODEL, table, 20, **NET)
    shared = bs.load(fit.save(tmp_path / "fit.nc", include_data=False))
    assert shared.summary().iloc[0].equals(fit.summary().iloc[0])
    earlier = bs.Fit(dataclasses.replace(shared.fitted, alone={}))
    assert earlier.summary().index[0] == "beta_relapse[arm]"
    assert "cause-specific ratios for relapse are missing" in repr(earlier)
    text = words(earlier.report(tmp_path / "a.html", endpoint="relapse"))
    assert "Main finding No observable effect on relapse is given." in text
    assert "relapse (net), arm: 1 vs 0: 0.25." in text


@pytest.mark.parametrize(
    ("levels", "phrase", "name"),
    [
        (["placebo", "drug"], "with drug than with placebo", "drug vs placebo"),
        ([1, 0], "with arm = 0 than with arm = 1", "0 vs 1"),
    ],
)
def test_every_ratio_takes_the_contrasts_direction(table, levels, phrase, name, tmp_path, words):
    table = table.assign(arm=np.array(levels)[table["arm"]])
    fit = with_draws(headline.MODEL, table, 20, beta_relapse=np.log(4), beta_death=np.log(1.25))
    gain = fit.contrast("arm", levels, times=2, progress=False)
    text = words(fit.report(tmp_path / "a.html", checks=False, predictions=gain))
    assert f"20% lower {phrase} (hazard ratio 0.8). The probability that it is lower is ov" in text
    assert f"relapse (net), arm: {name}: 0.25." in text
    lone = 1 / fit.summary().iloc[0][["hr", "hr_upper", "hr_lower"]]
    assert "{:.2f} ({:.2f} to {:.2f})".format(*lone) in text
    assert not re.findall("placebo vs drug|1 vs 0|than with drug|than with arm = 0", text)


def test_among_three_arms_the_main_finding_takes_the_contrasts_reference(table, tmp_path, words):
    table = table.assign(arm=np.resize(["high", "low", "placebo"], len(table)))
    fit = with_draws(bs.Model(headline.MODEL.endpoints[1]), table, 20, beta_death=np.log([1.5, 2]))
    gain = fit.contrast("arm", ["placebo", "low"], times=2, progress=False)
    text = words(fit.report(tmp_path / "a.html", checks=False, predictions=gain))
    found = re.findall(r"lower with (\w+) than with placebo \(hazard ratio (.*?)\)", text)
    assert found == [("low", "0.75"), ("high", "0.5")]
    assert not re.findall("placebo vs|with placebo than", text)


def test_formulas_with_different_references_give_one_direction(table):
    table = table.assign(arm=np.array(["placebo", "drug"])[table["arm"]])
    relapse, death = headline.MODEL.endpoints
    spec = bs.Model(relapse, death.replace(formula='C(arm, "placebo")'), dependence="1")
    fit = with_draws(spec, table, 20, beta_relapse=np.log(4))
    ratios = Findings.of("", fit.fitted, False, None, False).ratios
    assert set(ratios["name"]) == {"arm: drug vs placebo"}
    assert ratios["hr"].iloc[1] == pytest.approx(0.25)


def test_a_ratio_stands_once_on_the_page_as_its_median(tmp_path, words):
    spec = bs.Model(model(formula="arm + (arm | centre)").endpoints[1], cluster="centre")
    # The median is 0.6, the geometric mean 0.7, and the mean 0.73.
    logs = np.log(np.repeat([0.6, 0.6, 0.6, 0.6 * (7 / 6) ** 4], 5))[:, None]
    fit = with_draws(spec, trial(4, 20), 20, beta_death=logs)
    asked = fit.hazard_ratio("arm", [0, 1], progress=False)
    text = words(fit.report(tmp_path / "a.html", checks=False, predictions=asked))
    assert re.findall(r"(\S+)(?: \(|, 95% interval )0\.60 to 1\.11", text) == ["0.60"]


def test_the_priors_verdict_claims_nothing_past_the_follow_up(small_fit):
    found = Findings.of("", small_fit.fitted, False, None, False)
    past, within = (checks.priors(found, reaches)[0].text for reaches in (True, False))
    assert "does not cover a result past the follow-up" in past
    assert "No result" not in past and "follow-up" not in within and within in past


def test_a_printed_fit_counts_the_rows_that_were_dropped(table):
    table = table.head(228).assign(arm=lambda rows: rows["arm"].mask(rows.index < 59))
    fit = with_draws(bs.Model(headline.MODEL.endpoints[1], invalid="drop"), table, 20)
    assert "left out 59 of 228 rows, so the results rest on 169 subjects" in repr(fit)


@pytest.mark.parametrize(
    ("sizes", "hidden"),
    [([40, 1, 9], [0, 1, 1]), ([40, 3, 2, 9], [0, 1, 1, 0]), ([40, 0, 5], [0, 0, 0])],
)
def test_what_is_left_out_of_a_total_is_never_a_small_group(sizes, hidden):
    assert concealed(sizes).tolist() == hidden


def test_a_hidden_segment_does_not_follow_from_the_total():
    plans = np.repeat(["basic", "plus", "founder"], [30, 12, 1])
    rows = pd.DataFrame({"t": 1.13 + np.arange(43) / 7, "churn": 0, "plan": plans})
    rows = pd.concat([rows, rows.head(8).assign(churn=1, t=rows["t"] / 3)], ignore_index=True)
    fit = with_draws(bs.Model(bs.Endpoint("churn", "t", "churn"), time_unit="months"), rows, 20)
    forecast = fit.forecast(rows.head(43), periods=2, by="plan", progress=False)
    found = Findings.of("", fit.fitted, False, None, False)
    (shown,) = forecasts.segments(found, Contents([found], outlook=Outlook({"": forecast})))
    assert [row[:2] for row in shown.rows] == [["basic", "30"]]
