"""Numbers and names as a reader wants them. The templates have each function as a filter."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

import pandas as pd

from bayes_surv.analysis.rounding import chance as chance
from bayes_surv.analysis.rounding import to_its_interval as to_its_interval
from bayes_surv.analysis.rounding import with_interval
from bayes_surv.core.problems import counted as counted
from bayes_surv.core.times import duration as duration
from bayes_surv.core.times import unit_for
from bayes_surv.core.wording import lower_first as lower_first
from bayes_surv.core.wording import upper_first, with_unit
from bayes_surv.data.resolved import ResolvedModel

ABSENT = "–"


def records(table: pd.DataFrame) -> list[dict[str, Any]]:
    """Return a table's rows, each by its columns' names."""
    return table.to_dict("records")


def fixed(value: float, decimals: int = 2) -> str:
    """Return a number with a set number of decimals, or a dash if it is missing."""
    return ABSENT if math.isnan(value) else f"{value:z,.{decimals}f}"


def percent(share: float) -> str:
    """Return a whole percentage, or a dash if it is missing."""
    return ABSENT if pd.isna(share) else f"{share:z.0%}"


def moment(time: float) -> str:
    """Return a time to three digits or so, and never with an exponent if it is large."""
    if not math.isfinite(time):
        return "not reached"
    return f"{time:,.0f}" if abs(time) >= 100 else f"{time:.3g}"


def interval(middle: float, lower: float, upper: float) -> str:
    """Return "1.20 (0.95 to 1.52)", with as many decimals as tell the limits apart."""
    return with_interval(middle, lower, upper) or ABSENT


def estimate(row: Mapping[str, Any], name: str = "mean") -> str:
    """Return the `interval` of a row's "mean", or of a column such as "hr" with its "hr_lower"."""
    prefix = "" if name == "mean" else f"{name}_"
    return interval(row[name], row[f"{prefix}lower"], row[f"{prefix}upper"])


def rounded(middle: float, lower: float, upper: float, *others: float) -> list[str]:
    """Return the numbers of a sentence, each to two digits of the interval's width."""
    values, width = (middle, lower, upper, *others), upper - lower
    if not 1e-7 < width < math.inf:
        return list(map(moment, values))
    return [fixed(value, max(1 - math.floor(math.log10(width)), 0)) for value in values]


def amount(row: Mapping[str, Any], name: str = "mean") -> str:
    """Return a forecast count or sum with its limits."""
    return "{} ({} to {})".format(*rounded(row[name], row["lower"], row["upper"]))


def change(ratio: float) -> str:
    """Return how far a ratio lies from 1, as in "30%"."""
    gap = 100 * abs(ratio - 1)
    return f"{gap:,.0f}%" if gap >= 1 else f"{gap:.1g}%"


def joined(words: Iterable[str]) -> str:
    """Return "a, b and c"."""
    *others, last = words
    return f"{', '.join(others)} and {last}" if others else last


def time_axis(resolved: ResolvedModel, k: int) -> str:
    """Return the label of the clock on which hazard k runs."""
    model = resolved.model
    since = f" since {model.labels[0]}" if k == 2 and model.resets_clock else ""
    return with_unit(f"Time{since}", resolved.time_unit)


def readable_unit(resolved: ResolvedModel) -> tuple[str | None, float]:
    """Return the unit in which to show the whole follow-up, and its length in the model's unit."""
    return unit_for(resolved.follow_up, resolved.time_unit)


def copula_name(kind: str) -> str:
    """Return "Frank" or "asymmetric Clayton"."""
    *qualities, name = kind.split("-")
    return " ".join([*qualities, upper_first(name)])
