"""The arms of a comparison: one population, with a covariate set to each value in turn."""

from collections import ChainMap
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from bayes_surv.analysis.prediction.averages import averages, populations
from bayes_surv.analysis.prediction.engine import Task
from bayes_surv.analysis.prediction.paths import assigned, checked_paths
from bayes_surv.analysis.prediction.published import RATIO, ratio_in_words, ratio_note
from bayes_surv.analysis.prediction.request import Request
from bayes_surv.analysis.prediction.result import COLUMNS
from bayes_surv.analysis.prediction.rows import Rows
from bayes_surv.analysis.prediction.segments import Segments
from bayes_surv.analysis.prediction.values import Valuation
from bayes_surv.core.arrays import Floats
from bayes_surv.core.columns import (
    as_frame,
    as_list,
    column,
    find_columns,
    fold,
    is_among,
    require_among,
)
from bayes_surv.core.errors import DataError, ModelError
from bayes_surv.core.labels import label_text
from bayes_surv.core.limits import SMALLEST_GROUP
from bayes_surv.data.blanks import remembered
from bayes_surv.data.covariates import covariate_columns
from bayes_surv.inference.fitted import FittedModel

_AS_GIVEN = "bayes_surv_as_given"


@dataclass(frozen=True, eq=False)
class Arms:
    """The same subjects in each arm, less those who had ended by their landmark.

    `notes` say for whom the results are.
    """

    request: Request
    rows: list[Rows]
    segments: Segments
    notes: list[str]

    @classmethod
    def of(
        cls,
        fitted: FittedModel,
        covariate: str,
        values: Sequence[Any],
        population: Any,
        options: Mapping[str, Any],
        by: Any = None,
        valuation: Valuation | None = None,
        from_entry: bool = False,
    ) -> Self:
        """Return the arms in which `covariate` has had each of `values` all along.

        They count from time 0, or on request from each row's entry.
        """
        require_among(covariate, covariate_columns(fitted.model), "The model has no covariate")
        if any(map(is_path, values)):
            raise ModelError("Only a contrast or a cohort trace takes a path among its `values`.")
        frame = remembered(fitted.resolved.covariate_model, population_of(fitted, population))
        settings, notes = _settings(fitted, frame, covariate, values)
        # Groups of the covariate itself go by the values that the rows had.
        if by is not None and is_among(covariate, as_list(by)):
            frame = frame.assign(**{_AS_GIVEN: column(frame, covariate)})
        # The rows need not have the covariate, so they are read as the first arm.
        request = Request.of(fitted, assigned(frame, settings[0]), **options)

        def read(request: Request) -> list[Rows]:
            arms = [replace(request, given=assigned(request.given, one)) for one in settings]
            return [_rows(arm, arm.at_entry(from_entry), valuation) for arm in arms]

        request, rows = request.screened(read)
        current = request.current
        if _AS_GIVEN in current:
            current = assigned(current, {covariate: current[_AS_GIVEN]})
        return cls.at_risk(request, rows, current, by, notes)

    @classmethod
    def of_scenarios(
        cls,
        fitted: FittedModel,
        covariate: str,
        values: Sequence[Any],
        population: Any,
        options: Mapping[str, Any],
        by: Any = None,
        valuation: Valuation | None = None,
        from_entry: bool = False,
        landmark: Any = None,
    ) -> Self:
        """Return the arms in which each of `values` holds from the landmark on.

        The past stays as it was. A value may be a path, or for `RATIO` a stated hazard ratio.
        """
        at_zero = landmark is None or (isinstance(landmark, int | float) and landmark == 0)
        if at_zero and covariate != RATIO and not any(map(is_path, values)):
            return cls.of(fitted, covariate, values, population, options, by, valuation, from_entry)
        frame = population_of(fitted, population) if at_zero else population
        request = Request.of(fitted, fitted.data.completed if frame is None else frame, **options)
        since = request.entry if from_entry else landmark
        if covariate == RATIO:
            if request.hazard_ratio is not None:
                raise ModelError("The `values` are the hazard ratios, so leave out `hazard_ratio`.")
            request, rows = _under(request, RATIO, values, since, valuation)
            notes = [ratio_note(fitted.model, values[-1])]
            return cls.at_risk(request, rows, request.current, by, notes)
        paths = _paths(request, covariate, values)
        request, rows = _under(request, "paths", paths, since, valuation)
        # The notes name every column that follows a path in any arm.
        noted = replace(request, paths=dict(ChainMap(*paths))).from_landmark(since)[0]
        return cls.at_risk(noted, rows, request.current, by, [])

    @classmethod
    def at_risk(
        cls, request: Request, rows: list[Rows], current: pd.DataFrame, by: Any, notes: list[str]
    ) -> Self:
        """Return the arms of some `rows`, whose segments go by their `current` values."""
        live = rows[0].counts > 0
        if not live.any():
            raise DataError(
                "Every row had ended by its landmark, so there is nobody to average over."
            )
        if (subjects := rows[0].counts.sum()) > 1:
            notes = [*notes, f"Averaged over a population of {subjects:,.0f} rows."]
        segments = Segments.of(current[live], by, COLUMNS)
        return cls(request, [arm.take(live) for arm in rows], segments, notes)

    @property
    def sizes(self) -> pd.Series | None:
        """The subjects of each segment, if there are any."""
        return self.segments.sizes(self.rows[0].counts)

    def averages(
        self, task: Task, shown: Callable[[Floats], Floats] = np.asarray
    ) -> tuple[Floats, list[str]]:
        """Return a task's (draws, segments, times, parts) averages, and any note on sampling."""
        return averages(populations(task, self.segments.codes, shown), self.request.progress)


def two_or_more(values: Any) -> list[Any]:
    """Return the values to compare as a list, or refuse them."""
    if isinstance(values, str | Mapping) or not isinstance(values, Collection) or len(values) < 2:
        raise ModelError("`values` needs two or more values; the first is the reference.")
    return list(values)


def arm_label(covariate: str, value: Any) -> Any:
    """Return a stated hazard ratio or a path in words, and any other value as it is."""
    if covariate == RATIO:
        return ratio_in_words(value)
    if not is_path(value):
        return value
    points = [f"{'a function' if callable(v) else v} from time {t:g}" for t, v in value.items()]
    return ", ".join(points) or "as it is"


def population_of(fitted: FittedModel, population: Any) -> pd.DataFrame:
    """Return the rows to average over: by default each fitted subject's first, with its count."""
    if population is not None:
        return as_frame(population)
    rows, head = fitted.data.completed, fitted.data.fitted.head
    if head is None:
        return rows
    return rows.iloc[head].drop(columns=column(rows, fitted.model.subject).name)


def is_path(value: Any) -> bool:
    """Tell a covariate's values by time from one value."""
    return isinstance(value, Mapping | pd.Series)


def _paths(request: Request, covariate: str, values: Sequence[Any]) -> list[Any]:
    """Return each arm's `paths`: those of the request, and that of its own value."""
    paths = [value if is_path(value) else {0: value} for value in values]
    points = [point for path in paths for _, point in path.items()]
    if _settings(request.fitted, request.given, covariate, points)[1]:
        raise ModelError(
            f"{covariate!r} decides the time between renewals, which cannot change on the way. "
            "Compare it from the start, without `landmark`."
        )
    moved = (checked_paths(request.model, {covariate: path} if len(path) else {}) for path in paths)
    return [{**request.paths, **path} for path in moved]


def _under(
    request: Request, option: str, values: Sequence[Any], landmark: Any, valuation: Valuation | None
) -> tuple[Request, list[Rows]]:
    """Return the request as of the landmark, and its rows under each value of an `option`."""

    def read(request: Request) -> list[Rows]:
        arms = [replace(request, invalid="refuse", **{option: value}) for value in values]
        return [_rows(*arm.from_landmark(landmark), valuation) for arm in arms]

    return request.from_landmark(landmark)[0].screened(read)


def _rows(request: Request, history: Mapping[str, Any], valuation: Valuation | None) -> Rows:
    # The value may be the very column that is set, as when two prices are compared.
    return Rows(
        request.x, {**history, **(valuation.amounts(request, history) if valuation else {})}
    )


def _settings(
    fitted: FittedModel, frame: pd.DataFrame, covariate: str, values: Sequence[Any]
) -> tuple[list[dict[str, Any]], list[str]]:
    """Return the columns that each arm sets, and notes if there are more than the covariate.

    A kind of contract brings its time between renewals with it. That shows in the data: each kind
    has just one, or the kinds compared have none in common.
    """
    settings = [{covariate: value} for value in values]
    notes = []
    seen = frame if fitted.rows is None else fitted.rows.given
    for renewal in {e.renewal for e in fitted.model.endpoints if isinstance(e.renewal, str)}:
        if not (find_columns(seen, covariate) and find_columns(seen, renewal)):
            continue
        terms = column(seen, renewal).groupby(column(seen, covariate).map(_key))
        common = terms.unique()[terms.size() >= SMALLEST_GROUP]
        choices = [common.get(_key(value)) for value in values]
        if (
            fold(renewal) == fold(covariate)
            or not choices
            or any(choice is None for choice in choices)
        ):
            continue
        decides = terms.nunique().max() == 1 < column(seen, renewal).nunique()
        if not decides and set.intersection(*map(set, choices)):
            continue
        if max(map(len, choices)) > 1:
            raise DataError(
                f"These values of {covariate!r} never share a {renewal!r}, and one has several. "
                "Predict for rows that state both columns, and subtract the results' draws."
            )
        settings = [s | {renewal: term} for s, (term,) in zip(settings, choices, strict=True)]
        notes.append(f"Each {covariate} comes with its {renewal}, as in the data.")
    return settings, notes


def _key(value: Any) -> str:
    return fold(label_text(value))
