"""The counts of a whole base by segment and period, in each draw."""

from dataclasses import replace
from functools import partial

import numpy as np
import xarray as xr

from bayes_surv.analysis.forecasting import futures
from bayes_surv.analysis.forecasting.arrivals import GROUPS, Arrivals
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
ARRIVALS = "arrivals"
LOST = "lost"
REVENUE = "revenue"
_STREAM = 19
_MOST_CELLS = 100_000_000
# What chance adds to a count has its true variance, on average, in a sample of any size.
_SIMULATED_ROWS = 64
# This widens the interval of an expected count by 2%, and that of a seen one by far less.
_TOLERANCE = 0.19


def require_room(base: Base, draws: Draws) -> None:
    """Refuse a forecast whose draws would be too many numbers to hold."""
    quantities = len([*draws.model.endpoints, ACTIVE, REVENUE])
    if len(draws) * len(base.segments) * len(base.periods) * quantities > _MOST_CELLS:
        raise DataError("The forecast is too large. Ask for fewer segments, periods or draws.")


def totals(base: Base, draws: Draws, exact: bool) -> tuple[xr.DataArray, xr.DataArray, list[str]]:
    """Return the expected counts, those of one simulated future in each draw, and any note.

    If `exact`, every draw takes every row, and otherwise a sample of a large segment.
    """
    groups = populations(_task(base, draws, [base.rows], base.dropout), base.segments.codes)
    groups = [replace(group, tolerance=_TOLERANCE) for group in groups]
    means, notes = averages(groups, base.request.progress, exact)
    expected = base.sizes[:, None, None] * means
    surprises = [_surprises(base, segment, group, exact) for segment, group in enumerate(groups)]
    simulated = expected + np.stack(surprises, axis=1)
    return *_mended(base, draws, expected, simulated, base.sizes), notes


def totals_of_arrivals(
    arrivals: Arrivals, draws: Draws, dropout: Floats | None
) -> tuple[xr.DataArray, xr.DataArray]:
    """Return the new subjects' expected counts given how many come, and one future for each draw.

    Each group of draws takes its own sample of the subjects who stand for them. All of those are
    worked out under one draw, which tells by how much each sample is off.
    """
    base, numbers = arrivals.base, arrivals.numbers[draws.positions]
    task = _task(base, draws, [base.rows], dropout)
    fineness = Population(task, base.x.counts, np.asarray).fineness
    seed = child_seed(base.request.fitted.settings.seed, _STREAM + 1)
    rng, found = np.random.default_rng(seed), []
    rows = np.arange(len(base.x)).reshape(len(base.segments), len(arrivals.periods), -1, GROUPS)
    size = rows.shape[2]
    for segment, members in enumerate(rows):
        anchor = task.on(slice(1)).take(members.ravel()).values(fineness)
        by_group = anchor.reshape(*members.shape, len(base.periods), -1).mean(axis=1)
        offsets = by_group.mean(axis=1, keepdims=True) - by_group
        counts = np.empty((2, len(draws), *by_group.shape[2:]))
        for group in range(min(GROUPS, len(draws))):
            which, sample = slice(group, None, GROUPS), base.rows.take(members[..., group].ravel())
            arriving, some = numbers[which, segment, arrivals.periods], task.draws.take(which)
            each = rng.multinomial(arriving, np.full(size, 1 / size)).reshape(len(some), -1)
            sample = replace(sample, known={**sample.known, "stream": np.arange(len(sample))})
            closed = base.periods.as_of is not None
            read = partial(futures.of_arrivals, closed=closed, seed=child_seed(seed, segment))
            some = some.assign(position=some.positions, arrivals=each)
            values = replace(task, draws=some, arms=[sample], quantity=read).values(fineness)
            one, seen = np.split(values, 2, axis=-1)
            mean = np.einsum("dr,drpq->dpq", arriving.repeat(size, axis=1) / size, one)
            offset = np.tensordot(arriving, offsets[:, group], 1)
            counts[:, which] = mean + offset, seen.sum(axis=1) + offset
        found.append(counts)
    expected, simulated = np.stack(found, axis=2)
    return _mended(base, draws, expected, simulated, np.zeros(len(rows)), numbers)


def _mended(
    base: Base,
    draws: Draws,
    expected: Floats,
    simulated: Floats,
    sizes: Floats,
    arrivals: Array | None = None,
) -> tuple[xr.DataArray, xr.DataArray]:
    """Label (draws, segments, periods, any) counts, which a sample can leave slightly impossible.

    Events are kept at 0 or more, and within the number of subjects. Simulated ones are whole.
    """
    most = sizes[:, None] if arrivals is None else np.cumsum(arrivals, axis=-1)

    def possible(counts: Floats, whole: bool) -> xr.DataArray:
        reached = np.cumsum(counts[..., :-1], axis=2)
        # A subject can have a first event and also one that ends follow-up, so each has the limit.
        kinds = np.split(np.round(reached) if whole else reached, [base.space.ending[0]], axis=-1)
        kinds = [never_falling(kind, np.maximum(most[..., -1:, None], 1)) for kind in kinds]
        reached = np.minimum(np.concatenate(kinds, axis=-1), most[..., None])
        events = np.diff(np.floor(reached) if whole else reached, axis=2, prepend=0)
        counts = np.concatenate([events, counts[..., -1:]], axis=-1)
        return labelled(base, counts, sizes, arrivals).assign_coords(draws.labels)

    return possible(expected, False), possible(simulated, True)


def difference(base: Base, reference: Base, draws: Draws, exact: bool) -> xr.DataArray | None:
    """Return the expected counts less the reference's, subject by subject.

    None means that the two are not of the same subjects, calendar and prior values.
    """

    def identity(one: Base) -> list[Array]:
        factors = one.valuation.factors if one.valuation else np.empty(0)
        shared = np.array([one.request.calendar, one.lost])
        return [one.x.index.to_numpy(), one.x.counts, one.segments.codes, factors, shared]

    if not all(map(np.array_equal, identity(base), identity(reference))):
        return None
    task = _task(base, draws, [reference.rows, base.rows], base.dropout)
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


def labelled(
    base: Base, counts: Floats, sizes: Floats, arrivals: Array | None = None
) -> xr.DataArray:
    """Name counts as `futures.py` orders them, and add any `arrivals` and those who are active."""
    *events, revenue = np.moveaxis(counts, -1, 0)
    names = [*base.request.fitted.model.labels, LOST][: len(events)]
    left = sum(events[base.space.ending[0] :])
    quantities = list(zip(names, events, strict=True))
    if arrivals is not None:
        quantities.append((ARRIVALS, arrivals))
        left = left - arrivals
    quantities.append((ACTIVE, sizes[:, None] - np.cumsum(left, axis=-1)))
    if base.valuation is not None:
        quantities.append((REVENUE, revenue))
    names, values = map(list, zip(*quantities, strict=True))
    if taken := [name for name in names if names.count(name) > 1]:
        raise ModelError(
            f"A forecast has a quantity {taken[0]!r} of its own. Rename that endpoint."
        )
    axes = {"segment": base.segments.names, "period": base.periods.labels, "quantity": names}
    return xr.DataArray(np.stack(values, axis=-1), axes, ("draw", *axes))


def _task(base: Base, draws: Draws, arms: list[Rows], dropout: Floats | None) -> Task:
    read = partial(futures.expected, closed=base.periods.as_of is not None)
    per_draw = {"worth": base.valuation.factors} if base.valuation else {}
    per_draw |= {} if dropout is None else {"dropout": dropout}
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
