"""Where a flexible baseline changes, if the user does not say."""

import numpy as np

from bayes_surv.core.arrays import Bools, Floats

# The chance that a smooth hazard leaves any stretch so empty that it is set apart.
_BY_CHANCE = 0.01
_MOST_STRETCHES = 20
_HEAP = 5
# No piece is longer than this share of the follow-up, which ends when so few are left at risk.
_LONGEST_SHARE = 1 / 6
_FEW = 5
_FEW_SHARE = 0.05
_GAP = 1.5
# Past the data, each piece for outside counts ends this many times later than it starts.
_TAIL_GROWTH = 1.25
_TAIL_PIECES = 28


def event_quantiles(time: Floats, event: Bools, parts: int) -> tuple[float, ...]:
    """Return up to `parts - 1` event times that split the events evenly, ties kept together."""
    times = time[event]
    cuts = np.unique(np.quantile(times, np.arange(1, parts) / parts, method="inverted_cdf"))
    return tuple(cuts[(cuts > 0) & (cuts < times.max())].tolist())


def tail_cuts(time: Floats, event: Bools, cuts: tuple[float, ...]) -> Floats:
    """Return further cuts for the two ends, where the hazard changes most between few events.

    The events of the first and of the last piece between `cuts` are halved. Then each piece that
    is longer than a sixth of the follow-up is split evenly, at times that the data hold. The
    time of any stragglers is set apart, or it would dilute the hazard from which the tail starts.
    """
    if not cuts:
        return np.empty(0)
    events = time[event]
    tails = (events[events <= cuts[0]], events[events > cuts[-1]])
    halves = [np.quantile(tail, 0.5, method="lower") for tail in tails if len(tail) >= 2 * _FEW]
    # On a grid, a period that holds most of the events so far cannot be halved, and is set apart.
    moments, counts = np.unique(tails[0], return_counts=True)
    steep = np.logical_and.accumulate((2 * counts > np.cumsum(counts))[:0:-1])
    halves.extend(moments[-2::-1][steep])
    end = follow_up_end(time)
    edges = np.union1d([0.0, *cuts, *halves], end)
    parts = np.ceil(np.diff(edges) / (_LONGEST_SHARE * edges[-1]) - 1e-9).astype(int)
    even = [
        np.linspace(start, stop, count + 1)[1:-1]
        for start, stop, count in zip(edges, edges[1:], parts, strict=False)
    ]
    moments = np.unique(time)
    snapped = moments[np.maximum(np.searchsorted(moments, np.concatenate(even), "right") - 1, 0)]
    return np.hstack([halves, snapped, thinning_out(time) * np.array([1, _TAIL_GROWTH])])


def follow_up_end(time: Floats) -> float:
    """Return the last time at which a few subjects are still at risk."""
    return float(np.sort(time)[-min(_FEW, len(time))])


def thinning_out(time: Floats) -> float:
    """Return the longest of some times, but for those of stragglers.

    Stragglers are the few, up to 4 and up to 5%, who last over 1.5 times as long as all the others.
    """
    times = np.sort(time[time > 0])
    longest = times[-min(_FEW, 1 + int(_FEW_SHARE * len(times))) :]
    before_a_gap = longest[:-1][longest[1:] > _GAP * longest[:-1]]
    return float(before_a_gap.min(initial=time.max()))


def empty_stretches(
    time: Floats, event: Bools, entry: Floats | float, cuts: tuple[float, ...]
) -> Floats:
    """Return the (stretches, 2) starts and ends of the times at which events do not happen.

    Quantiles of the events cannot see such a stretch, as in a minimum contract term. One counts if
    chance would hardly leave it empty: it holds a share s of the exposure of a piece between
    `cuts` with m events, and (1 - s)^m is under 1% divided by the number of all events.
    """
    moments = np.unique(time[event])
    if len(moments) < 2:
        return np.empty((0, 2))
    # An event stands for the usual step before it, so the periods of a grid are not empty.
    step = np.quantile(np.diff(moments), 0.5, method="lower")
    starts = np.append(0.0, moments)
    ends = np.maximum(np.append(moments - step, time.max()), starts)

    edges = np.array([0.0, *cuts, time.max()])
    piece = np.searchsorted(cuts, starts, "right")
    events = np.bincount(np.searchsorted(cuts, time[event]), minlength=len(cuts) + 1)
    exposure = np.diff(_exposure(time, entry, edges))
    empty = _exposure(time, entry, ends) - _exposure(time, entry, starts)
    share = np.clip(empty / np.maximum(exposure[piece], 1e-300), 0, 1 - 1e-12)
    surprise = -events[piece] * np.log1p(-share)

    likeliest = np.sort(np.argsort(-surprise, kind="stable")[:_MOST_STRETCHES])
    chosen = likeliest[surprise[likeliest] > np.log(event.sum() / _BY_CHANCE)]
    return np.column_stack([starts[chosen], ends[chosen]])


def first_heap(time: Floats, event: Bools) -> Floats:
    """Return the earliest event time if it ends a period, for a first renewal is like no other."""
    moments, counts = np.unique(time[event], return_counts=True)
    return moments[:1] if len(moments) > 1 and counts[0] >= _HEAP else moments[:0]


def out_to(cuts: tuple[float, ...], times: Floats, seen: float) -> tuple[float, ...]:
    """Return `cuts` with those of the pieces that lie between `seen` and the last of `times`."""
    starts = seen * _TAIL_GROWTH ** np.arange(_TAIL_PIECES)
    return merged(cuts, starts, times.max() / _TAIL_GROWTH**0.5)


def merged(cuts: tuple[float, ...], more: Floats, end: float) -> tuple[float, ...]:
    """Return `cuts` with those of `more` that lie between 0 and `end`, in order."""
    return tuple(np.union1d(cuts, more[(more > 0) & (more < end)]).tolist())


def _exposure(time: Floats, entry: Floats | float, until: Floats) -> Floats:
    """Return the subjects' total time at risk up to each of `until`."""

    def capped_sum(values: Floats) -> Floats:
        ordered = np.sort(values)
        below = np.searchsorted(ordered, until)
        return np.append(0.0, np.cumsum(ordered))[below] + until * (len(ordered) - below)

    return capped_sum(time) - capped_sum(np.minimum(entry, time))
