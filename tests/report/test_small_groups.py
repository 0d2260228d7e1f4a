"""No group of under 5 subjects is named on the page. Each such label here begins with "Zq"."""

import dataclasses
import pickle
import re

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.text import Text

import bayes_surv as bs
from bayes_surv.analysis.checks import verdicts
from bayes_surv.analysis.checks.groups import groupings
from bayes_surv.analysis.checks.proportional_hazards import Trends
from bayes_surv.analysis.robustness import Sensitivity
from bayes_surv.core.note import Note
from bayes_surv.core.problems import Problems
from bayes_surv.data.design import Encoding
from bayes_surv.inference.additions import Additions
from bayes_surv.inference.convergence import Diagnostics
from bayes_surv.inference.draws import by_element
from bayes_surv.inference.fitted import as_tree
from bayes_surv.report.levels import Levels
from bayes_surv.report.privacy import Privacy
from tests.report.blocks import Section, findings
from tests.support import refined_by_hand, trial, with_draws

predictions = Section("predictions")


def planted(size, common, **rare):
    """Return labels that cycle through `common`, with each rare one in the rows given."""
    labels = np.resize(np.array(common, object), size)
    for label, rows in rare.items():
        labels[rows] = label
    return labels


@pytest.fixture(scope="module")
def table():
    table = trial(4, 40).reset_index(drop=True)
    size = len(table)
    return table.assign(
        centre=planted(size, ["c1", "c2", "c3", "c4", "c5", "c6", "c7"], ZqCentre=[0, 1]),
        site=planted(size, ["north", "south", "west"], ZqSite=[2, 19], Five=[3, 4, 5, 6, 7]),
        grade=planted(size, ["low", "low", "high", "high"], ZqReference=[8, 9]),
        ward=planted(size, ["w1", "w1", "w1", "w2", "w2"], ZqWard=[10, 11, 12]),
        job=planted(size, ["clerk"], ZqJob=[13, 14, 15, 16]),
        plan=planted(size, ["basic", "gold"], ZqPlan=[17]),
        carrier=(table.index == 18) * 1,
        dob=pd.Timestamp("1931-03-17") + pd.to_timedelta(97 * np.arange(size), "D"),
        income=np.linspace(10_123.45, 98_765.43, size),
    )


@pytest.fixture(scope="module")
def fit(table):
    first = 'age * site + C(grade, "ZqReference") + I(job == "ZqJob")'
    second = 'arm + C(site, levels=["north", "south", "west", "Five", "ZqSite"]) + carrier'
    model = bs.Model(
        bs.Endpoint("relapse", "relapse_time", "relapse", formula=first),
        bs.Endpoint(
            "death", "death_time", "death", formula=second, baseline="weibull", strata="ward"
        ),
        cluster="centre",
        dependence='C(plan, levels=["basic", "gold", "ZqPlan"])',
    )
    return with_draws(model, table, 100)


@pytest.fixture
def labels(monkeypatch):
    """Collect the text that figures draw, which SVG holds as outlines that no search finds."""
    seen = set()
    draw = Text.draw

    def noting(self, renderer):
        seen.add(self.get_text())
        draw(self, renderer)

    monkeypatch.setattr(Text, "draw", noting)
    return seen


def failed_check(fit, monkeypatch):
    """Return a check in which every term drifts, and in which the smallest level disagrees."""
    fitted = fit.fitted
    ratios = fit.summary().table.dropna(subset="hr")[["endpoint", "term"]]
    for side in ("joint", "alone"):
        ratios[[side, f"{side}_lower", f"{side}_upper"]] = 2.0, 1.0, 3.0
    moved = ratios["term"].str.endswith("[T.ZqSite]")
    ratios = ratios.assign(shift=3.0 * moved, p_value=0.5, agrees=(~moved).astype("boolean"))
    monkeypatch.setattr("bayes_surv.analysis.checks.check.hazard_ratios", lambda *_: ratios)
    check = fit.check(by=["dob", "income", "plan"], replicates=200, progress=False)
    drifts = [
        verdicts.judge_drift(fitted, Trends(k, np.zeros(1), {term: 1.0}), 0.001, 0.001)
        for k, encoding in enumerate(fitted.resolved.encodings)
        for term in range(len(encoding.terms))
    ]
    rows = pd.concat([check.table, pd.DataFrame([drift.row() for drift in drifts])])
    messages = (*check.messages, *(drift.notes for drift in drifts))
    return dataclasses.replace(check, table=rows.reset_index(drop=True), messages=messages)


@pytest.mark.parametrize("include_data", [True, False])
def test_no_planted_label_reaches_the_page(
    include_data, fit, table, labels, tmp_path, words, monkeypatch
):
    check = failed_check(fit, monkeypatch)
    assert "ZqSite" in check.failures[-2] and "ZqSite" in " ".join(fit.summary().index)
    variants = ["base model", "without centre ZqCentre", "without centre c2"]
    varied = Sensitivity(
        pd.concat(fit.summary().table.assign(variant=variant) for variant in variants),
        {"base model": "R-hat is 1.2 for hazard_death[ZqWard, 0 to 1]", variants[1]: "x"},
        0.95,
        left_out={variants[1]: "ZqCentre", variants[2]: "c2"},
    )
    contrasts = [
        fit.contrast(covariate, values, 1, progress=False)
        for covariate, values in [
            ("site", ["north", "ZqSite"]),
            ("grade", ["ZqReference", "low"]),
            ("ward", ["w1", "ZqWard"]),
            ("job", ["clerk", "ZqJob"]),
            ("site", ["north", "Five"]),
        ]
    ]
    fitted = fit.fitted
    if not include_data:
        fitted = bs.load(fit.save(tmp_path / "fit.nc", include_data=False)).fitted
    mixing = fit.fitted.diagnostics
    retried = tuple(f"bulk ESS is 9 for {name}" for name in by_element(fitted.posterior))
    shown = bs.Fit(
        dataclasses.replace(fitted, diagnostics=Diagnostics(mixing.table, 0, 0, retried))
    )
    page = shown.report(
        tmp_path / "report.html",
        checks=check,
        sensitivity=varied,
        predictions=contrasts,
        figures=tmp_path / "figures",
    )

    files = [path.name for path in (tmp_path / "figures").iterdir()]
    html = re.sub(r"base64,[^\"]*|sha256-[^']*", "", page.read_text("utf-8"))
    everything = " ".join([html, *labels, *files])
    assert not re.findall(r".{0,60}Zq.{0,20}", everything)
    assert not re.findall(r"19\d\d-\d\d-\d\d|10123|98765|1\.01e|9\.88e", everything)
    text = words(page)
    assert not re.findall("carrier = 1|carrier: 1 vs", text)
    assert "1 small cluster" not in text
    # The groups of five and more are all there.
    assert {"site: Five vs north", "without centre c2"} <= labels
    assert "w1" in labels
    assert {"dob up to 1941-07", "income over 76500"} <= labels
    assert "with Five and" in text
    assert text.count("Not shown: a value of") == 4
    # For relapse: ZqSite, its slope in age, both grades and the job, each cause-specific and net.
    # For death: ZqSite and carrier.
    assert "The page leaves out 12 ratios" in text


@pytest.mark.parametrize("include_data", [True, False])
def test_no_planted_label_reaches_the_page_of_a_refined_illness_death_model(
    include_data, table, labels, tmp_path, words
):
    formula = 'tve(site) + tve(I(job == "ZqJob")) + ns(age, df=3) + C(grade, "ZqReference")'
    relapse = bs.Endpoint("relapse", "relapse_time", "relapse", formula=formula)
    death = bs.Endpoint("death", "death_time", "death", formula="arm", strata="ward")
    model = bs.IllnessDeath(relapse, death, cluster="centre", after="tve(site)")
    only_stated = bs.Model(relapse, death.replace(formula='I(plan == "ZqPlan")'))
    fit = with_draws(model, table, 100, hazard_death_after=0.01)
    check = fit.check(replicates=200, progress=False)
    assert "Zq" in check.remedies[0].code and "Zq" in " ".join(check.results["result"])
    ratios = [
        fit.hazard_ratio("site", ["north", own], endpoint="relapse") for own in ("ZqSite", "west")
    ]
    fitted = fit.fitted
    if not include_data:
        file = fit.save(tmp_path / "fit.nc", include_data=False)
        assert b"ZqCentre" not in file.read_bytes()
        fitted = bs.load(file).fitted
        assert "ZqCentre" not in repr([fitted.resolved.to_dict(), fitted.posterior.coords])
    retried = tuple(f"bulk ESS is 9 for {name}" for name in by_element(fitted.posterior))
    assert any("drift_death_after[site[T.ZqSite]" in reason for reason in retried)
    verdict = Diagnostics(fit.fitted.diagnostics.table, 0, 0, retried)
    change = 'effects of I(job == "ZqJob"), I(plan == "ZqPlan") that change with time'
    refined = bs.Fit(dataclasses.replace(fitted, diagnostics=verdict))
    refinement = refined_by_hand(with_draws(only_stated, table, 100), refined, check, change)
    page = refinement.report(tmp_path / "report.html", predictions=ratios)

    html = re.sub(r"base64,[^\"]*|sha256-[^']*", "", page.read_text("utf-8"))
    assert not re.findall(r".{0,60}Zq.{0,20}", " ".join([html, *labels]))
    text = words(page)
    assert "effects of a term of job, a term of plan that change with time" in text
    assert "It may name a group of under 5 subjects" in text
    assert text.count("Not shown: a value of site") == 1
    assert "site: west vs Five (average)" in labels


@pytest.mark.parametrize("include_data", [True, False])
def test_the_hazard_after_relapse_counts_those_who_relapsed(include_data, table, tmp_path):
    relapsed = table["relapse"].astype(bool)
    few = [*table.index[relapsed][:4], *table.index[~relapsed][:10]]
    enough = [*table.index[relapsed][4:9], *table.index[~relapsed][10:12]]
    group = planted(len(table), ["common"], few=few, enough=enough)
    relapse = bs.Endpoint("relapse", "relapse_time", "relapse", formula="group")
    death = bs.Endpoint("death", "death_time", "death", formula="group", strata="layer")
    layer = planted(
        len(table), ["a"], b=[*table.index[relapsed][-4:], *table.index[~relapsed][-9:]]
    )
    fit = with_draws(bs.IllnessDeath(relapse, death), table.assign(group=group, layer=layer), 5)
    privacy = Privacy(bs.load(fit.save(tmp_path / "fit.nc", include_data=include_data)).fitted)
    assert privacy.hidden_parameters >= {"beta_death_after[group[T.few]]"}
    assert [*privacy.hidden_terms.values()] == [set(), set(), {"group[T.few]"}, set()]
    assert privacy.strata == [[], ["a", "b"], ["a"]]


@pytest.mark.parametrize("include_data", [True, False])
@pytest.mark.parametrize("known", [4, 5])
def test_imputed_values_do_not_make_a_group_large(known, include_data, table, tmp_path):
    # Half of each column is blank, so about as many again are filled in with the rare label.
    labels = planted(len(table), ["a", "b"], Zq=range(known))
    labels[80:] = None
    rows = table.assign(site=labels, layer=np.roll(labels, 40))
    death = bs.Endpoint("death", "death_time", "death", formula='C(site, "a")', strata="layer")
    fit = with_draws(bs.Model(death, missing="impute"), rows, 5)
    privacy = Privacy(bs.load(fit.save(tmp_path / "fit.nc", include_data=include_data)).fitted)
    named = known == 5 and include_data
    assert ('C(site, "a")[T.Zq]' not in privacy.hidden_terms["death"]) == named
    assert privacy.may_name("site", ["Zq"]) == privacy.may_name("layer", ["Zq"]) == named
    assert not include_data or (privacy.may_name("site", ["b"]) and "b" in privacy.strata[0])


def test_imputed_subjects_do_not_make_a_row_common(table):
    rows = table.assign(flag=np.repeat([1, 0, np.nan], [4, 12, len(table) - 16]))
    death = bs.Endpoint("death", "death_time", "death", formula="flag")
    fit = with_draws(bs.Model(death, missing="impute"), rows, 5)
    rare, common = (fit.survival(pd.DataFrame({"flag": [flag]}), 1) for flag in (1, 0))
    assert rare.profiles is None and common.profiles is not None


def test_code_with_a_rare_event_code_is_withheld(table):
    status = np.where(table["death"], "died", planted(len(table), ["alive"], ZqMoved=[0, 1, 2]))
    status[0] = "ZqMoved"

    def shown(**codes):
        model = bs.Model(bs.Endpoint("death", "death_time", "status", event_value="died", **codes))
        return Privacy(with_draws(model, table.assign(status=status)).fitted).may_show_code

    assert not shown(censored_value=["alive", "ZqMoved"])
    status[status == "ZqMoved"] = "alive"
    assert shown(censored_value="alive")


@pytest.mark.parametrize("include_data", [True, False])
def test_the_labels_of_added_variables_stay_off_the_page(include_data, table, tmp_path, words):
    model = bs.Model(bs.Endpoint("death", "death_time", "death"), cluster="centre")
    fitted = with_draws(model, table, 100).fitted
    own = fitted.posterior
    # The labels hold the signs that delimit a name in a message.
    patients = xr.DataArray([1.0, 2.0], {"patient": ["Zq]; Ann Zq", "Zq[2"]})
    added = {"z": own["eta"] * patients, "by (site)": own["frailty"] * patients, "bias": own["eta"]}
    names = list(by_element(xr.Dataset(added)))
    mixing = pd.DataFrame({"parameter": names, "r_hat": 1.0, "ess_bulk": 1e3, "ess_tail": 1e3})
    mixing.loc[0, "r_hat"] = 1.5
    retried = tuple(f"bulk ESS is 9 for {name}" for name in names)
    stats = fitted.idata["sample_stats"].to_dataset()
    extended = dataclasses.replace(
        fitted,
        idata=as_tree(fitted.model, own.assign(added), stats, fitted.rows),
        diagnostics=Diagnostics(mixing, 0, 0, retried),
        additions=Additions(tuple(added), (), ()),
    )
    assert "R-hat is 1.500 for z[Zq]; Ann Zq]" in extended.diagnostics.verdict
    fit = bs.load(bs.Fit(extended).save(tmp_path / "fit.nc", include_data=include_data))
    predicted = fit.survival(table, 1, progress=False)

    text = words(fit.report(tmp_path / "report.html", checks=False, predictions=predicted))
    assert "Zq" not in text
    assert "R-hat is 1.500 for" in text
    assert "bulk ESS is 9 for bias" in text
    assert ("R-hat is 1.500 for an element of z" in text) == include_data


@pytest.mark.parametrize(("rows", "withheld"), [(4, 3), (5, 0)])
def test_predictions_need_five_rows_also_where_no_row_is_listed(rows, withheld, fit, table):
    few, found = table.tail(rows), findings(fit)
    results = [
        fit.survival(few, 1, progress=False),
        fit.expected_events(few, 1, progress=False),
        fit.contrast("arm", [0, 1], 1, population=few, progress=False),
    ]
    blocks = [predictions.prediction(result, 1, found) for result in results]
    assert sum(len(own) == 1 and "Not shown" in own[0].text for own in blocks) == withheld


def test_another_reference_brings_the_other_levels_back(table):
    def hidden(formula):
        model = bs.Model(bs.Endpoint("death", "death_time", "death", formula=formula))
        return Privacy(with_draws(model, table).fitted).hidden_terms["death"]

    assert len(hidden('C(grade, "ZqReference")')) == 2
    assert hidden('C(grade, "low")') == {'C(grade, "low")[T.ZqReference]'}


def test_strata_of_unknown_size_are_not_named(fit):
    audit = fit.fitted.audit
    counts = {key: own for key, own in audit.counts.items() if key != "large_strata"}
    old = dataclasses.replace(fit.fitted, audit=dataclasses.replace(audit, counts=counts))
    assert Privacy(old).strata == [[], ["w1", "w2"]]
    assert Privacy(dataclasses.replace(old, rows=None)).strata == [[], []]


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.lists(st.integers(1, 7), min_size=6, max_size=6))
def test_the_cells_of_an_interaction_follow_from_its_means(sizes):
    cells = [(arm, site) for arm in (0, 1) for site in ("a", "b:arm", "c]")]
    frame = pd.DataFrame(cells, columns=["arm", "site"]).loc[np.repeat(range(6), sizes)]
    encoding, _ = Encoding.learn("arm * site", frame, Problems(frame.index))
    levels = Levels(encoding, len(frame), None)
    a0, b0, c0, a1, b1, _ = sizes
    assert sorted(levels.sizes_behind("arm:site[T.b:arm]")) == sorted([a0, b0, a1, b1])
    assert min(levels.sizes_behind("arm")) == min(a0, a1)
    assert min(levels.sizes_behind("site[T.c]]")) == min(a0, c0)


def test_slopes_by_level_need_the_rows_to_be_counted(table):
    encoding, _ = Encoding.learn("age:site", table, Problems(table.index))
    assert list(Levels(encoding, len(table), table).sizes_behind("age:site[Five]")) == [5]
    assert np.isnan(list(Levels(encoding, len(table), None).sizes_behind("age:site[Five]"))).all()


@pytest.mark.parametrize(
    ("values", "names"),
    [
        (np.arange(160) + 1900.25, ["up to 1939", "1939 to 1979", "1979 to 2019", "over 2019"]),
        (1e9 + np.arange(160), ["part 1 of 4", "part 2 of 4", "part 3 of 4", "part 4 of 4"]),
        (
            pd.date_range("2020-01-01", periods=160, freq="h", tz="UTC"),
            ["part 1 of 4", "part 2 of 4", "part 3 of 4", "part 4 of 4"],
        ),
        (
            pd.to_timedelta(np.arange(160), "D"),
            ["up to 39 days", "39 days to 79 days", "79 days to 119 days", "over 119 days"],
        ),
    ],
)
def test_quartiles_are_named_by_coarse_inner_bounds(values, names, fit):
    grouping = groupings(fit.fitted, pd.Series(values))[-1]
    assert grouping.labels == names
    assert grouping.group.tolist() == [k for k in range(4) for _ in range(40)]


def test_messages_about_other_models_lose_their_details(fit):
    mixing = pd.DataFrame({"parameter": ["frailty[Zq]"], "r_hat": 2, "ess_bulk": 9, "ess_tail": 9})
    other = dataclasses.replace(fit.fitted, diagnostics=Diagnostics(mixing, 0, 0))
    verdict = other.warnings[0].led_by("b: ")
    assert "frailty[Zq]" in verdict
    assert Privacy(fit.fitted).shown(verdict) == "b: NOT CONVERGED, do not rely on these results."


@pytest.mark.parametrize(
    ("names", "shown"),
    [
        ({"groups": [("site", "Five")]}, "In full."),
        ({"groups": [("site", "Five"), ("ward", "ZqWard")]}, "In brief."),
        ({"terms": [("relapse", "site[T.north]")]}, "In full."),
        ({"terms": [("relapse", "site[T.ZqSite]")]}, "In brief."),
        ({}, "In brief."),
    ],
)
def test_a_note_is_judged_by_what_it_names_and_not_by_its_words(fit, names, shown):
    note = pickle.loads(pickle.dumps(Note("In full.", unnamed="In brief.", **names)))
    assert Privacy(fit.fitted).shown(note) == shown
