"""The joint fit's hazard ratios beside those of each endpoint fitted alone."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
import scipy
import xarray as xr

from bayes_surv.analysis.alone import fitted_alone, lone_job
from bayes_surv.analysis.intervals import shares_of
from bayes_surv.core.limits import SMALLEST_GROUP
from bayes_surv.core.note import Note
from bayes_surv.data.resolved import ResolvedModel
from bayes_surv.data.subjects import Subjects
from bayes_surv.inference.additions import Additions
from bayes_surv.inference.fitted import FittedModel
from bayes_surv.inference.refits import Job
from bayes_surv.inference.settings import Settings
from bayes_surv.spec.endpoint import Endpoint

#: What a report says in place of a finding on a small group's ratio.
UNNAMED_RATIO = (
    f"A hazard ratio of a group of under {SMALLEST_GROUP} subjects does not fit. "
    "fit.check() says which."
)
_COLUMNS = [
    *("endpoint", "term", "joint", "joint_lower", "joint_upper"),
    *("alone", "alone_lower", "alone_upper", "shift", "p_value", "agrees"),
]
_FALSE_ALARM = 0.01
# The variance of the difference is a difference of variances, which noise can bring near zero.
_LEAST_SPREAD = 0.3


def why_not_applicable(resolved: ResolvedModel, additions: Additions | None = None) -> str:
    """Return why the terminal endpoint alone need not agree with the joint fit, if so."""
    model = resolved.model
    if not model.joint:
        return "the model has one endpoint"
    if model.recurrent:
        return "the hazard ratios hold between subjects of the same frailty"
    if model.illness_death:
        return f"the model has no single hazard ratio for {model.last.name}"
    if model.competing:
        return "with competing risks, each endpoint alone is censored by the other"
    if not all(map(_is_cox_like, model.endpoints[model.layout != "paired" :])):
        return "its effects are no plain hazard ratios"
    if resolved.outside:
        return "the outside counts inform the joint fit only"
    if model.enters_event_free and model.dependent:
        return "entry selects on the first event"
    if additions and additions.informed:
        return "what was added in PyMC informs the joint fit only"
    return "" if resolved.encodings[1].terms else f"{model.last.name} has no covariates"


def judged_endpoints(resolved: ResolvedModel, additions: Additions | None = None) -> list[int]:
    """Return the endpoints whose hazard ratios must agree with those of a fit alone."""
    if why_not_applicable(resolved, additions):
        return []
    return [0, 1] if resolved.model.layout == "paired" else [1]


def hazard_ratios(fitted: FittedModel) -> pd.DataFrame:
    """Return each term's hazard ratio from the joint fit and from its endpoint alone."""
    resolved = fitted.resolved
    possible = lone_jobs(resolved, fitted.data.fitted, fitted.settings, (0, 1))
    lone_fits = {k: fitted_alone(fitted, k) for k in possible}
    return side_by_side(
        resolved, fitted.posterior, lone_fits, judged_endpoints(resolved, fitted.additions)
    )


def lone_jobs(
    resolved: ResolvedModel, subjects: Subjects, settings: Settings, endpoints: Iterable[int]
) -> dict[int, Job]:
    """Return the fit by itself of each of a joint model's `endpoints` that has hazard ratios."""
    model = resolved.model
    if not model.joint or model.illness_death or model.recurrent:
        return {}
    return {
        k: job
        for k in endpoints
        if _is_cox_like(model.endpoints[k]) and (job := lone_job(resolved, subjects, settings, k))
    }


def side_by_side(
    resolved: ResolvedModel,
    posterior: xr.Dataset,
    lone_fits: dict[int, xr.Dataset],
    judged: list[int],
) -> pd.DataFrame:
    """Return the hazard ratios of a joint fit beside those of its endpoints' `lone_fits`.

    `shift` is the difference of the log hazard ratios in SDs of the lone fit, and `p_value` tests
    it against sqrt(SD alone^2 - SD joint^2), corrected for the number of terms. `agrees` is missing
    for an endpoint that is not `judged`, where the two estimate different things.
    """
    model = resolved.model
    rows = []
    for k, alone in lone_fits.items():
        terms = resolved.encodings[k].terms
        name = model.endpoints[k].named("beta")
        for term, joint, lone in zip(
            terms, posterior[name].values.T, alone[name].values.T, strict=True
        ):
            shift = (joint.mean() - lone.mean()) / lone.std()
            spread = np.sqrt(max(1 - joint.var() / lone.var(), _LEAST_SPREAD**2))
            p_value = min(1.0, 2 * len(terms) * scipy.special.ndtr(-abs(shift) / spread))
            agrees = abs(shift) <= 1 or p_value >= _FALSE_ALARM
            verdict = (p_value, agrees) if k in judged else (np.nan, None)
            logs = [log for draws in (joint, lone) for log in np.quantile(draws, shares_of(0.95))]
            rows.append([model.labels[k], term, *np.exp(logs), shift, *verdict])
    return pd.DataFrame(rows, columns=_COLUMNS).astype({"agrees": "boolean"})


def disagreement(ratios: pd.DataFrame) -> str:
    """Return a sentence on the hazard ratio that the joint fit moves most; "" if all agree."""
    moved = ratios.assign(shift=abs(ratios["shift"]))[~ratios["agrees"]]
    if moved.empty:
        return ""
    worst = moved.loc[moved["shift"].idxmax()]
    text = (
        "The joint fit moves the hazard ratio of {term} for {endpoint} to {joint:.2f}, from "
        "{alone:.2f} when fitted alone ({shift:.1f} SDs)."
    ).format_map(worst)
    return Note(text, terms=[(worst["endpoint"], worst["term"])], unnamed=UNNAMED_RATIO)


def _is_cox_like(endpoint: Endpoint) -> bool:
    return not (endpoint.baseline.accelerated or endpoint.cure)
