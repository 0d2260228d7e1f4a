"""How often subgroups claim a difference, and how far their own and shrunk ratios are out."""

import sys
from functools import partial

import numpy as np
import pandas as pd

import bayes_surv as bs
from validation import designs
from validation.resuming import repeated

MODEL = bs.Model(bs.Endpoint("death", "time", "death", formula="arm + age"))
FLAGS = ["a", "b", "c", "d"]
MOST_FALSE_CLAIMS = 0.08
#: The factors that make the eight subgroups, and what they add to a log hazard ratio of -0.35.
DESIGNS = {
    "flags-none": (FLAGS, lambda rows: 0 * rows["a"]),
    "flags-one": (FLAGS, lambda rows: 0.7 * (rows["a"] - 0.5)),
    "levels-none": (["region"], lambda rows: 0 * rows["region"]),
    "levels-all": (["region"], lambda rows: (rows["region"] - 3.5) / 7),
}


def study(design: str, seed: int, size: int = 600) -> dict[str, float]:
    """Analyse one trial. A subgroup's truth is the mean of its patients' log hazard ratios."""
    by, added = DESIGNS[design]
    rng = np.random.default_rng([list(DESIGNS).index(design), seed])
    rows = pd.DataFrame(rng.uniform(size=(size, 4)) < [0.5, 0.5, 0.3, 0.2], columns=FLAGS) * 1
    rows = rows.assign(
        arm=np.arange(size) % 2, age=rng.normal(size=size), region=rng.integers(8, size=size)
    )
    truth = added(rows) - 0.35
    time = rng.exponential(np.exp(-truth * rows["arm"] - 0.4 * rows["age"] - 0.3 * rows["b"]))
    end = rng.uniform(0.5, 2.5, size)
    rows = rows.assign(time=np.minimum(time, end), death=(time < end) * 1)
    found = bs.subgroups(MODEL, rows, "arm", by, seed=seed, method="laplace", progress=False)
    table = found.table
    true = np.concatenate([truth.groupby(rows[name]).mean() for name in by])
    result = {"claims": float(bool(found.differing)), "failed": float(bool(found.failures))}
    for name, columns in {
        "own": ["own", "own_lower", "own_upper"],
        "shrunk": ["mean", "lower", "upper"],
    }.items():
        middle, lower, upper = np.log(table[columns].to_numpy().T)
        result[f"{name} squared error"] = np.mean((middle - true) ** 2)
        result[f"{name} coverage"] = np.mean((lower < true) & (true < upper))
        result[f"{name} width"] = np.mean(upper - lower)
    return result


def main() -> bool:
    """Run the studies, and return whether they meet their targets."""
    chosen = designs.options(__doc__, list(DESIGNS))
    met = True
    for design in chosen.parts:
        one = partial(study, design)
        trials = repeated(chosen.folder, f"subgroups-{design}", chosen.studies or 200, one)
        means = pd.DataFrame(trials).mean()
        print(f"{design}, {len(trials)} trials:\n{means.round(4).to_string()}", flush=True)
        met &= means["shrunk squared error"] < means["own squared error"]
        met &= not design.endswith("none") or means["claims"] <= MOST_FALSE_CLAIMS
    return bool(met)


if __name__ == "__main__":
    sys.exit(not main())
