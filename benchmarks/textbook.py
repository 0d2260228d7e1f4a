"""Run the textbook PyMC and Stan programs, which the folder in BAYES_SURV_SHARED holds."""

import json
import os
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.measure import one_core

PIECES = 10


def shared() -> Path:
    """Return the folder with `data/ovarian.csv` and `baselines/`."""
    if "BAYES_SURV_SHARED" not in os.environ:
        sys.exit("Set BAYES_SURV_SHARED to the folder that holds data/ and baselines/.")
    return Path(os.environ["BAYES_SURV_SHARED"]).resolve()


def pymc(seed: int) -> dict[str, float]:
    """Run the PyMC program in a new process on one core."""
    program, data = shared() / "baselines" / "textbook_pymc.py", shared() / "data" / "ovarian.csv"
    start = time.perf_counter()
    command = [sys.executable, str(program), str(data), str(seed)]
    run = subprocess.run(command, capture_output=True, text=True, check=True, preexec_fn=one_core)
    result = json.loads(run.stdout.splitlines()[-1])
    return {
        "wall": time.perf_counter() - start,
        "rate": result["min_ess_bulk"] / result["sample_cpu_s"],
    }


def stan(seed: int) -> float | None:
    """Return the Stan program's effective draws per CPU second, or None if CMDSTAN is not set."""
    if "CMDSTAN" not in os.environ:
        return None
    import arviz

    with tempfile.TemporaryDirectory() as name:
        folder, chains = Path(name), []
        shutil.copy(shared() / "baselines" / "textbook.stan", folder)
        build = ["make", str(folder / "textbook")]
        subprocess.run(build, cwd=os.environ["CMDSTAN"], check=True, stdout=subprocess.DEVNULL)
        data = _stan_data()
        (folder / "data.json").write_text(json.dumps(data))
        # From Stan's own random start, the cumulative hazards overflow.
        start = {"level": data["crude_log_rate"], "step_sd": [0.1, 0.1], "tau": 0.3, "alpha": 0.5}
        (folder / "start.json").write_text(json.dumps(start))
        before = _children_cpu()
        for chain in range(1, 5):
            command = f"./textbook sample id={chain} random seed={seed} data file=data.json"
            command += " init=start.json"
            subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)
            chains.append(pd.read_csv(folder / "output.csv", comment="#"))
    names = chains[0].filter(regex="^(beta|tau|frailty_sd|alpha)").columns
    least = min(float(arviz.ess(np.array([own[name] for own in chains]))) for name in names)
    return least / (_children_cpu() - before)


def _stan_data() -> dict[str, object]:
    table = pd.read_csv(shared() / "data" / "ovarian.csv")
    cluster, labels = pd.factorize(table["group"])
    endpoints = []
    for time_column, event_column in (("t.event", "event"), ("t.death", "death")):
        times, event = table[time_column].to_numpy(), table[event_column].to_numpy()
        starts = np.append(0, np.quantile(times[event == 1], np.arange(1, PIECES) / PIECES))
        piece = np.searchsorted(starts[1:], times)
        rate = np.log(event.sum() / times.sum())
        endpoints.append([event, times - starts[piece], piece + 1, np.diff(starts), rate])
    names = ("event", "into", "piece", "width", "crude_log_rate")
    data = {name: np.array(own).tolist() for name, *own in zip(names, *endpoints, strict=True)}
    sizes = {"N": len(table), "G": len(labels), "P": 1, "K": PIECES}
    return (
        data
        | sizes
        | {"X": table[["CXCL12"]].to_numpy().tolist(), "cluster": (cluster + 1).tolist()}
    )


def _children_cpu() -> float:
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
