"""A value that changes with time or with age, such as a first year's cost or a utility."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Annotated, Any

import pandas as pd

from bayes_surv.components.component import number
from bayes_surv.components.options import Options, checked
from bayes_surv.components.prior import Prior
from bayes_surv.core.errors import ModelError
from bayes_surv.core.limits import MAX_PATH_POINTS
from bayes_surv.spec.endpoint import ColumnName


def _steps(option: str, given: Any) -> dict[float, float]:
    if not isinstance(given, Mapping | pd.Series) or not 0 < len(given) <= MAX_PATH_POINTS:
        raise ModelError(
            f"`{option}` gives 1 to {MAX_PATH_POINTS} values by when they start, as in "
            "{0: 9000, 12: 2000}."
        )
    steps = {number("A start", start): number("A value", value) for start, value in given.items()}
    if len(steps) < len(given):
        raise ModelError(f"`{option}` has several values for one start.")
    return dict(sorted(steps.items()))


def _factor(option: str, given: Any) -> float | str | Prior:
    return given if isinstance(given, str | Prior) else number(option, given)


@dataclass(frozen=True)
class ValueTable(Options):
    """A state's value, in steps by the time since the start of follow-up or by attained age.

    Parameters
    ----------
    values : dict or Series
        The value that holds from each time, in the model's unit, or from each age in years.
    age : str, optional
        The data's column with the age in years at time 0, if the steps are by age.
    factor : float, str or Prior
        What multiplies them all: a number, a column or a prior, such as the state's own utility.
    """

    values: Annotated[dict[float, float], checked(_steps)]
    _: KW_ONLY
    age: ColumnName | None = None
    factor: Annotated[float | str | Prior, checked(_factor)] = 1.0

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.age is None and min(self.values) != 0:
            raise ModelError("Values by time start at 0. For values by age, name its column `age`.")

    def __str__(self) -> str:
        first, *_, last = [*self.values.values()] * 2
        return f"{first:.6g} to {last:.6g} by {'age' if self.age else 'time'}"
