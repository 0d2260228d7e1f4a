"""Past the data, a flexible baseline follows part of its recent trend, and wanders from that.

With m the last time for which the fitted hazard stands, g the slope of the draw's own log hazard
over the last three quarters of the data, and z a standard Normal score,

    log h(t) = log h(m) + a random walk + Phi(z) * g * m * log(t / m)         if g > 0
    log h(t) = log h(m) + a random walk + 0.4 * exp(1.8 z) * g * (t - m)      if g < 0

So a rise slows down. A fall mostly slows too, but may end in a plateau. Neither turns round, except
by the walk. The numbers were chosen by their interval scores in `validation/tails.py`.

The random numbers are a function of the fit's seed, the hazard and the draw's position. So a
prediction is the same every time, and no row depends on the others.
"""

from dataclasses import replace

import numpy as np
import scipy

from bayes_surv.analysis.prediction.clusters import normal_scores
from bayes_surv.components import defaults
from bayes_surv.components.baselines.continued import continued
from bayes_surv.core.arrays import Floats, Ints
from bayes_surv.data.resolved import ResolvedModel
from bayes_surv.inference.settings import child_seed
from bayes_surv.model.margins import Values, baseline_parameters
from bayes_surv.spec.changes import with_hazards

_STREAM = 7
# The pieces' edges, as multiples of the time at which the data end. The first pieces are short, so
# that the tail joins the fitted hazard in small steps. The last is open, from 330 times that time.
_EDGES = 1 + (1.35 ** np.arange(29) - 1) / 10
_MIDDLES = (_EDGES[1:] + _EDGES[:-1]) / 2
# The walk's SD is half the fitted roughness, times the root of the log time that has passed.
_STEPS = np.sqrt(np.diff(np.log(_MIDDLES), prepend=0)) / 2
# The median of a fall's persistence, and the SD of its log.
_FALL, _FALL_SD = 0.4, 1.8
# A hazard that has changed by a factor of e^12 is as good as 0, or as good as instant.
_FARTHEST = 12.0


def with_tails(
    resolved: ResolvedModel, values: Values, positions: Ints, seed: int
) -> tuple[ResolvedModel, Values]:
    """Return the model and its draws, which lie at `positions`, with the baselines continued."""
    hazards, values = list(resolved.model.hazards), dict(values)
    for k, end in enumerate(resolved.informed_until):
        hazard = hazards[k]
        if not hazard.baseline.walks_on:
            continue
        strata = np.arange(max(len(resolved.strata[k]), 1))
        scores = normal_scores(child_seed(seed, _STREAM, k) + strata, positions, len(_STEPS) + 2)
        roughness = values.get(hazard.named("roughness"))
        if roughness is None:  # The fit had no walk, so the prior is all that is known of its size.
            mu, sigma = (defaults.ROUGHNESS.parameters[key] for key in ("mu", "sigma"))
            roughness = np.exp(mu + sigma * scores[:, 0, -1])
        times = hazard.baseline.positions_until(end)
        fitted = baseline_parameters(resolved.model, k, values)
        log_h = hazard.baseline.log_hazard(fitted, *np.meshgrid(times, strata))
        walk = roughness[:, None, None] * np.cumsum(_STEPS * scores[..., :-2], axis=-1)
        # Under late entry the data begin there, but for a clock that the first event resets.
        begin = 0.0 if k == 2 and resolved.model.resets_clock else resolved.first_entry
        change = walk + _trend(log_h, times, (begin, end), scores[..., -2:-1])
        tail = np.exp(log_h[..., -1:] + np.clip(change, -_FARTHEST, _FARTHEST))
        name = hazard.named("hazard")
        rates = np.concatenate([fitted["hazard"], tail], axis=-1)
        values[name] = rates.reshape(*values[name].shape[:-1], -1)
        starts = tuple((end * _EDGES[:-1]).tolist())
        hazards[k] = hazard.replace(baseline=continued(hazard.baseline, starts))
    if hazards == list(resolved.model.hazards):
        return resolved, values
    return replace(resolved, model=with_hazards(resolved.model, hazards)), values


def _trend(log_h: Floats, times: Floats, span: tuple[float, float], score: Floats) -> Floats:
    """Return how far the recent slope of `log_h`, at `times`, moves each piece after a `span`."""
    begin, end = span
    if len(times) < 2:
        return np.zeros(len(_MIDDLES))
    recent = times >= min(begin + (end - begin) / 4, times[-2])
    centred = times[recent] - times[recent].mean()
    slope = (log_h[..., recent] @ centred / (centred @ centred))[..., None]
    last, later = times[-1], end * _MIDDLES
    rise = scipy.special.ndtr(score) * last * np.log(later / last)
    fall = _FALL * np.exp(_FALL_SD * score) * (later - last)
    return slope * np.where(slope > 0, rise, fall)
