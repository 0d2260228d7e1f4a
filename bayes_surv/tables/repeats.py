"""Find subjects whom a table holds more than once."""

import re
import shlex
from collections.abc import Callable, Iterator, Sequence

import numpy as np
import pandas as pd

from bayes_surv.core.arrays import Bools, Floats, Ints
from bayes_surv.core.columns import column, find_columns, name_words
from bayes_surv.core.labels import label_text, natural_order
from bayes_surv.core.numbers import distinct, is_missing
from bayes_surv.core.problems import Problems, listing

_WHO = (
    r"u?subj(ect)?|pat(ient)?|pt|participant|person|case|cust(omer)?|client|user|member|account"
    r"|subscriber|record|sample|animal"
)
# A name only makes a column a candidate: "trial_id" passes, as a trial's outcomes differ.
_IDENTIFIER = re.compile(
    rf"\b(id|uuid|pid|mrn|barcode|identifier)\b|^name$|(번호|番号|编号)$"
    rf"|\b({_WHO}) ?(id|no|nr|num|number|code|key|name)?$"
)
_PERSON = re.compile(rf"id|pid|mrn|({_WHO}) ?(id|no|nr|num|number|code|key|name)?")
_ENDPOINT = re.compile(r"param(cd|n|eter)?|endpoint|etype")
# This many counts share a factor by chance once in a thousand times.
_ENOUGH_OUTCOMES = 10
# So many clusters do not all have their members' events at one time by chance.
_ENOUGH_CLUSTERS = 3


def check_repeats(
    frame: pd.DataFrame,
    outcomes: Sequence[str],
    others: Sequence[str],
    problems: Problems,
    event: Bools | bool = False,
) -> None:
    """Record a table that has a row for each endpoint, or that has copies of subjects' rows.

    Rows that share an identifier are copies if they always share their outcome too. Paired organs
    and the intervals of one subject do not.

    Parameters
    ----------
    frame : pandas.DataFrame
    outcomes, others : sequence of str
        The columns of times and events, and the other columns that the analysis reads.
    problems : Problems
    event : ndarray, optional
        Whether each row has an event, if that is known.
    """
    outcome_columns = [column(frame, name) for name in outcomes]
    measured = {series.name for series in outcome_columns}
    used = {column(frame, name).name for name in others}
    kinds = [kind for kind in _named(frame, _ENDPOINT.fullmatch) if kind.name not in measured]
    for identifier in _named(frame, _IDENTIFIER.search):
        if identifier.name in measured:
            continue
        who = _codes(identifier)
        again = pd.Index(who).duplicated() & (who >= 0)
        if not again.any():
            continue
        if varying := [kind for kind in kinds if (again & ~_seen_before(who, [kind])).any()]:
            if used.isdisjoint(kind.name for kind in varying):
                _refuse_endpoints(varying[0], identifier, problems)
            return
        # The members of a cluster are often censored together, and a few may tie by chance.
        sizes = np.bincount(who[who >= 0])
        with_events = len(np.unique(who[again & event]))
        if identifier.name in used and (sizes == 1).any() and with_events < _ENOUGH_CLUSTERS:
            continue
        if np.array_equal(_seen_before(who, outcome_columns), again):
            problems.add(
                identifier.name,
                again,
                "an identifier that repeats with the same outcome",
                "A subject who is counted twice makes the intervals too narrow: keep one row for "
                f"each of the {np.count_nonzero(sizes):,}. If the rows are meant to count "
                "separately, as in a bootstrap resample, drop the column or give each row its own "
                "value.",
                droppable=False,
                values=identifier,
            )
            return


def shared_subject_doubts(
    frame: pd.DataFrame, used: Sequence[str], entry: Floats, time: Floats, way_out: str
) -> list[str]:
    """Return a doubt if an identifier that the analysis has not `used` gives subjects several rows.

    It is a subject's, and no centre's, if its rows never overlap in time from `entry` to `time`, or
    if it is named like a person's and most rows share it with another.
    """
    known = {column(frame, name).name for name in used if find_columns(frame, name)}
    for identifier in _named(frame, _IDENTIFIER.search):
        if identifier.name in known:
            continue
        who = _codes(identifier)
        rows = np.flatnonzero(pd.Index(who).duplicated(keep=False) & (who >= 0))
        subjects = len(np.unique(who[who >= 0])) if len(rows) else 0
        if subjects <= 2:  # A column such as "case" or "member" may hold a yes or a no.
            continue
        rows = rows[np.lexsort([entry[rows], who[rows]])]
        follows = who[rows[1:]] == who[rows[:-1]]
        in_turn = (entry[rows[1:]] >= time[rows[:-1]])[follows].all()
        if in_turn or (_PERSON.fullmatch(name_words(identifier.name)) and 2 * len(rows) > len(who)):
            return [
                f"Column {identifier.name!r} has {subjects:,} values in {len(who):,} rows, and "
                "each row counts as a subject of its own, which can make the intervals too "
                f"narrow. {way_out}"
            ]
    return []


def copy_doubts(time: Floats, event: Bools) -> list[str]:
    """Return a doubt if all outcomes come in equal numbers of copies, which needs no identifier."""
    counts = np.unique(np.where(event, time, -1 - time), return_counts=True)[1]
    copies = np.gcd.reduce(counts)
    if len(counts) < _ENOUGH_OUTCOMES or copies == 1:
        return []
    return [
        f"Every outcome occurs {copies:,} times, or a multiple of that. If the rows are copies, "
        "the intervals are too narrow: keep one row for each subject."
    ]


def _named(frame: pd.DataFrame, matches: Callable[[str], object]) -> Iterator[pd.Series]:
    """Yield the columns, and the index, whose name `matches`."""
    for position, name in enumerate(frame.columns):
        if matches(name_words(name)):
            yield frame.iloc[:, position]
    if frame.index.name is not None and matches(name_words(frame.index.name)):
        yield frame.index.to_series()


def _codes(identifier: pd.Series) -> Ints:
    """Return a code for each row's value, and -1 for a missing one."""
    codes, values = distinct(identifier)
    repeated = np.flatnonzero(np.bincount(codes[codes >= 0]) > 1)
    blanks = [code for code in repeated if is_missing(values[code])]
    return np.where(np.isin(codes, blanks), -1, codes)


def _seen_before(who: Ints, columns: Sequence[pd.Series]) -> Bools:
    """Tell which rows have the identifier of an earlier one, and its values in `columns`."""
    codes = [who, *(distinct(series)[0] for series in columns)]
    return pd.DataFrame(dict(enumerate(codes))).duplicated().to_numpy() & (who >= 0)


def _refuse_endpoints(kind: pd.Series, identifier: pd.Series, problems: Problems) -> None:
    names = natural_order(map(label_text, distinct(kind)[1]))
    choice = shlex.quote(f"{kind.name}={names[0]}")
    problems.add_column(
        kind.name,
        f"{len(names):,} endpoints, each in its own row for one {identifier.name!r}",
        f"They are {listing(names)}. Keep the rows of one (for a table on the command line, add "
        f"--where {choice}), or give each its own columns with `bs.from_long`.",
        options=["bs.from_long"],
    )
