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


class _ResultRow(NamedTuple):
    result: str
    endpoint: str
    term: str
    why: str
    misfit: Misfit | None = None
    kind: str = ""


def results_table(
    fitted: FittedModel,
    curves: Sequence[ObservableCurve],
    drifts: Sequence[Verdict],
    others: Sequence[Verdict],
) -> pd.DataFrame:
    """Return a verdict for each result, from those on the `drifts` and on all `others`."""
    drifts, others = ([verdict for verdict in part if verdict.failed] for part in (drifts, others))
    rows = [*_estimates(fitted, drifts, others), *_predictions(fitted, curves, drifts, others)]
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
    fitted: FittedModel, drifts: Sequence[Verdict], others: Sequence[Verdict]
) -> Iterator[_ResultRow]:
    model = fitted.model
    misfits = [(verdict.by, verdict.misfit) for verdict in others if verdict.misfit]
    drifting = {pair for verdict in drifts for pair in verdict.terms}
    moved = {(k, fitted.resolved.encodings[k].terms[j]) for one in others for k, j in one.terms}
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
                if (k, term) in moved:
                    reasons.append("The joint fit moves it from where its endpoint alone puts it.")
                elif (1 - k, term) in moved:
                    reasons.append("The copula distorts its effect on the other endpoint.")
                if link and kind == NET:
                    reasons.append("It is net, and so rests on a copula that does not fit.")
                columns = set(map(fold, reads.get(encoding.term_of(j), ())))
                groups = {
                    by for by, one in misfits if fold(by) in columns and k in one.curve.hazards
                }
                reasons += [f"The curves by {by} do not fit." for by in sorted(groups)]
            yield _ResultRow(
                f"{ratio} of {term} for {label}", label, term, " ".join(reasons), kind=kind
            )
    if model.dependent and model.layout != "competing":
        why = f"{link.curve.name} is off {extent(link)}." if link else ""
        yield _ResultRow("Kendall's tau", "", "", why, link)


def _predictions(
    fitted: FittedModel,
    curves: Sequence[ObservableCurve],
    drifts: Sequence[Verdict],
    others: Sequence[Verdict],
) -> Iterator[_ResultRow]:
    encodings = fitted.resolved.encodings
    if fitted.resolved.outside:
        conflict = any(verdict.check == OUTSIDE_COUNTS for verdict in others)
        why = "The outside counts do not fit." if conflict else ""
        yield _ResultRow("Survival past the follow-up", "", "", why)
    for curve in curves:
        name = curve.name
        if curve.of_dependence:
            name += ", and risk given a history"
        misfits = {
            verdict.by: verdict.misfit
            for verdict in others
            if verdict.misfit and verdict.misfit.curve == curve
        }
        overall = misfits.pop(OVERALL, None)
        why = f"It is off {extent(overall)}, and fits at other times." if overall else ""
        yield _ResultRow(f"{name}, over all subjects", "", "", why, overall)
        for by, misfit in misfits.items():
            yield _ResultRow(f"{name}, by {by}", "", "", f"It is off {extent(misfit)}.", misfit)
        for failures, why in (
            (drifts, "The model holds its effect more constant over time than it is."),
            (others, "The joint fit distorts its effect."),
        ):
            pairs = (
                pair for verdict in failures for pair in verdict.terms if pair[0] in curve.hazards
            )
            for term in dict.fromkeys(":".join(encodings[k].term_of(j)) for k, j in pairs):
                yield _ResultRow(f"{name}, for given values of {term}", "", term, why)
