"""Working out a quantity for many rows: in chunks, and as finely as it needs."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import batched
from operator import itemgetter
from typing import NamedTuple, Self

import numpy as np

from bayes_surv.analysis.prediction.blanks import candidates_of, over_blanks, spread
from bayes_surv.analysis.prediction.draws import FRAILTY_RULES, NORMAL_RULES, Draws
from bayes_surv.analysis.prediction.groups import memberships
from bayes_surv.analysis.prediction.rows import Rows, distinct
from bayes_surv.analysis.prediction.unknowns import NEW_RULE, Unknowns, unnamed
from bayes_surv.core.arrays import Array, Bools, Floats, Ints
from bayes_surv.core.cores import cores
from bayes_surv.core.errors import ModelError
from bayes_surv.core.limits import MAX_PERIODS
from bayes_surv.core.memory import keep_freed_blocks
from bayes_surv.core.progress import tracked
from bayes_surv.data.groups import POPULATION
from bayes_surv.inference.draws import kept_draws
from bayes_surv.model.recurrent_states import RecurrentStates, flow_steps
from bayes_surv.model.states import States, StateSpace, stacked
from bayes_surv.model.tabled import loop_tables, suits_the_loop

#: Results are summarised for this many times at once, so that memory does not grow with them.
TIMES_AT_ONCE = 512
# Gauss nodes in each smooth stretch of time.
_ORDERS = (1, 2, 3, 4, 6, 9, 14, 22, 36, 64)
_CELLS = 400_000  # draws times rows times nodes
# Rows share their tables over time, so a few go together even if their draws must then be split.
_SHARING_ROWS = 8
# With fewer cells in all, loading the compiled loop takes longer than it saves.
_WORTH_COMPILING = 10_000_000
_SEVERAL = 9
_THREADS = min(cores(), 8)
# The draws and times by which a rule is judged. The compiled loop is slow on fewer draws.
_PROBES = 16
_PROBED_TIMES = 48
# A rule is fine enough when the next one moves the probe draws by less than this share of the
# posterior SD. Where that SD is 0, the relative change counts.
_SD_SHARE = 7e-3
_RELATIVE = 5e-8


class Fineness(NamedTuple):
    """Positions in `FRAILTY_RULES`, in `NORMAL_RULES` and in the orders of the sums over time."""

    frailty: int = 0
    normal: int = 0
    time: int = 0


@dataclass(frozen=True, eq=False)
class Task:
    """A quantity of the same subjects, under the same draws and on the same grid in each arm.

    Attributes
    ----------
    draws : Draws
    arms : sequence of Rows
    quantity : callable
        Takes an arm's `States` and the (rows or 1, times) that lie `times` after each landmark,
        and returns (draws, rows, times, parts).
    times : ndarray
    summed : bool
        Whether the quantity holds a sum over time.
    combine : callable
        Makes one such array of those of the arms.
    compiled : bool
        Whether it may use the compiled loop.
    """

    draws: Draws
    arms: Sequence[Rows]
    quantity: Callable[[States, Floats], Floats]
    times: Floats
    summed: bool = False
    combine: Callable[[list[Floats]], Floats] = itemgetter(0)
    compiled: bool = False

    @property
    def rows(self) -> Rows:
        """The rows as the first arm has them."""
        return self.arms[0]

    def sized(self) -> Self:
        """Return the task with the compiled loop, if it is large enough to gain by loading that."""
        model = self.draws.model
        large = self.cost(Fineness()) * len(self.rows) >= _WORTH_COMPILING
        if not (large and all(suits_the_loop(model, arm.x) for arm in self.arms)):
            return self
        draws = self.draws.assign(**loop_tables(model, self.draws.values))
        return replace(self, draws=draws, compiled=True)

    def take(self, rows: Ints) -> Self:
        """Return the task for some of its rows."""
        return replace(self, arms=[arm.take(rows) for arm in self.arms])

    def on(self, draws: Ints | slice) -> Self:
        """Return the task under some of its draws."""
        return replace(self, draws=self.draws.take(draws))

    def results[T](
        self, fineness: Array, reduce: Callable[[Ints, Floats], T], progress: bool = False
    ) -> Iterator[tuple[Ints, T]]:
        """Yield some rows at a time, with `reduce` of them and of their values in all draws.

        `fineness` is a `Fineness` for each row, or one for all.
        """
        keep_freed_blocks()
        chunks = self._chunks(np.broadcast_to(fineness, (len(self.rows), 3)))

        def work(chunk: tuple[Ints, Fineness]) -> tuple[Ints, T]:
            rows, fine = chunk
            return rows, reduce(rows, self._evaluate(rows, fine))

        if len(chunks) == 1:
            yield work(chunks[0])
            return
        # NumPy releases the interpreter's lock, so threads run chunks side by side.
        with ThreadPoolExecutor(_THREADS) as pool:
            done = (one for some in batched(chunks, 16 * _THREADS) for one in pool.map(work, some))
            yield from tracked(done, "Predicting", len(chunks), progress and len(chunks) > 50)

    def summarised(
        self,
        fineness: Array,
        summary: Callable[[Floats], Floats],
        weights: Floats,
        progress: bool = False,
    ) -> tuple[Floats, Floats]:
        """Return the rows' `summary` over the draws, and what `total` returns."""

        def reduce(rows: Ints, found: Floats) -> tuple[Floats, Floats]:
            return summary(found), _weighted(weights[rows], found)

        order, summaries, total = [], [], np.zeros(())
        for rows, (of_rows, part) in self.results(fineness, reduce, progress):
            order.append(rows)
            summaries.append(of_rows)
            total = total + part
        return np.concatenate(summaries)[np.argsort(np.concatenate(order))], total

    def values(self, fineness: Array, progress: bool = False) -> Floats:
        """Return all the (draws, rows, times, parts) values."""
        rows, values = zip(*self.results(fineness, lambda _, found: found, progress), strict=True)
        return np.concatenate(values, axis=1)[:, np.argsort(np.concatenate(rows))]

    def total(self, fineness: Array, weights: Floats, progress: bool = False) -> Floats:
        """Return the (draws, times, parts) weighted sum over the rows."""
        sums = self.results(fineness, lambda rows, found: _weighted(weights[rows], found), progress)
        return np.asarray(sum(part for _, part in sums))

    def fineness_by_row(self) -> Ints:
        """Return the coarsest rules that are fine enough, for each row by itself."""
        rows = np.arange(len(self.rows))
        probed = self.probed()
        size = max(1, _CELLS // len(probed.times))
        parts = (probed.take(rows[start : start + size]) for start in rows[::size])
        return np.vstack([part.fineness(Task.values, len(part.rows)) for part in parts])

    def fineness(self, judged: Callable[[Self, Ints], Floats], results: int) -> Ints:
        """Return the (results, 3) coarsest rules that are fine enough for some results.

        `judged` gives their (draws, results, ...) values under a task and a fineness. If there are
        several, they are the rows'.
        """
        needs = self._needs if results > 1 else self._needs.any(axis=0, keepdims=True)
        chosen = np.zeros((results, 3), int)
        for axis, rules in enumerate((FRAILTY_RULES, NORMAL_RULES, _ORDERS)):
            waiting, coarse = np.flatnonzero(needs[:, axis]), None
            for level in range(len(rules)):
                if not len(waiting):
                    break
                task = self.take(waiting) if len(waiting) < results else self
                fine = judged(task, level * np.eye(3, dtype=int)[axis])
                fine = np.nan_to_num(fine, posinf=0).reshape(len(fine), len(waiting), -1)
                if coarse is not None:
                    scale = abs(fine).max(axis=(0, 2))[:, None]
                    allowed = _RELATIVE * scale + _SD_SHARE * fine.std(axis=0)
                    moved = np.sqrt(np.mean((fine - coarse) ** 2, axis=0))
                    unsettled = (moved > allowed).any(axis=1)
                    waiting, fine = waiting[unsettled], fine[:, unsettled]
                chosen[waiting, axis], coarse = level, fine
        return chosen

    def probed(self) -> Self:
        """Return the task at some of its times, and under a few draws that are hard to sum."""
        draws, which = self.draws, []
        for name, parameter in draws.resolved.parameters.items():
            values = draws.values.get(name, np.zeros(len(draws)))
            sizes = abs(values).reshape(len(draws), -1).sum(axis=1)
            if parameter.role == "shared" or parameter.symbol in ("effect_sd", "group_sd"):
                which.append(sizes.argmax())
            # Far past the data, a result can rest on the few draws that leave anyone alive.
            if parameter.symbol == "hazard":
                which.append(sizes.argmin())
        times = self.times[
            np.unique(np.linspace(0, len(self.times) - 1, _PROBED_TIMES).astype(int))
        ]
        which = [*dict.fromkeys([*which, *kept_draws(len(draws), _PROBES)])][:_PROBES]
        return replace(self.on(np.array(which)), times=times)

    def cells(self, fine: Fineness) -> int:
        """Return about how many numbers one row holds at once, in one draw and one arm."""
        nodes, order = len(self.times) + 1, _ORDERS[fine.time]
        if self.summed:
            nodes = (nodes + self._stretches) * (order + 1)
        if self.compiled:  # The loop keeps no node's value.
            return max(nodes // 8, len(self.times))
        if self.draws.model.depends_on_events and (self.summed or self._flows):
            return nodes + 4 * flow_steps(order) * (1 + len(self.rows.x.later))
        return 4 * nodes + 50 * order if self._flows else nodes

    def cost(self, fine: Fineness) -> float:
        """Return about how many numbers an average row takes in one arm, under all the draws."""
        # Each unknown effect takes several nodes, and a flow goes through many cells for each time.
        nodes = _SEVERAL ** self._needs[:, :2].sum(axis=1) * candidates_of(self.rows.x)
        flow = _SEVERAL if self._flows else 1
        return len(self.draws) * nodes.mean() * flow * self.cells(fine)

    def prepare(self, fine: Fineness) -> None:
        """Work out the frailties that the rows need, once for all their draws."""
        lowest = self.rows.x.cluster.min()
        if lowest <= POPULATION:
            self.draws.frailties(fine.frailty)
        if lowest < POPULATION:
            self.draws.frailties(NEW_RULE)

    def _evaluate(self, rows: Ints, fine: Fineness) -> Floats:
        arms = [arm.take(rows) for arm in self.arms]
        complete = [*map(spread, arms)]
        changes = np.hstack([arm.changes for arm in complete])
        size = max(1, _CELLS // (len(changes) * self.cells(fine)))
        each = len(changes) // len(rows)
        # After a first event, the loop leaves out a factor that differs between candidates.
        compiled = self.compiled and (each == 1 or not arms[0].known["happened"][0])
        lone = len(changes) == 1 and self.draws.model.illness_death
        kind = RecurrentStates if self.draws.model.recurrent else States

        def under(draws: Draws, given: Rows, arm: Rows) -> Floats:
            at_once = _SHARING_ROWS * size // len(draws) if lone else 1
            unknowns = Unknowns(draws, arm.x, fine.frailty, fine.normal, at_once)
            mixing = over_blanks(unknowns, given.x)
            known = {**arm.known, "horizon": self.times.max()}
            parts = (arm.x, known, mixing, changes, _ORDERS[fine.time], compiled)
            states = kind(draws.resolved, draws.values, *parts)
            found = self.quantity(states, states.landmark + self.times)
            found = found if arm.live[0] else np.zeros(found.shape)
            return np.broadcast_to(found, (len(draws), len(arm), *found.shape[2:]))[:, ::each]

        parts = []
        for start in range(0, len(self.draws), size):
            whole = size >= len(self.draws)
            draws = self.draws if whole else self.draws.take(slice(start, start + size))
            with np.errstate(all="ignore"):  # far nodes overflow, and get no weight
                parts.append(
                    self.combine([under(draws, *both) for both in zip(arms, complete, strict=True)])
                )
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    def _chunks(self, fineness: Ints) -> list[tuple[Ints, Fineness]]:
        """Group the rows by all that `States` and `Unknowns` need them to share."""
        first = self.rows
        candidates = candidates_of(first.x)
        shared = []
        for arm in self.arms:
            kinds = np.sign(memberships(self.draws.model, arm.x) - POPULATION)
            shared += [kinds, arm.x.renewal[-1] > 0, arm.known["ended"], arm.known["happened"]]
        groups = distinct([*shared, fineness, candidates])
        # Like landmarks have like nodes, and the rows of a cluster share its effects.
        by_landmark = self.summed or "month" in first.known
        likeness = [first.known["at"], first.x.renewal[-1]] if by_landmark else [first.x.cluster]
        order = np.lexsort([*likeness, groups.of_row])
        chunks = []
        for rows in np.split(order, np.cumsum(np.bincount(groups.of_row))[:-1]):
            fine = Fineness(*fineness[rows[0]].tolist())
            self.prepare(fine)
            sharing = min(_SHARING_ROWS, 4 * _CELLS // (len(self.draws) * len(self.times)))
            size = max(sharing, _CELLS // (len(self.draws) * self.cells(fine)))
            size = max(1, size // candidates[rows[0]])
            chunks += [(rows[start : start + size], fine) for start in range(0, len(rows), size)]
        return chunks

    @cached_property
    def _needs(self) -> Bools:
        """Marks the (rows, 3) parts of a `Fineness` that matter to each row."""
        integrates = self.summed or self._flows
        return stacked([*unnamed(self.draws.model, self.rows.x), integrates]).astype(bool)

    @cached_property
    def _flows(self) -> bool:
        """Whether even the chance of a state needs an integral over time."""
        return not StateSpace.of(self.draws.model).closed_form

    @cached_property
    def _stretches(self) -> int:
        """About the most stretches between kinks that a row's sum over time has."""
        arm, span = self.rows, self.times.max()
        clocks = self.draws.resolved.timing(arm.x).for_predictions().clocks
        periods = max(clock.periods_in(span) for clock in clocks)
        if periods > MAX_PERIODS:
            raise ModelError(
                f"The prediction runs over {periods:,} periods, and the limit is {MAX_PERIODS:,}. "
                "Check the unit of its times."
            )
        breaks = np.hstack([hazard.baseline.breaks(span) for hazard in self.draws.model.hazards])
        return periods + arm.changes.shape[1] + int((breaks < span).sum()) // 2


def _weighted(weights: Floats, values: Floats) -> Floats:
    """Return the sum over rows. Unlike a matrix product, it is quick in any order of memory."""
    return np.einsum("r,dr...->d...", weights, values)
