"""The subjects who are active at the start of a forecast, and all that it needs of each."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real
from typing import Any, Self

import numpy as np
import pandas as pd

from bayes_surv.analysis.forecasting.dated import read_day, trial_days
from bayes_surv.analysis.forecasting.periods import Periods
from bayes_surv.analysis.prediction.paths import Paths
from bayes_surv.analysis.prediction.quantities import state_space
from bayes_surv.analysis.prediction.request import Request
from bayes_surv.analysis.prediction.rows import Rows, distinct
from bayes_surv.analysis.prediction.segments import Segments
from bayes_surv.analysis.prediction.values import Valuation
from bayes_surv.components.component import number
from bayes_surv.core.arrays import Bools, Floats, Ints
from bayes_surv.core.columns import column, fold
from bayes_surv.core.errors import DataError, ModelError
from bayes_surv.core.times import UNITS
from bayes_surv.data.calendar_months import CalendarMonths, month_length
from bayes_surv.data.new_rows import read_ends
from bayes_surv.data.subjects import Covariates
from bayes_surv.inference.fitted import FittedModel
from bayes_surv.inference.settings import child_seed
from bayes_surv.model.states import StateSpace
from bayes_surv.spec.formula import parse_formula
from bayes_surv.spec.model import Model
from bayes_surv.tables.date_parsing import DAY
from bayes_surv.tables.months import MONTHS_IN

COLUMNS = frozenset(
    {"period", "quantity", "mean", "lower", "upper", "expected_lower", "expected_upper"}
    | {"p_above_0", "as_of", "model", "actual", "inside"}
)
#: A forecast uses so many draws. A limit's Monte Carlo error is then a twelfth of the SD.
DRAWS = 1000
_STREAM = 31


@dataclass(frozen=True, eq=False)
class Base:
    """The active subjects of a request.

    Attributes
    ----------
    request : Request
    live : ndarray
        Their positions among the request's valid rows.
    x : Covariates
    history : dict
        As `Request.from_landmark` gives it, with any `Valuation.amounts`, which count from time 0.
        The `landmark` is negative for those who have yet to reach their time 0.
    segments : Segments
    periods : Periods
    calendar : CalendarMonths or None
        If the model counts in each subject's calendar months, and the periods are dated.
    valuation : Valuation or None
    lost : float
        The number of subjects whose follow-up ended earlier, without an event.
    """

    request: Request
    live: Ints
    x: Covariates
    history: dict[str, Floats]
    segments: Segments
    periods: Periods
    calendar: CalendarMonths | None
    valuation: Valuation | None
    lost: float = 0.0

    @classmethod
    def of(
        cls,
        fitted: FittedModel,
        new: Any,
        landmark: Any,
        periods: Periods,
        by: Any = None,
        value: Any = None,
        per: Any = None,
        paths: Any = None,
        waits: Floats | None = None,
        **options: Any,
    ) -> Self:
        """Read `new` as of the `landmark`. The `paths` may be dated, if the periods are.

        Subjects who are yet to arrive have `waits`: the times until their time 0.
        """
        model = fitted.model
        valuation = None if value is None else Valuation.of(fitted, value, 0, per)
        if valuation is None and per is not None:
            raise ModelError("`per` needs `value` too.", options=["per", "value"])
        paths = timed_paths(paths, periods, fitted.resolved.time_unit)
        valued = value_columns(value)
        of_hazards = {
            name: path
            for name, path in paths.items()
            if fold(name) in hazard_columns(model) or fold(name) not in valued
        }
        if model.group_columns:
            # Rows that name no cluster may all be of one, which only widens the intervals.
            options = options | {"new_cluster": options.get("new_cluster") or "predictive"}
        options["draws"] = DRAWS if options.get("draws") is None else options["draws"]
        if periods.as_of is not None and new[landmark].hasnans:
            # Whoever has left needs no as-of date.
            new = new.assign(
                **{landmark: new[landmark].fillna(column(new, model.endpoints[-1].time))}
            )
        request = Request.of(fitted, new, paths=of_hazards, **options)
        state_space(model, "A forecast")
        if periods.as_of is not None:
            unit, month = fitted.resolved.time_unit, fitted.resolved.recording.month
            request = replace(
                request, month=month_length(new, unit) if unit in MONTHS_IN else month
            )
        request, history = request.from_landmark(landmark)
        if valuation is not None:
            before = request.valid
            of_values = {name: path for name, path in paths.items() if fold(name) in valued}
            request, amounts = request.screened(
                lambda asked: valuation.amounts(
                    replace(asked, paths=of_values), asked.at_entry(False)
                )
            )
            history = {name: v[request.valid[before]] for name, v in history.items()} | amounts
        if waits is not None and "unforeseen" in history:  # They have had no chance to give notice.
            history["unforeseen"] = np.ones_like(history["unforeseen"])
        request, history["landmark"], behind = _today(request, history["landmark"], periods, waits)
        active = (history["ended"] == 0) & (request.x.counts > 0)
        lost = request.x.counts @ (active & behind)
        live = np.flatnonzero(active & ~behind)
        if lost > request.x.counts[live].sum() > 0:
            raise DataError(
                f"Follow-up ends before {periods.as_of} for most of those without an event, so "
                "they would count as lost. If they are still followed, give them that date in "
                'the column of `as_of`. Or count from their own times with landmark="follow_up".',
                options=["as_of", "landmark"],
            )
        if not len(live):
            raise DataError("There is nothing to forecast: every row had ended by its landmark.")
        rows = request.current.iloc[live]
        return cls(
            request,
            live,
            request.x.take(live),
            {name: values[live] for name, values in history.items()},
            Segments.of(rows, by, COLUMNS),
            periods,
            CalendarMonths.of(rows, request.month),
            valuation,
            lost,
        )

    @property
    def space(self) -> StateSpace:
        """The model's states."""
        return StateSpace.of(self.request.fitted.model)

    @property
    def sizes(self) -> Floats:
        """The number of subjects in each segment."""
        return np.bincount(self.segments.codes, self.x.counts)

    @property
    def others(self) -> float:
        """The number of subjects who had left."""
        return float(self.request.x.counts.sum() - self.x.counts.sum() - self.lost)

    @cached_property
    def joined(self) -> Floats:
        """The day since 1970 on which each valid subject joined, whether or not it is active."""
        dates = CalendarMonths.of(self.request.frame, 1.0)
        assert dates is not None
        return dates.start // DAY - trial_days(self.request.frame).round()

    @cached_property
    def dropout(self) -> Floats | None:
        """Each posterior draw's constant rate of loss to follow-up, if anyone has been lost."""
        if not self.lost:
            return None
        request = self.request
        entry = 0 if request.entry is None else request.entry[request.valid]
        until = column(request.frame, request.frame.attrs["follow_up"]).to_numpy(float)
        stays = np.minimum(read_ends(request.fitted.resolved, request.frame), until) - entry
        rng = np.random.default_rng(child_seed(request.fitted.settings.seed, _STREAM))
        return rng.gamma(self.lost, 1 / (request.x.counts @ stays), request.all_draws)

    @cached_property
    def rows(self) -> Rows:
        """The subjects, with the `edges` at which their periods end on the model's clock."""
        timed = {"edges": self.on_the_clock(self.periods.ends)}
        if self.valuation is not None:
            # A value holds from the start of its day, and so for that day's renewals.
            month = self.request.fitted.resolved.recording.month or 0
            day = self.periods.timed * month / UNITS["months"]
            timed["moves"] = self.on_the_clock(self.history["moves"][0] - day)
        return Rows(self.x, self.history | timed)

    def on_the_clock(self, later: Floats) -> Floats:
        """Return the (rows, times) of the model's clock that lie `later` than the landmarks."""
        if self.calendar is None:
            return self.history["landmark"][:, None] + later
        # Calendar arithmetic is slow, and many subjects share a day.
        landmark, start = self.history["landmark"], self.calendar.start
        first, cohort = distinct([landmark, start.astype(float)])
        calendar = self.calendar.take(first)
        times = calendar.after(calendar.elapsed(landmark[first]) + later[:, None])
        if self.request.fitted.resolved.recording.month:
            times = calendar.around_renewals(times, self.periods.timed)
        return times.T[cohort]

    def since_landmark(self, time: Floats) -> Floats:
        """Return (..., subjects) times of the table as the periods count them."""
        elapsed = self.calendar.elapsed if self.calendar else np.asarray
        return elapsed(time) - elapsed(self.history["landmark"])


def _today(
    request: Request, landmark: Floats, periods: Periods, waits: Floats | None
) -> tuple[Request, Floats, Bools]:
    """Return each row's time at the forecast's start, and whose follow-up had ended before then.

    That time is negative for one who `waits`, or is in a free trial. The request's paths count from
    there.
    """
    behind, dates = np.zeros(len(landmark), bool), None
    if periods.as_of is not None:
        unit = str(request.fitted.resolved.time_unit)
        dates = CalendarMonths.of(request.frame, month_length(request.frame, unit))
        assert dates is not None
        # The midnight that ends a day belongs to the next, and a mere date takes in its whole day.
        waits = (dates.start + periods.timed - periods.moment) / DAY / UNITS[unit]
        behind = (dates.elapsed(landmark) + waits) * UNITS[unit] < -1 / 2
        waits *= periods.timed | (dates.start // DAY > periods.day)
    if waits is None or not (early := (landmark == 0) & (waits > 0)).any():
        return request, landmark, behind
    landmark = np.where(early, dates.after(-waits) if dates and dates.counted else -waits, landmark)
    if request.paths:
        origin = np.zeros(len(request.given))
        origin[request.valid] = landmark
        request = replace(request, origin=origin)
    return request, landmark, behind


def hazard_columns(model: Model) -> set[str]:
    """Return the folded names of the columns on which any hazard depends."""
    return {
        fold(name) for hazard in model.hazards for name in parse_formula(hazard.formula).columns
    }


def value_columns(value: Any) -> set[str]:
    """Return the folded names of the columns that `value` names."""
    each = value.values() if isinstance(value, Mapping) else [value]
    return {fold(given) for given in each if isinstance(given, str)}


def timed_paths(paths: Any, periods: Periods, unit: str | None, past: bool = False) -> Paths:
    """Return `paths` with each date as a time after the as-of date.

    An earlier point is refused, or left out if the paths may reach into the `past`.
    """
    paths = {} if paths is None else paths
    if not isinstance(paths, Mapping) or not all(
        isinstance(path, Mapping | pd.Series) for path in paths.values()
    ):
        raise ModelError(
            "`paths` gives each column its values by date or time, as in "
            "paths={'price': {'2026-03-01': 12}}.",
            options=["paths"],
        )

    def time_of(name: str, key: Any) -> float:
        if isinstance(key, Real):
            return number(f"A time in the path of {name!r}", key)
        if periods.as_of is None or unit is None:
            raise ModelError(
                f"The path of {name!r} has {key!r}, but these periods have no dates. Give times.",
                options=["paths"],
            )
        return float((read_day(key, "paths") - periods.as_of).astype(float)) / UNITS[unit]

    found = {}
    for name, path in paths.items():
        points = {time_of(name, key): value for key, value in path.items()}
        if not past and min(points, default=0) < 0:
            raise ModelError(
                f"The path of {name!r} begins before the forecast does. The past cannot change.",
                options=["paths"],
            )
        if coming := {time: points[time] for time in sorted(points) if time >= 0}:
            found[name] = coming
    return found
