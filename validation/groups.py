"""Coverage and convergence with nested and with crossed groups.

Run with ``python -m validation.groups``.
"""

import argparse
import warnings
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

import bayes_surv as bs
from validation.resuming import repeated

FORMULAS = {
    "nested": "arm + age + (1 | region/site)",
    "crossed": "arm + age + (1 | site) + (1 | surgeon)",
}
TRUTH = {"hazard_death": 0.2, "beta_death": [-0.4, 0.3], "group_sd_death": [0.4, 0.3]}
_NAMES = ["arm", "age", "first SD", "second SD"]


def grouped_subjects(regions: int, sites: int, size: int, seed: int) -> pd.DataFrame:
    """Return `size` subjects in each of so many `sites` a region, and 25 surgeons across them."""
    rng = np.random.default_rng(seed)
    site = np.arange(regions * sites).repeat(size)
    return pd.DataFrame(
        {
            "region": [f"R{number}" for number in site // sites],
            "site": [f"S{number}" for number in site],
            "surgeon": [f"D{number}" for number in rng.integers(25, size=len(site))],
            "arm": rng.integers(2, size=len(site)),
            "age": rng.normal(size=len(site)),
        }
    )


def one_study(design: str, number: int) -> dict[str, Any]:
    """Simulate 900 subjects at 60 sites in 12 regions, and fit them with the default settings."""
    model = bs.Model(bs.Endpoint("death", "time", "died", formula=FORMULAS[design]))
    table = bs.simulate(model, grouped_subjects(12, 5, 15, number), TRUTH, censoring=5, seed=number)
    with warnings.catch_warnings(action="ignore", category=bs.ConvergenceWarning):
        fit = bs.fit(model, table, seed=number, progress=False)
    rows = fit.summary().iloc[: len(_NAMES)]
    verdict = fit.diagnostics()
    return rows[["mean", "lower", "upper"]].to_dict("list") | {
        "converged": verdict.passed,
        "retried": verdict.retried,
    }


def main() -> None:
    """Print the bias, coverage and width for each parameter."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--studies", type=int, default=200)
    parser.add_argument("--folder", default="results/groups")
    options = parser.parse_args()
    truth = np.hstack([TRUTH["beta_death"], TRUTH["group_sd_death"]])
    for design in FORMULAS:
        found = pd.DataFrame(
            repeated(options.folder, design, options.studies, partial(one_study, design))
        )
        mean, lower, upper = (np.stack(found[name]) for name in ("mean", "lower", "upper"))
        table = {
            "bias": (mean - truth).mean(axis=0),
            "coverage": ((lower < truth) & (truth < upper)).mean(axis=0),
            "width": (upper - lower).mean(axis=0),
        }
        print(f"{design}: {found['converged'].sum()} converged, {found['retried'].sum()} retried")
        print(pd.DataFrame(table, _NAMES).round(3))


if __name__ == "__main__":
    main()
