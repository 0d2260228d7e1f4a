"""The result of a backtest."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import scipy

from bayes_surv.analysis.forecasting.result import Forecast
from bayes_surv.core.arrays import Array
from bayes_surv.core.errors import ModelError, one_of
from bayes_surv.core.note import other_than
from bayes_surv.core.result import Result
from bayes_surv.core.wording import with_level
from bayes_surv.plots.forecasts import plot_backtest, plot_calibrations

# The periods of one forecast miss together, so their count must be the more surprising.
_FALSE_ALARM, _FALSE_ALARM_BY_PERIOD = 0.05, 0.001


@dataclass(frozen=True, eq=False, repr=False)
class Backtest(Result):
    """Models that were fitted as of earlier dates, and judged on what followed.

    Every table begins with `as_of` and `model`.

    Attributes
    ----------
    table : pandas.DataFrame
        The `subjects` who were active; how many left over all the periods, as `forecast` from
        `lower` to `upper`, as `actual`, and at the `recent_rate` of leaving; the `coverage`,
        which is the share of those events' intervals by period that held; and the `brier` score,
        `auc` and `lift` for leaving.
    accuracy : pandas.DataFrame
        By `model`, over the `dates` of `table`: the share of its intervals that `held`, and in % of
        the actual number the mean `error`, the `interval_score` and the `recent_rate_error`.
    counts : pandas.DataFrame
        Each forecast's table, with what was `actual` and whether it lay `inside` the interval.
    overall : pandas.DataFrame
        Each forecast's lines over all the segments of `by`, with `actual` and `inside`.
    coverage : pandas.DataFrame
        By `model` and `quantity`, over all the dates: the `intervals` of `counts`, and the share
        that `held`.
    scores, differences, calibration : pandas.DataFrame
        Each model's scores, their differences between models, and the observed against the
        predicted risk, for leaving within all the periods.
    segment_scores : pandas.DataFrame
        The scores within each segment.
    fits, forecasts : dict
        Each `Fit` and `Forecast`, by name and date, as in ``fits["main", "2025-06-30"]``.
    endings : tuple of str
        The events by which a subject leaves: the terminal one, or both of two competing ones.
    """

    table: pd.DataFrame
    accuracy: pd.DataFrame
    counts: pd.DataFrame
    overall: pd.DataFrame
    coverage: pd.DataFrame
    scores: pd.DataFrame
    differences: pd.DataFrame
    calibration: pd.DataFrame
    segment_scores: pd.DataFrame
    fits: dict[tuple[str, Any], Any]
    forecasts: dict[tuple[str, Any], Forecast]
    endings: tuple[str, ...]
    footnotes: tuple[str, ...]

    @property
    def terminal(self) -> str:
        """What `table` and the scores are about, as in "churn" or "relapse or death"."""
        return " or ".join(self.endings)

    @property
    def title(self) -> str:
        return with_level(f"Backtest of {self.terminal}", self._first.level)

    @property
    def _first(self) -> Forecast:
        return next(iter(self.forecasts.values()))

    @property
    def notes(self) -> Sequence[str]:
        errors = [
            f"{line.model} was off by {line.error:.1f}% on average, and the recent rate of leaving "
            f"by {line.recent_rate_error:.1f}%."
            for line in self.accuracy.dropna().itertuples()
        ]
        return [*errors, *other_than(self.footnotes, "calibration")]

    @property
    def missed(self) -> list[str]:
        """The models whose intervals failed more often than chance explains.

        That is judged on the leavers over all the periods, and on each quantity by period.
        """

        def is_surprising(held: pd.Series, chance: float) -> bool:
            """Tell whether so few intervals held that this has at most that chance."""
            return scipy.stats.binom.cdf(held.sum(), held.count(), self._first.level) <= chance

        totals = beside_actual(self.table, self.table["actual"]).groupby("model", sort=False)
        by_period = self.overall.groupby(["model", "quantity"])["inside"]
        periods_missed = by_period.apply(is_surprising, _FALSE_ALARM_BY_PERIOD)
        return [
            str(model)
            for model, held in totals["inside"]
            if is_surprising(held, _FALSE_ALARM)
            or periods_missed[model].any()
            or held.dropna().tolist() == [False]  # A lone date's miss counts, whatever the level.
        ]

    def plot(self, ax: Any = None, quantity: str | None = None, as_of: Any = None) -> Any:
        """Draw the forecasts of a `quantity`, by default the terminal event, beside what followed.

        There is a panel for each date, unless one is chosen. On an `ax`, the default is the latest.
        """
        name = one_of("quantity", quantity or self.endings[-1], self.overall["quantity"].unique())
        counts = self.overall[self.overall["quantity"] == name]
        if ax is not None or as_of is not None:
            counts = self._at(counts, as_of)
        return plot_backtest(counts, name, self._first.periods.name, ax)

    def plot_calibration(self, ax: Any = None, as_of: Any = None) -> Any:
        """Draw each model's observed against its predicted risk, by default for the latest date."""
        groups = self._at(self.calibration, as_of).groupby("model", sort=False)
        return plot_calibrations(dict(list(groups)), ax)

    def _at(self, table: pd.DataFrame, as_of: Any) -> pd.DataFrame:
        dates = list(dict.fromkeys(table["as_of"]))
        if as_of is None:
            as_of = dates[-1]
        elif isinstance(dates[0], str):
            as_of = str(as_of)[:10]
        if as_of not in dates:
            raise ModelError(f"There is no backtest as of {as_of!r}. The dates are {dates}.")
        return table[table["as_of"] == as_of]


def beside_actual(table: pd.DataFrame, actual: Array) -> pd.DataFrame:
    """Return a forecast's table with what was seen, and whether that lay `inside` the interval."""
    seen = pd.Series(np.ravel(actual), table.index, float)
    # Sums of prices in another order differ by rounding error.
    inside = _miss(table, seen) <= 1e-9 * abs(seen)
    return table.assign(actual=seen, inside=inside.astype("boolean").mask(seen.isna()))


def _miss(table: pd.DataFrame, actual: pd.Series) -> pd.Series:
    """Return how far each actual number lies outside its interval."""
    return abs(actual - actual.clip(table["lower"], table["upper"]))


def accuracy(table: pd.DataFrame, level: float) -> pd.DataFrame:
    """Return `Backtest.accuracy`. An interval scores its width + 2 miss / (1 - level)."""
    actual = table["actual"]
    miss = _miss(table, actual)
    errors = {
        "error": abs(table["forecast"] - actual),
        "interval_score": table["upper"] - table["lower"] + 2 / (1 - level) * miss,
        "recent_rate_error": abs(table["recent_rate"] - actual),
    }
    shares = {name: 100 * size / actual.clip(lower=1) for name, size in errors.items()}
    lines = pd.DataFrame({"held": (miss == 0).astype(float).mask(actual.isna()), **shares})
    by_model = lines.groupby(table["model"], sort=False)
    return by_model["held"].count().to_frame("dates").join(by_model.mean()).reset_index()
