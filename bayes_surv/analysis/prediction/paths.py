"""The covariates of new subjects over time: the rows that they have, and the paths to come."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from bayes_surv.components.component import number
from bayes_surv.core.arrays import Bools, Floats, Ints
from bayes_surv.core.columns import column, find_columns, fold, require_among, require_columns
from bayes_surv.core.errors import ModelError
from bayes_surv.core.histories import Histories
from bayes_surv.core.limits import MAX_PATH_POINTS
from bayes_surv.core.problems import Problems
from bayes_surv.data.calendar_months import CalendarMonths
from bayes_surv.data.candidates import with_candidates
from bayes_surv.data.changing import by_subject, check_constant
from bayes_surv.data.covariates import apply_covariates, covariate_columns
from bayes_surv.data.new_rows import has_histories, read_members
from bayes_surv.data.resolved import ResolvedModel
from bayes_surv.data.subjects import Covariates
from bayes_surv.spec.model import Model

#: By column, the value that holds from each time after the landmark.
type Paths = Mapping[str, Mapping[float, Any]]


def checked_paths(model: Model, paths: Any) -> Paths:
    """Return a prediction's `paths` with their times in order, or raise `ModelError`."""
    example = "as in paths={'price': {0: 10, 6: 12}}"
    if not isinstance(paths, Mapping):
        raise ModelError(f"`paths` gives each covariate its values by time, {example}.")
    known = [name for hazard in model.hazards for name in hazard.parsed.columns]
    found = {}
    for name, path in paths.items():
        require_among(name, known, "No hazard's formula has")
        if fold(name) == fold(model.earlier_events or ""):
            raise ModelError(f"{name!r} counts the earlier events, so it follows no stated path.")
        if not isinstance(path, Mapping | pd.Series) or not 0 < len(path) <= MAX_PATH_POINTS:
            raise ModelError(f"The path of {name!r} needs 1 to {MAX_PATH_POINTS} times, {example}.")
        points = {number(f"A time in the path of {name!r}", t): v for t, v in path.items()}
        if min(points) < 0:
            raise ModelError(f"The path of {name!r} has a negative time. The past cannot change.")
        found[name] = dict(sorted(points.items()))
    return found


def along(paths: Paths, rows: pd.DataFrame) -> Iterator[tuple[float, pd.DataFrame]]:
    """Yield each time at which a path moves, with the `rows` as they are from then on."""
    current = rows
    for time in sorted({time for path in paths.values() for time in path}):
        moving = {name: path[time] for name, path in paths.items() if time in path}
        current = assigned(current, {name: _point(rows, name, v) for name, v in moving.items()})
        yield time, current


def _point(rows: pd.DataFrame, name: str, value: Any) -> Any:
    """Return one point of a path: a value for all, a column's name, or a function of the rows."""
    if callable(value):
        value = value(rows)
    elif isinstance(value, str) and column(rows, name).dtype.kind in "iuf":
        value = column(rows, value)
    if isinstance(value, pd.Series) and not value.index.equals(rows.index):
        value = value.reindex(rows.index)
    if np.ndim(value) and np.shape(value) != (len(rows),):
        raise ModelError(f"A point in the path of {name!r} is one value, or one for each subject.")
    return value.array if isinstance(value, pd.Series) else value


def assigned(rows: pd.DataFrame, values: Mapping[str, Any]) -> pd.DataFrame:
    """Return the rows with some columns set, however the table spelt their names."""
    spelt = [rows.columns[place] for name in values for place in find_columns(rows, name)]
    return rows.drop(columns=spelt).assign(**values)


@dataclass(frozen=True, eq=False)
class Pasts:
    """The `rows` of some subjects, with the `histories` that say whose each is, and from when."""

    rows: pd.DataFrame
    histories: Histories

    @classmethod
    def of(cls, resolved: ResolvedModel, frame: pd.DataFrame) -> Self | None:
        """Return the subjects of a table, if it has the model's columns for several rows each."""
        if not has_histories(resolved.model, frame):
            return None
        rows = frame.set_axis(pd.Index(column(frame, resolved.model.subject).array))
        return cls(rows, read_members(resolved, frame))

    @classmethod
    def owned(cls, rows: pd.DataFrame, owner: Ints, start: Floats) -> Self:
        """Return rows that belong to the subjects `owner`, and hold from `start`."""
        return cls(rows, Histories(pd.Categorical(owner), start))

    @property
    def latest(self) -> pd.DataFrame:
        """Each subject's last row."""
        return self.rows.iloc[self.histories.last]

    def take(self, rows: Bools) -> Self:
        """Return the marked rows."""
        if rows.all():
            return self
        return self.owned(self.rows[rows], self.histories.owner[rows], self.histories.start[rows])

    def until(self, landmark: Floats) -> Self:
        """Return the rows that had begun by each subject's `landmark`, and always its first."""
        histories = self.histories
        begun = histories.start <= landmark[histories.owner] * (1 + 1e-9)
        return self.take(begun | ~histories.follows)

    def assign(self, values: Mapping[str, Any]) -> Self:
        """Return the rows with some columns set to one value for all, or one for each subject."""
        owner = self.histories.owner
        by_row = {name: v[owner] if np.ndim(v) else v for name, v in values.items()}
        return replace(self, rows=assigned(self.rows, by_row))

    def followed_by(self, paths: Paths, landmark: Floats, calendar: CalendarMonths | None) -> Self:
        """Return the rows with one more for each time at which a path moves.

        With a `calendar`, those times stand for dates, and so are in the mean unit.
        """
        histories = self.histories
        parts = [(self.rows, histories.owner, histories.start)]
        for time, rows in along(paths, self.latest):
            start = landmark + time
            if calendar:
                start = calendar.after(calendar.elapsed(landmark) + time)
            # A path from a landmark before the first row starts with that row.
            start = np.maximum(start, histories.start[histories.last])
            parts.append((rows, np.arange(len(rows)), start))
        tables, owners, starts = zip(*parts, strict=True)
        rows = pd.concat(tables)
        rows.attrs = self.rows.attrs
        return self.owned(rows, np.concatenate(owners), np.concatenate(starts))

    def covariates(self, resolved: ResolvedModel, index: pd.Index) -> Covariates:
        """Encode the subjects, who are labelled by `index`. A fault of a row is its subject's."""
        model, histories = resolved.model, self.histories
        require_columns(self.rows, covariate_columns(model))
        problems = Problems(self.rows.index)
        x = apply_covariates(resolved, self.rows, problems, new_clusters=True)
        if not problems:
            check_constant(model, x, histories, problems)
        problems.by_owner(histories.owner, index).refuse()
        x = replace(by_subject(resolved, x, self.rows, histories), index=index)
        return with_candidates(resolved, x, self.rows, histories)
