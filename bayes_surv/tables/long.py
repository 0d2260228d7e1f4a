"""From one row per subject and endpoint to one row per subject."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from bayes_surv.core.arrays import Ints
from bayes_surv.core.columns import as_frame, as_list, column, find_columns, fold
from bayes_surv.core.errors import DataError, ModelError, did_you_mean
from bayes_surv.core.events import read_status
from bayes_surv.core.labels import label_text, match_labels, read_labels
from bayes_surv.core.numbers import distinct, read_numbers
from bayes_surv.core.problems import Problems, strictly
from bayes_surv.core.times import UNITS, read_times, shown_unit
from bayes_surv.tables.dates import add_columns
from bayes_surv.tables.notes import list_rows, with_notes
from bayes_surv.tables.units import record_unit

type Endpoints = Mapping[str, Any] | Iterable[Any] | float | None

ADTTE = {"subject": "USUBJID", "endpoint": "PARAMCD", "time": "AVAL", "event": "CNSR"}
_MAX_ENDPOINTS = 100


def from_long(
    table: Any,
    *,
    subject: str,
    endpoint: str,
    time: str,
    event: str,
    endpoints: Endpoints = None,
    event_value: object = None,
    censored_value: object = None,
) -> pd.DataFrame:
    """Join the rows that a table has for each subject, one per endpoint.

    Parameters
    ----------
    table : DataFrame
    subject, endpoint, time, event : str
        The columns that say whose row it is, for which endpoint, and its time and status.
    endpoints : mapping or list, optional
        The endpoints to keep: new names and their values in `endpoint`, as in
        `{"recurrence": 1, "death": 2}`, or the values alone. By default all are kept.
    event_value : optional
        The value that marks an event, if `event` is not a plain 1 or 0.
    censored_value : optional
        The values that mark censoring, if two or more other text codes occur.

    Returns
    -------
    pandas.DataFrame
        One row per subject, labelled as that subject's first row, with `<name>_time` and
        `<name>_event` (1 for an event). Another column keeps its name if it has one value per
        subject, and becomes `<name>_<column>` if not. Where a subject has no row for an endpoint,
        the time and the event are missing, with a warning. Subjects without a row for any of the
        `endpoints` are left out, with a warning.
    """
    frame = as_frame(table)
    names, kind = _select(column(frame, endpoint), endpoints)
    selected = kind >= 0
    everyone = read_labels(column(frame, subject), Problems(frame.index)).codes
    unselected = (everyone >= 0) & ~np.isin(everyone, everyone[selected])
    lost = frame.index[unselected & ~pd.Index(everyone).duplicated()]
    frame, kind = frame[selected], kind[selected]
    used = _, durations, status = [column(frame, name) for name in (endpoint, time, event)]

    problems = Problems(frame.index)
    people = column(frame, subject)
    who = pd.factorize(read_labels(people, problems).codes)[0]
    times = read_times(durations, problems, required=False)
    # Missing flags stay so, for the audit to list and a fit to drop if asked.
    found = Problems(frame.index)
    events = read_status(status, found, event_value, censored_value)
    problems.include(problem for problem in found if not problem.droppable)
    problems.refuse()
    problems.add(
        subject,
        pd.Series(who * len(names) + kind).duplicated(keep=False).to_numpy(),
        "a subject with several rows for one endpoint",
        "Keep one row for each subject and endpoint, such as one analysis or one assessor.",
        values=people,
    )
    problems.refuse()

    first = np.unique(who, return_index=True)[1]
    at = np.full((len(names), len(first)), -1)
    at[kind, who] = np.arange(len(frame))
    index = frame.index[first]

    def spread(values: pd.Series, rows: Ints) -> Any:
        return values.array.take(rows, allow_fill=True)

    kept = {}
    new = {}
    notes = []
    if len(lost):
        notes.append(f"Left out {len(lost):,} with only other endpoints: {list_rows(lost)}.")
    for name, rows in zip(names, at, strict=True):
        absent = rows < 0
        new[f"{name}_time"], flags = np.where(absent, np.nan, [times[rows], events[rows]])
        new[f"{name}_event"] = flags if np.isnan(flags).any() else flags.astype(np.int64)
        if absent.any():
            notes.append(f"No row for {name!r} goes with {list_rows(index[absent])}.")
    for label, values in frame.drop(columns=[each.name for each in used]).items():
        known = first if label == people.name else _one_per_subject(values, who, first)
        if known is not None:
            kept[label] = spread(values, known)
        else:
            kept |= {f"{name}_{label}": spread(values, at[k]) for k, name in enumerate(names)}
    result = add_columns(pd.DataFrame(kept, index=index), new, notes)
    result.attrs = dict(frame.attrs)
    if unit := shown_unit(durations):
        record_unit(result, unit, [f"{name}_time" for name in names], [people.name])
    return with_notes(result, notes)


def from_adtte(table: Any, endpoints: Endpoints = None) -> pd.DataFrame:
    """Turn a CDISC ADTTE table (`USUBJID`, `PARAMCD`, `AVAL`, `CNSR`) into one row per subject.

    Parameters
    ----------
    table : DataFrame
    endpoints : mapping or list, optional
        The parameters to keep, as in `["PFS", "OS"]` or `{"progression": "PFS", "death": "OS"}`.

    Returns
    -------
    pandas.DataFrame
        One row per subject, with `<name>_time` and `<name>_event` for each parameter. `CNSR` 0 is
        an event, and a positive whole number is censored. The unit in `AVALU`, if there is one,
        goes to `attrs["time_unit"]`.
    """
    frame = as_frame(table)
    names, kind = _select(column(frame, "PARAMCD"), endpoints)
    selected = kind >= 0
    _check_censoring_codes(column(frame, "CNSR")[selected])
    units = set()
    if find_columns(frame, "AVALU"):
        stated = column(frame, "AVALU")[selected].dropna().unique()
        units = {unit.removesuffix("s") + "s" for unit in map(fold, stated) if unit}
    if len(units) > 1:
        raise DataError(
            f"Column 'AVALU' has several units: {', '.join(sorted(units))}. Convert 'AVAL' to "
            "one, or choose `endpoints` that share one."
        )
    result = from_long(frame, **ADTTE, endpoints=endpoints, event_value=0)
    if units & UNITS.keys():
        times = [f"{name}_time" for name in names]
        record_unit(result, units.pop(), times, [column(frame, "USUBJID").name])
    return result


def _check_censoring_codes(values: pd.Series) -> None:
    problems = Problems(values.index)
    codes = read_numbers(values, problems, required=False)
    problems.add(
        values.name,
        (codes < 0) | (codes % 1 > 0),
        "a code that ADTTE does not allow",
        "It is 0 for an event, and a positive whole number for censoring. Correct it, or leave "
        "it blank if it is not known.",
        values=values,
    )
    problems.refuse()


def _select(values: pd.Series, endpoints: Endpoints) -> tuple[list[str], Ints]:
    """Return the endpoints' names, and each row's position among them (-1 if not wanted)."""
    labels = strictly(read_labels, values)
    seen = labels.categories.tolist()
    if not isinstance(endpoints, Mapping):
        listed = ([] if endpoints is None else as_list(endpoints)) or seen
        endpoints = {label_text(value): value for value in listed}
    if len(endpoints) > _MAX_ENDPOINTS:
        raise DataError(
            f"Column {values.name!r} has {len(endpoints):,} endpoints, and the limit is "
            f"{_MAX_ENDPOINTS}. Check that it is the right column, or choose `endpoints`."
        )
    wanted = [label_text(value) for value in endpoints.values()]
    if not wanted or len(set(map(fold, wanted))) < len(wanted):
        raise ModelError("`endpoints` must name at least one endpoint, and each only once.")
    kind = match_labels(labels, wanted)
    for position, value in enumerate(wanted):
        if position not in kind:
            raise DataError(
                f"Column {values.name!r} has no value {value!r}. {did_you_mean(value, seen)}"
            )
    return list(endpoints), kind


def _one_per_subject(values: pd.Series, who: Ints, first: Ints) -> Ints | None:
    """Return a row with each subject's value, or None if some subject has two values."""
    codes = distinct(values)[0]
    present = np.flatnonzero(codes >= 0)
    rows = first.copy()
    rows[who[present]] = present
    return rows if (codes[rows][who[present]] == codes[present]).all() else None
