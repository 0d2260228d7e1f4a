"""The standard distributions of log time z, for the accelerated-time families.

Each gives G = -log P(Z > z), the log density, and that one's gradient in z. The generalised gamma
has the log density c - phi(z), with phi(z) = (exp(q z) - 1 - q z) / q^2, and gradients in q too.
"""

import math

import numpy as np

from bayes_surv.kernel.scratch import compiled, inlined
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


@inlined
def normal(z: float) -> tuple[float, float, float]:
    """Return G, the log density and its gradient."""
    log_density = -z * z / 2 - _LOG_ROOT_TWO_PI
    if z > 35.0:  # The tail would underflow, and Mills's ratio is as exact.
        inverse = 1 / (z * z)
        series = inverse * (-1.0 + inverse * (3.0 - 15.0 * inverse))
        return log(z) - log_density - log1p(series), log_density, -z
    tail = math.erfc(abs(z) / math.sqrt(2.0)) / 2
    return -log(tail) if z > 0 else -log1p(-tail), log_density, -z


@inlined
def logistic(z: float) -> tuple[float, float, float]:
    """Return G, the log density and its gradient."""
    smaller = exp(-abs(z))
    G = max(z, 0.0) + log1p(smaller)
    gradient = (1.0 - smaller) / (1.0 + smaller)
    return G, z - 2.0 * G, -gradient if z > 0 else gradient


@compiled
def gamma(z: float, q: float, c: float) -> tuple[float, float, float, float, float, float]:
    """Return G and the log density, and four gradients.

    They are those of the log density in z, of G in q and in c, and of the log density in q.
    """
    side = 1.0 if z > 0 else -1.0  # The lower tail is the upper one of -z, at -q.
    y, skew = side * z, side * q
    y = min(y, 30.0 / skew) if skew > 0 else y
    phi, phi_by_q = _phi(y, skew)
    pull, curvature = y + skew * phi, exp(skew * y)
    length = _tail_length(skew, pull, curvature)
    mass, moment = 0.0, 0.0
    for j in range(len(_NODES)):
        v = length * _NODES[j]
        height = _WEIGHTS[j] * exp(-pull * v - curvature * _phi(v, skew)[0])
        mass += height
        moment += height * _phi(y + v, skew)[1]
    log_tail = c - phi + log(length * mass)
    if z > 0:
        G, by_log_tail = -log_tail, -1.0
    else:
        tail = min(exp(log_tail), 1.0 - 1e-16)
        G, by_log_tail = -log1p(-tail), tail / (1.0 - tail)
    return (
        G,
        c - phi,
        -side * pull,
        -by_log_tail * side * moment / mass,
        by_log_tail,
        -side * phi_by_q,
    )


@inlined
def _phi(w: float, q: float) -> tuple[float, float]:
    """Return phi, and its gradient in q."""
    x = q * w
    small = abs(x) < 0.05
    safe = 1.0 if small else x
    grown, inverse = expm1(safe), 1.0 / safe
    series = 1 / 2 + x * (1 / 6 + x * (1 / 24 + x * (1 / 120 + x * (1 / 720 + x * (1 / 5040)))))
    gradient_series = 1 / 6 + x * (1 / 12 + x * (1 / 40 + x * (1 / 180 + x * (1 / 1008))))
    value = series if small else (grown - safe) * inverse * inverse
    gradient = gradient_series if small else ((safe - 2.0) * grown + 2.0 * safe) * inverse**3
    return w * w * value, w * w * w * gradient


@inlined
def _tail_length(q: float, pull: float, curvature: float) -> float:
    """Return about the v at which pull * v + curvature * phi(v) is `_FALL`."""
    v = math.sqrt(2 * _FALL / curvature)
    if q > 1e-8:
        v = log1p(q * v + _FALL * q * q / curvature) / q
    v = min(v, _FALL / max(pull, 1e-300))
    for _ in range(2):  # Newton's method
        phi = _phi(v, q)[0]
        v -= (pull * v + curvature * phi - _FALL) / (pull + curvature * (v + q * phi))
    return v
