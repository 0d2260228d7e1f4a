"""The likelihood: the readable definition, for NumPy and PyTensor alike.

    L = sum over terms of weight * density / P(entry)

With NumPy, parameters may have one leading axis of draws, and results are (draws, subjects).
"""

from functools import reduce
from typing import Self

import numpy as np

from bayes_surv.core.arrays import Array, Floats, Namespace
from bayes_surv.data.subjects import Covariates, Subjects
from bayes_surv.kernel.limits import LEAST_SHARE
from bayes_surv.model import recurrent_likelihood
from bayes_surv.model.background import AtTimes
from bayes_surv.model.distribution import excess_distribution
from bayes_surv.model.group_effects import GroupEffects
from bayes_surv.model.margins import Effects, Values
from bayes_surv.model.terms import Pattern, Term, patterns
from bayes_surv.spec.model import Model


def log_likelihood(model: Model, values: Values, subjects: Subjects, xp: Namespace = np) -> Array:
    """Return each subject's log-likelihood, given its cluster's effects and over any blanks."""
    complete = subjects.spread()
    if model.recurrent:
        return subjects.mixed(recurrent_likelihood.log_likelihood(model, values, complete, xp))
    effects = GroupEffects(model, values, complete.covariates, xp).fitted()
    return subjects.mixed(Likelihood.of(model, values, complete, xp).given(effects))


class Likelihood:
    """The subjects' log-likelihoods, as a function of their clusters' effects."""

    def __init__(
        self, model: Model, values: Values, x: Covariates, parts: list[Pattern], xp: Namespace
    ) -> None:
        self._xp = xp
        self._parts = [_PatternLikelihood(model, values, x, pattern, xp) for pattern in parts]

    @classmethod
    def of(cls, model: Model, values: Values, subjects: Subjects, xp: Namespace = np) -> Self:
        """Return the likelihood of what the subjects' records say."""
        return cls(model, values, subjects.covariates, patterns(model, subjects), xp)

    def given(self, effects: Effects) -> Array:
        """Return the log-likelihoods, for effects that are each subject's or one for all."""
        if len(self._parts) == 1:
            return self._parts[0].log_likelihood(effects)
        rows = [part.pattern.rows for part in self._parts]
        subjects = sum(map(len, rows))
        everyone = [effect + np.zeros(subjects) for effect in effects]
        pieces = [
            part.log_likelihood([effect[..., members] for effect in everyone])
            for part, members in zip(self._parts, rows, strict=True)
        ]
        return self._xp.concatenate(pieces, axis=-1)[..., np.argsort(np.concatenate(rows))]


class _PatternLikelihood:
    """The subjects of one pattern."""

    def __init__(
        self, model: Model, values: Values, x: Covariates, pattern: Pattern, xp: Namespace
    ) -> None:
        # The terms hold any background mortality.
        joint = excess_distribution(model, values, x.take(pattern.rows), xp)
        self.xp = xp
        self.pattern = pattern
        self.points = [joint.at(*_said(term)) for term in pattern.terms]
        self.entry_points = [joint.at(*_said(term)) for term in pattern.entry]

    def log_likelihood(self, effects: Effects) -> Array:
        log_record = self._log_sum(self.pattern.terms, self.points, effects)
        if not self.pattern.entry:
            return log_record
        return log_record - self._log_sum(self.pattern.entry, self.entry_points, effects)

    def _log_sum(self, terms: list[Term], points: list[AtTimes], effects: Effects) -> Array:
        log_densities = [
            point.log_density(term.events, effects)
            for point, term in zip(points, terms, strict=True)
        ]
        if len(log_densities) == 1:
            return log_densities[0] + np.log(terms[0].weight)
        xp = self.xp
        top = reduce(lambda one, other: xp.where(one > other, one, other), log_densities)
        shares = [
            term.weight * xp.exp(log_density - top)
            for term, log_density in zip(terms, log_densities, strict=True)
        ]
        least = LEAST_SHARE * sum(abs(share) for share in shares)
        return top + xp.log(xp.maximum(sum(shares), least))


def _said(term: Term) -> list[Floats | None]:
    """Return a term's times, less a first one that says nothing, since a copula is steep at 0."""
    *first, last = term.times
    return [*(time if time.any() or np.any(term.events[0]) else None for time in first), last]
