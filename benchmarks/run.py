"""Speed and memory of fitting, checking and predicting, beside the textbook programs."""

import argparse
import os
import platform
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np

import bayes_surv as bs
from bayes_surv.data.prepare import prepare
from bayes_surv.inference import sampling
from bayes_surv.inference.fitted import library_versions
from bayes_surv.inference.posterior import Posterior, Sampled
from bayes_surv.inference.targets import compile_target
from bayes_surv.model.event_counts import EventCounts
from benchmarks import models, textbook
from benchmarks.measure import (
    customers,
    header,
    in_new_process,
    least_ess,
    one_core,
    peak_gb,
    row,
    timed,
)

SEEDS = [1, 2, 3]
# About one fit in ten has to lengthen its chains, which three seeds would not average out.
QUICK_SEEDS = 25
AFTER_FITTING: dict[str, Callable[[bs.Fit], Any]] = {
    "risk": lambda fit: fit.risk(fit.data, "churn_time", 12, progress=False),
    "lifetime value": lambda fit: fit.lifetime_value(
        fit.data,
        36,
        {"event-free": 50, "downgrade": 20},
        0.007,
        landmark="churn_time",
        progress=False,
    ),
    "check": lambda fit: fit.check(progress=False),
    "loo": lambda fit: fit.loo(progress=False),
}


def textbook_model() -> bs.Model:
    """Return the model of the textbook programs."""
    columns = {"relapse": ("t.event", "event"), "death": ("t.death", "death")}
    endpoints = (
        bs.Endpoint(name, *own, formula="CXCL12", baseline=bs.Piecewise(10))
        for name, own in columns.items()
    )
    return bs.Model(*endpoints, cluster="group", dependence="1", grid_reading="exact")


def fit_ovarian(seed: int) -> bs.Fit:
    """Read and fit the ovarian data."""
    table = bs.read_table(textbook.shared() / "data" / "ovarian.csv")
    return bs.fit(textbook_model(), table, seed=seed, progress=False)


def built_rate() -> float:
    """Return the median ESS per CPU second of sampling `bs.build`'s model with `pm.sample`."""
    import arviz
    import nutpie
    import pymc as pm

    sample, spent, rates = nutpie.sample, [], []

    def clocked(*arguments: Any, **options: Any) -> Any:
        result, cpu, _ = timed(lambda: sample(*arguments, **options))
        spent.append(cpu)
        return result

    nutpie.sample = clocked
    built = bs.build(textbook_model(), bs.read_table(textbook.shared() / "data" / "ovarian.csv"))
    for seed in SEEDS:
        idata = pm.sample(chains=4, model=built, random_seed=seed, progressbar=False, quiet=True)
        ess = arviz.ess(idata, var_names=["beta_relapse", "beta_death", "tau", "eta", "alpha"])
        rates.append(min(float(own.min()) for own in ess.data_vars.values()) / spent[-1])
    return median(rates)


def second_fits() -> list[float]:
    """Return the median ESS per CPU second of sampling, and of a whole fit.

    Sampling counts what the textbook's does: the warm-up and the draws, with the search for the
    mode. It leaves out reading the table, compiling, and the verdict.
    """
    judged, ladder, spent = Posterior.judged, sampling._ladder, []

    def clocked_ladder(*arguments: Any) -> Iterator[Sampled]:
        attempts = ladder(*arguments)
        while True:
            attempt, cpu, _ = timed(partial(next, attempts))
            spent.append(cpu)
            yield attempt

    def clocked_verdict(*arguments: Any) -> Sampled:
        result, cpu, _ = timed(partial(judged, *arguments))
        spent.append(-cpu)
        return result

    sampling._ladder, Posterior.judged = clocked_ladder, clocked_verdict
    table, rates = bs.read_table(textbook.shared() / "data" / "ovarian.csv"), []
    for seed in range(1 + QUICK_SEEDS):
        spent.clear()
        fit, cpu, _ = timed(partial(bs.fit, textbook_model(), table, seed=seed, progress=False))
        rates.append([least_ess(fit) / sum(spent), least_ess(fit) / cpu])
    return np.median(rates[1:], axis=0).tolist()  # The first fit pays for the imports.


def new_process(cache: str) -> float:
    """Return the wall seconds of a new process that fits the ovarian data on one core."""
    command = [sys.executable, "-c", "from benchmarks.run import *; fit_ovarian(1).summary()"]
    start = time.perf_counter()
    subprocess.run(
        command, check=True, env=os.environ | {"NUMBA_CACHE_DIR": cache}, preexec_fn=one_core
    )
    return time.perf_counter() - start


def ovarian() -> None:
    """Compare with the textbook programs."""
    runs = [textbook.pymc(seed) for seed in SEEDS]
    # The first run may have had a cold cache, so the quickest is the fair one to compare with.
    rate, wall = median(run["rate"] for run in runs), min(run["wall"] for run in runs)
    with tempfile.TemporaryDirectory() as cache:
        cold, warm = new_process(cache), new_process(cache)
    sampled, whole = in_new_process(second_fits)
    header("New process, one core", "Wall seconds", "Against textbook PyMC")
    row("bayes_surv, cold cache", cold, cold / wall)
    row("bayes_surv, warm cache", warm, warm / wall)
    row("Textbook PyMC, warm cache", wall, 1)
    header("Ovarian", "Effective draws per CPU second", "Against textbook PyMC")
    row("bayes_surv, sampling", sampled, sampled / rate)
    row("bayes_surv, a whole fit", whole, whole / rate)
    built = in_new_process(built_rate)
    row("`pm.sample` on `bs.build`, sampling", built, built / rate)
    row("Textbook PyMC, sampling", rate, 1)
    if stan := textbook.stan(SEEDS[0]):
        row("Textbook Stan, sampling (one seed)", stan, stan / rate)


def gradients() -> None:
    """Time one gradient of the kernel and of the plain graph."""
    header("Subjects", "Kernel, ns per subject", "Plain graph, ns per subject", "Ratio")
    for size in (1_000, 10_000, 100_000):
        model, table = customers(size)
        made = prepare(
            model.replace(
                endpoints=[e.replace(baseline=bs.Piecewise(30)) for e in model.endpoints]
            ),
            table,
        )
        costs, calls = [], max(5, 2_000_000 // size)
        for backend in ("auto", "pytensor"):
            target = compile_target(
                made.resolved, made.subjects, EventCounts.of(made.resolved, made.subjects), backend
            )
            x = np.random.default_rng(0).uniform(-1, 1, target.size)
            rounds = (
                timed(lambda t=target, x=x, n=calls: [t.log_density(x) for _ in range(n)])[1]
                for _ in range(3)
            )
            costs.append(min(rounds) / calls / size * 1e9)
        row(f"{size:,}", *costs, costs[1] / costs[0])


def fit_customers(path: Path) -> float:
    """Fit and save 100,000 customers, with the kernel loaded and the imports done beforehand."""
    fit_ovarian(0)
    model, table = customers(100_000)
    fit, cpu, _ = timed(lambda: bs.fit(model, table, seed=1, progress=False))
    fit.save(path)
    return cpu


def use_fit(path: Path, task: str) -> tuple[float, float]:
    """Load a fit, and return one task's CPU seconds and the peak memory."""
    fit = bs.load(path)
    return timed(lambda: AFTER_FITTING[task](fit))[1], peak_gb()


def after_fitting() -> None:
    """Time the steps that follow a fit of 100,000 customers."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "fit.nc"
        fitting = in_new_process(fit_customers, path)
        header("For 100,000 subjects", "CPU seconds", "Against the fit", "Peak GB")
        for task in AFTER_FITTING:
            cpu, peak = in_new_process(use_fit, path, task)
            row(task, cpu, cpu / fitting, peak)


def main() -> None:
    """Print every table."""
    parser = argparse.ArgumentParser(description=__doc__)
    parts = {
        "ovarian": ovarian,
        "models": models.variants,
        "gradients": gradients,
        "grids": models.grids,
        "illness-death": models.illness_death,
        "after-fitting": after_fitting,
    }
    parser.add_argument("parts", nargs="*", choices=list(parts), help="default: all")
    chosen = parser.parse_args()
    info = Path("/proc/cpuinfo")
    names = (
        [line for line in info.read_text().splitlines() if "model name" in line]
        if info.exists()
        else []
    )
    print(
        names[0].partition(": ")[2] if names else platform.processor(),
        f"({os.cpu_count()} logical cores)",
    )
    print(", ".join(f"{name} {version}" for name, version in library_versions().items()))
    for part in chosen.parts or parts:
        parts[part]()


if __name__ == "__main__":
    main()
