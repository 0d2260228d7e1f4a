"""A trial's analysis plan in a file, on the command line and on the page."""

import numpy as np
import pandas as pd
import pytest

import bayes_surv as bs
from bayes_surv.cli import main
from bayes_surv.report.sections import subgroups
from tests.report.blocks import Section, finding, findings, lead_of, other_effects
from tests.support import trial, with_draws

ANALYSIS = """
[data]
file = "trial.csv"
[sampling]
seed = 1
method = "laplace"
[checks]
enabled = false
[[models.main.endpoints]]
name = "death"
time = "death_time"
event = "death"
formula = "arm + age"
baseline = "exponential"
[[subgroups]]
covariate = "arm"
by = ["job", "age"]
[scores]
landmark = [0, 0.5]
window = 1
folds = 2
[report]
names.job = "Occupation"
names.arm.levels = { 0 = "placebo", 1 = "drug" }
"""
JOBS = np.repeat(["=clerk", "Zq pilot", "Zq cook", "$nurse$"], [100, 4, 36, 100])


def death(formula, strata=None, **options):
    endpoint = bs.Endpoint("death", "death_time", "death", formula=formula, strata=strata)
    return bs.Model(endpoint, **options)


def test_subgroups_and_cross_validation_in_a_run(tmp_path, monkeypatch, words):
    monkeypatch.chdir(tmp_path)
    trial().assign(job=JOBS).to_csv("trial.csv", index=False)
    (tmp_path / "plan.toml").write_text(ANALYSIS)
    drawn = []
    plot = bs.Subgroups.plot
    monkeypatch.setattr(bs.Subgroups, "plot", lambda self: (drawn.append(self), plot(self)))
    done = bs.run("plan.toml", out="out", progress=False)

    lines = pd.read_csv("out/tables/subgroups.csv")
    assert lines["subjects"][:5].tolist() == [240, 100, 100, 36, 4]
    assert "'=clerk" in lines["level"].tolist() and "in subgroups" in repr(done)
    # The cooks' counts would give the pilots' away.
    (shown,) = drawn
    assert shown.table.query("by == 'Occupation'")["level"].tolist() == ["$nurse$", "=clerk"]
    text = words(done.report)
    for phrase in (
        "the effect on death (arm: drug vs placebo) differ between subgroups? Of 2 factors",
        f"its P for interaction is {lines['p_holm'].min():.2g}.",
        "A subgroup is left out",
        "Cross-validated: each of 2 folds",
        "0.5 Calibration slope",
    ):
        assert phrase in text
    assert "Zq" not in text and (done.folder / "figures/main.calibration.svg").exists()

    command = ["score", "out/main.nc", "--landmark", "0,0.5", "--window", "1", "--folds", "2"]
    with pytest.raises(SystemExit, match="0"):
        main(command)
    assert pd.read_csv("scores.csv")["auc"].tolist() == pytest.approx(
        done.scores["main"].table["auc"].tolist()
    )


def test_a_page_takes_only_its_own_fits_scores(tmp_path):
    fit, other = (with_draws(death(formula), trial(), 5) for formula in ("arm", "age"))
    with pytest.raises(bs.ModelError, match="another fit's"):
        fit.report(tmp_path / "page.html", scores=other.score(trial(seed=1), 0, 1))
    with pytest.raises(bs.ModelError, match="subgroups takes"):
        fit.report(tmp_path / "page.html", subgroups=["sex"])


def table_of(blocks):
    return next(block for block in blocks if block.kind == "table")


def test_the_total_column_gives_no_hidden_cell_away():
    # In arm 0 there are 2 pilots, so its cooks are hidden too.
    jobs = np.where(np.arange(240) % 2, np.resize(["clerk", "cook", "pilot"], 240), "clerk")
    jobs[[0, 2]], jobs[4:24:2] = "pilot", "cook"
    table = trial().assign(job=jobs, age=np.arange(240))
    found = findings(with_draws(death("arm + job + age"), table, 5))
    shown = table_of(Section("subjects").baseline_table(found))
    assert shown.header[-1] == "Total"
    totals = ["240", "148 (62%)", "–", "–", "119 (59 to 179)"]
    assert [row[-1] for row in shown.rows] == totals


@pytest.mark.parametrize(
    ("scale", "unit", "length"), [(1, "years", 365.25), (3, "months", 30.4375)]
)
def test_the_curves_have_the_log_rank_test_and_a_readable_unit(scale, unit, length):
    colon = bs.datasets.colon().assign(death_time=lambda t: t["death_days"] / scale)
    found = findings(with_draws(death("rx", "node4", time_unit="Days"), colon, 5))
    blocks = Section("curves").curves(found)
    # A chi-squared of 11.52 on 2 degrees of freedom has p = exp(-5.76).
    assert "Log-rank test, stratified by node4: p = 0.00315." in blocks[0].caption
    medians = table_of(blocks)
    assert medians.header[-1] == f"Median ({unit})"
    assert medians.rows[0][-1].startswith(f"{2083 / scale / length:.3g} (")


@pytest.mark.parametrize(
    ("formula", "strata", "beta"),
    [
        ("arm * sex", None, [-0.5, 0.3, 0.4]),
        ("arm * sex", "sex", [-0.5, 0.4]),
        ("arm:sex", "sex", [-0.5, -0.1]),
    ],
)
def test_the_effect_in_each_group_by_hand(formula, strata, beta):
    table = trial().assign(sex=np.repeat(["F", "M"], 120))
    found = findings(with_draws(death(formula, strata), table, 5, beta_death=beta))
    # The ratios are exp(-0.5) and exp(-0.1).
    women, men, *_ = finding(found)
    compared = "lower with arm = 1 than with arm = 0, among those with sex ="
    assert f"39% {compared} F (hazard ratio 0.6065)." in women
    assert f"10% {compared} M (hazard ratio 0.9048)." in men
    assert "0.6065" not in repr(other_effects(found))


def in_groups(found):
    rows = lead_of(found).every
    return {row["name"].split(", among ")[1]: row["hr"] for row in rows if "modifier" in row}


def test_numbers_that_interact_are_split_and_small_cells_are_left_out():
    table = trial().assign(age=np.arange(240.0), job=JOBS)
    beta = [0, 0, 0.01]
    found = findings(with_draws(death("arm * age"), table, 5, beta_death=beta))
    by_hand = {"age up to 119": np.exp(0.595), "age over 119": np.exp(1.795)}
    assert in_groups(found) == pytest.approx(by_hand, rel=1e-3)
    table["job"] = np.where(table.index < 6, "pilot", np.where(table.index < 100, "cook", "clerk"))
    found = findings(with_draws(death("arm * job"), table, 5))
    assert list(in_groups(found)) == ["job = clerk", "job = cook"]


def test_a_number_with_blanks_is_described_and_split_by_its_known_values():
    table = trial().assign(age=np.where(np.arange(240) < 200, np.arange(240.0), np.nan))
    found = findings(with_draws(death("arm * age", missing="impute"), table, 5))
    assert table_of(Section("subjects").baseline_table(found)).rows[1][-1] == "99 (49 to 149)"
    assert list(in_groups(found)) == ["age up to 99", "age over 99"]


def test_subgroups_that_are_all_left_out_leave_the_line_of_all_subjects():
    table = trial(2, 40).assign(job=np.repeat(["pilot", "clerk"], [6, 74]))
    model = bs.Model(bs.Endpoint("death", "death_time", "death", formula="arm"))
    result = bs.subgroups(model, table, "arm", "job", seed=1, method="laplace", progress=False)
    found = findings(with_draws(model, table, 5))
    assert subgroups.shown(result, found.names).lines["level"].tolist() == ["All"]
    _, figure = Section("subgroups").subgroups(result, found, 1)
    assert "A subgroup is left out" in figure.caption
