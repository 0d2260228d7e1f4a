"""The priors and changes of variables of `model.laws`, with their gradients worked by hand."""

import math

import numpy as np

from bayes_surv.components.defaults import LEVEL_SD
from bayes_surv.core.arrays import Array, Floats
from bayes_surv.model.laws import SHIFT_PRECISION
from bayes_surv.model.tuned.subjects_kernel import add_subjects, internal

# Entries of `slots`: where a parameter starts in the coordinates, or -1 if it is absent or fixed.
ETA, FRAILTY, ALPHA, TAU, VARYING = range(5)
# Entries of `numbers`.
ETA_UNIT, ETA_SHAPE, ETA_RATE, FIXED_LINK, TAU_A, TAU_B = range(6)
ALPHA_MEAN, ALPHA_PRECISION, ALPHA_EVENTS = range(6, 9)
# Columns of `walks` and `walk_numbers`, which have a row per endpoint.
ROUGHNESS, RATES, FIRST_CELL, PIECES = range(4)
CENTRE, EVENTS, ROUGHNESS_UNIT = range(3)
# Rows of `pieces` and of `clusters`.
WIDTH, COUNT, STIFFNESS = range(3)
OBSERVED, EXPECTED, SHARE = range(3)


@internal
def _gamma_constant(k: float) -> tuple[float, float]:
    """Return k log k - k - log Gamma(k) and its slope, by Stirling's series."""
    value, slope = 0.0, 0.0
    while k < 15.0:
        step = math.log1p(1.0 / k)
        value, slope, k = value + 1.0 - (k + 1.0) * step, slope + 1.0 / k - step, k + 1.0
    r = 1.0 / k
    s = r * r
    value += 0.5 * math.log(k / (2 * math.pi)) - r * (
        1 / 12 - s * (1 / 360 - s * (1 / 1260 - s / 1680))
    )
    return value, slope + r / 2 + s * (1 / 12 - s * (1 / 120 - s * (1 / 252 - s / 240)))


@internal
def log_posterior(
    x: Floats,
    gradient: Floats,
    slots: Array,
    numbers: Floats,
    normal: Floats,
    walks: Array,
    walk_numbers: Floats,
    pieces: Floats,
    modes: Floats,
    clusters: Floats,
    index: Array,
    outcome: Floats,
    design: Floats,
    terms: Array,
    units: Floats,
) -> float:
    """Return the log posterior at the coordinates `x`, up to a constant, and fill `gradient`."""
    total = 0.0
    for i in range(len(x)):  # the priors that are Normal in these coordinates
        gradient[i] = (normal[0, i] - x[i]) * normal[1, i]
        total += 0.5 * gradient[i] * (x[i] - normal[0, i])
    alpha, alpha_unit, mean_w = numbers[ALPHA_MEAN], 0.0, 0.0
    link = x[slots[TAU]] if slots[TAU] >= 0 else numbers[FIXED_LINK]

    # Frailties from their coordinates.
    groups, z = clusters.shape[1], x[max(slots[FRAILTY], 0) :]
    work = np.zeros((5, groups + 1))
    w, by_w, root, u, u_alpha = work[0], work[1], work[2], work[3], work[4]
    k, precision, common, spread, mass, fold1, fold2 = 1.0, 0.0, 0.0, 0.0, 0.0, 1.0, 1.0
    if groups:
        k = math.exp(-x[slots[ETA]]) / numbers[ETA_UNIT]
        for i in range(groups):
            own = k + clusters[OBSERVED, i]
            root[i] = math.sqrt(own)
            w[i] = math.log(own / (k + clusters[EXPECTED, i])) + z[i] / root[i]
            u[i] = math.exp(w[i])
            precision, common, mass = precision + own, common + root[i] * z[i], mass + u[i]
            total -= math.log(root[i])
        common /= math.sqrt(precision)
        spread = 1.0 / math.sqrt(k * groups + SHIFT_PRECISION)
        shift = common * spread - math.log(mass / groups)
        factor, fold1, fold2 = math.exp(shift), 0.0, 0.0
        mass *= factor
        for i in range(groups):
            w[i], u[i] = w[i] + shift, u[i] * factor
            mean_w += clusters[SHARE + 1, i] * w[i]
        if slots[ALPHA] >= 0:
            information = numbers[ALPHA_PRECISION]
            for i in range(groups):
                information += numbers[ALPHA_EVENTS] * clusters[SHARE + 1, i] * (w[i] - mean_w) ** 2
            alpha_unit = 1.0 / math.sqrt(information)
            alpha += alpha_unit * x[slots[ALPHA]]
        for i in range(groups):
            u_alpha[i] = math.exp(alpha * w[i]) * clusters[SHARE + 1, i]
            fold1, fold2 = fold1 + u[i] * clusters[SHARE, i], fold2 + u_alpha[i]

    # Baselines from theirs. The extra cell is the zero hazard of an absent second endpoint.
    cells, walk = np.zeros((pieces.shape[1] + 1, 4)), np.zeros((3, pieces.shape[1] + 2))
    scale, by_log_rate, by_fold = walk[0], walk[1], walk[2]
    for e in range(len(walks)):
        first, size, slot = walks[e, FIRST_CELL], walks[e, PIECES], walks[e, RATES]
        roughness = walk_numbers[e, ROUGHNESS_UNIT] * math.exp(x[max(walks[e, ROUGHNESS], 0)])
        for m in range(first, first + size):
            scale[m] = 1.0 / math.sqrt(
                walk_numbers[e, EVENTS] + pieces[STIFFNESS, m] / roughness**2
            )
        origin, reached = walk_numbers[e, CENTRE] - math.log(fold2 if e else fold1), 0.0
        for j in range(size):
            log_rate = origin
            for m in range(size):
                log_rate += x[slot + m] * scale[first + m] * modes[first + m, j]
            cells[first + j, 0], cells[first + j, 1] = reached, math.exp(log_rate)
            reached += cells[first + j, 1] * pieces[WIDTH, first + j]
            total += pieces[COUNT, first + j] * log_rate

    value, by_link, by_alpha = add_subjects(
        x,
        gradient,
        w,
        by_w,
        cells,
        alpha,
        link,
        slots[VARYING] > 0,
        index,
        outcome,
        design,
        terms,
        units,
    )
    total += value

    # Back through the baselines.
    for e in range(len(walks)):
        first, size, slot = walks[e, FIRST_CELL], walks[e, PIECES], walks[e, RATES]
        roughness = walk_numbers[e, ROUGHNESS_UNIT] * math.exp(x[max(walks[e, ROUGHNESS], 0)])
        level = x[slot] * scale[first] * modes[first, 0] - math.log(fold2 if e else fold1)
        total -= 0.5 * (level / LEVEL_SD) ** 2
        later, by_roughness = 0.0, 0.0
        for j in range(first + size - 1, first - 1, -1):
            slope = cells[j, 1] * (cells[j, 3] + later * pieces[WIDTH, j]) + pieces[COUNT, j]
            by_log_rate[j] = slope - level / LEVEL_SD**2 / size
            by_fold[e] -= by_log_rate[j]
            later += cells[j, 2]
        for m in range(size):
            step, stiffness = scale[first + m], pieces[STIFFNESS, first + m] / roughness**2
            mode = x[slot + m] * step
            by_mode = -stiffness * mode
            for j in range(size):
                by_mode += by_log_rate[first + j] * modes[first + m, j]
            gradient[slot + m] += by_mode * step
            if m:
                total += math.log(step / roughness) - 0.5 * stiffness * mode**2
                by_roughness += stiffness * (mode**2 + step**2 * (1.0 + by_mode * mode)) - 1.0
        gradient[max(walks[e, ROUGHNESS], 0)] += by_roughness

    # Back through the frailties.
    if groups:
        constant, by_k = _gamma_constant(k)
        total += groups * constant + math.log(math.sqrt(precision) * spread)
        by_k, by_shift = groups * (by_k + 0.5 / precision - 0.5 * spread**2), 0.0
        for i in range(groups):
            rise = math.expm1(w[i])
            total, by_k = total + k * (w[i] - rise), by_k + w[i] - rise
            second = by_fold[1] * u_alpha[i] / fold2
            by_w[i] += by_fold[0] * u[i] * clusters[SHARE, i] / fold1 + alpha * second - k * rise
            by_alpha, by_shift = by_alpha + second * w[i], by_shift + by_w[i]
        if slots[ALPHA] >= 0:
            offset = alpha - numbers[ALPHA_MEAN]
            total += math.log(alpha_unit) - 0.5 * numbers[ALPHA_PRECISION] * offset**2
            by_alpha -= numbers[ALPHA_PRECISION] * offset
            gradient[slots[ALPHA]] += by_alpha * alpha_unit
            pull = (1.0 + by_alpha * offset) * alpha_unit**2 * numbers[ALPHA_EVENTS]
            for i in range(groups):
                by_w[i] -= pull * clusters[SHARE + 1, i] * (w[i] - mean_w)
        by_common = by_shift * spread / math.sqrt(precision)
        by_k -= 0.5 * groups * by_shift * common * spread * (spread**2 + 1.0 / precision)
        for i in range(groups):
            by_rough, inverse = by_w[i] - by_shift * u[i] / mass, 1.0 / root[i]
            gradient[slots[FRAILTY] + i] += by_rough * inverse + by_common * root[i]
            moved = inverse**2 * (1.0 - 0.5 * z[i] * inverse) - 1.0 / (k + clusters[EXPECTED, i])
            by_k += by_rough * moved + 0.5 * inverse * (by_common * z[i] - inverse)
        total += numbers[ETA_SHAPE] * x[slots[ETA]] - numbers[ETA_RATE] / k
        gradient[slots[ETA]] += numbers[ETA_SHAPE] - numbers[ETA_RATE] / k - k * by_k
    if slots[TAU] >= 0:
        both = numbers[TAU_A] + numbers[TAU_B]
        total += numbers[TAU_A] * link - both * math.log1p(math.exp(link))
        gradient[slots[TAU]] += by_link + numbers[TAU_A] - both / (1.0 + math.exp(-link))
    return total
