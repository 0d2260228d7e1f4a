"""Predicting each trial's terminal effect from the other trials, and from its own surrogate.

Each trial's two estimates y are taken as Normal about its true effects, with their own covariance
V, so that y ~ Normal(pooled, between + V). The pooled effects are integrated out exactly under a
flat prior, and the posterior draws of `between` are reweighted to leave a trial out.
"""

import numpy as np
import pandas as pd
import scipy

from bayes_surv.analysis.intervals import mixture_quantiles
from bayes_surv.analysis.trials.effects import TrialEffects
from bayes_surv.analysis.trials.new_trial import given_surrogate
from bayes_surv.core.arrays import Floats
from bayes_surv.core.errors import DataError
from bayes_surv.inference.draws import kept_draws

_MOST_DRAWS = 1000


def leave_one_trial_out(effects: TrialEffects, level: float) -> pd.DataFrame:
    """Return, per trial that can tell both effects, its own estimates and the prediction.

    `mean`, `lower` and `upper` are for its true effect. `effective_draws` says how many draws the
    reweighting left; with few, that trial alone decided how much the trials differ.
    """
    effects.fitted.data  # noqa: B018 - refuses a fit that was saved without its rows
    estimates, errors = effects.alone
    used = np.flatnonzero(np.isfinite(estimates).all(axis=1))
    if len(used) < 3:
        raise DataError(f"{len(used)} trials can tell both effects, and leaving one out needs 3.")
    y, errors = estimates[used], errors[used]
    between = effects.covariance[kept_draws(len(effects.covariance), _MOST_DRAWS)]
    precision = np.linalg.inv(between + errors[:, None])
    pull = np.vecdot(precision, y[:, None, None])
    fit = np.linalg.slogdet(precision).logabsdet - np.vecdot(pull, y[:, None])
    parts = precision, pull, fit
    totals = [part.sum(axis=0) for part in parts]
    with_all = _pool(*totals)[2]
    rows = []
    for trial, (surrogate, terminal) in enumerate(y):
        others = (total - part[trial] for total, part in zip(totals, parts, strict=True))
        pooled, uncertainty, log_evidence = _pool(*others)
        weights = scipy.special.softmax(log_evidence - with_all)
        se, terminal_se = np.sqrt(errors[trial].diagonal())
        means, sds, _ = given_surrogate(pooled, between + uncertainty, surrogate, se)
        _, lower, upper = mixture_quantiles(means, sds, level, weights)
        rows.append(
            {
                "cluster": effects.fitted.resolved.clusters[used[trial]],
                "subjects": effects.sizes[used[trial]],
                "surrogate": surrogate,
                "surrogate_se": se,
                "observed": terminal,
                "observed_se": terminal_se,
                "mean": weights @ means,
                "lower": lower,
                "upper": upper,
                "effective_draws": 1 / (weights @ weights),
            }
        )
    return pd.DataFrame(rows)


def _pool(precision: Floats, pull: Floats, fit: Floats) -> tuple[Floats, Floats, Floats]:
    """Return the pooled effects' mean and covariance, and the log likelihood without them."""
    covariance = np.linalg.inv(precision)
    mean = np.vecdot(covariance, pull[:, None])
    return (
        mean,
        covariance,
        (fit + np.vecdot(mean, pull) + np.linalg.slogdet(covariance).logabsdet) / 2,
    )
