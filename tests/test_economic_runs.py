"""Contrasts, cohort traces and profiles in analysis files and on the command line."""

import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import bayes_surv as bs
from bayes_surv.cli import main
from bayes_surv.workflow import runner
from tests.analysis.test_economics import RATES, TABLE, fixed, years
from tests.support import with_draws

RELAPSE, DEATH = (
    f'{{ name = "{name}", time = "{name}_time", event = "{name}", formula = "arm", '
    'baseline = "exponential" }'
    for name in ("relapse", "death")
)
MODELS = f"""
[data]
file = "trial.csv"
[checks]
enabled = false
[models.joint]
copula = "independence"
endpoints = [{RELAPSE}, {DEATH}]
[models.alone]
endpoints = [{DEATH}]
"""
QUESTIONS = """
[predictions]
times = [1, 10]
profiles.control = { arm = 0 }
profiles.treated = { arm = 1 }

[[contrasts]]
covariate = "arm"
values = [0, 1]
times = 30
quantity = "lifetime_value"
discount = 0.03

[[contrasts]]
covariate = "arm"
values = [0, 1]
times = 30
quantity = "lifetime_value"
value = { event-free = { kind = "Uniform", lower = 1.999999, upper = 2 }, relapse = 1 }
profile = { age = 0 }

[[cohort_traces]]
covariate = "arm"
values = [0, 1]
cycle = 1
horizon = 5
format = "parquet"
"""
ALIVE = np.exp(-np.outer(RATES[:, 1], [1, 10])).ravel()


def unsampled(model, table, **_):
    if model.endpoints[-1].baseline.kind != "exponential":
        return with_draws(model, table, 20)
    return fixed("copula" if model.joint else "one", 20)


@pytest.fixture(scope="module")
def done(tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    TABLE.to_csv(folder / "trial.csv", index=False)
    (folder / "a.toml").write_text(MODELS + QUESTIONS)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(runner, "fit", unsampled)
        patch.setattr("bayes_surv.report.findings._priors", lambda _: "Left out.")
        patch.setattr("matplotlib.figure.Figure.savefig", lambda *_, **__: None)
        return bs.run(folder / "a.toml", out=folder / "out", progress=False)


@pytest.fixture
def call(done, tmp_path, monkeypatch, capsys):
    """Run a command in an empty folder, where RUN stands for the run's."""
    monkeypatch.chdir(tmp_path)

    def call(command):
        with pytest.raises(SystemExit) as stop:
            main([own.replace("RUN", str(done.folder)) for own in shlex.split(command)])
        return stop.value.code, "".join(capsys.readouterr())

    return call


def test_every_model_predicts_for_the_profiles(done):
    for name in ("predictions", "joint.predictions", "alone.predictions"):
        table = pd.read_csv(done.folder / "tables" / f"{name}.csv")
        assert table["row"].tolist() == ["control", "control", "treated", "treated"]
        np.testing.assert_allclose(table["mean"], ALIVE)
    assert list(done.predictions_by_model) == ["joint", "alone"]
    page = done.report.read_text(encoding="utf-8")
    assert page.count("“treated” has arm = 1.") == 2
    assert page.count("by each model") == 1


def test_a_model_that_cannot_answer_is_left_out_with_a_note(done):
    table = pd.read_csv(done.folder / "tables" / "contrasts.csv").query("state == 'total'")
    assert list(zip(table["model"], table["contrast"], strict=True)) == [
        *(("joint", 1), ("alone", 1), ("joint", 2))
    ]
    lifetime = np.ptp(years("one", 30, 0.03)[:, 0])
    valued = np.ptp(years("copula", 30) @ [2, 1])
    np.testing.assert_allclose(table["mean"], [lifetime, lifetime, valued], rtol=1e-5)
    (note,) = done.notes
    assert "alone is left out" in note and "no state 'relapse'" in note


def test_each_models_trace_is_a_file(done):
    for name in ("joint", "alone"):
        table = pd.read_parquet(done.folder / "tables" / f"{name}.cohort-trace.parquet")
        dead = table.query("state == 'death' and draw == 0 and cycle == 5")["occupancy"]
        np.testing.assert_allclose(dead, 1 - np.exp(-5 * RATES[:, 1]))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("profile = {", 'model = "alone"\nprofile = {', "no state 'relapse'"),
        ("discount = 0.03", 'model = ["joint", "alon"]', "Did you mean 'alone'"),
        ('"Uniform"', '"horseshoe"', "contrasts.value"),
        ("horizon = 5", "horizon = 15000", "limit is 20,000,000"),
        ("{ arm = 1 }", "{ age = 1 }", "In `predictions`"),
        ("times = [1, 10]", 'times = 1\nfile = "trial.csv"', "not both"),
    ],
)
def test_mistakes_stop_a_run_before_its_first_fit(call, monkeypatch, old, new, message):
    monkeypatch.setattr(runner, "fit", lambda *_, **__: pytest.fail("It began to fit."))
    TABLE.to_csv("trial.csv", index=False)
    Path("a.toml").write_text(MODELS + QUESTIONS.replace(old, new))
    status, text = call("run a.toml")
    assert (status, message in text) == (1, True), text


def test_predict_takes_a_whole_run_and_the_files_profiles(call):
    status, text = call("predict RUN --analysis RUN/../a.toml")
    assert status == 0, text
    table = pd.read_csv("predictions.csv")
    assert table["model"].tolist() == ["joint"] * 4 + ["alone"] * 4
    np.testing.assert_allclose(table["mean"], np.tile(ALIVE, 2))
    assert call("predict RUN --times 1")[0] == 2
    assert "no finished run" in call("predict . RUN/../trial.csv --times 1")[1]


def test_the_contrast_command_reads_priors(call):
    values = "--value 'event-free=Normal(mu=2, sigma=1e-9)' --value relapse=1"
    command = "contrast RUN --covariate arm --values 0,1 --times 30 --quantity lifetime-value"
    status, text = call(f"{command} {values}")
    assert (status, "alone is left out" in text) == (0, True), text
    gains = np.diff(years("copula", 30), axis=0)[0] * [2, 1]
    np.testing.assert_allclose(pd.read_csv("contrasts.csv")["mean"], [gains.sum(), *gains], 1e-6)


def test_the_trace_command_averages_over_a_file(call):
    Path("rows.csv").write_text("arm\n1\n")
    command = "cohort-trace RUN/alone.nc --cycle 2 --horizon 4 --population rows.csv --draws 1"
    assert call(f"{command} --wide --out rows.csv --overwrite")[0] == 1
    assert call(f"{command} --wide")[0] == 0
    table = pd.read_csv("cohort-trace.csv")
    assert list(table) == ["draw", "cycle", "time", "event-free", "death"]
    np.testing.assert_allclose(table["event-free"], np.exp(-RATES[1, 1] * np.array([0, 2, 4])))
