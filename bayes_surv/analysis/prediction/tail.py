"""Past the data, a flexible baseline's random walk goes on, and so may its recent trend.

    log h(t) = log h(last piece) + a random walk + persistence * slope * (t - last piece's time)

The walk takes one step of SD `roughness` for each further piece. The slope is that of the draw's
own log hazard over the second half of the data. No data can tell whether a trend lasts, so its
persistence is Normal(1, 1): it may end, double or even turn.

The random numbers are a function of the fit's seed, the hazard and the draw's position. So a
prediction is the same every time, and no row depends on the others.
"""

from dataclasses import replace

import numpy as np

from bayes_surv.analysis.prediction.clusters import normal_scores
from bayes_surv.components import defaults
from bayes_surv.components.baselines.continued import continued
from bayes_surv.components.baselines.cuts import tail_starts
from bayes_surv.core.arrays import Floats, Ints
from bayes_surv.data.resolved import ResolvedModel
from bayes_surv.inference.settings import child_seed
from bayes_surv.model.margins import Values
from bayes_surv.spec.changes import with_hazards

_STREAM = 7
# A hazard that has changed by a factor of e^12 is as good as 0, or as good as instant.
_FARTHEST = 12.0


def with_tails(
    resolved: ResolvedModel, values: Values, positions: Ints, seed: int
) -> tuple[ResolvedModel, Values]:
    """Return the model and its draws, which lie at `positions`, with the baselines continued."""
    hazards, values = list(resolved.model.hazards), dict(values)
    for k, seen in enumerate(resolved.informed_until):
        hazard = hazards[k]
        if not hazard.baseline.walks_on:
            continue
        starts = tail_starts(seen)
        name = f"hazard_{hazard.name}"
        strata = max(len(resolved.strata[k]), 1)
        streams = child_seed(seed, _STREAM, k) + np.arange(strata)
        scores = normal_scores(streams, positions, len(starts) + 2)
        roughness = values.get(f"roughness_{hazard.name}")
        if roughness is None:  # The fit had no walk, so the prior is all that is known of its size.
            mu, sigma = (defaults.ROUGHNESS.parameters[key] for key in ("mu", "sigma"))
            roughness = np.exp(mu + sigma * scores[:, 0, -1])
        rates = values[name].reshape(len(positions), strata, -1)
        walk = roughness[:, None, None] * np.cumsum(scores[..., :-2], axis=-1)
        middles = hazard.baseline.positions_until(seen)
        trend = (1 + scores[..., -2:-1]) * _trend(rates, middles, starts)
        tail = rates[..., -1:] * np.exp(np.clip(walk + trend, -_FARTHEST, _FARTHEST))
        values[name] = np.concatenate([rates, tail], axis=-1).reshape(*values[name].shape[:-1], -1)
        hazards[k] = hazard.replace(baseline=continued(hazard.baseline, tuple(starts.tolist())))
    if hazards == list(resolved.model.hazards):
        return resolved, values
    return replace(resolved, model=with_hazards(resolved.model, hazards)), values


def _trend(rates: Floats, times: Floats, starts: Floats) -> Floats:
    """Return how far the recent slope of the log `rates`, at `times`, moves each later piece."""
    if len(times) < 2:
        return np.zeros(len(starts))
    recent = times >= min(starts[0] / 2, times[-2])
    centred = times[recent] - times[recent].mean()
    slope = np.log(rates[..., recent]) @ centred / (centred @ centred)
    middles = starts * np.sqrt(starts[1] / starts[0])
    return slope[..., None] * np.maximum(middles - times[-1], 0)
