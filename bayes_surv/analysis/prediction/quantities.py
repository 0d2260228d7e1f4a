"""The predicted quantities, each a function of some `Rows` that returns (draws, rows, outputs).

`k` is an endpoint's position, or None for event-free survival. A history is in the rows' extras:
alive at `landmark`, and the first endpoint followed to `seen`, where it `happened` or not.
A row that had `ended` by then has no future value or events.
"""

import numpy as np

from bayes_surv.analysis.prediction.rows import Rows, Timeline
from bayes_surv.components.roots import solve_increasing
from bayes_surv.core.arrays import Array, Floats
from bayes_surv.model.joint import Effects, Point
from bayes_surv.model.margins import Hazard


def survival(rows: Rows, k: int | None, times: Floats) -> Floats:
    """Return S(t), or for event-free survival C(S1(t), S2(t))."""
    return _survival_at(rows, rows.at(k, times))


def joint_survival(rows: Rows, first: Floats, second: Floats) -> Floats:
    """Return P(T1 > first, T2 > second)."""
    return _survival_at(rows, rows.joint.at(first[None], second[None]))


def cumulative_hazard(rows: Rows, k: int | None, times: Floats) -> Floats:
    """Return -log S(t)."""
    if rows.in_unknown_cluster:
        return -np.log(np.minimum(survival(rows, k, times), 1.0))
    # With one frailty there is no need to go through S, which can underflow.
    point = rows.at(k, times)
    return rows.average(lambda effects: (0.0, -point.log_survival(effects)))


def hazard(rows: Rows, k: int | None, times: Floats) -> Floats:
    """Return -d log S(t) / dt. In a population the frail leave first, which lowers it."""
    point = rows.at(k, times)

    def given(effects: Effects) -> tuple[Array, Array]:
        log_survival = point.log_survival(effects)
        rates = (
            np.exp(own.log_rate(effects[j]) + (point.log_term(_only(j), effects) - log_survival))
            for j, own in point.hazards.items()
        )
        return log_survival, sum(rates)

    return rows.average(given)


def quantile(rows: Rows, k: int | None, probabilities: Floats, typical: float) -> Floats:
    """Return the times by which the event has happened with the given probabilities."""
    target = np.broadcast_to(probabilities, (len(rows.draws), len(rows.x), len(probabilities)))
    times = solve_increasing(lambda t: 1 - survival(rows, k, t), target, np.array(typical))
    return np.where(times < typical * np.exp(31), times, np.inf)


def restricted_mean(rows: Rows, k: int | None, horizons: Floats) -> Floats:
    """Return the integral of S from 0 to each horizon."""
    line = rows.timeline(np.zeros(1), horizons)
    return line.integrate(survival(rows, k, line.times), line.weights)


def incidence(rows: Rows, k: int, times: Floats) -> Floats:
    """Return the probability that event k comes first, and by each time."""
    line = rows.timeline(np.zeros(1), times)
    density = _coming_first(rows, k, line)
    return rows.average(lambda effects: (0.0, density(effects, 0.0)))


def occupancy(rows: Rows, times: Floats) -> Floats:
    """Return the probability of each state at each time, the states varying fastest."""
    alive = survival(rows, len(rows.model.endpoints) - 1, times)
    states = [alive, 1 - alive]
    if rows.model.joint:
        free = np.minimum(survival(rows, None, times), alive)
        states = [free, alive - free, 1 - alive]
        if rows.model.layout == "competing":
            first, second = (incidence(rows, k, times) for k in (0, 1))
            share = first / np.maximum(first + second, 1e-300)
            states = [free, (1 - free) * share, (1 - free) * (1 - share)]
    return np.stack(np.broadcast_arrays(*states), axis=-1).reshape(
        len(alive), -1, len(times) * len(states)
    )


def risk(rows: Rows, windows: Floats) -> Floats:
    """Return P(terminal event within each window | alive at the landmark, and the history)."""
    history = _History(rows)
    later = rows.hazard(history.last, history.landmark + windows)

    def given(effects: Effects) -> tuple[Array, Array]:
        now = history.log_alive(effects, history.now)
        ended = np.maximum(-np.expm1(history.log_alive(effects, later) - now), 0)
        return history.weight(effects, now), ended

    return rows.average(given)


def lifetime_value(rows: Rows, horizon: float, discount: float) -> Floats:
    """Return the integral over the horizon of exp(-discount t) times each state's value.

    The extras hold the value per unit of time while event-free (`free`) and after that (`after`).
    """
    history = _History(rows)
    line = rows.timeline(history.landmark[:, 0], np.array([horizon]))
    weights = line.weights * np.exp(-discount * (line.times - history.landmark))
    free = rows.extras["free"][:, None]
    after = rows.extras["after"][:, None]
    both = rows.at(None, line.times)
    needs_free = rows.model.joint and not history.happened and (free != after).any()

    def given(effects: Effects) -> tuple[Array, Array]:
        now = history.log_alive(effects, history.now)
        value = np.zeros((1, len(free), 1))
        if after.any():
            alive = np.exp(history.log_alive(effects, both.hazards[history.last]) - now)
            value = after * line.integrate(alive, weights)
        if needs_free:
            event_free = np.exp(both.log_survival(effects) - now)
            value = value + (free - after) * line.integrate(event_free, weights)
        return history.weight(effects, now), value

    return unless_ended(rows, rows.average(given))


def expected_events(rows: Rows, ends: Floats) -> Floats:
    """Return the probability of each endpoint's event in each period, the endpoints fastest.

    A composite comes last, after the two events that it is made of.
    """
    if not rows.model.joint:
        return unless_ended(rows, np.diff(risk(rows, ends), prepend=0))
    history = _History(rows)
    competing = rows.model.layout == "competing"
    line = rows.timeline(history.landmark[:, 0], ends)
    densities = [_coming_first(rows, k, line) for k in ((0, 1) if competing else (0,))]

    def reached(k: int) -> Floats:
        def given(effects: Effects) -> tuple[Array, Array]:
            now = history.log_alive(effects, history.now)
            return now, densities[k](effects, now)

        return np.zeros(1) if history.happened else rows.average(given)

    both = rows.at(None, history.landmark + np.append(0, ends))

    def either(effects: Effects) -> tuple[Array, Array]:
        now = history.log_alive(effects, history.now)
        free = np.exp(both.log_survival(effects) - now)
        return now, free[..., :1] - free[..., 1:]

    events = [reached(0), reached(1) if competing else risk(rows, ends)]
    if rows.model.endpoints[0].composite:
        events.append(np.zeros(1) if history.happened else rows.average(either))
    by_end = np.stack(np.broadcast_arrays(*events), axis=-1)
    return unless_ended(rows, np.diff(by_end, axis=2, prepend=0).reshape(*by_end.shape[:2], -1))


def unless_ended(rows: Rows, value: Floats) -> Floats:
    """Return `value`, or 0 for the rows that had ended by their landmark."""
    return np.where(rows.extras["ended"][:, None], 0.0, value)


def _survival_at(rows: Rows, point: Point) -> Floats:
    return rows.average(lambda effects: (0.0, np.exp(point.log_survival(effects))))


def _only(k: int) -> tuple[float, float]:
    """Return the events of a density in which endpoint k comes, and the other is yet to."""
    return 1.0 - k, float(k)


def _coming_first(rows: Rows, k: int, line: Timeline) -> Array:
    """Return the function that integrates the density of event k while the other is yet to come."""
    point = rows.at(None, line.times)
    # As logs, a stretch of no length at time 0 outweighs an infinite hazard there.
    log_weights = np.log(line.density_weights(rows, k))

    def density(effects: Effects, log_condition: Array) -> Floats:
        weighted = np.exp(point.log_density(_only(k), effects) - log_condition + log_weights)
        return line.integrate(weighted, np.ones(weighted.shape[-1]))

    return density


class _History:
    """What is known at the landmark, for rows that agree on whether the first event happened."""

    def __init__(self, rows: Rows) -> None:
        self.joint = rows.joint
        self.last = len(rows.model.endpoints) - 1
        self.landmark = rows.extras["landmark"][:, None]
        self.happened = bool(rows.extras["happened"][0])
        self.first = rows.hazard(0, rows.extras["seen"][:, None])
        self.now = rows.hazard(self.last, self.landmark)

    def log_alive(self, effects: Effects, terminal: Hazard) -> Floats:
        """Return log P(the history, and alive at the times of `terminal`), up to a constant."""
        point = Point(self.joint, {0: self.first} | {self.last: terminal})
        return point.log_term((float(self.happened), 0.0), effects)

    def weight(self, effects: Effects, now: Floats) -> Floats:
        """Return the history's log-likelihood."""
        return now + self.first.log_rate(effects[0]) if self.happened else now
