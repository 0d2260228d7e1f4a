"""Putting the record of a question to a fit, as a run and the commands both do."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import pandas as pd

from bayes_surv.analysis.forecasting.result import Forecast
from bayes_surv.analysis.prediction.cohort_trace import CohortTrace
from bayes_surv.analysis.prediction.profiles import profiles
from bayes_surv.analysis.prediction.result import Prediction
from bayes_surv.api.fit import Fit
from bayes_surv.core.errors import DataError, ModelError
from bayes_surv.spec.questions import ForecastQuestion, Standardised
from bayes_surv.tables.read import read_table
from bayes_surv.workflow.analysis_file import Analysis
from bayes_surv.workflow.asked_rows import as_analysed, read_rows


def by_model[T](
    names: Iterable[str],
    task: Callable[[str], T],
    left_out: Callable[[str, Exception], None] | None,
) -> dict[str, T]:
    """Return each model's answer, by name.

    The first must have one. So must the others, unless there is `left_out` to tell of them.
    """
    answers: dict[str, T] = {}
    for name in names:
        try:
            answers[name] = task(name)
        except (DataError, ModelError) as error:
            if left_out is None or not answers:
                raise
            left_out(name, error)
    return answers


def standardised[T: Prediction | CohortTrace](
    method: Callable[..., T],
    asked: Standardised,
    analysis: Analysis | None,
    progress: bool,
    fit: Fit,
) -> T:
    """Return what a `method` of `Fit` gives over the population that a question names."""
    population: Any = None
    if asked.profile is not None:
        population = profiles({"The profile": asked.profile})
    elif asked.population:
        population = read_rows(asked.population, asked.columns, fit, analysis)
        if "landmark" in asked.arguments:  # The rows' histories are then read too.
            population, _ = as_analysed(population, analysis, "refuse")
    return method(fit, **asked.arguments | {"population": population}, progress=progress)


def lines_of(result: Prediction, **labels: Any) -> pd.DataFrame:
    """Return a result's table with columns for its `quantity` and some other `labels`.

    A column of `by` keeps its name, so a label of the same name gets "_name" after it.
    """
    table = result.table
    labels["quantity"] = result.label
    return table.assign(**{f"{key}_name" if key in table else key: labels[key] for key in labels})


def with_arrivals_read(asked: ForecastQuestion) -> ForecastQuestion:
    """Return the question with the table of arrivals in place of its file, if it names one."""
    is_file = isinstance(asked.arrivals, Path)
    return asked.replace(arrivals=read_table(asked.arrivals)) if is_file else asked


def forecasts(
    asked: ForecastQuestion, fit: Fit, rows: pd.DataFrame, progress: bool
) -> tuple[Forecast, dict[str, Forecast]]:
    """Return the forecast, and each scenario's contrast with it."""
    asked = with_arrivals_read(asked)

    def under(scenario: dict[str, Any]) -> Forecast:
        changed = asked.replace(paths=(asked.paths or {}) | scenario)
        return fit.forecast(rows, **changed.arguments, progress=progress)

    plain = under({})
    return plain, {name: under(paths).contrast(plain) for name, paths in asked.scenarios.items()}
