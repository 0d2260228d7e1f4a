"""The counts of a whole base by segment and period, in each draw."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
import xarray as xr

from bayes_surv.analysis.forecasting import futures
from bayes_surv.analysis.forecasting.arrivals import GROUPS, Arrivals
from bayes_surv.analysis.forecasting.base import Base
from bayes_surv.analysis.prediction.averages import Population, averages, never_falling, populations
from bayes_surv.analysis.prediction.draws import Draws
from bayes_surv.analysis.prediction.engine import Task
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


def totals(base: Base) -> tuple[xr.DataArray, xr.DataArray, list[str]]:
    """Return the expected counts, those of one simulated future in each draw, and any note.

    Each draw takes a sample of a large segment, unless the forecast is to be `exact`.
    """
    groups = populations(_task(base, base.draws), base.segments.codes)
    groups = [replace(group, tolerance=_TOLERANCE) for group in groups]
    expected, notes = _summed(base, groups)
    surprises = [_surprises(base, segment, group) for segment, group in enumerate(groups)]
    both = expected, expected + np.stack(surprises, axis=1)
    return *_mended(base, base.draws, *both, base.sizes), notes


def require_room(base: Base) -> None:
    """Refuse a forecast whose draws would be too many numbers to hold."""
    quantities = len([*base.labels, ACTIVE, REVENUE])
    if len(base.draws) * len(base.segments) * len(base.periods) * quantities > _MOST_CELLS:
        raise DataError("The forecast is too large. Ask for fewer segments, periods or draws.")


def totals_of_arrivals(arrivals: Arrivals, draws: Draws) -> tuple[xr.DataArray, xr.DataArray]:
    """Return the new subjects' expected counts given how many come, and one future for each draw.

    Each group of draws takes its own sample of the subjects who stand for them. All of those are
    worked out under one draw, which tells by how much each sample is off.
    """
    base, numbers = arrivals.base, arrivals.numbers[draws.positions]
    task, seed = _task(base, draws), base.seed(_STREAM + 1)
    fineness = Population(task, base.x.counts, np.asarray).fineness
    rng, found = np.random.default_rng(seed), []
    rows = np.arange(len(base.x)).reshape(len(base.segments), len(arrivals.periods), -1, GROUPS)
    size = rows.shape[2]
    for segment, members in enumerate(rows):
        anchor = task.on(slice(1)).take(members.ravel()).values(fineness)
        by_group = anchor.reshape(*members.shape, len(base.periods), -1).mean(axis=1)
        offsets = by_group.mean(axis=1, keepdims=True) - by_group
        counts = np.empty((2, len(draws), *by_group.shape[2:]))
        for group in range(min(GROUPS, len(draws))):
            which = slice(group, None, GROUPS)
            arriving = numbers[which, segment, arrivals.periods]
            each = rng.multinomial(arriving, [1 / size] * size).reshape(len(arriving), -1)
            sample = task.on(which).take(members[..., group].ravel())
            sample = replace(sample, draws=sample.draws.assign(arrivals=each))
            known = {"stream": np.arange(each.shape[1])}
            sample = _simulating(
                base, sample, futures.of_arrivals, child_seed(seed, segment), known
            )
            one, seen = np.split(sample.values(fineness), 2, axis=-1)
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
        kinds = np.split(np.round(reached) if whole else reached, [base.first_ending], axis=-1)
        kinds = [never_falling(kind, np.maximum(most[..., -1:, None], 1)) for kind in kinds]
        reached = np.minimum(np.concatenate(kinds, axis=-1), most[..., None])
        events = np.diff(np.floor(reached) if whole else reached, axis=2, prepend=0)
        counts = np.concatenate([events, counts[..., -1:]], axis=-1)
        return labelled(base, counts, sizes, arrivals).assign_coords(draws.labels)

    return possible(expected, False), possible(simulated, True)


def difference(base: Base, reference: Base) -> xr.DataArray | None:
    """Return the expected counts less the reference's, subject by subject.

    None means that the two are not of the same subjects, calendar and prior values.
    """

    def identity(one: Base) -> list[Array]:
        subjects = [one.x.index, one.x.counts, one.segments.codes, one.lost]
        return [*subjects, one.request.calendar, one.valuation and one.valuation.factors]

    if not all(map(np.array_equal, identity(base), identity(reference))):
        return None
    task, arms = _task(base, base.draws), [reference.rows, base.rows]
    task = replace(task, arms=arms, combine=lambda counts: counts[1] - counts[0])
    counts, _ = _summed(base, populations(task, base.segments.codes))
    return labelled(base, counts, 0 * base.sizes).assign_coords(base.draws.labels)


def risks(base: Base) -> Floats:
    """Return each subject's posterior mean probability of leaving within the periods."""

    def leaving(states: States, _: Floats) -> Floats:
        return 1 - states.survival(states.space.curves[-1], states.known["edges"][:, -1:])

    kinds = distinct(base.rows.keys())
    task = Task(
        base.draws, [base.rows.take(kinds.example)], leaving, base.periods.ends[-1:]
    ).sized()
    means = np.empty(len(kinds.example))
    for rows, mean in task.results(task.fineness_by_row(), lambda _, found: found.mean(axis=0)):
        means[rows] = mean[:, 0]
    return means[kinds.of_row]


def labelled(
    base: Base, counts: Floats, sizes: Floats, arrivals: Array | None = None
) -> xr.DataArray:
    """Name counts as `futures.py` orders them, and add any `arrivals` and those who are active."""
    *events, revenue = np.moveaxis(counts, -1, 0)
    names = [*base.labels, LOST][: len(events)]
    left = sum(events[base.first_ending :])
    further = {}
    if arrivals is not None:
        further[ARRIVALS], left = arrivals, left - arrivals
    further[ACTIVE] = sizes[:, None] - np.cumsum(left, axis=-1)
    if base.valuation:
        further[REVENUE] = revenue
    names += further
    if taken := [name for name in names if names.count(name) > 1]:
        raise ModelError(
            f"A forecast has a quantity {taken[0]!r} of its own. Rename that endpoint."
        )
    axes = {"segment": base.segments.names, "period": base.periods.labels, "quantity": names}
    return xr.DataArray(np.stack([*events, *further.values()], axis=-1), axes, ("draw", *axes))


def added(old: xr.DataArray, new: xr.DataArray) -> xr.DataArray:
    """Return the counts of the old and the new subjects together, the former's segments first."""
    segments = old.get_index("segment").union(new.get_index("segment"), sort=False)
    axes = {"segment": segments, "quantity": new.get_index("quantity")}
    return old.reindex(axes, fill_value=0) + new.reindex(axes, fill_value=0)


def _task(base: Base, draws: Draws) -> Task:
    read = partial(futures.expected, closed=base.periods.dated)
    return Task(draws, [base.rows], read, base.periods.ends, summed=True)


def _summed(base: Base, groups: list[Population]) -> tuple[Floats, list[str]]:
    means, notes = averages(groups, base.request.progress, base.terms["exact"])
    return base.sizes[:, None, None] * means, notes


def _simulating(
    base: Base, task: Task, read: Callable[..., Floats], seed: int, known: dict[str, Array]
) -> Task:
    """Return a task that draws futures, with what further is `known` of its rows."""
    (rows,) = task.arms
    read = partial(read, closed=base.periods.dated, seed=seed)
    return replace(task, arms=[Rows(rows.x, {**rows.known, **known})], quantity=read)


def _surprises(base: Base, segment: int, group: Population) -> Floats:
    """Return by how much one segment's future differs from what is expected, in each draw."""
    seed, found, order = base.seed(_STREAM, segment), [], []
    size = len(group.counts) if base.terms["exact"] else _SIMULATED_ROWS
    for some, rows, weights in group.samples(size, 0):
        known = {"count": np.diff(np.round(np.cumsum(weights)), prepend=0), "stream": rows}
        task = _simulating(base, group.task.take(rows).on(some), futures.surprises, seed, known)
        found.append(task.total(group.fineness, np.ones(len(rows))))
        order.append(some)
    return np.concatenate(found)[np.argsort(np.concatenate(order))]
