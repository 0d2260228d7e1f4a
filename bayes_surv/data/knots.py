"""Where the spline of a covariate bends."""

from typing import Any

import numpy as np

from bayes_surv.core.arrays import Floats

SPLINES = ("ns", "cr", "bs")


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
