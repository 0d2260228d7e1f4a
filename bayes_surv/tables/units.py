"""Which unit a table's times are in."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from bayes_surv.core.columns import column, find_columns
from bayes_surv.core.errors import DataError, ModelError
from bayes_surv.core.times import UNITS, shown_unit, unit_name

ORIGIN = "bayes_surv_origin"
# Any two units differ by a factor of at least 3.
_FACTOR = 2.5
_FEW_ROWS = 20


class _Origin(dict[str, Any]):
    """Facts about the table as it was made.

    pandas concatenates `attrs` only if they are equal, which these are for tables of one unit.
    """

    def __eq__(self, other: object) -> bool:
        return isinstance(other, dict) and self["unit"] == other.get("unit")


def record_unit(table: pd.DataFrame, unit: str, times: Sequence[str], **facts: str) -> None:
    """Note the unit of the columns `times`, and their scale, by which a conversion will show.

    pandas hands `attrs` on to every column and to all arithmetic on it, so the unit alone would
    also label `table[time] / 30.4375`.
    """
    longest = {name: float(np.nan_to_num(table[name].max())) for name in times}
    days = np.nan_to_num(table[list(times)].to_numpy(float)) * UNITS[unit_name(unit)]
    # The coarsest step on which all times lie, as a number of steps in a day; 0 for none.
    steps = next((steps for steps in (1, 86_400) if _whole(days * steps)), 0)
    table.attrs["time_unit"] = unit
    table.attrs[ORIGIN] = _Origin(unit=unit, rows=len(table), longest=longest, steps=steps, **facts)


def noted_column(frame: pd.DataFrame, key: str) -> pd.Series | None:
    """Return the column that `frame.attrs[key]` names, if the table still has it."""
    name = frame.attrs.get(key)
    return column(frame, name) if name and find_columns(frame, name) else None


def keeps_scale(times: pd.Series, follow_up: pd.Series | None = None) -> bool:
    """Tell whether a column is still on the scale that `record_unit` noted, if it noted one."""
    if (scale := times.attrs.get(ORIGIN)) is None:
        return False
    values = pd.to_numeric(times, errors="coerce").to_numpy(float, na_value=0)
    # A column of the user's own making is compared with the endpoints' times.
    ends = [own for name, own in scale["longest"].items() if name.endswith("_time")]
    longest = scale["longest"].get(times.name, max(ends))
    most = values.max(initial=0)
    if not 0 < most < longest * _FACTOR:
        return False
    if most > longest / _FACTOR:
        return True
    # Selected rows may all be short. A conversion leaves no whole steps, unless it was rounded.
    days = values * UNITS[scale["unit"]]
    few = len(values) < min(_FEW_ROWS, scale["rows"])
    unrounded = (values % 1).any() or (follow_up is not None and (times == follow_up).any())
    made = times.name in scale["longest"]
    if not scale["steps"]:  # Nothing shows a conversion, so go by whether rows were selected.
        return made and len(values) < scale["rows"]
    return bool(made and (few or unrounded) and _whole(days * scale["steps"]))


def _whole(values: np.ndarray) -> bool:
    return np.allclose(values, values.round(), rtol=0, atol=1e-5)


def noted_unit(*times: pd.Series, follow_up: pd.Series | None = None) -> str | None:
    """Return `attrs["time_unit"]`, if it was set by hand or the columns' scale bears it out."""
    noted = times[0].attrs.get("time_unit")
    by_hand = noted != times[0].attrs.get(ORIGIN, {}).get("unit")
    numbers = [own for own in times if not shown_unit(own)]
    trusted = by_hand or not numbers or any(keeps_scale(own, follow_up) for own in numbers)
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
    timedeltas = [shown_unit(own) is not None for own in columns]
    noted = noted_unit(*columns, follow_up=noted_column(frame, "follow_up"))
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
