"""Compiling a PyTensor graph of a log density, with numba or JAX."""

from collections import OrderedDict
from collections.abc import Callable, Hashable
from math import prod
from threading import RLock

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pytensor.graph import Constant, graph_replace
from pytensor.graph.traversal import graph_inputs, toposort
from pytensor.tensor.subtensor import AdvancedSubtensor

from bayes_surv.core.arrays import Array
from bayes_surv.core.errors import ModelError
from bayes_surv.inference.nutpie_interface import Target

type LogDensity = Callable[[Array], Array]

_KEPT = 16
_ROWS_AN_ENTRY = 32
_compiled: OrderedDict[Hashable, Target] = OrderedDict()
_compiling = RLock()  # PyTensor's compiler and settings are not safe across threads


def compile_graph(log_density: LogDensity, size: int, backend: str) -> Target:
    """Compile a function of the coordinates."""
    if backend == "jax":
        try:
            import jax
        except ImportError:
            raise ModelError("backend='jax' needs: pip install 'bayes-surv[jax]'") from None
        jax.config.update("jax_enable_x64", True)
    # With fast math, one seed gives different draws from a cold and a warm cache.
    with _compiling, pytensor.config.change_flags(numba__fastmath=False, floatX="float64"):
        # Without model=None it would become part of any model whose block the caller is in.
        with pm.Model(model=None) as model:
            pm.Potential("log_density", log_density(pm.Flat("x", shape=size)))
        return Target.of_model(model, backend == "jax")


def compile_reusably(log_density: LogDensity, size: int, backend: str) -> Target:
    """Compile a function with its numbers taken out as data, so that refits reuse the code."""
    with _compiling, pytensor.config.change_flags(floatX="float64"):
        x = pt.tensor("x", dtype="float64", shape=(size,))
        graph = spread_lookups(log_density(x)) if backend == "jax" else log_density(x)
        constants = [leaf for leaf in graph_inputs([graph]) if isinstance(leaf, pt.TensorConstant)]
        # A few integers are a shape or a position, which the compiler must know.
        packs = {
            "floats": [leaf for leaf in constants if leaf.dtype == "float64"],
            "integers": [
                leaf for leaf in constants if leaf.dtype == "int64" and leaf.data.size > 4
            ],
        }
        # There is one array of each kind, as nutpie's compile time is quadratic in their count.
        data = {
            name: np.concatenate([leaf.data.ravel() for leaf in pack])
            for name, pack in packs.items()
            if pack
        }

        def with_data(coordinates: Array) -> Array:
            replacements: dict[Array, Array] = {x: coordinates}
            for name, array in data.items():
                shapes = {leaf: leaf.data.shape for leaf in packs[name]}
                replacements |= unpacked(pm.Data(name, array), shapes)
            return graph_replace(graph, replacements)

        key = backend, _structure(graph, {leaf for pack in packs.values() for leaf in pack})
        if key not in _compiled:
            _compiled[key] = compile_graph(with_data, size, backend)
            if len(_compiled) > _KEPT:
                _compiled.popitem(last=False)
        _compiled.move_to_end(key)
        return _compiled[key].with_data(**data)


def unpacked(vector: Array, shapes: dict[Array, tuple[int, ...]]) -> dict[Array, Array]:
    """Return the part of a `vector` that stands for each of the variables in `shapes`, in turn."""
    parts, start = {}, 0
    for variable, shape in shapes.items():
        stop = start + prod(shape)
        parts[variable] = vector[start:stop].reshape(shape).astype(variable.dtype)
        start = stop
    return parts


def spread_lookups(graph: Array) -> Array:
    """Return the graph with each short table that very many rows look up repeated many times.

    The gradient of a lookup adds to the table's entries, and a GPU's threads queue for each entry.
    """
    spread = {}
    for node in toposort([graph]):
        operands: list[Array] = list(node.inputs)
        if not isinstance(node.op, AdvancedSubtensor) or [x.ndim for x in operands] != [1, 1]:
            continue
        table, rows = operands
        if isinstance(rows, pt.TensorConstant) and rows.dtype == "int64" and rows.data.size:
            size, count = rows.data.max() + 1, len(rows.data)
            copies = count // max(size * _ROWS_AN_ENTRY, 1)
            if copies > 1 and rows.data.min() >= 0:
                places = rows.data + size * (np.arange(count) % copies)
                spread[node.outputs[0]] = pt.tile(table[:size], copies)[places]
    return graph_replace(graph, spread, strict=False)


def _structure(graph: Array, swapped: set[Array]) -> Hashable:
    """Return all of a graph but the values of the `swapped` constants."""
    numbers: dict[Array, int] = {}
    parts: list[Hashable] = []
    for leaf in graph_inputs([graph]):
        numbers[leaf] = len(numbers)
        value = leaf.signature() if isinstance(leaf, Constant) and leaf not in swapped else None
        parts.append((leaf.type, value))
    for node in toposort([graph]):
        parts.append((node.op, *(numbers[operand] for operand in node.inputs)))
        for output in node.outputs:
            numbers[output] = len(numbers)
    return tuple(parts)
