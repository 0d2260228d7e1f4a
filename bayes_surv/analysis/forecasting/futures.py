"""Each subject's events and revenue by period: those expected, and one future for each draw.

Both are (draws, rows, periods, endpoints + 1), with the revenue last. A future moves the subjects
from state to state, period by period, so its counts agree with each other. Each event's period has
exactly the model's distribution, and so has the state at its end.
"""

from typing import NamedTuple

import numpy as np

from bayes_surv.analysis.prediction.values import worth_along
from bayes_surv.core.arrays import Array, Floats, Ints
from bayes_surv.model.states import States, stacked


class _Earning(NamedTuple):
    """What being on one of the living curves adds in each period: in `full`, and as `expected`.

    `spread` is the variance of the share that a leaver has earned, as a part of the most that its
    mean allows: 1 for a single payment, and 1/3 for a steady flow.
    """

    full: Floats
    expected: Floats
    spread: Floats


def expected(states: States, _: Floats, closed: bool) -> Floats:
    """Return one subject's expected counts, in the periods that end at its `edges`."""
    revenue = sum(earning.expected for earning in _earnings(states, closed))
    return stacked([*_events(states), revenue])


def surprises(states: States, _: Floats, closed: bool, seed: int) -> Floats:
    """Return one future of each row's `count` subjects, less what is expected of them."""
    counts, positions = states.known["count"], states.values["position"]
    rng = np.random.default_rng([seed, positions[0], states.known["stream"][0]])
    events, earnings = _events(states), _earnings(states, closed)
    first_chance = events[0] if len(events) > 1 else 0 * events[0]
    left = np.cumulative_sum(
        sum(events[k] for k in states.space.ending), axis=2, include_initial=True
    )
    free_chance = alive_chance = np.maximum(1 - left, 0)
    if stays := len(states.space.living) > 1:
        curve = [states.at_landmark(None), states.survival(None, states.known["edges"])]
        free_chance = np.concatenate([part + 0 * left[..., :1] for part in curve], axis=-1)
    moved_chance = np.maximum(-np.diff(free_chance), 0)
    first_chance = np.minimum(first_chance, moved_chance)

    alive, free = np.empty((2, left.shape[-1], len(positions), len(counts)), np.int64)
    first, terminal = np.zeros_like(alive[1:]), np.zeros_like(alive[1:])
    alive[0] = counts
    free[0] = _some(alive[0], free_chance[..., 0], 1.0, rng)  # One may have come unseen.
    for p in range(len(first)):
        moved = _some(free[p], moved_chance[..., p], free_chance[..., p], rng)
        if len(events) > 1:
            first[p] = _some(moved, first_chance[..., p], moved_chance[..., p], rng)
        terminal[p] = moved - first[p]
        alive[p + 1] = free[p + 1] = free[p] - moved
        if stays:
            exposed_chance = alive_chance[..., p] - free_chance[..., p] + first_chance[..., p]
            later_chance = events[-1][..., p] - moved_chance[..., p] + first_chance[..., p]
            terminal[p] += _some(alive[p] - free[p] + first[p], later_chance, exposed_chance, rng)
            alive[p + 1] = alive[p] - terminal[p]

    free, alive, *seen = (np.moveaxis(part, 0, -1) for part in (free, alive, first, terminal))
    curves = zip(earnings, (free, alive), (free_chance, alive_chance), strict=False)
    revenue = sum(_earned(*curve, rng) - counts[:, None] * curve[0].expected for curve in curves)
    pairs = zip(seen[-len(events) :], events, strict=True)
    return stacked([*(number - counts[:, None] * chance for number, chance in pairs), revenue])


def _events(states: States) -> list[Floats]:
    reached = states.events(states.known["edges"])
    return list(np.moveaxis(np.maximum(np.diff(reached, axis=2, prepend=0), 0), -1, 0))


def _earnings(states: States, closed: bool) -> list[_Earning]:
    if "worth" not in states.known:
        return []

    def added(sums: Floats, curve: int) -> Floats:
        """Return by period what a curve's own state is worth beyond the next one."""
        by_state = np.diff(sums * states.values["worth"][:, None, None], axis=2, prepend=0)
        return by_state[..., curve] - by_state[..., curve + 1 :].sum(axis=-1)

    found = []
    for curve, k in enumerate(states.space.curves):
        line, _ = states.earning(k, states.known["edges"], closed)
        worth = worth_along(states, line)
        full = added(line.summing(worth)(np.ones((1, *line.times.shape))), curve)
        mean = added(states.time_in(k, line, worth), curve) if full.any() else full
        payments = np.maximum(np.diff(line.stops, prepend=0), 1)
        found.append(_Earning(full, mean, (1 + 2 * states.paid / payments) / 3))
    return found


def _some(among: Ints, part: Floats, whole: Array, rng: np.random.Generator) -> Ints:
    """Draw how many are chosen from `among`, each with the probability `part` / `whole`."""
    share = np.nan_to_num(part / np.maximum(whole, 1e-300), nan=1.0)
    return rng.binomial(among, np.clip(share, 0, 1))


def _earned(earning: _Earning, present: Ints, chance: Floats, rng: np.random.Generator) -> Floats:
    """Return a curve's revenue: in full from those who stay on it, in part from those who go."""
    gone, go_chance = -np.diff(present), np.maximum(-np.diff(chance), 1e-300)
    share = np.nan_to_num((earning.expected / earning.full - chance[..., 1:]) / go_chance).clip(
        0, 1
    )
    of_leavers = rng.normal(gone * share, np.sqrt(gone * share * (1 - share) * earning.spread))
    return earning.full * (present[..., 1:] + np.clip(of_leavers, 0, gone))
