"""Terms: what each subject's record says of its event times.

A subject's likelihood is a weighted sum of terms, divided by its probability of entry. Each term is
the joint survival function at two times, or a derivative of it. Exact times make one term.
An event in an interval makes a difference of two, and so two such events make four. Where that has
no closed form, the terms are the nodes of an integral. Background mortality changes their weights,
and gives each death a second term, for the other causes.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from bayes_surv.core.arrays import Array, Floats, Ints
from bayes_surv.data.life import Life
from bayes_surv.data.subjects import NO_ORDER, Intervals, Subjects
from bayes_surv.model.quadrature import Quadrature
from bayes_surv.spec.life_table import LifeTable
from bayes_surv.spec.model import Model


@dataclass(frozen=True, eq=False)
class Term:
    """weight * |d^(d1 + d2) S(t1, t2) / dt1^d1 dt2^d2|, for some subjects.

    Attributes
    ----------
    times : tuple
        Per endpoint, each subject's time.
    events : tuple
        Per endpoint, each subject's d: 1 if the event came at that time, and 0 if after it.
    weight : ndarray or float
    """

    times: tuple[Floats, ...]
    events: tuple[Floats | float, ...]
    weight: Floats | float = 1.0

    def take(self, rows: Ints) -> "Term":
        """Return the term of some of its subjects."""

        def pick(values: Any) -> Any:
            return values[rows] if np.ndim(values) else values

        return Term(tuple(map(pick, self.times)), tuple(map(pick, self.events)), pick(self.weight))


@dataclass(frozen=True, eq=False)
class Pattern:
    """The subjects at `rows`, whose likelihoods are sum(terms) / sum(entry), if there is any."""

    rows: Ints
    terms: list[Term]
    entry: list[Term]


class _Sum(NamedTuple):
    """A probability for each of some subjects. Those who agree in all `keys` share `terms`."""

    keys: list[Array]
    terms: Callable[[Ints], list[Term]]


def patterns(model: Model, subjects: Subjects) -> list[Pattern]:
    """Return the terms of all subjects, with those together who need the same number of them."""
    found = []
    for members in alike(len(subjects), subjects.intervals.ahead - NO_ORDER):
        known, pace = subjects.intervals.take(members), subjects.pace[members]
        rule = _rectangle if known.ahead[0] == NO_ORDER else _in_order
        record = rule(model, known, pace)
        entry = _entry(model, known, pace)
        for rows in alike(len(members), *record.keys, *entry.keys):
            found.append(Pattern(members[rows], record.terms(rows), entry.terms(rows)))
    for k, table in model.backgrounds.items():
        start = subjects.covariates.life[k]
        found = [part for pattern in found for part in _of_all_causes(pattern, k, table, start)]
    return found


def outlasting(model: Model, passed: Floats, pace: Floats) -> list[Term]:
    """Return P(each event comes after its time), for one subject's (endpoints, 1) times."""
    known = Intervals(passed, np.full(passed.shape, np.inf), 0 * passed, np.array([NO_ORDER]))
    return _rectangle(model, known, pace).terms(np.zeros(1, np.intp))


def selection(model: Model, entered: Floats) -> Floats:
    """Return the (endpoints, n) times that subjects had to pass, in order to be in the data."""
    passed = entered * (model.entry is not None)
    passed[:-1] *= model.enters_event_free
    return passed


def _of_all_causes(pattern: Pattern, k: int, table: LifeTable, start: Floats) -> Iterator[Pattern]:
    """Yield the pattern with a life table on endpoint k, split by who has an exact event there."""
    dies = np.zeros(len(pattern.rows), bool)
    for term in pattern.terms:
        dies |= np.asarray(term.events[k]) > 0
    for rows in alike(len(dies), dies):
        life = Life.of(table, start[pattern.rows[rows]])
        record, entry = (
            [cause for term in terms for cause in _by_cause(term.take(rows), k, life)]
            for terms in (pattern.terms, pattern.entry)
        )
        yield Pattern(pattern.rows[rows], record, entry)


def _by_cause(term: Term, k: int, life: Life) -> Iterator[Term]:
    """Yield B(t) times the excess term and, for an event, B(t) b(t) times that without it."""
    time, event = term.times[k], term.events[k]
    weight = term.weight * np.exp(-life.cumulative(time))
    yield replace(term, weight=weight)
    if np.any(event):
        spared = tuple(0.0 if j == k else d for j, d in enumerate(term.events))
        yield Term(term.times, spared, weight * event * life.rate(time))


def _entry(model: Model, known: Intervals, pace: Floats) -> _Sum:
    if model.entry is None:
        return _Sum([], lambda rows: [])
    passed = selection(model, known.entered)
    return _rectangle(
        model, replace(known, lower=passed, upper=np.full(passed.shape, np.inf)), pace
    )


def _rectangle(model: Model, known: Intervals, pace: Floats) -> _Sum:
    """Return P(each time lies in its interval), by inclusion and exclusion of the corners."""
    if model.illness_death:
        return _by_paths(model, known, pace)

    def terms(rows: Ints) -> list[Term]:
        some = known.take(rows)
        sides = [
            [(lower, 1.0), (upper, -1.0)] if bounded[0] else [(lower, 1.0)]
            for lower, upper, bounded in zip(some.lower, some.upper, some.bounded, strict=True)
        ]
        exact = tuple((some.lower == some.upper).astype(float))
        return [
            Term(tuple(time for time, _ in corner), exact, math.prod(sign for _, sign in corner))
            for corner in product(*sides)
        ]

    return _Sum(list(known.bounded), terms)


def _by_paths(model: Model, known: Intervals, pace: Floats) -> _Sum:
    """Return P(each time lies in its interval), where S(s, t) is closed only for s >= t."""
    bounded = known.bounded[1]
    start = _until(model, known, known.lower[1], 1.0, pace)
    # Where the terminal time has no upper end, that side's range is empty.
    end = _until(model, known, np.where(bounded, known.upper[1], 0.0), -1.0, pace)

    def terms(rows: Ints) -> list[Term]:
        return start.terms(rows) + (end.terms(rows) if bounded[rows[0]] else [])

    return _Sum([bounded, *start.keys, *(key * bounded for key in end.keys)], terms)


def _until(model: Model, known: Intervals, t: Floats, sign: float, pace: Floats) -> _Sum:
    """Return sign * P(the first time lies in its interval, and the terminal one at or after t)."""
    lower, upper = known.lower[0], known.upper[0]
    d1, d2 = (known.lower == known.upper).astype(float)
    rule = Quadrature.over(model, lower, np.minimum(upper, t), pace, t)
    # These two are the corners of what is left of the interval after t.
    begins = (lower == upper) | (upper > t)
    ends = known.bounded[0] & (upper > t)

    def terms(rows: Ints) -> list[Term]:
        found = [
            Term((node, t[rows]), (1.0, d2[rows]), sign * weight)
            for node, weight in zip(*rule.nodes(rows), strict=True)
        ]
        if begins[rows[0]]:
            s = np.where(d1, lower, np.maximum(lower, t))[rows]
            found.append(Term((s, t[rows]), (d1[rows], d2[rows]), sign))
        if ends[rows[0]]:
            found.append(Term((upper[rows], t[rows]), (0.0, d2[rows]), -sign))
        return found

    return _Sum([rule.sizes, begins, ends], terms)


def _in_order(model: Model, known: Intervals, pace: Floats) -> _Sum:
    """Return the probability that event k came before the other, in an interval that both share.

    With f(s, t) the density of event k at s while the other comes after t, it is

        integral of f(s, s) - f(s, upper end of the other) over the shared interval,

    and a rectangle for any part of event k's interval that lies before the other's.
    """
    k = int(known.ahead[0])
    other = 1 - k
    bounded = known.bounded[other]
    terminal = np.where(known.bounded[1] & (k == 0), known.upper[1], 0.0)
    rule = Quadrature.over(model, known.lower[other], known.upper[k], pace, terminal)
    begins_earlier = known.lower[k] < known.lower[other]
    shortened = known.upper.copy()
    shortened[k] = known.lower[other]
    earlier = _rectangle(model, replace(known, upper=shortened), pace)
    event = (1.0 - k, float(k))

    def terms(rows: Ints) -> list[Term]:
        found = earlier.terms(rows) if begins_earlier[rows[0]] else []
        end = known.upper[other, rows]
        for node, weight in zip(*rule.nodes(rows), strict=True):
            found.append(Term((node, node), event, weight))
            if bounded[rows[0]]:
                found.append(Term((node, end) if k == 0 else (end, node), event, -weight))
        return found

    keys = [rule.sizes, bounded, begins_earlier, *(key * begins_earlier for key in earlier.keys)]
    return _Sum(keys, terms)


def alike(count: int, *keys: Array) -> list[Ints]:
    """Split the positions below `count` into groups that agree in every key."""
    varied = [key.astype(np.intp) for key in keys if count and key.min() != key.max()]
    if not varied:
        return [np.arange(count)] if count else []
    order = np.lexsort(varied)
    changes = np.diff(np.array(varied)[:, order]).any(axis=0)
    return np.split(order, np.flatnonzero(changes) + 1)
