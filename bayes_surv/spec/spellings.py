"""How an analysis file spells what Python gives as objects: priors, waning, paths and so on.

Each reader also takes what it returns, so that a record can be copied.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import pandas as pd

from bayes_surv.components.catalogue import as_baseline, as_prior
from bayes_surv.components.catalogue import as_copula as as_copula
from bayes_surv.components.catalogue import as_frailty as as_frailty
from bayes_surv.components.component import must_be, number
from bayes_surv.components.prior import Prior
from bayes_surv.core.columns import column, fold
from bayes_surv.core.errors import DataError, ModelError
from bayes_surv.core.labels import label_text
from bayes_surv.spec.endpoint import EVENT_FREE
from bayes_surv.spec.sections import local_path, number_or_name
from bayes_surv.spec.value_table import ValueTable
from bayes_surv.spec.waning import Waning

_FORMS = "a value, { factor = 1.1 } or { by = 'plan', values = { basic = 12, plus = 20 } }"


@dataclass(frozen=True)
class _Scaled:
    """Each subject's present value of a column, times a factor."""

    name: str
    factor: float

    def __call__(self, rows: pd.DataFrame) -> pd.Series:
        present = column(rows, self.name)
        if present.dtype.kind not in "iuf":
            raise DataError(f"Column {self.name!r} must hold numbers to take a `factor`.")
        return self.factor * present


@dataclass(frozen=True)
class _ByLevel:
    """A value for each level of another column."""

    by: str
    values: dict[str, Any]

    def __call__(self, rows: pd.DataFrame) -> pd.Series:
        values = {fold(level): value for level, value in self.values.items()}
        cells = column(rows, self.by).astype(object)
        levels = {cell: fold(label_text(cell)) for cell in cells.unique()}
        for cell, level in levels.items():
            if level not in values:
                raise DataError(f"A path has no value where {self.by!r} is {cell!r}.")
        return cells.map({cell: values[level] for cell, level in levels.items()})


def _point(name: str, given: Any) -> Any:
    if isinstance(given, str | int | float) or callable(given):
        return given
    match given:
        case {"factor": factor, **others} if not others:
            return _Scaled(name, number("factor", factor))
        case {"by": by, "values": dict(values), **others} if not others:
            return _ByLevel(str(by), values)
    raise ModelError(
        f"A point in the path of {name!r} must be {_FORMS}, not {given!r:.60}. A time with a "
        "decimal point needs quotes."
    )


def paths(given: Any) -> dict[str, dict[Any, Any]]:
    """Read the future values of some columns, by column and then by time or date."""
    if not isinstance(given, dict) or not all(isinstance(path, dict) for path in given.values()):
        raise ModelError("It must be a table such as { price = { 2026-03-01 = 12 } }.")
    return {
        name: {number_or_name(key): _point(name, point) for key, point in path.items()}
        for name, path in given.items()
    }


def value_or_path(given: Any) -> Any:
    """Read one of the values that a covariate is set to, or its values by time."""
    if isinstance(given, Prior) or (isinstance(given, dict) and "kind" in given):
        return as_prior(given)  # a published hazard ratio
    path = given if isinstance(given, dict) else {0: given}
    for time, point in path.items():
        if isinstance(number_or_name(time), str) or not isinstance(point, str | int | float):
            raise must_be("Each", "a text, a number or a path such as { 0 = 10, 6 = 12 }", given)
    return {number_or_name(time): point for time, point in path.items()} if path is given else given


def value(given: Any, by_state: bool = True) -> Any:
    """Read what time is worth. A table is by state, unless it has a `kind` or `values`."""
    match given:
        case {"kind": _} if EVENT_FREE not in given:
            given = as_prior(given)
        case {"values": dict(values)}:
            steps = {number_or_name(start): worth for start, worth in values.items()}
            read = {"values": steps, "factor": value(given.get("factor", 1))}
            return ValueTable.from_table({**given, **read})
        case dict() if by_state:
            return {state: value(worth, False) for state, worth in given.items()}
    if isinstance(given, bool) or not isinstance(given, int | float | str | Prior | ValueTable):
        raise must_be(
            "It",
            "a number, a column or a prior such as { kind = 'Beta', alpha = 8, beta = 2 }, or a "
            "table of these by state",
            given,
        )
    return given


def waning(given: Any) -> Waning:
    """Read a table with the arguments of `Waning`."""
    return Waning.from_table(given)


def family(given: Any) -> Any:
    """Check a baseline, but keep its name: a model that has it already then stays as it is."""
    as_baseline(given)
    return given


def arrivals(given: Any) -> Any:
    """Read a forecast's arrivals, where a text names the file of a table."""
    return local_path(given) if isinstance(given, str) else given


def fixed_or_estimated(given: Any) -> float | None:
    """Read a parameter's fixed value, or "estimated" as None, which TOML lacks."""
    return None if given in ("estimated", None) else number('What is not "estimated"', given)


def level_names(given: Any) -> dict[str, str]:
    """Read the names of a column's levels. Python's {0: "no"} is TOML's { 0 = "no" }."""
    if not isinstance(given, Mapping) or not all(isinstance(name, str) for name in given.values()):
        raise must_be("It", 'a name for each level, as in { 0 = "no" }', given)
    return {label_text(level): name for level, name in given.items()}
