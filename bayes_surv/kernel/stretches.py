"""Reading a leg's hazard from its stretch: a period of `drift.py`, or a link of `links.py`.

In a stretch, a subject's hazard has the further factor R = exp(offset), and its cumulative hazard
before the constant hazard ratio is CARRIED + R H0(t). With E the baseline's H0 at the stretch's
start, CARRIED is that of the stretch before plus (R of the stretch before - R) E.
"""

from bayes_surv.core.arrays import Floats
from bayes_surv.kernel.layout import STRETCH_LENGTH, STRETCH_ROWS, Layout
from bayes_surv.kernel.scratch import (
    BASE1,
    BY_BASE,
    H1,
    ROW,
    SCALE,
    SHARE,
    SHIFT,
    SPARE,
    compiled,
    inlined,
)

ROWS = 6


@inlined
def rows(data: Layout, k: int, s: Floats) -> tuple[Floats, Floats, Floats, Floats, Floats, Floats]:
    """Return margin k's offsets, R, CARRIED, the gradients in the offsets and in CARRIED, and E."""
    first, length = s[data.margins[k, STRETCH_ROWS] :], data.margins[k, STRETCH_LENGTH]
    return (
        first,
        first[length:],
        first[2 * length :],
        first[3 * length :],
        first[4 * length :],
        first[5 * length :],
    )


@compiled
def apply(data: Layout, leg: int, start: int, size: int, s: Floats) -> None:
    """Fill a leg's H and SCALE, and add to SHIFT. SPARE holds the constant hazard ratio."""
    offset, factor, carried, _, _, _ = rows(data, min(leg, 2), s)
    of_leg, stretch = s[leg * ROW :], data.stretch[leg, start:]
    for i in range(size):
        at = stretch[i]
        s[SHIFT + i] += offset[at]
        s[SCALE + i] = s[SPARE + i] * factor[at]
        of_leg[H1 + i] = s[SPARE + i] * carried[at] + s[SCALE + i] * of_leg[BASE1 + i]


@compiled
def collect(data: Layout, leg: int, start: int, event: int, size: int, s: Floats) -> None:
    """Add a leg's gradients to its stretches, after `apply`. BY_BASE holds the gradient in H."""
    _, _, _, by_offset, by_carried, _ = rows(data, min(leg, 2), s)
    of_leg, stretch = s[leg * ROW :], data.stretch[leg, start:]
    for i in range(size):
        at = stretch[i]
        by_offset[at] += event * s[SHARE + i] + s[BY_BASE + i] * s[SCALE + i] * of_leg[BASE1 + i]
        by_carried[at] += s[BY_BASE + i] * s[SPARE + i]
