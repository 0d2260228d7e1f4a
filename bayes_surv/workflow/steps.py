"""The steps of a run that follow its fits: one function for each section that asks for a result.

A step takes a `Stage` and its section, and adds its results to the stage. Every step runs twice.
The rehearsal comes before the first fit and is given stand-ins, so that it raises whatever the real
step would. A step that makes fits of its own only prepares them in the rehearsal.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import pandas as pd

from bayes_surv.analysis.prediction.cohort_trace import require_lines
from bayes_surv.analysis.prediction.request import FEWER_DRAWS
from bayes_surv.analysis.prediction.result import Prediction
from bayes_surv.analysis.ranking import require_comparable
from bayes_surv.api.fit import Fit
from bayes_surv.core.errors import DataError, ModelError
from bayes_surv.core.table_result import TableResult
from bayes_surv.report.findings import Findings
from bayes_surv.spec import questions
from bayes_surv.spec.sections import within
from bayes_surv.tables.write import write_table
from bayes_surv.workflow.analysis_file import Analysis
from bayes_surv.workflow.answers import by_model, forecasts, lines_of, standardised
from bayes_surv.workflow.backtesting import PreparedBacktest, backtest
from bayes_surv.workflow.comparison import compare
from bayes_surv.workflow.families import PreparedFamilies, compare_families
from bayes_surv.workflow.folder import Folder
from bayes_surv.workflow.loading import load_rows, table_notes
from bayes_surv.workflow.predictions import RowsToPredict
from bayes_surv.workflow.revenue import revenue_at_risk
from bayes_surv.workflow.run_result import Run
from bayes_surv.workflow.sensitivity import sensitivity
from bayes_surv.workflow.subgroups import subgroups


class Answer[T](NamedTuple):
    """A result, with the name under which the report shows the fit that gave it."""

    result: T
    credit: str


@dataclass(eq=False)
class Stage:
    """What the steps of a run work with, and what they have found so far.

    Attributes
    ----------
    run : Run
        Has the fits, and gathers the results.
    stated : dict
        The fits of the models as the file states them, where `run` may have refined ones.
    sampling, refits : dict
        The options of further fits, and the `executor` and `folder` of refits; with `progress`.
    note, say : callable
        They take sentences: for the run's notes, and on its progress.
    folder : Folder or None
        None in the rehearsal.
    left_out : set
        The questions, by `id`, and the models that the rehearsal found unable to answer them.
    findings : dict
        What the report shows of each fit, by its `credit`.
    tables : dict
        By the stem of their files.
    page : dict
        Fields of the report's `Contents` that `run` lacks.
    credits : list of str
        Sentences on whom the leading predictions are for, and by which model.
    """

    spec: Analysis
    table: pd.DataFrame
    run: Run
    stated: dict[str, Fit]
    sampling: dict[str, Any]
    refits: dict[str, Any]
    note: Callable[..., None]
    say: Callable[..., None] = lambda *_: None
    progress: bool = False
    folder: Folder | None = None
    left_out: set[tuple[int, str]] = field(default_factory=set)
    findings: dict[str, Findings] = field(default_factory=dict)
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)
    page: dict[str, Any] = field(default_factory=lambda: {"further": [], "contrasts": []})
    credits: list[str] = field(default_factory=list)

    @property
    def rehearsing(self) -> bool:
        """Whether the fits are stand-ins."""
        return self.folder is None

    def refitting(self, asked: questions.Question) -> dict[str, Any]:
        """Return the arguments of a question's function that makes fits of its own."""
        return asked.arguments | self.sampling | self.refits

    def ask[T](self, name: str, what: str, task: Callable[[Fit], T]) -> Answer[T]:
        """Return one model's answer: the stated model's, if a refined one refuses."""
        fit = self.run.fits[name]
        try:
            return Answer(task(fit), name)
        except (DataError, ModelError) as error:
            if fit is self.stated[name]:
                raise
            self.note(f"For {what}, the stated model {name} stands in for the refined one: {error}")
        return Answer(task(self.stated[name]), f"{name} as stated")

    def ask_each[T](
        self, asked: questions.Question, what: str, task: Callable[[Fit], T]
    ) -> dict[str, Answer[T]]:
        """Return the answers of the models that a question names, or else of all that have one."""

        def leave_out(name: str, error: Exception) -> None:
            self.left_out.add((id(asked), name))
            self.note(f"The model {name} is left out of {what}. {error}")

        names = asked.model or [key for key in self.stated if (id(asked), key) not in self.left_out]
        answer = partial(self.ask, what=what, task=task)
        return by_model(names, answer, None if asked.model else leave_out)

    def standardise(
        self, method: Callable[..., Any], asked: questions.Standardised, what: str
    ) -> dict[str, Answer[Any]]:
        """Return what a `method` of `Fit` gives over a population, as `ask_each` does."""
        task = partial(standardised, method, asked, self.spec, self.progress)
        return self.ask_each(asked, what, task)

    def show(self, answers: Mapping[str, Answer[Prediction]], **labels: Any) -> pd.DataFrame:
        """Add a contrast or a ratio to the page, led by the first model's. Return its lines."""
        (name, (leading, credit)), *others = answers.items()
        self.run.predictions.append(leading)
        self.page["further"] += [answer.result for _, answer in others]
        if len(self.stated) > 1 or credit != name:
            assert leading.comparison is not None
            self.credits.append(f"{leading.comparison.name}: by the model {credit}.")
        return pd.concat(
            lines_of(result, model=model, **labels) for result, model in answers.values()
        )


def _comparison(stage: Stage, asked: questions.ComparisonQuestion) -> None:
    if stage.rehearsing or len(stage.stated) < 2:
        return
    stage.say("Comparing the models")
    comparison, reasons = _compare(stage.run.fits, asked.stated() | stage.refits)
    stage.say(*reasons)
    stage.run.comparison = comparison
    stage.page["not_compared"] = reasons
    if comparison is not None:
        stage.tables["comparison"] = comparison.table


def _compare(
    fits: dict[str, Fit], options: Mapping[str, Any]
) -> tuple[TableResult | None, list[str]]:
    """Compare the largest set of fits that can be compared, and say why the others cannot."""

    def obstacle(one: str, other: str) -> str:
        try:
            require_comparable({name: fits[name].fitted for name in (one, other)})
        except ModelError as error:
            return str(error)
        return ""

    obstacles = min(
        ({other: obstacle(one, other) for other in fits} for one in fits),
        key=lambda by_model: sum(map(bool, by_model.values())),
    )
    alike = {name: fits[name] for name, why in obstacles.items() if not why}
    reasons = [why for why in obstacles.values() if why]
    try:
        return compare(alike, **options) if len(alike) > 1 else None, reasons
    except ModelError as error:  # An exact refit failed, which need not cost the other results.
        return None, [*reasons, error.args[0]]


def _predictions(stage: Stage, asked: questions.PredictionsQuestion) -> None:
    stage.say("Predicting")

    def predict(fit: Fit) -> tuple[RowsToPredict, list[Prediction]]:
        rows = RowsToPredict.of(asked, fit, stage.spec)
        return rows, rows.predict(fit, stage.progress)

    answers = stage.ask_each(asked, "the predictions", predict)
    for index, (name, ((rows, results), credit)) in enumerate(answers.items()):
        stage.run.predictions_by_model[name] = results
        table = rows.table(results)
        if len(answers) > 1:
            stage.tables[f"{name}.predictions"] = table
        if index:
            stage.page["further"] += results
            continue
        stage.run.predictions += results
        stage.tables["predictions"] = table
        stage.credits.append(rows.about)
        if len(stage.stated) > 1 or credit != name:
            stage.credits.append(f"Predicted by the model {credit}.")
        if asked.file:
            stage.note(*table_notes(rows.rows, f"{asked.file}: "))


def _contrasts(stage: Stage, sections: list[questions.ContrastQuestion]) -> None:
    tables = []
    for number, asked in enumerate(sections, 1):
        answers = stage.standardise(Fit.contrast, asked, "a contrast")
        tables.append(stage.show(answers, contrast=number))
        stage.page["contrasts"].append([result for result, _ in answers.values()])
        for name, (result, _) in answers.items():
            stage.run.contrasts.setdefault(name, []).append(result)
    stage.tables["contrasts"] = _as_one(tables, sections)


def _hazard_ratios(stage: Stage, sections: list[questions.HazardRatioQuestion]) -> None:
    tables = []
    for asked in sections:
        named = asked.replace(model=asked.model or stage.spec.chosen(asked))
        tables.append(stage.show(stage.standardise(Fit.hazard_ratio, named, "a hazard ratio")))
    stage.tables["hazard-ratios"] = _as_one(tables, sections)


def _as_one(tables: list[pd.DataFrame], sections: list[Any]) -> pd.DataFrame:
    """Return the tables of some sections as one, led by the columns that tell its lines apart."""
    table = pd.concat(tables, ignore_index=True)
    segments = [name for asked in sections for name in asked.by or ()]
    leading = ["model", "contrast", "quantity", *segments, "value", "time", "state"]
    return table.filter(dict.fromkeys([*leading, *table]))


def _cohort_traces(stage: Stage, sections: list[questions.TraceQuestion]) -> None:
    for number, asked in enumerate(sections, 1):
        traces = stage.standardise(Fit.cohort_trace, asked, "a cohort trace")
        for name, (trace, _) in traces.items():
            stage.run.cohort_traces.setdefault(name, []).append(trace)
            if stage.folder is None:  # A stand-in has fewer draws than the fit will.
                settings = stage.stated[name].fitted.settings
                draws = min(asked.draws or FEWER_DRAWS, settings.chains * settings.draws)
                require_lines(draws * trace.draws[0].size)
                continue
            stem = _numbered("cohort-trace", number)
            file = stage.folder.file(f"tables/{name}.{stem}.{asked.format}")
            write_table(trace.wide if asked.wide else trace.table, file)


def _numbered(stem: str, number: int) -> str:
    return f"{stem}-{number}" if number > 1 else stem


def _forecast(stage: Stage, asked: questions.ForecastQuestion) -> None:
    stage.say("Forecasting")

    def forecast(fit: Fit) -> tuple[Any, ...]:
        made, scenarios = forecasts(asked, fit, stage.table, stage.progress)
        at_risk = None if stage.rehearsing else revenue_at_risk(asked, fit, stage.table, made)
        return made, scenarios, at_risk

    stage.page["at_risk"] = {}
    for name, answer in stage.ask_each(asked, "the forecast", forecast).items():
        stage.run.forecasts[name], stage.run.scenarios[name], at_risk = answer.result
        if at_risk:
            stage.page["at_risk"][name] = at_risk


def _scores(stage: Stage, asked: questions.ScoreQuestion) -> None:
    stage.say("Scoring")
    held_out = asked.file and load_rows(stage.spec, asked.file)
    score = partial(Fit.score, new=held_out, **asked.arguments, **stage.refits)
    for name, (scores, _) in stage.ask_each(asked, "the scores", score).items():
        stage.run.scores[name] = scores


def _subgroups(stage: Stage, sections: list[questions.SubgroupsQuestion]) -> None:
    stage.say("Fitting the subgroups")
    for number, asked in enumerate(sections, 1):
        model = stage.spec.models[stage.spec.chosen(asked)]
        found = subgroups(model, stage.table, **stage.refitting(asked))
        stage.run.subgroups.append(found)
        stage.tables[_numbered("subgroups", number)] = found.lines


def _backtest(stage: Stage, asked: questions.BacktestQuestion) -> None:
    models = {name: stage.spec.models[name] for name in asked.model or stage.spec.models}
    if stage.rehearsing:
        PreparedBacktest.of(models, stage.table, **asked.arguments)
        return
    stage.say("Fitting the models as of earlier dates")
    stage.run.backtest = backtest(models, stage.table, **asked.arguments | stage.sampling)


def _families(stage: Stage, asked: questions.FamiliesQuestion) -> None:
    name = stage.spec.chosen(asked)
    model = stage.spec.models[name]
    if stage.rehearsing:
        refused = PreparedFamilies.of(model, stage.table, **asked.arguments).failures
        stage.note(*(f"The family {family} is left out. {why}" for family, why in refused.items()))
        return
    stage.say("Fitting the families of baseline")
    families = compare_families(model, stage.table, **stage.refitting(asked))
    stage.run.families = families
    stage.page["families_of"] = name
    stage.tables |= {"families": families.table, "family-curves": families.curves}


def _sensitivity(stage: Stage, asked: questions.SensitivityQuestion) -> None:
    stage.say("Fitting the variants of the sensitivity analysis")
    name = stage.spec.chosen(asked)

    def vary(fit: Fit) -> Any:
        refined = fit is not stage.stated[name]
        model = stage.run.refinements[name].model if refined else stage.spec.models[name]
        return sensitivity(model, stage.table, **stage.refitting(asked))

    varied, credit = stage.ask(name, "the sensitivity analysis", vary)
    stage.run.sensitivity = varied
    stage.page["varied"] = stage.findings.get(credit)
    stage.tables["sensitivity"] = varied.table


#: Each step by its section of the analysis file, in the order of a run.
STEPS: dict[str, Callable[[Stage, Any], None]] = {
    "comparison": _comparison,
    "predictions": _predictions,
    "contrasts": _contrasts,
    "hazard_ratios": _hazard_ratios,
    "cohort_traces": _cohort_traces,
    "subgroups": _subgroups,
    "forecast": _forecast,
    "scores": _scores,
    "backtest": _backtest,
    "families": _families,
    "sensitivity": _sensitivity,
}


def take_steps(stage: Stage) -> None:
    """Take the step of each section that the analysis file has."""
    for key, step in STEPS.items():
        if asked := getattr(stage.spec, key):
            with within(key):
                step(stage, asked)
