"""A new trial's effect on the terminal endpoint, given an estimate of that on the surrogate."""

from typing import NamedTuple

import numpy as np

from bayes_surv.core.arrays import Floats


class Regression(NamedTuple):
    """Per draw: the terminal effect's mean and SD, and the `slope` of that mean in the estimate."""

    means: Floats
    sds: Floats
    slope: Floats


def given_surrogate(pooled: Floats, covariance: Floats, estimate: float, se: float) -> Regression:
    """Condition on an `estimate`, for Normal effects of the (draws, 2) mean `pooled`."""
    (variance, shared), (_, spread) = covariance.T
    surrogate, terminal = pooled.T
    slope = shared / np.maximum(variance + se**2, 1e-300)
    sds = np.sqrt(np.maximum(spread - slope * shared, 0))
    return Regression(terminal + slope * (estimate - surrogate), sds, slope)
