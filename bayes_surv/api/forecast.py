"""The predictions that an analysis file or the command line asks for, and the rows for them."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import pandas as pd

from bayes_surv.analysis.prediction.result import Prediction
from bayes_surv.api.fit import Fit
from bayes_surv.core.columns import column
from bayes_surv.core.errors import DataError
from bayes_surv.data.dates import from_dates
from bayes_surv.data.read import read_table
from bayes_surv.data.survey import used_columns
from bayes_surv.spec.analysis import Analysis, Data, Predictions

_ORDER = ["row", "quantity", "landmark", "window", "time", "mean", "lower", "upper"]


@dataclass(frozen=True, eq=False)
class Forecast:
    """What to predict, for which `rows`; `about` says in words who they are."""

    asked: Predictions
    rows: pd.DataFrame
    about: str

    @classmethod
    def of(cls, asked: Predictions, fit: Fit, analysis: Analysis | None = None) -> Self:
        """Take the rows from the file that `asked` names, or else from the fitted data.

        In a dated analysis the rows are dated too, and the landmark defaults to their tenure.
        """
        dated = analysis is not None and analysis.data.dates is not None
        if dated and asked.landmark is None and asked.horizon is not None:
            asked = asked.model_copy(update={"landmark": fit.model.endpoints[-1].time})
        if asked.file is None:
            rows, about = _fitted_rows(asked, fit, dated)
        else:
            rows, about = _new_rows(asked, asked.file, fit, analysis)
        if rows.empty:
            raise DataError(f"There is no row to predict for: there are no {about}.")
        if asked.id is not None:
            column(rows, asked.id)
        about = f"For the {len(rows):,} {about}."
        if asked.times and asked.landmark:
            about += " Survival counts from time 0, whatever has happened since."
        return cls(asked, rows, about)

    def predict(self, fit: Fit, progress: bool) -> list[Prediction]:
        """Return survival, risk and lifetime value, as far as they were asked for."""
        asked, rows, results = self.asked, self.rows, []
        if asked.times:
            results.append(fit.survival(rows, asked.times, asked.endpoint, progress=progress))
        if asked.window is not None:
            results.append(fit.risk(rows, asked.landmark, asked.window, progress=progress))
        if asked.horizon is not None:
            value, discount = 1.0 if asked.value is None else asked.value, asked.discount or 0.0
            results.append(
                fit.lifetime_value(
                    rows, asked.horizon, value, discount, landmark=asked.landmark, progress=progress
                )
            )
        return results

    def table(self, results: list[Prediction]) -> pd.DataFrame:
        """Return all results as one long table, led by the id column if there is one."""
        table = pd.concat([own.table.assign(quantity=own.label) for own in results])
        order = [name for name in dict.fromkeys([*_ORDER, *table]) if name in table]
        table = table[order].reset_index(drop=True)
        if (name := self.asked.id) is not None:
            ids = column(self.rows, name).loc[table["row"]].array
            table.insert(0, f"{name}_id" if name in table else name, ids)
        return table


def _fitted_rows(asked: Predictions, fit: Fit, dated: bool) -> tuple[pd.DataFrame, str]:
    rows, subjects = fit.data, fit.record.data.subjects
    ended = subjects.event.any(axis=0) if fit.model.layout == "competing" else subjects.event[-1]
    if dated or isinstance(asked.landmark, str):
        return rows[~ended], "fitted subjects who are still active"
    if asked.landmark:
        followed = subjects.recorded[-1] > asked.landmark
        return rows[followed], "fitted subjects who were still followed at the landmark"
    return rows, "fitted subjects"


def _new_rows(
    asked: Predictions, file: Path, fit: Fit, analysis: Analysis | None
) -> tuple[pd.DataFrame, str]:
    data = analysis.data if analysis else Data()
    values = asked.value.values() if isinstance(asked.value, dict) else [asked.value]
    wanted = [*used_columns(fit.model), asked.id, asked.landmark, *values]
    if dates := data.dates:
        wanted += [dates.start, *dates.events.values()]
    # The header's row and the sheet belong to one file; the dialect is its source's.
    dialect = {key: own for key, own in data.reading.items() if key not in ("header", "sheet")}
    rows = read_table(file, columns=[name for name in wanted if isinstance(name, str)], **dialect)
    if analysis is None or dates is None:
        return rows, "new rows"
    names = list(dates.events)
    if dates.events[names[-1]] not in rows:  # An export of the active customers has no such date.
        rows = rows.assign(**{dates.events[names[-1]]: pd.NaT})
    rows = from_dates(rows, **dates.model_dump(exclude={"layout"}), layout=analysis.layout)
    ending = names if analysis.layout == "competing" else names[-1:]
    ended = rows[[f"{name}_event" for name in ending]].any(axis=1)
    if isinstance(asked.landmark, str) and ended.any():
        return rows[~ended], f"new rows that are still active ({ended.sum():,} others have ended)"
    return rows, "new rows"
