"""Elementwise inversion of increasing functions, for simulators without a closed form."""

from collections.abc import Callable

import numpy as np

from bayes_surv.core.arrays import Floats


def solve_increasing(
    function: Callable[[Floats], Floats], target: Floats, start: Floats | float
) -> Floats:
    """Return the x > 0 with function(x) = target, by bisection of log x within e^32 of `start`.

    Each element takes the same steps whatever the others are. The relative error is below 1e-12.
    """
    position = np.log(np.broadcast_to(start, np.shape(target)))
    step = 16.0
    for _ in range(46):
        position = position + np.where(function(np.exp(position)) < target, step, -step)
        step /= 2
    return np.exp(position)
