"""The simulated trials that the validation studies share."""

import argparse
from typing import Any

import numpy as np
import pandas as pd

import bayes_surv as bs

TRUTH = {
    "hazard_relapse": 1.2,
    "hazard_death": 0.8,
    "beta_relapse": [-0.5, 0.3],
    "beta_death": [-0.3, 0.2],
    "eta": 0.5,
    "alpha": 1.0,
    "tau": 0.5,
}


def model(baseline: Any = "piecewise", formula: str = "arm + age", **options: Any) -> bs.Model:
    """Return the default model of relapse and death, or a variant of it."""
    endpoints = (
        bs.Endpoint(name, time=f"{name}_time", event=name, formula=formula, baseline=baseline)
        for name in ("relapse", "death")
    )
    return bs.Model(*endpoints, **{"cluster": "centre", **options})


def subjects(clusters: int, size: int, seed: int = 0) -> pd.DataFrame:
    """Return the covariates of a trial that is balanced within its centres."""
    row = np.arange(clusters * size)
    age = np.random.default_rng(seed).normal(size=len(row))
    return pd.DataFrame({"centre": row // size, "arm": row % 2, "age": age})


def censoring(rng: np.random.Generator, n: int) -> np.ndarray:
    """Return follow-up times that censor 30% of deaths at `TRUTH`."""
    return rng.uniform(0, 5.8, n)


def options(description: str, parts: list[str]) -> argparse.Namespace:
    """Parse the command line that every study takes."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("parts", nargs="*", choices=parts, help="default: all")
    parser.add_argument("--studies", type=int, help="instead of each part's own number")
    parser.add_argument("--folder", default="results/validation", help="where to resume from")
    chosen = parser.parse_args()
    chosen.parts = chosen.parts or parts
    return chosen
