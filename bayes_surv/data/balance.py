"""The spreads that default priors take for indicators, however rare their levels are."""

import math

import numpy as np
import pandas as pd

from bayes_surv.core.arrays import Floats
from bayes_surv.data.factors import Values
from bayes_surv.spec.formula import Formula


def balanced_spreads(
    formula: Formula, values: dict[str, Values], columns: list[list[int]], left: Floats
) -> dict[int, float]:
    """Return the SD that each column would have if its indicators split the rows evenly.

    An indicator counts as half its contrast. The other factors of a term count as the SD that is
    `left` of their own term, or else as their plain SDs.
    """
    contrasts = {label: _contrast(factor) for label, factor in values.items()}
    least = {
        frozenset(term): left[own].min()
        for term, own in zip(formula.terms, columns, strict=True)
        if own
    }
    spreads: dict[int, float] = {}
    for term, own in zip(formula.terms, columns, strict=True):
        numeric = frozenset(label for label in term if not contrasts[label])
        if len(numeric) == len(term):
            continue
        plain = math.prod(np.asarray(values[label]).std(axis=0).min() for label in numeric)
        halves = math.prod(contrasts[label] / 2 for label in term if contrasts[label])
        spreads |= dict.fromkeys(own, float(halves * least.get(numeric, plain)))
    return spreads


def _contrast(values: Values) -> float:
    """Return the distance between an indicator's two values; 0 for any other factor."""
    if isinstance(values, pd.Categorical):
        return 1.0
    numbers = np.asarray(values)
    low = numbers.min()
    high = numbers.max()
    return float(high - low) if ((numbers == low) | (numbers == high)).all() else 0.0
