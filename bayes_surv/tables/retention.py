"""From a cohort retention table to counts of subjects by time and outcome."""

from collections.abc import Mapping
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from bayes_surv.core.arrays import Bools, Floats, Ints, sums_from_the_end
from bayes_surv.core.errors import DataError, ModelError, one_of
from bayes_surv.core.labels import label_text
from bayes_surv.core.numbers import parse_number
from bayes_surv.core.problems import listing
from bayes_surv.tables.cohort_cells import read_cells, read_values
from bayes_surv.tables.cohorts import Cohorts, find_cohorts
from bayes_surv.tables.notes import with_notes

#: What a whole cohort is, in each kind of value but counts.
_WHOLE = {"percent": 100.0, "shares": 1.0}
_OF_LEAVERS = ("churn", "leavers")


def from_retention(
    table: Any,
    *,
    size: int | str | Mapping[Any, int] | pd.Series | None = None,
    values: str | None = None,
    shows: str | None = None,
    cohorts: str | None = None,
    first_period: int | None = None,
    zeros: str | None = None,
    sheet: str | int | None = None,
    encoding: str | None = None,
    separator: str | None = None,
    decimal: str | None = None,
) -> pd.DataFrame:
    """Turn a table of how many of each cohort remain after each period into counted rows.

    With n(k) remaining after k periods, n(k - 1) - n(k) subjects have the event at time k, and
    those who remain in the last period seen are censored there. So n(k) / n(0) is P(time > k).

    Parameters
    ----------
    table : DataFrame, str or path
        A cohort a row or a column, periods such as 3, "M3" or "Month 3", and blanks for those not
        yet seen; or a row for each cohort and period. Totals and averages are left out, with a
        warning.
    size : int, mapping or str, optional
        How many began: one number for each cohort alike, one by name, or the heading that holds
        them. By default a heading such as "size" or "customers", or else the count in period 0.
    values : {"counts", "percent", "shares"}, optional
        What kind of number the cells hold. This and the options below are needed only where an
        error asks for them.
    shows : {"retention", "churn", "leavers"}, optional
        Whether the values are those who remain, or each period's leavers. A percentage of "churn"
        is of those who began that period, and one of "leavers" is of the whole cohort.
    cohorts : {"rows", "columns"}, optional
    first_period : int, optional
        How many periods have passed at the first heading: 0 if "Month 1" is the start.
    zeros : {"seen", "unseen"}, optional
        Whether the zeros at a cohort's end were observed, or stand for periods still to come.
    sheet, encoding, separator, decimal
        The workbook's sheet and the text file's spelling, which `read_table` describes.

    Returns
    -------
    pandas.DataFrame
        `cohort, time, event, count`, for `weights="count"`, without which it is refused.
        `attrs["time_unit"]` holds the unit that the headings name. If the periods are unevenly
        spaced, as days 1, 7 and 30 are, `time_lower` holds the period before each event.

    Raises
    ------
    DataError
        If a count rises, if the values are money, if percentages have no size, or if the table can
        be read in two ways.

    Examples
    --------
    >>> from_retention(pd.DataFrame({"cohort": ["May"], "M1": ["80%"], "M2": ["70%"]}), size=200)
      cohort  time  event  count
    0    May     1      1     40
    1    May     2      1     20
    2    May     2      0    140
    """
    for name, value, choices in (
        ("kind of values", values, ("counts", *_WHOLE)),
        ("value of shows", shows, ("retention", *_OF_LEAVERS)),
        ("value of cohorts", cohorts, ("rows", "columns")),
        ("value of zeros", zeros, ("seen", "unseen")),
    ):
        if value is not None:
            one_of(name, value, choices)
    if first_period is not None and not (isinstance(first_period, Integral) and first_period >= 0):
        raise ModelError(f"`first_period` must be a whole number from 0 on; got {first_period!r}.")
    of_leavers = shows in _OF_LEAVERS
    size_heading = size if isinstance(size, str) else None

    notes: list[str] = []
    grid = read_cells(table, sheet, encoding, separator, decimal)
    layout = find_cohorts(grid, cohorts, size_heading, notes)
    numbers, signs = read_values(grid, layout.cells, decimal)
    # From here on, arrays are (periods, cohorts).
    sizes, cells, signs = numbers[0], numbers[1:], signs[1:]
    names, periods = layout.names, layout.periods
    if first_period is not None:
        periods = periods + first_period - periods[0]
    has_start = periods[0] == 0

    if size is not size_heading:
        sizes = _agreeing(sizes, _stated_sizes(size, names), names)
    sizes_in_period_0 = has_start and _has_sizes_before_fractions(cells, signs)
    if sizes_in_period_0:
        sizes = _agreeing(sizes, cells[0].copy(), names)
        signs[0] = signs.any()
        cells[0] = 0 if of_leavers else 100 if signs.any() or values == "percent" else 1
    _blank_unseen_zeros(cells, zeros, layout)
    kind = values or _kind(cells, signs, sizes, has_start)
    _check_cells(cells, signs, kind, layout)
    if np.isnan(sizes).all():
        _require_counts_at_start(kind, has_start and not of_leavers, layout)
        sizes, sizes_in_period_0 = cells[0], True
    _check_sizes(sizes, layout)

    remaining = _remaining(cells, kind, sizes, shows)
    if shows is None:
        _require_retention(remaining[int(sizes_in_period_0) :], sizes)
    before = np.vstack([sizes, remaining[:-1]])
    _check_remaining(before, remaining, layout)
    if first_period is None and periods[0] == 1 and (remaining[0] == sizes).all():
        raise DataError(
            f"Everyone remains at {layout.headings[0]!r}. Pass `first_period=0` if that is the "
            "start, or `first_period=1` if a period has passed and nobody left.",
            options=["first_period"],
        )
    _refuse_total(remaining, sizes, names)

    result = _counted_rows(before - remaining, remaining, periods, names)
    result.attrs["weights"] = "count"
    if layout.unit:
        result.attrs["time_unit"] = layout.unit
    whom = "leave" if of_leavers else "remain"
    read_as = f"Read the values as {kind} of those who {whom}, for {sizes.sum():,.0f} subjects."
    with_notes(result, [read_as], quiet=True)
    return with_notes(result, notes + _cautions(result, cells, kind, sizes))


def _stated_sizes(size: Any, names: list[str]) -> Floats:
    """Return each cohort's size, from one number for all or from one for each name."""
    stated = [size] * len(names)
    if isinstance(size, Mapping | pd.Series):
        by_name = {label_text(name): number for name, number in size.items()}
        if absent := [name for name in names if name not in by_name]:
            raise DataError(f"`size` has no entry for {listing(absent)}.", options=["size"])
        stated = list(map(by_name.get, names))
    numbers = list(map(parse_number, stated))
    if None in numbers:
        raise ModelError("`size` must be a number, a heading, or a number for each cohort's name.")
    return np.array(numbers)


def _agreeing(known: Floats, sizes: Floats, names: list[str]) -> Floats:
    """Return `sizes`, unless they differ from those already `known`, which may be NaN."""
    for name, one, other in zip(names, known, sizes, strict=True):
        if abs(one - other) > 0:
            raise DataError(
                f"Cohort {name!r} has two sizes, {one:,.0f} and {other:,.0f}. Keep one."
            )
    return sizes


def _has_sizes_before_fractions(cells: Floats, signs: Bools) -> bool:
    """Tell whether period 0 holds counts, and the later ones fractions of them."""
    first = cells[0]
    later = cells[1:]
    shares = not (later > 1).any() and (later % 1 > 0).any()
    counts = (first > 1).all() and not signs[0].any() and not (first == 100).all()
    return bool(counts and (signs.any() or shares))


def _kind(cells: Floats, signs: Bools, sizes: Floats, has_start: bool) -> str:
    """Return the kind of the values, where they or the sizes show it."""
    first = cells[0]
    if signs.any() or (has_start and (first == 100).all()):
        return "percent"
    if not (cells > 1).any():
        return "shares"
    if (cells > 100).any():
        return "counts"
    if (cells % 1 > 0).any():
        return "percent"
    if (first == sizes).all() or (sizes == 100).all() or (has_start and np.isnan(sizes).all()):
        return "counts"
    raise DataError(
        "The values are whole numbers up to 100, which could be counts or percentages. State "
        'which: values="counts" or values="percent".',
        options=["values"],
    )


def _refuse_cells(faulty: Bools, layout: Cohorts, what: str, *options: str) -> None:
    """Refuse the first `faulty` cell, if there is one. `what` follows its place and its text."""
    for cohort, at in np.argwhere(faulty.T):
        place = f"Cohort {layout.names[cohort]!r} at {layout.headings[at]!r}"
        raise DataError(
            f"{place} is {layout.cells[at + 1, cohort] or 'blank'}{what}", options=options
        )


def _blank_unseen_zeros(cells: Floats, zeros: str | None, layout: Cohorts) -> None:
    """Blank the zeros at each cohort's end if they are "unseen", and ask if that is not known."""
    last = (cells == 0) & (sums_from_the_end(cells > 0) == 0)
    if zeros is None:
        question = (
            ', and no value follows. Pass zeros="unseen" if 0 stands for a period that is not '
            'over, or zeros="seen" if it was observed.'
        )
        _refuse_cells(last, layout, question, "zeros")
    cells[last & (zeros == "unseen")] = np.nan


def _check_cells(cells: Floats, signs: Bools, kind: str, layout: Cohorts) -> None:
    seen = np.isfinite(cells)
    _refuse_cells(
        ~seen & (sums_from_the_end(seen) > 0),
        layout,
        ", though a later period has a value. Fill it in or remove that period, and spell each "
        "cohort's name in one way. If the periods are calendar dates, shift each cohort to begin "
        "in the first.",
    )
    unsigned = signs.any() & ~signs & (cells > 0)
    _refuse_cells(unsigned, layout, " without the percent sign that others have. Write all alike.")
    _refuse_cells(signs & (kind != "percent"), layout, f", but `values` is {kind!r}.")
    _refuse_cells(
        cells > _WHOLE.get(kind, np.inf), layout, ", which is more than the whole cohort."
    )
    _refuse_cells(
        (kind == "counts") & (cells % 1 > 0),
        layout,
        ", which is no count of subjects. If the mark sets off thousands, state `decimal`.",
    )


def _require_counts_at_start(kind: str, starts_whole: bool, layout: Cohorts) -> None:
    """Ask for the sizes, unless the table counts those who remain in period 0."""
    if kind != "counts":
        raise DataError(
            f"The values are {kind}, and the uncertainty depends on how many subjects they stand "
            "for. Pass `size`: a number, one for each cohort's name, or the heading that has them. "
            'If they are counts after all, pass values="counts".',
            options=["size", "values"],
        )
    if not starts_whole:
        raise DataError(
            f"The counts begin at {layout.headings[0]!r}, so it is not known how many started. "
            "Pass `size`, or `first_period=0` if those are the numbers at the start.",
            options=["size", "first_period"],
        )


def _check_sizes(sizes: Floats, layout: Cohorts) -> None:
    for name, size in zip(layout.names, sizes, strict=True):
        if not (0 <= size < 2**53 and size.is_integer()):
            has = "no size" if np.isnan(size) else f"a size of {size:g}"
            raise DataError(
                f"Cohort {name!r} has {has}, where a count of subjects is needed. Correct it, or "
                "state the `decimal` mark if a point sets off thousands."
            )
    if not sizes.any():
        raise DataError("Every cohort has a size of 0.")


def _remaining(cells: Floats, kind: str, sizes: Floats, shows: str | None) -> Floats:
    """Return how many of each cohort remain after each period, by what the table `shows`."""
    if shows == "churn" and kind != "counts":
        return np.round(sizes * np.cumprod(1 - cells / _WHOLE[kind], axis=0))
    counts = cells if kind == "counts" else cells / _WHOLE[kind] * sizes
    return np.round(sizes - np.cumsum(counts, axis=0) if shows in _OF_LEAVERS else counts)


def _require_retention(values: Floats, sizes: Floats) -> None:
    """Ask what a table shows, unless its first two `values` count more subjects than there are.

    The leavers of two periods cannot. A value that stands alone is counted twice.
    """
    first = values[:2] if np.isfinite(values[1:]).any() else values[:1]
    if not np.nansum(2 * first.mean(axis=0) - sizes) > 0:
        raise DataError(
            "The first values are so low that they could be those who remain or those who left. "
            'Pass shows="retention" for those who remain, shows="churn" for each period\'s leavers '
            'out of those who began that period, or shows="leavers" for them out of the whole '
            "cohort.",
            options=["shows"],
        )


def _check_remaining(before: Floats, remaining: Floats, layout: Cohorts) -> None:
    for cohort, at in np.argwhere(((remaining > before) | (remaining < 0)).T):
        raise DataError(
            f"Cohort {layout.names[cohort]!r} at {layout.headings[at]!r} goes from "
            f"{before[at, cohort]:,.0f} subjects to {remaining[at, cohort]:,.0f}. Those who have "
            "never left can only get fewer: a table of returning customers, revenue or activity "
            "has no survival times."
        )


def _refuse_total(remaining: Floats, sizes: Floats, names: list[str]) -> None:
    # A total may have any name. It may count the cohorts that are not yet seen in a period, and its
    # percentages are rounded.
    least = np.nansum(remaining, axis=1, keepdims=True) - remaining - 0.01 * sizes
    most = least + np.isnan(remaining) @ sizes[:, None] + 0.02 * sizes
    is_total = (2 * sizes == sizes.sum()) & ((least <= remaining) & (remaining <= most)).all(axis=0)
    if len(sizes) > 2 and is_total.any():
        raise DataError(
            f"Cohort {names[is_total.argmax()]!r} is the sum of the others. If it is their "
            'total, remove it or call it "Total". If not, read it apart from them.'
        )


def _counted_rows(
    leavers: Floats, remaining: Floats, periods: Ints, names: list[str]
) -> pd.DataFrame:
    """Return a row for each period's leavers, and one for those who remain in the last seen."""
    is_last = np.diff(np.isfinite(remaining), axis=0, append=False)
    counts = np.transpose([leavers, remaining * is_last])
    cohort, at, is_censored = np.nonzero(counts > 0)
    earlier = np.r_[0, periods[:-1]]
    table = pd.DataFrame(
        {
            "cohort": pd.Categorical.from_codes(cohort, pd.Index(names)).remove_unused_categories(),
            "time": periods[at],
            "time_lower": np.where(is_censored, periods[at], earlier[at]),
            "event": 1 - is_censored,
            "count": counts[cohort, at, is_censored].astype(np.int64),
        }
    )
    even = len(set(periods - earlier) - {0}) <= 1
    return table.drop(columns="time_lower") if even else table


def _cautions(result: pd.DataFrame, cells: Floats, kind: str, sizes: Floats) -> list[str]:
    notes = []
    if "time_lower" in result:
        notes.append(
            "The periods are unevenly spaced, so each event lies between `time_lower` and `time`. "
            'Give a model\'s endpoint `time_lower="time_lower"`.'
        )
    if gone := result["count"][(result["time"] == 0) & (result["event"] == 1)].sum():
        notes.append(
            f"{gone:,} subjects are already gone in period 0, and have the event at time 0."
        )
    if kind != "counts":
        percent = 100 * cells[np.isfinite(cells)] / _WHOLE[kind]
        digits = next((d for d in range(3) if np.allclose(percent, percent.round(d), 0, 1e-5)), 9)
        # Rounding to a step has an SD of step / sqrt(12), and sampling one of at most 50 / sqrt(n).
        step = 10.0**-digits
        if step / np.sqrt(12) > 50 / np.sqrt(sizes.max()):
            notes.append(
                f"The values are rounded to {step:g}%, which is coarser than the sampling "
                f"error of {sizes.max():,.0f} subjects, so intervals will be too narrow."
            )
    return notes
