"""The predictions that an analysis file or the command line asks for, as one long table."""

from dataclasses import dataclass
from typing import Any, Self

import pandas as pd

from bayes_surv.analysis.prediction.flags import invalid_notes, no_flags
from bayes_surv.analysis.prediction.profiles import profiles
from bayes_surv.analysis.prediction.result import Prediction
from bayes_surv.api.fit import Fit
from bayes_surv.core.columns import column, find_columns
from bayes_surv.core.errors import DataError, ModelError
from bayes_surv.spec.analysis import Analysis
from bayes_surv.spec.model import Model
from bayes_surv.spec.questions import Predictions
from bayes_surv.workflow.asked_rows import (
    as_analysed,
    count_subjects,
    fitted_rows,
    for_whom,
    read_rows,
    still_active,
)

_ORDER = ["row", "quantity", "landmark", "window", "time", "mean", "lower", "upper"]


@dataclass(frozen=True, eq=False)
class Forecast:
    """What to predict, for which `rows`; `about` says in words who they are.

    `undated` are the rows whose dates are invalid, and `flags` their reasons. Where a subject has
    several rows, results name it by its value in the column `subject`.
    """

    asked: Predictions
    rows: pd.DataFrame
    about: str
    undated: pd.DataFrame
    flags: pd.Series
    subject: str | None = None

    @classmethod
    def of(cls, asked: Predictions, fit: Fit, analysis: Analysis | None = None) -> Self:
        """Take the profiles or the file that `asked` names, or else the fitted rows.

        In a dated analysis the rows are dated too, and the landmark defaults to their tenure.
        Profiles have no dates.
        """
        dated = analysis is not None and analysis.data.dates is not None and not asked.profiles
        if dated and asked.landmark is None and asked.horizon is not None:
            asked = asked.model_copy(update={"landmark": fit.model.endpoints[-1].time})
        if asked.profiles:
            given = rows = profiles(asked.profiles)
            about = "stated profiles"
            flags = no_flags(rows)
        elif asked.file is None:
            rows, about = fitted_rows(asked, fit, dated)
            given = rows
            flags = no_flags(rows)
        else:
            wanted = [asked.id, asked.landmark, *asked.value_columns]
            given = read_rows(asked.file, wanted, fit, analysis)
            rows, flags = as_analysed(given, analysis, asked.invalid)
            rows, about = still_active(rows, asked, analysis)
        if rows.empty:
            raise DataError(f"There is no row to predict for: there are no {about}.")
        subjects = len(rows) if asked.profiles else count_subjects(rows, fit.model)
        about = " ".join([for_whom(asked, subjects, about), *invalid_notes(flags.value_counts())])
        invalid = (flags != "").to_numpy()
        return cls.of_rows(asked, fit.model, rows, given[invalid], flags[invalid], about)

    @classmethod
    def of_rows(
        cls,
        asked: Predictions,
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
        if not (subject and all(find_columns(rows, own) for own in (subject, model.start))):
            return cls(asked, rows, about, undated, flags)
        flags = flags.set_axis(pd.Index(column(undated, subject)))
        return cls(asked, rows, about, undated, flags, subject)

    def predict(self, fit: Fit, progress: bool) -> list[Prediction]:
        """Return survival or incidence, risk and lifetime value, as far as they were asked for."""
        asked = self.asked
        rows = self.rows
        results = []
        options: Any = asked.options | {"progress": progress, "invalid": asked.invalid}
        if asked.incidence:
            results.append(fit.cumulative_incidence(rows, asked.times, asked.endpoint, **options))
        elif asked.times:
            if fit.model.illness_death and asked.endpoint == fit.model.labels[0]:
                raise ModelError(
                    f"An illness-death model has no survival for {asked.endpoint} by itself. Ask "
                    "for its cumulative incidence with `incidence = true` or --incidence, or for "
                    'the endpoint "event-free".'
                )
            results.append(fit.survival(rows, asked.times, asked.endpoint, **options))
        if asked.window is not None:
            results.append(fit.risk(rows, asked.landmark, asked.window, **options))
        if asked.horizon is not None:
            value = 1.0 if asked.value is None else asked.value
            discount = asked.discount or 0.0
            options |= {"landmark": asked.landmark, "per": asked.per}
            results.append(fit.lifetime_value(rows, asked.horizon, value, discount, **options))
        return results

    def table(self, results: list[Prediction]) -> pd.DataFrame:
        """Return all results as one long table, led by the id column if there is one."""
        table = pd.concat([self._lines(own).assign(quantity=own.label) for own in results])
        order = [name for name in dict.fromkeys([*_ORDER, *table]) if name in table]
        table = table[sorted(order, key=lambda name: name == "flag")].reset_index(drop=True)
        if "flag" in table:
            table["flag"] = table["flag"].fillna("")
        if (name := self.asked.id) is not None:
            ids = pd.concat([column(self.rows, name), column(self.undated, name)])
            if self.subject is not None:
                names = [column(own, self.subject) for own in (self.rows, self.undated)]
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
