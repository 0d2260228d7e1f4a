"""The Nelson-Aalen estimator of the cumulative hazard."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from bayes_surv.core.errors import ModelError, one_of
from bayes_surv.km import influence
from bayes_surv.km.curves import Curves, StepCurve
from bayes_surv.km.limits import Limits
from bayes_surv.km.reader import SampleReader
from bayes_surv.km.risk_table import RiskTable, ratio, risk_table

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def nelson_aalen(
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
    ties: str = "discrete",
    robust: bool | None = None,
) -> NelsonAalen:
    """Estimate the cumulative hazard from right-censored times.

    With d events among the n at risk at each time, H(t) sums d / n and its variance d / n^2. The
    limits are H exp(-+ z se / H).

    Parameters
    ----------
    time, event, data, entry, subject, start, weights, by
    event_value, censored_value, censored_time, invalid, time_unit, level, robust
        As for `kaplan_meier`.
    ties : {"discrete", "split"}
        "split" treats tied events as distinct times that were rounded, and sums
        1/n + 1/(n - 1) + ... + 1/(n - d + 1) (Fleming and Harrington). It needs whole weights
        and has no robust variance.

    Returns
    -------
    NelsonAalen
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
    limits = Limits(level, "log")
    if split := one_of("ties", ties, ["discrete", "split"]) == "split":
        reader.refuse_fractional(sample, '`ties="split"`')
        if robust:
            raise ModelError('`ties="split"` has no robust variance. Leave out one of the two.')
    robust = sample.fractional if robust is None else robust
    curves = []
    for label, _, part in sample.split():
        risk = risk_table(part)
        hazard, variance = _split(risk) if split else _discrete(risk, robust)
        std_error = np.sqrt(variance)
        curves.append(
            StepCurve(label, risk, hazard, std_error, *limits.around_total(hazard, std_error))
        )
    return NelsonAalen(sample, curves, limits)


class NelsonAalen(Curves):
    """The result of `nelson_aalen`.

    Attributes
    ----------
    table : pandas.DataFrame
        One row per distinct time: `time, at_risk, events, censored, hazard, cumulative_hazard,
        std_error, lower, upper`, after `group` if there are groups.
    """

    name = "Nelson-Aalen cumulative hazard"
    quantity = "cumulative_hazard"

    def plot(
        self,
        ax: Axes | None = None,
        *,
        bands: bool | None = None,
        censoring: bool | None = False,
        at_risk: bool | None = None,
        ticks: Any = None,
        label: str | None = None,
    ) -> Axes:
        """Draw the curves, with the options of `KaplanMeier.plot`, and return the axes."""
        steps = [self._steps(curve, censoring) for curve in self.curves]
        return self._draw(
            ax, steps, "Cumulative hazard", bands=bands, at_risk=at_risk, ticks=ticks, label=label
        )


def _discrete(risk: RiskTable, robust: bool) -> tuple[np.ndarray, np.ndarray]:
    share = ratio(1, risk.at_risk)
    variance = influence.variance(risk, share, True) if robust else np.cumsum(share * risk.hazard)
    return np.cumsum(risk.hazard), variance


def _split(risk: RiskTable) -> tuple[np.ndarray, np.ndarray]:
    from scipy.special import polygamma  # slow to import, and only this option needs it

    # Sums of 1/k and of 1/k^2 over a range of k are differences of digamma and trigamma.
    before = risk.at_risk + 1
    after = before - risk.events
    hazard = polygamma(0, before) - polygamma(0, after)
    return np.cumsum(hazard), np.cumsum(polygamma(1, after) - polygamma(1, before))
