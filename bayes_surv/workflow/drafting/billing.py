"""The draft for a billing export: dates, and a column that names each contract's term."""

import numpy as np

from bayes_surv.core.numbers import distinct
from bayes_surv.data.renewals import days_in_term
from bayes_surv.workflow.drafting import names
from bayes_surv.workflow.drafting.columns import ColumnProfile, named
from bayes_surv.workflow.drafting.entries import Entries, Entry, Question


def term_column(columns: list[ColumnProfile]) -> ColumnProfile | None:
    """Return the first column that holds only terms, such as "month" and "year"."""
    for column in columns:
        has_few_words = column.numbers is None and column.may_be_status
        if has_few_words and np.isfinite([*map(days_in_term, distinct(column.series)[1])]).all():
            return column
    return None


def billing_dates(dates: list[ColumnProfile]) -> tuple[list[ColumnProfile], Entries]:
    """Return the column that ends a contract, if any does, and the keys `trial` and `notice`."""
    # The end of the current period has a date for everyone.
    others = [column for column in dates if column.gaps and not column.says(names.TRIAL)]
    notices = named(others, names.NOTICE)
    ends = [column for column in named(others, names.END) if column not in notices]
    options = {"trial": named(named(dates, names.TRIAL), names.END), "notice": ends and notices}
    return (ends or notices)[:1], [
        Entry(option, found[0], f"Guessed: the dates of the {option}.")
        for option, found in options.items()
        if found
    ]


def endpoint_entries(term: ColumnProfile, has_trial: bool) -> Entries:
    """Return the keys by which a contract ends at its renewals."""
    entries: Entries = [
        Entry("renewal", term.name, "Guessed: a contract ends only when this term is over."),
        Question(
            "grace",
            "How long after a renewal can a failed payment end a contract?",
            'Write it as in "21 days". If none can, delete the line.',
        ),
    ]
    strata = Entry("strata", "had_trial", "Only those with a trial can leave before they pay.")
    return [*entries, strata] if has_trial else entries


def sections(columns: list[ColumnProfile]) -> dict[str, Entries]:
    """Return a forecast with arrivals, and its backtest."""
    shared: Entries = [Entry("arrivals", True, "Forecast new subscribers too.")]
    if amounts := [one for one in named(columns, names.AMOUNT) if one.numbers is not None]:
        comment = 'Write "renewal" if it is billed for a whole term, or else "month" or "year".'
        shared += [
            Entry("value", amounts[0], "Guessed: what each pays."),
            Question("per", "For how long does that amount pay?", comment),
        ]
    rolling = Entry("as_of", "last 4 quarters", "Try the forecast on the past.")
    return {"forecast": [Entry("periods", 12), *shared], "backtest": [rolling, *shared]}
