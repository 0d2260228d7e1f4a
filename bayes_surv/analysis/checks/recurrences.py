"""The checks of recurrent events: the mean count, survival, and the spread between subjects.

A subject's rows, stays and counts all depend on its events, so no whole study can be replayed.
Instead, each piece of the real follow-up gets the events that the model expects in it, given that
subject's past. The real events less those expected are a martingale, and Poisson counts about the
expected ones have its variance.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from bayes_surv.analysis.checks.bands import Band, banded
from bayes_surv.analysis.checks.curves import ObservableCurve
from bayes_surv.analysis.checks.exposure import quantiles
from bayes_surv.analysis.checks.groups import Grouping
from bayes_surv.analysis.checks.proportional_hazards import Trends
from bayes_surv.components.baselines.cuts import follow_up_end
from bayes_surv.core.arrays import Bools, Floats, Ints, is_first, is_last
from bayes_surv.core.pieces import cut_at
from bayes_surv.data.stretches import Stretches, episodes_of
from bayes_surv.data.subjects import Subjects
from bayes_surv.kernel.recurrent.likelihood import frailty_integrals
from bayes_surv.model.group_effects import GroupEffects
from bayes_surv.model.margins import Values
from bayes_surv.model.recurrent_kernel import frailty_terms
from bayes_surv.model.recurrent_likelihood import cumulative_hazards
from bayes_surv.spec.model import Model

# The replicates share so many posterior draws, since their events are far cheaper than a draw.
_DRAWS = 40
_SHARES = np.arange(1, 16) / 15
_LEAST_AT_RISK = 5
# A prior can expect more events than a Poisson count can be drawn for.
_MOST_EXPECTED = 1e12


@dataclass(frozen=True, eq=False)
class _Pieces:
    """The subjects' time from 0 on, cut at their events, gaps and changes, and at the `edges`.

    Attributes
    ----------
    stretches : Stretches
        With the origins of the clock of recurrences.
    edges : ndarray
        The ends of the periods in which events are counted.
    earlier, count : ndarray
        Per piece: the events so far, and the subject's count.
    watched, events : ndarray
        (2, pieces) whether a recurrence or the terminal event could be seen, and whether it was.
    """

    stretches: Stretches
    edges: Floats
    earlier: Ints
    count: Floats
    watched: Bools
    events: Floats

    @classmethod
    def of(cls, model: Model, subjects: Subjects) -> Self:
        x = subjects.covariates
        episodes = episodes_of(x)
        owner, start, stop, ends = episodes.owner, episodes.start, episodes.stop, episodes.ends
        count = subjects.count[owner]
        at_events = quantiles(stop, count * episodes.event, _SHARES)
        at_ends = quantiles(ends, subjects.count, _SHARES[2::3])
        edges = np.setdiff1d(np.r_[at_events, at_ends, follow_up_end(ends), ends.max()], 0)
        # Each episode takes in the time without risk before it, which is a piece of its own.
        each = np.arange(len(owner))
        parted = cut_at(start, np.where(is_first(owner), 0, np.roll(stop, 1)), stop, each, each)
        periods = cut_at(edges, parted.start, parted.stop)
        episode = parted.span[periods.span]
        origin = episodes.origin[episode] * model.resets_at_events
        part = Stretches.cut(x, owner[episode], periods.start, periods.stop, origin)
        episode, subject = episode[part.span], part.owner
        watched = part.start >= start[[episode, episodes.first[subject]]]
        recurs = episodes.event[episode] & is_last(episode)
        dies = subjects.event[-1, subject] & is_last(subject) & model.joint
        events = np.array([recurs, dies], float)
        return cls(part, edges, episodes.earlier[episode], count[episode], watched, events)

    @property
    def period(self) -> Ints:
        """Each piece's period."""
        return np.searchsorted(self.edges, self.stretches.stop)

    @property
    def exposure(self) -> Floats:
        """The (2, pieces) times at risk."""
        return self.watched * (self.stretches.stop - self.stretches.start)

    def cumulative(self, model: Model, values: Values) -> tuple[Floats, Floats]:
        """Return the (2, pieces) cumulative hazards at a frailty of 1: before each, and in it."""
        part = self.stretches
        clocks = part, replace(part, origin=0 * part.origin)
        added = np.zeros(self.events.shape)
        for k, effect in enumerate(GroupEffects(model, values, part.x).fitted()):
            added[k] = cumulative_hazards(model, k, values, clocks[k]) * np.exp(effect)
        added[0] *= self.watched[0]
        reached = pd.DataFrame(added.T).groupby(part.owner).cumsum().to_numpy().T
        return np.maximum(reached - added, 0), added

    def expected(self, model: Model, values: Values) -> Floats:
        """Return the (2, pieces) events that one draw expects, given each subject's past."""
        passed, added = self.cumulative(model, values)
        frailty = np.array(frailty_terms(model, values))
        events = np.array([self.earlier, 0 * self.earlier], float)
        before, after = (frailty_integrals(frailty, events, H) for H in (passed, passed + added))
        # The fall in log Z is the expected number of both events, which share it by their rates.
        rates = added * (before[1:] + after[1:])
        total = np.maximum(before[0] - after[0], 0)
        return np.nan_to_num(self.watched * total * rates / (rates.sum(axis=0) + 1e-300))

    def group(self, grouping: Grouping) -> Ints:
        """Return the group that each piece's subject was in at its start."""
        part, stays = self.stretches, grouping.stays
        if stays is None:
            return grouping.group[part.owner]
        starts = stays.owner + 1j * np.maximum(stays.start[0] * (1 - 1e-9), -1)
        return grouping.group[np.searchsorted(starts, part.owner + 1j * part.start) - 1]


class _Cells:
    """Gathers the (2, cells) events in some cells of pieces: those seen, and each draw's."""

    def __init__(self, pieces: _Pieces, cell: Ints, shape: tuple[int, ...]) -> None:
        self.pieces, self.cell, self.shape = pieces, cell, shape
        self.expected: list[Floats] = []

    def total(self, values: Floats) -> Floats:
        """Return the (2, ...) sums in each cell, of (2, pieces) values."""
        sums = [
            np.bincount(self.cell, row, np.prod(self.shape)) for row in self.pieces.count * values
        ]
        return np.reshape(sums, (2, *self.shape))

    def studies(self, replicates: int, rng: np.random.Generator) -> Floats:
        """Return the (2, studies, ...) events of the real study, and then of the replicates."""
        drawn = rng.poisson(np.minimum(_recycled(self.expected, replicates), _MOST_EXPECTED))
        return np.stack([self.total(self.pieces.events), *drawn], axis=1)


class _Drift:
    """Gathers one hazard's trends, as `TrendCollector` defines them, from the expected events."""

    def __init__(self, pieces: _Pieces, k: int) -> None:
        self.k, self.count = k, pieces.count
        period, design = pieces.period, pieces.stretches.x.design[k]
        time, events = (pieces.count * values[k] for values in (pieces.exposure, pieces.events))
        sums = pd.DataFrame(time[:, None] * design).groupby(period).transform("sum").to_numpy()
        design = design - sums / np.maximum(np.bincount(period, time), 1e-300)[period, None]
        sd = np.sqrt(time @ design**2 / time.sum())
        self.terms = terms = np.flatnonzero(sd > 1e-9 * abs(design).max(initial=0))
        shares = np.bincount(period, events) / events.sum()
        rank = (np.cumsum(shares) - shares / 2 - 0.5)[period, None]
        self.scores = 12 * rank * design[:, terms] / sd[terms] / events.sum()
        self.observed = events @ self.scores
        self.moments: list[tuple[Floats, Floats]] = []

    def add(self, expected: Floats) -> None:
        events = self.count * expected[self.k]
        self.moments.append((events @ self.scores, np.sqrt(events @ self.scores**2)))

    def result(self, replicates: int, rng: np.random.Generator) -> Trends:
        means, sds = _recycled(self.moments, replicates).swapaxes(0, 1)
        return Trends.of(self.k, self.terms, np.vstack([self.observed, rng.normal(means, sds)]))


def _recycled(of_draws: Sequence[ArrayLike], replicates: int) -> Floats:
    """Return what each replicate rests on: that of each draw in turn."""
    return np.array(of_draws)[np.arange(replicates) % len(of_draws)]


def replicate_recurrences(
    model: Model,
    subjects: Subjects,
    groupings: Sequence[Grouping],
    draws: Sequence[Values],
    rng: np.random.Generator,
) -> tuple[list[Band], list[Trends]]:
    """Return the curves and the trends against a replicate for each of the `draws`.

    The first grouping is everyone.
    """
    replicates = len(draws)
    pieces = _Pieces.of(model, subjects)
    periods = len(pieces.edges)
    by_time = [
        _Cells(pieces, pieces.group(each) * periods + pieces.period, (len(each.labels), periods))
        for each in groupings
    ]
    # Subjects differ if those who have had more events than their like go on to have more.
    typical = {name: np.mean([values[name] for values in draws], axis=0) for name in draws[0]}
    excess = np.round(pieces.earlier - pieces.cumulative(model, typical)[0][0], 2)
    recurrences = pieces.count * pieces.events[0]
    levels = quantiles(excess, recurrences, _SHARES)[:-1]
    by_past = _Cells(pieces, np.searchsorted(levels, excess), (len(levels) + 1,))
    drifts = [_Drift(pieces, k) for k in range(len(model.hazards))]
    for values in draws[:: max(1, replicates // _DRAWS)]:
        with np.errstate(all="ignore"):  # A prior's hazards may overflow.
            expected = pieces.expected(model, values)
        for cells in (*by_time, by_past):
            cells.expected.append(cells.total(expected))
        for drift in drifts:
            drift.add(expected)

    bands = [
        band
        for grouping, cells in zip(groupings, by_time, strict=True)
        for band in _over_time(model, grouping, cells, cells.studies(replicates, rng))
    ]
    if bands and len(levels):
        events = np.cumsum(by_past.studies(replicates, rng)[0], axis=1)
        shares = events[:, :-1] / np.maximum(events[:, -1:], 1)
        overall = groupings[0]
        table = pd.DataFrame({"group": overall.labels[0], "time": levels, "since": 0.0})
        band = banded(_spread(model), overall, table, shares, events[0, -1])
        # The area under the curve is the score for a frailty, and tells more than its largest gap.
        top = np.average(excess, weights=recurrences * (excess > levels[-1]))
        area = shares @ np.diff(levels, append=top)
        bands.append(replace(band, statistic=abs(area - area[1:].mean()) / (area.std() + 1e-12)))
    return bands, [drift.result(replicates, rng) for drift in drifts if len(drift.terms)]


def _over_time(model: Model, grouping: Grouping, cells: _Cells, events: Floats) -> Iterator[Band]:
    """Yield survival and the mean count, from the (2, studies, groups, periods) events."""
    edges = cells.pieces.edges
    at_risk = cells.total(cells.pieces.exposure) / np.diff(edges, prepend=0)
    peak = at_risk[1].max(axis=1)
    enough = (at_risk >= _LEAST_AT_RISK).all(axis=0) & (peak >= 2 * _LEAST_AT_RISK)[:, None]
    if not enough.any():
        return
    recurring, ending = events * enough / np.maximum(at_risk, 1)[:, None]
    H = np.cumsum(ending, axis=-1)
    mean = np.cumsum(np.exp(ending / 2 - H) * recurring, axis=-1)
    group, period = np.nonzero(enough)
    table = pd.DataFrame(
        {"group": np.array(grouping.labels)[group], "time": edges[period], "since": 0.0}
    )
    sizes = peak[group]
    if model.joint:
        survival = ObservableCurve(f"Survival ({model.labels[1]})", (1,))
        yield banded(survival, grouping, table, np.exp(-H)[:, enough], sizes)
    counted = ObservableCurve(
        f"Mean count of {model.labels[0]}",
        (0,),
        is_share=False,
        wording="the data give {observed:.3g} events a subject by time {moment}, where the model "
        "gives {predicted:.3g}",
    )
    yield banded(counted, grouping, table, mean[:, enough], sizes)


def _spread(model: Model) -> ObservableCurve:
    return ObservableCurve(
        f"Spread of {model.labels[0]} between subjects",
        (0,),
        xlabel="Earlier events beyond those expected, at most",
        of_dependence=True,
        over_time=False,
        wording="subjects whose earlier events less those expected came to at most {time:g} had "
        "{observed:.1%} of the next events, where the model gives them {predicted:.1%}",
    )
