"""A prediction: a tidy table with intervals, and the draws behind it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import product
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
import xarray as xr

from bayes_surv.analysis.intervals import SUMMARY, summarise
from bayes_surv.analysis.prediction.engine import TIMES_AT_ONCE
from bayes_surv.analysis.prediction.flags import ENDED
from bayes_surv.analysis.prediction.request import Request
from bayes_surv.analysis.prediction.rows import Rows
from bayes_surv.analysis.rounding import with_interval
from bayes_surv.core.arrays import Bools, Floats
from bayes_surv.core.errors import DataError
from bayes_surv.core.note import Note
from bayes_surv.core.result import Printed, Result
from bayes_surv.core.tidy import MEAN, MEDIAN
from bayes_surv.core.wording import with_level
from bayes_surv.plots.predictions import Steps, plot_hazard_ratios, plot_prediction

#: The column with the share of a sum over time that lies past the follow-up.
SHARE = "extrapolated_share"
#: The names that a column of `by` must not have.
COLUMNS = frozenset(
    {*SUMMARY, SHARE, "value", "time", "state", "subjects", "segment"}
    | {"p_above_0", "p_below_1", "at_value", "at_reference"}
)


class Comparison(NamedTuple):
    """What a contrast or a hazard ratio compares: values of a `covariate` with its `reference`.

    `quantity` is "hazard_ratio", or else the option of `Fit.contrast`. `name` is that in words,
    with its endpoint, as in "Restricted mean for death". A contrast's `endpoint` is its position,
    or None for the event-free curve.
    """

    quantity: str
    name: str
    covariate: str
    reference: Any
    endpoint: int | None = None

    @property
    def is_ratio(self) -> bool:
        """Whether the values are divided by the reference's, and not less it."""
        return self.quantity == "hazard_ratio"

    @property
    def label(self) -> str:
        """The result's label."""
        against = ", against" if self.is_ratio else ": difference from"
        return f"{self.name}{against} {self.covariate} = {self.reference}"


@dataclass(frozen=True, eq=False, repr=False)
class Prediction(Result):
    """Posterior means and intervals of one quantity.

    Attributes
    ----------
    table : pandas.DataFrame
        `row` (the index of the new rows, in their order), `time` or another axis where one applies,
        `mean`, `lower`, `upper`, and `frailty_source`: "cluster" where the row's own cluster's
        effects were used, "new cluster" where they were drawn, and "population" where they were
        integrated out or the model has none.
        With a landmark or ``invalid="flag"``, `flag` marks the rows that had ended or are invalid.
        A quantile also has its posterior `median`, and the share of draws in which it is
        `not_reached`. There it is infinite, and so it has no `mean`.
        A sum over time has `extrapolated_share`, the part of its mean that lies past the follow-up.
    total : pandas.DataFrame
        The sum over the rows that have a prediction, taken within each draw.
    flags : pandas.Series
        For each of the new rows: that it had ended by the landmark, why it is invalid, or "".
    profiles : pandas.DataFrame or None
        The new rows by name, if they are no real subjects. A report then shows each one.
    weights : ndarray or None
        How many subjects each valid row stands for, unless all are 1.
    comparison : Comparison or None
        What a contrast or a hazard ratio compares.
    period_starts : ndarray or None
        The times at which a hazard ratio jumps, if it is constant between them.
    segments : pandas.Series or None
        With `by`, the number of subjects in each group, indexed by those columns.
    population : pandas.DataFrame or None
        The rows over which a contrast averages, if they were stated and so are no patients.
    unit : str or None
        That of a sum over time, such as "years".
    """

    table: pd.DataFrame
    total: pd.DataFrame
    label: str
    level: float
    time_unit: str | None
    footnotes: tuple[str, ...]
    fit_digest: str
    make_draws: Callable[[], xr.DataArray]
    flags: pd.Series
    figure: Callable[..., Any] | None = None
    steps: Steps | None = None
    profiles: pd.DataFrame | None = None
    make_total: Callable[[], Floats] | None = None
    weights: Floats | None = None
    comparison: Comparison | None = None
    period_starts: Floats | None = None
    segments: pd.Series | None = None
    population: pd.DataFrame | None = None
    unit: str | None = None

    @classmethod
    def of(
        cls,
        request: Request,
        table: pd.DataFrame,
        total: pd.DataFrame,
        label: str,
        notes: tuple[str, ...],
        make_draws: Callable[[], xr.DataArray],
        rows: Rows | None = None,
        **more: Any,
    ) -> Self:
        """Return the answer to a request. Those of its valid `rows` who had ended are flagged."""
        ended = np.zeros(len(request.given), bool)
        ended[request.valid] = False if rows is None else ~rows.live
        flags, fitted = request.flags.mask(ended, ENDED), request.fitted
        unit = fitted.resolved.time_unit
        return cls(
            table,
            total,
            label,
            request.level,
            unit,
            notes,
            fitted.digest,
            make_draws,
            flags,
            **more,
        )

    def without(self, axis: str) -> Self:
        """Return the prediction without an axis that has just one label."""
        return replace(
            self,
            table=self.table.drop(columns=axis),
            total=self.total.drop(columns=axis),
            make_draws=lambda: self.make_draws().squeeze(axis, drop=True),
        )

    @cached_property
    def total_draws(self) -> Floats | None:
        """For a prediction of rows, the draws of `total`, as (draws, its lines)."""
        return self.make_total() if self.make_total else None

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
    def estimate(self) -> str:
        """The column with the point estimate: "median" for a quantile or a ratio, else "mean"."""
        return "median" if "median" in self.table else "mean"

    @property
    def by(self) -> list[str]:
        """The columns by which it is split into groups."""
        return [] if self.segments is None else list(map(str, self.segments.index.names))

    @property
    def counted(self) -> pd.DataFrame:
        """The lines of `table` that `total` covers."""
        if "flag" not in self.table:
            return self.table
        return self.table[(self.table["flag"] == "") | self.table[self.estimate].notna()]

    @property
    def counted_weights(self) -> Floats:
        """How many subjects each row of `counted` stands for."""
        weights = np.ones(len(self.flags))
        if self.weights is not None:
            weights[self.flags.isin(["", ENDED]).to_numpy()] = self.weights
        width = len(self.total)
        return weights[self.counted.index[::width] // width]

    @property
    def title(self) -> str:
        return with_level(self.label, self.level)

    def plot(self, ax: Any = None, **options: Any) -> Any:
        """Draw the first rows: curves with bands over time, or else a forest plot."""
        if self.counted.empty:
            raise DataError("There is nothing to draw: every row had ended by its landmark.")
        if self.figure is not None:
            return self.figure(ax, **options)
        drawn = self.counted, self.by, self.label, self.time_unit, ax
        if self.comparison and self.comparison.is_ratio:
            covariate, reference = self.comparison.covariate, self.comparison.reference
            return plot_hazard_ratios(*drawn, self.period_starts, covariate, reference, **options)
        return plot_prediction(*drawn, self.steps, **options)

    def _printed(self) -> Printed:
        # The note on the scope says where the frailties come from, if that is so for all rows.
        table = self._lines()
        if "frailty_source" in table and table["frailty_source"].nunique() == 1:
            table = table.drop(columns="frailty_source")
        return self.title, self.notes, table

    def _lines(self) -> pd.DataFrame:
        """Return `table` with "not reached" for a time that never comes."""
        if "not_reached" not in self.table:
            return self.table
        times = self.table[MEDIAN]
        return self.table.assign(**times.astype(object).mask(np.isinf(times), "not reached"))


def over_all_rows(result: Prediction, valid: Bools, blank: Bools | None = None) -> Prediction:
    """Widen `result` from the `valid` rows to all. Others, or those `blank`, have no numbers."""
    blank = ~valid if blank is None else blank
    width = len(result.total)
    source = np.maximum(np.cumsum(valid) - 1, 0)
    lines = (width * source[:, None] + np.arange(width)).ravel()
    table = result.table.iloc[lines].reset_index(drop=True)
    axes = [name for name in result.total if name not in (*SUMMARY, SHARE)]
    table.loc[~valid.repeat(width), table.columns.difference(["row", *axes])] = np.nan
    table.loc[blank.repeat(width), [*MEAN, "frailty_source"]] = np.nan
    index = result.flags.index.to_flat_index()
    table["row"] = index.repeat(width)
    table["flag"] = result.flags.array.repeat(width)

    def make_draws() -> xr.DataArray:
        draws = result.make_draws().isel(row=source).assign_coords(row=index.to_numpy())
        return draws.where(xr.DataArray(~blank, dims="row"))

    return replace(result, table=table, make_draws=make_draws)


def by_blocks(
    compute: Callable[[Floats], Floats], times: Floats, level: float, null: float
) -> tuple[dict[str, Floats], Callable[[], Floats]]:
    """Summarise (draws, ..., times, parts) values, which `compute` gives for some times at once.

    Returns the summaries by name, with the shares "above" and "below" the `null` value, and the
    function that gives all the values.
    """
    starts = range(0, len(times), TIMES_AT_ONCE)
    block = lru_cache(maxsize=1)(lambda start: compute(times[start : start + TIMES_AT_ONCE]))
    summaries = []
    for values in map(block, starts):
        sides = [(values > null).mean(axis=0), (values < null).mean(axis=0)]
        summaries.append([*np.moveaxis(summarise(values, level, True), -1, 0), *sides])
    named = dict(zip([*SUMMARY, "above", "below"], np.concatenate(summaries, -2), strict=True))
    return named, lambda: np.concatenate([block(start) for start in starts], axis=-2)


def share_past(means: Floats) -> Floats:
    """Return the share of each sum that lies past the follow-up, from the means of its parts."""
    whole, past = np.split(means, 2, axis=-1)
    return np.divide(past, whole, out=np.zeros(whole.shape), where=whole != 0)


def tidy(axes: Mapping[str, Any]) -> pd.DataFrame:
    """Return a table with a row for each combination of `axes`, the last varying fastest."""
    return pd.DataFrame(list(product(*axes.values())), columns=list(axes))


def total_note(total: pd.DataFrame, valid: int, rows: int) -> Note:
    """Return the first line of a `total` in words, which covers the `valid` of all `rows`."""
    covered = "the rows" if valid == rows else f"the {valid:,} valid rows"
    return Note(f"Total over {covered}: {with_interval(*total.loc[0, MEAN])}.", "total")


def labelled(draws: Floats, labels: xr.Coordinates, axes: Mapping[str, Any]) -> xr.DataArray:
    """Return draws as an array over "draw", with its `labels`, and over `axes`."""
    shape = (len(draws), *map(len, axes.values()))
    return xr.DataArray(draws.reshape(shape), dict(axes), ("draw", *axes)).assign_coords(labels)
