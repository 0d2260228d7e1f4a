"""What a partitioned-survival or state-transition model reads: occupancy by arm, cycle and draw."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayes_surv.analysis.intervals import summarise, with_limits
from bayes_surv.analysis.prediction import footnotes, quantities
from bayes_surv.analysis.prediction.arms import Arms, arm_label, population_of
from bayes_surv.analysis.prediction.averages import averages, never_falling, populations
from bayes_surv.analysis.prediction.request import FEWER_DRAWS, Request
from bayes_surv.analysis.prediction.result import labelled
from bayes_surv.analysis.prediction.rows import Rows
from bayes_surv.analysis.prediction.survivors import survivors
from bayes_surv.analysis.prediction.values import length_of
from bayes_surv.core.arrays import Floats
from bayes_surv.core.errors import ModelError
from bayes_surv.core.limits import MAX_PERIODS
from bayes_surv.core.result import Printed, Result
from bayes_surv.core.tidy import MEAN
from bayes_surv.inference.fitted import FittedModel
from bayes_surv.model.states import StateSpace
from bayes_surv.plots.occupancy import plot_occupancy
from bayes_surv.tables.write import write_table

_MOST_LINES = 20_000_000
_LINES_IN_EXCEL = 1_048_575
_COLUMNS = ("draw", "cycle", "time", "state", "occupancy", *MEAN)


@dataclass(frozen=True, eq=False, repr=False)
class CohortTrace(Result):
    """The share of a population in each state, at the start of each cycle and in each draw.

    Attributes
    ----------
    draws : xarray.DataArray
        Over `draw`, the covariate if one was set, `cycle` and `state`. `time` labels the cycles.
    arm : str or None
        The name of the covariate's column.
    """

    draws: xr.DataArray
    arm: str | None
    level: float
    time_unit: str | None
    follow_up: float
    footnotes: tuple[str, ...]

    @cached_property
    def table(self) -> pd.DataFrame:  # type: ignore[override]
        """A line for each `draw`, arm, `cycle` and `state`, with its `time` and `occupancy`."""
        return self._labels(self.draws.dims).assign(occupancy=self.draws.to_numpy().ravel())

    @property
    def wide(self) -> pd.DataFrame:
        """The same with a column for each state."""
        states = self.draws["state"].to_numpy()
        shares = pd.DataFrame(self.draws.to_numpy().reshape(-1, len(states)), columns=states)
        return pd.concat([self._labels(self.draws.dims[:-1]), shares], axis=1)

    @cached_property
    def summary(self) -> pd.DataFrame:
        """The posterior `mean`, `lower` and `upper` of each arm, cycle and state."""
        limits = summarise(self.draws.to_numpy(), self.level)
        return with_limits(self._labels(self.draws.dims[1:]), limits)

    @property
    def title(self) -> str:
        return f"Occupancy by {f'{self.arm}, ' if self.arm else ''}cycle and draw"

    def plot(self, ax: Any = None) -> Any:
        """Draw a panel for each state, with each arm's mean and interval."""
        return plot_occupancy(self.summary, self.arm, self.time_unit, self.follow_up, ax)

    def write(self, path: str | Path, wide: bool = False) -> Path:
        """Write `table`, or `wide`, as the name's ending says: .csv, .tsv, .parquet or .feather."""
        write_table(self.wide if wide else self.table, Path(path))
        return Path(path)

    def to_parquet(self, path: str | Path) -> None:
        """Write `table` as a Parquet file, whose name must say so."""
        if Path(path).suffix.lower() not in (".parquet", ".pq"):
            raise ModelError(f"End the name of a Parquet file in .parquet: {Path(path).name}.")
        self.write(path)

    def _printed(self) -> Printed:
        return f"{self.title}, in summary", self.notes, self.summary

    def _labels(self, axes: Sequence[Any]) -> pd.DataFrame:
        lines = pd.MultiIndex.from_product([self.draws.get_index(axis) for axis in axes])
        table = lines.to_frame(index=False)
        times = self.draws["time"].to_numpy()[table["cycle"]]
        table.insert(list(table).index("cycle") + 1, "time", times)
        return table


def cohort_trace(
    fitted: FittedModel,
    covariate: str | None,
    values: Sequence[Any] | None,
    cycle: Any,
    horizon: Any,
    population: Any,
    **options: Any,
) -> CohortTrace:
    """Return the standardised occupancy. `Fit.cohort_trace` documents the options."""
    options["draws"] = options.get("draws") or FEWER_DRAWS
    space = quantities.state_space(fitted.model, "A cohort trace")
    states = list(space.names)
    request, arms, labels = _arms(fitted, covariate, values, population, options)
    step = length_of(cycle, fitted.resolved.time_unit, "cycle")
    draws = request.draws()
    cycles = _count_cycles(request.times(horizon, "horizon", single=True)[0] / step)
    require_lines(len(draws) * len(arms) * (cycles + 1) * len(states))
    times = step * np.arange(cycles + 1, dtype=float)
    task = quantities.occupancy(fitted.model).task(draws, arms, times[1:])
    task = replace(task, combine=partial(np.concatenate, axis=-1))
    shares, notes = averages(populations(task), request.progress)
    shares = shares.reshape(len(draws), cycles, len(arms), -1).swapaxes(1, 2)
    # Everyone starts event-free, also where an event can be recorded at time 0.
    occupancy = _in_order(np.pad(shares[..., 1:], ((0, 0), (0, 0), (1, 0), (0, 0))), space)
    notes = [*survivors(draws, arms, times[-1]), *notes, *request.counting_from(0)]

    arm = f"{covariate}_value" if covariate in (*_COLUMNS, *states) else covariate
    axes: dict[str, Any] = {arm: labels} if arm else {}
    axes |= {"cycle": np.arange(cycles + 1), "state": states}
    array = labelled(occupancy, draws.labels, axes).assign_coords(time=("cycle", times))
    notes.append(f"Averaged over a population of {request.x.counts.sum():,.0f} rows.")
    notes.append("A share holds at its cycle's start, without discount or half-cycle correction.")
    if array.size > _LINES_IN_EXCEL:
        notes.append(
            f"Its {array.size:,} lines are more than Excel opens. The wide form has "
            f"{array.size // len(states):,}, and fewer `draws` make both shorter."
        )
    unit, followed = fitted.resolved.time_unit, fitted.resolved.followed_until
    shared = footnotes.shared(request, draws, notes, times[-1])
    return CohortTrace(array, arm, request.level, unit, followed, shared)


def _arms(
    fitted: FittedModel,
    covariate: str | None,
    values: Sequence[Any] | None,
    population: Any,
    options: dict[str, Any],
) -> tuple[Request, list[Rows], pd.Index | None]:
    """Return the request, the population's rows in each arm or as they are, and their labels."""
    if covariate is None and values is None:
        request = Request.of(fitted, population_of(fitted, population), **options)
        return request, [request.without_history], None
    if covariate is None or values is None or np.ndim(values) != 1 or not len(values):
        raise ModelError("Give a covariate with a list of its `values`, or neither.")
    labels = pd.Index([arm_label(covariate, value) for value in values])
    if labels.has_duplicates:
        raise ModelError("`values` holds a value twice, so the arms could not be told apart.")
    arms = Arms.of_scenarios(fitted, covariate, list(values), population, options)
    return arms.request, arms.rows, labels


def _in_order(later: Floats, space: StateSpace) -> Floats:
    """Return all states' (..., cycles, states) shares, from those after the event-free one.

    Nobody then comes back to life or to being event-free, also where the rows were sampled.
    """
    ill, ended = np.split(later, [len(space.living) - 1], axis=-1)
    ended = never_falling(ended, 1.0)
    gone = ended.sum(axis=-1, keepdims=True)
    left = np.maximum(never_falling(ill.sum(axis=-1, keepdims=True) + gone, 1.0), gone)
    return np.concatenate([1 - left, (left - gone)[..., : ill.shape[-1]], ended], axis=-1).clip(0)


def _count_cycles(in_horizon: float) -> int:
    """Return the number of cycles that cover the horizon, or refuse it."""
    if not 1 - 1e-9 <= in_horizon <= MAX_PERIODS:
        raise ModelError(
            f"The horizon holds {in_horizon:,.6g} cycles, and must hold 1 to {MAX_PERIODS:,}. "
            "The horizon is in the model's unit of time."
        )
    return math.ceil(in_horizon * (1 - 1e-9))


def require_lines(lines: int) -> None:
    """Refuse a trace of too many lines."""
    if lines > _MOST_LINES:
        raise ModelError(
            f"The trace would have {lines:,} lines, and the limit is {_MOST_LINES:,}. "
            "Take a longer `cycle`, a shorter `horizon` or fewer `draws`."
        )
