"""The fits that used to be slow, a first use, and R, each beside its rival in the same run."""

import argparse
import os
import resource
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import bayes_surv as bs
from benchmarks import textbook
from benchmarks.large import HERE, bmt, fitted
from benchmarks.measure import customers, header, row

_PATIENCE = 30
_FIRST = """
import bayes_surv as bs
names = ("relapse", "death")
endpoints = (bs.Endpoint(n, f"{n}_days", n, formula="disease + age") for n in names)
bs.fit(bs.Model(*endpoints, cluster="hospital"), bs.datasets.bmt(), progress=False).summary()
"""
_COXPH = """
library(survival)
rows <- read.csv(commandArgs(TRUE)[1])
spent <- system.time(
    fit <- coxph(Surv(churn_time, churn) ~ a + b + c + d + e + frailty(region), rows)
)
cat(spent[1] + spent[2], coef(fit)[1])
"""


def cases() -> dict[str, tuple[bs.Model, pd.DataFrame, int]]:
    """Return each model, with its table and its number of seeds."""
    colon = bs.datasets.colon()
    names = ("recurrence", "death")
    joint = bs.Model(*(bs.Endpoint(n, f"{n}_days", n, formula="rx + node4") for n in names))
    found = {"`bmt`": (*bmt(), 5), "`colon`": (joint, colon, 5)}
    found["1,000 customers in 200 regions"] = (*customers(1_000), 3)
    # Deaths are known to a quarter of a year.
    seen = colon["death_days"] // 91 * 91
    visits = colon.assign(after=seen, death_days=seen + 91 * colon["death"]).query("death_days > 0")
    for family in ("gamma", "generalised-gamma"):
        death = bs.Endpoint("death", "death_days", "death", formula="rx + age", baseline=family)
        found[family] = bs.Model(death), colon, 3
        found[f"{family}, intervals"] = bs.Model(death.replace(time_lower="after")), visits, 3
    trials = pd.read_csv(textbook.shared() / "data" / "ovarian_trials.csv").query("timeS <= timeT")
    for formula in ("trt", "trt + (trt | trialID)"):
        model = bs.Model(
            bs.Endpoint("PFS", "timeS", "statusS", formula=formula, composite=True),
            bs.Endpoint("OS", "timeT", "statusT", formula=formula),
            cluster="trialID",
        )
        found[f"Ovarian trials{', varying effects' * ('|' in formula)}"] = model, trials, 10
    return found


def fits(release: Path) -> None:
    """Print each case's median time under both releases.

    The earlier one takes 3 seeds, or 1 where it is slow, and is stopped at 30 times our time.
    """
    header("Fit", "CPU s", "Earlier", "Ratio", "Converged at the first attempt")
    for name, (model, table, seeds) in cases().items():
        new = fitted(HERE, model, table, seeds=seeds)
        old_seeds = 1 if "gamma" in name or "Ovarian" in name else 3
        limit = _PATIENCE * new["cpu"]
        old = fitted(release, model, table, seeds=old_seeds, limit=old_seeds * limit)
        stopped = f"over {limit:.0f}", f"under {1 / _PATIENCE:.2f}"
        earlier = (old["cpu"], new["cpu"] / old["cpu"]) if old else stopped
        row(name, new["cpu"], *earlier, f"{new['first_time']} of {seeds}")


def first_use(release: Path) -> None:
    """Print the CPU time of a new process with empty caches, up to the summary of `bmt`."""
    seconds = []
    for folder in (HERE, release):
        with tempfile.TemporaryDirectory() as cache:
            before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
            environment = os.environ | {"NUMBA_CACHE_DIR": cache, "PYTHONPATH": str(folder)}
            subprocess.run([sys.executable, "-c", _FIRST], cwd=folder, env=environment, check=True)
            seconds.append(sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before)
    header("Empty caches", "CPU s", "Earlier", "Ratio")
    row("The first result", *seconds, seconds[0] / seconds[1])


def beside_r() -> None:
    """Print a shared-frailty posterior for 100,000 rows beside coxph's point estimate."""
    if not shutil.which("Rscript"):
        print("R is not installed.")
        return
    joint, table = customers(100_000)
    ours = fitted(HERE, joint.replace(endpoints=joint.endpoints[1:]), table)
    with tempfile.TemporaryDirectory() as folder:
        table.to_csv(path := Path(folder) / "table.csv")
        done = subprocess.run(["Rscript", "-e", _COXPH, path], stdout=subprocess.PIPE, check=True)
    seconds, effect = np.array(done.stdout.split(), float)
    header("100,000 rows in 200 clusters", "CPU s", "First coefficient", "Ratio")
    row("coxph with frailty()", seconds, effect, 1)
    row("The posterior", ours["cpu"], ours["mean"][0], ours["cpu"] / seconds)


def main() -> None:
    """Print the chosen tables."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", choices=["fits", "first", "r"], help="default: all")
    parser.add_argument("--release", type=Path, required=True, help="the earlier release's folder")
    chosen = parser.parse_args()
    release = chosen.release.resolve()
    parts = {"fits": lambda: fits(release), "first": lambda: first_use(release), "r": beside_r}
    for part in chosen.parts or parts:
        parts[part]()


if __name__ == "__main__":
    main()
