"""Checked subjects as plain arrays: all that the model layers see of a user's table."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from bayes_surv.core.arrays import Array, Bools, Floats, Ints, RowRecord, ranges
from bayes_surv.data.changes import Changes
from bayes_surv.data.design import Encoding
from bayes_surv.data.episodes import Episodes
from bayes_surv.data.groups import Membership
from bayes_surv.spec.parameters import OFFSET

NO_ORDER = -1


class Fading(NamedTuple):
    """From `start` to `stop`, some rows' hazards turn into those of the `reference` rows."""

    reference: "Covariates"
    start: float
    stop: float


@dataclass(frozen=True, eq=False)
class Blanks:
    """The complete subjects that each of n subjects could be. One without blanks is only itself.

    Attributes
    ----------
    candidates : Covariates
    nodes : ndarray
        (candidates, columns) values, as nodes of the covariates' model.
    log_weight : ndarray
        Each candidate's log probability, given its subject's other covariates.
    first, size : ndarray
        (n,). A subject has the `size` candidates from position `first`.
    known : ndarray
        (n, columns) nodes as they were given.
    drawn : ndarray or None
        (imputations, n) candidates, if they are to be reused and not drawn anew.
    """

    candidates: "Covariates"
    nodes: Ints
    log_weight: Floats
    first: Ints
    size: Ints
    known: Ints
    drawn: Ints | None = None

    def take(self, rows: Ints | Bools | slice) -> Self:
        """Return those of the given subjects, by position. All candidates stay where they are."""
        drawn = None if self.drawn is None else self.drawn[:, rows]
        first, size, known = self.first[rows], self.size[rows], self.known[rows]
        return replace(self, first=first, size=size, known=known, drawn=drawn)

    @cached_property
    def subject(self) -> Ints:
        """The subject of each of `every` candidate."""
        return np.repeat(np.arange(len(self.size)), self.size)

    @cached_property
    def every(self) -> Ints:
        """The positions of these subjects' candidates, one subject after another."""
        return ranges(self.first, self.size)[1]

    def mixed(self, logs: Floats) -> Floats:
        """Return each subject's log-likelihood, from (..., `every`) ones of the candidates."""
        top, odds = self._odds(logs)
        return top + np.log(np.add.reduceat(odds, self._starts, axis=-1))

    def pick(self, logs: Floats | float, uniform: Floats) -> Ints:
        """Return each subject's candidate at a `uniform` quantile, given their log-likelihoods."""
        reached = np.cumulative_sum(self._odds(logs)[1], include_initial=True)
        before, after = reached[self._starts], reached[self._starts + self.size]
        rank = np.searchsorted(reached, before + uniform * (after - before)) - 1 - self._starts
        return self.first + np.clip(rank, 0, self.size - 1)

    @cached_property
    def _starts(self) -> Ints:
        return np.cumsum(self.size) - self.size

    def _odds(self, logs: Floats | float) -> tuple[Floats, Floats]:
        """Return each subject's greatest weighted log-likelihood, and all as shares of that."""
        logs = np.fmax(logs + self.log_weight[self.every], -1e300)
        top = np.maximum.reduceat(logs, self._starts, axis=-1)
        return top, np.exp(logs - top.repeat(self.size, axis=-1))


@dataclass(frozen=True, eq=False)
class Covariates(RowRecord):
    """What is known of n subjects before any event, encoded by a resolved model.

    Attributes
    ----------
    index : pandas.Index
        The rows' labels in the user's table.
    design : tuple of ndarray
        Per hazard, an (n, terms) matrix in original units, less the resolved column means.
    dependence : ndarray
        The same for the dependence, (n, terms).
    stratum : ndarray
        (hazards, n) positions in the resolved strata; 0 where a baseline is not stratified.
    cluster : ndarray
        (n,) positions in the resolved clusters; -1 for an unseen or absent cluster, and for every
        row of a model without clusters.
    renewal : ndarray
        (endpoints, n) times between renewals; 0 where an event can come at any time.
    encodings : tuple of Encoding
        What the columns of each `design` are.
    cure : dict
        For each hazard with a cure fraction, by position: the design of its log odds.
    life : dict
        For each endpoint with a life table, by position: where the rows start in it.
    changes : Changes or None
        How `design`, which holds the first values, changes later.
    waning : Fading or None
    count : ndarray or None
        (n,) numbers of identical subjects that each stands for, unless all are 1.
    groups : dict
        For each hazard whose encoding has `groups`, by position: the (n, terms) codes of the rows'.
    offset : dict
        For each hazard to whose log new rows state an addition, by position: those (n,) numbers.
    blanks : Blanks or None
        What the rows could be, if some have blanks. The other fields then hold typical values.
    episodes : Episodes or None
        The subjects' recurrent events, and when they were at risk of them.
    later : tuple of Covariates
        For predictions in which events count: the rows after 0, 1, ... further ones.
    ratios : ndarray or None
        For predictions: (hazards, draws of the whole posterior) factors on all rows' hazards.
    """

    index: pd.Index
    design: tuple[Floats, ...]
    dependence: Floats
    stratum: Ints
    cluster: Ints
    renewal: Floats
    encodings: tuple[Encoding, ...]
    cure: dict[int, Floats] = field(default_factory=dict)
    life: dict[int, Floats] = field(default_factory=dict)
    changes: Changes | None = None
    waning: Fading | None = None
    count: Floats | None = None
    groups: dict[int, Ints] = field(default_factory=dict)
    offset: dict[int, Floats] = field(default_factory=dict)
    blanks: Blanks | None = None
    episodes: Episodes | None = None
    later: tuple[Self, ...] = ()
    ratios: Floats | None = None

    @classmethod
    def average(cls, encodings: tuple[Encoding, ...], dependence_terms: int) -> Self:
        """Return one row at the average covariates, in the first strata and in no cluster."""
        designs = tuple(np.zeros((1, len(encoding.terms))) for encoding in encodings)
        strata = np.zeros((len(encodings), 1), np.intp)
        dependence = np.zeros((1, dependence_terms))
        renewal = np.zeros(strata[:2].shape)
        return cls(
            pd.RangeIndex(1), designs, dependence, strata, np.full(1, -1), renewal, encodings
        )

    def __len__(self) -> int:
        return len(self.cluster)

    def take(self, rows: Ints | Bools | slice) -> Self:
        """Return the given rows, by position. The matrices have them along their first axis."""

        def taken(by_hazard: dict[int, Array]) -> dict[int, Array]:
            return {k: values[rows] for k, values in by_hazard.items()}

        return type(self)(
            self.index[rows],
            tuple(matrix[rows] for matrix in self.design),
            self.dependence[rows],
            self.stratum[:, rows],
            self.cluster[rows],
            self.renewal[:, rows],
            self.encodings,
            taken(self.cure),
            taken(self.life),
            self.changes and self.changes.take(rows),
            self.waning and self.waning._replace(reference=self.waning.reference.take(rows)),
            None if self.count is None else self.count[rows],
            taken(self.groups),
            taken(self.offset),
            blanks=self.blanks and self.blanks.take(rows),
            episodes=self.episodes and self.episodes.take(rows),
            later=tuple(x.take(rows) for x in self.later),
            ratios=self.ratios,
        )

    def at_the_start(self) -> Self:
        """Return the rows with their first values throughout, and without any event."""
        return replace(self, changes=None, episodes=None, later=())

    def completed(self, picks: Ints) -> Self:
        """Return the rows as the candidates at the positions `picks`, which leaves no blank."""
        assert self.blanks is not None
        x, waning = self.blanks.candidates.take(picks), self.waning
        return replace(
            self,
            design=x.design,
            dependence=x.dependence,
            stratum=x.stratum,
            cure=x.cure,
            changes=x.changes,
            waning=waning and waning._replace(reference=waning.reference.completed(picks)),
            blanks=None,
            later=tuple(later.completed(picks) for later in self.later),
        )

    @property
    def counts(self) -> Floats:
        """How many identical subjects each row stands for."""
        return np.ones(len(self)) if self.count is None else self.count

    def memberships(self, offsets: bool = False) -> list[Membership]:
        """Return the rows' groups in each term such as ``(1 | site)``, and on request `offsets`."""
        return [
            Membership(k, j, term, codes[:, j])
            for k, codes in self.groups.items()
            for j, term in enumerate(self.encodings[k].groups)
            if offsets or term.symbol != OFFSET
        ]

    def keys(self) -> Floats:
        """Return an (n, any) matrix whose rows are equal where the model sees no difference."""
        parts = [*self.design, self.dependence, *self.stratum, self.cluster, *self.renewal]
        for by_hazard in (self.cure, self.life, self.groups, self.offset):
            parts += by_hazard.values()
        parts += [self.changes.digests()] if self.changes else []
        parts += [self.waning.reference.keys()] if self.waning else []
        parts += [self.blanks.known] if self.blanks else []
        parts += [self.episodes.digests()] if self.episodes else []
        parts += [x.keys() for x in self.later]
        return np.column_stack(parts)

    def agrees_with(self, other: "Covariates", k: int) -> bool:
        """Return whether hazard k is the same for these rows and the `other` ones."""
        pairs: list[Array] = [
            (self.design[k], other.design[k]),
            (self.stratum[k], other.stratum[k]),
        ]
        pairs += [(self.cure.get(k), other.cure.get(k)), (self.ratios, other.ratios)]
        constant = not any(x.changes and x.changes.reaches(k) for x in (self, other))
        return constant and all(np.array_equal(*pair) for pair in pairs)

    def with_design(self, k: int, matrix: Floats) -> Self:
        """Return the rows with another matrix for hazard k."""
        return replace(self, design=(*self.design[:k], matrix, *self.design[k + 1 :]))


@dataclass(frozen=True, eq=False)
class Intervals(RowRecord):
    """What the records of n subjects say of their event times, on the model's continuous clock.

    Attributes
    ----------
    lower, upper : ndarray
        (endpoints, n). The event came in (lower, upper]: at that very time if the two are equal,
        and after `lower` if `upper` is infinite.
    entered : ndarray
        (endpoints, n) times that the events are known to have passed at entry.
    ahead : ndarray
        (n,). Where two intervals overlap and the order is known, the endpoint whose event came
        first. Otherwise `NO_ORDER`.
    """

    lower: Floats
    upper: Floats
    entered: Floats
    ahead: Ints

    @classmethod
    def exact(cls, time: Floats, event: Bools, entry: Floats) -> Self:
        """Return the intervals of times that are known exactly."""
        entered = np.tile(entry, (len(time), 1))
        return cls(time, np.where(event, time, np.inf), entered, np.full(len(entry), NO_ORDER))

    @property
    def bounded(self) -> Bools:
        """Mark the events that are known only to lie in an interval."""
        return (self.lower < self.upper) & np.isfinite(self.upper)


@dataclass(frozen=True, eq=False)
class Subjects(RowRecord):
    """The covariates and outcomes of n subjects. Times are in the model's unit.

    Attributes
    ----------
    covariates : Covariates
    recorded : ndarray
        (endpoints, n) times as the table gives them.
    time : ndarray
        (endpoints, n) times as the model reads them. They differ from `recorded` where an event is
        moved onto its grid or off time zero, and where follow-up counts to the last visit.
    event : ndarray
        (endpoints, n), True for an event. A composite endpoint's deaths are already taken out.
    entry : ndarray
        (n,) times at which observation began; 0 without delayed entry.
    follow_up : ndarray
        (n,) times at which observation would have ended had the subject lived (the as-of date
        less the start); NaN where that is unknown.
    intervals : Intervals
        What the likelihood reads.
    pace : ndarray
        (n,) rough rates of either event, which say how fine an integral over an interval must be.
    head : ndarray or None
        (n,) positions of the subjects' first rows in their table, if they have several.
    """

    covariates: Covariates
    recorded: Floats
    time: Floats
    event: Bools
    entry: Floats
    follow_up: Floats
    intervals: Intervals
    pace: Floats
    head: Ints | None = None

    @property
    def count(self) -> Floats:
        """How many identical subjects each stands for."""
        return self.covariates.counts

    def __len__(self) -> int:
        return len(self.entry)

    def counted(self, count: Floats) -> Self:
        """Return the subjects with other counts, less those whose count is 0."""
        kept = self.take(count > 0)
        counts = None if count.max() == 1 else count[count > 0]
        return replace(kept, covariates=replace(kept.covariates, count=counts))

    def completed(self, picks: Ints) -> Self:
        """Return the subjects as the candidates at the positions `picks`."""
        return replace(self, covariates=self.covariates.completed(picks))

    def spread(self) -> Self:
        """Return a complete subject for each candidate, or these subjects if they have no blank."""
        blanks = self.covariates.blanks
        return self.take(blanks.subject).completed(blanks.every) if blanks else self

    def mixed(self, logs: Floats) -> Floats:
        """Return the subjects' log-likelihoods, from those of their `spread` along a last axis."""
        return self.covariates.blanks.mixed(logs) if self.covariates.blanks else logs

    def exactly(self, time: Floats, event: Bools) -> Self:
        """Return the same subjects with other outcomes, whose times are exact."""
        intervals = Intervals.exact(time, event, self.entry)
        return replace(self, recorded=time, time=time, event=event, intervals=intervals)
