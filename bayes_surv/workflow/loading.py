"""The table that an analysis file describes: read, reshaped, and cut at its changes."""

from os import PathLike
from pathlib import Path

import pandas as pd

from bayes_surv import datasets
from bayes_surv.core.errors import ModelError, one_of
from bayes_surv.data.inspection import used_columns
from bayes_surv.km.from_curve import from_curve
from bayes_surv.spec.data_section import DIALECT, DataSection
from bayes_surv.tables.changes import from_changes
from bayes_surv.tables.dates import from_dates
from bayes_surv.tables.events import from_events
from bayes_surv.tables.long import ADTTE, from_adtte, from_long
from bayes_surv.tables.read import read_table
from bayes_surv.tables.retention import from_retention
from bayes_surv.tables.units import origin_of
from bayes_surv.workflow.analysis_file import Analysis


def load_rows(analysis: Analysis, file: str | PathLike[str] | None = None) -> pd.DataFrame:
    """Return the rows that an analysis's models read. `file` takes the place of its main table."""
    data = analysis.data
    source = file or data.file
    if source and data.retention:
        table = from_retention(source, **data.retention.stated(), **data.stated("sheet", *DIALECT))
        for name, model in analysis.models.items():
            if "time_lower" in table and not model.last.time_lower:
                raise ModelError(
                    f"The periods of {source} are uneven, so each event lies in an interval. Give "
                    f'the endpoint of {name!r} time_lower = "time_lower".'
                )
        return table
    if source and data.curve:
        options = data.curve.stated()
        names = ["time", "survival", "at_risk", *filter(None, [data.curve.by])]
        for key in options.keys() & {"at_risk", "censored"}:
            options[key] = read_table(options[key], columns=names, **data.stated(*DIALECT))
        constants = options.pop("assign")
        points = read_table(source, columns=names, **data.reading)
        return from_curve(points, **options).assign(**constants)
    if source:
        table = read_table(source, columns=named_columns(analysis), **data.reading)
    elif data.dataset:
        table = getattr(datasets, one_of("data.dataset", data.dataset, datasets.NAMES))()
    else:
        raise ModelError("The analysis names no data. Give `file` under [data], or pass --data.")
    if data.dates:
        table = with_times(table, analysis)
    elif data.long:
        table = from_long(table, **data.long.stated())
    elif data.adtte:
        table = from_adtte(table, **data.adtte.stated())
    return with_changes(table, data)


def with_times(table: pd.DataFrame, analysis: Analysis) -> pd.DataFrame:
    """Return a table of dates with the times and events that `[data.dates]` makes of them."""
    assert analysis.data.dates is not None
    return from_dates(table, **analysis.data.dates.replace(layout=analysis.layout).stated())


def with_changes(subjects: pd.DataFrame, data: DataSection) -> pd.DataFrame:
    """Return the subjects cut into rows at their changes, if `data` names any."""
    if data.changes is None:
        return subjects

    def read(source: Path | str) -> pd.DataFrame:
        if isinstance(source, Path):
            return read_table(source, **data.stated(*DIALECT))
        return getattr(datasets, one_of("dataset", source, datasets.OVER_TIME))()

    options = (data.dates.stated("date_order") if data.dates else {}) | data.changes.stated()
    logs, calendars = (list(map(read, options.pop(key))) for key in ("log", "calendar"))
    if events := options.pop("event_log", None):
        return from_events(subjects, read(events), changes=logs, calendar=calendars, **options)
    return from_changes(subjects, logs, calendar=calendars, **options)


def named_columns(analysis: Analysis) -> list[str]:
    """Return the columns that the models, the checks and `[data]` name."""
    names = [name for model in analysis.models.values() for name in used_columns(model)]
    names += [analysis.families.by] if analysis.families and analysis.families.by else []
    names += [*analysis.checks.by, *analysis.data.keep, *source_columns(analysis.data)]
    return list(dict.fromkeys(names))


def source_columns(data: DataSection) -> list[str]:
    """Return the columns from which times and events are made."""
    if dates := data.dates:
        either = [name for name in (dates.as_of, dates.observed_from) if isinstance(name, str)]
        return [dates.start, *dates.events.values(), *either]
    if long := data.long:
        return [long.subject, long.endpoint, long.time, long.event]
    return list(ADTTE.values()) if data.adtte else []


def as_of_notes(table: pd.DataFrame, lead: str = "") -> list[str]:
    """Return the line that counts a dated table's events after the as-of date, if it has any."""
    note = origin_of(table).after_as_of
    return [f"{lead}{note} To include them, give a later --as-of."] if note else []


def table_notes(table: pd.DataFrame, lead: str = "") -> list[str]:
    """Return how a table was read, what in it may be a mistake, and what its as-of date cut off."""
    attrs = table.attrs
    return [*attrs.get("notes", ()), *attrs.get("doubts", ()), *as_of_notes(table, lead)]
