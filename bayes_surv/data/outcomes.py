"""Read the times and events of a model's endpoints, and hold them to the rules of its layout."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from bayes_surv.core.arrays import Bools, Floats, RowRecord
from bayes_surv.core.columns import as_list, column, fold, optional_column
from bayes_surv.core.events import event_codes, read_status
from bayes_surv.core.histories import Histories, check_joins, read_subjects
from bayes_surv.core.limits import MAX_MAGNITUDE
from bayes_surv.core.outcomes import has_upper_end, read_exits, read_lower_ends
from bayes_surv.core.problems import Problems
from bayes_surv.core.times import WIDEST_TIE, check_entry, merge_near_ties, read_times
from bayes_surv.spec.endpoint import Endpoint
from bayes_surv.spec.model import Model


@dataclass(frozen=True, eq=False)
class Outcomes(RowRecord):
    """The outcomes of n subjects as a table records them.

    Attributes
    ----------
    time, event : ndarray
        (endpoints, n). A composite endpoint's terminal events are taken out.
    lower : ndarray
        (endpoints, n), each `time_lower`; the time itself where there is none.
    entry : ndarray
        (n,); 0 without delayed entry.
    same_time : ndarray
        (n,), True where the table records both events at one time.
    status : ndarray
        (n,), the last endpoint's: 1 for an event, 0 for censoring, NaN where it cannot be read.
    """

    time: Floats
    event: Bools
    lower: Floats
    entry: Floats
    same_time: Bools
    status: Floats


def read_outcomes(
    model: Model,
    frame: pd.DataFrame,
    problems: Problems,
    unit: str | None,
    known: Sequence[Sequence[str]] | None,
    blank_is_exact: bool,
) -> tuple[Outcomes, Histories | None]:
    """Return the outcomes and any histories, and record the rows that the layout cannot produce.

    If a subject may have several rows, each of them holds its subject's outcomes.
    `known` holds each endpoint's event codes in the data that the model was fitted to.
    `blank_is_exact` is as in `Recording`.
    """
    known_codes = known or [()] * len(model.endpoints)
    read = [
        read_endpoint(model, endpoint, frame, problems, unit, codes)
        for endpoint, codes in zip(model.endpoints, known_codes, strict=True)
    ]
    times, status = map(np.array, zip(*read, strict=True))
    event = status == 1
    entry = np.zeros(len(frame))
    if model.entry is not None:
        series = column(frame, model.entry)
        entry = _computable(read_times(series, problems, unit), series, problems)
    lower = np.stack(
        [
            read_lower(*record, frame, problems, unit, blank_is_exact)
            for record in zip(model.endpoints, times, status, strict=True)
        ]
    )
    histories = None
    if model.subject is not None:
        histories = read_rows(model, frame, times, event, problems, unit)
        records = histories.records[:, histories.owner]
        times, lower, event, status = (
            np.take_along_axis(values, records, axis=1) for values in (times, lower, event, status)
        )
        first = histories.first[histories.owner]
        entry = entry[first]
        _check_covered(model, histories.start[first], times, entry, problems)
    time, lower, entry = merge_near_ties(times, lower, entry)
    same_time = at_one_time(time, event) & model.joint
    if model.joint:
        _check_layout(model, time, event, problems, fitted=known is not None)
    if model.entry is not None:
        _check_entry(model, time, event, entry, problems)
    if model.first.composite:
        event[0] &= ~same_time
    return Outcomes(time, event, lower, entry, same_time, status[-1]), histories


def read_endpoint(
    model: Model,
    endpoint: Endpoint,
    frame: pd.DataFrame,
    problems: Problems,
    unit: str | None,
    known: Sequence[str] = (),
) -> tuple[Floats, Floats]:
    """Return one endpoint's times, and its status as `read_status` gives it."""
    status = _read_status(model, endpoint, frame, problems, known)
    series = column(frame, endpoint.time)
    censored_time = None
    ended = status
    if endpoint.censored_time is not None:
        censored_time = column(frame, endpoint.censored_time)
        # Competing risks share a column of event times, which holds the other's events too.
        for other in model.endpoints:
            if other is not endpoint and other.time == endpoint.time:
                ended = np.maximum(status, _read_status(model, other, frame, problems, known))
    time_lower = optional_column(frame, endpoint.time_lower)
    times = read_exits(series, censored_time, time_lower, ended, problems, unit)
    return _computable(times, series, problems), status


def read_lower(
    endpoint: Endpoint,
    time: Floats,
    status: Floats,
    frame: pd.DataFrame,
    problems: Problems,
    unit: str | None,
    blank_is_exact: bool,
) -> Floats:
    """Return an endpoint's `time_lower`, or its `time` where that is blank or absent."""
    series = optional_column(frame, endpoint.time_lower)
    if series is None:
        return time
    lower = read_lower_ends(series, time, status, problems, unit, blank_is_exact)
    return _computable(lower, series, problems)


def read_rows(
    model: Model,
    frame: pd.DataFrame,
    time: Floats,
    event: Bools,
    problems: Problems,
    unit: str | None,
) -> Histories:
    """Return the subjects of the rows that have these (endpoints, rows) times and events."""
    subject = read_subjects(column(frame, model.subject), problems)
    series = column(frame, model.start)
    start = read_times(series, problems, unit)
    ended = event.any(axis=0) if model.competing else event[-1]
    histories = Histories(subject, start)
    recurs = event[0] if model.recurrent else None
    ended = ended & (not model.last.recurrent)
    check_joins(histories, time[-1], ended, problems, series.name, recurs)
    histories.records = np.tile(histories.last, (len(time), 1))
    if model.recurrent or (model.joint and not model.competing):
        histories.records[0] = histories.first_event(time[0], event[0])
    return histories


def check_learnable(model: Model, outcomes: Outcomes, problems: Problems) -> None:
    """Record what keeps `outcomes`, taken together, from being fitted."""
    time = outcomes.time
    event = outcomes.event
    first = model.first
    labels = model.labels
    for endpoint, label, times, events in zip(model.endpoints, labels, time, event, strict=True):
        if not events.any():
            problems.add_column(
                endpoint.event,
                f"no events of {label!r}",
                "A hazard cannot be estimated without them. Check `event_value`, or leave the "
                "endpoint out.",
                options=["event_value"],
            )
        if not times.any():
            problems.add_column(endpoint.time, "no time above zero", "Check the column.")
    had_first, had_last = event[0], event[-1]
    if not model.semi_competing or model.recurrent or not had_first.any():
        return
    first_time, last_time = time
    if (first_time > last_time).any():  # Refused by row; which pattern those rows hold is unknown.
        return
    doubles = outcomes.same_time.sum()
    direct = had_last & ~had_first
    # Terminal events also follow a composite endpoint's censoring, but they never end it.
    ending = (direct & (first_time == last_time)).sum()
    numerous = doubles >= max(10, had_last.sum() / 5, 10 * ending)
    if first.composite is None and (doubles > direct.sum() or numerous):
        problems.add_column(
            first.event,
            f"{doubles:,} events at the very time of the terminal event, against {ending:,} "
            "terminal events that ended its follow-up without one",
            "It looks like a composite endpoint, such as progression-free survival, and misreading "
            f"one inflates tau. Give {first.name!r} `composite=True` if it also counts the "
            "terminal event, or `composite=False` if both events really happened at those times.",
            options=["composite"],
        )
    if (last_time <= first_time)[had_first].all():
        problems.add_column(
            model.last.time,
            f"no follow-up after any event of {labels[0]!r}",
            "These are competing risks, which cannot identify the dependence. Pass "
            '`layout="competing"` and give `tau`.',
            options=["layout", "tau"],
        )


def at_one_time(time: Floats, event: Bools) -> Bools:
    """Mark the rows in which every endpoint has its event, and all at one time."""
    return event.all(axis=0) & (time[0] == time[-1])


def has_density_at_zero(model: Model) -> bool:
    """Tell whether the likelihood can take an event at time zero as it is."""
    if model.recurrent and model.joint and model.frail:
        return False  # A death then has the density E[u^alpha], which a negative alpha can blow up.
    baselines = all(hazard.baseline.finite_at_zero for hazard in model.hazards)
    return baselines and (not model.dependent or model.copula.finite_at_zero)


def codes_of_events(endpoint: Endpoint, frame: pd.DataFrame) -> tuple[str, ...]:
    """Return the distinct codes in an endpoint's event column; none if that holds its times."""
    return event_codes(column(frame, endpoint.event)) if endpoint.has_event_codes else ()


def _read_status(
    model: Model, endpoint: Endpoint, frame: pd.DataFrame, problems: Problems, known: Sequence[str]
) -> Floats:
    if not endpoint.has_event_codes:
        return has_upper_end(column(frame, endpoint.time)).astype(float)
    elsewhere: list[object] = []
    for other in model.endpoints:
        if other is not endpoint and fold(other.event) == fold(endpoint.event):
            # The other's list of censored codes may well hold this endpoint's events.
            censored = None if endpoint.event_value is None else other.censored_value
            elsewhere += [*as_list(other.event_value), *as_list(censored)]
    return read_status(
        column(frame, endpoint.event),
        problems,
        endpoint.event_value,
        endpoint.censored_value,
        known=known,
        elsewhere=[value for value in elsewhere if value is not None],
    )


def _computable(times: Floats, series: pd.Series, problems: Problems) -> Floats:
    # Exposures and rates would overflow.
    extreme = (times > MAX_MAGNITUDE) | ((times > 0) & (times < 1 / MAX_MAGNITUDE))
    what = "a time too large or too small to compute with"
    problems.add(series.name, extreme, what, "Correct it, or change the unit.", values=series)
    times[extreme] = np.nan
    return times


def _check_covered(
    model: Model, first_start: Floats, time: Floats, entry: Floats, problems: Problems
) -> None:
    """Record the subjects who are at risk at a time for which no row gives their covariates."""
    problems.add(
        model.start,
        first_start > entry * (1 + WIDEST_TIE),
        "a subject whose first row starts after its entry",
        "Add the row that covers the entry. If it entered at that start, pass that column as "
        "`entry`.",
        options=["entry"],
    )
    if model.joint and model.layout == "paired":
        what = f"a time after the subject's last row, which ends at {model.last.time!r}"
        problems.add(model.first.time, time[0] > time[1], what, "Correct it.")


def _check_layout(
    model: Model, time: Floats, event: Bools, problems: Problems, fitted: bool
) -> None:
    first, second = model.endpoints
    first_time, second_time = time
    if model.semi_competing:
        later = first_time > second_time
        earlier = (first_time < second_time).sum()
        swapped = not fitted and later.sum() > earlier
        way_out = "The terminal endpoint comes last in the model, and ends the first's follow-up."
        if swapped:
            rows = f"all rows but {earlier:,}" if earlier else "every row"
            way_out = (
                f"The endpoints look swapped: list {first.name!r} last, as the terminal one, "
                f"which suits {rows}."
            )
        problems.add(
            first.time,
            later,
            f"a time later than the terminal endpoint's ({second.time!r})",
            f'{way_out} If each has its own follow-up, pass `layout="paired"`.',
            # Dropping them would leave nobody who is followed after the first event.
            droppable=not swapped or bool(earlier),
            options=["layout"],
        )
    elif model.competing:
        way_out = (
            "Competing risks end all follow-up at the earlier event. If it goes on, pass "
            '`layout="semi-competing"` or `layout="paired"`.'
        )
        unequal = np.abs(first_time - second_time) > 0
        problems.add(
            first.time,
            unequal,
            f"a time other than that in {second.time!r}",
            way_out,
            options=["layout"],
        )
        problems.add(
            first.event,
            event.all(axis=0),
            f"events of both {first.name!r} and {second.name!r}",
            f"{way_out} With one status column, give each endpoint its own `event_value`.",
            options=["layout", "event_value"],
        )


def _check_entry(
    model: Model, time: Floats, event: Bools, entry: Floats, problems: Problems
) -> None:
    leaving = time[-1] if model.semi_competing else time.min(axis=0)
    check_entry(entry, leaving, problems, model.entry)
    if model.semi_competing and model.enters_event_free:
        # The entry itself may be a subject's last visit.
        early = np.where(event[0], time[0] <= entry, time[0] < entry)
        problems.add(
            model.first.time,
            (entry > 0) & early & (entry < leaving),
            "a time at or before the entry",
            "Subjects must enter free of both events. If they only had to be alive, pass "
            '`entry_scheme="alive"`.',
            options=["entry_scheme"],
        )
