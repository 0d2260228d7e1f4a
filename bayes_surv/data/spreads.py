"""The spread of each column of a design, per which the default priors count its effect.

`arm:year` is nearly 2005 times `arm`, so a prior per SD of that column would leave no room for
an interaction. Default priors concern what is left of a column once those terms are regressed out,
which is the same for any origin or reference level. An indicator counts as if it split the rows
evenly, however rare its level is.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np
import pandas as pd

from bayes_surv.core.arrays import Floats
from bayes_surv.data.factors import Values
from bayes_surv.spec.formula import Formula


@dataclass(frozen=True)
class Overlap:
    """For each column that has simpler ones, by label: its `slopes` on them, and the SD `left`."""

    slopes: dict[str, dict[str, float]] = field(default_factory=dict)
    left: dict[str, float] = field(default_factory=dict)

    @classmethod
    def learn(
        cls, terms: Sequence[str], matrix: Floats, blocks: Sequence[tuple[set[str], list[int]]]
    ) -> Self:
        """Regress the columns of the centred `matrix`.

        `blocks` holds, for each term of the formula, the covariates that it reads and its columns.
        """
        found = cls()
        blocks = sorted(blocks, key=lambda block: len(block[0]))
        for position, (reads, block) in enumerate(blocks):
            simpler = [
                j for others, columns in blocks[:position] if others <= reads for j in columns
            ]
            if not (simpler and block):
                continue
            x = matrix[:, simpler]
            y = matrix[:, block]
            sd = x.std(axis=0)
            slopes = np.linalg.lstsq(x / sd, y)[0].T / sd
            left = (y - x @ slopes.T).std(axis=0)
            names = [terms[j] for j in simpler]
            for j, row, rest in zip(block, slopes.tolist(), left.tolist(), strict=True):
                found.slopes[terms[j]] = dict(zip(names, row, strict=True))
                found.left[terms[j]] = rest
        return found

    @classmethod
    def among(cls, owners: Mapping[str, Self]) -> Self:
        """Return the overlap of some columns, each of which is mapped to its own formula's."""
        found = cls()
        for term, overlap in owners.items():
            slopes = overlap.slopes.get(term)
            if slopes and slopes.keys() <= owners.keys():
                found.slopes[term] = slopes
                found.left[term] = overlap.left[term]
        return found

    def removal(self, terms: Sequence[str]) -> Floats:
        """Return the A for which X A holds what is left of each column of X.

        Coefficients g of those columns are coefficients A g of the original ones.
        """
        matrix = np.eye(len(terms))
        position = {term: j for j, term in enumerate(terms)}
        for term, slopes in self.slopes.items():
            matrix[[position[other] for other in slopes], position[term]] -= [*slopes.values()]
        return matrix

    def scale(self, terms: Sequence[str], whole: Floats) -> Floats:
        """Return the SD of what is left of each column, whose own SDs are `whole`."""
        return np.array([self.left.get(term, sd) for term, sd in zip(terms, whole, strict=True)])


def balanced_spreads(
    formula: Formula, values: dict[str, Values], columns: list[list[int]], left: Floats
) -> dict[int, float]:
    """Return the SD that each column would have if its indicators split the rows evenly.

    An indicator counts as half its contrast. The other factors of a term count as the SD that is
    `left` of their block term, or else as their plain SDs.
    """
    contrasts = {label: _contrast(factor) for label, factor in values.items()}
    least = {
        frozenset(term): left[block].min()
        for term, block in zip(formula.terms, columns, strict=True)
        if block
    }
    spreads: dict[int, float] = {}
    for term, block in zip(formula.terms, columns, strict=True):
        numeric = frozenset(label for label in term if not contrasts[label])
        if len(numeric) == len(term):
            continue
        plain = math.prod(np.asarray(values[label]).std(axis=0).min() for label in numeric)
        halves = math.prod(contrasts[label] / 2 for label in term if contrasts[label])
        spreads |= dict.fromkeys(block, float(halves * least.get(numeric, plain)))
    return spreads


def _contrast(values: Values) -> float:
    """Return the distance between an indicator's two values; 0 for any other factor."""
    if isinstance(values, pd.Categorical):
        return 1.0
    numbers = np.asarray(values)
    low = numbers.min()
    high = numbers.max()
    return float(high - low) if ((numbers == low) | (numbers == high)).all() else 0.0
