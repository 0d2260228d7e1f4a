"""Frailties that neighbouring districts share, through `bs.build(parameters=...)`.

    h(t) = u r(t) exp(x'beta),    log u ~ Normal with precision ((1 - rho) I + rho L) / sd^2

L has each district's number of neighbours on its diagonal, and -1 for each pair of neighbours.
A rho of 0 makes the districts independent, and one near 1 makes the map smooth. This is Leroux's
prior. `python models/spatial_frailty.py` fits a simulated map.
"""

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
from numpy.typing import NDArray

import bayes_surv as bs

MODEL = bs.Model(bs.Endpoint("death", "years", "died", formula="treated"), cluster="district")
SIDE = 8


def spatial_frailty(patients: pd.DataFrame, neighbours: pd.DataFrame) -> pm.Model:
    """Return the model. `neighbours` is 1 where the districts of its row and column touch."""

    def frailty() -> pt.TensorVariable:
        districts = list(pm.modelcontext(None).coords["cluster"])
        touch = neighbours.loc[districts, districts].to_numpy(float)
        roughness, patterns = np.linalg.eigh(np.diag(touch.sum(axis=1)) - touch)
        # The first pattern is constant over a connected map, so the baseline holds it.
        roughness, patterns = roughness[1:], patterns[:, 1:]
        sd, rho = pm.HalfNormal("sd", 1), pm.Beta("rho", 1, 1)
        scores = pm.Normal("scores", shape=len(roughness))
        return pm.math.exp(patterns @ (sd * scores / pm.math.sqrt(1 - rho + rho * roughness)))

    return bs.build(MODEL, patients, parameters={"frailty": frailty})


def true_map() -> tuple[pd.Series, pd.DataFrame]:
    """Return the log frailties of a square map with a hot spot, and which districts touch."""
    north, east = np.divmod(np.arange(SIDE**2), SIDE)
    names = [f"{chr(65 + row)}{column}" for row, column in zip(north, east, strict=True)]
    heat: NDArray = 1.5 * np.exp(-((north - 2) ** 2 + (east - 5) ** 2) / 10)
    steps = abs(north - north[:, None]) + abs(east - east[:, None])
    return pd.Series(heat - heat.mean(), names), pd.DataFrame(steps == 1, names, names)


def simulated(seed: int) -> pd.DataFrame:
    """Return 15 patients in each district, with a log hazard ratio of -0.4 for the treatment."""
    log_frailty, _ = true_map()
    patients = pd.DataFrame({"district": log_frailty.index.repeat(15)})
    patients["treated"] = np.arange(len(patients)) % 2
    truth = {"hazard_death": 0.2, "beta_death": -0.4, "frailty": np.exp(log_frailty)}
    return bs.simulate(MODEL, patients, truth, censoring=5, seed=seed)


if __name__ == "__main__":
    log_frailty, neighbours = true_map()
    fit = bs.fit(spatial_frailty(simulated(seed=1), neighbours), seed=1)
    print(fit.summary()[["mean", "lower", "upper"]])
    found = np.log(fit.idata.posterior["frailty"]).mean(("chain", "draw")).to_series()
    print(f"Correlation with the true map: {found.corr(log_frailty):.2f}")
