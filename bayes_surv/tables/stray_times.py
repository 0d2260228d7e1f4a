"""Find times that are more likely a code for "unknown" or "never" than a duration."""

import re

import numpy as np

from bayes_surv.core.arrays import Floats
from bayes_surv.core.problems import counted

_NINES = re.compile(r"99+(\.9+)?")
_GAP = 10
_FEW = 0.05
# Fewer distinct times are the points of a schedule, such as days 1, 7 and 90.
_ENOUGH_TIMES = 10


def stray_time_doubts(time: Floats, name: object) -> list[str]:
    """Return a doubt if the longest times in the column `name` stand far apart from the others."""
    moments, counts = np.unique(time[time > 0], return_counts=True)
    if len(moments) < 2:
        return []
    ratios = moments[1:] / moments[:-1]
    beyond = np.count_nonzero(time) - np.cumsum(counts)[:-1]
    gaps = np.flatnonzero((ratios > _GAP) & (beyond <= np.ceil(_FEW * len(time))))
    gaps = gaps[gaps >= _ENOUGH_TIMES - 1]
    # Any other value is some subject's, which a doubt must not quote.
    if _NINES.fullmatch(code := f"{moments[-1]:.7g}") and ratios[-1] > 2:
        what = f"the time {code} in {counted(counts[-1], 'row')}, over twice as long as any other"
    elif len(gaps):
        rows = counted(beyond[gaps[0]], "row")
        what = f"a time over {_GAP} times as long as any other in {rows}"
    else:
        return []
    return [
        f"Column {name!r} has {what}. If that is a mistake, or a code for unknown or never, "
        "write the time for which the subject was really followed."
    ]
