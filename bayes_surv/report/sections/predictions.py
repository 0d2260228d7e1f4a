"""Predictions: averages and spreads over real rows, and stated profiles one by one."""

import re
from collections.abc import Iterator, Sequence
from itertools import islice, takewhile
from typing import Any

import numpy as np
import pandas as pd

from bayes_surv.analysis.prediction.profiles import in_words
from bayes_surv.analysis.prediction.result import SHARE, Prediction
from bayes_surv.core.limits import SMALLEST_GROUP
from bayes_surv.plots.predictions import plot_curves
from bayes_surv.plots.style import GREY, axes
from bayes_surv.report.blocks import Block, Bullets, Table, Text
from bayes_surv.report.drawing import picture
from bayes_surv.report.findings import Findings
from bayes_surv.report.privacy import SMALL_GROUP, Privacy
from bayes_surv.report.wording import ABSENT, chance, counted, interval, joined, moment

_LIMITS = ["mean", "lower", "upper"]
# With fewer rows, those beyond the 10th or the 90th percentile are a small group.
_LEAST_FOR_SPREAD = 10 * SMALLEST_GROUP
_MOST_CURVES = 7
_MOST_IN_HEADLINE = 3
_CONTRAST = re.compile(r"(?s)(.*?): difference from (.*?) = (.*)")
_RATIO = re.compile(r"(?s)((?:Net h|H)azard ratio for .*?), against (.*?) = (.*)")
_WANING = re.compile(r"(?s)The effect of (.*?) wanes to that of (.*) (?:from|at) time .*")
_TERMS = "The section on predictions gives the horizon, the value and the discount."
_PAST = "Past follow-up"


def totals(results: Sequence[Prediction], model: str, privacy: Privacy) -> Iterator[Block]:
    """Give each lifetime value's total and each gain in one, which its reader came for."""
    by = f", by {model}" if model else ""
    for result in results:
        if withheld(result, privacy):
            continue
        if "horizon" in result.table and result.profiles is None:
            total = result.total.iloc[0]
            rows = counted(round(result.counted_weights.sum()), "row")
            text = f"The total over {rows} is {interval(*total[_LIMITS])}{by}.{_of_it(total)}"
            yield Text(f"{text} {_TERMS}", lead=f"{result.label}.")
        elif "p_above_0" in result.table and "state" in result.table:
            longest = result.total[result.total["time"] == result.total["time"].max()]
            gains = [
                f"{row['value']}: {interval(*row[_LIMITS])} up to time {moment(row['time'])}{by}. "
                f"The probability of a gain is {chance(row['p_above_0'])}.{_of_it(row)}"
                for _, row in longest.iterrows()
            ]
            yield Text(" ".join([*gains, _TERMS]), lead=f"{result.label}.")


def headline(results: Sequence[Prediction], found: Findings) -> Iterator[Block]:
    """Give the first contrast that was asked for, or else the first total."""
    shown = [own for own in results if not withheld(own, found.privacy)]
    names = found.names
    for result in shown:
        contrast = _CONTRAST.fullmatch(result.label)
        if contrast is None or "time" not in result.total or "p_above_0" not in result.total:
            continue
        quantity, covariate, reference = contrast.groups()
        lines = result.total[result.total["time"] == result.total["time"].max()]
        time = f"{moment(lines['time'].iloc[0])} {result.time_unit or 'units of time'}"
        unit = (
            f" {result.time_unit}"
            if quantity.startswith("Restricted mean") and result.time_unit
            else ""
        )
        yield Text(f"At {time}, with {100 * result.level:g}% intervals.", lead=f"{quantity}.")
        yield Bullets(
            [
                f"{names.contrast(covariate, row['value'], reference)}. The difference is "
                f"{interval(*row[_LIMITS])}{unit}. The probability that it is above 0 is "
                f"{chance(row['p_above_0'])}.{_of_it(row) if SHARE in row else ''}"
                for _, row in lines.head(_MOST_IN_HEADLINE).iterrows()
            ]
        )
        return
    yield from islice(totals(shown, "", found.privacy), 1)


def compared(results: Sequence[Prediction]) -> list[tuple[str, object]]:
    """Return the covariate and the reference of each contrast and each hazard ratio."""
    labels = (result.label for result in results)
    found = (_RATIO.fullmatch(label) or _CONTRAST.fullmatch(label) for label in labels)
    return [(parts[2], parts[3]) for parts in found if parts]


def reaches_past(result: Prediction, follow_up: float) -> bool:
    """Return whether any of a result lies past the follow-up."""
    total = result.total
    if SHARE in total:
        return bool(total[SHARE].any())
    return "time" in total and bool((total["time"] > follow_up).any())


def assumptions(results: Sequence[Prediction], privacy: Privacy) -> list[str]:
    """Return a sentence for the methods on each waning, and the results that assume it."""
    labels: dict[str, list[str]] = {}
    for result in results:
        for note in filter(_WANING.fullmatch, () if withheld(result, privacy) else result.notes):
            labels.setdefault(note, []).append(f"“{result.label}”")
    return [
        f"Waning was assumed for {joined(dict.fromkeys(own))}. {note} The log hazard ratio is "
        "kept until waning starts, and then falls to 0 in a straight line."
        for note, own in labels.items()
    ]


def withheld(result: Prediction, privacy: Privacy) -> Text | None:
    """Return what the page says in place of a result that it may not show."""
    ratio = _RATIO.fullmatch(result.label)
    if contrast := ratio or _CONTRAST.fullmatch(result.label):
        quantity, covariate, reference = contrast.groups()
        if not privacy.may_name(covariate, [reference, *result.total["value"]]):
            text = f"Not shown: a value of {covariate} stands for {SMALL_GROUP}."
            lead = f"{quantity}{',' if ratio else ': difference'} by {covariate}."
            return Text(text, "aside", lead)
    for waning in filter(None, map(_WANING.fullmatch, result.notes)):
        if not privacy.may_name(waning[1], [waning[2]]):
            return Text(f"Not shown: an effect wanes to that of {SMALL_GROUP}.", "aside", "Waning.")
    per_row = "row" in result.table
    if result.profiles is not None:
        if per_row or privacy.may_describe(result.profiles):
            return None
        return Text(f"Not shown: a profile lies in {SMALL_GROUP}.", "aside", f"{result.label}.")
    rows = len(result.counted) // len(result.total) if per_row else (result.flags == "").sum()
    if rows >= SMALLEST_GROUP:
        return None
    text = (
        f"Not shown: with under {SMALLEST_GROUP} rows, a summary would reveal them. They are in "
        "the prediction's own table. Rows that are no real subjects can be stated as profiles."
    )
    return Text(text, "aside", f"{result.label}.")


def prediction(result: Prediction, number: int, privacy: Privacy) -> Iterator[Block]:
    """Summarise a prediction, which is the page's `number`th."""
    if instead := withheld(result, privacy):
        yield instead
        return
    name = f"prediction-{number}"
    if "row" in result.table and result.profiles is not None:
        yield from _each_profile(result, result.profiles, name, privacy)
        return
    yield Text(" ".join(result.notes), lead=f"{result.label}.")
    if result.profiles is not None:
        yield from _described(result.profiles)
    yield from _summary(result, name, privacy.follow_up)


def across_models(results: Sequence[tuple[Findings, Prediction]]) -> Iterator[Block]:
    """Set one contrast by several models side by side, at its last time."""
    shown = [(found, own) for found, own in results if not withheld(own, found.privacy)]
    if len(shown) < 2:
        return
    lines = pd.concat(
        own.total.assign(model=found.name + ("" if found.sound else " *")) for found, own in shown
    )
    found, first = shown[0]
    lines = lines[lines["time"] == lines["time"].max()]
    columns = _estimates(lines, ["model", "value", "time"], "Difference", found.privacy.follow_up)
    caption = f"{first.label}, by each model, with {100 * first.level:g}% intervals."
    if not all(found.sound for found, _ in shown):
        caption += " A starred model did not converge, or failed a check."
    yield _table(caption, columns, 3)


def _summary(result: Prediction, name: str, follow_up: float) -> Iterator[Block]:
    per_row = "row" in result.table
    total = result.total if per_row else result.table
    weights = result.counted_weights if per_row else np.ones(1)
    rows = round(weights.sum())
    keys = _axes(result)
    average = total.assign(**{key: total[key] / rows for key in (result.estimate, *_LIMITS[1:])})
    heading = "Average" if per_row else "Difference" if "at_value" in total else "Estimate"
    columns = _estimates(average, keys, heading, follow_up)
    caption = f"Average over {counted(rows, 'row')}" if per_row else f"Posterior {result.estimate}s"
    caption += f", with {100 * result.level:g}% intervals."
    if len(weights) >= _LEAST_FOR_SPREAD:
        means = result.counted[result.estimate].to_numpy().reshape(len(weights), -1)
        rule: dict[str, Any] = {"method": "nearest"}
        if result.weights is not None:
            rule = {"method": "inverted_cdf", "weights": weights}
        spread = np.quantile(means, [0.1, 0.5, 0.9], axis=0, **rule)
        for key, own in zip(("10th percentile", "Median", "90th percentile"), spread, strict=True):
            columns[key] = list(map(_rounded, own))
        caption += " The percentiles show how the rows differ."
    yield _table(caption, columns, len(keys))
    if _RATIO.fullmatch(result.label) and len(total) > 2:
        yield picture(name, result.plot, result.label, f"{result.title}.")
    elif "at_value" in total and total["time"].nunique() > 2:
        gains = result.total.groupby("value", sort=False)
        series = {str(value): own for value, own in list(gains)[:_MOST_CURVES]}
        yield _curves(result, series, name, f"{result.label}, over time.", follow_up)
    elif keys == ["time"] and len(total) > 2:
        caption = f"{result.label}, averaged over the rows."
        yield _curves(result, {"": average}, name, caption, follow_up)


def _each_profile(
    result: Prediction, profiles: pd.DataFrame, name: str, privacy: Privacy
) -> Iterator[Block]:
    valid = (result.flags == "").to_numpy()
    shown = np.array([own and privacy.may_show(profiles.iloc[[i]]) for i, own in enumerate(valid)])
    # A sum over profiles means nothing, and would give away one that is left out.
    notes = [note for note in result.notes if not note.startswith("Total over")]
    if hidden := int((valid & ~shown).sum()):
        notes.append(f"Not shown, as in {SMALL_GROUP}: {counted(hidden, 'profile')}.")
    yield Text(" ".join(notes), lead=f"{result.label}.")
    if not shown.any():
        return
    yield from _described(profiles[shown])
    width = len(result.total)
    lines = result.table.assign(profile=profiles.index.repeat(width))[shown.repeat(width)]
    keys = ["profile", *_axes(result)]
    columns = _estimates(lines, keys, "Estimate", privacy.follow_up)
    yield _table(f"By profile, with {100 * result.level:g}% intervals.", columns, len(keys))
    if keys == ["profile", "time"] and width > 2:
        series = dict(list(lines.groupby("profile", sort=False))[:_MOST_CURVES])
        whose = "each profile" if len(series) == shown.sum() else f"the first {len(series)}"
        caption = f"{result.label} of {whose}."
        yield _curves(
            result, {str(key): own for key, own in series.items()}, name, caption, privacy.follow_up
        )


def _described(profiles: pd.DataFrame) -> Iterator[Block]:
    """List the values of the profiles whose names do not give them."""
    values = [in_words(own) for own in profiles.to_dict("records")]
    named = zip(profiles.index, values, strict=False)  # Without columns there are no records.
    if items := [f"{name}: {own}" for name, own in named if own not in (name, "")]:
        yield Bullets(items)


def _axes(result: Prediction) -> list[str]:
    return list(takewhile(lambda name: name not in ("median", "mean"), result.total.columns))


def _estimates(
    lines: pd.DataFrame, keys: Sequence[str], heading: str, follow_up: float
) -> dict[str, list[str]]:
    """Return a table's cells by their column's heading."""
    columns = {key.replace("_", " ").capitalize(): list(map(_label, lines[key])) for key in keys}
    limits = lines[["median" if "median" in lines else "mean", "lower", "upper"]]
    columns[heading] = [_interval(*own) for own in limits.to_numpy()]
    if "at_value" in lines:
        columns["Probability above 0"] = list(map(chance, lines["p_above_0"]))
        columns["At this value"] = list(map(_rounded, lines["at_value"]))
        columns["At the reference"] = list(map(_rounded, lines["at_reference"]))
    if SHARE in lines:
        if lines[SHARE].any():
            columns[_PAST] = [f"{own:z.0%}" for own in lines[SHARE]]
    elif "time" in lines and (lines["time"] > follow_up).any():
        columns[_PAST] = [
            f"by {moment(own - follow_up)}" if own > follow_up else ABSENT for own in lines["time"]
        ]
    return columns


def _table(caption: str, columns: dict[str, list[str]], labels: int) -> Table:
    if any(cell.endswith("%") for cell in columns.get(_PAST, ())):
        caption += f" “{_PAST}” is the share of the result that arises after the follow-up's end."
    return Table(caption, list(columns), list(zip(*columns.values(), strict=True)), labels)


def _curves(
    result: Prediction, series: dict[str, pd.DataFrame], name: str, caption: str, follow_up: float
) -> Block:
    last = result.total["time"].max()

    def draw() -> None:
        ax = axes(None, (5.4, 3.8))
        plot_curves(series, result.label, result.time_unit, ax, result.steps)
        if last > follow_up:
            ax.axvspan(follow_up, last, color=GREY, alpha=0.12, linewidth=0, zorder=0)
            ax.set_xlim(0, last)

    if last > follow_up:
        caption += " The shaded time lies past the follow-up."
    return picture(name, draw, f"{result.label} over time", caption)


def _of_it(line: pd.Series) -> str:
    return f" Of the result, {line[SHARE]:z.0%} lies past the follow-up." if line[SHARE] else ""


def _label(value: object) -> str:
    return f"{value:,.6g}" if isinstance(value, float) else str(value)


def _interval(middle: float, lower: float, upper: float) -> str:
    if np.isinf(upper):
        return f"{_rounded(middle)} ({_rounded(lower)} to not reached)"
    return interval(middle, lower, upper)


def _rounded(value: float) -> str:
    if np.isinf(value):
        return "not reached"
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
