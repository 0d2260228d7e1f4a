"""Which column of times goes with which column of events."""

from typing import NamedTuple

from bayes_surv.workflow.drafting import names
from bayes_surv.workflow.drafting.columns import ColumnProfile


class Pair(NamedTuple):
    """The two columns of one endpoint."""

    time: ColumnProfile
    event: ColumnProfile


def time_candidates(columns: list[ColumnProfile]) -> list[ColumnProfile]:
    """Return the columns that could hold the time to an event, by their names and cells."""
    return list(filter(_may_be_follow_up, columns))


def _may_be_follow_up(column: ColumnProfile) -> bool:
    # A status such as "os_status", coded 1 and 2, has a word for a time in its name too.
    is_status = column.says(names.STATUS) and column.may_be_status
    if is_status or column.says(names.OTHER_DURATION, names.ENTRY):
        return False
    suggests_it = column.says(names.DURATION, names.UPPER) or column.series.dtype.kind == "m"
    return suggests_it and column.may_be_time


def event_candidates(columns: list[ColumnProfile]) -> list[ColumnProfile]:
    """Return the columns that are named like an outcome, and have few values."""
    return [column for column in columns if _names_an_outcome(column) and column.may_be_status]


def find_pairs(columns: list[ColumnProfile]) -> list[Pair]:
    """Return the times and events whose names go together, the surest pair first."""
    possible = [
        Pair(time, event)
        for time in time_candidates(columns)
        for event in columns
        if event is not time and event.may_be_status
    ]
    pairs: list[Pair] = []
    taken: set[ColumnProfile] = set()
    for pair in sorted(filter(_score, possible), key=_score, reverse=True):
        if taken.isdisjoint(pair):
            pairs.append(pair)
            taken.update(pair)
    return pairs


def only_pair(columns: list[ColumnProfile]) -> list[Pair]:
    """Return the table's one time with its one outcome, whatever their names, or else nothing."""
    times = time_candidates(columns)
    events = [event for event in event_candidates(columns) if event not in times]
    return [Pair(times[0], events[0])] if len(times) == len(events) == 1 else []


def _names_an_outcome(column: ColumnProfile) -> bool:
    # "marital_status" and "performance_status" are no outcomes, unless a time shares the topic.
    about = column.topic
    plain = len(about) <= 3 or names.is_death(about) or bool(names.STATUS.search(about))
    return column.says(names.HAPPENED) or (column.says(names.STATUS) and plain)


def _score(pair: Pair) -> float:
    """Return how surely two columns make one endpoint, or 0 if their names do not link them."""
    time, event = pair
    of_time = time.topic
    of_event = event.topic
    outcome = _names_an_outcome(event)
    same = of_time == of_event or (names.is_death(of_time) and names.is_death(of_event))
    abbreviated = outcome and of_event.startswith(of_time)  # "rtime" and "recur"
    qualified = event.is_yes_or_no and of_time in of_event.split()  # "left_days" and "left_blind"
    if of_time and same:
        link = 8
    elif of_time and (abbreviated or qualified):
        link = 6
    elif outcome and not of_time:  # a plain "time", with any outcome
        link = 4 if of_event else 6
    elif outcome and not of_event and (names.is_death(of_time) or time.says(names.COMPOSITE)):
        link = 4
    else:
        return 0
    if not (outcome or event.is_yes_or_no or event.says(names.STATUS)):
        return 0
    return link + outcome + 0.5 * (event.position == time.position + 1)
