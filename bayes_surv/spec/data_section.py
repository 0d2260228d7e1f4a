"""`[data]` of an analysis file: where the table is, and the arguments of its readers."""

import datetime as dt
from dataclasses import field
from pathlib import Path
from typing import Annotated, Any

from bayes_surv.components.component import must_be
from bayes_surv.components.options import checked, converted
from bayes_surv.core.errors import ModelError
from bayes_surv.core.times import unit_name
from bayes_surv.spec.sections import (
    Code,
    File,
    Number,
    Section,
    Several,
    Switch,
    Text,
    Whole,
    kinds,
    local_path,
)

#: The options of `read_table` that all files of one source share.
DIALECT = ("encoding", "separator", "decimal")


def _file_or_dataset(given: Any) -> Path | str:
    """Read a file's path, or the name of a shipped table."""
    if isinstance(given, dict) and given.keys() == {"dataset"}:
        return str(given["dataset"])
    return local_path(given)


def _events(key: str, given: Any) -> dict[str, str]:
    if not (isinstance(given, dict) and given and all(isinstance(c, str) for c in given.values())):
        raise must_be(key, 'a table of columns, as in { churn = "left" }', given)
    return given


type Table = Annotated[Path | str, converted(_file_or_dataset)]
type DateOrColumn = Annotated[str | dt.date, kinds("a date or a column's name", str, dt.date)]
type OneOrByGroup = Annotated[Any, kinds("a column, or a table of each group's", str, dict)]
type Endpoints = Annotated[
    dict[str, Code] | list[Code], kinds("a list or a table of endpoints", dict, list)
]


class DatesSection(Section):
    """`[data.dates]`: the arguments of `from_dates`. The layout defaults to the models' own."""

    start: Text
    events: Annotated[dict[str, str], checked(_events)]
    as_of: DateOrColumn
    unit: Annotated[str, converted(lambda unit: unit_name(str(unit)))] = "days"
    observed_from: DateOrColumn | None = None
    trial: Text | None = None
    notice: Text | None = None
    date_order: Text | None = None
    layout: Text | None = None
    drop_unobserved: Switch | None = None


class LongSection(Section):
    """`[data.long]`: the arguments of `from_long`."""

    subject: Text
    endpoint: Text
    time: Text
    event: Text
    endpoints: Endpoints | None = None
    event_value: Several[Code] | None = None
    censored_value: Several[Code] | None = None


class AdtteSection(Section):
    """`[data.adtte]`: the arguments of `from_adtte`. The endpoints default to the models'."""

    endpoints: Endpoints | None = None


class ChangesSection(Section):
    """`[data.changes]`: the arguments of `from_changes`, in which `log` names the changes.

    With an `event_log`, they are those of `from_events`.
    """

    subject: Text
    log: Several[Table] = field(default_factory=list)
    calendar: Several[Table] = field(default_factory=list)
    event_log: Table | None = None
    resumes: Text | None = None
    name: Text | None = None
    date: Text | None = None
    date_order: Text | None = None
    initial: Several[Text] = field(default_factory=list)
    variable: Text | None = None
    value: Text | None = None
    by: Several[Text] = field(default_factory=list)
    time: Text | None = None
    event: Text | None = None
    entry: Text | None = None
    start: Text | None = None
    event_value: Several[Code] | None = None
    censored_value: Several[Code] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if not (self.log or self.calendar or self.event_log):
            raise ModelError("Give `log`, `calendar`, `event_log` or several of them.")
        if (self.resumes or self.name) and not self.event_log:
            raise ModelError("`resumes` and `name` need an `event_log`.")


class RetentionSection(Section):
    """`[data.retention]`: the arguments of `from_retention`."""

    size: Annotated[Any, kinds("a number, a heading or a table", int, str, dict)] = None
    values: Text | None = None
    shows: Text | None = None
    cohorts: Text | None = None
    first_period: Whole | None = None
    zeros: Text | None = None


class CurveSection(Section):
    """`[data.curve]`: the arguments of `from_curve`, and values to `assign` to every row."""

    at_risk: File
    events: Annotated[Any, kinds("a number, or a table of each arm's", int, dict)] = None
    by: Text | None = None
    censored: File | None = None
    assign: dict[str, Code] = field(default_factory=dict)


class FileSection(Section):
    """A file, and the options of `read_table`."""

    file: File | None = None
    encoding: Text | None = None
    separator: Text | None = None
    decimal: Text | None = None
    header: Whole | None = None
    sheet: Annotated[str | int, kinds("a name or a number", str, int)] | None = None
    value_labels: Switch | None = None

    @property
    def reading(self) -> dict[str, Any]:
        """The stated options of `read_table`."""
        return self.stated(*DIALECT, "header", "sheet", "value_labels")


class BackgroundSection(FileSection):
    """An endpoint's `background`: a file, and the arguments of `LifeTable`."""

    age: Text | None = None
    by: Several[Text] | None = None
    hazard: OneOrByGroup | None = None
    probability: OneOrByGroup | None = None
    multiplier: Number | None = None


class DataSection(FileSection):
    """`[data]`: a file or a shipped table, and how to reshape it."""

    dataset: Text | None = None
    keep: Several[Text] = field(default_factory=list)
    dates: DatesSection | None = None
    long: LongSection | None = None
    adtte: AdtteSection | None = None
    retention: RetentionSection | None = None
    curve: CurveSection | None = None
    changes: ChangesSection | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.file and self.dataset:
            raise ModelError("Give `file` or `dataset`, not both.")
        shapes = self.stated("dates", "long", "adtte")
        if len(shapes) > 1:
            raise ModelError("Give only one of [data.dates], [data.long] and [data.adtte].")
        for key in (summaries := self.stated("retention", "curve")):
            if shapes or self.changes or self.dataset or len(summaries) > 1:
                raise ModelError(f"[data.{key}] reads a `file` of its own, and goes with no other.")
