"""The predictions that an analysis file or the command line asks for, as one long table."""

from collections.abc import Callable
from dataclasses import dataclass
from inspect import signature
from typing import Any, Self

import pandas as pd

from bayes_surv.analysis.prediction.flags import no_flags
from bayes_surv.analysis.prediction.profiles import profiles
from bayes_surv.analysis.prediction.request import PredictionOptions
from bayes_surv.analysis.prediction.result import Prediction
from bayes_surv.api.fit import Fit
from bayes_surv.core.columns import column, find_columns
from bayes_surv.core.errors import DataError, ModelError
from bayes_surv.core.tidy import MEAN
from bayes_surv.spec.model import Model
from bayes_surv.spec.questions import PredictionsQuestion
from bayes_surv.workflow.analysis_file import Analysis
from bayes_surv.workflow.answers import lines_of
from bayes_surv.workflow.asked_rows import (
    count_subjects,
    fitted_rows,
    for_whom,
    from_tenure,
    new_subjects,
    read_rows,
    still_active,
)

_ORDER = ["row", "quantity", "landmark", "window", "time", *MEAN]


@dataclass(frozen=True, eq=False)
class RowsToPredict:
    """What to predict, for which `rows`; `about` says in words who they are.

    The rows come from the `given` ones, whose `flags` say why any has invalid dates.
    """

    asked: PredictionsQuestion
    model: Model
    rows: pd.DataFrame
    given: pd.DataFrame
    flags: pd.Series
    about: str

    @classmethod
    def of(cls, asked: PredictionsQuestion, fit: Fit, analysis: Analysis | None = None) -> Self:
        """Take the profiles or the file that `asked` names, or else the fitted rows.

        In a dated analysis the rows are dated too, and the landmark defaults to their tenure.
        Profiles have no dates.
        """
        model = fit.model
        asked = from_tenure(asked, model, analysis)
        if asked.file:
            given = read_rows(asked.file, asked.columns, fit, analysis)
            rows, flags, ended = still_active(given, asked, model, analysis)
            who = new_subjects(ended)
        else:
            if asked.profiles:
                rows, who = profiles(asked.profiles), "stated profiles"
            else:
                rows, who = fitted_rows(asked, fit, dated=bool(analysis and analysis.data.dates))
            given, flags = rows, no_flags(rows)
        if rows.empty:
            raise DataError(f"There is no row to predict for: there are no {who}.")
        if asked.id:
            column(given, asked.id)
        subjects = len(rows) if asked.profiles else count_subjects(rows, model)
        about = for_whom(asked, subjects, who, flags.value_counts())
        return cls(asked, model, rows, given, flags, about)

    def predict(self, fit: Fit, progress: bool) -> list[Prediction]:
        """Return the curve, the cured share, the risk and the lifetime value, as far as asked."""
        asked = self.asked

        def ask(method: Callable[..., Prediction], **instead: Any) -> Prediction:
            taken = [*signature(method).parameters, *PredictionOptions.__annotations__]
            options = {key: value for key, value in asked.stated().items() if key in taken}
            return method(self.rows, **options | instead, progress=progress)

        results = []
        if asked.mean_cumulative:
            results.append(ask(fit.mean_cumulative))
        elif asked.incidence:
            results.append(ask(fit.cumulative_incidence))
        elif asked.times:
            if self.model.illness_death and asked.endpoint == self.model.labels[0]:
                raise ModelError(
                    f"An illness-death model has no survival for {asked.endpoint} by itself. Ask "
                    "for its cumulative incidence with `incidence = true` or --incidence, or for "
                    'the endpoint "event-free".'
                )
            results.append(ask(fit.survival))
        if asked.cured:
            results.append(ask(fit.cured_share))
        if asked.window:
            # Beside a curve, `endpoint` is the curve's, and the risk is of the terminal event.
            results.append(ask(fit.risk, endpoint=None if asked.times else asked.endpoint))
        if asked.horizon:
            results.append(ask(fit.lifetime_value))
        return results

    def table(self, results: list[Prediction]) -> pd.DataFrame:
        """Return all results as one long table, led by the id column if there is one."""
        if self.asked.by:
            return lines_of(*results)
        table = pd.concat([self._lines(result).assign(quantity=result.label) for result in results])
        table = table.filter(dict.fromkeys([*_ORDER, *table])).reset_index(drop=True)
        if "flag" in table:
            table["flag"] = table.pop("flag").fillna("")
        if name := self.asked.id:
            ids = column(self.given, name).set_axis(self._names)
            ids = ids[~ids.index.duplicated()].loc[table["row"]].array
            table.insert(0, f"{name}_id" if name in table else name, ids)
        return table

    @property
    def _names(self) -> pd.Index:
        """What results call each given row: by its label, or by its subject if that has several."""
        subject, start = self.model.subject, self.model.start
        several = subject and find_columns(self.rows, subject) and find_columns(self.rows, start)
        return pd.Index(column(self.given, subject)) if several else self.given.index

    def _lines(self, result: Prediction) -> pd.DataFrame:
        """Return a result's table, with the rows of invalid dates where the file has them."""
        invalid = (self.flags != "").to_numpy()
        if not invalid.any():
            return result.table
        flags = pd.DataFrame({"row": self._names, "flag": self.flags.array})[invalid]
        blank = flags.merge(result.total.filter(["time", "window"]), how="cross")
        return pd.concat([result.table, blank]).sort_values("row", kind="stable")
