"""Whether subjects outlive their life table. An excess hazard cannot be negative to allow it."""

import numpy as np

from bayes_surv.analysis.checks.exposure import quantiles
from bayes_surv.analysis.forecasting.scoring import reference_risks
from bayes_surv.data.life import Life
from bayes_surv.data.subjects import Subjects
from bayes_surv.spec.life_table import LifeTable

_SHARES = np.arange(1, 21) / 20
# Twice the root of a Poisson count has an SD of 1, and is this far short once in a thousand times.
_SHORTFALL = 3.1


def outliving(subjects: Subjects, endpoint: int, table: LifeTable) -> str:
    """Return a sentence on the span that lacks most of the table's deaths, if any clearly does.

    The table's survival is Ederer's second estimate, from the mean hazard of those at risk.
    """
    time, event, count = subjects.time[endpoint], subjects.event[endpoint], subjects.count
    # On a grid, a span between two deaths or after the last would be empty in any cohort.
    deaths = quantiles(time[event], count[event], _SHARES)
    edges = np.unique([subjects.entry.min(), *deaths[:-1], time.max()])
    life = Life.of(table, subjects.covariates.life[endpoint])
    reached = (np.clip(edge, subjects.entry, time) for edge in edges)
    exposure, expected = np.transpose([[count @ t, count @ life.cumulative(t)] for t in reached])
    observed = np.array([count @ (event & (time <= edge)) for edge in edges])

    firsts, lasts = np.triu_indices(len(edges), 1)
    due, died = (total[lasts] - total[firsts] for total in (expected, observed))
    missing = (due - died) * (2 * (np.sqrt(due) - np.sqrt(died + 1)) >= _SHORTFALL)
    if not missing.any():
        return ""
    worst = missing.argmax()
    span = slice(firsts[worst], lasts[worst] + 1)
    edges = edges[span]
    start, *_, stop = edges
    hazards = np.diff(expected[span]) / np.maximum(np.diff(exposure[span]), 1e-300)
    survival = 1 - reference_risks(time, event, subjects.entry, count, start, stop)
    return (
        f"These subjects outlive the life table: {survival:.1%} survive from time {start:.4g} "
        f"to {stop:.4g}, where the table alone gives {np.exp(-hazards @ np.diff(edges)):.1%}. "
        "A baseline can only add to the table's hazard. Check the ages and the unit of time, use "
        "the table of a population as healthy as they are, or leave `background` out."
    )
