"""Record what a NumPy formula does to its input, so that `kernel.replay` can differentiate it.

The priors and the sampler's coordinates are a few hundred small operations, different for every
model. Compiling them takes seconds in each process, and recording them takes milliseconds.

Whatever a tape cannot record raises `ModelError`, since NumPy would often make nonsense of it.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from math import prod
from typing import Any, NoReturn, Self

import numpy as np
import scipy
from numpy.lib.array_utils import normalize_axis_tuple
from numpy.lib.mixins import NDArrayOperatorsMixin

from bayes_surv.core.arrays import Array, Floats, Ints
from bayes_surv.core.errors import ModelError
from bayes_surv.kernel.layout import as_record
from bayes_surv.kernel.replay import OPERATIONS, Program


@dataclass(frozen=True)
class _Step:
    """One operation on the (results, operands) nodes, whose results are the nodes from `first`."""

    operation: str
    first: int
    operands: Ints
    weights: Floats


class Tape:
    """The numbered nodes of a calculation, of which the first `size` are its input.

    It also serves a formula as its namespace `xp`.
    """

    def __init__(self, size: int) -> None:
        self._initial: list[Floats] = []
        self._count = 0
        self._steps: list[_Step] = []
        self.input = Traced.of(self, self._new_nodes(np.zeros(size)))

    def program(self, log_prior: "Traced", parameters: "Traced") -> Program:
        """Return the calculation of a log prior and of the kernel's parameters."""
        outputs = np.append(parameters.nodes, log_prior.nodes)
        steps = [
            [OPERATIONS.index(step.operation), step.first, *step.operands.shape]
            for step in self._steps
        ]
        return as_record(
            Program,
            steps=steps,
            operands=np.concatenate([step.operands for step in self._steps], axis=None),
            weights=np.concatenate([step.weights for step in self._steps], axis=None),
            initial=np.concatenate(self._initial),
            outputs=outputs,
        )

    def record(self, operation: str, operands: Ints, weights: Array, offset: Array) -> Ints:
        """Record an operation on the last axis of `operands`, and return its results' nodes."""
        first = self._count
        flat = (prod(operands.shape[:-1]), operands.shape[-1])
        weights = np.broadcast_to(weights, operands.shape).reshape(flat)
        self._steps.append(_Step(operation, first, operands.reshape(flat), weights))
        return self._new_nodes(np.broadcast_to(offset, operands.shape[:-1]))

    def apply(self, operation: str, *arguments: Array) -> "Traced":
        """Record an elementwise operation that is not linear."""
        if operation not in OPERATIONS:
            _refuse(operation)
        operands = np.stack(np.broadcast_arrays(*map(self._nodes, arguments)), axis=-1)
        return Traced.of(self, self.record(operation, operands, 0.0, 0.0))

    def log(self, x: Array) -> Array:
        """Return log x. That of exp(y) is y itself, which cannot underflow."""
        if not isinstance(x, Traced):
            return np.log(x)
        exponent = self.operand_of("exp", x)
        return self.apply("log", x) if exponent is None else exponent

    def operand_of(self, operation: str, x: "Traced") -> "Traced | None":
        """Return the y for which x is operation(y), if one step recorded it so."""
        for step in self._steps:
            if step.operation == operation:
                results = x.nodes - step.first
                if ((results >= 0) & (results < len(step.operands))).all():
                    return Traced.of(self, step.operands[results, 0])
        return None

    def gammaln(self, x: Array) -> Array:
        """Return the log of the gamma function."""
        return scipy.special.gammaln(x)

    def where(self, condition: Array, chosen: Array, other: Array) -> "Traced":
        """Return `chosen` where the condition holds, and `other` elsewhere."""
        return self.apply("keep", chosen, condition) + self.apply("keep", other, 1 - condition)

    def clip(self, x: Array, low: float, high: float) -> "Traced":
        """Return x, held between two bounds."""
        return self.where(x < low, low, self.where(x > high, high, x))

    def take(self, table: Floats, index: "Traced") -> "Traced":
        """Return an entry of a constant table. The `index` is a whole number inside it."""
        return self.apply("lookup", index, Traced.of(self, self._nodes(table)[0]))

    def concatenate(self, arrays: list[Array], axis: int = 0) -> "Traced":
        """Join arrays along an axis that they have."""
        return Traced.of(self, np.concatenate([self._nodes(array) for array in arrays], axis))

    def stack(self, arrays: list[Array], axis: int) -> "Traced":
        """Join arrays along a new axis."""
        return Traced.of(self, np.stack([self._nodes(array) for array in arrays], axis))

    def __getattr__(self, name: str) -> Any:
        return getattr(np, name)

    def _nodes(self, value: Array) -> Ints:
        return value.nodes if isinstance(value, Traced) else self._new_nodes(np.asarray(value))

    def _new_nodes(self, initial: Floats) -> Ints:
        self._initial.append(initial.ravel().astype(float))
        self._count += initial.size
        return np.arange(self._count - initial.size, self._count).reshape(initial.shape)


@dataclass(frozen=True, eq=False)
class Traced(NDArrayOperatorsMixin):
    """An array whose every element is an offset plus a weighted sum of nodes.

    NumPy's operators and functions record what they would do to it. Linear ones only change the
    sums, so that a chain of them costs one step.
    """

    tape: Tape
    operands: Ints
    weights: Floats
    offset: Floats

    @classmethod
    def of(cls, tape: Tape, nodes: Ints) -> Self:
        """Return the array of the nodes themselves."""
        operands = np.asarray(nodes)[..., None]
        return cls(tape, operands, np.ones(operands.shape), np.zeros(operands.shape[:-1]))

    @cached_property
    def nodes(self) -> Ints:
        """A node for each element."""
        if self.operands.shape[-1] == 1 and (self.weights == 1).all() and not self.offset.any():
            return self.operands[..., 0]
        return self.tape.record("linear", self.operands, self.weights, self.offset)

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape."""
        return self.offset.shape

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return self.offset.ndim

    def __getitem__(self, index: Any) -> "Traced":
        return Traced.of(self.tape, self.nodes[index])

    def reshape(self, shape: tuple[int, ...]) -> "Traced":
        """Return the same elements in another shape."""
        return Traced.of(self.tape, self.nodes.reshape(shape))

    def ravel(self) -> "Traced":
        """Return the elements as a vector."""
        return self.reshape((-1,))

    def astype(self, kind: str) -> Self:
        """Return whole numbers as they are, since every node holds a float."""
        if self.tape.operand_of("floor", self) is None:
            _refuse("astype, unless it follows floor")
        return self

    def sum(self, axis: int | tuple[int, ...]) -> "Traced":
        """Return the sum along `axis`, which must be the last axes."""
        axes = normalize_axis_tuple(axis, self.ndim)
        if min(axes, default=self.ndim) < self.ndim - len(axes):
            _refuse("a sum along other axes than the last")
        offset = np.asarray(self.offset.sum(axis=axis))
        merged = (*offset.shape, -1)
        return Traced(
            self.tape, self.operands.reshape(merged), self.weights.reshape(merged), offset
        )

    def mean(self, axis: int) -> "Traced":
        """Return the mean along the last axis."""
        return self.sum(axis) / self.shape[axis]

    def broadcast_to(self, shape: tuple[int, ...]) -> "Traced":
        """Return the array in a larger shape, without repeating a long sum in every element."""
        repeated = shape != self.shape and self.operands.shape[-1] > 1
        short = Traced.of(self.tape, self.nodes) if repeated or "nodes" in vars(self) else self
        full = (*shape, short.operands.shape[-1])
        operands, weights = (
            np.broadcast_to(short.operands, full),
            np.broadcast_to(short.weights, full),
        )
        return Traced(self.tape, operands, weights, np.broadcast_to(short.offset, shape))

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if method != "__call__" or options:
            _refuse(f"{ufunc.__name__} in place, with options or by a method")
        if ufunc.__name__ in _SPELT_OUT:
            return _SPELT_OUT[ufunc.__name__](self.tape, *inputs)
        return self.tape.apply(ufunc.__name__, *inputs)

    def __array__(self, *arguments: Any, **options: Any) -> NoReturn:
        _refuse("this NumPy function")

    def __bool__(self) -> NoReturn:
        _refuse("a branch on a parameter's value, for which there is xp.where")


def _refuse(what: str) -> NoReturn:
    raise ModelError(f"The default backend cannot record {what}. Fit with backend='pytensor'.")


def _combine(tape: Tape, *terms: tuple[Array, Array]) -> Traced:
    """Return the sum of (weight, value) terms, whose weights are constants."""
    shape = np.broadcast_shapes(*(np.shape(part) for term in terms for part in term))
    operands, weights, offset = [], [], np.zeros(shape)
    for weight, value in terms:
        if isinstance(value, Traced):
            value = value.broadcast_to(shape)
            operands.append(value.operands)
            weights.append(value.weights * np.asarray(weight)[..., None])
            value = value.offset
        offset += weight * value
    return Traced(tape, np.concatenate(operands, -1), np.concatenate(weights, -1), offset)


def _multiply(tape: Tape, a: Array, b: Array) -> Traced:
    if isinstance(a, Traced) and isinstance(b, Traced):
        return tape.apply("multiply", a, b)
    return _combine(tape, (b, a) if isinstance(a, Traced) else (a, b))


def _divide(tape: Tape, a: Array, b: Array) -> Traced:
    return tape.apply("divide", a, b) if isinstance(b, Traced) else a * (1 / np.asarray(b, float))


def _power(tape: Tape, x: Traced, exponent: float) -> Traced:
    if exponent < 0:
        return 1 / _power(tape, x, -exponent)
    if exponent == 0.5:
        return tape.apply("sqrt", x)
    return x * x if exponent == 2 else tape.apply("power", x, exponent)


def _matmul(tape: Tape, x: Traced, matrix: Floats) -> Traced:
    """Return the product with a constant vector or matrix, leaving out its zeros."""
    if matrix.ndim == 1:
        return (x * matrix).sum(-1)
    widths = np.count_nonzero(matrix, axis=0)
    results = np.empty((*x.shape[:-1], len(widths)), np.intp)
    for width in np.unique(widths):
        columns = matrix.T[widths == width]
        used = np.nonzero(columns)[1].reshape(len(columns), width)
        weights = np.take_along_axis(columns, used, axis=1)
        results[..., widths == width] = tape.record("linear", x.nodes[..., used], weights, 0.0)
    return Traced.of(tape, results)


_SPELT_OUT: dict[str, Callable[..., Traced]] = {
    "add": lambda tape, a, b: _combine(tape, (1.0, a), (1.0, b)),
    "subtract": lambda tape, a, b: _combine(tape, (1.0, a), (-1.0, b)),
    "negative": lambda tape, a: _combine(tape, (-1.0, a)),
    "greater": lambda tape, a, b: tape.apply("less", b, a),
    "multiply": _multiply,
    "divide": _divide,
    "power": _power,
    "matmul": _matmul,
}
