"""`bs.run`, and the commands `run`, `demo`, `report` and `predict`."""

import errno
import os
import shlex
import signal
import subprocess
import sys
import time
from pathlib import Path

import pandas as pd
import pytest

import bayes_surv as bs
from bayes_surv.cli import main
from bayes_surv.data.audit import Audit
from bayes_surv.workflow import runner
from tests.support import with_draws

# One endpoint, no cluster and no covariates: the quickest whole run.
SMALL = """
[data]
dataset = "bmt"
[checks]
enabled = false
[models.a]
endpoints = [{ name = "death", time = "death_days", event = "death" }]
"""
JOINT = """
[data]
file = "in.csv"
[models.a]
cluster = "hospital"
endpoints = [
    { name = "relapse", time = "relapse_days", event = "relapse" },
    { name = "death", time = "death_days", event = "death", formula = "age" },
]
"""
RIVAL = '[models.b]\nendpoints = [{ name = "relapse", time = "relapse_days", event = "relapse" }]\n'
NEW = "name,disease,age,fab,hospital,relapse_days,relapse\n"


@pytest.fixture
def call(tmp_path, monkeypatch, capsys):
    """Run a command in an empty folder. Return its status and its text."""
    monkeypatch.chdir(tmp_path)
    # Drawing is slow, and the demo and tests/report cover it.
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda *_, **__: None)

    def call(command):
        with pytest.raises(SystemExit) as stop:
            main(shlex.split(command))
        return stop.value.code, "".join(capsys.readouterr())

    return call


@pytest.fixture
def no_fitting(monkeypatch):
    monkeypatch.setattr(runner, "fit", lambda *_, **__: pytest.fail("It began to fit."))


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    with pytest.raises(SystemExit, match="0"):
        main(["demo", "--out", str(folder)])
    return folder


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def test_the_demo_converges_and_writes_everything(demo):
    fit, page = bs.load(demo / "joint.nc"), (demo / "report.html").read_text(encoding="utf-8")
    assert "The fit converged." in page
    assert "The model passed its checks." in page
    assert page.count("<img ") == len(list((demo / "figures").iterdir())) > 5
    summary = pd.read_csv(demo / "tables" / "joint.summary.csv")
    assert summary["mean"].tolist() == pytest.approx(fit.summary()["mean"].tolist())
    predicted = pd.read_csv(demo / "tables" / "predictions.csv")["id"]
    assert predicted.tolist() == bs.datasets.bmt().query("death_days > 365")["id"].tolist()


def test_a_rerun_destroys_nothing_unless_asked(call):
    Path("x.toml").write_text(SMALL)
    assert call("run x.toml")[0] == 0
    Path("results/x/tables/mine.csv").write_text("mine")
    before = contents("results/x")
    status, text = call("run x.toml --out results/x")
    assert (status, "--overwrite" in text) == (1, True)
    assert call("run x.toml")[0] == 0
    assert Path("results/x-2/report.html").exists()
    assert contents("results/x") == before

    Path("x.toml").write_text(SMALL.replace("models.a", "models.c"))
    assert call("run x.toml --overwrite")[0] == 0
    assert [path.name for path in Path("results/x").rglob("[ac].nc")] == ["c.nc"]
    assert not list(Path("results/x").rglob("a.*"))
    assert Path("results/x/tables/mine.csv").read_text() == "mine"


def test_overwrite_never_takes_a_file_that_is_not_ours(call, no_fitting):
    Path("x.toml").write_text(SMALL)
    Path("report.html").write_text("mine")
    status, text = call("run x.toml --out . --overwrite")
    assert (status, "no run wrote it" in text) == (1, True)
    assert Path("report.html").read_text() == "mine"


@pytest.fixture
def unsampled(monkeypatch):
    """Fit without sampling. Return the list of the fitted models' first endpoints."""
    fitted = []

    def fit(model, table, **_):
        fitted.append(model.endpoints[0].name)
        return with_draws(model, table, draws=20)

    monkeypatch.setattr(runner, "fit", fit)
    return fitted


def test_an_open_file_costs_neither_the_earlier_run_nor_the_new_fit(call, unsampled, monkeypatch):
    Path("x.toml").write_text(SMALL)
    assert call("run x.toml --out out")[0] == 0
    before, move = contents("out"), os.replace
    Path("x.toml").write_text(SMALL.replace('"death" }', '"death", formula = "age" }'))

    def refuse(source, target):
        if Path("out/tables/a.summary.csv") in (Path(source), Path(target)):
            raise PermissionError(errno.EACCES, "In use", str(source), None, str(target))
        move(source, target)

    with monkeypatch.context() as excel:
        excel.setattr(os, "replace", refuse)
        status, text = call("run x.toml --out out --overwrite")
    assert (status, text.splitlines()[-1]) == (1, "Error: out/tables/a.summary.csv: In use.")
    after = contents("out")
    assert before.items() <= after.items()
    assert {path.name for path in after.keys() - before.keys()} == {"a.nc", ".bayes-surv.json"}
    assert "Resuming" in call("run x.toml --out out --overwrite")[1]
    assert (len(unsampled), bs.load("out/a.nc").model.endpoints[0].formula) == (2, "age")
    assert [path.name for path in Path("out").rglob(".*")] == [".bayes-surv.json"]


def test_a_damaged_fit_of_an_interrupted_run_is_fitted_again(call, unsampled, monkeypatch):
    Path("x.toml").write_text(SMALL)
    with monkeypatch.context() as stopped:
        stopped.setattr(runner, "render", lambda _: signal.default_int_handler(signal.SIGINT, None))
        assert call("run x.toml --out out")[0] == 130
    Path("out/a.nc").write_bytes(bytes(64))
    assert (call("run x.toml --out out")[0], len(unsampled)) == (0, 2)


def test_the_warnings_of_predictions_and_the_notes_are_shown_once(call, unsampled, monkeypatch):
    monkeypatch.setattr(Audit, "doubts", ("One age is 99999.",))
    Path("in.csv").write_text("id,death_days,death\na,1.3,1\nb,2.7,0\nc,4,1\nTotal,8,2")
    model = SMALL[SMALL.index("[models.a]") :] + 'time_unit = "months"\n'
    Path("x.toml").write_text(
        SMALL[: SMALL.index("[models.a]")].replace('dataset = "bmt"', 'file = "in.csv"')
        + f"{model}{model.replace('models.a', 'models.b')}"
        + "[predictions]\nhorizon = 24\ndiscount = 0.1"
    )
    monkeypatch.setattr("bayes_surv.workflow.steps._compare", lambda *_: (None, []))
    # exp(12 * 0.1) - 1 = 232%
    expected = ["232%", "One age is 99999.", "Left out row 5 as a summary"]
    status, text = call("run x.toml")
    assert (status, [text.count(part) for part in expected]) == (0, [1, 1, 1]), text
    with pytest.warns(UserWarning, match="Left out"):
        text = repr(bs.run("x.toml", progress=False))
    assert [text.count(part) for part in expected] == [1, 1, 1]


def test_an_interrupted_run_keeps_its_fits_and_resumes(call, monkeypatch):
    Path("x.toml").write_text(SMALL.replace("enabled", 'by = "sex"\nenabled') + RIVAL)
    fitted = []

    def fit(model, *arguments, **options):
        fitted.append(model.endpoints[0].name)
        if len(fitted) == 2:
            raise KeyboardInterrupt
        return bs.fit(model, *arguments, **options)

    monkeypatch.setattr(runner, "fit", fit)
    assert call("run x.toml")[0] == 130
    assert [path.name for path in Path("results/x").glob("[!.]*")] == ["a.nc"]
    status, text = call("run x.toml")
    assert (status, fitted) == (0, ["death", "relapse", "relapse"])
    assert bs.load("results/x/a.nc").seed == bs.load("results/x/b.nc").seed
    assert "sex" in bs.load("results/x/a.nc").data
    assert "cannot be compared" in text
    assert "cannot be compared" in Path("results/x/report.html").read_text(encoding="utf-8")


@pytest.mark.skipif(sys.platform == "win32", reason="Windows cannot send SIGINT to one process")
@pytest.mark.parametrize("method", ["auto", "nuts"])
def test_ctrl_c_during_sampling(method, tmp_path):
    sampling = f"[sampling]\nchains = 1\ntune = 1_000_000\nmethod = {method!r}\n"
    (tmp_path / "x.toml").write_text(SMALL + sampling)
    announce = (
        "import nutpie; from bayes_surv.cli import main; sample = nutpie.sample\n"
        "from bayes_surv.inference import hamiltonian; warm_up = hamiltonian.warm_up\n"
        "hamiltonian.warm_up = lambda *a: (print('sampling', flush=True), warm_up(*a))[1]\n"
        "nutpie.sample = lambda *a, **k: (sample(*a, **k), print('sampling', flush=True))[0]\n"
        "import signal; signal.signal(signal.SIGINT, signal.default_int_handler); main()"
    )
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    command = [sys.executable, "-c", announce, "run", "x.toml", "--out", "out"]
    with subprocess.Popen(command, cwd=tmp_path, **pipes) as child:
        try:
            assert child.stdout.readline() == "sampling\n"
            time.sleep(0.2)
            child.send_signal(signal.SIGINT)
            _, errors = child.communicate(timeout=120)
        finally:
            child.kill()
    assert (child.returncode, "Interrupted" in errors, "Traceback" in errors) == (130, True, False)
    assert not list((tmp_path / "out").glob("[!.]*"))


def test_no_convergence_is_written_and_then_fails_each_command(call):
    Path("x.toml").write_text(SMALL + "[sampling]\nseed = 1\ndraws = 20\n")
    status, text = call("run x.toml --out .")
    assert (status, "NOT CONVERGED" in text) == (3, True)
    assert "The fit did not converge." in Path("report.html").read_text(encoding="utf-8")
    Path("new.csv").write_text("id,x\n1,2\n")
    assert call("predict a.nc new.csv --times 9")[0] == 3
    assert len(pd.read_csv("predictions.csv")) == 1
    bs.load("a.nc").save("a.nc", include_data=False)
    Path("a.html").write_text("mine")
    assert call("report a.nc --out a.html")[0] == 1
    assert call("report a.nc --out a.nc --overwrite")[0] == 1
    assert call("report a.nc --figures figures")[0] == 1
    assert call("report a.nc")[0] == 3
    assert (Path("a.html").read_text(), Path("a-2.html").exists()) == ("mine", True)


@pytest.mark.parametrize(
    ("more", "message"),
    [
        (RIVAL.replace('"relapse_days"', '"relapse_day"'), "`models.b`: The data have no column"),
        ('[checks]\nby = "diseas"', "`checks.by`: The data have no column 'diseas'"),
        ('[checks]\nfollow_up = "disease"', "`checks.follow_up`: Column 'disease'"),
        ("[predictions]\ntimes = 1\nprofiles = {}", "at least one of `profiles`"),
        ('[predictions]\nfile = "absent.csv"\ntimes = 1', "`predictions`: There is no file"),
        ('[predictions]\nlandmark = "tenure"\nwindow = 1', "no column 'tenure'"),
        ("[predictions]\nlandmark = 9999\nwindow = 1", "There is no row to predict for"),
        ("[predictions]\nhorizon = 9\nvalue = { event-free = 1, relaps = 1 }", "mean 'relapse'"),
        ('[predictions]\ntimes = 1\nid = "name"', "no column 'name'"),
        (f'{RIVAL}[sensitivity]\nmodel = "b"\nleave_cluster_out = true', "has no clusters"),
        ("[sensitivity]\ntau = [0.2, -0.2]", "`sensitivity`: The clayton copula has no negative"),
        (
            '[sensitivity]\npriors = { beta_death = { kind = "Normal", mu = [0, 0], sigma = 1 } }',
            "needs a single mu",
        ),
    ],
)
def test_mistakes_are_found_before_the_first_fit(call, no_fitting, more, message):
    Path("x.toml").write_text(JOINT + more)
    status, text = call(f"run x.toml --data {shlex.quote(str(bs.datasets.path('bmt')))}")
    assert (status, message in text) == (1, True), text
    assert not Path("results").exists()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"death": lambda t: t["death"] + 1}, "event_value"),
        ({"death_days": lambda t: t["death_days"].mask(t["id"] == 3, -1)}, "negative"),
        ({"relapse_days": lambda t: t["relapse_days"] + 5000}, "paired"),
        ({"relapse": lambda t: t["death"], "relapse_days": lambda t: t["death_days"]}, "composite"),
        ({"death": 0}, "no events"),
        ({"hospital": "one"}, "hospital"),
        ({"age": 7}, "constant"),
        ({"age": lambda t: t["age"].mask(t["id"] == 3)}, "(row 4)"),
        ({"age": lambda t: t["age"].astype(str).mask(t["id"] == 3, "<5")}, "'<5'"),
    ],
)
def test_bad_data_are_refused_before_the_first_fit(call, no_fitting, change, message):
    Path("x.toml").write_text(JOINT)
    bs.datasets.bmt().assign(**change).to_csv("in.csv", index=False)
    status, text = call("run x.toml")
    assert (status, message in text) == (1, True), text


def test_a_table_too_small_to_check_still_gets_a_report(call):
    endpoint = '{ name = "adopted", time = "weeks", event = "adopted" }'
    Path("x.toml").write_text(
        f'[data]\ndataset = "shelter"\n[sampling]\nseed = 1\n[models.a]\nendpoints = [{endpoint}]'
    )
    assert call("run x.toml --out .")[0] == 0
    assert "7 subjects are too few" in Path("report.html").read_text(encoding="utf-8")


def test_a_scheduler_without_dask_says_how_to_install(call, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    status, text = call("run x.toml --scheduler inproc://none")
    assert (status, "bayes-surv[dask]" in text) == (1, True)


def test_a_scheduler_runs_the_refits(call):
    distributed = pytest.importorskip("distributed")
    varied = '[sensitivity]\nbaseline = { kind = "piecewise", pieces = 2 }'
    Path("x.toml").write_text(SMALL.replace('"death" }', '"death", formula = "age" }') + varied)
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "protocol": "tcp://"}
    with distributed.LocalCluster(
        n_workers=1,
        threads_per_worker=1,
        processes=False,
        worker_dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
        **local,
    ) as cluster:
        assert call(f"run x.toml --out . --scheduler {cluster.scheduler_address}")[0] == 0
        assert cluster.workers[0].state.executed_count == 2
    assert pd.read_csv("tables/sensitivity.csv")["variant"].nunique() == 2


@pytest.fixture
def predict(call, demo):
    def predict(rows, options):
        Path("new.csv").write_text(NEW + rows.replace(" / ", "\n"), encoding="utf-8")
        return call(f"predict {shlex.quote(str(demo / 'joint.nc'))} new.csv {options}")

    return predict


def test_predict_gives_the_librarys_numbers_with_the_id(predict, demo):
    rows = "=1+1,all ,30,0,Alfred,100,yes / 007,ALL,40,1,Elsewhere,400,FALSE / 김,ALL,40,1,,400,no"
    options = "--id name --times 0,365 --landmark 200 --window 99 --horizon 5 --value event-free=2"
    assert predict(rows, f"{options} --value relapse=age")[0] == 0
    table = pd.read_csv("predictions.csv", dtype={"name": str})
    fit, new = bs.load(demo / "joint.nc"), bs.read_table("new.csv")
    expected = [
        fit.survival(new, [0, 365]),
        fit.risk(new, 200, 99),
        fit.lifetime_value(new, 5, {"event-free": 2, "relapse": "age"}, landmark=200),
    ]
    assert table["mean"].tolist() == pytest.approx([x for e in expected for x in e.table["mean"]])
    assert table["name"].tail(3).tolist() == ["'=1+1", "007", "김"]
    assert table["frailty_source"].tail(3).tolist() == ["cluster", "new cluster", "population"]

    before = Path("predictions.csv").read_bytes()
    assert predict(rows.split(" / ")[0], "--times 1 --out predictions.csv")[0] == 1
    assert predict(rows.split(" / ")[0], "--times 1 --out new.csv --overwrite")[0] == 1
    assert predict(rows.split(" / ")[0], "--times 1")[0] == 0
    assert Path("predictions.csv").read_bytes() == before
    assert len(pd.read_csv("predictions-2.csv")) == 1


@pytest.mark.parametrize(
    ("row", "options", "message"),
    [
        ("a,CML,30,0,Alfred,1,0", "--times 1", "'AML low risk'"),
        ("a,ALL,n/a,0,Alfred,1,0", "--times 1", "missing"),
        ("a,ALL,<5,0,Alfred,1,0", "--times 1", "'<5'"),
        ("a,ALL,30,0,Alfred,-1,0", "--landmark 9 --window 9", "negative"),
        ("a,ALL,30,0,Alfred,1,2", "--landmark 9 --window 9", "fitted to '0', '1'"),
        ("a,ALL,30,0,Alfred,1,0", "--times 1 --id nam", "Did you mean 'name'"),
        ("a,ALL,30,0,Alfred,1,0", "--times 1,soon", "--times"),
        ("a,ALL,30,0,Alfred,1,0", "--window 9", "--landmark"),
        ("a,ALL,30,0,Alfred,1,0", "--horizon 9 --value 1 --value 2", "once per state"),
        ("a,ALL,30,0,Alfred,1,0", "", "--horizon"),
    ],
)
def test_predict_refuses(predict, row, options, message):
    status, text = predict(row, options)
    assert (status, message in text) == (1, True), text
    assert not Path("predictions.csv").exists()


def test_predict_reads_dates_and_counts_from_each_active_rows_tenure(call):
    Path("x.toml").write_text(
        '[data.dates]\nstart = "signup"\nevents = { churn = "churned" }\nas_of = 2021-02-01\n'
        '[models.a]\nendpoints = [{ name = "churn" }]\n[predictions]\nhorizon = 300\nid = "who"'
    )
    table = bs.datasets.bmt().rename(columns={"death_days": "churn_time", "death": "churn_event"})
    model = bs.Model(bs.Endpoint("churn", "churn_time", "churn_event"), time_unit="days")
    fit = bs.fit(model, table, seed=1, progress=False)
    fit.save("a.nc")
    rows = "a,2021-01-01,2021-03-01\nb,2020-01-01,2020-06-01\nc,2019-02-01,\n"
    Path("new.csv").write_text(f"who,signup,churned\n{rows}")
    status, text = call("predict a.nc new.csv --analysis x.toml")
    assert (status, "still active" in text) == (0, True), text
    found = pd.read_csv("predictions.csv")
    expected = fit.lifetime_value(table.head(2), 300, landmark=[31, 731]).table["mean"]
    assert found["who"].tolist() == ["a", "c"]
    assert found["mean"].tolist() == pytest.approx(expected.tolist())

    Path("new.csv").write_text("who,signup\na,03/04/2020\n")
    status, text = call("predict a.nc new.csv --analysis x.toml")
    assert (status, "date_order" in text) == (1, True), text
