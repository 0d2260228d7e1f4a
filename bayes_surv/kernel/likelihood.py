"""The log-likelihood and its gradients, in one pass over blocks of subjects that stay in the cache.

The subjects of a block have the same terms, with the same events. Lookups and scatters get loops
of their own, so that the arithmetic between them vectorises.

The argument `rich` is True, or None for a model that `is_plain`. numba leaves out what follows a
test of an argument against None, so the commonest models compile in half the time.
"""

from numba import uint64

from bayes_surv.core.arrays import Array, Floats
from bayes_surv.kernel import baselines, copulas, drift, links, stretches, warps
from bayes_surv.kernel.layout import (
    ABSENT,
    CLUSTERS,
    COPULA,
    CURE,
    EVENT,
    FAMILY,
    FIRST_COLUMN,
    FORM,
    LINK_PLACE,
    LINK_PREDICTOR,
    ONSET,
    PREDICTOR,
    SET_ASIDE,
    SHAPES_PLACE,
    STATES,
    STRETCH_LENGTH,
    Layout,
)
from bayes_surv.kernel.limits import LEAST_SHARE
from bayes_surv.kernel.scratch import (
    BASE1,
    BY_BASE,
    BY_CURE1,
    BY_H1,
    BY_LINEAR1,
    BY_LINK,
    BY_SHAPE1,
    BY_THETA,
    CURE1,
    END,
    H1,
    LINEAR1,
    LINK,
    ODDS1,
    PEAK,
    RATIO1,
    ROW,
    SCALE,
    SHARE,
    SHIFT,
    SIZE,
    SPARE,
    SUM,
    THETA,
    THETA_GRADIENT,
    TOTAL,
    VALUE,
    WEIGHT,
    Rich,
    compiled,
    inlined,
    summing,
)
from bayes_surv.kernel.vector_math import dot, exp, log, padded, total_of


def is_plain(data: Layout) -> bool:
    """Tell whether piecewise-constant hazards are proportional, and independent or Clayton's."""
    margins = data.margins
    further = margins[:, [FAMILY, STRETCH_LENGTH]].any() or (margins[:, CURE] >= 0).any()
    linear = (margins[:, FORM] == baselines.LINEAR).all()
    copula = data.settings[COPULA] in (copulas.INDEPENDENCE, copulas.CLAYTON)
    return bool(len(margins) < 3 and linear and copula and not further)


@inlined
def log_likelihood(
    data: Layout, p: Floats, by_p: Floats, weights: Floats, pointwise: Floats, s: Floats, rich: Rich
) -> float:
    """Return the weighted log-likelihood at `p`, and add its gradients to `by_p`.

    `weights` and `pointwise`, which receives each subject's value times its count, may be empty.
    """
    total = 0.0
    for block in range(len(data.blocks)):
        first, size, term, of_record, of_entry, first_run, run_count, copies = data.blocks[block]
        rows = data.rows[first : first + size]
        runs = data.runs[first_run : first_run + run_count]
        _predict(data, p, runs, first, size, s)
        if rich is not None:
            if len(data.reach):
                drift.prepare(data, p, block, s)
            if len(data.links):
                links.prepare(data, p, block, s)
        counts, constant = data.counts[first:], data.constant[first:]
        for i in range(size):
            s[WEIGHT + i] = counts[i]
            s[TOTAL + i] = constant[i]
        for i in range(size if len(weights) else 0):
            s[WEIGHT + i] *= weights[rows[i]]

        # The record's terms multiply the likelihood, and those for entry divide it.
        for count, power in ((of_record, 1.0), (of_entry, -1.0)):
            if count == 1 and copies == 1:
                _add_term(data, p, by_p, term, power, size, s, rich)
            elif count:
                _add_sum(data, p, by_p, term, count, power, size, copies, s, rich)
            term += count

        if rich is not None:
            if len(data.reach):
                drift.add_gradients(data, p, by_p, block, s)
            if len(data.links):
                links.add_gradients(data, p, by_p, block, s)
        _add_predictor_gradients(data, by_p, runs, first, size, s)
        total += dot(s[WEIGHT : WEIGHT + size], s[TOTAL:])
        for i in range(size if len(pointwise) else 0):
            pointwise[rows[i]] = copies * counts[i] * s[TOTAL + i]
    return total


@inlined
def _predict(data: Layout, p: Floats, runs: Array, first: int, size: int, s: Floats) -> None:
    """Fill the linear predictors, the hazard ratios and theta, and clear what is added to."""
    link = p[data.settings[LINK_PLACE]]
    for i in range(size):
        s[LINK + i] = link
        s[BY_LINK + i] = 0.0
    for k in range(len(data.margins)):
        margin = s[k * ROW :]
        for i in range(size):
            margin[LINEAR1 + i] = 0.0
            margin[BY_LINEAR1 + i] = 0.0
        for i in range(size if data.margins[k, CURE] >= 0 else 0):
            margin[CURE1 + i] = p[data.margins[k, CURE]]
            margin[BY_CURE1 + i] = 0.0
        if data.margins[k, CLUSTERS] >= 0:
            for cluster, start, stop in runs:
                effect = p[data.margins[k, CLUSTERS] + cluster]
                for i in range(uint64(start), uint64(stop)):
                    margin[uint64(LINEAR1) + i] = effect
    for place, row, k in data.coefficients:
        beta, column, predictor = p[place], data.design[row, first:], s[LINEAR1 + k * ROW :]
        for i in range(size):
            predictor[i] += beta * column[i]
    for place, row, k in data.by_cluster:
        column, predictor = data.design[row, first:], s[LINEAR1 + k * ROW :]
        for cluster, start, stop in runs:
            effect = p[place + cluster * len(data.by_cluster)]
            for i in range(uint64(start), uint64(stop)):
                predictor[i] += effect * column[i]
    for term, k in enumerate(data.grouped):
        places, predictor = data.groups[term, first:], s[LINEAR1 + k * ROW :]
        for i in range(size):
            predictor[i] += p[places[i]]
    for k in range(len(data.margins)):
        margin = s[k * ROW :]
        for i in range(padded(size)):
            margin[RATIO1 + i] = exp(margin[LINEAR1 + i])
        for i in range(padded(size) if data.margins[k, CURE] >= 0 else 0):
            margin[ODDS1 + i] = exp(margin[CURE1 + i])
    if data.settings[COPULA] != copulas.INDEPENDENCE:
        varies = len(data.coefficients) > 0 and data.coefficients[-1, PREDICTOR] == LINK_PREDICTOR
        copulas.set_theta(data.settings[COPULA], data.curve, s, padded(size) if varies else 1)
        theta, gradient = s[THETA], s[THETA_GRADIENT]
        for i in range(0 if varies else padded(size)):
            s[THETA + i] = theta
            s[THETA_GRADIENT + i] = gradient


@inlined
def _add_predictor_gradients(
    data: Layout, by_p: Floats, runs: Array, first: int, size: int, s: Floats
) -> None:
    for place, row, k in data.coefficients:
        by_p[place] += dot(data.design[row, first : first + size], s[BY_LINEAR1 + k * ROW :])
    for place, row, k in data.by_cluster:
        column, gradients = data.design[row, first:], s[BY_LINEAR1 + k * ROW :]
        for i in range(size):
            s[SPARE + i] = column[i] * gradients[i]
        _add_by_run(by_p[place:], len(data.by_cluster), runs, s[SPARE:])
    for term, k in enumerate(data.grouped):
        places, gradients = data.groups[term, first:], s[BY_LINEAR1 + k * ROW :]
        for i in range(size):
            by_p[places[i]] += gradients[i]
    by_p[data.settings[LINK_PLACE]] += total_of(s[BY_LINK : BY_LINK + size])
    for k in range(len(data.margins)):
        if data.margins[k, CLUSTERS] >= 0:
            _add_by_run(by_p[data.margins[k, CLUSTERS] :], 1, runs, s[BY_LINEAR1 + k * ROW :])
        if data.margins[k, CURE] >= 0:
            by_p[data.margins[k, CURE]] += total_of(s[BY_CURE1 + k * ROW :][:size])


@inlined
def _add_term(
    data: Layout, p: Floats, by_p: Floats, term: int, power: float, size: int, s: Floats, rich: Rich
) -> None:
    """Multiply the subjects' likelihoods by a term to the given `power`."""
    _evaluate(data, p, term, size, s, rich)
    for i in range(size):
        s[TOTAL + i] += power * s[VALUE + i]
        s[SHARE + i] = power * s[WEIGHT + i]
    _add_gradients(data, p, by_p, term, size, s, rich)


@inlined
def _add_sum(
    data: Layout,
    p: Floats,
    by_p: Floats,
    first: int,
    count: int,
    power: float,
    size: int,
    copies: int,
    s: Floats,
    rich: Rich,
) -> None:
    """Multiply the subjects' likelihoods by a weighted sum of `count` terms to a `power`."""
    kept = data.settings[SET_ASIDE]
    for j in range(count):
        _evaluate(data, p, first + j, size, s, rich)
        _copy(s[VALUE:], s[END + j * kept :], kept, size)
        for i in range(size):
            s[PEAK + i] = s[VALUE + i] if j == 0 else max(s[PEAK + i], s[VALUE + i])
    _pool(s[PEAK:], size, copies, True)
    # Each term's log becomes its weighted value, in units of the largest term.
    for i in range(size):
        s[SUM + i] = 0.0
        s[SIZE + i] = 0.0
    for j in range(count):
        value = s[END + j * kept :]
        factor = data.factor[data.terms[first + j, FIRST_COLUMN] :]
        for i in range(size):
            value[i] = factor[i] * exp(value[i] - s[PEAK + i])
        for i in range(size):
            s[SUM + i] += value[i]
            s[SIZE + i] += abs(value[i])
    _pool(s[SUM:], size, copies, False)
    _pool(s[SIZE:], size, copies, False)
    for i in range(size):
        s[TOTAL + i] += (
            power / copies * (s[PEAK + i] + log(max(s[SUM + i], LEAST_SHARE * s[SIZE + i])))
        )
    for j in range(count):
        _copy(s[END + j * kept :], s[VALUE:], kept, size)
        for i in range(size):
            held = s[SUM + i] < LEAST_SHARE * s[SIZE + i]
            share = abs(s[VALUE + i]) / s[SIZE + i] if held else s[VALUE + i] / s[SUM + i]
            s[SHARE + i] = power * share * s[WEIGHT + i]
        _add_gradients(data, p, by_p, first + j, size, s, rich)


@inlined
def _evaluate(data: Layout, p: Floats, term: int, size: int, s: Floats, rich: Rich) -> None:
    """Fill VALUE with the log of a term, and the rows after it with what its gradients need."""
    start = data.terms[term, FIRST_COLUMN]
    for i in range(size):
        s[VALUE + i] = 0.0
    for leg in range(len(data.place)):
        k, state = min(leg, 2), data.terms[term, STATES + leg]
        of_leg, margin = s[leg * ROW :], s[k * ROW :]
        if state == ABSENT:
            for i in range(size):
                of_leg[H1 + i] = 0.0
            continue
        place, position = data.place[leg, start : start + size], data.position[leg, start:]
        baselines.evaluate(
            data.margins[k, FORM], p, place, position, state == EVENT, of_leg[BASE1:], s, rich
        )
        if _is_constant(data, k):
            for i in range(size):
                of_leg[H1 + i] = margin[RATIO1 + i] * of_leg[BASE1 + i]
        elif rich is not None:
            _shifted(data, p, leg, start, size, s)
            for i in range(size if state == EVENT else 0):
                s[VALUE + i] += s[SHIFT + i]
            if warps.has_warp(data, k):
                warps.apply(data, p, leg, start, state == EVENT, size, s)
        for i in range(size if state == EVENT else 0):
            s[VALUE + i] += margin[LINEAR1 + i]
        for i in range(size if leg > 1 else 0):
            s[VALUE + i] += _direction(leg) * of_leg[H1 + i]
    d1, d2 = data.terms[term, STATES], data.terms[term, STATES + 1]
    shapes = p[data.settings[SHAPES_PLACE] :]
    copulas.add_log_term(_copula(data, term), float(d1), float(d2), shapes, s, padded(size), rich)


@inlined
def _add_gradients(
    data: Layout, p: Floats, by_p: Floats, term: int, size: int, s: Floats, rich: Rich
) -> None:
    """Carry the gradients of a term, times SHARE, back to the baselines and the predictors."""
    start, copula = data.terms[term, FIRST_COLUMN], _copula(data, term)
    for i in range(size if copula != copulas.INDEPENDENCE else 0):
        s[BY_LINK + i] += s[SHARE + i] * s[BY_THETA + i] * s[THETA_GRADIENT + i]
    for k in range(2 if copula == copulas.ASYMMETRIC else 0):
        gradients = s[BY_SHAPE1 + k * ROW :]
        by_p[data.settings[SHAPES_PLACE] + k] += dot(s[SHARE : SHARE + size], gradients)
    for leg in range(len(data.place)):
        k, state = min(leg, 2), data.terms[term, STATES + leg]
        of_leg, margin = s[leg * ROW :], s[k * ROW :]
        if state == ABSENT:
            continue
        if leg < 2 and _is_constant(data, k):
            for i in range(size):
                s[BY_BASE + i] = s[SHARE + i] * of_leg[BY_H1 + i] * margin[RATIO1 + i]
            for i in range(size):
                margin[BY_LINEAR1 + i] += state * s[SHARE + i] + s[BY_BASE + i] * of_leg[BASE1 + i]
        elif rich is not None:
            _add_shifted_gradients(data, p, by_p, leg, term, size, s)
        place, position = data.place[leg, start : start + size], data.position[leg, start:]
        baselines.add_gradients(
            data.margins[k, FORM], p, by_p, place, position, state == EVENT, of_leg[BASE1:], s, rich
        )


@compiled
def _shifted(data: Layout, p: Floats, leg: int, start: int, size: int, s: Floats) -> None:
    """Fill a leg's H, SCALE and SHIFT, where its log hazard ratio differs from term to term."""
    k = min(leg, 2)
    of_leg, margin = s[leg * ROW :], s[k * ROW :]
    for i in range(size):
        s[SHIFT + i] = 0.0
        s[SPARE + i] = margin[RATIO1 + i]
    if data.margins[k, ONSET] >= 0:
        coefficient, onset = p[data.margins[k, ONSET]], data.onset[start:]
        for i in range(size):
            s[SHIFT + i] = coefficient * onset[i]
        for i in range(padded(size)):
            s[SPARE + i] *= exp(s[SHIFT + i])
    if data.margins[k, STRETCH_LENGTH]:
        stretches.apply(data, leg, start, size, s)
        return
    for i in range(size):
        s[SCALE + i] = s[SPARE + i]
        of_leg[H1 + i] = s[SPARE + i] * of_leg[BASE1 + i]


@compiled
def _add_shifted_gradients(
    data: Layout, p: Floats, by_p: Floats, leg: int, term: int, size: int, s: Floats
) -> None:
    """Fill BY_BASE, and add to the predictors' gradients, for a leg that `_shifted` evaluates."""
    k, start, state = min(leg, 2), data.terms[term, FIRST_COLUMN], data.terms[term, STATES + leg]
    of_leg, margin = s[leg * ROW :], s[k * ROW :]
    _shifted(data, p, leg, start, size, s)
    # Until its last line, BY_BASE holds the gradient in H, and SHIFT that in the log hazard ratio.
    for i in range(size):
        s[BY_BASE + i] = s[SHARE + i] * (of_leg[BY_H1 + i] if leg < 2 else _direction(leg))
    if warps.has_warp(data, k):
        warps.carry_back(data, p, by_p, leg, start, state, size, s)
    for i in range(size):
        s[SHIFT + i] = state * s[SHARE + i] + s[BY_BASE + i] * of_leg[H1 + i]
    for i in range(size):
        margin[BY_LINEAR1 + i] += s[SHIFT + i]
    if data.margins[k, ONSET] >= 0:
        by_p[data.margins[k, ONSET]] += dot(data.onset[start : start + size], s[SHIFT:])
    if data.margins[k, STRETCH_LENGTH]:
        stretches.collect(data, leg, start, state, size, s)
    for i in range(size):
        s[BY_BASE + i] *= s[SCALE + i]


@inlined
def _is_constant(data: Layout, k: int) -> bool:
    """Tell whether margin k is its baseline times one hazard ratio for each subject."""
    constant = data.margins[k, STRETCH_LENGTH] == 0
    return constant and data.margins[k, ONSET] < 0 and not warps.has_warp(data, k)


@inlined
def _direction(leg: int) -> float:
    """Return the gradient of a term's log in the H of a leg after the first event."""
    return -1.0 if leg == 2 else 1.0


@inlined
def _copula(data: Layout, term: int) -> int:
    alone = min(data.terms[term, STATES], data.terms[term, STATES + 1]) == ABSENT
    return copulas.INDEPENDENCE if alone else data.settings[COPULA]


@compiled
def _pool(values: Floats, size: int, copies: int, largest: bool) -> None:
    """Give all copies of a subject the sum of their values, or the `largest`."""
    for start in range(0, size if copies > 1 else 0, copies):
        pooled = values[start]
        for i in range(start + 1, start + copies):
            pooled = max(pooled, values[i]) if largest else pooled + values[i]
        for i in range(start, start + copies):
            values[i] = pooled


@inlined
def _copy(source: Floats, target: Floats, length: int, size: int) -> None:
    """Copy a term's results."""
    for row in range(0, length, ROW):
        one, other = source[row:], target[row:]
        for i in range(size):
            other[i] = one[i]


@summing
def _add_by_run(totals: Floats, stride: int, runs: Array, values: Floats) -> None:
    for cluster, start, stop in runs:
        total = 0.0
        for i in range(uint64(start), uint64(stop)):
            total += values[i]
        totals[stride * cluster] += total
