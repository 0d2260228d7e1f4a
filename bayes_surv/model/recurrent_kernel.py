"""The likelihood of recurrent events in the kernel's terms: stretches, events and integrals."""

from dataclasses import replace

import numpy as np

from bayes_surv.core.arrays import Array, Floats, Ints, Namespace
from bayes_surv.data.stretches import Stretches, episodes_of, exposures, occurrences
from bayes_surv.data.subjects import Covariates, Subjects
from bayes_surv.kernel.layout import as_record
from bayes_surv.kernel.recurrent.likelihood import Integrals
from bayes_surv.model.margins import Values
from bayes_surv.model.terms import Pattern, Term
from bayes_surv.spec.model import Model

# So small a variance leaves no frailty, to rounding error.
_NONE = np.float64(1e-12)

type Terms = tuple[Covariates, list[Pattern], Floats]


def frailty_terms(model: Model, values: Values, xp: Namespace = np) -> list[Array]:
    """Return what the kernel's integral takes, for one draw: c, a, b, q and alpha."""
    eta, xp = (values["eta"], xp) if model.frail else (_NONE, np)
    terms = (model.frailty.log_density(np.zeros(()), eta, xp), *model.frailty.exponents(eta, xp))
    return [*terms, values.get("alpha", np.ones(()))]


def laid_out(model: Model, subjects: Subjects) -> tuple[Terms, Terms, Integrals]:
    """Return the terms that give each stretch's -H and each event's log rate, and the integrals."""
    x, entry = subjects.covariates, subjects.entry
    late = np.flatnonzero((entry > 0) & model.joint)
    owner = np.append(np.arange(len(x)), late)
    died = subjects.event[-1] & model.joint
    events = np.pad([episodes_of(x).counts, died], ((0, 0), (0, len(late))))
    # Subjects with like numbers of events need like nodes.
    order = np.argsort(events.sum(axis=0), kind="stable")
    place = np.argsort(order)

    exposed = [*enumerate(exposures(model, x, subjects.time[-1]))]
    cells = [k * len(owner) + place[part.owner] for k, part in exposed]
    if len(late):
        until = entry[late]
        exposed.append((1, Stretches.cut(x.at_the_start(), late, 0 * until, until)))
        cells.append(len(owner) + place[len(x) :])
    happened = [(k, part, 1.0) for k, part in enumerate(occurrences(model, subjects))]
    # One stretch without an event or a length keeps that kernel from being empty.
    zero = np.zeros(1)
    happened.append((0, Stretches.cut(x, owner[:1], zero, zero), 0.0))
    integrals = as_record(
        Integrals,
        subject=owner[order],
        sign=np.where(order < len(x), 1, -1),
        events=events[:, order],
        cell=np.concatenate(cells),
        owner=np.concatenate([part.owner for _, part, _ in happened]),
        counts=subjects.count,
    )
    of_stretches = _terms(model, x, [(k, part, 0.0) for k, part in exposed])
    return of_stretches, _terms(model, x, happened), integrals


def _terms(model: Model, x: Covariates, parts: list[tuple[int, Stretches, float]]) -> Terms:
    """Return rows that each enter hazard k at a stretch's start, and leave it at its stop."""
    patterns = []
    first = 0
    for k, part, event in parts:
        rows: Ints = first + np.arange(len(part.owner))
        first += len(rows)
        only = np.eye(len(model.endpoints))[k]
        leaving = Term(tuple(np.outer(only, part.stop - part.origin)), tuple(event * only))
        entering = Term(tuple(np.outer(only, part.start - part.origin)), tuple(0 * only))
        patterns += [Pattern(rows, [leaving], [entering])] if len(rows) else []
    designs = tuple(map(np.vstack, zip(*(part.x.design for _, part, _ in parts), strict=True)))
    owners = np.concatenate([part.owner for _, part, _ in parts])
    return replace(x.at_the_start().take(owners), design=designs), patterns, np.ones(first)
