"""A forecast: counts by segment and period with their intervals, and the draws behind them."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Self, cast

import numpy as np
import pandas as pd
import xarray as xr

from bayes_surv.analysis.forecasting.actual import Sequel
from bayes_surv.analysis.forecasting.arrivals import Arrivals
from bayes_surv.analysis.forecasting.base import Base
from bayes_surv.analysis.forecasting.periods import Periods
from bayes_surv.analysis.forecasting.planning import safe_intake, time_of
from bayes_surv.analysis.forecasting.totals import (
    ACTIVE,
    REVENUE,
    added,
    difference,
    totals_of_arrivals,
)
from bayes_surv.analysis.intervals import summarise
from bayes_surv.analysis.prediction.segments import Segments
from bayes_surv.components.component import count as whole
from bayes_surv.core.arrays import Floats
from bayes_surv.core.columns import as_list
from bayes_surv.core.errors import DataError, ModelError, one_of
from bayes_surv.core.limits import MAX_COUNT
from bayes_surv.core.note import Note, other_than
from bayes_surv.core.result import Result
from bayes_surv.core.table_result import TableResult
from bayes_surv.core.tidy import MEAN
from bayes_surv.core.wording import with_level
from bayes_surv.plots.forecasts import plot_forecast

# A figure shows up to so many periods of the past.
_PAST_PERIODS = 24
# A large intake leaves little rounding in what each arrival adds.
_PROBED_INTAKE = 1000


@dataclass(frozen=True, eq=False, repr=False)
class Forecast(Result):
    """What the subjects will do in each period, or how two such forecasts differ.

    Attributes
    ----------
    table : pandas.DataFrame
        The columns of `by`, the `period` and the `quantity`: each endpoint's events, any who are
        "lost" to follow-up, any "arrivals", those who are "active" at the period's end, and the
        "revenue". `lower` and `upper` bound the number that will be seen, and `expected_lower` and
        `expected_upper` its expected value in a draw, given the months' shocks and the arrivals.
        A contrast is of expected values, and has `p_above_0` in place of the last two limits.
    overall, segment_totals, total : pandas.DataFrame
        The same over all segments, over all periods, and over both. Each sum is taken within each
        draw. Over all periods, "active" is that at the end of the last.
    draws, expected_draws : xarray.DataArray
        Over `draw`, `segment`, `period` and `quantity`: one future for each posterior draw, and
        that draw's expected values. In a contrast, both are the latter's differences.
    subjects : pandas.Series
        How many were active at the start, by segment.
    old, new : Forecast
        The part of those subjects, and that of the arrivals. `new` is None without any.
    """

    table: pd.DataFrame
    overall: pd.DataFrame
    segment_totals: pd.DataFrame
    total: pd.DataFrame
    draws: xr.DataArray
    expected_draws: xr.DataArray
    subjects: pd.Series
    segments: Segments
    periods: Periods
    level: float
    footnotes: tuple[str, ...]
    fit_digest: str
    _base: Base
    _old: "Forecast | None" = None
    new: "Forecast | None" = None

    @classmethod
    def of(
        cls,
        base: Base,
        segments: Segments,
        expected: xr.DataArray,
        seen: xr.DataArray | None,
        notes: Sequence[str],
    ) -> Self:
        """Summarise the draws. Without those that will be `seen`, they are a contrast's."""
        level = base.request.level
        sizes = pd.Series(base.sizes.astype(np.int64), base.segments.names, name="subjects")
        arrays = [expected] if seen is None else [expected, seen]
        over_periods = list(map(_in_total, arrays))

        def by_segment(parts: list[xr.DataArray]) -> pd.DataFrame:
            return segments.spelt_out(_table(parts, level))

        def overall(parts: list[xr.DataArray]) -> pd.DataFrame:
            return _table([draws.sum("segment") for draws in parts], level)

        return cls(
            by_segment(arrays),
            overall(arrays),
            by_segment(over_periods),
            overall(over_periods),
            arrays[-1],
            expected,
            sizes.reindex(segments.names, fill_value=0),
            segments,
            base.periods,
            level,
            tuple(notes),
            base.fitted.digest,
            base,
        )

    def joined_by(self, new: "Forecast", notes: Sequence[str]) -> Self:
        """Return the sum of this forecast and that of the `new` subjects."""
        labels = pd.concat([self.segments.labels, new.segments.labels], ignore_index=True)
        names = pd.Index(self.segments.names + new.segments.names)
        segments = replace(self.segments, labels=labels[~names.duplicated()].reset_index(drop=True))
        expected = added(self.expected_draws, new.expected_draws)
        seen = None if self.is_contrast else added(self.draws, new.draws)
        both = self.of(self._base, segments, expected, seen, notes)
        return replace(both, _old=self, new=replace(new, subjects=0 * new.subjects))

    @property
    def old(self) -> "Forecast":
        """The forecast of those who were active at the start."""
        return self._old or self

    @property
    def leavers(self) -> pd.Series:
        """The `mean`, `lower` and `upper` of how many will leave over all the periods."""
        expected, seen = (
            draws.sel(quantity=self._base.endings).sum(draws.dims[1:]).values
            for draws in (self.expected_draws, self.draws)
        )
        return pd.Series([expected.mean(), *_limits(seen, self.level)], MEAN)

    @cached_property
    def history(self) -> pd.DataFrame:
        """The `actual` number of each `quantity` in each earlier `period`, among all subjects.

        It is empty unless the table has its dates, and those who have left.
        """
        if self.periods.dated and self._base.others:
            eve = self._base.joined.min() - 1
            for number in range(_PAST_PERIODS, 0, -1):
                if (day := self.periods.before(number)).astype(float) >= eve:
                    with suppress(DataError):  # Those who have left need not have valid values.
                        return self.actual_since(day, number, True)
                    break
        return pd.DataFrame(columns=["period", "quantity", "actual"])

    def actual_since(self, day: np.datetime64, periods: int, arrivals: bool) -> pd.DataFrame:
        """Return the `history` of up to so many `periods` after an earlier day.

        It counts the subjects who were active on that day, and on request the later `arrivals`.
        """
        base, now, dated = self._base, self.periods, self.periods.table
        then = Periods.of_calendar(periods, now.name, dated, day).ended_by(now.moment)
        if not then:
            raise DataError(f"No whole {then.name} has passed since {day}.")
        sequel, landmark = Sequel.of(base.resolved, dated.frame), dated.time_at(then.moment)
        counts = sequel.of_table(replace(base, periods=then), landmark, None, True, arrivals)
        return counts.sum("segment").to_series().reset_index(name="actual")

    def date_of(self, count: int | Sequence[int], quantity: str | None = None) -> TableResult:
        """Return when so many more events will have come, with an interval.

        Parameters
        ----------
        count : int or list of int
        quantity : str, optional
            An endpoint, by default the last, or "arrivals".

        Returns
        -------
        TableResult
            For each `count`, the `median`, `lower` and `upper` date, or time if the periods are
            numbered. `not_reached` is the probability that it lies past the forecast's periods.
        """
        names = self.draws.get_index("quantity").drop([ACTIVE, REVENUE], errors="ignore")
        name = one_of("quantity", quantity or self._base.labels[-1], names)
        counts = [whole("count", each, 1, MAX_COUNT) for each in as_list(count)]
        table = time_of(counts, self._futures(name), self.periods, self.level)
        late = "A blank or infinite limit lies past the last period: forecast more `periods`."
        notes = [*[late] * int(table["not_reached"].max() >= (1 - self.level) / 2), *self._scope]
        title = with_level(f"When so many more of {name} will have come", self.level)
        return TableResult.of(table, title, notes, partial(self.plot, quantity=name, overall=True))

    def capacity(self, limit: int) -> TableResult:
        """Return the chance that more than `limit` subjects are active at the end of each period.

        Returns
        -------
        TableResult
            For each `period`, that chance as `p_above`. `intake` is the most arrivals a period that
            keep it under 1 - `level`, at that period's end and at each earlier one.
        """
        limit, base = whole("limit", limit, 1, MAX_COUNT), self._base
        above = np.mean(self._futures(ACTIVE) > limit, axis=0)
        probed = Arrivals.of(base, _PROBED_INTAKE)
        assert probed
        new, _ = totals_of_arrivals(probed, base.draws)
        staying = new.sel(quantity=ACTIVE).sum("segment").values / _PROBED_INTAKE
        intake = safe_intake(limit - self.old._futures(ACTIVE), staying, self.level)
        table = pd.DataFrame({"p_above": above, "intake": intake}, new.get_index("period"))
        meaning = (
            f"`intake` is the most arrivals a {self.periods.name} that keep the chance under "
            f"{1 - self.level:.3g} until then. Only the end of each {self.periods.name} counts."
        )
        figure = partial(self.plot, quantity=ACTIVE, overall=True)
        title = f"The chance of more than {limit:,} active subjects"
        return TableResult.of(table, title, [meaning, *self._scope], figure)

    def _futures(self, quantity: str) -> Floats:
        """Return the (draws, periods) futures of one quantity, over all segments."""
        if self.is_contrast:
            raise ModelError("A contrast has no futures. Ask each of its two forecasts.")
        return self.draws.sel(quantity=quantity).sum("segment").values

    @property
    def _scope(self) -> list[Note]:
        return other_than(self.footnotes, "columns")

    @property
    def is_contrast(self) -> bool:
        """Whether this is the difference between two forecasts."""
        return "p_above_0" in self.table

    @property
    def title(self) -> str:
        what = "Difference between two forecasts" if self.is_contrast else "Forecast"
        return with_level(f"{what} by {self.periods.name}", self.level)

    def contrast(self, reference: "Forecast") -> Self:
        """Return this forecast less a `reference` one, as for a price rise against none.

        Both must come from one fit, for the same periods and segments. Only one of two scenarios
        will ever be seen, so the difference is that of their expected values, draw by draw.
        """
        if not isinstance(reference, Forecast) or self.is_contrast or reference.is_contrast:
            raise ModelError("A contrast takes two results of fit.forecast.")
        if self.fit_digest != reference.fit_digest:
            raise ModelError("The two forecasts come from different fits, whose draws do not pair.")
        if bool(self.new) != bool(reference.new):
            raise ModelError("Only one of the two forecasts has arrivals. Contrast its `old`.")
        mine, theirs = self.expected_draws, reference.expected_draws
        for axis in map(str, mine.dims):
            if not mine.get_index(axis).equals(theirs.get_index(axis)):
                raise ModelError(
                    f"The two forecasts differ in their {axis.replace('quantity', 'value')}s. "
                    "Make both with the same options."
                )
        if not np.allclose(self.periods.ends, reference.periods.ends):
            raise ModelError("The two forecasts differ in the lengths of their periods.")
        notes = [
            "Each line is this forecast's expected value less the reference's. It is the effect of "
            "a path only if the model's coefficients are causal.",
            *self._scope,
            *(
                Note.of(note).led_by("The reference: ")
                for note in reference.footnotes
                if note not in self.footnotes
            ),
        ]
        if self.new and reference.new:
            old, new = self.old.contrast(reference.old), self.new.contrast(reference.new)
            return cast(Self, old.joined_by(new, notes))
        # Each forecast's own sampling error could swamp a small difference.
        paired = difference(self._base, reference._base) if self.subjects.any() else None
        change = mine - theirs if paired is None else paired
        return self.of(self._base, self.segments, change, None, notes)

    def plot(self, ax: Any = None, quantity: str | None = None, overall: bool = False) -> Any:
        """Draw a panel for each quantity, with a line for each of the first segments.

        With `ax` it draws one `quantity`, by default the terminal event. `overall` draws the sum
        over the segments, after the `history`.
        """
        names = self.draws.get_index("quantity").tolist()
        if quantity or ax:
            names = [one_of("quantity", quantity or self._base.labels[-1], names)]
        series = {"": self.overall}
        if self.segments.stated and not overall:
            segment = np.repeat(self.segments.names, len(self.overall))
            series = dict(list(self.table.groupby(segment, sort=False)))
        whole_past = "" in series and not self.is_contrast and self.subjects.any()
        past = self.history if whole_past else None
        whom = f"the {self.subjects.sum():,} active now" if self.subjects.any() else "new subjects"
        whom += " and new ones" * bool(self.new)
        return plot_forecast(series, names, self.periods.name, self.is_contrast, ax, past, whom)


def _in_total(draws: xr.DataArray) -> xr.DataArray:
    """Return the sum over the periods, or for those who are active the number after the last."""
    last = draws.isel(period=-1, drop=True)
    return draws.sum("period", skipna=False).where(draws["quantity"] != ACTIVE, last)


def _table(arrays: list[xr.DataArray], level: float) -> pd.DataFrame:
    """Summarise the expected values, and any futures, over their first axis."""
    expected = arrays[0].to_numpy().reshape(len(arrays[0]), -1)
    axes = [arrays[0].get_index(axis) for axis in arrays[0].dims[1:]]
    table = pd.MultiIndex.from_product(axes).to_frame(index=False)
    mean, lower, upper = summarise(expected, level).T
    if len(arrays) == 1:
        return table.assign(mean=mean, lower=lower, upper=upper, p_above_0=(expected > 0).mean(0))
    low, high = _limits(arrays[1].to_numpy().reshape(expected.shape), level)
    return table.assign(
        mean=mean, lower=low, upper=high, expected_lower=lower, expected_upper=upper
    )


def _limits(futures: Floats, level: float) -> tuple[Floats, Floats]:
    """Return the two futures between which a further one lies with at least that probability."""
    outside = max(int((len(futures) + 1) * (1 - level) / 2 + 1e-9), 1)
    ordered = np.sort(futures, axis=0)
    return ordered[outside - 1], ordered[-outside]
