"""Central intervals: of draws, and of a quantity that is Normal in each draw and so a mixture."""

import numpy as np
import scipy

from bayes_surv.core.arrays import Floats


def shares_of(level: float) -> list[float]:
    """Return the shares of a distribution below its median, and below its two limits."""
    return [0.5, (1 - level) / 2, (1 + level) / 2]


def below_zero(means: Floats, sds: Floats, weights: Floats | None = None) -> float:
    """Return the probability that a mixture of Normals is negative."""
    return float(np.average(scipy.special.ndtr(-means / np.maximum(sds, 1e-12)), weights=weights))


def mixture_quantiles(
    means: Floats, sds: Floats, level: float, weights: Floats | None = None
) -> list[float]:
    """Return the median and limits of a mixture of Normals, with the given or equal `weights`."""
    reach = 9 * sds + 1e-9
    bracket = (means - reach).min(), (means + reach).max()

    def surplus(x: float, share: float) -> float:
        return below_zero(means - x, sds, weights) - share

    return [scipy.optimize.brentq(surplus, *bracket, share) for share in shares_of(level)]
