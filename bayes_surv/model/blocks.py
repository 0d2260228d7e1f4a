"""Sorting subjects into the kernel's blocks, whose members have the same terms and events."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from bayes_surv.core.arrays import Array, Floats, Ints
from bayes_surv.data.subjects import Covariates
from bayes_surv.kernel.drift import PERIOD_ROWS
from bayes_surv.kernel.layout import ABSENT
from bayes_surv.kernel.scratch import BLOCK
from bayes_surv.model.chains import chains
from bayes_surv.model.terms import Pattern, Term, alike
from bayes_surv.model.transitions import centred_onset, stay_after
from bayes_surv.spec.model import Model

# Starting on a term costs as much as evaluating it for this many subjects.
_STEP_COST = 16
# The layout's arrays whose parts are rows. All others are joined along their last axis.
_TABLES = ("blocks", "terms", "runs", "reach", "links")


class TablePlace(NamedTuple):
    """Where a baseline's table starts in the kernel's vector, and its shape in each stratum."""

    start: int
    cells: int
    width: int


class Blocks:
    """Gathers the arrays of `kernel.layout.Layout` that describe the subjects.

    `drifting` lists the margins that have effects which change with time, and `linked` those whose
    covariates change.
    """

    def __init__(
        self,
        model: Model,
        x: Covariates,
        tables: list[TablePlace],
        drifting: list[int],
        linked: list[int],
    ) -> None:
        self._model = model
        self._x = x
        self._tables = tables
        self._periods = {k: model.hazards[k].periods for k in drifting if k not in linked}
        # The links of a margin also take care of its drift.
        self._cuts = {k: model.hazards[k].periods.starts[1:] for k in linked}
        # The margin that each leg reads. On a clock that runs on, a stay has a start and an end.
        self._margins = [0, 1]
        if model.illness_death:
            self._margins += [2] if model.resets_clock else [2, 2]
        self._parts: dict[str, list[Array]] = defaultdict(list)
        self._subjects = self._terms = self._columns = self._runs = 0
        self._links = self._link_cells = 0

    def add(self, pattern: Pattern) -> None:
        """Add the subjects of one pattern."""
        terms = [*pattern.terms, *pattern.entry]
        times, states = map(np.array, zip(*(self._legs(term) for term in terms), strict=True))
        weights = np.array([np.broadcast_to(term.weight, len(pattern.rows)) for term in terms])
        first = np.array([term.times[0] for term in terms])
        period = np.zeros(times.shape, np.uint32)
        for leg, k in enumerate(self._margins):
            if k in self._periods:
                period[:, leg] = self._periods[k].locate(times[:, leg])[0]

        for members in self._members(pattern.rows, states, period):
            state = states[..., members[0]]
            # Those who enter at time zero have nothing to divide by.
            delayed = (state[len(pattern.terms) :] != ABSENT).any()
            record, entry = np.split(np.arange(len(terms)), [len(pattern.terms)])
            sums = _share_out([record, entry if delayed else entry[:0]], state, len(members))
            shares = np.vstack(sums)
            # A copy that has no term left repeats the first copy's, with a weight of 0.
            term = np.tile(np.where(shares < 0, shares[:, :1], shares), len(members))
            member = members.repeat(shares.shape[1])
            rows = pattern.rows[member]
            factors = weights[term, member] * np.tile(shares >= 0, len(members))
            block_times = times[term, :, member].swapaxes(1, 2)
            self._add_block(rows, sums, factors)
            self._add_terms(rows, state[shares[:, 0]], block_times, factors)
            if not (self._periods or self._cuts):
                continue
            periods = period[term, :, member].swapaxes(1, 2)
            stretch = periods * PERIOD_ROWS + np.arange(len(rows), dtype=np.uint32)
            if self._cuts:
                self._add_links(rows, block_times, first[term, member], stretch)
            self._parts["stretch"] += [*stretch]
            if self._periods:
                self._add_reach(periods, rows[0])

    def arrays(self) -> dict[str, Array]:
        """Return the arrays that are not empty, by their names in the layout."""
        return {
            name: np.vstack(parts) if name in _TABLES else np.hstack(parts)
            for name, parts in self._parts.items()
            if parts
        }

    def _legs(self, term: Term) -> tuple[Floats, Array]:
        """Return the (legs, n) times of a term, and what it says of each."""
        legs = list(zip(term.times, term.events, strict=True))
        if self._model.illness_death:
            (s, d1), (t, d2) = legs
            ill = d1 * (s <= t)
            began, ended = (time * ill for time in stay_after(self._model, s, t))
            legs = [(s, d1), (np.minimum(s, t), d2 * (1 - ill)), (ended, d2 * ill), (began, 0.0)]
        legs += [(np.zeros(len(term.times[0])), 0.0)]
        legs = legs[: len(self._margins)]
        states = [np.where((time == 0) & (event == 0), ABSENT, event) for time, event in legs]
        return np.array([time for time, _ in legs]), np.array(states, np.int8)

    def _members(self, rows: Ints, states: Array, period: Array) -> Iterator[Ints]:
        """Yield the members of each block: those who reach the latest periods first, by cluster."""
        strata = self._x.stratum[list(self._periods)][:, rows]
        shared = [*states.reshape(-1, len(rows)), *strata]
        within = [self._x.cluster[rows]]
        if self._periods:
            within.append(-period.max(axis=0).sum(axis=0, dtype=np.int64))
        order = np.lexsort(within)
        for members in alike(len(rows), *(key[order] for key in shared)):
            yield from np.array_split(order[members], range(BLOCK, len(members), BLOCK))

    def _add_block(self, rows: Ints, sums: list[Ints], factors: Floats) -> None:
        """Add a block whose record and entry are `sums`, with (terms, subjects) weights."""
        cluster = self._x.cluster[rows]
        edges = np.flatnonzero(np.diff(cluster, prepend=-2, append=-2))
        runs = np.column_stack([cluster[edges[:-1]], edges[:-1], edges[1:]])
        summed = [self._terms, *map(len, sums)]
        self._parts["blocks"].append(
            [self._subjects, len(rows), *summed, self._runs, len(runs), sums[0].shape[1]]
        )
        self._parts["rows"].append(rows)
        self._parts["runs"].append(runs)
        # The kernel's quick way with a lone term knows no weight.
        record = np.log(factors[0]) if sums[0].size == 1 else np.zeros(len(rows))
        self._parts["constant"].append(record - (np.log(factors[-1]) if sums[1].size == 1 else 0))
        self._subjects += len(rows)
        self._terms += sum(map(len, sums))
        self._runs += len(runs)

    def _add_terms(self, rows: Ints, states: Array, times: Floats, factors: Floats) -> None:
        """Add a block's terms, with their (terms, legs, subjects) times."""
        starts = self._columns + len(rows) * np.arange(len(states))
        self._parts["terms"].append(np.column_stack([starts, states]))
        strata = np.tile(self._x.stratum[:, rows], len(states))
        self._add_columns(np.hstack(list(times)), strata, factors.ravel())

    def _add_links(self, rows: Ints, times: Floats, first: Floats, holding: Array) -> None:
        """Add a block's chains, and fill in the link `holding` each of its `times`."""
        subjects, subject = np.unique(rows, return_inverse=True)
        for k in range(len(self._tables)):
            if k not in self._cuts:
                self._parts["links"].append([0, 0, 0])
                continue
            legs = np.equal(self._margins, k)
            owners, origin, chain = subjects, np.zeros(len(subjects)), subject
            if k == 2 and self._model.resets_clock:  # Each term then has a clock of its own.
                owners, origin = np.tile(rows, len(first)), first.ravel()
                chain = np.arange(first.size).reshape(len(first), 1, -1)
            chain = np.broadcast_to(chain, times[:, legs].shape)
            links = chains(
                self._x, k, self._cuts[k], owners, origin, chain.ravel(), times[:, legs].ravel()
            )
            holding[:, legs] = links.holding.reshape(chain.shape)
            place, position = self._locate(k, links.time, self._x.stratum[k, links.row])
            self._parts["links"].append([self._links, len(place), self._link_cells])
            self._parts["link_place"].append(place)
            self._parts["link_position"].append(position)
            self._parts["link_period"].append(links.period)
            self._parts["link_joined"].append(links.joined)
            self._parts["link_design"].append(links.design.ravel())
            self._links += len(place)
            self._link_cells += links.design.size

    def _locate(self, k: int, times: Floats, stratum: Ints) -> tuple[Array, Floats]:
        """Return the places and positions of times in margin k's table."""
        cell, position = self._model.hazards[k].baseline.locate(times)
        start, cells, width = self._tables[k]
        return start + (stratum * cells + cell) * width, position

    def _add_columns(self, times: Floats, stratum: Ints, weights: Floats) -> None:
        """Add (legs, columns) times, whose margins have the given (margins, columns) strata."""
        place, position = np.zeros(times.shape, np.uint32), np.zeros(times.shape)
        for leg, k in enumerate(self._margins):
            if k < len(self._tables):
                place[leg], position[leg] = self._locate(k, times[leg], stratum[k])
        self._parts["place"].append(place)
        self._parts["position"].append(position)
        self._parts["factor"].append(weights)
        if self._model.onset:
            self._parts["onset"].append(centred_onset(self._x.encodings[-1], times[0]))
        self._columns += times.shape[1]

    def _add_reach(self, period: Array, row: int) -> None:
        """Add a block's (terms, legs, members) periods, and columns for its margins' cuts."""
        most = max(len(periods.labels) for periods in self._periods.values()) - 1
        cuts = np.zeros((len(self._margins), most))
        counts = np.zeros((len(self._tables), most + 1), int)
        for k, periods in self._periods.items():
            cuts[k, : len(periods.labels) - 1] = periods.starts[1:]
            last = period[:, np.equal(self._margins, k)].max(axis=(0, 1))
            reached = last >= np.arange(most + 1)[:, None]
            counts[k] = (reached * np.arange(1, len(last) + 1)).max(axis=1)
        self._parts["reach"].append(np.insert(counts, 0, self._columns, axis=1))
        self._parts["stretch"].append(np.zeros(cuts.shape, np.uint32))
        self._add_columns(cuts, self._x.stratum[:, [row]], np.zeros(most))


def _share_out(sums: list[Ints], states: Array, subjects: int) -> list[Ints]:
    """Return each sum's terms as (steps, copies), or -1, for the quickest number of copies.

    The terms of one step say the same of each leg.
    """
    if max(map(len, sums)) < 3:
        return [terms[:, None] for terms in sums]
    kinds = np.unique(states, axis=0, return_inverse=True)[1]
    groups = [[terms[kinds[terms] == kind] for kind in np.unique(kinds[terms])] for terms in sums]
    tried = np.arange(1, BLOCK // subjects + 1)
    steps = sum(-(-len(group) // tried) for of_sum in groups for group in of_sum)
    copies = tried[np.argmin(steps * (_STEP_COST + subjects * tried))]

    def padded(group: Ints) -> Ints:
        return np.pad(group, (0, -len(group) % copies), constant_values=-1)

    return [
        np.concatenate([sums[0][:0], *map(padded, of_sum)]).reshape(-1, copies) for of_sum in groups
    ]
