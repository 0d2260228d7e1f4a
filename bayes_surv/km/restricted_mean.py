"""Differences between groups in the restricted mean survival time."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy.special import ndtr

from bayes_surv.core.errors import DataError, did_you_mean
from bayes_surv.core.labels import find_label
from bayes_surv.core.result import Result
from bayes_surv.km.kaplan_meier import KaplanMeier
from bayes_surv.km.limits import Limits
from bayes_surv.km.logrank import groups_to_compare
from bayes_surv.km.reader import SampleReader
from bayes_surv.plots.curves import add_caption, shade_between

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def restricted_mean_difference(
    time: Any,
    event: Any,
    by: Any,
    horizon: Any = None,
    *,
    data: Any = None,
    reference: object = None,
    entry: Any = None,
    subject: Any = None,
    start: Any = None,
    weights: Any = None,
    event_value: object = None,
    censored_value: object = None,
    censored_time: Any = None,
    invalid: str = "refuse",
    time_unit: str | None = None,
    level: float = 0.95,
    robust: bool | None = None,
    extend: bool = False,
) -> RestrictedMeanDifference:
    """Compare each group's mean event-free time up to `horizon` with that of a reference group.

    The difference is the area between two Kaplan-Meier curves, in the unit of time, and needs no
    proportional hazards. Its variance is the sum of the two groups' variances.

    Parameters
    ----------
    time, event, by, data, entry, subject, start, weights
    event_value, censored_value, censored_time, invalid, time_unit, level, robust
        As for `kaplan_meier`.
    horizon, extend
        As for `KaplanMeier.restricted_mean`. Choose the horizon before looking at the curves.
    reference : optional
        The label of the reference group; the first by default.

    Returns
    -------
    RestrictedMeanDifference
    """
    reader = SampleReader(
        data,
        invalid,
        time_unit,
        time=time,
        event=event,
        censored_time=censored_time,
        by=by,
        entry=entry,
        weights=weights,
        subject=subject,
        start=start,
    )
    sample = reader.sample(reader.status(event_value, censored_value))
    labels = groups_to_compare(reader, sample).categories.tolist()
    base = 0 if reference is None else find_label(reference, labels)
    if base < 0:
        raise DataError(f"There is no group {reference!r}. {did_you_mean(reference, labels)}")

    curves = KaplanMeier(sample, Limits(level), robust)
    means = curves.restricted_mean(horizon, extend=extend)
    table = means.drop(index=base).reset_index(drop=True)
    reference_mean = means["mean"][base]
    difference = table["mean"] - reference_mean
    std_error = np.hypot(table["std_error"], means["std_error"][base])
    margin = curves.limits.z * std_error
    table = table[["group", "horizon", "mean"]].assign(
        reference_mean=reference_mean,
        difference=difference,
        std_error=std_error,
        lower=difference - margin,
        upper=difference + margin,
        p_value=2 * ndtr(-abs(difference) / std_error.where(std_error > 0)),
    )
    return RestrictedMeanDifference(table, labels[base], curves)


@dataclass(frozen=True, eq=False, repr=False)
class RestrictedMeanDifference(Result):
    """The result of `restricted_mean_difference`.

    Attributes
    ----------
    table : pandas.DataFrame
        A row for each group but the reference: `group, horizon, mean, reference_mean, difference`,
        and the difference's `std_error, lower, upper` and two-sided `p_value`.
    reference : str
    curves : KaplanMeier
    """

    table: pd.DataFrame
    reference: str
    curves: KaplanMeier

    @property
    def horizon(self) -> float:
        """The time up to which the means are taken."""
        return float(self.table["horizon"].iloc[0])

    @property
    def title(self) -> str:
        unit = f" {self.curves.time_unit}" if self.curves.time_unit else ""
        reference = self.curves.sample.named(self.reference)
        return f"Mean event-free time up to {self.horizon:g}{unit}, against {reference}"

    @property
    def notes(self) -> list[str]:
        sample = self.curves.sample
        scope = f"For the population, with {self.curves.limits} intervals, not adjusted."
        return [scope, *sample.notes, *sample.doubts]

    def plot(self, ax: Axes | None = None, **options: Any) -> Axes:
        """Draw the curves, and shade the areas between each and the reference's.

        `options` are those of `KaplanMeier.plot`, other than `kind`.
        """
        options = {"bands": False, "median": False} | options
        ax = self.curves.plot(ax, kind="survival", **options)
        steps = [(np.r_[0, c.risk.time], np.r_[1, c.value]) for c in self.curves.curves]
        base = [curve.group for curve in self.curves.curves].index(self.reference)
        shade_between(ax, steps, base, self.horizon)
        return add_caption(ax, self.title)
