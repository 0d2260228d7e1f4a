"""The predictions that an analysis file or the command line asks for, as one long table."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import pandas as pd

from bayes_surv.analysis.prediction.flags import invalid_notes, no_flags
from bayes_surv.analysis.prediction.profiles import profiles
from bayes_surv.analysis.prediction.result import Prediction
from bayes_surv.api.fit import Fit
from bayes_surv.core.columns import column, find_columns
from bayes_surv.core.errors import DataError, ModelError
from bayes_surv.spec.model import Model
from bayes_surv.spec.questions import PredictionsQuestion, Predictive
from bayes_surv.workflow.analysis_file import Analysis
from bayes_surv.workflow.asked_rows import (
    as_analysed,
    count_subjects,
    fitted_rows,
    for_whom,
    from_tenure,
    new_subjects,
    read_rows,
    still_active,
)

_ORDER = ["row", "quantity", "landmark", "window", "time", "mean", "lower", "upper"]


@dataclass(frozen=True, eq=False)
class RowsToPredict:
    """What to predict, for which `rows`; `about` says in words who they are.

    `undated` are the rows whose dates are invalid, and `flags` their reasons. Where a subject has
    several rows, results name it by its value in the column `subject`.
    """

    asked: PredictionsQuestion
    rows: pd.DataFrame
    about: str
    undated: pd.DataFrame
    flags: pd.Series
    subject: str | None = None

    @classmethod
    def of(cls, asked: PredictionsQuestion, fit: Fit, analysis: Analysis | None = None) -> Self:
        """Take the profiles or the file that `asked` names, or else the fitted rows.

        In a dated analysis the rows are dated too, and the landmark defaults to their tenure.
        Profiles have no dates.
        """
        asked = from_tenure(asked, fit.model, analysis)
        if asked.profiles:
            given = rows = profiles(asked.profiles)
            about, flags = "stated profiles", no_flags(rows)
        elif asked.file is None:
            rows, about = fitted_rows(asked, fit, dated=bool(analysis and analysis.data.dates))
            given, flags = rows, no_flags(rows)
        else:
            given = read_rows(asked.file, asked.columns, fit, analysis)
            valid, flags = as_analysed(given, analysis, asked.invalid or "refuse")
            rows = still_active(valid, asked, analysis)
            about = new_subjects(ended=valid.index.nunique() - rows.index.nunique())
        if rows.empty:
            raise DataError(f"There is no row to predict for: there are no {about}.")
        subjects = len(rows) if asked.profiles else count_subjects(rows, fit.model)
        about = " ".join([for_whom(asked, subjects, about), *invalid_notes(flags.value_counts())])
        invalid = (flags != "").to_numpy()
        return cls.of_rows(asked, fit.model, rows, given[invalid], flags[invalid], about)

    @classmethod
    def of_rows(
        cls,
        asked: PredictionsQuestion,
        model: Model,
        rows: pd.DataFrame,
        undated: pd.DataFrame,
        flags: pd.Series,
        about: str = "",
    ) -> Self:
        """Take rows that have been read and dated already."""
        if asked.id is not None:
            column(rows, asked.id)
        subject = model.subject
        if not (subject and all(find_columns(rows, name) for name in (subject, model.start))):
            return cls(asked, rows, about, undated, flags)
        flags = flags.set_axis(pd.Index(column(undated, subject)))
        return cls(asked, rows, about, undated, flags, subject)

    def predict(self, fit: Fit, progress: bool) -> list[Prediction]:
        """Return the curve, the cured share, the risk and the lifetime value, as far as asked."""
        asked = self.asked
        shared = Predictive.known_keys().keys() - {"model"}

        def ask(method: Callable[..., Prediction], *keys: str) -> Prediction:
            return method(self.rows, **asked.stated(*shared, *keys), progress=progress)

        results = []
        if asked.mean_cumulative:
            results.append(ask(fit.mean_cumulative, "times", "landmark"))
        elif asked.incidence:
            results.append(ask(fit.cumulative_incidence, "times", "endpoint"))
        elif asked.times:
            if fit.model.illness_death and asked.endpoint == fit.model.labels[0]:
                raise ModelError(
                    f"An illness-death model has no survival for {asked.endpoint} by itself. Ask "
                    "for its cumulative incidence with `incidence = true` or --incidence, or for "
                    'the endpoint "event-free".'
                )
            results.append(ask(fit.survival, "times", "endpoint"))
        if asked.cured:
            results.append(ask(fit.cured_share, "endpoint"))
        if asked.window:
            # Beside a curve, `endpoint` is the curve's, and the risk is of the terminal event.
            whose = [] if asked.times else ["endpoint"]
            results.append(ask(fit.risk, "landmark", "window", "history", *whose))
        if asked.horizon:
            terms = ("horizon", "value", "discount", "per", "value_unit", "event_cost")
            results.append(ask(fit.lifetime_value, *terms, "landmark", "by"))
        return results

    def table(self, results: list[Prediction]) -> pd.DataFrame:
        """Return all results as one long table, led by the id column if there is one."""
        if self.asked.by:
            return results[0].table.assign(quantity=results[0].label)
        table = pd.concat([self._lines(result).assign(quantity=result.label) for result in results])
        order = [name for name in dict.fromkeys([*_ORDER, *table]) if name in table]
        table = table[sorted(order, key=lambda name: name == "flag")].reset_index(drop=True)
        if "flag" in table:
            table["flag"] = table["flag"].fillna("")
        if (name := self.asked.id) is not None:
            ids = pd.concat([column(self.rows, name), column(self.undated, name)])
            if self.subject is not None:
                names = [column(part, self.subject) for part in (self.rows, self.undated)]
                ids = ids.set_axis(pd.Index(pd.concat(names)))
            ids = ids[~ids.index.duplicated()].loc[table["row"]].array
            table.insert(0, f"{name}_id" if name in table else name, ids)
        return table

    def _lines(self, result: Prediction) -> pd.DataFrame:
        """Return a result's table, with the undated rows where the file has them."""
        if self.undated.empty:
            return result.table
        axes = result.total.filter(["time", "window"])
        blank = self.flags.rename_axis("row").reset_index().merge(axes, how="cross")
        return pd.concat([result.table, blank]).sort_values("row", kind="stable")
