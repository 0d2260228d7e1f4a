"""Which unit a table's times are in."""

from collections.abc import Iterable

import pandas as pd

from bayes_surv.core.columns import column
from bayes_surv.core.errors import DataError, ModelError
from bayes_surv.core.times import shown_unit, unit_name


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
    timedeltas = [shown_unit(column(frame, name)) is not None for name in times]
    noted = frame.attrs.get("time_unit")
    if fitted and unit is None:
        if any(timedeltas):
            raise DataError(
                "The times are timedeltas, but the model was fitted to numbers without a "
                "`time_unit`. Convert them to numbers in the unit of the fit."
            )
        return None
    if unit and noted and not all(timedeltas) and _differ(unit, noted):
        raise DataError(
            f"The table's times are in {noted}, but the model's are in {unit}. Make the table in "
            f"that unit, or set `table.attrs['time_unit']` if you have converted it."
        )
    return unit or noted or ("days" if any(timedeltas) else None)


def _differ(one: str, other: str) -> bool:
    try:
        return unit_name(one) != unit_name(other)
    except ModelError:  # free text, such as "billing cycles", may mean anything
        return False
