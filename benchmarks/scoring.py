"""Predictions beside an earlier release, on the same draws, and a folder too large to hold."""

import argparse
import os
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Callable
from contextlib import redirect_stdout, suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import bayes_surv as bs
from benchmarks.measure import customers, header, in_new_process, peak_gb, row, timed

ROOT = Path(__file__).parents[1]
YEAR = 365.25
VALUE = {"event-free": 50, "downgrade": 20}
ARMS = ["Obs", "Lev+5FU"]
WANING = bs.Waning("rx", to="Obs", start=5 * YEAR, stop=10 * YEAR)
QALYS = {"quantity": "lifetime_value", "per": "year", "discount": np.log(1.035)}
QALYS |= {"value": {"event-free": 0.8, "recurrence": 0.5}, "progress": False}


def start(source: Path, function: str, *arguments: object) -> subprocess.Popen:
    """Start a function of this file in a process whose `bayes_surv` is the one in `source`."""
    # Once that package is loaded, the benchmarks can come from this tree.
    call = f"import sys, bayes_surv; sys.path.insert(0, {str(ROOT)!r}); "
    call += f"from benchmarks import scoring; scoring.{function}(*sys.argv[1:])"
    command = [sys.executable, "-c", call, *map(str, arguments)]
    return subprocess.Popen(command, cwd=source, env=os.environ | {"PYTHONPATH": str(source)})


def finish(*processes: subprocess.Popen) -> None:
    """Wait for all the processes, and stop if one has failed."""
    if any([process.wait() for process in processes]):
        raise SystemExit("A step of the benchmark failed.")


def colon_model(formula: str, illness_death: bool = True) -> bs.Model:
    """Return a model of the colon trial; that of illness-death has a life table."""
    ages = np.arange(110)
    life = bs.LifeTable(pd.DataFrame({"age": ages, "hazard_per_year": 5e-5 * np.exp(0.09 * ages)}))
    first, death = (
        bs.Endpoint(name, f"{name}_days", name, formula=formula) for name in ("recurrence", "death")
    )
    if illness_death:
        return bs.IllnessDeath(first, death.replace(background=life), time_unit="days")
    return bs.Model(first, death, time_unit="days")


def save_fits(folder: str) -> None:
    """Fit what both releases will predict from."""
    colon = bs.datasets.colon()
    fitted = {
        "customers": customers(5_000),
        "illness-death": (colon_model("rx"), colon),
        "with age": (colon_model("rx + age"), colon),
        "copula": (colon_model("rx + age + sex + node4", False), colon),
    }
    for name, (model, table) in fitted.items():
        bs.fit(model, table, seed=1, progress=False).save(Path(folder, f"{name}.nc"))


def cases(folder: Path, rows: int) -> dict[str, Callable[[], Any]]:
    """Return the predictions to time. Each states its draws, so both releases use the same."""
    names = ("customers", "illness-death", "with age", "copula")
    fit, ill, by_age, copula = (bs.load(folder / f"{name}.nc") for name in names)
    table, some = customers(rows)[1], {"draws": 400, "progress": False}
    unknown = table[table["churn"] == 0].head(2_000).drop(columns="region")
    five = pd.DataFrame({"rx": "Obs", "age": [40, 50, 60, 70, 80]})
    risk = partial(fit.risk, landmark="churn_time", window=12, draws=2_000, progress=False)
    value = partial(fit.lifetime_value, horizon=36, value=VALUE, discount=0.007, **some)
    gain = {"covariate": "rx", "values": ARMS, "times": 40 * YEAR, "draws": 400, **QALYS}
    monthly = {"cycle": "month", "horizon": 40 * YEAR, "population": five[2:3], **some}
    return {
        f"`risk`, {rows:,} rows in known clusters": partial(risk, table),
        "`lifetime_value` of those": partial(value, table, landmark="churn_time"),
        "`lifetime_value` of 4,000, from time 0": partial(value, table.head(4_000)),
        "`risk`, 2,000 rows in unknown clusters": partial(risk, unknown),
        "`lifetime_value` of these": partial(value, unknown, landmark="churn_time"),
        "Copula, lifetime contrast with waning": partial(copula.contrast, waning=WANING, **gain),
        "Illness-death, lifetime contrast, five ages": partial(
            ill.contrast, population=five, **gain
        ),
        "The same with age in the formula": partial(by_age.contrast, population=five, **gain),
        "Illness-death, monthly trace with waning": partial(
            ill.cohort_trace, "rx", ARMS, waning=WANING, **monthly
        ),
    }


def score(folder: str, rows: str, out: str) -> None:
    """Time each case: the quickest of up to three runs, after the compiled loop has loaded."""
    asked, results = cases(Path(folder), int(rows)), {}
    asked["`lifetime_value` of 4,000, from time 0"]()
    for name, predict in asked.items():
        result, cpu, _ = timed(predict)
        for _ in range(2 if cpu < 8 else 0):
            cpu = min(cpu, timed(predict)[1])
        results[name] = cpu, getattr(result, "summary", result.table)[["mean", "lower", "upper"]]
    Path(folder, out).write_bytes(pickle.dumps(results))


def speed(release: Path, folder: Path, rows: int) -> None:
    """Predict from the release's fits with both, side by side, so that they meet the same load."""
    finish(start(release, "score", folder, rows, "old"), start(ROOT, "score", folder, rows, "new"))
    old, new = (pickle.loads((folder / name).read_bytes()) for name in ("old", "new"))
    header(
        "Prediction", "CPU seconds", "Release", "Times as quick", "Largest gap in a mean, in SDs"
    )
    for name, (cpu, now) in new.items():
        then, was = old[name]
        # A row that has ended has no interval, and so is not compared.
        sd = (was["upper"] - was["lower"]) / 3.92
        row(name, cpu, then, then / cpu, float((abs(now - was)["mean"] / sd[sd > 1e-9]).max()))


def all_patients() -> list[float]:
    """Return the CPU seconds of a fit and of its lifetime contrast, and the peak memory."""
    fitting = partial(bs.fit, colon_model("rx + age"), bs.datasets.colon(), seed=1, progress=False)
    fitting()  # This loads the kernel.
    fit, cpu, _ = timed(fitting)
    contrast = timed(partial(fit.contrast, "rx", ARMS, 40 * YEAR, waning=WANING, **QALYS))[1]
    return [cpu, contrast, contrast / cpu, peak_gb()]


def daily_ratios(folder: Path, days: int) -> list[float]:
    """Return the CPU seconds and the peak memory of a hazard ratio on each of some days."""
    fit, times = bs.load(folder / "copula.nc"), np.linspace(1, 10 * YEAR, days)
    return [timed(partial(fit.hazard_ratio, "rx", ARMS, times, waning=WANING))[1], peak_gb()]


def populations(folder: Path) -> None:
    """Print what all patients cost under all draws, and that memory stays level with the times."""
    header("All 929 patients, with waning", "Fit, CPU seconds", "Contrast", "Ratio", "Peak GB")
    row("Illness-death with age in the formula", *in_new_process(all_patients))
    header("Times of a hazard ratio under waning", "CPU seconds", "Peak GB")
    for days in (1_000, 3_650, 10_000):
        row(f"{days:,}", *in_new_process(daily_ratios, folder, days))


def command(arguments: list[str]) -> list[float]:
    """Run the command line, and return its CPU seconds and its peak memory."""
    from bayes_surv.cli import main

    def run() -> None:
        with redirect_stdout(sys.stderr), suppress(SystemExit):
            main(arguments)

    return [timed(run)[1], peak_gb()]


def streaming(folder: Path, rows: int, distinct: int) -> None:
    """Score a folder of files. Past the first, each repeats `distinct` customers, to save time."""
    import pyarrow.parquet

    size = min(rows, 100_000)
    table = customers(size)[1]
    (folder / "rows").mkdir()
    for part in range(rows // size):
        batch = table.iloc[np.arange(size) % distinct] if part else table
        batch = batch.assign(customer=part * size + np.arange(size))
        batch.to_parquet(folder / "rows" / f"part.{part}.parquet", index=False)
    out = folder / "scores.parquet"
    arguments = ["predict", str(folder / "customers.nc"), str(folder / "rows"), "--out", str(out)]
    arguments += ["--id", "customer", "--landmark", "churn_time", "--window", "12"]
    cost = in_new_process(command, arguments)
    header("Rows of a Parquet folder", "Rows written", "CPU seconds", "Peak GB")
    row(f"{rows:,}", f"{pyarrow.parquet.read_metadata(out).num_rows:,}", *cost)


def main() -> None:
    """Print every table."""
    parser = argparse.ArgumentParser(description=__doc__)
    parts = ["speed", "populations", "streaming"]
    parser.add_argument("parts", nargs="*", choices=parts, help="default: all")
    parser.add_argument("--release", type=Path, metavar="DIR", help="the source of release 0.4.0")
    parser.add_argument("--rows", type=int, default=100_000)
    parser.add_argument("--streamed", type=int, default=10_000_000)
    parser.add_argument("--distinct", type=int, default=1_000, help="in each streamed file")
    chosen = parser.parse_args()
    parts = chosen.parts or parts
    if "speed" in parts and not (chosen.release and (chosen.release / "bayes_surv").is_dir()):
        parser.error("The part `speed` needs --release, a folder that holds bayes_surv/.")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        release = chosen.release.resolve() if chosen.release else ROOT
        finish(start(release, "save_fits", folder))
        if "speed" in parts:
            speed(release, folder, chosen.rows)
        if "populations" in parts:
            populations(folder)
        if "streaming" in parts:
            streaming(folder, chosen.streamed, chosen.distinct)


if __name__ == "__main__":
    main()
