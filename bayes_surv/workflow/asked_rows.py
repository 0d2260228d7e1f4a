"""The rows that a prediction is asked for: read, dated and cut as the analysis does its own."""

from pathlib import Path

import pandas as pd

from bayes_surv.analysis.prediction.flags import flag_invalid, invalid_notes, no_flags
from bayes_surv.api.fit import Fit
from bayes_surv.core.columns import column, optional_column
from bayes_surv.core.errors import DataError
from bayes_surv.data.inspection import used_columns
from bayes_surv.data.new_rows import owners
from bayes_surv.spec.data_section import DIALECT
from bayes_surv.spec.model import Model
from bayes_surv.spec.questions import PredictionsQuestion
from bayes_surv.tables.read import read_table
from bayes_surv.workflow.analysis_file import Analysis
from bayes_surv.workflow.loading import source_columns, with_changes, with_times


def fitted_rows(asked: PredictionsQuestion, fit: Fit, dated: bool) -> tuple[pd.DataFrame, str]:
    """Return the fitted rows that have a future at the landmark, and who they are in words."""
    rows, model = fit.data, fit.model
    subjects = fit.fitted.data.fitted
    owner = owners(fit.fitted.resolved, rows)
    if dated or isinstance(asked.landmark, str):
        ended = subjects.event.any(axis=0) if model.competing else subjects.event[-1]
        ended = ended & (not model.last.recurrent)
        return rows[~ended[owner]], "fitted subjects who are still active"
    if asked.landmark:
        episodes = subjects.covariates.episodes
        followed = (episodes.ends if episodes else subjects.recorded[-1]) > asked.landmark
        return rows[followed[owner]], "fitted subjects who were still followed at the landmark"
    return rows, "fitted subjects"


def count_subjects(rows: pd.DataFrame, model: Model) -> int:
    """Count the subjects behind some rows, of which one may have several or stand for many."""
    if (names := optional_column(rows, model.subject)) is not None:
        rows = rows[~names.duplicated().to_numpy()]
    counts = optional_column(rows, model.weights)
    return len(rows) if counts is None else round(pd.to_numeric(counts, errors="coerce").sum())


def wanted_columns(more: list[str], fit: Fit, analysis: Analysis | None) -> list[str]:
    """Return the columns to look for in new rows: the model's, the analysis's, and some `more`."""
    # Offsets are among the parameters that were set in PyMC, and new rows have them as columns.
    wanted = [*used_columns(fit.model), *more, *fit.fitted.resolved.in_pymc]
    if analysis and analysis.data.dates:
        wanted += source_columns(analysis.data)
    if changes := analysis and analysis.data.changes:
        wanted += changes.stated("subject", "time", "event", "entry", "start").values()
        wanted += [*changes.initial, *changes.by]
    return wanted


def read_rows(file: Path, more: list[str], fit: Fit, analysis: Analysis | None) -> pd.DataFrame:
    """Read new rows as the analysis reads its data. `more` names columns beside the model's."""
    # The header's row and the sheet belong to one file; the dialect is its source's.
    dialect = analysis.data.stated(*DIALECT, "value_labels") if analysis else {}
    return read_table(file, columns=wanted_columns(more, fit, analysis), **dialect)


def as_analysed(
    rows: pd.DataFrame, analysis: Analysis | None, invalid: str
) -> tuple[pd.DataFrame, pd.Series]:
    """Return the valid subjects' rows as the analysis shapes them, and every given row's flag."""
    timed, flags = _timed(rows, analysis, invalid)
    if analysis is None or analysis.data.changes is None:
        return timed, flags
    cut = with_changes(timed, analysis.data)
    # A subject's rows all keep its label in the file, which an error can then point to.
    subject = analysis.data.changes.subject
    owner = pd.Index(column(timed, subject)).get_indexer(column(cut, subject))
    return cut.set_axis(timed.index[owner]), flags


def _timed(
    rows: pd.DataFrame, analysis: Analysis | None, invalid: str
) -> tuple[pd.DataFrame, pd.Series]:
    """Return the rows with valid dates, these turned into times, and every row's flag."""
    flags = no_flags(rows)
    if analysis is None or analysis.data.dates is None:
        return rows, flags
    terminal = list(analysis.data.dates.events.values())[-1]
    if terminal not in rows:  # An export of the active customers has no such date.
        rows = rows.assign(**{terminal: pd.NaT})
    while True:
        valid = rows[(flags == "").to_numpy()]
        try:
            return with_times(valid, analysis), flags
        except DataError as error:
            flags.loc[valid.index] = flag_invalid(error, valid.index, invalid)


def still_active(
    given: pd.DataFrame, asked: PredictionsQuestion, model: Model, analysis: Analysis | None
) -> tuple[pd.DataFrame, pd.Series, int]:
    """Return the valid new rows that have a future, all flags, and how many subjects have ended."""
    rows, flags = as_analysed(given, analysis, asked.invalid or "refuse")
    if not (analysis and analysis.data.dates and isinstance(asked.landmark, str)):
        return rows, flags, 0
    names = list(analysis.data.dates.events)
    ending = names if analysis.layout == "competing" else names[-1:]
    last_rows = rows[rows[[f"{name}_event" for name in ending]].any(axis=1)]
    # A subject's rows share their label, and only the last has its event.
    return rows[~rows.index.isin(last_rows.index)], flags, count_subjects(last_rows, model)


def from_tenure(
    asked: PredictionsQuestion, model: Model, analysis: Analysis | None
) -> PredictionsQuestion:
    """Return the question with a dated row's tenure as the default landmark of a lifetime value."""
    dated = analysis and analysis.data.dates and not asked.profiles
    if dated and asked.horizon and asked.landmark is None:
        return asked.replace(landmark=model.last.time)
    return asked


def new_subjects(ended: int) -> str:
    """Say who the new rows are, once the subjects who have `ended` are left out."""
    if ended:
        return f"new subjects who are still active ({ended:,} others have ended)"
    return "new subjects"


def for_whom(asked: PredictionsQuestion, count: int, who: str, flags: pd.Series) -> str:
    """Say whom the predictions are for, which ignore the landmark, and how many have each flag."""
    about = f"For the {count:,} {who}."
    if asked.times and asked.landmark and not asked.mean_cumulative:
        curve = "Incidence" if asked.incidence else "Survival"
        about += f" {curve} counts from time 0, whatever has happened since."
    return " ".join([about, *invalid_notes(flags)])
