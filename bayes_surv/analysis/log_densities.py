"""The groups of log densities that ArviZ needs for `loo` and for power scaling."""

import numpy as np
import xarray as xr

from bayes_surv.analysis.pointwise import by_subject
from bayes_surv.components.prior import Interval, Prior
from bayes_surv.core.arrays import Floats
from bayes_surv.data.resolved import ResolvedModel
from bayes_surv.inference.coordinates import Coordinates
from bayes_surv.inference.fitted import FittedModel, FittedRows, as_tree
from bayes_surv.model.outcome import OUTCOME

_AXES = ("chain", "draw")


def with_log_densities(fitted: FittedModel) -> xr.DataTree:
    """Return the fit's groups, with `log_likelihood` for each single subject and `log_prior`."""
    model, subjects, posterior = fitted.model, fitted.data.subjects, fitted.posterior
    labels = {axis: posterior[axis] for axis in _AXES} | {"subject": np.arange(len(subjects))}
    pointwise = np.empty(tuple(map(len, labels.values())))
    for rows, chunk in by_subject(fitted.resolved, fitted.values(), subjects):
        pointwise[..., rows] = chunk.T.reshape(*pointwise.shape[:2], -1)
    _unflatten(pointwise)
    tree = fitted.idata.copy()
    if model.weights is not None:  # ArviZ leaves out single subjects, and not whole rows.
        single = FittedRows(subjects, fitted.data.table)
        tree = as_tree(model, posterior, tree["sample_stats"].to_dataset(), single)
    tree["log_likelihood"] = xr.Dataset({OUTCOME: (tuple(labels), pointwise)}, labels)
    tree["log_prior"] = log_prior(fitted)
    return tree


def top_level_priors(resolved: ResolvedModel) -> dict[str, tuple[Prior, Interval]]:
    """Return the priors that depend on no other parameter, with their parameters' domains."""
    declared = Coordinates(resolved).declared
    return {
        name: (record.prior, record.domain)
        for name, record in declared.items()
        if isinstance(record.prior, Prior)
    }


def log_prior(fitted: FittedModel) -> xr.Dataset:
    """Return the log densities of the top-level priors, each up to a constant.

    Power scaling must leave out those of the frailties and the walks, which are part of the model.
    """
    densities = {}
    for name, (prior, _) in top_level_priors(fitted.resolved).items():
        draws = fitted.posterior[name]
        values = draws.to_numpy().reshape(-1, *draws.shape[2:])
        density = np.broadcast_to(prior.log_density(values), values.shape).astype(float)
        densities[name] = draws.copy(data=_unflatten(density.reshape(draws.shape)))
    return xr.Dataset(densities)


def _unflatten(log_density: Floats) -> Floats:
    """Tilt, in place and far below any effect, what is the same in all (chain, draw).

    ArviZ refuses such a density, as that of a flat prior or of a subject censored at time zero.
    """
    columns = log_density.reshape(log_density.shape[0] * log_density.shape[1], -1)
    flat = np.ptp(columns, axis=0) < 1e-12
    # In random order, or ArviZ would take the tilt for a chain that has not mixed.
    tilt = np.random.default_rng(0).permutation(np.linspace(-1e-9, 1e-9, len(columns)))
    columns[:, flat] += tilt[:, None] - tilt.mean()
    return log_density
