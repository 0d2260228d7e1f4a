"""Following the checks' remedies to a model that fits."""

import datetime as dt
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import zip_longest
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayes_surv.analysis.checks.check import Check
from bayes_surv.analysis.checks.groups import groupings
from bayes_surv.analysis.loo import loo
from bayes_surv.analysis.prediction.result import Prediction
from bayes_surv.analysis.prediction.scores import Scores
from bayes_surv.analysis.ranking import difference
from bayes_surv.analysis.robustness import Sensitivity
from bayes_surv.analysis.subgroups import Subgroups
from bayes_surv.api.fit import Fit
from bayes_surv.api.fitting import before_fitting, fit_prepared, warn_unless_converged
from bayes_surv.components.component import count, given
from bayes_surv.core.arrays import Floats
from bayes_surv.core.errors import ModelError
from bayes_surv.core.progress import tracked
from bayes_surv.core.result import Result
from bayes_surv.core.table_result import TableResult
from bayes_surv.core.tidy import HAZARD_RATIO, stacked
from bayes_surv.data.prepare import Prepared, prepare
from bayes_surv.inference.fitted import FittedModel
from bayes_surv.inference.refits import as_executor
from bayes_surv.inference.settings import Settings
from bayes_surv.report.ratios import plot_both, with_time_ratios
from bayes_surv.spec.model import Model
from bayes_surv.spec.python_source import source
from bayes_surv.spec.questions import Reporting
from bayes_surv.workflow.dry_run import stand_in

STATED = "the stated model"


@dataclass(frozen=True, eq=False, repr=False)
class Refinement(Result):
    """The steps from a stated model to the one that fits best.

    Attributes
    ----------
    table : pandas.DataFrame
        One row per fit: the `change`, its leave-one-out `elpd`, the `gain` over the model before
        it with its standard error, whether it `converged` and was `kept`, and if so how many of its
        checks failed. A stated model that passes needs no elpd.
    fit, check : Fit, Check
        The last fit that was kept, and its checks.
    stated, stated_check : Fit, Check
        The same for the model as it was stated.
    capped : bool
        Whether the search stopped at `max_fits`.
    """

    table: pd.DataFrame
    fit: Fit
    check: Check
    stated: Fit
    stated_check: Check
    capped: bool

    @property
    def passed(self) -> bool:
        """Whether the fit converged and passes its checks."""
        return self.check.passed and self.fit.diagnostics().passed

    @property
    def changed(self) -> bool:
        """Whether any step was kept."""
        return self.fit is not self.stated

    @property
    def model(self) -> Model:
        """The refined model as one would state it, without the cut points of this table."""
        resolved = self.fit.fitted.resolved
        return resolved.stated or resolved.model

    @property
    def code(self) -> str:
        """The Python code that makes the refined model."""
        return source(self.model)

    @property
    def effects(self) -> pd.DataFrame:
        """The ratios of the stated and the refined model. `meaning` says if one is a time ratio."""
        columns = ["endpoint", "kind", "term", "period", "meaning", *HAZARD_RATIO, "time_ratio"]
        fits = {"stated": self.stated, "refined": self.fit}
        tables = {
            name: with_time_ratios(fit.summary()).filter(columns) for name, fit in fits.items()
        }
        return stacked(tables, "model").dropna(subset="hr", ignore_index=True)

    @property
    def title(self) -> str:
        outcome = "passes its checks" if self.check.passed else "STILL FAILS its checks"
        return f"Refinement: the {'refined' if self.changed else 'stated'} model {outcome}"

    @property
    def caveats(self) -> list[str]:
        """Why the search stopped short, and what it costs to choose a model so."""
        caveats = []
        if self.capped:
            caveats.append("The search stopped at max_fits. Raise it to try more remedies.")
        elif not self.check.passed:
            caveats.append("Leave-one-out supports no further remedy.")
        if self.changed:
            caveats.append(
                "The model was chosen after looking at the data, so its intervals are somewhat too "
                "narrow. Report the stated model's effects beside it."
            )
        return caveats

    @property
    def notes(self) -> Sequence[str]:
        where = (
            "See .check.results for what stands, .effects for the ratios and .code for the model."
        )
        return [*self.check.warnings, *self.check.failures, *self.caveats, where]

    def plot(self, ax: Any = None) -> Any:
        """Draw the hazard ratios of both models. One that changes with time is averaged."""
        table = self.effects
        if table.empty:
            raise ModelError("The models have no covariates, so no hazard ratio to draw.")
        return plot_both(table[table["period"] == ""], ax)

    def report(
        self,
        path: str | Path,
        *,
        title: str | None = None,
        question: str | None = None,
        effect: str | None = None,
        endpoint: str | None = None,
        as_of: str | dt.date | None = None,
        names: Mapping[str, str | Mapping[str, Any]] | None = None,
        comparison: TableResult | None = None,
        predictions: Prediction | Iterable[Prediction] = (),
        sensitivity: Sensitivity | None = None,
        subgroups: Subgroups | Iterable[Subgroups] = (),
        scores: Scores | None = None,
        figures: str | Path | None = None,
    ) -> Path:
        """Write the refined fit's report, with the steps and the stated model's effects.

        It shows the checks that the search ran. The options are those of `Fit.report`.
        """
        from bayes_surv.report.findings import Findings, RefinementSteps
        from bayes_surv.report.one_fit import write_report

        about = given(question=question, effect=effect, endpoint=endpoint, as_of=as_of, names=names)
        stated = Findings.of("", self.stated.fitted)
        return write_report(
            self.fit.fitted,
            path,
            title=title,
            asked=Reporting.of(about),
            checks=self.check,
            comparison=comparison,
            predictions=predictions,
            sensitivity=sensitivity,
            subgroups=subgroups,
            scores=scores,
            figures=figures,
            steps=RefinementSteps(stated, self.table, self.capped),
        )


def refine(
    model: Model,
    data: Any,
    *,
    by: Any = None,
    max_fits: int = 10,
    replicates: int = 1000,
    seed: int | None = None,
    executor: Any = None,
    keep: str | Iterable[str] = (),
    progress: bool = True,
    **sampling: Any,
) -> Refinement:
    """Fit a model, and change it as its failed checks suggest until they pass.

    Each round fits the first untried remedy of every failed check. The best of these is kept if it
    converges and has a higher leave-one-out elpd than the model so far. The search ends when the
    checks pass, when no remedy is left, or at `max_fits`.

    Parameters
    ----------
    model : Model
    data : DataFrame
    by, replicates
        As for `Fit.check`.
    max_fits : int
        The most models to fit, with the stated one. Leave-one-out's own refits do not count.
    seed : int, optional
    executor : concurrent.futures.Executor or distributed.Client, optional
        Runs the fits of a round side by side. The result is that of a serial run.
    keep, progress, **sampling
        As for `fit`.
    """
    max_fits = count("max_fits", max_fits, 1, 1000)
    settings = Settings.of(seed, **sampling)
    executor = as_executor(executor)
    made = prepare(model, data)
    groupings(stand_in(made, settings).fitted, by)  # A mistake in `by` shows before any sampling.
    stated = Fit(fit_prepared(made, settings, before_fitting(made, keep), progress))
    check = partial(Fit.check, by=by, replicates=replicates, progress=progress)
    refinement = refine_fit(stated, data, check, max_fits, executor, progress)
    warn_unless_converged(refinement.fit.fitted)
    return refinement


def refine_fit(
    stated: Fit,
    data: Any,
    check: Callable[[Fit], Check],
    max_fits: int,
    executor: Any,
    progress: bool,
) -> Refinement:
    """Refine a finished fit of `data`, with its seed and settings. `check` checks each kept fit."""
    fit, fitted = stated, stated.fitted
    first = checked = check(fit)
    best = np.array(np.nan) if checked.passed else _elpd(fitted, executor, progress)
    converged = fitted.diagnostics.passed
    failed: float = len(checked.failures)
    steps = [_Step(0, STATED, best.sum(), np.nan, np.nan, converged, True, failed)]
    tried = {fitted.resolved.stated}
    fit_and_score = partial(_fit_and_score, fitted.settings, fitted.data.keep)
    while not checked.passed and len(steps) < max_fits:
        remedies = _next_round(checked, fit.fitted, data, tried)[: max_fits - len(steps)]
        if not remedies:
            break
        changes, prepared = zip(*remedies, strict=True)
        running = (executor.map if executor else map)(fit_and_score, prepared)
        results = list(tracked(running, "Trying remedies", len(prepared), progress))
        before = best
        usable = [(elpd - before).sum() * fitted.diagnostics.passed for fitted, elpd in results]
        winner = np.argmax(usable) if max(usable) > 0 else None
        for index, (fitted, elpd) in enumerate(results):
            if kept := index == winner:
                fit, best = Fit(fitted), elpd
                checked = check(fit)
            gain = elpd - before
            scores = elpd.sum(), gain.sum(), np.sqrt(len(gain) * gain.var())
            failed = len(checked.failures) if kept else np.nan
            converged = fitted.diagnostics.passed
            steps.append(_Step(len(steps), changes[index], *scores, converged, kept, failed))
    capped = not checked.passed and len(steps) >= max_fits
    return Refinement(pd.DataFrame(steps), fit, checked, stated, first, capped)


class _Step(NamedTuple):
    """A row of a refinement's table."""

    step: int
    change: str
    elpd: float
    gain: float
    gain_se: float
    converged: bool
    kept: bool
    failed_checks: float


def _next_round(
    checked: Check, fitted: FittedModel, data: Any, tried: set[Model | None]
) -> list[tuple[str, Prepared]]:
    """Return each failed check's first remedy that is not yet `tried`: in words, and prepared."""
    for choices in zip_longest(*checked.choices):
        found = []
        for remedy in filter(None, choices):
            if remedy.model in tried:
                continue
            tried.add(remedy.model)
            made = prepare(remedy.model, data)
            # Leave-one-out cannot judge another reading of the data, such as a composite's.
            if not difference(fitted.resolved, fitted.data.fitted, made.resolved, made.subjects):
                found.append((remedy.change, made))
        if found:
            return found
    return []


def _fit_and_score(
    settings: Settings, keep: tuple[str, ...], made: Prepared
) -> tuple[FittedModel, Floats]:
    fitted = fit_prepared(made, settings, keep, False)
    return fitted, _elpd(fitted, None, False)


def _elpd(fitted: FittedModel, executor: Any, progress: bool) -> Floats:
    """Return each subject's leave-one-out log density."""
    return loo(fitted, "subject", None, executor, None, progress).table["elpd"].to_numpy()
