"""What a blank end of an interval means, for models and for Turnbull's estimator alike."""

import numpy as np
import pandas as pd

from bayes_surv.core.arrays import Bools
from bayes_surv.core.numbers import distinct, parse_number
from bayes_surv.core.problems import Problems


def has_upper_end(upper: pd.Series) -> Bools:
    """Mark the intervals whose `upper` end is neither missing, as R's NA is, nor infinite."""
    return _cell_numbers(upper) < np.inf


def censoring_times(upper: pd.Series, lower: pd.Series) -> pd.Series | None:
    """Return `upper`, with `lower` where an interval has no end; or None if all have one."""
    closed = has_upper_end(upper)
    if closed.all():
        return None
    if upper.dtype != lower.dtype:
        upper, lower = upper.astype(object), lower.astype(object)
    return upper.where(closed, lower.array).infer_objects()


def check_blank_lower(lower: pd.Series, event: Bools, problems: Problems) -> None:
    """Record the events without a `lower` end, which programs write with opposite meanings."""
    problems.add(
        lower.name,
        event & np.isnan(_cell_numbers(lower)),
        "a blank beside an event",
        "The data cannot tell what it means. Write 0 if the event came at any time up to the "
        "upper end (left-censored, as R reads NA), or repeat the upper end if it came at exactly "
        "that time.",
        droppable=False,
    )


def _cell_numbers(series: pd.Series) -> np.ndarray:
    """Return each cell's number, or NaN if it is missing. A timedelta or a fault counts as 0."""
    if series.dtype.kind in "iuf":
        return series.to_numpy(np.float64, na_value=np.nan)
    codes, cells = distinct(series)
    return np.array([*(parse_number(cell) or 0.0 for cell in cells), np.nan])[codes]
