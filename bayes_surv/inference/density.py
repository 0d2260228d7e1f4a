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

    def evaluate(tasks: Sequence[tuple[Target, Floats]]) -> list[Floats]:
        return [np.column_stack(part.log_densities(some)) for part, some in tasks]

    def density(points: Floats) -> tuple[Floats, Floats]:
        # A part's rows stay in the processor's cache while it goes through the points.
        tasks = list(product(parts, np.array_split(points, min(threads, len(points)))))
        others = [pool.submit(evaluate, tasks[i::threads]) for i in range(1, threads)]
        shares = [evaluate(tasks[::threads]), *(other.result() for other in others)]
        found = np.vstack([shares[i % threads][i // threads] for i in range(len(tasks))])
        total = found.reshape(len(parts), len(points), -1).sum(axis=0)
        return total[:, 0], total[:, 1:]

    with ThreadPoolExecutor(threads) as pool:
        yield density
