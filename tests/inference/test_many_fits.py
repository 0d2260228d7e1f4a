import multiprocessing
import threading
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

import bayes_surv as bs
from bayes_surv.data.prepare import prepare
from bayes_surv.inference import refits
from bayes_surv.inference.settings import Settings
from tests.support import colon_model, cox, model, trial

GRID = {
    "tau": [0.2, 0.7],
    "alpha": [1],
    "copula": ["independence", "clayton"],
    "leave_cluster_out": True,
}


def run(**options):
    return bs.sensitivity(
        model(), trial(3, 50), **GRID, seed=1, chains=2, progress=False, **options
    )


@pytest.fixture(scope="module")
def serial():
    return run()


def test_the_grid_changes_one_choice_at_a_time(serial):
    variants = ["base model", "independence copula", "tau = 0.2", "tau = 0.7", "alpha = 1"]
    assert serial.table["variant"].unique().tolist() == variants + [
        f"without centre {i}" for i in range(3)
    ]
    means = serial.table.set_index(["variant", "parameter"])["mean"]
    direct = bs.fit(model(tau=0.7), trial(3, 50), seed=1, chains=2, progress=False).summary()[
        "mean"
    ]
    pd.testing.assert_series_equal(means["tau = 0.7"], direct[2:])  # less the lone fit
    alone = bs.fit(model(), trial(3, 50).query("centre != 1"), seed=2, progress=False).summary()
    assert means["without centre 1", "tau"] == pytest.approx(
        alone.loc["tau", "mean"], abs=0.5 * alone.loc["tau", "sd"]
    )
    assert serial.plot().has_data() and serial.plot(parameter="tau").has_data()


def test_crossing_and_refusals():
    options = {"seed": 1, "chains": 2, "progress": False}
    crossed = bs.sensitivity(
        model(),
        trial(3, 50),
        tau=[0.3],
        baseline=[bs.Piecewise(1), bs.Piecewise(2)],
        crossed=True,
        **options,
    )
    assert crossed.table["variant"].nunique() == 3
    with pytest.raises(bs.ModelError, match="0 variants"):
        bs.sensitivity(model(), trial())
    with pytest.raises(bs.ModelError, match="no tau to vary"):
        bs.sensitivity(model(copula="independence"), trial(), tau=[0.2], copula=["clayton"])
    with pytest.raises(bs.ModelError, match="frank"):
        bs.sensitivity(model(), trial(), tau=[-0.5])


def test_without_a_cluster_the_outer_groups_are_left_out():
    """The treatment halves the hazard but in the north, where it raises it eightfold."""
    rng = np.random.default_rng(0)
    region = np.repeat(["east", "north", "south", "west"], 100)
    rows = pd.DataFrame({"region": region, "site": np.arange(400) // 50, "arm": [0, 1] * 200})
    hazard = np.where(region == "north", 8, 0.5) ** rows["arm"]
    rows = rows.assign(time=rng.exponential(1 / hazard), death=1)
    death = bs.Endpoint("death", "time", "death", formula="arm + (1 | region/site)")
    varied = bs.sensitivity(
        bs.Model(death), rows, leave_cluster_out=True, seed=1, chains=2, draws=200, progress=False
    )
    assert varied.left_out == {f"without region {name}": name for name in np.unique(region)}
    effects = varied.table.query("parameter == 'beta_death[arm]'").set_index("variant")["mean"]
    others = rows[region != "north"]
    estimate, error = cox(others["time"], others["death"], others[["arm"]])
    assert effects.pop("without region north") == pytest.approx(estimate[0], abs=error[0])
    assert effects.min() > estimate[0] + 2 * error[0]


@pytest.mark.long
def test_a_process_pool_under_spawn_matches(serial):
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
        pd.testing.assert_frame_equal(run(executor=pool).table, serial.table, check_exact=True)


@pytest.mark.filterwarnings("ignore::ResourceWarning")
@pytest.mark.long
def test_a_dask_cluster_survives_the_loss_of_a_worker_and_matches(serial, tmp_path):
    distributed = pytest.importorskip("distributed")
    options = {"host": "127.0.0.1", "dashboard_address": None, "local_directory": str(tmp_path)}
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        distributed.Client(cluster) as client,
    ):
        lost, finished = [], threading.Event()

        def kill_a_busy_worker():
            while not lost and not finished.wait(0.05):
                busy = client.processing()
                for nanny in cluster.workers.values():
                    if busy.get(nanny.worker_address) and not lost:
                        lost.append(nanny.worker_address)
                        next(
                            p for p in multiprocessing.active_children() if p.pid == nanny.pid
                        ).kill()

        watcher = threading.Thread(target=kill_a_busy_worker)
        watcher.start()
        try:
            result = run(executor=client.get_executor())
        finally:
            finished.set()
            watcher.join()
        assert lost and lost[0] not in client.nthreads()
    pd.testing.assert_frame_equal(result.table, serial.table, check_exact=True)


@pytest.mark.parametrize("threads", [0, pytest.param(1, marks=pytest.mark.long)])
def test_finished_fits_survive_an_interruption(serial, tmp_path, monkeypatch, threads):
    run_job, calls = refits.run_job, []

    def counted(job):
        calls.append(job)
        if len(calls) >= 7 and not resumed:
            raise KeyboardInterrupt
        return run_job(job)

    monkeypatch.setattr(refits, "run_job", counted)
    with ThreadPoolExecutor(1) as pool, pytest.raises(KeyboardInterrupt):
        resumed = False
        run(folder=tmp_path, executor=pool if threads else None)
    resumed = True
    calls.clear()
    pd.testing.assert_frame_equal(run(folder=tmp_path).table, serial.table, check_exact=True)
    assert len(calls) == 2 + 4  # the variants that were left, and the four lone fits
    damaged = next(tmp_path.iterdir())
    damaged.write_bytes(bytes(64) + damaged.read_bytes()[64:])
    pd.testing.assert_frame_equal(run(folder=tmp_path).table, serial.table, check_exact=True)
    assert len(calls) == 7


def test_a_changed_copula_never_picks_up_a_kept_fit():
    class Changed(bs.Clayton):
        kind = "own"

    def key():
        made = prepare(model(copula=Changed), trial())
        return refits.Job(made.resolved, made.subjects, Settings(1)).key()

    before, again = key(), key()
    Changed.log_term = bs.Gumbel.log_term
    assert before == again != key()


@pytest.mark.long
def test_a_tau_fixed_at_its_estimate_keeps_the_hazard_ratios_and_distortion_is_named():
    """In the colon trial, treatment changes the dependence, so a constant tau bends its effect."""
    colon = bs.datasets.colon()
    estimate, error = cox(
        colon["death_days"], colon["death"], pd.get_dummies(colon["rx"]).iloc[:, 1:]
    )
    options = {"seed": 1, "chains": 2, "progress": False}
    varied = bs.sensitivity(colon_model(), colon, tau=[0.85], **options)
    ratios = varied.table[varied.table["parameter"].str.startswith("beta_death")]
    for _, own in ratios.groupby("variant"):
        assert own["mean"].to_numpy() == pytest.approx(estimate, abs=error.min())
    assert ratios["agrees"].all() and not varied.disagreements

    constant = bs.sensitivity(colon_model(dependence="1"), colon, tau=[0.85], **options)
    assert constant.disagreements.keys() == {"base model", "tau = 0.85"}
    assert "when fitted alone" in repr(constant)
