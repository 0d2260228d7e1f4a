"""Which of a fit's results the failed checks touch, and which stand."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayes_surv.analysis.checks.curves import ObservableCurve
from bayes_surv.analysis.checks.groups import OVERALL
from bayes_surv.analysis.checks.outside import OUTSIDE_COUNTS
from bayes_surv.analysis.checks.verdicts import Misfit, Verdict, extent
from bayes_surv.analysis.effects import NET, outcomes
from bayes_surv.core.columns import fold
from bayes_surv.inference.fitted import FittedModel
from bayes_surv.spec.formula import parse_formula

TAU = "Kendall's tau"
_CONFLICT = "The outside counts do not fit."

# Pairs of a hazard's position and a column of its design; and misfits, each after its grouping.
type _Terms = Sequence[tuple[int, int]]
type _Misfits = Sequence[tuple[str, Misfit]]


class _ResultRow(NamedTuple):
    result: str
    why: str
    misfit: Misfit | None = None
    endpoint: str = ""
    term: str = ""
    kind: str = ""


def results_table(
    fitted: FittedModel,
    curves: Sequence[ObservableCurve],
    drifts: Sequence[Verdict],
    others: Sequence[Verdict],
) -> pd.DataFrame:
    """Return a verdict for each result, from those on the `drifts` and on all `others`."""
    drifting = [pair for verdict in drifts for pair in verdict.terms]
    moved = [pair for verdict in others for pair in verdict.terms]
    misfits = [(verdict.by, verdict.misfit) for verdict in others if verdict.misfit]
    rows = [*_estimates(fitted, drifting, moved, misfits)]
    rows += [
        _ResultRow("Survival past the follow-up", _CONFLICT if verdict.failed else "")
        for verdict in others
        if verdict.check == OUTSIDE_COUNTS
    ]
    rows += _predictions(fitted, curves, drifting, moved, misfits)
    return pd.DataFrame(
        {
            "result": row.result,
            "endpoint": row.endpoint,
            "term": row.term,
            "kind": row.kind,
            "verdict": "touched" if row.why else "untestable" if row.kind == NET else "stands",
            **{name: getattr(row.misfit, name, np.nan) for name in ("gap", "start", "end")},
            "why": row.why,
        }
        for row in rows
    )


def _estimates(
    fitted: FittedModel, drifting: _Terms, moved: _Terms, misfits: _Misfits
) -> Iterator[_ResultRow]:
    model = fitted.model
    distorted = {(k, fitted.resolved.encodings[k].terms[j]) for k, j in moved}
    link = next((one for by, one in misfits if one.curve.of_dependence and by == OVERALL), None)
    for outcome in outcomes(model):
        _, label, k, kind = outcome
        encoding = fitted.resolved.encodings[k]
        formula = parse_formula(encoding.formula)
        reads = dict(zip(formula.terms, formula.reads, strict=True))
        ratio = f"{kind} {outcome.ratio(model)}".strip().capitalize()
        for j, term in enumerate(encoding.terms):
            reasons = []
            if (k, j) in drifting:
                reasons.append("It changes over time, so it holds only as an average.")
            if not outcome.alone:  # No misfit of the joint model reaches a fit without it.
                if (k, term) in distorted:
                    reasons.append("The joint fit moves it from where its endpoint alone puts it.")
                elif (1 - k, term) in distorted:
                    reasons.append("The copula distorts its effect on the other endpoint.")
                if link and model.recurrent and k == 0:
                    reasons.append("Its interval rests on a spread of counts that does not fit.")
                if link and kind == NET:
                    reasons.append("It is net, and so rests on a copula that does not fit.")
                columns = set(map(fold, reads.get(encoding.term_of(j), ())))
                groups = {
                    by for by, one in misfits if fold(by) in columns and k in one.curve.hazards
                }
                reasons += [f"The curves by {by} do not fit." for by in sorted(groups)]
            result = f"{ratio} of {term} for {label}"
            yield _ResultRow(result, " ".join(reasons), endpoint=label, term=term, kind=kind)
    if model.dependent and model.layout != "competing":
        why = f"{link.curve.name} is off {extent(link)}." if link else ""
        yield _ResultRow(TAU, why, link)


def _predictions(
    fitted: FittedModel,
    curves: Sequence[ObservableCurve],
    drifting: _Terms,
    moved: _Terms,
    misfits: _Misfits,
) -> Iterator[_ResultRow]:
    encodings = fitted.resolved.encodings
    for curve in curves:
        name = curve.name
        if curve.of_dependence:
            name += ", and risk given a history"
        by_grouping = {by: misfit for by, misfit in misfits if misfit.curve == curve}
        overall = by_grouping.pop(OVERALL, None)
        why = f"It is off {extent(overall)}, and fits at other times." if overall else ""
        yield _ResultRow(f"{name}, over all subjects", why, overall)
        for by, misfit in by_grouping.items():
            yield _ResultRow(f"{name}, by {by}", f"It is off {extent(misfit)}.", misfit)
        for pairs, why in (
            (drifting, "The model holds its effect more constant over time than it is."),
            (moved, "The joint fit distorts its effect."),
        ):
            terms = (":".join(encodings[k].term_of(j)) for k, j in pairs if k in curve.hazards)
            for term in dict.fromkeys(terms):
                yield _ResultRow(f"{name}, for given values of {term}", why, term=term)
