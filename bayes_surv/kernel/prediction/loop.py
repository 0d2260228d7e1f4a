"""The chance of lasting, for many rows and times, with the draws along the vectorised axis.

It holds no formula of its own. Margins fill its tables, and it compiles the Clayton copula's
readable methods, with `vector_math` in place of NumPy.
"""

from collections.abc import Callable
from functools import cache
from hashlib import sha256
from pathlib import Path
from threading import Lock
from typing import NamedTuple

from numba import boolean, float64, int64, njit, types
from numba.extending import overload, register_jitable

from bayes_surv.components.copulas import clayton
from bayes_surv.core.arrays import Floats, Ints
from bayes_surv.kernel import vector_math
from bayes_surv.kernel.cache import compile_cached
from bayes_surv.kernel.scratch import inlined

_compiling = Lock()
register_jitable(forceinline=True, error_model="numpy", fastmath={"contract"})(clayton.split)
overload(clayton.ordered, inline="always")(lambda a, b, xp: lambda a, b, xp: (min(a, b), max(a, b)))
_log_joint = inlined(clayton.Clayton.log_joint)
_log_after_first = inlined(clayton.Clayton.log_after_first)


class HazardTable(NamedTuple):
    """A cumulative hazard, ratio * (reached[cell] + rate[cell] * into).

    `ratio` is (rows, draws), and holds its logarithm until the loop comes to the row. `reached` and
    `rate` are (cells, draws), and the rest (rows, times).
    """

    ratio: Floats
    reached: Floats
    rate: Floats
    cell: Ints
    into: Floats


@inlined
def _fill(table: HazardTable, row: int, time: int, H: Floats) -> None:
    cell, into = table.cell[row, time], table.into[row, time]
    ratio, reached, rate = table.ratio[row], table.reached[cell], table.rate[cell]
    for i in range(len(H)):
        H[i] = ratio[i] * (reached[i] + rate[i] * into)


@inlined
def _log_term(
    first: HazardTable,
    last: HazardTable,
    theta: Floats,
    ill: bool,
    at: tuple[int, int],
    work: Floats,
) -> None:
    """Write the log term `at` a row and a time to the last of the working rows."""
    H1, H2, term = work[0], work[1], work[3]
    _fill(first, at[0], at[1], H1)
    _fill(last, at[0], at[1], H2)
    if not len(theta):
        for i in range(len(term)):
            term[i] = -H1[i] - H2[i]
    elif ill:
        for i in range(len(term)):
            term[i] = _log_after_first(None, H1[i], H2[i], theta[i], vector_math)
    else:
        for i in range(len(term)):
            term[i] = _log_joint(None, H1[i], H2[i], theta[i], vector_math)


@inlined
def _sums(
    first: HazardTable,
    last: HazardTable,
    thetas: Floats,
    ill: bool,
    weights: Floats,
    stops: Ints,
    work: Floats,
    out: Floats,
) -> None:
    """Write the log term at each row's first time, and then sums of the shares left at the others.

    `thetas` are (rows, draws), or have no draws if the times are independent. The `ill` have had
    their first event. `weights` and `stops` are those of `Summing`; without weights, each share
    stands by itself. `out` is (rows, 1 + ends, sums, draws).
    """
    totals = work[4:]
    for row in range(len(out)):
        now = out[row, 0, 0]
        totals.fill(0.0)
        for ratio in (first.ratio[row], last.ratio[row]):
            for i in range(len(ratio)):
                ratio[i] = vector_math.exp(ratio[i])
        for time in range(1 + max(stops[row]) if weights.size else first.cell.shape[1]):
            _log_term(first, last, thetas[row], ill, (row, time), work)
            if not time:
                _copy(work[3], now)
                continue
            term, share = work[3], work[2] if weights.size else out[row, time, 0]
            for i in range(len(share)):
                share[i] = vector_math.exp(term[i] - now[i])
            for j in range(weights.shape[1]):
                weight, total = weights[row, j, time - 1], totals[j]
                for i in range(len(share)):
                    total[i] += weight * share[i]
                for end in range(stops.shape[1]):
                    if stops[row, end] == time:
                        _copy(total, out[row, 1 + end, j])


@inlined
def _copy(source: Floats, target: Floats) -> None:
    for i in range(len(source)):
        target[i] = source[i]


def sums() -> Callable[..., None]:
    """Return `_sums`, compiled once a machine. It releases Python's lock."""
    with _compiling:
        return _compiled()


@cache
def _compiled() -> Callable[..., None]:
    # numba notices edits to this file only, but it does key its cache on a closure's contents.
    sources = b"".join(Path(str(module.__file__)).read_bytes() for module in (clayton, vector_math))
    version = int.from_bytes(sha256(sources).digest()[:7]) + 1

    def run(arguments: tuple) -> None:
        if version:
            _sums(*arguments)

    matrix, indices = float64[:, ::1], int64[:, ::1]
    table = types.NamedTuple([matrix, matrix, matrix, indices, matrix], HazardTable)
    parts = [
        table,
        table,
        matrix,
        boolean,
        float64[:, :, ::1],
        indices,
        matrix,
        float64[:, :, :, ::1],
    ]
    return compile_cached(
        njit, run, types.void(types.Tuple(parts)), nogil=True, error_model="numpy"
    )
