"""Whether the fit reproduces its outside counts. It cannot if they conflict with the subjects."""

from collections.abc import Iterator

import numpy as np
import scipy

from bayes_surv.analysis.checks.verdicts import Verdict
from bayes_surv.inference.fitted import FittedModel
from bayes_surv.model.outside import outside_counts, outside_log_probabilities

OUTSIDE_COUNTS = "Outside counts"
_DRAWS = 400
# The curves' checks have the rest of the 5% of false alarms.
_FALSE_ALARM = 0.01
_LEAST_GAP = 1.0


def judge_outside(fitted: FittedModel) -> Iterator[Verdict]:
    """Yield a verdict on the outside counts, if there are any."""
    resolved = fitted.resolved
    if not resolved.outside:
        return
    start, stop, at_risk, survivors = np.transpose(
        [outside_counts(resolved, row) for row in resolved.outside]
    )
    chance = np.exp(outside_log_probabilities(resolved, fitted.values(_DRAWS))[:, ::2]).clip(0, 1)
    # The binomial's two tails, as beta integrals, since an expert's counts need not be whole.
    ended = at_risk - survivors
    as_many = np.where(survivors > 0, scipy.special.betainc(survivors, ended + 1, chance), 1.0)
    as_few = np.where(ended > 0, scipy.special.betainc(ended, survivors + 1, 1 - chance), 1.0)
    tails = np.minimum(2 * np.minimum(as_many.mean(axis=0), as_few.mean(axis=0)), 1)
    observed, predicted = survivors / at_risk, chance.mean(axis=0)
    gaps = 100 * abs(observed - predicted)
    worst = tails.argmin()
    adjusted = min(tails[worst] * len(tails), 1.0)
    verdict = Verdict(
        OUTSIDE_COUNTS, p_value=tails[worst], p_family=adjusted, largest_gap=gaps.max()
    )
    if adjusted < _FALSE_ALARM and gaps[worst] >= _LEAST_GAP:
        verdict.verdict = "fail"
        verdict.findings = [
            f"The outside counts do not fit: {observed[worst]:.1%} survive from time "
            f"{start[worst]:.4g} to {stop[worst]:.4g}, where the model gives "
            f"{predicted[worst]:.1%}. Either the baseline is too stiff, or they count other "
            "subjects than the study does."
        ]
    yield verdict
