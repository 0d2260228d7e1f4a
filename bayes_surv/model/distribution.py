"""The distribution of some rows' event times, of whichever kind their model has."""

from dataclasses import replace

import numpy as np

from bayes_surv.core.arrays import Namespace
from bayes_surv.data.life import Life
from bayes_surv.data.subjects import Covariates
from bayes_surv.model.background import Distribution, WithBackground
from bayes_surv.model.joint import Joint
from bayes_surv.model.margins import Values
from bayes_surv.model.transitions import Transitions
from bayes_surv.spec.model import Model


def distribution(model: Model, values: Values, x: Covariates) -> Distribution:
    """Return the distribution of the event times of the rows `x`, from all causes."""
    # A life table only multiplies the curves, so rows that differ in nothing else share the rest.
    alike = model.backgrounds and not np.ptp(replace(x, life={}).keys(), axis=0).any()
    joint = excess_distribution(model, values, x.take(slice(1)) if alike else x)
    for k, table in model.backgrounds.items():
        joint = WithBackground(joint, k, Life.of(table, x.life[k]))
    return joint


def excess_distribution(
    model: Model, values: Values, x: Covariates, xp: Namespace = np
) -> Distribution:
    """Return the distribution of the event times without any background mortality."""
    kind = Transitions if model.illness_death else Joint
    return kind.of(model, values, x, xp)
