"""Noticing an as-of date that lies long after the table was exported."""

import numpy as np

from bayes_surv.core.arrays import Floats
from bayes_surv.tables.date_parsing import DAY, month_of

# At a steady rate, ten events all fall in the first of two equal stretches once in 1,024 times.
_EXPECTED = 10


def doubt_about_as_of(entered: Floats, left: Floats, events: Floats, as_of: float) -> list[str]:
    """Return a sentence if the stretch before `as_of` is too empty for the rate before it.

    Days with an event are counted, not events, so that weekends and monthly billing make no gap.

    Parameters
    ----------
    entered, left : ndarray
        When each subject's follow-up began and ended, in days since 1970, as are the others.
    events : ndarray
        When each event was seen.
    as_of : float
    """
    last = max(entered.max(), events.max(initial=-np.inf))
    gap = as_of - last

    def time_at_risk(start: float) -> float:
        return float((left.clip(start, start + gap) - entered.clip(start, start + gap)).sum())

    recent = events[events > last - gap]
    days = len(np.unique(np.floor(recent)))
    if days < _EXPECTED or days * time_at_risk(last) < _EXPECTED * time_at_risk(last - gap):
        return []
    return [
        f"Nobody starts or has an event between {month_of(last * DAY)} and the as-of date, "
        f"{gap:,.0f} days later, though the {gap:,.0f} days before had {len(recent):,} events. "
        "If the table was exported earlier, survival is overstated: give the date of the export "
        "as the as-of date."
    ]
