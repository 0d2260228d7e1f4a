"""The likelihood of recurrent events, with each subject's frailty integrated out.

The plain kernel does all that concerns hazards. It gives the cumulative hazard of each stretch at
risk, and the log rate of each event. The gradient of log Z in a cumulative hazard is minus the mean
frailty, so a second pass over the stretches, with those means as weights, gives the gradients.
"""

from dataclasses import dataclass
from functools import cache, cached_property
from hashlib import sha256
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numba import carray, cfunc, float64, int64, njit, void

from bayes_surv.core.arrays import Array, Floats
from bayes_surv.kernel.cache import compile_cached
from bayes_surv.kernel.compiled import Kernel
from bayes_surv.kernel.entry_points import _pointer, _record, call_likelihood, directory
from bayes_surv.kernel.layout import IndexVector, IntVector, Matrix, Vector
from bayes_surv.kernel.recurrent import integral
from bayes_surv.kernel.recurrent.integral import BLOCK, DEATHS, EVENTS, H1, H2, LOG_Z, MEAN_U, ROOM

# The last parameters in the kernel's vector are the frailty's, as `integrate` takes them.
_OF_FRAILTY = 5


class Integrals(NamedTuple):
    """The integrals over frailties. One for a delayed entry divides its subject's likelihood.

    Attributes
    ----------
    subject, sign : ndarray
        Per integral: whose it is, and whether it multiplies (1) or divides (-1).
    events : ndarray
        (2, integrals) numbers of recurrences, and of terminal events.
    cell : ndarray
        Per stretch at risk, its place in the flattened (2, integrals) cumulative hazards.
    owner : ndarray
        Per event, its subject.
    counts : ndarray
        How many identical subjects each stands for.
    addresses : ndarray
        Of the plain kernel's function, of its stretches and of its events.
    """

    subject: IndexVector
    sign: Vector
    events: Matrix
    cell: IndexVector
    owner: IndexVector
    counts: Vector
    addresses: IntVector


_ARRAYS = len(Integrals._fields)


@dataclass(frozen=True, eq=False, repr=False)
class RecurrentKernel(Kernel):
    """A kernel whose `layout` holds the stretches at risk, and whose `events` give log rates."""

    events: Kernel
    integrals: Integrals

    @cached_property
    def _parts(self) -> tuple[Kernel, Integrals]:
        stretches = Kernel(self.layout)
        addresses = np.array([*stretches.addresses, self.events.addresses[1]], np.int64)
        return stretches, self.integrals._replace(addresses=addresses)

    @cached_property
    def _directory(self) -> Array:
        return directory(self._parts[1])

    @cached_property
    def subjects(self) -> int:
        return len(self.integrals.counts)

    @property
    def addresses(self) -> tuple[int, int]:
        return _compiled()[0].address, self._directory.ctypes.data

    def __call__(self, p: Floats, weights: Floats | None = None) -> tuple[Floats, Floats]:
        p = np.ascontiguousarray(p, float)
        weights = np.ascontiguousarray([] if weights is None else weights, float)
        gradients, pointwise = np.zeros(len(p)), np.empty(self.subjects)
        arrays = (
            array.ctypes.data for array in (self._directory, p, gradients, weights, pointwise)
        )
        _compiled()[0].ctypes(*arrays, len(p), len(weights), len(pointwise))
        return pointwise, gradients

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.layout, self.events, self.integrals)


def frailty_integrals(frailty: Floats, events: Floats, H: Floats) -> Floats:
    """Return log Z and the means of u and u^alpha, from (2, n) events and cumulative hazards."""
    found = np.empty((3, H.shape[1]))
    _compiled()[1](*(np.require(array, float, ["C", "W"]) for array in (frailty, events, H)), found)
    return found


@njit(forceinline=True, error_model="numpy")
def _integrate_block(frailty: Floats, events: Floats, H: Floats, first: int, s: Floats) -> int:
    """Integrate the block that starts at `first`, and return its size."""
    size = min(BLOCK, H.shape[1] - first)
    for i in range(size):
        s[EVENTS + i], s[DEATHS + i] = events[0, first + i], events[1, first + i]
        s[H1 + i], s[H2 + i] = H[0, first + i], H[1, first + i]
    integral.integrate(frailty, size, s)
    return size


@njit(forceinline=True, error_model="numpy")
def _log_likelihood(
    data: Integrals, p: Floats, by_p: Floats, weights: Floats, each: Floats
) -> None:
    """Fill `each` subject's log-likelihood, and add the gradients of their weighted sum."""
    function, stretches, events = data.addresses[0], data.addresses[1], data.addresses[2]
    of_stretches, unused = np.empty(len(data.cell)), np.zeros(len(p))
    call_likelihood(function, stretches, p, unused, p[:0], of_stretches)
    cells = np.zeros(data.events.size)
    for row in range(len(data.cell)):
        cells[data.cell[row]] -= of_stretches[row]

    H, s = cells.reshape(data.events.shape), np.empty(ROOM)
    by_c = by_a = by_b = by_q = by_alpha = 0.0
    for first in range(0, H.shape[1], BLOCK):
        for i in range(_integrate_block(p[-_OF_FRAILTY:], data.events, H, first, s)):
            subject, sign = data.subject[first + i], data.sign[first + i]
            weight = sign * weights[subject]
            each[subject] += sign * s[LOG_Z + i]
            # From here on, H holds the weights of the stretches.
            H[0, first + i] = weight * s[MEAN_U + i]
            H[1, first + i] = weight * s[integral.MEAN_V + i]
            by_c += weight
            by_a += weight * s[integral.MEAN_W + i]
            by_b -= weight * (s[MEAN_U + i] - 1.0)
            by_q -= weight * s[integral.MEAN_SQUARE + i]
            by_alpha += weight * s[integral.BY_ALPHA + i]
    for place, gradient in enumerate((by_c, by_a, by_b, by_q, by_alpha)):
        by_p[place - _OF_FRAILTY] += gradient
    for row in range(len(data.cell)):
        of_stretches[row] = cells[data.cell[row]]
    call_likelihood(function, stretches, p, by_p, of_stretches, p[:0])

    of_events, log_rates = np.empty(len(data.owner)), np.empty(len(data.owner))
    for row in range(len(data.owner)):
        of_events[row] = weights[data.owner[row]]
    call_likelihood(function, events, p, by_p, of_events, log_rates)
    for row in range(len(data.owner)):
        each[data.owner[row]] += log_rates[row]


@cache
def _compiled() -> tuple[Any, Any]:
    # numba notices edits to this file only, but it does key its cache on a closure's contents.
    folder = Path(__file__).parent
    paths = (folder / "integral.py", folder.parent / "vector_math.py")
    version = int.from_bytes(sha256(b"".join(map(Path.read_bytes, paths))).digest()[:7]) + 1

    def likelihood(
        data: int, p: int, by_p: int, weights: int, pointwise: int, size: int, given: int, n: int
    ) -> float:
        integrals = _record(Integrals, carray(_pointer(data), (_ARRAYS, 3), int64))
        counted, each = integrals.counts.copy(), np.zeros(len(integrals.counts))
        stated, shown = (
            carray(_pointer(weights), given, float64),
            carray(_pointer(pointwise), n, float64),
        )
        for i in range(given):
            counted[i] *= stated[i]
        values, gradients = (
            carray(_pointer(p), size, float64),
            carray(_pointer(by_p), size, float64),
        )
        _log_likelihood(integrals, values, gradients, counted, each)
        total = 0.0
        for i in range(len(each)):
            total += counted[i] * each[i]
        for i in range(n):
            shown[i] = integrals.counts[i] * each[i]
        return total if version else 0.0

    def means(frailty: Floats, events: Floats, H: Floats, found: Floats) -> None:
        s = np.empty(ROOM)
        for first in range(0, H.shape[1] if version else 0, BLOCK):
            for i in range(_integrate_block(frailty, events, H, first, s)):
                for result, row in enumerate((LOG_Z, MEAN_U, integral.MEAN_V)):
                    found[result, first + i] = s[row + i]

    matrix = float64[:, ::1]
    return (
        compile_cached(cfunc, likelihood, float64(*[int64] * 8), error_model="numpy"),
        compile_cached(njit, means, void(float64[::1], matrix, matrix, matrix), nogil=True),
    )
