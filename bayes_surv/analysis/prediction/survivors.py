"""How many subjects a model without a life table keeps alive, long after the data."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from bayes_surv.analysis.prediction.averages import averages, populations
from bayes_surv.analysis.prediction.draws import Draws
from bayes_surv.analysis.prediction.quantities import Quantity
from bayes_surv.analysis.prediction.request import FEWER_DRAWS
from bayes_surv.analysis.prediction.rows import Rows
from bayes_surv.core.arrays import Floats
from bayes_surv.core.note import Note
from bayes_surv.core.times import UNITS, days_in, duration
from bayes_surv.inference.draws import kept_draws
from bayes_surv.model.states import States

# Mortality doubles within a decade of age, which no trend in the data foresees.
_FAR_IN_YEARS = 10
_FAR_IN_FOLLOW_UPS = 2
_NEGLIGIBLE = 0.01


def survivors(draws: Draws, arms: Sequence[Rows], horizon: float) -> list[Note]:
    """Return a note if some of the rows outlast a `horizon` that lies far past the data.

    Far is ten years, or twice the follow-up if the unit of time is not known.
    """
    resolved, model, first = draws.resolved, draws.model, arms[0]
    end, days = resolved.followed_until, days_in(resolved.time_unit)
    far = _FAR_IN_YEARS * UNITS["years"] / days if days else _FAR_IN_FOLLOW_UPS * end
    anyone = first.counts.any()
    latest = first.known["landmark"].max() + horizon
    nobody_dies = model.last.recurrent
    if model.backgrounds or nobody_dies or not anyone or not latest > end + far:
        return []

    def alive(states: States, times: Floats) -> Floats:
        return states.survival(states.space.curves[-1], times)[..., None]

    some = draws.take(kept_draws(len(draws), FEWER_DRAWS))
    task = Quantity("", alive).task(some, arms, np.array([horizon]))
    task = replace(task, combine=lambda each: np.mean(each, axis=0))
    share = float(averages(populations(task), progress=False)[0].mean())
    if share < _NEGLIGIBLE:
        return []
    advice = "If the event is death, give its endpoint `background=bs.LifeTable(...)`."
    if model.recurrent:  # It takes no life table.
        advice = "Choose a nearer horizon."
    return [survivors_note(share, horizon, resolved.time_unit, advice)]


def survivors_note(share: float, horizon: float, unit: str | None, advice: str) -> Note:
    """Say that a `share` of the subjects outlast the horizon."""
    return Note(
        f"Without a life table, about {share:.0%} survive {duration(horizon, unit)}, far past the "
        "data, and the result counts on them.",
        "survivors",
        advice=advice,
        share=share,
        horizon=horizon,
        unit=unit,
    )
