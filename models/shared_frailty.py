"""Proportional hazards with a gamma frailty that each cluster shares, in plain PyMC.

    h(t) = u r(t) exp(x'beta),    u ~ Gamma with mean 1 and variance eta

It is the library's model of one endpoint named "death" with clusters, with the default priors. Copy
this file to change the hazard itself. `python models/shared_frailty.py` fits simulated churn.

The frailties are sampled as they are written, which suits clusters that clearly differ. If eta may
be near 0, expect divergences, which `bs.fit` avoids by a change of coordinates.
"""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from numpy.typing import NDArray


def shared_frailty(
    time: NDArray, event: NDArray, x: NDArray, cluster: NDArray, cuts: NDArray
) -> pm.Model:
    """Return the model. Its baseline `hazard_death` is that of a subject with average covariates.

    Parameters
    ----------
    time, event : ndarray
        Each subject's follow-up, and 1 if it ended in the event or 0 if it was censored.
    x : ndarray
        The covariates, with a row for each subject and no column for an intercept.
    cluster : ndarray
        Each subject's cluster, numbered from 0.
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
        eta = pm.Gamma("eta", 0.5, 0.5)
        u = pm.Gamma("frailty", 1 / eta, 1 / eta, shape=int(cluster.max()) + 1)
        # Effects are sampled per SD, so that the chains start well in any unit.
        scaled = pm.Normal("scaled_beta_death", 0, 1, shape=len(spread))
        beta = pm.Deterministic("beta_death", scaled / spread)

        # The log baseline takes a random walk about a level near the crude event rate.
        level = pm.Normal("level_death", np.log(event.sum() / time.sum()), 2)
        roughness = pm.LogNormal("roughness_death", np.log(0.3), 0.6)
        steps = pm.Normal("steps_death", 0, step_sds(cuts))
        walk = pt.concatenate([[0], pt.cumsum(roughness * steps)])
        hazard = pm.Deterministic("hazard_death", pt.exp(level + walk - walk.mean()))

        ratio = u[cluster] * pt.exp(centred @ beta)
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

    customers = datasets.subscriptions().head(1000)
    end = customers["churned"].fillna(np.datetime64("2025-12-31"))
    model = shared_frailty(
        time=(end - customers["signup"]).dt.days.to_numpy(),
        event=customers["churned"].notna().to_numpy(int),
        x=np.column_stack([customers["plan"] == "plus", customers["plan"] == "premium"]),
        cluster=customers["region"].factorize()[0],
        cuts=np.array([180, 365, 730]),
    )
    idata = pm.sample(model=model, chains=4, target_accept=0.99, random_seed=1)
    print(az.summary(idata, var_names=["beta_death", "eta"], ci_prob=0.95))
    if az.diagnose(idata):
        raise SystemExit("The sampler has problems: do not rely on these results.")
