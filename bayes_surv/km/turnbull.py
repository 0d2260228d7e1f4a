"""Turnbull's estimator of survival from interval-censored times."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayes_surv.core.arrays import Floats
from bayes_surv.core.errors import one_of
from bayes_surv.core.outcomes import has_upper_end
from bayes_surv.km.innermost import Falls, estimate
from bayes_surv.km.limits import Limits
from bayes_surv.km.reader import SampleReader
from bayes_surv.km.risk_table import just_after
from bayes_surv.km.survival import SurvivalCurves, first_below
from bayes_surv.plots.curves import StepLine

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def turnbull(
    lower: Any,
    upper: Any,
    *,
    data: Any = None,
    entry: Any = None,
    weights: Any = None,
    by: Any = None,
    invalid: str = "refuse",
    time_unit: str | None = None,
    level: float = 0.95,
    limits: str = "log-log",
) -> Turnbull:
    """Estimate survival from events that are known only to have come in (lower, upper].

    The estimate is the curve S that maximises the product over subjects of

        (S(lower) - S(upper)) / S(entry)

    Its standard errors come from the observed information. For exact and right-censored times the
    curve is Kaplan-Meier's, and the errors are Greenwood's.

    Parameters
    ----------
    lower : array-like
        The last time known to be without the event; 0 for a left-censored time. A blank is refused.
    upper : array-like
        The first time by which the event had come. Blank or infinite means censored at `lower`,
        and equal ends mean an exact time.
    entry : array-like, optional
        Delayed entry: the subject is in the data only for being without the event at this time.
    weights : array-like, optional
        Whole numbers that count identical rows.
    data, by, invalid, time_unit, level, limits
        As for `kaplan_meier`.

    Returns
    -------
    Turnbull

    Raises
    ------
    DataError
        For missing, negative or reversed ends.
    """
    reader = SampleReader(
        data, invalid, time_unit, lower=lower, upper=upper, entry=entry, weights=weights, by=by
    )
    return _estimate(reader, has_upper_end(reader.columns["time"]), Limits(level, limits))


def turnbull_of_events(
    data: pd.DataFrame,
    *,
    event_value: object = None,
    censored_value: object = None,
    invalid: str = "refuse",
    time_unit: str | None = None,
    **names: str,
) -> Turnbull:
    """Return Turnbull's estimate from the columns that a model's endpoint would read.

    `names` are those of `kaplan_meier`'s columns in `data`, and of `time_lower`. If `event` is the
    column `time` itself, an interval that has an upper end holds an event.
    """
    reader = SampleReader(data, invalid, time_unit, **names)
    upper = reader.columns["time"]
    coded = reader.columns["event"].name != upper.name
    status = reader.status(event_value, censored_value) if coded else has_upper_end(upper)
    return _estimate(reader, status, Limits())


def _estimate(reader: SampleReader, status: np.ndarray, limits: Limits) -> Turnbull:
    sample = reader.sample(status)
    reader.refuse_fractional(sample, "Turnbull's estimator")
    return Turnbull(sample, [estimate(group, part) for group, _, part in sample.split()], limits)


class Turnbull(SurvivalCurves):
    """The result of `turnbull`.

    Attributes
    ----------
    table : pandas.DataFrame
        One row per interval in which the curve falls: `left, right, survival, std_error, lower,
        upper, cdf, pmf`, after `group` if there are groups. The curve falls by `pmf` somewhere in
        (left, right], and the other columns hold at `right`. Equal ends are an exact time.
    time_unit : str or None
    dropped : int
        How many invalid rows were left out.
    doubts : tuple of str
        What may be a mistake in the data that would change the results, in sentences.
    """

    name = "Turnbull estimate"

    @property
    def notes(self) -> list[str]:
        scope, *others = super().notes
        note = "Survival holds at `right`. The data do not say where after `left` it falls."
        return [scope, note, *others]

    def at(self, times: Any, *, extend: bool = False) -> pd.DataFrame:
        """Return the estimate at `times`, or the range that it lies in.

        Strictly inside an interval of `table`, every way of falling fits the data equally well.
        There `survival` and `std_error` are NaN, `least` and `most` are the values at the
        interval's ends, and the limits `lower` and `upper` span those of both ends.

        Parameters
        ----------
        times : float or array-like
        extend : bool
            After the end of follow-up the curve may lie anywhere down to 0. If True, the last
            value is carried forward instead.

        Returns
        -------
        pandas.DataFrame
            `time, survival, least, most, std_error, lower, upper`.
        """
        return super().at(times, extend=extend)

    def plot(  # type: ignore[override]
        self,
        ax: Axes | None = None,
        *,
        kind: str = "survival",
        bands: bool | None = None,
        ticks: Any = None,
        label: str | None = None,
    ) -> Axes:
        """Draw the curves, with a hatched box wherever one is not unique, and return the axes.

        `kind` is "survival" or "cdf". The other options are those of `KaplanMeier.plot`.
        """
        one_of("kind of plot", kind, ("survival", "cdf"))
        return super().plot(
            ax, kind=kind, bands=bands, median=False, at_risk=False, ticks=ticks, label=label
        )

    def _late_entry_notes(self) -> list[str]:
        return [
            f"Nobody{self._whose(curve)} is known to be at risk just after time "
            f"{curve.deserted:g}, before others enter, so the estimate is unreliable from there "
            "on. Start later: keep the subjects known to outlast a later time, and raise their "
            "early entries to it."
            for curve in self.curves
            if curve.deserted is not None
        ]

    def _columns(self, curve: Falls) -> dict[str, Floats]:
        survival = curve.survival
        lower, upper = self.limits.around(survival, curve.std_error)
        return {
            "left": curve.left,
            "right": curve.right,
            "survival": survival,
            "std_error": curve.std_error,
            "lower": lower,
            "upper": upper,
            "cdf": 1 - survival,
            "pmf": -np.diff(survival, prepend=1),
        }

    def _levels(self, curve: Falls) -> tuple[Floats, Floats, Floats]:
        """Return survival and its limits at the start and after each fall."""
        lower, upper = self.limits.around(curve.survival, curve.std_error)
        lower = np.nan_to_num(lower)
        # Intervals can hide early events, so an estimate of 1 is not certain. Survival is at least
        # what it is after the first fall.
        first = 1.0 if curve.exact else np.r_[lower, 0][0]
        return np.r_[1, curve.survival], np.r_[first, lower], np.r_[1, upper]

    def _look_up(self, curve: Falls, times: Floats, extend: bool) -> dict[str, Floats]:
        survival, lower, upper = self._levels(curve)
        finished = np.searchsorted(curve.right, just_after(times), "right")
        begun = np.maximum(np.searchsorted(just_after(curve.left), times), finished)
        followed = (times <= just_after(curve.end)) | extend
        unique = followed & (begun == finished)
        lowest = np.where(followed, np.minimum(lower[begun], lower[finished]), 0)
        lowest[(times == 0) & (finished == 0)] = 1
        lowest[survival[finished] == 0] = np.nan
        return {
            "time": times,
            "survival": np.where(unique, survival[finished], np.nan),
            "least": np.where(followed, survival[begun], 0),
            "most": survival[finished],
            "std_error": np.where(unique, np.r_[0, curve.std_error][finished], np.nan),
            "lower": lowest,
            "upper": np.fmax(upper[begun], upper[finished]),
        }

    def _quantile(self, curve: Falls, share: float) -> dict[str, float]:
        survival, lower, upper = self._levels(curve)
        left = np.r_[0, curve.left]
        right = np.r_[0, curve.right]
        level = 1 - share
        earliest = first_below(left, survival, level)
        latest = first_below(right, survival, level)
        return {
            "time": latest if earliest == latest else np.nan,
            "earliest": earliest,
            "latest": latest,
            "lower": first_below(left, lower, level),
            "upper": first_below(right, upper, level),
        }

    def _median_in_words(self, words: dict[str, str]) -> str:
        earliest = words["earliest"]
        latest = words["latest"]
        return latest if earliest == latest else f"between {earliest} and {latest}"

    def _steps(self, curve: Falls, censoring: bool | None = False) -> StepLine:
        time = np.r_[0, curve.right]
        since = np.r_[0, curve.left]
        levels = self._levels(curve)
        if np.isfinite(curve.end):
            time = np.r_[time, curve.end]
            since = np.r_[since, curve.end]
        value, lower, upper = (np.pad(S, (0, len(time) - len(S)), "edge") for S in levels)
        unmarked = np.zeros(len(time), bool)
        return StepLine(curve.group or "", time, value, lower, upper, unmarked, since=since)
