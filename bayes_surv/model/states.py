"""Which states a model has, and the chance of each over time, from any history.

One endpoint, competing risks, a copula and illness-death differ here, and in no layer above. Every
chance is a ratio G(t) / G(now), where G is the likelihood of a subject's history together with
being in the state. Both are averaged over what is unknown of its cluster.

Times are on the record, so on a grid every chance steps. An endpoint goes by its position k, and
None stands for the earlier of all events.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Self

import numpy as np

from bayes_surv.components.roots import solve_increasing
from bayes_surv.core.arrays import Array, Bools, Floats
from bayes_surv.data.clock import Clock
from bayes_surv.data.resolved import ResolvedModel
from bayes_surv.data.subjects import Covariates
from bayes_surv.model.background import AtTimes
from bayes_surv.model.distribution import distribution
from bayes_surv.model.group_effects import Given, Integral
from bayes_surv.model.margins import Effects, Values
from bayes_surv.model.on_calendar import coming_months, on_calendar
from bayes_surv.model.tabled import compiled_shares
from bayes_surv.model.timeline import Summing, Timeline, side_by_side
from bayes_surv.spec.endpoint import EVENT_FREE
from bayes_surv.spec.model import Model
from bayes_surv.spec.recurrence import counting_hazards

#: What a history says of the first event.
NOT_YET, EXACTLY, IN_AN_INTERVAL = range(3)
# A stretch of more than this share of the typical time to an event is a long one.
_LONG = 0.07

type Log = Callable[[Effects], Array]
#: Averages a value over a cluster's effects. It also takes the log-likelihood of the history.
type Mixing = Callable[[Log | None, Given], Integral]


@dataclass(frozen=True)
class StateSpace:
    """The states of a model, in the order in which a subject can pass through them.

    Attributes
    ----------
    names : tuple of str
        The living states, and then one for each event that ends follow-up.
    curves : tuple
        For each living state, the endpoint whose survival is the chance of it or an earlier one.
    ending : tuple of int
        The endpoints whose event ends follow-up.
    closed_form : bool
        Whether those curves need no integral over time.
    """

    names: tuple[str, ...]
    curves: tuple[int | None, ...]
    ending: tuple[int, ...]
    closed_form: bool

    @classmethod
    def of(cls, model: Model) -> Self:
        """Return the states of `model`."""
        names, endpoints = (EVENT_FREE, *model.labels), tuple(range(len(model.endpoints)))
        if model.recurrent:
            return cls(names, (None, 1), endpoints[1:], 1 not in counting_hazards(model))
        if model.joint and not model.competing:
            return cls(names, (None, 1), (1,), not model.illness_death)
        return cls(names, (None,), endpoints, True)

    @property
    def competing(self) -> bool:
        """Whether several events end follow-up, so that each can hide the other."""
        return len(self.ending) > 1

    @property
    def living(self) -> tuple[str, ...]:
        """The states in which a subject is still followed."""
        return self.names[: len(self.curves)]


def pays_at_renewals(resolved: ResolvedModel, clock: Clock) -> Bools:
    """Tell which rows of the terminal event's `clock` pay for each of its periods in advance."""
    grid = resolved.recording.common.grids[-1]
    return (clock.step > 0) & (grid is not None and grid.reading == "renewal")


class States:
    """The future of some rows under some draws. Results are (draws, rows, times, ...).

    The rows must be alike in whether their first event has come, and in whether they pay at
    renewals.

    Parameters
    ----------
    resolved, values, x
        The model, its draws and the rows.
    known : dict
        By name, an array with a first axis for the rows. A history is the landmark `at`, whether
        the first event `happened`, and that it came after `seen` and, if it did, by `seen_until`.
        Rows that have a `month` are on the calendar, for a `horizon` after their landmark.
    mixing : callable
    changes : ndarray
        The (rows, any) times at which a covariate or a value changes.
    order : int
        How fine the sums over time are.
    compiled : bool
        Whether to use the compiled loop, whose tables the `values` then hold.
    """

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
        self.resolved, self.values, self.known = resolved, values, known
        self.model = resolved.model
        self.space = StateSpace.of(self.model)
        self._mixing, self._order = mixing, order
        self._timing = resolved.timing(x).for_predictions()
        self._clocks = self._timing.clocks
        #: The terminal event's clock, and whether the rows pay for each of its periods in advance.
        self.clock = self._clocks[-1]
        self.paid = pays_at_renewals(resolved, self.clock).all()
        self._typical = 1 / sum(resolved.crude_rates[:2])
        self._endpoints = range(len(self.model.endpoints))
        self.landmark = _once(known["at"][:, None])
        self._happened = known["happened"][0]
        # The continuous times that the events are known to have passed, unless that is 0.
        passed = {0: known["seen"][:, None], self._endpoints[-1]: self._since(-1)}
        self._passed = {k: _once(t) for k, t in passed.items() if t.any() or self._happened}

        joint = distribution(self.model, values, x)
        self._breaks = [margin.breaks(self._typical) for margin in joint.margins]
        if x.waning is not None:  # Also for rows that it leaves alone, whose grid is then the same.
            changes = side_by_side([changes, np.array([[x.waning.start, x.waning.stop]])])
        if dated := "month" in known:
            months = coming_months(resolved, known)
            changes = side_by_side([changes, months, known.get("due", known["at"])[:, None]])
        self._kinks = [changes]
        if self.model.resets_clock:
            since_first = self._breaks.pop()
            self._kinks += [self._passed[0] + since_first] if self._happened else []
        self._joint = joint.over_time(None if self.space.closed_form else self._cells(changes))
        if dated:
            self._joint = on_calendar(self._joint, values, known, self._clocks, months)
        self._compiled = compiled and self._happened != IN_AN_INTERVAL

    def survival(self, k: int | None, times: Floats) -> Floats:
        """Return the chance that event k has not come by each time."""
        reached = self._reach(k, times)
        chance = self._chance(reached)
        # Until the next point of a grid nothing can happen, not even by rounding error.
        moved = sum(time > self._passed.get(j, 0) for j, time in reached.items())
        if np.all(moved) or (self._happened and 0 in reached):
            return chance
        return np.where(moved, chance, 1.0)

    def joint_survival(self, first: Floats, second: Floats) -> Floats:
        """Return P(T1 > first, T2 > second)."""
        return self._chance(self._reach(0, first) | self._reach(1, second))

    def at_landmark(self, k: int | None) -> Floats:
        """Return the chance that event k had not come at the landmark. It may have come unseen."""
        return self._chance({j: self._since(j) for j in self._of(k)})

    def risk(self, k: int | None, times: Floats) -> Floats:
        """Return the chance that event k will be seen between the landmark and each time."""
        if k is not None and self.model.is_forestalled(k):
            return self.incidence(k, times)
        before = 1.0 if k in self.space.ending else self.at_landmark(k)
        risk = before - self.survival(k, times)
        return np.maximum(risk, 0, out=risk)

    def incidence(self, k: int, times: Floats) -> Floats:
        """Return the chance that event k comes before the other, and by each time."""
        if not self.space.competing:
            return self._coming_first(k, times)
        return self._ended(times, self.survival(None, times))[..., k]

    def events(self, times: Floats) -> Floats:
        """Return the `risk` of each endpoint, along a last axis."""
        earlier = [self.risk(k, times)[..., None] for k in self._endpoints[: self.space.ending[0]]]
        ended = self._ended(times, self.survival(self.space.curves[-1], times))
        return np.concatenate([*(risk + 0 * ended for risk in earlier), ended], axis=-1)

    def occupancy(self, times: Floats) -> Floats:
        """Return the chance of each state, along a last axis. They sum to 1."""
        curves = stacked([self.survival(k, times) for k in self.space.curves])
        alive = curves[..., -1]
        living = np.diff(np.minimum(curves, alive[..., None]), prepend=0)
        return np.concatenate([living, self._ended(times, alive)], axis=-1)

    def time_in(self, k: int | None, line: Timeline, factors: Floats) -> Floats:
        """Return the sums over a `line` of k's survival, times (rows, sums, nodes) `factors`."""
        return self._chance(self._reach(k, line.times, asked=False), line.summing(factors))

    def timeline(self, k: int | None, ends: Floats, start: Floats | None = None) -> Timeline:
        """Return the rule for integrals of k's curve, from the landmark or `start` to `ends`."""
        start = self.landmark if start is None else start
        horizon = max((ends - start).max(), 1e-300)
        by_itself = k is not None and self.space.closed_form
        breaks = self._breaks[k or 0] if by_itself else np.unique(np.hstack(self._breaks))
        near = (start.min() < breaks) & (breaks < ends.max())
        # Without these, all nodes of a long last stretch could lie where nobody is left.
        doublings = start + self._typical * 2.0 ** np.arange(np.log2(horizon / self._typical))
        points = [_once(clock.points(start, horizon)) for clock in self._clocks if not clock.exact]
        kinks = [breaks[None, near], doublings, *self._kinks, *points]
        steep = not all(hazard.baseline.finite_at_zero for hazard in self.model.hazards)
        return Timeline.through(start, ends, kinks, self._order, _LONG * self._typical, steep)

    def earning(self, k: int | None, ends: Floats, closed: bool = False) -> tuple[Timeline, Floats]:
        """Return when k's curve earns up to `ends`, and the time to which each node is discounted.

        That is the start of its period on a grid. If the ends are `closed`, a renewal on one
        counts towards it.
        """
        if self.paid:
            line = Timeline.of_renewals(self.clock, self.landmark, ends, closed)
            return line, line.times
        line, step = self.timeline(k, ends), _once(self.clock.step)
        return line, line.times - np.where(step > 0, line.times % step, 0)

    def cumulative_hazard(self, k: int | None, times: Floats) -> Floats:
        """Return the integral of the hazard from 0, which for a survival curve S is -log S."""
        if self._is_transition(k):
            line = self.timeline(None, self._reach(0, times)[0])
            rates = self._rate(0, dict.fromkeys((0, 1), line.times))
            return line.summing(np.ones(1))(rates)[..., 0]
        # This does not go through S, which can underflow.
        lasting = self._lasting(self._reach(k, times))
        mixed = self._mixing(None, lambda effects: (lasting(effects), 0.0))
        return np.maximum(-mixed.log_evidence, 0.0)

    def hazard(self, k: int | None, times: Floats) -> Floats:
        """Return -d log S / dt, or on a grid its average over the period that holds each time."""
        clocks = [self._clocks[j] for j in self._of(k)]
        step = np.max([clock.step for clock in clocks], axis=0)
        reached = self._reach(k, times)
        passed = dict.fromkeys((0, 1), reached[0]) if self._is_transition(k) else reached
        exact = np.zeros(1) if step.all() else self._rate(k, passed)
        if not step.any():
            return exact
        lead = np.min([clock.lead for clock in clocks], axis=0)
        end = np.nan_to_num(np.maximum(np.ceil(times / step - 1e-9), lead) * step)
        before = np.where(end < step, 0.0, self.cumulative_hazard(k, np.maximum(end - step, 0)))
        return np.where(step > 0, (self.cumulative_hazard(k, end) - before) / step, exact)

    def quantile(self, k: int | None, shares: Floats) -> Floats:
        """Return the times by which the given shares have had event k; infinite if never."""
        target = shares + 0 * self.survival(k, shares * 0 + self._typical)
        times = solve_increasing(
            lambda t: 1 - self._mean(self._lasting(self._reach(k, t, asked=False))),
            target,
            np.array(self._typical),
        )
        for j in self._of(k):  # The search ends a hair from the step that it has found.
            step = self._clocks[j].step
            point = np.round(times / step) * step
            times = np.where(abs(times - point) < 1e-8 * (step + point), point, times)
        return np.where(times < self._typical * np.exp(31), times, np.inf)

    def log_hazard_within(self, k: int, times: Floats) -> Floats:
        """Return the log of the model's hazard k itself, at a frailty of 1."""
        log_rate = self._joint.margins[k].at(times).log_rate()
        return self._mixing(None, lambda _: (0.0, log_rate)).mean  # over any blanks

    def cured(self, k: int) -> Floats:
        """Return the share whose hazard k never ends in an event. A life table plays no part."""
        never = self._joint.margins[k].at(np.full((1, 1), 1e30 * self._typical))
        return self._mean(lambda effects: -never.cumulative(effects[k]))

    def _chance(self, times: dict[int, Floats], summing: Summing | None = None) -> Floats:
        """Return the chance that no new event has come by the continuous `times`, or its sums."""
        zeros = np.zeros((1, 1, max(later.shape[-1] for later in times.values())))
        if self._happened and 0 in times:
            return summing(zeros) if summing else zeros
        if not self._compiled:
            return self._mean(self._lasting(times), summing)
        passed = [0 * self.known["at"][:, None] + self._passed.get(k, 0) for k in self._endpoints]
        both = [
            np.hstack([t, np.maximum(t, zeros[0] + times.get(k, 0))]) for k, t in enumerate(passed)
        ]
        given = compiled_shares(self._joint, self.values, both, bool(self._happened), summing)
        return self._mixing(self._now, given).mean

    def _mean(self, log_mass: Log, summing: Summing | None = None) -> Floats:
        """Return a mass as a share of that of the history alone, or sums of that share."""

        def given(effects: Effects) -> tuple[Array, Array]:
            now, logs = np.zeros(1), log_mass(effects)
            if self._now:
                now = self._now(effects)
                logs = logs - now
            shares = np.exp(logs)
            return (now[..., None], summing(shares)) if summing else (now, shares)

        return self._mixing(self._now, given).mean

    @cached_property
    def _now(self) -> Log | None:
        """The log-likelihood of the history, unless nothing is known."""
        return self._lasting({}) if self._passed else None

    def _lasting(self, times: dict[int, Floats]) -> Log:
        """Return the log density of the history, with no new event by the continuous `times`."""
        until = self._passed | {k: np.maximum(t, self._passed.get(k, 0)) for k, t in times.items()}
        if not self._happened:
            return self._at(until).log_survival
        if self._happened == EXACTLY:
            return partial(self._at(until).log_density, (1.0, 0.0))
        return self._joint.between(until[0], self.known["seen_until"][:, None], until[1])

    def _coming_first(self, k: int, times: Floats) -> Floats:
        """Integrate the density of event k, with the other yet to come, up to each time."""
        if self._happened:
            return np.zeros((1, *times.shape))
        start = np.maximum(self._since(k), self._passed.get(k, 0))
        line = self.timeline(None, np.maximum(self._reach(k, times)[k], start), start)
        rival = np.maximum(self._timing.rival(k, line.times), self._passed.get(1 - k, 0))
        density = partial(self._at({k: line.times, 1 - k: rival}).log_density, _only(k))
        return self._mean(density, line.summing(np.ones(1)))[..., 0]

    def _ended(self, times: Floats, alive: Floats) -> Floats:
        """Split 1 - `alive` between the events that end follow-up, along a last axis.

        Each fall of the curve is shared out, so that no event's chance can ever fall.
        """
        gone = np.maximum(1 - alive, 0)[..., None]
        if not self.space.competing:
            return gone[..., : len(self.space.ending)]  # Recurrences may never end.
        order = np.argsort(times[0])
        reached = stacked([self._coming_first(k, times) for k in self.space.ending])
        parts, falls = (
            np.maximum(np.diff(curve[:, :, order], axis=2, prepend=0), 0)
            for curve in (reached, gone)
        )
        shares = (parts + 1e-300) / (parts + 1e-300).sum(axis=-1, keepdims=True)
        return np.cumsum(shares * falls, axis=2)[:, :, np.argsort(order)]

    def _rate(self, k: int | None, times: dict[int, Floats]) -> Floats:
        """Return the rate of event k among those who have passed the continuous `times`."""
        point = self._at(times)

        def given(effects: Effects) -> tuple[Array, Array]:
            lasting = point.log_survival(effects)
            densities = (point.log_density(_only(j), effects) for j in self._of(k))
            return lasting, sum(np.exp(density - lasting) for density in densities)

        return self._mixing(None, given).mean

    def _cells(self, changes: Floats) -> Floats:
        """Return the edges of a grid of times that depends on no question."""
        # The cells are alike at first, and then grow with the time.
        ladder = self._typical / 32 * (2.0 ** np.arange(0, 52, 1 / (2 * self._order)) - 1)
        return np.sort(
            side_by_side([np.union1d(ladder, np.hstack(self._breaks))[None], _once(changes)])
        )

    def _is_transition(self, k: int | None) -> bool:
        """Tell whether hazard k holds among the event-free, and has no survival curve."""
        return self.model.illness_death and k == 0

    def _of(self, k: int | None) -> list[int]:
        return list(self._endpoints) if k is None else [k]

    def _since(self, k: int) -> Floats:
        if "settled" in self.known and self._endpoints[k] == self._endpoints[-1]:
            return _once(self.known["settled"][:, None])
        return self._clocks[k].since(self.landmark)

    def _reach(self, k: int | None, times: Floats, asked: bool = True) -> dict[int, Floats]:
        """Return the continuous times for `times` on the record, by endpoint.

        A time that a user `asked` for may be a rounded point of the grid.
        """
        clocks = {j: self._clocks[j] for j in self._of(k)}
        return {
            j: clock.reach(
                times
                if asked or clock.exact
                else np.maximum(times - clock.slack * (clock.step > 0), 0)
            )
            for j, clock in clocks.items()
        }

    def _at(self, times: dict[int, Floats]) -> AtTimes:
        return self._joint.at(*(_once(times[k]) if k in times else None for k in self._endpoints))


def stacked(arrays: list[Array]) -> Floats:
    """Return arrays that broadcast against each other, along a new last axis."""
    return np.moveaxis(np.stack(np.broadcast_arrays(*arrays)), 0, -1)


def _once(times: Floats) -> Floats:
    """Return (rows, any) times as one row if all are alike, so that the rows share their work."""
    return times[:1] if times.ndim == 2 and (times == times[:1]).all() else times


def _only(k: int) -> tuple[float, float]:
    """Return the events of a density in which endpoint k comes, and the other is yet to."""
    return 1.0 - k, float(k)
