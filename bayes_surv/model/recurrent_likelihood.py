"""The likelihood of recurrent events: the readable definition, for NumPy and PyTensor alike.

With n recurrences, d = 1 for a terminal event, and cumulative hazards H1 and H2 at a frailty of 1,

    L = (product of the events' rates) E[u^(n + d alpha) exp(-u H1 - u^alpha H2)] / P(entry).

The mean is over the subject's frailty u, and P(entry) is the same mean for being alive at entry.
"""

from typing import NamedTuple, Self

import numpy as np
import scipy

from bayes_surv.core.arrays import Array, Floats, Ints, Namespace
from bayes_surv.data.stretches import Stretches, episodes_of, exposures, occurrences
from bayes_surv.data.subjects import Covariates, Subjects
from bayes_surv.model.composition import margin_of
from bayes_surv.model.group_effects import GroupEffects
from bayes_surv.model.margins import Effects, Values
from bayes_surv.spec.model import Model

# Trapezoid nodes, in rough SDs from the rough mode. The sinh reaches a gamma frailty's left tail.
_SCORES = np.arange(-110, 60) * 0.2
_OFFSETS, _WIDTHS = 5 * np.sinh(_SCORES / 5), 0.2 * np.cosh(_SCORES / 5)


class Tally(NamedTuple):
    """All that some subjects' records say of their frailties: by hazard, the events and H."""

    events: list[Array]
    H: list[Array]

    @classmethod
    def of(
        cls, model: Model, values: Values, x: Covariates, alive: Floats, xp: Namespace = np
    ) -> Self:
        """Return the tally of the subjects' episodes, and of their being `alive` until then."""
        H = [
            _by_subject(cumulative_hazards(model, k, values, part, xp), part.owner, len(x), xp)
            for k, part in enumerate(exposures(model, x, alive))
        ]
        return cls([episodes_of(x).counts, np.zeros(len(x))][: len(H)], H)

    def log_likelihood(self, effects: Effects, xp: Namespace = np) -> Array:
        """Return the sum of events * effect - H exp(effect). Effects have one more last axis."""
        return sum(
            events[..., None] * effect - H[..., None] * xp.exp(xp.minimum(effect, 300))
            for events, H, effect in zip(self.events, self.H, effects, strict=True)
        )


def cumulative_hazards(
    model: Model, k: int, values: Values, part: Stretches, xp: Namespace = np
) -> Array:
    """Return the integral of hazard k over each stretch, without any group's effect."""
    origin = part.origin
    margin = margin_of(model, k, values, part.x, xp).after(0.0, origin)
    return margin.at(part.stop - origin).cumulative() - margin.at(part.start - origin).cumulative()


def log_likelihood(model: Model, values: Values, subjects: Subjects, xp: Namespace = np) -> Array:
    """Return each subject's log-likelihood, with its frailty integrated out."""
    x = subjects.covariates
    group = GroupEffects(model, values, x, xp)
    tally = Tally.of(model, values, x, subjects.time[-1], xp)
    tally.events[1:] = subjects.event[1:].astype(float)
    total = _log_mean(group, tally)
    for k, part in enumerate(occurrences(model, subjects)):
        if len(part.owner):
            hazard = margin_of(model, k, values, part.x, xp).at(part.stop - part.origin)
            total = total + _by_subject(hazard.log_rate(), part.owner, len(x), xp)
    if model.joint and subjects.entry.any():
        entering = Tally.of(model, values, x.at_the_start(), subjects.entry, xp)
        total = total - _log_mean(group, entering)
    return total


def _log_mean(group: GroupEffects, tally: Tally) -> Array:
    """Return the log of the mean of a tally's likelihood over the frailty."""
    model, values, xp = group.model, group.values, group.xp
    others = group.fitted()
    if not model.frail:
        return tally.log_likelihood([effect[..., None] for effect in others], xp)[..., 0]
    eta = values["eta"][..., None]
    precision = model.frailty.precision(eta, xp)
    events = sum(tally.events) + precision
    expected = sum(H * xp.exp(effect) for H, effect in zip(tally.H, others, strict=True))
    mode, sd = xp.log(events / (expected + precision)), (events + 1) ** -0.5
    w = mode[..., None] + sd[..., None] * _OFFSETS
    powers = [1.0, values["alpha"][..., None, None]] if model.joint else [1.0]
    effects = [other[..., None] + power * w for other, power in zip(others, powers, strict=True)]
    logs = tally.log_likelihood(effects, xp) + model.frailty.log_density(w, eta[..., None], xp)
    top = logs.max(axis=-1)
    return top + xp.log(sd * (xp.exp(logs - top[..., None]) * _WIDTHS).sum(axis=-1))


def _by_subject(values: Array, owner: Ints, subjects: int, xp: Namespace) -> Array:
    """Return each subject's sum along the last axis."""
    if xp is not np:
        return xp.zeros(subjects)[owner].inc(values)
    members = (np.ones(len(owner)), (owner, np.arange(len(owner))))
    return (scipy.sparse.csr_array(members, (subjects, len(owner))) @ values.T).T
