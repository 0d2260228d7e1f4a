"""The joint distribution of some rows' event times, given their clusters' effects."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from bayes_surv.components.copulas.copula import Copula
from bayes_surv.core.arrays import Array, Floats, Namespace
from bayes_surv.data.subjects import Covariates
from bayes_surv.model.margins import Hazard, Margin, Values
from bayes_surv.spec.model import Model

# What the cluster adds to each endpoint's log hazard.
type Effects = Sequence[Array]


@dataclass(frozen=True, eq=False)
class Joint:
    """One or two margins, and the copula C that joins them: S(s, t) = C(S1(s), S2(t))."""

    margins: tuple[Margin, ...]
    copula: Copula
    theta: Array
    xp: Namespace = np

    @classmethod
    def of(cls, model: Model, values: Values, x: Covariates, xp: Namespace = np) -> Self:
        """Return the distribution for the rows `x`."""
        margins = tuple(Margin.of(model, k, values, x, xp) for k in range(len(model.endpoints)))
        theta = np.zeros(1)
        if model.dependent:
            link = model.copula.link(values["tau"], xp)[..., None]
            if "beta_dependence" in values:
                link = link + values["beta_dependence"] @ x.dependence.T
            theta = model.copula.theta_at(link, xp)
        return cls(margins, model.copula, theta, xp)

    def over_time(self) -> Self:
        """Return the distribution with a last axis for several times in each row."""
        margins = tuple(margin.over_time() for margin in self.margins)
        return replace(self, margins=margins, theta=self.theta[..., None])

    def at(self, *times: Floats | None) -> "Point":
        """Return the distribution at a time for each endpoint. None leaves an endpoint out."""
        pairs = enumerate(zip(self.margins, times, strict=True))
        return Point(self, {k: margin.at(time) for k, (margin, time) in pairs if time is not None})


@dataclass(frozen=True, eq=False)
class Point:
    """A joint distribution at chosen times. `hazards` is keyed by the endpoints' positions."""

    joint: Joint
    hazards: dict[int, Hazard]

    def log_survival(self, effects: Effects) -> Array:
        """Return log P(each event comes after its time)."""
        H = self._cumulative(effects)
        if len(H) == 1:
            return -H[0]
        return self.joint.copula.log_joint(H[0], H[1], self.joint.theta, self.joint.xp)

    def log_density(self, events: Sequence[Array], effects: Effects) -> Array:
        """Return the log density of the `events` that come at their times, the others later.

        With d = 1 for an event and 0 otherwise, it is

            d1 log h1 + d2 log h2 + log |d^(d1 + d2) C / dH1^d1 dH2^d2|.
        """
        happening = [k for k in self.hazards if np.any(events[k])]
        log_rates = sum(events[k] * self.hazards[k].log_rate(effects[k]) for k in happening)
        return log_rates + self.log_term(events, effects)

    def log_term(self, events: Sequence[Array], effects: Effects) -> Array:
        """Return `log_density` without the log hazards."""
        if len(self.hazards) == 1 or not any(map(np.any, events)):
            return self.log_survival(effects)
        H = self._cumulative(effects)
        copula, theta, xp = self.joint.copula, self.joint.theta, self.joint.xp
        if xp is np and np.all(events[0]) and not np.any(events[1]):
            return copula.log_after_first(H[0], H[1], theta)
        return copula.log_term(H[0], H[1], events[0], events[1], theta, xp)

    def _cumulative(self, effects: Effects) -> list[Array]:
        return [hazard.cumulative(effects[k]) for k, hazard in self.hazards.items()]
