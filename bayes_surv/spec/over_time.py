"""The parts of an analysis file that are about time: changes, cohorts, forecasts and backtests."""

# ruff: noqa: RUF012  # pydantic copies a mutable default

import datetime as dt
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import Field, PlainValidator, ValidationInfo, model_validator

from bayes_surv.core.errors import ModelError
from bayes_surv.spec.path_points import FilePaths
from bayes_surv.spec.questions import Period, Predictions, Question, Value
from bayes_surv.spec.sections import Code, File, Section, Several, Span, Text, beside, kinds


def _table(given: Any, info: ValidationInfo) -> Path | str:
    """Read a file's path, or the name of a shipped table."""
    if isinstance(given, dict) and given.keys() == {"dataset"}:
        return str(given["dataset"])
    return beside(given, (info.context or {}).get("folder", Path()))


type Table = Annotated[Path | str, PlainValidator(_table)]
type Date = Annotated[str | dt.date, kinds("a date", str, dt.date)]
type TimeOrColumn = Annotated[float | str, kinds("a time or a column", int, float, str)]
type Count = Annotated[int, Field(ge=1)]


class Changes(Section):
    """`[data.changes]`: the arguments of `from_changes`, in which `log` names the changes."""

    subject: Text
    log: Several[Table] = []
    calendar: Several[Table] = []
    date: Text = "date"
    initial: Several[Text] = []
    variable: Text | None = None
    value: Text | None = None
    by: Several[Text] = []
    time: Text | None = None
    event: Text | None = None
    entry: Text | None = None
    start: Text | None = None
    event_value: Several[Code] | None = None
    censored_value: Several[Code] | None = None

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if not (self.log or self.calendar):
            raise ModelError("Give `log`, `calendar` or both.")
        return self


class Retention(Section):
    """`[data.retention]`: the arguments of `from_retention`."""

    size: Annotated[Any, kinds("a number, a heading or a table", int, str, dict)] = None
    values: Text | None = None
    shows: Text | None = None
    cohorts: Text | None = None
    first_period: int | None = None
    zeros: Text | None = None


class Predicting(Predictions):
    """`[predictions]`, with the paths that covariates take after the landmark."""

    paths: FilePaths = {}

    @property
    def options(self) -> dict[str, Any]:
        return super().options | {"paths": self.paths}


class Counted(Section):
    """The keys that forecasts and backtests share."""

    periods: Count | None = None
    period: Period | None = None
    by: Several[Text] = []
    value: Value = None
    per: Period | None = None
    paths: FilePaths = {}

    @property
    def terms(self) -> dict[str, Any]:
        """The arguments that are the same in `Fit.forecast` and `backtest`."""
        return {name: getattr(self, name) for name in ("period", "by", "value", "per")}

    @property
    def columns(self) -> list[str]:
        """The columns that it names."""
        values = self.value.values() if isinstance(self.value, dict) else [self.value]
        return [*self.by, *(own for own in values if isinstance(own, str))]


class Forecasting(Question, Counted):
    """`[forecast]`: the arguments of `Fit.forecast`, and other paths to set against it."""

    as_of: Date | None = None
    landmark: TimeOrColumn | None = None
    scenarios: dict[str, FilePaths] = {}


class Backtesting(Counted):
    """`[backtest]`: the arguments of `backtest`. Without `model`, all are set side by side."""

    model: Several[Text] = []
    as_of: Annotated[
        Several[Annotated[Any, kinds("a date or a number", str, dt.date, int, float)]],
        Field(min_length=1),
    ]
    origin: TimeOrColumn | None = None


class Scoring(Question):
    """`[scores]`: held-out subjects, and the arguments of `Fit.score`."""

    file: File
    landmark: TimeOrColumn
    window: Span
    by: Several[Text] = []
