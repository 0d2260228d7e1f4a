"""The joint fit's hazard ratios beside those of each endpoint fitted alone."""

import dataclasses

import numpy as np
import pandas as pd
import scipy

from bayes_surv.components.baselines.piecewise import Piecewise
from bayes_surv.data.design import Selection
from bayes_surv.data.frozen import Frozen
from bayes_surv.data.periods import period_ends
from bayes_surv.data.subjects import Covariates, Subjects
from bayes_surv.inference.record import Record
from bayes_surv.inference.sampling import sample
from bayes_surv.spec.model import Model

_FALSE_ALARM = 0.01
# The variance of the difference is a difference of variances, which noise can bring near zero.
_LEAST_SPREAD = 0.3


def why_not_applicable(record: Record) -> str:
    """Return why the terminal endpoint alone need not agree with the joint fit, if so."""
    model = record.model
    if not model.joint:
        return "the model has one endpoint"
    if model.layout == "competing":
        return "with competing risks, each endpoint alone is censored by the other"
    if model.enters_event_free and model.dependent:
        return "entry selects on the first event"
    return (
        "" if record.frozen.encodings[1].terms else f"{model.endpoints[1].name} has no covariates"
    )


def hazard_ratios(record: Record, seed: int) -> pd.DataFrame:
    """Return each term's hazard ratio from the joint fit and from its endpoint alone.

    `shift` is the difference of the log hazard ratios in SDs of the lone fit, and `p_value` tests
    it against sqrt(SD alone^2 - SD joint^2), corrected for the number of terms. `agrees` is missing
    where the two estimate different things.
    """
    columns = [
        "endpoint",
        "term",
        "joint",
        "joint_lower",
        "joint_upper",
        "alone",
        "alone_lower",
        "alone_upper",
        "shift",
        "p_value",
        "agrees",
    ]
    model, values, rows = record.model, record.values(), []
    for k, endpoint in enumerate(model.endpoints):
        terms, name = record.frozen.encodings[k].terms, f"beta_{endpoint.name}"
        subjects = record.data.subjects
        subjects = subjects.take((subjects.time[k] > subjects.entry) | (subjects.entry == 0))
        if not (model.joint and terms and subjects.event[k].any()):
            continue
        settings = dataclasses.replace(record.settings, seed=seed, chains=2, draws=500, tune=300)
        lone_model = _alone(record.frozen, subjects, k)
        alone = sample(*lone_model, settings.reseeded(k), retry=False)
        mixing = alone.diagnostics.table
        # Only the coefficients are used, so only they need to have mixed.
        if not (mixing.loc[mixing["parameter"].str.startswith(name), "r_hat"] < 1.03).all():
            alone = sample(*lone_model, settings.safer(longer=True))
        judged = not why_not_applicable(record) and (k == 1 or model.layout == "paired")
        lone_draws = alone.posterior[name].to_numpy().reshape(-1, len(terms))
        for term, joint, lone in zip(terms, values[name].T, lone_draws.T, strict=True):
            shift = (joint.mean() - lone.mean()) / lone.std()
            spread = np.sqrt(max(1 - joint.var() / lone.var(), _LEAST_SPREAD**2))
            p_value = min(1.0, 2 * len(terms) * scipy.special.ndtr(-abs(shift) / spread))
            verdict = (
                (p_value, abs(shift) <= 1 or p_value >= _FALSE_ALARM) if judged else (np.nan, None)
            )
            ratios = np.exp([np.quantile(draws, [0.5, 0.025, 0.975]) for draws in (joint, lone)])
            rows.append([model.labels[k], term, *ratios.ravel(), shift, *verdict])
    return pd.DataFrame(rows, columns=columns).astype({"agrees": "boolean"})


def _alone(frozen: Frozen, subjects: Subjects, k: int) -> tuple[Frozen, Subjects]:
    """Return endpoint k as a Cox-like model: the same terms and clusters, a flexible baseline."""
    model, x, own = frozen.model, subjects.covariates, slice(k, k + 1)
    ends = subjects.time[k]
    if frozen.grid is not None:
        ends = period_ends(frozen.grid, subjects.recorded, subjects.time, subjects.event)[k]
    endpoint = model.endpoints[k].replace(
        baseline=Piecewise().freeze(ends, subjects.event[k]), composite=None
    )
    priors = {
        name: prior for name, prior in model.priors.items() if name == f"beta_{endpoint.name}"
    }
    lone = dataclasses.replace(
        frozen,
        model=Model(endpoint, cluster=model.cluster, entry=model.entry, priors=priors),
        encodings=frozen.encodings[own],
        dependence=Selection.of(frozen.encodings[own], []),
        strata=frozen.strata[own],
        crude_rates=frozen.crude_rates[own],
        events=frozen.events[own],
    )
    covariates = Covariates(x.index, x.design[own], x.dependence[:, :0], x.stratum[own], x.cluster)
    outcome = (subjects.recorded[own], subjects.time[own], subjects.event[own])
    return lone, Subjects(covariates, *outcome, subjects.entry, subjects.follow_up)
