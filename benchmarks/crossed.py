"""Every method on models that cover every pair of options. It prints the slowest cells.

Each cell is CPU time as a ratio to the default model's fit of as many rows.
"""

import argparse
import contextlib
import io
import tempfile
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import bayes_surv as bs
from bayes_surv.cli import main as command
from benchmarks.measure import header, row, timed
from tests.analysis import covering

_DEFAULT = ("clayton", "piecewise", "frailty", None, "exact", None)
_LIMIT = 15
_TIMES = [0.5, 2.0, 5.0]


def methods(fit: bs.Fit, asked: dict[str, Any], folder: Path) -> dict[str, Callable[[], Any]]:
    """Return the calls of a user's job, in Python and by the command. `asked` are options."""
    saved, new = str(folder / "fit.nc"), folder / "new.csv"
    rows = fit.data.head(100)
    rows.to_csv(new, index=False)
    out = ["--out", str(folder / "out.csv")]
    return {
        "summary": fit.summary,
        "save": partial(fit.save, saved),
        "check": partial(fit.check, progress=False),
        "loo": partial(fit.loo, progress=False),
        "prior_sensitivity": fit.prior_sensitivity,
        "survival of 100": partial(fit.survival, rows, _TIMES, **asked),
        "risk of 100": partial(fit.risk, rows, 1, 2, **asked),
        "lifetime_value of 100": partial(fit.lifetime_value, rows, 5, 1, **asked),
        "contrast": partial(fit.contrast, "arm", [0, 1], times=_TIMES, **asked),
        "hazard_ratio": partial(fit.hazard_ratio, "arm", [0, 1], progress=False),
        "report": partial(fit.report, folder / "report.html", progress=False),
        "bayes-surv predict": partial(run, "predict", saved, str(new), "--times", "2", *out),
    }


def run(*arguments: str) -> None:
    """Run the command in this process, which leaves out the time of its imports."""
    with contextlib.redirect_stdout(io.StringIO()), contextlib.suppress(SystemExit):
        command(list(arguments))


def cells(case: tuple[Any, ...], rows: int, unit: float) -> dict[str, float]:
    """Return the ratio of each method that a case's model allows."""
    model, table, asked = covering.model_for(case, rows)
    fit, cpu, _ = timed(partial(bs.fit, model, table, seed=1, progress=False))
    ratios = {"fit": cpu / unit}
    with tempfile.TemporaryDirectory() as folder:
        for name, call in methods(fit, asked, Path(folder)).items():
            with contextlib.suppress(bs.ModelError):
                ratios[name] = timed(call)[1] / unit
    return ratios


def main() -> None:
    """Print the worst cells at each size."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=int, nargs="+", default=[300, 30_000])
    parser.add_argument("--every", type=int, default=1, help="take only every nth model")
    chosen = parser.parse_args()
    warnings.simplefilter("ignore")
    for rows in chosen.sizes:
        default = partial(bs.fit, *covering.model_for(_DEFAULT, rows)[:2], progress=False)
        unit = float(np.median([timed(partial(default, seed=seed))[1] for seed in range(3)]))
        cases = covering.covering()[:: chosen.every]
        table = pd.DataFrame({covering.name(case): cells(case, rows, unit) for case in cases})
        ratios = table.unstack().dropna().sort_values(ascending=False)
        print(f"\n{rows:,} rows: the default fit takes {unit:.2f} CPU s.")
        print(f"{(ratios > _LIMIT).sum()} of {len(ratios)} cells take over {_LIMIT} times that.")
        header("Model", "Method", "Ratio")
        for (name, method), ratio in ratios.head(15).items():
            row(name, method, ratio)


if __name__ == "__main__":
    main()
