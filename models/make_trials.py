"""Simulate the patients behind `bs.datasets.trials()`.

Run `python models/make_trials.py` to write the shipped file again. The script uses NumPy and not
`bs.simulate`, so that a fit of these data checks the library against separate code.

Each trial has a frailty u (gamma, mean 1, variance ETA) and two log hazard ratios b, which are
Normal with the means EFFECTS, the SDs SPREADS and the correlation CORRELATION. A patient has the
constant monthly hazards

    u * RATES * exp(b * (treated - 1/2))

of progression and of death, and a Clayton copula with Kendall's tau TAU joins the two survival
functions. A progression is seen only if it comes before death.
"""

from pathlib import Path

import numpy as np
import pandas as pd

TRIALS = 15
ETA, TAU, CORRELATION = 0.1, 0.6, 0.95
# Progression first, and death second.
RATES = np.array([1 / 12, 1 / 24])
EFFECTS = np.array([-0.4, -0.3])
SPREADS = np.array([0.45, 0.35])


def simulate(seed: int = 2025) -> pd.DataFrame:
    """Return one row per patient, with times in months to three decimals."""
    rng = np.random.default_rng(seed)
    trial = np.repeat(np.arange(TRIALS), 2 * rng.integers(60, 200, TRIALS))
    patients = len(trial)
    treated = np.arange(patients) % 2
    frailty = rng.gamma(1 / ETA, ETA, TRIALS)[trial]
    first, other = rng.normal(size=(2, TRIALS))
    scores = np.column_stack([first, CORRELATION * first + np.sqrt(1 - CORRELATION**2) * other])
    effects = (EFFECTS + SPREADS * scores)[trial]
    hazards = frailty[:, None] * RATES * np.exp(effects * (treated[:, None] - 0.5))

    # Marshall and Olkin's construction: one shared gamma variable gives a Clayton pair.
    theta = 2 * TAU / (1 - TAU)
    shared = rng.gamma(1 / theta, size=(patients, 1))
    times = np.log1p(rng.exponential(size=(patients, 2)) / shared) / theta / hazards
    progression, death = times.T
    followed = np.minimum(death, rng.uniform(24, 60, patients))
    return pd.DataFrame(
        {
            "trial": [f"T{number + 1:02d}" for number in trial],
            "treated": treated,
            "progression_months": np.minimum(progression, followed).round(3),
            "progression": (progression < followed).astype(int),
            "death_months": followed.round(3),
            "death": (death == followed).astype(int),
        }
    )


if __name__ == "__main__":
    shipped = Path(__file__).parents[1] / "bayes_surv" / "datasets" / "trials.csv"
    simulate().to_csv(shipped, index=False)
