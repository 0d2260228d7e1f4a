"""The joint frailty-copula model of Emura et al. (2017), in plain PyMC.

    h1(t) = u       r1(t) exp(x'beta1),    u ~ Gamma with mean 1 and variance eta
    h2(t) = u^alpha r2(t) exp(x'beta2)
    P(T1 > s, T2 > t | u) = (S1(s)^-theta + S2(t)^-theta - 1)^(-1/theta)

It is the library's model of "relapse" and "death" with clusters and dependence="1", with the
default priors. Copy this file to change the hazards or the copula. As in shared_frailty.py, expect
divergences if eta may be near 0. `python models/joint_frailty_copula.py` fits simulated customers,
for whom a downgrade plays the part of relapse, and churn that of death.
"""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from numpy.typing import NDArray
from pytensor.tensor import TensorVariable as Tensor


def joint_frailty_copula(
    time: NDArray, event: NDArray, x: NDArray, cluster: NDArray, cuts: tuple[NDArray, NDArray]
) -> pm.Model:
    """Return the model. Its baselines are those of a subject with average covariates.

    Parameters
    ----------
    time, event : ndarray
        A row for each subject, with columns for relapse and for death. An event is 1 if it was
        seen and 0 if it was censored. Death censors relapse.
    x : ndarray
        The covariates, with a row for each subject and no column for an intercept.
    cluster : ndarray
        Each subject's cluster, numbered from 0.
    cuts : pair of ndarray
        For each endpoint, the one or more increasing times at which its baseline may change.
    """
    t1, t2 = time.T
    d1, d2 = event.T.astype(int)

    with pm.Model() as model:
        eta = pm.Gamma("eta", 0.5, 0.5)
        u = pm.Gamma("frailty", 1 / eta, 1 / eta, shape=int(cluster.max()) + 1)
        alpha = pm.Normal("alpha", 1, 1)
        tau = pm.Uniform("tau", 0, 1)
        theta = pm.Deterministic("theta", 2 * tau / (1 - tau))

        log_h1, H1 = margin("relapse", t1, d1, x, cuts[0], pt.log(u)[cluster])
        log_h2, H2 = margin("death", t2, d2, x, cuts[1], alpha * pt.log(u)[cluster])

        # The joint survival is A^(-1/theta), with A = exp(theta H1) + exp(theta H2) - 1.
        log_sum = pt.logaddexp(theta * H1, theta * H2)
        log_A = log_sum + pt.log1mexp(-log_sum)
        # Each event that was seen takes minus the derivative of that survival in its own time.
        pm.Potential(
            "outcome",
            -log_A / theta
            + d1 * (log_h1 + theta * H1 - log_A)
            + d2 * (log_h2 + theta * H2 - log_A)
            + d1 * d2 * pt.log1p(theta),
        )
    return model


def margin(
    name: str, time: NDArray, event: NDArray, x: NDArray, cuts: NDArray, log_frailty: Tensor
) -> tuple[Tensor, Tensor]:
    """Declare one endpoint's parameters, and return its log and cumulative hazards at `time`."""
    centred = x - x.mean(axis=0)
    # Half an indicator's contrast counts as its SD, so a rare level gets a common one's prior.
    spread = np.array([np.ptp(own) / 2 if len(set(own)) == 2 else own.std() for own in centred.T])
    # Effects are sampled per SD, so that the chains start well in any unit.
    scaled = pm.Normal(f"scaled_beta_{name}", 0, 1, shape=len(spread))
    beta = pm.Deterministic(f"beta_{name}", scaled / spread)

    # The log baseline takes a random walk about a level near the crude event rate.
    level = pm.Normal(f"level_{name}", np.log(event.sum() / time.sum()), 2)
    roughness = pm.LogNormal(f"roughness_{name}", np.log(0.3), 0.6)
    steps = pm.Normal(f"steps_{name}", 0, step_sds(cuts))
    walk = pt.concatenate([[0], pt.cumsum(roughness * steps)])
    hazard = pm.Deterministic(f"hazard_{name}", pt.exp(level + walk - walk.mean()))

    starts = np.append(0, cuts)
    exposure = np.clip(time[:, None] - starts, 0, np.diff(starts, append=np.inf))
    log_ratio = log_frailty + centred @ beta
    log_h = log_ratio + pt.log(hazard)[np.searchsorted(cuts, time)]
    H = pt.exp(log_ratio) * (exposure @ hazard)
    return log_h, H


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
    model = joint_frailty_copula(
        time=np.column_stack([(end - customers["signup"]).dt.days for end in (downgrade, churn)]),
        event=customers[["downgraded", "churned"]].notna().to_numpy(),
        x=np.column_stack([customers["plan"] == "plus", customers["plan"] == "premium"]),
        cluster=customers["region"].factorize()[0],
        cuts=(np.array([180, 365, 730]), np.array([365, 730])),
    )
    idata = pm.sample(2000, model=model, chains=4, target_accept=0.99, random_seed=1)
    headline = ["beta_relapse", "beta_death", "tau", "eta", "alpha"]
    print(az.summary(idata, var_names=headline, ci_prob=0.95))
    if az.diagnose(idata):
        raise SystemExit("The sampler has problems: do not rely on these results.")
