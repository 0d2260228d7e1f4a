"""Survival curves, whichever estimator made them: quantiles, the life table and figures."""

from __future__ import annotations

from dataclasses import replace
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayes_surv.core.arrays import Floats
from bayes_surv.core.errors import ModelError, one_of
from bayes_surv.km.curves import FEW, Curves, StepCurve
from bayes_surv.plots.curves import StepLine

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# A product of fractions that is one half on paper misses it by rounding error.
_FLAT = 1e-10
KINDS = {
    "survival": ("", lambda s: s),
    "cdf": ("Cumulative probability, 1 − S", lambda s: 1 - s),
    "cumulative-hazard": ("Cumulative hazard, −log S", lambda s: -np.log(s)),
    "log-log": ("log(−log S)", lambda s: np.log(-np.log(s))),
}


class SurvivalCurves(Curves):
    """A survival curve for each group.

    Attributes
    ----------
    table : pandas.DataFrame
        One row per distinct time: `time, at_risk, events, censored, hazard, survival, lower,
        upper, cdf, pmf`, after `group` if there are groups. `hazard` is events / at_risk, `cdf` is
        1 - survival, and `pmf` is the fall of survival at that time.
    """

    quantity = "survival"
    initial = 1.0
    survival_label = "Survival probability"

    @property
    def median(self) -> Any:
        """The median time: a float, or a Series by group. NaN means not reached.

        Turnbull's is also NaN unless it is one time; `quantile` then gives its range.
        """
        medians = [self._quantile(curve, 0.5)["time"] for curve in self.curves]
        if self.sample.group is None:
            return medians[0]
        return pd.Series(medians, self.sample.group.categories.rename("group"), name="median")

    @property
    def notes(self) -> list[str]:
        medians = []
        for curve in self.curves[:FEW]:
            words = {
                name: "not reached" if np.isnan(time) else f"{time:.6g}"
                for name, time in self._quantile(curve, 0.5).items()
            }
            median = self._median_in_words(words)
            if words["lower"] != "not reached":
                median += f" ({self.limits} interval {words['lower']} to {words['upper']})"
            medians.append(f"Median{self._whose(curve)}: {median}.")
        if len(self.curves) > FEW:
            medians.append("`.summary()` has the medians of all groups.")
        return [*super().notes, *medians]

    def quantile(self, probability: Any = (0.25, 0.5, 0.75)) -> pd.DataFrame:
        """Return the times by which a share `probability` has had the event, with intervals.

        The quantile is the first time at which S(t) <= 1 - probability. If the curve stays at
        exactly that level until a later event, it is the middle of that stretch. The interval
        applies the same rule to the lower and upper limits (Brookmeyer and Crowley).

        Returns
        -------
        pandas.DataFrame
            `probability, time, lower, upper`. NaN means not reached. Turnbull's estimate lies
            between the further columns `earliest` and `latest`; `time` is NaN unless they agree.
        """
        shares = np.ravel(probability).tolist()
        if not shares or not all(isinstance(p, Real) and 0 < float(p) <= 1 for p in shares):
            raise ModelError(f"`probability` must be above 0 and at most 1; got {probability!r}.")
        blocks = [
            pd.DataFrame([{"probability": p, **self._quantile(curve, p)} for p in shares])
            for curve in self.curves
        ]
        return self._stack(blocks)

    def summary(self) -> pd.DataFrame:
        """Return a row per group: `subjects, events, censored`, and the `median` with limits."""
        totals = [np.bincount(part.event, part.weight, 2) for _, _, part in self.sample.split()]
        censored, events = np.transpose(totals).astype(self.sample.count_type)
        table = self.quantile(0.5).rename(columns={"probability": "subjects", "time": "median"})
        table["subjects"] = events + censored
        at = table.columns.get_loc("median")
        table.insert(at, "censored", censored)
        table.insert(at, "events", events)
        return table

    def plot(
        self,
        ax: Axes | None = None,
        *,
        kind: str = "survival",
        bands: bool | None = None,
        censoring: bool | None = None,
        median: bool | None = None,
        at_risk: bool | None = None,
        ticks: Any = None,
        label: str | None = None,
    ) -> Axes:
        """Draw the curves, and return the axes.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
        kind : {"survival", "cdf", "cumulative-hazard", "log-log"}
            "log-log" draws log(-log S) against log time: parallel curves mean proportional
            hazards, and straight ones a Weibull distribution.
        bands, censoring, median, at_risk : bool, optional
            Whether to draw the limits, a cross at each censoring, guides to the median, and the
            numbers at risk. By default each is drawn where the figure stays readable.
        ticks : array-like, optional
            The times of the axis ticks, and so of the numbers at risk. The axis ends at the last.
        label : str, optional
            A name for the legend, as when several results are drawn on one `ax`. Only the first
            of them gets its numbers at risk.
        """
        y_label = KINDS[one_of("kind of plot", kind, KINDS)][0] or self.survival_label
        probability = kind in ("survival", "cdf")
        log_time = kind == "log-log"
        guides = probability and (len(self.curves) <= FEW if median is None else median)
        return self._draw(
            ax,
            [transformed(self._steps(curve, censoring), kind) for curve in self.curves],
            y_label,
            bands=bool(bands) if log_time else bands,
            at_risk=bool(at_risk) if log_time else at_risk,
            medians=np.ravel(self.median) if guides else (),
            probability=probability,
            log_time=log_time,
            ticks=ticks,
            label=label,
        )

    def _complete(self, curve: StepCurve) -> bool:
        return bool(curve.value[-1] == 0)

    def _columns(self, curve: Any) -> dict[str, np.ndarray]:
        columns = super()._columns(curve)
        del columns["std_error"]
        return columns | {"cdf": 1 - curve.value, "pmf": np.r_[1, curve.value[:-1]] - curve.value}

    def _quantile(self, curve: Any, share: float) -> dict[str, float]:
        """Return the time by which a `share` has had the event, and its limits, by column."""
        bounds = {"time": curve.value, "lower": curve.lower, "upper": curve.upper}
        return {name: first_below(curve.risk.time, S, 1 - share) for name, S in bounds.items()}

    def _median_in_words(self, words: dict[str, str]) -> str:
        return words["time"]

    def _whose(self, curve: Any) -> str:
        return "" if curve.group is None else f" of {self.sample.named(curve.group)}"


def first_below(time: Floats, values: Floats, level: float) -> float:
    """Return when `values` first reach `level`, or the middle of their stay at that level."""
    # Limits need not fall steadily, so this is a scan and no binary search.
    reached = values <= level * (1 + _FLAT)
    passed = values < level * (1 - _FLAT)
    if not reached.any():
        return np.nan
    first = time[reached.argmax()]
    return float((first + time[passed.argmax()]) / 2 if passed.any() else first)


def transformed(steps: StepLine, kind: str) -> StepLine:
    """Return a survival curve on the scale of one of `KINDS`."""
    with np.errstate(divide="ignore"):
        value, lower, upper = map(KINDS[kind][1], (steps.value, steps.lower, steps.upper))
    return replace(steps, value=value, lower=lower, upper=upper)
