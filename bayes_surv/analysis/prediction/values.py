"""What time in each state is worth: per row, per draw and after discounting."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise
from numbers import Real
from typing import Any, Self

import numpy as np
import pandas as pd

from bayes_surv.analysis.prediction import footnotes
from bayes_surv.analysis.prediction.paths import along
from bayes_surv.analysis.prediction.published import drawn
from bayes_surv.analysis.prediction.quantities import Quantity, state_space, with_past
from bayes_surv.analysis.prediction.request import Request
from bayes_surv.analysis.prediction.rows import Rows
from bayes_surv.components.component import number
from bayes_surv.components.prior import Prior
from bayes_surv.core.arrays import Floats
from bayes_surv.core.columns import column
from bayes_surv.core.errors import ModelError, did_you_mean
from bayes_surv.core.numbers import read_numbers
from bayes_surv.core.problems import Problems
from bayes_surv.core.times import UNITS, days_in, one_unit, unit_name
from bayes_surv.inference.fitted import FittedModel
from bayes_surv.model.recurrent_states import RecurrentStates
from bayes_surv.model.states import States, stacked
from bayes_surv.model.timeline import Timeline
from bayes_surv.spec.model import Model
from bayes_surv.spec.value_table import ValueTable

# A discount above this share a year is more likely a yearly rate in the wrong unit.
_STEEP_DISCOUNT = 0.5
_EVENTS = "cost of events"
RENEWAL = "renewal"


@dataclass(frozen=True, eq=False)
class Valuation:
    """The terms of a lifetime value.

    A state's value is an amount for each row times a factor for each draw, of which one is 1.

    Attributes
    ----------
    value, discount
        As stated, for each `period`.
    period : float
        In units of time.
    states : tuple of str
        The living states.
    factors : ndarray
        (draws of the whole posterior, states), and last that of any `event_cost`.
    event_cost
        As stated, for each recurrent event; or None.
    by_renewal : bool
        Whether the value is that of a whole term between two renewals.
    value_unit : str or None
        What the user calls the result's unit.
    """

    value: Any
    discount: float
    period: float
    unit: str | None
    states: tuple[str, ...]
    factors: Floats
    event_cost: Any = None
    by_renewal: bool = False
    value_unit: str | None = None

    @classmethod
    def of(
        cls,
        fitted: FittedModel,
        value: Any = 1.0,
        discount: Any = 0,
        per: Any = None,
        event_cost: Any = None,
        value_unit: str | None = None,
    ) -> Self:
        """Check the terms as a user gives them, and draw the values that are priors."""
        states = state_space(fitted.model, "A lifetime value").living
        if isinstance(value, Mapping):
            value = _by_state(fitted.model, value, states)
            factors = [drawn(fitted, _factor(value[state]), state) for state in states]
        else:
            factors = [drawn(fitted, _factor(value), "")] * len(states)
        undiscounted = isinstance(discount, Real) and discount == 0
        rate = 0.0 if undiscounted else number("discount", discount, 0)
        unit = fitted.resolved.time_unit
        period = 1.0 if per in (None, RENEWAL) else length_of(per, unit, "per")
        if event_cost is not None and not fitted.model.recurrent:
            raise ModelError("`event_cost` needs an endpoint with recurrent=True.")
        factors += [] if event_cost is None else [drawn(fitted, event_cost, _EVENTS)]
        draws = np.column_stack(factors)
        return cls(value, rate, period, unit, states, draws, event_cost, per == RENEWAL, value_unit)

    @property
    def lines(self) -> list[str]:
        """The names of the sum over the states, and of each if there are several."""
        total = "all states" if "total" in self.states else "total"
        parts = [*self.states, *([] if self.event_cost is None else [_EVENTS])]
        return [total, *parts] if len(parts) > 1 else [total]

    def of_state(self, state: str) -> Any:
        """Return a state's value as it was stated."""
        return self.value[state] if isinstance(self.value, Mapping) else self.value

    def rows(self, request: Request, landmark: Any) -> tuple[Request, Rows]:
        """Return the request as of the landmark, and its rows with their history and `amounts`."""

        def read(request: Request) -> Rows:
            history = request.from_landmark(landmark)[1]
            return Rows(request.x, history | self.amounts(request, history))

        return request.from_landmark(landmark)[0].screened(read)

    def amounts(self, request: Request, history: Mapping[str, Floats]) -> dict[str, Floats]:
        """Return each row's (states, 1 + moves) `worth` per unit of time, and when it `moves`.

        It moves where a column that holds it follows a path, and at each step of a `ValueTable`.
        """
        steps = dict(along(request.paths, request.current))
        values = [*map(self.of_state, self.states)]
        tables = (request.current, *steps.values())
        worth = np.stack([_read(request, rows, [*map(_factor, values)]) for rows in tables], -1)
        moves = np.add.outer(history["at"], [*steps])
        for state, value in enumerate(values):
            if isinstance(value, ValueTable):
                worth, moves = _stepped(worth, moves, state, value, self._starts(request, value))
        periods = np.full(len(moves), self.period)
        if self.by_renewal:
            periods = request.resolved.recording.period(request.x.renewal[-1])
        if not periods.all():
            raise ModelError(
                f"per={RENEWAL!r} needs a `renewal` above 0 in every row.", options=["per"]
            )
        amounts = {"worth": worth / periods[:, None, None], "moves": moves}
        if self.event_cost is not None:
            amounts["event_cost"] = _read(request, request.current, [self.event_cost])
        return amounts

    def quantity(
        self, request: Request, by_state: bool = False, horizon: float | None = None
    ) -> Quantity:
        """Return the value from the landmark on: in total, or with a part for each of `lines`."""

        def time_in(states: States, k: int | None, ends: Floats, weights: Floats) -> Floats:
            """Return the discounted time on a curve, at each (sums, states) mix of the amounts."""
            line, paid_at = states.earning(k, ends)
            waited = np.maximum(paid_at - states.landmark, 0)[:, None]
            worth = (
                weights @ worth_along(states, line) * np.exp(-self.discount / self.period * waited)
            )
            return (
                states.time_in(k, line, worth)
                if worth.any()
                else np.zeros((1, *ends.shape, len(weights)))
            )

        def costs(states: States, ends: Floats) -> list[Floats]:
            if self.event_cost is None:
                return []
            assert isinstance(states, RecurrentStates)
            cost = states.known["event_cost"] * states.values["worth"][:, -1, None, None]
            return [-cost * states.mean_count(ends, self.discount / self.period)]

        def each_state(states: States, ends: Floats) -> Floats:
            # A state's chance is its curve less that of the state before it.
            alone = np.eye(len(self.states))
            factors = states.values["worth"][:, None, None, : len(alone)]
            sums = [0 * factors] + [
                time_in(states, k, ends, alone) * factors for k in states.space.curves
            ]
            each = [(later - earlier)[..., j] for j, (earlier, later) in enumerate(pairwise(sums))]
            each += costs(states, ends)
            return stacked([sum(each), *each][: len(self.lines) if by_state else 1])

        def in_total(states: States, ends: Floats) -> Floats:
            # Each curve adds what its state is worth beyond the next, which is often nothing.
            beyond = np.eye(len(self.states)) - np.eye(len(self.states), k=1)
            curves = zip(states.space.curves, beyond, strict=True)
            first, *others = (time_in(states, k, ends, added[None]) for k, added in curves)
            return sum(others + [cost[..., None] for cost in costs(states, ends)], first)

        read = each_state if by_state or (self.factors != 1).any() else in_total
        notes = [self.describe(horizon), *footnotes.payments(request)]
        per_draw = {"worth": self.factors}
        label = "Lifetime value" + (f" in {self.value_unit}" if self.value_unit else "")
        asked = Quantity(label, with_past(read), notes, True, True, per_draw=per_draw)
        return asked._replace(unit=self.value_unit or self._unit_of_time())

    def _starts(self, request: Request, table: ValueTable) -> Floats:
        """Return the (rows, steps) times at which each row reaches the steps of a table."""
        starts = np.tile([*table.values], (len(request.frame), 1))
        if table.age is None:
            return starts
        if days_in(self.unit) is None:
            raise ModelError("Values by age need a model whose time_unit is one such as 'days'.")
        problems = Problems(request.frame.index)
        age = read_numbers(column(request.current, table.age), problems)
        first = min(table.values)
        problems.add(table.age, age < first, f"an age under {first:g}", "Give it a value too.")
        problems.refuse()
        return np.maximum(starts - age[:, None], 0) * length_of("year", self.unit, "age")

    def _unit_of_time(self) -> str | None:
        """Return the result's unit if it is time: as it is, or weighted by values of at most 1."""
        values = [*map(self.of_state, self.states)]
        numbers = [1.0 if isinstance(v, Prior) else v for v in map(_factor, values)]
        steps = [step for v in values if isinstance(v, ValueTable) for step in v.values.values()]
        period = f"{self._period_in_words()}s"
        if period not in UNITS or self.event_cost or not all(isinstance(n, Real) for n in numbers):
            return None
        sizes = np.hstack([numbers, steps, self.factors.ravel()])
        if abs(sizes).max() > 1:
            return None
        return period if (sizes == 1).all() and not steps else f"weighted {period}"

    def describe(self, horizon: float | None = None) -> str:
        """Return the terms in a sentence, with the discount also as a yearly one."""
        if isinstance(self.value, Mapping):
            amount = " and ".join(
                f"{_named(worth)} ({state})" for state, worth in self.value.items()
            )
        else:
            amount = _named(self.value)
        per = self._period_in_words()
        amount += f" per {RENEWAL if self.by_renewal else per}"
        terms = f"The value is {amount}"
        if horizon is not None:
            length = f"{horizon:.6g} {self.unit}" if self.unit else f"{horizon:.6g}"
            terms = f"The horizon is {length}, and the value {amount}"
        if self.event_cost is not None:
            terms += f", less a cost for each event of {_named(self.event_cost)}"
        if not self.discount:
            return f"{terms}, not discounted."
        terms += f", discounted at {self.discount:.3g} per {per}"
        days = days_in(self.unit)
        if days is None:
            return f"{terms}."
        in_a_year = UNITS["years"] / (days * self.period)
        yearly = math.expm1(min(self.discount * in_a_year, 50))
        if yearly <= _STEEP_DISCOUNT:
            return f"{terms} ({yearly:.1%} a year)."
        meant = f"For 8% a year, the discount is {math.log(1.08) / in_a_year:.3g}."
        steep = f"{yearly:.0%}" if yearly < 10 else "over 1,000%"
        return f"{terms}, which is {steep} A YEAR. {meant}"

    def _period_in_words(self) -> str:
        if self.period == 1:
            return one_unit(self.unit)
        days = (days_in(self.unit) or math.nan) * self.period
        for name, length in UNITS.items():
            if math.isclose(days, length):
                return name.removesuffix("s")
        return f"{self.period:.6g} {self.unit or 'units of time'}"


def _read(request: Request, rows: pd.DataFrame, values: list[Any]) -> Floats:
    """Return the (rows, values) amounts that some stated values come to. A prior's is 1."""
    problems, amounts = Problems(request.frame.index), []
    for given in values:
        given = 1.0 if isinstance(given, Prior) else given
        cells = column(rows, given) if isinstance(given, str) else request.per_row(given, "value")
        amounts.append(read_numbers(cells, problems))
    problems.refuse()
    return np.column_stack(amounts)


def _factor(value: Any) -> Any:
    """Return the part of a stated value that does not depend on time."""
    return value.factor if isinstance(value, ValueTable) else value


def _stepped(
    worth: Floats, moves: Floats, state: int, table: ValueTable, starts: Floats
) -> tuple[Floats, Floats]:
    """Return `worth` and its `moves`, with one state's multiplied by a table from its `starts`."""
    merged = np.hstack([moves, starts[:, 1:]])
    order = np.argsort(merged, axis=1, kind="stable")
    step = np.cumulative_sum(order >= moves.shape[1], axis=1, include_initial=True)
    worth = np.take_along_axis(worth, (np.arange(step.shape[1]) - step)[:, None], axis=2)
    worth[:, state] *= np.take([*table.values.values()], step)
    return worth, np.take_along_axis(merged, order, axis=1)


def worth_along(states: States, line: Timeline) -> Floats:
    """Return the (rows, states, nodes) amounts. A payment on a move's day is at the new one."""
    moved = (line.times[..., None] >= states.known["moves"][:, None] * (1 - 1e-9)).sum(axis=-1)
    return np.take_along_axis(states.known["worth"], moved[:, None], axis=2)


def _by_state(model: Model, value: Mapping[str, Any], states: tuple[str, ...]) -> dict[str, Any]:
    """Return a value for each state. A composite's name stands for the one that no key names."""
    first, unnamed = model.first, [state for state in states if state not in value]
    if first.composite and first.name in value:
        if not unnamed:
            raise ModelError(
                f"`value` names both states, and {first.name!r} too. Leave that one out."
            )
        value = {unnamed[0] if key == first.name else key: worth for key, worth in value.items()}
    for key in value.keys() - set(states):
        raise ModelError(f"`value` has no state {key!r}. {did_you_mean(key, states)}")
    if len(value) < len(states):
        raise ModelError(f"`value` needs a number or a column for each of {list(states)}.")
    return dict(value)


def length_of(period: Any, unit: str | None, option: str) -> float:
    """Return a period, which is a number or a unit's name, in the model's `unit`."""
    if not isinstance(period, str):
        return number(option, period, 0)
    length = UNITS[unit_name(period)]
    days = days_in(unit)
    if days is None:
        raise ModelError(
            f"{option}={period!r} needs a model whose time_unit is a unit such as 'days'. "
            f"Give `{option}` as a number of the model's units instead."
        )
    return length / days


def _named(value: Any) -> str:
    if isinstance(value, ValueTable):
        return str(value) if value.factor == 1 else f"{_named(value.factor)} times {value}"
    if isinstance(value, Prior):
        return f"drawn from {value}"
    if isinstance(value, str):
        return f"each row's {value}"
    return "each row's own" if np.ndim(value) else f"{float(value):.6g}"
