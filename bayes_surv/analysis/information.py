"""AIC and BIC, from the greatest likelihood of a model without random effects."""

import numpy as np
import scipy

from bayes_surv.components.horseshoe import Horseshoe
from bayes_surv.core.arrays import Floats
from bayes_surv.inference.coordinates import Coordinates
from bayes_surv.inference.draws import select_draws
from bayes_surv.inference.fitted import FittedModel
from bayes_surv.model.event_counts import EventCounts
from bayes_surv.model.fast_likelihood import one_draw_at_a_time

_STEP = 1e-5


def information_criteria(fitted: FittedModel) -> dict[str, float]:
    """Return `aic` = 2k - 2 log L and `bic` = k log n - 2 log L, for k parameters and n subjects.

    A random walk or random effects have no number of parameters, and outside counts no number of
    subjects. Both criteria are then NaN.
    """
    resolved, subjects = fitted.resolved, fitted.data.fitted
    pooled = any(
        record.role == "auxiliary"
        or record.symbol in ("frailty", "group_sd", "effect_sd")
        or isinstance(record.prior, Horseshoe)
        for record in resolved.parameters.values()
    )
    if pooled or resolved.outside:
        return {"aic": np.nan, "bic": np.nan}
    fixed = resolved.model.fixed_values
    log_likelihood = one_draw_at_a_time(resolved, subjects.spread())
    counts = EventCounts.of(resolved, subjects)
    size = Coordinates(resolved, counts).size
    steps = _STEP * np.vstack([np.zeros(size), np.eye(size), -np.eye(size)])

    def loss(x: Floats, with_prior: bool) -> tuple[float, Floats]:
        at = Coordinates(resolved, counts, x + steps)
        each = [log_likelihood(select_draws(at.values, i) | fixed) for i in range(len(steps))]
        logs = subjects.mixed(np.array(each)) @ subjects.count + (at.log_prior if with_prior else 0)
        losses = np.fmin(-logs, 1e100)
        return losses[0], np.subtract(*np.split(losses[1:], 2)) / (2 * _STEP)

    best = np.zeros(size)
    with np.errstate(all="ignore"):  # The search may step where a hazard overflows.
        for with_prior in (True, False):  # The posterior's mode is a safe start.
            found = scipy.optimize.minimize(loss, best, (with_prior,), "BFGS", True, tol=1e-3)
            best = found.x
    deviance = 2 * float(found.fun)
    return {"aic": deviance + 2 * size, "bic": deviance + size * np.log(subjects.count.sum())}
