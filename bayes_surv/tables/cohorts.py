"""Find the cohorts, their sizes and the periods in a sheet that holds a retention table."""

import re
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayes_surv.core.columns import fold
from bayes_surv.core.errors import DataError, did_you_mean
from bayes_surv.core.numbers import is_missing
from bayes_surv.core.problems import listing
from bayes_surv.tables.periods import are_periods, heading_unit, read_period
from bayes_surv.tables.sheet import HEAD_ROWS, count_values, name_key

_PEOPLE = "users|customers|subscribers|members|accounts|clients|patients|people|sign ?ups"
_SIZE = re.compile(
    rf"(#|no|number|cohort|new|total|initial|starting)? ?(of )?(size|count|n|{_PEOPLE})"
    r"|start|initial|acquired|new"
)
_SUMMARY = re.compile(
    rf"((grand|sub|weighted|overall) ?)?(totals?|sum|average|avg|mean|median|summe|gesamt)\b.*"
    rf"|overall|all( cohorts| {_PEOPLE.replace('|', '| ')})?"
)


class Cohorts(NamedTuple):
    """Where the parts of a retention table lie, as if each cohort had a row.

    Attributes
    ----------
    transposed : bool
        Whether the sheet must be transposed for that.
    rows, columns : list of int
        The positions of the cohorts and of the periods.
    size : int or None
        The position of the column of sizes.
    names, headings : list of str
        The labels of the cohorts and of the periods.
    periods : list of int
    unit : str or None
    notes : list of str
        What was left out.
    """

    transposed: bool
    rows: list[int]
    columns: list[int]
    size: int | None
    names: list[str]
    headings: list[str]
    periods: list[int]
    unit: str | None
    notes: list[str]


def find_cohorts(text: np.ndarray, cohorts: str | None, size: str | None) -> Cohorts:
    """Return the layout of a sheet of cells.

    Parameters
    ----------
    text : ndarray
        Trimmed text, with no empty column.
    cohorts : {"rows", "columns"}, optional
    size : str, optional
        The heading of the sizes, if the user gave it.
    """
    top = first_data_row(text)
    # R and pandas write the rows' numbers before the first column.
    left = int(_has_row_numbers(text, top))
    axis = _period_column(text, top, left)
    above = _header_above(text, top, axis, size)
    down = above is not None and are_periods(text[top:, axis])
    # The first row of numbers may rise by chance, but then a full row of headings is above it.
    headed = top > 0 and len(set(text[top - 1]) - {""}) >= np.count_nonzero(text[top] != "")
    is_data = down and (is_size(text[top, axis], size) or bool(read_period(text[top, axis])))
    across = are_periods(text[top]) and not (headed or is_data)
    if cohorts is None and across and down:
        corner = text[top, left]
        if "cohort" not in fold(corner) or re.search(r"[/\\]", corner):
            raise DataError(
                f"Both the headings ({listing(filter(None, text[top]), 4)}) and the first column "
                f"({listing(filter(None, text[top + 1 :, left]), 3)}) could be the periods. "
                'State where the cohorts are: cohorts="rows" or cohorts="columns".',
                options=["cohorts"],
            )
    if across and cohorts != "columns":
        return _parts(text, top, range(top + 1, len(text)), left, size, transposed=False)
    if down and above is not None and cohorts != "rows":
        return _parts(text.T, axis, range(left, text.shape[1]), above, size, transposed=True)
    raise DataError(
        f"Found no periods along the row {listing(filter(None, text[top]), 4)}, or down the column "
        f"{listing(filter(None, text[top:, left]), 4)}. They count from each cohort's start, and "
        'rise, as in 0, 1, 2 or "Month 1", "Month 2". If the headings are calendar dates, shift '
        "each cohort to begin in the first column. If each cohort and period has a row, head the "
        'periods with their unit, such as "month".'
    )


def first_data_row(text: np.ndarray) -> int:
    """Return the first row that has several numbers, dates or periods."""
    return next((i for i, row in enumerate(text[:HEAD_ROWS]) if sum(map(_is_data, row)) > 1), 0)


def _is_data(cell: str) -> bool:
    return bool(count_values([cell.replace(" %", "%")]) or read_period(cell))


def is_size(heading: str, stated: str | None) -> bool:
    """Tell whether a heading is the `stated` one of the cohorts' sizes, or else a usual one."""
    key = name_key(heading)
    return bool(_SIZE.fullmatch(key.rstrip(": "))) if stated is None else key == name_key(stated)


def _is_summary(label: str) -> bool:
    return bool(_SUMMARY.fullmatch(name_key(label).rstrip(": ")))


def _period_column(text: np.ndarray, top: int, left: int) -> int:
    """Return the column that would hold the periods: the first, unless a heading names another."""
    headings = enumerate(text[top - 1]) if top else ()
    named = (i for i, own in headings if heading_unit(own) and are_periods(text[top:, i]))
    return left if are_periods(text[top:, left]) else next(named, left)


def _header_above(text: np.ndarray, top: int, axis: int, size: str | None) -> int | None:
    """Return the row that would name the cohorts, if the periods ran down the column `axis`."""
    for row in range(top, -1, -1):
        label = text[row, axis]
        if any(np.delete(text[row], axis)) and not read_period(label) and not is_size(label, size):
            return row
    return None


def _has_row_numbers(text: np.ndarray, top: int) -> bool:
    """Tell whether an unnamed column of 0, 1, ... or 1, 2, ... stands before the labels."""
    cells = [cell for cell in text[top:, 0] if cell]
    counts = any(cells == [str(i + first) for i in range(len(cells))] for first in (0, 1))
    if not cells or not counts or text.shape[1] < 3:
        return False
    header = text[max(top + text[top:, 0].tolist().index(cells[0]) - 1, 0)]
    labelled = heading_unit(header[1]) is not None or are_periods(header[2:])
    return not header[0] and labelled and not read_period(header[1])


def _parts(
    text: np.ndarray, top: int, lines: range, left: int, size: str | None, transposed: bool
) -> Cohorts:
    """Read a sheet with periods in row `top`, cohorts among `lines`, and labels from `left` on."""
    header = text[top].tolist()
    found = {i: period for i in range(left, len(header)) if (period := read_period(header[i]))}
    columns = sorted(found, key=found.__getitem__)
    first = min(columns)
    units = {period.unit for period in found.values()} - {""}
    if len(units) > 1:
        raise DataError(f"The periods mix {' and '.join(sorted(units))}. Write them in one unit.")
    if transposed and not units:
        units = {heading_unit(header[left]) or ""} - {""}

    filled = ~np.vectorize(is_missing, otypes=[bool])(text)
    body = [i for i in lines if any(text[i]) and text[i].tolist() != header]
    rows = [i for i in body if re.search(r"\d", "".join(text[i, columns]))]
    others = [i for i in range(left, len(header)) if i not in found and filled[rows, i].any()]
    numeric = [i for i in others if any(count_values([cell]) for cell in text[rows, i])]
    sizes = _size_columns(header, numeric, first, size)
    others = [i for i in others if i not in sizes]
    if strays := [header[i] for i in others if first < i < max(columns)]:
        raise DataError(f"The heading {listing(strays)} stands among the periods, but is none.")
    # A second column of words, such as the plan, is part of the name. One of numbers is not.
    leading = [i for i in others if i < first] or [i for i in others if "cohort" in fold(header[i])]
    labels = leading[:1] + [i for i in leading[1:] if not all(map(is_number, text[rows, i]))]

    def name(row: int) -> str:
        return " / ".join(filter(None, text[row, labels]))

    # A label that every row has, such as the segment "All users", marks none as a summary.
    telling = [i for i in labels if not all(map(_is_summary, text[rows, i]))]
    summaries = [i for i in rows if any(map(_is_summary, text[i, telling]))]
    left_out = {
        "as a summary": [name(i) for i in summaries],
        "as it has no number for any period": [name(i) for i in body if i not in rows and name(i)],
        "as it is neither a period nor the size": [header[i] for i in others if i not in labels],
    }
    rows = [i for i in rows if i not in summaries]
    names = [name(i) if labels else str(number) for number, i in enumerate(rows, 1)]
    _check_names(names)
    return Cohorts(
        transposed,
        rows,
        columns,
        sizes[0] if sizes else None,
        names,
        [header[i] for i in columns],
        [found[i].number for i in columns],
        units.pop() if units else None,
        [f"Left out {listing(which)} {why}." for why, which in left_out.items() if which],
    )


def is_number(cell: str) -> bool:
    """Tell whether a cell is blank, or an amount or a percentage in any notation."""
    return bool(re.fullmatch(r"[-+$€£]?[\d .,]*%?", cell))


def _size_columns(header: list[str], others: list[int], first: int, size: str | None) -> list[int]:
    sizes = [i for i in others if is_size(header[i], size)]
    if size is not None and not sizes:
        hint = did_you_mean(size, [header[i] for i in others])
        raise DataError(f"`size` is {size!r}, which heads no numbers in the table. {hint}".rstrip())
    if len(sizes) > 1:
        raise DataError(
            f"Each of {listing(header[i] for i in sizes)} could hold the cohorts' sizes. Name the "
            "right one as `size`.",
            options=["size"],
        )
    # Before the periods a total is the size, and after them it is their sum.
    return sizes or [i for i in others if i < first and fold(header[i]) == "total"]


def _check_names(names: list[str]) -> None:
    if not names:
        raise DataError("The table has no values under its periods.")
    if "" in names:
        raise DataError(
            f"Cohort number {names.index('') + 1} has no name. Name it, or remove it if it is a "
            "total."
        )
    index = pd.Index(names)
    if index.has_duplicates:
        raise DataError(
            f"The cohort {listing(index[index.duplicated()].unique(), 3)} comes more than once. If "
            "the sheet has both counts and percentages, keep only the counts."
        )
