"""A covariate that is measured with error, through `bs.build(offsets=...)`.

    h(t) = r(t) exp(beta * true),    true ~ Normal(mean, spread),    marker ~ Normal(true, error)

The error shrinks the naive coefficient towards 0. Here the formula holds the measured marker, and
the offset beta * (true - marker) turns that into the true one. So `beta_death` is the true marker's
effect, and a new row with an offset of 0 is a patient whose true marker is known.
`python models/measurement_error.py` sets the two fits side by side.
"""

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt

import bayes_surv as bs

MODEL = bs.Model(bs.Endpoint("death", time="years", event="died", formula="marker"))
TRUE_EFFECT, ERROR = 0.7, 0.7


def measurement_error(patients: pd.DataFrame, error: float) -> pm.Model:
    """Return the model of a `marker` whose error has a known SD, as from repeated assays."""
    marker = patients["marker"].to_numpy()

    def correction() -> pt.TensorVariable:
        mean = pm.Normal("mean", marker.mean(), 10 * marker.std())
        spread = pm.HalfNormal("spread", 2 * marker.std())
        variance = spread**2 + error**2
        pm.Normal("measured", mean, pm.math.sqrt(variance), observed=marker)
        # Given its measurement, a true value is Normal. Sampling its score avoids a funnel.
        reliability = spread**2 / variance
        scores = pm.Normal("scores", dims="subject")
        true = mean + reliability * (marker - mean) + error * pm.math.sqrt(reliability) * scores
        return pm.modelcontext(None)["beta_death"][0] * (true - marker)

    return bs.build(MODEL, patients, offsets={"death": correction})


def simulated(seed: int) -> pd.DataFrame:
    """Return 800 patients, whose marker has an SD of 1 before the error is added."""
    rng = np.random.default_rng(seed)
    exact = pd.DataFrame({"marker": rng.normal(size=800)})
    truth = {"hazard_death": 0.2, "beta_death": TRUE_EFFECT}
    patients = bs.simulate(MODEL, exact, truth, censoring=5, seed=seed)
    return patients.assign(marker=exact["marker"] + rng.normal(0, ERROR, len(exact)))


if __name__ == "__main__":
    patients = simulated(seed=1)
    fits = {
        "naive": bs.fit(MODEL, patients, seed=1),
        "corrected": bs.fit(measurement_error(patients, ERROR), seed=1),
    }
    rows = {name: fit.summary().loc["beta_death[marker]"] for name, fit in fits.items()}
    print(pd.DataFrame(rows).T[["mean", "lower", "upper"]], f"\nThe truth: {TRUE_EFFECT}")
