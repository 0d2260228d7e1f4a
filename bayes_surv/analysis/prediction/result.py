"""A prediction: a tidy table with intervals, and the draws behind it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayes_surv.analysis.prediction.engine import Task
from bayes_surv.core.arrays import Floats, Ints
from bayes_surv.core.errors import DataError
from bayes_surv.core.result import Result
from bayes_surv.plots.predictions import plot_prediction

_MOST_CELLS = 500_000_000
_LIMITS = ["mean", "lower", "upper"]


@dataclass(frozen=True, eq=False, repr=False)
class Prediction(Result):
    """Posterior means and intervals of one quantity.

    Attributes
    ----------
    table : pandas.DataFrame
        `row` (the index of the new rows, in their order), `time` or another axis where one applies,
        `mean`, `lower`, `upper`, and `frailty_source`: "cluster" where the row's own cluster's
        frailty was used, and "population" where it was integrated out or the model has none.
    total : pandas.DataFrame
        The sum over the rows, taken within each draw.
    """

    table: pd.DataFrame
    total: pd.DataFrame
    label: str
    level: float
    time_unit: str | None
    remarks: tuple[str, ...]
    fit_digest: str
    make_draws: Callable[[], xr.DataArray]
    figure: Callable[..., Any] | None = None

    @cached_property
    def draws(self) -> xr.DataArray:
        """The draws as a labelled array. They are computed again on first use, to save memory.

        `draw` is a draw's position in the whole posterior, chain after chain, so it is the same in
        every prediction of a fit. `chain` and `chain_draw` are its labels in the posterior.
        """
        return self.make_draws()

    @property
    def draws_by_chain(self) -> xr.DataArray:
        """The draws over the posterior's own `chain` and `draw`; NaN where one was not used."""
        stacked = self.draws.set_index(draw=["chain", "chain_draw"]).unstack("draw")
        return stacked.rename(chain_draw="draw").transpose("chain", "draw", ...)

    @property
    def title(self) -> str:
        return f"{self.label}, with {100 * self.level:g}% intervals"

    @property
    def notes(self) -> Sequence[str]:
        return self.remarks

    def plot(self, ax: Any = None, **options: Any) -> Any:
        """Draw the first rows: curves with bands over time, or else a forest plot."""
        if self.figure is not None:
            return self.figure(ax, **options)
        return plot_prediction(self.table, self.label, self.time_unit, ax, **options)


def summarise(draws: Floats, level: float) -> Floats:
    """Return the mean and the central interval along the first axis, stacked along the last."""
    ordered = np.sort(np.moveaxis(draws, 0, -1).copy(), axis=-1)
    limits = [ordered.mean(axis=-1)]
    for share in ((1 - level) / 2, (1 + level) / 2):
        index, part = divmod(share * (len(draws) - 1), 1)
        low, high = ordered[..., int(index)], ordered[..., min(int(index) + 1, len(draws) - 1)]
        limits.append(
            low if part == 0 else (1 - part) * low + part * high
        )  # infinite stays infinite
    return np.stack(limits, axis=-1)


def tidy(axes: Mapping[str, Any], limits: Floats) -> pd.DataFrame:
    """Return a table with a row for each combination of `axes`, the last varying fastest."""
    labels = pd.DataFrame(list(product(*axes.values())), columns=list(axes))
    return labels.assign(**dict(zip(_LIMITS, limits.reshape(-1, 3).T, strict=True)))


def labelled(draws: Floats, labels: xr.Coordinates, axes: Mapping[str, Any]) -> xr.DataArray:
    """Return draws as an array over "draw", with its `labels`, and over `axes`."""
    shape = (len(draws), *map(len, axes.values()))
    return xr.DataArray(draws.reshape(shape), dict(axes), ("draw", *axes)).assign_coords(labels)


def total_draws(task: Task, progress: bool) -> Floats:
    """Return the (draws, outputs) sum over all rows."""
    counts = task.distinct[2]
    parts = task.results(lambda kinds, draws: counts[kinds] @ draws, progress)
    return sum((part for _, part in parts), np.zeros((len(task.draws), task.width)))


def per_row(
    task: Task, axes: Mapping[str, Any], level: float, progress: bool
) -> tuple[pd.DataFrame, pd.DataFrame, Callable[[], xr.DataArray]]:
    """Return a task's table, its total, and the function that gives its draws."""
    (_, kind, counts), index = task.distinct, task.x.index.to_flat_index()
    _require_room(len(index) * task.width * 10, "The table")
    limits, total = np.empty((len(counts), task.width, 3)), np.zeros((len(task.draws), task.width))

    def reduce(kinds: Ints, draws: Floats) -> tuple[Floats, Floats]:
        return summarise(draws, level), counts[kinds] @ draws

    for kinds, (own, part) in task.results(reduce, progress):
        limits[kinds], total = own, total + part

    def make_draws() -> xr.DataArray:
        _require_room(len(task.draws) * len(index) * task.width, "The draws")
        draws = np.empty((len(task.draws), len(counts), task.width))
        for kinds, own in task.results(lambda _, own: own, progress):
            draws[:, kinds] = own
        return labelled(draws[:, kind], task.draws.labels, {"row": index.to_numpy(), **axes})

    totals = tidy(axes, summarise(total, level))
    table = pd.DataFrame({"row": index.repeat(task.width)})
    for name in axes:
        table[name] = np.tile(totals[name].to_numpy(), len(index))
    table[_LIMITS] = limits[kind].reshape(-1, 3)
    table["frailty_source"] = np.where(task.x.cluster >= 0, "cluster", "population").repeat(
        task.width
    )
    return table, totals, make_draws


def _require_room(cells: int, what: str) -> None:
    if cells > _MOST_CELLS:
        raise DataError(
            f"{what} would take {8 * cells / 1e9:.0f} GB, and the limit is "
            f"{8 * _MOST_CELLS / 1e9:.0f}. "
            "Predict for fewer rows or times at once, or with fewer draws."
        )
