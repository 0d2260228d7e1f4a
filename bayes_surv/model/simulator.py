"""Drawing event times from the model."""

import numpy as np

from bayes_surv.components.roots import solve_increasing
from bayes_surv.core.arrays import Floats
from bayes_surv.data.subjects import Covariates
from bayes_surv.model.group_effects import GroupEffects
from bayes_surv.model.joint import Joint
from bayes_surv.model.margins import Values
from bayes_surv.model.terms import entry_term
from bayes_surv.spec.model import Model


def draw_times(
    model: Model, values: Values, x: Covariates, entered: Floats, rng: np.random.Generator
) -> Floats:
    """Return (endpoints, n) event times at one draw, given that they passed those `entered`."""
    joint = Joint.of(model, values, x)
    effects = GroupEffects.of(model, values).fitted(x.cluster)
    at_entry = np.zeros(x.stratum.shape)
    if term := entry_term(model, entered):
        for k, hazard in joint.at(*term.times).hazards.items():
            at_entry[k] = hazard.cumulative(effects[k])
    with np.errstate(over="ignore", divide="ignore"):
        reached = _cumulative_hazards(joint, at_entry, rng)
        return np.stack(
            [own.inverse(reached[k], effects[k]) for k, own in enumerate(joint.margins)]
        )


def _cumulative_hazards(joint: Joint, start: Floats, rng: np.random.Generator) -> list[Floats]:
    """Draw each endpoint's cumulative hazard at its event, given that it is beyond `start`."""
    copula, theta = joint.copula, joint.theta
    fresh = rng.exponential(size=start.shape)
    if len(start) == 1:
        return [start[0] + fresh[0]]
    if not start[0].any():
        # The copula is symmetric, so the terminal time can be drawn first.
        second = start[1] + fresh[1]
        return [copula.second_given_first(second, fresh[0], theta), second]
    target = fresh[1] - copula.log_joint(start[0], start[1], theta)
    second = start[1] + solve_increasing(
        lambda more: -copula.log_joint(start[0], start[1] + more, theta), target, np.ones(1)
    )
    tail = fresh[0] - copula.log_after_first(second, start[0], theta) - second
    return [copula.second_given_first(second, tail, theta), second]
