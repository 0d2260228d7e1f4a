"""A forecast: counts by segment and period with their intervals, and the draws behind them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
import xarray as xr

from bayes_surv.analysis.forecasting.base import Base
from bayes_surv.analysis.forecasting.periods import Periods
from bayes_surv.analysis.forecasting.totals import ACTIVE, difference
from bayes_surv.analysis.prediction.result import summarise
from bayes_surv.analysis.prediction.segments import Segments
from bayes_surv.core.arrays import Floats
from bayes_surv.core.errors import ModelError, one_of
from bayes_surv.core.note import Note, other_than
from bayes_surv.core.result import Result
from bayes_surv.plots.forecasts import plot_forecast


@dataclass(frozen=True, eq=False, repr=False)
class Forecast(Result):
    """What the active subjects will do in each period, or how two such forecasts differ.

    Attributes
    ----------
    table : pandas.DataFrame
        The columns of `by`, the `period` and the `quantity`: each endpoint's events, those who are
        "active" at the period's end, and the "revenue". `lower` and `upper` bound the number that
        will be seen, and `expected_lower` and `expected_upper` its expected value, `mean`.
        A contrast is of expected values, and has `p_above_0` in place of the last two limits.
    overall, segment_totals, total : pandas.DataFrame
        The same over all segments, over all periods, and over both. Each sum is taken within each
        draw. Over all periods, "active" is that at the end of the last.
    draws, expected_draws : xarray.DataArray
        Over `draw`, `segment`, `period` and `quantity`: one future for each posterior draw, and
        that draw's expected values. In a contrast, both are the latter's differences.
    subjects : pandas.Series
        How many were active at the start, by segment.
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
    _exact: bool

    @classmethod
    def of(
        cls,
        base: Base,
        expected: xr.DataArray,
        seen: xr.DataArray | None,
        notes: Sequence[str],
        exact: bool,
    ) -> Self:
        """Summarise the draws. Without those that will be `seen`, they are a contrast's."""
        segments, level = base.segments, base.request.level
        arrays = [expected] if seen is None else [expected, seen]
        over_periods = [in_total(draws) for draws in arrays]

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
            pd.Series(base.sizes.astype(np.int64), segments.names, name="subjects"),
            segments,
            base.periods,
            level,
            tuple(notes),
            base.request.fitted.digest,
            base,
            exact,
        )

    @property
    def is_contrast(self) -> bool:
        """Whether this is the difference between two forecasts."""
        return "p_above_0" in self.table

    @property
    def title(self) -> str:
        what = "Difference between two forecasts" if self.is_contrast else "Forecast"
        return f"{what} by {self.periods.name}, with {100 * self.level:g}% intervals"

    @property
    def notes(self) -> Sequence[str]:
        return self.footnotes

    def contrast(self, reference: "Forecast") -> Self:
        """Return this forecast less a `reference` one, as for a price rise against none.

        Both must come from one fit, for the same periods and segments. Only one of two scenarios
        will ever be seen, so the difference is that of their expected values, draw by draw.
        """
        if not isinstance(reference, Forecast) or self.is_contrast or reference.is_contrast:
            raise ModelError("A contrast takes two results of fit.forecast.")
        if self.fit_digest != reference.fit_digest:
            raise ModelError("The two forecasts come from different fits, whose draws do not pair.")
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
            *other_than(self.footnotes, "columns"),
            *(
                Note.of(note).led_by("The reference: ")
                for note in reference.footnotes
                if note not in self.footnotes
            ),
        ]
        # Each forecast's own sampling error could swamp a small difference.
        paired = difference(self._base, reference._base, self._base.draws(), self._exact)
        return self.of(self._base, mine - theirs if paired is None else paired, None, notes, False)

    def plot(self, ax: Any = None, quantity: str | None = None, overall: bool = False) -> Any:
        """Draw a panel for each quantity, with a line for each of the first segments.

        With `ax` it draws one `quantity`, by default the terminal event. `overall` draws the sum
        over the segments.
        """
        names = self.draws.get_index("quantity").tolist()
        if quantity is not None:
            names = [one_of("quantity", quantity, names)]
        elif ax is not None:
            names = [names[names.index(ACTIVE) - 1]]
        series = {"": self.overall}
        if self.segments.stated and not overall:
            lines = len(self.overall)
            series = {
                name: self.table.iloc[i * lines : (i + 1) * lines]
                for i, name in enumerate(self.segments.names)
            }
        return plot_forecast(series, names, self.periods.name, self.is_contrast, ax)


def in_total(draws: xr.DataArray) -> xr.DataArray:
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
