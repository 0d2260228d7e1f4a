"""Splines of a covariate: where they bend, and where results show their effect."""

from typing import Any

import numpy as np
import pandas as pd

from bayes_surv.core.arrays import Floats
from bayes_surv.core.columns import column
from bayes_surv.core.numbers import read_numbers
from bayes_surv.core.problems import Problems
from bayes_surv.spec.expression import Call, columns_of
from bayes_surv.spec.formula import Formula

SPLINES = ("ns", "cr", "bs")
_SHARES = (0.5, 0.1, 0.25, 0.75, 0.9)


def with_knots(function: str, values: Floats, options: dict[str, Any]) -> dict[str, Any]:
    """Return a spline's options with its `df` replaced by knots at quantiles of the rows.

    formulaic's natural spline takes quantiles of the distinct values. For a skewed count those lie
    where there are hardly any rows, and the spline is straight where the rows are.
    """
    if "df" not in options:
        return options
    count = options["df"] - (options.get("degree", 3) if function == "bs" else 1)
    if count < 0:
        raise ValueError("`df` must be at least the degree.")
    lower = options.get("lower_bound", values.min())
    upper = options.get("upper_bound", values.max())
    others = {name: value for name, value in options.items() if name != "df"}
    return others | {"knots": inner_knots(values, count, lower, upper)}


def inner_knots(values: Floats, count: int, lower: float, upper: float) -> list[float]:
    """Return `count` knots that split the rows between `lower` and `upper` evenly.

    Where ties put a knot on a boundary or on its neighbour, it moves to the next value in the data.
    """
    values = values[(values >= lower) & (values <= upper)]
    inside = np.unique(values[(values > lower) & (values < upper)])
    if len(inside) < count:
        raise ValueError(f"It has too few distinct values for {count} knots: lower `df`.")
    knots: list[float] = []
    for position in range(count):
        knot = np.quantile(values, (position + 1) / (count + 1))
        previous = knots[-1] if knots else lower
        if knot <= previous:
            knot = inside[inside > previous][0]
        # The knots still to come need a value each.
        knots.append(float(min(knot, inside[position - count])))
    return knots


def values_to_show(formula: Formula, frame: pd.DataFrame) -> dict[str, list[float]]:
    """Return, the values at which results show each spline or polynomial of one column.

    Its coefficients mean nothing one by one. The values are its median and four other quantiles.
    """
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
            shown[label] = list(dict.fromkeys(_rounded(value, quantiles) for value in quantiles))
    return shown


def _rounded(value: float, quantiles: np.ndarray) -> float:
    """Round to about a fiftieth of the range, but never to 0, where a logarithm is undefined."""
    digits = 1 - int(np.floor(np.log10(np.ptp(quantiles))))
    return round(float(value), digits) or float(f"{value:.2g}")
