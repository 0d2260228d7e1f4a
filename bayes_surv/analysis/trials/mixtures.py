"""A quantity that is Normal in each posterior draw, and so a mixture over them."""

import numpy as np
import scipy

from bayes_surv.core.arrays import Floats


def below_zero(means: Floats, sds: Floats, weights: Floats | None = None) -> float:
    """Return the probability that a mixture of Normals is negative."""
    return float(np.average(scipy.special.ndtr(-means / np.maximum(sds, 1e-12)), weights=weights))


def mixture_interval(
    means: Floats, sds: Floats, level: float, weights: Floats | None = None
) -> tuple[float, float]:
    """Return the central interval of a mixture of Normals, with the given or equal `weights`."""
    low, high = (means - 9 * sds).min() - 1e-9, (means + 9 * sds).max() + 1e-9

    def quantile(share: float) -> float:
        return scipy.optimize.brentq(
            lambda x: below_zero(means - x, sds, weights) - share, low, high
        )

    return quantile((1 - level) / 2), quantile((1 + level) / 2)
