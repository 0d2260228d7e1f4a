"""Find the terms of a formula whose effects the data cannot show."""

import numpy as np
import pandas as pd
from scipy.linalg import solve_triangular

from bayes_surv.core.arrays import Floats, Ints
from bayes_surv.core.problems import Problems, listing
from bayes_surv.data.factors import Learned
from bayes_surv.data.spreads import Overlap

# A spread this small against the values is rounding error.
_CONSTANT = 1e-13
_MANY_LEVELS = 30
# The share of a column's variance that the others must leave unexplained.
_TOLERANCE = 1e-12
_NO_EFFECT = "A constant has no effect: take it out of the formula."


def check_levels(learned: Learned, rows: int, problems: Problems) -> bool:
    """Record the categorical factors that cannot be fitted, and tell whether all can."""
    usable = True
    for label, levels in learned.levels.items():
        if len(levels) == 1:
            problems.add_column(label, f"one value only, {listing(levels)}", _NO_EFFECT)
        elif len(levels) > max(_MANY_LEVELS, rows / 2):
            problems.add_column(
                label,
                f"{len(levels):,} categories in {rows:,} rows",
                "If it identifies subjects or groups, take it out of the formula or pass it as "
                "`cluster`.",
                options=["cluster"],
            )
        else:
            continue
        usable = False
    return usable


def check_origins(
    terms: tuple[str, ...],
    matrix: Floats,
    overlap: Overlap,
    crossed: list[int],
    strata: Ints,
    problems: Problems,
) -> None:
    """Record the interactions that mostly repeat the strata, as `arm:year` does for strata of arm.

    The priors on the strata's baselines would hold such an effect at zero.
    """
    left = pd.DataFrame(matrix @ overlap.removal(terms)[:, crossed])
    within = (left - left.groupby(strata).transform("mean")).std()
    for j, inside, whole in zip(crossed, within, left.std(), strict=True):
        # An indicator has no origin to move, and shifts a baseline by one effect at most.
        if inside < whole / 3 and len(np.unique(matrix[:, j])) > 2:
            problems.add_column(
                terms[j],
                "values that mostly repeat the strata",
                "Centre its numeric covariate, as in arm:center(year).",
            )


def check_columns(
    terms: tuple[str, ...],
    matrix: Floats,
    centre: Floats,
    scale: Floats,
    strata: Ints | None,
    problems: Problems,
) -> None:
    """Record the terms whose effect the data cannot show."""
    labels = pd.Index(terms)
    for term in labels[labels.duplicated()]:
        problems.add_column(term, "the same label as another term", "Rename the column.")
    finite = np.isfinite(scale)
    varies = finite & (scale > _CONSTANT * np.abs(centre))
    for term in labels[finite & ~varies]:
        problems.add_column(term, "the same value in every row", _NO_EFFECT)
    for term in labels[~finite]:
        problems.add_column(term, "values that are too large", "Rescale them.")
    names = labels[varies]
    standardised = (matrix[:, varies] - centre[varies]) / scale[varies]
    if strata is not None:
        standardised -= pd.DataFrame(standardised).groupby(strata).transform("mean").to_numpy()
    for position, others in redundant_columns(standardised).items():
        causes = [listing(names[others])] if others else []
        if strata is not None:
            causes.append("the strata")
        problems.add_column(
            names[position],
            f"values that are exactly collinear with {' and '.join(causes)}",
            "The effects cannot be told apart: take one of them out of the formula.",
        )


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
