"""Renewals as a billing system exports them: terms in words, and payments that fail late."""

import numpy as np
import pandas as pd

from bayes_surv.core.arrays import Bools, Floats
from bayes_surv.core.columns import column, fold
from bayes_surv.core.numbers import distinct
from bayes_surv.core.problems import Problems
from bayes_surv.core.times import UNITS, read_times
from bayes_surv.data.recording import Recording
from bayes_surv.spec.model import Model

_OTHER_WORDS = {"daily": "days", "annual": "years", "annually": "years"}
# On the clock of calendar months, February's days are the longest.
_LONGEST_DAY = UNITS["months"] / 28


def read_renewals(
    model: Model, frame: pd.DataFrame, problems: Problems, unit: str | None
) -> Floats:
    """Return the (endpoints, rows) times between renewals. A column may name them, as "month"."""
    renewal = np.zeros((len(model.endpoints), len(frame)))
    for k, endpoint in enumerate(model.endpoints):
        if not isinstance(endpoint.renewal, str):
            renewal[k] = endpoint.renewal or 0
            continue
        cells = column(frame, endpoint.renewal)
        if unit in UNITS and cells.dtype.kind == "O":
            codes, words = distinct(cells)
            days = np.array([*map(days_in_term, words), np.nan])[codes]
            cells = cells.astype(object).where(np.isnan(days), days / UNITS[unit])
        renewal[k] = read_times(cells, problems, unit)
    return renewal


def days_in_term(word: object) -> float:
    """Return the days in a term such as "month" or "yearly", and NaN for any other cell."""
    text = fold(str(word))
    return UNITS.get(
        _OTHER_WORDS.get(text, text.removesuffix("ly").removesuffix("s") + "s"), np.nan
    )


def graces(model: Model, unit: str | None, month: float | None) -> Floats:
    """Return each endpoint's `grace` on the model's clock, which may count in calendar months."""
    stated = np.array([endpoint.grace_in(unit) for endpoint in model.endpoints])
    return stated * (_LONGEST_DAY if month else 1)


def on_renewals(
    model: Model,
    recording: Recording,
    unit: str | None,
    time: Floats,
    event: Bools,
    renewal: Floats,
) -> Floats:
    """Return (endpoints, n) times, with each event within its `grace` back on its renewal."""
    grace, step = graces(model, unit, recording.month)[:, None], recording.period(renewal)
    if not grace.any():
        return time
    last = np.floor(time / np.where(step > 0, step, 1) + 1e-9) * step
    time = np.where(event & (step * grace > 0) & (time - last <= grace * (1 + 1e-9)), last, time)
    # What was recorded between that renewal and the end can have come no later than it.
    if model.layout != "paired":
        time[: 2 if model.competing else 1] = time.min(axis=0)
    return time
