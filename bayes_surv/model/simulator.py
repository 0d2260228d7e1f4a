"""Drawing event times from the model."""

import numpy as np

from bayes_surv.core.arrays import Floats
from bayes_surv.data.subjects import Covariates
from bayes_surv.model.distribution import distribution
from bayes_surv.model.group_effects import GroupEffects
from bayes_surv.model.margins import Values
from bayes_surv.model.terms import selection
from bayes_surv.spec.model import Model


def draw_times(
    model: Model, values: Values, x: Covariates, entered: Floats, rng: np.random.Generator
) -> Floats:
    """Return (endpoints, n) event times at one draw, given that they passed those `entered`."""
    return draw_beyond(model, values, x, selection(model, entered), rng)


def draw_beyond(
    model: Model, values: Values, x: Covariates, passed: Floats, rng: np.random.Generator
) -> Floats:
    """Return (endpoints, n) event times at one draw, given that each came after its `passed`."""
    effects = GroupEffects(model, values, x).fitted()
    with np.errstate(all="ignore"):
        return distribution(model, values, x).draw(passed, effects, rng)


def draw_after_first(
    model: Model,
    values: Values,
    x: Covariates,
    onset: Floats,
    passed: Floats,
    rng: np.random.Generator,
) -> Floats:
    """Return (n,) terminal times after `passed`, given that the first event came at `onset`."""
    effects = GroupEffects(model, values, x).fitted()
    with np.errstate(all="ignore"):
        return distribution(model, values, x).draw_after_first(onset, passed, effects, rng)
