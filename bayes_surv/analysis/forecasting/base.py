"""The subjects who are active at the start of a forecast, and all that it needs of each."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real
from typing import Any, Self

import numpy as np
import pandas as pd

from bayes_surv.analysis.forecasting.dated import trial_days
from bayes_surv.analysis.forecasting.periods import Periods
from bayes_surv.analysis.prediction.draws import Draws
from bayes_surv.analysis.prediction.paths import Paths
from bayes_surv.analysis.prediction.quantities import state_space
from bayes_surv.analysis.prediction.request import Request
from bayes_surv.analysis.prediction.rows import Rows, distinct
from bayes_surv.analysis.prediction.segments import Segments
from bayes_surv.analysis.prediction.values import Valuation
from bayes_surv.components.component import number
from bayes_surv.core.arrays import Floats, Ints
from bayes_surv.core.columns import column, fold
from bayes_surv.core.errors import DataError, ModelError
from bayes_surv.core.times import UNITS
from bayes_surv.data.calendar_months import CalendarMonths, month_length
from bayes_surv.data.new_rows import read_ends
from bayes_surv.data.resolved import ResolvedModel
from bayes_surv.data.subjects import Covariates
from bayes_surv.inference.fitted import FittedModel
from bayes_surv.inference.settings import child_seed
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
        If the periods are dated.
    valuation : Valuation or None
    terms : dict
        The forecast's options, such as `by` and `value`.
    lost : float
        The number of subjects whose follow-up ended earlier, without an event.
    joined : ndarray
        If the periods are dated, the day since 1970 on which each valid subject joined, whether or
        not it is active.
    """

    request: Request
    live: Ints
    x: Covariates
    history: dict[str, Floats]
    segments: Segments
    periods: Periods
    calendar: CalendarMonths | None
    valuation: Valuation | None
    terms: dict[str, Any]
    lost: float
    joined: Any

    @classmethod
    def of(
        cls,
        fitted: FittedModel,
        new: Any,
        landmark: Any,
        periods: Periods,
        terms: dict[str, Any],
        waits: Any = 0.0,
    ) -> Self:
        """Read `new` as of the `landmark`. The `paths` may be dated, if the periods are.

        Those who are yet to arrive in numbered periods have `waits`: the times until their time 0.
        """
        resolved, dates, behind = fitted.resolved, None, False
        if periods.dated and new[landmark].hasnans:  # Whoever has left needs no as-of date.
            new = new.assign(
                **{landmark: new[landmark].fillna(column(new, fitted.model.last.time))}
            )
        request, history, valuation = _read(fitted, new, landmark, periods, **terms)
        tenure = history["landmark"]
        if periods.dated:
            dates = CalendarMonths.as_recorded(
                request.frame, resolved.recording, resolved.time_unit
            )
            assert dates is not None
            # The midnight that ends a day belongs to the next.
            waits = periods.table.in_unit(dates.start + periods.timed - periods.moment)
            behind = dates.elapsed(tenure) + waits < -dates.day / 2
            waits *= periods.timed | (dates.start // DAY > periods.day)
        if (early := (tenure == 0) & (waits > 0)).any():
            before = dates.after(-waits) if dates and dates.counted else -waits
            history["landmark"] = tenure = np.where(early, before, tenure)
            if request.paths:  # These count from the landmark.
                origin = np.zeros(len(request.given))
                origin[request.valid] = tenure
                request = replace(request, origin=origin)
        counts = request.x.counts * (history["ended"] == 0)
        live = np.flatnonzero((counts > 0) & ~np.array(behind))
        lost = np.sum(counts * behind)
        if not len(live):
            raise DataError("There is nothing to forecast: every row had ended by its landmark.")
        if lost > counts[live].sum():
            raise DataError(
                f"Follow-up ends before {periods.as_of} for most of those without an event, so "
                "they would count as lost. If they are still followed, give them that date in "
                'the column of `as_of`. Or count from their own times with landmark="follow_up".',
                options=["as_of", "landmark"],
            )
        return cls(
            request,
            live,
            request.x.take(live),
            {name: values[live] for name, values in history.items()},
            Segments.of(request.current.iloc[live], terms["by"], COLUMNS),
            periods,
            dates and dates.take(live),
            valuation,
            terms,
            lost,
            dates and dates.start // DAY - trial_days(request.frame).round(),
        )

    @property
    def fitted(self) -> FittedModel:
        """The fit."""
        return self.request.fitted

    @property
    def resolved(self) -> ResolvedModel:
        """The fit's model, with all that it took from the data."""
        return self.fitted.resolved

    @property
    def landmark(self) -> Floats:
        """Each subject's time as the periods start."""
        return self.history["landmark"]

    @property
    def labels(self) -> tuple[str, ...]:
        """The names of the model's events."""
        return self.fitted.model.labels

    @property
    def first_ending(self) -> int:
        """The position of the first event by which a subject leaves. Any later ones do that too."""
        return self.request.space.ending[0]

    @property
    def endings(self) -> list[str]:
        """The names of the events by which a subject leaves."""
        return list(self.labels[self.first_ending :])

    @property
    def sizes(self) -> Floats:
        """The number of subjects in each segment."""
        return np.bincount(self.segments.codes, self.x.counts)

    @property
    def others(self) -> float:
        """The number of subjects who had left."""
        return self.request.x.counts.sum() - self.x.counts.sum() - self.lost

    @property
    def entry(self) -> Any:
        """When each valid subject's observation began."""
        entry = self.request.entry
        return np.zeros(len(self.request.x)) if entry is None else entry[self.request.valid]

    @property
    def exit(self) -> Floats:
        """When each valid subject left, which is infinite for one who has not."""
        return read_ends(self.resolved, self.request.frame)

    def seed(self, *stream: int) -> int:
        """Return the seed of one stream of random numbers, which follows from the fit's."""
        return child_seed(self.fitted.settings.seed, *stream)

    @cached_property
    def draws(self) -> Draws:
        """The posterior draws, with each one's `worth` of the states and its rate of `dropout`."""
        request, further = self.request, {}
        if self.valuation:
            further["worth"] = self.valuation.factors
        if self.lost:
            until = column(request.frame, request.frame.attrs["follow_up"]).to_numpy(float)
            at_risk = request.x.counts @ (np.minimum(self.exit, until) - self.entry)
            rng = np.random.default_rng(self.seed(_STREAM))
            further["dropout"] = rng.gamma(self.lost, 1 / at_risk, request.all_draws)
        draws = request.draws()
        return draws.assign(**{name: values[draws.positions] for name, values in further.items()})

    @cached_property
    def rows(self) -> Rows:
        """The subjects, with the `edges` at which their periods end on the model's clock."""
        known = self.history | {"edges": self.on_the_clock(self.periods.ends)}
        if self.valuation:
            # A value holds from the start of its day, and so for that day's renewals.
            dates = self.calendar
            day = dates.day if dates and dates.timed and dates.term else 0
            known["moves"] = self.on_the_clock(known["moves"][0] - day)
        return Rows(self.x, known)

    def on_the_clock(self, later: Floats) -> Floats:
        """Return the (rows, times) of the model's clock that lie `later` than the landmarks."""
        landmark, calendar = self.landmark, self.calendar
        if not (calendar and (calendar.counted or calendar.term)):
            return np.add.outer(landmark, later)
        # Calendar arithmetic is slow, and many subjects share a day.
        first, cohort = distinct([landmark, calendar.start])
        calendar = calendar.take(first)
        times = calendar.after(np.add.outer(later, calendar.elapsed(landmark[first])))
        return calendar.around_renewals(times, calendar.timed).T[cohort]


def _read(
    fitted: FittedModel,
    new: Any,
    landmark: Any,
    periods: Periods,
    by: Any,
    value: Any,
    per: Any,
    paths: Any = None,
    draws: int | None = None,
    exact: bool = False,
    **options: Any,
) -> tuple[Request, dict[str, Floats], Valuation | None]:
    """Return the request as of the landmark, its rows' history and amounts, and their value."""
    model = fitted.model
    if value is None and per is not None:
        raise ModelError("`per` needs `value` too.", options=["per", "value"])
    valuation = None if value is None else Valuation.of(fitted, value, 0, per)
    paths, valued = timed_paths(paths, periods), value_columns(value)
    only_valued = valued - hazard_columns(model)
    of_hazards = {name: path for name, path in paths.items() if fold(name) not in only_valued}
    if model.group_columns and not options.get("new_cluster"):
        # Rows that name no cluster may all be of one, which only widens the intervals.
        options["new_cluster"] = "predictive"
    draws = DRAWS if draws is None else draws
    request = Request.of(fitted, new, paths=of_hazards, draws=draws, **options)
    state_space(model, "A forecast")
    if periods.dated and periods.table.unit in MONTHS_IN:
        request = replace(request, month=month_length(new, periods.table.unit))
    request, history = request.from_landmark(landmark)
    if valuation:
        before, of_values = request.valid, paths_of(paths, valued)
        request, amounts = request.screened(
            lambda asked: valuation.amounts(replace(asked, paths=of_values), asked.at_entry(False))
        )
        history = {name: v[request.valid[before]] for name, v in history.items()} | amounts
    return request, history, valuation


def paths_of(paths: Mapping[str, Any], columns: set[str]) -> dict[str, Any]:
    """Return the paths of some columns, whose names are folded."""
    return {name: path for name, path in paths.items() if fold(name) in columns}


def hazard_columns(model: Model) -> set[str]:
    """Return the folded names of the columns on which any hazard depends."""
    return {fold(name) for hazard in model.hazards for name in hazard.parsed.columns}


def value_columns(value: Any) -> set[str]:
    """Return the folded names of the columns that `value` names."""
    each = value.values() if isinstance(value, Mapping) else [value]
    return {fold(given) for given in each if isinstance(given, str)}


def timed_paths(paths: Any, periods: Periods, now: float | None = None) -> Paths:
    """Return `paths` with each date as a time after the as-of date.

    An earlier point is refused. If `now` is given, times count from there, and it is left out.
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
            return number(f"A time in the path of {name!r}", key) - (now or 0)
        if not periods.dated:
            raise ModelError(
                f"The path of {name!r} has {key!r}, but these periods have no dates. Give times.",
                options=["paths"],
            )
        return periods.days_to([key], "paths").item() / UNITS[periods.table.unit]

    found = {}
    for name, path in paths.items():
        points = {time_of(name, key): value for key, value in path.items()}
        if now is None and min(points, default=0) < 0:
            raise ModelError(
                f"The path of {name!r} begins before the forecast does. The past cannot change.",
                options=["paths"],
            )
        if coming := {time: points[time] for time in sorted(points) if time >= 0}:
            found[name] = coming
    return found
