"""A fit runs whatever the state of numba's disk cache, and never on an unknown nutpie."""

import os
import subprocess
import sys

import pytest

import bayes_surv as bs
from bayes_surv.inference import nutpie_interface
from tests.support import model, trial

SCRIPT = """
from numba import cfunc, float64
from bayes_surv.kernel.cache import compile_cached

def double(x):
    return 2 * x

compiled = compile_cached(cfunc, double, float64(float64))
print(compiled.ctypes(21), compiled.cache_hits)
"""
FIT = """
import bayes_surv as bs
model = bs.Model(bs.Endpoint("death", "death_days", "death", formula="age"))
print(bs.fit(model, bs.datasets.bmt(), seed=1, progress=False).diagnostics().passed)
"""
# Root can write anywhere, so this makes every folder refuse numba's test file.
READ_ONLY = """
import tempfile

def refuse(*arguments, **options):
    raise PermissionError(30, "Read-only file system")

tempfile.TemporaryFile = refuse
"""


def output(script, folder):
    path = folder / "script.py"
    if not path.exists():
        path.write_text(script)
    environment = os.environ | {"NUMBA_CACHE_DIR": str(folder / "cache")}
    done = subprocess.run([sys.executable, path], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
@pytest.mark.long
def test_an_emptied_cache_file_is_compiled_again_and_mended(suffix, tmp_path):
    assert output(SCRIPT, tmp_path) == "42.0 0"
    (damaged,) = tmp_path.rglob(f"*.{suffix}")
    damaged.write_bytes(b"")
    assert [output(SCRIPT, tmp_path) for _ in range(2)] == ["42.0 0", "42.0 1"]


def test_the_kernel_compiles_where_nothing_can_be_written(tmp_path):
    assert output(READ_ONLY + SCRIPT, tmp_path) == "42.0 0"
    assert not list(tmp_path.rglob("*.nbi"))


@pytest.mark.long
def test_a_whole_fit_runs_where_nothing_can_be_written(tmp_path):
    assert output(READ_ONLY + FIT, tmp_path) == "True"


@pytest.mark.parametrize("change", ["version", "field"])
def test_an_unknown_nutpie_is_an_error_and_no_crash(change, monkeypatch):
    if change == "version":
        monkeypatch.setattr(nutpie_interface, "version", lambda name: "0.17.0")
    else:
        monkeypatch.setattr(nutpie_interface, "_FIELDS", {"renamed"})
    nutpie_interface.require_known_nutpie.cache_clear()
    with pytest.raises(bs.ModelError, match="pip install nutpie=="):
        bs.fit(model(), trial(), progress=False)
