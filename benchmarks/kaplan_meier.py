"""Time Kaplan-Meier against lifelines, and check that both give the same numbers.

    python benchmarks/kaplan_meier.py [--python PYTHON_WITH_LIFELINES]

lifelines needs an older pandas, so it runs in an environment of its own: the one given, or
`.venv-lifelines`, which is made on first use. Each side runs this file as a worker on the same
arrays. Times are CPU seconds, without imports. The exit status is 1 if a target is missed.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
import venv
from collections.abc import Callable
from pathlib import Path

import numpy as np

ROOT = Path(__file__).resolve().parents[1]
GRID = np.linspace(0, 1500, 100)
# Name: shape, how many times faster we must be, and how many runs the best is taken from.
CASES = {
    "1,000,000 rows, distinct times, with limits": ((1_000_000,), 5, 5),
    "1,000,000 rows, whole days, with limits": ((1_000_000,), 5, 5),
    "4,000 replicates of 1,000 rows": ((4000, 1000), 100, 1),
}

type Estimator = Callable[[np.ndarray, np.ndarray], np.ndarray]


def ours() -> tuple[Estimator, Estimator]:
    """Return functions for one curve with its limits, and for a batch of curves, on `GRID`."""
    from bayes_surv import batched_kaplan_meier, kaplan_meier

    def single(times: np.ndarray, event: np.ndarray) -> np.ndarray:
        table = kaplan_meier(times, event).table
        rows = np.searchsorted(table["time"], GRID[1:], "right") - 1
        return table.iloc[rows][["survival", "lower", "upper"]].to_numpy()

    return single, lambda times, event: batched_kaplan_meier(times, event, GRID)


def lifelines() -> tuple[Estimator, Estimator]:
    """Return the same two functions, made with lifelines."""
    from lifelines import KaplanMeierFitter

    def single(times: np.ndarray, event: np.ndarray) -> np.ndarray:
        fit = KaplanMeierFitter().fit(times, event)
        rows = np.searchsorted(fit.timeline, GRID[1:], "right") - 1
        return np.hstack([fit.survival_function_.iloc[rows], fit.confidence_interval_.iloc[rows]])

    def batch(times: np.ndarray, event: np.ndarray) -> np.ndarray:
        fits = (KaplanMeierFitter().fit(*pair) for pair in zip(times, event, strict=True))
        return np.array([fit.survival_function_at_times(GRID) for fit in fits])

    return single, batch


def work(side: str, folder: Path) -> None:
    """Run every case for one side, and save its values and its best CPU time."""
    single, batch = {"ours": ours, "lifelines": lifelines}[side]()
    for number, (shape, _, runs) in enumerate(CASES.values()):
        with np.load(folder / f"{number}.npz") as saved:
            times, event = saved["times"], saved["event"]
        seconds = []
        for _ in range(runs):
            start = time.process_time()
            values = (single if len(shape) == 1 else batch)(times, event)
            seconds.append(time.process_time() - start)
        np.savez(folder / f"{side}-{number}.npz", values=values, seconds=min(seconds))


def own_environment() -> Path:
    """Return the Python of `.venv-lifelines`, after installing lifelines there."""
    folder = ROOT / ".venv-lifelines"
    python = folder / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
    if not python.exists():
        venv.create(folder, with_pip=True)
    subprocess.run([python, "-m", "pip", "install", "--quiet", "lifelines==0.30.3"], check=True)
    return python


def compare(python: Path, folder: Path) -> bool:
    """Print a Markdown table of both sides' times, and tell whether every target is met."""
    rng = np.random.default_rng(0)
    for number, (name, (shape, _, _)) in enumerate(CASES.items()):
        latent, censoring = 600 * rng.weibull(1.3, shape), rng.uniform(0, 2000, shape)
        times = np.minimum(latent, censoring)
        times = np.ceil(times) if "whole days" in name else times
        np.savez(folder / f"{number}.npz", times=times, event=latent <= censoring)
    for side, interpreter in {"ours": sys.executable, "lifelines": python}.items():
        subprocess.run([interpreter, __file__, "--worker", side, folder], check=True)

    print("| Case | bayes_surv (s) | lifelines (s) | Ratio | Target | Largest difference |")
    print("|---|---|---|---|---|---|")
    passed = True
    for number, (name, (_, target, _)) in enumerate(CASES.items()):
        a, b = (dict(np.load(folder / f"{side}-{number}.npz")) for side in ("ours", "lifelines"))
        ratio, gap = b["seconds"] / a["seconds"], np.abs(a["values"] - b["values"]).max()
        seconds = f"{a['seconds']:.3f} | {b['seconds']:.3f}"
        print(f"| {name} | {seconds} | {ratio:.1f} | {target} | {gap:.0e} |")
        # lifelines merges no near ties, which random times have by chance.
        passed &= bool(ratio >= target and gap < 1e-4)
    return passed


def main() -> None:
    """Run the comparison, or one side of it."""
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--python", type=Path, help="a Python that has lifelines")
    parser.add_argument("--worker", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.worker:
        work(options.worker[0], Path(options.worker[1]))
        return
    with tempfile.TemporaryDirectory() as folder:
        sys.exit(not compare(options.python or own_environment(), Path(folder)))


if __name__ == "__main__":
    main()
