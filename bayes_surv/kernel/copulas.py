"""Each built-in copula's `log_term`, with its gradients in H1, H2 and theta.

The events d1 and d2 are 0 or 1, and the same for the whole block. Each function adds to VALUE, and
fills BY_H1, BY_H2 and BY_THETA.
"""

from bayes_surv.core.arrays import Floats
from bayes_surv.kernel.scratch import (
    BY_H1,
    BY_H2,
    BY_SHAPE1,
    BY_SHAPE2,
    BY_THETA,
    H1,
    H2,
    LINK,
    SPARE,
    THETA,
    THETA_GRADIENT,
    VALUE,
    Rich,
    compiled,
    inlined,
)
from bayes_surv.kernel.vector_math import exp, expm1, log, log1p

COPULAS = ("independence", "clayton", "gumbel", "frank", "asymmetric-clayton")
INDEPENDENCE, CLAYTON, GUMBEL, FRANK, ASYMMETRIC = range(len(COPULAS))


@compiled
def set_theta(copula: int, curve: Floats, s: Floats, size: int) -> None:
    """Fill THETA, and its gradient in LINK. `curve` is Frank's, as `EvenSpline.flat` gives it."""
    if copula == FRANK:
        steps = (len(curve) - 2) // 4
        for i in range(size):
            position = (s[LINK + i] - curve[0]) / curve[1]
            inside = min(position, steps) if position > 0.0 else 0.0
            cell = min(int(inside), steps - 1)
            t, at = inside - cell, 2 + 4 * cell
            gradient = (3.0 * curve[at] * t + 2.0 * curve[at + 1]) * t + curve[at + 2]
            height = ((curve[at] * t + curve[at + 1]) * t + curve[at + 2]) * t + curve[at + 3]
            s[THETA + i] = height + gradient * (position - inside)
            s[THETA_GRADIENT + i] = gradient / curve[1]
        for i in range(size):
            rise = exp(s[THETA + i])
            s[THETA + i] = 2.0 * (rise - 1.0 / rise)
            s[THETA_GRADIENT + i] *= 2.0 * (rise + 1.0 / rise)
    else:
        least, factor = (1.0, 1.0) if copula == GUMBEL else (0.0, 2.0)
        for i in range(size):
            s[THETA_GRADIENT + i] = factor * exp(s[LINK + i])
            s[THETA + i] = least + s[THETA_GRADIENT + i]


@compiled
def add_log_term(
    copula: int, d1: float, d2: float, shapes: Floats, s: Floats, size: int, rich: Rich
) -> None:
    """Evaluate one copula."""
    if copula == INDEPENDENCE:
        for i in range(size):
            s[VALUE + i] -= s[H1 + i] + s[H2 + i]
            s[BY_H1 + i] = -1.0
            s[BY_H2 + i] = -1.0
            s[BY_THETA + i] = 0.0
    elif copula == CLAYTON:
        _clayton(d1, d2, s, size)
    elif rich is not None:
        if copula == GUMBEL:
            _gumbel(d1, d2, s, size)
        elif copula == FRANK:
            _frank(d1, d2, s, size)
        else:
            _asymmetric(d1, d2, shapes[0], shapes[1], s, size)


@inlined
def _clayton_sum(theta: float, one: float, two: float) -> tuple[float, float, float, float, float]:
    """Write log(exp(theta one) + exp(theta two) - 1) as theta * high + excess.

    Returns high, the excess, its gradient in theta, and each exponential's share of the sum.
    """
    first = one > two
    low, high = (two, one) if first else (one, two)
    gap = exp(theta * (low - high))
    y = -gap * expm1(-theta * low)
    share = 1.0 / (1.0 + y)
    p1, p2 = (share, share * gap) if first else (share * gap, share)
    return high, log1p(y), share * (gap * low - y * high), p1, p2


@compiled
def _clayton(d1: float, d2: float, s: Floats, size: int) -> None:
    """Clayton's copula, whose log at exp(-H1) and exp(-H2) is -(high + excess / theta)."""
    for i in range(size):
        theta, one, two = s[THETA + i], s[H1 + i], s[H2 + i]
        high, excess, by_excess, p1, p2 = _clayton_sum(theta, one, two)
        inverse = 1.0 / theta
        lag = d1 * (one - high) + d2 * (two - high)
        weight = 1.0 + theta * (d1 + d2)
        s[VALUE + i] += theta * lag - (d1 + d2 + inverse) * excess - high
        s[BY_H1 + i] = d1 * theta - weight * p1
        s[BY_H2 + i] = d2 * theta - weight * p2
        s[BY_THETA + i] = lag + (excess * inverse - weight * by_excess) * inverse
    for i in range(size if d1 * d2 else 0):
        s[VALUE + i] += log1p(s[THETA + i])
        s[BY_THETA + i] += 1.0 / (1.0 + s[THETA + i])


@compiled
def _asymmetric(d1: float, d2: float, a: float, b: float, s: Floats, size: int) -> None:
    """Clayton's copula at a H1 and b H2, in the notation of the readable version."""
    for i in range(size):
        theta, one, two = s[THETA + i], a * s[H1 + i], b * s[H2 + i]
        high, excess, by_excess, p1, p2 = _clayton_sum(theta, one, two)
        first = 1.0 - d1 * a + d1 * a * p1
        second = 1.0 - d2 * b + d2 * b * p2
        both = d1 * d2 * theta * p1 * p2
        factor = first * second + a * b * both
        # The gradients of log(factor) in log(p1) and log(p2), and of the whole in `one` and `two`.
        w1 = a * (d1 * p1 * second + b * both) / factor
        w2 = b * (d2 * p2 * first + a * both) / factor
        by_one = theta * (w1 - (w1 + w2) * p1) - p1
        by_two = theta * (w2 - (w1 + w2) * p2) - p2
        alone = s[H1 + i] - one + s[H2 + i] - two
        s[VALUE + i] += log(factor) - high - excess / theta - alone
        s[BY_H1 + i] = a * (1.0 + by_one) - 1.0
        s[BY_H2 + i] = b * (1.0 + by_two) - 1.0
        lag = w1 * (one - high - by_excess) + w2 * (two - high - by_excess)
        s[BY_THETA + i] = lag + (excess / theta - by_excess + a * b * both / factor) / theta
        by_a = (d1 * (p1 - 1.0) * second + b * both) / factor
        by_b = (d2 * (p2 - 1.0) * first + a * both) / factor
        s[BY_SHAPE1 + i] = s[H1 + i] * (1.0 + by_one) + by_a
        s[BY_SHAPE2 + i] = s[H2 + i] * (1.0 + by_two) + by_b


@compiled
def _gumbel(d1: float, d2: float, s: Floats, size: int) -> None:
    """Write -log C = (H1^theta + H2^theta)^(1/theta) as total = high * exp(excess)."""
    for i in range(size):
        theta = s[THETA + i]
        one, two = max(s[H1 + i], 1e-100), max(s[H2 + i], 1e-100)
        first = one > two
        low, high = (two, one) if first else (one, two)
        lag = log(low / high)
        gap = exp(theta * lag)
        excess = log1p(gap) / theta
        total = high * exp(excess)
        # The gradients of log(total) in log(low) and in theta.
        minor = gap / (1.0 + gap)
        drift = (minor * lag - excess) / theta
        shares = (d2 if first else d1) * lag - (d1 + d2) * excess
        both = d1 * d2 / (total + theta - 1.0)
        by_log_total = -total - (theta - 1.0) * (d1 + d2 + both)
        s[VALUE + i] += (theta - 1.0) * shares - total
        s[BY_H1 + i] = (d1 * (theta - 1.0) + by_log_total * (1.0 - minor if first else minor)) / one
        s[BY_H2 + i] = (d2 * (theta - 1.0) + by_log_total * (minor if first else 1.0 - minor)) / two
        s[BY_THETA + i] = shares + both + by_log_total * drift
        s[SPARE + i] = total
    for i in range(size if d1 * d2 else 0):
        s[VALUE + i] += log1p((s[THETA + i] - 1.0) / s[SPARE + i])


@compiled
def _frank(d1: float, d2: float, s: Floats, size: int) -> None:
    """Frank's copula at v = exp(-H1) and w = exp(-H2), with a = |theta| and q(x) = 1 - exp(-a x).

    A negative theta reflects w, so let r be w or 1 - w. Nothing then cancels or overflows in

        E = exp(-a v) q(r) + exp(-a r) q(1 - r),     y = q(v) q(w) / q(1),
        dC/dv = exp(-a v) q(w) / E (exp(-a r) for a negative theta),    dC/dw = exp(-a r) q(v) / E,
        d2C/dv dw = a q(1) exp(-a v - a r) / E^2,
        a C = -log(1 - y) = log(q(1) / E), or log(1 + y exp(a v - a r)) = a v + log(E / q(1)).

    E is held without its factor exp(-a min(v, r)). Each `by_` is the gradient of a logarithm.
    """
    for i in range(size):
        positive = s[THETA + i] >= 0.0
        sign = 1.0 if positive else -1.0
        a = max(abs(s[THETA + i]), 1e-8)
        v = exp(-s[H1 + i])
        w = exp(-s[H2 + i])
        r = w if positive else 1.0 - w
        qv, qw, q1 = -expm1(-a * v), -expm1(-a * w), -expm1(-a)
        q_other = -expm1(-a * (1.0 - w))
        qr, q_rest = (qw, q_other) if positive else (q_other, qw)
        least = min(v, r)
        gap = exp(-a * abs(v - r))
        ev, er = (1.0, gap) if v < r else (gap, 1.0)
        total = ev * qr + er * q_rest
        e_by_v = -a * ev * qr / total
        e_by_w = -sign * a * er * qv / total
        e_by_a = (ev * (r - (v + r) * qr) + er * (1.0 - r - q_rest)) / total
        # The gradient of log q(x) is a times this in x, and x times it in a.
        kv, kw, k1 = (1.0 - qv) / qv, (1.0 - qw) / qw, (1.0 - q1) / q1

        # The term is exp(exponent) * factor, after the factors v and w are taken out.
        if d1 and d2:
            exponent = -a * abs(v - r)
            factor = a * q1 / (total * total)
            by_v = -a - 2.0 * e_by_v
            by_w = -sign * a - 2.0 * e_by_w
            by_a = 1.0 / a + k1 - v - r - 2.0 * e_by_a
        elif d1:
            anchor = v if positive else r
            exponent = -a * (anchor - least)
            factor = qw / (w * total)
            by_v = (-a if positive else 0.0) - e_by_v
            by_w = (0.0 if positive else a) + a * kw - 1.0 / w - e_by_w
            by_a = w * kw - anchor - e_by_a
        elif d2:
            exponent = -a * (r - least)
            factor = qv / (v * total)
            by_v = a * kv - 1.0 / v - e_by_v
            by_w = -sign * a - e_by_w
            by_a = v * kv - r - e_by_a
        else:
            shrunk = 1.0 if positive else er / ev
            y = qv * qw / q1 * shrunk
            small = y < 0.5
            logged = log1p(-sign * min(y, 0.5))
            far = log(total / q1) - a * least + (0.0 if positive else a * v)
            scaled = -sign * (logged if small else far)
            exponent = 0.0
            factor = scaled / (a * v * w)
            by_v = a * (ev if positive else er) * qw / (total * scaled) - 1.0 / v
            by_w = a * er * qv / (total * scaled) - 1.0 / w
            y_by_a = v * kv + w * kw - k1 + (0.0 if positive else v - r)
            near = y * y_by_a / (1.0 - sign * y)
            away = -sign * (e_by_a - k1 + (0.0 if positive else v))
            by_a = (near if small else away) / scaled - 1.0 / a
        s[VALUE + i] += exponent + log(factor) - s[H1 + i] - s[H2 + i]
        s[BY_H1 + i] = -1.0 - v * by_v
        s[BY_H2 + i] = -1.0 - w * by_w
        s[BY_THETA + i] = sign * by_a
