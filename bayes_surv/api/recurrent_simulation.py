"""Simulating the rows of subjects whose event recurs."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd

from bayes_surv.core.arrays import Bools, Floats, ranges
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

    owner, starts = episodes.owner, histories.start[histories.order]
    keys = histories.owner[histories.order] + 1j * starts
    first = np.searchsorted(keys, owner + 1j * episodes.start, "right") - 1
    last = np.searchsorted(keys, owner + 1j * episodes.stop) - 1
    episode, row = ranges(first, last - first + 1)
    ends = row == last[episode]
    stop = np.where(ends, episodes.stop[episode], np.roll(starts, -1)[row])
    event = [ends & episodes.event[episode], ends & (died[owner] & ~episodes.event)[episode]]
    rows = planned.rows.iloc[histories.order[row]].reset_index(drop=True)
    rows[column(rows, model.start).name] = np.maximum(episodes.start[episode], starts[row])
    rows = with_recurrence_columns(model, rows, episodes.earlier[episode])
    return rows, np.array([stop, stop]), np.array(event)
