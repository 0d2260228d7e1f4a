"""What a model of recurrent events takes from a table, beyond what every model does."""

import pandas as pd

from bayes_surv.core.arrays import Bools, Floats
from bayes_surv.core.columns import column
from bayes_surv.core.histories import Histories
from bayes_surv.core.numbers import read_numbers
from bayes_surv.core.problems import Problems
from bayes_surv.spec.model import Model


def with_earlier_events(
    model: Model, frame: pd.DataFrame, histories: Histories, problems: Problems
) -> Model:
    """Check the column that counts earlier events, or name it if a covariate proves to be it."""
    recurrent, *terminal = model.endpoints
    if recurrent.earlier_events is not None:
        series = column(frame, recurrent.earlier_events)
        problems.add(
            series.name,
            histories.any_row(_miscounts(read_numbers(series, problems), histories)),
            "a subject whose count of earlier events is wrong",
            "It must rise by 1 in the row after each event, and in no other.",
            droppable=False,
        )
        return model
    if not histories.recurs[histories.previous[histories.follows]].any():
        return model
    for name in (name for each in model.hazards for name in each.parsed.columns):
        numbers = read_numbers(column(frame, name), Problems(frame.index))
        if not _miscounts(numbers, histories).any():
            return model.replace(endpoints=[recurrent.replace(earlier_events=name), *terminal])
    return model


def _miscounts(numbers: Floats, histories: Histories) -> Bools:
    """Mark the rows whose number is not that of the row before, plus that row's event."""
    before = histories.previous
    return numbers != numbers[before] + (histories.recurs[before] & histories.follows)
