"""Proportional hazards with a piecewise-constant baseline, in plain PyMC.

    h(t) = r(t) exp(x'beta)

It is the library's model of one endpoint named "death", with the default priors. Copy this file to
change the hazard itself. `python models/proportional_hazards.py` fits the colon cancer trial.
"""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from numpy.typing import NDArray


def proportional_hazards(time: NDArray, event: NDArray, x: NDArray, cuts: NDArray) -> pm.Model:
    """Return the model. Its baseline `hazard_death` is that of a subject with average covariates.

    Parameters
    ----------
    time, event : ndarray
        Each subject's follow-up, and 1 if it ended in the event or 0 if it was censored.
    x : ndarray
        The covariates, with a row for each subject and no column for an intercept.
    cuts : ndarray
        The one or more increasing times at which the baseline may change.
    """
    starts = np.append(0, cuts)
    exposure = np.clip(time[:, None] - starts, 0, np.diff(starts, append=np.inf))
    piece = np.searchsorted(cuts, time)
    centred = x - x.mean(axis=0)
    # Half an indicator's contrast counts as its SD, so a rare level gets a common one's prior.
    spread = np.array([np.ptp(own) / 2 if len(set(own)) == 2 else own.std() for own in centred.T])

    with pm.Model() as model:
        # Effects are sampled per SD, so that the chains start well in any unit.
        scaled = pm.Normal("scaled_beta_death", 0, 1, shape=len(spread))
        beta = pm.Deterministic("beta_death", scaled / spread)

        # The log baseline takes a random walk about a level near the crude event rate.
        level = pm.Normal("level_death", np.log(event.sum() / time.sum()), 2)
        roughness = pm.LogNormal("roughness_death", np.log(0.3), 0.6)
        steps = pm.Normal("steps_death", 0, step_sds(cuts))
        walk = pt.concatenate([[0], pt.cumsum(roughness * steps)])
        hazard = pm.Deterministic("hazard_death", pt.exp(level + walk - walk.mean()))

        ratio = pt.exp(centred @ beta)
        h = ratio * hazard[piece]
        H = ratio * (exposure @ hazard)

        # An event contributes h(t) S(t), and a censored time S(t), where log S = -H.
        pm.Potential("outcome", event * pt.log(h) - H)
    return model


def step_sds(cuts: NDArray) -> NDArray:
    """Return the SDs of the walk's steps, in units of the roughness. Long steps move further."""
    starts = np.append(0, cuts)
    widths = np.diff(starts)
    middles = starts + np.append(widths, widths[-1]) / 2
    lengths = np.diff(np.log(middles + middles[0]))
    return np.sqrt((1 + lengths / lengths.mean()) / 2)


if __name__ == "__main__":
    import arviz as az

    from bayes_surv import datasets

    colon = datasets.colon()
    model = proportional_hazards(
        time=colon["death_days"].to_numpy(),
        event=colon["death"].to_numpy(),
        x=np.column_stack([colon["rx"] == "Lev", colon["rx"] == "Lev+5FU", colon["age"]]),
        cuts=365 * np.array([0.5, 1, 2, 3, 4, 6]),
    )
    idata = pm.sample(model=model, chains=4, target_accept=0.95, random_seed=1)
    print(az.summary(idata, var_names=["beta_death"], ci_prob=0.95))
    if az.diagnose(idata):
        raise SystemExit("The sampler has problems: do not rely on these results.")
