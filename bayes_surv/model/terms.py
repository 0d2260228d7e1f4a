"""Terms: what each subject's record says of its event times.

A subject's likelihood is a weighted sum of terms, divided by its probability of entry. Each term is
the joint survival function at two times, or a derivative of it. Exact times make one term.
An event in an interval makes a difference of two, and so two such events make four. Where two
intervals overlap and the order of their events is known, the terms are the nodes of an integral.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from bayes_surv.core.arrays import Bools, Floats, Ints
from bayes_surv.data.subjects import NO_ORDER, Intervals, Subjects
from bayes_surv.model.quadrature import Quadrature
from bayes_surv.spec.model import Model


@dataclass(frozen=True, eq=False)
class Term:
    """weight * |d^(d1 + d2) S(t1, t2) / dt1^d1 dt2^d2|, for some subjects.

    Attributes
    ----------
    times : tuple
        Per endpoint, each subject's time, or None if the term says nothing of that endpoint.
    events : tuple
        Per endpoint, each subject's d: 1 if the event came at that time, and 0 if after it.
    weight : ndarray or float
    """

    times: tuple[Floats | None, ...]
    events: tuple[Floats | float, ...]
    weight: Floats | float = 1.0


@dataclass(frozen=True, eq=False)
class Pattern:
    """The subjects at `rows`, whose likelihoods are sum(terms) / entry."""

    rows: Ints
    terms: tuple[Term, ...]
    entry: Term | None


def patterns(model: Model, subjects: Subjects) -> list[Pattern]:
    """Return the terms of all subjects, with those together who need the same number of them."""
    known = subjects.intervals
    if not known.bounded.any():
        everyone = np.arange(len(subjects))
        return [Pattern(everyone, _rectangle(known), entry_term(model, known.entered))]
    found = []
    unordered = np.flatnonzero(known.ahead == NO_ORDER)
    for rows in _alike(unordered, *known.bounded):
        found.append((rows, _rectangle(known.take(rows))))
    for k in range(len(known.lower)):
        found += _in_order(model, subjects, k)
    return [Pattern(rows, own, entry_term(model, known.entered[:, rows])) for rows, own in found]


def entry_term(model: Model, entered: Floats) -> Term | None:
    """Return the probability of passing the (endpoints, n) times; None without delayed entry."""
    if model.entry is None:
        return None
    if not model.joint:
        return Term((entered[0],), (0.0,))
    return Term((entered[0] if model.enters_event_free else None, entered[1]), (0.0, 0.0))


def _rectangle(known: Intervals) -> tuple[Term, ...]:
    """Return P(each time lies in its interval), by inclusion and exclusion of the corners."""
    sides = [
        [(lower, 1.0), (upper, -1.0)] if bounded.any() else [(lower, 1.0)]
        for lower, upper, bounded in zip(known.lower, known.upper, known.bounded, strict=True)
    ]
    exact = tuple((known.lower == known.upper).astype(float))
    return tuple(
        Term(tuple(time for time, _ in corner), exact, math.prod(sign for _, sign in corner))
        for corner in product(*sides)
    )


def _in_order(model: Model, subjects: Subjects, k: int) -> Iterator[tuple[Ints, tuple[Term, ...]]]:
    """Yield the subjects whose event k came before the other, in an interval that both share.

    With f(s, t) the density of event k at s while the other comes after t, the probability is

        integral of f(s, s) - f(s, upper end of the other) over the shared interval,

    and a rectangle for any part of event k's interval that lies before the other's.
    """
    members = np.flatnonzero(subjects.intervals.ahead == k)
    if not len(members):
        return
    known, other = subjects.intervals.take(members), 1 - k
    rule = Quadrature.over(model, known.lower[other], known.upper[k], subjects.pace[members])
    begins_earlier = known.lower[k] < known.lower[other]
    event = (1.0 - k, float(k))
    for rows in _alike(np.arange(len(members)), rule.sizes, begins_earlier, known.bounded[other]):
        own = known.take(rows)
        terms = []
        for node, weight in zip(*rule.nodes(rows), strict=True):
            terms.append(Term((node, node), event, weight))
            if own.bounded[other].any():
                times = (node, own.upper[1]) if k == 0 else (own.upper[0], node)
                terms.append(Term(times, event, -weight))
        if begins_earlier[rows[0]]:
            upper = own.upper.copy()
            upper[k] = own.lower[other]
            terms += _rectangle(replace(own, upper=upper))
        yield members[rows], tuple(terms)


def _alike(rows: Ints, *keys: Ints | Bools) -> list[Ints]:
    """Split `rows` into groups that agree in every key."""
    if not len(rows):
        return []
    kind = np.ravel_multi_index(
        [own[rows].astype(np.intp) for own in keys], [int(own.max()) + 1 for own in keys]
    )
    return [rows[kind == own] for own in np.unique(kind)]
