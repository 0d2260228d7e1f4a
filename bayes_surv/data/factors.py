"""Compute a formula's factors from a table, by walking their checked trees."""

import copy
import math
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from formulaic.transforms import TRANSFORMS

from bayes_surv.core.arrays import Floats
from bayes_surv.core.columns import column
from bayes_surv.core.labels import find_label, match_labels, read_known_labels, read_labels
from bayes_surv.core.limits import MAX_MAGNITUDE
from bayes_surv.core.numbers import distinct, parse_number, read_numbers
from bayes_surv.core.problems import Problems, listing
from bayes_surv.core.times import holds_dates
from bayes_surv.data.splines import SPLINES, with_knots
from bayes_surv.spec.expression import NUMPY_FUNCTIONS, Call, Column, Expression, columns_of
from bayes_surv.spec.formula import quoted

# Beyond its knots a cubic soon explodes, so a B-spline is held level there. An unconstrained
# natural spline spans the constant, which the baseline already holds.
_DEFAULTS: dict[str, dict[str, Any]] = {
    "bs": {"extrapolation": "clip"},
    "cr": {"constraints": "center"},
    "ns": {"constraints": "center"},
}
_FEW_LEVELS = 20
_TRUTH = {"true": 1, "false": 0}
_CODE = re.compile(r"\s*0\d+\s*")
_AMOUNT = re.compile(r"[\s<>≤≥~$€£¥₩(+-]*\d[\d\s.,']*\D{0,8}")

type Values = Floats | pd.Categorical


@dataclass(frozen=True)
class Learned:
    """What a formula's factors took from the data that a model was fitted to.

    Attributes
    ----------
    levels : dict
        Each categorical factor's levels, the reference first.
    states : dict
        For each factor, the means, knots and so on of its calls, in order of evaluation.
    """

    levels: dict[str, list[str]] = field(default_factory=dict)
    states: dict[str, list[dict[str, Any]]] = field(default_factory=dict)


class FactorReader:
    """Reads factors from one table, and either fills in or applies what is `learned`."""

    def __init__(
        self, frame: pd.DataFrame, problems: Problems, learned: Learned, learning: bool
    ) -> None:
        self._frame = frame
        self._problems = problems
        self._learned = learned
        self._learning = learning

    def read(self, label: str, expression: Expression) -> Values:
        """Return a factor as labels, numbers or columns of numbers; missing where it is invalid."""
        self._label = label
        self._calls = 0
        self._unread = np.zeros(len(self._frame), bool)
        self._name = str(column(self._frame, next(columns_of(expression))).name)
        match expression:
            case Call("C", (Column(name),), options):
                return self._categories(column(self._frame, name), options)
            case Call("C", (inner,), options):
                values = pd.Series(self._finite(self._numbers(inner)), name=self._name)
                return self._categories(values, options, required=False)
            case Column(name) if self._is_categorical(column(self._frame, name)):
                return self._categories(column(self._frame, name), {})
        return self._finite(self._numbers(expression))

    def _is_categorical(self, series: pd.Series) -> bool:
        return holds_labels(series) if self._learning else self._label in self._learned.levels

    def _categories(
        self, series: pd.Series, options: dict[str, Any], required: bool = True
    ) -> pd.Categorical:
        if self._learning:
            labels = read_labels(series, self._problems, required=required)
            levels = self._levels(labels, options)
            self._learned.levels[self._label] = levels
            codes = match_labels(labels, levels)
        else:
            levels = self._learned.levels[self._label]
            codes = read_known_labels(series, self._problems, levels, required=required)
        return pd.Categorical.from_codes(codes, pd.Index(levels, dtype=object))

    def _levels(self, labels: pd.Categorical, options: dict[str, Any]) -> list[str]:
        levels = labels.categories.tolist()
        if "levels" in options:
            order = [self._position(level, levels) for level in options["levels"]]
            if sorted(order) == list(range(len(levels))):
                levels = [levels[position] for position in order]
            else:
                what = f"other levels than {self._label} lists"
                self._problems.add_column(
                    self._name, what, f"List each once: {listing(levels, 30)}."
                )
        if "reference" in options:
            first = self._position(options["reference"], levels)
            if first > 0:
                levels.insert(0, levels.pop(first))
        return levels

    def _position(self, level: object, levels: list[str]) -> int:
        position = find_label(level, levels)
        if position < 0:
            what = f"no level {level!r}, which {self._label} names"
            self._problems.add_column(self._name, what, f"Its levels are {listing(levels, 30)}.")
        return position

    def _numbers(self, expression: Expression) -> Floats:
        """Evaluate an expression; a row with an undefined part is NaN."""
        match expression:
            case Column(name):
                return self._column(column(self._frame, name))
            case Call("is_label", (Column(name),), {"label": label}):
                return self._is_label(column(self._frame, name), label)
            case Call("I", (inner,)):
                return self._numbers(inner)
            case Call(function, arguments) if function in NUMPY_FUNCTIONS:
                inputs = [self._numbers(argument) for argument in arguments]
                with np.errstate(all="ignore"):
                    values = np.asarray(getattr(np, function)(*inputs), np.float64)
                return np.where(np.isnan(inputs).any(axis=0), np.nan, values)
            case Call(function, (inner,), options):
                return self._transform(function, self._finite(self._numbers(inner)), options)
        return np.full(len(self._frame), expression, np.float64)

    def _column(self, series: pd.Series) -> Floats:
        if series.dtype.kind == "m" or holds_dates(series):
            self._problems.add_column(
                series.name,
                "dates or timedeltas, where a covariate is needed",
                "Turn them into numbers in the unit that you want, such as years.",
            )
            values = np.full(len(series), np.nan)
        else:
            hint = f" If the values are categories, write C({quoted(series.name)})."
            values = read_numbers(
                from_words(series), self._problems, hint=hint if self._learning else ""
            )
        self._unread |= np.isnan(values)
        return values

    def _is_label(self, series: pd.Series, label: str) -> Floats:
        state = self._state()
        if self._learning:
            state["levels"] = read_labels(series, self._problems).categories.tolist()
        codes = read_known_labels(series, self._problems, state["levels"])
        self._unread |= codes < 0
        return np.where(codes < 0, np.nan, codes == self._position(label, state["levels"]))

    def _state(self) -> dict[str, Any]:
        states = self._learned.states
        if self._learning:
            states.setdefault(self._label, []).append({})
        self._calls += 1
        return states[self._label][self._calls - 1]

    def _transform(self, function: str, values: Floats, options: dict[str, Any]) -> Floats:
        state = self._state()
        valid = ~np.isnan(values)
        if not valid.any():
            return values
        transform: Callable[..., Any] = TRANSFORMS["cr" if function == "ns" else function]
        working = _restore(state)
        try:
            if self._learning and function in SPLINES:
                options = with_knots(function, values[valid], options)
            with np.errstate(all="ignore"):
                result = transform(
                    values[valid], **(_DEFAULTS.get(function, {}) | options), _state=working
                )
        except (ValueError, np.linalg.LinAlgError) as error:
            what = f"values from which {self._label} cannot be computed"
            self._problems.add_column(self._name, what, f"Change the formula. {error}")
            self._unread[:] = True
            return np.full(len(values), np.nan)
        if self._learning:
            state.update({key: _plain(value) for key, value in working.items()})
        result = getattr(result, "__wrapped__", result)
        if isinstance(result, dict):
            result = np.column_stack(np.broadcast_arrays(*result.values()))
        full = np.full((len(values), *np.shape(result)[1:]), np.nan)
        full[valid] = result
        return full

    def _finite(self, values: Floats) -> Floats:
        undefined = ~(np.abs(values) < MAX_MAGNITUDE).reshape(len(values), -1).all(axis=1)
        self._problems.add(
            self._name,
            undefined & ~self._unread,
            f"a value at which {self._label} is undefined or too large",
            "Change the formula or the value, or leave the row out.",
        )
        self._unread |= undefined
        values[undefined] = np.nan
        return values


def holds_labels(series: pd.Series) -> bool:
    """Tell categories from numbers, which may be stored as text and hold a few stray cells."""
    if isinstance(series.dtype, pd.CategoricalDtype):
        return True
    if series.dtype.kind not in "OUS" or holds_dates(series):
        return False
    rows, cells = distinct(series)
    parsed = [parse_number(cell) for cell in cells]
    is_number = np.array([number is not None and math.isfinite(number) for number in parsed], bool)
    is_text = np.array([number is None for number in parsed], bool)
    if not is_text.any():
        # Leading zeros mark codes, such as postcodes.
        return any(isinstance(cell, str) and _CODE.fullmatch(cell) for cell in cells)
    counts = np.bincount(rows[rows >= 0])
    amounts = sum(bool(_AMOUNT.fullmatch(str(cell))) for cell in cells)
    return bool(
        is_number.sum() < is_text.sum()
        and counts[is_number].sum() <= counts[is_text].sum()
        and amounts <= _FEW_LEVELS
    )


def from_words(series: pd.Series) -> pd.Series:
    """Turn "TRUE" and "False" into 1 and 0, as a boolean column comes back from a text file."""
    if series.dtype.kind not in "OU":
        return series
    rows, cells = distinct(series)
    read = [_TRUTH.get(cell.strip().lower(), cell) if type(cell) is str else cell for cell in cells]
    return pd.Series([*read, None], dtype=object, name=series.name).iloc[rows]


def _plain(value: Any) -> Any:
    """Return a transform's state as JSON holds it; `poly` numbers its entries from 0."""
    if isinstance(value, dict):
        value = [value[key] for key in sorted(value)]
    return np.asarray(value).tolist()


def _restore(state: dict[str, Any]) -> dict[str, Any]:
    working = copy.deepcopy(state)
    if "constraints" in working:
        working["constraints"] = np.array(working["constraints"])
    return working
