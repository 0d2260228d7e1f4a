"""Find the cohorts, their sizes and the periods in a sheet that holds a retention table."""

import re
from collections import Counter
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayes_surv.core.arrays import Ints
from bayes_surv.core.columns import fold
from bayes_surv.core.errors import DataError, did_you_mean
from bayes_surv.core.numbers import is_missing
from bayes_surv.core.problems import listing
from bayes_surv.tables.periods import are_periods, heading_unit, read_period
from bayes_surv.tables.sheet import HEAD_ROWS, Sheet, count_values, extract, find_header, name_key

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
    """The parts of a retention table.

    Attributes
    ----------
    names, headings : list of str
        The labels of the cohorts and of the periods.
    periods : ndarray
        The number of each period, in rising order.
    cells : ndarray
        (1 + periods, cohorts) texts: the sizes, which may be blank, and then the values.
    unit : str or None
    """

    names: list[str]
    headings: list[str]
    periods: Ints
    cells: np.ndarray
    unit: str | None


def find_cohorts(grid: Sheet, cohorts: str | None, size: str | None, notes: list[str]) -> Cohorts:
    """Find the parts of a retention table, whichever way it is laid out.

    Parameters
    ----------
    grid : Sheet
    cohorts : {"rows", "columns"}, optional
    size : str, optional
        The heading of the sizes, if the user gave it.
    notes : list of str
        Receives what is left out.
    """
    filled = grid.text != ""
    if filled.any(axis=1).sum() < 2:
        raise DataError("The table has no values: it is empty, or has only a row of headings.")
    table = _with_periods_first(grid, notes)
    if table is None:
        text = grid.text.loc[:, filled.any()].to_numpy(object)
    elif (pivot := _pivoted(table, size)) is not None:
        return _parts(pivot, size, heading_unit(table.columns[0]), notes)
    else:
        text = np.vstack([table.columns, table])

    top = next((i for i, row in enumerate(text[:HEAD_ROWS]) if sum(map(_is_data, row)) > 1), 0)
    if _has_row_numbers(text, top):
        text = text[:, 1:]
    row, column, corner = text[top], text[top:, 0], text[top, 0]
    above = _header_above(text, top, size)
    down = above is not None and are_periods(column)
    # The first row of numbers may rise by chance, but then a full row of headings is above it.
    headed = top > 0 and len(set(text[top - 1]) - {""}) >= np.count_nonzero(row)
    is_data = down and (_is_size(corner, size) or read_period(corner))
    across = are_periods(row) and not (headed or is_data)
    sides = (
        f"the row {listing(filter(None, row), 4)}, or down the column "
        f"{listing(filter(None, column), 4)}"
    )
    names_cohorts = "cohort" in fold(corner) and not re.search(r"[/\\]", corner)
    if across and down and not (cohorts or names_cohorts):
        raise DataError(
            f"The labels along {sides}, could be the periods. State where the cohorts are: "
            'cohorts="rows" or cohorts="columns".',
            options=["cohorts"],
        )
    if across and cohorts != "columns":
        return _parts(text[top:], size, None, notes)
    if down and above is not None and cohorts != "rows":
        return _parts(text[above:].T, size, heading_unit(text[above, 0]), notes)
    raise DataError(
        f"Found no periods along {sides}. They count from each cohort's start, and rise, as in 0, "
        '1, 2 or "Month 1", "Month 2". If the headings are calendar dates, shift each cohort to '
        "begin in the first column. If each cohort and period has a row, head the periods with "
        'their unit, such as "month".'
    )


def _with_periods_first(grid: Sheet, notes: list[str]) -> pd.DataFrame | None:
    """Return the rows of a table that has a column of periods under a heading such as "month".

    That column comes first. Titles, units and totals are left out, as by `read_table`.
    """
    header = find_header(grid.text, [])
    top = grid.text.loc[:header].to_numpy()
    headings = top[-1]
    if heading_unit(" ".join(headings)) is None or any(map(are_periods, top)):
        return None
    body, names, left_out = extract(grid, header)
    table = body[list(names)].rename(columns=names)
    timed = [
        name
        for name in table
        if heading_unit(name) is not None and table[name].map(read_period).notna().mean() > 0.5
    ]
    timed = [name for name in timed if "cohort" not in fold(name)] or timed
    if len(timed) != 1:
        return None
    notes += left_out
    first = table.columns[0]
    if first not in headings and table[first].is_unique:  # R's and pandas' unheaded row numbers
        del table[first]
    return table[timed + [name for name in table if name not in timed]]


def _pivoted(table: pd.DataFrame, size: str | None) -> np.ndarray | None:
    """Give each cohort a row, under a row of headings, if each cohort and period has one now."""
    axis, *others = table.columns
    period = table[axis].map(lambda label: getattr(read_period(label), "number", None))
    numeric = [name for name in others if all(map(_is_number, table[name]))]
    same = [name for name in others if table[name].nunique() == 1]
    of_one_cohort = any(_is_size(name, size) or name not in numeric for name in same)
    if period.dropna().is_unique and not of_one_cohort:
        return None  # Each column is a cohort.
    if period.hasnans:
        row = period.isna().idxmax()
        raise DataError(
            f"Row {row} has {table[axis][row]!r} under {axis!r}, which is no whole number of "
            "periods. Correct it, or remove the row if it is a total."
        )

    # A cohort is named by as few columns as tell the rows of one period apart, words first.
    folded = table.map(fold)
    keys = period.to_frame()
    for name in sorted(others, key=numeric.__contains__):
        if keys.duplicated().any():
            keys[name] = folded[name]
    labels = list(keys)[1:]
    cohorts = folded.groupby(labels or np.zeros(len(table)), sort=False)
    constant = [name for name in others if cohorts[name].nunique().max() == 1]
    changing = [name for name in numeric if name not in constant]
    if len(changing) != 1 or keys.duplicated().any():
        raise DataError(
            f"The periods are in {axis!r}. Each cohort and period then needs one row, and one "
            f"number of those who remain. Keep one of {listing(numeric)}."
        )
    constant.sort(key=lambda name: name not in labels)
    cells = table[changing[0]].set_axis([cohorts.ngroup(), period]).unstack(fill_value="")
    headings = [*constant, *table[axis].groupby(period).first()]
    return np.vstack([headings, np.c_[table.loc[cohorts.head(1).index, constant], cells]])


def _is_data(cell: str) -> bool:
    return bool(count_values([cell.replace(" %", "%")]) or read_period(cell))


def _is_number(cell: str) -> bool:
    """Tell whether a cell is blank, or an amount or a percentage in any notation."""
    return bool(re.fullmatch(r"[-+$€£]?[\d .,]*([eE][-+]\d+)?%?", cell))


def _is_size(heading: str, stated: str | None) -> bool:
    """Tell whether a heading is the `stated` one of the cohorts' sizes, or else a usual one."""
    key = name_key(heading)
    return bool(_SIZE.fullmatch(key.rstrip(": "))) if stated is None else key == name_key(stated)


def _is_summary(label: str) -> bool:
    return bool(_SUMMARY.fullmatch(name_key(label).rstrip(": ")))


def _header_above(text: np.ndarray, top: int, size: str | None) -> int | None:
    """Return the row that would name the cohorts, if the periods ran down the first column."""
    for row in range(top, -1, -1):
        label, *names = text[row]
        if any(names) and not read_period(label) and not _is_size(label, size):
            return row
    return None


def _has_row_numbers(text: np.ndarray, top: int) -> bool:
    """Tell whether R's or pandas' row numbers, under no heading, stand before the labels."""
    corner, *headings = text[top]
    cells = list(filter(None, text[top:, 0]))
    counts = any(cells == [str(i + first) for i in range(len(cells))] for first in (0, 1))
    return counts and not corner and are_periods(headings[1:]) and not read_period(headings[0])


def _parts(text: np.ndarray, size: str | None, unit: str | None, notes: list[str]) -> Cohorts:
    """Read cells whose first row holds the periods, in `unit` unless they name one."""
    header, *below = text.tolist()
    found = {i: period for i, heading in enumerate(header) if (period := read_period(heading))}
    columns = sorted(found, key=found.__getitem__)
    first = min(columns)
    units = {period.unit for period in found.values()} - {""}
    if len(units) > 1:
        raise DataError(f"The periods mix {' and '.join(sorted(units))}. Write them in one unit.")

    lines = text[1:][[row != header for row in below]]
    has_values = np.array([bool(re.search(r"\d", "".join(row))) for row in lines[:, columns]], bool)
    rows = lines[has_values]
    cells = rows.T
    others = [
        i for i in range(len(header)) if i not in found and not all(map(is_missing, cells[i]))
    ]
    sizes = _size_columns(header, [i for i in others if count_values(cells[i])], first, size)
    others = [i for i in others if i not in sizes]
    if strays := [header[i] for i in others if first < i < max(columns)]:
        raise DataError(f"The heading {listing(strays)} stands among the periods, but is none.")
    # A second column of words, such as the plan, is part of the name. One of numbers is not.
    leading = [i for i in others if i < first] or [i for i in others if "cohort" in fold(header[i])]
    labels = leading[:1] + [i for i in leading[1:] if not all(map(_is_number, cells[i]))]

    def name(row: np.ndarray) -> str:
        return " / ".join(filter(None, row[labels]))

    # A label that every row has, such as the segment "All users", marks none as a summary.
    telling = [i for i in labels if not all(map(_is_summary, cells[i]))]
    is_summary = np.array([any(map(_is_summary, row)) for row in rows[:, telling]], bool)
    left_out = {
        "as a summary": map(name, rows[is_summary]),
        "as it has no number for any period": filter(None, map(name, lines[~has_values])),
        "as it is neither a period nor the size": (header[i] for i in others if i not in labels),
    }
    notes += [
        f"Left out {which} {why}." for why, texts in left_out.items() if (which := listing(texts))
    ]
    rows = rows[~is_summary]
    names = [name(row) if labels else str(number) for number, row in enumerate(rows, 1)]
    _check_names(names)
    return Cohorts(
        names,
        [header[i] for i in columns],
        np.array([found[i].number for i in columns]),
        np.vstack([rows.T[sizes[0]] if sizes else [""] * len(rows), rows.T[columns]]),
        units.pop() if units else unit,
    )


def _size_columns(header: list[str], others: list[int], first: int, size: str | None) -> list[int]:
    sizes = [i for i in others if _is_size(header[i], size)]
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
    if repeated := Counter(names) - Counter(set(names)):
        raise DataError(
            f"The cohort {listing(repeated, 3)} comes more than once. If the sheet has both counts "
            "and percentages, keep only the counts."
        )
