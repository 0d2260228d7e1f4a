"""Warps of a leg's cumulative hazard: first an accelerated-time family's, and then cure.

A family's row in its baseline's table holds 1 / sigma, q and c after the three of the linear form.
With z = log(H) / sigma, it turns H into G(z), and adds log(G'(z) / (sigma H)) to the log hazard.
Cure turns H into -log(p + (1 - p) exp(-H)), and adds the log of that gradient.
"""

from numba import uint32

from bayes_surv.core.arrays import Floats
from bayes_surv.kernel import log_times
from bayes_surv.kernel.layout import CURE, FAMILY, Layout
from bayes_surv.kernel.log_times import GAMMA, LOGISTIC, NO_FAMILY, NORMAL
from bayes_surv.kernel.scratch import (
    BY_BASE,
    BY_CURE1,
    G_BY_C,
    G_BY_Q,
    H1,
    LOG_F,
    LOG_F_BY_Q,
    LOG_F_BY_Z,
    LOG_H,
    ODDS1,
    PASSING,
    ROW,
    SHARE,
    SKEW,
    VALUE,
    WARPED,
    WARPING,
    compiled,
    inlined,
)
from bayes_surv.kernel.vector_math import exp, expm1, log, log1p, padded

_POWER, _Q, _C = uint32(3), uint32(4), uint32(5)
_LEAST = 1e-300


@inlined
def has_warp(data: Layout, k: int) -> bool:
    """Return whether margin k has either warp."""
    return data.margins[k, FAMILY] != NO_FAMILY or data.margins[k, CURE] >= 0


@compiled
def apply(data: Layout, p: Floats, leg: int, start: int, event: bool, size: int, s: Floats) -> None:
    """Warp a leg's H in place and, for an `event`, add to its log hazard in VALUE."""
    k = min(leg, 2)
    of_leg, margin, place = s[leg * ROW :], s[k * ROW :], data.place[leg, start:]
    if data.margins[k, FAMILY] != NO_FAMILY:
        _family(data, p, leg, start, size, s)
        for i in range(size if event else 0):
            s[PASSING + i] = p[place[i] + _POWER]
        for i in range(size if event else 0):
            s[VALUE + i] += log(s[PASSING + i]) - s[LOG_H + i] + s[LOG_F + i] + s[WARPED + i]
        for i in range(size):
            of_leg[H1 + i] = s[WARPED + i]
    if data.margins[k, CURE] >= 0:
        for i in range(size if event else 0):
            s[VALUE + i] -= of_leg[H1 + i] + log(margin[ODDS1 + i] + exp(-of_leg[H1 + i]))
        for i in range(size):
            of_leg[H1 + i] = log1p(
                -expm1(-of_leg[H1 + i]) / (margin[ODDS1 + i] + exp(-of_leg[H1 + i]))
            )


@compiled
def carry_back(
    data: Layout, p: Floats, by_p: Floats, leg: int, start: int, event: int, size: int, s: Floats
) -> None:
    """Turn BY_BASE, the gradient in the warped H, into that in the leg's unwarped H."""
    k = min(leg, 2)
    of_leg, margin, place = s[leg * ROW :], s[k * ROW :], data.place[leg, start:]
    family = data.margins[k, FAMILY]
    if family == NO_FAMILY:
        s[WARPING] = _name(leg, start)
        for i in range(size):
            s[WARPED + i] = of_leg[H1 + i]
    elif s[WARPING] != _name(leg, start):  # Otherwise its rows are still as `apply` left them.
        _family(data, p, leg, start, size, s)
    for i in range(size if data.margins[k, CURE] >= 0 else 0):
        odds, share = margin[ODDS1 + i], event * s[SHARE + i]
        left = exp(-s[WARPED + i])
        cured = odds / (odds + left)  # among those who are still free
        margin[BY_CURE1 + i] += s[BY_BASE + i] * (odds / (1.0 + odds) - cured) - share * cured
        s[BY_BASE + i] = s[BY_BASE + i] * left / (odds + left) - share * cured
    for i in range(padded(size) if family != NO_FAMILY else 0):
        s[PASSING + i] = exp(s[LOG_F + i] + s[WARPED + i])  # G's gradient in z
    for i in range(size if family != NO_FAMILY else 0):
        at, share = place[i], event * s[SHARE + i]
        power = p[at + _POWER]
        by_G = s[BY_BASE + i] + share
        by_z = by_G * s[PASSING + i] + share * s[LOG_F_BY_Z + i]
        by_p[at + _POWER] += by_z * s[LOG_H + i] + share / power
        if family == GAMMA:
            by_p[at + _Q] += by_G * s[G_BY_Q + i] + share * s[LOG_F_BY_Q + i]
            by_p[at + _C] += by_G * s[G_BY_C + i] + share
        s[BY_BASE + i] = (by_z * power - share) / max(of_leg[H1 + i], _LEAST)


@compiled
def _family(data: Layout, p: Floats, leg: int, start: int, size: int, s: Floats) -> None:
    """Fill LOG_H, WARPED and the rows after it."""
    of_leg, place = s[leg * ROW :], data.place[leg, start:]
    family = data.margins[min(leg, 2), FAMILY]
    for i in range(size):
        s[LOG_H + i] = log(max(of_leg[H1 + i], _LEAST))
    for i in range(size):
        s[WARPED + i] = p[place[i] + _POWER] * s[LOG_H + i]
    if family == NORMAL:
        log_times.normal(s, padded(size))
    for i in range(size if family == LOGISTIC else 0):
        s[WARPED + i], s[LOG_F + i], s[LOG_F_BY_Z + i] = log_times.logistic(s[WARPED + i])
    if family == GAMMA:
        for i in range(size):
            s[SKEW + i], s[LOG_F + i] = p[place[i] + _Q], p[place[i] + _C]
        log_times.gamma(s, padded(size))
    s[WARPING] = _name(leg, start)


@inlined
def _name(leg: int, start: int) -> float:
    """Return a number that tells one leg of one term from all others."""
    return 4.0 * start + leg
