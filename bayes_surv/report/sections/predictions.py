"""Predictions: averages and spreads over real rows, and stated profiles one by one."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice, takewhile
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayes_surv.analysis.prediction.profiles import in_words
from bayes_surv.analysis.prediction.result import SHARE, Prediction
from bayes_surv.core.limits import SMALLEST_GROUP
from bayes_surv.core.note import Note, of_kind
from bayes_surv.plots.predictions import MOST_CURVES, plot_curves, series_name
from bayes_surv.plots.style import axes, shade_extrapolation
from bayes_surv.report.findings import Findings
from bayes_surv.report.privacy import Privacy, concealed
from bayes_surv.report.wording import ABSENT, chance, interval, moment, percent, records

# With fewer rows, those beyond the 10th or the 90th percentile are a small group.
_LEAST_FOR_SPREAD = 10 * SMALLEST_GROUP
_PERCENTILES = {"10th percentile": 0.1, "Median": 0.5, "90th percentile": 0.9}


class Shown(NamedTuple):
    """A `result` as the page may show it, without so many `hidden` profiles or groups.

    Its `lines` are told apart by the columns `keys`. They are those of some `profiles`, or else an
    average over so many `rows`, or else the result's own.
    """

    result: Prediction
    lines: pd.DataFrame
    keys: list[str]
    hidden: int
    profiles: pd.DataFrame | None = None
    rows: int = 0


def withheld(result: Prediction, privacy: Privacy) -> str:
    """Return which part of a result is a small group: a "value", "waning", "profile" or "rows"."""
    compared = result.comparison
    if compared and not privacy.may_name(
        compared.covariate, [compared.reference, *result.total["value"]]
    ):
        return "value"
    if not all(map(privacy.may_quote, of_kind(result.notes, "waning"))):
        return "waning"
    per_row = "row" in result.table
    if (stated := result.profiles if per_row else result.population) is not None:
        return "" if per_row or privacy.may_describe(stated) else "profile"
    rows = len(result.counted) // len(result.total) if per_row else (result.flags == "").sum()
    return "rows" if rows < SMALLEST_GROUP else ""


def of_everyone(results: Iterable[Prediction], privacy: Privacy) -> list[Prediction]:
    """Return the results that the page may show, and that are not split into groups."""
    return [result for result in results if not (result.by or withheld(result, privacy))]


def last_lines(lines: pd.DataFrame) -> pd.DataFrame:
    """Return the lines of the last time, or all if they have no time."""
    return lines[lines["time"] == lines["time"].max()] if "time" in lines else lines


def wanings(results: Iterable[Prediction], privacy: Privacy) -> dict[str, list[str]]:
    """Return each waning with the labels of the shown results that assume it."""
    labels: dict[str, list[str]] = {}
    for result in results:
        for note in () if withheld(result, privacy) else of_kind(result.notes, "waning"):
            labels.setdefault(note, []).append(f"“{result.label}”")
    return labels


def most_survivors(results: Iterable[Prediction], privacy: Privacy) -> list[Note]:
    """Return the note of the fully shown result in which most outlast a far horizon, if any."""
    notes = [
        note
        for result in results
        for note in of_kind(result.notes, "survivors")
        if not (withheld(result, privacy) or shown(result, privacy).hidden)
    ]
    return sorted(notes, key=lambda note: note.facts["share"])[-1:]


def shown(result: Prediction, privacy: Privacy) -> Shown:
    """Return what the page gives of a result that is not `withheld`."""
    keys = list(takewhile(lambda name: name not in ("median", "mean"), result.total.columns))
    if "row" not in result.table:
        kept = _large_segments(result, privacy)
        lines = result.table[kept.repeat(len(result.table) // len(kept))]
        return Shown(replace(result, table=lines), lines, keys, (~kept).sum())
    if (profiles := result.profiles) is None:
        return Shown(result, _averages(result), keys, 0, rows=round(result.counted_weights.sum()))
    valid = (result.flags == "").to_numpy()
    kept = np.array([ok and privacy.may_show(profiles.iloc[[i]]) for i, ok in enumerate(valid)])
    width = len(result.total)
    lines = result.table.assign(profile=profiles.index.repeat(width))[kept.repeat(width)]
    return Shown(result, lines, ["profile", *keys], (valid & ~kept).sum(), profiles[kept])


def across_models(results: Iterable[Prediction], by_digest: dict[str, Findings]) -> pd.DataFrame:
    """Return one contrast's lines by each `model` at its last time, and if that is `sound`."""
    tables = []
    for result in results:
        found = by_digest[result.fit_digest]
        if not withheld(result, found.privacy):
            lines = result.total.merge(shown(result, found.privacy).lines)
            model = found.name if found.sound else f"{found.name} *"
            tables.append(lines.assign(model=model, sound=found.sound))
    return last_lines(pd.concat(tables)) if len(tables) > 1 else pd.DataFrame()


def described(profiles: pd.DataFrame) -> Iterator[tuple[object, str]]:
    """Yield the name and the values of each profile whose name does not give them."""
    # Without columns there are no records.
    for name, values in zip(profiles.index, map(in_words, records(profiles)), strict=False):
        if values not in (name, ""):
            yield name, values


def columns(
    lines: pd.DataFrame, keys: list[str], heading: str, follow_up: float
) -> dict[str, Iterable[str]]:
    """Return a table's cells by their column's heading."""
    cells: dict[str, Iterable[str]] = {
        key.replace("_", " ").capitalize(): map(_label, lines[key]) for key in keys
    }
    limits = lines[["median" if "median" in lines else "mean", "lower", "upper"]]
    cells[heading] = map(_interval, *limits.to_numpy().T)
    if "at_value" in lines:
        cells["Probability above 0"] = map(chance, lines["p_above_0"])
        cells["At this value"] = map(moment, lines["at_value"])
        cells["At the reference"] = map(moment, lines["at_reference"])
    if SHARE in lines:
        if lines[SHARE].any():
            cells["Past follow-up"] = map(percent, lines[SHARE])
    elif "time" in lines and (past := lines["time"] - follow_up).max() > 0:
        cells["Past follow-up"] = [f"by {moment(time)}" if time > 0 else ABSENT for time in past]
    return cells | {name: map(moment, lines[name]) for name in _PERCENTILES if name in lines}


def series(part: Shown) -> dict[str, pd.DataFrame]:
    """Return the first curves over time that a result makes, by name. Two times make no curve."""
    lines, keys = part.lines, [key for key in part.keys if key != "time"]
    if "time" not in part.keys or lines["time"].nunique() <= 2:
        return {}
    if "at_value" in lines:
        lines, keys = part.result.total.merge(lines), [*part.result.by, "value"]
    elif keys != ["profile"]:
        return {} if keys else {"": lines}
    groups: Any = islice(lines.groupby(keys, sort=False), MOST_CURVES)
    return {series_name(keys, labels): rows for labels, rows in groups}


def plot(result: Prediction, curves: dict[str, pd.DataFrame], follow_up: float) -> None:
    """Draw some curves of a result, and shade the time past the follow-up."""
    ax = plot_curves(curves, result.label, result.time_unit, axes(None, (5.4, 3.8)), result.steps)
    if (last := result.total["time"].max()) > follow_up:
        shade_extrapolation(ax, follow_up, last)


def _large_segments(result: Prediction, privacy: Privacy) -> np.ndarray:
    """Mark the groups of `by` that are small neither in the population nor in the fitted rows."""
    if result.segments is None:
        return np.ones(1, bool)
    labels = result.segments.index.to_frame()
    named = np.array([privacy.may_describe(labels.iloc[[i]]) for i in range(len(labels))])
    return named & ((result.profiles is not None) | ~concealed(result.segments))


def _averages(result: Prediction) -> pd.DataFrame:
    """Return the mean over the rows, and with enough of them the percentiles of their estimates."""
    weights = result.counted_weights
    lines = result.total.assign(**result.total[[result.estimate, "lower", "upper"]] / weights.sum())
    if len(weights) < _LEAST_FOR_SPREAD:
        return lines
    estimates = result.counted[result.estimate].to_numpy().reshape(len(weights), -1)
    shares = list(_PERCENTILES.values())
    method: Any = "nearest" if result.weights is None else "inverted_cdf"
    counts = None if result.weights is None else weights
    spread = np.quantile(estimates, shares, axis=0, method=method, weights=counts)
    return lines.assign(**dict(zip(_PERCENTILES, spread, strict=True)))


def _label(value: object) -> str:
    return f"{value:,.6g}" if isinstance(value, float) else str(value)


def _interval(middle: float, lower: float, upper: float) -> str:
    if np.isinf(upper):
        return f"{moment(middle)} ({moment(lower)} to not reached)"
    return interval(middle, lower, upper)
