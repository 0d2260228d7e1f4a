"""What a Markov chain sampler gives, before its draws are read as parameters."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any, NamedTuple

import numpy as np

from bayes_surv.core.arrays import Array

#: The (chains, draws, size) coordinates under "x", and the sampler's (chains, draws) statistics.
type Trace = dict[str, Array]


class Sampler(NamedTuple):
    """Chains that are ready to draw.

    Attributes
    ----------
    name : {"nuts", "hmc"}
    warm_up : int
        The moves that each chain makes before its draws.
    first_draws : int
        The draws of each chain on which the first verdict rests.
    draw : callable
        ``draw(draws, thin)`` gives so many further draws, each after `thin` moves.
    under : callable
        Within ``with under(posterior)``, the chains go on under another imputation's posterior.
    """

    name: str
    warm_up: int
    first_draws: int
    draw: Callable[[int, int], Trace]
    under: Callable[[Any], AbstractContextManager[None]]


def thinned(trace: Trace, thin: int) -> Trace:
    """Keep the last of every `thin` moves. Trouble in a move that is dropped still counts."""
    kept = {}
    for name, values in trace.items():
        runs = values.reshape(len(values), -1, thin, *values.shape[2:])
        kept[name] = runs.any(axis=2) if values.dtype == bool else runs[:, :, -1]
    return kept


def joined(traces: Sequence[Trace], axis: int) -> Trace:
    """Join traces as further chains (`axis` 0) or as further draws (`axis` 1)."""
    return {name: np.concatenate([trace[name] for trace in traces], axis) for name in traces[0]}
