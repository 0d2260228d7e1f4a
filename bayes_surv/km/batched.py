"""Kaplan-Meier curves of many replicated data sets at once."""

from typing import Any

import numpy as np

from bayes_surv.core.arrays import Bools, Floats
from bayes_surv.core.errors import DataError
from bayes_surv.core.times import WIDEST_TIE, merge_near_ties
from bayes_surv.km.reader import read_moments
from bayes_surv.km.risk_table import just_after, sort_exits, still_to_enter

# Replicates are worked on in blocks of about this many values, which stay in the cache.
_BLOCK = 2**15


def batched_kaplan_meier(time: Any, event: Any, grid: Any, entry: Any = None) -> Floats:
    """Evaluate the Kaplan-Meier curve of each replicate at the times of `grid`.

    The values are those of `kaplan_meier(...).at(grid, extend=True)`: nothing is binned, and a
    curve keeps its last value after its last time.

    Parameters
    ----------
    time : array-like, shape (replicates, subjects)
        Any leading axes, such as (chain, draw), may stand for the replicates.
    event : array-like, of the same shape
        Booleans, or 0 and 1.
    grid : array-like, shape (times,)
        In any order.
    entry : array-like, shape (subjects,) or that of `time`, optional
        Delayed entry, as for `kaplan_meier`.

    Returns
    -------
    ndarray, shape (replicates, times)
    """
    grid = just_after(read_moments(grid, "grid", None))
    time, event, entry = _checked(time, event, entry)
    *replicates, subjects = time.shape
    time = time.reshape(-1, subjects)
    event = event.reshape(-1, subjects)
    entry = None if entry is None else entry.reshape(-1, subjects)
    survival = np.empty((len(time), len(grid)))
    size = max(1, _BLOCK // subjects)
    for start in range(0, len(time), size):
        rows = slice(start, start + size)
        survival[rows] = _block(
            time[rows], event[rows], None if entry is None else entry[rows].copy(), grid
        )
    return survival.reshape(*replicates, len(grid))


def _block(time: Floats, event: Bools, entry: Floats | None, grid: Floats) -> Floats:
    exits, happened = sort_exits(time, event)
    pooled = exits if entry is None else np.sort(np.hstack([time, entry]))
    gaps = np.diff(pooled)
    near = np.flatnonzero(((gaps <= WIDEST_TIE * pooled[:, 1:]) & (gaps > 0)).any(axis=1))
    for row in near:
        if entry is None:
            (merged,) = merge_near_ties(time[row])
        else:
            merged, entered = merge_near_ties(time[row], entry[row])
            # Among millions of draws, some exit by chance within the tolerance of their entry.
            entry[row] = np.minimum(entered, np.nextafter(merged, 0))
        exits[row], happened[row] = sort_exits(merged, event[row])

    # Tied events may leave one at a time: (1 - 1/n) (1 - 1/(n - 1)) ... is 1 - d/n.
    replicates, subjects = time.shape
    at_risk = np.arange(subjects, 0.0, -1)
    if entry is not None:
        waiting = np.array([*map(still_to_enter, entry, exits)])
        at_risk = at_risk - waiting
    curves = np.ones((replicates, subjects + 1))
    np.cumprod(1 - happened * (1 / at_risk), axis=1, out=curves[:, 1:])
    steps = np.array([row.searchsorted(grid, "right") for row in exits])
    return np.take_along_axis(curves, steps, axis=1)


def _checked(time: Any, event: Any, entry: Any) -> tuple[Floats, Bools, Floats | None]:
    time = _times("time", time)
    event = np.asarray(event)
    shape, of_subjects = time.shape, time.shape[-1:]
    if time.ndim < 2 or event.shape != shape or 0 in of_subjects:
        raise DataError(
            "`time` and `event` must both have the shape (replicates, subjects); "
            f"got {shape} and {event.shape}."
        )
    if event.dtype != bool:
        _refuse("event", (event != 0) & (event != 1), "a code other than 0 and 1")
        event = event == 1
    if entry is not None:
        entry = _times("entry", entry)
        if entry.shape not in (shape, of_subjects):
            raise DataError(
                f"`entry` must have the shape {of_subjects} or {shape}; got {entry.shape}."
            )
        _refuse("entry", (entry > 0) & (entry >= time), "an entry at or after the exit")
        entry = np.broadcast_to(entry, shape)
    return time, event, entry


def _times(name: str, values: Any) -> Floats:
    try:
        times = np.asarray(values)
    except ValueError as error:
        raise DataError(f"`{name}` must have the same length in every replicate.") from error
    if times.dtype.kind not in "iuf":
        raise DataError(f"`{name}` must hold plain numbers; got {times.dtype}.")
    if times.size and not (times.min() >= 0 and times.max() < np.inf):
        _refuse(name, ~np.isfinite(times) | (times < 0), "a negative, infinite or missing time")
    return times.astype(np.float64, copy=False)


def _refuse(name: str, mask: Bools, what: str) -> None:
    if mask.any():
        first = tuple(int(i) for i in np.unravel_index(mask.argmax(), mask.shape))
        raise DataError(
            f"`{name}` has {what} in {mask.sum():,} of its values, first at {first}. Correct them."
        )
