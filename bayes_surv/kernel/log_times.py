"""The standard distributions of log time z, for the accelerated-time families.

Each gives G = -log P(Z > z), the log density, and that one's gradient in z. The generalised gamma
has the log density c - phi(z), with phi(z) = (exp(q z) - 1 - q z) / q^2, and gradients in q too.
"""

import math

import numpy as np
import scipy
from numpy.polynomial import chebyshev

from bayes_surv.core.arrays import Array, Floats
from bayes_surv.kernel.scratch import (
    CURVATURE,
    DISTANCE,
    G_BY_C,
    G_BY_Q,
    LENGTH,
    LOG_F,
    LOG_F_BY_Q,
    LOG_F_BY_Z,
    PULL,
    SKEW,
    WARPED,
    compiled,
    inlined,
)
from bayes_surv.kernel.vector_math import exp, expm1, log, log1p

FAMILIES = ("", "normal", "logistic", "gamma")
NO_FAMILY, NORMAL, LOGISTIC, GAMMA = range(len(FAMILIES))

_LOG_ROOT_TWO_PI = math.log(2 * math.pi) / 2
# A tail is integrated until its log density has fallen by this much. Gauss nodes that crowd towards
# its start then err by under 1e-10 for any q from -4 to 4, and stay smooth through q = 0.
_FALL = 32.0
_ROOTS, _MASSES = np.polynomial.legendre.leggauss(32)
_NODES = ((_ROOTS + 1) / 2) ** 2
_WEIGHTS = _MASSES * (_ROOTS + 1) / 2
# The tail's integral, and that of phi's gradient in q, add up in the rows that they end in.
_MASS, _MOMENT = G_BY_C, G_BY_Q


def _scaled_tail(u: Array) -> Array:
    """Return P(Z > z) exp(z^2 / 2) / (u + 1) for a Normal Z, where u = 8 / (4 + z) - 1."""
    z = 8 / (u + 1) - 4
    return scipy.special.erfcx(z / math.sqrt(2)) / 2 / (u + 1)


# That is so smooth that a polynomial gives it to 1e-13, in a loop that vectorises as erfc does not.
_SCALED_TAIL = chebyshev.cheb2poly(chebyshev.chebinterpolate(_scaled_tail, 19))[::-1].copy()


@compiled
def normal(s: Floats, size: int) -> None:
    """Turn z in WARPED into G, and fill LOG_F and its gradient."""
    for i in range(size):
        s[DISTANCE + i], s[_MASS + i] = 8.0 / (4.0 + abs(s[WARPED + i])) - 1.0, 0.0
    for coefficient in _SCALED_TAIL:
        for i in range(size):
            s[_MASS + i] = s[_MASS + i] * s[DISTANCE + i] + coefficient
    for i in range(size):
        z = s[WARPED + i]
        log_tail = log(s[_MASS + i] * (s[DISTANCE + i] + 1.0)) - z * z / 2
        s[WARPED + i] = -log_tail if z > 0 else -log1p(-exp(log_tail))
        s[LOG_F + i], s[LOG_F_BY_Z + i] = -z * z / 2 - _LOG_ROOT_TWO_PI, -z


@inlined
def logistic(z: float) -> tuple[float, float, float]:
    """Return G, the log density and its gradient."""
    smaller = exp(-abs(z))
    G = max(z, 0.0) + log1p(smaller)
    gradient = (1.0 - smaller) / (1.0 + smaller)
    return G, z - 2.0 * G, -gradient if z > 0 else gradient


@compiled
def gamma(s: Floats, size: int) -> None:
    """Turn z in WARPED into G, given q in SKEW and c in LOG_F, and fill the rows after it.

    Each loop runs over the subjects, so that it vectorises.
    """
    for i in range(size):
        side = 1.0 if s[WARPED + i] > 0 else -1.0  # The lower tail is the upper one of -z, at -q.
        y, skew = side * s[WARPED + i], side * s[SKEW + i]
        y = min(y, 30.0 / skew) if skew > 0 else y
        phi, phi_by_q = _phi(y, skew, expm1(skew * y))
        s[DISTANCE + i], s[SKEW + i] = y, skew
        s[PULL + i], s[CURVATURE + i] = y + skew * phi, exp(skew * y)
        s[LOG_F + i] -= phi
        s[LOG_F_BY_Z + i], s[LOG_F_BY_Q + i] = -side * s[PULL + i], -side * phi_by_q
    for i in range(size):
        s[LENGTH + i] = _tail_length(s[SKEW + i], s[PULL + i], s[CURVATURE + i])
        s[_MASS + i], s[_MOMENT + i] = 0.0, 0.0
    for j in range(len(_NODES)):
        node, weight = _NODES[j], _WEIGHTS[j]
        for i in range(size):
            v, skew, curvature = s[LENGTH + i] * node, s[SKEW + i], s[CURVATURE + i]
            grown = expm1(skew * v)
            height = weight * exp(-s[PULL + i] * v - curvature * _phi(v, skew, grown)[0])
            further = curvature * grown + (curvature - 1.0)
            s[_MASS + i] += height
            s[_MOMENT + i] += height * _phi(s[DISTANCE + i] + v, skew, further)[1]
    for i in range(size):
        upper = s[WARPED + i] > 0
        log_tail = s[LOG_F + i] + log(s[LENGTH + i] * s[_MASS + i])
        tail = min(exp(log_tail), 1.0 - 1e-16)
        by_log_tail = -1.0 if upper else tail / (1.0 - tail)
        s[WARPED + i] = -log_tail if upper else -log1p(-tail)
        s[G_BY_Q + i] = abs(by_log_tail) * s[_MOMENT + i] / s[_MASS + i]
        s[G_BY_C + i] = by_log_tail


@inlined
def _phi(w: float, q: float, grown: float) -> tuple[float, float]:
    """Return phi, and its gradient in q. `grown` is exp(q w) - 1."""
    x = q * w
    small = abs(x) < 0.05
    inverse = 1.0 / (1.0 if small else x)
    series = 1 / 2 + x * (1 / 6 + x * (1 / 24 + x * (1 / 120 + x * (1 / 720 + x * (1 / 5040)))))
    gradient_series = 1 / 6 + x * (1 / 12 + x * (1 / 40 + x * (1 / 180 + x * (1 / 1008))))
    value = series if small else (grown - x) * inverse * inverse
    gradient = ((x - 2.0) * grown + 2.0 * x) * inverse * inverse * inverse
    return w * w * value, w * w * w * (gradient_series if small else gradient)


@inlined
def _tail_length(q: float, pull: float, curvature: float) -> float:
    """Return about the v at which pull * v + curvature * phi(v) is `_FALL`."""
    v = math.sqrt(2 * _FALL / curvature)
    if q > 1e-8:
        v = log1p(q * v + _FALL * q * q / curvature) / q
    v = min(v, _FALL / max(pull, 1e-300))
    for _ in range(2):  # Newton's method
        phi = _phi(v, q, expm1(q * v))[0]
        v -= (pull * v + curvature * phi - _FALL) / (pull + curvature * (v + q * phi))
    return v
