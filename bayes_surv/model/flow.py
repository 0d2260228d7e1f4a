"""The chance of being alive after a first event, in an illness-death model.

The mass that falls ill in each cell of a fixed grid flows forward to each later time t. Between a
cell's edges, the log of

    exp(-H1(s) - H2(s) - H3(from s to t))

is taken to be linear in H1 + H2. That is exact for constant hazards. For any others it still
describes a real process, so no cell's mass ever grows, and the share dead never falls.
"""

from typing import Protocol, Self

import numpy as np

from bayes_surv.core.arrays import Array, Floats
from bayes_surv.model.margins import Effects, Margin
from bayes_surv.spec.model import Model

# Pairs of a cell and a time that are worked out together, over all draws and rows.
_PAIRS = 200_000
_LEAST_CELLS = 6


class Flowing(Protocol):
    """What the flow reads of an illness-death distribution, as `transitions.py` has it."""

    @property
    def model(self) -> Model: ...
    @property
    def margins(self) -> tuple[Margin, ...]: ...
    @property
    def edges(self) -> Array: ...
    def over_time(self) -> Self: ...
    def after(self, s: Floats) -> Margin: ...
    def stay(self, s: Floats, t: Floats, effect: Array) -> Array: ...


def log_fallen_ill(
    model: Flowing, lower: Floats, upper: Array, t: Floats, dying: bool, effects: Effects
) -> Floats:
    """Return log P(lower < T1 <= min(upper, t), T2 > t), or if `dying` with T2's density at t.

    `lower` and `t` broadcast to (rows, times), and `upper` is one time for each row.
    """
    # The grid starts at the lower limit, so a run of times with the same limit needs it only once.
    runs = 1 + np.flatnonzero(np.diff(lower).any(axis=tuple(range(lower.ndim - 1))))
    if len(runs):
        t, _ = np.broadcast_arrays(t, lower)
    parts = [
        _flow(model, np.clip(model.edges, since[..., :1], upper), times, dying, effects)
        for since, times in zip(np.split(lower, runs, -1), np.split(t, runs, -1), strict=True)
    ]
    return np.concatenate(parts, axis=-1)


def _flow(model: Flowing, edges: Floats, t: Floats, dying: bool, effects: Effects) -> Floats:
    """Return the log of the mass that fell ill between the `edges`, and is left at each t."""
    leading = tuple(range(edges.ndim - 1))
    needed = np.flatnonzero(((np.diff(edges) > 0) & (edges[..., :-1] < t.max())).any(axis=leading))
    first, before = model.margins[:2]
    by_t = first.at(t).cumulative(effects[0]) + before.at(t).cumulative(effects[1])
    effect = np.asarray(effects[2])[..., None]
    by_pair = model.over_time()
    total = np.full_like(by_t + effects[2] + model.after(edges[..., :1]).at(t).log_rate(), -np.inf)
    size = max(_LEAST_CELLS, _PAIRS // total.size)
    for cell in range(needed.min(initial=edges.size), needed.max(initial=-1) + 1, size):
        s = edges[..., cell : min(cell + size, needed[-1] + 1) + 1]
        later = (t > s.min()).any(axis=tuple(range(t.ndim - 1)))
        H1 = first.at(s).cumulative(effects[0])
        by_s = H1 + before.at(s).cumulative(effects[1])
        ill_share = np.diff(H1) / np.maximum(np.diff(by_s), 1e-300)

        # From here on, arrays are (draws, rows, edges or cells, times).
        s, times = s[..., None], t[..., None, later]
        left = np.minimum(by_s[..., None], by_t[..., None, later])
        minus_logs = left + by_pair.stay(s, times, effect)
        least = minus_logs.min(axis=-2, keepdims=True)
        heights = np.exp(least - minus_logs)
        fall = -1e-300 - abs(np.diff(minus_logs, axis=-2))
        mean = np.maximum(heights[..., 1:, :], heights[..., :-1, :]) * (np.expm1(fall) / fall)
        mass = ill_share[..., None] * np.diff(left, axis=-2) * mean
        if dying:
            middle = (s[..., :-1, :] + np.clip(times, s[..., :-1, :], s[..., 1:, :])) / 2
            lag = np.maximum(times - middle * model.model.resets_clock, 1e-100)
            mass = mass * np.exp(by_pair.after(middle).at(lag).log_rate(effect))
        logs = np.log(mass.sum(axis=-2)) - least[..., 0, :]
        total[..., later] = np.logaddexp(total[..., later], logs)
    return total
