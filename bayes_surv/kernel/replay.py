"""Run a recorded calculation forwards for its values, and backwards for its gradient."""

import math
from typing import NamedTuple

from numba import uint64

from bayes_surv.core.arrays import Floats
from bayes_surv.kernel.layout import IndexMatrix, IndexVector, Vector
from bayes_surv.kernel.scratch import compiled, inlined

# NumPy's names, apart from "linear", "keep" (a where b is not 0) and "lookup" (entry a from b on).
OPERATIONS = (
    *("linear", "multiply", "divide", "exp", "log", "sqrt", "expm1", "log1p", "logaddexp"),
    *("power", "absolute", "sinh", "arcsinh", "gammaln", "floor", "less", "keep", "lookup"),
)
LINEAR, MULTIPLY, DIVIDE, EXP, LOG, SQRT, EXPM1, LOG1P, LOGADDEXP = range(9)
POWER, ABSOLUTE, SINH, ARCSINH, GAMMALN, FLOOR, LESS, KEEP, LOOKUP = range(9, 18)


class Program(NamedTuple):
    """A recorded calculation. An edge leads from an operand to a result.

    Attributes
    ----------
    steps : ndarray
        Per step: the operation, its first result, its results, and the operands of each.
    operands, weights : ndarray
        Per edge: the operand's node and, in a linear step, its weight.
    initial : ndarray
        Per node: a constant, or the offset of a linear step.
    outputs : ndarray
        The nodes of the kernel's parameters, and last that of the log prior.
    """

    steps: IndexMatrix
    operands: IndexVector
    weights: Vector
    initial: Vector
    outputs: IndexVector


@compiled
def forward(program: Program, values: Floats, gradients: Floats) -> None:
    """Compute every node, and the gradient of each edge that is not linear."""
    operands, weights = program.operands, program.weights
    edge = uint64(0)
    for operation, first, results, each in program.steps:
        width = uint64(each)
        for node in range(uint64(first), uint64(first + results)):
            if operation == LINEAR:
                value = values[node]
                for j in range(edge, edge + width):
                    value += weights[j] * values[operands[j]]
            else:
                last = edge + width - uint64(1)
                a, b = values[operands[edge]], values[operands[last]]
                if operation == LOOKUP:
                    b = values[operands[last] + (int(a) if a > 0.0 else 0)]
                value, by_a, by_b = _apply(operation, a, b)
                gradients[last] = by_b
                gradients[edge] = by_a
            values[node] = value
            edge += width


@compiled
def backward(program: Program, by_node: Floats, gradients: Floats) -> None:
    """Carry the gradients in the outputs, which `by_node` holds, back to every node."""
    operands = program.operands
    end = uint64(len(operands))
    for operation, first, results, each in program.steps[::-1]:
        by_edge = program.weights if operation == LINEAR else gradients
        width = uint64(each)
        end -= width * results
        edge = end
        for node in range(uint64(first), uint64(first + results)):
            gradient = by_node[node]
            # A branch that was not taken may have an infinite gradient.
            if gradient != 0.0:
                for j in range(edge, edge + width):
                    by_node[operands[j]] += gradient * by_edge[j]
            edge += width


@inlined
def _apply(operation: int, a: float, b: float) -> tuple[float, float, float]:
    """Return an operation's value, and its gradients in a and b."""
    if operation == MULTIPLY:
        return a * b, b, a
    if operation == DIVIDE:
        return a / b, 1.0 / b, -a / (b * b)
    if operation == EXP:
        value = math.exp(a)
        return value, value, 0.0
    if operation == LOG:
        return math.log(a), 1.0 / a, 0.0
    if operation == SQRT:
        value = math.sqrt(a)
        return value, 0.5 / value, 0.0
    if operation == EXPM1:
        value = math.expm1(a)
        return value, value + 1.0, 0.0
    if operation == LOG1P:
        return math.log1p(a), 1.0 / (1.0 + a), 0.0
    if operation == LOGADDEXP:
        value = max(a, b) + math.log1p(math.exp(-abs(a - b)))
        return value, math.exp(a - value), math.exp(b - value)
    if operation == POWER:
        return a**b, b * a ** (b - 1.0), 0.0
    if operation == ABSOLUTE:
        return abs(a), math.copysign(1.0, a), 0.0
    if operation == SINH:
        return math.sinh(a), math.cosh(a), 0.0
    if operation == ARCSINH:
        return math.asinh(a), 1.0 / math.hypot(1.0, a), 0.0
    if operation == GAMMALN:
        return math.lgamma(a), _digamma(a), 0.0
    if operation == FLOOR:
        return a // 1.0, 0.0, 0.0
    if operation == LESS:
        return (1.0 if a < b else 0.0), 0.0, 0.0
    if operation == KEEP:
        return (a, 1.0, 0.0) if b else (0.0, 0.0, 0.0)
    return b, 0.0, 0.0


@compiled
def _digamma(x: float) -> float:
    """Return the gradient of log Gamma(x) for x > 0, by its asymptotic series."""
    total = 0.0
    while 0.0 < x < 15.0:
        total -= 1.0 / x
        x += 1.0
    s = 1.0 / (x * x)
    series = s * (1 / 12 - s * (1 / 120 - s * (1 / 252 - s * (1 / 240 - s / 132))))
    return total + math.log(x) - 0.5 / x - series
