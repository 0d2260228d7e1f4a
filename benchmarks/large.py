"""Fits of many rows, clusters and covariates, against an earlier release in the same run."""

import argparse
import json
import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import pandas as pd

import bayes_surv as bs
from bayes_surv.spec.python_source import source
from benchmarks.measure import customers, header, in_new_process, row, timed
from validation import designs

# It runs under either release, so it uses only what both have.
_FIT = """
import json, resource, sys, time
import arviz, pandas as pd
import bayes_surv as bs

model, table = eval(sys.argv[1]), pd.read_parquet(sys.argv[2])
options = json.loads(sys.argv[3])
small = bs.Model(bs.Endpoint("death", "death_days", "death", formula="rx"))
bs.fit(small, bs.datasets.colon(), seed=1, progress=False)
if limit := options.pop("limit", None):
    resource.setrlimit(resource.RLIMIT_CPU, (round(time.process_time() + limit),) * 2)
seconds, first_time = [], 0
for seed in range(1, 1 + options.pop("seeds", 1)):
    cpu, wall = time.process_time(), time.perf_counter()
    fit = bs.fit(model, table, seed=seed, progress=False, **options)
    seconds.append([time.process_time() - cpu, time.perf_counter() - wall])
    first_time += fit.diagnostics().passed and not fit.diagnostics().retried
peak = next(line for line in open("/proc/self/status") if line.startswith("VmHWM"))
verdict, posterior = fit.diagnostics(), fit.idata.posterior.to_dataset()
posterior = posterior[[name for name in posterior if not name.startswith(("hazard", "rough"))]]
flat = lambda own: [float(x) for name in sorted(own) for x in own[name].to_numpy().ravel()]
axes = ("chain", "draw")
print(json.dumps({
    "seconds": seconds, "first_time": first_time, "gb": int(peak.split()[1]) * 1024 / 1e9,
    "verdict": "failed" if not verdict.passed else "retried" if verdict.retried else "passed",
    "sampler": getattr(verdict, "sampler", "nuts"), "draws": posterior.sizes["draw"],
    "mean": flat(posterior.mean(axes)), "sd": flat(posterior.std(axes)),
    "error": flat(arviz.mcse(posterior)) if posterior.sizes.get("cluster", 0) < 1000 else [],
}))
"""
HERE = Path(__file__).parents[1]


def fitted(release: Path, model: bs.Model, table: pd.DataFrame, **options: Any) -> dict[str, Any]:
    """Fit in a new process, by the release in the given folder, and return what it measured.

    That is nothing if the fit was stopped at its `limit` of CPU seconds.
    """
    with tempfile.TemporaryDirectory() as folder:
        table.to_parquet(path := Path(folder) / "table.parquet")
        command = [sys.executable, "-c", _FIT, source(model), path, json.dumps(options)]
        environment = os.environ | {"PYTHONPATH": str(release)}
        done = subprocess.run(command, cwd=release, env=environment, stdout=subprocess.PIPE)
    if done.returncode == -signal.SIGKILL and "limit" in options:
        return {}
    done.check_returncode()
    found = {
        name: np.array(own) if isinstance(own, list) else own
        for name, own in json.loads(done.stdout).items()
    }
    return found | dict(
        zip(("cpu", "wall"), np.median(found["seconds"], axis=0).tolist(), strict=True)
    )


def pairs(clusters: int) -> tuple[bs.Model, pd.DataFrame]:
    """Return the default model, and clusters of two."""
    subjects, model = designs.subjects(clusters, 2), designs.model()
    return model, bs.simulate(model, subjects, designs.TRUTH, censoring=designs.censoring, seed=1)


def bmt() -> tuple[bs.Model, pd.DataFrame]:
    """Return the default model of 137 patients in four hospitals."""
    names = ("relapse", "death")
    endpoints = (bs.Endpoint(n, f"{n}_days", n, formula="disease + age") for n in names)
    return bs.Model(*endpoints, cluster="hospital"), bs.datasets.bmt()


def rows(release: Path, sizes: list[int], patience: float | None) -> None:
    """Print the default fit of each size under both releases, and the quick approximation."""
    header("Subjects", "CPU s", "Earlier", "Ratio", "Peak GB", "Draws a chain", "Verdict", "Means")
    quick = []
    for size in sizes:
        case, seeds = customers(size), 5 if size < 5000 else 1
        new = fitted(HERE, *case, seeds=seeds)
        limit = patience and patience * new["cpu"]
        old = fitted(release, *case, seeds=seeds, limit=limit)
        if not old:
            stopped = f"stopped at {limit:,.0f}", f"under {new['cpu'] / limit:.2f}"
            row(f"{size:,}", new["cpu"], *stopped, new["gb"], new["draws"], new["verdict"], "")
            continue
        z = (new["mean"] - old["mean"]) / np.hypot(new["error"], old["error"])
        agreement = f"{np.sqrt(np.mean(z**2)):.2f} and {abs(z).max():.1f}"
        times = new["cpu"], old["cpu"], new["cpu"] / old["cpu"]
        row(f"{size:,}", *times, new["gb"], new["draws"], new["verdict"], agreement)
        if size == 100_000:
            quick.append((f"{size:,} customers", case, old))
    print("\nMeans: the root mean square and the largest of their gaps, in Monte Carlo errors.")
    header("Laplace", "CPU s", "Against the earlier fit", "Sampler", "Means, in SDs", "SDs")
    hard = [("bmt", bmt(), None), ("500 clusters of 2", pairs(500), None)] if quick else []
    for name, case, old in [*quick, *hard]:
        own = fitted(HERE, *case, method="laplace")
        cells: list[object] = [own["cpu"] / old["cpu"] if old else "", own["sampler"], "", ""]
        if own["sampler"] == "laplace":
            exact = fitted(HERE, *case, draws=2000)
            cells[2] = float((abs(own["mean"] - exact["mean"]) / exact["sd"]).max())
            cells[3] = f"{abs(own['sd'] / exact['sd'] - 1).max():.1%}"
        row(name, own["cpu"], *cells)


def clusters() -> None:
    """Print the fits of many clusters of two."""
    header("Clusters of 2", "CPU s", "Peak GB", "Draws a chain", "Verdict")
    for count in (2_000, 20_000):
        own = fitted(HERE, *pairs(count))
        row(f"{count:,}", own["cpu"], own["gb"], own["draws"], own["verdict"])


def covariates() -> None:
    """Print the fits of 10,000 customers with further covariates that have no effect."""
    model, table = customers(10_000)
    header("Covariates", "CPU s", "Ratio", "Verdict")
    first = None
    for count in (100, 300):
        noise = np.random.default_rng(3).normal(size=(len(table), count - 5))
        wide = table.join(pd.DataFrame(noise).add_prefix("x"))
        formula = " + ".join([*"abcde", *wide.columns[5 - count :]])
        endpoints = [own.replace(formula=formula) for own in model.endpoints]
        own = fitted(HERE, model.replace(endpoints=endpoints), wide)
        first = first or own["cpu"]
        row(count, own["cpu"], own["cpu"] / first, own["verdict"])


def months(total: int) -> tuple[bs.Model, pd.DataFrame]:
    """Return about so many customer-months, with a usage that changes every month."""
    rng, count = np.random.default_rng(1), round(total / 20.4)
    planned = pd.DataFrame(
        {"id": np.arange(count).repeat(48), "start": np.tile(np.arange(48.0), count)}
    )
    planned["usage"] = rng.normal(size=len(planned))
    planned["plan"], planned["region"] = planned["id"] % 2, planned["id"] // 2 % 20
    names = ("downgrade", "churn")
    model = bs.Model(
        *(bs.Endpoint(n, f"{n}_time", n, formula="plan + usage") for n in names),
        cluster="region",
        subject="id",
        start="start",
        time_grid=1,
    )
    truth = {"hazard_downgrade": 0.02, "hazard_churn": 0.015, "eta": 0.2, "tau": 0.3}
    truth |= {"beta_downgrade": [-0.3, -0.3], "beta_churn": [-0.2, -0.5]}
    return model, bs.simulate(model, planned, truth, censoring=rng.integers(4, 49, count), seed=2)


def _cohort_seconds() -> dict[int, float]:
    shares = pd.DataFrame({"year": range(8), "retained": [100, 63, 47, 38, 33, 29, 26, 24]})
    endpoint = bs.Endpoint("churn", "time", "event", baseline="beta-geometric")
    model, seconds = bs.Model(endpoint, weights="count"), {1_000: [], 1_000_000: []}
    for seed in range(10):
        for size, own in seconds.items():
            counts = shares.assign(retained=shares["retained"] * size // 100)
            table = bs.from_retention(counts, values="counts")
            own.append(timed(lambda t=table, s=seed: bs.fit(model, t, seed=s, progress=False))[1])
    return {size: median(own[1:]) for size, own in seconds.items()}


def over_time() -> None:
    """Print the fits of covariates that change, and of a table of counts."""
    header("Customer-months", "CPU s", "CPU s per 100,000", "Peak GB", "Verdict")
    for total in (100_000, 1_000_000):
        model, table = months(total)
        own = fitted(HERE, model, table)
        row(f"{len(table):,}", own["cpu"], own["cpu"] / len(table) * 1e5, own["gb"], own["verdict"])
    header("Customers in a table of counts", "CPU s", "Ratio")
    seconds = in_new_process(_cohort_seconds)
    for size, own in seconds.items():
        row(f"{size:,}", own, own / seconds[1_000])


def main() -> None:
    """Print the chosen tables."""
    names = ["rows", "clusters", "covariates", "over-time"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", choices=names, help="default: all")
    parser.add_argument("--release", type=Path, required=True, help="the earlier release's folder")
    parser.add_argument("--sizes", type=int, nargs="+", default=[1_000, 10_000, 100_000])
    parser.add_argument("--patience", type=float, help="stop the earlier fit at this ratio")
    chosen = parser.parse_args()
    release = chosen.release.resolve()
    parts = [
        lambda: rows(release, chosen.sizes, chosen.patience),
        clusters,
        covariates,
    ]
    for name, part in zip(names, [*parts, over_time], strict=True):
        if name in (chosen.parts or names):
            part()


if __name__ == "__main__":
    main()
