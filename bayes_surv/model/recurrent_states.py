"""The future of subjects whose event can recur, given their own histories.

The first endpoint is here the next event, and "event-free" is being without a further one. The past
acts in three ways: it tells of the frailty, sets the clock, and gives the number of earlier events.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, NoReturn

import numpy as np
import scipy

from bayes_surv.core.arrays import Array, Floats
from bayes_surv.core.errors import ModelError
from bayes_surv.data.resolved import ResolvedModel
from bayes_surv.data.stretches import Stretches, episodes_of
from bayes_surv.data.subjects import Covariates
from bayes_surv.kernel.recurrent.flow import flow
from bayes_surv.model.composition import margin_of
from bayes_surv.model.group_effects import Given, Integral
from bayes_surv.model.joint import Joint
from bayes_surv.model.margins import Effects, Hazard, Margin, Values
from bayes_surv.model.recurrent_likelihood import Tally
from bayes_surv.model.states import Log, Mixing, States, stacked
from bayes_surv.model.timeline import Timeline

#: The curve of being alive, which without a terminal event is always 1.
ALIVE = 1
# A hazard can be steep just after an event, so the first step after one is cut at these shares.
_EARLY = np.append(0.0, 3.0 ** np.arange(-4, 0))


def flow_steps(order: int) -> int:
    """Return the number of steps of a flow, for sums over time of this `order`."""
    return min(16 * order, 192)


class _Onward(NamedTuple):
    """A hazard whose cumulative hazard `H` counts from the landmark."""

    hazard: Hazard
    H: Floats

    def cumulative(self, effect: Array = 0.0) -> Array:
        return np.exp(effect) * self.H

    def log_rate(self, effect: Array = 0.0) -> Array:
        return self.hazard.log_rate(effect)


@dataclass(frozen=True, eq=False)
class _FromLandmark:
    """A margin over time, from the `landmark` on. Its clock reads 0 at the `origin`."""

    margin: Margin
    origin: Floats
    landmark: Floats

    def at(self, time: Floats) -> _Onward:
        hazard = self.margin.at(np.maximum(time, self.landmark) - self.origin)
        passed = self.margin.at(self.landmark - self.origin).cumulative()
        return _Onward(hazard, hazard.cumulative() - passed)


class RecurrentStates(States):
    """`States` for rows whose `x` holds their episodes up to the landmark."""

    # The hazards count from the landmark, and the past is part of the mixing.
    _now = None

    def __init__(
        self,
        resolved: ResolvedModel,
        values: Values,
        x: Covariates,
        known: Mapping[str, Floats],
        mixing: Mixing,
        changes: Floats,
        order: int,
        compiled: bool,
    ) -> None:
        model = resolved.model
        past = Tally.of(model, values, x, known["at"])

        def given_the_past(_: Log | None, given: Given) -> Integral:
            def weighted(effects: Effects) -> tuple[Array, Array]:
                log_weight, value = given(effects)
                history = past.log_likelihood(effects)
                # Sums over time have one more axis.
                return log_weight + (history[..., None] if np.ndim(value) == 4 else history), value

            return mixing(past.log_likelihood, weighted)

        self._levels: tuple[Covariates, ...] = x.later or (x,)
        now = self._levels[0]
        super().__init__(resolved, values, now, known, given_the_past, changes, order, compiled)
        self._last_event = episodes_of(x).last_event * model.resets_at_events
        margins = tuple(self._margin(k, now) for k in self._endpoints)
        self._joint = replace(Joint.of(model, values, now).over_time(), margins=margins)  # type: ignore[arg-type]
        if model.resets_at_events:
            since_event = np.append(self._breaks[0], self._typical * _EARLY**2)
            self._kinks.append(self._last_event[:, None] + since_event)

    def mean_count(self, times: Floats, discount: float = 0.0) -> Floats:
        """Return the expected number of events from the landmark to each time.

        An event at t counts as exp(-discount (t - landmark)).
        """
        if self.model.depends_on_events:
            course = _Course(self, times)
            worth = np.exp(-discount * (course.edges[:, 1:] - course.width / 2 - self.landmark))
            return self._mixing(
                None, lambda effects: (np.zeros(1), course.count(effects, worth))
            ).mean
        line = self.timeline(None, times)
        rate = self._joint.margins[0].at(line.times)
        alive = self._lasting({ALIVE: line.times} if self.model.joint else {0: self.landmark})
        worth = np.exp(-discount * (line.times - self.landmark))[:, None]
        return self._mean(lambda e: rate.log_rate(e[0]) + alive(e), line.summing(worth))[..., 0]

    def events(self, times: Floats) -> Floats:
        return stacked([self.mean_count(times), *(self.risk(k, times) for k in self.space.ending)])

    def survival(self, k: int | None, times: Floats) -> Floats:
        return np.ones((1, *times.shape)) if self._is_certain(k) else super().survival(k, times)

    def time_in(self, k: int | None, line: Timeline, factors: Floats) -> Floats:
        if self._is_certain(k):
            return line.summing(factors)(np.ones((1, *line.times.shape)))
        return super().time_in(k, line, factors)

    def timeline(self, k: int | None, ends: Floats, start: Floats | None = None) -> Timeline:
        return super().timeline(None if self._is_certain(k) else k, ends, start)

    def _rate(self, k: int | None, times: dict[int, Floats]) -> Floats:
        if k == ALIVE and not self.space.closed_form:
            self._refuse()
        return super()._rate(k, times)

    def _lasting(self, times: dict[int, Floats]) -> Log:
        if self.space.closed_form or times.keys() != {ALIVE}:
            return super()._lasting(times)
        if times[ALIVE].ndim > 2:  # A search has other times in each draw.
            self._refuse()
        return _Course(self, times[ALIVE]).log_alive

    def _margin(self, k: int, x: Covariates) -> _FromLandmark:
        margin = margin_of(self.model, k, self.values, x)
        if k or not self._last_event.any():
            return _FromLandmark(margin.over_time(), np.zeros(1), self.landmark)
        reset = margin.after(0.0, self._last_event).over_time()
        return _FromLandmark(reset, self._last_event[:, None], self.landmark)

    def _is_certain(self, k: int | None) -> bool:
        return k == ALIVE and not self.model.joint

    def _refuse(self) -> NoReturn:
        raise ModelError(
            f"The hazard of {self.model.labels[ALIVE]} changes with each event, so only its "
            "chances can be predicted: use fit.survival or fit.risk."
        )


class _Course:
    """The flow of some rows up to their `times`, which are read off between its steps."""

    def __init__(self, states: RecurrentStates, times: Floats) -> None:
        self.states, self.steps = states, flow_steps(states._order)
        elapsed = np.maximum(times - states.landmark, 0)
        self.width = np.maximum(elapsed.max(axis=1, keepdims=True), 1e-100) / self.steps
        self.edges = states.landmark + self.width * np.arange(self.steps + 1)
        self.places = elapsed / self.width

    def count(self, effects: Effects, worth: Floats) -> Floats:
        """Return the sum of the events up to each time, at the (rows, steps) `worth` of one."""
        events = self._flow(effects)[0] * worth
        return self._read(np.cumulative_sum(events, axis=-1, include_initial=True))

    def log_alive(self, effects: Effects) -> Floats:
        """Return the log of the chance of being alive at each time."""
        alive = np.clip(self._flow(effects)[1], 1e-300, 1)
        return self._read(np.insert(np.log(alive), 0, 0.0, axis=-1))

    def _flow(self, effects: Effects) -> Floats:
        resets = self.states.model.resets_at_events
        u, *terminal = (np.exp(effect)[..., None] for effect in effects)
        recurring, *ending = self._by_step
        lives = np.exp(-terminal[0] * ending[0] / 2) if terminal else np.ones(1)
        if not resets:
            return flow(np.exp(-u * recurring), scipy.special.exprel(-u * recurring), lives, False)
        H = u * self._since_an_event
        # Between two times, the mean of exp(-H) is that of an exponential.
        means = np.exp(-H[..., :-1]) * scipy.special.exprel(-np.diff(H))
        first = means[..., : len(_EARLY)] @ np.diff(_EARLY, append=1)
        rests = np.concatenate([first[..., None], means[..., len(_EARLY) :]], axis=-1)
        return flow(np.exp(-u * recurring), rests, lives, True)

    @cached_property
    def _by_step(self) -> list[Floats]:
        """Each hazard's (draws, rows, levels, steps) integral over each step."""
        states = self.states
        return [
            np.diff(_by_level([states._margin(k, x).at(self.edges).H for x in states._levels]))
            for k in states._endpoints
        ]

    @cached_property
    def _since_an_event(self) -> Floats:
        """The (draws, rows, levels, times) cumulative hazard on a newly reset clock."""
        states, found = self.states, []
        lags = self.width * np.append(_EARLY, np.arange(1, self.steps + 1))
        start = states.known["at"] * (1 + 1e-9)
        for x in states._levels:
            held = Stretches.cut(x, np.arange(len(x)), start, start + lags[:, -1]).x
            if x.waning or len(held) > len(x):
                raise ModelError(
                    "On a clock that each event resets, the number of events can be predicted only "
                    "under covariates that stay as they are at the landmark."
                )
            margin = margin_of(states.model, 0, states.values, held).over_time()
            found.append(margin.at(lags).cumulative())
        return _by_level(found)

    def _read(self, at_edges: Floats) -> Floats:
        before = np.minimum(self.places.astype(int), self.steps - 1)
        low, high = (np.take_along_axis(at_edges, before[None] + j, -1) for j in (0, 1))
        return low + (high - low) * (self.places - before)


def _by_level(tables: list[Floats]) -> Floats:
    return np.stack(np.broadcast_arrays(*tables), axis=-2)
