"""Which of a fit's results the failed checks touch, and which stand."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from bayes_surv.analysis.checks.curves import ObservableCurve
from bayes_surv.analysis.checks.groups import OVERALL
from bayes_surv.analysis.checks.outside import OUTSIDE_COUNTS
from bayes_surv.analysis.checks.verdicts import Misfit, Verdict
from bayes_surv.analysis.effects import NET, outcomes
from bayes_surv.inference.fitted import FittedModel
from bayes_surv.spec.changes import terms_of

TAU = "Kendall's tau"

# Pairs of a hazard's position and a column of its design.
type _Terms = Sequence[tuple[int, int]]
type _Row = dict[str, object]


def results_table(
    fitted: FittedModel,
    curves: Sequence[ObservableCurve],
    drifts: Sequence[Verdict],
    others: Sequence[Verdict],
) -> pd.DataFrame:
    """Return a verdict for each result, from those on the `drifts` and on all `others`."""
    drifting = [pair for verdict in drifts for pair in verdict.terms]
    moved = [pair for verdict in others for pair in verdict.terms]
    misfits = [verdict.misfit for verdict in others if verdict.misfit]
    rows = list(_estimates(fitted, drifting, moved, misfits))
    for verdict in others:
        if verdict.check == OUTSIDE_COUNTS:
            why = "The outside counts do not fit." if verdict.failed else ""
            rows.append(_row("Survival past the follow-up", why))
    for curve in curves:
        rows += _predictions(fitted, curve, drifting, moved, misfits)
    return pd.DataFrame(rows)


def _row(
    result: str,
    why: str,
    misfit: Misfit | None = None,
    endpoint: str = "",
    term: str = "",
    kind: str = "",
) -> _Row:
    return {
        "result": result,
        "endpoint": endpoint,
        "term": term,
        "kind": kind,
        "verdict": "touched" if why else "untestable" if kind == NET else "stands",
        **{name: getattr(misfit, name, np.nan) for name in ("gap", "start", "end")},
        "why": why,
    }


def _estimates(
    fitted: FittedModel, drifting: _Terms, moved: _Terms, misfits: list[Misfit]
) -> Iterator[_Row]:
    model, encodings = fitted.model, fitted.resolved.encodings
    distorted = {(k, encodings[k].terms[j]) for k, j in moved}
    link = next((one for one in misfits if one.curve.of_dependence and one.by == OVERALL), None)
    for outcome in outcomes(model):
        _, label, k, kind = outcome
        encoding = encodings[k]
        groupings = sorted({one.by for one in misfits if k in one.curve.hazards})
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
                reasons += [
                    f"The curves by {by} do not fit."
                    for by in groupings
                    if encoding.term_of(j) in terms_of(model.hazards[k], by)
                ]
            result = f"{ratio} of {term} for {label}"
            yield _row(result, " ".join(reasons), endpoint=label, term=term, kind=kind)
    if model.dependent and not model.competing:
        yield _row(TAU, f"{link.curve.name} is off {link.extent}." if link else "", link)


def _predictions(
    fitted: FittedModel,
    curve: ObservableCurve,
    drifting: _Terms,
    moved: _Terms,
    misfits: list[Misfit],
) -> Iterator[_Row]:
    encodings, name = fitted.resolved.encodings, curve.name
    if curve.of_dependence:
        name += ", and risk given a history"
    by_grouping = {misfit.by: misfit for misfit in misfits if misfit.curve == curve}
    overall = by_grouping.pop(OVERALL, None)
    why = f"It is off {overall.extent}, and fits at other times." if overall else ""
    yield _row(f"{name}, over all subjects", why, overall)
    for by, misfit in by_grouping.items():
        yield _row(f"{name}, by {by}", f"It is off {misfit.extent}.", misfit)
    for pairs, why in (
        (drifting, "The model holds its effect more constant over time than it is."),
        (moved, "The joint fit distorts its effect."),
    ):
        terms = (":".join(encodings[k].term_of(j)) for k, j in pairs if k in curve.hazards)
        for term in dict.fromkeys(terms):
            yield _row(f"{name}, for given values of {term}", why, term=term)
