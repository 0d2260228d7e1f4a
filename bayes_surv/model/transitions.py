"""The illness-death model as a joint distribution of two times.

The first time T1 has the hazard h1. The terminal time T2 has the hazard h2 until T1, and h3 after
it. So, with f(s, t) the density of T1 at s while T2 comes after t,

    f(s, t) = h1(s) exp(-H1(s) - H2(min(s, t)) - H3(from s to t)),
    S(s, t) = exp(-H1(max(s, t)) - H2(t)) + integral of f(u, t) from u = s to t.

A T1 after T2 is never seen, and changes nothing that is. With it, every term, check and prediction
reads this model as it reads a copula.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from bayes_surv.core.arrays import Array, Floats, Namespace
from bayes_surv.data.design import Encoding
from bayes_surv.data.subjects import Covariates
from bayes_surv.model.composition import margin_of
from bayes_surv.model.flow import log_fallen_ill
from bayes_surv.model.margins import Effects, Hazard, Margin, Values
from bayes_surv.spec.model import Model

_MOST_TRIES = 1000


@dataclass(frozen=True, eq=False)
class Transitions:
    """The three margins of some rows.

    Attributes
    ----------
    model : Model
    margins : tuple of Margin
    encoding : Encoding
        That of the last margin, which may have a term for the time of the first event.
    slope : array
        That term's coefficient.
    edges : ndarray
        For predictions: the (rows, edges) of the cells in which a first event may come.
    """

    model: Model
    margins: tuple[Margin, ...]
    encoding: Encoding
    slope: Array
    xp: Namespace = np
    edges: Array = None

    @classmethod
    def of(cls, model: Model, values: Values, x: Covariates, xp: Namespace = np) -> Self:
        """Return the distribution for the rows `x`."""
        margins = tuple(margin_of(model, k, values, x, xp) for k in range(3))
        slope = np.zeros(1)
        if model.onset:  # PyTensor broadcasts a new axis, but not a slice of unknown length.
            after = model.hazards[2]
            slope = after.baseline.direction * values[after.named("beta")][..., -1, None]
        return cls(model, margins, x.encodings[2], slope, xp)

    def over_time(self, edges: Array = None) -> Self:
        """Return the distribution with a last axis for several times in each row."""
        margins = tuple(margin.over_time() for margin in self.margins)
        return replace(self, margins=margins, slope=self.slope[..., None], edges=edges)

    def at(self, first: Floats | None, terminal: Floats | None) -> "Path":
        """Return the distribution at a time for each endpoint. None leaves an endpoint out."""
        given = terminal if first is None else first
        s, t = (np.zeros_like(given) if time is None else time for time in (first, terminal))
        return Path(self, s, t)

    def between(self, lower: Floats, upper: Floats, terminal: Floats) -> Callable[[Effects], Array]:
        """Return log P(lower < T1 <= upper, T2 > terminal), as a function of the effects."""
        early, late = (self.at(np.maximum(end, terminal), terminal) for end in (lower, upper))

        def log_mass(effects: Effects) -> Array:
            later = np.exp(early.log_survival(effects)) - np.exp(late.log_survival(effects))
            ill = log_fallen_ill(self, lower, upper, terminal, False, effects)
            return np.logaddexp(ill, np.log(later))

        return log_mass

    def after(self, s: Floats) -> Margin:
        """Return the last margin of subjects whose first event came at s."""
        shift = self.slope * centred_onset(self.encoding, s)
        return self.margins[2].after(shift, s if self.model.resets_clock else 0.0)

    def stay(self, s: Floats, t: Floats, effect: Array) -> Array:
        """Return H3 from a first event at s to the time t, which is 0 if t is not later."""
        after = self.after(s)
        if self.model.resets_clock:
            return after.at(np.maximum(t - s, 0)).cumulative(effect)
        # A grid of s by t then takes the margin at each s and each t, and not at each pair.
        return self.xp.maximum(after.at(t).cumulative(effect) - after.at(s).cumulative(effect), 0)

    def draw(self, passed: Floats, effects: Effects, rng: np.random.Generator) -> Floats:
        """Return (2, n) times at one draw, given that they came after those `passed`."""
        before = self.margins[1]
        entry = passed[1]
        s = self._draw_first(passed[0], entry, effects, rng)
        reached = before.at(entry).cumulative(effects[1]) + rng.exponential(size=len(entry))
        direct = before.inverse(reached, effects[1])
        ill = s <= direct
        onset = np.where(ill & np.isfinite(s), s, 0.0)
        later = self.draw_after_first(onset, np.maximum(onset, entry), effects, rng)
        return np.stack([s, np.where(ill, np.maximum(later, s), direct)])

    def draw_after_first(
        self, onset: Floats, passed: Floats, effects: Effects, rng: np.random.Generator
    ) -> Floats:
        """Return (n,) terminal times after `passed`, given that the first event came at `onset`."""
        origin = onset * self.model.resets_clock
        after = self.after(onset)
        began = after.at(passed - origin).cumulative(effects[2])
        return origin + after.inverse(began + rng.exponential(size=len(onset)), effects[2])

    def _draw_first(
        self, passed: Floats, entry: Floats, effects: Effects, rng: np.random.Generator
    ) -> Floats:
        """Draw T1 until the subject is alive at entry. One who hardly can be keeps the best try."""
        first = self.margins[0]
        start = first.at(passed).cumulative(effects[0])
        if (passed >= entry).all():
            return first.inverse(start + rng.exponential(size=len(entry)), effects[0])
        best = np.zeros(len(entry))
        lead = np.full(len(entry), -np.inf)
        for _ in range(_MOST_TRIES):
            s = first.inverse(start + rng.exponential(size=len(entry)), effects[0])
            path = self.at(np.minimum(s, entry), entry)
            to_spare = rng.exponential(size=len(entry)) - path.terminal_cumulative(effects)
            better = (lead < 0) & (to_spare > lead)
            best = np.where(better, s, best)
            lead = np.where(better, to_spare, lead)
            if (lead >= 0).all():
                break
        return best


@dataclass(frozen=True, eq=False)
class Path:
    """The distribution at a first time `s` and a terminal time `t`."""

    transitions: Transitions
    s: Floats
    t: Floats

    def log_survival(self, effects: Effects) -> Array:
        """Return log P(each event comes after its time)."""
        return self.log_density((0.0, 0.0), effects)

    def log_density(self, events: Sequence[Array], effects: Effects) -> Array:
        """Return the log density of the `events` that come at their times, the others later."""
        d1, d2 = events
        if not np.any((d1 == 0) & (self.s < self.t)):
            return self._closed_form(d1, d2, effects)
        # The first event may have come between the two times.
        direct = self._event_free.log_density(events, effects)
        ill = log_fallen_ill(self.transitions, self.s, np.inf, self.t, bool(d2), effects)
        return np.logaddexp(direct, ill)

    def terminal_cumulative(self, effects: Effects) -> Array:
        """Return the terminal event's cumulative hazard at t, given the first event at s."""
        H2 = self._before.cumulative(effects[1])
        if not (self.s < self.t).any():
            return H2
        return H2 + self.transitions.stay(self.s, self.t, effects[2])

    def _closed_form(self, d1: Array, d2: Array, effects: Effects) -> Array:
        ill = d1 * (self.s <= self.t)
        total = -self._first.cumulative(effects[0]) - self.terminal_cumulative(effects)
        if np.any(d1):
            total = total + d1 * self._first.log_rate(effects[0])
        if np.any(d2 * (1 - ill)):
            total = total + d2 * (1 - ill) * self._before.log_rate(effects[1])
        if np.any(d2 * ill):
            total = total + d2 * ill * self._after.log_rate(effects[2])
        return total

    @cached_property
    def _first(self) -> Hazard:
        return self.transitions.margins[0].at(self.s)

    @cached_property
    def _before(self) -> Hazard:
        return self.transitions.margins[1].at(np.minimum(self.s, self.t))

    @cached_property
    def _after(self) -> Hazard:
        end = stay_after(self.transitions.model, self.s, self.t)[1]
        return self.transitions.after(self.s).at(end)

    @cached_property
    def _event_free(self) -> "Path":
        return Path(self.transitions, np.maximum(self.s, self.t), self.t)


def stay_after(model: Model, s: Floats, t: Floats) -> tuple[Floats, Floats]:
    """Return the start and the end of the stay from s to t on the last margin's clock, or zeros."""
    origin = s * model.resets_clock
    return np.where(s <= t, s - origin, 0.0), np.where(s <= t, t - origin, 0.0)


def centred_onset(encoding: Encoding, s: Floats) -> Floats:
    """Return the last margin's term for a first event at s; 0 if it has none."""
    return encoding.onset(s) - encoding.centre[-1] if encoding.onset else np.zeros(1)
