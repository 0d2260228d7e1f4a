"""A log density at several points at once, on all the cores."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import product

import numpy as np

from bayes_surv.core.arrays import Floats
from bayes_surv.inference.nutpie_interface import Target

#: From (points, size) coordinates to each one's log density and gradient.
type Density = Callable[[Floats], tuple[Floats, Floats]]


@contextmanager
def summed(parts: Sequence[Target], threads: int) -> Iterator[Density]:
    """Give the sum of `parts`. They are added in order, so the threads change no digit of it."""
    if threads == len(parts) == 1:
        yield parts[0].log_densities
        return

    def evaluate(tasks: Sequence[tuple[Floats, Target]]) -> list[tuple[float, Floats]]:
        return [part.log_density(x) for x, part in tasks]

    def density(points: Floats) -> tuple[Floats, Floats]:
        tasks = list(product(points, parts))
        size = -(-len(tasks) // threads)
        # This thread takes the first share.
        others = [pool.submit(evaluate, tasks[i : i + size]) for i in range(size, len(tasks), size)]
        found = evaluate(tasks[:size]) + [term for other in others for term in other.result()]
        values, gradients = map(np.array, zip(*found, strict=True))
        total = values.reshape(len(points), -1).sum(axis=1)
        return total, gradients.reshape(len(points), len(parts), -1).sum(axis=1)

    with ThreadPoolExecutor(threads) as pool:
        yield density
