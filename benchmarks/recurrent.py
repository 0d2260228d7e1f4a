"""Time recurrent events beside the default fit to colon, and as the subjects grow.

Run `python -m benchmarks.recurrent`. With BAYES_SURV_SHARED set, it also fits `readmission.csv`.
"""

import os
from pathlib import Path

import pandas as pd

import bayes_surv as bs
from benchmarks.measure import header, in_new_process, peak_gb, row, timed
from validation.recurrent import MODEL, trial

SIZES = (1_000, 10_000, 100_000)


def seconds(model: bs.Model, table: pd.DataFrame, seeds: int = 5) -> float:
    """Return the median CPU seconds to a passed verdict."""
    runs = [timed(lambda s=s: bs.fit(model, table, seed=s, progress=False)) for s in range(seeds)]
    assert all(fit.diagnostics().passed for fit, _, _ in runs)
    return float(pd.Series([cpu for _, cpu, _ in runs]).median())


def large(size: int) -> tuple[int, float, float]:
    """Return the rows, CPU seconds and gigabytes of a fit to so many subjects."""
    seconds(MODEL, trial(0, 1.0), seeds=1)  # loads the compiled code
    table = trial(1, 1.0, size)
    return len(table), seconds(MODEL, table, seeds=1), peak_gb()


def main() -> None:
    """Print both tables."""
    names = ("recurrence", "death")
    colon = bs.Model(*(bs.Endpoint(name, f"{name}_days", name, formula="rx") for name in names))
    fits = {"colon": (colon, bs.datasets.colon()), "300 simulated": (MODEL, trial(0, 2.0))}
    if shared := os.environ.get("BAYES_SURV_SHARED"):
        table = pd.read_csv(Path(shared) / "data" / "readmission.csv")
        for formula in ("chemo", "chemo + female + dukes + C(charlson)"):
            endpoints = [endpoint.replace(formula=formula) for endpoint in MODEL.endpoints]
            fits[f"readmission, {formula}"] = (MODEL.replace(endpoints=endpoints), table)
    header("Fit", "CPU seconds", "Times colon")
    found = {name: seconds(*fit) for name, fit in fits.items()}
    for name, cpu in found.items():
        row(name, cpu, cpu / found["colon"])
    header("Subjects", "Rows", "CPU seconds", "ms a subject", "Peak GB")
    for size in SIZES:
        rows, cpu, memory = in_new_process(large, size)
        row(f"{size:,}", f"{rows:,}", cpu, 1000 * cpu / size, memory)


if __name__ == "__main__":
    main()
