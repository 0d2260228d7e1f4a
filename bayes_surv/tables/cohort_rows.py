"""Pivot a retention table that has a row for each cohort and period, as a query returns it."""

import numpy as np
import pandas as pd

from bayes_surv.core.arrays import Ints
from bayes_surv.core.columns import fold
from bayes_surv.core.errors import DataError
from bayes_surv.core.problems import listing
from bayes_surv.tables.cohorts import first_data_row, is_number, is_size
from bayes_surv.tables.periods import heading_unit, read_period


def pivoted(text: np.ndarray, size: str | None) -> tuple[Ints, str | None] | None:
    """Lay out a sheet with a row for each cohort, or return None if it is no long table.

    Returns
    -------
    places : ndarray
        The position of each cell in the flattened `text`, or -1 for a period that was not seen.
    unit : str or None
        The unit that the heading of the periods names.
    """
    top = first_data_row(text)
    filled = (text != "").sum(axis=1)
    lines = np.flatnonzero(filled > 1)
    above = lines[lines < top][-1:]
    # Only a column of row numbers may lack a heading.
    if not (filled[above] >= filled[top] - 1).any():
        return None
    header = text[above[0]]
    body = pd.DataFrame(text).loc[lines[lines >= top], header != ""]
    timed = [i for i in body if heading_unit(header[i]) is not None]
    axes = [i for i in timed if body[i].map(read_period).notna().mean() > 0.5]
    axes = [i for i in axes if "cohort" not in fold(header[i])] or axes
    if len(axes) != 1:
        return None
    (axis,) = axes
    period = body.pop(axis).map(lambda label: getattr(read_period(label), "number", None))
    same = [i for i in body if body[i].nunique() == 1]
    of_one_cohort = any(is_size(header[i], size) or not is_number(text[top, i]) for i in same)
    if period.dropna().is_unique and not of_one_cohort:
        return None  # Each column is a cohort.
    if period.hasnans:
        line = period.isna().idxmax()
        raise DataError(
            f"Row {line + 1} has {text[line, axis]!r} under {header[axis]!r}, which is no whole "
            "number of periods. Correct it, or remove the row if it is a total."
        )

    # A cohort is named by as few columns as tell the rows of one period apart, words first.
    numeric = [i for i in body if all(map(is_number, body[i]))]
    keys = period.to_frame()
    for i in sorted(body, key=numeric.__contains__):
        if keys.duplicated().any():
            keys[i] = body[i]
    labels = keys.columns[1:].tolist()
    cohorts = body.groupby([keys[i] for i in labels] or np.zeros(len(body)), sort=False)
    constant = [i for i in body if cohorts[i].nunique().max() == 1]
    changing = [i for i in numeric if i not in constant]
    if len(changing) != 1 or keys.duplicated().any():
        raise DataError(
            f"The periods are in {header[axis]!r}. Each cohort and period then needs one row, and "
            f"one number of those who remain. Keep one of {listing(header[numeric])}."
        )
    places = np.arange(text.size).reshape(text.shape)
    cells = pd.Series(places[body.index, changing[0]], [cohorts.ngroup(), period])
    constant.sort(key=lambda i: i not in labels)
    periods = places[period.drop_duplicates().sort_values().index, axis]
    rows = np.c_[places[cohorts.head(1).index][:, constant], cells.unstack(fill_value=-1)]
    headings = np.r_[places[above[0], constant], periods]
    return np.vstack([headings, rows]), heading_unit(header[axis]) or None
