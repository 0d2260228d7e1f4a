"""Fitting models as of earlier dates, and judging their forecasts on what followed."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from bayes_surv.analysis.forecasting import scoring
from bayes_surv.analysis.forecasting.actual import Sequel
from bayes_surv.analysis.forecasting.arrivals import Arrivals
from bayes_surv.analysis.forecasting.backtested import Backtest, accuracy, beside_actual
from bayes_surv.analysis.forecasting.base import Base, hazard_columns, value_columns
from bayes_surv.analysis.forecasting.dated import Dated
from bayes_surv.analysis.forecasting.forecast import forecast_of
from bayes_surv.analysis.forecasting.result import Asked, Forecast
from bayes_surv.analysis.forecasting.totals import risks
from bayes_surv.analysis.prediction import footnotes
from bayes_surv.api.fit import Fit
from bayes_surv.api.fitting import fit
from bayes_surv.components.component import count
from bayes_surv.core.arrays import Floats, Ints
from bayes_surv.core.columns import as_frame, as_list, column, fold
from bayes_surv.core.errors import DataError, ModelError, did_you_mean
from bayes_surv.core.note import Note, other_than
from bayes_surv.core.progress import tracked
from bayes_surv.data.new_rows import read_ends
from bayes_surv.data.prepare import prepare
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
    prepared = PreparedBacktest.of(
        models,
        data,
        as_of,
        periods,
        period,
        origin,
        by,
        value,
        per,
        paths,
        level,
        calendar,
        arrivals,
    )
    return prepared.run(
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
        by: Any = None,
        value: Any = None,
        per: float | str | None = None,
        paths: Any = None,
        level: float = 0.95,
        calendar: bool = True,
        arrivals: Any = None,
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
            if fold(name) not in known:
                hint = did_you_mean(name, sorted(known))
                raise ModelError(f"No model's formula has {name!r}. {hint}", options=["paths"])
        dates = sorted({date.label: date for date in found}.values(), key=lambda date: date.label)
        terms = {"by": by, "value": value, "per": per, "level": level, "calendar": calendar}
        prepared = cls(named, frame, dates, terms, arrivals)
        prepared._try()
        return prepared

    def run(self, fitter: Fitter, progress: bool) -> Backtest:
        """Fit and judge each model at each date."""
        jobs = [(date, name) for date in self.dates for name in self.models]
        fits = {
            (name, date.label): fitter(name, date.label, self.models[name], date.tables[name])
            for date, name in tracked(jobs, "Backtesting", len(jobs), progress)
        }
        sequels = self._sequels({name: fits[name, self.dates[0].label] for name in self.models})
        tables: dict[str, list[pd.DataFrame]] = {}
        forecasts: dict[tuple[str, Any], Forecast] = {}
        notes: list[str] = []
        for date in self.dates:
            as_of_then = {name: fits[name, date.label] for name in self.models}
            found, made, said = self._judge(date, as_of_then, sequels)
            forecasts |= {(name, date.label): one for name, one in made.items()}
            notes += said
            for key, table in found.items():
                table.insert(0, "as_of", date.label)
                tables.setdefault(key, []).append(table)
        joined = {key: pd.concat(parts, ignore_index=True) for key, parts in tables.items()}
        judged = joined["counts"].groupby(["model", "quantity"], sort=False)["inside"]
        coverage = judged.agg(intervals="count", held="mean").astype({"held": float}).reset_index()
        if joined["counts"]["actual"].isna().any():
            notes.append("A count is missing where some subjects were no longer followed.")
        notes += scoring.notes(joined["scores"])
        return Backtest(
            accuracy=accuracy(joined["table"], self.terms["level"]),
            coverage=coverage,
            fits=fits,
            forecasts=forecasts,
            endings=_endings(_first(self.models)),
            footnotes=tuple(dict.fromkeys(notes)),
            **joined,
        )

    def _try(self) -> None:
        """Read the earliest table, which has the fewest events, and set up its forecasts."""
        date = self.dates[0]
        fits = {}
        for name, model in self.models.items():
            try:
                fits[name] = stand_in(prepare(model, date.tables[name]), Settings(0))
            except DataError as error:
                error.args = (f"As of {date.label}, for the model {name}: {error}",)
                raise
        for asked in self._asked(date, fits, self._sequels(fits))[0].values():
            Arrivals.of(asked.base, self.arrivals, None, asked.terms)

    def _sequels(self, fits: Mapping[str, Fit]) -> dict[str, Sequel]:
        return {
            name: Sequel.of(model_fit.fitted.resolved, self.frame)
            for name, model_fit in fits.items()
        }

    def _asked(
        self, date: BacktestDate, fits: Mapping[str, Fit], sequels: Mapping[str, Sequel]
    ) -> tuple[dict[str, Asked], int]:
        """Return the active subjects under each model, and the number that cannot be judged."""
        sequel = next(iter(sequels.values()))
        everyone = kept = next(iter(date.tables.values())).index
        for model_fit in fits.values():  # A model with invalid="drop" may have left some out.
            kept = kept.intersection(model_fit.fitted.data.given.index, sort=False)
        owner = sequel.owner[kept]
        lost = sequel.time[-1, owner] < date.now[kept] * (1 - 1e-9)
        ended = sequel.event[list(StateSpace.of(_first(fits).model).ending)].any(axis=0)
        if date.periods.as_of is None:  # By the calendar, a forecast allows for them itself.
            kept = kept[~(lost & ~ended[owner])]
        bases = {}
        for name, model_fit in fits.items():
            rows = date.tables[name].loc[kept]
            rows = rows.assign(**{_WHO: sequel.owner[kept], _NOW: date.now[kept]})
            used = hazard_columns(model_fit.model) | value_columns(self.terms["value"])
            paths = {key: path for key, path in date.paths.items() if fold(key) in used}
            value = _value_for(model_fit.model, self.terms["value"], self.models)
            terms: dict[str, Any] = self.terms | {"paths": paths, "progress": False, "value": value}
            if value is None:
                terms["per"] = None
            landmark = _NOW if date.periods.as_of is None else rows.attrs["follow_up"]
            base = Base.of(model_fit.fitted, rows, landmark, date.periods, **terms)
            bases[name] = Asked(base, terms)
        return bases, len(np.unique(sequel.owner[everyone])) - len(np.unique(sequel.owner[kept]))

    def _judge(
        self, date: BacktestDate, fits: Mapping[str, Fit], sequels: Mapping[str, Sequel]
    ) -> tuple[dict[str, pd.DataFrame], dict[str, Forecast], list[str]]:
        asked, unjudged = self._asked(date, fits, sequels)
        bases = {name: one.base for name, one in asked.items()}
        base = _first(bases)
        who: Ints = base.request.frame[_WHO].to_numpy()[base.live]
        forecasts = {name: forecast_of(asked[name], self.arrivals) for name in bases}
        rival = _recent_rate(base)
        counts, overall, lines = [], [], []
        notes: list[str] = []
        for name, forecast in forecasts.items():
            actual = sequels[name].counts(bases[name], who)
            endings = _endings(fits[name].model)
            left = float(actual.sel(quantity=list(endings)).sum(skipna=False))
            summed = actual.sum("segment", skipna=False)
            if forecast.new:
                since = (bases[name], date.now)
                new = sequels[name].of_table(*since, self.terms["by"], old=False, new=True)
                axes = {axis: forecast.draws.get_index(axis) for axis in ("segment", "quantity")}
                actual = actual.reindex(axes, fill_value=0) + new.reindex(axes, fill_value=0)
                summed = summed.reindex(quantity=axes["quantity"], fill_value=0)
                summed = summed + new.sum("segment", skipna=False)
            counts.append(_beside(name, forecast.table, actual.to_numpy()))
            overall.append(_beside(name, forecast.overall, summed.to_numpy()))
            of_leavers = overall[-1]["quantity"].isin(endings)
            overall[-1]["recent_rate"] = np.nan
            if len(endings) == 1 and not forecast.new:
                overall[-1].loc[of_leavers, "recent_rate"] = np.diff(rival, prepend=0)
            held = overall[-1].loc[of_leavers, "inside"].astype(float).mean()
            line = {"model": name, "subjects": forecast.subjects.sum()}
            line |= forecast.old.leavers.rename({"mean": "forecast"}).to_dict()
            lines.append(line | {"actual": left, "recent_rate": rival[-1], "coverage": held})
            whose = f"{name}, as of {date.label}: "
            notes += [Note.of(note).led_by(whose) for note in fits[name].fitted.warnings]
            assumed = other_than(footnotes.assumptions(bases[name].request), "calendar")
            notes += [Note.of(note).led_by(f"{name}: ") for note in assumed]
        if unjudged:
            notes.append(
                f"As of {date.label}, {unjudged:,} subjects were invalid or no longer followed, "
                "and are not judged."
            )
        predicted = {name: _risks(bases[name]) for name in bases}
        predicted[scoring.REFERENCE] = _reference(base)
        followed = _first(sequels).followed(base, who)
        level = base.request.level
        scored = within = scoring.scored(followed, predicted, level)
        if base.segments.stated:
            within = scoring.scored_by_segment(followed, predicted, level, base.segments)
        scores = _by_model(scored.scores)
        tables = {
            "table": pd.DataFrame(lines).merge(scores[["model", "brier", "auc", "lift"]]),
            "counts": pd.concat(counts, ignore_index=True),
            "overall": pd.concat(overall, ignore_index=True),
            "scores": scores,
            "differences": _by_model(scored.differences),
            "calibration": _by_model(scored.calibration),
            "segment_scores": _by_model(within.scores),
        }
        span = f"by {date.periods.name} up to {date.periods.labels[-1]}"
        return tables, forecasts, [f"As of {date.label}, judged {span}.", *notes]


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


def _value_for(model: Model, value: Any, models: Mapping[str, Model]) -> Any:
    """Return `value`, or None for a model that lacks a state that it prices and another has."""
    most = max(len(StateSpace.of(other).living) for other in models.values())
    lacks = isinstance(value, Mapping) and len(StateSpace.of(model).living) < min(len(value), most)
    return None if lacks else value


def _endings(model: Model) -> tuple[str, ...]:
    return model.labels[StateSpace.of(model).ending[0] :]


def _first[T](named: Mapping[str, T]) -> T:
    return next(iter(named.values()))


def _risks(base: Base) -> Floats:
    return risks(base, base.request.draws())


def _recent_rate(base: Base) -> Floats:
    """Return how many will have left by each period's end, if they go as the last ones did.

    That is the share who have left, of those who were active as long ago as the periods last. With
    a short history, half of it serves instead.
    """
    request, horizon = base.request, base.periods.ends[-1]
    now = column(request.frame, _NOW).to_numpy()
    end = read_ends(request.fitted.resolved, request.frame)
    entry = 0 if request.entry is None else request.entry[request.valid]
    window = min(horizon, (now - entry).max() / 2)
    then = request.x.counts * ((entry <= now - window) & (now - window < end))
    stayed = then @ np.isinf(end) / then.sum() if then.any() else 1.0
    return np.asarray(base.sizes.sum() * (1 - stayed ** (base.periods.ends / window)))


def _reference(base: Base) -> Floats:
    """Return each subject's risk of leaving by the Kaplan-Meier curve of the fitted ones."""
    fitted = base.request.fitted
    source = fitted.data.fitted
    left = source.event[list(base.space.ending)].any(axis=0)
    edges = base.on_the_clock(np.array([0.0, base.periods.ends[-1]]))
    return scoring.reference_risks(
        source.time[-1], left, source.entry, source.count, *np.maximum(edges.T, 0)
    )


def _beside(name: str, table: pd.DataFrame, actual: Floats) -> pd.DataFrame:
    """Return a forecast's table with what was seen."""
    table = beside_actual(table, actual)
    table.insert(0, "model", name)
    return table


def _by_model(table: pd.DataFrame) -> pd.DataFrame:
    table = table.rename(columns={"forecast": "model"})
    return table[["model", *table.columns.drop("model")]]
