"""Central intervals: of draws, and of a quantity that is Normal in each draw and so a mixture."""

from typing import Any

import numpy as np
import pandas as pd
import scipy

from bayes_surv.core.arrays import Floats
from bayes_surv.core.tidy import MEAN, ratio_columns

#: The columns of what `summarise` returns.
SUMMARY = [*MEAN, "median", "not_reached"]


def shares_of(level: float) -> list[float]:
    """Return the shares of a distribution below its median, and below its two limits."""
    return [0.5, (1 - level) / 2, (1 + level) / 2]


def summarise(draws: Floats, level: float, may_not_come: bool = False) -> Floats:
    """Return the mean and the central interval along the first axis, stacked along the last.

    A time that `may_not_come` also gets its median, and the share of draws in which it does not.
    """
    ordered = np.moveaxis(draws, 0, -1).copy()
    ordered.sort()

    def quantile(share: float) -> Floats:
        index, part = divmod(share * (len(draws) - 1), 1)
        low = ordered[..., int(index)]
        high = ordered[..., min(int(index) + 1, len(draws) - 1)]
        return low if part == 0 else (1 - part) * low + part * high  # infinite stays infinite

    mean = ordered.mean(axis=-1)
    interval = map(quantile, shares_of(level)[1:])
    if not may_not_come:
        return np.stack([mean, *interval], axis=-1)
    never = np.isinf(ordered).mean(axis=-1)
    return np.stack([np.where(never > 0, np.nan, mean), *interval, quantile(0.5), never], axis=-1)


def with_limits(table: pd.DataFrame, limits: Floats) -> pd.DataFrame:
    """Return `table` with the columns that `summarise` returned, the point estimate first."""
    named = dict(zip(SUMMARY, limits.reshape(-1, limits.shape[-1]).T, strict=False))
    return table.assign(**{name: named[name] for name in ("median", *SUMMARY) if name in named})


def ratio_of(logs: Floats, level: float = 0.95, kind: str = "hr") -> dict[str, Any]:
    """Return a ratio's `ratio_columns`, from the draws of its log."""
    with np.errstate(over="ignore"):
        ratios = np.exp(np.quantile(logs, shares_of(level)))
    return dict(zip(ratio_columns(kind), [*ratios, np.mean(logs < 0)], strict=True))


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
