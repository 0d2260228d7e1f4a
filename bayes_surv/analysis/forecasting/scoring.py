"""Tables of several forecasts' scores, of their differences and of their calibration."""

from collections.abc import Iterator, Mapping
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy

from bayes_surv.analysis.forecasting.metrics import TOP, Followed
from bayes_surv.analysis.prediction.segments import Segments
from bayes_surv.core.arrays import Floats
from bayes_surv.core.note import Note
from bayes_surv.km.kaplan_meier import kaplan_meier
from bayes_surv.km.risk_table import risk_table
from bayes_surv.km.sample import Sample

#: The forecast that knows only how long each subject has lasted.
REFERENCE = "Kaplan-Meier"
_FEW_EVENTS = 30
_RANGES = {
    "brier": (0.0, 1.0),
    "auc": (0.0, 1.0),
    "concordance": (0.0, 1.0),
    "lift": (0.0, 1 / TOP),
    "observed_expected": (0.0, np.inf),
    "calibration_slope": (-np.inf, np.inf),
}
_GAPS = ["forecast", "against", "score", "difference", "lower", "upper"]
_GROUPS = ["forecast", "subjects", "predicted", "observed", "lower", "upper"]
LIMITS = {name: (name, f"{name}_lower", f"{name}_upper") for name in _RANGES}
COLUMNS = frozenset(["events"]).union(_GAPS, _GROUPS, *LIMITS.values())


class Scored(NamedTuple):
    """The tables of some forecasts of the same subjects."""

    scores: pd.DataFrame
    differences: pd.DataFrame
    calibration: pd.DataFrame


def scored(followed: Followed, forecasts: Mapping[str, Floats], level: float) -> Scored:
    """Score each forecast of the risk. Without both cases and controls, the scores are missing."""
    z = np.array(scipy.stats.norm.interval(level))
    unknown = dict.fromkeys(_RANGES, followed.unknown)
    found = {
        name: followed.scores(risks) if followed.can_be_scored else unknown
        for name, risks in forecasts.items()
    }
    sizes = {"subjects": int(followed.count.sum()), "events": int(followed.count @ followed.cases)}
    lines = []
    for name, estimates in found.items():
        line: dict[str, object] = {"forecast": name}
        for score, (value, influence) in estimates.items():
            limits = np.clip(value + z * followed.error(influence), *_RANGES[score])
            line |= zip(LIMITS[score], (value, *limits), strict=True)
        lines.append(line | sizes)
    gaps = []
    for name, against in combinations(found, 2):
        for score in _RANGES:
            one, other = found[name][score], found[against][score]
            gap = one.value - other.value
            limits = gap + z * followed.error(one.influence - other.influence)
            gaps.append((name, against, score, gap, *limits))
    groups = [
        (name, *group)
        for name, risks in forecasts.items()
        if name != REFERENCE
        for group in _calibration(followed, risks, level)
    ]
    return Scored(
        pd.DataFrame(lines),
        pd.DataFrame(gaps, columns=_GAPS),
        pd.DataFrame(groups, columns=_GROUPS),
    )


def scored_by_segment(
    followed: Followed, forecasts: Mapping[str, Floats], level: float, segments: Segments
) -> Scored:
    """Score the forecasts within each segment, which has its own censoring weights."""
    each = [
        scored(followed.take(rows), {name: risk[rows] for name, risk in forecasts.items()}, level)
        for rows in segments.masks()
    ]
    return Scored(*(segments.stacked(list(tables)) for tables in zip(*each, strict=True)))


def observed_risk(followed: Followed, level: float = 0.95) -> tuple[float, float, float]:
    """Return the Kaplan-Meier risk within the window, and its limits.

    A risk of 0 or 1 has no variance. It gets Clopper and Pearson's limits, for the number of
    subjects whose outcome is known.
    """
    if not followed.count.any():
        return np.nan, np.nan, np.nan
    curve = kaplan_meier(followed.time, followed.event, weights=followed.count, level=level)
    at = curve.at(followed.window, extend=True).iloc[0]
    risk, lower, upper = 1 - at[["survival", "upper", "lower"]]
    if risk in (0, 1):
        known = followed.count @ (followed.cases | followed.controls)
        unseen = 1 - ((1 - level) / 2) ** (1 / known) if known else 1
        lower, upper = np.clip([risk - unseen, risk + unseen], 0, 1)
    return risk, lower, upper


def reference_risks(
    time: Floats, event: np.ndarray, entry: Floats, count: Floats, start: Floats, end: Floats
) -> Floats:
    """Return 1 - S(end) / S(start) by the Kaplan-Meier curve of some subjects.

    It is a product over the events in between, so it holds also where the curve is 0 before.
    """
    risk = risk_table(Sample(time, event, entry, count))
    times, share = risk.time, np.minimum(risk.hazard, 1 - 1e-12)
    H = np.append(0.0, np.cumsum(-np.log1p(-share)))
    began = np.where(start > 0, times.searchsorted(start * (1 + 1e-9), "right"), 0)
    return -np.expm1(H[began] - H[times.searchsorted(end * (1 + 1e-9), "right")])


def _calibration(followed: Followed, risks: Floats, level: float) -> Iterator[tuple[float, ...]]:
    """Yield the size, the mean risk and the observed risk of groups of like risk."""
    groups = np.clip(followed.count.sum() // 40, 2, 10)
    shares = np.arange(1, groups) / groups
    edges = np.quantile(risks, shares, weights=followed.count, method="inverted_cdf")
    group = edges.searchsorted(risks)
    for rows in group == np.unique(group)[:, None]:
        members = followed.take(rows)
        predicted = np.average(risks[rows], weights=members.count)
        yield int(members.count.sum()), predicted, *observed_risk(members, level)


def notes(scores: pd.DataFrame) -> list[str]:
    """Return how to read a table of scores."""
    found = [
        Note(
            "Observed over expected is above 1 if the risks are too low. The calibration slope is "
            "below 1 if they are too far apart, and leaves out risks of 0 or 1.",
            "calibration",
        ),
        f"The lift is the event rate among the {TOP:.0%} of highest risk, over that among all. The "
        "scores' intervals are for these forecasts of other, independent subjects.",
    ]
    if scores["brier"].isna().any():
        found.append("Scores are missing where nobody had the event or outlasted the window.")
    if (scores["events"].between(1, _FEW_EVENTS - 1)).any():
        found.append(f"With under {_FEW_EVENTS} events, the scores' intervals are too narrow.")
    return found
