"""Effects that change with time, for a block of subjects who share their strata.

Each period is a stretch, as `stretches.py` describes. Its rows have a place for every subject.
"""

from bayes_surv.core.arrays import Floats
from bayes_surv.kernel import baselines
from bayes_surv.kernel.layout import (
    DRIFT,
    FIRST_CUT,
    FIRST_SUBJECT,
    FIRST_VARYING,
    FORM,
    PERIODS,
    REACHED,
    STRETCH_ROWS,
    VARYING,
    Layout,
)
from bayes_surv.kernel.scratch import BY_BASE, ROW, compiled
from bayes_surv.kernel.vector_math import dot, exp, padded, total_of

# Each period has these rows, in the order of `stretches.rows`. The first one's last holds every E.
OFFSET, FACTOR, CARRIED, BY_OFFSET, BY_CARRIED, EDGES, PERIOD_ROWS = range(0, 7 * ROW, ROW)


@compiled
def prepare(data: Layout, p: Floats, block: int, s: Floats) -> None:
    """Fill each period's rows for the subjects who reach it, and clear its gradients."""
    first = data.blocks[block, FIRST_SUBJECT]
    for k in range(len(data.margins)):
        margin, reach = data.margins[k], data.reach[block * len(data.margins) + k]
        periods = margin[PERIODS]
        if not periods:
            continue
        rows = s[margin[STRETCH_ROWS] :]
        at_cuts = rows[EDGES:]
        place = data.place[k, reach[FIRST_CUT] : reach[FIRST_CUT] + periods - 1]
        baselines.evaluate(
            margin[FORM], p, place, data.position[k, reach[FIRST_CUT] :], False, at_cuts, s, True
        )
        for period in range(periods):
            current, size = rows[period * PERIOD_ROWS :], reach[REACHED + period]
            for i in range(size):
                current[OFFSET + i] = 0.0
                current[BY_OFFSET + i] = 0.0
                current[BY_CARRIED + i] = 0.0
            for j in range(margin[VARYING]):
                change = p[margin[DRIFT] + j * periods + period]
                column = data.design[data.varying[margin[FIRST_VARYING] + j], first:]
                for i in range(size):
                    current[OFFSET + i] += change * column[i]
            for i in range(padded(size)):
                current[FACTOR + i] = exp(current[OFFSET + i])
            if period == 0:
                for i in range(size):
                    current[CARRIED + i] = 0.0
                continue
            both, start = rows[(period - 1) * PERIOD_ROWS :], at_cuts[period - 1]
            for i in range(size):
                fall = both[FACTOR + i] - both[PERIOD_ROWS + FACTOR + i]
                both[PERIOD_ROWS + CARRIED + i] = both[CARRIED + i] + fall * start


@compiled
def add_gradients(data: Layout, p: Floats, by_p: Floats, block: int, s: Floats) -> None:
    """Carry the periods' gradients back to the effects and the baselines, the last period first."""
    first = data.blocks[block, FIRST_SUBJECT]
    for k in range(len(data.margins)):
        margin, reach = data.margins[k], data.reach[block * len(data.margins) + k]
        periods = margin[PERIODS]
        if not periods:
            continue
        rows = s[margin[STRETCH_ROWS] :]
        at_cuts = rows[EDGES:]
        for period in range(periods - 1, -1, -1):
            current, size = rows[period * PERIOD_ROWS :], reach[REACHED + period]
            if period:
                both, start = rows[(period - 1) * PERIOD_ROWS :], at_cuts[period - 1]
                for i in range(size):
                    gradient = both[PERIOD_ROWS + BY_CARRIED + i]
                    before = gradient * both[FACTOR + i]
                    after = gradient * both[PERIOD_ROWS + FACTOR + i]
                    both[BY_CARRIED + i] += gradient
                    both[BY_OFFSET + i] += before * start
                    both[PERIOD_ROWS + BY_OFFSET + i] -= after * start
                    # Nothing reads the offsets again.
                    both[PERIOD_ROWS + OFFSET + i] = before - after
                s[BY_BASE + period - 1] = total_of(current[OFFSET : OFFSET + size])
            for j in range(margin[VARYING]):
                column = data.design[data.varying[margin[FIRST_VARYING] + j], first : first + size]
                by_p[margin[DRIFT] + j * periods + period] += dot(column, current[BY_OFFSET:])
        place = data.place[k, reach[FIRST_CUT] : reach[FIRST_CUT] + periods - 1]
        position = data.position[k, reach[FIRST_CUT] :]
        baselines.add_gradients(margin[FORM], p, by_p, place, position, False, at_cuts, s, True)
