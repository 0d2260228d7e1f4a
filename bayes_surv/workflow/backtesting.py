"""Fitting models as of earlier dates, and judging their forecasts on what followed."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from bayes_surv.analysis.forecasting import scoring
from bayes_surv.analysis.forecasting.actual import Sequel
from bayes_surv.analysis.forecasting.arrivals import Arrivals
from bayes_surv.analysis.forecasting.backtested import Backtest, accuracy, beside_actual
from bayes_surv.analysis.forecasting.base import Base, hazard_columns, paths_of, value_columns
from bayes_surv.analysis.forecasting.dated import Dated
from bayes_surv.analysis.forecasting.forecast import forecast_of
from bayes_surv.analysis.forecasting.result import Forecast
from bayes_surv.analysis.forecasting.totals import added, risks
from bayes_surv.analysis.prediction import footnotes
from bayes_surv.api.fit import Fit
from bayes_surv.api.fitting import fit
from bayes_surv.components.component import count
from bayes_surv.core.arrays import Floats
from bayes_surv.core.columns import as_frame, as_list, require_among
from bayes_surv.core.errors import DataError, ModelError, errors_led_by
from bayes_surv.core.note import Note, other_than
from bayes_surv.core.progress import tracked
from bayes_surv.core.tidy import stacked_by_kind
from bayes_surv.data.prepare import prepare
from bayes_surv.inference.fitted import FittedModel
from bayes_surv.inference.settings import Settings
from bayes_surv.model.states import StateSpace
from bayes_surv.spec.model import Model
from bayes_surv.workflow.backtest_dates import BacktestDate, dated_as_of, plain_as_of, rolling
from bayes_surv.workflow.dry_run import stand_in

_WHO = "bayes_surv_subject"
_NOW = "bayes_surv_landmark"

#: Takes a model's name, the date's label, the model and its table.
type Fitter = Callable[[str, str | float, Model, pd.DataFrame], Fit]


def backtest(
    models: Model | Mapping[str, Model],
    data: Any,
    as_of: Any,
    periods: int | None = None,
    *,
    period: str | float | None = None,
    origin: str | float | None = None,
    by: str | Sequence[str] | None = None,
    value: Any = None,
    per: float | str | None = None,
    paths: Mapping[str, Mapping[Any, Any]] | None = None,
    calendar: bool = True,
    arrivals: Any = None,
    level: float = 0.95,
    progress: bool = True,
    **options: Any,
) -> Backtest:
    """Fit models as of earlier dates, and judge their forecasts on what followed.

    Each fit sees only the table as it stood then: no later subject, event or change, and so no
    level, cut point, centre or grid that rests on one. A column that holds a value from a later
    date, such as an export's latest plan, cannot be told from the table: date it with
    `from_changes`.

    Parameters
    ----------
    models : Model or dict
        One model, or several by name. They must share their terminal endpoint.
    data : DataFrame
        From `from_dates` or `from_changes`, or with `origin` a table of plain times.
    as_of : date, float or list of them
        The last day that each fit knows of; with `origin`, a point of its axis. A text such as
        "last 6 quarters" gives the day before each of those.
    periods : int, optional
        How many periods to judge. The default is those that the table has seen, up to 12, or
        with rolling dates those up to the next.
    period, by, per, calendar, arrivals : optional
        As for `Fit.forecast`.
    origin : str or float, optional
        For plain times: the column with each subject's time 0 on a common axis, such as the number
        of its cohort's month; or one number for all.
    value : float, str or dict, optional
        As for `Fit.forecast`, to judge the revenue too.
    paths : dict, optional
        What was known in advance, such as a planned price: by column, and then by date or by point
        of the axis. A point before an `as_of` plays no part there. Any other covariate is held at
        its last value.
    level : float
    progress : bool
    **options
        Those of `fit`, such as `seed`.

    Returns
    -------
    Backtest
    """
    terms = {"by": by, "value": value, "per": per, "level": level, "calendar": calendar}
    asked = (as_of, periods, period, origin, paths, arrivals)
    return PreparedBacktest.of(models, data, *asked, **terms).run(
        lambda _, __, model, rows: fit(model, rows, progress=False, **options), progress
    )


@dataclass(frozen=True, eq=False)
class PreparedBacktest:
    """A backtest whose options and tables have been checked. `terms` are those of its forecasts."""

    models: dict[str, Model]
    frame: pd.DataFrame
    dates: list[BacktestDate]
    terms: dict[str, Any]
    arrivals: Any

    @classmethod
    def of(
        cls,
        models: Model | Mapping[str, Model],
        data: Any,
        as_of: Any,
        periods: int | None = None,
        period: str | float | None = None,
        origin: str | float | None = None,
        paths: Any = None,
        arrivals: Any = None,
        by: Any = None,
        value: Any = None,
        per: float | str | None = None,
        **terms: Any,
    ) -> "PreparedBacktest":
        """Raise now whatever a later step would."""
        named = _checked_models(models)
        frame = as_frame(data).reset_index(drop=True)
        if periods is not None:
            count("periods", periods, 1, 10**6)
        points = [] if as_of is None else list(as_of) if np.ndim(as_of) else [as_of]
        if not points:
            raise ModelError("`as_of` needs at least one date.", options=["as_of"])
        each = value.values() if isinstance(value, Mapping) else [value]
        if not all(isinstance(worth, Real | str | None) for worth in each):
            raise ModelError("What was in fact earned needs a number or a column as `value`.")
        if origin is not None:
            asked = (periods, period, paths)
            found = [plain_as_of(named, frame, origin, point, *asked) for point in as_list(points)]
        elif dated := Dated.of(frame):
            points, periods = rolling(dated, str(points[0]), periods, period) or (points, periods)
            found = [dated_as_of(named, dated, day, periods, period, paths) for day in points]
        else:
            raise DataError(
                "A backtest must know when each subject started. Make the table with "
                "`bs.from_dates` or `bs.from_changes`. For plain times, give `origin`: the column "
                "with each subject's time 0 on a common axis, or 0 if all started together.",
                options=["origin"],
            )
        known = value_columns(value).union(*map(hazard_columns, named.values()))
        for name in paths or ():
            require_among(name, sorted(known), "No model's formula has")
        dates = sorted({date.label: date for date in found}.values(), key=lambda date: date.label)
        terms |= {"by": by, "value": value, "per": per, "progress": False, "exact": False}
        prepared = cls(named, frame, dates, terms, arrivals)
        prepared._try()
        return prepared

    def run(self, fitter: Fitter, progress: bool) -> Backtest:
        """Fit and judge each model at each date."""
        jobs = list(product(self.dates, self.models))
        fits = {
            (name, date.label): fitter(name, date.label, self.models[name], date.tables[name])
            for date, name in tracked(jobs, "Backtesting", len(jobs), progress)
        }
        forecasts: dict[tuple[str, Any], Forecast] = {}
        notes: list[str] = []
        by_date, sequels = {}, None
        for date in self.dates:
            fitted = {name: fits[name, date.label].fitted for name in self.models}
            sequels = sequels or self._sequels(fitted)
            bases, unjudged = self._bases(date, fitted, sequels)
            made = {name: forecast_of(base, self.arrivals) for name, base in bases.items()}
            by_date[date.label] = _judged(date, bases, made, sequels)
            forecasts |= {(name, date.label): one for name, one in made.items()}
            notes += _notes(date, bases, unjudged)
        tables, base = stacked_by_kind(by_date, "as_of"), _first(bases)
        judged = tables["counts"].groupby(["model", "quantity"], sort=False)["inside"]
        coverage = judged.agg(intervals="count", held="mean").astype({"held": float}).reset_index()
        if tables["counts"]["actual"].hasnans:
            notes.append("A count is missing where some subjects were no longer followed.")
        return Backtest(
            accuracy=accuracy(tables["table"], base.request.level),
            coverage=coverage,
            fits=fits,
            forecasts=forecasts,
            endings=tuple(base.endings),
            footnotes=tuple(dict.fromkeys(notes + scoring.notes(tables["scores"]))),
            **tables,
        )

    def _try(self) -> None:
        """Read the earliest table, which has the fewest events, and set up its forecasts."""
        date, fits = self.dates[0], {}
        for name, model in self.models.items():
            with errors_led_by(f"As of {date.label}, for the model {name}: "):
                fits[name] = stand_in(prepare(model, date.tables[name]), Settings(0)).fitted
        for base in self._bases(date, fits, self._sequels(fits))[0].values():
            Arrivals.of(base, self.arrivals)

    def _sequels(self, fits: Mapping[str, FittedModel]) -> dict[str, Sequel]:
        return {name: Sequel.of(fitted.resolved, self.frame) for name, fitted in fits.items()}

    def _bases(
        self, date: BacktestDate, fits: Mapping[str, FittedModel], sequels: Mapping[str, Sequel]
    ) -> tuple[dict[str, Base], int]:
        """Return the active subjects under each model, and the number that cannot be judged."""
        sequel = _first(sequels)
        everyone = kept = _first(date.tables).index
        for fitted in fits.values():  # A model with invalid="drop" may have left some out.
            kept = kept.intersection(fitted.data.given.index, sort=False)
        if not date.periods.dated:  # By the calendar, a forecast allows for the lost itself.
            owner = sequel.owner[kept]
            kept = kept[
                sequel.left[owner] | ~(sequel.time[-1, owner] < date.now[kept] * (1 - 1e-9))
            ]
        bases = {}
        for name, fitted in fits.items():
            rows = date.tables[name].loc[kept]
            rows = rows.assign(**{_WHO: sequel.owner[kept], _NOW: date.now[kept]})
            value = self.terms["value"]
            paths = paths_of(date.paths, hazard_columns(fitted.model) | value_columns(value))
            terms = self.terms | {"paths": paths}
            if value is None or _lacks_a_state(fitted.model, value, self.models):
                terms["value"] = terms["per"] = None
            landmark = rows.attrs["follow_up"] if date.periods.dated else _NOW
            bases[name] = Base.of(fitted, rows, landmark, date.periods, terms)
        return bases, len(np.setdiff1d(sequel.owner[everyone], sequel.owner[kept]))


def _judged(
    date: BacktestDate,
    bases: Mapping[str, Base],
    forecasts: Mapping[str, Forecast],
    sequels: Mapping[str, Sequel],
) -> dict[str, pd.DataFrame]:
    """Return the tables of one date."""
    base = _first(bases)
    who = base.request.frame[_WHO].to_numpy()[base.live]
    rival, by_model = _recent_rate(base), {}
    for name, forecast in forecasts.items():
        actual = sequels[name].counts(bases[name], who)
        line = forecast.old.leavers.rename({"mean": "forecast"}).to_dict()
        line["actual"] = actual.sel(quantity=base.endings).values.sum()
        if forecast.new:
            new = sequels[name].of_table(bases[name], date.now, base.terms["by"], False, True)
            actual = added(actual, new)
        overall = beside_actual(forecast.overall, actual.sum("segment", skipna=False))
        of_leavers = overall["quantity"].isin(base.endings)
        overall["recent_rate"] = np.nan
        if len(base.endings) == 1 and not forecast.new:
            overall.loc[of_leavers, "recent_rate"] = np.diff(rival, prepend=0)
        held = overall["inside"][of_leavers].astype(float).mean()
        line = {
            "subjects": forecast.subjects.sum(),
            **line,
            "recent_rate": rival[-1],
            "coverage": held,
        }
        counts = beside_actual(forecast.table, actual.reindex_like(forecast.draws, fill_value=0))
        by_model[name] = {"table": pd.DataFrame([line]), "counts": counts, "overall": overall}

    predicted = {name: risks(bases[name]) for name in bases}
    predicted[scoring.REFERENCE] = _reference(base)
    terms = (_first(sequels).followed(base, who), predicted, base.request.level)
    scored = scoring.scored(*terms)
    within = scoring.scored_by_segment(*terms, base.segments) if base.segments.stated else scored
    tables = stacked_by_kind(by_model, "model")
    for kind, table in (scored._asdict() | {"segment_scores": within.scores}).items():
        tables[kind] = table.set_index("forecast").reset_index(names="model")
    tables["table"] = tables["table"].merge(tables["scores"][["model", "brier", "auc", "lift"]])
    return tables


def _notes(date: BacktestDate, bases: Mapping[str, Base], unjudged: int) -> Iterator[str]:
    yield f"As of {date.label}, judged by {date.periods.name} up to {date.periods.labels[-1]}."
    for name, base in bases.items():
        for note in base.fitted.warnings:
            yield Note.of(note).led_by(f"{name}, as of {date.label}: ")
        for note in other_than(footnotes.assumptions(base.request), "calendar"):
            yield note.led_by(f"{name}: ")
    if unjudged:
        yield (
            f"As of {date.label}, {unjudged:,} subjects were invalid or no longer followed, and "
            "are not judged."
        )


def _checked_models(models: Any) -> dict[str, Model]:
    named = {"model": models} if isinstance(models, Model) else models
    if not (isinstance(named, Mapping) and named) or not all(
        isinstance(name, str) and isinstance(model, Model) for name, model in named.items()
    ):
        raise ModelError(
            'backtest takes a model, or a dict of them such as {"a": model, "b": other}. It fits '
            "them itself: of a fit, pass the model that you stated."
        )
    if scoring.REFERENCE in named:
        raise ModelError(f"{scoring.REFERENCE!r} names the reference forecast. Rename that model.")
    for name, model in named.items():
        if any(endpoint.time_lower for endpoint in model.endpoints):
            raise ModelError(
                f"The model {name!r} has `time_lower`, which leaves open in which period an event "
                "came. Judge it with fit.check, or against another with bs.compare."
            )

    def outcome(model: Model) -> tuple[Any, ...]:
        ending = [model.endpoints[k] for k in StateSpace.of(model).ending]
        read = [(end.name, end.time, end.event, end.event_value) for end in ending]
        return (*read, model.subject, model.start, model.weights, model.entry)

    if len(set(map(outcome, named.values()))) > 1:
        raise ModelError(
            "Side by side, the models must have the same terminal endpoint, `subject`, `start`, "
            "`weights` and `entry`."
        )
    return dict(named)


def _lacks_a_state(model: Model, value: Any, models: Mapping[str, Model]) -> bool:
    """Tell whether `value` prices a state that this model lacks, and another has."""
    most = max(len(StateSpace.of(other).living) for other in models.values())
    return isinstance(value, Mapping) and len(StateSpace.of(model).living) < min(len(value), most)


def _first[T](named: Mapping[Any, T]) -> T:
    return next(iter(named.values()))


def _recent_rate(base: Base) -> Floats:
    """Return how many will have left by each period's end, if they go as the last ones did.

    That is the share who have left, of those who were active as long ago as the periods last. With
    a short history, half of it serves instead.
    """
    request, ends, entry, end = base.request, base.periods.ends, base.entry, base.exit
    now = request.frame[_NOW].to_numpy()
    window = min(base.periods.horizon, (now - entry).max() / 2)
    then = request.x.counts * ((entry <= now - window) & (now - window < end))
    stayed = np.average(np.isinf(end), weights=then) if then.any() else 1.0
    return base.sizes.sum() * (1 - stayed ** (ends / window))


def _reference(base: Base) -> Floats:
    """Return each subject's risk of leaving by the Kaplan-Meier curve of the fitted ones."""
    source = base.fitted.data.fitted
    left = source.event[base.first_ending :].any(axis=0)
    edges = base.on_the_clock(np.array([0.0, base.periods.horizon])).T.clip(0)
    return scoring.reference_risks(source.time[-1], left, source.entry, source.count, *edges)
