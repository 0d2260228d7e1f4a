"""What running an analysis file returns, and how that prints."""

from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from bayes_surv.analysis.checks.check import Check
from bayes_surv.analysis.forecasting.backtested import Backtest
from bayes_surv.analysis.forecasting.result import Forecast
from bayes_surv.analysis.prediction.cohort_trace import CohortTrace
from bayes_surv.analysis.prediction.families import Families
from bayes_surv.analysis.prediction.result import Prediction
from bayes_surv.analysis.prediction.scores import Scores
from bayes_surv.analysis.robustness import Sensitivity
from bayes_surv.analysis.subgroups import Subgroups
from bayes_surv.analysis.summary import dropped_notes
from bayes_surv.analysis.trials.surrogacy import Surrogacy
from bayes_surv.api.fit import Fit
from bayes_surv.core.result import Result
from bayes_surv.core.table_result import TableResult
from bayes_surv.workflow.folder import REPORT
from bayes_surv.workflow.refinement import Refinement
from bayes_surv.workflow.run_advice import (
    check_lines,
    model_tables,
    previous_lines,
    result_lines,
    step_lines,
)


@dataclass(eq=False, repr=False)
class Run:
    """The results of an analysis file, all of which are also in `folder`.

    `fits`, `checks`, `refinements` and `surrogacy` are by model name; a refined model's fit is the
    refined one. `predictions` are the leading model's, then its contrasts, and last the hazard
    ratios. `predictions_by_model`, `contrasts` and `cohort_traces` hold a list for each model.
    `forecasts` and `scores` are by model, and `scenarios` by model and then by name.
    `previous` sets each model's forecast of an earlier run beside what has happened since.
    What was not asked for is None or empty.
    `notes` say how the data were read, and what in them may be a mistake. `finding` holds
    the lines of the report's main finding, unless that is a forecast.
    """

    folder: Path
    fits: dict[str, Fit] = field(default_factory=dict)
    checks: dict[str, Check] = field(default_factory=dict)
    comparison: TableResult | None = None
    predictions: list[Prediction] = field(default_factory=list)
    sensitivity: Sensitivity | None = None
    notes: tuple[str, ...] = ()
    refinements: dict[str, Refinement] = field(default_factory=dict)
    surrogacy: dict[str, list[Surrogacy]] = field(default_factory=dict)
    predictions_by_model: dict[str, list[Prediction]] = field(default_factory=dict)
    contrasts: dict[str, list[Prediction]] = field(default_factory=dict)
    cohort_traces: dict[str, list[CohortTrace]] = field(default_factory=dict)
    families: Families | None = None
    forecasts: dict[str, Forecast] = field(default_factory=dict)
    scenarios: dict[str, dict[str, Forecast]] = field(default_factory=dict)
    scores: dict[str, Scores] = field(default_factory=dict)
    backtest: Backtest | None = None
    finding: tuple[str, ...] = ()
    subgroups: list[Subgroups] = field(default_factory=list)
    previous: dict[str, pd.DataFrame] = field(default_factory=dict)

    @property
    def report(self) -> Path:
        """The HTML page."""
        return self.folder / REPORT

    @property
    def converged(self) -> bool:
        """Whether every model, family, subgroup analysis and sensitivity variant converged."""
        failed = any(one.failures for one in (self.sensitivity, *self.subgroups) if one)
        fits = [*self.fits.values(), *(self.families.fits.values() if self.families else ())]
        fits += self.backtest.fits.values() if self.backtest else ()
        return not failed and all(fit.diagnostics().passed for fit in fits)

    def __repr__(self) -> str:
        lines = [f"Note: {note}" for note in self.notes]
        for name, fit in self.fits.items():
            check = self.checks.get(name)
            refinement = self.refinements.get(name)
            notes = [*(step_lines(refinement) if refinement else ()), *fit.diagnostics().notes]
            notes += dropped_notes(fit.fitted)
            notes += check_lines(check, refinement is not None) if check else ()
            if fit.diagnostics().passed:
                notes += [f"{one.title}. {one.finding}" for one in self.surrogacy.get(name, ())]
            lines += [f"Model {name}", *(f"  {note}" for note in notes)]
            if tables := model_tables(name, check, refinement):
                lines += ["", "\n\n".join(tables), ""]
        if self.comparison is not None:
            lines.append(f"{self.comparison.title}: {', '.join(self.comparison.index)}")
        results: list[tuple[Result, str]] = [(result, "") for result in self.predictions]
        traces = [(name, trace) for name, each in self.cohort_traces.items() for trace in each]
        for name, answer in (*traces, *self.forecasts.items(), *self.scores.items()):
            results.append((answer, f", by the model {name}"))
        results += [(found, "") for found in self.subgroups]
        # A result repeats its fit's verdict and doubts.
        shown = {warning for fit in self.fits.values() for warning in fit.fitted.warnings}
        lines += result_lines(results, shown)
        for name, table in self.previous.items():
            lines += previous_lines(name, table)
        if self.backtest is not None:
            lines.append(repr(self.backtest))
        if self.families is not None:
            lines += [self.families.title, *(f"  {note}" for note in self.families.notes)]
        if self.sensitivity is not None:
            lines += [f"Sensitivity, {note}" for note in self.sensitivity.notes]
        if self.finding:
            lines += ["Main finding", *(f"  {line}" for line in self.finding)]
        return "\n".join([*lines, f"Report: {self.report}"])
