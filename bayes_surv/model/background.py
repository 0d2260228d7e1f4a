"""Background mortality: a further, independent cause of an endpoint's event.

With B the general population's survival, S(s, t) = B(t) * the excess S(s, t). So nobody outlives
the general population, whatever their history.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from bayes_surv.core.arrays import Array, Floats
from bayes_surv.data.life import Life
from bayes_surv.model.joint import Joint, Point
from bayes_surv.model.margins import Effects, Margin
from bayes_surv.model.transitions import Path, Transitions

# All kinds have the same methods, and so have their results at chosen times.
type Distribution = Joint | Transitions | WithBackground
type AtTimes = Point | Path | AllCauses


@dataclass(frozen=True, eq=False)
class WithBackground:
    """The `excess` distribution, whose endpoint k also ends by the causes of a life table."""

    excess: Distribution
    k: int
    life: Life

    @property
    def margins(self) -> tuple[Margin, ...]:
        """The excess hazards."""
        return self.excess.margins

    def over_time(self, edges: Array = None) -> Self:
        """Return the distribution with a last axis for several times in each row."""
        return replace(self, excess=self.excess.over_time(edges), life=self.life.over_time())

    def at(self, *times: Floats | None) -> AtTimes:
        """Return the distribution at a time for each endpoint. None leaves an endpoint out."""
        excess, time = self.excess.at(*times), times[self.k]
        return excess if time is None else AllCauses(excess, self.k, self.life, time)

    def between(self, lower: Floats, upper: Floats, terminal: Floats) -> Callable[[Effects], Array]:
        """Return log P(lower < T1 <= upper, T2 > terminal), as a function of the effects."""
        if self.k == 0:
            early, late = self.at(lower, terminal), self.at(upper, terminal)
            return lambda effects: np.log(
                np.exp(early.log_survival(effects)) - np.exp(late.log_survival(effects))
            )
        excess = self.excess.between(lower, upper, terminal)
        H = self.life.cumulative(terminal)
        return lambda effects: excess(effects) - H

    def draw(self, passed: Floats, effects: Effects, rng: np.random.Generator) -> Floats:
        """Return (endpoints, n) times at one draw, given that they came after those `passed`."""
        times = self.excess.draw(passed, effects, rng)
        times[self.k] = self._sooner(times[self.k], passed[self.k], rng)
        return times

    def draw_after_first(
        self, onset: Floats, passed: Floats, effects: Effects, rng: np.random.Generator
    ) -> Floats:
        """Return (n,) terminal times after `passed`, given that the first event came at `onset`."""
        time = self.excess.draw_after_first(onset, passed, effects, rng)
        return self._sooner(time, passed, rng) if self.k else time

    def _sooner(self, time: Floats, passed: Floats, rng: np.random.Generator) -> Floats:
        """Return the earlier of `time` and one that the life table gives after `passed`."""
        reached = self.life.cumulative(passed) + rng.exponential(size=len(passed))
        return np.minimum(time, self.life.inverse(reached))


@dataclass(frozen=True, eq=False)
class AllCauses:
    """The distribution at chosen times, of which endpoint k's is `time`."""

    excess: AtTimes
    k: int
    life: Life
    time: Floats

    def log_survival(self, effects: Effects) -> Array:
        """Return log P(each event comes after its time)."""
        return self.excess.log_survival(effects) - self._H

    def log_density(self, events: Sequence[Array], effects: Effects) -> Array:
        """Return the log density of the `events` that come at their times, the others later."""
        log_density = self.excess.log_density(events, effects)
        if events[self.k]:
            spared = [0.0 if j == self.k else event for j, event in enumerate(events)]
            by_background = self._log_rate + self.excess.log_density(spared, effects)
            log_density = np.logaddexp(log_density, by_background)
        return log_density - self._H

    @cached_property
    def _H(self) -> Floats:
        return self.life.cumulative(self.time)

    @cached_property
    def _log_rate(self) -> Floats:
        return np.log(np.maximum(self.life.rate(self.time), 1e-300))
