"""Recurrent events and death, joined by each subject's gamma frailty, in plain PyMC.

    h1(t) = u r1(t) exp(x'beta1),    h2(t) = u^alpha r2(t) exp(x'beta2)

It is the library's model of a recurrent "recurrence" and a terminal "death", with the default
priors, for rows that join from time 0. Copy this file to change the hazards themselves.
`python models/joint_frailty.py` fits a trial in bladder cancer.

The frailty is integrated out on a fixed grid, which suits up to some 30 events a subject.
"""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from numpy.typing import NDArray

# A trapezoid rule in log u. Its steps widen into the long left tail of a large variance.
SCORES = np.arange(-130, 30) * 0.15
LOG_U = SCORES - np.exp(-SCORES / 2 - 5)
LOG_WIDTHS = np.log(0.15 * (1 + np.exp(-SCORES / 2 - 5) / 2))


def joint_frailty(
    start: NDArray,
    stop: NDArray,
    event: NDArray,
    x: NDArray,
    subject: NDArray,
    cuts: tuple[NDArray, NDArray],
) -> pm.Model:
    """Return the model. Its baselines are those of a subject with average covariates.

    Parameters
    ----------
    start, stop : ndarray
        Each row covers start < t <= stop.
    event : ndarray
        Two columns: 1 if the row ended in a recurrence, and 1 if it ended in death.
    x : ndarray
        The covariates, with a row for each row and no column for an intercept.
    subject : ndarray
        Each row's subject, numbered from 0.
    cuts : tuple of ndarray
        For each hazard, the one or more increasing times at which its baseline may change.
    """
    first_rows = x[start == 0]
    centred = x - first_rows.mean(axis=0)
    # Half an indicator's contrast counts as its SD, so a rare level gets a common one's prior.
    spread = np.array([np.ptp(c) / 2 if len(set(c)) == 2 else c.std() for c in first_rows.T])

    def by_subject(values: pt.TensorVariable) -> pt.TensorVariable:
        return pt.zeros(subject.max() + 1)[subject].inc(values)[:, None]

    with pm.Model() as model:
        eta = pm.Gamma("eta", 0.5, 0.5)
        alpha = pm.Normal("alpha", 1, 1)
        log_mass = pm.logp(pm.Gamma.dist(1 / eta, 1 / eta), np.exp(LOG_U)) + LOG_U + LOG_WIDTHS
        # The weights sum to 1, also where a small eta makes the density narrower than the grid.
        given_u = log_mass - pt.logsumexp(log_mass)

        for name, happened, edges, power in zip(
            ("recurrence", "death"), event.T, cuts, (1, alpha), strict=True
        ):
            # Effects are sampled per SD, so that the chains start well in any unit.
            scaled = pm.Normal(f"scaled_beta_{name}", 0, 1, shape=len(spread))
            beta = pm.Deterministic(f"beta_{name}", scaled / spread)

            # The log baseline takes a random walk about a level near the crude event rate.
            level = pm.Normal(f"level_{name}", np.log(happened.sum() / (stop - start).sum()), 2)
            roughness = pm.LogNormal(f"roughness_{name}", np.log(0.3), 0.6)
            steps = pm.Normal(f"steps_{name}", 0, step_sds(edges))
            walk = pt.concatenate([[0], pt.cumsum(roughness * steps)])
            hazard = pm.Deterministic(f"hazard_{name}", pt.exp(level + walk - walk.mean()))

            ratio = pt.exp(centred @ beta)
            h = ratio * hazard[np.searchsorted(edges, stop)]
            H = ratio * ((exposure(stop, edges) - exposure(start, edges)) @ hazard)

            # Given u, each event contributes u^power h, and all time at risk exp(-u^power H).
            given_u += by_subject(happened * pt.log(h)) + by_subject(happened) * power * LOG_U
            given_u -= by_subject(H) * pt.exp(pt.minimum(power * LOG_U, 100))

        pm.Potential("outcome", pt.logsumexp(given_u, axis=1))
    return model


def exposure(time: NDArray, cuts: NDArray) -> NDArray:
    """Return how much of each piece of a baseline lies before each time."""
    starts = np.append(0, cuts)
    return np.clip(time[:, None] - starts, 0, np.diff(starts, append=np.inf))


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

    rows = datasets.bladder()
    # A death at time 0 has an infinite density once alpha < -1 / eta, so it moves to half a month.
    rows["stop"] = rows["stop"].clip(lower=0.5 * rows["death"])
    model = joint_frailty(
        start=rows["start"].to_numpy(),
        stop=rows["stop"].to_numpy(),
        event=rows[["recurrence", "death"]].to_numpy(),
        x=np.column_stack([rows["treatment"] == "thiotepa", rows["tumours"]]),
        subject=rows["id"].factorize()[0],
        cuts=(np.array([6, 12, 24]), np.array([12, 30])),
    )
    idata = pm.sample(model=model, chains=4, draws=500, tune=500, target_accept=0.97, random_seed=1)
    print(az.summary(idata, var_names=["beta_recurrence", "eta", "alpha"], ci_prob=0.95))
    if az.diagnose(idata):
        raise SystemExit("The sampler has problems: do not rely on these results.")
