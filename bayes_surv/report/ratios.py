"""Hazard ratios that change with time or along a covariate. They need the draws alone."""

from collections import Counter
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
from bayes_surv.plots.forest import plot_forest
from bayes_surv.spec.expression import Call, columns_of
from bayes_surv.spec.formula import parse_formula
from bayes_surv.spec.model import Model

LIMITS = ["hr", "hr_lower", "hr_upper"]
_POINTS = 40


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


def side_by_side(table: pd.DataFrame) -> pd.DataFrame:
    """Return several models' ratios by endpoint. A time ratio says so, and is a term of its own."""
    terms = table["term"] + np.where(is_time_ratio(table), " (time ratio)", "")
    table = table.assign(term=terms, endpoint=event_labels(table))
    return table.iloc[np.argsort(table["endpoint"].factorize()[0], kind="stable")]


def plot_both(table: pd.DataFrame, ax: Any = None) -> Any:
    """Draw a row for each endpoint and term, with the ratio of each `model`."""
    label = f"{'Ratio' if is_time_ratio(table).any() else 'Hazard ratio'} with 95% interval"
    rows = side_by_side(table)
    under = {"groups": rows["model"], "headings": rows["endpoint"]}
    return plot_forest(rows["term"], rows[LIMITS], label, 1, **under, log=True, ax=ax)


def ratio_rows(fitted: FittedModel) -> pd.DataFrame:
    """Return what each hazard ratio of the summary is about, by its name there.

    Returns
    -------
    DataFrame
        The `hazard` whose terms it has, by position; what the `ratio` is called; the design's
        `column` that it rests on; whether it `varies` with time; the `curve` on which it is a
        point; and whether it is a `basis` coefficient of a curve, which means nothing by itself.
    """
    rows = {}
    for outcome in outcomes(fitted.model):
        encoding = fitted.resolved.encodings[outcome.k]
        whose = outcome.k, outcome.ratio(fitted.model)
        for effect in _effects(fitted, outcome, encoding):
            label = source_term(encoding, effect.column)
            curve = label if label in encoding.shown else ""
            basis = not curve and is_curved(encoding, effect.column)
            about = encoding.terms[effect.column], effect.varies, curve, basis
            rows[f"{outcome.name}[{effect.label}]"] = (*whose, *about)
    columns = ["hazard", "ratio", "column", "varies", "curve", "basis"]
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
            (event, kind, effect.term, *spans[effect.period], *median_and_limits(effect.draws))
            for effect in _effects(fitted, outcome, fitted.resolved.encodings[k])
            if effect.period
        ]
    return pd.DataFrame(rows, columns=["endpoint", "kind", "term", "start", "end", *LIMITS])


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
            rows += [
                (*about, x, *median_and_limits(logs)) for x, logs in zip(grid, points, strict=False)
            ]
    columns = ["endpoint", "kind", "term", "covariate", "against", "value", *LIMITS]
    return pd.DataFrame(rows, columns=columns)


def rows_of(table: pd.DataFrame, outcome: Outcome) -> pd.DataFrame:
    """Return the rows of a table of ratios that are about one outcome."""
    return table[(table["endpoint"] == outcome.event) & (table["kind"] == outcome.kind)]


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
    return any(isinstance(call, Call) and call.function in (*SPLINES, "poly") for call in calls)


def whole_effects(encoding: Encoding) -> set[str]:
    """Return the terms that carry their covariate's whole effect, alone or as one spline."""
    formula = parse_formula(encoding.formula)
    reads = dict(zip(formula.terms, formula.reads, strict=True))
    uses = Counter(name for names in reads.values() for name in names)
    alone = [t[0] for t, names in reads.items() if len(t) == 1 and all(uses[n] == 1 for n in names)]
    levels = encoding.learned.levels
    named = {f"{factor}[T.{level}]" for factor in alone for level in levels.get(factor, ())}
    curves = encoding.shown.keys() & alone
    named |= {term for j, term in enumerate(encoding.terms) if source_term(encoding, j) in curves}
    named |= set(encoding.terms[-1:] if encoding.onset else ())
    return named.union(alone).intersection(encoding.terms)


def covariate_of(encoding: Encoding, curve: str) -> str:
    """Return the column that a spline or a polynomial reads."""
    return next(columns_of(parse_formula(encoding.formula).factors[curve]))


def _effects(fitted: FittedModel, outcome: Outcome, encoding: Encoding) -> Iterator[Effect]:
    hazard = fitted.model.hazards[outcome.k]
    return shown_effects(hazard, encoding, outcome.draws(fitted), every_period=True)


def median_and_limits(logs: Floats) -> Floats:
    """Return a ratio's median and 95% limits, from the draws of its log."""
    with np.errstate(over="ignore"):
        return np.exp(np.quantile(logs, [0.5, 0.025, 0.975]))
