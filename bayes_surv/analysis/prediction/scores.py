"""Scores of predicted risks on held-out rows or by cross-validation, weighted for censoring."""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from bayes_surv.analysis.forecasting import scoring
from bayes_surv.analysis.forecasting.metrics import Followed
from bayes_surv.analysis.prediction import footnotes
from bayes_surv.analysis.prediction.flags import flag_invalid, invalid_notes
from bayes_surv.analysis.prediction.folds import Fold, cross_validated, were_fitted
from bayes_surv.analysis.prediction.predict import risk
from bayes_surv.analysis.prediction.request import Request, is_common
from bayes_surv.analysis.prediction.segments import Segments
from bayes_surv.analysis.rounding import with_interval
from bayes_surv.components.component import count
from bayes_surv.core.arrays import Bools, Floats
from bayes_surv.core.columns import as_frame
from bayes_surv.core.errors import DataError, ModelError
from bayes_surv.core.note import Note
from bayes_surv.core.result import Printed, Result
from bayes_surv.core.tidy import stacked_by_kind
from bayes_surv.core.times import TIE_TOLERANCE
from bayes_surv.core.wording import with_level
from bayes_surv.data.new_rows import read_members
from bayes_surv.data.prepare import Prepared, prepare
from bayes_surv.data.subjects import Subjects
from bayes_surv.inference.fitted import FittedModel
from bayes_surv.model.states import StateSpace
from bayes_surv.plots.forecasts import plot_calibrations

_FOLDS = 10


@dataclass(frozen=True, eq=False, repr=False)
class Scores(Result):
    """How well risks at a landmark foretold the terminal event.

    Attributes
    ----------
    table : pandas.DataFrame
        The `brier` score (lower is better), `auc`, `concordance`, `lift`, `observed_expected` and
        `calibration_slope` of each `forecast`, each with its `_lower` and `_upper` limit. With
        several landmarks, every table has a column `landmark`.
    calibration : pandas.DataFrame
        By group of predicted risk: the mean `predicted`, and the Kaplan-Meier `observed` risk.
    differences : pandas.DataFrame
        Each `score` of a `forecast` less that of the one that it is set `against`, with limits.
    overall : pandas.DataFrame
        The scores of all the rows. With `by`, the three tables above are within each segment.
    optimistic : bool
        Whether the rows were found to be the fitted ones.
    """

    table: pd.DataFrame
    calibration: pd.DataFrame
    footnotes: tuple[str, ...]
    differences: pd.DataFrame
    overall: pd.DataFrame
    level: float
    optimistic: bool
    fit_digest: str

    @property
    def title(self) -> str:
        return with_level("Scores of the predicted risk", self.level)

    def plot(self, ax: Any = None) -> Any:
        """Draw the observed against the predicted risk."""
        by = [name for name in self.calibration if name not in scoring.COLUMNS]
        groups = self.calibration.groupby(by, sort=False) if by else [((), self.calibration)]
        named = {
            ", ".join(
                part if isinstance(part, str) else f"from time {part:g}" for part in key
            ): rows
            for key, rows in groups
        }
        return plot_calibrations(named, ax)

    def _printed(self) -> Printed:
        return self.title, self.notes, by_score(self.table)


def by_score(table: pd.DataFrame) -> pd.DataFrame:
    """Return scores in words, with a line for each `score` and a column for each forecast."""
    keys = [name for name in table if name not in scoring.COLUMNS]
    lines: dict[tuple[Any, ...], dict[str, str]] = {}
    for row in table.to_dict("records"):
        for name, columns in scoring.LIMITS.items():
            line = lines.setdefault((*map(row.get, keys), name), {})
            line[row["forecast"]] = with_interval(*map(row.get, columns))
    return pd.DataFrame(list(lines), columns=[*keys, "score"]).join(pd.DataFrame([*lines.values()]))


def score(
    fitted: FittedModel,
    new: Any,
    landmark: Any,
    window: Any,
    by: Any = None,
    folds: int | None = None,
    executor: Any = None,
    folder: str | Path | None = None,
    **options: Any,
) -> Scores:
    """Score the subjects who are under observation at their landmark. See `Fit.score`."""
    if fitted.model.last.time_lower is not None:
        raise ModelError(
            "Scores need to know who had the event within the window, which `time_lower` leaves "
            "open. Judge the model with fit.check, or against another with bs.compare."
        )
    if StateSpace.of(fitted.model).competing:
        raise ModelError(
            "Scores are of one terminal event, and with competing risks the other can hide it. "
            "Use bs.backtest, which scores leaving by either cause."
        )
    if window is None:
        raise ModelError("Give the `window` within which the risks are.", options=["window"])
    if new is not None and folds is not None:
        raise ModelError("`folds` splits the fitted rows, so give no others.", options=["folds"])
    frame = fitted.data.given if new is None else as_frame(new)
    data, invalid = _valid(fitted, frame, options.get("invalid", "refuse"))
    options = {"new_cluster": "population", **options}
    request = Request.of(fitted, data.table, **options)
    length = float(request.times(window, "window", single=True)[0])
    if not length:
        raise DataError("`window` must be above 0.")
    several = isinstance(landmark, list | tuple) and len(landmark) != len(frame)
    asked = request.times(landmark, "landmark") if several else [_for_kept(landmark, frame, data)]
    subjects = _on_forecast_clock(fitted, data.subjects)
    others = len(frame) - len(data.table)
    windows = [_Window.of(request, subjects, each, length, others) for each in asked]

    parts = [Fold(fitted, subjects.count)]
    notes = [*fitted.warnings]
    if new is None:
        folds = count("folds", _FOLDS if folds is None else folds, 2, int(subjects.count.sum()))
        parts = list(cross_validated(fitted, folds, executor, folder, request.progress))
        notes.append(f"Cross-validated: each of {folds} folds is predicted by a fit to the others.")
        notes += [f"A fold's fit did NOT CONVERGE: {f.failure}." for f in parts if f.failure]
    optimistic = new is not None and bool(
        fitted.rows and were_fitted(data.subjects, fitted.rows.fitted)
    )
    if optimistic:
        advice = "Give no rows, and the scores are cross-validated."
        notes.append(
            Note("These subjects were fitted, so the scores are optimistic.", advice=advice)
        )
    elif fitted.rows is None:
        notes.append("The scores are optimistic if these subjects were fitted.")

    found = [_scored(fitted, data, each, parts, by, options) for each in windows]
    tables = found[0]
    if several:
        tables = stacked_by_kind(dict(zip(asked, found, strict=True)), "landmark")
    notes += [
        *invalid,
        *(each.note for each in windows),
        f"Kaplan-Meier is that of the {'scored' if fitted.rows is None else 'fitted'} rows.",
        *footnotes.assumptions(request),
        *footnotes.fewer_draws(request, request.draws(not request.space.closed_form)),
        *scoring.notes(tables["table"]),
    ]
    return Scores(
        **tables,
        footnotes=tuple(notes),
        level=request.level,
        optimistic=optimistic,
        fit_digest=fitted.digest,
    )


class _Window(NamedTuple):
    """Who is `at_risk` at a landmark, and what `followed` for them.

    `landmark` is one time for all, or each subject's. `start` is each one's on the model's clock.
    """

    landmark: Any
    start: Floats
    at_risk: Bools
    followed: Followed
    note: str

    @classmethod
    def of(
        cls, request: Request, subjects: Subjects, landmark: Any, length: float, invalid: int
    ) -> Self:
        history = request.history(landmark, use_history=False)
        start = history["at"]
        at_risk, followed = _from_landmark(subjects, start, length)
        size, cases = followed.count.sum(), followed.count[followed.cases].sum()
        common = is_common(landmark)
        when = f"{start[0]:g}" if common else "their own landmark"
        if not followed.can_be_scored:
            raise DataError(
                f"Of the {size:.0f} rows at risk at {when}, {cases:.0f} have the event in the "
                "window. Scores need some who do, and some who are followed past it: change the "
                "window."
            )
        until = f"by {start[0] + length:g}" if common else f"within {length:g} of it"
        note = (
            f"{size:,.0f} rows were at risk at {when}, and {cases:,.0f} had the event {until}. "
            f"{subjects.count.sum() - size + invalid:,.0f} others had left, were yet to enter, or "
            "were invalid."
        )
        return cls(landmark if common else history["landmark"], start, at_risk, followed, note)


def _scored(
    fitted: FittedModel,
    data: Prepared,
    window: _Window,
    folds: list[Fold],
    by: Any,
    options: dict[str, Any],
) -> dict[str, pd.DataFrame]:
    """Return the tables of one landmark. Each fold's risks are scored together with the others'."""
    landmark, start, at_risk, followed, _ = window
    length, common = followed.window, not np.ndim(landmark)
    several_rows = fitted.model.subject is not None
    owner = read_members(fitted.resolved, data.table).owner if several_rows else slice(None)

    def asked(fit: FittedModel, members: Bools) -> tuple[Request, Any]:
        request = Request.of(fit, data.table[members[owner]], **options)
        return request, landmark if common else landmark[members]

    def risks(history: bool) -> Floats:
        held = ((fold.fitted, at_risk & (fold.held_out > 0)) for fold in folds)
        requests = (asked(fit, members) for fit, members in held if members.any())
        # These rows are at risk, also one whose event comes at a landmark of 0.
        found = (risk(*each, length, at_risk=True, history=history) for each in requests)
        return np.concatenate([each.table["mean"] for each in found])

    forecasts = {"model": risks(history=True)}
    if fitted.model.joint:
        forecasts["model without the history"] = risks(history=False)
    counts = np.array([fold.held_out[at_risk] for fold in folds])
    rows = counts.nonzero()[1]
    followed = replace(followed.take(rows), count=counts[counts > 0])
    source = _on_forecast_clock(
        fitted, data.subjects if fitted.rows is None else fitted.rows.fitted
    )
    if common:
        reference = scoring.observed_risk(_from_landmark(source, start[:1], length)[1])[0]
        forecasts[scoring.REFERENCE] = np.full(len(rows), reference)
    else:
        outcomes = source.time[-1], source.event[-1], source.entry, source.count
        began = start[at_risk][rows]
        forecasts[scoring.REFERENCE] = scoring.reference_risks(*outcomes, began, began + length)
    request, kept_landmark = asked(fitted, at_risk)
    current = request.from_landmark(kept_landmark, use_history=False)[0].current
    segments = Segments.of(current.iloc[rows], by, scoring.COLUMNS | {"landmark"})
    found = overall = scoring.scored(followed, forecasts, request.level)
    if segments.stated:
        found = scoring.scored_by_segment(followed, forecasts, request.level, segments)
    calibration = found.calibration.query("forecast == 'model'").drop(columns="forecast")
    return {
        "table": found.scores,
        "calibration": calibration.reset_index(drop=True),
        "differences": found.differences,
        "overall": overall.scores,
    }


def _valid(fitted: FittedModel, frame: pd.DataFrame, invalid: str) -> tuple[Prepared, list[str]]:
    """Return the subjects that can be read, and a note of the others if they are to be flagged."""
    read = partial(prepare, fitted.model, resolved=fitted.resolved, new_clusters=True)
    try:
        return read(frame), []
    except DataError as error:
        if error.problems:
            # Advice on the model's own options is of no use once it is fitted.
            error.args = ("\n".join(map(error.problems.describe, error.problems)),)
        flags = flag_invalid(error, frame.index, invalid)
        assert error.problems is not None
        return read(frame[~error.problems.invalid]), invalid_notes(flags.value_counts())


def _for_kept(landmark: Any, frame: pd.DataFrame, data: Prepared) -> Any:
    """Return a landmark of one value for each row of `frame` as one for each kept subject."""
    if isinstance(landmark, str) or np.shape(landmark) != (len(frame),):
        return landmark
    if isinstance(landmark, pd.Series) and not landmark.index.equals(frame.index):
        raise DataError("`landmark` and the new rows have different indexes.")
    values = np.asarray(landmark)
    if len(data.table) < len(frame):
        if not frame.index.is_unique:
            raise DataError("Some rows are left out, so give `landmark` as a column of the table.")
        values = values[frame.index.get_indexer(data.table.index)]
    return values if data.subjects.head is None else values[data.subjects.head]


def _on_forecast_clock(fitted: FittedModel, subjects: Subjects) -> Subjects:
    """Return the subjects with the times that forecasts are about.

    Forecasts that step are of the recorded times. The others are of the true ones, so an event on
    a grid counts in the middle of its period, or at two thirds if it is the later of two there.
    """
    stepped = fitted.resolved.timing(subjects.covariates).clocks[-1].stepped
    known = subjects.intervals
    width = np.where(subjects.event, known.upper - known.lower, 0)
    share = np.full(width.shape, 1 / 2)
    share[:, subjects.event.all(axis=0) & (known.ahead == 0)] = [[1 / 3], [2 / 3]][: len(share)]
    time = known.lower + share * width
    if fitted.model.semi_competing:
        time[-1] = np.maximum(time[-1], time[0] * subjects.event[0])
    return replace(
        subjects,
        time=np.where(stepped, subjects.time, time),
        entry=np.where(stepped, subjects.entry, known.entered[-1]),
    )


def _from_landmark(subjects: Subjects, landmark: Floats, window: float) -> tuple[Bools, Followed]:
    time = subjects.time[-1]
    at_start, at_end = (
        np.isclose(time, t, TIE_TOLERANCE, 0) for t in (landmark, landmark + window)
    )
    time = np.where(at_start, landmark, time)
    at_risk = ((time > landmark) | (landmark == 0)) & (subjects.entry <= landmark)
    at_risk &= subjects.count > 0
    since = np.where(at_end, window, time - landmark)
    return at_risk, Followed.of(since, subjects.event[-1], subjects.count, window).take(at_risk)
