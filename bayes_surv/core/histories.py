"""Check that each subject's rows, each for (start, stop], join into one unbroken follow-up."""

import numpy as np
import pandas as pd

from bayes_surv.core.arrays import Bools, Floats, Ints, is_first
from bayes_surv.core.labels import label_text, read_labels
from bayes_surv.core.numbers import BLANKS, distinct
from bayes_surv.core.problems import Problems, listing
from bayes_surv.core.times import WIDEST_TIE

_SHOWN_SUBJECTS = 5


class Histories:
    """Which rows belong to each subject, and in what order. A row is its position in the table.

    Parameters
    ----------
    subject : pandas.Categorical
        Each row's subject, with no unused category. The rows without one count as one subject.
    start : ndarray
        Each row's start.

    Attributes
    ----------
    owner : ndarray
        Each row's subject, as a position in `first` and `last`.
    order : ndarray
        The rows by subject, and within a subject by time.
    first, last : ndarray
        Each subject's first and last row.
    follows : ndarray
        For each row, whether its subject has an earlier one.
    previous : ndarray
        For each row, the row before it; a subject's first row is its own.
    records : ndarray
        Once a model's outcomes are read: the (endpoints, subjects) rows that hold them. They are
        the last rows, unless a first event lies in an earlier one.
    stop, recurs : ndarray
        Once `check_joins` has seen them: each row's stop, and whether a recurrent event came then.
    """

    records: Ints
    stop: Floats
    recurs: Bools

    def __init__(self, subject: pd.Categorical, start: Floats) -> None:
        self.subject = subject
        self.start = start
        self.owner = subject.codes.astype(np.intp) - subject.codes.min()
        self.order = order = np.lexsort((start, self.owner))
        begins = is_first(self.owner[order])
        self.first = order[begins]
        self.last = order[np.roll(begins, -1)]
        self.previous = np.empty_like(order)
        self.previous[order] = np.where(begins, order, np.roll(order, 1))
        self.follows = self.previous != np.arange(len(start))

    def in_order(self, marked: Bools) -> Ints:
        """Return the `marked` rows by subject and time."""
        return self.order[marked[self.order]]

    def any_row(self, marked: Bools) -> Bools:
        """Mark all the rows of each subject that has a `marked` one."""
        return np.bincount(self.owner, marked)[self.owner] > 0

    def changes(self, values: np.ndarray) -> Bools:
        """Mark the `values` that differ from those of the row before. NaN equals NaN."""
        before = values[self.previous]
        return (values != before) & ~(np.isnan(values) & np.isnan(before))

    def varies(self, values: np.ndarray) -> Bools:
        """Mark all the rows of each subject whose (rows, ...) `values` ever change."""
        return self.any_row(self.changes(values).reshape(len(values), -1).any(axis=1))

    def first_event(self, time: Floats, marked: Bools) -> Ints:
        """Return each subject's row with the earliest `marked` time, or else with the largest."""
        order = np.lexsort([np.where(marked, time, -time), ~marked, self.owner])
        return order[~self.follows[self.order]]


def read_subjects(series: pd.Series, problems: Problems) -> pd.Categorical:
    """Return a column of identifiers, whose order does not depend on that of the rows.

    Spacing is ignored, and 1 is 1.0. Unlike a label, an identifier keeps its case, as many
    systems issue both "aB3" and "Ab3". A missing one cannot be dropped: its row may hold the
    event of any subject.
    """
    if series.dtype.kind in "iu" and not series.hasnans:
        return read_labels(series, problems)
    rows, cells = distinct(series)
    texts = pd.Series([*map(label_text, cells), ""], dtype=str)
    codes, names = pd.factorize(texts.mask(texts.str.lower().isin(BLANKS)), sort=True)
    way_out = "Every row must name its subject: fill it in."
    problems.add(series.name, codes[rows] < 0, "a missing value", way_out, droppable=False)
    return pd.Categorical.from_codes(codes[rows], names)


def check_joins(
    histories: Histories,
    stop: Floats,
    ended: Bools,
    problems: Problems,
    column: object = "start",
    recurs: Bools | None = None,
) -> None:
    """Record the subjects whose rows do not join up, and mend the joins that miss by rounding.

    A first start above 0 is delayed entry. A subject whose only row is (0, 0] left at time 0.

    Parameters
    ----------
    histories : Histories
    stop : ndarray
        A subject with a NaN here or in a start has its problem already, and is not checked.
    ended : ndarray
        Whether the event that ends follow-up came at the row's stop.
    problems : Problems
        Receives all the rows of each subject with a gap, an overlap, an empty or reversed row,
        or a row after its end. From then on, any invalid row makes all of its subject's invalid.
    column : str
        The column of starts, for the messages.
    recurs : ndarray, optional
        Whether a recurrent event came at the row's stop. Gaps are then times without that risk,
        and an empty last row marks an end that came in one.
    """
    subject, start, owner = histories.subject, histories.start, histories.owner
    problems.owner = owner
    follows = histories.follows
    before = stop[histories.previous]
    start = histories.start = np.where(follows & same_time(start, before), before, start)

    unread = histories.any_row(np.isnan(start + stop)) | subject.isna()
    empty = same_time(start, stop) & ((stop != 0) | histories.any_row(follows))
    backward = (start > stop) & ~empty
    histories.stop = stop
    tied = ""
    if recurs is not None:
        histories.recurs = recurs
        closes = follows & (histories.last[owner] == np.arange(len(stop)))
        empty = np.where(recurs, same_time(start, stop), empty & ~closes)
        tied = " Two events need two times, which bs.from_events gives them."
    # A row that is faulty in itself also spoils its joins, which would only confuse.
    joined = follows & ~histories.any_row(empty | backward)
    overlap = joined & (start < before)
    gap = joined & (start > before) & ~histories.any_row(overlap) & (recurs is None)
    late = joined & ended[histories.previous] & ~overlap

    def record(faulty: Bools, what: str, example: str, way_out: str) -> None:
        faulty = faulty & ~unread
        if faulty.any():
            at = histories.in_order(faulty)[0]
            shown = example.format(start=start[at], stop=stop[at], before=before[at])
            advice = f"Subject {subject[at]!r} {shown}. {way_out}"
            if np.ptp(owner[faulty]):
                advice = f"{name_subjects(subject, faulty)} {advice}"
            problems.add(column, histories.any_row(faulty), what, advice)

    record(
        empty,
        "a subject with an empty row",
        "has a row that starts and stops at {stop:.10g}",
        "A row covers start < t <= stop: remove it, and mark any event in the row before." + tied,
    )
    record(
        backward,
        "a subject with a row that stops before it starts",
        "has a row from {start:.10g} to {stop:.10g}",
        "Correct the times, which both count from the subject's time 0.",
    )
    record(
        overlap,
        "a subject whose rows overlap",
        "has a row that starts at {start:.10g}, while another lasts until {before:.10g}",
        "Each row must start where the one before stops: correct the times, or remove copies.",
    )
    record(
        gap,
        "a subject with a gap between rows",
        "has no row from {before:.10g} to {start:.10g}",
        "Each row must start where the one before stops: add the missing row, or end the "
        "subject's follow-up at the gap.",
    )
    record(
        late,
        "a subject with a row after its end",
        "has its event at {before:.10g}, and a row until {stop:.10g}",
        "Mark the event only in the last row, and remove later rows. Someone who returns needs "
        "a new identifier.",
    )


def name_subjects(subject: pd.Categorical, rows: Bools) -> str:
    """Return a sentence that counts the subjects of `rows`, and names the first few."""
    codes = np.unique(subject.codes[rows & (subject.codes >= 0)])
    names = listing(subject.categories[codes], _SHOWN_SUBJECTS)
    if len(codes) == 1:
        return f"That is subject {names}."
    return f"Those are {len(codes):,} subjects ({names})."


def same_time(one: Floats, other: Floats) -> Bools:
    """Tell times that differ at most by rounding error, which two whole numbers never do."""
    near = np.abs(one - other) <= WIDEST_TIE * np.maximum(one, other)
    whole = (one == np.round(one)) & (other == np.round(other))
    return (one == other) | (near & ~whole)
