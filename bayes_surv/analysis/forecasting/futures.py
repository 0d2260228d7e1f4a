"""Each subject's events and revenue by period: those expected, and one future for each draw.

Both are (draws, rows, periods, any): each endpoint's events, those lost to follow-up if there is
drop-out, and the revenue. A future moves the subjects from state to state, period by period, so its
counts agree with each other. Each event's period has exactly the model's distribution, and so has
the state at its end.
"""

from typing import NamedTuple

import numpy as np

from bayes_surv.analysis.prediction.values import worth_along
from bayes_surv.core.arrays import Array, Floats, Ints
from bayes_surv.model.composition import POSITION
from bayes_surv.model.states import States, stacked
from bayes_surv.model.timeline import Timeline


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
    return _expected(states, _events(states), _earnings(states, closed))


def surprises(states: States, _: Floats, closed: bool, seed: int) -> Floats:
    """Return one future of each row's `count` subjects, less what is expected of them."""
    counts = states.known["count"]
    one, seen = _future(states, counts[None], closed, seed)
    return seen - counts[:, None, None] * one


def of_arrivals(states: States, _: Floats, closed: bool, seed: int) -> Floats:
    """Return one subject's expected counts, and then one future of those who arrive like it."""
    counts = states.values["arrivals"][:, states.known["stream"]]
    return np.concatenate(_future(states, counts, closed, seed), axis=-1)


def _expected(states: States, events: list[Floats], earnings: list[_Earning]) -> Floats:
    revenue = sum(earning.expected for earning in earnings)
    if "dropout" not in states.values:
        return stacked([*events, revenue])
    kept, halfway = _still_followed(states)
    alive = _alive(states, events)
    lost = alive[..., :-1] * (kept[..., :-1] - halfway) + alive[..., 1:] * (halfway - kept[..., 1:])
    return stacked([*(halfway * chance for chance in events), lost, halfway * revenue])


def _future(states: States, counts: Array, closed: bool, seed: int) -> tuple[Floats, Floats]:
    """Return one subject's expected counts, and one future of the (draws or 1, rows) `counts`."""
    positions = states.values[POSITION]
    rng = np.random.default_rng([seed, positions[0], states.known["stream"][0]])
    events, earnings = _events(states), _earnings(states, closed)
    joint = states.model.joint
    free_chance = alive_chance = _alive(states, events)
    if stays := len(states.space.living) > 1:
        free_chance = np.empty_like(alive_chance)
        free_chance[..., :1] = states.at_landmark(None)
        free_chance[..., 1:] = states.survival(None, states.known["edges"])
    moved_chance = np.maximum(-np.diff(free_chance), 0)
    first_chance = np.minimum(events[0], moved_chance)
    if stays:  # Those who have had the first event, also in that period, may have the other.
        ill_chance = (alive_chance - free_chance)[..., :-1] + first_chance
        later_chance = events[-1] - moved_chance + first_chance
    drops_out = "dropout" in states.values
    kept, halfway = _still_followed(states) if drops_out else np.ones((2, 1))

    def remaining(free: Ints, alive: Ints, p: int) -> tuple[Ints, Ints]:
        """Return those who do not drop out in one half of a period."""
        if not drops_out:
            return free, alive
        free, ill = _some(np.stack([free, alive - free]), halfway[..., p], kept[..., p], rng)
        return free, free + ill

    alive = np.broadcast_to(counts, (len(positions), counts.shape[1])).astype(np.int64)
    free = _some(alive, free_chance[..., 0], 1.0, rng)  # A first event may have come unseen.
    nobody = 0 * alive
    steps = [(free, alive, nobody, nobody)]
    for p in range(moved_chance.shape[-1]):
        free, alive = remaining(free, alive, p)
        moved = _some(free, moved_chance[..., p], free_chance[..., p], rng)
        first = _some(moved, first_chance[..., p], moved_chance[..., p], rng) if joint else nobody
        terminal = moved - first
        if stays:
            terminal += _some(alive - free + first, later_chance[..., p], ill_chance[..., p], rng)
        free, alive = remaining(free - moved, alive - (terminal if stays else moved), p)
        steps.append((free, alive, first, terminal))

    free, alive, first, terminal = np.moveaxis(np.array(steps), 0, -1)
    happened = [first[..., 1:], terminal[..., 1:]][-len(events) :]
    if drops_out:
        happened.append(-np.diff(alive) - sum(happened[states.space.ending[0] :]))
    revenue = sum(
        _earned(earning._replace(expected=halfway * earning.expected), present, kept * chance, rng)
        for earning, present, chance in zip(
            earnings, (free, alive), (free_chance, alive_chance), strict=False
        )
    )
    seen = stacked([*happened, revenue])
    return np.broadcast_to(_expected(states, events, earnings), seen.shape), seen


def _alive(states: States, events: list[Floats]) -> Floats:
    """Return the chance of not having left, at the start and at each period's end."""
    ending = sum(events[k] for k in states.space.ending)
    return np.maximum(1 - np.cumulative_sum(ending, axis=2, include_initial=True), 0)


def _still_followed(states: States) -> tuple[Floats, Floats]:
    """Return the chance of not having dropped out: as `_alive` does, and in each middle."""
    followed = np.maximum(states.known["edges"] - states.landmark, 0)
    rate = states.values["dropout"][:, None, None]
    kept = np.exp(-rate * np.pad(followed, ((0, 0), (1, 0))))
    return kept, np.sqrt(kept[..., 1:] * kept[..., :-1])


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
        if states.paid and (waiting := states.known["landmark"] < 0).any():
            # Their first payment is yet to come.
            start = np.where(waiting[:, None], -np.inf, states.landmark)
            line = Timeline.of_renewals(states.clock, start, states.known["edges"], closed)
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
