"""The rows that a prediction is asked for: read, dated and cut as the analysis does its own."""

from pathlib import Path

import numpy as np
import pandas as pd

from bayes_surv.analysis.prediction.flags import flag_invalid, no_flags
from bayes_surv.api.fit import Fit
from bayes_surv.core.columns import column, find_columns
from bayes_surv.core.errors import DataError
from bayes_surv.data.inspection import used_columns
from bayes_surv.spec.data_section import DIALECT
from bayes_surv.spec.model import Model
from bayes_surv.spec.parameters import OFFSET
from bayes_surv.spec.questions import PredictionsQuestion
from bayes_surv.tables.read import read_table
from bayes_surv.workflow.analysis_file import Analysis
from bayes_surv.workflow.loading import source_columns, with_changes, with_times


def fitted_rows(asked: PredictionsQuestion, fit: Fit, dated: bool) -> tuple[pd.DataFrame, str]:
    """Return the fitted rows that have a future at the landmark, and who they are in words."""
    rows = fit.data
    subjects = fit.fitted.data.fitted
    # For each row, the position of its subject.
    owner = np.arange(len(rows))
    if subjects.head is not None:
        names = column(rows, fit.model.subject)
        owner = pd.Index(names.iloc[subjects.head]).get_indexer(names)
    ended = subjects.event.any(axis=0) if fit.model.layout == "competing" else subjects.event[-1]
    ended = ended & (not fit.model.endpoints[-1].recurrent)
    if dated or isinstance(asked.landmark, str):
        return rows[~ended[owner]], "fitted subjects who are still active"
    if asked.landmark:
        episodes = subjects.covariates.episodes
        followed = (episodes.ends if episodes else subjects.recorded[-1]) > asked.landmark
        return rows[followed[owner]], "fitted subjects who were still followed at the landmark"
    return rows, "fitted subjects"


def count_subjects(rows: pd.DataFrame, model: Model) -> int:
    """Count the subjects behind some rows, of which one may have several or stand for many."""
    if model.subject and find_columns(rows, model.subject):
        rows = rows[~column(rows, model.subject).duplicated().to_numpy()]
    if model.weights and find_columns(rows, model.weights):
        return round(pd.to_numeric(column(rows, model.weights), errors="coerce").sum())
    return len(rows)


def wanted_columns(more: list[str], fit: Fit, analysis: Analysis | None) -> list[str]:
    """Return the columns to look for in new rows: the model's, the analysis's, and some `more`."""
    wanted = [*used_columns(fit.model), *more]
    wanted += [name for name in fit.fitted.resolved.in_pymc if name.startswith(f"{OFFSET}_")]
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
    rows: pd.DataFrame, asked: PredictionsQuestion, analysis: Analysis | None
) -> pd.DataFrame:
    """Return the dated rows that have a future at the landmark."""
    if not (analysis and analysis.data.dates and isinstance(asked.landmark, str)):
        return rows
    names = list(analysis.data.dates.events)
    ending = names if analysis.layout == "competing" else names[-1:]
    ended = rows[[f"{name}_event" for name in ending]].any(axis=1)
    # Only a subject's last row has its event.
    return rows[~rows.index.isin(rows.index[ended])]


def from_tenure(
    asked: PredictionsQuestion, model: Model, analysis: Analysis | None
) -> PredictionsQuestion:
    """Return the question with a dated row's tenure as the default landmark of a lifetime value."""
    dated = analysis and analysis.data.dates and not asked.profiles
    if dated and asked.horizon and asked.landmark is None:
        return asked.replace(landmark=model.endpoints[-1].time)
    return asked


def new_subjects(ended: int) -> str:
    """Say who the new rows are, once the subjects who have `ended` are left out."""
    if ended:
        return f"new subjects who are still active ({ended:,} others have ended)"
    return "new subjects"


def for_whom(asked: PredictionsQuestion, count: int, who: str) -> str:
    """Say whom the predictions are for, and which of them ignore the landmark."""
    about = f"For the {count:,} {who}."
    if asked.times and asked.landmark and not asked.mean_cumulative:
        about += f" {'Incidence' if asked.incidence else 'Survival'} counts from time 0, "
        about += "whatever has happened since."
    return about
