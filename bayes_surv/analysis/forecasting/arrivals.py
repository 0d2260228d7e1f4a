"""The subjects who are yet to arrive: how many in each period, and what they are like."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from bayes_surv.analysis.forecasting.base import Base, value_columns
from bayes_surv.analysis.forecasting.dated import trial_days
from bayes_surv.analysis.forecasting.shocks import coming_rates
from bayes_surv.analysis.prediction.paths import assigned
from bayes_surv.analysis.prediction.segments import Segments
from bayes_surv.components.component import count
from bayes_surv.core.arrays import Floats, Ints
from bayes_surv.core.columns import column, find_columns, is_among, optional_column
from bayes_surv.core.errors import DataError, ModelError, did_you_mean
from bayes_surv.core.limits import MAX_COUNT
from bayes_surv.data.covariates import covariate_columns
from bayes_surv.data.inspection import outcome_columns
from bayes_surv.model.on_calendar import MONTHS_AHEAD
from bayes_surv.tables.date_parsing import DAY
from bayes_surv.tables.months import month_number
from bayes_surv.tables.units import origin_of

#: The draws fall into so many groups, each with its own sample of the arrivals.
GROUPS = 16
# A sample has about so many subjects over all segments and periods, within these limits for each.
_SAMPLED, _FEWEST, _MOST = 256, 8, 64
_POOL = 25_000
# The recent mix is that of so many days, or of so many subjects if that is more.
_RECENT_DAYS, _RECENT_SUBJECTS = 91, 200
# Arrivals may grow or shrink for a while. This is the SD of that, as a share a month.
_GROWTH = 0.015
_GOLDEN = (np.sqrt(5) - 1) / 2
_STREAM = 29


@dataclass(frozen=True, eq=False)
class Arrivals:
    """A forecast's new subjects.

    Attributes
    ----------
    base : Base
        Subjects who stand for them: equally many for each segment and each of the `periods`.
    numbers : ndarray
        (draws of the whole posterior, segments, periods): how many arrive.
    periods : ndarray
        The positions of those in which anyone may.
    note : str
    """

    base: Base
    numbers: Ints
    periods: Ints
    note: str

    @classmethod
    def of(cls, old: Base, asked: Any, target: int | None = None) -> Self | None:
        """Return the arrivals that were `asked` for, on the terms of the `old` subjects."""
        if asked is None or asked is False:
            if target is not None:
                raise ModelError("`target` needs `arrivals` too.", options=["target", "arrivals"])
            return None
        request, periods, terms = old.request, old.periods, old.terms
        rng = np.random.default_rng(old.seed(_STREAM))
        plan, period, numbers = _plan(old, asked, rng)
        note = "New subjects arrive as " + ("they have so far" if asked is True else "stated")
        if target is not None:
            room = max(count("target", target, 1, MAX_COUNT) - int(request.x.counts.sum()), 0)
            numbers = np.diff(np.minimum(np.cumsum(numbers, axis=1), room), prepend=0)
            note += f", until there are {target:,} in all"

        # Each line of the plan takes what it does not state from some recent subjects.
        recent, weights = _recent(old)
        each = max(_POOL // len(plan), 1)
        line = np.repeat(np.arange(len(plan)), each)
        donors = np.concatenate([_evenly(weights, each, k) for k in range(len(plan))])
        pool = assigned(recent.iloc[donors], {name: plan[name].array[line] for name in plan})
        segments = Segments.of(pool, terms["by"])
        split = np.zeros((len(numbers), len(segments), len(periods)), int)
        for k, codes in enumerate(segments.codes.reshape(-1, each)):
            shares = np.bincount(codes, minlength=len(segments)) / each
            split[..., period[k]] += rng.multinomial(numbers[:, k], shares)

        coming = np.flatnonzero(split.any(axis=(0, 1))) if split.any() else np.zeros(1, int)
        size = GROUPS * min(max(_SAMPLED // (len(segments) * len(coming)), _FEWEST), _MOST)
        weights, picked = numbers.mean(axis=0)[line], []
        for members in map(np.flatnonzero, segments.masks()):
            for p in coming.tolist():
                # Where nobody arrives, anyone can stand in.
                likely = weights[members] * (period[line[members]] == p) + 1e-12
                picked.append(members[_evenly(likely, size, p)])
        rows = pool.iloc[np.concatenate(picked)].reset_index(drop=True)
        rows.attrs = request.frame.attrs
        base = _on_arrival(old, rows, np.tile(coming.repeat(size), len(segments)), plan)
        return cls(base, split, coming, f"{note}, and are like the recent ones in all else.")


def _plan(old: Base, asked: Any, rng: np.random.Generator) -> tuple[pd.DataFrame, Ints, Ints]:
    """Return lines of what is stated of arrivals, their periods, and (draws, lines) counts."""
    periods, draws = old.periods, old.request.all_draws
    every = pd.DataFrame(index=range(len(periods))), np.arange(len(periods))
    if asked is True:
        return *every, rng.poisson(_expected(old))
    if isinstance(asked, Mapping | pd.Series):
        asked = pd.DataFrame(list(asked.items()), columns=["period", "count"])
    if not isinstance(asked, pd.DataFrame):
        numbers = _whole(np.ravel(asked).tolist())
        if len(numbers) not in (1, len(periods)):
            raise ModelError(
                f"`arrivals` takes True, one number, a number for each of the {len(periods)} "
                "periods, or a table.",
                options=["arrivals"],
            )
        return *every, np.broadcast_to(numbers, (draws, len(periods)))
    names = ["count", "arrivals", old.fitted.model.weights]
    counted = [cells for name in names if (cells := optional_column(asked, name)) is not None]
    numbers = _whole(counted[0].tolist()) if counted else np.ones(len(asked), int)
    period = _periods_of(old, asked)
    order = np.argsort(period, kind="stable")[: (period < len(periods)).sum()]
    if not len(order):
        raise DataError("Nobody in `arrivals` comes within the periods.", options=["arrivals"])
    plan = asked.drop(columns=[cells.name for cells in counted]).iloc[order]
    known = ["period", "count", *old.request.frame.columns]
    if unknown := [name for name in plan if not is_among(name, known)]:
        hint = did_you_mean(unknown[0], known)
        raise DataError(
            f"`arrivals` has {unknown[0]!r}, which no subject has. {hint}", options=["arrivals"]
        )
    return plan, period[order], np.broadcast_to(numbers[order], (draws, len(order)))


def _whole(numbers: list[Any]) -> Ints:
    whole = (int(n) if isinstance(n, float) and n.is_integer() else n for n in numbers)
    return np.array([count("A number of `arrivals`", n, 0, MAX_COUNT) for n in whole], int)


def _periods_of(old: Base, table: pd.DataFrame) -> Ints:
    """Return the position of each line's period, by its label, its number or the line's date."""
    periods, start = old.periods, _start_column(old)
    if (dates := optional_column(table, start)) is not None:
        days = periods.days_to(dates, "arrivals")
        if days.min(initial=1) < 1:
            raise DataError(f"`arrivals` must come after {periods.as_of}.", options=["arrivals"])
        return periods.days.searchsorted(days)
    positions = {str(name): k for k, label in enumerate(periods.labels) for name in (k + 1, label)}
    labels = optional_column(table, "period")
    if labels is None or not labels.astype(str).isin(positions).all():
        raise DataError(
            f'A table of `arrivals` needs a column "period", from {periods.labels[0]} to '
            f"{periods.labels[-1]}" + (f", or the dates in {start!r}." if start else "."),
            options=["arrivals"],
        )
    return labels.astype(str).map(positions).to_numpy()


def _start_column(old: Base) -> str | None:
    """Return the column of the dates on which subjects join, if the periods are dated."""
    origin = origin_of(old.request.frame)
    return (origin.joined or origin.start) if old.periods.dated else None


def _expected(old: Base) -> Floats:
    """Return the (draws, periods) expected arrivals, by the calendar of those so far."""
    request, periods = old.request, old.periods
    if not (periods.dated and old.others):
        raise DataError(
            "arrivals=True learns from everyone who has come so far. That needs a table from "
            "`bs.from_dates` with those who have left, and no `landmark`. Or else state a number.",
            options=["arrivals"],
        )
    # Of those who began before observation did, only the survivors are known.
    seen = old.entry == 0
    joined, today = old.joined[seen], periods.day
    months = month_number(np.arange(joined.min(initial=today), today + 1))
    days = np.bincount(months - months[0]).astype(float)
    observed = np.bincount(month_number(joined) - months[0], request.x.counts[seen], len(days))
    seed = old.seed(_STREAM, 1)
    rates = coming_rates(observed[: len(days)], days, request.all_draws, seed, _GROWTH)
    coming = np.arange(periods.days[-1]) + 1
    month = np.minimum(month_number(today + coming) - months[-1], MONTHS_AHEAD - 1)
    overlap = np.zeros((MONTHS_AHEAD, len(periods)))
    np.add.at(overlap, (month, periods.days.searchsorted(coming)), 1)
    return np.minimum(rates @ overlap, MAX_COUNT)


def _recent(old: Base) -> tuple[pd.DataFrame, Floats]:
    """Return the subjects who came last, ordered by their values and covariates, and counts."""
    rows, counts, joined = old.request.frame, old.request.x.counts, old.joined
    if old.periods.dated:
        order = np.argsort(-joined)
        enough = order[np.cumsum(counts[order])[:-1].searchsorted(_RECENT_SUBJECTS)]
        recent = joined >= min(joined[enough], joined.max() - _RECENT_DAYS)
        rows, counts = rows[recent], counts[recent]
    valued = sorted(value_columns(old.terms["value"]), reverse=True)
    mix = [*covariate_columns(old.fitted.model), *valued]
    ranks = [pd.factorize(column(rows, name), sort=True)[0] for name in mix]
    order = np.lexsort([np.zeros(len(rows)), *ranks])
    return rows.iloc[order], counts[order]


def _evenly(weights: Floats, size: int, turn: int) -> Ints:
    """Return a systematic sample of positions. Each `turn` starts it elsewhere."""
    points = (np.arange(size) + (0.5 + turn * _GOLDEN) % 1) * weights.sum() / size
    return np.cumsum(weights)[:-1].searchsorted(points, "right")


def _on_arrival(old: Base, rows: pd.DataFrame, period: Ints, plan: pd.DataFrame) -> Base:
    """Return the base of some rows, as they are when they arrive in their `period`."""
    fitted, periods, origin = old.fitted, old.periods, origin_of(rows)
    past = [*outcome_columns(fitted.model), fitted.model.weights, *origin.sources]
    past += [f"{name}_due" for name in origin.endpoints]
    fresh = rows.drop(columns=[rows.columns[k] for n in past if n for k in find_columns(rows, n)])
    terms = old.terms | {"invalid": "refuse", "progress": False}
    # Arrivals are spread evenly over their period, whatever else they are like.
    ends = periods.days if periods.dated else periods.ends
    ends, lengths = ends[period], np.diff(ends, prepend=0)[period]
    early = (np.arange(len(rows)) * _GOLDEN + 0.5) % 1 * lengths
    if not periods.dated:
        return Base.of(fitted, fresh, 0.0, periods, terms, ends - early)
    start, days = _start_column(old), ends - np.floor(early)
    if find_columns(plan, start):
        days = periods.days_to(column(rows, start), "arrivals")
    starts = (periods.day * DAY + periods.moment) / 2 + (days + trial_days(rows).round()) * DAY
    follow_up = rows.attrs["follow_up"]
    made = {origin.start: pd.to_datetime(starts, unit="s"), follow_up: 0.0}
    base = Base.of(fitted, fresh.assign(**made), follow_up, periods, terms)
    if "unforeseen" in base.history:  # They have had no chance to give notice.
        base.history["unforeseen"][:] = 1
    return base
