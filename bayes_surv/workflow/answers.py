"""Putting an analysis file's questions to its models: first to stand-ins, and then to the fits."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Protocol, Self

import pandas as pd

from bayes_surv.analysis.prediction.cohort_trace import CohortTrace, require_lines
from bayes_surv.analysis.prediction.request import FEWER_DRAWS
from bayes_surv.analysis.prediction.result import Prediction
from bayes_surv.api.fit import Fit
from bayes_surv.core.errors import DataError, ModelError
from bayes_surv.report.findings import Findings
from bayes_surv.spec.analysis import Analysis
from bayes_surv.spec.questions import HazardRatio, Question, Trace
from bayes_surv.workflow.forecast import Forecast
from bayes_surv.workflow.standardised import contrast, contrast_table, trace

_RATIO_COLUMNS = [
    "model",
    "quantity",
    "value",
    "time",
    "median",
    "mean",
    "lower",
    "upper",
    "p_below_1",
]


class Asking(Protocol):
    """Runs a task on the model of a name, and returns its result and the fit that gave it."""

    def __call__[T](self, name: str, what: str, task: Callable[[Fit], T]) -> tuple[T, Findings]: ...


@dataclass(frozen=True, eq=False)
class Plan:
    """The models that can answer each question. The first of them leads its results.

    `forecasts` hold each one's new rows. `contrasts` and `traces` follow the file's sections.
    """

    spec: Analysis
    forecasts: dict[str, Forecast]
    contrasts: list[list[str]]
    traces: list[list[str]]

    @classmethod
    def of(cls, spec: Analysis, fits: Mapping[str, Fit], note: Callable[[str], None]) -> Self:
        """Try every question on stand-ins. The first model must answer, and any named one."""

        def able[T](key: str, asked: Question, task: Callable[[Fit], T]) -> dict[str, T]:
            answers: dict[str, T] = {}
            for name in asked.model or fits:
                try:
                    with within(key):
                        answers[name] = task(fits[name])
                except (DataError, ModelError) as error:
                    if asked.model or not answers:
                        raise
                    note(f"The model {name} is left out of a result. {error}")
            return answers

        forecasts = {}
        if spec.predictions is not None:
            forecasts = able("predictions", spec.predictions, partial(_try_forecast, spec))
        for ratio in spec.hazard_ratios:
            with within("hazard_ratios"):
                _hazard_ratio(ratio, fits[spec.chosen(ratio.model)], progress=False)
        contrasts = [
            list(able("contrasts", own, partial(contrast, own, analysis=spec, progress=False)))
            for own in spec.contrasts
        ]
        traces = [
            list(able("cohort_traces", own, partial(_try_trace, spec, own)))
            for own in spec.cohort_traces
        ]
        return cls(spec, forecasts, contrasts, traces)

    def trace_file(self, index: int, model: str) -> str:
        """Return where in the run's folder a model's cohort trace goes."""
        number = f"-{index + 1}" if index else ""
        return f"tables/{model}.cohort-trace{number}.{self.spec.cohort_traces[index].format}"


@dataclass(eq=False)
class Answers:
    """What the fits gave.

    Attributes
    ----------
    leading, further : list of Prediction
        The results of the model that leads each question, and those of the others.
    about : list of str
        Sentences on whom the leading results are for, and by which model.
    predictions, contrasts, traces : dict
        By the model's name, in the file's order.
    side_by_side : list of list of Prediction
        Each contrast, by all its models.
    tables : dict
        By the stem of their files.
    """

    leading: list[Prediction] = field(default_factory=list)
    further: list[Prediction] = field(default_factory=list)
    about: list[str] = field(default_factory=list)
    predictions: dict[str, list[Prediction]] = field(default_factory=dict)
    contrasts: dict[str, list[Prediction]] = field(default_factory=dict)
    traces: dict[str, list[CohortTrace]] = field(default_factory=dict)
    side_by_side: list[list[Prediction]] = field(default_factory=list)
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)

    def predict(self, plan: Plan, ask: Asking, stated: Mapping[str, Fit], progress: bool) -> None:
        """Add each model's predictions for the new rows."""

        def task(name: str, fit: Fit) -> tuple[Forecast, list[Prediction]]:
            rows = plan.forecasts[name]
            if fit is not stated[name]:  # A refined model may read more columns of the new rows.
                rows = Forecast.of(rows.asked, fit, plan.spec)
            return rows, rows.predict(fit, progress)

        for index, name in enumerate(plan.forecasts):
            (rows, results), used = ask(name, "the predictions", partial(task, name))
            self.predictions[name] = results
            (self.further if index else self.leading).extend(results)
            table = rows.table(results)
            if len(plan.forecasts) > 1:
                self.tables[f"{name}.predictions"] = table
            if not index:
                self.tables["predictions"] = table
                self.about.append(f"{rows.about} Predicted by the model {used.name}.")

    def contrast(self, plan: Plan, ask: Asking, progress: bool) -> None:
        """Add each contrast, by each of its models."""
        lines = []
        for number, asked in enumerate(plan.spec.contrasts, 1):
            task = partial(contrast, asked, analysis=plan.spec, progress=progress)
            self.side_by_side.append([])
            for index, name in enumerate(plan.contrasts[number - 1]):
                result, used = ask(name, "a contrast", task)
                self.contrasts.setdefault(name, []).append(result)
                self.side_by_side[-1].append(result)
                (self.further if index else self.leading).append(result)
                lines.append((used.name, number, result))
                if not index:
                    assert result.comparison is not None
                    quantity = result.comparison.name
                    self._credit(plan, f"{quantity} by {asked.covariate}", name, used)
        if lines:
            self.tables["contrasts"] = contrast_table(lines)

    def compare_hazards(self, plan: Plan, ask: Asking, progress: bool) -> None:
        """Add each hazard ratio."""
        tables = []
        for asked in plan.spec.hazard_ratios:
            name = plan.spec.chosen(asked.model)
            task = partial(_hazard_ratio, asked, progress=progress)
            ratio, used = ask(name, "a hazard ratio", task)
            self.leading.append(ratio)
            tables.append(ratio.table.assign(model=used.name, quantity=ratio.label))
            assert ratio.comparison is not None
            self._credit(plan, ratio.comparison.name, name, used)
        if tables:
            self.tables["hazard-ratios"] = pd.concat(tables).filter(_RATIO_COLUMNS)

    def trace(self, plan: Plan, ask: Asking, progress: bool) -> Iterator[tuple[str, pd.DataFrame]]:
        """Add each cohort trace, and yield the name of its file with its table."""
        for index, asked in enumerate(plan.spec.cohort_traces):
            task = partial(trace, asked, analysis=plan.spec, progress=progress)
            for name in plan.traces[index]:
                result, _ = ask(name, "a cohort trace", task)
                self.traces.setdefault(name, []).append(result)
                yield plan.trace_file(index, name), result.wide if asked.wide else result.table

    def _credit(self, plan: Plan, result: str, name: str, used: Findings) -> None:
        """Say whose a result is, unless it can only be one model's."""
        if len(plan.spec.models) > 1 or used.name != name:
            self.about.append(f"{result}: by the model {used.name}.")


@contextmanager
def within(key: str) -> Iterator[None]:
    """Say in which part of the analysis file an error lies."""
    try:
        yield
    except (DataError, ModelError) as error:
        raise type(error)(f"In `{key}`: {error}", options=error.options) from None


def _try_forecast(spec: Analysis, fit: Fit) -> Forecast:
    assert spec.predictions is not None
    forecast = Forecast.of(spec.predictions, fit, spec)
    forecast.predict(fit, progress=False)
    return forecast


def _try_trace(spec: Analysis, asked: Trace, fit: Fit) -> None:
    """Refuse a trace that would be too long with the draws of the real fit."""
    settings = fit.fitted.settings
    draws = min(asked.draws or FEWER_DRAWS, settings.chains * settings.draws)
    require_lines(draws * trace(asked, fit, spec, progress=False).draws[0].size)


def _hazard_ratio(asked: HazardRatio, fit: Fit, progress: bool) -> Prediction:
    arguments = (asked.covariate, asked.values, asked.times or None, asked.endpoint)
    return fit.hazard_ratio(*arguments, progress=progress, waning=asked.waning)
