"""The Aalen-Johansen estimator of cumulative incidence under competing risks."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayes_surv.core.arrays import Bools, Floats, Ints
from bayes_surv.core.columns import as_list
from bayes_surv.core.errors import DataError, did_you_mean
from bayes_surv.core.labels import find_label, label_text, match_labels, read_labels
from bayes_surv.core.numbers import FILL_IN, is_placeholder
from bayes_surv.core.problems import listing
from bayes_surv.km import influence
from bayes_surv.km.curves import Curves, StepCurve
from bayes_surv.km.limits import Limits
from bayes_surv.km.reader import SampleReader
from bayes_surv.km.risk_table import RiskTable, ratio, risk_table

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# The table has a row for each time and cause; this many take about 3 GB.
_MOST_ROWS = 30_000_000


def aalen_johansen(
    time: Any,
    cause: Any,
    *,
    data: Any = None,
    censored_value: object = None,
    censored_time: Any = None,
    invalid: str = "refuse",
    entry: Any = None,
    subject: Any = None,
    start: Any = None,
    weights: Any = None,
    by: Any = None,
    time_unit: str | None = None,
    level: float = 0.95,
    limits: str = "log-log",
    robust: bool | None = None,
) -> AalenJohansen:
    """Estimate the probability of having had each of several competing events.

    With d_k events of cause k among the n at risk at time s, and S the Kaplan-Meier estimate of
    having had no event of any cause,

        F_k(t) = sum over s <= t of S(s-) d_k / n.

    This is exact under ties and assumes nothing about how the causes depend on each other. The
    standard errors are those of the infinitesimal jackknife.

    Parameters
    ----------
    time : array-like
        Time to the first event or to censoring.
    cause : array-like
        Which event it was, as numbers or text; 0 for censoring.
    censored_value : optional
        The value of `cause` that marks censoring, or a list of them, if it is not 0. Pass `[]` if
        nobody is censored.
    data, censored_time, invalid, entry, subject, start, weights, by, time_unit, level, limits
        As for `kaplan_meier`.
    robust : bool, optional
        Treat the weights as sampling weights, and not as counts of identical rows. The default is
        True if any weight is fractional.

    Returns
    -------
    AalenJohansen
    """
    reader = SampleReader(
        data,
        invalid,
        time_unit,
        time=time,
        censored_time=censored_time,
        cause=cause,
        entry=entry,
        weights=weights,
        by=by,
        subject=subject,
        start=start,
    )
    status, codes, names = _read_causes(reader, censored_value)
    sample = reader.sample(status)
    interval = Limits(level, limits)
    codes = codes[reader.kept]
    robust = sample.fractional if robust is None else robust
    groups = [(label, codes[rows], risk_table(part)) for label, rows, part in sample.split()]
    if (size := len(names) * sum(len(risk.time) for *_, risk in groups)) > _MOST_ROWS:
        raise DataError(
            f"Column {reader.columns['cause'].name!r} has {len(names):,} causes, which makes a "
            f"table of {size:,} rows. Merge the rare causes, or round the times."
        )
    curves = [
        _incidence(label, name, risk, causes == code, interval, robust)
        for label, causes, risk in groups
        for code, name in enumerate(names)
    ]
    return AalenJohansen(sample, curves, interval)


@dataclass(frozen=True, eq=False, kw_only=True)
class _CauseCurve(StepCurve):
    """A cause's curve, with its own `events`. The risk table counts those of all causes."""

    events: np.ndarray


class AalenJohansen(Curves):
    """The result of `aalen_johansen`.

    Attributes
    ----------
    table : pandas.DataFrame
        One row per cause and distinct time: `cause, time, at_risk, events, censored, hazard,
        incidence, std_error, lower, upper, event_free`, after `group` if there are groups.
        `events` and `hazard` are the cause's own. `event_free` is the probability of no event of
        any cause, so it and the causes' incidences sum to 1.
    """

    name = "Aalen-Johansen cumulative incidence"
    quantity = "incidence"

    @property
    def causes(self) -> list[str]:
        """The labels of the causes."""
        return self.table["cause"].cat.categories.tolist()

    def plot(
        self,
        ax: Axes | None = None,
        *,
        cause: object = None,
        bands: bool | None = None,
        at_risk: bool | None = None,
        ticks: Any = None,
        label: str | None = None,
    ) -> Axes:
        """Draw every cause, or only `cause`, and return the axes.

        With groups, colours tell the groups apart and dashes the causes. The other options are
        those of `KaplanMeier.plot`.
        """
        causes = self.causes
        y_label = "Cumulative incidence"
        if cause is not None:
            found = find_label(cause, causes)
            if found < 0:
                raise DataError(f"There is no cause {cause!r}. {did_you_mean(cause, causes)}")
            y_label = f"Cumulative incidence of {causes[found]}"
            causes = [causes[found]]
        steps = [self._steps(curve) for curve in self.curves if curve.cause in causes]
        if self.sample.group is not None:
            steps = [replace(s, style=divmod(i, len(causes))) for i, s in enumerate(steps)]
        return self._draw(
            ax, steps, y_label, bands=bands, at_risk=at_risk, ticks=ticks, label=label
        )

    def _complete(self, curve: StepCurve) -> bool:
        return bool(curve.risk.survival[-1] == 0)

    def _columns(self, curve: _CauseCurve) -> dict[str, np.ndarray]:
        risk, events = curve.risk, curve.events
        hazard = ratio(events, risk.at_risk)
        return dict(super()._columns(curve), events=events, hazard=hazard, event_free=risk.survival)


def _read_causes(reader: SampleReader, censored_value: object) -> tuple[Floats, Ints, list[str]]:
    """Return each subject's status and cause (-1 for censoring), and the causes' labels."""
    series = reader.columns["cause"]
    problems = reader.problems
    labels = read_labels(series.astype(int) if series.dtype == bool else series, problems)
    seen = labels.categories.tolist()
    stated = [0] if censored_value is None else as_list(censored_value)
    wanted = [label_text(int(v) if isinstance(v, bool) else v) for v in stated]
    censoring = match_labels(pd.Categorical(wanted), seen)
    is_cause = ~np.isin(np.arange(len(seen)), censoring)
    # "Unknown" can be a cause of death, but a registry's placeholder does not tell of an event.
    blank = is_cause & np.array([is_placeholder(label) for label in seen], bool)
    missing = np.r_[blank, True][labels.codes]
    problems.add(series.name, missing, "a missing value", FILL_IN)
    is_cause &= ~blank
    # Without a 0, codes 1 and 2 may as well mean censored and dead as two causes.
    if (censoring < 0).any():
        problems.add_column(
            series.name,
            f"no value {wanted[censoring.argmin()]!r} to mark censoring",
            f"Its values are {listing(seen)}. Pass the one that does as `censored_value`, or "
            "`censored_value=[]` if nobody is censored.",
        )
    elif not is_cause.any():
        way_out = "Cumulative incidence needs at least one event."
        problems.add_column(series.name, "only censored rows", way_out)
    codes = np.r_[np.where(is_cause, np.cumsum(is_cause) - 1, -1), -1][labels.codes]
    return np.where(missing, np.nan, codes >= 0), codes, labels.categories[is_cause].tolist()


def _incidence(
    group: str | None, cause: str, risk: RiskTable, of_cause: Bools, limits: Limits, robust: bool
) -> _CauseCurve:
    """Return the curve of the cause whose events are in the rows `of_cause`."""
    weight = of_cause * risk.sample.weights
    events = np.bincount(risk.exit_row, weight, len(risk.time)).astype(risk.events.dtype)
    share = ratio(np.r_[1, risk.survival[:-1]], risk.at_risk)
    value = np.minimum(np.cumsum(share * events), 1)

    # A subject moves F(t) through the cause's own hazard, and through each log(1 - hazard(s)),
    # which scales F(t) - F(s). Splitting that difference gives the influence as A(t) - F(t) B(t).
    b = influence.of_hazards(risk, risk.per_survivor)
    scaled = influence.of_hazards(risk, risk.per_survivor * value)
    a = influence.Influence(
        scaled.jump + share[risk.exit_row] * of_cause,
        scaled.rate + share * ratio(events, risk.at_risk),
    )
    aa, ab, bb = (influence.covariance(risk, *pair, robust) for pair in [(a, a), (a, b), (b, b)])
    squares = aa + value**2 * bb
    variance = squares - 2 * value * ab
    # Where the terms cancel, as when one cause has taken everyone, only rounding error is left.
    std_error = np.sqrt(np.where(variance > 1e-13 * squares, variance, 0))
    lower, upper = limits.around(value, std_error)
    return _CauseCurve(group, risk, value, std_error, lower, upper, cause, events=events)
