"""Recurrent events and death: coverage, convergence, and the checks' false alarms and power.

The studies are simulated here from the textbook, and not by the library.
"""

import sys
import warnings
from functools import partial

import numpy as np
import pandas as pd

import bayes_surv as bs
from validation import designs
from validation.resuming import repeated

VARIANCES = (0.3, 2.0)
EFFECTS = {"readmission": (-0.4, 0.3), "death": (-0.3, 0.5)}
MODEL = bs.Model(
    bs.Endpoint("readmission", "stop", "event", formula="arm + age", recurrent=True),
    bs.Endpoint("death", "stop", "death", formula="arm + age"),
    subject="id",
    start="start",
)
ALPHA = 0.8


def trial(seed: int, eta: float, size: int = 300) -> pd.DataFrame:
    """Simulate 0.8 readmissions and 0.15 deaths a year, with follow-up for 2 to 4 years."""
    rng = np.random.default_rng([31, seed, round(10 * eta)])
    x = np.column_stack([np.arange(size) % 2, rng.normal(size=size)])
    u = rng.gamma(1 / eta, eta, size)
    death = rng.exponential(size=size) / (0.15 * u**ALPHA * np.exp(x @ EFFECTS["death"]))
    end = np.minimum(death, rng.uniform(2, 4, size))
    counts = rng.poisson(0.8 * u * np.exp(x @ EFFECTS["readmission"]) * end)
    subject = np.repeat(np.arange(size), counts + 1)
    last = np.diff(subject, append=-1) != 0
    stop = end[subject] * np.where(last, 1, rng.uniform(size=len(subject)))
    stop = stop[np.lexsort([stop, subject])]
    rows = {"id": subject, "start": np.where(np.roll(last, 1), 0, np.roll(stop, 1)), "stop": stop}
    outcomes = {"event": 1 * ~last, "death": 1 * (last & (death == end)[subject])}
    return pd.DataFrame(rows | outcomes | {"arm": x[subject, 0], "age": x[subject, 1]})


def right_model(eta: float, seed: int) -> dict[str, float]:
    """Fit the default model, and check it."""
    fit = bs.fit(MODEL, trial(seed, eta), seed=seed, progress=False)
    truth = {
        f"beta_{name}[{term}]": effect
        for name, effects in EFFECTS.items()
        for term, effect in zip(("arm", "age"), effects, strict=True)
    } | {"eta": eta, "alpha": ALPHA}
    table = fit.summary().loc[list(truth)].assign(truth=list(truth.values()))
    verdict = fit.diagnostics()
    found = {
        "converges at once": float(verdict.passed and not verdict.retried),
        "false alarm": float(not fit.check("arm", progress=False).passed),
    }
    for name, row in table.iterrows():
        found[f"covers {name}"] = float(row["lower"] <= row["truth"] <= row["upper"])
        found[f"width {name}"] = row["upper"] - row["lower"]
        found[f"bias {name}"] = row["mean"] - row["truth"]
    return found


def without_frailty(eta: float, seed: int) -> dict[str, float]:
    """Fit the model without its frailty, and check it. Short chains are enough for that."""
    model = MODEL.replace(frailty="none")
    fit = bs.fit(model, trial(seed, eta), seed=seed, chains=2, draws=200, tune=200, progress=False)
    return {"caught": float(not fit.check("arm", progress=False).passed)}


def main() -> bool:
    """Run the studies, and return whether they meet their targets."""
    chosen = designs.options(__doc__, ["recurrent"])
    folder, studies = chosen.folder, chosen.studies or 200
    warnings.simplefilter("ignore", bs.ConvergenceWarning)
    means = {}
    for eta in VARIANCES:
        right = repeated(folder, f"recurrent-{eta}", studies, partial(right_model, eta))
        wrong = repeated(folder, f"no-frailty-{eta}", studies // 4, partial(without_frailty, eta))
        means[f"eta {eta}"] = pd.concat([pd.DataFrame(right).mean(), pd.DataFrame(wrong).mean()])
    table = pd.DataFrame(means).sort_index()
    print(table.round(3))
    coverage = table.filter(like="covers", axis=0).stack()
    least, most = table.min(axis=1), table.max(axis=1)
    checks = least["caught"] >= 0.9 and most["false alarm"] <= 0.1
    return coverage.between(0.92, 0.98).all() and least["converges at once"] >= 0.95 and checks


if __name__ == "__main__":
    sys.exit(not main())
