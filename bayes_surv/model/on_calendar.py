"""The margin of subjects whose coming months each have a multiplier, and who may give notice.

    H*(t) = H(landmark) + sum over the months j of m_j * (what H gains in month j, up to t)

It serves predictions only. `analysis/prediction/today.py` says what is known of each row.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from bayes_surv.core.arrays import Array, Floats, Ints
from bayes_surv.core.times import UNITS
from bayes_surv.data.clock import Clock
from bayes_surv.data.resolved import ResolvedModel
from bayes_surv.model.background import Distribution, WithBackground
from bayes_surv.model.margins import Hazard, Margin, Proportional, Values
from bayes_surv.model.segments import Segmented
from bayes_surv.tables.date_parsing import DAY
from bayes_surv.tables.months import MONTHS_IN, days_to_time, last_day_of, month_number

#: Each of so many months has a multiplier of its own. The last one holds from then on.
MONTHS_AHEAD = 120
# What a scheduled end adds to the cumulative hazard. Nobody outlasts it.
_CERTAIN = 1e6


def in_months(resolved: ResolvedModel, time: Array) -> Array:
    """Return a length of the model's time in mean months."""
    return time * UNITS[str(resolved.time_unit)] / UNITS["months"]


def month_ends(resolved: ResolvedModel, began: Floats, month: Array, count: int) -> Floats:
    """Return the (rows, count) times of the last days of each row's `month` and the next ones.

    The rows `began` on these days since 1970, and months count from January 1970.
    """
    # Calendar arithmetic is slow, and many subjects share a day.
    kinds, kind = np.unique(began + 1j * month, return_inverse=True)
    start, unit = kinds.real[:, None], str(resolved.time_unit)
    days = last_day_of(kinds.imag[:, None] + np.arange(count)) - start
    if resolved.recording.month or unit in MONTHS_IN:
        days = days_to_time(days, start * DAY, "months") * UNITS["months"]
    return days[kind] / UNITS[unit]


def coming_months(resolved: ResolvedModel, known: Mapping[str, Floats]) -> Floats:
    """Return the (rows, any) ends of the months up to the `horizon`, after the landmark itself."""
    count = int(min(in_months(resolved, known["horizon"]) + 1.5, MONTHS_AHEAD))
    ends = month_ends(resolved, known["began"], known["month"], count)
    return np.column_stack([known["at"], ends])


def on_calendar(
    joint: Distribution,
    values: Values,
    known: Mapping[str, Floats],
    clocks: Sequence[Clock],
    ends: Floats,
) -> Distribution:
    """Return a distribution over time, with multipliers between the `ends` of `coming_months`."""
    if isinstance(joint, WithBackground):
        return replace(joint, excess=on_calendar(joint.excess, values, known, clocks, ends))
    cells = np.arange(ends.shape[1])
    column = known["shock"][:, None].astype(int) + cells
    tenure = (known["month"] - month_number(known["began"]))[:, None].astype(int) + cells
    margins = []
    for position, margin in enumerate(joint.margins):
        k = min(position, len(clocks) - 1)
        clock = clocks[k]
        since = clock.since(ends[:, :1])
        edges = np.hstack([since, np.maximum(clock.reach(ends[:, 1:]), since)])
        shares, due = np.ones(edges.shape), np.full(since.shape, np.inf)
        if k == len(clocks) - 1 and "due" in known:
            stated, scheduled = known["unforeseen"][:, : shares.shape[1]], known["due"][:, None]
            shares[:, : stated.shape[1]] = stated
            shares *= scheduled < 0
            # An end on a period's last day belongs to that period, whatever its hour.
            before = clock.reach_before(clock.snap(scheduled))
            before = before - 1e-9 * scheduled * (clock.step == 0)
            due = np.where(scheduled < 0, due, np.maximum(before, since))
        shocks = np.ones((1, 1))
        if "calendar" in values:
            shocks, by_tenure = np.split(values["calendar"][:, k], [1 + MONTHS_AHEAD], axis=1)
            shares *= np.where(column > 0, by_tenure[0].take(tenure, mode="clip"), 1)
        columns = np.clip(column, 0, shocks.shape[1] - 1)
        if k == len(clocks) - 1 and "settled" in known:  # The last renewal is a cell of its own.
            edges = np.column_stack([known["settled"], edges])
            shares = np.column_stack([known["pending"] * (known["due"] < 0), shares])
            columns = np.column_stack([columns[:, 0], columns])
        margins.append(OnCalendar(margin, shocks, edges, columns, shares, due))
    return replace(joint, margins=tuple(margins))


@dataclass(frozen=True, eq=False)
class OnCalendar:
    """A margin over time, whose hazard is multiplied month by month.

    Attributes
    ----------
    inner : Margin
    shocks : ndarray
        (draws, months) multipliers that all rows share.
    edges, columns, shares : ndarray
        (rows, cells). After each edge, the multiplier is that column of `shocks` times that share.
    due : ndarray
        (rows, 1) times just after which the event is certain.
    origin : ndarray or float
        The time since the start at which the margin's own clock reads 0.
    """

    inner: Margin
    shocks: Floats
    edges: Floats
    columns: Ints
    shares: Floats
    due: Floats
    origin: Floats | float = 0.0

    def over_time(self) -> Self:
        origin = np.expand_dims(self.origin, -1) if np.ndim(self.origin) else self.origin
        return replace(self, inner=self.inner.over_time(), due=self.due[..., None], origin=origin)

    def after(self, shift: Array, origin: Floats | float) -> Self:
        return replace(self, inner=self.inner.after(shift, origin), origin=origin)

    def at(self, time: Floats) -> Hazard:
        return _CalendarHazard(self, time)

    def inverse(self, H: Floats, effect: Array) -> Floats:
        raise NotImplementedError("No simulation has a calendar.")

    def breaks(self, horizon: float) -> Floats:
        return self.inner.breaks(horizon)

    def baselines(self, time: Floats) -> tuple[Floats, Ints]:
        """Return a proportional margin's H* at a ratio of 1, by kind of row, and each row's kind.

        Neighbours who began on one day have the same, which saves most of a large table's work.
        """
        assert isinstance(self.inner, Proportional)
        parts = [time, self.inner.stratum, self.edges, self.columns, self.shares, self.due]
        parts = [np.broadcast_to(part, (len(self.due), part.shape[1])) for part in parts]
        keys = np.hstack(parts)
        is_new = np.append(True, (keys[1:] != keys[:-1]).any(axis=1))
        times, stratum, *cells = (part[is_new] for part in parts)
        inner = replace(self.inner, linear=np.zeros(1), stratum=stratum)
        return OnCalendar(inner, self.shocks, *cells).multiplied(times), np.cumsum(is_new) - 1

    def multiplied(self, time: Floats, effect: Array | None = None) -> Floats:
        """Return H*(t) = m(t) H(t) + the sum over earlier edges of (m before - m after) H(edge)."""
        carried = self._carried_without_effect if effect is None else self._carried(effect)
        H = self.inner.at(time).cumulative(0.0 if effect is None else effect)
        H = self.pick(self.multipliers, time) * H + self.pick(carried, time)
        ended = time + self.origin > self.due
        return H + _CERTAIN * ended if ended.any() else H

    def pick(self, table: Floats, time: Floats) -> Floats:
        """Return the entry of each time's cell, from a table with a last axis for the cells."""
        cell = (time[..., None] > self._own_edges).sum(axis=-1)
        index: Array = (slice(None), *np.indices(table.shape[1:-1], sparse=True), cell)
        return table[index]

    @cached_property
    def multipliers(self) -> Floats:
        """The (draws, rows, ..., 1 + cells) multipliers. The first is that of the past."""
        return _led_by(1, self._spread(self.shares) * self.shocks[:, self._spread(self.columns)])

    def _carried(self, effect: Array) -> Floats:
        at_edges = self.inner.over_time().at(np.maximum(self._own_edges, 0))
        steps = -np.diff(self.multipliers) * at_edges.cumulative(np.expand_dims(effect, -1))
        return _led_by(0, np.cumsum(steps, axis=-1, out=steps))

    @cached_property
    def _carried_without_effect(self) -> Floats:
        return self._carried(0.0)

    @cached_property
    def _own_edges(self) -> Floats:
        """The edges on the margin's own clock, along a further axis."""
        return self._spread(self.edges) - np.expand_dims(self.origin, -1)

    def _spread(self, cells: Array) -> Array:
        return np.expand_dims(cells, tuple(range(1, self.due.ndim)))


def _led_by(first: float, cells: Floats) -> Floats:
    """Return a table with one more cell in front, and with its draws adjacent in memory."""
    table = np.full((*cells.shape[:-1], 1 + cells.shape[-1]), first, float, order="F")
    table[..., 1:] = cells
    return table


@dataclass(frozen=True, eq=False)
class _CalendarHazard:
    margin: OnCalendar
    time: Floats

    def cumulative(self, effect: Array = 0.0) -> Array:
        if isinstance(self.margin.inner, Proportional | Segmented):
            return np.exp(effect) * self._without_effect
        return self.margin.multiplied(self.time, effect)

    def log_rate(self, effect: Array = 0.0) -> Array:
        margin = self.margin
        multiplier = np.maximum(margin.pick(margin.multipliers, self.time), 1e-300)
        return margin.inner.at(self.time).log_rate(effect) + np.log(multiplier)

    @cached_property
    def _without_effect(self) -> Floats:
        margin, inner = self.margin, self.margin.inner
        plain = self.time.ndim == 2 and not np.ndim(margin.origin)
        if not (plain and isinstance(inner, Proportional) and inner.drift is None):
            return margin.multiplied(self.time)
        H0, kind = margin.baselines(self.time)
        return np.exp(np.minimum(inner.linear, 300)) * H0[:, kind]
