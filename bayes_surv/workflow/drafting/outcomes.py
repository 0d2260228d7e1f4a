"""The endpoints of a table: from times and events, from dates, or from a row for each endpoint."""

import re
from dataclasses import dataclass, field

import numpy as np

from bayes_surv.core.arrays import Floats
from bayes_surv.core.columns import fold
from bayes_surv.spec.endpoint import EVENT_FREE
from bayes_surv.tables.long import ADTTE
from bayes_surv.workflow.drafting import billing, names
from bayes_surv.workflow.drafting.columns import ColumnProfile, has_unclear_order
from bayes_surv.workflow.drafting.entries import Entry, Unanswered, key, listed, string
from bayes_surv.workflow.drafting.pairs import (
    Pair,
    event_candidates,
    find_pairs,
    only_pair,
    time_candidates,
)

_LAYOUTS = (
    'Write "semi-competing" if the last endpoint ends the follow-up of the first, as death does '
    'for relapse. If it is the other way round, swap the two first. Write "paired" if neither '
    'ends the other. Write "competing" if each ends the other, and add a value for tau.'
)


@dataclass
class GuessedOutcomes:
    """What a draft says of the endpoints.

    Attributes
    ----------
    shape : str or None
        The table under `[data]` that reshapes the rows, such as "dates".
    shaping, model : list of Entry
        The keys of that table, and those of the model.
    endpoints : list of list of Entry
    used : list of ColumnProfile
        The columns that those keys name.
    sections : dict
        The keys of further sections, such as "forecast".
    """

    shape: str | None = None
    shaping: list[Entry] = field(default_factory=list)
    model: list[Entry] = field(default_factory=list)
    endpoints: list[list[Entry]] = field(default_factory=list)
    used: list[ColumnProfile] = field(default_factory=list)
    sections: dict[str, list[Entry]] = field(default_factory=dict)


def guess_outcomes(columns: list[ColumnProfile]) -> GuessedOutcomes:
    """Return the endpoints that names and cells suggest, with a question for all else."""
    by_name = {fold(column.name): column for column in columns}
    if all(fold(name) in by_name for name in ADTTE.values()):
        return _from_adtte(by_name)
    pairs = find_pairs(columns)
    subject = _repeated_subject(columns)
    kind = _first(columns, names.ENDPOINT)
    if pairs and subject and kind:
        return _from_long(subject, kind, pairs[0])
    if pairs:
        return _from_times(columns, pairs)
    dates = [column for column in columns if column.is_date and not column.says(names.BIRTH)]
    if len(dates) > 1:
        return _from_dates(dates, columns)
    if pairs := only_pair(columns):
        return _from_times(columns, pairs)
    if _first(columns, names.LOWER) and (upper := _first(columns, names.UPPER)):
        return _from_times(columns, [Pair(upper, upper)])
    return _unknown(columns)


def guess_cluster(columns: list[ColumnProfile]) -> Entry | None:
    """Return a centre or a trial among the columns, or else an identifier that repeats."""
    for column in columns:
        if column.says(names.CLUSTER) and 2 < column.levels <= len(column.series) / 2:
            comment = (
                f"Guessed: subjects share a frailty in each of these {column.levels:,} groups."
            )
            if column.gaps:
                comment += f' Rows without one: {column.gaps:,}. Drop them with invalid = "drop".'
            return Entry("cluster", column.name, comment)
    comment = "Guessed: rows that share this identifier belong together, as two eyes do."
    subject = _repeated_subject(columns)
    return Entry("cluster", subject.name, comment) if subject else None


def _repeated_subject(columns: list[ColumnProfile]) -> ColumnProfile | None:
    """Return the column that identifies subjects, if some have several rows."""
    subject = _first(columns, names.SUBJECT)
    return subject if subject and subject.repeats and subject.levels > 2 else None


def _first(columns: list[ColumnProfile], pattern: re.Pattern[str]) -> ColumnProfile | None:
    return next((column for column in columns if column.says(pattern)), None)


def _from_times(columns: list[ColumnProfile], pairs: list[Pair]) -> GuessedOutcomes:
    chosen = sorted(pairs[:2], key=lambda pair: pair.time.position)
    found = GuessedOutcomes(model=[_unit([pair.time for pair in chosen])])
    if len(chosen) == 2:
        swap, layout = _layout(*(pair.time.numbers for pair in chosen))
        if swap:
            chosen.reverse()
        found.model.append(layout)
    labels = _endpoint_names([pair.event for pair in chosen], [pair.time for pair in chosen])
    for label, (time, event) in zip(labels, chosen, strict=True):
        guess = "Guessed: these two columns go together."
        if len(pairs) > 2:
            guess += " The table has other such pairs, and a model takes at most two."
        entries = [Entry("name", label), Entry("time", time.name, guess), *_event(event)]
        lower = _first(columns, names.LOWER) if time.says(names.UPPER) else None
        if lower:
            entries.append(Entry("time_lower", lower.name, "Guessed: events came in intervals."))
            found.used.append(lower)
        found.endpoints.append(entries)
        found.used += [time, event]
    if len(chosen) == 2 and any(column.says(names.COMPOSITE) for column in chosen[0]):
        comment = "Write true if this event includes the last endpoint's, as PFS includes death."
        question = Unanswered("Does it count the terminal event too?")
        found.endpoints[0].append(Entry("composite", question, f"{comment} Otherwise write false."))
    _add_rows(found, columns)
    return found


def _add_rows(found: GuessedOutcomes, columns: list[ColumnProfile]) -> None:
    """Add the keys that say what a row is: part of a subject, a late entrant or a count."""
    subject = _repeated_subject(columns)
    start = next(
        (column for column in columns if column.says(names.ENTRY) and not column.is_date), None
    )
    if start and subject:
        comment = "Guessed: a subject has several rows, each from its start to its time."
        found.model += [Entry("subject", subject.name, comment), Entry("start", start.name)]
        found.used += [subject, start]
    elif start:
        comment = (
            f"Write {string(start.name)} if that column tells when, on the clock of the endpoints, "
            "a subject came under observation. If all were observed from 0, delete the line."
        )
        found.model.append(Entry("entry", Unanswered("Did subjects enter late?"), comment))
        found.used.append(start)
    if count := _first(columns, names.COUNT):
        comment = (
            f"Write {string(count.name)} if each row stands for that many identical subjects. "
            "Otherwise delete the line."
        )
        found.model.append(Entry("weights", Unanswered("Is a row several subjects?"), comment))
        found.used.append(count)


def _from_long(subject: ColumnProfile, kind: ColumnProfile, pair: Pair) -> GuessedOutcomes:
    comment = "Guessed: a subject has one row for each endpoint."
    shaping = [Entry("subject", subject.name, comment), Entry("endpoint", kind.name)]
    shaping += [Entry("time", pair.time.name), *_event(pair.event)]
    found = GuessedOutcomes("long", shaping, [_unit([pair.time])])
    return _with_kinds(found, subject, kind, pair)


def _from_adtte(by_name: dict[str, ColumnProfile]) -> GuessedOutcomes:
    subject, kind, time, event = (by_name[fold(name)] for name in ADTTE.values())
    found = GuessedOutcomes("adtte")
    if "avalu" in by_name:
        found.used.append(by_name["avalu"])
    else:
        found.model.append(_unit([time]))
    return _with_kinds(found, subject, kind, Pair(time, event))


def _with_kinds(
    found: GuessedOutcomes, subject: ColumnProfile, kind: ColumnProfile, pair: Pair
) -> GuessedOutcomes:
    """Ask which values of the column `kind` are the endpoints."""
    comment = f"Write its value in {string(kind.name)}, in quotes."
    if kind.levels > 1:
        first = f"{comment} If it counts the terminal event too, as PFS does, add composite = true."
        question = Unanswered("Which endpoint comes first?", kind.series)
        found.endpoints.append([Entry("name", question, first)])
        found.model.append(
            Entry("layout", Unanswered("How do the two endpoints relate?"), _LAYOUTS)
        )
    question = Unanswered("Which endpoint is terminal?", kind.series)
    found.endpoints.append([Entry("name", question, comment)])
    found.used += [subject, kind, *pair]
    return found


def _from_dates(dates: list[ColumnProfile], columns: list[ColumnProfile]) -> GuessedOutcomes:
    found = GuessedOutcomes("dates")
    # Whoever has had no event has no date for it. A full column is rather the last contact.
    open_ended = [column for column in dates if np.isnan(column.dates).any()]
    events = [
        column for column in open_ended if column.says(names.HAPPENED) or column.says(names.END)
    ][:2]
    billed: dict[str, ColumnProfile] = {}
    if term := billing.term_column(columns):
        events, billed = billing.billing_dates(dates)
    others = [column for column in dates if column not in events]
    starts = [
        column for column in others if column.says(names.START) and not (term and column.gaps)
    ]
    choices = f"The columns of dates are {listed(column.name for column in dates)}."
    if len(starts) == 1:
        found.shaping.append(Entry("start", starts[0].name, "Guessed: time counts from this date."))
        found.used += starts
    else:
        found.shaping.append(
            Entry("start", Unanswered("From which date does time count?"), choices)
        )

    if len(events) == 2:
        swap, layout = _layout(*(column.dates for column in events))
        if swap:
            events.reverse()
        swapping = " To swap them, swap their lines under [data.dates] too."
        found.model.append(layout._replace(comment=layout.comment + swapping))
    labels = ["churn"] if term else _endpoint_names(events, events)
    for label, event in zip(labels, events, strict=False):
        comment = "Guessed: the date of an event, which is blank if it has not happened."
        found.shaping.append(Entry(f"events.{key(label)}", event.name, comment))
        found.endpoints.append([Entry("name", label)])
    if not events:
        comment = (
            f"{choices} The event's must be blank for those who have not had it. If the table has "
            "one last date and a status instead, add such a column to it first."
        )
        found.shaping.append(
            Entry("events.event", Unanswered("Which date is the event's?"), comment)
        )
        found.endpoints.append([Entry("name", "event")])
    found.used += events
    for option, dated in billed.items():
        found.shaping.append(Entry(option, dated.name, f"Guessed: the dates of the {option}."))
    if term:
        found.endpoints[0] += billing.endpoint_entries(term, "trial" in billed)
        found.sections = billing.sections(columns)

    comment = (
        "Write the date of the export, as YYYY-MM-DD, or in quotes a column with each subject's "
        "last contact. A date that is too late overstates survival."
    )
    found.shaping.append(Entry("as_of", Unanswered("Up to when are events known?"), comment))
    found.shaping.append(
        Entry("unit", "months" if term else "days", 'For the results: "days", "months" or "years".')
    )
    if has_unclear_order(found.used or dates):
        question = Unanswered("In which order are day and month?")
        found.shaping.append(Entry("date_order", question, 'Write "dmy", "mdy" or "ymd".'))
    return found


def _unknown(columns: list[ColumnProfile]) -> GuessedOutcomes:
    def perhaps(candidates: list[ColumnProfile]) -> str:
        return f" It may be {listed(column.name for column in candidates)}." if candidates else ""

    time = "No time and event were found whose names go together. Name the column of durations."
    event = "Name the column that says how follow-up ended."
    entries = [
        Entry("name", "event"),
        Entry(
            "time",
            Unanswered("Which column is the time?"),
            time + perhaps(time_candidates(columns)),
        ),
        Entry(
            "event",
            Unanswered("Which column is the event?"),
            event + perhaps(event_candidates(columns)),
        ),
        Entry("event_value", Unanswered("Which code marks the event?"), "Write that code."),
    ]
    found = GuessedOutcomes(model=[_unit([])], endpoints=[entries])
    _add_rows(found, columns)
    return found


def _event(column: ColumnProfile) -> list[Entry]:
    if column.says(names.UPPER):
        comment = f"With {string(column.name)} here, each row that has an upper end had the event."
        question = Unanswered("Which column is the event?")
        return [Entry("event", column.name if column.gaps else question, comment)]
    if column.says_it_happened:
        return [Entry("event", column.name, "By its name, 1, true or yes marks the event.")]
    comment = f"Write the code in {string(column.name)} that marks the event."
    if column.levels > 2:
        comment += (
            f" It has {column.levels} codes. Several may go in a list, and those for censoring in "
            "censored_value. For competing risks, repeat this endpoint with the other event's code."
        )
    question = Unanswered("Which code marks the event?", column.series)
    return [Entry("event", column.name), Entry("event_value", question, comment)]


def _unit(times: list[ColumnProfile]) -> Entry:
    units = {
        "days" if column.series.dtype.kind == "m" else names.stated_unit(column.name)
        for column in times
    }
    stated = sorted(unit for unit in units if unit)
    if len(units) == len(stated) == 1:
        return Entry("time_unit", stated[0], "As the columns of times state it.")
    comment = 'Write "days", "weeks", "months" or "years".'
    if len(stated) > 1:
        comment += f" The names suggest {' and '.join(stated)}: convert one column in the table."
    return Entry("time_unit", Unanswered("In which unit are the times?"), comment)


def _layout(first: Floats | None, second: Floats | None) -> tuple[bool, Entry]:
    """Return whether to swap two endpoints so that the later is last, and the layout's question."""
    gaps = np.subtract(second, first) if first is not None and second is not None else np.zeros(0)
    fewer, more = sorted([(gaps < 0).sum(), (gaps > 0).sum()])
    if not more:
        seen = "No row has two different times."
    else:
        seen = f"The first endpoint is the earlier in {more:,} rows, and the later in {fewer:,}."
    entry = Entry(
        "layout", Unanswered("Is the last endpoint the terminal one?"), f"{seen} {_LAYOUTS}"
    )
    return bool((gaps < 0).sum() > (gaps > 0).sum()), entry


def _endpoint_names(events: list[ColumnProfile], times: list[ColumnProfile]) -> list[str]:
    """Name endpoints after their columns, as far as those give distinct and valid names."""
    labels = []
    for event, time in zip(events, times, strict=True):
        about = names.topic(event.name) or names.topic(time.name)
        label = about.replace(" ", "_")[:40].rstrip("_")
        usable = len(label) > 1 and label not in ("dependence", EVENT_FREE)
        labels.append(label if usable and not names.says(names.STATUS, about) else "event")
    return labels if len(set(labels)) == len(labels) else ["first", "second"]
