"""The search for the step of a grid in event times."""

from collections.abc import Sequence

import numpy as np

from bayes_surv.core.arrays import Bools, Floats
from bayes_surv.core.times import UNITS

# Calendar months counted in days stray from their mean by up to a tenth of a month.
NOISE = 0.11
ON_GRID = 0.99
# A grid is coarse when its step exceeds this share of the median event time.
_COARSE = 0.02
_MIN_TIES = 10
_MIN_TIED_SHARE = 0.2
_SAMPLE = 1_000
_GAPS = 12
_CONVERSIONS = np.unique([a / b for a in UNITS.values() for b in UNITS.values()])


def off_grid(times: Floats, step: float | Floats) -> Bools:
    """Mark the times that are further from a multiple of `step` than rounding explains."""
    period = np.round(times / step)
    return (np.abs(times / step - period) > NOISE) | ((period == 0) & (times > 0))


def find_step(observed: Sequence[Floats], coarse_only: bool = True) -> float | None:
    """Return the step of the grid that the event times of one or more endpoints share, if any.

    They lie on a grid if 99% of them do, within rounding. It is coarse if its step is over 2% of
    their median, and at least 10 of them, and a fifth, repeat an earlier time.
    """
    pooled = np.sort(np.concatenate([[], *observed]))
    positive = pooled[pooled > 0]
    if not len(positive) or (coarse_only and not _count_ties(observed)):
        return None
    least = _COARSE * np.median(pooled) if coarse_only else 0.0
    sample = positive[np.linspace(0, len(positive) - 1, min(len(positive), _SAMPLE)).astype(int)]
    with np.errstate(all="ignore"):
        steps = _candidate_steps(sample, max(least, sample[-1] * 1e-9))
        # The sample only screens the candidates, so it is allowed twice the misses.
        plausible = steps[off_grid(sample, steps[:, None]).mean(axis=1) <= 2 * (1 - ON_GRID)]
        for step in plausible.tolist():
            if not _lies_on(positive, step):
                continue
            ties = _count_ties([np.round(row / step) for row in observed])
            if coarse_only and ties < max(_MIN_TIES, _MIN_TIED_SHARE * len(pooled)):
                return None
            return _tidy(step, positive)
    return None


def _candidate_steps(sample: Floats, least: float) -> Floats:
    """Return steps above `least`, largest first: gaps and unit conversions, fitted to the data."""
    values, weights = np.unique(sample, return_counts=True)
    gaps = np.diff(values, prepend=0)
    wide = np.flatnonzero(gaps > 0.8 * least)
    guesses = np.r_[gaps[wide[:_GAPS]], np.unique(gaps[wide])[:_GAPS], _CONVERSIONS]
    steps = np.unique(guesses[(guesses > 0.8 * least) & (guesses < 1.2 * values[-1])])
    # A rough step miscounts the periods of late times, so it is refined on ever more of them.
    for reach in (2, 4, 8, 16, 32, 128, np.inf):
        periods = np.round(values / steps[:, None])
        periods *= (periods <= reach) & ~off_grid(values, steps[:, None])
        total = periods**2 @ weights
        steps = np.where(total > 0, periods @ (weights * values) / total, steps)
    return np.unique(steps[steps > least * (1 + 1e-9)])[::-1]


def _lies_on(times: Floats, step: float) -> bool:
    on = ~off_grid(times, step)
    if on.mean() < ON_GRID:
        return False
    periods = np.round(times[on] / step)
    exact = np.allclose(periods * step, times[on], rtol=1e-9, atol=0)
    # A few values lie near the multiples of some step by chance.
    return len(np.unique(periods)) >= (2 if exact else 5)


def _tidy(step: float, times: Floats) -> float:
    """Return the unit conversion that `step` estimates, if any, or else `step` less its fuzz."""
    nearest = float(_CONVERSIONS[np.argmin(np.abs(np.log(_CONVERSIONS / step)))])
    if abs(nearest / step - 1) < 2e-3 and _lies_on(times, nearest):
        errors = [np.abs(times - np.round(times / s) * s).mean() for s in (nearest, step)]
        if errors[0] <= 1.5 * errors[1] + 1e-12 * step:
            return nearest
    return float(f"{step:.12g}")


def _count_ties(observed: Sequence[Floats]) -> int:
    return sum(len(row) - len(np.unique(row)) for row in observed)
