"""Putting a margin together from its parts, the innermost first.

| Part | Turns the hazard into that of |
|---|---|
| `Proportional` | constant covariates, with effects that may drift |
| `Segmented` | covariates that change |
| `Warped` | an accelerated-time family, then a cure fraction, and then a stated hazard ratio |
| `Waned` | a treatment whose effect wears off |
"""

import numpy as np

from bayes_surv.components.warp import Cure, Multiple, Warp
from bayes_surv.core.arrays import Array, Namespace
from bayes_surv.data.subjects import Covariates
from bayes_surv.model.margins import Margin, Proportional, Values, baseline_parameters
from bayes_surv.model.segments import Segmented
from bayes_surv.model.waning import Waned
from bayes_surv.model.warps import Warped
from bayes_surv.spec.endpoint import Endpoint
from bayes_surv.spec.model import Model

#: Under this name, the values of a prediction hold each draw's position in the whole posterior.
POSITION = "position of the draw"


def margin_of(model: Model, k: int, values: Values, x: Covariates, xp: Namespace = np) -> Margin:
    """Return hazard k of the rows `x`."""
    margin = _unwaned(model, k, values, x, xp)
    if x.waning is None or x.agrees_with(x.waning.reference, k):
        return margin
    reference = _unwaned(model, k, values, x.waning.reference, xp)
    hazard = model.hazards[k]
    warped = hazard.baseline.accelerated or hazard.cure is not None
    return Waned(margin, reference, x.waning.start, x.waning.stop, proportional=not warped)


def baseline_margin(model: Model, k: int, values: Values, stratum: int) -> Margin:
    """Return hazard k at average covariates in one stratum, for the uncured."""
    parameters = baseline_parameters(model, k, values)
    return Proportional(model.hazards[k].baseline, parameters, np.zeros(1), np.array([stratum]))


def cure_log_odds(hazard: Endpoint, values: Values, xp: Namespace) -> Array:
    """Return a hazard's log odds of cure at average covariates."""
    cured = values[hazard.named("cured")]
    return xp.log(cured) - xp.log1p(-cured)


def _unwaned(model: Model, k: int, values: Values, x: Covariates, xp: Namespace) -> Margin:
    hazard = model.hazards[k]
    base = Proportional.of(model, k, values, x, xp)
    margin: Margin = base
    if x.changes is not None and x.changes.reaches(k):
        margin = Segmented.of(base, model, k, values, x)
    for warp in hazard.baseline.warps(base.parameters, base.stratum, xp):
        margin = Warped(margin, warp, xp)
    if hazard.cure is not None:
        log_odds = cure_log_odds(hazard, values, xp)[..., None]
        if (slopes := values.get(hazard.named("beta_cure"))) is not None:
            log_odds = log_odds + slopes @ x.cure[k].T
        margin = Warped(margin, Warp(Cure(), (xp.exp(xp.clip(log_odds, -300, 300)),)), xp)
    if x.ratios is not None:
        margin = Warped(margin, Warp(Multiple(), (x.ratios[k, values[POSITION], None],)), xp)
    return margin
