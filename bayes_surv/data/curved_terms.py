"""Splines and polynomials of a covariate, whose coefficients mean nothing one by one."""

import numpy as np
import pandas as pd

from bayes_surv.core.columns import column
from bayes_surv.core.numbers import read_numbers
from bayes_surv.core.problems import Problems
from bayes_surv.data.knots import SPLINES
from bayes_surv.spec.expression import Call, columns_of
from bayes_surv.spec.formula import Formula

_SHARES = (0.5, 0.1, 0.25, 0.75, 0.9)


def values_to_show(formula: Formula, frame: pd.DataFrame) -> dict[str, list[float]]:
    """Return, for each such term of one column, its rounded median and four other quantiles."""
    shown = {}
    for label, *others in formula.terms:
        expression = formula.factors[label]
        curved = isinstance(expression, Call) and expression.function in (*SPLINES, "poly")
        name, *more = set(columns_of(expression))
        if others or more or not curved:
            continue
        numbers = read_numbers(column(frame, name), Problems(frame.index))
        quantiles = np.quantile(numbers, _SHARES, method="inverted_cdf")
        if np.ptp(quantiles) > 0:
            shown[label] = list(dict.fromkeys(_rounded(own, quantiles) for own in quantiles))
    return shown


def _rounded(value: float, quantiles: np.ndarray) -> float:
    """Round to about a fiftieth of the range, but never to 0, where a logarithm is undefined."""
    digits = 1 - int(np.floor(np.log10(np.ptp(quantiles))))
    return round(float(value), digits) or float(f"{value:.2g}")
