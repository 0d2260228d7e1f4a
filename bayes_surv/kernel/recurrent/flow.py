"""The expected number of events where each one changes the hazards: a flow over steps of time.

A subject's level is its number of further events, and the last level stands for all higher ones.
An event moves its mass up a level. If it also resets the clock, that mass forms a new cohort,
which is taken to have arrived evenly over its step.
"""

from functools import cache
from typing import Any

import numpy as np
from numba import boolean, float64, njit, void

from bayes_surv.core.arrays import Floats
from bayes_surv.kernel.cache import compile_cached


def flow(waits: Floats, rests: Floats, lives: Floats, resets: bool) -> Floats:
    """Return the (2, ..., steps) expected events in each step, and chances of outliving it.

    Parameters
    ----------
    waits, rests, lives : ndarray
        (..., levels, steps) chances. `waits` is that of no event in a step, on the clock that has
        run since the start. `rests` is that of no further one by the end of the step in which an
        event came, or if the clock `resets`, by the end of each step after that event. `lives` is
        that of no terminal event in half of a step.
    resets : bool
    """
    tables = np.stack(np.broadcast_arrays(waits, rests, lives), axis=-3)
    flat = np.ascontiguousarray(tables.reshape(-1, *tables.shape[-3:]))
    found = np.zeros((2, len(flat), flat.shape[-1]))
    _compiled()(flat, resets, *found)
    return found.reshape(2, *tables.shape[:-3], -1)


def _flow(tables: Floats, resets: bool, events: Floats, alive: Floats) -> None:
    units, _, levels, steps = tables.shape
    for unit in range(units):
        # Each level passes its events in each step on to the next, so one is held at a time.
        arriving, cohorts = np.zeros(steps), np.zeros(steps)
        for level in range(levels):
            waits, rests, lives = (
                tables[unit, 0, level],
                tables[unit, 1, level],
                tables[unit, 2, level],
            )
            waiting, resting = 0.0 if level else 1.0, 0.0
            for step in range(steps):
                half, rested = lives[step], 0.0
                for cohort in range(step if resets else 0):
                    rested += cohorts[cohort] * rests[step - cohort]
                    cohorts[cohort] *= half * half
                left = half * (waiting * (1.0 - waits[step]) + resting - rested)
                fresh = rests[0 if resets else step]
                # The last level's own events come back to it, also within the step.
                came = (arriving[step] + left) / fresh if level == levels - 1 else arriving[step]
                arriving[step] = left + came * (1.0 - fresh)
                cohorts[step] = came * half
                waiting *= waits[step] * half * half
                resting = rested * half * half + came * fresh * half
                if not resets:
                    waiting, resting = waiting + resting, 0.0
                events[unit, step] += arriving[step]
                alive[unit, step] += waiting + resting


@cache
def _compiled() -> Any:
    signature = void(float64[:, :, :, ::1], boolean, float64[:, ::1], float64[:, ::1])
    options = {"error_model": "numpy", "fastmath": {"reassoc", "contract"}, "nogil": True}
    return compile_cached(njit, _flow, signature, **options)
