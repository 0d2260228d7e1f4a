"""A trial's analysis plan in a file, on the command line and on the page."""

import numpy as np
import pandas as pd
import pytest

import bayes_surv as bs
from bayes_surv.cli import main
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
        "Effect on death, drug against placebo. No factor clearly changes it, allowing for 2",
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
