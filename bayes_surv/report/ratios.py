"""Hazard ratios that change with time or along a covariate. They need the draws alone."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayes_surv.analysis.effects import Effect, Outcome, outcomes, shown_effects
from bayes_surv.analysis.summary import event_labels, ratio_columns
from bayes_surv.core.arrays import Floats
from bayes_surv.data.design import Encoding
from bayes_surv.data.splines import SPLINES
from bayes_surv.inference.fitted import FittedModel
from bayes_surv.plots.ratios import plot_side_by_side
from bayes_surv.spec.expression import Call, columns_of
from bayes_surv.spec.formula import parse_formula
from bayes_surv.spec.model import Model

TIME_RATIO = " (time ratio)"
_POINTS = 40
_LIMITS = ["hr", "hr_lower", "hr_upper"]


def ratio_name(model: Model, k: int) -> str:
    """Return what the model's effects on hazard k are: "hazard ratio", "time ratio" and so on."""
    return next(one for one in outcomes(model) if one.k == k and not one.alone).ratio(model)


def with_time_ratios(summary: pd.DataFrame) -> pd.DataFrame:
    """Return a summary whose columns of hazard ratios hold the time ratios too."""
    table = pd.DataFrame(summary).copy()
    for name, other in zip(ratio_columns("hr"), ratio_columns("time_ratio"), strict=True):
        if name in table and other in table:
            table[name] = table[name].fillna(table[other])
    return table


def is_time_ratio(summary: pd.DataFrame) -> pd.Series:
    """Mark the rows of a summary that are time ratios."""
    return summary.reindex(columns=["time_ratio"])["time_ratio"].notna()


def plot_both(table: pd.DataFrame, ax: Any = None) -> Any:
    """Draw two models' ratios side by side. A time ratio says so, and has a row of its own."""
    timed = is_time_ratio(table)
    terms = table["term"] + np.where(timed, TIME_RATIO, "")
    ax = plot_side_by_side(table.assign(term=terms, endpoint=event_labels(table)), ax)
    if timed.any():
        ax.set_xlabel("Ratio with 95% interval")
    return ax


def ratio_rows(fitted: FittedModel) -> pd.DataFrame:
    """Return what each hazard ratio of the summary is about, by its name there.

    Returns
    -------
    DataFrame
        The `hazard` whose terms it has, by position; its outcome's `kind`; what the `ratio` is
        called; the `effect` without its `period`; the design's `column` that it rests on; whether
        it `varies` with time; the `curve` on which it is a point; and whether it is a `basis`
        coefficient of a curve, which means nothing by itself.
    """
    rows = {}
    for outcome in outcomes(fitted.model):
        encoding = fitted.resolved.encodings[outcome.k]
        whose = outcome.k, outcome.kind, outcome.ratio(fitted.model)
        for effect in _effects(fitted, outcome, encoding):
            label = source_term(encoding, effect.column)
            curve = label if label in encoding.shown else ""
            basis = not curve and is_curved(encoding, effect.column)
            about = effect.term, effect.period, encoding.terms[effect.column], effect.varies
            rows[f"{outcome.name}[{effect.label}]"] = (*whose, *about, curve, basis)
    columns = ["hazard", "kind", "ratio", "effect", "period", "column", "varies", "curve", "basis"]
    table = pd.DataFrame(list(rows.values()), list(rows), columns)
    return table.astype({"varies": bool, "basis": bool})


def ratios_over_time(fitted: FittedModel) -> pd.DataFrame:
    """Return each effect that changes with time in every period, from its `start` to its `end`."""
    rows = []
    for outcome in outcomes(fitted.model):
        _, event, k, kind = outcome
        periods = fitted.model.hazards[k].periods
        ends = np.append(periods.starts[1:], max(longest_time(fitted, k), periods.starts[-1]))
        spans = dict(zip(periods.labels, zip(periods.starts, ends, strict=True), strict=True))
        rows += [
            (event, kind, effect.term, *spans[effect.period], *_limits(effect.draws))
            for effect in _effects(fitted, outcome, fitted.resolved.encodings[k])
            if effect.period
        ]
    return pd.DataFrame(rows, columns=["endpoint", "kind", "term", "start", "end", *_LIMITS])


def ratios_along(fitted: FittedModel) -> pd.DataFrame:
    """Return each spline's ratio against the median, from about the 10th percentile to the 90th."""
    rows = []
    for outcome in outcomes(fitted.model):
        encoding = fitted.resolved.encodings[outcome.k]
        for label, shown in encoding.shown.items():
            grid = np.union1d(np.linspace(min(shown), max(shown), _POINTS), shown[:1])
            finer = replace(encoding, shown={label: [shown[0], *grid]})
            points = [
                effect.draws
                for effect in _effects(fitted, outcome, finer)
                if not effect.period and source_term(encoding, effect.column) == label
            ]
            about = (outcome.event, outcome.kind, label, covariate_of(encoding, label), shown[0])
            # A lone fit that is missing has no points.
            rows += [(*about, x, *_limits(logs)) for x, logs in zip(grid, points, strict=False)]
    columns = ["endpoint", "kind", "term", "covariate", "against", "value", *_LIMITS]
    return pd.DataFrame(rows, columns=columns)


def rows_of(table: pd.DataFrame, endpoint: str, kind: str) -> pd.DataFrame:
    """Return the rows of a table of ratios that are about one outcome."""
    return table[(table["endpoint"] == endpoint) & (table["kind"] == kind)]


def longest_time(fitted: FittedModel, k: int) -> float:
    """Return how far hazard k was followed on its own clock; without the rows, at most."""
    if k == 2 and fitted.model.resets_clock and fitted.rows is not None:
        subjects = fitted.rows.subjects
        since = (subjects.time[1] - subjects.time[0])[subjects.event[0]]
        return float(since.max(initial=0)) or fitted.resolved.follow_up
    return fitted.resolved.follow_up


def source_term(encoding: Encoding, column: int) -> str:
    """Return the formula's term from which a column of the design comes."""
    return ":".join(encoding.term_of(column))


def is_curved(encoding: Encoding, column: int) -> bool:
    """Return whether a column holds a basis function of a spline or a polynomial."""
    factors = parse_formula(encoding.formula).factors
    calls = (factors.get(label) for label in encoding.term_of(column))
    return any(isinstance(own, Call) and own.function in (*SPLINES, "poly") for own in calls)


def covariate_of(encoding: Encoding, curve: str) -> str:
    """Return the column that a spline or a polynomial reads."""
    return next(columns_of(parse_formula(encoding.formula).factors[curve]))


def _effects(fitted: FittedModel, outcome: Outcome, encoding: Encoding) -> Iterator[Effect]:
    hazard = fitted.model.hazards[outcome.k]
    return shown_effects(hazard, encoding, outcome.draws(fitted), every_period=True)


def _limits(logs: Floats) -> Floats:
    with np.errstate(over="ignore"):
        return np.exp(np.quantile(logs, [0.5, 0.025, 0.975]))
