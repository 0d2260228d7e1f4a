"""The integral over a subject's log frailty w, for a block of subjects at once.

With n recurrences, d = 1 after a terminal event, and the cumulative hazards H1 and H2 at w = 0,

    Z = integral of exp(n w + d alpha w - H1 e^w - H2 e^(alpha w)) p(w) dw,
    log p(w) = c + a w - b (e^w - 1) - q w^2.

The log of the integrand is concave. So a trapezoid rule walks outwards from each subject's mode
until nothing is left, which leaves an error of about 1e-7 in log Z.
"""

import math

from bayes_surv.core.arrays import Floats
from bayes_surv.kernel.scratch import compiled, inlined
from bayes_surv.kernel.vector_math import exp, expm1, log, padded, total_of

BLOCK = 64
_ROW = BLOCK + 8
# The working rows. The caller fills the first four, and reads the results: log Z, and its
# gradients in a, -H1, -H2, alpha and -q. Those in -H1 and -H2 are the means of u and u^alpha.
EVENTS, DEATHS, H1, H2 = range(0, 4 * _ROW, _ROW)
LOG_Z, MEAN_W, MEAN_U, MEAN_V, BY_ALPHA, MEAN_SQUARE = range(4 * _ROW, 10 * _ROW, _ROW)
_MODE, _SLOPE, _RATE1, _RATE2, _MASS, ROOM = range(10 * _ROW, 16 * _ROW, _ROW)

# A step h errs by about exp(-pi^2 / h) for few events, and exp(-2 pi^2 / (h^2 curvature)) for many.
_FOR_FEW, _FOR_MANY = 130.0, 38.0
# A gamma frailty has a long left tail. Steps there grow by the factor 1 + _STRETCH exp(-offset).
_STRETCH = 0.08
_NEGLIGIBLE = 1e-6
_MOST_STEPS = 400


@compiled
def integrate(frailty: Floats, size: int, s: Floats) -> None:
    """Fill the results of `size` subjects. `frailty` holds c, a, b, q and alpha."""
    c, a, b, q, alpha = frailty[0], frailty[1], frailty[2], frailty[3], frailty[4]
    for i in range(size, padded(size)):
        for row in (EVENTS, DEATHS, H1, H2):
            s[row + i] = s[row]
    size = padded(size)
    _find_modes(a, b, q, alpha, size, s)
    curvature = 0.0
    for i in range(size):
        curvature = max(curvature, s[_RATE1 + i] + alpha * alpha * s[_RATE2 + i] + 2.0 * q)
    step = 2.0 * math.pi / math.sqrt(_FOR_FEW * max(1.0, alpha * alpha) + _FOR_MANY * curvature)

    # Until the walk ends, the results hold sums over the offsets from the mode.
    for i in range(MEAN_SQUARE + _ROW - LOG_Z):
        s[LOG_Z + i] = 0.0
    for direction in (1, -1):
        # Under a negative alpha the left tail ends in a cliff, which long steps would miss.
        stretch = _STRETCH if alpha >= 0.0 else 0.0
        growth, factor = 1.0, math.exp(-direction * step)
        for node in range(_MOST_STEPS):
            offset = direction * node * step - stretch * (growth - 1.0)
            if node or direction > 0:
                _add_node(offset, step * (1.0 + stretch * growth), q, alpha, size, s)
                if not total_of(s[_MASS : _MASS + size]) > _NEGLIGIBLE * step:
                    break
            growth *= factor

    for i in range(size):
        w, share = s[_MODE + i], 1.0 / s[LOG_Z + i]
        u, v = expm1(w), exp(alpha * w)
        power = a + s[EVENTS + i] + alpha * s[DEATHS + i]
        at_mode = c + power * w - b * u - q * w * w - s[H1 + i] * (1.0 + u) - s[_RATE2 + i]
        shift = s[MEAN_W + i] * share
        s[LOG_Z + i] = at_mode + log(s[LOG_Z + i])
        s[MEAN_W + i] = w + shift
        s[MEAN_U + i] *= (1.0 + u) * share
        s[MEAN_V + i] *= v * share
        v_times_w = w * s[MEAN_V + i] + v * share * s[BY_ALPHA + i]
        s[BY_ALPHA + i] = s[DEATHS + i] * (w + shift) - s[H2 + i] * v_times_w
        s[MEAN_SQUARE + i] = w * (w + 2.0 * shift) + s[MEAN_SQUARE + i] * share


@inlined
def _find_modes(a: float, b: float, q: float, alpha: float, size: int, s: Floats) -> None:
    """Take two of Newton's steps from the mode at alpha = 1, and describe the integrand there."""
    precision = b + 2.0 * q
    for i in range(size):
        events = s[EVENTS + i] + s[DEATHS + i]
        s[_MODE + i] = log((events + precision) / (s[H1 + i] + s[H2 + i] + precision))
    for moving in (1.0, 1.0, 0.0):
        for i in range(size):
            w = s[_MODE + i]
            rate1, rate2 = (b + s[H1 + i]) * exp(w), s[H2 + i] * exp(alpha * w)
            slope = a + s[EVENTS + i] + alpha * s[DEATHS + i] - 2.0 * q * w
            move = (slope - rate1 - alpha * rate2) / (rate1 + alpha * alpha * rate2 + 2.0 * q)
            move = -1.0 if move < -1.0 else move
            s[_MODE + i] = w + moving * (1.0 if move > 1.0 else move)
            s[_SLOPE + i], s[_RATE1 + i], s[_RATE2 + i] = slope, rate1, rate2


@inlined
def _add_node(offset: float, width: float, q: float, alpha: float, size: int, s: Floats) -> None:
    """Add to the sums the node that lies `offset` from each mode."""
    rise1, rise2, square = expm1(offset), expm1(alpha * offset), offset * offset
    for i in range(size):
        fall = s[_RATE1 + i] * rise1 + s[_RATE2 + i] * rise2 + q * square
        mass = width * exp(s[_SLOPE + i] * offset - fall)
        s[_MASS + i] = mass
        s[LOG_Z + i] += mass
        s[MEAN_W + i] += mass * offset
        s[MEAN_U + i] += mass * (1.0 + rise1)
        s[MEAN_V + i] += mass * (1.0 + rise2)
        s[BY_ALPHA + i] += mass * ((1.0 + rise2) * offset)
        s[MEAN_SQUARE + i] += mass * square
