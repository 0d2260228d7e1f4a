"""Terms: what each subject's record says of its event times.

A subject's likelihood is a weighted sum of terms, divided by its probability of entry. Each term is
the joint survival function at two times, or a derivative of it. Exact times make one term.
"""

from dataclasses import dataclass

import numpy as np

from bayes_surv.core.arrays import Floats, Ints
from bayes_surv.data.subjects import Subjects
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
    """Return the terms of all subjects."""
    exact = Term(tuple(subjects.time), tuple(subjects.event.astype(float)))
    return [Pattern(np.arange(len(subjects)), (exact,), entry_term(model, subjects.entry))]


def entry_term(model: Model, entry: Floats) -> Term | None:
    """Return the probability of entering at `entry`; None without delayed entry."""
    if model.entry is None:
        return None
    if not model.joint:
        return Term((entry,), (0.0,))
    return Term((entry if model.enters_event_free else None, entry), (0.0, 0.0))
