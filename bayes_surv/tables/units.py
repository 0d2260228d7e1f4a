"""Which unit a table's times are in.

pandas hands `attrs` on to every column and to all arithmetic on it, so the unit alone would also
label `table[time] / 30.4375`. It holds only for times that are still those that were made.
"""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.util import hash_pandas_object

from bayes_surv.core.columns import column, optional_column
from bayes_surv.core.errors import DataError, ModelError
from bayes_surv.core.times import shown_unit, unit_name

ORIGIN = "bayes_surv_origin"

type _Checksums = NDArray[np.uint64]


class Origin(NamedTuple):
    """Facts about a table as it was made. Those after `totals` come only from `from_dates`.

    Attributes
    ----------
    unit : str
    sources : list of str
        The columns by which a row is known: with dates, that of time 0 and then the events'.
    totals : list of int
        The checksum of each whole column of times.
    endpoints : list of str
        Their names, the terminal one's last.
    timed : bool
        Whether the events have times of day. A date then lasts up to the next midnight.
    notice, joined : str or None
        The column of the dates of notice and, with free trials, that of their starts.
    until : float
        With free trials, the as-of date in seconds since 1970.
    date_order, last_year
        What `read_dates` was told.
    after_as_of : str or None
        A sentence that counts the events after the as-of date.
    """

    unit: str = ""
    sources: Sequence[str] = ()
    totals: Sequence[int] = ()
    endpoints: Sequence[str] = ()
    timed: bool = False
    notice: str | None = None
    joined: str | None = None
    until: float = 0.0
    date_order: str | None = None
    last_year: int | None = None
    after_as_of: str | None = None

    @property
    def start(self) -> str:
        """The column of the dates of time 0, or "" if the table was not made from dates."""
        return self.sources[0] if self.endpoints else ""

    def terminal(self, what: str) -> str:
        """Return the name of the terminal endpoint's "time", "event", "notice" or "due"."""
        return f"{self.endpoints[-1]}_{what}"


def origin_of(table: pd.DataFrame | pd.Series) -> Origin:
    """Return what `record_unit` noted of a table, which may be nothing."""
    return Origin(**table.attrs.get(ORIGIN, {}))


class _TableOrigin(dict[str, Any]):
    """An `Origin` in the form that `attrs` hold. Parquet keeps the items.

    Attributes
    ----------
    rows : ndarray
        The sorted checksums of each time with its row. They are no item, so that the file of a
        few rows holds nothing of the others.
    """

    rows: _Checksums

    def __deepcopy__(self, memo: object) -> Self:
        return self  # pandas copies `attrs` at every step

    def __eq__(self, other: object) -> bool:
        """Pool the rows of tables in one unit, which pandas compares as it concatenates them."""
        same = isinstance(other, dict) and self["unit"] == other.get("unit")
        if same and isinstance(other, _TableOrigin) and other.rows is not self.rows:
            self.rows = other.rows = np.union1d(self.rows, other.rows)
        return same


def record_unit(
    table: pd.DataFrame, unit: str, times: Sequence[str], sources: Sequence[Any], **facts: Any
) -> None:
    """Note the unit of the columns `times`, with checksums by which any change will show.

    A row is recognised by its index label, or by its cells in the columns `sources`. The
    `facts` may be those of an earlier record, whose checksums are replaced.
    """
    hashes = [_hash_times(table[name]) for name in times]
    sources = [name for name in sources if name in table]
    totals = [int(checksums.sum()) for checksums in hashes]
    facts = {name: fact for name, fact in facts.items() if fact}
    origin = _TableOrigin(facts, unit=unit, sources=list(map(str, sources)), totals=totals)
    keys = _row_keys(table.index, table, sources)
    origin.rows = np.sort(np.concatenate([key ^ checksums for key in keys for checksums in hashes]))
    table.attrs["time_unit"] = unit
    table.attrs[ORIGIN] = origin


def dating_columns(frame: pd.DataFrame, kept: Sequence[str]) -> list[str]:
    """Return the columns that make a table dated, if that of its starts is to be `kept`."""
    origin = origin_of(frame)
    if not origin.start or {origin.start, origin.joined}.isdisjoint(kept):
        return []
    names: list[Any] = [origin.terminal("notice"), origin.terminal("due"), *origin.sources]
    names += ["trial_days", "in_trial", frame.attrs.get("follow_up")]
    return [name for name in names if name in frame]


def with_fresh_record(table: pd.DataFrame) -> pd.DataFrame:
    """Return a table with checksums for its own times, if its `attrs` say how they were made."""
    if origin := table.attrs.get(ORIGIN):
        record_unit(table, times=[name for name in table if table[name].dtype == float], **origin)
    return table


def is_as_made(times: pd.Series, frame: pd.DataFrame | None = None) -> bool:
    """Tell whether a column, of `frame` if given, holds only times that `record_unit` noted."""
    origin = times.attrs.get(ORIGIN)
    # Zeros are the same in every unit.
    if origin is None or times.dtype.kind not in "iuf" or not times.any():
        return False
    hashes = _hash_times(times)
    if int(hashes.sum()) in origin.get("totals", ()):  # a whole column, in any order
        return True
    if not isinstance(origin, _TableOrigin):
        return False
    for key in _row_keys(times.index, frame, origin["sources"]):
        rows = np.sort(key ^ hashes)
        if (origin.rows.take(origin.rows.searchsorted(rows), mode="clip") == rows).all():
            return True
    return False


def _hash_times(times: pd.Series) -> _Checksums:
    # Hashed twice, so that a time and a row label of the same value do not cancel.
    return pd.util.hash_array(pd.util.hash_array(times.to_numpy(float, na_value=np.nan)))


def _row_keys(
    index: pd.Index, frame: pd.DataFrame | None, sources: Sequence[str]
) -> list[_Checksums]:
    keys = [hash_pandas_object(index).to_numpy()]
    if frame is not None and sources and all(name in frame for name in sources):
        keys.append(hash_pandas_object(frame[sources], index=False).to_numpy())
    return keys


def noted_column(frame: pd.DataFrame, key: str) -> pd.Series | None:
    """Return the column that `frame.attrs[key]` names, if the table still has it."""
    return optional_column(frame, frame.attrs.get(key))


def share_unit(times: pd.Series, follow_up: pd.Series, frame: pd.DataFrame) -> bool:
    """Tell whether a table's times and its follow-up are as made, or were converted alike."""
    if ORIGIN not in frame.attrs:
        return True
    made = [is_as_made(series, frame) for series in (times, follow_up)]
    if any(made):
        return all(made)
    # Those who reach the as-of date have the same number in both.
    return bool((times.eq(follow_up) & times.ne(0)).any())


def noted_unit(*times: pd.Series, frame: pd.DataFrame | None = None) -> str | None:
    """Return `attrs["time_unit"]`, if it was set by hand or one of the columns is as made."""
    first = times[0]
    noted = first.attrs.get("time_unit")
    by_hand = noted != origin_of(first).unit
    numbers = [series for series in times if not shown_unit(series)]
    trusted = by_hand or not numbers or any(is_as_made(series, frame) for series in numbers)
    return noted if trusted else None


def settle_unit(
    frame: pd.DataFrame, times: Iterable[str], unit: str | None, fitted: bool = False
) -> str | None:
    """Return the unit of the columns `times`: `unit`, the table's own, or days for timedeltas.

    Raises
    ------
    DataError
        If the table says that its numbers are in another unit, or if it has timedeltas for a
        model that was `fitted` to numbers of unknown unit.
    """
    columns = [column(frame, name) for name in times]
    timedeltas = list(map(shown_unit, columns))
    noted = noted_unit(*columns, frame=frame)
    if fitted and unit is None:
        if any(timedeltas):
            raise DataError(
                "The times are timedeltas, but the model was fitted to numbers without a "
                "`time_unit`. Convert them to numbers in the unit of the fit."
            )
        return None
    if unit and noted and not all(timedeltas) and units_differ(unit, noted):
        raise DataError(
            f"The table's times are in {noted}, but the model's are in {unit}. Make the table in "
            f"that unit, or set `table.attrs['time_unit']` if you have converted it."
        )
    return unit or noted or ("days" if any(timedeltas) else None)


def units_differ(one: str, other: str) -> bool:
    """Tell whether two names are known to mean different units."""
    try:
        return unit_name(one) != unit_name(other)
    except ModelError:  # free text, such as "billing cycles", may mean anything
        return False
