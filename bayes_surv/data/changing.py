"""From the covariates of a subject's several rows to its first ones and their changes."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from bayes_surv.core.arrays import Array, Floats
from bayes_surv.core.histories import Histories
from bayes_surv.core.problems import Problems
from bayes_surv.data.calendar_months import CalendarMonths
from bayes_surv.data.changes import Changes
from bayes_surv.data.clock import Clock
from bayes_surv.data.design import Encoding, Selection
from bayes_surv.data.resolved import ResolvedModel
from bayes_surv.data.subjects import Covariates
from bayes_surv.data.timing import Timing
from bayes_surv.spec.model import Model


def check_constant(model: Model, x: Covariates, histories: Histories, problems: Problems) -> None:
    """Record the subjects whose rows `x` differ in something that holds for a whole subject."""
    for name, values, reason in _constants(model, x):
        what = "a value that changes within a subject"
        way_out = f"It must be the same in all of a subject's rows, {reason}."
        problems.add(name, histories.varies(values), what, way_out, droppable=False)


def constant_dependence(
    dependence: Encoding | Selection, x: Covariates, histories: Histories
) -> Encoding | Selection:
    """Return the default dependence without the covariates that change, as tau has no time."""
    if isinstance(dependence, Encoding):
        return dependence
    constant = ~histories.changes(x.dependence).any(axis=0)
    return Selection.of(x.encodings, np.compress(constant, dependence.positions))


def by_subject(
    resolved: ResolvedModel, x: Covariates, rows: pd.DataFrame, histories: Histories
) -> Covariates:
    """Return the subjects' first covariates and their changes, from those `x` of their `rows`."""
    first = x.take(histories.first)
    changes = find_changes(resolved, x.design, rows, histories, resolved.timing(first))
    return replace(first, changes=changes)


def find_changes(
    resolved: ResolvedModel,
    designs: Sequence[Array],
    rows: pd.DataFrame,
    histories: Histories,
    timing: Timing,
) -> Changes | None:
    """Return any changes in the `designs` of some `rows`. The `timing` is their subjects'."""
    differs = [histories.changes(design) for design in designs]
    changed = histories.in_order(np.hstack(differs).any(axis=1))
    if not len(changed):
        return None
    subject = histories.owner[changed]
    columns = tuple(np.flatnonzero(cells.any(axis=0)) for cells in differs)
    moves = tuple(
        design[np.ix_(changed, which)] - design[np.ix_(histories.first[subject], which)]
        for design, which in zip(designs, columns, strict=True)
    )
    calendar = CalendarMonths.of_renewals(rows, resolved.recording, resolved.time_unit)
    start = calendar.count(histories.start) if calendar else histories.start
    times = [_taking_effect(clock.take(subject), start[changed]) for clock in timing.clocks]
    time = np.stack([times[min(k, 1)] for k in range(len(columns))])
    bounds = np.searchsorted(subject, np.arange(len(histories.first) + 1))
    return Changes(bounds, time, columns, moves)


def _taking_effect(clock: Clock, start: Floats) -> Floats:
    """Return the continuous time after which a value holds that the record dates at `start`.

    A renewal is decided under the values of its own day, so those hold for its whole period. On any
    other grid a value waits for the next point, since an event of that period may have preceded it.
    """
    if clock.exact:
        return start
    return clock.reach(np.where(clock.renews, start, clock.next_point(start)))


def _constants(model: Model, x: Covariates) -> Iterator[tuple[str | None, Array, str]]:
    """Yield the name and the values of each thing that cannot change, and why."""
    if model.cluster:
        yield model.cluster, x.cluster, "since a subject has one frailty"
    if x.count is not None:
        yield model.weights, x.count, "since it counts whole subjects"
    if model.dependence is not None:
        yield model.dependence, x.dependence, "since tau has no time"
    for k, endpoint in enumerate(model.endpoints):
        if isinstance(endpoint.renewal, str):
            yield endpoint.renewal, x.renewal[k], "since its renewals count from its start"
        if k in x.life:
            names = ", ".join(model.backgrounds[k].columns)
            yield names, x.life[k], "since the life table takes the values at time 0"
    for k, hazard in enumerate(model.hazards):
        encoding = x.encodings[k]
        if hazard.strata:
            names = " and ".join(hazard.strata_columns)
            yield names, x.stratum[k], "or else enter the formula in place of `strata`"
        for j, term in enumerate(encoding.groups):
            yield term.name, x.groups[k][:, j], "since a subject has one effect of its group"
        if k in x.offset:
            yield f"offset_{hazard.name}", x.offset[k], "since a subject has one offset"
        if k in x.cure:
            yield hazard.cure, x.cure[k], "since cure is settled at the start"
        for j in encoding.by_cluster:
            yield encoding.terms[j], x.design[k][:, j], "if its effect varies by cluster"
