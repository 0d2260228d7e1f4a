"""Which column of times goes with which column of events."""

from typing import NamedTuple

from bayes_surv.workflow.drafting import names
from bayes_surv.workflow.drafting.columns import Column


class Pair(NamedTuple):
    """The two columns of one endpoint."""

    time: Column
    event: Column


def time_candidates(columns: list[Column]) -> list[Column]:
    """Return the columns that could hold the time to an event, by their names and cells."""

    def named_so(own: Column) -> bool:
        if own.says(names.OTHER_DURATION) or own.says(names.ENTRY):
            return False
        return own.says(names.DURATION) or own.says(names.UPPER) or own.series.dtype.kind == "m"

    # A status such as "os_status", coded 1 and 2, has a word for a time in its name too.
    return [
        own
        for own in columns
        if named_so(own) and own.may_be_time and not (own.says(names.STATUS) and own.may_be_status)
    ]


def event_candidates(columns: list[Column]) -> list[Column]:
    """Return the columns that are named like an outcome, and have few values."""
    return [own for own in columns if _names_an_outcome(own) and own.may_be_status]


def find_pairs(columns: list[Column]) -> list[Pair]:
    """Return the times and events whose names go together, the surest pair first."""
    times = time_candidates(columns)
    flags = [own for own in columns if own.may_be_status] if times else []
    scored = [
        (score, Pair(time, event))
        for time in times
        for event in flags
        if event is not time and (score := _score(time, event))
    ]
    pairs: list[Pair] = []
    taken: set[Column] = set()
    for _, pair in sorted(scored, key=lambda own: -own[0]):
        if taken.isdisjoint(pair):
            pairs.append(pair)
            taken.update(pair)
    return pairs


def only_pair(columns: list[Column]) -> list[Pair]:
    """Return the table's one time with its one outcome, whatever their names, or else nothing."""
    times = time_candidates(columns)
    events = [own for own in event_candidates(columns) if own not in times]
    return [Pair(times[0], events[0])] if len(times) == len(events) == 1 else []


def _names_an_outcome(column: Column) -> bool:
    if column.says(names.HAPPENED):
        return True
    # "marital_status" and "performance_status" are no outcomes, unless a time shares the topic.
    about = names.topic(column.name)
    return column.says(names.STATUS) and (
        len(about) <= 3 or names.is_death(about) or names.says(names.STATUS, about)
    )


def _score(time: Column, event: Column) -> float:
    """Return how surely two columns make one endpoint, or 0 if their names do not link them."""
    of_time = names.topic(time.name)
    of_event = names.topic(event.name)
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
