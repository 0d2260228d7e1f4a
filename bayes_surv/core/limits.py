"""The smallest group that is shown, and the sizes past which input is refused at once."""

import numpy as np
from numpy.typing import ArrayLike

from bayes_surv.core.arrays import Bools
from bayes_surv.core.errors import DataError

#: The fewest subjects whose label or summary may be shared. Fewer could identify a person.
SMALLEST_GROUP = 5

# Each lies well above real use.
MAX_ROWS = 100_000_000
MAX_DESIGN_COLUMNS = 2_000
MAX_DESIGN_CELLS = 500_000_000
MAX_STRATA = 1_000
# Periods of a grid that a prediction sums over: 54 years of days.
MAX_PERIODS = 20_000
MAX_VARYING_EFFECTS = 12
MAX_OFFSETS = 50_000
MAX_GROUPS_LEFT_OUT = 300
MAX_PIECES = 200
MAX_IMPUTED_LEVELS = 100
MAX_IMPUTING_COEFFICIENTS = 4_000
MAX_CANDIDATES = 20_000_000
MAX_COUNT = 10**10
MAX_PATH_POINTS = 500
MAX_FORMULA_LENGTH = 20_000
MAX_FORMULA_NESTING = 10
MAX_FORMULA_TERMS = 2_000
MAX_INTERACTION = 8
MAX_POWER = 10
MAX_BASIS = 50
MAX_MAGNITUDE = 1e100


def check_rows(rows: int) -> None:
    """Refuse a table with no rows, or with more than `MAX_ROWS`."""
    if rows == 0:
        raise DataError("The data have no rows. Check the file, and any filter applied to it.")
    if rows > MAX_ROWS:
        raise DataError(
            f"The data have {rows:,} rows, and the limit is {MAX_ROWS:,}. Use a sample of them."
        )


def check_candidates(count: int) -> None:
    """Refuse blanks that stand for more than `MAX_CANDIDATES` complete rows."""
    if count > MAX_CANDIDATES:
        raise DataError(
            f"The blanks could be filled in as {count:,} rows, and the limit is "
            f"{MAX_CANDIDATES:,}. Fit a sample of the rows, or predict for a part at a time."
        )


def check_design(rows: int, columns: int, widest: str) -> None:
    """Refuse a design matrix that is too large, naming the term `widest` as the likely cause."""
    if columns > MAX_DESIGN_COLUMNS:
        size = f"{columns:,} columns, and the limit is {MAX_DESIGN_COLUMNS:,}"
    elif rows * columns > MAX_DESIGN_CELLS:
        size = f"{rows:,} rows by {columns:,} columns, and the limit is {MAX_DESIGN_CELLS:,} cells"
    else:
        return
    raise DataError(
        f"The design matrix would have {size}. The widest term is {widest!r}: if it identifies "
        "subjects or groups, take it out of the formula or pass it as `cluster`.",
        options=["cluster"],
    )


def concealed(sizes: ArrayLike) -> Bools:
    """Mark the parts of a shown total that are not shown, from their numbers of subjects.

    Those are the small ones. If they are a small group even together, the total less the others
    would give them away, so the next smallest part goes too.
    """
    sizes = np.asarray(sizes)
    hidden = (sizes > 0) & (sizes < SMALLEST_GROUP)
    if 0 < sizes[hidden].sum() < SMALLEST_GROUP:
        hidden[np.where(sizes >= SMALLEST_GROUP, sizes, np.inf).argmin()] = True
    return hidden
