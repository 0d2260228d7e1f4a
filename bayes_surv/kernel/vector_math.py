"""Sums, exp and log in forms that LLVM vectorises, where it cannot a libm call.

exp and log are branch-free polynomials, accurate to a few units in the last place.
"""

from math import factorial
from typing import Any

from numba import types
from numba.extending import intrinsic

from bayes_surv.core.arrays import Floats
from bayes_surv.kernel.scratch import inlined, summing

_LOG2_HIGH, _LOG2_LOW = 6.93147180369123816490e-01, 1.90821492927058770002e-10
# Reordering sums would break this trick, so these functions must not allow it.
_ROUNDER = 1.5 * 2.0**52  # adding it leaves the nearest integer in a float's low bits
_ROUNDER_BITS = 0x4338000000000000
_SQRT_HALF_BITS = 0x3FE6A09E667F3BCD
_E2, _E3, _E4, _E5, _E6, _E7, _E8, _E9, _E10, _E11, _E12 = (1 / factorial(n) for n in range(2, 13))


def _cast(source: Any, target: Any) -> tuple[Any, Any]:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.bitcast(arguments[0], context.get_value_type(target))

    return target(source), generate


@intrinsic
def _bits(context: Any, x: Any) -> Any:
    return _cast(types.float64, types.int64)


@intrinsic
def _float(context: Any, x: Any) -> Any:
    return _cast(types.int64, types.float64)


@inlined
def _split_exp(x: float) -> tuple[float, float]:
    """Return 2^n and p with exp(x) = 2^n (1 + p)."""
    # Saturating at e^340 keeps squares clear of overflow and of slow subnormal numbers.
    x = -340.0 if x < -340.0 else x
    x = 340.0 if x > 340.0 else x
    rounded = x * 1.4426950408889634 + _ROUNDER
    n = rounded - _ROUNDER
    r = x - n * _LOG2_HIGH - n * _LOG2_LOW
    s = r * r
    even = _E2 + s * (_E4 + s * (_E6 + s * (_E8 + s * (_E10 + s * _E12))))
    odd = _E3 + s * (_E5 + s * (_E7 + s * (_E9 + s * _E11)))
    return _float((_bits(rounded) + 1023) << 52), r + s * (even + r * odd)


@inlined
def exp(x: float) -> float:
    """Return exp(x), saturating beyond |x| = 340."""
    scale, p = _split_exp(x)
    return scale * p + scale


@inlined
def expm1(x: float) -> float:
    """Return exp(x) - 1."""
    scale, p = _split_exp(x)
    return scale * p + (scale - 1.0)


@inlined
def log(x: float) -> float:
    """Return log(x) for x > 0."""
    exponent, fraction = _split_log(x)
    return _join_log(exponent, fraction)


@inlined
def log1p(y: float) -> float:
    """Return log(1 + y) for y > -1."""
    exponent, fraction = _split_log(1.0 + y)
    return _join_log(exponent, y if exponent == 0 else fraction)


@inlined
def _split_log(x: float) -> tuple[int, float]:
    """Return n and a small f with x = 2^n (1 + f)."""
    bits = _bits(x)
    exponent = (bits - _SQRT_HALF_BITS) >> 52
    return exponent, _float(bits - (exponent << 52)) - 1.0


@inlined
def _join_log(exponent: int, fraction: float) -> float:
    s = fraction / (2.0 + fraction)
    z = s * s
    q = z * z
    even = 1 / 3 + q * (1 / 7 + q * (1 / 11 + q * (1 / 15 + q * (1 / 19))))
    odd = 1 / 5 + q * (1 / 9 + q * (1 / 13 + q * (1 / 17)))
    n = _float(exponent + _ROUNDER_BITS) - _ROUNDER
    return n * 0.6931471805599453 + 2.0 * (s + s * z * (even + z * odd))


@inlined
def padded(size: int) -> int:
    """Round up to whole vectors, since a costly loop is quicker on junk than one by one."""
    return (size + 7) // 8 * 8


@summing
def dot(a: Floats, b: Floats) -> float:
    """Return the sum of a * b, over the length of `a`."""
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


@summing
def total_of(a: Floats) -> float:
    """Return the sum."""
    total = 0.0
    for i in range(len(a)):
        total += a[i]
    return total
