"""An endpoint fitted by itself, as a Cox model would: its ratios rest on no copula."""

from dataclasses import replace

import numpy as np
import xarray as xr

from bayes_surv.components.baselines.piecewise import Piecewise
from bayes_surv.core.arrays import Bools
from bayes_surv.data.design import Selection
from bayes_surv.data.recording import Recording, Schedule
from bayes_surv.data.resolved import ResolvedModel
from bayes_surv.data.subjects import NO_ORDER, Covariates, Intervals, Subjects
from bayes_surv.data.typical_times import resolve_hazards, typical_spells
from bayes_surv.inference.completion import with_imputations
from bayes_surv.inference.fitted import FittedModel
from bayes_surv.inference.refits import Job
from bayes_surv.inference.sampling import sample
from bayes_surv.inference.settings import Settings
from bayes_surv.spec.model import Model
from bayes_surv.spec.parameters import OFFSET, split_name

#: What is fitted: one event, censored where its record ends, or the earlier of the two events.
ALONE = CAUSE_SPECIFIC, COMPOSITE = "cause-specific", "composite"
#: Only a lone fit's coefficients are used, so only they need to have mixed.
MAX_R_HAT = 1.03
# With so many, the posterior is nearly Normal. Where it is not, sampling takes over.
_MANY_SUBJECTS = 5_000


def fitted_alone(fitted: FittedModel, k: int, kind: str = CAUSE_SPECIFIC) -> xr.Dataset:
    """Return the draws of `beta` and `drift` for endpoint k alone. Without the rows there are none.

    They are drawn once, from the fit's own seed, so that all its results quote the same ratios.
    """
    key = f"{kind}-{k}"
    if key not in fitted.alone and fitted.rows:
        subjects = with_imputations(fitted.resolved, fitted.values(), fitted.data.fitted)
        method = "laplace" if subjects.count.sum() >= _MANY_SUBJECTS else "auto"
        settings = Settings(fitted.settings.seed, chains=2, tune=300, method=method).reseeded(5, k)
        if job := lone_job(fitted.resolved, subjects, settings, k, kind):
            fitted.alone[key] = _coefficients(job)
    return fitted.alone.get(key, xr.Dataset())


def lone_events(subjects: Subjects, k: int, kind: str) -> Bools:
    """Return the (1, subjects) events of endpoint k alone."""
    event = subjects.event[k : k + 1]
    if kind != COMPOSITE:
        return event
    # A terminal event after the composite was censored is no event of it.
    return event | (subjects.event[1] & np.equal(*subjects.recorded))


def lone_job(
    resolved: ResolvedModel,
    subjects: Subjects,
    settings: Settings,
    k: int,
    kind: str = CAUSE_SPECIFIC,
) -> Job | None:
    """Return endpoint k with the same terms and clusters, and a flexible baseline.

    It is None for an endpoint that has no terms or no events under observation, or `rests_on_pymc`.
    """
    subjects = subjects.take((subjects.time[k] > subjects.entry) | (subjects.entry == 0))
    one = slice(k, k + 1)
    known = subjects.intervals
    event, upper, encodings = (
        lone_events(subjects, k, kind),
        known.upper[one],
        resolved.encodings[one],
    )
    if kind == COMPOSITE:
        upper = np.where(event, known.upper.min(axis=0), np.inf)
    if not (resolved.encodings[k].terms and event.any()) or rests_on_pymc(resolved, k):
        return None
    entered = known.entered[one]
    unordered = np.full(len(subjects), NO_ORDER)
    intervals = Intervals(np.clip(entered, known.lower[one], upper), upper, entered, unordered)

    model = resolved.model
    endpoint = model.endpoints[k]
    # A prior on a time ratio is none on a hazard ratio.
    symbols = () if endpoint.baseline.accelerated else ("beta", "effect_sd", "drift_sd", "group_sd")
    names = [endpoint.named(symbol) for symbol in symbols]
    plain = endpoint.replace(
        baseline=Piecewise(),
        composite=None,
        external=None,
        cure=None,
        background=model.backgrounds.get(k),
    )
    priors = {
        name: prior for name, prior in model.priors.items() if split_name(name, names)[0] in names
    }
    stated = Model(plain, cluster=model.cluster, entry=model.entry, priors=priors)
    grids = resolved.recording.common.grids[one]
    for_cuts = typical_spells(stated, intervals, for_cuts=True)
    with_cuts, period_shares = resolve_hazards(stated, for_cuts, grids)
    lone = replace(
        resolved,
        model=with_cuts,
        stated=None,
        in_pymc=(),
        cures={},
        outside=(),
        informed_until=(),
        period_shares=period_shares,
        encodings=encodings,
        dependence=Selection.of(encodings, []),
        strata=resolved.strata[one],
        crude_rates=resolved.crude_rates[one],
        events=resolved.events[one],
        recording=Recording(Schedule(grids)),
    )
    subjects = replace(
        subjects,
        covariates=_of_one(subjects.covariates, k),
        intervals=intervals,
        recorded=subjects.recorded[one],
        time=subjects.time[one],
        event=event,
    )
    return Job(lone, subjects, settings, drop=lone.per_group)


def _of_one(x: Covariates, k: int) -> Covariates:
    """Return what hazard k reads of the rows."""
    one = slice(k, k + 1)
    changes, blanks = x.changes, x.blanks
    return Covariates(
        x.index,
        x.design[one],
        x.dependence[:, :0],
        x.stratum[one],
        x.cluster,
        x.renewal[one],
        x.encodings[one],
        life={0: x.life[k]} if k in x.life else {},
        count=x.count,
        groups={0: x.groups[k]} if k in x.groups else {},
        changes=changes and changes.of_hazards(one),
        blanks=blanks and replace(blanks, candidates=_of_one(blanks.candidates, k)),
    )


def rests_on_pymc(resolved: ResolvedModel, k: int) -> bool:
    """Tell whether hazard k's effects rest on a user's expression, which a lone fit would lack."""
    hazard = resolved.model.hazards[k]
    return any(hazard.named(symbol) in resolved.in_pymc for symbol in ("beta", "drift", OFFSET))


def _coefficients(job: Job) -> xr.Dataset:
    drawn = sample(job.resolved, job.subjects, job.settings, retry=False)
    mixing = drawn.diagnostics.table
    if mixing.loc[mixing["parameter"].str.startswith("beta_"), "r_hat"].max() > MAX_R_HAT:
        drawn = sample(job.resolved, job.subjects, job.settings.safer())
    parameters = job.resolved.parameters.values()
    return drawn.posterior[[each.name for each in parameters if each.role in ("effect", "drift")]]
