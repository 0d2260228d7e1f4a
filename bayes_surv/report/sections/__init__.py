"""The page's sections. A Python file works out a section's facts, and its template words them."""

from bayes_surv.report.sections import (
    alternatives,
    checks,
    cure,
    curves,
    effects,
    estimates,
    forecasts,
    methods,
    opening,
    predictions,
    refinement,
    subgroups,
    subjects,
    trials,
    validation,
    verdict,
)

__all__ = [
    "alternatives",
    "checks",
    "cure",
    "curves",
    "effects",
    "estimates",
    "forecasts",
    "methods",
    "opening",
    "predictions",
    "refinement",
    "subgroups",
    "subjects",
    "trials",
    "validation",
    "verdict",
]
