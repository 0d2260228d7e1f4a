"""The covariates of new subjects over time: the rows that they have, and the paths to come."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from bayes_surv.components.component import number
from bayes_surv.core.arrays import Bools, Floats, Ints
from bayes_surv.core.columns import column, find_columns, fold, require_columns
from bayes_surv.core.errors import ModelError, did_you_mean
from bayes_surv.core.histories import Histories
from bayes_surv.core.limits import MAX_PATH_POINTS
from bayes_surv.core.problems import Problems
from bayes_surv.data.calendar_months import CalendarMonths
from bayes_surv.data.changing import check_constant, with_changes
from bayes_surv.data.covariates import apply_covariates, covariate_columns
from bayes_surv.data.new_rows import read_members
from bayes_surv.data.resolved import ResolvedModel
from bayes_surv.data.subjects import Covariates
from bayes_surv.spec.formula import parse_formula
from bayes_surv.spec.model import Model

#: By column, the value that holds from each time after the landmark.
type Paths = Mapping[str, Mapping[float, Any]]


def checked_paths(model: Model, paths: Any) -> Paths:
    """Return a prediction's `paths` with their times in order, or raise `ModelError`."""
    example = "as in paths={'price': {0: 10, 6: 12}}"
    if not isinstance(paths, Mapping):
        raise ModelError(f"`paths` gives each covariate its values by time, {example}.")
    known = [name for own in model.hazards for name in parse_formula(own.formula).columns]
    found = {}
    for name, path in paths.items():
        if fold(name) not in map(fold, known):
            raise ModelError(f"No hazard's formula has {name!r}. {did_you_mean(name, known)}")
        if not isinstance(path, Mapping | pd.Series) or not 0 < len(path) <= MAX_PATH_POINTS:
            raise ModelError(f"The path of {name!r} needs 1 to {MAX_PATH_POINTS} times, {example}.")
        points = {number(f"A time in the path of {name!r}", t): own for t, own in path.items()}
        if min(points) < 0:
            raise ModelError(f"The path of {name!r} has a negative time. The past cannot change.")
        found[name] = dict(sorted(points.items()))
    return found


def along(paths: Paths, rows: pd.DataFrame) -> Iterator[tuple[float, pd.DataFrame]]:
    """Yield each time at which a path moves, with the `rows` as they are from then on."""
    current = Pasts.flat(rows)
    for time in sorted({time for path in paths.values() for time in path}):
        moving = {name: path[time] for name, path in paths.items() if time in path}
        current = current.assign({name: _point(rows, name, own) for name, own in moving.items()})
        yield time, current.rows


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


@dataclass(frozen=True, eq=False)
class Pasts:
    """The rows of some subjects, by subject and then by time.

    Attributes
    ----------
    rows : pandas.DataFrame
    owner, start : ndarray
        Each row's subject, by position, and its start.
    first_event : ndarray
        Each subject's row that holds its first endpoint's record.
    """

    rows: pd.DataFrame
    owner: Ints
    start: Floats
    first_event: Ints

    @classmethod
    def of(cls, resolved: ResolvedModel, frame: pd.DataFrame) -> Self | None:
        """Return the subjects of a table, if it has the model's columns for several rows each."""
        model = resolved.model
        if model.subject is None or not all(
            find_columns(frame, name) for name in (model.subject, model.start)
        ):
            return None
        members = read_members(resolved, frame)
        order = members.order
        owner = members.owner[order]
        rows = frame.iloc[order].set_axis(pd.Index(column(frame, model.subject).array[order]))
        first_event = np.argsort(order)[members.records[0]]
        return cls(rows, owner, members.start[order], first_event)

    @classmethod
    def flat(cls, frame: pd.DataFrame) -> Self:
        """Return subjects who have one row each."""
        everyone = np.arange(len(frame))
        return cls(frame, everyone, np.zeros(len(frame)), everyone)

    @property
    def bounds(self) -> Ints:
        """Where each subject's rows begin, and where the last one's end."""
        return np.searchsorted(self.owner, np.arange(len(self.first_event) + 1))

    @property
    def latest(self) -> pd.DataFrame:
        """Each subject's last row."""
        return self.rows.iloc[self.bounds[1:] - 1]

    def take(self, subjects: Bools) -> Self:
        """Return the marked subjects."""
        if subjects.all():
            return self
        kept = subjects[self.owner]
        owner = (np.cumsum(subjects) - 1)[self.owner[kept]]
        first_event = (np.cumsum(kept) - 1)[self.first_event[subjects]]
        return type(self)(self.rows[kept], owner, self.start[kept], first_event)

    def until(self, landmark: Floats) -> Self:
        """Return the rows that had begun by each subject's `landmark`, and always its first."""
        kept = self.start <= landmark[self.owner] * (1 + 1e-9)
        kept[self.bounds[:-1]] = True
        return replace(self, rows=self.rows[kept], owner=self.owner[kept], start=self.start[kept])

    def assign(self, values: Mapping[str, Any]) -> Self:
        """Return the rows with some columns set to one value for all, or one for each subject."""
        rows = self.rows
        for name, value in values.items():
            own = pd.Series(value).array[self.owner] if np.ndim(value) else value
            rows = rows.drop(columns=rows.columns[find_columns(rows, name)])
            rows[name] = own
        return replace(self, rows=rows)

    def followed_by(self, paths: Paths, landmark: Floats, calendar: CalendarMonths | None) -> Self:
        """Return the rows with one more for each time at which a path moves.

        With a `calendar`, those times stand for dates, and so are in the mean unit.
        """
        everyone = np.arange(len(landmark))
        parts = [self]
        for time, rows in along(paths, self.latest):
            start = landmark + time
            if calendar and calendar.counted:
                start = calendar.after(calendar.elapsed(landmark) + time)
            parts.append(replace(self, rows=rows, owner=everyone, start=start))
        owner = np.concatenate([own.owner for own in parts])
        order = np.argsort(owner, kind="stable")
        rows = pd.concat([own.rows for own in parts]).iloc[order]
        rows.attrs = self.rows.attrs
        start = np.concatenate([own.start for own in parts])[order]
        # A path from a landmark before the first row starts with that row.
        start = pd.Series(start).groupby(owner[order]).cummax().to_numpy()
        return replace(self, rows=rows, owner=owner[order], start=start)

    def covariates(self, resolved: ResolvedModel, index: pd.Index) -> Covariates:
        """Encode the subjects, who are labelled by `index`. A fault of a row is its subject's."""
        model = resolved.model
        require_columns(self.rows, covariate_columns(model))
        problems = Problems(self.rows.index)
        x = apply_covariates(resolved, self.rows, problems, new_clusters=True)
        histories = Histories(pd.Categorical(self.owner), self.start)
        if not problems:
            check_constant(model, x, histories, problems)
        problems.by_owner(self.owner, index).refuse()
        first = replace(x.take(histories.first), index=index)
        calendar = CalendarMonths.of(self.rows, resolved.recording.month)
        return with_changes(first, x, histories, calendar, resolved.timing(first))
