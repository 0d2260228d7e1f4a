"""The illness-death model with a shared frailty, in plain PyMC.

    h1(t) = u        r1(t)     exp(x'beta1)             relapse
    h2(t) = u^alpha2 r2(t)     exp(x'beta2)             death before relapse
    h3(t) = u^alpha3 r3(t - s) exp(x'beta3 + gamma s)   death after a relapse at s

The frailty u is gamma, with mean 1 and variance eta. It is the library's IllnessDeath of "relapse"
and "death" with clusters, with the default priors; gamma is the last of `beta_death_after`. Copy
this file to change a transition, or to add one. As in shared_frailty.py, expect divergences if eta
may be near 0. `python models/illness_death.py` fits simulated customers, for whom a downgrade plays
the part of relapse, and churn that of death.
"""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from numpy.typing import NDArray
from pytensor.tensor import TensorVariable as Tensor


def illness_death(
    time: NDArray, event: NDArray, x: NDArray, cluster: NDArray, cuts: tuple[NDArray, ...]
) -> pm.Model:
    """Return the model. Its baselines are those of a subject with average covariates.

    Parameters
    ----------
    time, event : ndarray
        A row for each subject, with columns for relapse and for death. An event is 1 if it was
        seen and 0 if it was censored. A subject without relapse has the same time in both.
    x : ndarray
        The covariates, with a row for each subject and no column for an intercept.
    cluster : ndarray
        Each subject's cluster, numbered from 0.
    cuts : three ndarrays
        For h1, h2 and h3, the one or more increasing times at which the baseline may change.
        Those of h3 count from relapse.
    """
    s, t = time.T
    relapsed, died = event.T.astype(int)
    centred = x - x.mean(axis=0)
    # Half an indicator's contrast counts as its SD, so a rare level gets a common one's prior.
    spread = np.array([np.ptp(own) / 2 if len(set(own)) == 2 else own.std() for own in centred.T])
    onsets = s[relapsed == 1]
    with_onset = np.column_stack([centred, s - onsets.mean()])

    with pm.Model() as model:
        eta = pm.Gamma("eta", 0.5, 0.5)
        u = pm.Gamma("frailty", 1 / eta, 1 / eta, shape=int(cluster.max()) + 1)
        alpha2 = pm.Normal("alpha_death_before", 1, 1)
        alpha3 = pm.Normal("alpha_death_after", 1, 1)
        beta1 = effects("relapse", spread)
        beta2 = effects("death_before", spread)
        beta3 = effects("death_after", np.append(spread, onsets.std()))

        log_u = pt.log(u)[cluster]
        log_ratio1 = log_u + centred @ beta1
        log_ratio2 = alpha2 * log_u + centred @ beta2
        log_ratio3 = alpha3 * log_u + with_onset @ beta3

        # Everyone is at risk of the first two transitions until s, and of the third from s to t.
        pm.Potential(
            "outcome",
            transition("relapse", s, relapsed, cuts[0], log_ratio1)
            + transition("death_before", s, died * (1 - relapsed), cuts[1], log_ratio2)
            + transition("death_after", t - s, died * relapsed, cuts[2], log_ratio3),
        )
    return model


def effects(name: str, spread: NDArray) -> Tensor:
    """Declare log hazard ratios. They are sampled per SD, so that chains start well in any unit."""
    scaled = pm.Normal(f"scaled_beta_{name}", 0, 1, shape=len(spread))
    return pm.Deterministic(f"beta_{name}", scaled / spread)


def transition(
    name: str, stay: NDArray, event: NDArray, cuts: NDArray, log_ratio: Tensor
) -> Tensor:
    """Declare one transition's baseline, and return the log-likelihood of each subject's stay."""
    # The log baseline takes a random walk about a level near the crude event rate.
    level = pm.Normal(f"level_{name}", np.log(event.sum() / stay.sum()), 2)
    roughness = pm.LogNormal(f"roughness_{name}", np.log(0.3), 0.6)
    steps = pm.Normal(f"steps_{name}", 0, step_sds(cuts))
    walk = pt.concatenate([[0], pt.cumsum(roughness * steps)])
    hazard = pm.Deterministic(f"hazard_{name}", pt.exp(level + walk - walk.mean()))

    starts = np.append(0, cuts)
    exposure = np.clip(stay[:, None] - starts, 0, np.diff(starts, append=np.inf))
    log_h = log_ratio + pt.log(hazard)[np.searchsorted(cuts, stay)]
    H = pt.exp(log_ratio) * (exposure @ hazard)
    return event * log_h - H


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

    customers = datasets.subscriptions().head(600)
    churn = customers["churned"].fillna(np.datetime64("2025-12-31"))
    downgrade = customers["downgraded"].fillna(churn)
    model = illness_death(
        time=np.column_stack([(end - customers["signup"]).dt.days for end in (downgrade, churn)]),
        event=customers[["downgraded", "churned"]].notna().to_numpy(),
        x=np.column_stack([customers["plan"] == "plus", customers["plan"] == "premium"]),
        cluster=customers["region"].factorize()[0],
        cuts=(np.array([180, 365, 730]), np.array([365, 730]), np.array([90, 365])),
    )
    idata = pm.sample(model=model, chains=4, target_accept=0.99, random_seed=1)
    headline = ["beta_relapse", "beta_death_before", "beta_death_after", "eta"]
    print(az.summary(idata, var_names=headline, ci_prob=0.95))
    if az.diagnose(idata):
        raise SystemExit("The sampler has problems: do not rely on these results.")
