"""Baseline hazards at a block's times, and the gradients in their coefficients.

A baseline reaches the kernel as a table of coefficients c, and each time as the place of its row
in that table and a position u. The form says what they mean:

    form      cumulative hazard              log hazard
    linear    c0 + c1 u                      c2
    quartic   c0 + c1 u + ... + c4 u^4       log(c1 + 2 c2 u + ...)
    power     exp(c0 + c1 u)                 c0 + (c1 - 1) u + c2
    growth    c0 (exp(c1 u) - 1) / c1        c1 u + c2
    bounded   c3 (1 - exp(-W))               the power form's, less W = exp(c0 + c1 u)
"""

from numba import uint32

from bayes_surv.core.arrays import Array, Floats
from bayes_surv.kernel.scratch import BY_BASE, SHARE, SPARE, VALUE, Rich, inlined
from bayes_surv.kernel.vector_math import exp, expm1, log

FORMS = ("linear", "quartic", "power", "growth", "bounded")
LINEAR, QUARTIC, POWER, GROWTH, BOUNDED = range(len(FORMS))
# Unsigned offsets spare the check for a negative index.
_1, _2, _3, _4 = uint32(1), uint32(2), uint32(3), uint32(4)


@inlined
def evaluate(
    form: int,
    c: Floats,
    place: Array,
    position: Floats,
    event: bool,
    base: Floats,
    s: Floats,
    rich: Rich,
) -> None:
    """Write the cumulative hazard to `base` and, for an `event`, add the log hazard to VALUE."""
    size = len(place)
    if rich is None or form == LINEAR:
        for i in range(size):
            at = place[i]
            base[i] = c[at] + c[at + _1] * position[i]
            if event:
                s[VALUE + i] += c[at + _2]
    elif form == QUARTIC:
        for i in range(size):
            at, u = place[i], position[i]
            base[i] = c[at] + u * (
                c[at + _1] + u * (c[at + _2] + u * (c[at + _3] + u * c[at + _4]))
            )
        if event:
            for i in range(size):
                s[SPARE + i] = _cubic(c, place[i], position[i])
            for i in range(size):
                s[VALUE + i] += log(s[SPARE + i])
    elif form != GROWTH:
        for i in range(size):
            s[SPARE + i] = c[place[i]] + c[place[i] + _1] * position[i]
        for i in range(size if event else 0):
            s[VALUE + i] += s[SPARE + i] - position[i] + c[place[i] + _2]
        for i in range(size):
            base[i] = exp(s[SPARE + i])
        for i in range(size if form == BOUNDED else 0):
            s[VALUE + i] -= base[i] if event else 0.0
            base[i] = -c[place[i] + _3] * expm1(-base[i])
    else:
        for i in range(size):
            base[i] = c[place[i]] * position[i]
            s[SPARE + i] = c[place[i] + _1] * position[i]
        for i in range(size if event else 0):
            s[VALUE + i] += s[SPARE + i] + c[place[i] + _2]
        for i in range(size):
            grown = s[SPARE + i]
            base[i] *= 1.0 if grown == 0.0 else expm1(grown) / grown


@inlined
def add_gradients(
    form: int,
    c: Floats,
    by_c: Floats,
    place: Array,
    position: Floats,
    event: bool,
    base: Floats,
    s: Floats,
    rich: Rich,
) -> None:
    """Add to `by_c`, given the gradients BY_BASE and, for an `event`, SHARE in the log hazard."""
    size = len(place)
    if rich is None or form == LINEAR:
        for i in range(size):
            _add_three(by_c, place[i], s[BY_BASE + i], s[BY_BASE + i] * position[i], event, s, i)
    elif form == QUARTIC:
        for i in range(size):
            at, u, by_base = place[i], position[i], s[BY_BASE + i]
            by_rate = s[SHARE + i] / _cubic(c, at, u) if event else 0.0
            by_c[at] += by_base
            by_c[at + _1] += by_base * u + by_rate
            by_c[at + _2] += (by_base * u + 2.0 * by_rate) * u
            by_c[at + _3] += (by_base * u + 3.0 * by_rate) * u * u
            by_c[at + _4] += (by_base * u + 4.0 * by_rate) * u * u * u
    elif form == POWER:
        for i in range(size):
            by_exponent = s[BY_BASE + i] * base[i] + (s[SHARE + i] if event else 0.0)
            _add_three(by_c, place[i], by_exponent, by_exponent * position[i], event, s, i)
    elif form == BOUNDED:
        for i in range(size):
            at, u = place[i], position[i]
            W = exp(c[at] + c[at + _1] * u)
            by_exponent = s[BY_BASE + i] * c[at + _3] * W * exp(-W)
            by_exponent += s[SHARE + i] * (1.0 - W) if event else 0.0
            _add_three(by_c, at, by_exponent, by_exponent * u, event, s, i)
            by_c[at + _3] += s[BY_BASE + i] * base[i] / c[at + _3]
    else:
        for i in range(size):
            at, u = place[i], position[i]
            rate, growth = c[at], c[at + _1]
            # Near a growth of zero the exact gradient cancels, and its series does not.
            series = base[i] * u * (0.5 + growth * u / 12.0)
            exact = base[i] * u + (rate * u - base[i]) / growth
            by_growth = series if abs(growth * u) < 1e-3 else exact
            by_rate = s[BY_BASE + i] * base[i] / rate
            by_growth = s[BY_BASE + i] * by_growth + (s[SHARE + i] * u if event else 0.0)
            _add_three(by_c, at, by_rate, by_growth, event, s, i)


@inlined
def _add_three(
    by_c: Floats, at: int, by_c0: float, by_c1: float, event: bool, s: Floats, i: int
) -> None:
    """Add the gradients in a row of three coefficients, whose last is a term of the log hazard."""
    by_c[at] += by_c0
    by_c[at + _1] += by_c1
    if event:
        by_c[at + _2] += s[SHARE + i]


@inlined
def _cubic(c: Floats, at: int, u: float) -> float:
    """Return the gradient of the quartic, which is the hazard."""
    return c[at + _1] + u * (2.0 * c[at + _2] + u * (3.0 * c[at + _3] + u * 4.0 * c[at + _4]))
