"""A Parquet folder or a Dask DataFrame, scored in parts, gives what the whole table does."""

import multiprocessing
import os
import shlex
import signal
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import bayes_surv as bs
from bayes_surv.cli import main
from bayes_surv.tables import batches
from tests.support import model, trial, with_draws

VALUE = {"event-free": 2.0, "relapse": 0.5}
ASKED = "--id who --landmark death_time --window 1 --horizon 6 --times 1,2 --invalid flag"


@pytest.fixture(scope="module")
def fit():
    return with_draws(model("exponential"), trial(), 8)


@pytest.fixture(scope="module")
def new():
    table = trial().iloc[::8].reset_index(drop=True)
    table.loc[13, "age"] = np.nan
    return table.assign(who=table.index + 100)


@pytest.fixture(scope="module")
def histories():
    """A fit, and three rows for each of 12 subjects."""
    rows = pd.DataFrame({"id": np.arange(12).repeat(3), "start": [0.0, 1.0, 2.0] * 12})
    rows["stop"] = rows["start"] + 1 + (rows["start"] == 2) * rows["id"] / 7.3
    rows["x"] = np.sin(rows.index)
    rows["left"] = (rows["start"] == 2) * (rows["id"] % 2)
    left = bs.Endpoint("left", "stop", "left", formula="x", baseline="exponential")
    return with_draws(bs.Model(left, subject="id", start="start"), rows, 4), rows


@pytest.fixture
def dd():
    return pytest.importorskip("dask.dataframe")


@pytest.fixture
def call(fit, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(batches, "BATCH_ROWS", 10)
    fit.save("a.nc")

    def call(command):
        with pytest.raises(SystemExit) as stop:
            main(shlex.split(command))
        return stop.value.code, "".join(capsys.readouterr())

    return call


def as_folder(table, size=2):
    Path("rows").mkdir()
    Path("rows/_SUCCESS").touch()
    table.to_parquet("whole.parquet")
    for part, first in enumerate(range(0, len(table), size)):
        table.iloc[first : first + size].to_parquet(f"rows/part.{part}.parquet", index=False)


def assert_same(parts, whole):
    table = parts.table if isinstance(parts.table, pd.DataFrame) else parts.table.compute()
    pd.testing.assert_frame_equal(table.reset_index(drop=True), whole.table, rtol=1e-10)
    pd.testing.assert_frame_equal(parts.total, whole.total, rtol=1e-10)
    assert parts.flags.compute().tolist() == whole.flags.tolist()
    assert sorted(parts.notes) == sorted(whole.notes)


@pytest.mark.parametrize(
    "out",
    [
        "p.parquet",
        "p.csv",
        *(pytest.param(f"p.{own}", marks=pytest.mark.long) for own in ("tsv", "feather")),
    ],
)
def test_a_folder_gives_what_one_file_does(call, new, out):
    as_folder(new)
    results = []
    for source in ("rows", "whole.parquet"):
        status, text = call(f"predict a.nc {source} {ASKED} --out {out} --overwrite")
        assert status == 0, text
        table = bs.read_table(out).sort_values(["quantity", "row"], kind="stable")
        results.append((table.reset_index(drop=True), sorted(text.splitlines())))
    pd.testing.assert_frame_equal(results[0][0], results[1][0], rtol=1e-10)
    assert results[0][1] == results[1][1]


def test_a_late_fault_leaves_the_earlier_file_and_names_the_row(call, new):
    as_folder(new)
    Path("p.csv").write_text("earlier")
    status, text = call("predict a.nc rows --times 1 --out p.csv --overwrite")
    assert (status, "14" in text, Path("p.csv").read_text()) == (1, True, "earlier"), text
    assert not list(Path().glob(".*"))
    status, text = call("predict a.nc rows --times 1 --out rows/p.parquet")
    assert (status, "part of the input" in text) == (1, True), text


def test_subfolders_are_columns_and_no_file_is_passed_over(tmp_path):
    pd.DataFrame({"x": [1, 2], "Region": ["007", "a b"]}).to_parquet(
        tmp_path, partition_cols=["Region"]
    )
    (found,) = batches.read_batches(tmp_path, ["region"])
    assert found.to_dict("index") == {1: {"x": 1, "region": "007"}, 2: {"x": 2, "region": "a b"}}
    (tmp_path / "more.csv").write_text("x\n3\n")
    with pytest.raises(bs.DataError, match=r"more\.csv"):
        list(batches.read_batches(tmp_path, []))


@pytest.mark.parametrize("rows", [2, 3, 100])
def test_each_file_keeps_the_identifiers_in_its_index(tmp_path, monkeypatch, rows):
    monkeypatch.setattr(batches, "BATCH_ROWS", rows)
    indexes = [pd.RangeIndex(10, 13), pd.RangeIndex(50, 56, 2), pd.Index([99, 70, 71])]
    for part, index in enumerate(indexes):
        pd.DataFrame({"x": -index}, index.rename("id")).to_parquet(tmp_path / f"{part}.parquet")
    found = pd.concat(batches.read_batches(tmp_path, ["id"]))
    assert found["id"].tolist() == (-found["x"]).tolist() == [10, 11, 12, 50, 52, 54, 99, 70, 71]


def test_files_may_store_one_column_in_different_ways(tmp_path):
    never = pd.to_datetime(["9999-12-31", "2020-05-01"])
    table = pd.DataFrame({"plan": ["b", "a"], "left": never, "id": pd.array([2**60 + 1, None])})
    table.astype({"plan": "category"}).to_parquet(tmp_path / "0.parquet")
    spark = {"use_deprecated_int96_timestamps": True, "store_schema": False}
    table.to_parquet(tmp_path / "1.parquet", index=False, **spark)
    table.set_axis([7, 3]).to_parquet(tmp_path / "2.parquet", index=True)
    (found,) = batches.read_batches(tmp_path, [])
    assert found.to_dict("list") == pd.concat([table] * 3).to_dict("list")
    assert bs.read_table(tmp_path / "1.parquet")["left"].tolist() == never.tolist()


def test_a_folder_keeps_a_subjects_rows_together(call, histories):
    fit, rows = histories
    fit.save("b.nc")
    as_folder(rows)
    status, text = call("predict b.nc rows --times 4")
    assert status == 0, text
    found = pd.read_csv("predictions.csv")
    np.testing.assert_allclose(found["mean"], fit.survival(rows, 4).table["mean"])
    rows.iloc[:1].to_parquet("rows/part.99.parquet", index=False)
    status, text = call("predict b.nc rows --times 4 --overwrite")
    assert (status, "Sort the table by 'id'" in " ".join(text.split())) == (1, True), text


@pytest.mark.parametrize(
    ("method", "arguments", "options"),
    [
        ("risk", ("death_time", [1, 2]), {}),
        ("lifetime_value", (6, VALUE, 0.1), {"landmark": "death_time"}),
        ("expected_events", ([1, 2],), {}),
        pytest.param("restricted_mean", ([1, 9],), {}, marks=pytest.mark.long),
        pytest.param("quantile", (), {}, marks=pytest.mark.long),
    ],
)
def test_a_dask_table_gives_what_the_whole_does(fit, new, dd, method, arguments, options):
    table = dd.from_pandas(new, npartitions=3)
    # The first partition is left empty.
    tables = (own[own["who"] >= 110] for own in (table, new))
    predict = getattr(fit, method)
    assert_same(*(predict(own, *arguments, invalid="flag", **options) for own in tables))


def test_dask_rows_have_labels_of_their_own(fit, new, dd, tmp_path):
    new = new.dropna()[:6].assign(who=[5, 7, 6, 15, 17, 16])
    for index in (False, True):
        for part in (0, 1):
            rows = new[3 * part : 3 * part + 3].set_index("who")
            rows.to_parquet(tmp_path / f"{part}.parquet", index=None if index else False)
        found = fit.survival(dd.read_parquet(tmp_path), 1).table.compute()
        assert found["row"].tolist() == (new["who"].tolist() if index else list(range(6)))
        np.testing.assert_allclose(found["mean"], fit.survival(new, 1).table["mean"])


def test_a_dask_result_is_shown_and_written(fit, new, dd, tmp_path):
    new = new.dropna()
    result = fit.survival(new=dd.from_pandas(new, npartitions=2), times=1)
    whole = fit.survival(new, 1)
    np.testing.assert_allclose(result.total_draws, whole.draws.sum("row"))
    assert "own cluster" in repr(result) and "lower" in repr(result)
    result.to_csv(tmp_path / "p.csv")
    np.testing.assert_allclose(pd.read_csv(tmp_path / "p.csv")["mean"], whole.table["mean"])
    with pytest.raises(bs.DataError, match="total_draws"):
        _ = result.draws


def test_dask_tables_that_cannot_be_scored_in_parts_are_refused(fit, new, histories, dd):
    table = dd.from_pandas(new, npartitions=3)
    with pytest.raises(bs.DataError, match="In partition 1"):
        fit.survival(table, 1)
    with pytest.raises(bs.DataError, match="name that column"):
        fit.risk(table, np.ones(10), 1)
    fit, rows = histories
    table = dd.from_pandas(rows, chunksize=20)
    with pytest.raises(bs.DataError, match="shuffle"):
        fit.survival(table, 4)
    gathered = fit.survival(table.shuffle(on="id"), 4)
    pd.testing.assert_frame_equal(gathered.total, fit.survival(rows, 4).total)


@pytest.mark.filterwarnings("ignore::ResourceWarning")
@pytest.mark.long
def test_a_cluster_that_loses_a_worker_gives_the_serial_result(fit, new, dd, tmp_path):
    distributed = pytest.importorskip("distributed")
    options = {"host": "127.0.0.1", "dashboard_address": None, "local_directory": str(tmp_path)}
    marker = tmp_path / "killed"

    def die_once(part):
        if 29 in part.index and not marker.exists():
            marker.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return part

    def value(table):
        return fit.lifetime_value(table, 6, VALUE, 0.1, landmark="death_time", invalid="flag")

    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        distributed.Client(cluster) as client,
    ):
        table = dd.from_pandas(new, npartitions=6)
        result = value(table.map_partitions(die_once, meta=table._meta))
        assert marker.exists()
        # A worker that holds finished partitions is lost too.
        holder = next(address for address, keys in client.has_what().items() if keys)
        pid = next(own.pid for own in cluster.workers.values() if own.worker_address == holder)
        next(own for own in multiprocessing.active_children() if own.pid == pid).kill()
        assert_same(result, value(new))
