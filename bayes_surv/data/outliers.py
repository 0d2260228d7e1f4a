"""Find the few values that would decide a covariate's effect by themselves."""

import math

import numpy as np

from bayes_surv.core.arrays import Floats, Ints
from bayes_surv.core.columns import column
from bayes_surv.core.numbers import read_numbers
from bayes_surv.core.problems import Problems, counted, listing
from bayes_surv.data.covariates import covariate_columns
from bayes_surv.data.inspection import Inspection
from bayes_surv.tables.notes import list_rows

# A skewed covariate thins out gradually, and a stray code stands alone beyond a gap.
_GAP = 10
_FEW = 0.05


def find_outliers(found: Inspection) -> dict[str, str]:
    """Return a doubt for each numeric covariate with outliers that no formula has drawn in.

    A doubt holds no subject's value or row. It is mapped to a sentence that does.
    """
    frame = found.frame
    valid = np.flatnonzero(~found.problems.invalid)
    matrices = [*found.covariates.design, found.covariates.dependence]
    outliers = {}
    for name in dict.fromkeys(covariate_columns(found.model)):
        series = column(frame, name)
        numbers = read_numbers(series, Problems(frame.index))
        rows = _beyond_a_gap(numbers[valid])
        terms = (term for matrix in matrices for term in matrix.T)
        if len(rows) and any(np.isin(_beyond_a_gap(term[valid]), rows).any() for term in terms):
            values = series.iloc[valid[rows]]
            doubt = (
                f"Column {series.name!r} has {counted(len(values), 'value')} over {_GAP} times as "
                "far from its median as any other. Such an outlier decides the column's effect. If "
                "it is a mistake or a code for missing, correct it or leave it blank. If it is "
                "real, transform the column, as with `log1p` or `minimum`."
            )
            shown = listing(values.unique(), 5)
            outliers[doubt] = (
                f"The outliers of {series.name!r}: {shown} in {list_rows(values.index)}."
            )
    return outliers


def _beyond_a_gap(values: Floats) -> Ints:
    """Return the positions of the few values that are far further from the median than the rest."""
    known = values[np.isfinite(values)]
    if not len(known):
        return np.empty(0, np.intp)
    distance = np.abs(values - np.median(known))
    # Without the values at the median, the ones of a rare indicator have no gap before them.
    apart = np.sort(distance[distance > 0])[::-1]
    most = min(math.ceil(_FEW * len(known)), len(apart) // 2)
    gaps = np.flatnonzero(apart[:most] > _GAP * apart[1 : most + 1])
    return np.flatnonzero(distance >= apart[gaps[-1]]) if len(gaps) else gaps
