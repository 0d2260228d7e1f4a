"""The outcomes of the real study, or of some replicates, as the checks read them."""

from dataclasses import dataclass

from bayes_surv.core.arrays import Bools, Floats, Ints, RowRecord


@dataclass(frozen=True, eq=False)
class Batch(RowRecord):
    """Outcomes as they would be recorded. A row is a subject, or a piece of its follow-up.

    Attributes
    ----------
    time, event : ndarray
        (endpoints, studies, rows).
    entry : ndarray
        (rows,) times after which each is at risk; 0 for the very beginning.
    subject : ndarray
        (rows,) positions among the fitted subjects.
    count : ndarray or None
        (rows,) subjects that each stands for, unless all are single.
    free : ndarray or None
        (rows,). If given, the first event counts only in these rows, and only from their entry.
    """

    time: Floats
    event: Bools
    entry: Floats
    subject: Ints
    count: Floats | None = None
    free: Bools | None = None


def just_past(time: Floats) -> Floats:
    """Return the entry of one who is not at risk at `time`, even if that is 0, but is after it."""
    return time * (1 + 1e-12) + 1e-300
