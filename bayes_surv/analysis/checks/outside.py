"""Whether the fit reproduces its outside counts. It cannot if they conflict with the subjects."""

from collections.abc import Iterator

import numpy as np
import scipy

from bayes_surv.analysis.checks.verdicts import LEAST_GAP, Verdict
from bayes_surv.core.arrays import Floats
from bayes_surv.inference.fitted import FittedModel
from bayes_surv.model.outside import outside_counts, outside_log_probabilities

OUTSIDE_COUNTS = "Outside counts"
_DRAWS = 400
# The curves' checks have the rest of the 5% of false alarms.
_FALSE_ALARM = 0.01


def judge_outside(fitted: FittedModel) -> Iterator[Verdict]:
    """Yield a verdict on the outside counts, if there are any."""
    resolved = fitted.resolved
    if not resolved.outside:
        return
    start, stop, at_risk, survivors = np.transpose(
        [outside_counts(resolved, row) for row in resolved.outside]
    )
    chance = np.exp(outside_log_probabilities(resolved, fitted.values(_DRAWS))[:, ::2]).clip(0, 1)
    as_many = _at_least(survivors, at_risk, chance)
    as_few = _at_least(at_risk - survivors, at_risk, 1 - chance)
    tails = np.minimum(2 * np.minimum(as_many, as_few), 1)
    observed, predicted = survivors / at_risk, chance.mean(axis=0)
    gaps = 100 * abs(observed - predicted)
    worst = tails.argmin()
    adjusted = min(tails[worst] * len(tails), 1.0)
    verdict = Verdict(
        OUTSIDE_COUNTS, p_value=tails[worst], p_family=adjusted, largest_gap=gaps.max()
    )
    if adjusted < _FALSE_ALARM and gaps[worst] >= LEAST_GAP:
        verdict = verdict.fail(
            f"The outside counts do not fit: {observed[worst]:.1%} survive from time "
            f"{start[worst]:.4g} to {stop[worst]:.4g}, where the model gives "
            f"{predicted[worst]:.1%}. Either the baseline is too stiff, or they count other "
            "subjects than the study does."
        )
    yield verdict


def _at_least(count: Floats, total: Floats, chance: Floats) -> Floats:
    """Return the binomial's upper tail, averaged over the (draws, rows) `chance`.

    It is a beta integral, since an expert's counts need not be whole.
    """
    tails = scipy.special.betainc(count, total - count + 1, chance)
    return np.where(count > 0, tails.mean(axis=0), 1.0)
