"""Cut spans of time where something happens."""

from typing import NamedTuple

import numpy as np

from bayes_surv.core.arrays import Floats, Ints, ranges


class Pieces(NamedTuple):
    """Intervals (start, stop], each with its `span` and the number of cuts `passed` before it."""

    span: Ints
    passed: Ints
    start: Floats
    stop: Floats


def cut_at(
    cuts: Floats, start: Floats, stop: Floats, of_cuts: Ints | int = 0, of_spans: Ints | int = 0
) -> Pieces:
    """Cut each finite span (start, stop] at the cuts inside it. An empty span stays one piece.

    `of_cuts` and `of_spans` say whose they are. The `cuts` are sorted by that and then by time, and
    those of earlier owners count as passed.
    """
    # Complex numbers sort by their real part first.
    keys = of_cuts + 1j * cuts
    last = np.searchsorted(keys, of_spans + 1j * stop)
    first = np.minimum(np.searchsorted(keys, of_spans + 1j * start, "right"), last)
    span, passed = ranges(first, last - first + 1)
    times = np.pad(cuts, 1)
    begins = np.where(passed == first[span], start[span], times[passed])
    ends = np.where(passed == last[span], stop[span], times[passed + 1])
    return Pieces(span, passed, begins, ends)
