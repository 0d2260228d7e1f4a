"""The Kaplan-Meier estimator, and the areas under it."""

from typing import Any

import numpy as np
import pandas as pd

from bayes_surv.core.arrays import Floats, sums_from_the_end
from bayes_surv.core.errors import DataError, ModelError
from bayes_surv.km import influence
from bayes_surv.km.curves import StepCurve
from bayes_surv.km.limits import Limits
from bayes_surv.km.reader import SampleReader, read_moment, read_moments
from bayes_surv.km.risk_table import RiskTable, just_after, risk_table
from bayes_surv.km.sample import Sample
from bayes_surv.km.survival import SurvivalCurves

# Everyone outlasts this, even those who have the event at time 0.
_BEFORE_TIME_0 = np.array([-1.0])


def kaplan_meier(
    time: Any,
    event: Any,
    *,
    data: Any = None,
    entry: Any = None,
    subject: Any = None,
    start: Any = None,
    weights: Any = None,
    by: Any = None,
    event_value: object = None,
    censored_value: object = None,
    censored_time: Any = None,
    invalid: str = "refuse",
    time_unit: str | None = None,
    level: float = 0.95,
    limits: str = "log-log",
    robust: bool | None = None,
) -> "KaplanMeier":
    """Estimate survival from right-censored times.

    With d events among the n at risk at each time s,

        S(t) = prod over s <= t of (1 - d / n)
        Var S(t) = S(t)^2 * sum over s <= t of d / (n (n - d))        (Greenwood)

    Parameters
    ----------
    time : array-like
        Time to the event or to censoring: numbers in any unit, or timedeltas.
    event : array-like
        1 or True for an event, 0 or False for censoring.
    data : DataFrame, optional
        A pandas, Polars or Arrow table. Any array-like may then be the name of one of its columns.
    entry : array-like, optional
        Delayed entry: a subject is at risk for entry < t <= time. 0 means from the start.
    subject, start : array-like, optional
        For several rows a subject, each for start < t <= time. They are joined into one, whose
        first start is its entry. `time` and `event` may also repeat the subject's own in each row.
    weights : array-like, optional
        Whole numbers count identical rows; others are sampling weights. See `robust`.
    by : array-like, optional
        Group labels, for a curve each.
    event_value : optional
        The value of `event` that marks an event, or a list of them, for any other coding.
    censored_value : optional
        The value or values that mark censoring. Needed if two or more other text codes occur.
    censored_time : array-like, optional
        The times of the censored rows, if `time` holds only those of events.
    invalid : {"refuse", "drop"}
        What to do with invalid rows. The result counts the dropped ones.
    time_unit : str, optional
        The unit that results show, and to which timedeltas are converted (days by default).
    level : float
        The confidence level.
    limits : {"log-log", "log", "plain"}
        The scale on which the pointwise limits are symmetric.
    robust : bool, optional
        Use the infinitesimal jackknife variance, which suits sampling weights, and not
        Greenwood's. The default is True if any weight is fractional.

    Returns
    -------
    KaplanMeier

    Raises
    ------
    DataError
        For missing, negative or ambiguous input.
    """
    reader = SampleReader(
        data,
        invalid,
        time_unit,
        time=time,
        event=event,
        censored_time=censored_time,
        entry=entry,
        weights=weights,
        by=by,
        subject=subject,
        start=start,
    )
    sample = reader.sample(reader.status(event_value, censored_value))
    return KaplanMeier(sample, Limits(level, limits), robust)


class KaplanMeier(SurvivalCurves):
    """The result of `kaplan_meier`."""

    name = "Kaplan-Meier estimate"

    def __init__(self, sample: Sample, limits: Limits, robust: bool | None = None) -> None:
        self.robust = sample.fractional if robust is None else robust
        curves = [
            product_limit(label, self._tabulate(part), limits, self.robust)
            for label, _, part in sample.split()
        ]
        super().__init__(sample, curves, limits)

    @property
    def notes(self) -> list[str]:
        notes = super().notes
        if self.robust:
            notes.append("The standard errors are robust ones.")
        return notes

    def restricted_mean(self, horizon: Any = None, *, extend: bool = False) -> pd.DataFrame:
        """Return the mean event-free time up to `horizon`: the area under the curve.

        With A(s) the area from s to the horizon, the variance is the sum over event times of
        A(s)^2 d / (n (n - d)), or the robust one if the curve's is.

        Parameters
        ----------
        horizon : float, optional
            By default the last time at which every group's curve is known.
        extend : bool
            Allow a horizon after the end of follow-up, by carrying the last value forward.

        Returns
        -------
        pandas.DataFrame
            `horizon, mean, std_error, lower, upper`, in the unit of time.
        """
        return self._areas(_BEFORE_TIME_0, self._horizon(horizon, extend)).drop(columns="after")

    def remaining_time(
        self, after: Any, horizon: Any = None, *, extend: bool = False
    ) -> pd.DataFrame:
        """Return the mean further time up to `horizon`, given no event up to and at `after`.

        That is E[min(T, horizon) - t | T > t], the area under S from t to the horizon over S(t).
        It is the whole mean residual life only if the curve reaches 0 by the horizon.

        Parameters
        ----------
        after : float or array-like
            The times t already survived.
        horizon, extend
            As for `restricted_mean`.

        Returns
        -------
        pandas.DataFrame
            `after, horizon, mean, std_error, lower, upper`; NaN where nobody outlasts `after`.
        """
        end = self._horizon(horizon, extend)
        starts = read_moments(after, "after", self.time_unit)
        if not len(starts) or starts.max() > end:
            raise ModelError(f"`after` must hold times up to the horizon, {end:g}; got {after!r}.")
        return self._areas(starts, end)

    def _tabulate(self, sample: Sample) -> RiskTable:
        return risk_table(sample)

    def _horizon(self, horizon: Any, extend: bool) -> float:
        ends = [curve.risk.end for curve in self.curves]
        known = min((c.risk.end for c in self.curves if not self._complete(c)), default=np.inf)
        if horizon is None:
            return min(known, max(ends))
        horizon = read_moment(horizon, "horizon", self.time_unit)
        if horizon > just_after(known) and not extend:
            where = " in one group" if len(ends) > 1 else ""
            raise DataError(
                f"The horizon {horizon:g} is after the end of follow-up, which comes at {known:g}"
                f"{where}. Choose an earlier one, or pass "
                "`extend=True` to carry the curve's last value forward."
            )
        return horizon

    def _areas(self, starts: Floats, horizon: float) -> pd.DataFrame:
        blocks = []
        for curve in self.curves:
            mean, error = np.transpose([_area(curve.risk, t, horizon, self.robust) for t in starts])
            margin = self.limits.z * error
            blocks.append(
                {
                    "after": starts,
                    "horizon": np.full_like(starts, horizon),
                    "mean": mean,
                    "std_error": error,
                    "lower": np.maximum(mean - margin, 0),
                    "upper": np.minimum(mean + margin, horizon - starts.clip(0)),
                }
            )
        return self._stack(blocks)


def product_limit(group: str | None, risk: RiskTable, limits: Limits, robust: bool) -> StepCurve:
    """Return the Kaplan-Meier curve of one risk table."""
    survival = risk.survival
    std_error = survival * np.sqrt(_log_variance(risk, 1.0, robust))
    if not robust:
        std_error[survival == 0] = np.nan  # Greenwood's sum is infinite there
    return StepCurve(group, risk, survival, std_error, *limits.around(survival, std_error))


def _log_variance(risk: RiskTable, factor: np.ndarray | float, robust: bool) -> Floats:
    """Return the variance of the running sum of factor * log(1 - hazard)."""
    gradient = factor * risk.per_survivor
    if robust:
        return influence.variance(risk, gradient, robust)
    return np.cumsum(factor * gradient * risk.hazard)


def _area(risk: RiskTable, after: float, horizon: float, robust: bool) -> tuple[float, float]:
    """Return the area under the curve given survival past `after`, and its standard error."""
    later = risk.time > just_after(after)
    if not risk.at_risk[later].any():
        return np.nan, np.nan
    start = max(after, 0)
    edges = np.r_[np.clip(risk.time, start, horizon), horizon]
    strips = np.cumprod(1 - risk.hazard * later) * np.diff(edges)
    beyond = sums_from_the_end(strips)
    variance = _log_variance(risk, beyond * later, robust)[-1]
    return edges[0] - start + beyond[0], np.sqrt(variance)
