"""The joint distribution of some rows' event times, given their clusters' effects."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from bayes_surv.components.copulas.copula import Copula
from bayes_surv.core.arrays import Array, Floats, Namespace
from bayes_surv.data.subjects import Covariates
from bayes_surv.kernel.limits import LEAST_SHARE
from bayes_surv.model.composition import margin_of
from bayes_surv.model.margins import Effects, Hazard, Margin, Values
from bayes_surv.spec.model import Model


def bound_copula(model: Model, values: Values) -> Copula:
    """Return the model's copula at the draws of its shapes, if it has any."""
    shape = model.copula.shape
    if shape is None or not model.dependent:
        return model.copula
    return model.copula.given(
        [values[endpoint.named(shape.symbol)] for endpoint in model.endpoints]
    )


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
        margins = tuple(margin_of(model, k, values, x, xp) for k in range(len(model.endpoints)))
        theta = np.zeros(1)
        if model.dependent:
            link = model.copula.link(values["tau"], xp)[..., None]
            if "beta_dependence" in values:
                link = link + (x.dependence @ values["beta_dependence"].T).T
            theta = model.copula.theta_at(link, xp)
        return cls(margins, bound_copula(model, values).over_time(), theta, xp)

    def over_time(self, edges: Array = None) -> Self:
        """Return the distribution with a last axis for several times in each row.

        The `edges` are for a distribution that needs a grid of times, which a copula does not.
        """
        margins = tuple(margin.over_time() for margin in self.margins)
        copula = self.copula.over_time()
        return replace(self, margins=margins, copula=copula, theta=self.theta[..., None])

    def at(self, *times: Floats | None) -> "Point":
        """Return the distribution at a time for each endpoint. None leaves an endpoint out."""
        pairs = enumerate(zip(self.margins, times, strict=True))
        return Point(self, {k: margin.at(time) for k, (margin, time) in pairs if time is not None})

    def between(self, lower: Floats, upper: Floats, terminal: Floats) -> Callable[[Effects], Array]:
        """Return log P(lower < T1 <= upper, T2 > terminal), as a function of the effects."""
        early = self.at(lower, terminal)
        late = replace(early, hazards=early.hazards | self.at(upper, None).hazards)

        def log_mass(effects: Effects) -> Array:
            log_after = early.log_survival(effects)
            share = -np.expm1(late.log_survival(effects) - log_after)
            return log_after + np.log(np.maximum(share, LEAST_SHARE))

        return log_mass

    def draw(self, passed: Floats, effects: Effects, rng: np.random.Generator) -> Floats:
        """Return (endpoints, n) times at one draw, given that they came after those `passed`."""
        start = np.zeros(passed.shape)
        for k in np.flatnonzero(passed.any(axis=1)).tolist():
            start[k] = self.margins[k].at(passed[k]).cumulative(effects[k])
        if len(start) == 1:
            reached = list(start + rng.exponential(size=start.shape))
        else:
            reached = self.copula.draw_beyond(start, self.theta, rng)
        return np.stack(
            [margin.inverse(reached[k], effects[k]) for k, margin in enumerate(self.margins)]
        )

    def draw_after_first(
        self, onset: Floats, passed: Floats, effects: Effects, rng: np.random.Generator
    ) -> Floats:
        """Return (n,) terminal times after `passed`, given that the first event came at `onset`."""
        first, terminal = self.margins
        H1 = np.maximum(first.at(onset).cumulative(effects[0]), 1e-12)
        H2 = terminal.at(passed).cumulative(effects[1])
        outlasted = -self.copula.log_after_first(H1, H2, self.theta) - H1
        reached = outlasted + rng.exponential(size=len(onset))
        return terminal.inverse(self.copula.second_given_first(H1, reached, self.theta), effects[1])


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
        return log_rates + self._log_term(events, effects)

    def _log_term(self, events: Sequence[Array], effects: Effects) -> Array:
        if len(self.hazards) == 1 or not any(map(np.any, events)):
            return self.log_survival(effects)
        H = self._cumulative(effects)
        copula, theta, xp = self.joint.copula, self.joint.theta, self.joint.xp
        if xp is np and np.all(events[0]) and not np.any(events[1]):
            return copula.log_after_first(H[0], H[1], theta)
        return copula.log_term(H[0], H[1], events[0], events[1], theta, xp)

    def _cumulative(self, effects: Effects) -> list[Array]:
        return [hazard.cumulative(effects[k]) for k, hazard in self.hazards.items()]
