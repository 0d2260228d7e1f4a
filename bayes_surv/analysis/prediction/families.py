"""One model under several families of baseline: their fit, and their tails."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from bayes_surv.analysis.intervals import summarise, with_limits
from bayes_surv.analysis.prediction import footnotes, quantities
from bayes_surv.analysis.prediction.averages import averages, populations
from bayes_surv.analysis.prediction.request import Request
from bayes_surv.analysis.prediction.result import SHARE, share_past, tidy
from bayes_surv.core.arrays import Floats, Ints
from bayes_surv.core.columns import column, fold
from bayes_surv.core.errors import DataError, ModelError, one_of
from bayes_surv.core.labels import read_labels
from bayes_surv.core.limits import SMALLEST_GROUP
from bayes_surv.core.note import Note
from bayes_surv.core.problems import strictly
from bayes_surv.core.result import Result
from bayes_surv.core.times import one_unit, unit_for
from bayes_surv.core.wording import lower_first, with_level
from bayes_surv.data.covariates import covariate_columns
from bayes_surv.data.life import Life
from bayes_surv.inference.fitted import FittedModel
from bayes_surv.km.kaplan_meier import kaplan_meier
from bayes_surv.km.turnbull import turnbull
from bayes_surv.model.states import States
from bayes_surv.plots.families import plot_families, plot_log_cumulative
from bayes_surv.spec.endpoint import EVENT_FREE

EVERYONE = "all subjects"
_MOST_GROUPS = 6
_POINTS = 32
_MOST_LIVES = 2000
_FOLLOW_UPS_BY_DEFAULT = 3


@dataclass(frozen=True, eq=False, repr=False)
class Families(Result):
    """Families of baseline side by side.

    Attributes
    ----------
    table : pandas.DataFrame
        For each `family`, best first, and each `group`: `elpd`, `elpd_diff`, `dse`, `km_distance`
        and `converged` as in `compare`; a parametric family's `aic` and `bic`; `survival` at the
        horizon and the `restricted_mean` up to it, each with `_lower` and `_upper`; and the
        latter's `extrapolated_share`.
    fits : dict
        Each family's `Fit`.
    failures : dict
        Why a family could not be fitted.
    curves, observed, population : pandas.DataFrame
        Each family's survival curve in each group, with its median `hazard` since the time before;
        the group's Kaplan-Meier curve; and with a life table that of the general population.
    """

    table: pd.DataFrame
    fits: dict[str, Any]
    failures: dict[str, str]
    curves: pd.DataFrame
    observed: pd.DataFrame
    population: pd.DataFrame
    tails: "Tails"
    warnings: tuple[str, ...] = ()
    scope: tuple[str, ...] = ()

    @property
    def title(self) -> str:
        tails = self.tails
        curve = f"{lower_first(tails.label)} at time {tails.horizon:.6g}"
        return with_level(f"Families of baseline: their fit, and {curve}", tails.level)

    @property
    def notes(self) -> Sequence[str]:
        failures = (f"{name} could not be fitted. {why}" for name, why in self.failures.items())
        return [*self.warnings, *failures, *self.scope]

    def plot(self, ax: Any = None, scale: str = "survival") -> Any:
        """Draw every family's "survival" or "hazard" over the observed one, in a panel a group.

        The `scale` "log-cumulative" has one panel, where proportional hazards are parallel.
        """
        tails = self.tails
        unit, length = unit_for(tails.horizon, tails.time_unit)
        tables = self.curves, self.observed, self.population
        curves, observed, general = (table.assign(time=table["time"] / length) for table in tables)
        if one_of("scale", scale, ("survival", "hazard", "log-cumulative")) == "log-cumulative":
            return plot_log_cumulative(curves, observed, unit, ax)
        curves["hazard"] *= length
        hazards, followed = scale == "hazard", tails.follow_up / length
        label = f"Hazard per {one_unit(unit)}" if hazards else tails.label
        return plot_families(curves, observed, general, label, unit, followed, ax, hazards)


@dataclass(frozen=True, eq=False)
class Tails:
    """Which curve to follow out to which horizon, and in which `groups` of the fitted rows."""

    groups: dict[str, Ints]
    k: int | None
    label: str
    horizon: float
    level: float
    waning: Any
    follow_up: float
    time_unit: str | None

    @classmethod
    def of(
        cls,
        fitted: FittedModel,
        horizon: Any,
        by: str | None,
        endpoint: str | None,
        level: float,
        waning: Any,
    ) -> Self:
        """Check the options against any one of the fits, or a stand-in for it."""
        model = fitted.model
        resolved = fitted.resolved
        request = Request.of(fitted, fitted.data.table, level=level, waning=waning)
        request.counting_from(0)
        k = request.endpoint(endpoint or (EVENT_FREE if request.space.competing else None))
        if k is not None and model.is_forestalled(k):
            raise ModelError(
                f"The curve of {model.labels[k]} by itself cannot be observed, so the families "
                f'cannot be held against it. Use endpoint="{EVENT_FREE}".'
            )
        end = _FOLLOW_UPS_BY_DEFAULT * resolved.followed_until
        if horizon is not None:
            end = float(request.times(horizon, "horizon", single=True)[0])
        if not end > 0:
            raise DataError("`horizon` must be above 0.")
        label, _ = footnotes.curve_label(model, "Survival", k)
        groups = _groups(fitted, by)
        followed, unit = resolved.followed_until, resolved.time_unit
        return cls(groups, k, label, end, request.level, waning, followed, unit)

    @property
    def times(self) -> Floats:
        """The curves' times: closer together within the follow-up, and most at its start."""
        within = min(self.follow_up, self.horizon) * np.linspace(0, 1, _POINTS // 2 + 1) ** 2
        return np.union1d(within, np.linspace(within[-1], self.horizon, _POINTS))

    def predicted(self, fitted: FittedModel) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Return each group's results at the horizon, and its curve."""
        times = self.times[1:]
        request = Request.of(fitted, _subjects(fitted), progress=False, waning=self.waning)
        rows = request.without_history.take(np.hstack([*self.groups.values()]))
        group = np.repeat(np.arange(len(self.groups)), [*map(len, self.groups.values())])

        def by_group(asked: quantities.Quantity, times: Floats) -> Floats:
            task = asked.task(request.draws(), [rows], times)
            return averages(populations(task, group), progress=False)[0]

        alive = by_group(quantities.curve(fitted.model, "Survival", self.k, States.survival), times)
        lived = by_group(quantities.restricted_mean(fitted.model, self.k), times[-1:])[:, :, 0]
        limits = np.insert(summarise(alive[..., 0], self.level), 0, 1.0, axis=1)
        curves = with_limits(tidy({"group": self.groups, "time": [0, *times]}), limits)
        # A draw may have nobody left, or by the sampling of its rows a hair less than that.
        rates = -np.diff(np.log(alive[..., 0].clip(1e-300)), prepend=0) / np.diff(self.times)
        curves["hazard"] = np.insert(np.median(rates, axis=0), 0, np.nan, axis=1).ravel()
        suffixes = ("", "_lower", "_upper")
        names = [f"{name}{end}" for name in ("survival", "restricted_mean") for end in suffixes]
        lines = [
            limits[:, -1],
            summarise(lived[..., 0], self.level),
            share_past(lived.mean(axis=0)),
        ]
        table = pd.DataFrame(np.hstack(lines), columns=[*names, SHARE])
        return tidy({"group": self.groups}).join(table), curves

    def observed(self, fitted: FittedModel) -> pd.DataFrame:
        """Return each group's Kaplan-Meier curve, or Turnbull's for events found at visits."""
        model = fitted.model
        subjects = fitted.data.subjects
        which = list(range(len(model.endpoints))) if self.k is None else [self.k]
        time = subjects.recorded[which].min(axis=0)
        event = (subjects.event[which] & (subjects.recorded[which] == time)).any(axis=0)
        # Where first events may precede entry, the event-free curve counts from the start.
        delayed = subjects.entry.any() and (self.k is not None or model.enters_event_free)
        visits = any(model.endpoints[k].time_lower for k in which)
        lower = subjects.intervals.lower[which].min(axis=0)
        upper = subjects.intervals.upper[which].min(axis=0)
        latest_entry = (np.minimum(time, lower) if visits else time) * (1 - 1e-9)
        curves = []
        for group, rows in self.groups.items():
            entry = np.minimum(subjects.entry, latest_entry)[rows] if delayed else None
            estimate: Any
            if visits:
                found = np.where(np.isinf(upper), np.nan, upper)
                estimate = turnbull(lower[rows], found[rows], entry=entry)
            else:
                estimate = kaplan_meier(time[rows], event[rows], entry=entry)
            steps: Floats = np.union1d(0.0, time[rows])
            survival = estimate.at(steps)["survival"].to_numpy()
            curves.append(pd.DataFrame({"group": group, "time": steps, "survival": survival}))
        return pd.concat(curves, ignore_index=True)

    def population(self, fitted: FittedModel) -> pd.DataFrame:
        """Return each group's survival under the life table alone, without its multiplier."""
        curves = []
        for k, table in list(fitted.model.backgrounds.items())[-1:]:
            for rows in self.groups.values():
                starts = fitted.data.subjects.covariates.life[k][rows]
                starts = starts[np.lexsort(starts.T)][:: -(-len(rows) // _MOST_LIVES)]
                H = Life.of(table, starts).over_time().cumulative(self.times[None])
                curves += list(np.exp(-H / table.multiplier).mean(axis=0))
        lines = tidy({"group": self.groups if curves else [], "time": self.times})
        return lines.assign(survival=curves)

    def notes(self, fitted: FittedModel) -> list[str]:
        """Return for whom the curves hold, and what they assume."""
        notes = ["Each group's curve is the average over its own subjects."]
        notes += footnotes.assumptions(Request.of(fitted, fitted.data.table, waning=self.waning))
        if self.time_unit:
            notes.append(f"Times are in {self.time_unit}.")
        if self.horizon > self.follow_up:
            notes.append(
                f"The fit says nothing of the times after {self.follow_up:.4g}, where follow-up "
                "ends. Choose between tails by what else is known."
            )
        return notes


def _subjects(fitted: FittedModel) -> pd.DataFrame:
    """Return a row for each single subject, with any blanks imputed."""
    return replace(fitted.data, given=fitted.data.completed).table


def _groups(fitted: FittedModel, by: str | None) -> dict[str, Ints]:
    """Return the rows of each level of `by`: by default a sole covariate, if it makes arms."""
    table = _subjects(fitted)
    if by is None:
        names = {fold(name): name for name in covariate_columns(fitted.model)}
        try:
            if len(names) == 1:
                return _groups(fitted, *names.values())
        except DataError:  # It is continuous, or has a rare level.
            pass
        return {EVERYONE: np.arange(len(table))}
    labels = strictly(read_labels, column(table, by))
    if len(labels.categories) > _MOST_GROUPS or labels.value_counts().min() < SMALLEST_GROUP:
        raise DataError(
            f"`by` must make at most {_MOST_GROUPS} groups, each of {SMALLEST_GROUP} subjects or "
            f"more, and {by!r} does not. Merge some of its values."
        )
    return {
        Note(f"{by} = {level}", groups=[(by, level)]): np.flatnonzero(labels == level)
        for level in labels.categories
    }
