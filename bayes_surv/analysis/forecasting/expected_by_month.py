"""Each calendar month's observed events, and those that a fit expects of the subjects at risk."""

import numpy as np

from bayes_surv.core.arrays import Floats
from bayes_surv.data.subjects import Subjects
from bayes_surv.inference.fitted import FittedModel
from bayes_surv.model.distribution import distribution
from bayes_surv.model.group_effects import GroupEffects
from bayes_surv.model.margins import Values
from bayes_surv.model.on_calendar import in_months, month_ends
from bayes_surv.tables.months import month_number

_CELLS = 1_000_000  # subjects times months


def events_by_month(
    fitted: FittedModel, subjects: Subjects, began: Floats, months: int
) -> tuple[Floats, Floats]:
    """Return the observed and the expected events, as (endpoints, month of start, month).

    The subjects `began` on these days since 1970. Both axes have `months` from the first start.
    """
    values = {name: draws.mean(axis=0, keepdims=True) for name, draws in fitted.values().items()}
    cohort = month_number(began)
    lasted = in_months(fitted.resolved, subjects.time[-1])
    spans = np.minimum(lasted + 3, months + 1).astype(int)
    order = np.argsort(spans)
    width = 2 * months + 1
    totals = np.zeros((2 * len(subjects.time), months * width))
    # Subjects who stayed about as long go together, so that few cells are empty.
    for rows in np.array_split(order, 1 + spans.sum() // _CELLS):
        ends = month_ends(fitted.resolved, began[rows], cohort[rows], spans[rows].max())
        some = subjects.take(rows)
        first = cohort[rows, None] - cohort.min()
        cell = first * width + first + np.arange(ends.shape[1])
        for table, events in zip(totals, _events(fitted, values, some, ends), strict=True):
            table += np.bincount(cell.ravel(), (some.count[:, None] * events).ravel(), table.size)
    observed, expected = totals.reshape(2, -1, months, width)[..., :months]
    return observed, expected


def _events(fitted: FittedModel, values: Values, subjects: Subjects, ends: Floats) -> list[Floats]:
    """Return each endpoint's (subjects, months) observed events, and then its expected ones.

    The expected events are the integral of the subject's hazard, given its history, while it was at
    risk: the fall in the log-likelihood of that history.
    """
    x, spans, event = subjects.covariates, subjects.intervals, subjects.event[..., None].copy()
    # Within its period or between two visits, an event is taken to come halfway.
    stop = np.where(subjects.event, (spans.lower + spans.upper) / 2, spans.lower)[..., None]
    entered = np.minimum(spans.entered[..., None], stop)
    clocks = fitted.resolved.timing(x).for_predictions().clocks
    edges = np.stack([clock.reach(ends) for clock in clocks])
    times = np.concatenate([entered, np.clip(edges, entered, stop)], axis=-1)
    joint = distribution(fitted.model, values, x).over_time()
    effects = [effect[..., None] for effect in GroupEffects(fitted.model, values, x).fitted()]
    with np.errstate(all="ignore"):  # A hazard can be infinite at time 0.
        if len(clocks) == 1:
            falls = [-np.diff(joint.at(*times).log_survival(effects)[0])]
        else:
            # Both are at risk until the first event, or until its follow-up ends.
            parts = event[0] | (subjects.time[0] < subjects.time[1])[:, None]
            free = np.where(parts, np.clip(clocks[1].reach(stop[0]), entered[1], stop[1]), stop[1])
            t = np.minimum(times[1], free)
            s = np.maximum(times[0], t)
            both = joint.at(s, t).log_survival(effects)[0]
            first_only = joint.at(s[:, 1:], t[:, :-1]).log_survival(effects)[0]
            after = joint.at(stop[0], np.maximum(times[1], free)).log_density((1.0, 0.0), effects)
            later = np.where(event[0], np.nan_to_num(-np.diff(after[0])), 0)
            falls = [both[:, :-1] - first_only, first_only - both[:, 1:] + later]
            event[1] &= event[0] | ~parts
            event[0] &= (stop[0] > entered[1]) | (entered[1] == 0)
    month = (edges < stop).sum(axis=-1, keepdims=True)
    observed = event & (month == np.arange(ends.shape[1]))
    return [*observed, *(np.maximum(np.nan_to_num(fall), 0) for fall in falls)]
