"""Models, simulated tables and fits with chosen draws, for the tests to share."""

import dataclasses

import mpmath as mp
import numpy as np
import pandas as pd
import xarray as xr

import bayes_surv as bs
from bayes_surv.data.prepare import prepare
from bayes_surv.inference.convergence import Diagnostics
from bayes_surv.inference.coordinates import Coordinates
from bayes_surv.inference.draws import as_dataset
from bayes_surv.inference.fitted import FittedModel, FittedRows, as_tree, library_versions
from bayes_surv.inference.settings import Settings
from bayes_surv.model.event_counts import EventCounts
from bayes_surv.workflow.refinement import Refinement
from validation.designs import TRUTH, censoring, model, subjects


class Joe(bs.Archimedean):
    kind = "joe"
    independent_at = 1.0

    def generator(self, t, theta, xp=np):
        return -xp.log1p(-((1 - t) ** theta))

    def inverse(self, s, theta, xp=np):
        return 1 - (-xp.expm1(-s)) ** (1 / theta)


# Each copula as textbooks write it, for mpmath.
TEXTBOOK = {
    "independence": lambda v, w, t: v * w,
    "clayton": lambda v, w, t: (v**-t + w**-t - 1) ** (-1 / t),
    "gumbel": lambda v, w, t: mp.exp(-(((-mp.log(v)) ** t + (-mp.log(w)) ** t) ** (1 / t))),
    "frank": lambda v, w, t: -mp.log1p(mp.expm1(-t * v) * mp.expm1(-t * w) / mp.expm1(-t)) / t,
    "joe": lambda v, w, t: 1 - ((1 - v) ** t + (1 - w) ** t - ((1 - v) * (1 - w)) ** t) ** (1 / t),
}


def trial(clusters=6, size=40, seed=0, using=None, **truth):
    """Simulate the standard trial, with any of its truths changed."""
    covariates = subjects(clusters, size, seed)
    return bs.simulate(using or model(), covariates, TRUTH | truth, censoring=censoring, seed=seed)


def with_draws(spec, table, draws=None, **values):
    """Return a fit that was never sampled.

    With `draws`, it has that many, scattered in the sampler's coordinates. Without, it has one.
    `values` then set parameters, in every draw.
    """
    made = prepare(spec, table)
    counts = EventCounts.of(made.resolved, made.subjects)
    x = np.random.default_rng(0).normal(
        0, 0.3, (draws or 1, Coordinates(made.resolved, counts).size)
    )
    drawn = Coordinates(made.resolved, counts, x)
    if "tau" in values:
        values["theta"] = spec.copula.theta(values["tau"])
    assert values.keys() <= drawn.values.keys()
    for name, value in values.items():
        drawn.values[name] = np.broadcast_to(value, drawn.values[name].shape).astype(float)
    posterior = as_dataset(made.resolved, drawn, 1)
    quiet = (("chain", "draw"), np.zeros((1, len(x)), bool))
    stats = xr.Dataset({"diverging": quiet, "reached_max_treedepth": quiet})
    mixing = pd.DataFrame({"parameter": ["x"], "r_hat": 1.0, "ess_bulk": 1e3, "ess_tail": 1e3})
    rows = FittedRows.of(made.resolved.model, made.subjects, made.table)
    tree = as_tree(made.resolved.model, posterior, stats, rows)
    verdict = Diagnostics(mixing, 0, 0)
    return bs.Fit(
        FittedModel(made.resolved, tree, verdict, Settings(0), made.audit, library_versions(), rows)
    )


def refined_by_hand(stated, refined, check, change):
    """Return a refinement that kept one `change`, and then tried one more in vain."""
    steps = {
        "step": [0, 1, 2],
        "change": ["the stated model", change, "twice as many pieces"],
        "elpd": [-500.0, -480.0, -481.5],
        "gain": [np.nan, 20.0, -1.5],
        "gain_se": [np.nan, 6.0, 0.5],
        "converged": True,
        "kept": [True, True, False],
        "failed_checks": [2, len(check.failures), np.nan],
    }
    return Refinement(pd.DataFrame(steps), refined, check, stated, check, False)


def refitted(fit, rows, seed):
    """Return the draws of a fit to some of the rows, under the same resolved model."""
    from bayes_surv.inference.draws import as_values
    from bayes_surv.inference.sampling import sample

    fitted = fit.fitted
    settings = dataclasses.replace(fitted.settings, seed=seed)
    return as_values(
        fit.model, sample(fitted.resolved, fitted.data.subjects.take(rows), settings).posterior
    )


def z_scores(fit, truth):
    """Return how many posterior SDs each true value lies from its posterior mean."""
    posterior = fit.idata.posterior
    own = {name: posterior[name] for name in truth if name in posterior and "hazard" not in name}
    axes = ("chain", "draw")
    return np.hstack([(v.mean(axes) - np.array(truth[k])) / v.std(axes) for k, v in own.items()])


def cox(time, event, design, strata=None):
    """Return Cox's estimates and standard errors, with Breslow's ties, by Newton's method."""
    time, event, x = np.asarray(time), np.asarray(event, bool), np.asarray(design, float)
    x, beta = x - x.mean(axis=0), np.zeros(x.shape[1])
    strata = np.zeros(len(time)) if strata is None else np.asarray(strata)
    for _ in range(12):
        score, information = 0, 0
        for level in np.unique(strata):
            rows = np.flatnonzero(strata == level)
            rows = rows[np.argsort(-time[rows])]
            last = np.searchsorted(-time[rows], -time[rows], "right")[event[rows]] - 1
            own, risk = x[rows], np.exp(x[rows] @ beta)
            total = np.cumsum(risk)[last]
            mean = np.cumsum(risk[:, None] * own, axis=0)[last] / total[:, None]
            square = np.cumsum(np.einsum("i,ij,ik->ijk", risk, own, own), axis=0)[last]
            score += (own[event[rows]] - mean).sum(axis=0)
            information += (square / total[:, None, None]).sum(axis=0) - mean.T @ mean
        beta = beta + np.linalg.solve(information, score)
    return beta, np.sqrt(np.diag(np.linalg.inv(information)))


def joint(first, second, formula, baseline="piecewise", composite=None, **options):
    """Return a model of relapse and death from two pairs of column names."""
    shared = {"formula": formula, "baseline": baseline}
    relapse = bs.Endpoint("relapse", *first, composite=composite, **shared)
    return bs.Model(relapse, bs.Endpoint("death", *second, **shared), **options)


def recurrent(formula="1", terminal=True, baseline="piecewise", **options):
    """Return a model of recurrences and death, for rows with an id, a start and a stop."""
    names = [name for name in ("clock", "earlier_events", "strata") if name in options]
    first = {"recurrent": True} | {name: options.pop(name) for name in names}
    endpoints = [
        bs.Endpoint(name, "stop", name, formula=formula, baseline=baseline, **stated)
        for name, stated in (("event", first), ("death", {}))
    ]
    return bs.Model(*endpoints[: 1 + terminal], **{"subject": "id", "start": "start"} | options)


def ovarian_model(baseline="piecewise", **options):
    return joint(
        ("t.event", "event"), ("t.death", "death"), "CXCL12", baseline, cluster="group", **options
    )


def colon_model(formula="rx", baseline="piecewise", **options):
    return joint(
        ("recurrence_days", "recurrence"), ("death_days", "death"), formula, baseline, **options
    )
