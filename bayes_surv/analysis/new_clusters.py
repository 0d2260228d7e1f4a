"""The likelihood of whole clusters as if they were new: with their own effects integrated out."""

from collections.abc import Callable
from itertools import count

import numpy as np

from bayes_surv.analysis.pointwise import runs
from bayes_surv.core.arrays import Floats, Ints
from bayes_surv.core.memory import keep_freed_blocks
from bayes_surv.data.subjects import Subjects
from bayes_surv.inference.draws import count_draws, select_draws
from bayes_surv.model.group_effects import GroupEffects, hermite_product
from bayes_surv.model.likelihood import Likelihood
from bayes_surv.model.margins import Values
from bayes_surv.model.modes import Modes, find_modes
from bayes_surv.spec.model import Model

_CELLS = 40_000  # draws times subjects
_SUBJECTS_AT_ONCE = 200
# Nodes lie this far apart in the log frailty, but within these bounds in its SDs.
_SPACING, _STEPS = 0.15, (0.35, 0.9)
_LOG_NEGLIGIBLE = -14.0


def by_cluster(model: Model, values: Values, subjects: Subjects, cluster: Ints) -> Floats:
    """Return the (draws, clusters) log-likelihoods with each cluster's effects integrated out.

    `cluster` numbers the subjects' clusters from 0, without gaps. Each subject counts as often as
    it stands for.
    """
    keep_freed_blocks()
    order = np.argsort(cluster, kind="stable")
    # Clusters that begin in one run of subjects are taken together.
    run = np.searchsorted(cluster[order], cluster[order]) // _SUBJECTS_AT_ONCE
    found = []
    for rows in np.split(order, np.flatnonzero(np.diff(run)) + 1):
        members, numbers = subjects.take(rows), cluster[rows] - cluster[rows[0]]
        draws = runs(count_draws(values), _CELLS // len(members.spread()))
        parts = [_integrated(model, select_draws(values, some), members, numbers) for some in draws]
        found.append(np.vstack(parts))
    return np.hstack(found)


def _integrated(model: Model, values: Values, subjects: Subjects, cluster: Ints) -> Floats:
    """Return the (draws, clusters) log-likelihoods of subjects who are sorted by `cluster`.

    A cluster's point is its log frailty w, and then the normal scores of its varying effects.
    """
    complete, blanks = subjects.spread(), subjects.covariates.blanks
    likelihood = Likelihood.of(model, values, complete)
    group = GroupEffects(model, values, complete.covariates)
    firsts = np.unique(cluster, return_index=True)[1]
    owner = cluster[blanks.subject] if blanks else cluster

    def log_likelihood(point: Floats) -> Floats:
        by_row = point[:, owner] if len(firsts) > 1 else point
        effects = group.at(by_row[..., 0], group.distances_at(by_row[..., 1:]))
        each = subjects.mixed(likelihood.given(effects))
        return np.add.reduceat(each * subjects.count, firsts, axis=1)

    def log_posterior(point: Floats) -> Floats:
        log_prior = _log_normal(point)  # Without a frailty, w is an idle score.
        if model.frail:
            log_prior[..., 0] = model.frailty.log_density(point[..., 0], eta)
        return np.fmax(log_likelihood(point) + log_prior.sum(axis=-1), -1e300)

    shape = count_draws(values), len(firsts), 1 + len(group.columns)
    if model.cluster is None:
        return log_likelihood(np.zeros(shape))
    precision = np.ones(shape)
    if model.frail:
        eta = values["eta"][:, None]
        precision[..., 0] = np.minimum(model.frailty.precision(eta), 1e12)
    guess, least = np.minimum(precision**-0.5, 0.1), np.maximum(precision / 4, 0.44)
    with np.errstate(all="ignore"):  # Far points overflow, and get no weight.
        return _log_integral(log_posterior, find_modes(log_posterior, guess, least))


def _log_integral(log_density: Callable[[Floats], Floats], modes: Modes) -> Floats:
    """Integrate by a trapezoid rule in w and, given w, a Gauss-Hermite rule in the other scores.

    The nodes lie 3 sinh(x / 3) SDs from the mode, for evenly spaced x, since few events leave w a
    long left tail. They go outwards until they add nothing.
    """
    root = np.linalg.cholesky(modes.covariance)
    widths = np.diagonal(root, axis1=2, axis2=3)
    step = np.clip(_SPACING / widths[..., 0].max(), *_STEPS)
    others = widths.shape[-1] - 1
    total = np.array(-np.inf)
    for scores, log_weight in hermite_product(others, 9 if others < 2 else 3):
        log_width = log_weight - _log_normal(scores).sum()
        for side in (count(0, step), count(-step, -step)):
            for x in side:
                point = modes.point + root @ np.append(3 * np.sinh(x / 3), scores)
                log_mass = log_density(point) + log_width + np.log(step * np.cosh(x / 3))
                total = np.logaddexp(total, log_mass)
                if not (log_mass > total + _LOG_NEGLIGIBLE).any():
                    break
    return total + np.log(widths).sum(axis=-1)


def _log_normal(scores: Floats) -> Floats:
    return -(scores**2 + np.log(2 * np.pi)) / 2
