"""From a cohort retention table to counts of subjects by time and outcome."""

from collections.abc import Mapping
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from bayes_surv.core.arrays import Bools, Floats, Ints
from bayes_surv.core.errors import DataError, ModelError, one_of
from bayes_surv.core.labels import label_text
from bayes_surv.core.numbers import parse_number
from bayes_surv.core.problems import listing
from bayes_surv.tables.cohort_cells import read_cells, read_values
from bayes_surv.tables.cohort_rows import pivoted
from bayes_surv.tables.cohorts import Cohorts, find_cohorts
from bayes_surv.tables.notes import with_notes
from bayes_surv.tables.sheet import Sheet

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
        This and the options below are needed only where an error asks for them.
    shows : {"retention", "churn", "leavers"}, optional
        Whether the values are those who remain, or each period's leavers. A percentage of "churn"
        is of those who began that period, and one of "leavers" is of the whole cohort.
    cohorts : {"rows", "columns"}, optional
    first_period : int, optional
        How many periods have passed at the first heading: 0 if "Month 1" is the start.
    zeros : {"seen", "unseen"}, optional
        Whether the zeros at a cohort's end were observed, or stand for periods still to come.
    sheet, encoding, separator, decimal
        As for `read_table`.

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
    _check_options(values, shows, cohorts, first_period, zeros)
    grid = read_cells(table, sheet, encoding, separator, decimal)
    layout, places = _locate(grid, cohorts, size if isinstance(size, str) else None)
    numbers, signs = read_values(grid, places, decimal)
    count = len(layout.columns)
    cells = numbers[:, :count]
    signs = signs[:, :count]
    periods = np.array(layout.periods)
    if first_period is not None:
        periods += first_period - periods[0]
    sizes = None if layout.size is None else numbers[:, count]
    if size is not None and not isinstance(size, str):
        sizes = _stated_sizes(size, sizes, layout.names)
    has_start = periods[0] == 0
    # The first period whose values are of the same kind as the later ones.
    first = int(has_start and _starts_with_sizes(cells, signs))
    if first:
        listed = dict(zip(layout.names, cells[:, 0], strict=True))
        sizes = _stated_sizes(listed, sizes, layout.names)
        whole = _WHOLE["percent" if signs.any() else values or _kind(cells[:, 1:], signs)]
        cells[:, 0] = 0 if shows in _OF_LEAVERS else whole
        signs[:, 0] = signs.any()
    _blank_unseen_zeros(cells, zeros, layout)

    kind = values or _kind(cells, signs, sizes, has_start)
    _check_cells(cells, signs, kind, layout)
    sizes = _settle_sizes(cells, kind, sizes, has_start and shows not in _OF_LEAVERS, layout)
    remaining = _remaining(cells, kind, sizes, shows)
    if shows is None:
        _require_retention(remaining[:, first], sizes, layout.headings[first])
    _check_remaining(remaining, sizes, periods[0] if first_period is None else None, layout)

    result = _counted_rows(remaining, sizes, periods, layout.names)
    result.attrs["weights"] = "count"
    if layout.unit:
        result.attrs["time_unit"] = layout.unit
    whom = "leave" if shows in _OF_LEAVERS else "remain"
    read_as = f"Read the values as {kind} of those who {whom}, for {sizes.sum():,.0f} subjects."
    with_notes(result, [read_as], quiet=True)
    return with_notes(result, [*layout.notes, *_cautions(result, cells, kind, sizes)])


def _check_options(
    values: str | None,
    shows: str | None,
    cohorts: str | None,
    first_period: int | None,
    zeros: str | None,
) -> None:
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


def _locate(grid: Sheet, cohorts: str | None, size: str | None) -> tuple[Cohorts, Ints]:
    """Return the layout, and where in the flattened sheet each cohort's values and size lie."""
    text = grid.text.to_numpy(object)
    places = np.arange(text.size).reshape(text.shape)[:, (text != "").any(axis=0)]
    if not places.size:
        raise DataError("The table is empty.")
    # Position -1 is a blank.
    cells = np.append(text, "")
    unit = None
    if long := pivoted(cells[places], size):
        places, unit, cohorts = np.append(places, -1)[long[0]], long[1], "rows"
    layout = find_cohorts(cells[places], cohorts, size)
    places = (places.T if layout.transposed else places)[layout.rows]
    columns = layout.columns if layout.size is None else [*layout.columns, layout.size]
    return layout._replace(unit=layout.unit or unit), places[:, columns]


def _stated_sizes(size: Any, listed: Floats | None, names: list[str]) -> Floats:
    """Return each cohort's size as given, which must agree with any that were `listed` before."""
    if isinstance(size, Mapping | pd.Series):
        by_name = {label_text(name): number for name, number in size.items()}
        if absent := [name for name in names if name not in by_name]:
            raise DataError(f"`size` has no entry for {listing(absent)}.", options=["size"])
        numbers = [parse_number(by_name[name]) for name in names]
    else:
        numbers = [parse_number(size)] * len(names)
    if None in numbers:
        raise ModelError("`size` must be a number, a heading, or a number for each cohort's name.")
    sizes = np.array(numbers, float)
    if listed is not None and (differs := np.isfinite(listed) & (listed != sizes)).any():
        at = differs.argmax()
        raise DataError(
            f"Cohort {names[at]!r} has two sizes, {listed[at]:,.0f} and {sizes[at]:,.0f}. Keep one."
        )
    return sizes


def _starts_with_sizes(cells: Floats, signs: Bools) -> bool:
    """Tell whether period 0 holds counts, and the later ones fractions of them."""
    first = cells[:, 0]
    later = cells[:, 1:]
    shares = not (later > 1).any() and (later % 1 > 0).any()
    counts = (first > 1).all() and not signs[:, 0].any() and not (first == 100).all()
    return bool(counts and (signs.any() or shares))


def _kind(
    cells: Floats, signs: Bools, sizes: Floats | None = None, from_start: bool = False
) -> str:
    """Return the kind of the values, where they or the sizes show it."""
    first = cells[:, 0]
    if signs.any():
        return "percent"
    if not (cells > 1).any():
        return "shares"
    if from_start and (first == 100).all():
        return "percent"
    if (cells > 100).any():
        return "counts"
    if (cells % 1 > 0).any():
        return "percent"
    if (sizes is None and from_start) or (sizes is not None and (first == sizes).all()):
        return "counts"
    if sizes is not None and (sizes == 100).all():
        return "counts"
    raise DataError(
        "The values are whole numbers up to 100, which could be counts or percentages. State "
        'which: values="counts" or values="percent".',
        options=["values"],
    )


def _check_cells(cells: Floats, signs: Bools, kind: str, layout: Cohorts) -> None:
    seen = np.isfinite(cells)
    later = np.cumsum(seen[:, ::-1], axis=1)[:, ::-1] > 0
    faults = [
        (
            later & ~seen,
            "is blank, though a later period is not. Fill it in, or remove that period. If the "
            "periods are calendar dates, shift each cohort to begin in the first.",
        ),
        (
            signs.any() & ~signs & (cells > 0),
            "is {value:g} without the percent sign that others have. Write them all alike.",
        ),
        (signs & (kind != "percent"), f"has a percent sign, but `values` is {kind!r}."),
        (cells > _WHOLE.get(kind, np.inf), "is {value:g}, which is more than the whole cohort."),
        (
            (kind == "counts") & (cells % 1 > 0),
            "is {value:g}, which is no count of subjects. If the mark sets off thousands, state "
            "the `decimal` mark.",
        ),
    ]
    for faulty, what in faults:
        if faulty.any():
            row, at = np.argwhere(faulty)[0]
            what = what.format(value=cells[row, at])
            raise DataError(f"Cohort {layout.names[row]!r} at {layout.headings[at]!r} {what}")


def _settle_sizes(
    cells: Floats, kind: str, sizes: Floats | None, starts_whole: bool, layout: Cohorts
) -> Floats:
    if sizes is None and kind != "counts":
        raise DataError(
            f"The values are {kind}, and the uncertainty depends on how many subjects they stand "
            "for. Pass `size`: a number, one for each cohort's name, or the heading that has them. "
            'If they are counts after all, pass values="counts".',
            options=["size", "values"],
        )
    if sizes is None and not starts_whole:
        raise DataError(
            f"The counts begin at {layout.headings[0]!r}, so it is not known how many started. "
            "Pass `size`, or `first_period=0` if those are the numbers at the start.",
            options=["size", "first_period"],
        )
    sizes = cells[:, 0] if sizes is None else sizes
    if (faulty := ~((sizes >= 0) & (sizes < 2**53) & (sizes == np.round(sizes)))).any():
        at = faulty.argmax()
        size = "no size" if np.isnan(sizes[at]) else f"a size of {sizes[at]:g}"
        raise DataError(
            f"Cohort {layout.names[at]!r} has {size}, where a count of subjects is needed. Correct "
            "it, or state the `decimal` mark if a point sets off thousands."
        )
    if not sizes.any():
        raise DataError("Every cohort has a size of 0.")
    return sizes


def _blank_unseen_zeros(cells: Floats, zeros: str | None, layout: Cohorts) -> None:
    """Blank the zeros at each cohort's end if they are "unseen", and ask if that is not known."""
    last = (cells == 0) & (np.nancumsum(cells[:, ::-1], axis=1)[:, ::-1] == 0)
    if zeros is None and last.any():
        row, at = np.argwhere(last)[0]
        raise DataError(
            f"Cohort {layout.names[row]!r} is 0 from {layout.headings[at]!r} on. Pass "
            'zeros="unseen" if 0 stands for a period that is not over, or zeros="seen" if it was '
            "observed.",
            options=["zeros"],
        )
    cells[last & (zeros == "unseen")] = np.nan


def _remaining(cells: Floats, kind: str, sizes: Floats, shows: str | None) -> Floats:
    """Return how many of each cohort remain after each period, by what the table `shows`."""
    if shows == "churn" and kind != "counts":
        return np.round(sizes[:, None] * np.cumprod(1 - cells / _WHOLE[kind], axis=1))
    counts = cells if kind == "counts" else cells / _WHOLE[kind] * sizes[:, None]
    return np.round(sizes[:, None] - np.cumsum(counts, axis=1) if shows in _OF_LEAVERS else counts)


def _require_retention(first: Floats, sizes: Floats, heading: str) -> None:
    """Ask what a table shows, unless its `first` values hold most subjects, as retention does."""
    if np.nansum(first - sizes / 2) < 0:
        raise DataError(
            f"The values at {heading!r} are under half of the subjects, and could be those who "
            'remain or those who left. Pass shows="retention" for those who remain, shows="churn" '
            'for each period\'s leavers out of those who began that period, or shows="leavers" '
            "for them out of the whole cohort.",
            options=["shows"],
        )


def _check_remaining(remaining: Floats, sizes: Floats, period: int | None, layout: Cohorts) -> None:
    """Hold the counts against each other. `period` is the first one, unless the user gave it."""
    before = np.column_stack([sizes, remaining[:, :-1]])
    if (faulty := (remaining > before) | (remaining < 0)).any():
        row, at = np.argwhere(faulty)[0]
        raise DataError(
            f"Cohort {layout.names[row]!r} at {layout.headings[at]!r} goes from "
            f"{before[row, at]:,.0f} subjects to {remaining[row, at]:,.0f}. Those who have never "
            "left can only get fewer: a table of returning customers, revenue or activity has no "
            "survival times."
        )
    if period == 1 and (remaining[:, 0] == sizes).all():
        raise DataError(
            f"Everyone remains at {layout.headings[0]!r}. Pass `first_period=0` if that is the "
            "start, or `first_period=1` if a period has passed and nobody left.",
            options=["first_period"],
        )
    # A total may have any name. It may count the cohorts that are not yet seen in a period, and its
    # percentages are rounded.
    least = np.nansum(remaining, axis=0) - remaining - 0.01 * sizes[:, None]
    most = least + sizes @ np.isnan(remaining) + 0.02 * sizes[:, None]
    is_total = (2 * sizes == sizes.sum()) & ((least <= remaining) & (remaining <= most)).all(axis=1)
    if len(sizes) > 2 and is_total.any():
        raise DataError(
            f"Cohort {layout.names[is_total.argmax()]!r} is the sum of the others. If it is their "
            'total, remove it or call it "Total". If not, read it apart from them.'
        )


def _counted_rows(
    remaining: Floats, sizes: Floats, periods: np.ndarray, names: list[str]
) -> pd.DataFrame:
    earlier = np.r_[0, periods[:-1]]
    leavers = np.column_stack([sizes, remaining[:, :-1]]) - remaining
    rows = []
    for name, left, stayed in zip(names, leavers, remaining, strict=True):
        seen = int(np.isfinite(stayed).sum())
        rows += [(name, periods[k], earlier[k], 1, left[k]) for k in range(seen)]
        if seen:
            rows.append((name, periods[seen - 1], periods[seen - 1], 0, stayed[seen - 1]))
    table = pd.DataFrame(rows, columns=["cohort", "time", "time_lower", "event", "count"])
    table = table[table["count"] > 0].astype({"count": np.int64}).reset_index(drop=True)
    table["cohort"] = pd.Categorical(table["cohort"], names).remove_unused_categories()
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
        if 10.0**-digits / np.sqrt(12) > 50 / np.sqrt(sizes.max()):
            notes.append(
                f"The values are rounded to {10.0**-digits:g}%, which is coarser than the sampling "
                f"error of {sizes.max():,.0f} subjects, so intervals will be too narrow."
            )
    return notes
