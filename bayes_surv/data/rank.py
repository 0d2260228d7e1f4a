"""Find the columns of a design matrix that add nothing to those before them."""

import numpy as np
from scipy.linalg import solve_triangular

from bayes_surv.core.arrays import Floats

# The share of a column's variance that the others must leave unexplained.
_TOLERANCE = 1e-12


def redundant_columns(standardised: Floats) -> dict[int, list[int]]:
    """Map each column that earlier ones determine exactly to those columns.

    With no more rows than columns some are always determined, and a shrinkage prior copes with
    that. Only copies of one earlier column then count.

    Parameters
    ----------
    standardised : ndarray
        (rows, columns), centred, and scaled to a variance of at most 1.
    """
    rows, columns = standardised.shape
    gram = standardised.T @ standardised / rows
    redundant: dict[int, list[int]] = {}
    if columns >= rows:
        copies = gram**2 > (1 - _TOLERANCE) * np.outer(gram.diagonal(), gram.diagonal())
        for later, earlier in np.argwhere(np.tril(copies, -1)).tolist():
            redundant.setdefault(later, [earlier])
        return redundant
    # A Cholesky factor, grown one column at a time so that the later of two is the one named.
    factor = np.zeros((columns, columns))
    kept: list[int] = []
    for position in range(columns):
        size = len(kept)
        lower = factor[:size, :size]
        row = solve_triangular(lower, gram[kept, position], lower=True, check_finite=False)
        left = gram[position, position] - row @ row
        if left > _TOLERANCE:
            factor[size, : size + 1] = *row, np.sqrt(left)
            kept.append(position)
        else:
            weights = solve_triangular(lower.T, row, check_finite=False)
            redundant[position] = [kept[k] for k in np.flatnonzero(np.abs(weights) > 1e-6)]
    return redundant
