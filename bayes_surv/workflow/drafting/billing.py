"""The draft for a billing export: dates, and a column that names each contract's term."""

import numpy as np

from bayes_surv.core.numbers import distinct
from bayes_surv.data.renewals import days_in_term
from bayes_surv.workflow.drafting import names
from bayes_surv.workflow.drafting.columns import ColumnProfile
from bayes_surv.workflow.drafting.entries import Entry, Unanswered


def term_column(columns: list[ColumnProfile]) -> ColumnProfile | None:
    """Return the first column that holds only terms, such as "month" and "year"."""
    few = (column for column in columns if column.numbers is None and column.may_be_status)
    words = ((column, distinct(column.series)[1]) for column in few)
    return next(
        (one for one, cells in words if np.isfinite([*map(days_in_term, cells)]).all()), None
    )


def billing_dates(
    dates: list[ColumnProfile],
) -> tuple[list[ColumnProfile], dict[str, ColumnProfile]]:
    """Return the column that ends a contract, if any does, and those of a `trial` and `notice`."""
    trials = [column for column in dates if column.says(names.TRIAL) and column.says(names.END)]
    # The end of the current period has a date for everyone.
    others = [column for column in dates if column.gaps and not column.says(names.TRIAL)]
    notices = [column for column in others if column.says(names.NOTICE)]
    ends = [column for column in others if column.says(names.END) and column not in notices]
    options = {"trial": trials, "notice": notices if ends else []}
    return (ends or notices)[:1], {key: found[0] for key, found in options.items() if found}


def endpoint_entries(term: ColumnProfile, has_trial: bool) -> list[Entry]:
    """Return the keys by which a contract ends at its renewals."""
    question = Unanswered("How long after a renewal can a failed payment end a contract?")
    entries = [
        Entry("renewal", term.name, "Guessed: a contract ends only when this term is over."),
        Entry("grace", question, 'Write it as in "21 days". If none can, delete the line.'),
    ]
    strata = Entry("strata", "had_trial", "Only those with a trial can leave before they pay.")
    return [*entries, strata] if has_trial else entries


def sections(columns: list[ColumnProfile]) -> dict[str, list[Entry]]:
    """Return a forecast with arrivals, and its backtest."""
    shared = [Entry("arrivals", True, "Forecast new subscribers too.")]
    amounts = [one for one in columns if one.says(names.AMOUNT) and one.numbers is not None]
    if amounts:
        comment = 'Write "renewal" if it is billed for a whole term, or else "month" or "year".'
        shared += [
            Entry("value", amounts[0].name, "Guessed: what each pays."),
            Entry("per", Unanswered("For how long does that amount pay?"), comment),
        ]
    rolling = Entry("as_of", "last 4 quarters", "Try the forecast on the past.")
    return {"forecast": [Entry("periods", 12), *shared], "backtest": [rolling, *shared]}
