"""What an interaction or a power shares with the simpler terms of the same covariates.

`arm:year` is nearly 2005 times `arm`, so a prior per SD of that column would leave no room for
an interaction. Default priors concern what is left of a column once those terms are regressed out,
which is the same for any origin or reference level.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from bayes_surv.core.arrays import Floats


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
        for position, (reads, own) in enumerate(blocks):
            simpler = [
                j for others, columns in blocks[:position] if others <= reads for j in columns
            ]
            if not (simpler and own):
                continue
            x = matrix[:, simpler]
            y = matrix[:, own]
            slopes = np.linalg.lstsq(x / x.std(axis=0), y)[0] / x.std(axis=0)[:, None]
            for j, row, sd in zip(own, slopes.T, (y - x @ slopes).std(axis=0), strict=True):
                found.slopes[terms[j]] = {
                    terms[k]: float(b) for k, b in zip(simpler, row, strict=True)
                }
                found.left[terms[j]] = float(sd)
        return found

    @classmethod
    def among(cls, owners: Mapping[str, Self]) -> Self:
        """Return the overlap of some columns, each of which is mapped to its own formula's."""
        kept = {
            term: own
            for term, own in owners.items()
            if term in own.slopes and own.slopes[term].keys() <= owners.keys()
        }
        slopes = {term: own.slopes[term] for term, own in kept.items()}
        return cls(slopes, {term: own.left[term] for term, own in kept.items()})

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
