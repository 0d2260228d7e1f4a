"""An effect of age of any smooth shape: a Gaussian process, through `bs.build(parameters=...)`.

    h(t) = r(t) exp(f(age)),    f ~ GP(0, height^2 Matern52(length))

The formula gives each year of age a coefficient, and the process is their prior. So the fit
predicts and compares ages like any other. `python models/gaussian_process.py` fits a simulated U.
"""

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
from numpy.typing import NDArray

import bayes_surv as bs

MODEL = bs.Model(bs.Endpoint("death", time="years", event="died", formula="C(age)"))


def gaussian_process(patients: pd.DataFrame) -> pm.Model:
    """Return the model of patients whose `age` is in whole years."""
    ages = np.unique(patients["age"])

    def against_the_youngest() -> pt.TensorVariable:
        height = pm.HalfNormal("height", 1)
        length = pm.LogNormal("length", np.log(np.ptp(ages) / 3), 0.5)
        covariance = height**2 * pm.gp.cov.Matern52(1, ls=length)
        curve = pm.gp.HSGP(m=[20], c=2.5, cov_func=covariance).prior("curve", X=ages[:, None])
        # The first level is the reference, and the baseline holds its hazard.
        return curve[1:] - curve[0]

    return bs.build(MODEL, patients, parameters={"beta_death": against_the_youngest})


def true_effect(age: NDArray) -> NDArray:
    """Return the simulated log hazard ratio against the age of 55."""
    return ((age - 55) / 20) ** 2


def simulated(seed: int) -> pd.DataFrame:
    """Return 1,500 patients aged 35 to 80, followed for 5 years."""
    rng = np.random.default_rng(seed)
    age = rng.integers(35, 81, 1500)
    years = rng.exponential(8 * np.exp(-true_effect(age)))
    return pd.DataFrame({"age": age, "years": years.clip(max=5), "died": years < 5})


if __name__ == "__main__":
    fit = bs.fit(gaussian_process(simulated(seed=1)), seed=1)
    ages = [55, 35, 45, 65, 75]
    print(fit.hazard_ratio("age", ages))
    print("The truth:", np.exp(true_effect(np.array(ages[1:]))).round(2))
