import errno
import json
import os
import pickle
import re
import subprocess
import sys
from dataclasses import replace
from hashlib import sha256
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy
import xarray as xr

import bayes_surv as bs
from bayes_surv.inference import sealed, storage
from tests.support import Joe, model, trial, with_draws

FIXTURES = Path(__file__).parents[1] / "fixtures"


@pytest.fixture(scope="module")
def fit():
    data = trial().assign(
        name=[f"secret-{i}" for i in range(240)], ward=pd.Categorical(list("ab") * 120)
    )
    data["death"] = data["death"].map({1: "yes", 0: 0}).astype(object)
    return with_draws(model(), data.set_index(data["name"].rename("who")), draws=20)


def edited(path, change):
    tree = xr.load_datatree(path)
    change(tree)
    return sealed.write_sealed(path, tree)


def test_a_new_process_gives_the_same_summary(small_fit, tmp_path):
    path = small_fit.save(tmp_path / "적합.nc")
    code = "import sys, bayes_surv as bs; print(bs.load(sys.argv[1]).summary().to_csv())"
    shown = subprocess.run(
        [sys.executable, "-c", code, path], capture_output=True, text=True, check=True
    )
    assert shown.stdout.strip() == small_fit.summary().to_csv().strip()


@pytest.mark.parametrize("path", sorted(FIXTURES.glob("format-*.nc")), ids=lambda path: path.stem)
def test_every_released_format_opens_whole(path):
    fit, stored = bs.load(path), xr.load_datatree(path)
    assert fit.idata.posterior.to_dataset().identical(stored["posterior"].to_dataset())
    assert fit.idata.observed_data.to_dataset().equals(stored["observed_data"].to_dataset())
    assert fit.summary().loc["tau", "mean"] == float(stored["posterior"]["tau"].mean())


@pytest.mark.parametrize("version", [1, 2, 3])
def test_the_stored_numbers_keep_their_meaning(version):
    """These files hold one model. Its survival within the first piece is worked by hand."""
    path = FIXTURES / f"format-{version}.nc"
    fit = bs.load(path)
    row, draws = fit.data.head(1), xr.load_datatree(path)["posterior"]
    x = pd.DataFrame({"plan": fit.data["plan"] == "plus", "age": np.log(fit.data["age"])}).astype(
        float
    )
    ratio = np.exp(draws["beta_death"].to_numpy() @ (x.iloc[0] - x.mean()).to_numpy())
    rate = (
        draws["hazard_death"][..., 0]
        * draws["frailty"].sel(cluster=row["centre"].iloc[0]) ** draws["alpha"]
    )
    assert fit.survival(row, 0.01).table["mean"][0] == pytest.approx(
        float(np.exp(-0.01 * ratio * rate).mean()), rel=1e-12
    )


def test_a_fit_keeps_its_meaning_under_stricter_rules():
    """It is in format 1, and has a flag, a formula and a grid that a new fit would refuse
    or read otherwise. The expected values are those of the release that saved it."""
    fit = bs.load(FIXTURES / "release-0.1.0.nc")
    total = float(fit.with_log_likelihood()["log_likelihood"]["outcome"].sum())
    assert total == pytest.approx(-1658.7871033173687)
    assert fit.risk(fit.data.head(1), 2, 1).table["mean"][0] == pytest.approx(0.22279902553942574)
    assert fit.fitted.resolved.first_entry == fit.data["entry"].min()
    assert fit.fitted.resolved.events == (fit.data["alive_flag"].sum(),)
    assert fit.audit().grid.censoring != "whole"


def test_an_illness_death_fit_keeps_its_results(monkeypatch):
    """It has visits, a grid and effects that vary in both ways. Release 0.3.0 gave the values."""
    # Four digits are far less than the posterior SD, and take a finer grid than the default.
    monkeypatch.setattr("bayes_surv.analysis.prediction.engine._SD_SHARE", 3e-4)
    fit = bs.load(FIXTURES / "illness-death-0.3.0.nc")
    rows = fit.data.head(5)
    found = [
        fit.with_log_likelihood()["log_likelihood"]["outcome"].sum().item(),
        fit.risk(rows.assign(death=0), 1, 1).table["mean"].sum(),
        fit.survival(rows.assign(centre="new"), 1).table["mean"].sum(),
        fit.summary()["mean"].sum(),
    ]
    assert found == pytest.approx(
        [-4203.272112142566, 2.391172412488906, 2.7608504261258764, -1.201336862518145], rel=1e-4
    )


def test_a_fit_to_midpoints_keeps_its_results():
    """It has renewals, delayed entry and two endpoints. Release 0.2.0 gave the expected values."""
    fit = bs.load(FIXTURES / "renewals-0.2.0.nc")
    rows = fit.data.head(30)
    late = rows.assign(relapse=1, relapse_time=2.3, death=0, death_time=9)
    found = [
        fit.with_log_likelihood()["log_likelihood"]["outcome"].sum().item(),
        fit.risk(late, 4.5, 6).table["mean"].sum(),
        fit.score(fit.data, 4.5, 8).table["brier"].sum(),
    ]
    assert found == pytest.approx([-29650.80662188195, 16.589209901748447, 0.6107239481252864])
    # An integral over time is numerical. The allowance is a thousandth of its posterior SD of 2.8.
    value = fit.lifetime_value(rows, 12, landmark=4.5).total["mean"].item()
    assert value == pytest.approx(218.2201095970663, abs=0.0028)


def test_only_the_used_and_kept_columns_are_saved(fit, tmp_path):
    loaded = bs.load(fit.save(tmp_path / "fit.nc", keep="ward"))
    assert set(loaded.data) == set(trial()) | {"ward"}
    assert b"secret" not in (tmp_path / "fit.nc").read_bytes()
    assert loaded.idata.observed_data.equals(fit.idata.observed_data)
    assert (loaded.seed, loaded.fitted.versions) == (fit.seed, fit.fitted.versions)
    assert loaded.fitted.resolved.follow_up == trial()["death_time"].max()
    assert "ward" in bs.load(loaded.save(tmp_path / "fit.nc")).data


def test_a_file_for_sharing_holds_no_row(fit, tmp_path):
    path = fit.save(tmp_path / "shared.nc", include_data=False)
    tree = xr.load_datatree(path)
    assert set(tree.children) == {"posterior", "sample_stats", "diagnostics", "alone"}
    assert all(240 not in node.sizes.values() for node in tree.subtree)
    loaded = bs.load(path)
    assert loaded.summary()["mean"].equals(fit.summary()["mean"])
    assert loaded.risk(trial().head(), 1, 1).table.equals(fit.risk(trial().head(), 1, 1).table)
    with pytest.raises(bs.DataError, match="include_data=False"):
        loaded.check()


@pytest.mark.parametrize(
    "trouble", [OSError(errno.ENOSPC, "No space left on device"), KeyboardInterrupt()]
)
def test_a_failed_save_leaves_the_earlier_file_whole(fit, tmp_path, monkeypatch, trouble):
    path = fit.save(tmp_path / "fit.nc")
    before = path.read_bytes()

    def fail(descriptor):
        raise trouble

    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(type(trouble)):
        fit.save(path, include_data=False)
    assert path.read_bytes() == before and list(tmp_path.iterdir()) == [path]


def test_a_write_that_the_system_cuts_short_leaves_it_whole_too(fit, tmp_path):
    resource = pytest.importorskip("resource")
    path = fit.save(tmp_path / "fit.nc")
    before, limits = path.read_bytes(), resource.getrlimit(resource.RLIMIT_FSIZE)
    code = (
        "import resource, sys, bayes_surv as bs; fit = bs.load(sys.argv[1]); "
        f"resource.setrlimit(resource.RLIMIT_FSIZE, (9999, {limits[1]})); fit.save(sys.argv[1])"
    )
    assert (
        "File too large"
        in subprocess.run([sys.executable, "-c", code, path], capture_output=True, text=True).stderr
    )
    assert path.read_bytes() == before and list(tmp_path.iterdir()) == [path]


def test_damaged_foreign_and_newer_files_get_clear_errors(fit, tmp_path):
    path = tmp_path / "fit.nc"
    whole = fit.save(path).read_bytes()
    at = whole.index(fit.idata.posterior["tau"].to_numpy().tobytes())
    for content in (
        b"",
        b"a,b\n1,2\n",
        whole[: len(whole) // 2],
        whole[:at] + bytes(8) + whole[at + 8 :],
    ):
        path.write_bytes(content)
        with pytest.raises(bs.ModelError, match="damaged"):
            bs.load(path)
    for change, message in (
        (lambda tree: tree.attrs.update(format_version=99), "newer"),
        (lambda tree: tree.attrs.clear(), "no saved fit"),
        (lambda tree: tree.attrs.update(bayes_surv="{}"), "damaged"),
        (lambda tree: tree["posterior"].__delitem__("eta"), "draws of eta"),
    ):
        with pytest.raises(bs.ModelError, match=message):
            bs.load(edited(fit.save(path), change))


@pytest.mark.parametrize(
    "formula",
    ["__import__('pathlib').Path('ran').touch()", "I(open('ran', 'w'))", "I(age.to_csv('ran'))"],
)
def test_a_formula_in_a_saved_fit_runs_nothing(fit, tmp_path, monkeypatch, formula):
    monkeypatch.chdir(tmp_path)

    def plant(tree):
        tree.attrs["bayes_surv"] = tree.attrs["bayes_surv"].replace(
            '"arm + age"', json.dumps(formula)
        )

    with pytest.raises(bs.ModelError):
        bs.load(edited(fit.save("fit.nc"), plant))
    assert not Path("ran").exists()


def test_a_users_copula_is_passed_in_and_never_imported(tmp_path):
    path = with_draws(model(copula=Joe), trial(), draws=10).save(tmp_path / "joe.nc")
    assert b"tests.support" not in path.read_bytes()
    with pytest.raises(bs.ModelError, match=r"components=\["):
        bs.load(path)
    assert isinstance(bs.load(path, components=Joe).model.copula, Joe)


def test_a_file_for_sharing_holds_no_free_text_status(tmp_path):
    status = ["dead"] * 29 + ["alive, record 7"]
    table = pd.DataFrame({"days": np.arange(1.0, 31), "status": status})
    spec = bs.Model(bs.Endpoint("death", "days", "status", event_value="dead"))
    path = with_draws(spec, table).save(tmp_path / "shared.nc", include_data=False)
    assert b"alive, record" not in path.read_bytes()
    assert bs.load(path).fitted.resolved.event_codes == (("dead",),)


@pytest.mark.parametrize("categorical", [True, False])
def test_a_column_of_intervals_is_saved(categorical, tmp_path):
    table = trial().assign(band=lambda t: pd.cut(t["age"], [-9, -1, 0, 10]))
    table = table if categorical else table.astype({"band": "interval"})
    fit = with_draws(model(formula="band * arm"), table, draws=12)
    loaded = bs.load(fit.save(tmp_path / "fit.nc"))
    assert loaded.fitted.resolved.to_dict() == fit.fitted.resolved.to_dict()
    assert loaded.with_log_likelihood().identical(fit.with_log_likelihood())


def test_damage_to_the_text_of_format_2_is_noticed(tmp_path):
    whole, path = (FIXTURES / "format-2.nc").read_bytes(), tmp_path / "fit.nc"
    path.write_bytes(whole.replace(b'"centre": [0.', b'"centre": [1.'))
    with pytest.raises(bs.ModelError, match="labels have changed"):
        bs.load(path)


@pytest.mark.parametrize("engine", [None, "h5netcdf", "netcdf4"])
def test_a_sealed_file_opens_in_xarray(fit, tmp_path, engine):
    if engine == "netcdf4":
        pytest.importorskip("netCDF4")
    path = fit.save(tmp_path / "fit.nc")
    tree = xr.load_datatree(path, engine=engine)
    assert tree["posterior"].to_dataset().equals(fit.fitted.posterior)
    netcdf, _, checksum = path.read_bytes().rpartition(b"\nbayes_surv sha256 ")
    assert checksum.decode() == sha256(netcdf).hexdigest()


def test_a_file_that_lost_its_seal_never_reaches_hdf5(fit, tmp_path, monkeypatch):
    path = fit.save(tmp_path / "fit.nc")
    whole = path.read_bytes()
    monkeypatch.setattr(storage, "parse", lambda _: pytest.fail("HDF5 was given the file."))
    copies = [whole + b"\n", whole[:-64] + bytes(64), whole[:-512] + bytes(512)]
    copies += [whole[:-cut] for cut in (*range(1, 100), 4096, len(whole) - 8)]
    copies += [whole[:-at] + b"#" + whole[len(whole) - at + 1 :] for at in range(1, 84)]
    for content in copies:
        path.write_bytes(content)
        with pytest.raises(bs.ModelError, match="damaged"):
            bs.load(path)


DAMAGE = """
import os, signal, sys
from pathlib import Path
import numpy as np
import bayes_surv as bs

path, load, rng = Path(sys.argv[1]), bs.load, np.random.default_rng(1)
whole = path.read_bytes()
for _ in range(200):
    damaged = whole
    while damaged == whole:
        at = rng.integers(len(whole) - 63)
        damaged = whole[:at] + bytes(64) + whole[at + 64 :]
    path.write_bytes(damaged)
    if not os.fork():
        signal.alarm(10)
        try:
            load(path)
        except bs.ModelError:
            os._exit(42)
        os._exit(0)
    print(os.waitstatus_to_exitcode(os.wait()[1]))
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_200_damaged_copies_are_each_refused_in_a_process_of_their_own(fit, tmp_path):
    command = [sys.executable, "-c", DAMAGE, fit.save(tmp_path / "fit.nc")]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert done.stdout.split() == ["42"] * 200


THREADS = """
import pickle, sys, threading
from concurrent.futures import ThreadPoolExecutor
import bayes_surv as bs

load, barrier = bs.load, threading.Barrier(8)
with open("record.pickle", "rb") as file:
    fit = bs.Fit(pickle.load(file))
sys.setswitchinterval(1e-5)

def work(number):
    barrier.wait()
    fit.save(f"{number % 2}.nc", include_data=number < 4)
    barrier.wait(60)
    return load("0.nc").fitted.posterior.equals(fit.fitted.posterior)

with ThreadPoolExecutor(8) as pool:
    print(sum(pool.map(work, range(8))))
"""


@pytest.mark.long
def test_first_saves_and_loads_from_threads(fit, tmp_path):
    (tmp_path / "record.pickle").write_bytes(pickle.dumps(fit.fitted))
    command = [sys.executable, "-c", THREADS]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout == "8\n", done.stderr


@pytest.fixture(scope="module")
def eyes():
    """Clusters of 2 and of 4, and two of 5 that sort between them."""
    labels = [f"patient-{k:02}" for k in range(12) for _ in range(2)]
    labels += ["patient-99"] * 4 + ["patient-05 ward"] * 5 + ["ward"] * 5
    table = trial().head(len(labels)).assign(centre=labels)
    fitted = with_draws(model(), table, draws=20).fitted
    verdict = replace(fitted.diagnostics, retried_for=("R-hat is 1.2 for frailty[patient-03]",))
    return bs.Fit(replace(fitted, diagnostics=verdict))


def test_small_clusters_lose_their_labels_and_their_order(eyes, tmp_path):
    path = eyes.save(tmp_path / "shared.nc", include_data=False)
    assert not re.search(rb"patient-\d\d(?! ward)", path.read_bytes())
    shared = bs.load(path)
    before, after = (each.fitted.posterior["frailty"] for each in (eyes, shared))
    named = ["patient-05 ward", "ward"]
    assert after.isel(cluster=[0, 1]).equals(before.sel(cluster=named))
    small = before.drop_sel(cluster=named).to_numpy()[0].T.tolist()
    assert after[0, :, 2:].T.to_numpy().tolist() == sorted(small, key=np.median)
    assert shared.fitted.resolved.clusters == tuple(after["cluster"].to_numpy())
    assert shared.diagnostics().retried

    new = eyes.data.head(4).assign(centre=["ward", "patient-03", "1", "unnamed-1"])
    expected = eyes.survival(new.assign(centre=["ward", None, None, None]), 1).table
    assert expected["frailty_source"].tolist() == ["cluster", *["population"] * 3]
    pd.testing.assert_frame_equal(shared.survival(new, 1, new_cluster="population").table, expected)
    assert bs.load(eyes.save(path)).fitted.resolved.clusters == eyes.fitted.resolved.clusters


def test_saving_again_takes_the_labels_out_of_an_older_file(tmp_path):
    older = bs.load(FIXTURES / "shared-0.2.0.nc")
    assert older.fitted.resolved.clusters == ("patient-1", "patient-2", "patient-3", "ward")
    path = older.save(tmp_path / "shared.nc")
    assert b"patient-" not in path.read_bytes()
    once = bs.load(path)
    assert once.fitted.resolved.clusters[0] == "ward"
    assert bs.load(once.save(path)).fitted.posterior.identical(once.fitted.posterior)


def test_a_large_cluster_that_the_audit_pools_keeps_its_label(tmp_path):
    table = trial(3).assign(centre=["a"] * 110 + ["b"] * 8 + ["c"] * 2)
    fit = with_draws(model(), table, draws=8)
    for include_data in (True, False, False):
        fit = bs.load(fit.save(tmp_path / "fit.nc", include_data))
    assert [label[:8] for label in fit.fitted.resolved.clusters] == ["a", "b", "unnamed-"]


def test_small_clusters_that_are_also_categories_are_not_shared(tmp_path):
    table = trial(3).assign(centre=["a"] * 58 + ["b"] * 58 + ["c"] * 4)
    with pytest.raises(bs.ModelError, match="out of the formula"):
        with_draws(model(formula="centre"), table).save(tmp_path / "a.nc", include_data=False)


CENTRES = ["a", "b", "c"]
BY_CENTRE = pd.DataFrame({"age": 0, "centre": CENTRES, "hazard_per_year": 0.01})
COUNTS = pd.DataFrame({"start": [9], "stop": 10, "at_risk": 50, "survivors": 30, "centre": "c"})


@pytest.mark.parametrize(
    ("options", "part"),
    [
        ({"cure": "centre", "baseline": "weibull"}, "formula"),
        ({"formula": "I(centre == 'a')"}, "formula"),
        ({"strata": "centre"}, "strata"),
        ({"background": bs.LifeTable(BY_CENTRE, age="years", by="centre")}, "life table"),
        ({"external": bs.External(COUNTS)}, "outside counts"),
    ],
)
def test_no_other_part_of_a_shared_model_names_a_small_cluster(options, part, tmp_path):
    death = bs.Endpoint("death", "death_time", "death", **options)
    spec = bs.Model(death, cluster="centre", time_unit="years")
    table, path = trial(3).assign(years=60), tmp_path / "shared.nc"
    with_draws(spec, table.assign(centre=np.repeat(CENTRES, [58, 57, 5]))).save(path, False)
    with pytest.raises(bs.ModelError, match=f"out of the {part}"):
        with_draws(spec, table.assign(centre=np.repeat(CENTRES, [58, 58, 4]))).save(path, False)


@pytest.mark.parametrize(("count", "codes"), [(1, ("dead",)), (5, ("abroad", "dead"))])
def test_an_event_code_is_shared_by_its_subjects_and_not_its_rows(count, codes, tmp_path):
    away = {"id": 0, "start": np.arange(6.0), "stop": np.arange(1.0, 7), "status": "abroad"}
    dead = {"id": range(1, 31), "start": 0, "stop": np.sqrt(np.arange(1, 31)), "status": "dead"}
    table = pd.concat([pd.DataFrame(away).assign(n=count), pd.DataFrame(dead).assign(n=1)])
    death = bs.Endpoint("death", "stop", "status", event_value="dead")
    spec = bs.Model(death, subject="id", start="start", weights="n")
    path = with_draws(spec, table.reset_index(drop=True)).save(tmp_path / "shared.nc", False)
    assert (b"abroad" in path.read_bytes()) == (count == 5)
    assert bs.load(path).fitted.resolved.event_codes == (codes,)


@pytest.mark.parametrize("version", [1, 2, 3])
def test_an_older_fit_left_the_sampler_to_the_library(version):
    fitted = bs.load(FIXTURES / f"format-{version}.nc").fitted
    assert fitted.settings.method == "auto"
    assert fitted.diagnostics.warm_up == fitted.settings.tune * (1 + fitted.diagnostics.retried)


def test_a_fit_in_format_5_keeps_what_that_format_added():
    """It asked for NUTS, and has events at time 0 and an endpoint that was fitted alone."""
    path = FIXTURES / "format-5.nc"
    fit, stored = bs.load(path), xr.load_datatree(path)
    assert fit.fitted.settings.method == "nuts"
    alone = stored["alone/cause-specific-0"]["beta_relapse"]
    assert fit.summary()["mean"].iloc[0] == pytest.approx(float(alone.mean()))
    # Everyone has the hazard of time 0, times their hazard ratio.
    draws, row = stored["posterior"], fit.data.head(1)
    ratio = np.exp(draws["beta_death"][..., 0] * (row["arm"].item() - fit.data["arm"].mean()))
    expected = np.exp(-draws["at_start_death"] * ratio).mean()
    survival = fit.survival(row, 0, endpoint="death").table["mean"].item()
    assert survival == pytest.approx(float(expected), rel=1e-5)


def test_a_fit_in_format_4_keeps_its_results():
    """It has changing covariates, counts, cure, a life table, outside counts and a tail.

    Release 0.4.0 gave the values.
    """
    fit = bs.load(FIXTURES / "format-4.nc")
    rows = fit.data[fit.data["id"] < 4]
    found = [
        fit.with_log_likelihood()["log_likelihood"]["outcome"].sum().item(),
        fit.survival(rows, [1, 30]).table["mean"].sum(),
        fit.risk(rows, 0.5, 12, paths={"age": {1: 0}}).table["mean"].sum(),
        fit.summary()["mean"].filter(regex="^(?!cause_specific)").sum(),
    ]
    assert found == pytest.approx([-2156.206174, 2.395823, 2.997327, 9.76476], rel=1e-4)


def test_a_fit_in_format_6_keeps_what_that_format_added(tmp_path):
    """It has groups, priors of single terms, two strata, blanks, a grace period and a calendar.

    Release 0.6.0 gave the totals.
    """
    path = FIXTURES / "format-6.nc"
    fit, stored = bs.load(path), xr.load_datatree(path)
    about = json.loads(stored.attrs["bayes_surv"])
    assert fit.model.endpoints[1].grace == "21 days"
    assert fit.model.priors["beta_churn[arm]"] == bs.Prior(
        "NormalMixture", w=[0.8, 0.2], mu=[-0.5, 0], sigma=[0.1, 1]
    )
    assert fit.audit().blanks == {"age": 26}

    row = fit.data.iloc[5]
    draws = stored["posterior"].sel(
        stratum_churn=f"plan={row.plan}, channel={row.channel}",
        level_group1_churn=row.region,
        level_group2_churn=f"{row.region}:{row.site}",
    )
    x = np.subtract([row.arm, row.age], about["frozen"]["encodings"][1]["centre"])
    log_ratio = draws["beta_churn"].to_numpy() @ x + draws["group1_churn"] + draws["group2_churn"]
    expected = float(np.exp(-3 * draws["hazard_churn"] * np.exp(log_ratio)).mean())
    known, blank = fit.survival(fit.data.iloc[[5, 10]], 3).table["mean"]
    assert (known, blank) == pytest.approx((expected, 0.806505), rel=1e-4)

    assert log_likelihood(fit) == pytest.approx(-27284.680391)
    forecast = fit.forecast(fit.data, periods=3, value="amount", per="renewal").total
    assert forecast["mean"].tolist() == pytest.approx([13.2607, 17.8429, 124.157, 9148.4], rel=1e-3)
    again = json.loads(xr.load_datatree(fit.save(tmp_path / "again.nc")).attrs["bayes_surv"])
    assert again == about


def test_a_recurrent_fit_in_format_6_keeps_its_results():
    """Its clock is reset at each event, and counts them. Release 0.6.0 gave the values."""
    fit = bs.load(FIXTURES / "recurrent-format-6.nc")
    assert log_likelihood(fit) == pytest.approx(-7879.172461)
    assert fit.summary()["mean"].sum() == pytest.approx(1.070921)
    # Death has a constant hazard, times a power of a gamma frailty.
    draws = fit.idata.posterior.to_dataset().stack(sample=("chain", "draw"))
    eta, alpha = draws["eta"].to_numpy(), draws["alpha"].to_numpy()
    frailty = scipy.stats.gamma.ppf((np.arange(2000)[:, None] + 0.5) / 2000, 1 / eta, scale=eta)
    ratio = np.exp(draws["beta_death"].to_numpy() * (1 - fit.data["arm"].mean()))
    expected = np.exp(-2 * draws["hazard_death"].to_numpy() * ratio * frailty**alpha).mean()
    survival = fit.survival(pd.DataFrame({"arm": [1], "earlier": 0}), 2).table["mean"].item()
    assert survival == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize("name", ["format-6", "recurrent-format-6"])
def test_what_format_6_added_holds_no_subject_in_a_file_for_sharing(name, tmp_path):
    """The secrets are the ids, a site of three, the oldest age, the dates and the amounts."""
    fit = bs.load(FIXTURES / f"{name}.nc")
    tree = xr.load_datatree(fit.save(tmp_path / "shared.nc", include_data=False))
    assert set(tree.children) <= {"posterior", "sample_stats", "diagnostics", "alone"}
    assert json.loads(tree.attrs["bayes_surv"])["calendar"] is None
    held = tree.attrs["bayes_surv"] + str([node.to_dataset().to_dict() for node in tree.subtree])
    assert not re.findall(r"secret|97\.531|202[45]-\d\d|amount", held)


def log_likelihood(fit):
    return fit.with_log_likelihood()["log_likelihood"]["outcome"].sum().item()
