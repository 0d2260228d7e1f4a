"""What the benchmarks share: simulated customers, clocks, and fresh processes."""

import multiprocessing
import os
import resource
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import bayes_surv as bs

HEADLINE = "beta_(?:relapse|death|downgrade|churn)|tau|eta|alpha"


def customers(count: int) -> tuple[bs.Model, pd.DataFrame]:
    """Return the default model, and customers in 200 regions with 5 covariates."""
    rng, names = np.random.default_rng(1), list("abcde")
    table = pd.DataFrame(rng.normal(size=(count, 5)), columns=names)
    table["a"], table["region"] = rng.integers(0, 2, count), rng.integers(0, 200, count)
    endpoints = (
        bs.Endpoint(name, f"{name}_time", name, formula=" + ".join(names))
        for name in ("downgrade", "churn")
    )
    model = bs.Model(*endpoints, cluster="region", time_unit="months")
    truth = {"hazard_downgrade": 0.04, "hazard_churn": 0.03, "eta": 0.3, "tau": 0.5}
    truth |= {"beta_downgrade": [-0.5, 0.3, 0.1, 0, -0.2], "beta_churn": [-0.3, 0.2, 0, 0.1, -0.1]}
    return model, bs.simulate(model, table, truth, censoring=rng.uniform(0, 72, count), seed=2)


def timed[T](work: Callable[[], T]) -> tuple[T, float, float]:
    """Return the result of `work`, with its CPU and wall seconds."""
    cpu, wall = time.process_time(), time.perf_counter()
    result = work()
    return result, time.process_time() - cpu, time.perf_counter() - wall


def peak_gb() -> float:
    """Return the most memory that this process has held."""
    if sys.platform == "darwin":
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e9
    # On Linux, getrusage would count the parent's peak too.
    status = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    return int(status["VmHWM"].split()[0]) * 1024 / 1e9


def in_new_process(work: Callable[..., Any], *arguments: Any) -> Any:
    """Run `work` where its peak memory is its own."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(work, *arguments).result()


def one_core() -> None:
    """Pin this process to one core, where the system allows."""
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})


def row(*cells: object) -> None:
    """Print a row of a Markdown table."""
    print("|", " | ".join(map(_cell, cells)), "|", flush=True)


def _cell(value: object) -> str:
    if not isinstance(value, float):
        return str(value)
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def header(*cells: str) -> None:
    """Start a Markdown table."""
    print()
    row(*cells)
    row(*("---" for _ in cells))


def least_ess(fit: bs.Fit) -> float:
    """Return the least bulk ESS of the betas, tau, eta and alpha."""
    table = fit.diagnostics().table
    return float(table.loc[table["parameter"].str.match(HEADLINE), "ess_bulk"].min())
