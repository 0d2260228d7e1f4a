"""Scores of predicted risks on held-out rows, weighted for censoring."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from bayes_surv.analysis.prediction.flags import flag_invalid, invalid_notes
from bayes_surv.analysis.prediction.predict import risk
from bayes_surv.analysis.prediction.request import Request
from bayes_surv.core.arrays import Bools, Floats, Ints
from bayes_surv.core.columns import as_frame
from bayes_surv.core.errors import DataError, ModelError
from bayes_surv.core.result import Result
from bayes_surv.core.times import TIE_TOLERANCE
from bayes_surv.data.prepare import prepare
from bayes_surv.data.subjects import Subjects
from bayes_surv.inference.fitted import FittedModel
from bayes_surv.km.follow_up import reverse_kaplan_meier
from bayes_surv.km.kaplan_meier import kaplan_meier
from bayes_surv.plots.predictions import plot_calibration


@dataclass(frozen=True, eq=False, repr=False)
class Scores(Result):
    """How well risks at a landmark foretold the terminal event.

    Attributes
    ----------
    table : pandas.DataFrame
        The `brier` score (lower is better), `auc` and `concordance` of each `forecast`.
    calibration : pandas.DataFrame
        By group of predicted risk: the mean `predicted`, and the Kaplan-Meier `observed` risk.
    """

    table: pd.DataFrame
    calibration: pd.DataFrame
    footnotes: tuple[str, ...]

    @property
    def title(self) -> str:
        return "Scores of the predicted risk"

    @property
    def notes(self) -> Sequence[str]:
        return self.footnotes

    def plot(self, ax: Any = None) -> Any:
        """Draw the observed against the predicted risk."""
        return plot_calibration(self.calibration, ax)


def score(fitted: FittedModel, new: Any, landmark: Any, window: Any, **options: Any) -> Scores:
    """Score the rows of `new` that are under observation at the landmark."""
    if fitted.model.endpoints[-1].time_lower is not None:
        raise ModelError(
            "Scores need to know who had the event within the window, which `time_lower` leaves "
            "open. Judge the model with fit.check, or against another with bs.compare."
        )
    frame = as_frame(new)
    read = partial(prepare, fitted.model, resolved=fitted.resolved, new_clusters=True)
    invalid = []
    try:
        data = read(frame)
    except DataError as error:
        if error.problems:
            # Advice on the model's own options is of no use once it is fitted.
            error.args = ("\n".join(map(error.problems.describe, error.problems)),)
        flags = flag_invalid(error, frame.index, options.get("invalid", "refuse"))
        data = read(frame[(flags == "").to_numpy()])
        invalid = invalid_notes(flags)
    request = Request.of(fitted, data.table)
    start = float(request.times(landmark, "landmark", single=True)[0])
    length = float(request.times(window, "window", single=True)[0])
    subjects = _on_forecast_clock(fitted, data.subjects)
    at_risk, time, event = _from_landmark(subjects, start, length)
    cases = event & (time <= length)
    if not cases.any() or not ((time >= length) & ~cases).any():
        raise DataError(
            f"Of the {len(time)} rows at risk at the landmark, {cases.sum()} have the event in the "
            "window. Scores need some who do, and some who are followed past it: change the window."
        )
    request = Request.of(fitted, data.table[at_risk], **{"new_cluster": "population", **options})
    # These rows are at risk, also one whose event comes at a landmark of 0.
    forecast = partial(risk, request, start, length, at_risk=True)
    forecasts = {"model": forecast(history=True).table["mean"].to_numpy()}
    if fitted.model.joint:
        forecasts["model without the history"] = forecast(history=False).table["mean"].to_numpy()
    source = subjects if fitted.rows is None else _on_forecast_clock(fitted, fitted.rows.subjects)
    forecasts["Kaplan-Meier"] = np.full(
        len(time), _observed_risk(*_from_landmark(source, start, length)[1:], length)[0]
    )
    table = pd.DataFrame(
        [
            {"forecast": name, **weighted_scores(time, event, own, length)}
            for name, own in forecasts.items()
        ]
    )
    left_out = len(frame) - len(time)
    footnotes = (
        *fitted.warnings,
        *invalid,
        f"{len(time):,} rows were at risk at {start:g}, and {cases.sum():,} had the event "
        f"by {start + length:g}. "
        f"{left_out:,} others had left, were yet to enter, or were invalid.",
        f"Kaplan-Meier is that of the {'scored' if fitted.rows is None else 'fitted'} rows.",
    )
    return Scores(table, _calibration(time, event, forecasts["model"], length), footnotes)


def weighted_scores(time: Floats, event: Bools, risks: Floats, window: float) -> dict[str, float]:
    """Return Graf's Brier score, the cumulative/dynamic AUC and Uno's concordance.

    A subject whose outcome is known at time t has the weight 1 / P(censoring >= t).
    """
    curve = reverse_kaplan_meier(time, event, events_first=True).table
    before = np.append(1.0, curve["survival"].to_numpy())
    weight = (
        1 / before[np.searchsorted(curve["time"].to_numpy() * (1 + 1e-8), np.minimum(time, window))]
    )
    cases = event & (time <= window)
    controls = (time >= window) & ~cases
    brier = (weight * (cases * (1 - risks) ** 2 + controls * risks**2)).mean()
    ordered = np.sort(risks[controls])
    below = (ordered.searchsorted(risks[cases]) + ordered.searchsorted(risks[cases], "right")) / 2
    auc = np.average(below / len(ordered), weights=weight[cases])
    lower, later = _outlasting(time, event, risks)
    concordance = (weight**2 * lower)[cases].sum() / (weight**2 * later)[cases].sum()
    return {"brier": float(brier), "auc": float(auc), "concordance": float(concordance)}


def _outlasting(time: Floats, event: Bools, risks: Floats) -> tuple[Floats, Ints]:
    """Count those who outlast each subject: with a lower risk (ties count half), and in all."""
    when = 2 * np.unique(time, return_inverse=True)[1] + ~event
    rank = np.unique(risks, return_inverse=True)[1]
    size = len(time)
    lower = np.zeros(size)
    # Two different times first differ in one bit. For each bit, subjects who share the higher bits
    # form a block, in which those with the bit set outlast the others. So it takes n log^2 n.
    for bit in range(int(when.max()).bit_length()):
        late = (when >> bit) & 1 == 1
        block = (when >> (bit + 1)) * size
        keys = np.sort((block + rank)[late])
        own = (block + rank)[~late]
        lower[~late] += (
            keys.searchsorted(own) + keys.searchsorted(own, "right")
        ) / 2 - keys.searchsorted(block[~late])
    return lower, size - np.sort(when).searchsorted(when, "right")


def _on_forecast_clock(fitted: FittedModel, subjects: Subjects) -> Subjects:
    """Return the subjects with the times that forecasts are about.

    Forecasts that step are of the recorded times. The others are of the true ones, so an event on
    a grid counts in the middle of its period, or at two thirds if it is the later of two there.
    """
    stepped = fitted.resolved.timing(subjects.covariates).clocks[-1].stepped
    own = subjects.intervals
    width = np.where(subjects.event, own.upper - own.lower, 0)
    share = np.full(width.shape, 1 / 2)
    share[:, subjects.event.all(axis=0) & (own.ahead == 0)] = [[1 / 3], [2 / 3]][: len(share)]
    time = own.lower + share * width
    if fitted.model.layout == "semi-competing":
        time[-1] = np.maximum(time[-1], time[0] * subjects.event[0])
    return replace(
        subjects,
        time=np.where(stepped, subjects.time, time),
        entry=np.where(stepped, subjects.entry, own.entered[-1]),
    )


def _from_landmark(
    subjects: Subjects, landmark: float, window: float
) -> tuple[Bools, Floats, Bools]:
    time = subjects.time[-1]
    # In floating point, 3.3 - 1.1 falls short of 2.2.
    at_start, at_end = (
        np.isclose(time, t, TIE_TOLERANCE, 0) for t in (landmark, landmark + window)
    )
    time = np.where(at_start, landmark, time)
    at_risk = ((time > landmark) | (landmark == 0)) & (subjects.entry <= landmark)
    return at_risk, np.where(at_end, window, time - landmark)[at_risk], subjects.event[-1][at_risk]


def _observed_risk(time: Floats, event: Bools, window: float) -> tuple[float, float, float]:
    if not len(time):
        return np.nan, np.nan, np.nan
    at = kaplan_meier(time, event).at(window, extend=True).iloc[0]
    return 1 - at["survival"], 1 - at["upper"], 1 - at["lower"]


def _calibration(time: Floats, event: Bools, risks: Floats, window: float) -> pd.DataFrame:
    groups = int(np.clip(len(time) // 40, 2, 10))
    group = np.searchsorted(np.quantile(risks, np.arange(1, groups) / groups), risks)
    rows = [
        (own.sum(), risks[own].mean(), *_observed_risk(time[own], event[own], window))
        for own in group == np.unique(group)[:, None]
    ]
    return pd.DataFrame(rows, columns=["subjects", "predicted", "observed", "lower", "upper"])
