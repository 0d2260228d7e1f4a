"""CPU time of `fit.check` and `fit.loo` beside an earlier release, on the same saved fits."""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import arviz  # noqa: F401  (so that no step is charged for its import)
import numpy as np
import pandas as pd

import bayes_surv as bs
from benchmarks.measure import customers, header, in_new_process, row, timed

_CURVE = ["curve", "by", "group", "time"]
# The library comes from the release's folder, and the benchmark from this one.
_AS_RELEASE = """
import json, sys
sys.path.insert(0, sys.argv[1])
import bayes_surv
del sys.path[0]
from benchmarks.checking import as_release
as_release(*json.loads(sys.argv[2]))
"""


def fit_and_save(path: str, count: int, copula: str) -> None:
    """Fit briefly, since only the work after the fit is timed."""
    model, table = customers(count)
    short = {"method": "laplace", "draws": 250}
    bs.fit(model.replace(copula=copula), table, seed=1, progress=False, **short).save(path)


def measure(path: str, with_loo: bool) -> dict[str, Any]:
    """Time the steps on a saved fit. Either release runs this."""
    warm_up = bs.fit(*customers(1000), seed=1, progress=False)
    warm_up.check(replicates=200, progress=False)
    fit = bs.load(path)
    check, cpu, _ = timed(lambda: fit.check(progress=False))
    found = {"check": cpu, "replicates": getattr(check, "replicates", 1000)}
    found["verdicts"] = check.table["verdict"].tolist()
    found["curves"] = check.curves.to_dict("list")
    if with_loo:
        loo, found["loo"], _ = timed(lambda: fit.loo(progress=False))
        refits = (loo.table["method"] == "refit").sum()
        found["elpd"] = f"{loo.elpd:.3f} with {refits} refits"
    return found


def by_release(release: Path, path: str, count: int, copula: str, with_loo: bool) -> dict[str, Any]:
    """Fit, save and measure in a process that imports the earlier release."""
    options = json.dumps([path, count, copula, with_loo])
    command = [sys.executable, "-c", _AS_RELEASE, str(release), options]
    subprocess.run(command, cwd=Path(__file__).parents[1], check=True)
    return json.loads(Path(path).with_suffix(".json").read_text())


def as_release(path: str, count: int, copula: str, with_loo: bool) -> None:
    """Do the earlier release's part."""
    fit_and_save(path, count, copula)
    Path(path).with_suffix(".json").write_text(json.dumps(measure(path, with_loo)))


def bands_beside(now: dict[str, Any], then: dict[str, Any]) -> tuple[float, float]:
    """Return the median ratio of the bands' widths, and the largest move of a centre in widths."""
    both = pd.DataFrame(now).merge(pd.DataFrame(then), on=_CURVE, suffixes=("", "_then"))
    width = both["upper_then"] - both["lower_then"]
    moved = (both["predicted"] - both["predicted_then"]).abs() / width
    return float(((both["upper"] - both["lower"]) / width).median()), float(moved.max())


def cohorts(count: int, endpoints: int) -> tuple[bs.Model, pd.DataFrame]:
    """Return a model, and a table that counts the customers of 24 monthly cohorts and 6 kinds."""
    rng = np.random.default_rng(1)
    names = ("downgrade", "churn")[-endpoints:]
    shared = {"formula": "plan + size", "baseline": "weibull"}
    stated = (bs.Endpoint(name, f"{name}_time", name, **shared) for name in names)
    model = bs.Model(*stated, time_grid=1, grid_reading="end")
    table = pd.DataFrame(rng.integers([0, 0, 1], [2, 3, 25], (count, 3)))
    table.columns = ["plan", "size", "months"]
    truth: dict[str, Any] = {"tau": 0.4} if model.joint else {}
    for name in names:
        truth |= {f"hazard_{name}": 0.06, f"shape_{name}": 0.9, f"beta_{name}": [0.4, -0.2]}
    table = bs.simulate(model, table, truth, censoring="months", seed=2)
    return model.replace(weights="n"), table.value_counts().rename("n").reset_index()


def counted() -> None:
    """Print the times for tables that count a million customers."""
    header("A million counted customers", "Rows", "`check` CPU s", "Passed", "`loo` CPU s")
    for endpoints in (1, 2):
        model, table = cohorts(1_000_000, endpoints)
        fit = bs.fit(model, table, seed=1, method="laplace", draws=250, progress=False)
        check, checking, _ = timed(lambda fit=fit: fit.check(progress=False))
        leaving_out = timed(lambda fit=fit: fit.loo(progress=False))[1]
        row(f"{endpoints} endpoint(s)", len(table), checking, check.passed, leaving_out)


def main() -> None:
    """Print the tables."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--release", type=Path, help="the folder of release 0.4.0's source")
    parser.add_argument("--rows", type=int, default=100_000, help="the wrong model gets a tenth")
    options = parser.parse_args()
    if options.release and not (options.release / "bayes_surv").is_dir():
        parser.error(f"{options.release} holds no folder bayes_surv.")
    if options.release is None:
        return counted()
    header(
        *("Step", "Model", "Rows", "0.4.0 CPU s", "Now CPU s", "Ratio", "Replicates"),
        *("Failed checks", "Same verdicts", "Band width ratio", "Largest move, in widths"),
    )
    cases = (("right", "clayton", options.rows), ("wrong", "independence", options.rows // 10))
    for name, copula, count in cases:
        with tempfile.TemporaryDirectory() as folder:
            path, with_loo = str(Path(folder) / "fit.nc"), name == "wrong"
            then = by_release(options.release.resolve(), path, count, copula, with_loo)
            now = in_new_process(measure, path, with_loo)
        times = then["check"], now["check"], now["check"] / then["check"]
        verdicts = now["verdicts"].count("fail"), now["verdicts"] == then["verdicts"]
        bands = bands_beside(now["curves"], then["curves"])
        row("`check`", name, f"{count:,}", *times, now["replicates"], *verdicts, *bands)
        if with_loo:
            row("`loo`", name, f"{count:,}", then["loo"], now["loo"], now["loo"] / then["loo"])
            print(f"\nelpd: {then['elpd']} then, {now['elpd']} now")
    return counted()


if __name__ == "__main__":
    main()
