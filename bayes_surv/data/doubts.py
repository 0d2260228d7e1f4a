"""Signs that a model misreads a table which it can nevertheless be fitted to."""

from collections.abc import Iterator
from operator import itemgetter

import numpy as np
import pandas as pd

from bayes_surv.core.arrays import Bools, Floats
from bayes_surv.core.columns import column
from bayes_surv.core.labels import label_text
from bayes_surv.core.limits import SMALLEST_GROUP
from bayes_surv.core.numbers import distinct
from bayes_surv.core.problems import listing
from bayes_surv.data.detection import MOST_OFF_SCHEDULE, step_of_most
from bayes_surv.data.inspection import Inspection, outcome_columns, used_columns
from bayes_surv.tables.repeats import copy_doubts, shared_subject_doubts
from bayes_surv.tables.stray_times import stray_time_doubts

_MOST_KINDS_OF_CONTRACT = 12
_MOST_ROWS_SEARCHED = 100_000
# A renewal holds at least so many events, and so large a share of its kind of contract's.
_HEAP = 10
_HEAP_SHARE = 0.1
# The shares of a term by which an event can lie before and after a multiple of it: the calendar
# moves a renewal either way, and a free trial or a failed payment puts the event later.
_EARLY, _LATE = 0.02, 0.1
_CANDIDATES = 3


def find_doubts(found: Inspection) -> list[str]:
    """Return the doubts about the outcomes of a table that has no problems, in sentences."""
    model = found.model
    outcomes = found.outcomes
    end = outcomes.time[-1]
    doubts = []
    if model.weights is None:
        doubts += copy_doubts(end, outcomes.event[-1])
    if model.subject is None:
        way_out = (
            "If they are stretches of one follow-up, pass `subject` and `start`. If each has an "
            "event of its own, pass that column as `cluster`."
        )
        used = used_columns(model)
        doubts += shared_subject_doubts(found.frame, used, outcomes.entry, end, way_out)
    for k, endpoint in enumerate(model.endpoints):
        doubts += stray_time_doubts(outcomes.time[k, found.single], endpoint.time)
        doubts += _longer_terms(found, k)
    return list(dict.fromkeys([*doubts, *_clusters_without_a_contrast(found)]))


def _longer_terms(found: Inspection, k: int) -> list[str]:
    """Return a doubt if one level of a column has endpoint k's events only at its renewals."""
    model = found.model
    endpoint = model.endpoints[k]
    exact = model.grid_reading == "exact" or model.recurrent
    if endpoint.time_lower or isinstance(endpoint.renewal, str) or exact:
        return []
    subjects = found.single[:: 1 + len(found.single) // _MOST_ROWS_SEARCHED]
    time = found.as_read.time[k, subjects]
    step = found.timing.clocks[k].step[subjects]
    event = found.as_read.event[k, subjects] & (time > 0)
    if not _heaps(time[event]):
        return []
    outcomes = {column(found.frame, name).name for name in outcome_columns(model)}
    terms = []
    for name, series in found.frame.iloc[found.heads[subjects]].items():
        codes, levels = distinct(series)
        if name in outcomes or not 1 < len(levels) <= _MOST_KINDS_OF_CONTRACT:
            continue
        for code, level in enumerate(levels):
            members = codes == code
            term = _contract_term(time[members & event], time[~members & event])
            # A column that is worked out from the time, as a count of payments is, has no term.
            if term and term > 1.5 * step[members].max() and np.ptp(time[members]) > term / 2:
                terms.append((term, name, level))
    if not terms:
        return []
    term, name, level = max(terms, key=itemgetter(0))
    return [
        f"Where {name!r} is {listing([label_text(level)])}, events of {model.labels[k]} come at "
        f"multiples of {term:.6g}, but the model spreads their risk over the times between. If "
        "those are renewals, give the endpoint `renewal`, naming a column with each subject's time "
        "between renewals."
    ]


def _contract_term(times: Floats, other_times: Floats) -> float | None:
    """Return the time between renewals, if one group's event `times` lie at its multiples.

    If the event times of all other subjects do too, then that is just how times were rounded.
    """
    heaps = _heaps(times)
    for term in filter(None, [step_of_most(times), *heaps] if heaps else []):
        renewing = _near_renewals(times / term)
        heaped = np.mean(renewing & (times > term / 2)) >= _HEAP_SHARE
        if heaped and _nearly_all(renewing) and not _nearly_all(_near_renewals(other_times / term)):
            return term
    return None


def _near_renewals(terms: Floats) -> Bools:
    """Mark the times, which are counted in `terms`, that lie at a whole number or soon after."""
    return (terms + _EARLY) % 1 <= _EARLY + _LATE


def _nearly_all(marks: Bools) -> bool:
    return bool((~marks).sum() <= MOST_OFF_SCHEDULE * len(marks))


def _heaps(times: Floats) -> list[float]:
    """Return the commonest few of some times, as far as many share them."""
    moments, counts = np.unique(times, return_counts=True)
    commonest = np.argsort(-counts, kind="stable")[:_CANDIDATES]
    return moments[commonest[counts[commonest] >= _HEAP]].tolist()


def _clusters_without_a_contrast(found: Inspection) -> Iterator[str]:
    """Yield a doubt for each effect that varies by cluster, if some cluster cannot show it."""
    x = found.valid_covariates
    present = (x.cluster >= 0) & (x.counts > 0)
    cluster = x.cluster[present]
    for design, encoding in zip(x.design, found.coding.encodings, strict=True):
        if not encoding.by_cluster:
            continue
        columns = list(encoding.by_cluster)
        values = design[present][:, columns]
        sizes = np.bincount(cluster, x.counts[present])
        # A small cluster lacks an arm by chance, and its label is not for a saved fit to show.
        lacking = [
            found.coding.clusters[position]
            for position, rows in pd.Series(cluster).groupby(cluster).indices.items()
            if sizes[position] >= SMALLEST_GROUP
            and np.linalg.matrix_rank(values[rows] - values[rows[0]]) < len(columns)
        ]
        if lacking:
            # A term may spell out a rare level, and the report shows this sentence.
            yield (
                f"An effect varies by {found.model.cluster!r}, but cannot be seen in "
                f"full within {listing(lacking)}, as in a trial that lacks an arm. Such subjects "
                "are compared with those of other clusters, which randomisation does not protect. "
                "Check the column, or leave them out."
            )
