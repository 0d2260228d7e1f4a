"""Turnbull's estimator of survival from interval-censored times."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayes_surv.core.arrays import Floats
from bayes_surv.core.errors import one_of
from bayes_surv.core.intervals import has_upper_end
from bayes_surv.core.result import Result
from bayes_surv.km.curves import FEW, describe, draw_curves, stack
from bayes_surv.km.innermost import Falls, estimate
from bayes_surv.km.interval_sample import EndsReader, TimeLowerReader
from bayes_surv.km.limits import Limits
from bayes_surv.km.risk_table import just_after
from bayes_surv.km.sample import Sample, read_moments
from bayes_surv.km.survival import KINDS, first_below, read_shares, transformed
from bayes_surv.plots.curves import Steps

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_METHOD = "Turnbull's estimator"
_QUANTILE_COLUMNS = ("earliest", "latest", "lower", "upper")


def turnbull(
    lower: Any,
    upper: Any,
    *,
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
    by, invalid, time_unit, level, limits
        As for `kaplan_meier`.

    Returns
    -------
    Turnbull

    Raises
    ------
    DataError
        For missing, negative or reversed ends.
    """
    reader = EndsReader(lower, invalid, upper=upper, entry=entry, weights=weights, by=by)
    sample = reader.sample(has_upper_end(reader.column("upper")), time_unit)
    reader.refuse_fractional(sample, _METHOD)
    return Turnbull(sample, Limits(level, limits))


def turnbull_of_events(
    time: Any,
    *,
    event_value: object = None,
    censored_value: object = None,
    invalid: str = "refuse",
    time_unit: str | None = None,
    **columns: Any,
) -> Turnbull:
    """Return the estimate from the arguments of `kaplan_meier` and a column `time_lower`.

    If `event` is the column `time` itself, an interval that has an upper end holds an event.
    """
    reader = TimeLowerReader(time, invalid, **columns)
    upper = reader.column("time")
    coded = reader.column("event").name != upper.name
    status = reader.status(event_value, censored_value) if coded else has_upper_end(upper)
    sample = reader.sample(status, time_unit)
    reader.refuse_fractional(sample, _METHOD)
    return Turnbull(sample, Limits())


class Turnbull(Result):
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

    def __init__(self, sample: Sample, limits: Limits) -> None:
        self.sample = sample
        self.limits = limits
        self.time_unit = sample.unit
        self.dropped = sample.dropped
        self.doubts = sample.doubts
        self.curves = {group: estimate(part) for group, _, part in sample.split()}
        self.table = self._stack([self._columns(curve) for curve in self.curves.values()])

    @property
    def title(self) -> str:
        return f"Turnbull estimate: {describe(self.sample)}"

    @property
    def notes(self) -> list[str]:
        unit = f" Times are in {self.time_unit}." if self.time_unit else ""
        notes = [
            f"For the population, with pointwise {self.limits} limits on the {self.limits.scale} "
            f"scale.{unit}",
            "Survival holds at `right`. The data do not say where after `left` it falls.",
            *self.sample.notes,
            *self.doubts,
        ]
        deserted = [
            f"Nobody{self._whose(group)} is known to be at risk just after time "
            f"{curve.deserted:g}, before others enter, so the estimate is unreliable from there "
            "on. Start later: keep the subjects known to outlast a later time, and raise their "
            "early entries to it."
            for group, curve in self.curves.items()
            if curve.deserted is not None
        ]
        notes += deserted[:FEW]
        for group, curve in list(self.curves.items())[:FEW]:
            notes.append(f"Median{self._whose(group)}: {self._median_in_words(curve)}.")
        if len(self.curves) > FEW:
            notes.append("`.summary()` has the medians of all groups.")
        return notes

    @property
    def median(self) -> Any:
        """The median: a float, or a Series by group. NaN unless it is one time; see `quantile`."""
        table = self.quantile(0.5)
        if self.sample.group is None:
            return float(table["time"].iloc[0])
        groups = self.sample.group.categories.rename("group")
        return pd.Series(table["time"].to_numpy(), groups, name="median")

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
        times = read_moments(times, "times", self.time_unit)
        return self._stack([self._look_up(curve, times, extend) for curve in self.curves.values()])

    def quantile(self, probability: Any = (0.25, 0.5, 0.75)) -> pd.DataFrame:
        """Return the times by which a share `probability` has had the event, with intervals.

        The rules are those of `KaplanMeier.quantile`. The estimate lies between `earliest` and
        `latest`, which are NaN if it is not reached. `time` is NaN unless the two are equal.

        Returns
        -------
        pandas.DataFrame
            `probability, time, earliest, latest, lower, upper`.
        """
        shares = read_shares(probability)
        blocks = []
        for curve in self.curves.values():
            columns = np.transpose([self._quantile(curve, share) for share in shares])
            block = dict(zip(_QUANTILE_COLUMNS, columns, strict=True))
            time = np.where(block["earliest"] == block["latest"], block["latest"], np.nan)
            blocks.append({"probability": shares, "time": time, **block})
        return self._stack(blocks)

    def summary(self) -> pd.DataFrame:
        """Return a row per group: `subjects, events, censored`, and `quantile`'s median."""
        blocks = []
        for _, _, part in self.sample.split():
            weight = np.ones(len(part.time)) if part.weight is None else part.weight
            subjects = int(weight.sum())
            events = int(weight[part.event].sum())
            blocks.append(
                {"subjects": [subjects], "events": [events], "censored": [subjects - events]}
            )
        medians = self.quantile(0.5).rename(columns={"time": "median"})
        return self._stack(blocks).join(medians[["median", *_QUANTILE_COLUMNS]])

    def plot(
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
        steps = [transformed(self._steps(*own), kind) for own in self.curves.items()]
        y_label = KINDS[kind][0] or "Survival probability"
        return draw_curves(
            self.sample,
            steps,
            ax,
            bands,
            ticks,
            y_label=y_label,
            at_risk={},
            probability=True,
            label=label,
        )

    def _stack(self, blocks: list[dict[str, Any]]) -> pd.DataFrame:
        return stack(blocks, group=list(self.curves))

    def _whose(self, group: str | None) -> str:
        return "" if group is None else f" of {self.sample.named(group)}"

    def _columns(self, curve: Falls) -> dict[str, Floats]:
        lower, upper = self.limits.around(curve.survival, curve.std_error)
        return {
            "left": curve.left,
            "right": curve.right,
            "survival": curve.survival,
            "std_error": curve.std_error,
            "lower": lower,
            "upper": upper,
            "cdf": 1 - curve.survival,
            "pmf": -np.diff(curve.survival, prepend=1),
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

    def _quantile(self, curve: Falls, share: float) -> list[float]:
        """Return the values of `_QUANTILE_COLUMNS`."""
        survival, lower, upper = self._levels(curve)
        left = np.r_[0, curve.left]
        right = np.r_[0, curve.right]
        pairs = [(left, survival), (right, survival), (left, lower), (right, upper)]
        return [first_below(time, values, 1 - share) for time, values in pairs]

    def _median_in_words(self, curve: Falls) -> str:
        earliest, latest, lower, upper = (
            "not reached" if np.isnan(time) else f"{time:.6g}"
            for time in self._quantile(curve, 0.5)
        )
        median = latest if earliest == latest else f"between {earliest} and {latest}"
        if lower == "not reached":
            return median
        return f"{median} ({self.limits} interval {lower} to {upper})"

    def _steps(self, group: str | None, curve: Falls) -> Steps:
        time = np.r_[0, curve.right]
        since = np.r_[0, curve.left]
        levels = self._levels(curve)
        if np.isfinite(curve.end):
            time = np.r_[time, curve.end]
            since = np.r_[since, curve.end]
        value, lower, upper = (np.pad(own, (0, len(time) - len(own)), "edge") for own in levels)
        unmarked = np.zeros(len(time), bool)
        return Steps(group or "", time, value, lower, upper, unmarked, since=since)
