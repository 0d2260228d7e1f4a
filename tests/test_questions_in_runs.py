"""Segments, landmarks, paths and cured shares in analysis files and on the command line."""

import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import bayes_surv as bs
from bayes_surv.cli import main
from bayes_surv.workflow import runner
from tests.analysis.test_economics import RATES, fixed
from tests.analysis.test_economics import TABLE as TRIAL
from tests.support import with_draws

TABLE = TRIAL.assign(job=np.repeat(["clerk", "Zq pilot", "cook"], [30, 2, 28]))
ANALYSIS = """
[data]
file = "trial.csv"
[checks]
by = "job"
replicates = 200
[[models.a.endpoints]]
name = "death"
time = "death_time"
event = "death"
formula = "arm"
cure = "arm"
baseline = "exponential"

[predictions]
horizon = 2
by = "job"
landmark = 0

[[contrasts]]
covariate = "arm"
values = [0, 1]
times = [1, 2, 3]
by = "job"
level = 0.8

[[contrasts]]
covariate = "arm"
values = [0, 1]
quantity = "cured"

[[hazard_ratios]]
covariate = "arm"
values = [0, 1]
times = 0.000001
by = "job"
"""
# In arms 0 and 1: the share cured, and the hazard of the others.
CURED, HAZARD = np.array([0.25, 0.75]), np.array([1.0, 0.25])


def survival(time):
    return CURED + (1 - CURED) * np.exp(-HAZARD * time)


def cure_fit(model, table, **_):
    effects = {"beta_death": np.log(0.25), "beta_cure_death": np.log(9)}
    return with_draws(model, table, 20, hazard_death=0.5, cured_death=0.5, **effects)


@pytest.fixture(scope="module")
def done(tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    TABLE.to_csv(folder / "trial.csv", index=False)
    (folder / "a.toml").write_text(ANALYSIS)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(runner, "fit", cure_fit)
        patch.setattr("matplotlib.figure.Figure.savefig", lambda *_, **__: None)
        return bs.run(folder / "a.toml", out=folder / "out", progress=False)


def written(done, name):
    return pd.read_csv(done.folder / "tables" / f"{name}.csv")


def test_a_file_splits_its_results_by_a_column(done):
    contrasts = written(done, "contrasts").query("contrast == 1 and time == 2")
    assert list(contrasts)[:6] == ["model", "contrast", "quantity", "job", "value", "time"]
    assert set(contrasts["job"]) == set(TABLE["job"])
    np.testing.assert_allclose(contrasts["mean"], np.diff(survival(2)).item())
    assert done.contrasts["a"][0].level == 0.8

    # At the start, the hazard is the uncured share times their own.
    at_the_start = (1 - CURED) * HAZARD
    ratios = written(done, "hazard-ratios").set_index("job")["median"]
    np.testing.assert_allclose(ratios["cook"], at_the_start[1] / at_the_start[0], rtol=1e-4)

    years = 2 * CURED + (1 - CURED) * -np.expm1(-2 * HAZARD) / HAZARD
    expected = pd.Series(years[TABLE["arm"].astype(int)]).groupby(TABLE["job"].to_numpy()).mean()
    values = written(done, "predictions").set_index("job")["mean"]
    np.testing.assert_allclose(values[expected.index], expected, rtol=1e-4)


def test_a_file_contrasts_the_cured_shares(done):
    (gain,) = written(done, "contrasts").query("contrast == 2")["mean"]
    assert gain == pytest.approx(0.5)


def test_the_report_names_the_segments_but_not_a_small_one(done):
    page = done.report.read_text(encoding="utf-8")
    assert ("cook" in page, "Zq" in page) == (True, False)


@pytest.fixture
def call(tmp_path, monkeypatch, capsys):
    """Run a command beside a joint fit, a cure fit and a row for each arm."""
    monkeypatch.chdir(tmp_path)
    fixed("copula", table=TABLE).save("joint.nc", keep="job")
    options = {"formula": "arm", "cure": "arm", "baseline": "exponential"}
    cure_fit(bs.Model(bs.Endpoint("death", "death_time", "death", **options)), TABLE).save(
        "cure.nc"
    )
    Path("rows.csv").write_text("arm,relapse_time,relapse\n0,1,0\n1,1,0\n")

    def call(command):
        with pytest.raises(SystemExit) as stop:
            main([*shlex.split(command), "--out", "out.csv", "--overwrite"])
        text = "".join(capsys.readouterr())
        return text if stop.value.code else pd.read_csv("out.csv")

    return call


def test_the_commands_take_the_same_options(call):
    relapse, death = RATES[:, 0], RATES[:, 1]
    np.testing.assert_allclose(call("predict cure.nc rows.csv --cured")["mean"], CURED)
    first = relapse / (relapse + death) * -np.expm1(-2 * (relapse + death))
    risks = call("predict joint.nc rows.csv --landmark 1 --window 2 --endpoint relapse")
    np.testing.assert_allclose(risks["mean"], first, rtol=1e-4)
    values = call("predict joint.nc rows.csv --horizon 2 --by arm")
    np.testing.assert_allclose(values["mean"], -np.expm1(-2 * death) / death, rtol=1e-4)

    arms = "--covariate arm --values 0,1"
    assert call(f"contrast cure.nc {arms} --quantity cured")["mean"].item() == pytest.approx(0.5)
    later = call(f"contrast joint.nc {arms} --times 2 --landmark 1 --population rows.csv")
    np.testing.assert_allclose(later["mean"], np.diff(np.exp(-2 * death)), rtol=1e-4)
    ratios = call(f"hazard-ratio joint.nc {arms} --by job")
    assert (len(ratios), set(ratios["median"].round(9))) == (3, {0.8})


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("predict joint.nc rows.csv --horizon 2 --times 1 --by arm", "cannot go with `times`"),
        ("predict joint.nc rows.csv --horizon 2 --endpoint relapse", "without an `endpoint`"),
        ("predict joint.nc rows.csv --times 1 --no-history", "`history` needs `window`"),
        ("contrast joint.nc --covariate arm --values 0,1", "`times` must be"),
        ("contrast joint.nc --covariate arm --values 0,1 --times 1 --level 2", "level must be"),
        ("hazard-ratio joint.nc --values 0,1", "--covariate"),
    ],
)
def test_the_commands_refuse(call, command, message):
    assert message in call(command)


def test_a_file_gives_paths_a_landmark_and_crossed_choices(tmp_path, monkeypatch):
    models = ANALYSIS.partition("[predictions]")[0].replace('cure = "arm"', "")
    (tmp_path / "a.toml").write_text(
        models.replace("replicates = 200", "enabled = false")
        + '[[contrasts]]\ncovariate = "arm"\nvalues = [0, { 0 = 0, 1 = 1 }]\ntimes = 3\n'
        + "landmark = 0.5\n[sampling]\ntarget_accept = 0.9\n"
        + '[sensitivity]\nbaseline = "weibull"\ncrossed = true\n'
    )
    TABLE.to_csv(tmp_path / "trial.csv", index=False)
    given = {}

    def unsampled(model, table, **options):
        given.update(options)
        return fixed("one", 20, table)

    def vary(model, table, **options):
        given["crossed"] = options["crossed"]
        return bs.sensitivity(model, table, **options | {"executor": runner.StandInExecutor()})

    monkeypatch.setattr(runner, "fit", unsampled)
    monkeypatch.setattr("bayes_surv.workflow.steps.sensitivity", vary)
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda *_, **__: None)
    done = bs.run(tmp_path / "a.toml", out=tmp_path / "out", progress=False)
    control, treated = RATES[:, 1]
    gain = np.exp(-control - 2 * treated) - np.exp(-3 * control)
    assert written(done, "contrasts")["mean"].item() == pytest.approx(gain, rel=1e-4)
    assert (given["target_accept"], given["crossed"]) == (0.9, True)


def test_a_run_prints_a_note_of_several_results_once(done):
    lines = repr(done).split("\n")
    (averaged,) = [line for line in lines if "Averaged over a population of 60" in line]
    assert averaged.startswith("(2), (3): ")
