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
from bayes_surv.core.result import Result, as_text
from bayes_surv.core.table_result import TableResult
from bayes_surv.workflow.folder import REPORT
from bayes_surv.workflow.refinement import Refinement
from bayes_surv.workflow.run_advice import (
    check_lines,
    model_tables,
    previous_lines,
    result_lines,
    under,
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
        for name in self.fits:
            lines += self._model_lines(name)
        if self.comparison is not None:
            lines.append(f"{self.comparison.title}: {', '.join(self.comparison.index)}")
        results: list[tuple[Result, str]] = [(result, "") for result in self.predictions]
        traces = [(name, trace) for name, each in self.cohort_traces.items() for trace in each]
        for name, answer in (*traces, *self.forecasts.items(), *self.scores.items()):
            results.append((answer, f", by the model {name}"))
        refitted = (*self.subgroups, self.families, self.sensitivity)
        results += [(result, "") for result in refitted if result]
        # A result repeats its fit's verdict and doubts.
        shown = {warning for fit in self.fits.values() for warning in fit.fitted.warnings}
        lines += result_lines(results, shown)
        for name, table in self.previous.items():
            lines += previous_lines(name, table)
        if self.backtest:
            lines.append(repr(self.backtest))
        if self.finding:
            lines += under("Main finding", self.finding)
        return "\n".join([*lines, f"Report: {self.report}"])

    def _model_lines(self, name: str) -> list[str]:
        """Return how a model's fit, checks and refinement went, and what to try next."""
        fitted = self.fits[name].fitted
        check, refinement = self.checks.get(name), self.refinements.get(name)
        notes = [*fitted.diagnostics.notes, *dropped_notes(fitted)]
        if check:
            notes += check_lines(check, name in self.refinements)
        if fitted.diagnostics.passed:
            notes += [f"{one.title}. {one.finding}" for one in self.surrogacy.get(name, ())]
        lines = under(f"Model {name}", notes)
        tables = model_tables(name, check, refinement)
        if refinement:
            lines += [
                "",
                as_text(refinement.title, refinement.caveats, refinement.table),
            ]
        return [*lines, "", "\n\n".join(tables), ""] if tables else lines
