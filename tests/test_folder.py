"""A run's folder and the atomic writer, stopped at each of their steps."""

import errno
import gzip
import itertools
import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import bayes_surv as bs
from bayes_surv.core.files import write_atomically
from bayes_surv.workflow.folder import claim

OUT = Path("out")
RUNS = {
    "old": ["a.nc", "gone.nc", "tables/a.csv", "tables/gone.csv", "report.html"],
    "new": ["a.nc", "b.nc", "tables/a.csv", "figures/b.svg", "report.html"],
}
MINE = {"notes.txt": "mine", "tables/mine.csv": "mine"}
STEPS = ("open", "fsync", "replace", "unlink", "mkdir", "rmdir")


def write_run(which, overwrite=True):
    with claim(OUT, OUT, overwrite, which, 1) as folder:
        for name in RUNS[which]:
            if not (name.endswith(".nc") and folder.holds(name)):
                write_atomically(folder.file(name), which.encode())


def start_over():
    shutil.rmtree(OUT, ignore_errors=True)
    write_run("old")
    for name, text in MINE.items():
        (OUT / name).write_text(text)


def whole(which):
    return dict.fromkeys(RUNS[which], which)


def shown(folder=OUT):
    """Return the text of each file that a run wrote. The user's own must be untouched."""
    assert {name: (OUT / name).read_text() for name in MINE} == MINE
    names = (path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
    visible = (name.as_posix() for name in names if not any(p[0] == "." for p in name.parts))
    return {name: (folder / name).read_text() for name in visible if name not in MINE}


def hidden():
    return sorted(path.name for path in OUT.rglob(".*"))


def stop_at(step, stop, patch):
    """Call `stop` in place of the given step that touches the disk. Return the steps' counter."""
    counter = itertools.count()

    def guarded(real):
        def call(*arguments, **options):
            if next(counter) == step:
                stop(arguments[0])
            return real(*arguments, **options)

        return call

    for name in STEPS:
        patch.setattr(os, name, guarded(getattr(os, name)))
    return counter


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)


@pytest.mark.parametrize("interrupt", [False, True])
def test_an_overwrite_that_fails_at_any_step_leaves_one_whole_run(monkeypatch, interrupt):
    def fail(name):
        if interrupt:
            raise KeyboardInterrupt
        raise OSError(errno.ENOSPC, "No space left on device", str(name))

    outcomes = set()
    for step in itertools.count():
        start_over()
        with monkeypatch.context() as patch:
            counter = stop_at(step, fail, patch)
            try:
                write_run("new")
            except (OSError, KeyboardInterrupt) as error:
                assert ".part" not in str(error) and ".bayes-surv-" not in str(error)
        assert shown() in (whole("old"), whole("new")), step
        assert not list(OUT.rglob("*.part"))
        outcomes.add(shown()["report.html"])
        if next(counter) <= step:
            break
        write_run("new")
        assert (shown(), hidden()) == (whole("new"), [".bayes-surv.json"])
    assert outcomes == {"old", "new"} and step > 50


def killed_at(step, overwrite=True):
    """Return whether a process that writes the new run got as far as `step`, and died there."""
    if not os.fork():
        try:
            stop_at(step, lambda _: os.kill(os.getpid(), signal.SIGKILL), pytest.MonkeyPatch())
            write_run("new", overwrite)
        finally:
            os._exit(0)
    return os.WIFSIGNALED(os.wait()[1])


def assert_one_whole_run():
    top = shown()
    assert len(set(top.values())) <= 1
    if "report.html" in top:
        assert top == whole(top["report.html"])
    else:  # in the middle of the swap
        aside = {which: shown(OUT / f".bayes-surv-{which}") for which in RUNS}
        assert any(aside[which] == whole(which) for which in RUNS)


def kill_at_every_step():
    for step in itertools.count():
        start_over()
        if not killed_at(step):
            return step
        assert_one_whole_run()
        if "report.html" not in shown():
            # The next run, which puts the earlier one back, is killed time and again too.
            for later in itertools.takewhile(lambda n: killed_at(n, False), itertools.count()):
                assert len(set(shown().values())) <= 1, later
        with pytest.raises(bs.ModelError, match="earlier run"):
            write_run("new", overwrite=False)
        assert shown() in (whole("old"), whole("new"))
        write_run("new")
        assert (shown(), hidden()) == (whole("new"), [".bayes-surv.json"])


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_an_overwrite_that_is_killed_at_any_step_leaves_one_whole_run():
    # In a fresh process, since this one has threads and is slow to fork.
    code = (
        "import os, runpy, sys; os.fsync = lambda descriptor: None\n"
        "print(runpy.run_path(sys.argv[1])['kill_at_every_step']())"
    )
    done = subprocess.run([sys.executable, "-c", code, __file__], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert int(done.stdout) > 50


def test_a_first_run_resumes_without_what_a_killed_write_left():
    with pytest.raises(KeyboardInterrupt), claim(None, OUT, False, "old", 7) as folder:
        folder.file("a.nc").write_text("old")
        folder.file("tables/a.csv").with_name(f".a.csv.{'0' * 16}.part").touch()
        raise KeyboardInterrupt
    (OUT / ".mine.part").touch()
    with claim(None, OUT, False, "old", 8) as folder:
        assert (folder.path, folder.seed, folder.holds("a.nc")) == (OUT, 7, True)
    assert hidden() == [".bayes-surv.json", ".mine.part"]


@pytest.mark.parametrize("overwrite", [False, True])
@pytest.mark.parametrize("given", [OUT, None])
def test_a_second_run_is_refused_while_the_first_lasts(given, overwrite):
    with claim(given, OUT, overwrite, "digest", 1):
        for _ in range(2):
            with pytest.raises(bs.ModelError, match="Another run is writing to out"):
                claim(given, OUT, overwrite, "digest", 1).__enter__()
    write_run("new")


def test_a_ledger_claims_neither_files_outside_its_folder_nor_folders():
    start_over()
    Path("mine").touch()
    files = ["../mine", str(Path("mine").resolve()), "tables", *RUNS["old"]]
    (OUT / ".bayes-surv.json").write_text(json.dumps({"files": files}))
    write_run("new")
    assert Path("mine").exists() and shown() == whole("new")


@pytest.fixture
def curves():
    return bs.kaplan_meier([1, 2], [1, 0])


@pytest.mark.parametrize("step", ["open", "fsync", "replace"])
def test_a_failed_csv_file_is_named_and_leaves_the_earlier_one(curves, monkeypatch, step):
    def fail(name, *_):
        raise PermissionError(errno.EACCES, "In use", str(name))

    Path("a.csv").write_text("earlier")
    with monkeypatch.context() as patch, pytest.raises(PermissionError, match=r"use: 'a.csv'$"):
        patch.setattr(os, step, fail)
        curves.to_csv("a.csv")
    assert [path.read_text() for path in Path().iterdir()] == ["earlier"]


def test_a_csv_file_can_be_compressed(curves):
    curves.to_csv("a.csv")
    curves.to_csv("a.csv.gz")
    curves.to_csv("a.csv.zip")
    assert gzip.decompress(Path("a.csv.gz").read_bytes()) == Path("a.csv").read_bytes()
    assert pd.read_csv("a.csv.zip").equals(pd.read_csv("a.csv"))


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_pipe_is_written_to_and_not_replaced():
    os.mkfifo("pipe")
    with os.fdopen(os.open("pipe", os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        write_atomically("pipe", b"text")
        assert reader.read() == b"text"
