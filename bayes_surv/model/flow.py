"""The chance of being alive after a first event, in an illness-death model.

The mass that falls ill in each cell of a fixed grid flows forward to each later time t. Between a
cell's edges, the log of

    exp(-H1(s) - H2(s) - H3(from s to t))

is taken to be linear in H1 + H2. That is exact for constant hazards. For any others it still
describes a real process, so no cell's mass ever grows, and the share dead never falls.
"""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from bayes_surv.core.arrays import Array, Floats
from bayes_surv.model.margins import Effects, Proportional

if TYPE_CHECKING:
    from bayes_surv.model.transitions import Transitions

# Pairs of a cell and a time that are worked out together, over all draws and rows.
_PAIRS = 200_000
_LEAST_CELLS = 6


def log_fallen_ill(
    model: "Transitions", lower: Floats, upper: Array, t: Floats, dying: bool, effects: Effects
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


def _flow(model: "Transitions", edges: Floats, t: Floats, dying: bool, effects: Effects) -> Floats:
    """Return the log of the mass that fell ill between the `edges`, and is left at each t."""
    from bayes_surv.kernel.prediction.flow import add_cells  # This loads numba.

    leading = tuple(range(edges.ndim - 1))
    needed = np.flatnonzero(((np.diff(edges) > 0) & (edges[..., :-1] < t.max())).any(axis=leading))
    first, before, last = model.margins
    by_t = first.at(t).cumulative(effects[0]) + before.at(t).cumulative(effects[1])
    shape = np.broadcast(by_t, effects[2], model.after(edges[..., :1]).at(t).log_rate()).shape
    effect, log_ratio = np.expand_dims(effects[2], -1), np.zeros(1)
    if isinstance(last, Proportional):  # Rows that differ by a factor share the dear tables.
        effect, log_ratio = np.zeros(1), np.minimum(last.linear + effects[2], 300)
        model = replace(model, margins=(first, before, replace(last, linear=effect)))
    by_pair = model.over_time()

    def by_row(array: Floats) -> Floats:
        return _draws_last(np.broadcast_to(array, (*shape[:2], array.shape[-1])))

    by_time, (ratios,) = by_row(by_t), by_row(np.exp(log_ratio))
    least, mass = np.full(by_time.shape, 1e300), np.zeros(by_time.shape)
    latest, rates = t.reshape(-1, t.shape[-1]).max(axis=0), np.empty((1, 1, 1, 0))
    size = max(_LEAST_CELLS, _PAIRS // mass.size)
    for cell in range(needed.min(initial=edges.size), needed.max(initial=-1) + 1, size):
        s = edges[..., cell : min(cell + size, needed[-1] + 1) + 1]
        later = np.flatnonzero(latest > s.min())
        H1 = first.at(s).cumulative(effects[0])
        by_s = H1 + before.at(s).cumulative(effects[1])
        shares = np.diff(H1) / np.maximum(np.diff(by_s), 1e-300)

        # From here on, arrays are (draws, rows, edges or cells, times).
        s, times = s[..., None], t[..., None, later]
        if dying:
            start, stop = s[..., :-1, :], s[..., 1:, :]
            middle = (start + np.clip(times, start, stop)) / 2
            lag = np.maximum(times - middle if model.model.resets_clock else times, 1e-100)
            rates = np.exp(by_pair.after(middle).at(lag).log_rate(effect))
        tables = map(_draws_last, (by_pair.stay(s, times, effect), rates))
        add_cells()(by_row(shares), by_row(by_s), by_time, ratios, *tables, later, least, mass)
    return (np.log(mass) - least).T + dying * log_ratio


def _draws_last(array: Floats) -> Floats:
    return np.asfortranarray(array).T
