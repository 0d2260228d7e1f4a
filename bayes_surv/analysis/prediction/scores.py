"""Scores of predicted risks on held-out rows, weighted for censoring."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from bayes_surv.analysis.forecasting import scoring
from bayes_surv.analysis.forecasting.metrics import Followed
from bayes_surv.analysis.prediction import footnotes
from bayes_surv.analysis.prediction.flags import flag_invalid, invalid_notes
from bayes_surv.analysis.prediction.predict import risk
from bayes_surv.analysis.prediction.request import Request
from bayes_surv.analysis.prediction.segments import Segments
from bayes_surv.core.arrays import Bools, Floats
from bayes_surv.core.columns import as_frame
from bayes_surv.core.errors import DataError, ModelError
from bayes_surv.core.result import Result
from bayes_surv.core.times import TIE_TOLERANCE
from bayes_surv.data.new_rows import read_members
from bayes_surv.data.prepare import Prepared, prepare
from bayes_surv.data.subjects import Subjects
from bayes_surv.inference.fitted import FittedModel
from bayes_surv.model.states import StateSpace
from bayes_surv.plots.forecasts import plot_calibrations


@dataclass(frozen=True, eq=False, repr=False)
class Scores(Result):
    """How well risks at a landmark foretold the terminal event.

    Attributes
    ----------
    table : pandas.DataFrame
        The `brier` score (lower is better), `auc`, `concordance` and `lift` of each `forecast`,
        each with its `_lower` and `_upper` limit.
    calibration : pandas.DataFrame
        By group of predicted risk: the mean `predicted`, and the Kaplan-Meier `observed` risk.
    differences : pandas.DataFrame
        Each `score` of a `forecast` less that of the one that it is set `against`, with limits.
    overall : pandas.DataFrame
        The scores of all the rows. With `by`, the three tables above are within each segment.
    """

    table: pd.DataFrame
    calibration: pd.DataFrame
    footnotes: tuple[str, ...]
    differences: pd.DataFrame
    overall: pd.DataFrame
    level: float

    @property
    def title(self) -> str:
        return f"Scores of the predicted risk, with {100 * self.level:g}% intervals"

    @property
    def notes(self) -> Sequence[str]:
        return self.footnotes

    def plot(self, ax: Any = None) -> Any:
        """Draw the observed against the predicted risk."""
        by = [name for name in self.calibration if name not in scoring.COLUMNS]
        groups = self.calibration.groupby(by, sort=False) if by else [((), self.calibration)]
        return plot_calibrations({", ".join(key): rows for key, rows in groups}, ax)


def score(
    fitted: FittedModel, new: Any, landmark: Any, window: Any, by: Any = None, **options: Any
) -> Scores:
    """Score the subjects of `new` that are under observation at their landmark."""
    if fitted.model.endpoints[-1].time_lower is not None:
        raise ModelError(
            "Scores need to know who had the event within the window, which `time_lower` leaves "
            "open. Judge the model with fit.check, or against another with bs.compare."
        )
    if len(StateSpace.of(fitted.model).ending) > 1:
        raise ModelError(
            "Scores are of one terminal event, and with competing risks the other can hide it. "
            "Use bs.backtest, which scores leaving by either cause."
        )
    frame = as_frame(new)
    data, invalid = _valid(fitted, frame, options.get("invalid", "refuse"))
    request = Request.of(fitted, data.table)
    length = float(request.times(window, "window", single=True)[0])
    if not length:
        raise DataError("`window` must be above 0.")
    landmark = _for_kept(landmark, frame, data)
    history = request.history(landmark, use_history=False)
    start = history["at"]
    subjects = _on_forecast_clock(fitted, data.subjects)
    at_risk, followed = _from_landmark(subjects, start, length)
    size, cases = followed.count.sum(), followed.count[followed.cases].sum()
    if not followed.can_be_scored:
        raise DataError(
            f"Of the {size:.0f} rows at risk at the landmark, {cases:.0f} have the event in the "
            "window. Scores need some who do, and some who are followed past it: change the window."
        )
    rows = at_risk
    if fitted.model.subject is not None:
        rows = at_risk[read_members(fitted.resolved, data.table).owner]
    request = Request.of(fitted, data.table[rows], **{"new_cluster": "population", **options})
    common = not isinstance(landmark, str) and not np.ndim(landmark)
    kept_landmark = landmark if common else history["landmark"][at_risk]
    # These rows are at risk, also one whose event comes at a landmark of 0.
    forecast = partial(risk, request, kept_landmark, length, at_risk=True)
    forecasts = {"model": forecast(history=True).table["mean"].to_numpy()}
    if fitted.model.joint:
        forecasts["model without the history"] = forecast(history=False).table["mean"].to_numpy()
    source = subjects if fitted.rows is None else _on_forecast_clock(fitted, fitted.rows.fitted)
    if common:
        reference = scoring.observed_risk(_from_landmark(source, start[:1], length)[1])[0]
        forecasts[scoring.REFERENCE] = np.full(at_risk.sum(), reference)
    else:
        outcomes = source.time[-1], source.event[-1], source.entry, source.count
        began = start[at_risk]
        forecasts[scoring.REFERENCE] = scoring.reference_risks(*outcomes, began, began + length)
    request = request.from_landmark(kept_landmark, use_history=False)[0]
    segments = Segments.of(request.current, by, scoring.COLUMNS)
    found = overall = scoring.scored(followed, forecasts, request.level)
    if segments.stated:
        found = scoring.scored_by_segment(followed, forecasts, request.level, segments)
    when = f"{start[0]:g}" if common else "their own landmark"
    until = f"by {start[0] + length:g}" if common else f"within {length:g} of it"
    others = subjects.count.sum() - size + (len(frame) - len(data.table))
    notes = (
        *fitted.warnings,
        *invalid,
        f"{size:,.0f} rows were at risk at {when}, and {cases:,.0f} had the event {until}. "
        f"{others:,.0f} others had left, were yet to enter, or were invalid.",
        f"Kaplan-Meier is that of the {'scored' if fitted.rows is None else 'fitted'} rows.",
        *footnotes.assumptions(request),
        *footnotes.fewer_draws(request, request.draws(not StateSpace.of(fitted.model).closed_form)),
        *scoring.notes(found.scores),
    )
    calibration = found.calibration.query("forecast == 'model'").drop(columns="forecast")
    calibration = calibration.reset_index(drop=True)
    return Scores(
        found.scores, calibration, notes, found.differences, overall.scores, request.level
    )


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
    if fitted.model.layout == "semi-competing":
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
