"""Drawing recurrent events from the model, one round of next events at a time."""

from collections.abc import Callable

import numpy as np

from bayes_surv.core.arrays import Bools, Floats, Ints
from bayes_surv.core.errors import ModelError
from bayes_surv.core.limits import check_rows
from bayes_surv.data.episodes import Episodes
from bayes_surv.data.subjects import Covariates
from bayes_surv.model.composition import margin_of
from bayes_surv.model.group_effects import GroupEffects
from bayes_surv.model.margins import Values
from bayes_surv.spec.model import Model

_MOST_EVENTS = 2000
_MOST_REDRAWS = 1000


def draw_episodes(
    model: Model,
    values: Values,
    after: Callable[[int], Covariates],
    entry: Floats,
    limit: Floats,
    rng: np.random.Generator,
) -> tuple[Episodes, Bools]:
    """Return each subject's episodes from its `entry` to its `limit`, and whether it then died.

    `after` gives the subjects' covariates after so many events.
    """
    w = _log_frailties(model, values, after(0), entry, rng)
    active, now, origin = np.arange(len(entry)), entry, 0 * entry
    died = np.zeros(len(entry), bool)
    rounds: list[tuple[Ints, Floats, Floats, Bools]] = []
    while len(active):
        x = after(len(rounds)).take(active)
        times = np.full((2, len(active)), np.inf)
        for k, effect in enumerate(GroupEffects(model, values, x).at(w[active])):
            zero = origin * (k == 0 and model.resets_at_events)
            margin = margin_of(model, k, values, x).after(0.0, zero)
            with np.errstate(all="ignore"):
                reached = margin.at(now - zero).cumulative(effect) + rng.exponential(size=len(now))
                times[k] = zero + margin.inverse(reached, effect)
        # A steep hazard can put two events within rounding error of each other.
        stop = np.fmin(np.maximum(np.fmin(*times), now * (1 + 1e-6)), limit[active])
        recurs = (times[0] < np.fmin(times[1], limit[active])) & (stop < limit[active])
        died[active] = ~recurs & (times[1] <= stop)
        rounds.append((active, now, stop, recurs))
        check_rows(sum(len(members) for members, *_ in rounds))
        if len(rounds) > _MOST_EVENTS or not np.isfinite(stop).all():
            raise ModelError(
                "Some subject's events never end at these parameters. Give censoring, or let each "
                "event raise the rate by less."
            )
        active, now, origin = active[recurs], stop[recurs], stop[recurs]
    owner, start, stop, event = map(np.concatenate, zip(*rounds, strict=True))
    order = np.argsort(owner, kind="stable")
    first = np.append(0, np.cumsum(np.bincount(owner)))
    return Episodes(first, start[order], stop[order], event[order]), died


def _log_frailties(
    model: Model, values: Values, x: Covariates, entry: Floats, rng: np.random.Generator
) -> Floats:
    """Return the log frailties of subjects who are alive at their entry."""
    w, waiting = np.zeros(len(x)), np.full(len(x), bool(model.frail))
    for _ in range(_MOST_REDRAWS):
        if not waiting.any():
            return w
        scores = rng.normal(size=waiting.sum())
        w[waiting] = model.frailty.at_score(scores, np.maximum(values["eta"], 1e-12))
        if not (model.joint and entry.any()):
            return w
        effect = GroupEffects(model, values, x).at(w)[1]
        passed = margin_of(model, 1, values, x).at(entry).cumulative(effect)
        waiting &= rng.exponential(size=len(x)) < passed
    raise ModelError("At these parameters, hardly anyone lives until the entry.")
