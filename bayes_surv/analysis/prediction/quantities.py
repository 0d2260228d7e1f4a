"""The predicted quantities, each a function of some `Rows` that returns (draws, rows, outputs).

`k` is an endpoint's position, or None for event-free survival. A history is in the rows' extras:
alive at `landmark`, and the first endpoint followed to `seen`, where it `happened` or not.
A row that had `ended` by then has no future value or events.
"""

import numpy as np

from bayes_surv.analysis.prediction.rows import Rows, Timeline
from bayes_surv.components.roots import solve_increasing
from bayes_surv.core.arrays import Array, Floats


def survival(rows: Rows, k: int | None, times: Floats) -> Floats:
    """Return S(t), or for event-free survival C(S1(t), S2(t))."""
    if k is None:
        return joint_survival(rows, times, times)
    base = rows.cumulative(k, times)
    return rows.average(lambda f: (0.0, np.exp(-f[k] * base)))


def joint_survival(rows: Rows, first: Floats, second: Floats) -> Floats:
    """Return P(T1 > first, T2 > second)."""
    one, two, copula = rows.cumulative(0, first), rows.cumulative(1, second), rows.model.copula
    return rows.average(
        lambda f: (0.0, np.exp(copula.log_joint(f[0] * one, f[1] * two, rows.theta)))
    )


def cumulative_hazard(rows: Rows, k: int | None, times: Floats) -> Floats:
    """Return -log S(t)."""
    if rows.model.cluster is not None and rows.x.cluster[0] < 0:
        return -np.log(np.minimum(survival(rows, k, times), 1.0))
    if k is not None:  # with one frailty there is no need to go through S, which can underflow
        return rows.average(lambda f: (0.0, f[k] * rows.cumulative(k, times)))
    one, two = rows.cumulative(0, times), rows.cumulative(1, times)
    return rows.average(
        lambda f: (0.0, -rows.model.copula.log_joint(f[0] * one, f[1] * two, rows.theta))
    )


def hazard(rows: Rows, k: int | None, times: Floats) -> Floats:
    """Return -d log S(t) / dt. In a population the frail leave first, which lowers it."""
    if k is not None:
        base, rate = rows.cumulative(k, times), rows.hazard(k, times)
        return rows.average(lambda f: (-f[k] * base, f[k] * rate))
    copula = rows.model.copula
    bases, rates = ([method(j, times) for j in (0, 1)] for method in (rows.cumulative, rows.hazard))

    def given(f: list[Floats]) -> tuple[Array, Array]:
        reached = (f[0] * bases[0], f[1] * bases[1])
        free = copula.log_joint(*reached, rows.theta)
        slopes = (
            np.exp(copula.log_term(*reached, 1.0 - j, float(j), rows.theta) - free) for j in (0, 1)
        )
        return free, sum(f[j] * rates[j] * slope for j, slope in enumerate(slopes))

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
    return rows.average(lambda f: (0.0, density(f, 0.0)))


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
    later = rows.cumulative(history.last, history.landmark + windows)

    def given(f: list[Floats]) -> tuple[Array, Array]:
        now = history.log_alive(f, history.now)
        return history.weight(f, now), np.maximum(-np.expm1(history.log_alive(f, later) - now), 0)

    return rows.average(given)


def lifetime_value(rows: Rows, horizon: float, discount: float) -> Floats:
    """Return the integral over the horizon of exp(-discount t) times each state's value.

    The extras hold the value per unit of time while event-free (`free`) and after that (`after`).
    """
    history = _History(rows)
    line = rows.timeline(history.landmark[:, 0], np.array([horizon]))
    weights = line.weights * np.exp(-discount * (line.times - history.landmark))
    free, after = rows.extras["free"][:, None], rows.extras["after"][:, None]
    later = rows.cumulative(history.last, line.times)
    needs_free = rows.model.joint and not history.happened and (free != after).any()
    first = rows.cumulative(0, line.times) if needs_free else None

    def given(f: list[Floats]) -> tuple[Array, Array]:
        now, value = history.log_alive(f, history.now), np.zeros((1, len(free), 1))
        if after.any():
            value = after * line.integrate(np.exp(history.log_alive(f, later) - now), weights)
        if first is not None:
            log_free = rows.model.copula.log_joint(f[0] * first, f[1] * later, rows.theta)
            value = value + (free - after) * line.integrate(np.exp(log_free - now), weights)
        return history.weight(f, now), value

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
        def given(f: list[Floats]) -> tuple[Array, Array]:
            now = history.log_alive(f, history.now)
            return now, densities[k](f, now)

        return np.zeros(1) if history.happened else rows.average(given)

    def either(f: list[Floats]) -> tuple[Array, Array]:
        now = history.log_alive(f, history.now)
        times = history.landmark + np.append(0, ends)
        one, two = (f[k] * rows.cumulative(k, times) for k in (0, 1))
        free = np.exp(rows.model.copula.log_joint(one, two, rows.theta) - now)
        return now, free[..., :1] - free[..., 1:]

    events = [reached(0), reached(1) if competing else risk(rows, ends)]
    if rows.model.endpoints[0].composite:
        events.append(np.zeros(1) if history.happened else rows.average(either))
    by_end = np.stack(np.broadcast_arrays(*events), axis=-1)
    return unless_ended(rows, np.diff(by_end, axis=2, prepend=0).reshape(*by_end.shape[:2], -1))


def unless_ended(rows: Rows, value: Floats) -> Floats:
    """Return `value`, or 0 for the rows that had ended by their landmark."""
    return np.where(rows.extras["ended"][:, None], 0.0, value)


def _coming_first(rows: Rows, k: int, line: Timeline) -> Array:
    """Return the function that integrates the density of event k while the other is yet to come."""
    one, two = rows.cumulative(0, line.times), rows.cumulative(1, line.times)
    weights = line.hazard_weights(rows, k)

    def density(f: list[Floats], log_condition: Array) -> Floats:
        term = rows.model.copula.log_term(f[0] * one, f[1] * two, 1.0 - k, float(k), rows.theta)
        return f[k] * line.integrate(np.exp(term - log_condition), weights)

    return density


class _History:
    """What is known at the landmark, for rows that agree on whether the first event happened."""

    def __init__(self, rows: Rows) -> None:
        self.rows, self.last = rows, len(rows.model.endpoints) - 1
        self.landmark, self.happened = (
            rows.extras["landmark"][:, None],
            bool(rows.extras["happened"][0]),
        )
        self.first = rows.cumulative(0, rows.extras["seen"][:, None])
        self.now = rows.cumulative(self.last, self.landmark)

    def log_alive(self, f: list[Floats], base: Floats) -> Floats:
        """Return log P(the history, and alive where the terminal baseline has reached `base`)."""
        copula, theta = self.rows.model.copula, self.rows.theta
        if not self.last:
            return -f[0] * base
        if self.happened:
            return copula.log_after_first(f[0] * self.first, f[1] * base, theta)
        return copula.log_joint(f[0] * self.first, f[1] * base, theta)

    def weight(self, f: list[Floats], now: Floats) -> Floats:
        """Return the history's log-likelihood, as far as it depends on the frailty."""
        return now + np.log(f[0]) if self.happened else now
