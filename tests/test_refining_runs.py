"""Analysis files with `refine = true`, illness-death models, and remedies as TOML."""

import re
import shlex
import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import bayes_surv as bs
from bayes_surv.cli import main
from bayes_surv.workflow import runner
from tests.support import refined_by_hand, trial, with_draws

HEAD = '[data]\nfile = "in.csv"\n[sampling]\nseed = 3\nchains = 2\ndraws = 600\n'
CONSTANT = """
[models.a]
endpoints = [{ name = "end", time = "t", event = "d", formula = "arm", baseline = "exponential" }]
"""
JOINT = """
[models.a]
endpoints = [
    { name = "relapse", time = "relapse_time", event = "relapse", formula = "arm" },
    { name = "death", time = "death_time", event = "death", formula = "arm" },
]
"""


@pytest.fixture
def call(tmp_path, monkeypatch, capsys):
    """Run a command in a folder with a table whose hazard of `t` rises steeply."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda *_, **__: None)
    times = np.random.default_rng(0).weibull(3, 160)
    trial(4, 40).assign(t=times, d=1).to_csv("in.csv", index=False)

    def call(command):
        with pytest.raises(SystemExit) as stop:
            main(shlex.split(command))
        return stop.value.code, "".join(capsys.readouterr())

    return call


@pytest.fixture
def unsampled(monkeypatch):
    monkeypatch.setattr(runner, "fit", lambda model, table, **_: with_draws(model, table, 40))


def first_model(text):
    start = text.index("[models.a]")
    return bs.Model.from_dict(
        tomllib.loads(text[start : text.index("\n]", start) + 2])["models"]["a"]
    )


def test_a_failed_check_prints_its_remedy_as_a_table_of_the_file(call, unsampled):
    Path("x.toml").write_text(HEAD + CONSTANT)
    status, text = call("run x.toml --out out")
    assert (status, "Add refine = true" in text, "bs.Model" in text) == (0, True, False)
    expected = bs.Model(bs.Endpoint("end", "t", "d", formula="arm"))
    assert first_model(text) == expected
    assert first_model(pd.read_csv("out/tables/a.checks.csv")["remedy"].iloc[0]) == expected
    assert "<pre>[models.a]" in Path("out/report.html").read_text("utf-8")


@pytest.mark.long
def test_a_refining_run_saves_both_fits_predicts_with_the_refined_and_resumes(call, monkeypatch):
    asked = "refine = true\nmax_fits = 2\n[predictions]\ntimes = 0.3\n"
    Path("x.toml").write_text(HEAD + CONSTANT + asked)

    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as stopped:
        stopped.setattr(runner, "render", interrupt)
        assert call("run x.toml --out out")[0] == 130
    monkeypatch.setattr(runner, "refine_fit", lambda *_: pytest.fail("It searched again."))
    status, text = call("run x.toml --out out")
    assert (status, "Resuming with the saved refinement" in text) == (0, True), text
    assert re.search(r"1 +the default baseline +-[\d.]+ +[\d.]+ +[\d.]+ +True", text), text
    assert first_model(text) == bs.Model(bs.Endpoint("end", "t", "d", formula="arm"))
    fits = [bs.load(f"out/{name}.nc") for name in ("a.stated", "a")]
    assert [(own.model.endpoints[0].baseline.kind, own.seed) for own in fits] == [
        ("exponential", 3),
        ("piecewise", 3),
    ]
    assert pd.read_csv("out/tables/a.refinement.csv")["kept"].tolist() == [True, True]
    # The truth is exp(-0.3^3) = 0.97, and a constant hazard gives 0.71.
    assert pd.read_csv("out/tables/predictions.csv")["mean"].mean() == pytest.approx(0.97, abs=0.04)

    assert call("report out/a.nc --out again.html")[0] == 0
    for page in ("out/report.html", "again.html"):
        assert "This is a refined model." in Path(page).read_text("utf-8")
    fits[0].save("out/a.nc")
    assert call("report out/a.nc --out other.html")[0] == 0
    assert "refined model" not in Path("other.html").read_text("utf-8")


def test_the_stated_model_predicts_if_the_new_rows_lack_a_column(call, unsampled, monkeypatch):
    given = []

    def refine(stated, table, *options):
        given.extend(options)
        richer = with_draws(bs.Model(bs.Endpoint("end", "t", "d", formula="arm + age")), table, 40)
        return refined_by_hand(stated, richer, richer.check(replicates=200), "age as a covariate")

    monkeypatch.setattr(runner, "refine_fit", refine)
    Path("new.csv").write_text("arm\n" + "0\n1\n" * 3)
    asked = 'refine = true\n[checks]\nby = "age"\n[predictions]\nfile = "new.csv"\ntimes = 1\n'
    Path("x.toml").write_text(HEAD + CONSTANT + asked)
    executor = object()
    done = bs.run("x.toml", executor=executor, progress=False)
    assert (given[0].keywords["by"], given[1], executor in given) == (["age"], 10, True)
    assert done.predictions[0].fit_digest == done.refinements["a"].stated.fitted.digest
    assert "the stated model a stands in for the refined one" in done.notes[0]
    assert "Predicted by the model a as stated." in done.report.read_text("utf-8")


def test_the_commands_take_an_illness_death_model(call, unsampled):
    model = JOINT + 'kind = "illness-death"\nafter = "tve(arm)"\nafter_tve_cuts = [0.5]\n'
    ratios = '[[hazard_ratios]]\ncovariate = "arm"\nvalues = [0, 1]\nendpoint = "death_before"\n'
    Path("x.toml").write_text(f"{HEAD}{model}[checks]\nenabled = false\n{ratios}")
    assert call("audit x.toml")[0] == 0
    assert call("run x.toml --out out")[0] == 0
    beta = bs.load("out/a.nc").idata.posterior["beta_death_before"]
    ratio = pd.read_csv("out/tables/hazard-ratios.csv")["mean"].item()
    assert ratio == pytest.approx(float(np.exp(beta).mean()))
    assert pd.read_csv("out/tables/a.effects-over-time.csv")["start"].tolist() == [0, 0.5]
    assert call("predict out/a.nc in.csv --times 1 --landmark 0.5 --window 1")[0] == 0
    assert len(pd.read_csv("predictions.csv")) == 2 * 160
    status, text = call("predict out/a.nc in.csv --times 1 --endpoint relapse")
    assert (status, "--incidence" in text) == (1, True)
    assert call("predict out/a.nc in.csv --times 1 --incidence --out i.csv")[0] == 0
    assert set(pd.read_csv("i.csv")["quantity"]) == {"Cumulative incidence of relapse before death"}


def test_a_wrong_hazard_ratio_is_refused_before_any_fit(call, monkeypatch):
    monkeypatch.setattr(runner, "fit", lambda *_, **__: pytest.fail("It began to fit."))
    Path("x.toml").write_text(f'{HEAD}{JOINT}[[hazard_ratios]]\ncovariate = "am"\nvalues = [0, 1]')
    status, text = call("run x.toml")
    assert (status, "In `hazard_ratios`: The model has no covariate 'am'" in text) == (1, True)
