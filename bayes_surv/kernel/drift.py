"""Effects that change with time, for a block of subjects who share their strata.

In period p a subject's hazard has the further factor R = exp(offset), and its cumulative hazard
before the constant hazard ratio is CARRIED + R H0(t). With E the baseline's H0 at the period's
start, CARRIED is that of the period before plus (R of the period before - R) E.
"""

from numba import uint64

from bayes_surv.core.arrays import Floats
from bayes_surv.kernel import baselines
from bayes_surv.kernel.layout import (
    DRIFT,
    DRIFT_ROWS,
    FIRST_VARYING,
    FORM,
    PERIODS,
    VARYING,
    Layout,
)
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
)
from bayes_surv.kernel.vector_math import dot, exp, padded, total_of

# A margin's rows start with one for H0 at its cuts. Then each period has these.
OFFSET, FACTOR, CARRIED, BY_OFFSET, BY_CARRIED, PERIOD_ROWS = range(0, 6 * ROW, ROW)


@compiled
def prepare(data: Layout, p: Floats, block: int, s: Floats) -> None:
    """Fill each period's rows for the subjects who reach it, and clear its slopes."""
    first = data.blocks[block, 0]
    for k in range(len(data.margins)):
        margin, reach = data.margins[k], data.reach[block * len(data.margins) + k]
        periods = margin[PERIODS]
        if not periods:
            continue
        at_cuts = s[margin[DRIFT_ROWS] :]
        place = data.place[k, reach[0] : reach[0] + periods - 1]
        baselines.evaluate(margin[FORM], p, place, data.position[k, reach[0] :], False, at_cuts, s)
        for period in range(periods):
            own, size = at_cuts[ROW + period * PERIOD_ROWS :], reach[1 + period]
            for i in range(size):
                own[OFFSET + i] = 0.0
                own[BY_OFFSET + i] = 0.0
                own[BY_CARRIED + i] = 0.0
            for j in range(margin[VARYING]):
                change = p[margin[DRIFT] + j * periods + period]
                column = data.design[data.varying[margin[FIRST_VARYING] + j], first:]
                for i in range(size):
                    own[OFFSET + i] += change * column[i]
            for i in range(padded(size)):
                own[FACTOR + i] = exp(own[OFFSET + i])
            if period == 0:
                for i in range(size):
                    own[CARRIED + i] = 0.0
                continue
            both, start = at_cuts[ROW + (period - 1) * PERIOD_ROWS :], at_cuts[period - 1]
            for i in range(size):
                fall = both[FACTOR + i] - both[PERIOD_ROWS + FACTOR + i]
                both[PERIOD_ROWS + CARRIED + i] = both[CARRIED + i] + fall * start


@compiled
def apply(data: Layout, leg: int, start: int, size: int, s: Floats) -> None:
    """Fill a leg's H and SCALE, and add to SHIFT. SPARE holds the constant hazard ratio."""
    rows, own = s[data.margins[min(leg, 2), DRIFT_ROWS] + ROW :], s[leg * ROW :]
    period = data.period[leg, start:]
    for i in range(size):
        at = uint64(period[i]) * uint64(PERIOD_ROWS) + uint64(i)
        s[SHIFT + i] += rows[at]
        s[SCALE + i] = s[SPARE + i] * rows[at + uint64(FACTOR)]
        own[H1 + i] = s[SPARE + i] * rows[at + uint64(CARRIED)] + s[SCALE + i] * own[BASE1 + i]


@compiled
def collect(data: Layout, leg: int, start: int, event: int, size: int, s: Floats) -> None:
    """Add a leg's slopes to its periods, after `apply`. BY_BASE holds the slope in H."""
    rows, own = s[data.margins[min(leg, 2), DRIFT_ROWS] + ROW :], s[leg * ROW :]
    period = data.period[leg, start:]
    for i in range(size):
        at = uint64(period[i]) * uint64(PERIOD_ROWS) + uint64(i)
        within = s[BY_BASE + i] * s[SCALE + i] * own[BASE1 + i]
        rows[at + uint64(BY_OFFSET)] += event * s[SHARE + i] + within
        rows[at + uint64(BY_CARRIED)] += s[BY_BASE + i] * s[SPARE + i]


@compiled
def add_slopes(data: Layout, p: Floats, by_p: Floats, block: int, s: Floats) -> None:
    """Carry the periods' slopes back to the effects and the baselines, the last period first."""
    first = data.blocks[block, 0]
    for k in range(len(data.margins)):
        margin, reach = data.margins[k], data.reach[block * len(data.margins) + k]
        periods = margin[PERIODS]
        if not periods:
            continue
        at_cuts = s[margin[DRIFT_ROWS] :]
        for period in range(periods - 1, -1, -1):
            own, size = at_cuts[ROW + period * PERIOD_ROWS :], reach[1 + period]
            if period:
                both, start = at_cuts[ROW + (period - 1) * PERIOD_ROWS :], at_cuts[period - 1]
                for i in range(size):
                    slope = both[PERIOD_ROWS + BY_CARRIED + i]
                    before = slope * both[FACTOR + i]
                    after = slope * both[PERIOD_ROWS + FACTOR + i]
                    both[BY_CARRIED + i] += slope
                    both[BY_OFFSET + i] += before * start
                    both[PERIOD_ROWS + BY_OFFSET + i] -= after * start
                    # Nothing reads the offsets again.
                    both[PERIOD_ROWS + OFFSET + i] = before - after
                s[BY_BASE + period - 1] = total_of(own[OFFSET : OFFSET + size])
            for j in range(margin[VARYING]):
                column = data.design[data.varying[margin[FIRST_VARYING] + j], first : first + size]
                by_p[margin[DRIFT] + j * periods + period] += dot(column, own[BY_OFFSET:])
        place = data.place[k, reach[0] : reach[0] + periods - 1]
        position = data.position[k, reach[0] :]
        baselines.add_slopes(margin[FORM], p, by_p, place, position, False, at_cuts, s)
