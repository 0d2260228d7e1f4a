"""One time for each interval, where defaults need one. The likelihood never reads these."""

from collections.abc import Sequence
from itertools import zip_longest

import numpy as np

from bayes_surv.components.baselines.cuts import thinning_out
from bayes_surv.components.baselines.piecewise import Piecewise
from bayes_surv.components.baselines.with_start import WithStart, after_start
from bayes_surv.core.arrays import Floats
from bayes_surv.data.recording import Grid
from bayes_surv.data.spells import Spell, spells
from bayes_surv.data.subjects import NO_ORDER, Intervals
from bayes_surv.spec.endpoint import Endpoint
from bayes_surv.spec.model import Model

# Its multiples, less their whole parts, fill the unit interval evenly however many are taken.
_GOLDEN = (5**0.5 - 1) / 2
# Each period of an effect that changes with time costs about a quarter of a plain gradient.
_MOST_PERIODS = 8


def spread_times(intervals: Intervals) -> Floats:
    """Return (endpoints, n) times with the events spread evenly over their intervals."""
    times = intervals.lower.copy()
    for time, upper, bounded in zip(times, intervals.upper, intervals.bounded, strict=True):
        rows = np.flatnonzero(bounded)
        rows = rows[np.lexsort([upper[rows], time[rows]])]
        shares = (0.5 + _GOLDEN * np.arange(len(rows))) % 1
        time[rows] += shares * (upper[rows] - time[rows])
    ordered = np.flatnonzero(intervals.ahead != NO_ORDER)
    times[1 - intervals.ahead[ordered], ordered] = times[:, ordered].max(axis=0)
    return times


def typical_spells(model: Model, intervals: Intervals, for_cuts: bool = False) -> list[Spell]:
    """Return each hazard's spells. On a grid, times `for_cuts` are the ends of their periods."""
    event = np.isfinite(intervals.upper)
    time = spread_times(intervals)
    for k, endpoint in enumerate(model.endpoints):
        if for_cuts and endpoint.time_lower is None:
            time[k] = np.where(event[k], intervals.upper[k], intervals.lower[k])
    return spells(model, time, event, intervals.entered[-1])


def resolve_hazards(
    model: Model, for_cuts: Sequence[Spell], grids: Sequence[Grid | None]
) -> tuple[Model, tuple[tuple[float, ...], ...]]:
    """Return `model` with its cut points or knots, and each hazard's shares of events by period.

    `for_cuts` has each hazard's spells. The endpoints' `grids` tell which of them have events at
    time 0 that need a probability.
    """
    hazards = []
    shares = []
    outside = _outside_times(model)
    for hazard, spell, grid in zip_longest(model.hazards, for_cuts, grids):
        time, event, _ = spell
        instant = grid.instant if grid else 0.0
        hazard = _resolve(hazard, spell.take((time > instant) | (event & (instant == 0))), instant)
        if len(outside) and time.any():
            hazard = hazard.replace(baseline=hazard.baseline.reaching(outside, thinning_out(time)))
        hazards.append(hazard)
        periods = hazard.periods
        period, _ = periods.locate(time[event])
        # The small addition keeps a period without events in the walk.
        counts = np.bincount(period, minlength=len(periods.labels)) + 0.01
        shares.append(tuple((counts / counts.sum()).tolist()))
    return model.with_hazards(with_starts(hazards, grids)), tuple(shares)


def with_starts(hazards: Sequence[Endpoint], grids: Sequence[Grid | None]) -> list[Endpoint]:
    """Return the `hazards`, with a probability at time 0 for just those whose grids need one."""
    started = []
    for hazard, grid in zip_longest(hazards, grids):
        baseline = after_start(hazard.baseline)
        if grid and grid.instant:
            baseline = WithStart(baseline, grid.instant)
        started.append(hazard.replace(baseline=baseline))
    return started


def informed_until(model: Model, for_cuts: Sequence[Spell]) -> tuple[float, ...]:
    """Return the time on each hazard's clock at which the subjects and outside counts thin out."""
    outside = _outside_times(model).max(initial=0.0)
    ends = [thinning_out(spell.time) for spell in for_cuts]
    return tuple(max(end or max(ends), float(outside)) for end in ends)


def _outside_times(model: Model) -> Floats:
    tables = [endpoint.external for endpoint in model.endpoints if endpoint.external]
    return np.unique(np.concatenate([[], *(table.counts[:2].ravel() for table in tables)]))


def _resolve(hazard: Endpoint, spell: Spell, instant: float) -> Endpoint:
    baseline = after_start(hazard.baseline)
    if not spell.time[spell.event].any() and not baseline.defined:
        baseline = Piecewise(cuts=())
    baseline = baseline.resolve(*spell)
    if hazard.tve_cuts is not None or not hazard.has_tve:
        return hazard.replace(baseline=baseline)
    pieces = baseline
    if not isinstance(pieces, Piecewise) or not pieces.cuts:
        pieces = Piecewise().resolve(*spell) if spell.event.any() else Piecewise(cuts=())
    starts = pieces.starts
    kept = np.unique(np.arange(_MOST_PERIODS) * len(starts) // _MOST_PERIODS)
    return hazard.replace(baseline=baseline, tve_cuts=np.union1d(starts[kept], instant).tolist())
