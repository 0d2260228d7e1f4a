"""The commands `contrast`, `hazard-ratio`, `cohort-trace`, `forecast` and `score`."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import bayes_surv as bs
from bayes_surv.cli.options import NewAsOf, Overwrite
from bayes_surv.cli.saved_fits import (
    AnalysisFile,
    Answer,
    Fits,
    SavedFits,
    TableFile,
    analysis_at,
    asks,
    headings,
    stated,
)
from bayes_surv.spec.advice import in_file_terms
from bayes_surv.spec.questions import (
    ContrastQuestion,
    ForecastQuestion,
    HazardRatioQuestion,
    Question,
    ScoreQuestion,
    TraceQuestion,
)

if TYPE_CHECKING:
    import pandas as pd

    from bayes_surv.workflow.analysis_file import Analysis


@asks(ContrastQuestion)
def contrast(
    fit: Fits, flags: dict[str, Any], out: TableFile = None, overwrite: Overwrite = False
) -> None:
    """Give standardised differences from the first value, into contrasts.csv by default."""
    asked = ContrastQuestion.of(flags)
    saved = SavedFits.load(fit, asked, out, "contrasts.csv", overwrite, asked.population)
    saved.answer("Contrasts", partial(_compare_values, bs.Fit.contrast, asked))


@asks(HazardRatioQuestion)
def hazard_ratio(
    fit: Fits, flags: dict[str, Any], out: TableFile = None, overwrite: Overwrite = False
) -> None:
    """Give hazard ratios against the first value, into hazard-ratios.csv by default."""
    asked = HazardRatioQuestion.of(flags)
    saved = SavedFits.load(fit, asked, out, "hazard-ratios.csv", overwrite, asked.population)
    saved.answer("Hazard ratios", partial(_compare_values, bs.Fit.hazard_ratio, asked))


def _compare_values(
    method: Callable[..., Any], asked: HazardRatioQuestion, fit: "bs.Fit"
) -> Answer:
    from bayes_surv.workflow.answers import lines_of, standardised

    found = standardised(method, asked, None, True, fit)
    return lines_of(found), [repr(found)]


@asks(TraceQuestion)
def cohort_trace(
    fit: Fits, flags: dict[str, Any], out: TableFile = None, overwrite: Overwrite = False
) -> None:
    """Export occupancy by arm, cycle and draw, into cohort-trace.csv by default."""
    from bayes_surv.workflow.answers import standardised

    asked = TraceQuestion.of(flags)
    saved = SavedFits.load(fit, asked, out, "cohort-trace.csv", overwrite, asked.population)

    def answer(fit: "bs.Fit") -> Answer:
        trace = standardised(bs.Fit.cohort_trace, asked, None, True, fit)
        return trace.wide if asked.wide else trace.table, headings(trace)

    saved.answer("Cohort trace", answer)


@asks(ForecastQuestion)
def forecast(
    *,
    fit: Fits,
    new: Annotated[
        Path | None, typer.Argument(help="The subjects as they stand; else those of --analysis.")
    ] = None,
    flags: dict[str, Any],
    analysis: AnalysisFile = None,
    as_of: NewAsOf = None,
    out: TableFile = None,
    overwrite: Overwrite = False,
) -> None:
    """Forecast events, active subjects and revenue by period, into forecast.csv by default.

    An analysis file's scenarios are compared by `run`. Here, state one with --path.
    """
    from bayes_surv.workflow.answers import with_arrivals_read

    spec = analysis_at(analysis, as_of)
    asked = ForecastQuestion.of(stated(spec, "forecast") | flags)
    saved = SavedFits.load(fit, asked, out, "forecast.csv", overwrite, new, analysis)
    asked = with_arrivals_read(asked)
    rows = _rows(new, spec, saved, asked)

    def answer(fit: "bs.Fit") -> Answer:
        made = fit.forecast(rows, **asked.arguments)
        return made.table, headings(made)

    saved.answer("Forecast", answer)


@asks(ScoreQuestion, from_a_file=True)
def score(
    *,
    fit: Fits,
    new: Annotated[
        Path | None, typer.Argument(help="Held-out subjects; else the fit is cross-validated.")
    ] = None,
    flags: dict[str, Any],
    analysis: AnalysisFile = None,
    as_of: NewAsOf = None,
    out: TableFile = None,
    overwrite: Overwrite = False,
) -> None:
    """Score the predicted risks, held out or cross-validated, into scores.csv by default."""
    spec = analysis_at(analysis, as_of)
    held_out = {"file": new, "folds": None} if new else {}
    asked = ScoreQuestion.of(stated(spec, "scores") | held_out | flags)
    saved = SavedFits.load(fit, asked, out, "scores.csv", overwrite, asked.file, analysis)
    rows = asked.file and _rows(asked.file, spec, saved, asked)

    def answer(fit: "bs.Fit") -> Answer:
        scores = fit.score(rows, **asked.arguments)
        return scores.table, [repr(scores)]

    saved.answer("Scores", answer)


def _rows(
    new: Path | None, spec: "Analysis | None", saved: SavedFits, asked: Question
) -> "pd.DataFrame":
    """Read the subjects as the analysis reads its own, or without one as they are."""
    from bayes_surv.workflow.asked_rows import read_rows
    from bayes_surv.workflow.loading import load_rows

    if spec is not None:
        with in_file_terms():
            return load_rows(spec, new)
    if new is None:
        raise typer.BadParameter("Name a table of subjects, or an --analysis that has one.")
    return read_rows(new, asked.columns, next(iter(saved.fits.values())), None)
