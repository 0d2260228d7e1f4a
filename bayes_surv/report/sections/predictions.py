"""Predictions: averages and spreads over real rows, and stated profiles one by one."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import takewhile
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayes_surv.analysis.prediction.profiles import in_words
from bayes_surv.analysis.prediction.result import SHARE, Prediction
from bayes_surv.core.limits import SMALLEST_GROUP, concealed
from bayes_surv.core.note import Note, of_kind
from bayes_surv.core.tidy import MEAN, MEDIAN
from bayes_surv.core.wording import upper_first, with_unit
from bayes_surv.plots.predictions import plot_prediction
from bayes_surv.plots.style import axes, shade_extrapolation
from bayes_surv.report.findings import Findings
from bayes_surv.report.names import Names
from bayes_surv.report.privacy import Privacy
from bayes_surv.report.ratios import is_among
from bayes_surv.report.sections.effects import Ratio
from bayes_surv.report.wording import chance, interval, moment, percent, records

# With fewer rows, those beyond the 10th or the 90th percentile are a small group.
_LEAST_FOR_SPREAD = 10 * SMALLEST_GROUP
_MOST_SENTENCES = 3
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

    @property
    def notes(self) -> list[str]:
        """The result's notes, and the values of each profile whose name does not give them.

        A sum over profiles means nothing, and would give away one that is left out. So might the
        share who outlast the horizon, which the box of trust gives where it may.
        """
        each = self.profiles is not None
        apart = ["survivors", *["total"] * each]
        notes = [note for note in self.result.notes if Note.of(note).kind not in apart]
        if (profiles := self.profiles if each else self.result.profiles) is not None:
            # Without columns there are no records.
            pairs = zip(profiles.index, map(in_words, records(profiles)), strict=False)
            notes += [
                f"“{name}” has {values}." for name, values in pairs if values not in (name, "")
            ]
        return notes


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


def repeats(result: Prediction, ratios: list[Ratio]) -> bool:
    """Tell whether a result is nothing but some of the page's own `ratios` over again."""
    is_ratio = result.comparison is not None and result.comparison.is_ratio
    return is_ratio and all(is_among(line, ratios) for line in result.table[MEDIAN].to_numpy())


def leading(results: Iterable[Prediction], privacy: Privacy) -> Prediction | None:
    """Return the first contrast for everyone, or else the first total of lifetime values."""
    whole = [result for result in results if not (result.by or withheld(result, privacy))]
    contrasts = [result for result in whole if "at_value" in result.table]
    totals = [result for result in whole if "horizon" in result.table and result.profiles is None]
    return next(iter(contrasts + totals), None)


def in_sentences(result: Prediction) -> pd.DataFrame:
    """Return the lines of a contrast that get a sentence: its first totals at its last time."""
    if result.by or "at_value" not in result.table:
        return result.table[:0]
    return _last_lines(result.table).drop_duplicates("value").head(_MOST_SENTENCES)


def common_notes(parts: list[Shown]) -> list[str]:
    """Return the notes that all of some results have."""
    return [
        note for first in parts[:1] for note in first.notes if all(note in p.notes for p in parts)
    ]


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
    return _last_lines(pd.concat(tables)) if len(tables) > 1 else pd.DataFrame()


def columns(
    result: Prediction, lines: pd.DataFrame, keys: list[str], heading: str, names: Names
) -> dict[str, Iterable[str]]:
    """Return the cells of some of a result's lines by their column's heading."""
    cells: dict[str, Iterable[str]] = {}
    compared = result.comparison
    for key in keys:
        column = compared.covariate if compared and key == "value" else key
        unit = result.time_unit if key.endswith(("time", "window")) else None
        title = with_unit(upper_first(names.of(column).replace("_", " ")), unit)
        cells[title] = [names.level(column, _label(value)) for value in lines[key]]
    limits = lines[[result.estimate, "lower", "upper"]]
    cells[with_unit(heading, result.unit)] = map(_interval, *limits.to_numpy().T)
    if compared and not compared.is_ratio:
        value = (
            "that value"
            if "value" in keys
            else names.group(compared.covariate, lines["value"].iloc[0])
        )
        cells["Probability above 0"] = map(chance, lines["p_above_0"])
        cells[f"With {value}"] = map(moment, lines["at_value"])
        cells[f"With {names.group(compared.covariate, compared.reference)}"] = map(
            moment, lines["at_reference"]
        )
    if SHARE in lines and lines[SHARE].any():
        cells["Past follow-up"] = map(percent, lines[SHARE])
    return cells | {name: map(moment, lines[name]) for name in _PERCENTILES if name in lines}


def plot(part: Shown) -> None:
    """Draw the first curves over time, and shade the time past the follow-up."""
    result = part.result
    # A profile's name says what it is by itself, as a value does.
    lines = part.lines[[*part.keys, *MEAN]].rename(columns={"profile": "value"})
    ax = axes(None, (5.4, 3.8))
    plot_prediction(lines, result.by, result.label, result.time_unit, ax, result.steps)
    last = lines["time"].max()
    for note in of_kind(result.notes, "beyond"):  # The times may count from a landmark.
        shade_extrapolation(ax, last - note.facts["by"], last)


def _last_lines(lines: pd.DataFrame) -> pd.DataFrame:
    return lines[lines["time"] == lines["time"].max()] if "time" in lines else lines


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
