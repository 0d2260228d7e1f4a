"""What a fit's dates tell: of its months, its cohorts, and how early its ends are known."""

from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any, Self
from weakref import WeakKeyDictionary

import numpy as np

from bayes_surv.analysis.forecasting.dated import Dated, scheduled_ends
from bayes_surv.analysis.forecasting.expected_by_month import events_by_month
from bayes_surv.analysis.forecasting.shocks import MONTHS_BACK, coming_rates, factors_by_group
from bayes_surv.core.arrays import Array, Floats, Ints
from bayes_surv.core.columns import is_among
from bayes_surv.core.errors import DataError
from bayes_surv.core.times import UNITS
from bayes_surv.data.calendar_months import CalendarMonths
from bayes_surv.data.subjects import Subjects
from bayes_surv.inference.fitted import FittedModel, FittedRows
from bayes_surv.inference.settings import child_seed
from bayes_surv.tables.date_parsing import DAY
from bayes_surv.tables.months import last_day_of, month_number
from bayes_surv.tables.units import origin_of

#: The days from today for which `Calendar.unforeseen` has an entry.
DAYS = np.arange(-60, 400)
_STREAM = 23
_EVENTS_IN_A_GROUP, _MOST_GROUPS = 200, 20
_known: WeakKeyDictionary[FittedModel, "Calendar | None"] = WeakKeyDictionary()


@dataclass(frozen=True, eq=False)
class Calendar:
    """The months of a fit's past.

    Attributes
    ----------
    until : float
        The last day that it knows of, since 1970.
    observed, expected : ndarray
        (endpoints, months) events up to the month of that day, and those that the fit expects.
    tenures : ndarray
        (endpoints, months) factors on the fit's hazard, by the calendar months since the start.
        They take out of its baseline what belongs to the calendar, and are part of `expected`.
    cohorts : ndarray
        (2, endpoints, months): the same two by the month of the start, given each month's total.
    terms, unforeseen : ndarray
        By the time between renewals, the share of the ends that lie `DAYS` ahead of which nothing
        is known yet. The term -1 stands for a free trial.
    hides_notice : bool
        Whether the table leaves out most of the ends that were scheduled on its last day.
    draws, seed : int
    """

    until: float
    observed: Floats
    expected: Floats
    tenures: Floats
    cohorts: Floats
    terms: Floats
    unforeseen: Floats
    hides_notice: bool
    draws: int
    seed: int

    @classmethod
    def of(cls, fitted: FittedModel, rows: FittedRows) -> Self | None:
        """Return the calendar of some rows, if the model's times were made from their dates."""
        model, frame, subjects = fitted.model, rows.first_rows, rows.fitted
        if model.layout == "paired" or model.recurrent:
            return None
        try:
            dated = Dated.of(frame)
        except DataError:  # The dates were changed after the times were made.
            return None
        if dated is None or not _on_its_clock(fitted, dated):
            return None
        began, until = dated.start // DAY, (dated.until - dated.timed) // DAY
        begun = np.flatnonzero(began <= until)
        months = int(month_number(until) - month_number(began.min())) + 1
        observed, expected = events_by_month(fitted, subjects.take(begun), began[begun], months)
        expected *= _ratio(observed.sum(axis=(1, 2)), expected.sum(axis=(1, 2)))[:, None, None]
        tenure = np.maximum(np.arange(months) - np.arange(months)[:, None], 0)
        tenures = np.ones((len(observed), months))
        for k, hazard in enumerate(model.hazards[: len(observed)]):
            if hazard.baseline.labels:
                tenures[k] = _by_tenure(observed[k], expected[k], tenure)
        expected *= tenures[:, tenure]
        seen, foreseen = observed.sum(axis=1), expected.sum(axis=1)
        given_months = expected * _ratio(seen, foreseen)[:, None]
        cohorts = np.stack([observed.sum(axis=2), given_months.sum(axis=2)])
        sizes = fitted.posterior.sizes
        foresight = _foresight(fitted, subjects, dated)
        draws, seed = sizes["chain"] * sizes["draw"], fitted.settings.seed
        return cls(until, seen, foreseen, tenures, cohorts, *foresight, draws, seed)

    @property
    def months(self) -> Array:
        """The months of `observed`."""
        return (month_number(self.until) - np.arange(self.observed.shape[1])[::-1]).astype("M8[M]")

    @cached_property
    def shocks(self) -> Floats:
        """The (draws, endpoints, any) multipliers of a prediction.

        They are 1, then those of `MONTHS_AHEAD` months from its last one on, and then `tenures`.
        """
        series = zip(self.observed, self.expected, strict=True)
        coming = [
            coming_rates(*counts, self.draws, child_seed(self.seed, _STREAM, k))
            for k, counts in enumerate(series)
        ]
        tenures = np.broadcast_to(self.tenures, (self.draws, *self.tenures.shape))
        return np.dstack([np.ones(tenures.shape[:2]), np.stack(coming, axis=1), tenures])

    def as_of(self, day: float) -> Self:
        """Return the calendar without the months that had not ended by an earlier `day`."""
        if day >= self.until:
            return self
        month = month_number(day)
        kept = max(self.observed.shape[1] - int(month_number(self.until) - month), 1)
        whole = np.arange(kept) < kept - (day < last_day_of(month))
        observed, expected = (whole * part[:, :kept] for part in (self.observed, self.expected))
        return replace(self, until=day, observed=observed, expected=expected, hides_notice=False)

    def stored(self) -> dict[str, Any]:
        """Return the form that a saved fit holds as JSON."""
        return {name: np.asarray(value).tolist() for name, value in asdict(self).items()}


def calendar_of(fitted: FittedModel) -> Calendar | None:
    """Return the calendar of a fit: as it was saved, or else that of its rows."""
    if fitted not in _known:
        if fitted.calendar:
            parts: Any = {k: np.array(v) if np.ndim(v) else v for k, v in fitted.calendar.items()}
            _known[fitted] = Calendar(**parts)
        else:
            _known[fitted] = Calendar.of(fitted, fitted.rows) if fitted.rows else None
    return _known[fitted]


def with_calendar(fitted: FittedModel, calendar: Calendar | None = None) -> FittedModel:
    """Return a fit that holds a `calendar`, by default its own, and so needs no rows for it."""
    calendar = calendar or calendar_of(fitted)
    return replace(fitted, calendar=calendar.stored()) if calendar else fitted


def _on_its_clock(fitted: FittedModel, dated: Dated) -> bool:
    """Tell whether the model's times are those that were made from the table's dates."""
    made = [f"{name}_time" for name in origin_of(dated.frame).endpoints]
    return fitted.resolved.time_unit == dated.unit and is_among(fitted.model.last.time, made)


def _by_tenure(observed: Floats, expected: Floats, tenure: Ints) -> Floats:
    """Return one endpoint's `Calendar.tenures`, from its events by cohort and month.

    Long tenures are seen only in recent months, so a flexible baseline holds some of their level.
    """
    latest = np.s_[:, -MONTHS_BACK:]
    observed, expected, tenure = observed[latest], expected[latest], tenure[latest]
    events = np.bincount(tenure.ravel(), observed.ravel())
    groups = int(min(events.sum() // _EVENTS_IN_A_GROUP, _MOST_GROUPS))
    if groups < 2:
        return np.ones(len(events))
    before = (np.cumsum(events) - events) / events.sum()
    group = np.unique(np.minimum(before * groups, groups - 1).astype(int), return_inverse=True)[1]
    return factors_by_group(observed, expected, group[tenure])[group]


def _ratio(observed: Floats, expected: Floats) -> Floats:
    return (observed + 1e-9) / (expected + 1e-9)


def _foresight(
    fitted: FittedModel, subjects: Subjects, dated: Dated
) -> tuple[Floats, Floats, bool]:
    """Return the `terms`, `unforeseen` and `hides_notice` of a `Calendar`.

    An end becomes known with its notice, or else when it is recorded. Within `grace`, that is after
    the renewal to which it belongs.
    """
    scheduled = scheduled_ends(dated.frame)
    if scheduled is None and fitted.model.last.grace is None:
        return np.empty(0), np.empty(0), False
    notice, due = scheduled or np.full((2, len(subjects)), np.nan)
    ended, time, days = subjects.event[-1], subjects.time[-1], UNITS[dated.unit]
    recorded = subjects.recorded[-1]
    known = np.fmin(notice, recorded)
    if calendar := CalendarMonths.of_renewals(dated.frame, fitted.resolved.recording, dated.unit):
        known = calendar.count(known)
    lead = (time - known) * days
    term = np.where(time > 0, subjects.covariates.renewal[-1], -1)
    terms = np.unique(term[ended])
    counts = [
        np.bincount(DAYS.searchsorted(lead[rows] + 1e-6), subjects.count[rows], len(DAYS) + 1)
        for rows in ended & (term == terms[:, None])
    ]
    reached = np.cumsum(counts, axis=1)
    earlier = dated.follow_up - UNITS["months"] / days
    pending_then = subjects.count @ (ended & (notice <= earlier) & (earlier < recorded))
    hides = bool(4 * subjects.count @ (due >= 0) < pending_then)
    return terms, reached[:, :-1] / reached[:, -1:], hides
