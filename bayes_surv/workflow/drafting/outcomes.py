"""The endpoints of a table: from times and events, from dates, or from a row for each endpoint."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

import numpy as np

from bayes_surv.core.columns import fold
from bayes_surv.spec.endpoint import EVENT_FREE
from bayes_surv.spec.toml_source import toml_key, toml_scalar
from bayes_surv.tables.long import ADTTE
from bayes_surv.workflow.drafting import billing, names
from bayes_surv.workflow.drafting.columns import ColumnProfile, has_unclear_order, named
from bayes_surv.workflow.drafting.entries import Entries, Entry, Question, listed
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
    model, endpoints : list
        The keys of the model, and those of each endpoint.
    shape : str or None
        The table under `[data]` that reshapes the rows, such as "dates".
    shaping : list
        The keys of that table.
    implied : list of ColumnProfile
        The columns that are taken, although no key names them.
    sections : dict
        The keys of further sections, such as "forecast".
    """

    model: Entries
    endpoints: list[Entries]
    shape: str | None = None
    shaping: Entries = field(default_factory=list)
    implied: list[ColumnProfile | None] = field(default_factory=list)
    sections: dict[str, Entries] = field(default_factory=dict)

    @property
    def taken(self) -> list[object]:
        """The columns that make the endpoints, and so are no covariates, among other values."""
        entries = chain(self.shaping, self.model, *self.endpoints)
        return [*self.implied, *(entry.value for entry in entries if isinstance(entry, Entry))]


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
    dates = [column for column in columns if column.is_date and not column.says(names.BIRTH)]
    if len(dates) > 1 and not pairs:
        return _from_dates(dates, columns)
    lower, upper = _first(columns, names.LOWER), _first(columns, names.UPPER)
    pairs = pairs or only_pair(columns) or ([Pair(upper, upper)] if lower and upper else [])
    found = _from_times(pairs, lower) if pairs else _unknown(columns)
    _add_rows(found, columns, subject)
    return found


def guess_cluster(columns: list[ColumnProfile]) -> Entry | None:
    """Return a centre or a trial among the columns, or else an identifier that repeats."""
    for column in named(columns, names.CLUSTER):
        if 2 < column.levels <= len(column.series) / 2:
            comment = (
                f"Guessed: subjects share a frailty in each of these {column.levels:,} groups."
            )
            if column.gaps:
                comment += f' Rows without one: {column.gaps:,}. Drop them with invalid = "drop".'
            return Entry("cluster", column, comment)
    comment = "Guessed: rows that share this identifier belong together, as two eyes do."
    subject = _repeated_subject(columns)
    return Entry("cluster", subject, comment) if subject else None


def _repeated_subject(columns: list[ColumnProfile]) -> ColumnProfile | None:
    """Return the column that identifies subjects, if some have several rows."""
    subject = _first(columns, names.SUBJECT)
    return subject if subject and subject.repeats and subject.levels > 2 else None


def _first(columns: list[ColumnProfile], pattern: re.Pattern[str]) -> ColumnProfile | None:
    return next(iter(named(columns, pattern)), None)


def _from_times(pairs: list[Pair], lower: ColumnProfile | None) -> GuessedOutcomes:
    guess = "Guessed: these two columns go together."
    if len(pairs) > 2:
        guess += " The table has other such pairs, and a model takes at most two."
    chosen = sorted(pairs[:2], key=lambda pair: pair.time.position)
    model = [_unit(time for time, _ in chosen)]
    if joint := len(chosen) == 2:
        model.append(_put_in_order(chosen, *(time.numbers for time, _ in chosen)))
    endpoints = []
    for label, (time, event) in zip(_endpoint_names(chosen), chosen, strict=True):
        entries = [Entry("name", label), Entry("time", time, guess), *_event(event)]
        if lower and time.says(names.UPPER):
            entries.append(Entry("time_lower", lower, "Guessed: events came in intervals."))
        endpoints.append(entries)
    if joint and named(chosen[0], names.COMPOSITE):
        comment = (
            "Write true if this event includes the last endpoint's, as PFS includes death. "
            "Otherwise write false."
        )
        endpoints[0].append(Question("composite", "Does it count the terminal event too?", comment))
    return GuessedOutcomes(model, endpoints)


def _add_rows(
    found: GuessedOutcomes, columns: list[ColumnProfile], subject: ColumnProfile | None
) -> None:
    """Add the keys that say what a row is: part of a `subject`, a late entrant or a count."""
    start = _first([column for column in columns if not column.is_date], names.ENTRY)
    if start and subject:
        comment = "Guessed: a subject has several rows, each from its start to its time."
        found.model += [Entry("subject", subject, comment), Entry("start", start)]
    elif start:
        comment = (
            f"Write {toml_scalar(start.name)} if that column tells when, on the clock of the "
            "endpoints, a subject came under observation. If all were observed from 0, delete "
            "the line."
        )
        found.model.append(Question("entry", "Did subjects enter late?", comment))
    if count := _first(columns, names.COUNT):
        comment = (
            f"Write {toml_scalar(count.name)} if each row stands for that many identical subjects. "
            "Otherwise delete the line."
        )
        found.model.append(Question("weights", "Is a row several subjects?", comment))
    found.implied = [start, count]


def _from_long(subject: ColumnProfile, kind: ColumnProfile, pair: Pair) -> GuessedOutcomes:
    time, event = pair
    shaping = [
        Entry("subject", subject, "Guessed: a subject has one row for each endpoint."),
        Entry("endpoint", kind),
        Entry("time", time),
        *_event(event),
    ]
    return GuessedOutcomes(*_ask_for_kinds(kind, [_unit([time])]), "long", shaping)


def _from_adtte(by_name: dict[str, ColumnProfile]) -> GuessedOutcomes:
    subject, kind, time, event = (by_name[fold(name)] for name in ADTTE.values())
    unit = by_name.get("avalu")
    keys = _ask_for_kinds(kind, [] if unit else [_unit([time])])
    return GuessedOutcomes(*keys, "adtte", implied=[subject, kind, time, event, unit])


def _ask_for_kinds(kind: ColumnProfile, model: Entries) -> tuple[Entries, list[Entries]]:
    """Return the keys of a `model`, and endpoints that ask which values of `kind` they are."""
    comment = f"Write its value in {toml_scalar(kind.name)}, in quotes."
    terminal = Question("name", "Which endpoint is terminal?", comment, kind)
    if kind.levels < 2:
        return model, [[terminal]]
    comment += " If it counts the terminal event too, as PFS does, add composite = true."
    first = Question("name", "Which endpoint comes first?", comment, kind)
    layout = Question("layout", "How do the two endpoints relate?", _LAYOUTS)
    return [*model, layout], [[first], [terminal]]


def _from_dates(dates: list[ColumnProfile], columns: list[ColumnProfile]) -> GuessedOutcomes:
    billed: Entries = []
    if term := billing.term_column(columns):
        events, billed = billing.billing_dates(dates)
    else:
        # Whoever has had no event has no date for it. A full column is rather the last contact.
        ends = named(dates, names.HAPPENED, names.END)
        events = [column for column in ends if np.isnan(column.dates).any()][:2]
    starts = [
        column
        for column in named(dates, names.START)
        if column not in events and not (term and column.gaps)
    ]
    choices = f"The columns of dates are {listed(dates)}."
    shaping: Entries = [Question("start", "From which date does time count?", choices)]
    used = events
    if len(starts) == 1:
        shaping = [Entry("start", starts[0], "Guessed: time counts from this date.")]
        used = starts + events

    model: Entries = []
    if len(events) == 2:
        layout = _put_in_order(events, *(column.dates for column in events))
        swapping = " To swap them, swap their lines under [data.dates] too."
        model = [layout._replace(comment=layout.comment + swapping)]
    labels = ["churn"] if term else _endpoint_names(map(Pair, events, events))
    comment = "Guessed: the date of an event, which is blank if it has not happened."
    for label, event in zip(labels, events, strict=False):
        shaping.append(Entry(f"events.{toml_key(label)}", event, comment))
    if not events:
        labels = ["event"]
        choices += (
            " The event's must be blank for those who have not had it. If the table has one last "
            "date and a status instead, add such a column to it first."
        )
        shaping.append(Question("events.event", "Which date is the event's?", choices))

    comment = (
        "Write the date of the export, as YYYY-MM-DD, or in quotes a column with each subject's "
        "last contact. A date that is too late overstates survival."
    )
    shaping += [
        *billed,
        Question("as_of", "Up to when are events known?", comment),
        Entry(
            "unit", "months" if term else "days", 'For the results: "days", "months" or "years".'
        ),
    ]
    if has_unclear_order(used or dates):
        comment = 'Write "dmy", "mdy" or "ymd".'
        shaping.append(Question("date_order", "In which order are day and month?", comment))
    found = GuessedOutcomes(model, [[Entry("name", label)] for label in labels], "dates", shaping)
    if term:
        found.endpoints[0] += billing.endpoint_entries(term, "trial" in (e.key for e in billed))
        found.sections = billing.sections(columns)
    return found


def _unknown(columns: list[ColumnProfile]) -> GuessedOutcomes:
    def ask(option: str, comment: str, candidates: list[ColumnProfile]) -> Question:
        perhaps = f" It may be {listed(candidates)}." if candidates else ""
        return Question(option, f"Which column is the {option}?", comment + perhaps)

    no_pair = "No time and event were found whose names go together. Name the column of durations."
    entries: Entries = [
        Entry("name", "event"),
        ask("time", no_pair, time_candidates(columns)),
        ask("event", "Name the column that says how follow-up ended.", event_candidates(columns)),
        Question("event_value", "Which code marks the event?", "Write that code."),
    ]
    return GuessedOutcomes([_unit([])], [entries])


def _event(column: ColumnProfile) -> Entries:
    name = toml_scalar(column.name)
    if column.says(names.UPPER):
        comment = f"With {name} here, each row that has an upper end had the event."
        question = Question("event", "Which column is the event?", comment)
        return [Entry("event", column, comment) if column.gaps else question]
    if column.says_it_happened:
        return [Entry("event", column, "By its name, 1, true or yes marks the event.")]
    comment = f"Write the code in {name} that marks the event."
    if column.levels > 2:
        comment += (
            " Several codes may go in a list, and those for censoring in censored_value. For "
            "competing risks, repeat this endpoint with the other event's code."
        )
    question = Question("event_value", "Which code marks the event?", comment, column)
    return [Entry("event", column), question]


def _unit(times: Iterable[ColumnProfile]) -> Entry | Question:
    units = {
        "days" if column.series.dtype.kind == "m" else names.stated_unit(column.name)
        for column in times
    }
    stated = sorted(filter(None, units))
    if len(units) == len(stated) == 1:
        return Entry("time_unit", stated[0], "As the columns of times state it.")
    comment = 'Write "days", "weeks", "months" or "years".'
    if len(stated) > 1:
        comment += f" The names suggest {' and '.join(stated)}: convert one column in the table."
    return Question("time_unit", "In which unit are the times?", comment)


def _put_in_order(two: list[Any], first: Any, second: Any) -> Question:
    """Swap `two` endpoints if the `first`'s times are mostly the later, and ask how they relate."""
    earlier, later = np.sum(first < second), np.sum(first > second)
    if later > earlier:
        two.reverse()
        earlier, later = later, earlier
    seen = f"The first endpoint is the earlier in {earlier:,} rows, and the later in {later:,}. "
    return Question("layout", "Is the last endpoint the terminal one?", seen + _LAYOUTS)


def _endpoint_names(pairs: Iterable[Pair]) -> list[str]:
    """Name endpoints after their columns, as far as those give distinct and valid names."""
    labels = []
    for time, event in pairs:
        about = event.topic or time.topic
        label = about.replace(" ", "_")[:40].rstrip("_")
        usable = len(label) > 1 and label not in ("dependence", EVENT_FREE)
        labels.append(label if usable and not names.STATUS.search(about) else "event")
    return labels if len(set(labels)) == len(labels) else ["first", "second"]
