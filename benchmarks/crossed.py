"""Every method on models that cover every pair of options. It prints the slowest cells.

Each cell is CPU time as a ratio to the default model's fit of as many rows.
"""

import argparse
import contextlib
import io
import signal
import sys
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
_RICH = ("forward", "piecewise", None, None, "exact", None)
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


class _Stopped(BaseException):
    """A call has used up its CPU time."""


def _stop(*_: object) -> None:
    raise _Stopped


def timed_within(call: Callable[[], Any], seconds: float) -> tuple[Any, float]:
    """Return a call's result and its CPU seconds, or None and infinity after so many."""
    signal.signal(signal.SIGPROF, _stop)
    signal.setitimer(signal.ITIMER_PROF, seconds)
    try:
        return timed(call)[:2]
    except _Stopped:
        return None, np.inf
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)


def cells(case: tuple[Any, ...], rows: int, patience: float) -> dict[str, float]:
    """Return the CPU seconds of each method that a case's model allows."""
    model, table, asked = covering.model_for(case, rows)
    fit, cpu = timed_within(partial(bs.fit, model, table, seed=1, progress=False), patience)
    seconds = {"fit": cpu}
    with tempfile.TemporaryDirectory() as folder:
        for name, call in methods(fit, asked, Path(folder)).items() if fit else ():
            with contextlib.suppress(bs.ModelError):
                seconds[name] = timed_within(call, patience)[1]
    print(covering.name(case), pd.Series(seconds).round(1).to_dict(), file=sys.stderr)
    return seconds


def main() -> None:
    """Print the worst cells at each size."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=int, nargs="+", default=[300, 30_000])
    parser.add_argument("--every", type=int, default=1, help="take only every nth model")
    parser.add_argument("--patience", type=float, default=100, help="stop a cell at this ratio")
    chosen = parser.parse_args()
    warnings.simplefilter("ignore")
    cells(_RICH, 90, 1e3)  # No cell is to pay for compiling, or for an import.
    for rows in chosen.sizes:
        default = partial(bs.fit, *covering.model_for(_DEFAULT, rows)[:2], progress=False)
        unit = float(np.median([timed(partial(default, seed=seed))[1] for seed in range(5)]))
        cases, patience = covering.covering()[:: chosen.every], chosen.patience * unit
        table = pd.DataFrame({covering.name(case): cells(case, rows, patience) for case in cases})
        ratios = table.unstack().dropna().sort_values(ascending=False) / unit
        print(f"\n{rows:,} rows: the default fit takes {unit:.2f} CPU s.")
        print(f"The median cell takes {ratios.median():.1f} times that.")
        print(f"{(ratios > _LIMIT).sum()} of {len(ratios)} cells take over {_LIMIT} times that.")
        header("Model", "Method", "Ratio")
        for (name, method), ratio in ratios.head(max(15, (ratios > _LIMIT).sum())).items():
            row(name, method, ratio if ratio < np.inf else f"over {chosen.patience:g}")


if __name__ == "__main__":
    main()
