"""Simulating the rows of subjects whose event recurs."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd

from bayes_surv.core.arrays import Bools, Floats, is_last
from bayes_surv.core.columns import column
from bayes_surv.core.errors import DataError
from bayes_surv.data.planned import PlannedRows, with_recurrence_columns
from bayes_surv.data.resolved import ResolvedModel
from bayes_surv.data.subjects import Covariates
from bayes_surv.model.recurrent_simulator import draw_episodes
from bayes_surv.spec.model import Model


def draw_rows(
    model: Model,
    frame: pd.DataFrame,
    resolved: ResolvedModel,
    values: dict[str, Floats],
    limits: Callable[[pd.DataFrame], Floats],
    rng: np.random.Generator,
) -> tuple[pd.DataFrame, Floats, Bools]:
    """Return the subjects' rows, cut at their events, with (endpoints, rows) stops and events.

    `limits` gives the ends of follow-up, from the subjects' first rows.
    """
    planned = PlannedRows.of(model, with_recurrence_columns(model, frame, 0))
    histories = planned.histories

    @cache
    def encoded(events: int) -> Covariates:
        rows = with_recurrence_columns(model, frame, events)
        return replace(planned, rows=rows).covariates(resolved)

    def after(events: int) -> Covariates:
        if model.earlier_events is None:
            return encoded(0)
        # The stated hazards are those at average covariates before any event.
        pairs = zip(encoded(events).design, encoded(0).design, strict=True)
        return replace(
            encoded(events), design=tuple(now - at_0.mean(axis=0) for now, at_0 in pairs)
        )

    entry, limit = histories.start[histories.first], limits(planned.first_rows).min(axis=0)
    if (limit <= entry).any():
        raise DataError("Censoring must come after the first start of every subject.")
    episodes, died = draw_episodes(resolved.model, values, after, entry, limit, rng)

    owner, recurs = episodes.owner, episodes.event
    rows, (episode, _, start, stop) = planned.lived(owner, episodes.start, episodes.stop)
    event = np.array([recurs, died[owner] & ~recurs])[:, episode] & is_last(episode)
    rows = with_recurrence_columns(model, rows.reset_index(drop=True), episodes.earlier[episode])
    rows[column(rows, model.start).name] = start
    return rows, np.array([stop, stop]), event
