"""A quantity for each row by itself: its table of intervals, and its sum over the rows."""

import math
from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayes_surv.analysis.intervals import summarise, with_limits
from bayes_surv.analysis.prediction import footnotes
from bayes_surv.analysis.prediction.engine import TIMES_AT_ONCE
from bayes_surv.analysis.prediction.groups import placements
from bayes_surv.analysis.prediction.profiles import profiles_of
from bayes_surv.analysis.prediction.quantities import Quantity
from bayes_surv.analysis.prediction.request import Request
from bayes_surv.analysis.prediction.result import SHARE, Prediction, labelled, share_past, tidy
from bayes_surv.analysis.prediction.rows import Rows, distinct
from bayes_surv.analysis.prediction.survivors import survivors
from bayes_surv.core.arrays import Floats
from bayes_surv.core.errors import DataError

_MOST_CELLS = 500_000_000
_SOURCES = np.array(["new cluster", "population", "cluster"])


def by_row(
    request: Request,
    asked: Quantity,
    rows: Rows,
    times: Floats,
    axes: Mapping[str, Any] | None = None,
    latest: float | None = None,
) -> Prediction:
    """Return the prediction for the valid rows. `axes` label its times and then its parts.

    `latest` is the last time that it speaks of, unless that is the last of the `times`.
    """
    axes = axes or {"time": times}
    latest = rows.known["landmark"].max() + times.max() if latest is None else latest
    draws = request.draws(asked.summed or asked.searched or not request.space.closed_form)
    lines = math.prod(map(len, axes.values()))
    _require_room(len(rows) * lines * 10, "The table")
    kinds = distinct(rows.keys())
    counts = np.bincount(kinds.of_row, rows.x.counts)
    task = asked.task(draws, [rows.take(kinds.example)], times).sized()
    fineness = task.fineness_by_row()
    parts = slice(lines // len(times))
    starts = range(0, len(times), TIMES_AT_ONCE)

    def summary(values: Floats) -> Floats:
        """Return the limits of (draws, ..., parts) values, and last any extrapolated share."""
        limits = summarise(values[..., parts], request.level, asked.searched)
        share = share_past(values.mean(axis=0)) if asked.extrapolates else 0 * limits[..., 0]
        return np.concatenate([limits, share[..., None]], axis=-1)

    @lru_cache(maxsize=1)
    def block(start: int) -> tuple[Floats, Floats]:
        """Return some times' summary for each kind of row, and the draws of their total."""
        # A sum keeps the earlier times as edges, so that it cannot fall from block to block.
        first = 0 if asked.summed else start
        some = replace(
            task,
            times=times[first : start + TIMES_AT_ONCE],
            combine=lambda arms: arms[0][:, :, start - first :],
        )
        return some.summarised(fineness, summary, counts, request.progress)

    def table_of(labels: pd.DataFrame, found: Floats) -> pd.DataFrame:
        table = with_limits(labels, found[..., :-1])
        return table.assign(**{SHARE: found[..., -1].ravel()}) if asked.extrapolates else table

    def make_draws() -> xr.DataArray:
        _require_room(len(draws) * len(rows) * lines, "The draws")
        values = task.values(fineness, request.progress)[..., parts][:, kinds.of_row]
        return labelled(values, draws.labels, {"row": index.to_numpy(), **axes})

    def make_total() -> Floats:
        return np.hstack([block(start)[1][..., parts] for start in starts]).reshape(len(draws), -1)

    of_kinds, of_total = zip(*((block(s)[0], summary(block(s)[1])) for s in starts), strict=True)
    index, labels = rows.x.index.to_flat_index(), tidy(axes)
    table = labels.iloc[np.tile(np.arange(lines), len(rows))].reset_index(drop=True)
    table.insert(0, "row", index.repeat(lines))
    table = table_of(table, np.concatenate(of_kinds, axis=1)[kinds.of_row])
    source = _SOURCES[placements(draws.model, rows.x)].repeat(lines)
    table.insert(len(table.columns) - asked.extrapolates, "frailty_source", source)
    outlasting = [] if asked.searched else survivors(draws, [rows], times.max())
    return Prediction.of(
        request,
        table,
        table_of(labels, np.concatenate(of_total)),
        asked.label,
        footnotes.shared(request, draws, [*outlasting, *asked.notes], latest),
        make_draws,
        rows,
        profiles=profiles_of(request, rows.known),
        make_total=make_total,
        weights=rows.x.count,
        unit=asked.unit,
    )


def _require_room(cells: int, what: str) -> None:
    if cells > _MOST_CELLS:
        raise DataError(
            f"{what} would take {8 * cells / 1e9:.0f} GB, and the limit is "
            f"{8 * _MOST_CELLS / 1e9:.0f}. "
            "Predict for fewer rows or times at once, or with fewer draws."
        )
