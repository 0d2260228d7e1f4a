"""Hazard ratios that change with time or along a covariate. They need the draws alone."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from operator import itemgetter
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from bayes_surv.analysis.effects import Effect, Outcome, outcomes, shown_effects
from bayes_surv.analysis.intervals import ratio_of, shares_of
from bayes_surv.analysis.summary import event_labels
from bayes_surv.core.arrays import Floats
from bayes_surv.core.tidy import HAZARD_RATIO, MEDIAN, ratio_columns
from bayes_surv.data.design import Encoding
from bayes_surv.data.splines import SPLINES
from bayes_surv.inference.fitted import FittedModel
from bayes_surv.plots.forest import plot_forest
from bayes_surv.spec.expression import Call, Expression, columns_of
from bayes_surv.spec.formula import parse_formula

_POINTS = 40
#: A ratio and its limits, from its row.
limits_of = itemgetter(*HAZARD_RATIO)


def median_and_limits(draws: Floats) -> dict[str, Any]:
    """Return the median and the 95% limits along the first axis, by their columns."""
    return dict(zip(MEDIAN, np.quantile(draws, shares_of(0.95), 0), strict=True))


def is_among(limits: ArrayLike, ratios: Iterable[Mapping[str, Any]]) -> bool:
    """Tell whether a ratio with its limits is one of some `ratios`, and so would stand twice."""
    return any(np.allclose(limits, limits_of(row), rtol=1e-4) for row in ratios)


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
    """Draw a row for each endpoint and term, with the ratio of each `model`."""
    timed = is_time_ratio(table)
    label = f"{'Ratio' if timed.any() else 'Hazard ratio'} with 95% interval"
    rows = table.assign(
        term=table["term"] + np.where(timed, " (time ratio)", ""), endpoint=event_labels(table)
    )
    rows = rows.iloc[np.argsort(rows["endpoint"].factorize()[0], kind="stable")]
    under = {"groups": rows["model"], "headings": rows["endpoint"]}
    return plot_forest(rows["term"], rows[HAZARD_RATIO], label, 1, **under, ax=ax)


def ratio_rows(fitted: FittedModel) -> pd.DataFrame:
    """Return what each hazard ratio of the summary is about, by its name there.

    Returns
    -------
    DataFrame
        Its `outcome`; what the `ratio` is called; the `draws` of its log; the design's `column`
        that it rests on; the data's columns that it `reads`, and whether it is their `whole`
        effect; whether it `varies` with time; the `curve` on which it is a point; and whether it
        is a `basis` coefficient of a curve, which means nothing by itself.
    """
    rows = {}
    for outcome in outcomes(fitted.model):
        encoding = fitted.resolved.encodings[outcome.k]
        formula = parse_formula(encoding.formula)
        read_by = dict(zip(formula.terms, map(frozenset, formula.reads), strict=True))
        uses = Counter(name for names in formula.reads for name in names)
        for effect in _effects(fitted, outcome, encoding):
            factors = encoding.term_of(effect.column)
            label, reads = ":".join(factors), read_by.get(factors, frozenset())
            whole = not factors[1:] and all(uses[name] == 1 for name in reads)
            curve = label if label in encoding.shown else ""
            basis = not curve and any(_is_curve(formula.factors.get(one)) for one in factors)
            whose = outcome, outcome.ratio(fitted.model), effect.draws
            about = encoding.terms[effect.column], reads, whole, effect.varies, curve, basis
            rows[f"{outcome.name}[{effect.label}]"] = (*whose, *about)
    columns = ["outcome", "ratio", "draws", "column", "reads", "whole", "varies", "curve", "basis"]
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
            (event, kind, effect.term, *spans[effect.period], *limits_of(ratio_of(effect.draws)))
            for effect in _effects(fitted, outcome, fitted.resolved.encodings[k])
            if effect.period
        ]
    return pd.DataFrame(rows, columns=["endpoint", "kind", "term", "start", "end", *HAZARD_RATIO])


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
                if not effect.period and encoding.term_of(effect.column) == (label,)
            ]
            covariate = next(columns_of(parse_formula(encoding.formula).factors[label]))
            about = (outcome.event, outcome.kind, label, covariate, shown[0])
            # A lone fit that is missing has no points.
            rows += [
                (*about, x, *limits_of(ratio_of(logs)))
                for x, logs in zip(grid, points, strict=False)
            ]
    columns = ["endpoint", "kind", "term", "covariate", "against", "value", *HAZARD_RATIO]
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


def _is_curve(factor: Expression | None) -> bool:
    return isinstance(factor, Call) and factor.function in (*SPLINES, "poly")


def _effects(fitted: FittedModel, outcome: Outcome, encoding: Encoding) -> Iterator[Effect]:
    hazard = fitted.model.hazards[outcome.k]
    return shown_effects(hazard, encoding, outcome.draws(fitted), every_period=True)
