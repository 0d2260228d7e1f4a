"""The counts of a whole base by segment and period, in each draw."""

from dataclasses import replace
from functools import partial

import numpy as np
import xarray as xr

from bayes_surv.analysis.forecasting import futures
from bayes_surv.analysis.forecasting.base import Base
from bayes_surv.analysis.prediction.averages import Population, averages, never_falling, populations
from bayes_surv.analysis.prediction.contrast import differences
from bayes_surv.analysis.prediction.draws import Draws
from bayes_surv.analysis.prediction.engine import Task
from bayes_surv.analysis.prediction.quantities import Quantity
from bayes_surv.analysis.prediction.rows import Rows, distinct
from bayes_surv.core.arrays import Array, Floats
from bayes_surv.core.errors import DataError, ModelError
from bayes_surv.inference.settings import child_seed
from bayes_surv.model.states import States

ACTIVE = "active"
REVENUE = "revenue"
_STREAM = 19
_QUANTITIES = 3
_MOST_CELLS = 100_000_000
# What chance adds to a count has its true variance, on average, in a sample of any size.
_SIMULATED_ROWS = 64


def totals(base: Base, draws: Draws, exact: bool) -> tuple[xr.DataArray, xr.DataArray, list[str]]:
    """Return the expected counts, those of one simulated future in each draw, and any note.

    If `exact`, every draw takes every row, and otherwise a sample of a large segment.
    """
    if len(draws) * len(base.segments) * len(base.periods) * _QUANTITIES > _MOST_CELLS:
        raise DataError("The forecast is too large. Ask for fewer segments, periods or draws.")
    groups = populations(_task(base, draws, [base.rows]), base.segments.codes)
    means, notes = averages(groups, base.request.progress, exact)
    expected = base.sizes[:, None, None] * means
    surprises = [_surprises(base, segment, group, exact) for segment, group in enumerate(groups)]
    simulated = expected + np.stack(surprises, axis=1)
    return (
        labelled(base, _possible(base, expected), base.sizes).assign_coords(draws.labels),
        labelled(base, _possible(base, simulated, True), base.sizes).assign_coords(draws.labels),
        notes,
    )


def _possible(base: Base, counts: Floats, whole: bool = False) -> Floats:
    """Keep events at 0 or more, and within a segment's size, which a sample can slightly miss.

    `counts` is (draws, segments, periods, any): each endpoint's events, and then the revenue.
    """
    events, revenue = counts[..., :-1], counts[..., -1:]
    reached = np.cumsum(events, axis=2)
    # A subject can have a first event and also one that ends follow-up, so each kind has the limit.
    kinds = np.split(np.round(reached) if whole else reached, [base.space.ending[0]], axis=-1)
    reached = np.concatenate([never_falling(kind, base.sizes[:, None, None]) for kind in kinds], -1)
    events = np.diff(np.floor(reached) if whole else reached, axis=2, prepend=0)
    return np.concatenate([events, revenue], axis=-1)


def difference(base: Base, reference: Base, draws: Draws, exact: bool) -> xr.DataArray | None:
    """Return the expected counts less the reference's, subject by subject.

    None means that the two are not of the same subjects, or not at the same prior values.
    """

    def identity(one: Base) -> list[Array]:
        factors = one.valuation.factors if one.valuation else np.empty(0)
        return [one.x.index.to_numpy(), one.x.counts, one.segments.codes, factors]

    if not all(map(np.array_equal, identity(base), identity(reference))):
        return None
    task = _task(base, draws, [reference.rows, base.rows])
    task = replace(task, combine=lambda arms: differences(arms)[0])
    means, _ = averages(populations(task, base.segments.codes), base.request.progress, exact)
    counts = base.sizes[:, None, None] * means
    return labelled(base, counts, 0 * base.sizes).assign_coords(draws.labels)


def risks(base: Base, draws: Draws) -> Floats:
    """Return each subject's posterior mean probability of leaving within the periods."""

    def leaving(states: States, _: Floats) -> Floats:
        return 1 - states.survival(states.space.curves[-1], states.known["edges"][:, -1:])

    kinds = distinct(base.rows.keys())
    task = Task(draws, [base.rows.take(kinds.example)], leaving, base.periods.ends[-1:]).sized()
    means = np.empty(len(kinds.example))
    for rows, mean in task.results(task.fineness_by_row(), lambda _, found: found.mean(axis=0)):
        means[rows] = mean[:, 0]
    return means[kinds.of_row]


def labelled(base: Base, counts: Floats, sizes: Floats) -> xr.DataArray:
    """Name (draws, segments, periods, any) events and revenue, and add those who are active."""
    *events, revenue = np.moveaxis(counts, -1, 0)
    quantities = dict(zip(base.request.fitted.model.labels, events, strict=True))
    for name in quantities.keys() & {ACTIVE, REVENUE}:
        raise ModelError(f"A forecast has a quantity {name!r} of its own. Rename that endpoint.")
    left = sum(events[k] for k in base.space.ending)
    quantities[ACTIVE] = sizes[:, None] - np.cumsum(left, axis=-1)
    if base.valuation is not None:
        quantities[REVENUE] = revenue
    axes = {
        "segment": base.segments.names,
        "period": base.periods.labels,
        "quantity": list(quantities),
    }
    return xr.DataArray(np.stack(list(quantities.values()), axis=-1), axes, ("draw", *axes))


def _task(base: Base, draws: Draws, arms: list[Rows]) -> Task:
    read = partial(futures.expected, closed=base.periods.as_of is not None)
    per_draw = {"worth": base.valuation.factors} if base.valuation else {}
    return Quantity("", read, summed=True, per_draw=per_draw).task(draws, arms, base.periods.ends)


def _surprises(base: Base, segment: int, group: Population, exact: bool) -> Floats:
    """Return by how much one segment's future differs from what is expected, in each draw."""
    seed = child_seed(base.request.fitted.settings.seed, _STREAM, segment)
    read = partial(futures.surprises, closed=base.periods.as_of is not None, seed=seed)
    draws = group.task.draws
    task = replace(group.task, quantity=read, draws=draws.assign(position=draws.positions))
    found, order = [], []
    for some, rows, weights in group.samples(len(group.counts) if exact else _SIMULATED_ROWS, 0):
        counts = np.diff(np.round(np.cumsum(weights)), prepend=0)
        (subjects,) = task.take(rows).arms
        subjects = replace(subjects, known={**subjects.known, "count": counts, "stream": rows})
        found.append(
            replace(task.on(some), arms=[subjects]).total(group.fineness, np.ones(len(rows)))
        )
        order.append(some)
    return np.concatenate(found)[np.argsort(np.concatenate(order))]
