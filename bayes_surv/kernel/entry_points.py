"""The kernel as C functions, which numba keeps on disk so that they compile once a machine.

Arrays reach them through a directory: a table with each array's address, rows and columns.
"""

import math
from collections.abc import Callable, Sequence
from functools import cache, partial
from hashlib import sha256
from pathlib import Path
from threading import Lock
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import carray, cfunc, float64, int64, njit, types, uint64
from numba.extending import intrinsic

from bayes_surv.core.arrays import Array, Floats
from bayes_surv.kernel import replay
from bayes_surv.kernel.cache import compile_cached
from bayes_surv.kernel.layout import ROOM, Layout, array_types
from bayes_surv.kernel.likelihood import is_plain, log_likelihood
from bayes_surv.kernel.scratch import Rich

_DOUBLES = types.CPointer(float64)
_LINE = 64  # bytes in a line of the processor's cache
_LAYOUT_ARRAYS = len(Layout._fields)
_compiling = Lock()


class EntryPoints(NamedTuple):
    """The compiled functions that nutpie calls."""

    posterior: Any
    copy: Any


def entry_points() -> EntryPoints:
    """Return the compiled functions."""
    with _compiling:
        return _entry_points()


def compiled_likelihood(layout: Layout) -> Any:
    """Return the compiled likelihood that serves a layout."""
    with _compiling:
        return _likelihood(None if is_plain(layout) else True)


def directory(arrays: Sequence[Array]) -> Array:
    """Return the directory of contiguous arrays, which the caller must keep alive."""
    return np.array([[a.ctypes.data, len(a), a.shape[-1]] for a in arrays], np.int64)


@njit(forceinline=True, no_cpython_wrapper=True, no_cfunc_wrapper=True)
def call_likelihood(
    function: int, data: int, p: Floats, by_p: Floats, weights: Floats, pointwise: Floats
) -> float:
    """Call the compiled `log_likelihood` at an address, with the directory at another."""
    arrays = (p.ctypes.data, by_p.ctypes.data, weights.ctypes.data, pointwise.ctypes.data)
    value = _call(function, data, *arrays, len(p), len(weights), len(pointwise))
    return value + _alive(p) + _alive(by_p) + _alive(weights) + _alive(pointwise)


@intrinsic
def _alive(context: Any, array: Any) -> Any:
    """Return 0. numba frees an array after its last use, even while its address is in use."""
    return int64(array), lambda context, builder, signature, arguments: ir.IntType(64)(0)


@intrinsic
def _call(context: Any, *integers: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address, *rest = (builder.extract_value(arguments[0], i) for i in range(len(integers)))
        kind = ir.FunctionType(ir.DoubleType(), [ir.IntType(64)] * len(rest))
        return builder.call(builder.inttoptr(address, kind.as_pointer()), rest)

    return float64(types.StarArgTuple.from_types(integers)), generate


@intrinsic
def _pointer(context: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[0], context.get_value_type(types.voidptr))

    return types.voidptr(address), generate


@intrinsic
def _record(context: Any, record: Any, entries: Any) -> Any:
    """Return the named tuple whose arrays a directory lists, typed as its annotations say."""
    members = [*array_types(record.instance_class).values()]
    result = types.NamedTuple(members, record.instance_class)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        arrays = [
            context.compile_internal(builder, _reader(row, kind), kind(entries), arguments[1:])
            for row, kind in enumerate(members)
        ]
        return context.make_tuple(builder, result, arrays)

    return result(record, entries), generate


def _reader(row: int, kind: Any) -> Callable[[Array], Array]:
    """Return the function that gives the array in one `row` of a directory."""
    element = kind.dtype
    if kind.ndim == 1:
        return lambda table: carray(_pointer(table[row, 0]), table[row, 1], element)
    return lambda table: carray(_pointer(table[row, 0]), (table[row, 1], table[row, 2]), element)


@cache
def _version() -> int:
    # numba notices edits to this file only, but it does key its cache on a closure's contents.
    sources = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
    return int.from_bytes(sha256(sources).digest()[:7]) + 1


@cache
def _likelihood(rich: Rich) -> Any:
    version = _version()

    def likelihood(
        data: int, p: int, by_p: int, weights: int, pointwise: int, size: int, given: int, n: int
    ) -> float:
        layout = _record(Layout, carray(_pointer(data), (_LAYOUT_ARRAYS, 3), int64))
        # The kernel slices a view that owns no memory, whose references need no counting.
        room = layout.settings[ROOM]
        scratch = np.empty(room + _LINE)
        aligned = -(-int64(scratch.ctypes.data) // _LINE) * _LINE
        value = log_likelihood(
            layout,
            carray(_pointer(p), size, float64),
            carray(_pointer(by_p), size, float64),
            carray(_pointer(weights), given, float64),
            carray(_pointer(pointwise), n, float64),
            carray(_pointer(aligned), room, float64),
            rich,
        )
        return value + _alive(scratch) if version else 0.0

    return compile_cached(cfunc, likelihood, float64(*[int64] * 8), error_model="numpy")


@cache
def _entry_points() -> EntryPoints:
    version = _version()

    def posterior(size: int, x: Any, gradient: Any, value: Any, data: Any) -> int:
        # The program's arrays are followed by the addresses of the likelihood and its data sets.
        entries = carray(data, (6, 3), int64)
        program = _record(replay.Program, entries)
        addresses = carray(_pointer(entries[5, 0]), entries[5, 1], int64)
        values, gradients = program.initial.copy(), np.empty(len(program.operands))
        for i in range(size):
            values[i] = x[i]
        replay.forward(program, values, gradients)

        count = len(program.outputs) - 1
        p, by_p = np.empty(count), np.zeros(count)
        for i in range(count):
            p[i] = values[program.outputs[i]]
        value[0] = values[program.outputs[count]]
        for i in range(1, len(addresses)):
            value[0] += call_likelihood(addresses[0], addresses[i], p, by_p, p[:0], p[:0])

        by_node = values  # the values are not needed again
        by_node[:] = 0.0
        by_node[program.outputs[count]] = 1.0
        for i in range(count):
            by_node[program.outputs[i]] += by_p[i]
        replay.backward(program, by_node, gradients)
        check = value[0]
        for i in range(size):
            gradient[i] = by_node[i]
            check += gradient[i]
        # nutpie treats a positive code as a divergence.
        return 0 if math.isfinite(check) and version else 4

    def copy(size: int, _: int, x: Any, out: Any, data: Any) -> int:
        for i in range(size):
            out[i] = x[i]
        return 0

    compiled = partial(compile_cached, cfunc, error_model="numpy")
    return EntryPoints(
        compiled(posterior, int64(uint64, _DOUBLES, _DOUBLES, _DOUBLES, types.voidptr)),
        compiled(copy, int64(uint64, uint64, _DOUBLES, _DOUBLES, types.voidptr)),
    )
